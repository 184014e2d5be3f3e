//! Imitates a private network on the host's: an environment listens only on loopback and connects
//! only to its own listeners.
//!
//! The broker creates each socket and keeps a duplicate until it listens or is connected, since
//! Docker's default profile refuses `pidfd_getfd`. No `listen` or `connect` ever continues in the
//! kernel.

use std::collections::{HashMap, HashSet};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use libc::{AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::socket::{Shutdown, SockaddrStorage, UnixAddr, bind, connect, getsockname, shutdown};
use nix::sys::stat::fstat;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};

use super::address::{
    SocketAddressBytes, bind_if_unbound, get_local_address, is_in_use, open_socket,
};
use super::files::record_literal_tmp;
use super::listeners::{ListenerKey, Listeners, list_open_sockets};
use super::request::{SyscallReply, SyscallRequest, get_descriptor_path, get_real_path};
use crate::sandbox::init::seccomp::{SOCKET_TYPE_MASK, SyscallRule};
use crate::sandbox::ipc::InitConfig;
use crate::sandbox::limitation::TierLimitation;
use crate::sandbox::policy::Network;
use crate::sync::lock_mutex;

/// When the count of duplicates reaches a multiple of this, those of closed sockets are dropped.
const PRUNE_INTERVAL: usize = 64;

pub struct Sockets<'a> {
    config: &'a InitConfig,
    listeners: Listeners,
    /// By inode.
    pending: Mutex<HashMap<u64, Socket>>,
}

#[derive(Clone)]
struct Socket {
    file: Arc<OwnedFd>,
    inode: u64,
    kind: SocketKind,
    /// The port passed to `bind`, if it was in use on the host and the socket got another.
    requested_port: Option<u16>,
}

#[derive(Clone, Copy, PartialEq)]
enum SocketKind {
    Unix,
    LoopbackTcp,
    HostStream,
    HostDatagram,
    /// Replaces a datagram socket, which could send anywhere without `connect`. Resolvers and
    /// browsers create one whether or not they need it, so only binding it is a limitation.
    Placeholder,
}

pub fn list_rules() -> Vec<SyscallRule> {
    let creations =
        [AF_UNIX, AF_INET, AF_INET6].map(|family| (libc::SYS_socket, vec![(0, Eq, family)]));
    let mut rules = Vec::from(creations);
    rules.extend(
        [libc::SYS_bind, libc::SYS_listen, libc::SYS_connect].map(|call| (call, Vec::new())),
    );
    let is_datagram = (1, MaskedEq(SOCKET_TYPE_MASK as u64), SOCK_DGRAM);
    rules.push((libc::SYS_socketpair, vec![is_datagram]));
    rules
}

fn start_listening(socket: &OwnedFd, backlog: i32) -> nix::Result<()> {
    // SAFETY: `listen` takes no pointer.
    Errno::result(unsafe { libc::listen(socket.as_raw_fd(), backlog) }).map(drop)
}

impl<'a> Sockets<'a> {
    pub fn new(config: &'a InitConfig) -> Self {
        Self {
            listeners: Listeners::default(),
            pending: Mutex::default(),
            config,
        }
    }

    pub fn create_socket(&self, request: &SyscallRequest) -> io::Result<SyscallReply> {
        let [family, type_and_flags, protocol] = [0, 1, 2].map(|index| request.get_int(index));
        let socket_type = type_and_flags & SOCKET_TYPE_MASK;
        let flags = type_and_flags & !SOCKET_TYPE_MASK;
        let has_host_network = self.config.network == Network::Host && family != AF_UNIX;
        let kind = match socket_type {
            SOCK_STREAM | SOCK_SEQPACKET if family == AF_UNIX => SocketKind::Unix,
            SOCK_STREAM if has_host_network => SocketKind::HostStream,
            SOCK_DGRAM if has_host_network => SocketKind::HostDatagram,
            SOCK_STREAM if matches!(protocol, 0 | libc::IPPROTO_TCP) => SocketKind::LoopbackTcp,
            SOCK_DGRAM => SocketKind::Placeholder,
            _ => return Err(Errno::EPERM.into()),
        };
        let file = match kind {
            SocketKind::Placeholder => open_socket(AF_UNIX, SOCK_SEQPACKET | flags, 0)?,
            _ => open_socket(family, type_and_flags, protocol)?,
        };
        if lock_mutex(&self.pending).len() % PRUNE_INTERVAL == PRUNE_INTERVAL - 1 {
            self.drop_closed_sockets();
        }
        let inode = fstat(&file)?.st_ino;
        lock_mutex(&self.pending).insert(
            inode,
            Socket {
                file: file.try_clone()?.into(),
                inode,
                kind,
                requested_port: None,
            },
        );
        Ok(SyscallReply::Descriptor {
            file,
            close_on_exec: flags & libc::SOCK_CLOEXEC != 0,
        })
    }

    /// Unlike a stream pair, a datagram pair can send to any named socket on the host.
    pub fn refuse_datagram_socket(&self) -> io::Result<SyscallReply> {
        TierLimitation::DatagramSocket.record_in_directory(&self.config.directory);
        Err(Errno::EPERM.into())
    }

    /// Where this continues, Landlock checks the path. A bound socket receives nothing before
    /// `listen`.
    pub fn bind_socket(&self, request: &SyscallRequest) -> io::Result<SyscallReply> {
        // The duplicate of a closed socket would keep its address in use.
        self.drop_closed_sockets();
        let Some(mut socket) = self.find_socket(request)? else {
            return Ok(SyscallReply::Continue);
        };
        let address = SocketAddressBytes::read_from_request(request)?;
        match socket.kind {
            SocketKind::HostStream | SocketKind::HostDatagram => return Ok(SyscallReply::Continue),
            SocketKind::Unix => {
                if let Some(path) = address.get_unix_path() {
                    record_literal_tmp(request, &path, self.config);
                }
                return Ok(SyscallReply::Continue);
            }
            SocketKind::Placeholder if address.is_external() => {
                return Err(Errno::EADDRNOTAVAIL.into());
            }
            SocketKind::Placeholder => return self.refuse_datagram_socket(),
            SocketKind::LoopbackTcp => {}
        }
        let mut address = address
            .to_loopback(&socket.file)?
            .ok_or(Errno::EADDRNOTAVAIL)?;
        let is_own_address = self
            .listeners
            .find_port(&ListenerKey::from_tcp_address(address))
            .is_some();
        let is_fixed_port = ![0, self.config.port].contains(&address.port());
        if is_fixed_port && !is_own_address && is_in_use(address) {
            socket.requested_port = Some(address.port());
            address.set_port(0);
        }
        bind(socket.file.as_raw_fd(), &SockaddrStorage::from(address))?;
        lock_mutex(&self.pending).insert(socket.inode, socket);
        Ok(SyscallReply::Success)
    }

    pub fn start_listening(&self, request: &SyscallRequest) -> io::Result<SyscallReply> {
        // Without a duplicate, the socket already listens or is connected.
        let Some(socket) = self.find_socket(request)? else {
            return Ok(SyscallReply::Success);
        };
        let backlog = request.get_int(1);
        if socket.kind == SocketKind::LoopbackTcp {
            self.listen_on_loopback(&socket, backlog)?;
        } else {
            start_listening(&socket.file, backlog)?;
        }
        if socket.kind == SocketKind::Unix
            && let Some(name) = getsockname::<UnixAddr>(socket.file.as_raw_fd())?.as_abstract()
        {
            self.listeners
                .register_listener(ListenerKey::Abstract(name.into()), socket.inode, 0);
        }
        lock_mutex(&self.pending).remove(&socket.inode);
        Ok(SyscallReply::Success)
    }

    fn listen_on_loopback(&self, socket: &Socket, backlog: i32) -> io::Result<()> {
        bind_if_unbound(&socket.file)?;
        let result = start_listening(&socket.file, backlog);
        // Read after `listen`, which binds again if a failed `connect` has released the address.
        let address = get_local_address(&socket.file)?;
        let key = ListenerKey::from_tcp_address(address);
        if result == Err(Errno::EADDRINUSE) && self.listeners.find_port(&key).is_none() {
            // Another environment bound the same port at the same moment.
            TierLimitation::PortInUse(address.port()).record_in_directory(&self.config.directory);
        }
        result?;
        if !address.ip().to_canonical().is_loopback() {
            shutdown(socket.file.as_raw_fd(), Shutdown::Both)?;
            return Err(Errno::EADDRNOTAVAIL.into());
        }
        self.listeners
            .register_listener(key, socket.inode, address.port());
        if let Some(port) = socket.requested_port {
            let alias = ListenerKey::from_tcp_address(SocketAddr::new(address.ip(), port));
            self.listeners
                .register_listener(alias, socket.inode, address.port());
        }
        Ok(())
    }

    pub fn connect_socket(&self, request: &SyscallRequest) -> io::Result<SyscallReply> {
        let socket = self.find_socket(request)?.ok_or(Errno::EISCONN)?;
        let descriptor = socket.file.as_raw_fd();
        let address = SocketAddressBytes::read_from_request(request)?;
        let result = match socket.kind {
            SocketKind::Placeholder => return Err(Errno::ENETUNREACH.into()),
            SocketKind::HostStream | SocketKind::HostDatagram => {
                connect(descriptor, &address.to_storage()?)
            }
            SocketKind::LoopbackTcp => {
                let address = address
                    .to_loopback(&socket.file)?
                    .ok_or(Errno::ENETUNREACH)?;
                let listener = self.find_listener(address).ok_or(Errno::ECONNREFUSED)?;
                connect(descriptor, &SockaddrStorage::from(listener))
            }
            SocketKind::Unix => match address.get_unix_path() {
                Some(path) => {
                    let file = request.open_path(libc::AT_FDCWD, &path, OFlag::empty())?;
                    if !self.config.is_writable(&get_real_path(&file)?) {
                        return Err(Errno::EACCES.into());
                    }
                    connect(descriptor, &UnixAddr::new(&get_descriptor_path(&file))?)
                }
                None => {
                    let name = address.get_abstract_name().ok_or(Errno::EINVAL)?;
                    self.listeners
                        .find_port(&ListenerKey::Abstract(name.into()))
                        .ok_or(Errno::ECONNREFUSED)?;
                    connect(descriptor, &UnixAddr::new_abstract(name)?)
                }
            },
        };
        // A datagram socket can be connected again. Any other must close when the command closes
        // it.
        if socket.kind != SocketKind::HostDatagram
            && matches!(result, Ok(()) | Err(Errno::EINPROGRESS))
        {
            lock_mutex(&self.pending).remove(&socket.inode);
        }
        result?;
        Ok(SyscallReply::Success)
    }

    /// The host address of the environment's listener at `address`. A dual-stack listener is bound
    /// to IPv4 alone.
    fn find_listener(&self, address: SocketAddr) -> Option<SocketAddr> {
        let mut candidates = vec![address.ip()];
        if address.ip() == Ipv6Addr::LOCALHOST {
            candidates.push(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
        }
        candidates.into_iter().find_map(|ip| {
            let key = ListenerKey::from_tcp_address(SocketAddr::new(ip, address.port()));
            Some(SocketAddr::new(ip, self.listeners.find_port(&key)?))
        })
    }

    fn find_socket(&self, request: &SyscallRequest) -> io::Result<Option<Socket>> {
        let metadata =
            fs::metadata(request.get_caller_path(request.get_int(0))).map_err(|_| Errno::EBADF)?;
        if metadata.mode() & libc::S_IFMT != libc::S_IFSOCK {
            return Err(Errno::ENOTSOCK.into());
        }
        Ok(lock_mutex(&self.pending).get(&metadata.ino()).cloned())
    }

    fn drop_closed_sockets(&self) {
        let mut closed_inodes: HashSet<_> = lock_mutex(&self.pending).keys().copied().collect();
        // Twice if need be, since the kernel can omit a process from a list while its sibling
        // exits.
        for inode in (0..2).flat_map(|_| list_open_sockets()) {
            closed_inodes.remove(&inode);
            if closed_inodes.is_empty() {
                return;
            }
        }
        lock_mutex(&self.pending).retain(|inode, _| !closed_inodes.contains(inode));
    }
}
