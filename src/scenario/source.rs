//! Reads text and TOML from a directory that is already in memory.

use color_eyre::eyre::{Result, bail};
use serde::de::DeserializeOwned;

use crate::files::{self, Files};
use crate::toml_file;

pub(super) struct SourceDirectory<'a> {
    /// The directory's name in error messages.
    pub origin: &'a str,
    pub files: &'a Files,
}

impl SourceDirectory<'_> {
    pub fn format_path(&self, path: &str) -> String {
        format!("{}/{path}", self.origin)
    }

    /// Finds a file that differs from `path` only in case, or by the `.txt` that Notepad adds.
    pub fn find_similar_path(&self, path: &str) -> Option<&String> {
        self.files
            .keys()
            .find(|other| other.trim_end_matches(".txt").eq_ignore_ascii_case(path))
    }

    pub fn read_text(&self, path: &str) -> Result<String> {
        let Some(file) = files::resolve_file(self.files, path) else {
            let hint = self
                .find_similar_path(path)
                .filter(|other| *other != path)
                .map(|other| format!("; rename {other}"));
            bail!(
                "{} is missing{}",
                self.format_path(path),
                hint.unwrap_or_default()
            )
        };
        toml_file::decode_text(&self.format_path(path), &file.bytes)
    }

    pub fn read_toml<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        toml_file::parse_toml(&self.format_path(path), self.read_text(path)?.as_bytes())
    }
}
