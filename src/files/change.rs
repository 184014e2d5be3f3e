//! The difference between two states of a directory, and its form as a patch.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use similar::udiff::UnifiedHunkHeader;
use similar::{ChangeTag, DiffOp, TextDiff};

use super::binary_patch::encode_binary_patch;
use super::tree::{File, FileMode, Files};

const MAX_BINARY_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: String,
    pub before: Option<File>,
    pub after: Option<File>,
}

pub fn compute_changes(before: &Files, after: &Files) -> Vec<Change> {
    let added = after.keys().filter(|path| !before.contains_key(*path));
    let modified = before
        .iter()
        .filter(|(path, file)| after.get(*path) != Some(file))
        .map(|(path, _)| path);
    let mut paths: Vec<_> = modified.chain(added).collect();
    paths.sort();
    let create_change = |path: &String| Change {
        path: path.clone(),
        before: before.get(path).cloned(),
        after: after.get(path).cloned(),
    };
    paths.into_iter().map(create_change).collect()
}

pub fn apply_changes(files: &mut Files, changes: &[Change]) {
    for change in changes {
        match &change.after {
            Some(file) => files.insert(change.path.clone(), file.clone()),
            None => files.remove(&change.path),
        };
    }
}

/// Returns the changes from one result to another. `from` and `to` are both relative to the same
/// starter.
pub fn compute_changes_between(from: &[Change], to: &[Change]) -> Vec<Change> {
    let touched = from.iter().chain(to);
    let starter: BTreeMap<_, _> = touched
        .filter_map(|change| Some((change.path.clone(), change.before.clone()?)))
        .collect();
    let [from, to] = [from, to].map(|side| {
        let mut files = starter.clone();
        apply_changes(&mut files, side);
        files
    });
    compute_changes(&from, &to)
}

/// The changes in the form that `git apply` takes. Binary files over `MAX_BINARY_BYTES` are named
/// in a leading note.
pub fn format_patch(changes: &[Change]) -> String {
    let is_small = |change: &Change| {
        change
            .after
            .as_ref()
            .is_none_or(|file| file.bytes.len() <= MAX_BINARY_BYTES)
    };
    format_filtered_patch(changes, |change| {
        is_small(change) || change.get_texts().is_some()
    })
}

/// A patch for a model to read: every binary file is only named.
pub fn format_text_patch(changes: &[Change]) -> String {
    format_filtered_patch(changes, |change| change.get_texts().is_some())
}

fn format_filtered_patch(changes: &[Change], is_included: impl Fn(&Change) -> bool) -> String {
    let (included, omitted): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| is_included(change));
    let notes = omitted
        .iter()
        .map(|change| format!("Binary file, not in this patch: {:?}\n", change.path));
    notes
        .chain(included.iter().map(|change| change.format_git_diff()))
        .collect()
}

/// The operations of each hunk. Past the timeout the diff is still correct, but not minimal.
fn diff_lines(before: &[&str], after: &[&str]) -> Vec<Vec<DiffOp>> {
    TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_slices(before, after)
        .grouped_ops(3)
}

impl Change {
    /// The unified diff without its file headers; `None` for a binary file.
    pub fn format_hunks(&self) -> Option<String> {
        let (before, after) = self.split_lines()?;
        let mut hunks = String::new();
        for operations in diff_lines(&before, &after) {
            let _ = writeln!(hunks, "{}", UnifiedHunkHeader::new(&operations));
            for line in operations
                .iter()
                .flat_map(|operation| operation.iter_changes(&before, &after))
            {
                let _ = write!(hunks, "{}{}", line.tag(), line.value());
                if !line.value().ends_with('\n') {
                    hunks += "\n\\ No newline at end of file\n";
                }
            }
        }
        Some(hunks)
    }

    /// Lines added and lines removed.
    pub fn count_changed_lines(&self) -> (usize, usize) {
        let Some((before, after)) = self.split_lines() else {
            return (0, 0);
        };
        let operations = diff_lines(&before, &after).concat();
        let lines = || {
            operations
                .iter()
                .flat_map(|operation| operation.iter_changes(&before, &after))
        };
        let count = |tag| lines().filter(|line| line.tag() == tag).count();
        (count(ChangeTag::Insert), count(ChangeTag::Delete))
    }

    fn get_texts(&self) -> Option<(&str, &str)> {
        let [before, after] =
            [&self.before, &self.after].map(|file| file.as_ref().map_or(Some(""), File::as_text));
        before.zip(after)
    }

    /// As in Git, only a line feed ends a line. `similar` would also split at a lone carriage
    /// return.
    fn split_lines(&self) -> Option<(Vec<&str>, Vec<&str>)> {
        let (before, after) = self.get_texts()?;
        Some((
            before.split_inclusive('\n').collect(),
            after.split_inclusive('\n').collect(),
        ))
    }

    fn format_git_diff(&self) -> String {
        // Git writes a change between a link and a regular file as a deletion and a creation.
        if let (Some(before), Some(after)) = (&self.before, &self.after)
            && (before.mode == FileMode::Link) != (after.mode == FileMode::Link)
        {
            let deletion = Self {
                after: None,
                ..self.clone()
            };
            let creation = Self {
                before: None,
                ..self.clone()
            };
            return deletion.format_git_diff() + &creation.format_git_diff();
        }
        let escaped = self.path.replace('\\', "\\\\").replace('"', "\\\"");
        let needs_quotes = escaped != self.path || self.path.contains(' ');
        let [old, new] = ["a", "b"].map(|side| {
            if needs_quotes {
                format!("\"{side}/{escaped}\"")
            } else {
                format!("{side}/{escaped}")
            }
        });
        let format_mode = |file: &File| match file.mode {
            FileMode::Plain => "100644",
            FileMode::Executable => "100755",
            FileMode::Link => "120000",
        };
        let mut diff = format!("diff --git {old} {new}\n");
        let _ = match (
            self.before.as_ref().map(format_mode),
            self.after.as_ref().map(format_mode),
        ) {
            (None, Some(mode)) => writeln!(diff, "new file mode {mode}"),
            (Some(mode), None) => writeln!(diff, "deleted file mode {mode}"),
            (Some(before), Some(after)) if before != after => {
                writeln!(diff, "old mode {before}\nnew mode {after}")
            }
            _ => Ok(()),
        };
        let Some(hunks) = self.format_hunks() else {
            return diff + &encode_binary_patch(self.before.as_ref(), self.after.as_ref());
        };
        if !hunks.is_empty() {
            let old = self.before.as_ref().map_or("/dev/null", |_| &old);
            let new = self.after.as_ref().map_or("/dev/null", |_| &new);
            let _ = write!(diff, "--- {old}\n+++ {new}\n{hunks}");
        }
        diff
    }
}
