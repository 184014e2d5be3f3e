//! Standing rules, the files that hold them, and their `@path` imports.

use std::collections::BTreeSet;
use std::path::Path;

use crate::files::{self, Files};
use crate::toml_file;

/// In one directory, the first of these that exists holds its rules.
pub const RULE_FILES: [&str; 3] = ["AGENTS.md", "GEMINI.md", "CLAUDE.md"];
const MAX_IMPORT_DEPTH: usize = 5;
/// The total size of the files that one rule file imports.
const MAX_IMPORT_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub origin: String,
    pub text: String,
}

pub fn is_rule_file(path: &str) -> bool {
    RULE_FILES.contains(&path.rsplit('/').next().unwrap_or(path))
}

/// A rule file with the content of each import after the line that names it.
#[derive(Default)]
pub struct ExpandedRule {
    pub text: String,
    /// The rule file and its imports. Each file is included once.
    pub paths: BTreeSet<String>,
    imported_bytes: usize,
}

impl ExpandedRule {
    /// Expands `text`, the content of `path`, with imports from `files`.
    pub fn from_files(path: &str, text: &str, files: &Files) -> Self {
        Self::from_reader(path, text, &|path| {
            toml_file::decode_text(path, &files::resolve_file(files, path)?.bytes).ok()
        })
    }

    /// Expands `text`, the content of `path`, with imports from the directory of `path`.
    pub fn from_disk(path: &Path, text: &str) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Self::from_reader(&name, text, &|import_path| {
            let directory = path.with_file_name(".").canonicalize().ok()?;
            let target = directory.join(import_path).canonicalize().ok()?;
            // The target of a symlink is subject to the same restrictions as the import's own path.
            resolve_import("", target.strip_prefix(&directory).ok()?.to_str()?)?;
            toml_file::read_text(&target).ok()
        })
    }

    fn from_reader(path: &str, text: &str, read_file: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut rule = Self::default();
        rule.append_file(path, text, read_file, 0);
        rule
    }

    fn append_file(
        &mut self,
        path: &str,
        text: &str,
        read_file: &dyn Fn(&str) -> Option<String>,
        depth: usize,
    ) {
        self.paths.insert(path.to_owned());
        let mut is_in_code_block = false;
        for line in text.split_inclusive('\n') {
            self.text.push_str(line);
            let trimmed = line.trim_start();
            is_in_code_block ^= trimmed.starts_with("```") || trimmed.starts_with("~~~");
            if is_in_code_block {
                continue;
            }
            for import_path in iter_imports(line).filter_map(|name| resolve_import(path, name)) {
                if self.paths.contains(&import_path) {
                    continue;
                }
                let Some(content) = read_file(&import_path) else {
                    continue;
                };
                self.end_line();
                if depth < MAX_IMPORT_DEPTH
                    && self.imported_bytes + content.len() <= MAX_IMPORT_BYTES
                {
                    self.imported_bytes += content.len();
                    self.append_file(&import_path, &content, read_file, depth + 1);
                    self.end_line();
                } else {
                    self.text += &format!("({import_path} exceeds the limits on imports.)\n");
                    self.paths.insert(import_path);
                }
            }
        }
    }

    fn end_line(&mut self) {
        if !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }
}

/// Iterates over the words of `line` that start with `@` and are outside code spans.
fn iter_imports(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split('`').step_by(2).flat_map(str::split_whitespace);
    words
        .filter_map(|word| word.trim_start_matches('(').strip_prefix('@'))
        .map(|name| name.trim_end_matches(['.', ',', ';', ':', ')', '!', '?']))
}

/// Resolves `name` against the directory of `importer`. Returns `None` for a path outside the root
/// directory, and for a `.env` file, which holds keys.
fn resolve_import(importer: &str, name: &str) -> Option<String> {
    if name.starts_with(['/', '~']) {
        return None;
    }
    let mut components: Vec<_> = importer.split('/').collect();
    components.pop();
    for component in name.split('/') {
        match component {
            "" | "." => {}
            ".." => _ = components.pop()?,
            _ if component.starts_with(".env") => return None,
            _ => components.push(component),
        }
    }
    files::parse_relative_path(&components.join("/"))
}
