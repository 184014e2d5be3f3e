//! Gives a Landlock environment a private `/dev/shm` and unnamed files in `/tmp`, and records the
//! file and IPC operations that it has to refuse.
//!
//! Every other call continues, and Landlock checks it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};

use super::request::{PathIndexes, SyscallReply, SyscallRequest};
use crate::sandbox::init::seccomp::SyscallRule;
use crate::sandbox::ipc::InitConfig;
use crate::sandbox::limitation::TierLimitation;

/// Runtimes try to create these in a literal `/tmp`, and work without them: the JVM's performance
/// data and attach socket, and Node.js's compile caches.
const OPTIONAL_TMP_PREFIXES: [&str; 4] = [
    "hsperfdata_",
    ".java_pid",
    "node-compile-cache",
    "v8-compile-cache",
];
/// Without `$TMPDIR`, Python's `tempfile` tests each candidate directory with these flags and a
/// random name of this length, and falls back to the working directory.
const PYTHON_PROBE_FLAGS: i32 = libc::O_RDWR | libc::O_CREAT | libc::O_EXCL | libc::O_NOFOLLOW;
const PYTHON_PROBE_NAME_LENGTH: usize = 8;
/// Among these flags, `shm_open` sets only `O_NOFOLLOW`.
const SHM_OPEN_MASK: i32 = libc::O_NOFOLLOW | libc::O_DIRECTORY | libc::O_PATH;
/// Each with the index of its flags.
const SYSTEM_V_CALLS: [(i64, usize); 3] = [
    (libc::SYS_shmget, 2),
    (libc::SYS_semget, 2),
    (libc::SYS_msgget, 1),
];

#[derive(Clone, Copy)]
enum FileOperation {
    /// With the index of the flags.
    Open(usize),
    Create,
    /// With the indexes of the existing path.
    Link(PathIndexes),
    Unlink,
}

/// Each with the indexes of the path that it creates, opens or removes.
const CALLS: &[(i64, PathIndexes, FileOperation)] = &[
    (libc::SYS_openat, (Some(0), 1), FileOperation::Open(2)),
    (libc::SYS_mkdirat, (Some(0), 1), FileOperation::Create),
    (libc::SYS_mknodat, (Some(0), 1), FileOperation::Create),
    (libc::SYS_symlinkat, (Some(1), 2), FileOperation::Create),
    (
        libc::SYS_linkat,
        (Some(2), 3),
        FileOperation::Link((Some(0), 1)),
    ),
    (libc::SYS_renameat, (Some(2), 3), FileOperation::Create),
    (libc::SYS_renameat2, (Some(2), 3), FileOperation::Create),
    (libc::SYS_unlinkat, (Some(0), 1), FileOperation::Unlink),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, (None, 0), FileOperation::Open(1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, (None, 0), FileOperation::Create),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, (None, 0), FileOperation::Create),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, (None, 1), FileOperation::Create),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, (None, 1), FileOperation::Create),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, (None, 1), FileOperation::Link((None, 0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, (None, 0), FileOperation::Unlink),
];

/// Ordinary read-only opens, by far the most frequent, never reach the broker.
pub fn list_rules() -> Vec<SyscallRule> {
    let mut rules: Vec<SyscallRule> = SYSTEM_V_CALLS
        .map(|(number, _)| (number, Vec::new()))
        .into();
    let open_flags = [
        (libc::O_CREAT, libc::O_CREAT),
        (libc::O_RDWR, libc::O_RDWR),
        (SHM_OPEN_MASK, libc::O_NOFOLLOW),
    ];
    for &(number, (directory_index, _), operation) in CALLS {
        match (operation, directory_index) {
            (FileOperation::Open(index), _) => {
                rules.extend(open_flags.map(|(mask, flags)| {
                    (number, vec![(index as u8, MaskedEq(mask as u64), flags)])
                }))
            }
            (_, Some(index)) => rules.push((number, vec![(index as u8, Eq, libc::AT_FDCWD)])),
            (_, None) => rules.push((number, Vec::new())),
        }
    }
    rules
}

pub fn handle_request(request: &SyscallRequest, config: &InitConfig) -> io::Result<SyscallReply> {
    let number = request.get_number();
    if let Some(&(_, flags_index)) = SYSTEM_V_CALLS.iter().find(|call| call.0 == number) {
        // A lookup by key finds nothing in a new IPC namespace either.
        if request.get_int(0) != libc::IPC_PRIVATE
            && request.get_int(flags_index) & libc::IPC_CREAT == 0
        {
            return Err(Errno::ENOENT.into());
        }
        TierLimitation::SystemVIpc.record_in_directory(&config.directory);
        return Err(Errno::EPERM.into());
    }
    let Some(&(_, (_, path_index), operation)) = CALLS.iter().find(|call| call.0 == number) else {
        return Ok(SyscallReply::Continue);
    };
    let Ok(path) = request.read_string(path_index) else {
        return Ok(SyscallReply::Continue);
    };
    if let Some(private_path) = get_private_path(&path, config) {
        return redirect_shared_memory(request, operation, &private_path, config);
    }
    match operation {
        FileOperation::Open(flags_index) => {
            let flags = request.get_int(flags_index);
            if path == Path::new("/tmp") && flags & libc::O_TMPFILE == libc::O_TMPFILE {
                // C's `tmpfile` ignores `$TMPDIR`. The file has no name, so any directory will do.
                return open_private_file(&config.get_shared_memory_directory(), flags, config);
            }
            if path == Path::new("/dev/ptmx") {
                TierLimitation::PseudoTerminal.record_in_directory(&config.directory);
            } else if flags & libc::O_CREAT != 0 && !is_python_probe(&path, flags) {
                record_literal_tmp(request, &path, config);
            }
        }
        FileOperation::Create | FileOperation::Link(_) => {
            record_literal_tmp(request, &path, config)
        }
        FileOperation::Unlink => {}
    }
    Ok(SyscallReply::Continue)
}

fn is_python_probe(path: &Path, flags: i32) -> bool {
    let is_random_byte = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    flags & PYTHON_PROBE_FLAGS == PYTHON_PROBE_FLAGS
        && name.len() == PYTHON_PROBE_NAME_LENGTH
        && name.iter().all(is_random_byte)
}

/// Records a limitation if creating `path` would have worked in a private `/tmp`.
pub fn record_literal_tmp(request: &SyscallRequest, path: &Path, config: &InitConfig) {
    let mut path = path.to_owned();
    if path.is_relative() {
        path = fs::read_link(request.get_caller_path(libc::AT_FDCWD))
            .unwrap_or_default()
            .join(path);
    }
    let Some(name) = get_child_name(&path, "/tmp") else {
        return;
    };
    // `mkdir -p` tries every ancestor of a granted directory.
    let is_ancestor = config.contains_permitted_path(&path);
    let is_optional = OPTIONAL_TMP_PREFIXES
        .iter()
        .any(|prefix| name.to_string_lossy().starts_with(prefix));
    if !is_ancestor && !is_optional {
        TierLimitation::LiteralTmp.record_in_directory(&config.directory);
    }
}

pub fn get_child_name<'a>(path: &'a Path, directory: &str) -> Option<&'a OsStr> {
    if path.parent()? != Path::new(directory) {
        return None;
    }
    path.file_name()
}

fn get_private_path(path: &Path, config: &InitConfig) -> Option<PathBuf> {
    Some(
        config
            .get_shared_memory_directory()
            .join(get_child_name(path, "/dev/shm")?),
    )
}

/// Covers what `sem_open`, `shm_open` and their `unlink` functions do. Only the broker can reach
/// the directory, and it creates only regular files there.
fn redirect_shared_memory(
    request: &SyscallRequest,
    operation: FileOperation,
    path: &Path,
    config: &InitConfig,
) -> io::Result<SyscallReply> {
    let is_shm_open = |flags: i32| {
        flags & libc::O_ACCMODE == libc::O_RDWR
            || flags & (SHM_OPEN_MASK | libc::O_ACCMODE) == libc::O_NOFOLLOW
    };
    match operation {
        FileOperation::Open(index) if is_shm_open(request.get_int(index)) => {
            return open_private_file(path, request.get_int(index), config);
        }
        FileOperation::Link((_, index)) => {
            let source = get_private_path(&request.read_string(index)?, config);
            fs::hard_link(source.ok_or(Errno::EXDEV)?, path)?;
        }
        FileOperation::Unlink => fs::remove_file(path)?,
        FileOperation::Open(_) | FileOperation::Create => {
            TierLimitation::LiteralDevShm.record_in_directory(&config.directory);
            return Err(Errno::EACCES.into());
        }
    }
    Ok(SyscallReply::Success)
}

pub fn open_private_file(path: &Path, flags: i32, config: &InitConfig) -> io::Result<SyscallReply> {
    fs::create_dir_all(config.get_shared_memory_directory())?;
    // Without `O_NONBLOCK`, a lease on the file would block the broker, and so every command.
    let flags = OFlag::from_bits_truncate(flags) | OFlag::O_NONBLOCK;
    Ok(SyscallReply::Descriptor {
        file: open(path, flags, Mode::S_IRUSR | Mode::S_IWUSR)?,
        close_on_exec: flags.contains(OFlag::O_CLOEXEC),
    })
}
