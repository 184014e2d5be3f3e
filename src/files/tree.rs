//! The in-memory file tree, and operations on it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::paths::parse_relative_path;

pub(super) const MAX_LINK_DEPTH: usize = 8;

/// Files by relative path, with `/` as the separator. Cloning shares the contents.
pub type Files = BTreeMap<String, File>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct File {
    pub bytes: Arc<[u8]>,
    pub mode: FileMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileMode {
    #[default]
    Plain,
    Executable,
    /// A symbolic link; the bytes are its target.
    Link,
}

impl File {
    pub fn new(content: impl AsRef<[u8]>) -> Self {
        Self {
            bytes: content.as_ref().into(),
            mode: FileMode::Plain,
        }
    }

    /// `None` for a binary file.
    pub fn as_text(&self) -> Option<&str> {
        std::str::from_utf8(&self.bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
    }

    /// Makes a script executable, with Unix line endings. Windows and archives add a byte order
    /// mark and CRLF, and lose the mode.
    pub fn into_runnable(&self, path: &str) -> Self {
        if self.mode != FileMode::Link
            && let Some(text) = self.as_text()
            && (text.trim_start_matches('\u{feff}').starts_with("#!") || path.ends_with(".sh"))
        {
            return Self {
                mode: FileMode::Executable,
                ..Self::new(normalize_line_endings(text))
            };
        }
        self.clone()
    }
}

/// Removes a byte order mark, and converts CRLF or CR line endings to LF.
pub fn normalize_line_endings(text: &str) -> String {
    text.trim_start_matches('\u{feff}')
        .replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n")
}

/// The file at `path`, or the one that a link there leads to.
pub fn resolve_file<'a>(files: &'a Files, path: &str) -> Option<&'a File> {
    let mut path = PathBuf::from(path);
    for _ in 0..MAX_LINK_DEPTH {
        let file = files.get(&parse_relative_path(path.to_str()?)?)?;
        if file.mode != FileMode::Link {
            return Some(file);
        }
        path.pop();
        for name in file.as_text()?.split('/') {
            if name != ".." {
                path.push(name);
            } else if !path.pop() {
                return None;
            }
        }
    }
    None
}

/// Returns the files under `directory`, with paths relative to it.
pub fn extract_directory(files: &Files, directory: &str) -> Files {
    let prefix = format!("{directory}/");
    let entries = files
        .range(prefix.clone()..)
        .map_while(|(path, file)| Some((path.strip_prefix(&prefix)?, file)));
    entries
        .map(|(path, file)| (path.to_owned(), file.clone()))
        .collect()
}

/// The inverse of [`extract_directory`].
pub fn prefix_paths(directory: &str, files: &Files) -> Files {
    files
        .iter()
        .map(|(path, file)| (format!("{directory}/{path}"), file.clone()))
        .collect()
}

/// Returns a hash of the paths and contents that is the same on every machine.
pub fn compute_fingerprint(files: &Files) -> String {
    let mut hash = Sha256::new();
    for (path, file) in files {
        hash.update(format!("{path}\0{}\0", file.bytes.len()));
        hash.update(&file.bytes);
    }
    hash.finalize()[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn compute_text_fingerprint(text: &str) -> String {
    compute_fingerprint(&Files::from([(String::new(), File::new(text))]))
}
