//! Runs one command, enforces its resource limits, and kills its descendants.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::Resource;
use nix::sys::signal::{SigHandler, Signal, killpg, signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::resource_monitor::{self, ResourceMonitor};
use super::syscalls::lower_resource_limit;
use super::system::{self, Confinement};
use crate::sandbox::ipc::{self, COMMAND_FD_COUNT, InitConfig, Job};
use crate::sandbox::process::ProcessExit;
use crate::sandbox::seatbelt;
use crate::sandbox::tier::Tier;

const MAX_FILE_BYTES: u64 = 1 << 30;
const NOT_STARTED: ProcessExit = ProcessExit::Code(127);

pub fn supervise_command(
    config: &InitConfig,
    confinement: Confinement,
    channel: &UnixStream,
    descriptors: Vec<OwnedFd>,
    liveness_reader: &PipeReader,
) -> io::Result<ProcessExit> {
    let job: Job = ipc::read_line(channel)?;
    let mut command = build_command(config, &job)?;
    confinement.prepare_command(&mut command)?;
    lower_resource_limit(Resource::RLIMIT_CORE, 0)?;
    lower_resource_limit(
        Resource::RLIMIT_FSIZE,
        MAX_FILE_BYTES.min(config.limits.disk),
    )?;
    let sigchld_socket = create_sigchld_socket()?;
    let monitor = ResourceMonitor::new(config);

    let descriptor_count = descriptors.len() as i32;
    let close_from = |first_number| {
        for number in first_number..COMMAND_FD_COUNT {
            // SAFETY: no value owns a descriptor below `COMMAND_FD_COUNT`.
            unsafe { libc::close(number) };
        }
    };
    for (number, descriptor) in (0..).zip(descriptors) {
        // SAFETY: no value owns the descriptor `number`, which is below `COMMAND_FD_COUNT`.
        Errno::result(unsafe { libc::dup2(descriptor.as_raw_fd(), number) })?;
    }
    close_from(descriptor_count);
    let child = match command.spawn() {
        Ok(child) => Pid::from_raw(child.id() as i32),
        Err(error) => {
            let _ = writeln!(
                io::stderr(),
                "cannot start {}: {error}",
                command.get_program().display()
            );
            close_from(0);
            return Ok(NOT_STARTED);
        }
    };
    close_from(0);

    let exit = wait_for_exit(child, monitor, &sigchld_socket, channel, liveness_reader);
    let _ = killpg(child, Signal::SIGKILL);
    system::kill_descendants();
    exit
}

fn build_command(config: &InitConfig, job: &Job) -> io::Result<Command> {
    let wrapper = if config.tier == Tier::Seatbelt {
        seatbelt::build_wrapper(config)
    } else {
        Vec::new()
    };
    let mut arguments = wrapper.iter().chain(&job.argv);
    let mut command = Command::new(
        arguments
            .next()
            .ok_or_else(|| io::Error::other("the command is empty"))?,
    );
    command
        .args(arguments)
        .env_clear()
        .envs(&job.env)
        .current_dir(&job.cwd)
        .process_group(0);
    if !job.has_input {
        command.stdin(Stdio::null());
    }
    Ok(command)
}

/// Waits until the command exits or exceeds a limit, or `channel` or `liveness_reader` closes.
fn wait_for_exit(
    child: Pid,
    mut monitor: ResourceMonitor,
    mut sigchld_socket: &UnixStream,
    channel: &UnixStream,
    liveness_reader: &PipeReader,
) -> io::Result<ProcessExit> {
    loop {
        let mut events = [
            channel.as_fd(),
            liveness_reader.as_fd(),
            sigchld_socket.as_fd(),
        ]
        .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut events, resource_monitor::POLL_INTERVAL_MS) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        if events[..2].iter().any(|event| event.any() != Some(false)) {
            return Ok(ProcessExit::Code(128 + libc::SIGKILL));
        }
        let _ = sigchld_socket.read(&mut [0; 256]);
        match reap_children(child) {
            Some(code) if code == 128 + libc::SIGXFSZ => {
                return Ok(ProcessExit::Limit("wrote a file that is too large".into()));
            }
            Some(code) => return Ok(ProcessExit::Code(code)),
            None => {}
        }
        if let Some(reason) = monitor.find_exceeded_limit() {
            return Ok(ProcessExit::Limit(reason));
        }
    }
}

/// Reaps exited children, orphans included, and returns the exit code of `child` if it is among
/// them.
fn reap_children(child: Pid) -> Option<i32> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) if pid == child => return Some(code),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => {
                return Some(128 + signal as i32);
            }
            Ok(WaitStatus::StillAlive) => return None,
            // No child is left, so the command died of a signal that has no name.
            Err(Errno::ECHILD) => return Some(128),
            Ok(_) | Err(_) => {}
        }
    }
}

/// Returns a socket that becomes readable whenever a child exits.
fn create_sigchld_socket() -> io::Result<UnixStream> {
    static SIGCHLD_FD: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn handle_sigchld(_: i32) {
        let errno = Errno::last_raw();
        // SAFETY: `write` may be called in a signal handler, and the descriptor is never closed.
        unsafe { libc::write(SIGCHLD_FD.load(Ordering::Relaxed), [0u8].as_ptr().cast(), 1) };
        Errno::set_raw(errno);
    }
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    writer.set_nonblocking(true)?;
    SIGCHLD_FD.store(writer.into_raw_fd(), Ordering::Relaxed);
    // SAFETY: the handler only writes one byte.
    unsafe { signal(Signal::SIGCHLD, SigHandler::Handler(handle_sigchld)) }?;
    Ok(reader)
}
