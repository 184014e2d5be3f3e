//! Blocks that hold several files: here-documents in a shell script, or code with a path comment
//! above each file.

use super::code_block::CodeBlock;
use super::paths;

/// Each file's path and lines; empty for an ordinary block.
pub fn unpack_bundle<'a>(block: &'a CodeBlock<'a>) -> Vec<(String, &'a [&'a str])> {
    if paths::matches_extension(paths::get_tag(block), "a.sh") == Some(true) {
        parse_here_documents(&block.lines)
    } else {
        split_sections(&block.lines)
    }
}

fn parse_here_documents<'a>(lines: &'a [&'a str]) -> Vec<(String, &'a [&'a str])> {
    let mut files = Vec::new();
    let mut rest = lines;
    while let [line, after @ ..] = rest {
        rest = after;
        let is_here_document =
            line.starts_with("cat ") && !line.contains(">>") && !line.contains("<<<");
        if !is_here_document {
            continue;
        }
        let Some((_, marker)) = line.split_once("<<") else {
            continue;
        };
        let marker = marker
            .split(|character: char| !character.is_alphanumeric() && character != '_')
            .find(|word| !word.is_empty());
        let Some(end) = rest.iter().position(|line| Some(line.trim()) == marker) else {
            break;
        };
        files.extend(
            paths::iter_mentioned_paths(line)
                .next()
                .map(|path| (path, &rest[..end])),
        );
        rest = &rest[end..];
    }
    files
}

fn split_sections<'a>(lines: &'a [&'a str]) -> Vec<(String, &'a [&'a str])> {
    let parse_heading = |index: usize| {
        let is_separated = index == 0
            || lines[index - 1].trim().is_empty() && !lines[index].starts_with([' ', '\t']);
        let (path, _) =
            paths::parse_first_line_path(lines[index]).filter(|(path, is_comment)| {
                *is_comment && is_separated && paths::is_known_file_type(path)
            })?;
        Some((index, path))
    };
    let headings: Vec<_> = (0..lines.len()).filter_map(parse_heading).collect();
    if headings.len() < 2 || headings[0].0 > 0 {
        return Vec::new();
    }
    let ends = headings
        .iter()
        .skip(1)
        .map(|(index, _)| index - 1)
        .chain([lines.len()]);
    headings
        .iter()
        .zip(ends)
        .map(|((start, path), end)| (path.clone(), &lines[start + 1..end]))
        .collect()
}
