//! Blocks that change part of a file: unified diffs, search-and-replace blocks and abridged files.

use std::sync::LazyLock;

use regex::Regex;

use super::code_block::CodeBlock;
use super::paths;
use crate::files::parse_workspace_path;
use crate::tools::replace::replace_lines;

pub const SEARCH_MARKER: &str = "<<<<<<< SEARCH";

/// A comment that stands for omitted code.
static ELISION: LazyLock<Regex> = LazyLock::new(|| {
    let code = "(code|file|class|functions?|methods|module|implementation|imports|tests|script|content|styles)";
    let same = "(unchanged|the same|same as (before|above)|as before)";
    let phrases = [
        format!(r"(the )?rest of (the |your )?{code}\b.*"),
        format!(
            r"(the )?(rest|everything else|(all )?(other|remaining|existing|previous) {code})( \w+)? {same}\W*"
        ),
        format!(r"(keep |your )?(existing|previous) {code}( here)?\W*"),
        format!(r"{same}\W*"),
        format!(r"(\.\.\.|…).*\b(rest|existing|{same})\b.*"),
    ];
    let comment = r"(#|//|/\*|<!--|--|\{/\*|\.\.\.|…)[\s.…(\[]*";
    Regex::new(&format!(r"(?i)^\s*{comment}({})$", phrases.join("|"))).expect("a valid pattern")
});

#[derive(Clone, Default)]
pub struct Edit<'a> {
    /// `None` if the block itself names no file.
    pub path: Option<String>,
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    /// The index of the line that a hunk header gives.
    start_index: Option<usize>,
}

impl Edit<'_> {
    /// `content` is `None` for a file that does not exist. Returns `None` if the edit does not
    /// match.
    pub fn apply_edit(&self, content: Option<&str>) -> Option<String> {
        let new_text: String = self.new.iter().flat_map(|line| [line, "\n"]).collect();
        match content.filter(|content| !content.is_empty()) {
            None => self.old.is_empty().then_some(new_text),
            // A summary of an insertion that was already made would match again.
            Some(content) if self.new.len() > self.old.len() && content.contains(&new_text) => {
                Some(content.to_owned())
            }
            Some(content) => replace_lines(content, &self.old, &self.new, self.start_index).ok(),
        }
    }
}

pub fn is_patch(block: &CodeBlock) -> bool {
    let has_diff_header = || {
        block
            .lines
            .array_windows()
            .take(4)
            .any(|[first, second]| is_file_header(first, second))
    };
    matches!(paths::get_tag(block), "diff" | "patch" | "udiff")
        || block
            .lines
            .iter()
            .take(2)
            .any(|line| line.trim_end() == SEARCH_MARKER)
        || block
            .lines
            .first()
            .is_some_and(|line| line.starts_with("diff ") || line.starts_with("--- "))
            && has_diff_header()
}

pub fn is_elision(line: &str) -> bool {
    ELISION.is_match(line)
}

/// `None` if the patch is incomplete, or deletes a file or names one outside the workspace.
pub fn parse_edits<'a>(lines: &[&'a str]) -> Option<Vec<Edit<'a>>> {
    let has_markers = lines.iter().any(|line| line.trim_end() == SEARCH_MARKER);
    let mut edits = if has_markers {
        parse_search_blocks(lines)?
    } else {
        parse_diff(lines)?
    };
    edits.retain(|edit| edit.old != edit.new);
    (!edits.is_empty()).then_some(edits)
}

fn parse_search_blocks<'a>(mut lines: &[&'a str]) -> Option<Vec<Edit<'a>>> {
    let find_marker =
        |lines: &[&str], marker: &str| lines.iter().position(|line| line.trim_end() == marker);
    let mut edits = Vec::new();
    let mut path = None;
    while let Some(start) = find_marker(lines, SEARCH_MARKER) {
        path = lines[..start]
            .iter()
            .rev()
            .find_map(|line| paths::parse_label(line))
            .or(path);
        let body = &lines[start + 1..];
        let end = find_marker(body, ">>>>>>> REPLACE")?;
        let divider = find_marker(&body[..end], "=======")?;
        let (old, new) = (body[..divider].to_vec(), body[divider + 1..end].to_vec());
        edits.push(Edit {
            path: path.clone(),
            old,
            new,
            start_index: None,
        });
        lines = &body[end + 1..];
    }
    Some(edits)
}

fn is_file_header(first: &str, second: &str) -> bool {
    first.starts_with("--- ") && second.starts_with("+++ ")
}

/// Models miscount the lines of a hunk, so the counts in its header are ignored.
fn parse_diff<'a>(lines: &[&'a str]) -> Option<Vec<Edit<'a>>> {
    let mut edits = Vec::new();
    let mut edit = Edit::default();
    let mut lines = lines.iter().copied().peekable();
    while let Some(line) = lines.next() {
        if let Some(header) = lines.next_if(|next| is_file_header(line, next)) {
            let name = header["+++ ".len()..].split('\t').next()?.trim();
            let path = Some(parse_workspace_path(name.trim_prefix("b/"))?);
            edits.push(std::mem::replace(
                &mut edit,
                Edit {
                    path,
                    ..Edit::default()
                },
            ));
        } else if let Some(ranges) = line.strip_prefix("@@") {
            let line_number = ranges
                .split_once('+')
                .and_then(|(_, range)| range.split([',', ' ']).next()?.parse::<usize>().ok());
            let start_index = line_number.map(|number| number.saturating_sub(1));
            let next = Edit {
                path: edit.path.clone(),
                start_index,
                ..Edit::default()
            };
            edits.push(std::mem::replace(&mut edit, next));
        } else if let Some(added) = line.strip_prefix('+') {
            edit.new.push(added);
        } else if let Some(removed) = line.strip_prefix('-') {
            edit.old.push(removed);
        } else if !["diff ", "index ", "new file mode ", "\\ "]
            .iter()
            .any(|header| line.starts_with(header))
        {
            let context = line.trim_prefix(' ');
            edit.old.push(context);
            edit.new.push(context);
        }
    }
    edits.push(edit);
    for edit in &mut edits {
        // A blank line between two hunks is not context.
        while edit.old.last() == Some(&"") && edit.new.last() == Some(&"") {
            edit.old.pop();
            edit.new.pop();
        }
    }
    Some(edits)
}
