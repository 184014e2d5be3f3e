//! Reads and writes a directory that untrusted code also writes, without following any path out of
//! it.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

use super::listing::{
    DirectoryListing, FileMetadataKey, ListingEntry, MAX_BYTES, Omission, ScanMode,
};
use super::tree::{File, FileMode, Files, MAX_LINK_DEPTH};

const MAX_NAMED_OMISSIONS: usize = 20;

/// A directory on disk with a read cache, so that reading an unchanged file again costs one `stat`.
pub struct Directory {
    path: PathBuf,
    handle: Dir,
    read_cache: HashMap<String, (FileMetadataKey, File)>,
    /// The argument of the last `sync_files`.
    synced_files: Files,
}

impl Directory {
    pub fn open_existing(path: &Path) -> io::Result<Self> {
        let handle = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        Ok(Self {
            path: path.to_owned(),
            handle,
            read_cache: HashMap::new(),
            synced_files: Files::new(),
        })
    }

    pub fn create_all(path: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(path)?;
        Self::open_existing(path)
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Everything but by-products, special files and links that lead outside. Fails past a limit.
    pub fn read_all(&mut self) -> io::Result<Files> {
        let (files, omissions) = self.read_files(ScanMode::ReadAll)?;
        match omissions.first() {
            Some(Omission { path, error }) => Err(add_path_to_error(path, error)),
            None => Ok(files),
        }
    }

    /// A model's work. What is past a limit or unreadable is omitted, and named in the second value
    /// as "path (reason)".
    ///
    /// A `#!` script that was written since the last `sync_files` is executable, whichever tool
    /// wrote it.
    pub fn read_within_limits(&mut self) -> io::Result<(Files, Vec<String>)> {
        self.restore_root_access()?;
        let (mut files, omissions) = self.read_files(ScanMode::ReadWithinLimits)?;
        for (path, file) in &mut files {
            if file.mode == FileMode::Plain
                && has_shebang(&file.bytes)
                && self.synced_files.get(path) != Some(file)
            {
                file.mode = FileMode::Executable;
            }
        }
        let describe = |Omission { path, error }: &Omission| format!("{path} ({error})");
        let mut descriptions: Vec<_> = omissions
            .iter()
            .take(MAX_NAMED_OMISSIONS)
            .map(describe)
            .collect();
        if omissions.len() > MAX_NAMED_OMISSIONS {
            descriptions.push(format!(
                "{} more (past a limit or unreadable)",
                omissions.len() - MAX_NAMED_OMISSIONS
            ));
        }
        Ok((files, descriptions))
    }

    fn read_files(&mut self, mode: ScanMode) -> io::Result<(Files, Vec<Omission>)> {
        let mut listing = DirectoryListing::scan_tree(&self.handle, mode)?;
        listing.apply_limits();
        let mut files = Files::new();
        if mode == ScanMode::ReadAll && !listing.omissions.is_empty() {
            return Ok((files, listing.omissions));
        }
        for entry in listing.entries {
            match self.read_entry(&entry) {
                Ok(file) => _ = files.insert(entry.path, file),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => listing.omissions.push(Omission {
                    path: entry.path,
                    error,
                }),
            }
        }
        self.read_cache.retain(|path, _| files.contains_key(path));
        // A failure of the machine, such as EMFILE or EIO, must not be scored as missing work.
        let is_machine_failure = |omission: &&Omission| {
            matches!(
                omission.error.raw_os_error(),
                Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EIO)
            )
        };
        if let Some(Omission { path, error }) = listing.omissions.iter().find(is_machine_failure) {
            return Err(add_path_to_error(path, error));
        }
        Ok((files, listing.omissions))
    }

    fn read_entry(
        &mut self,
        ListingEntry {
            path,
            metadata_key,
            link_target,
        }: &ListingEntry,
    ) -> io::Result<File> {
        if let Some(target) = link_target {
            return Ok(File {
                mode: FileMode::Link,
                ..File::new(target)
            });
        }
        if let Some((_, file)) = self
            .read_cache
            .get(path)
            .filter(|(cached_key, _)| cached_key == metadata_key)
        {
            return Ok(file.clone());
        }
        // Timestamps are coarse: a recently changed file could change again with the same
        // `metadata_key`.
        let change_time = SystemTime::UNIX_EPOCH
            + Duration::new(
                metadata_key.ctime.0.unsigned_abs(),
                metadata_key.ctime.1 as u32,
            );
        let is_cacheable = change_time
            .elapsed()
            .is_ok_and(|age| age > Duration::from_millis(50));
        let file = self.read_file(path)?;
        if is_cacheable {
            self.read_cache
                .insert(path.clone(), (*metadata_key, file.clone()));
        }
        Ok(file)
    }

    fn restore_root_access(&self) -> io::Result<()> {
        let mode = self.handle.dir_metadata()?.mode();
        if mode & 0o700 != 0o700 {
            std::fs::set_permissions(
                &self.path,
                std::os::unix::fs::PermissionsExt::from_mode(mode | 0o700),
            )?;
        }
        Ok(())
    }

    pub fn read_file(&self, path: &str) -> io::Result<File> {
        read_file(&self.handle, path)
    }

    pub fn write_file(&self, path: &str, file: &File) -> io::Result<()> {
        let create = || match file.mode {
            FileMode::Link => self
                .handle
                .symlink(String::from_utf8_lossy(&file.bytes).as_ref(), path),
            mode => {
                let permission_bits = if mode == FileMode::Executable {
                    0o755
                } else {
                    0o644
                };
                self.handle
                    .open_with(
                        path,
                        OpenOptions::new()
                            .write(true)
                            .create_new(true)
                            .mode(permission_bits),
                    )?
                    .write_all(&file.bytes)
            }
        };
        // An existing entry is replaced rather than opened, because it could be a FIFO or a
        // symbolic link.
        match (create(), path.rsplit_once('/')) {
            (Err(error), _) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.handle
                    .remove_file(path)
                    .or_else(|error| self.handle.remove_dir(path).or(Err(error)))?;
                create()
            }
            (Err(error), Some((parent, _))) if error.kind() == io::ErrorKind::NotFound => {
                self.handle.create_dir_all(parent)?;
                create()
            }
            (result, _) => result,
        }
    }

    /// Writes a model's text as a shell redirection would: through links that stay inside, and
    /// keeping the mode. A `#!` script becomes executable.
    pub fn write_text(&self, path: &str, content: &str) -> io::Result<()> {
        let path = self.resolve_links(path);
        let is_executable = has_shebang(content.as_bytes())
            || self
                .handle
                .metadata(&path)
                .is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o100 != 0);
        self.write_file(
            &path,
            &File {
                mode: if is_executable {
                    FileMode::Executable
                } else {
                    FileMode::Plain
                },
                ..File::new(content)
            },
        )
    }

    /// The path that the links at `path` lead to, which need not exist; `path` itself if they lead
    /// outside or loop.
    fn resolve_links(&self, path: &str) -> String {
        let mut resolved = PathBuf::from(path);
        for _ in 0..MAX_LINK_DEPTH {
            let target = match self.handle.read_link_contents(&resolved) {
                Ok(target) => target,
                // `Dir` refuses a path that leads outside.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => break,
                Err(_) => return resolved.to_string_lossy().into_owned(),
            };
            resolved.pop();
            resolved.push(target);
        }
        path.to_owned()
    }

    /// Makes the directory contain exactly `target_files`. Up-to-date files and build caches are
    /// kept.
    pub fn sync_files(&mut self, target_files: &Files) -> io::Result<()> {
        self.restore_root_access()?;
        let listing = DirectoryListing::scan_tree(&self.handle, ScanMode::Sync)?;
        for Omission { path, .. } in &listing.omissions {
            // What remains is omitted from every read, so a failure here changes no score.
            let _ = self.handle.remove_dir_all(path);
            self.remove_empty_parents(path);
        }
        let mut up_to_date = HashSet::new();
        for entry in &listing.entries {
            let Some(expected) = target_files.get(&entry.path) else {
                self.handle
                    .remove_file(&entry.path)
                    .map_err(|error| add_path_to_error(&entry.path, &error))?;
                self.remove_empty_parents(&entry.path);
                continue;
            };
            if entry.metadata_key.size == expected.bytes.len() as u64
                && self.read_entry(entry).is_ok_and(|file| file == *expected)
            {
                up_to_date.insert(&entry.path);
            }
        }
        for (path, file) in target_files
            .iter()
            .filter(|(path, _)| !up_to_date.contains(path))
        {
            self.write_file(path, file)
                .map_err(|error| add_path_to_error(path, &error))?;
        }
        self.synced_files = target_files.clone();
        Ok(())
    }

    /// An emptied directory would still import as a Python package.
    fn remove_empty_parents(&self, path: &str) {
        for parent in Path::new(path).ancestors().skip(1) {
            if self.handle.remove_dir(parent).is_err() {
                break;
            }
        }
    }
}

/// A Rust `#![attribute]` is not a shebang.
fn has_shebang(content: &[u8]) -> bool {
    content
        .strip_prefix(b"#!")
        .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"/"))
}

fn read_file(handle: &Dir, path: &str) -> io::Result<File> {
    // Without `O_NONBLOCK`, opening a FIFO would block until it has a writer.
    let file = handle.open_with(
        path,
        OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK),
    )?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(io::Error::other("not a regular file of a readable size"));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(File {
        bytes: bytes.into(),
        mode: if metadata.mode() & 0o100 == 0 {
            FileMode::Plain
        } else {
            FileMode::Executable
        },
    })
}

fn add_path_to_error(path: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{path}: {error}"))
}
