//! Renames and hard links between `/workspace` and `/tmp`, which are separate mounts in the
//! `namespaces` tier.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, OpenHow, ResolveFlag, openat2};
use nix::unistd::linkat;

use super::request::{PathIndexes, SyscallReply, SyscallRequest};
use crate::sandbox::init::seccomp::SyscallRule;

/// Each has the same name in the environment's directory as in the environment's root.
const MOUNT_POINTS: [&str; 2] = ["/workspace", "/tmp"];

#[derive(Clone, Copy)]
enum RenameOperation {
    /// With the index of the flags, if the call has them.
    Rename(Option<usize>),
    Link,
}

const AT_PATHS: [PathIndexes; 2] = [(Some(0), 1), (Some(2), 3)];
const CALLS: &[(i64, [PathIndexes; 2], RenameOperation)] = &[
    (libc::SYS_renameat, AT_PATHS, RenameOperation::Rename(None)),
    (
        libc::SYS_renameat2,
        AT_PATHS,
        RenameOperation::Rename(Some(4)),
    ),
    (libc::SYS_linkat, AT_PATHS, RenameOperation::Link),
    #[cfg(target_arch = "x86_64")]
    (
        libc::SYS_rename,
        [(None, 0), (None, 1)],
        RenameOperation::Rename(None),
    ),
    #[cfg(target_arch = "x86_64")]
    (
        libc::SYS_link,
        [(None, 0), (None, 1)],
        RenameOperation::Link,
    ),
];

/// A directory entry, with its parent's real path inside the environment.
type DirectoryEntry = (PathBuf, OsString);

pub fn list_rules() -> Vec<SyscallRule> {
    CALLS
        .iter()
        .map(|(number, ..)| (*number, Vec::new()))
        .collect()
}

pub fn handle_request(
    request: &SyscallRequest,
    environment_directory: &File,
) -> io::Result<SyscallReply> {
    let &(_, paths, operation) = CALLS
        .iter()
        .find(|call| call.0 == request.get_number())
        .ok_or(Errno::ENOSYS)?;
    let [Ok(source), Ok(target)] = paths.map(|indexes| request.resolve_parent(indexes)) else {
        return Ok(SyscallReply::Continue);
    };
    let find_mount = |entry: &DirectoryEntry| {
        MOUNT_POINTS
            .into_iter()
            .find(|mount_point| entry.0.starts_with(mount_point))
    };
    if find_mount(&source)
        .zip(find_mount(&target))
        .is_none_or(|(first, second)| first == second)
    {
        return Ok(SyscallReply::Continue);
    }
    let source_parent = open_parent(environment_directory, &source)?;
    let target_parent = open_parent(environment_directory, &target)?;
    let source_name = Path::new(&source.1);
    let target_name = Path::new(&target.1);
    match operation {
        RenameOperation::Link => linkat(
            &source_parent,
            source_name,
            &target_parent,
            target_name,
            AtFlags::empty(),
        )?,
        RenameOperation::Rename(flags_index) => {
            let flags = flags_index.map_or(0, |index| request.get_int(index));
            let source_name = CString::new(source.1.as_bytes())?;
            let target_name = CString::new(target.1.as_bytes())?;
            // SAFETY: both names outlive the call. musl has no wrapper for it.
            let result = unsafe {
                libc::syscall(
                    libc::SYS_renameat2,
                    source_parent.as_raw_fd(),
                    source_name.as_ptr(),
                    target_parent.as_raw_fd(),
                    target_name.as_ptr(),
                    flags,
                )
            };
            Errno::result(result)?;
        }
    }
    Ok(SyscallReply::Success)
}

/// The command may have replaced a component since it was resolved, so no symbolic link is
/// followed.
fn open_parent(environment_directory: &File, (parent, _): &DirectoryEntry) -> io::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_SYMLINKS);
    Ok(openat2(
        environment_directory,
        parent.trim_prefix("/"),
        how,
    )?)
}
