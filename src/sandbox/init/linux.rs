//! How an init process confines its environment on Linux.
//!
//! Init processes and supervisors work in `/proc`, so the paths here are relative to it.

use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io};

use color_eyre::eyre::{self, WrapErr, ensure};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::Resource;

pub use super::process_tree::{kill_descendants, list_descendants, read_memory_usage};
use super::syscalls::lower_resource_limit;
use super::{broker, landlock, namespaces, seccomp};
use crate::sandbox::ipc::InitConfig;
use crate::sandbox::tier::Tier;

/// The threads that a command may add before `clone` fails. The resource monitor usually stops it
/// sooner.
const MAX_EXTRA_THREADS: u64 = 4096;

pub enum ForkSide {
    Init,
    Supervisor,
}

pub struct Confinement {
    tier: Tier,
    memory_bytes: u64,
    rules: Option<landlock::LandlockRules>,
}

impl Confinement {
    /// Applies the confinement that all commands of an environment share.
    pub fn enter_confinement(config: &InitConfig, control: &UnixStream) -> eyre::Result<Self> {
        // A distinct name, so that killing twintrack by name leaves the init processes to clean up.
        prctl::set_name(c"sandbox-init")?;
        let environment_directory = fs::File::open(&config.directory)?;
        if config.tier == Tier::Namespaces {
            namespaces::enter_namespaces(config)?;
            let canary = config
                .canary_port
                .map(|port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)));
            ensure!(
                canary.is_none_or(|connection| connection.is_err()),
                "the host's loopback is reachable from the network namespace"
            );
        }
        std::env::set_current_dir("/proc")?;
        let rules = if config.tier == Tier::Landlock {
            Some(landlock::build_rules(config)?)
        } else {
            None
        };
        if config.tier != Tier::Off {
            prctl::set_dumpable(false)?;
            seccomp::apply_filter(config).wrap_err("cannot filter system calls")?;
            broker::start_broker(config, environment_directory, control)?;
        }
        prctl::set_child_subreaper(true)?;
        Ok(Self {
            tier: config.tier,
            memory_bytes: config.limits.memory,
            rules,
        })
    }

    pub fn fork_supervisor(&self) -> io::Result<ForkSide> {
        let namespace_flags = if self.tier == Tier::Namespaces {
            libc::CLONE_NEWPID | libc::CLONE_NEWNS
        } else {
            0
        };
        // SAFETY: with no new stack this is `fork`, and the init process has one thread.
        let pid = unsafe {
            libc::syscall(
                libc::SYS_clone,
                libc::c_long::from(namespace_flags | libc::SIGCHLD),
                0,
                0,
                0,
                0,
            )
        };
        Ok(if Errno::result(pid)? == 0 {
            ForkSide::Supervisor
        } else {
            ForkSide::Init
        })
    }

    /// Applies the per-command confinement. Runs in the supervisor.
    pub fn prepare_command(self, command: &mut Command) -> io::Result<()> {
        prctl::set_child_subreaper(true)?;
        // Not the address space: browsers and JavaScript engines reserve far more of it than they
        // use.
        lower_resource_limit(Resource::RLIMIT_DATA, self.memory_bytes)?;
        // This limit can count the user's other threads too.
        lower_resource_limit(
            Resource::RLIMIT_NPROC,
            count_system_threads().unwrap_or(0) + MAX_EXTRA_THREADS,
        )?;
        if self.tier == Tier::Namespaces {
            namespaces::mount_private_proc()?;
        }
        if self.tier != Tier::Off {
            seccomp::drop_capabilities()?;
        }
        // The supervisor stays outside the rules, where Landlock keeps the command from signalling
        // it.
        if let Some(rules) = self.rules {
            // SAFETY: the supervisor has one thread, so its fork may run any code.
            unsafe { command.pre_exec(move || rules.enforce_rules()) };
        }
        Ok(())
    }
}

fn count_system_threads() -> Option<u64> {
    fs::read_to_string("loadavg")
        .ok()?
        .split(['/', ' '])
        .nth(4)?
        .parse()
        .ok()
}
