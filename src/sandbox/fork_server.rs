//! Handles to the fork server and to the init processes that it forks.
//!
//! Each exits when its socket closes, so they also stop if twintrack is killed.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use nix::sys::socket::{Shutdown, shutdown};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;

use super::ipc::{self, FORK_SERVER_ARGUMENT, InitConfig, create_channel};

pub struct ForkServer {
    socket: UnixStream,
    process: Child,
}

pub struct InitProcess(UnixStream);

impl ForkServer {
    pub fn start_server(program: &Path) -> io::Result<Self> {
        let (socket, remote_end) = create_channel()?;
        let mut command = Command::new(program);
        command
            .arg(FORK_SERVER_ARGUMENT)
            .env_clear()
            .stdin(remote_end)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self {
            socket,
            process: command.spawn()?,
        })
    }

    /// Returns once the new init process has confined itself.
    pub async fn spawn_init_process(&self, config: &InitConfig) -> io::Result<InitProcess> {
        let (mut socket, remote_end) = create_channel()?;
        send_request(&self.socket, ipc::SPAWN_INIT, vec![remote_end]).await?;
        socket.write_all(&ipc::encode_line(config)?).await?;
        let mut response = String::new();
        BufReader::new(&mut socket).read_line(&mut response).await?;
        serde_json::from_str::<Result<(), String>>(&response)
            .map_err(|_| io::Error::other("the sandbox's init process exited during start-up"))?
            .map_err(io::Error::other)?;
        Ok(InitProcess(socket))
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl InitProcess {
    pub async fn send_request(&self, kind: u8, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        send_request(&self.0, kind, descriptors).await
    }

    /// Closes the socket for writing. The returned function blocks until the init process and all
    /// its descendants have exited.
    pub fn request_shutdown(self) -> impl FnOnce() -> io::Result<u64> {
        let _ = shutdown(self.0.as_raw_fd(), Shutdown::Write);
        let socket = self.0.as_fd().try_clone_to_owned();
        move || {
            let mut socket = std::os::unix::net::UnixStream::from(socket?);
            socket.set_nonblocking(false)?;
            io::copy(&mut socket, &mut io::sink())
        }
    }
}

async fn send_request(socket: &UnixStream, kind: u8, descriptors: Vec<OwnedFd>) -> io::Result<()> {
    socket
        .async_io(Interest::WRITABLE, || {
            ipc::send_descriptors(socket, kind, &descriptors)
        })
        .await
}
