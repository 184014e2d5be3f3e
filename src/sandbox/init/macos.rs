//! On macOS `sandbox-exec` confines each command, and a command's process group is all that can be
//! killed.

use std::io;
use std::os::unix::net::UnixStream;
use std::process::Command;

use color_eyre::eyre;
use nix::errno::Errno;
use nix::sys::wait::wait;
use nix::unistd::{Pid, fork};

use crate::sandbox::ipc::InitConfig;

pub enum ForkSide {
    Init,
    Supervisor,
}

pub struct Confinement;

impl Confinement {
    pub fn enter_confinement(_: &InitConfig, _: &UnixStream) -> eyre::Result<Self> {
        Ok(Self)
    }

    pub fn fork_supervisor(&self) -> io::Result<ForkSide> {
        // SAFETY: the init process has one thread.
        Ok(if unsafe { fork() }?.is_child() {
            ForkSide::Supervisor
        } else {
            ForkSide::Init
        })
    }

    pub fn prepare_command(self, _: &mut Command) -> io::Result<()> {
        Ok(())
    }
}

pub fn list_descendants() -> Vec<Pid> {
    Vec::new()
}

pub fn read_memory_usage(_: Pid) -> Option<u64> {
    None
}

/// Waits for the supervisors, each of which kills its command's process group.
pub fn kill_descendants() {
    while wait() != Err(Errno::ECHILD) {}
}
