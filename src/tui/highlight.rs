//! Colours one line of code at a time, in any C-like or Python-like language, so that it can
//! stream.

use std::ops::Range;
use std::sync::LazyLock;

use ratatui::text::{Line, Span};
use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

use super::theme;

const KEYWORDS: &str = "and as assert async await break case catch class const continue def default elif else enum except \
    export false False finally fn for from func function if impl import in is lambda let loop match mod mut new None not null \
    or pass pub raise return self Self static struct throw trait true True try type use var while with yield";

pub fn highlight_code(line: &str) -> Line<'static> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"((?:^|\s)(?:# |#$|//|/\*|<!--).*)|("(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'|`[^`]*`)|(</?[a-z][a-z0-9-]*)|[A-Za-z_][A-Za-z0-9_]*|([0-9][0-9._]*)"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    let mut spans = Vec::new();
    let mut offset = 0;
    for groups in TOKEN.captures_iter(line) {
        let token = groups.get_match();
        let style = match (1..=4).find(|group| groups.get(*group).is_some()) {
            Some(1) => theme::DIM,
            Some(2) => theme::STRING,
            Some(3) => theme::CALL,
            Some(_) => theme::NUMBER,
            None if KEYWORDS.split(' ').any(|word| word == token.as_str()) => theme::KEYWORD,
            None if line[token.end()..].starts_with('(') => theme::CALL,
            None => continue,
        };
        spans.extend([
            Span::raw(line[offset..token.start()].to_owned()),
            Span::styled(token.as_str().to_owned(), style),
        ]);
        offset = token.end();
    }
    spans.push(Span::raw(line[offset..].to_owned()));
    spans.into()
}

pub fn highlight_diff(line: &str) -> Line<'static> {
    let style = match line.as_bytes() {
        [b'+', ..] => theme::SUCCESS,
        [b'-', ..] => theme::FAILURE,
        [b'@', b'@', ..] => theme::ACCENT,
        [b' ' | b'\\', ..] => theme::PLAIN,
        _ => theme::BOLD,
    };
    Span::styled(line.to_owned(), style).into()
}

/// Highlights the byte `ranges` of `line`, and keeps the styles of the rest.
pub fn highlight_ranges(line: Line<'static>, ranges: &[Range<usize>]) -> Line<'static> {
    let mut start = 0;
    let mut graphemes = Vec::new();
    for span in &line.spans {
        for (offset, grapheme) in span.content.grapheme_indices(true) {
            let is_marked = ranges.iter().any(|range| range.contains(&(start + offset)));
            graphemes.push(Span::styled(
                grapheme.to_owned(),
                if is_marked { theme::BADGE } else { span.style },
            ));
        }
        start += span.content.len();
    }
    graphemes.into()
}

/// Headings, bold and `code` in Markdown prose.
pub fn highlight_prose(line: &str) -> Line<'static> {
    if line.starts_with('#') {
        return Span::styled(line.trim_start_matches(['#', ' ']).to_owned(), theme::BOLD).into();
    }
    let mut spans = Vec::new();
    for (index, segment) in line.split('`').enumerate() {
        // An unpaired `**` is an operator, not emphasis.
        let is_paired = segment.matches("**").count() % 2 == 0;
        match index % 2 {
            0 if is_paired => spans.extend(
                segment
                    .split("**")
                    .zip([theme::PLAIN, theme::BOLD].into_iter().cycle()),
            ),
            0 => spans.push((segment, theme::PLAIN)),
            _ => spans.push((segment, theme::ACCENT)),
        }
    }
    spans
        .into_iter()
        .map(|(segment, style)| Span::styled(segment.to_owned(), style))
        .collect()
}
