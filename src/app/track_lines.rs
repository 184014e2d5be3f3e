//! Formats a track's events as lines of headless output.

use crate::events::{CheckStatus, Event, Track};
use crate::report::Progress;
use crate::text;
use crate::tui::race::metric;

pub(super) fn format_track_event(track: &Track, event: &Event) -> Vec<String> {
    let format_title = |id: &str| {
        track
            .find_check(id)
            .map_or_else(|| id.to_owned(), |check| format!("{id} {}", check.title))
    };
    let line = match event {
        Event::IterationStarted(number) if track.is_looping() => format!("iteration {number}"),
        Event::IterationStarted(_) => "started".to_owned(),
        Event::ToolFinished { .. } => {
            let Some((_, call)) = track.iter_tool_uses().next_back() else {
                return Vec::new();
            };
            let subject = text::to_single_line(call.get_subject(), 70);
            let symbol = if call.has_failed() { "✗" } else { "✓" };
            let summary = call.result.as_ref().map_or("", |result| &result.summary);
            format!("▸ {} {subject}  {symbol} {summary}", call.name)
        }
        Event::FilesWritten {
            written_paths,
            line_count,
            skipped_blocks,
        } => {
            let summary = if written_paths.is_empty() {
                "wrote no file".to_owned()
            } else {
                format!(
                    "wrote {} ({})",
                    written_paths.join(", "),
                    text::format_count(*line_count, "line")
                )
            };
            return std::iter::once(summary)
                .chain(
                    skipped_blocks
                        .iter()
                        .map(|block| format!("! not placed: {block}")),
                )
                .collect();
        }
        Event::Retry {
            reason,
            attempt,
            max_attempts,
            wait_ms,
        } => {
            format!(
                "! {reason}; retry {attempt} of {max_attempts} in {}",
                text::format_duration(*wait_ms)
            )
        }
        Event::Checked(result) if result.status == CheckStatus::Failed => {
            format!(
                "  ✗ {}: {}",
                format_title(&result.id),
                result.get_headline()
            )
        }
        Event::Measured {
            check_id,
            measurement,
        } if let Some(check) = track.find_check(check_id)
            && let Some(definition) = &check.metric =>
        {
            let value = metric::format_with_unit(definition, measurement.value);
            let target = metric::format_target(definition);
            format!("  measured {}: {value}, {target}", format_title(check_id))
        }
        Event::GateFinished(score) => format!(
            "{}{}",
            track.format_gate_score(*score),
            describe_detail(track)
        ),
        Event::Asked(question) => format!("? {}: {}", question.topic, question.text),
        Event::Answered {
            is_from_user: false,
            ..
        } => "refused, since nobody is here to approve it".to_owned(),
        Event::Notice(notice) => format!("! {notice}"),
        Event::Stopped { stop, reason, .. } => format!("{stop}: {reason}"),
        Event::Scored(result)
            if result.status != CheckStatus::Passed && track.delivered_iteration.is_some() =>
        {
            format!(
                "  final {} {}: {}",
                result.status.get_symbol(),
                format_title(&result.id),
                result.get_headline()
            )
        }
        Event::TrackFinished => format_result(track),
        _ => return Vec::new(),
    };
    vec![line]
}

pub(super) fn format_result(track: &Track) -> String {
    let usage = track.sum_usage();
    let cost = usage.format_cost();
    let time = text::format_duration(track.get_working_ms(0));
    let score = track.get_score();
    let detail = describe_detail(track);
    format!(
        "{} · {score}{detail} · {} tokens · cost {cost} · {time}",
        track.describe_outcome(),
        usage.format_tokens()
    )
}

/// Returns a suffix for a score, such as ` · 7/8 tests`.
fn describe_detail(track: &Track) -> String {
    match Progress::from_track(track).describe_detail() {
        Some(detail) if track.stop.is_none() || track.delivered_iteration.is_some() => {
            format!(" · {detail}")
        }
        _ => String::new(),
    }
}
