//! Splits a reply into code blocks and the prose before each.
//!
//! A Markdown parser would end a fenced README at its first inner fence; this parser keeps inner
//! fences.

use super::code_block::CodeBlock;
use super::paths;

#[derive(Clone, Copy)]
struct Fence<'a> {
    indent: usize,
    delimiter: &'a str,
    info: &'a str,
}

/// Fences with their line indices.
type Fences<'a> = [(usize, Fence<'a>)];

fn parse_fence(line: &str) -> Option<Fence<'_>> {
    let text = line.trim_start_matches([' ', '\t']);
    let marker = text
        .chars()
        .next()
        .filter(|character| matches!(character, '`' | '~'))?;
    let (delimiter, info) = text.split_at(text.len() - text.trim_start_matches(marker).len());
    (delimiter.len() >= 3 && !info.contains('`')).then(|| Fence {
        indent: line.len() - text.len(),
        delimiter,
        info: info.trim(),
    })
}

pub fn split_blocks(reply: &str, is_complete: bool) -> Vec<CodeBlock<'_>> {
    let lines = split_fence_lines(reply);
    let fences: Vec<_> = lines
        .iter()
        .enumerate()
        .filter_map(|(index, line)| Some((index, parse_fence(line)?)))
        .collect();
    let mut blocks = Vec::<CodeBlock>::new();
    let mut start = 0;
    while let Some(open) = (start..lines.len())
        .find(|index| parse_fence(lines[*index]).is_some() || opens_tag(&lines[*index..]))
    {
        let Some(opener) = parse_fence(lines[open]) else {
            let (block, length) = parse_tagged_block(&lines[open..]);
            blocks.push(block);
            start = open + length;
            continue;
        };
        let label = lines[start..open]
            .iter()
            .rfind(|line| !line.trim().is_empty())
            .unwrap_or(&"");
        let is_markdown = ["markdown", "md"]
            .iter()
            .any(|tag| opener.info.starts_with(tag))
            || opener.info.is_empty() && label.contains(".md");
        let later_fences = &fences[fences.partition_point(|(index, _)| *index <= open)..];
        let close = find_closing_line(&lines, later_fences, opener, is_markdown);
        let next_file = if is_complete {
            find_next_file(&lines, later_fences, open, close, opener)
        } else {
            None
        };
        let body = &lines[open + 1..next_file.or(close).unwrap_or(lines.len())];
        // Models indent a fence inside a list without always indenting what it holds.
        let indent = body
            .iter()
            .filter(|line| !line.trim().is_empty())
            .map(|line| measure_indent(line))
            .fold(opener.indent, usize::min);
        let body = body
            .iter()
            .map(|line| &line[indent.min(measure_indent(line))..]);
        let mut prose = lines[start..open].to_vec();
        // Some models fence the path too.
        let is_path = |block: &mut CodeBlock| match block.lines[..] {
            [line] => !line.contains(' ') && paths::is_known_file_type(line),
            _ => false,
        };
        if let Some(path) = blocks.pop_if(|block| label.is_empty() && is_path(block)) {
            prose = path.lines;
        }
        start = next_file
            .or(close.map(|close| close + 1))
            .unwrap_or(lines.len());
        let next_line = lines[start..]
            .iter()
            .copied()
            .find(|line| !line.trim().is_empty());
        blocks.push(CodeBlock {
            prose,
            info: opener.info,
            lines: body.collect(),
            is_closed: close.is_some(),
            next_line,
        });
    }
    blocks
}

/// `<file path="a.py">` around bare content. Around a fenced block it is only that block's label.
fn opens_tag(lines: &[&str]) -> bool {
    let content = || lines.iter().skip(1).find(|line| !line.trim().is_empty());
    let is_tag = lines[0].trim_start().starts_with("<file ") && lines[0].contains('>');
    is_tag
        && (lines[0].contains("</file>")
            || content().is_none_or(|line| parse_fence(line).is_none()))
}

/// Returns the block that a `<file>` tag opens, and its line count.
fn parse_tagged_block<'a>(lines: &[&'a str]) -> (CodeBlock<'a>, usize) {
    let (info, first) = lines[0].split_once('>').unwrap_or_default();
    let mut block = CodeBlock {
        info: info.trim(),
        ..CodeBlock::default()
    };
    let rest = lines[1..]
        .iter()
        .copied()
        .take_while(|line| !line.starts_with("<file "));
    let mut length = 0;
    for line in std::iter::once(first).chain(rest) {
        length += 1;
        let last = line.trim_end().strip_suffix("</file>");
        let text = last.unwrap_or(line);
        if !text.trim().is_empty() || length > 1 && last.is_none() {
            block.lines.push(text);
        }
        if last.is_some() {
            block.is_closed = true;
            break;
        }
    }
    (block, length)
}

/// For a block without a closing fence, returns the line index at which the next file begins.
fn find_next_file(
    lines: &[&str],
    later_fences: &Fences,
    open: usize,
    close: Option<usize>,
    opener: Fence,
) -> Option<usize> {
    let fences = later_fences
        .iter()
        .copied()
        .filter(|(_, fence)| fence.delimiter == opener.delimiter);
    let find_last_text =
        |before: usize| (open + 1..before).rfind(|index| !lines[*index].trim().is_empty());
    let mut inner_fences = fences
        .clone()
        .take_while(|(index, _)| close.is_none_or(|close| *index <= close));
    let end = inner_fences.find_map(|(index, inner)| {
        let is_tagged = !inner.info.is_empty();
        let label = find_last_text(index).filter(|index| {
            let is_separated = is_tagged || lines[index - 1].trim().is_empty();
            is_separated
                && paths::parse_label(lines[*index])
                    .is_some_and(|path| paths::is_known_file_type(&path))
        });
        let has_own_path = paths::iter_mentioned_paths(inner.info).next().is_some()
            || is_tagged
                && lines
                    .get(index + 1)
                    .is_some_and(|line| paths::parse_first_line_path(line).is_some());
        find_last_text(label.or(has_own_path.then_some(index))?).map(|last| last + 1)
    })?;
    // Fences pair up, so this block has a closing one only if a bare fence is left over.
    let bare_fence_surplus: isize = fences
        .map(|(_, fence)| if fence.info.is_empty() { 1 } else { -1 })
        .sum();
    (bare_fence_surplus % 2 != 1).then_some(end)
}

/// Some models put a fence at the end of a line: an opening one after the path, or a closing one
/// after the code.
fn split_fence_lines(reply: &str) -> Vec<&str> {
    let has_odd_fence_count = reply.lines().filter_map(parse_fence).count() % 2 == 1;
    let mut lines = Vec::new();
    for line in reply.lines() {
        let inline_fence =
            line.find("```")
                .map(|index| line.split_at(index))
                .filter(|(text, rest)| match rest[3..].trim_end() {
                    "" => has_odd_fence_count && !text.trim().is_empty(),
                    tag => {
                        tag.chars().all(char::is_alphanumeric)
                            && paths::iter_mentioned_paths(text).next().is_some()
                    }
                });
        match inline_fence {
            Some((text, rest)) => lines.extend([text, rest]),
            None => lines.push(line),
        }
    }
    lines
}

fn measure_indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

fn find_closing_line(
    lines: &[&str],
    later_fences: &Fences,
    opener: Fence,
    is_markdown: bool,
) -> Option<usize> {
    let could_close = |fence: &Fence| {
        fence.delimiter.starts_with(opener.delimiter) && fence.indent < opener.indent + 4
    };
    let mut fences = later_fences
        .iter()
        .copied()
        .filter(|(_, fence)| could_close(fence))
        .peekable();
    let mut first_bare = None;
    while let Some((index, inner)) = fences.next() {
        if inner.info.is_empty() {
            // A bare fence that is introduced and then followed by content opens an example, if
            // another closes it.
            let before = lines[index - 1].trim_end();
            let is_introduced =
                before.is_empty() || before.ends_with(':') || before.starts_with('#');
            let has_content = lines
                .get(index + 1)
                .is_some_and(|line| !line.trim().is_empty());
            let is_paired = fences.peek().is_some_and(|(_, next)| next.info.is_empty());
            if !(is_markdown && is_introduced && has_content && is_paired) {
                return Some(index);
            }
            first_bare = first_bare.or(Some(index));
        }
        fences.find(|(_, fence)| fence.info.is_empty());
    }
    first_bare
}
