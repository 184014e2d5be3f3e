//! The fork server and the init processes.
//!
//! The fork server is twintrack's binary, executed with no environment variables so that no API key
//! is in its memory. It has one thread and little memory, so forking it is safe and fast. Each fork
//! is one environment's init process.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod broker;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod process_tree;
mod resource_monitor;
#[cfg(target_os = "linux")]
mod seccomp;
mod supervisor;
mod syscalls;
mod system;

use std::io::{self, Write};

use std::os::unix::net::UnixStream;

use nix::sys::signal::{SigHandler, Signal, signal};

use nix::unistd::{dup2_stdin, fork, setsid};

use super::ipc::{self, COMMAND_FD_COUNT, FORK_SERVER_ARGUMENT, InitConfig};
use syscalls::create_tcp_socket;
use system::Confinement;

/// Must be called first in `main`. Does not return if this process is the fork server.
pub fn run_fork_server_if_requested() {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == FORK_SERVER_ARGUMENT)
    {
        std::process::exit(i32::from(run_fork_server().is_err()));
    }
}

/// Forks an init process for each control socket received on standard input.
fn run_fork_server() -> io::Result<()> {
    // Leaves the terminal's session, so that Ctrl-C is not delivered here and no command can inject
    // input.
    setsid()?;
    drop_inherited_files()?;
    // SAFETY: ignoring a signal runs no code. The kernel then reaps init processes and supervisors.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
    while let Ok((_, mut descriptors)) = ipc::receive_descriptors(io::stdin()) {
        // SAFETY: the fork server has one thread.
        if unsafe { fork() }.is_ok_and(|fork_result| fork_result.is_child()) {
            // A confined process must not hold the fork server's socket.
            dup2_stdin(io::stderr())?;
            return run_init_process(descriptors.remove(0).into());
        }
    }
    Ok(())
}

fn run_init_process(mut control: UnixStream) -> io::Result<()> {
    // With autogroup scheduling, a separate session keeps a busy environment from starving another.
    setsid()?;
    let config: InitConfig = ipc::read_line(&control)?;
    let confinement = Confinement::enter_confinement(&config, &control);
    control.write_all(&ipc::encode_line(
        &confinement
            .as_ref()
            .map(drop)
            .map_err(|error| format!("{error:#}")),
    )?)?;
    let Ok(confinement) = confinement else {
        return Ok(());
    };

    // Supervisors poll this pipe, which closes whenever the init process exits.
    let (liveness_reader, liveness_writer) = io::pipe()?;
    while let Ok((kind, mut descriptors)) = ipc::receive_descriptors(&control) {
        let mut channel = UnixStream::from(descriptors.remove(0));
        if kind == ipc::CREATE_SOCKET {
            let _ = create_tcp_socket()
                .and_then(|socket| ipc::send_descriptors(&channel, kind, &[socket]));
            continue;
        }
        let send_exit = |channel: &mut UnixStream, exit: io::Result<_>| {
            let _ = ipc::encode_line(&exit.map_err(|error| error.to_string()))
                .and_then(|line| channel.write_all(&line));
        };
        match confinement.fork_supervisor() {
            Ok(system::ForkSide::Init) => {}
            Ok(system::ForkSide::Supervisor) => {
                drop((control, liveness_writer));
                let exit = supervisor::supervise_command(
                    &config,
                    confinement,
                    &channel,
                    descriptors,
                    &liveness_reader,
                );
                send_exit(&mut channel, exit);
                // SAFETY: ends the forked copy without running the init process's exit handlers.
                unsafe { libc::_exit(0) }
            }
            Err(error) => send_exit(&mut channel, Err(error)),
        }
    }
    drop(liveness_writer);
    system::kill_descendants();
    Ok(())
}

/// Closes descriptors inherited from the user's shell, and occupies those below `COMMAND_FD_COUNT`.
fn drop_inherited_files() -> io::Result<()> {
    let entries = std::fs::read_dir(if cfg!(target_os = "linux") {
        "/proc/self/fd"
    } else {
        "/dev/fd"
    })?
    .flatten();
    let open_descriptors: Vec<i32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    // SAFETY: nothing in this process owns a descriptor above 2 yet.
    unsafe {
        for number in open_descriptors.into_iter().filter(|number| *number > 2) {
            libc::close(number);
        }
        for number in 3..COMMAND_FD_COUNT {
            libc::dup2(libc::STDERR_FILENO, number);
        }
    }
    Ok(())
}
