//! The tracks of one race as ranked bars, for when they are too many to have a pane each.

use std::cmp::Reverse;

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::Line;

use super::pane::Pane;
use super::track_status;
use crate::events::StopReason;
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span, format_column};

/// The width of a row without its name, detail and bar.
const FIXED_COLUMNS_WIDTH: usize = 44;
const MIN_BAR_WIDTH: usize = 7;

/// Each bar gets its own row if `area` is tall enough. Returns each track's area and position in
/// the race.
pub fn draw_leaderboard(frame: &mut Frame, area: Rect, mut panes: Vec<Pane>) -> Vec<(Rect, usize)> {
    let inner = widgets::draw_panel(
        frame,
        area,
        widgets::create_panel("Leaderboard", theme::DIM),
    );
    panes.sort_by_cached_key(|&Pane { track, has_won, .. }| {
        Reverse((
            has_won,
            track_status::has_score(track),
            track.stop != Some(StopReason::Violation),
            track.get_current_rank(),
        ))
    });
    let details = panes
        .iter()
        .filter_map(|pane| track_status::describe_detail(pane.track));
    let detail_width = details
        .map(|detail| Line::from(detail).width() + 1)
        .max()
        .unwrap_or(0);
    let width = usize::from(inner.width);
    let row_count = usize::from(inner.height);
    let entry_height = (row_count / panes.len().max(1)).clamp(1, 3);
    let max_name_width = panes
        .iter()
        .map(|pane| Line::from(format_name(pane)).width())
        .max()
        .unwrap_or(0);
    let free_width = width.saturating_sub(FIXED_COLUMNS_WIDTH + detail_width);
    let name_width = if entry_height > 1 {
        free_width
    } else {
        max_name_width.min(free_width.saturating_sub(MIN_BAR_WIDTH))
    }
    .max(8);
    let bar_width = if entry_height > 1 {
        width - 4
    } else {
        free_width.saturating_sub(name_width)
    };

    let cursor = panes.iter().position(|pane| pane.is_focused).unwrap_or(0);
    let visible_panes = panes.iter().skip(widgets::get_first_visible_row(
        cursor,
        panes.len(),
        row_count,
    ));
    let board = inner.centered_vertically(Constraint::Max(
        (panes.len() * entry_height).min(row_count) as u16,
    ));
    let entry_areas = board.rows().step_by(entry_height).map(|row| Rect {
        height: entry_height as u16,
        ..row
    });
    let entries = visible_panes.zip(entry_areas).map(|(pane, entry_area)| {
        widgets::draw_lines(
            frame,
            entry_area,
            render_entry(pane, name_width, bar_width, detail_width, entry_height > 1),
        );
        (entry_area, pane.position_in_race)
    });
    entries.collect()
}

fn format_name(pane: &Pane) -> String {
    let name = &pane.track.info.name;
    let provenance = pane.track.get_provenance();
    let star = if pane.has_won { "★ " } else { "" };
    provenance.map_or_else(
        || format!("{star}{name}"),
        |provenance| format!("{star}{name} ({provenance})"),
    )
}

fn render_entry(
    pane: &Pane,
    name_width: usize,
    bar_width: usize,
    detail_width: usize,
    is_tall: bool,
) -> Vec<Line<'static>> {
    let track = pane.track;
    let colour = theme::get_track_style(pane.position_in_race);
    let detail = track_status::describe_detail(track).unwrap_or_default();
    let state = track_status::render_state(track, pane.now);
    let cursor = if pane.is_focused { "▸" } else { " " };
    let name = format_column(
        &text::truncate_middle(&format_name(pane), name_width),
        name_width,
    );
    let mut spans = vec![
        create_span(
            format!("{cursor}{:<2} {name} ", pane.position_in_race + 1),
            colour.bold(),
        ),
        create_span(format_column(&state.content, 15), state.style),
        create_span(
            format!(
                "{:>6} {}",
                track_status::format_headline_score(track),
                format_column(&detail, detail_width)
            ),
            theme::BOLD,
        ),
        create_span(
            format!(
                " {:>6} {:>9}",
                track_status::format_working_time(track, pane.now),
                track.sum_usage().format_short_cost()
            ),
            theme::PLAIN,
        ),
    ];
    let bar = track_status::create_score_bar(track, bar_width, colour);
    if is_tall {
        return vec![
            spans.into(),
            std::iter::once("    ".into()).chain(bar).collect(),
        ];
    }
    // Full blocks in adjacent rows would merge into one shape.
    spans.splice(
        3..3,
        bar.map(|part| create_span(part.content.replace('█', "▆").replace('░', "▁"), part.style)),
    );
    vec![spans.into()]
}
