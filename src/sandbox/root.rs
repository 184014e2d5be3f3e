//! The temporary directory that holds every environment of one run.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, JoinHandle};

use color_eyre::eyre::{self, bail};
use nix::unistd::{AccessFlags, access, geteuid};

use crate::sync::lock_mutex;

/// Not `TMPDIR`: that may lie inside a Cargo or Python project, or be too long for Chromium's
/// socket.
const PARENT_DIRECTORIES: [&str; 2] = ["/tmp", "/var/tmp"];
const PREFIX: &str = "twintrack-";
const LOCK_FILE_NAME: &str = "sandbox.lock";

pub struct RootDirectory {
    path: PathBuf,
    directory_count: AtomicU32,
    cleanup_threads: Mutex<Vec<JoinHandle<()>>>,
    /// The kernel releases the lock on any exit, which tells a later run that this directory is
    /// stale.
    _lock: File,
}

impl RootDirectory {
    /// Uses the first parent directory that is writable and allows execution.
    pub fn create_root(env: &BTreeMap<String, String>) -> eyre::Result<Self> {
        let get_directory = |name: &str| {
            env.get(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let cache =
            get_directory("XDG_CACHE_HOME").or_else(|| Some(get_directory("HOME")?.join(".cache")));
        let mut failures = String::new();
        for parent in PARENT_DIRECTORIES
            .map(PathBuf::from)
            .into_iter()
            .chain(cache.map(|cache| cache.join("twintrack")))
        {
            match Self::create_in(&parent) {
                Ok(root) => return Ok(root),
                Err(error) => failures += &format!("\n  {}: {error}", parent.display()),
            }
        }
        bail!(
            "cannot create a directory for workspaces:{failures}\n\
             Set XDG_CACHE_HOME to a writable directory on a file system that is not mounted noexec."
        )
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let parent = parent.canonicalize()?;
        let owner_only = fs::Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(owner_only)
            .tempdir_in(&parent)?;
        // Locked before it is renamed, so that `remove_stale_roots` never finds it unlocked.
        let lock = tempfile::NamedTempFile::new_in(&directory)?;
        lock.as_file().lock()?;
        lock.as_file()
            .set_permissions(fs::Permissions::from_mode(0o700))?;
        if access(lock.path(), AccessFlags::X_OK).is_err() {
            return Err(io::Error::other(
                "it is mounted noexec, so scripts and compiled programs could not run",
            ));
        }
        let lock = lock.persist(directory.path().join(LOCK_FILE_NAME))?;
        let root = Self {
            path: directory.keep(),
            directory_count: AtomicU32::new(0),
            cleanup_threads: Mutex::default(),
            _lock: lock,
        };
        root.spawn_cleanup(move || remove_stale_roots(&parent));
        Ok(root)
    }

    pub fn get_parent_directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn create_subdirectory(&self) -> io::Result<PathBuf> {
        let path = self.path.join(
            self.directory_count
                .fetch_add(1, Ordering::Relaxed)
                .to_string(),
        );
        fs::create_dir(&path)?;
        Ok(path)
    }

    /// Runs `cleanup` on a thread, which is joined before the root is removed.
    pub fn spawn_cleanup(&self, cleanup: impl FnOnce() + Send + 'static) {
        let mut threads = lock_mutex(&self.cleanup_threads);
        threads.retain(|thread| !thread.is_finished());
        threads.extend(thread::Builder::new().spawn(cleanup));
    }
}

impl Drop for RootDirectory {
    fn drop(&mut self) {
        for thread in lock_mutex(&self.cleanup_threads).drain(..) {
            let _ = thread.join();
        }
        remove_tree(&self.path);
    }
}

/// Removes the roots that this user's killed runs left behind.
fn remove_stale_roots(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_own_root = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry
                .metadata()
                .is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == geteuid().as_raw());
        if is_own_root
            && let Ok(lock) = File::open(entry.path().join(LOCK_FILE_NAME))
            && lock.try_lock().is_ok()
        {
            remove_tree(&entry.path());
        }
    }
}

/// `rm` handles any nesting depth, and `chmod` handles read-only directories such as Go's module
/// cache. Paths that are queued while one `rm` runs are batched into the next.
pub fn remove_tree(path: &Path) {
    static PENDING_REMOVALS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    static REMOVAL_LOCK: Mutex<()> = Mutex::new(());
    lock_mutex(&PENDING_REMOVALS).push(path.to_owned());
    let _guard = lock_mutex(&REMOVAL_LOCK);
    let paths = std::mem::take(&mut *lock_mutex(&PENDING_REMOVALS));
    let run_on_paths = |program: &str, flags: &[&str]| {
        Command::new(program)
            .args(flags)
            .args(&paths)
            .process_group(0)
            .output()
            .is_ok_and(|output| output.status.success())
    };
    if !paths.is_empty() && !run_on_paths("rm", &["-rf"]) {
        run_on_paths("chmod", &["-R", "u+rwx"]);
        run_on_paths("rm", &["-rf"]);
    }
}
