//! Performs, on a command's behalf, the system calls that a tier cannot confine or allow by itself.
//!
//! A seccomp filter suspends each such call and notifies the environment's broker process. The
//! broker copies the arguments, checks the copy and makes the call itself, so the command cannot
//! change them after the check. It lets the kernel continue a call only where the kernel's own
//! checks are enough.

mod address;
mod files;
mod listeners;
mod literal_tmp;
mod metadata;
mod network;
mod rename;
mod request;

use std::fs::File;
use std::io;
use std::mem::DropGuard;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Scope};

use color_eyre::eyre::{self, WrapErr};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::fork;

use super::seccomp;
use crate::sandbox::ipc::{self, InitConfig};
use crate::sandbox::tier::Tier;
use network::Sockets;
use request::SyscallRequest;

/// Each blocked `connect` occupies a thread, even after its caller is killed, and no limit of the
/// command counts the broker's threads.
const MAX_BLOCKED_CONNECTS: usize = 1024;

/// Forks, and returns only in the child, which has the filter and becomes the init process. The
/// parent is the broker, since Yama lets only an ancestor read a process's memory.
///
/// `environment_directory` was opened before the root changed, so the workspace and `$TMPDIR` are
/// on one mount in it.
pub fn start_broker(
    config: &InitConfig,
    environment_directory: File,
    control: &UnixStream,
) -> eyre::Result<()> {
    let (receiver, sender) = UnixStream::pair()?;
    // SAFETY: this process has one thread.
    if unsafe { fork() }?.is_parent() {
        drop(sender);
        // SAFETY: this branch never returns, so the owner of `control` neither uses nor closes it
        // again.
        unsafe { libc::close(control.as_raw_fd()) };
        if seccomp::drop_capabilities().is_ok()
            && let Ok((_, mut descriptors)) = ipc::receive_descriptors(&receiver)
        {
            let broker = Broker {
                config,
                environment_directory,
                notifications: descriptors.remove(0),
                sockets: Sockets::new(config),
                connect_count: AtomicUsize::new(0),
            };
            thread::scope(|scope| broker.serve_requests(scope));
        }
        std::process::exit(1);
    }
    let mut rules = match config.tier {
        Tier::Namespaces => rename::list_rules(),
        _ => [
            metadata::list_rules(),
            network::list_rules(),
            files::list_rules(),
        ]
        .concat(),
    };
    if config.redirects_tmp {
        literal_tmp::extend_rules(&mut rules);
    }
    match request::install_filter(&seccomp::compile_notifying(rules)?) {
        Ok(notifications) => Ok(ipc::send_descriptors(&sender, 0, &[notifications])?),
        // Namespaces confine without a broker, and some containers allow no second notification
        // descriptor.
        Err(_) if config.tier == Tier::Namespaces => Ok(()),
        Err(error) => Err(error).wrap_err("cannot receive seccomp notifications"),
    }
}

struct Broker<'a> {
    config: &'a InitConfig,
    environment_directory: File,
    notifications: OwnedFd,
    sockets: Sockets<'a>,
    connect_count: AtomicUsize,
}

impl Broker<'_> {
    /// Exits when no process has the filter any more, without waiting for a blocked `connect`.
    fn serve_requests<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        request::enable_synchronous_wakeup(&self.notifications);
        loop {
            let mut events = [PollFd::new(self.notifications.as_fd(), PollFlags::POLLIN)];
            let _ = poll(&mut events, PollTimeout::NONE);
            let flags = events[0].revents().unwrap_or(PollFlags::empty());
            if flags.contains(PollFlags::POLLHUP) {
                std::process::exit(0);
            }
            if flags.contains(PollFlags::POLLIN)
                && let Ok(request) = SyscallRequest::receive_request(&self.notifications)
            {
                self.handle_request(request, scope);
            }
        }
    }

    fn handle_request<'scope>(
        &'scope self,
        request: SyscallRequest<'scope>,
        scope: &'scope Scope<'scope, '_>,
    ) {
        if self.config.redirects_tmp
            && let Some(outcome) = literal_tmp::redirect_request(&request, self.config)
        {
            return request.send_reply(outcome);
        }
        let outcome = match request.get_number() {
            _ if self.config.tier == Tier::Namespaces => {
                rename::handle_request(&request, &self.environment_directory)
            }
            libc::SYS_socket => self.sockets.create_socket(&request),
            libc::SYS_bind => self.sockets.bind_socket(&request),
            libc::SYS_listen => self.sockets.start_listening(&request),
            libc::SYS_socketpair => self.sockets.refuse_datagram_socket(),
            libc::SYS_connect => match self.spawn_connect(request, scope) {
                Ok(()) => return,
                Err(error) => Err(error),
            },
            number if metadata::is_metadata_call(number) => {
                metadata::handle_request(&request, self.config)
            }
            _ => files::handle_request(&request, self.config),
        };
        request.send_reply(outcome);
    }

    /// `connect` can block until the environment's own server accepts, which may need the broker.
    fn spawn_connect<'scope>(
        &'scope self,
        request: SyscallRequest<'scope>,
        scope: &'scope Scope<'scope, '_>,
    ) -> io::Result<()> {
        let previous_count = self.connect_count.fetch_add(1, Ordering::Relaxed);
        let guard = DropGuard::new(&self.connect_count, |count| {
            count.fetch_sub(1, Ordering::Relaxed);
        });
        if previous_count >= MAX_BLOCKED_CONNECTS {
            return Err(Errno::EAGAIN.into());
        }
        thread::Builder::new().spawn_scoped(scope, move || {
            request.send_reply(self.sockets.connect_socket(&request));
            drop(guard);
        })?;
        Ok(())
    }
}
