//! A track's state, score and working time, as every view shows them.

use ratatui::style::Style;
use ratatui::text::Span;

use crate::events::{StepAction, StopReason, Track, TrackStep};
use crate::report::Progress;
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span};

/// Renders the track's state as a symbol and a short label.
pub fn render_state(track: &Track, now: u64) -> Span<'static> {
    let spinner = theme::get_spinner_frame(now);
    let (label, style) = match track.stop {
        Some(StopReason::Error) => ("✗ error".to_owned(), theme::FAILURE),
        Some(StopReason::Cancelled) => ("■ cancelled".to_owned(), theme::PLAIN),
        Some(_) if track.finished_at.is_some() || track.started_at.is_none() => {
            let (symbol, style) = theme::get_acceptance_indicator(track.is_accepted());
            (
                format!("{symbol} {}", track.describe_outcome()),
                if style == theme::WARNING {
                    theme::PLAIN
                } else {
                    style
                },
            )
        }
        Some(_) => (format!("{spinner} scoring"), theme::PLAIN),
        None if track.started_at.is_none() => ("· waiting".to_owned(), theme::DIM),
        None if track.question.is_some() => ("? needs you".to_owned(), theme::BADGE),
        None if track.is_waiting_for_user() => ("‖ paused".to_owned(), theme::PLAIN),
        None if matches!(
            track.steps.last(),
            Some(TrackStep {
                action: StepAction::Retry { .. },
                ..
            })
        ) =>
        {
            ("↻ retrying".to_owned(), theme::PLAIN)
        }
        None if track.is_looping() => (
            format!(
                "{spinner} iter. {}/{}",
                track.iteration.max(1),
                track.info.limits.iterations.max(track.iteration)
            ),
            theme::PLAIN,
        ),
        None => (format!("{spinner} working"), theme::PLAIN),
    };
    create_span(label, style.bold())
}

/// Uses a unit for a stopped track under one second, which `00:00` would show as not started.
pub fn format_working_time(track: &Track, now: u64) -> String {
    match track.get_working_ms(now) {
        ms @ 1..1000 if track.stop.is_some() => text::format_duration(ms),
        ms => text::format_clock(ms),
    }
}

/// False after an error or a cancellation, which must not be displayed as a score of zero.
pub fn has_score(track: &Track) -> bool {
    track.stop.is_none() || track.delivered_iteration.is_some()
}

pub fn format_headline_score(track: &Track) -> String {
    let spec = track.get_latest_score().spec;
    if has_score(track) {
        spec.to_string()
    } else {
        format!("-/{}", spec.total)
    }
}

/// Describes the test count or metric value that ranks tracks with equal check counts.
pub fn describe_detail(track: &Track) -> Option<String> {
    if !has_score(track) {
        return None;
    }
    Progress::from_track(track)
        .describe_detail()
        .map(|detail| text::to_single_line(&detail, 20))
}

pub fn create_score_bar(track: &Track, width: usize, style: Style) -> [Span<'static>; 2] {
    const STEPS_PER_CHECK: usize = 1000;
    let points = if has_score(track) {
        Progress::from_track(track).compute_points()
    } else {
        0.0
    };
    let step_count = (points * STEPS_PER_CHECK as f64) as usize;
    widgets::render_bar(
        step_count,
        track.get_latest_score().spec.total * STEPS_PER_CHECK,
        width,
        style,
    )
}
