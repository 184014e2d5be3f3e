//! Socket addresses: copying them from a command, and confining them to loopback.

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::sys::socket::{SockaddrLike, SockaddrStorage, bind, getsockname, getsockopt, sockopt};

use super::request::SyscallRequest;

pub fn open_socket(family: i32, type_and_flags: i32, protocol: i32) -> io::Result<OwnedFd> {
    // SAFETY: `socket` takes no pointer, and nothing else owns the descriptor that it returns.
    unsafe {
        Ok(OwnedFd::from_raw_fd(Errno::result(libc::socket(
            family,
            type_and_flags,
            protocol,
        ))?))
    }
}

/// The bytes of the address argument of `bind` or `connect`.
pub struct SocketAddressBytes(Vec<u8>);

impl SocketAddressBytes {
    pub fn read_from_request(request: &SyscallRequest) -> io::Result<Self> {
        let length = request.get_int(2) as usize;
        if !(size_of::<libc::sa_family_t>()..=size_of::<libc::sockaddr_storage>()).contains(&length)
        {
            return Err(Errno::EINVAL.into());
        }
        Ok(Self(request.read_bytes(1, length)?))
    }

    pub fn to_storage(&self) -> io::Result<SockaddrStorage> {
        let length = self.0.len() as u32;
        // SAFETY: the pointer is valid for `length` bytes, which `from_raw` copies.
        let storage = unsafe { SockaddrStorage::from_raw(self.0.as_ptr().cast(), Some(length)) };
        Ok(storage.ok_or(Errno::EINVAL)?)
    }

    /// The path of a Unix socket, unless its name is abstract.
    pub fn get_unix_path(&self) -> Option<PathBuf> {
        let path = self
            .get_unix_name()
            .split(|byte| *byte == 0)
            .next()
            .filter(|path| !path.is_empty())?;
        Some(OsStr::from_bytes(path).into())
    }

    pub fn get_abstract_name(&self) -> Option<&[u8]> {
        self.get_unix_name().strip_prefix(&[0])
    }

    fn get_unix_name(&self) -> &[u8] {
        &self.0[size_of::<libc::sa_family_t>()..]
    }

    /// Whether this is an IP address that a private network namespace would not have either.
    pub fn is_external(&self) -> bool {
        let address = self
            .to_storage()
            .and_then(|storage| to_socket_address(&storage));
        address.is_ok_and(|address| {
            let ip = address.ip().to_canonical();
            !ip.is_loopback() && !ip.is_unspecified()
        })
    }

    /// `None` if it is neither a loopback nor a wildcard address.
    pub fn to_loopback(&self, socket: &OwnedFd) -> io::Result<Option<SocketAddr>> {
        restrict_to_loopback(socket, to_socket_address(&self.to_storage()?)?)
    }
}

/// Binds an unbound `socket` to loopback, since `listen` would bind it to every interface.
pub fn bind_if_unbound(socket: &OwnedFd) -> io::Result<()> {
    let address = get_local_address(socket)?;
    if address.port() == 0 || !address.ip().to_canonical().is_loopback() {
        let loopback = restrict_to_loopback(socket, address)?.ok_or(Errno::EADDRNOTAVAIL)?;
        // This fails if the socket is bound to anything else.
        bind(socket.as_raw_fd(), &SockaddrStorage::from(loopback))?;
    }
    Ok(())
}

pub fn get_local_address(socket: &OwnedFd) -> io::Result<SocketAddr> {
    to_socket_address(&getsockname(socket.as_raw_fd())?)
}

/// Probes with a new socket, since `SO_REUSEPORT` would let the command's socket share `address`.
pub fn is_in_use(address: SocketAddr) -> bool {
    let address = SocketAddr::new(address.ip().to_canonical(), address.port());
    let family = if address.is_ipv4() {
        libc::AF_INET
    } else {
        libc::AF_INET6
    };
    let probe = open_socket(family, libc::SOCK_STREAM, 0);
    probe.is_ok_and(|probe| {
        bind(probe.as_raw_fd(), &SockaddrStorage::from(address)) == Err(Errno::EADDRINUSE)
    })
}

fn restrict_to_loopback(socket: &OwnedFd, address: SocketAddr) -> io::Result<Option<SocketAddr>> {
    let ip: IpAddr = match address.ip() {
        ip if ip.to_canonical().is_loopback() => ip,
        ip if !ip.to_canonical().is_unspecified() => return Ok(None),
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(_) if getsockopt(socket, sockopt::Ipv6V6Only)? => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
    };
    Ok(Some(SocketAddr::new(ip, address.port())))
}

fn to_socket_address(storage: &SockaddrStorage) -> io::Result<SocketAddr> {
    match (storage.as_sockaddr_in(), storage.as_sockaddr_in6()) {
        (Some(address), _) => Ok((address.ip(), address.port()).into()),
        (_, Some(address)) => Ok((address.ip(), address.port()).into()),
        _ => Err(Errno::EAFNOSUPPORT.into()),
    }
}
