//! Finds the tool calls in a reply's text, and separates them from quoted examples.

use super::cursor::Cursor;
use super::syntax::{TextCall, parse_calls, starts_with_marker};
use crate::model::answer::strip_reasoning;

/// The delimiters of reasoning and of file content.
const SKIPPED_REGIONS: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("<file ", "</file>"),
];
const CALL_FENCE_TAGS: [&str; 3] = ["tool_call", "tool_calls", "tool_code"];
const DATA_FENCE_TAGS: [&str; 4] = ["", "json", "xml", "python"];
/// The extensions of files whose whole content can look like a call.
const DATA_EXTENSIONS: [&str; 5] = ["json", "jsonl", "xml", "md", "txt"];
/// Phrases that introduce a quoted call, separated by `|`.
const QUOTATION_PHRASES: &str = "for example|an example|example:|example call|for instance|e.g.|\
    such as|like this|look like|looks like:|would |could |you can|i used|i ran|i called|i made|\
    do not run|don't run|never ";

#[derive(Debug, Default)]
pub struct ScannedReply {
    /// The calls that the model intends to run.
    pub calls: Vec<TextCall>,
    /// The calls that it only quotes.
    pub quoted_calls: Vec<TextCall>,
    /// The answer without `calls`.
    pub remaining_text: String,
}

pub fn scan_reply(reply: &str) -> ScannedReply {
    let answer = strip_reasoning(reply);
    let mut cursor = Cursor { rest: answer };
    let mut scanned = ScannedReply::default();
    // The input from the end of the previous call.
    let mut unread = answer;
    let mut has_introduction = false;
    while let Some((start, calls)) = find_next_calls(&mut cursor) {
        let prose = &unread[..unread.len() - start.len()];
        let source = &start[..start.len() - cursor.rest.len()];
        let introduction = prose.trim_end().lines().next_back().unwrap_or_default();
        let continues_quotation = introduction.is_empty() && !scanned.quoted_calls.is_empty();
        scanned.remaining_text.push_str(prose);
        if continues_quotation
            || is_quotation(introduction)
            || parse_fence(source).is_some() && is_file_label(introduction, source)
        {
            scanned.remaining_text.push_str(source);
            scanned.quoted_calls.extend(calls);
        } else {
            has_introduction |= !introduction.is_empty();
            scanned.calls.extend(calls);
        }
        unread = cursor.rest;
    }
    scanned.remaining_text.push_str(unread);
    // A model that calls a tool stops to wait for the result. Prose on both sides explains a call.
    if has_introduction && !unread.trim().is_empty() {
        scanned.quoted_calls.append(&mut scanned.calls);
        answer.clone_into(&mut scanned.remaining_text);
    }
    scanned
}

/// Whether `text` consists only of tool calls, with any names.
pub fn is_tool_call(text: &str) -> bool {
    let mut cursor = Cursor { rest: text };
    while parse_calls(&mut cursor, false).is_some() {
        if cursor.rest.trim_start().is_empty() {
            return true;
        }
    }
    false
}

/// Returns the next calls outside quoted regions, and the input from their first byte.
fn find_next_calls<'a>(cursor: &mut Cursor<'a>) -> Option<(&'a str, Vec<TextCall>)> {
    let mut is_line_start = true;
    let mut is_in_code_span = false;
    loop {
        if is_line_start {
            cursor.rest = cursor.rest.trim_start();
        }
        let start = cursor.rest;
        let region = SKIPPED_REGIONS
            .iter()
            .find(|(opener, _)| !is_in_code_span && start.starts_with(opener));
        let calls = if let Some((_, closer)) = region {
            cursor.read_until(closer)?;
            is_line_start = true;
            continue;
        } else if is_line_start && start.starts_with('>') {
            cursor.read_until("\n")?;
            continue;
        } else if is_line_start && let Some((delimiter, tag)) = parse_fence(start) {
            cursor.read_until("\n")?;
            let calls = parse_fenced_calls(cursor, delimiter, tag);
            if calls.is_none() {
                skip_code_block(cursor, delimiter)?;
                continue;
            }
            calls
        } else if is_line_start || !is_in_code_span && starts_with_marker(start) {
            parse_calls(cursor, false)
        } else {
            None
        };
        if let Some(calls) = calls {
            return Some((start, calls));
        }
        is_line_start = false;
        if cursor.rest.len() == start.len() {
            match cursor.read_char()? {
                '\n' => (is_line_start, is_in_code_span) = (true, false),
                '`' => is_in_code_span = !is_in_code_span,
                _ => {
                    // Inside a line, only these bytes can start a marker, a region or a code span.
                    let offset = cursor
                        .rest
                        .bytes()
                        .position(|byte| matches!(byte, b'<' | b'[' | b'`' | b'\n'))?;
                    cursor.rest = &cursor.rest[offset..];
                }
            }
        }
    }
}

/// Returns the delimiter and the info string of the fence that starts `text`.
fn parse_fence(text: &str) -> Option<(&str, &str)> {
    let marker = ['`', '~']
        .into_iter()
        .find(|marker| text.starts_with(*marker))?;
    let (delimiter, rest) = text.split_at(text.len() - text.trim_start_matches(marker).len());
    let (info, after) = rest.split_at(rest.find(['\n', marker]).unwrap_or(rest.len()));
    (delimiter.len() >= 3 && !after.starts_with(marker)).then_some((delimiter, info.trim()))
}

/// Parses the body of a code block that contains only calls, through its closing fence.
fn parse_fenced_calls(cursor: &mut Cursor, delimiter: &str, tag: &str) -> Option<Vec<TextCall>> {
    let is_marked = CALL_FENCE_TAGS.contains(&tag);
    if !is_marked && !DATA_FENCE_TAGS.contains(&tag) {
        return None;
    }
    let mut calls = Vec::new();
    loop {
        calls.extend(parse_calls(cursor, is_marked)?);
        if cursor.consume_token(delimiter) || cursor.rest.trim_start().is_empty() {
            return Some(calls);
        }
    }
}

/// Consumes the rest of a code block. A Markdown file can contain nested blocks.
fn skip_code_block(cursor: &mut Cursor, delimiter: &str) -> Option<()> {
    let mut depth = 1;
    while depth > 0 {
        match parse_fence(cursor.read_until("\n")?.trim_start()) {
            Some((inner, "")) if inner.starts_with(delimiter) => depth -= 1,
            Some((inner, _)) if inner.starts_with(delimiter) => depth += 1,
            _ => {}
        }
    }
    Some(())
}

fn is_quotation(introduction: &str) -> bool {
    let line = introduction.to_lowercase();
    let sentence = line.rsplit(". ").next().unwrap_or_default();
    QUOTATION_PHRASES
        .split('|')
        .any(|phrase| sentence.contains(phrase))
}

/// Whether `introduction` names a file that `block` is the content of. A path that also occurs in
/// `block` is an argument of the call.
fn is_file_label(introduction: &str, block: &str) -> bool {
    let is_single_word = introduction.split_whitespace().count() == 1;
    let mut words = introduction
        .split_whitespace()
        .map(|word| word.trim_matches(|character: char| !character.is_alphanumeric()));
    let path = words.rfind(|word| {
        word.rsplit_once('.')
            .is_some_and(|(_, extension)| is_single_word || DATA_EXTENSIONS.contains(&extension))
    });
    path.is_some_and(|path| !block.contains(path))
}
