//! Makes text from models and users safe and short enough to show, and numbers easy to read.

use std::borrow::Cow;
use std::collections::BTreeSet;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Roughly what tokenisers average on code and English; used only until a provider reports usage.
const BYTES_PER_TOKEN: u64 = 4;
const MAX_UNIT_WIDTH: usize = 24;
const MAX_LISTED_ITEMS: usize = 4;

pub fn estimate_tokens(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}

/// Removes escape sequences, control characters and bidirectional overrides. Line breaks stay and
/// tabs become spaces.
pub fn to_printable(text: &str) -> Cow<'_, str> {
    let is_control = |character: char| {
        character != '\n' && character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_control) {
        return text.into();
    }
    anstream::adapter::strip_str(text)
        .collect::<String>()
        .replace('\t', "    ")
        .replace(is_control, "")
        .into()
}

/// One printable line of at most `width` columns.
pub fn to_single_line(text: &str, width: usize) -> String {
    // Only a prefix is processed, so that the cost depends on `width` and not on the length of
    // `text`.
    let start = &text[..text.floor_char_boundary(width.saturating_mul(16).saturating_add(256))];
    let printable = to_printable(start);
    let lines: Vec<_> = printable
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    truncate_end(&lines.join(" "), width)
}

/// Truncates `text` to `width` columns at a grapheme boundary, with an ellipsis.
pub fn truncate_end(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used_width = 0;
    let kept = text.graphemes(true).take_while(|grapheme| {
        used_width += grapheme.width();
        used_width < width
    });
    kept.chain((width > 0).then_some("…")).collect()
}

/// Truncates `name` to `width` columns in the middle, since track names often differ only at one
/// end.
pub fn truncate_middle(name: &str, width: usize) -> String {
    let name = to_single_line(name, 400);
    if name.width() <= width {
        return name;
    }
    let start = truncate_end(&name, width.div_ceil(2));
    let mut used_width = start.width();
    let end = name
        .grapheme_indices(true)
        .rev()
        .take_while(|(_, grapheme)| {
            used_width += grapheme.width();
            used_width <= width
        });
    start + &name[end.last().map_or(name.len(), |(index, _)| index)..]
}

/// Keeps `max_bytes` of `text`, half from each end, and states the number of bytes omitted.
pub fn keep_head_and_tail(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!(
        "{}\n[… {} bytes left out …]\n{}",
        &text[..head],
        tail - head,
        &text[tail..]
    )
}

/// A code fence that nothing in `content` can close.
pub fn format_code_block(content: &str, tag: &str) -> String {
    let longest = content
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!(
        "{fence}{tag}\n{}\n{fence}",
        content.strip_suffix('\n').unwrap_or(content)
    )
}

/// " Did you mean `x`?", or an empty string if none of `candidates` is similar to `name`.
pub fn format_suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let scored = candidates.into_iter().map(|candidate| {
        // Jaro-Winkler underrates a single typo in a short word.
        let is_single_typo = name.len() > 1 && strsim::damerau_levenshtein(name, candidate) == 1;
        (
            strsim::jaro_winkler(name, candidate).max(if is_single_typo { 0.9 } else { 0.0 }),
            candidate,
        )
    });
    match scored.max_by(|first, second| first.0.total_cmp(&second.0)) {
        Some((similarity, candidate)) if similarity > 0.7 => {
            format!(" Did you mean `{candidate}`?")
        }
        _ => String::new(),
    }
}

/// The distinct items in their order, with a count for those beyond `MAX_LISTED_ITEMS`.
pub fn format_list<'t>(items: impl IntoIterator<Item = &'t str>) -> String {
    let mut seen = BTreeSet::new();
    let distinct: Vec<_> = items
        .into_iter()
        .filter(|item| seen.insert(*item))
        .collect();
    let shown: Vec<_> = distinct
        .iter()
        .take(MAX_LISTED_ITEMS)
        .map(|item| to_single_line(item, 240))
        .collect();
    match distinct.len() - shown.len() {
        0 => shown.join(", "),
        omitted_count => format!("{} and {omitted_count} more", shown.join(", ")),
    }
}

pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Rounds `value` to `significant_digits`, but keeps every digit before the decimal point.
/// Very large and very small values are in scientific notation.
pub fn format_number(value: f64, significant_digits: usize) -> String {
    let magnitude = value.abs();
    let precision = significant_digits.saturating_sub(1);
    let rounded: f64 = format!("{magnitude:.precision$e}")
        .parse()
        .unwrap_or(magnitude);
    let digits = if magnitude.is_infinite() {
        "∞".to_owned()
    } else if magnitude != 0.0 && !(1e-4..1e15).contains(&magnitude) {
        // Rounding `f64::MAX` overflows.
        format!("{:e}", rounded.min(f64::MAX))
    } else if magnitude >= 10f64.powi(precision as i32) {
        format!("{magnitude:.0}")
    } else {
        rounded.to_string()
    };
    if value < 0.0 {
        format!("−{digits}")
    } else {
        digits
    }
}

/// Appends `unit` to `number`, as one short printable line.
pub fn append_unit(number: String, unit: Option<&str>) -> String {
    match unit {
        Some(unit) => format!("{number} {}", to_single_line(unit, MAX_UNIT_WIDTH)),
        None => number,
    }
}

pub fn format_tokens(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

/// Shows at least two significant figures.
pub fn format_dollars(amount: f64) -> String {
    match amount {
        0.0 => "$0".to_owned(),
        ..0.000_001 => "<$0.000001".to_owned(),
        ..0.000_01 => format!("${amount:.7}"),
        ..0.000_1 => format!("${amount:.6}"),
        ..0.001 => format!("${amount:.5}"),
        ..0.01 => format!("${amount:.4}"),
        ..1.0 => format!("${amount:.3}"),
        _ => format!("${amount:.2}"),
    }
}

/// Formats `duration_ms` as `MM:SS`.
pub fn format_clock(duration_ms: u64) -> String {
    format!("{:02}:{:02}", duration_ms / 60_000, duration_ms / 1000 % 60)
}

pub fn format_duration(duration_ms: u64) -> String {
    match duration_ms {
        0..100 => format!("{duration_ms} ms"),
        100..60_000 => format!("{:.1} s", duration_ms as f64 / 1e3),
        _ => format!("{} min {} s", duration_ms / 60_000, duration_ms / 1000 % 60),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escapes_and_bidi_overrides_are_removed() {
        assert_eq!(
            to_printable("a\x1b[31mb\x1b]0;title\x07c\u{202e}d\u{9b}\r\n\te"),
            "abcd\n    e"
        );
    }

    #[test]
    fn wide_characters_are_truncated_whole() {
        assert_eq!(
            truncate_end(&format!("{}回", "a".repeat(99)), 100),
            format!("{}…", "a".repeat(99))
        );
    }

    #[test]
    fn names_that_differ_at_either_end_stay_distinct() {
        let names = [
            "harness-without-memory",
            "harness-without-gate",
            "raw@lab/coder-mini",
            "ralph@lab/coder-mini",
        ];
        let shown = names.map(|name| truncate_middle(name, 12));
        assert_eq!(
            shown,
            [
                "harne…memory",
                "harne…t-gate",
                "raw@l…r-mini",
                "ralph…r-mini"
            ]
        );
    }

    #[test]
    fn small_costs_keep_two_significant_figures() {
        let labels = [0.000_004_2, 0.000_042, 0.000_15, 0.004_2, 0.042].map(format_dollars);
        assert_eq!(
            labels,
            ["$0.0000042", "$0.000042", "$0.00015", "$0.0042", "$0.042"]
        );
    }

    #[test]
    fn numbers_of_any_magnitude_are_short() {
        let values = [
            0.1 + 0.2,
            -0.0,
            -1234.5678,
            123_456_789.0,
            1e300,
            -2.5e-9,
            f64::INFINITY,
        ];
        assert_eq!(
            values.map(|value| format_number(value, 6)),
            ["0.3", "0", "−1234.57", "123456789", "1e300", "−2.5e-9", "∞"]
        );
    }

    proptest! {
        #[test]
        fn line_fits_and_holds_no_control(text in "(?s).{0,80}", width in 0usize..40) {
            let line = to_single_line(&text, width);
            prop_assert!(line.graphemes(true).map(str::width).sum::<usize>() <= width || line.width() <= width);
            prop_assert!(!line.contains(char::is_control));
        }
    }
}
