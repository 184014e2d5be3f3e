//! Lists a directory tree without reading any file, and selects the files that fit the limits.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use cap_std::fs::{Dir, DirEntry, MetadataExt, Permissions, PermissionsExt};

use super::byproducts;
use super::paths::parse_relative_path;

pub const MAX_BYTES: u64 = 512 << 20;
pub const MAX_FILES: usize = 200_000;
const MAX_DEPTH: usize = 64;
const OWNER_ACCESS: u32 = 0o700;

/// While these values are unchanged, so is the content of the file.
#[derive(Clone, Copy, PartialEq)]
pub struct FileMetadataKey {
    pub size: u64,
    inode: u64,
    /// Seconds and nanoseconds.
    pub ctime: (i64, i64),
}

pub struct ListingEntry {
    pub path: String,
    pub metadata_key: FileMetadataKey,
    pub link_target: Option<String>,
}

/// A file or directory that is past a limit or unreadable.
pub struct Omission {
    pub path: String,
    pub error: io::Error,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScanMode {
    /// Stops at the first omission.
    ReadAll,
    ReadWithinLimits,
    /// Restores the owner's access to each directory.
    Sync,
}

/// Everything but by-products, special files and links that lead outside.
pub struct DirectoryListing {
    pub entries: Vec<ListingEntry>,
    pub omissions: Vec<Omission>,
    mode: ScanMode,
    has_root_venv: bool,
}

impl DirectoryListing {
    pub fn scan_tree(root: &Dir, mode: ScanMode) -> io::Result<Self> {
        let has_root_venv = root.exists(byproducts::VENV_MARKER);
        let mut listing = Self {
            entries: Vec::new(),
            omissions: Vec::new(),
            mode,
            has_root_venv,
        };
        listing.scan_directory(root, "", 0)?;
        Ok(listing)
    }

    fn scan_directory(&mut self, directory: &Dir, prefix: &str, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(create_limit_error(format!(
                "directories are nested more than {MAX_DEPTH} deep"
            )));
        }
        let is_venv = depth > 0 && directory.exists(byproducts::VENV_MARKER);
        for entry in directory.entries()? {
            if self.mode == ScanMode::ReadAll
                && (self.entries.len() > MAX_FILES || !self.omissions.is_empty())
            {
                break;
            }
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else {
                continue;
            };
            let path = format!("{prefix}{name}");
            let is_byproduct = byproducts::is_byproduct_name(&name)
                || is_venv && byproducts::is_venv_entry(&name)
                || self.has_root_venv && byproducts::is_root_venv_path(&path);
            if is_byproduct || name.contains(char::is_control) {
                continue;
            }
            // A background process can delete an entry during the scan.
            if let Err(error) = self.scan_entry(directory, &entry, &path, depth)
                && error.kind() != io::ErrorKind::NotFound
            {
                self.omissions.push(Omission { path, error });
            }
        }
        Ok(())
    }

    fn scan_entry(
        &mut self,
        parent: &Dir,
        entry: &DirEntry,
        path: &str,
        depth: usize,
    ) -> io::Result<()> {
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            if self.mode == ScanMode::Sync && metadata.mode() & OWNER_ACCESS != OWNER_ACCESS {
                parent.set_permissions(entry.file_name(), Permissions::from_mode(0o755))?;
            }
            let directory = entry.open_dir()?;
            if !byproducts::is_generated_directory(|marker| directory.exists(marker)) {
                self.scan_directory(&directory, &format!("{path}/"), depth + 1)?;
            }
            return Ok(());
        }
        let link_target = if metadata.is_symlink() {
            read_internal_link(parent, entry, depth)
        } else {
            None
        };
        if metadata.is_file() || link_target.is_some() {
            let ctime = (metadata.ctime(), metadata.ctime_nsec());
            let metadata_key = FileMetadataKey {
                size: metadata.len(),
                inode: metadata.ino(),
                ctime,
            };
            self.entries.push(ListingEntry {
                path: path.to_owned(),
                metadata_key,
                link_target,
            });
        }
        Ok(())
    }

    /// Omits the entries that are least likely to be source, until the rest is within `MAX_BYTES`
    /// and `MAX_FILES`.
    pub fn apply_limits(&mut self) {
        if self.entries.len() > MAX_FILES {
            // Generated files come in large groups with one top-level directory and one extension.
            let mut group_sizes = HashMap::<_, usize>::new();
            for entry in &self.entries {
                *group_sizes.entry(get_group(&entry.path)).or_default() += 1;
            }
            self.entries.sort_by_cached_key(|entry| {
                (
                    group_sizes[&get_group(&entry.path)],
                    entry.metadata_key.ctime,
                )
            });
            self.omit_from(MAX_FILES, &format!("over the limit of {MAX_FILES} files"));
        }
        self.entries.sort_by(|left, right| {
            (left.metadata_key.size, &left.path).cmp(&(right.metadata_key.size, &right.path))
        });
        let mut total_bytes = 0_u64;
        let first_excess = self.entries.iter().position(|entry| {
            total_bytes = total_bytes.saturating_add(entry.metadata_key.size);
            total_bytes > MAX_BYTES
        });
        if let Some(index) = first_excess {
            self.entries[index..].sort_by_key(|entry| Reverse(entry.metadata_key.size));
            self.omit_from(
                index,
                &format!("over the limit of {} MiB in total", MAX_BYTES >> 20),
            );
        }
    }

    fn omit_from(&mut self, index: usize, reason: &str) {
        let omit = |entry: ListingEntry| Omission {
            path: entry.path,
            error: create_limit_error(reason.to_owned()),
        };
        self.omissions.extend(self.entries.drain(index..).map(omit));
    }
}

fn get_group(path: &str) -> (String, Option<OsString>) {
    let top_directory = path.split_once('/').map_or("", |(first, _)| first);
    (
        top_directory.to_owned(),
        Path::new(path).extension().map(ToOwned::to_owned),
    )
}

fn create_limit_error(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, reason)
}

/// Returns the link's target if its `..` components are all leading and stay within the root
/// directory.
fn read_internal_link(parent: &Dir, entry: &DirEntry, depth: usize) -> Option<String> {
    let target = parent
        .read_link_contents(entry.file_name())
        .ok()?
        .into_os_string()
        .into_string()
        .ok()?;
    let subpath = target.trim_start_matches("../");
    let parent_count = (target.len() - subpath.len()) / "../".len();
    if parent_count > depth || parse_relative_path(subpath).is_none() {
        return None;
    }
    Some(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_limit_omits_generated_files_before_newer_source() {
        let paths = (0..MAX_FILES)
            .map(|index| format!("{index}.dat"))
            .chain(["answer.py".to_owned()]);
        let create_entry = |(path, second)| ListingEntry {
            path,
            metadata_key: FileMetadataKey {
                size: 1,
                inode: 0,
                ctime: (second, 0),
            },
            link_target: None,
        };
        let entries = paths.zip(0..).map(create_entry).collect();
        let mut listing = DirectoryListing {
            entries,
            omissions: Vec::new(),
            mode: ScanMode::ReadWithinLimits,
            has_root_venv: false,
        };
        listing.apply_limits();
        assert_eq!(
            Vec::from_iter(listing.omissions.iter().map(|omission| &omission.path)),
            ["199999.dat"]
        );
    }
}
