//! Messages between twintrack, the fork server and init processes: JSON lines, and single bytes
//! that carry file descriptors.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::policy::Network;
use super::tier::Tier;

/// The command-line argument that makes twintrack's binary run as the fork server.
pub const FORK_SERVER_ARGUMENT: &str = "--sandbox-fork-server";
/// A command gets descriptors 0 to 4 at most, so the init process keeps none of its own in that
/// range.
pub const COMMAND_FD_COUNT: i32 = 5;

/// Asks the fork server for an init process. Carries that process's control socket.
pub const SPAWN_INIT: u8 = b'k';
/// Runs a command. Carries a channel for its [`Job`] and exit status, then its descriptors from 0
/// upwards.
pub const RUN_COMMAND: u8 = b'r';
/// Creates a TCP socket in the environment's network. Carries a channel to return it on.
pub const CREATE_SOCKET: u8 = b's';

/// The first message to an init process, which replies with a `Result<(), String>`.
#[derive(Serialize, Deserialize)]
pub struct InitConfig {
    pub tier: Tier,
    /// The environment's own directory on the host.
    pub directory: PathBuf,
    /// Every path that the environment can access, parents before children.
    pub permissions: Vec<PathPermission>,
    /// Excluded from any of `permissions` that contains them.
    pub hidden: Vec<PathBuf>,
    pub network: Network,
    /// As in `SandboxPolicy`, but only ever set in the Landlock tier.
    pub redirects_tmp: bool,
    pub port: u16,
    pub limits: ResourceLimits,
    /// For the start-up probe: a listening port on the host that must be unreachable.
    pub canary_port: Option<u16>,
}

impl InitConfig {
    /// The replacement for `/dev/shm` in the Landlock tier.
    pub fn get_shared_memory_directory(&self) -> PathBuf {
        self.directory.join("shm")
    }

    /// Whether `host_path` is a permitted path or an ancestor of one.
    #[cfg(target_os = "linux")]
    pub fn contains_permitted_path(&self, host_path: &std::path::Path) -> bool {
        self.permissions
            .iter()
            .any(|permission| permission.host.starts_with(host_path))
    }

    /// Whether the environment may change `host_path`, which is free of symbolic links.
    #[cfg(target_os = "linux")]
    pub fn is_writable(&self, host_path: &std::path::Path) -> bool {
        self.permissions
            .iter()
            .any(|permission| permission.writable && host_path.starts_with(&permission.host))
            || host_path.parent() == Some(&self.get_shared_memory_directory())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PathPermission {
    pub sandbox_path: PathBuf,
    /// Free of symbolic links.
    pub host: PathBuf,
    pub writable: bool,
}

/// In bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ResourceLimits {
    pub memory: u64,
    pub disk: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub has_input: bool,
}

/// Returns a connected pair: an async local end, and a blocking end for another process.
pub fn create_channel() -> io::Result<(tokio::net::UnixStream, OwnedFd)> {
    let (local_end, remote_end) = std::os::unix::net::UnixStream::pair()?;
    local_end.set_nonblocking(true)?;
    Ok((
        tokio::net::UnixStream::from_std(local_end)?,
        remote_end.into(),
    ))
}

pub fn encode_line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Buffers past the line, which loses nothing because the sender waits for a reply.
pub fn read_line<T: DeserializeOwned>(reader: impl Read) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(reader).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

pub fn send_descriptors(socket: impl AsFd, kind: u8, descriptors: &[OwnedFd]) -> io::Result<()> {
    let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&numbers)];
    sendmsg::<()>(
        socket.as_fd().as_raw_fd(),
        &[IoSlice::new(&[kind])],
        &rights,
        MsgFlags::empty(),
        None,
    )?;
    Ok(())
}

#[allow(unsafe_code)]
pub fn receive_descriptors(socket: impl AsFd) -> io::Result<(u8, Vec<OwnedFd>)> {
    let mut kind = [0];
    let mut control_buffer = nix::cmsg_space!([RawFd; 6]);
    let mut buffers = [IoSliceMut::new(&mut kind)];
    let message = recvmsg::<()>(
        socket.as_fd().as_raw_fd(),
        &mut buffers,
        Some(&mut control_buffer),
        MsgFlags::empty(),
    )?;
    let Some(ControlMessageOwned::ScmRights(numbers)) = message.cmsgs()?.next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };

    let descriptors: Vec<_> = numbers
        .into_iter()
        // SAFETY: the kernel has just opened these descriptors, and nothing else owns them.
        .map(|number| unsafe { OwnedFd::from_raw_fd(number) })
        .collect();
    for descriptor in &descriptors {
        fcntl(descriptor, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok((kind[0], descriptors))
}
