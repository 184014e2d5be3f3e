//! Replaces whole lines of a text, tolerating the indentation errors that models make when they
//! quote it.

use std::collections::BTreeMap;

#[derive(Debug, PartialEq)]
pub enum MatchError {
    NotFound,
    Ambiguous,
}

/// Replaces the only occurrence of the lines `old`. An exact occurrence is preferred to one with
/// other indentation, and `start_index` selects among several. The replacement takes the file's
/// indentation and line endings.
pub fn replace_lines(
    content: &str,
    old: &[&str],
    new: &[&str],
    start_index: Option<usize>,
) -> Result<String, MatchError> {
    if old.iter().all(|line| line.trim().is_empty()) {
        return Err(MatchError::NotFound);
    }
    let lines: Vec<_> = content.split_inclusive('\n').collect();
    let find_matches = |normalize: fn(&str) -> &str| {
        let is_match = |window: &[&str]| {
            window
                .iter()
                .zip(old)
                .all(|(line, quoted)| normalize(line) == normalize(quoted))
        };
        Vec::from_iter(
            lines
                .windows(old.len())
                .enumerate()
                .filter(|(_, window)| is_match(window))
                .map(|(index, _)| index),
        )
    };
    let mut matches = find_matches(str::trim_end);
    if matches.is_empty() {
        matches = find_matches(str::trim);
    }
    let start = match matches[..] {
        [] => return Err(MatchError::NotFound),
        [index] => index,
        _ => start_index
            .filter(|index| matches.contains(index))
            .ok_or(MatchError::Ambiguous)?,
    };
    let matched = &lines[start..start + old.len()];
    let mut indents = BTreeMap::new();
    for (quoted, line) in old
        .iter()
        .zip(matched)
        .filter(|(quoted, _)| !quoted.trim().is_empty())
    {
        // If one quoted indent maps to two in the file, the block structure differs.
        if *indents
            .entry(get_indent(quoted))
            .or_insert(get_indent(line))
            != get_indent(line)
        {
            return Err(MatchError::NotFound);
        }
    }
    let is_exact = indents.iter().all(|(quoted, actual)| quoted == actual);
    let (quoted_unit, file_unit) = (
        find_indent_unit(&[old, new].concat()),
        find_indent_unit(&lines),
    );
    let reindent = |line: &str| {
        if is_exact || line.trim().is_empty() {
            return line.to_owned();
        }
        let indent = get_indent(line);
        let (quoted, actual) = indents
            .iter()
            .rfind(|(quoted, _)| indent.starts_with(**quoted))
            .unwrap_or((&"", &""));
        format!(
            "{actual}{}{}",
            indent[quoted.len()..].replace(quoted_unit, file_unit),
            &line[indent.len()..]
        )
    };
    let line_ending = if content.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let mut replacement: String = new
        .iter()
        .map(|line| reindent(line) + line_ending)
        .collect();
    if matched.last().is_some_and(|line| !line.ends_with('\n')) {
        replacement.truncate(replacement.len().saturating_sub(line_ending.len()));
    }
    Ok(lines[..start].concat() + &replacement + &lines[start + old.len()..].concat())
}

fn get_indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// The first increase of indentation from one line to the next.
fn find_indent_unit<'a>(lines: &[&'a str]) -> &'a str {
    let indents: Vec<_> = lines
        .iter()
        .filter(|line| !line.trim().is_empty())
        .map(|line| get_indent(line))
        .collect();
    let mut increases = indents
        .array_windows()
        .filter_map(|[outer, inner]| inner.strip_prefix(outer));
    // A single space aligns the stars of a block comment.
    increases
        .find(|unit| !matches!(*unit, "" | " "))
        .unwrap_or("    ")
}
