//! A track's checks with their latest results.

use ratatui::text::Line;

use crate::events::{CheckInfo, CheckResult, CheckStatus, Scope, Track};
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{create_span, format_column};

/// In a narrower list, the reason for a failure has its own line.
const MIN_WIDTH_FOR_NOTES: usize = 60;

/// Keeps the rubric's order if all checks fit in `row_count` rows, and otherwise sorts failures
/// first.
pub fn render_checks(track: &Track, width: u16, row_count: usize) -> Vec<Line<'static>> {
    let width = usize::from(width);
    let is_narrow = width < MIN_WIDTH_FOR_NOTES;
    let mut checks: Vec<_> = track.get_latest_results().collect();
    let note_row_count = if is_narrow {
        track.list_failing_checks().len()
    } else {
        0
    };
    if checks.len() + note_row_count > row_count {
        // Only spec checks decide a race, so they precede house checks of the same status.
        checks
            .sort_by_key(|(check, result)| (get_sort_order(*result), check.scope == Scope::House));
    }
    let format_name = |check: &CheckInfo| format!("{} {}", check.id, check.title);
    let name_lengths = checks
        .iter()
        .map(|(check, _)| format_name(check).chars().count());
    let max_name_width = if is_narrow { width - 2 } else { width / 2 };
    let name_width = name_lengths.max().unwrap_or(0).min(max_name_width);
    let mut lines = Vec::new();
    for (check, result) in checks.into_iter().take(row_count) {
        let (symbol, symbol_style, name_style) = match result {
            Some(result) => (
                result.status.get_symbol(),
                theme::get_status_style(result.status),
                theme::PLAIN,
            ),
            None => ("·", theme::DIM, theme::DIM),
        };
        let has_failed = result.is_some_and(|result| result.status == CheckStatus::Failed);
        let note_style = if has_failed {
            theme::FAILURE
        } else {
            theme::DIM
        };
        let note = text::to_single_line(get_note(check, result), width);
        let note = create_span(format!("  {note}"), note_style);
        let line = lines.push_mut(Line::from(vec![
            create_span(format!("{symbol} "), symbol_style.bold()),
            create_span(format_column(&format_name(check), name_width), name_style),
        ]));
        if !is_narrow {
            line.push_span(note);
        } else if has_failed {
            lines.push(note.into());
        }
    }
    lines
}

fn get_sort_order(result: Option<&CheckResult>) -> u8 {
    match result.map(|result| result.status) {
        Some(CheckStatus::Failed) => 0,
        Some(CheckStatus::NotChecked) => 1,
        None => 2,
        Some(CheckStatus::Passed) => 3,
    }
}

fn get_note<'a>(check: &CheckInfo, result: Option<&'a CheckResult>) -> &'a str {
    let Some(result) = result else {
        return if check.holdout {
            "held out until the end"
        } else {
            ""
        };
    };
    let mut headline = result.get_headline();
    // Abbreviation only: the divider shows the count of tests, and the inspector the full text.
    if let Some((_, assertion)) = headline.split_once(" failed: ") {
        headline = assertion;
    }
    headline.trim_prefix("AssertionError: ")
}
