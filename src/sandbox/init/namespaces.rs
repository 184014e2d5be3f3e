//! The strongest tier: a private root that contains only permitted paths, and a network with only
//! loopback.

use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{self, WrapErr};
use nix::NixPath;
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid, pivot_root, sethostname};

use super::landlock::close_abstract_sockets;
use super::syscalls::create_tcp_socket;
use crate::sandbox::ipc::{InitConfig, PathPermission};
use crate::sandbox::policy::Network;

/// Every environment has the same ordinary user, whoever runs twintrack.
const USER_ID: u32 = 1000;
const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];
const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
const NO_ARGUMENT: Option<&str> = None;

pub fn enter_namespaces(config: &InitConfig) -> eyre::Result<()> {
    let (user, group) = (geteuid(), getegid());
    let mut namespace_flags = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    namespace_flags.set(CloneFlags::CLONE_NEWNET, config.network != Network::Host);
    unshare(namespace_flags).wrap_err("cannot create a user namespace")?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{USER_ID} {user} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{USER_ID} {group} 1")))
        .wrap_err("user namespaces are restricted")?;
    sethostname("localhost")?;
    match config.network {
        Network::Host => close_abstract_sockets()?,
        Network::None | Network::Loopback => {
            enable_loopback().wrap_err("cannot start a private network")?
        }
    }

    mount(
        NO_ARGUMENT,
        "/",
        NO_ARGUMENT,
        MsFlags::MS_REC | MsFlags::MS_PRIVATE,
        NO_ARGUMENT,
    )
    .wrap_err("cannot mount")?;
    let root = NewRoot(config.directory.join("root"));
    root.populate_root(config)
        .wrap_err("cannot build a private root")?;
    for permission in &config.permissions {
        root.mount_permitted_path(permission, config)
            .wrap_err_with(|| format!("cannot mount {}", permission.host.display()))?;
    }
    std::env::set_current_dir(&root.0)?;
    pivot_root(".", ".")
        .and_then(|()| umount2(".", MntFlags::MNT_DETACH))
        .wrap_err("cannot change the root")?;
    Ok(restrict_mount(Path::new("/"), libc::MOUNT_ATTR_RDONLY, 0)?)
}

/// Covers the host's `/proc` with that of the new PID namespace.
///
/// Containers may refuse. The host's then stays, since Cargo needs one; from another user namespace
/// the kernel shows a process's command line there, but not its environment, memory or files.
pub fn mount_private_proc() -> io::Result<()> {
    let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    let _ = mount(Some("proc"), "/proc", Some("proc"), flags, NO_ARGUMENT);
    std::env::set_current_dir("/proc")
}

struct NewRoot(PathBuf);

impl NewRoot {
    fn resolve_path(&self, sandbox_path: impl AsRef<Path>) -> PathBuf {
        self.0.join(sandbox_path.as_ref().trim_prefix("/"))
    }

    fn populate_root(&self, config: &InitConfig) -> io::Result<()> {
        mount_file_system("tmpfs", &self.0, "mode=755")?;
        mount_file_system(
            "tmpfs",
            &self.resolve_path("/dev/shm"),
            &format!("size={}", config.limits.memory / 4),
        )?;
        mount_file_system(
            "devpts",
            &self.resolve_path("/dev/pts"),
            "newinstance,ptmxmode=0666,max=64",
        )?;
        for device in DEVICES {
            bind_mount(
                Path::new(device),
                &self.resolve_path(device),
                libc::MOUNT_ATTR_RDONLY,
            )?;
        }
        for (link, target) in LINKS {
            symlink(target, self.resolve_path(link))?;
        }
        // The kernel mounts a new `/proc` only where an existing one is visible.
        bind_mount(
            Path::new("/proc"),
            &self.resolve_path("/proc"),
            libc::MOUNT_ATTR_RDONLY,
        )?;
        fs::create_dir(self.resolve_path("/etc"))?;
        fs::write(
            self.resolve_path("/etc/passwd"),
            format!("user:x:{USER_ID}:{USER_ID}::/tmp:/bin/sh\n"),
        )?;
        fs::write(
            self.resolve_path("/etc/group"),
            format!("user:x:{USER_ID}:\n"),
        )?;
        fs::write(self.resolve_path("/etc/hosts"), "127.0.0.1 localhost\n")
    }

    fn mount_permitted_path(
        &self,
        permission: &PathPermission,
        config: &InitConfig,
    ) -> io::Result<()> {
        let target = self.resolve_path(&permission.sandbox_path);
        // Symbolic links such as `/bin` stay links, so that paths relative to a program resolve.
        let contains_target = |other: &PathPermission| {
            other.sandbox_path == other.host && permission.host.starts_with(&other.host)
        };
        if permission.sandbox_path.is_symlink()
            && !permission.writable
            && config.permissions.iter().any(contains_target)
            && !target.exists()
        {
            fs::create_dir_all(target.parent().unwrap_or(&self.0))?;
            return symlink(&permission.host, target);
        }
        let access = if permission.writable {
            0
        } else {
            libc::MOUNT_ATTR_RDONLY
        };
        bind_mount(
            &permission.host,
            &target,
            access | libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV,
        )?;
        let hidden_subpaths = config
            .hidden
            .iter()
            .flat_map(|hidden| hidden.strip_prefix(&permission.host));
        for hidden in hidden_subpaths
            .filter(|subpath| !subpath.is_empty())
            .map(|subpath| target.join(subpath))
        {
            self.mask_path(&hidden, config)?;
        }
        Ok(())
    }

    /// Mounts an empty directory or file over `hidden`, with mount points for permitted paths below
    /// it.
    fn mask_path(&self, hidden: &Path, config: &InitConfig) -> io::Result<()> {
        if hidden.is_dir() {
            mount_file_system("tmpfs", hidden, "mode=755")?;
            for permission in config.permissions.iter().filter(|permission| {
                self.resolve_path(&permission.sandbox_path)
                    .starts_with(hidden)
            }) {
                create_mount_point(
                    &permission.host,
                    &self.resolve_path(&permission.sandbox_path),
                )?;
            }
            restrict_mount(hidden, libc::MOUNT_ATTR_RDONLY, 0)
        } else if hidden.exists() {
            bind_mount(Path::new("/dev/null"), hidden, libc::MOUNT_ATTR_RDONLY)
        } else {
            Ok(())
        }
    }
}

fn mount_file_system(kind: &str, target: &Path, options: &str) -> io::Result<()> {
    fs::create_dir_all(target)?;
    Ok(mount(
        Some(kind),
        target,
        Some(kind),
        MsFlags::MS_NOSUID,
        Some(options),
    )?)
}

/// Creates `target` as a directory if `source` is one, and otherwise as a file.
fn create_mount_point(source: &Path, target: &Path) -> io::Result<()> {
    match target.parent() {
        _ if target.exists() => Ok(()),
        Some(parent) if !source.is_dir() => {
            fs::create_dir_all(parent).and_then(|()| fs::write(target, ""))
        }
        _ => fs::create_dir_all(target),
    }
}

fn bind_mount(source: &Path, target: &Path, attributes: u64) -> io::Result<()> {
    create_mount_point(source, target)?;
    mount(
        Some(source),
        target,
        NO_ARGUMENT,
        MsFlags::MS_BIND | MsFlags::MS_REC,
        NO_ARGUMENT,
    )?;
    restrict_mount(target, attributes, libc::AT_RECURSIVE)
}

/// Unlike a remount, this can apply recursively and keeps the flags that the host has locked.
fn restrict_mount(path: &Path, attributes: u64, flags: i32) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: the path and the structure outlive the call, and the size is the structure's own.
    let result = path.with_nix_path(|path| unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    })?;
    Ok(Errno::result(result).map(drop)?)
}

fn enable_loopback() -> io::Result<()> {
    let socket = create_tcp_socket()?;
    // SAFETY: all zeros is a valid `ifreq`, and it outlives the call that reads it.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    Ok(Errno::result(result).map(drop)?)
}
