//! One suspended system call: its arguments, the files that they name, and the reply.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use seccompiler::BpfProgram;

pub enum SyscallReply {
    /// The kernel runs the call, with whatever its arguments are by then.
    Continue,
    Success,
    Descriptor {
        file: OwnedFd,
        close_on_exec: bool,
    },
}

/// The argument indexes of a path: its directory descriptor, if the call has one, and its string.
pub type PathIndexes = (Option<usize>, usize);

#[derive(Clone, Copy)]
pub struct SyscallRequest<'a> {
    notifications: &'a OwnedFd,
    raw: libc::seccomp_notif,
}

/// Returns the descriptor that the filter's notifications arrive on.
pub fn install_filter(filter: &BpfProgram) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut().cast(),
    };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: `program` points to `filter`, which has the kernel's layout and outlives the
        // call.
        Errno::result(unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &program,
            )
        })
    };
    // With this flag (Linux 5.19), a signal cannot restart a call that the broker has already made.
    let number = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
    // SAFETY: the kernel has just opened this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(number as i32) })
}

/// From Linux 6.6, the command and the broker then switch on one CPU without waiting for the
/// scheduler.
pub fn enable_synchronous_wakeup(notifications: &OwnedFd) {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    // SAFETY: this request takes its argument by value.
    unsafe {
        libc::ioctl(
            notifications.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
            SYNC_WAKE_UP,
        )
    };
}

/// A path that leads to exactly the file that `file` has open, even if that is a symbolic link.
pub fn get_descriptor_path(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The current path of an open file, free of symbolic links.
pub fn get_real_path(file: &OwnedFd) -> io::Result<PathBuf> {
    fs::read_link(get_descriptor_path(file))
}

impl<'a> SyscallRequest<'a> {
    pub fn receive_request(notifications: &'a OwnedFd) -> io::Result<Self> {
        // SAFETY: all zeros is a valid `seccomp_notif`, which is the structure that this request
        // fills.
        unsafe {
            let mut raw: libc::seccomp_notif = std::mem::zeroed();
            Errno::result(libc::ioctl(
                notifications.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_RECV,
                &mut raw,
            ))?;
            Ok(Self { notifications, raw })
        }
    }

    pub fn get_number(&self) -> i64 {
        self.raw.data.nr.into()
    }

    pub fn get_argument(&self, index: usize) -> u64 {
        self.raw.data.args[index]
    }

    pub fn get_int(&self, index: usize) -> i32 {
        self.get_argument(index) as i32
    }

    /// Copies `length` bytes from the address in argument `index`.
    pub fn read_bytes(&self, index: usize, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.open_memory()?
            .read_exact_at(&mut bytes, self.get_argument(index))
            .map_err(|_| Errno::EFAULT)?;
        Ok(bytes)
    }

    /// Copies the NUL-terminated string at the address in argument `index`.
    pub fn read_string(&self, index: usize) -> io::Result<PathBuf> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let count = self
            .open_memory()?
            .read_at(&mut bytes, self.get_argument(index))
            .map_err(|_| Errno::EFAULT)?;
        let length = bytes[..count].iter().position(|byte| *byte == 0);
        bytes.truncate(length.ok_or(Errno::ENAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    fn open_memory(&self) -> io::Result<File> {
        let memory = File::open(format!("/proc/{}/mem", self.raw.pid))?;
        // While the request is valid, its thread ID has not been reused.
        // SAFETY: this request reads one `u64`.
        let result = unsafe {
            libc::ioctl(
                self.notifications.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
                &self.raw.id,
            )
        };
        Errno::result(result)?;
        Ok(memory)
    }

    /// A path that leads to the caller's open `descriptor`, or to its working directory for
    /// `AT_FDCWD`.
    pub fn get_caller_path(&self, descriptor: i32) -> PathBuf {
        match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.raw.pid).into(),
            _ => format!("/proc/{}/fd/{descriptor}", self.raw.pid).into(),
        }
    }

    /// Whether one of the caller's descriptors refers to the same inode as `file`.
    pub fn has_open_file(&self, file: &OwnedFd) -> io::Result<bool> {
        let identify =
            |path: PathBuf| fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino()));
        let expected = identify(get_descriptor_path(file))?;
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.raw.pid))?.flatten();
        Ok(descriptors
            .flat_map(|descriptor| identify(descriptor.path()))
            .any(|identity| identity == expected))
    }

    /// Opens with `O_PATH` what `path`, relative to the descriptor `directory`, means to the
    /// caller.
    pub fn open_path(&self, directory: i32, path: &Path, flags: OFlag) -> io::Result<OwnedFd> {
        let aliases = [
            ("/proc/self", ""),
            ("/proc/thread-self", ""),
            ("/dev/fd", "fd"),
        ];
        let in_own_process = aliases.into_iter().find_map(|(alias, entry)| {
            Some(
                Path::new("/proc")
                    .join(self.raw.pid.to_string())
                    .join(entry)
                    .join(path.strip_prefix(alias).ok()?),
            )
        });
        let path = match in_own_process {
            Some(path) => path,
            None if path.as_os_str().is_empty() => self.get_caller_path(directory),
            None => self.get_caller_path(directory).join(path),
        };
        Ok(open(
            &path,
            flags | OFlag::O_PATH | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?)
    }

    /// The real path of the directory that a path argument is in, and its last component.
    pub fn resolve_parent(
        &self,
        (directory_index, path_index): PathIndexes,
    ) -> io::Result<(PathBuf, OsString)> {
        let path = self.read_string(path_index)?;
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
        let directory = directory_index.map_or(libc::AT_FDCWD, |index| self.get_int(index));
        Ok((
            get_real_path(&self.open_path(directory, parent, OFlag::O_DIRECTORY)?)?,
            name.to_owned(),
        ))
    }

    pub fn send_reply(&self, outcome: io::Result<SyscallReply>) {
        let (error, flags) = match outcome {
            Ok(SyscallReply::Continue) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(SyscallReply::Success) => (0, 0),
            Ok(SyscallReply::Descriptor {
                file,
                close_on_exec,
            }) => match self.send_descriptor(&file, close_on_exec) {
                Ok(()) => return,
                Err(errno) => (-(errno as i32), 0),
            },
            Err(error) => (-error.raw_os_error().unwrap_or(libc::EPERM), 0),
        };
        let response = libc::seccomp_notif_resp {
            id: self.raw.id,
            val: 0,
            error,
            flags,
        };
        // SAFETY: `response` is the structure that this request reads. It fails only if the caller
        // has died.
        unsafe {
            libc::ioctl(
                self.notifications.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &response,
            )
        };
    }

    /// Installs a duplicate of `file` in the caller and makes its number the call's result.
    fn send_descriptor(&self, file: &OwnedFd, close_on_exec: bool) -> nix::Result<()> {
        let addition = libc::seccomp_notif_addfd {
            id: self.raw.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec {
                libc::O_CLOEXEC as u32
            } else {
                0
            },
        };
        // SAFETY: `addition` is the structure that this request reads.
        let result = unsafe {
            libc::ioctl(
                self.notifications.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ADDFD,
                &addition,
            )
        };
        Errno::result(result).map(drop)
    }
}
