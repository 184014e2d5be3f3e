//! The addresses on which an environment's processes listen.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::sync::Mutex;

use crate::sandbox::init::process_tree::list_descendants;
use crate::sync::lock_mutex;

/// The `st` column of a listening socket in `/proc/net/tcp`.
const LISTEN_STATE: &str = "0A";

#[derive(PartialEq, Eq, Hash)]
pub enum ListenerKey {
    Tcp(SocketAddr),
    /// The name of an abstract Unix socket.
    Abstract(Vec<u8>),
}

impl ListenerKey {
    /// An IPv4 address has the same key in its IPv6-mapped form.
    pub fn from_tcp_address(address: SocketAddr) -> Self {
        Self::Tcp(SocketAddr::new(address.ip().to_canonical(), address.port()))
    }
}

/// The inode of each listening socket, and the port that it really has.
#[derive(Default)]
pub struct Listeners(Mutex<HashMap<ListenerKey, (u64, u16)>>);

impl Listeners {
    pub fn register_listener(&self, key: ListenerKey, inode: u64, port: u16) {
        lock_mutex(&self.0).insert(key, (inode, port));
    }

    /// The real port of the listener under `key`, if it still holds its address. Otherwise any
    /// program on the host can have taken that address.
    pub fn find_port(&self, key: &ListenerKey) -> Option<u16> {
        let (inode, port) = *lock_mutex(&self.0).get(key)?;
        let holds_address = || match key {
            // After `shutdown`, a TCP socket is still open but no longer excludes other listeners.
            ListenerKey::Tcp(_) => list_tcp_listeners().any(|other| other == inode),
            ListenerKey::Abstract(_) => list_open_sockets().any(|other| other == inode),
        };
        // Twice, since `/proc` can skip an entry of a list that changes while it is read.
        (0..2).any(|_| holds_address()).then_some(port)
    }
}

/// The inodes of the listening TCP sockets on the host.
fn list_tcp_listeners() -> impl Iterator<Item = u64> {
    let parse_listener = |line: String| {
        let columns: Vec<_> = line.split_whitespace().collect();
        if *columns.get(3)? != LISTEN_STATE {
            return None;
        }
        columns.get(9)?.parse().ok()
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .flat_map(File::open);
    // The kernel lists the listeners first, after one header line.
    tables.flat_map(move |table| {
        let lines = BufReader::new(table).lines().map_while(Result::ok);
        lines.skip(1).map_while(parse_listener)
    })
}

/// The inodes of the sockets that the environment's commands have open.
pub fn list_open_sockets() -> impl Iterator<Item = u64> {
    let directories = list_descendants()
        .into_iter()
        .flat_map(|process| fs::read_dir(format!("/proc/{process}/fd")));
    directories.flatten().flatten().filter_map(|descriptor| {
        fs::read_link(descriptor.path())
            .ok()?
            .to_str()?
            .strip_prefix("socket:[")?
            .strip_suffix(']')?
            .parse()
            .ok()
    })
}
