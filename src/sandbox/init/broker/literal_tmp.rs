//! Implements `SandboxPolicy::redirects_tmp`: files directly in a literal `/tmp` are opened in a
//! private directory instead.
//!
//! Only opening and unlinking can be redirected. Any other use of such a file is recorded as a
//! limitation, so a failure without one would also have occurred in the `namespaces` tier.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::{get_child_name, open_private_file};
use super::request::{SyscallReply, SyscallRequest};
use crate::sandbox::init::seccomp::SyscallRule;
use crate::sandbox::ipc::InitConfig;
use crate::sandbox::limitation::TierLimitation;

#[derive(Clone, Copy, PartialEq)]
enum PathUse {
    /// The flags follow the path.
    Open,
    Unlink,
    ChangeDirectory,
    Other,
}

/// Each with the index of the existing path that it takes.
const CALLS: &[(i64, usize, PathUse)] = &[
    (libc::SYS_openat, 1, PathUse::Open),
    (libc::SYS_unlinkat, 1, PathUse::Unlink),
    (libc::SYS_chdir, 0, PathUse::ChangeDirectory),
    (libc::SYS_execve, 0, PathUse::Other),
    (libc::SYS_faccessat, 1, PathUse::Other),
    (libc::SYS_faccessat2, 1, PathUse::Other),
    (libc::SYS_fchmodat, 1, PathUse::Other),
    (libc::SYS_fchownat, 1, PathUse::Other),
    (libc::SYS_linkat, 1, PathUse::Other),
    (libc::SYS_newfstatat, 1, PathUse::Other),
    (libc::SYS_openat2, 1, PathUse::Other),
    (libc::SYS_renameat, 1, PathUse::Other),
    (libc::SYS_renameat2, 1, PathUse::Other),
    (libc::SYS_statx, 1, PathUse::Other),
    (libc::SYS_symlinkat, 0, PathUse::Other),
    (libc::SYS_truncate, 0, PathUse::Other),
    (libc::SYS_utimensat, 1, PathUse::Other),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 0, PathUse::Open),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, 0, PathUse::Unlink),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, 0, PathUse::Other),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 0, PathUse::Other),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, 0, PathUse::Other),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, 0, PathUse::Other),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, 0, PathUse::Other),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, 0, PathUse::Other),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, 0, PathUse::Other),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, 0, PathUse::Other),
];

/// Makes `rules` match each of `CALLS` whatever its arguments.
pub fn extend_rules(rules: &mut Vec<SyscallRule>) {
    for &(number, ..) in CALLS {
        rules.retain(|rule| rule.0 != number);
        rules.push((number, Vec::new()));
    }
}

/// Returns `None` if `request` is not redirected, and so needs its usual handler.
pub fn redirect_request(
    request: &SyscallRequest,
    config: &InitConfig,
) -> Option<io::Result<SyscallReply>> {
    let &(_, index, path_use) = CALLS.iter().find(|call| call.0 == request.get_number())?;
    let path = request.read_string(index).ok()?;
    if path == Path::new("/tmp") {
        // A listing of `/tmp` and paths relative to it cannot be redirected.
        let is_listing =
            path_use == PathUse::Open && request.get_int(index + 1) & libc::O_RDWR == 0;
        if is_listing || path_use == PathUse::ChangeDirectory {
            TierLimitation::LiteralTmp.record_in_directory(&config.directory);
        }
        return None;
    }
    let private_path = get_private_path(&path, config)?;
    match path_use {
        PathUse::Open => Some(open_private_file(
            &private_path,
            request.get_int(index + 1),
            config,
        )),
        PathUse::Unlink => Some(fs::remove_file(private_path).map(|()| SyscallReply::Success)),
        PathUse::ChangeDirectory | PathUse::Other => {
            // If neither exists, the call fails with `ENOENT` in both tiers.
            if private_path.exists() || path.exists() {
                TierLimitation::LiteralTmp.record_in_directory(&config.directory);
            }
            None
        }
    }
}

/// The file shares a directory with shared memory, in which the broker creates only regular files.
fn get_private_path(path: &Path, config: &InitConfig) -> Option<PathBuf> {
    let mut name = OsString::from("tmp:");
    name.push(get_child_name(path, "/tmp")?);
    if config.contains_permitted_path(path) {
        return None;
    }
    Some(config.get_shared_memory_directory().join(name))
}
