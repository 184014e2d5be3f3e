//! Changes of mode, owner, times and extended attributes, which Landlock does not restrict.

use std::ffi::CString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::time::TimeSpec;

use super::request::{SyscallReply, SyscallRequest, get_descriptor_path, get_real_path};
use crate::sandbox::init::seccomp::SyscallRule;
use crate::sandbox::ipc::InitConfig;

/// The same on every architecture, but `libc` defines it for only some.
const SYS_FCHMODAT2: i64 = 452;
const MAX_ATTRIBUTE_BYTES: u64 = 64 << 10;
/// The real paths of files that are in no directory.
const ANONYMOUS_PREFIXES: [&str; 3] = ["pipe:", "socket:", "/memfd:"];

/// How a call's first arguments name the file.
#[derive(Clone, Copy)]
enum MetadataTarget {
    Descriptor,
    Path,
    /// A path whose last symbolic link is not followed.
    Link,
    /// A directory descriptor and a path, with the index of the `AT_` flags if the call has them.
    At(Option<usize>),
}

#[derive(Clone, Copy)]
enum MetadataChange {
    Mode,
    Owner,
    /// With the number of 64-bit fields in each of the two times, and the nanoseconds in one unit
    /// of the second field.
    Times(usize, i64),
    SetAttribute,
    RemoveAttribute,
}

const CALLS: &[(i64, MetadataTarget, MetadataChange)] = &[
    (
        libc::SYS_fchmod,
        MetadataTarget::Descriptor,
        MetadataChange::Mode,
    ),
    (
        libc::SYS_fchmodat,
        MetadataTarget::At(None),
        MetadataChange::Mode,
    ),
    (
        SYS_FCHMODAT2,
        MetadataTarget::At(Some(3)),
        MetadataChange::Mode,
    ),
    (
        libc::SYS_fchown,
        MetadataTarget::Descriptor,
        MetadataChange::Owner,
    ),
    (
        libc::SYS_fchownat,
        MetadataTarget::At(Some(4)),
        MetadataChange::Owner,
    ),
    (
        libc::SYS_utimensat,
        MetadataTarget::At(Some(3)),
        MetadataChange::Times(2, 1),
    ),
    (
        libc::SYS_setxattr,
        MetadataTarget::Path,
        MetadataChange::SetAttribute,
    ),
    (
        libc::SYS_lsetxattr,
        MetadataTarget::Link,
        MetadataChange::SetAttribute,
    ),
    (
        libc::SYS_fsetxattr,
        MetadataTarget::Descriptor,
        MetadataChange::SetAttribute,
    ),
    (
        libc::SYS_removexattr,
        MetadataTarget::Path,
        MetadataChange::RemoveAttribute,
    ),
    (
        libc::SYS_lremovexattr,
        MetadataTarget::Link,
        MetadataChange::RemoveAttribute,
    ),
    (
        libc::SYS_fremovexattr,
        MetadataTarget::Descriptor,
        MetadataChange::RemoveAttribute,
    ),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, MetadataTarget::Path, MetadataChange::Mode),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, MetadataTarget::Path, MetadataChange::Owner),
    #[cfg(target_arch = "x86_64")]
    (
        libc::SYS_lchown,
        MetadataTarget::Link,
        MetadataChange::Owner,
    ),
    #[cfg(target_arch = "x86_64")]
    (
        libc::SYS_utime,
        MetadataTarget::Path,
        MetadataChange::Times(1, 0),
    ),
    #[cfg(target_arch = "x86_64")]
    (
        libc::SYS_utimes,
        MetadataTarget::Path,
        MetadataChange::Times(2, 1000),
    ),
    #[cfg(target_arch = "x86_64")]
    (
        libc::SYS_futimesat,
        MetadataTarget::At(None),
        MetadataChange::Times(2, 1000),
    ),
];

pub fn list_rules() -> Vec<SyscallRule> {
    CALLS
        .iter()
        .map(|(number, ..)| (*number, Vec::new()))
        .collect()
}

pub fn is_metadata_call(number: i64) -> bool {
    CALLS.iter().any(|call| call.0 == number)
}

pub fn handle_request(request: &SyscallRequest, config: &InitConfig) -> io::Result<SyscallReply> {
    let &(_, target, change) = CALLS
        .iter()
        .find(|call| call.0 == request.get_number())
        .ok_or(Errno::ENOSYS)?;
    let file = open_target(request, target, change)?;
    let real_path = get_real_path(&file)?;
    let is_anonymous = ANONYMOUS_PREFIXES
        .iter()
        .any(|prefix| real_path.to_string_lossy().starts_with(prefix));
    // The broker is outside Landlock, so a path in `/proc` can lead it to another process's pipe.
    let is_allowed = if is_anonymous {
        request.has_open_file(&file)?
    } else {
        config.is_writable(&real_path)
    };
    if !is_allowed {
        return Err(Errno::EPERM.into());
    }
    let index = if matches!(target, MetadataTarget::At(_)) {
        2
    } else {
        1
    };
    apply_change(
        request,
        change,
        index,
        &to_c_string(get_descriptor_path(&file))?,
    )?;
    Ok(SyscallReply::Success)
}

fn open_target(
    request: &SyscallRequest,
    target: MetadataTarget,
    change: MetadataChange,
) -> io::Result<OwnedFd> {
    let open_descriptor = || request.open_path(request.get_int(0), Path::new(""), OFlag::empty());
    let (directory, path, flags) = match target {
        MetadataTarget::Descriptor => return open_descriptor(),
        // `futimens` passes a null path.
        MetadataTarget::At(_)
            if matches!(change, MetadataChange::Times(..)) && request.get_argument(1) == 0 =>
        {
            return open_descriptor();
        }
        MetadataTarget::Path => (libc::AT_FDCWD, request.read_string(0)?, 0),
        MetadataTarget::Link => (
            libc::AT_FDCWD,
            request.read_string(0)?,
            libc::AT_SYMLINK_NOFOLLOW,
        ),
        MetadataTarget::At(flags_index) => (
            request.get_int(0),
            request.read_string(1)?,
            flags_index.map_or(0, |index| request.get_int(index)),
        ),
    };
    if path.as_os_str().is_empty() {
        return if flags & libc::AT_EMPTY_PATH == 0 {
            Err(Errno::ENOENT.into())
        } else {
            open_descriptor()
        };
    }
    let mut open_flags = OFlag::empty();
    open_flags.set(OFlag::O_NOFOLLOW, flags & libc::AT_SYMLINK_NOFOLLOW != 0);
    request.open_path(directory, &path, open_flags)
}

/// `index` is that of the first argument after those that name the file.
fn apply_change(
    request: &SyscallRequest,
    change: MetadataChange,
    index: usize,
    path: &CString,
) -> io::Result<()> {
    let path = path.as_ptr();
    // SAFETY: every pointer is null or to a copy that outlives the call, and `value` has the length
    // given.
    let result = unsafe {
        match change {
            MetadataChange::Mode => libc::chmod(path, request.get_int(index) as _),
            MetadataChange::Owner => libc::chown(
                path,
                request.get_int(index) as _,
                request.get_int(index + 1) as _,
            ),
            MetadataChange::Times(..) if request.get_argument(index) == 0 => {
                libc::utimensat(libc::AT_FDCWD, path, std::ptr::null(), 0)
            }
            MetadataChange::Times(field_count, unit) => libc::utimensat(
                libc::AT_FDCWD,
                path,
                read_times(request, index, field_count, unit)?.as_ptr(),
                0,
            ),
            MetadataChange::SetAttribute => {
                let length = request.get_argument(index + 2);
                if length > MAX_ATTRIBUTE_BYTES {
                    return Err(Errno::E2BIG.into());
                }
                let name = to_c_string(request.read_string(index)?)?;
                let value = request.read_bytes(index + 1, length as usize)?;
                libc::setxattr(
                    path,
                    name.as_ptr(),
                    value.as_ptr().cast(),
                    value.len(),
                    request.get_int(index + 3),
                )
            }
            MetadataChange::RemoveAttribute => {
                libc::removexattr(path, to_c_string(request.read_string(index)?)?.as_ptr())
            }
        }
    };
    Ok(Errno::result(result).map(drop)?)
}

fn read_times(
    request: &SyscallRequest,
    index: usize,
    field_count: usize,
    unit: i64,
) -> io::Result<[libc::timespec; 2]> {
    let bytes = request.read_bytes(index, 2 * field_count * size_of::<i64>())?;
    let fields: Vec<_> = bytes
        .as_chunks()
        .0
        .iter()
        .map(|field| i64::from_ne_bytes(*field))
        .collect();
    let (access_time, modification_time) = fields.split_at(field_count);
    Ok([access_time, modification_time].map(|time| {
        *TimeSpec::new(
            time[0],
            time.get(1).map_or(0, |count| count.saturating_mul(unit)),
        )
        .as_ref()
    }))
}

fn to_c_string(path: PathBuf) -> io::Result<CString> {
    Ok(CString::new(path.into_os_string().into_vec())?)
}
