//! Extracts files from the reply of a model that uses tools. Such a reply usually describes work
//! that is already done, so only a labelled block with a whole file counts.

use std::collections::BTreeSet;

use super::reader::{self, ExtractedFiles};
use super::{blocks, edits, paths, revisions};
use crate::files::{self, Files};

pub fn extract_labelled_files(answer: &str, existing: &Files) -> ExtractedFiles {
    let mut extracted = ExtractedFiles::default();
    for block in blocks::split_blocks(answer, true) {
        let Some(label) = paths::find_block_path(&block).filter(|label| label.is_labelled) else {
            continue;
        };
        let path = label.path;
        if paths::matches_extension(paths::get_tag(&block), &path) == Some(false)
            || edits::is_patch(&block)
            || reader::is_call_block(&block, existing)
        {
            continue;
        }
        let content = reader::join_lines(&block.lines[usize::from(label.drop_first_line)..]);
        // A summary often omits the directory of a file.
        let suffix = format!("/{path}");
        let find_nested_file = || {
            let (_, file) = existing.iter().find(|(path, _)| path.ends_with(&suffix))?;
            Some(file)
        };
        let file = files::resolve_file(existing, &path);
        let nested_file = file.is_none().then(find_nested_file).flatten();
        let previous = match extracted.files.get(&path) {
            Some(previous) => previous.as_str(),
            None => file
                .or(nested_file)
                .and_then(|file| file.as_text())
                .unwrap_or_default(),
        };
        if is_quoted_from(&content, previous) {
            continue;
        }
        if block.is_closed && nested_file.is_none() && revisions::is_whole_file(&content, previous)
        {
            extracted.files.insert(path, content);
        } else {
            let message = format!("may be only part of {path}; use a tool to change the file");
            let description = reader::describe_block(&block, &message);
            extracted.skipped_blocks.push(description);
        }
    }
    extracted
}

/// Whether `content` has no line that `previous` lacks, apart from a path comment.
fn is_quoted_from(content: &str, previous: &str) -> bool {
    let previous_lines: BTreeSet<_> = previous.lines().map(str::trim).collect();
    content.lines().map(str::trim).all(|line| {
        line.is_empty()
            || previous_lines.contains(line)
            || paths::parse_first_line_path(line).is_some_and(|(_, is_comment)| is_comment)
    })
}
