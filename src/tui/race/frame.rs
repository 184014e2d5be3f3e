//! Lays out the race screen and its tracks.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect, Size};

use super::acceptance_rates::draw_acceptance_rates;
use super::pane::Pane;
use super::{RaceScreen, View, leaderboard, presenter, trials};
use crate::report::Summary;
use crate::text;
use crate::tui::widgets::{self, create_span};
use crate::tui::{Screen, keys, theme};

const MIN_PANE_SIZE: Size = Size::new(39, 14);
const MIN_SCORE_PANEL_SIZE: Size = Size::new(22, 9);
const GLOSSARY: &str = "`spec` checks decide the race. `house` checks are rules that only a harness states. \
    `held out` checks run once, at the end. The `gate` runs the others after each iteration.";

impl RaceScreen {
    pub(super) fn draw_frame(&mut self, frame: &mut Frame) {
        let area = frame.area();
        let (title, banner) = self.render_banner(area.width - 4, area.height);
        let banner_height = if banner.is_empty() {
            0
        } else {
            banner.len() as u16 + 2
        };
        let seek_bar_height = u16::from(!self.event_source.is_live());
        let [header, body, banner_area, seek_bar, footer] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(banner_height),
            Constraint::Length(seek_bar_height),
            Constraint::Length(1),
        ])
        .areas(area);
        self.draw_header(frame, header);
        self.track_areas.clear();
        let race_indices = self.list_race_tracks();
        match (&mut self.inspector, self.view) {
            _ if race_indices.is_empty() => {}
            (Some(inspector), _) => inspector.draw_inspector(
                frame,
                body,
                &self.run,
                self.focused_index,
                &race_indices,
                self.revision,
            ),
            (None, View::Trials) => {
                let (cells, remaining_area) = trials::draw_trials(
                    frame,
                    body,
                    &self.run,
                    self.focused_index,
                    self.elapsed_ms,
                    MIN_PANE_SIZE.height,
                );
                self.track_areas = cells;
                if let Some(remaining_area) = remaining_area {
                    self.draw_tracks(frame, remaining_area, &race_indices);
                }
            }
            (None, View::Totals) => self.draw_totals(frame, body),
            (None, View::Zoom) => self.draw_pane(frame, body, self.focused_index, &race_indices),
            (None, View::Panes | View::Presenter) => self.draw_tracks(frame, body, &race_indices),
        }
        let inner = widgets::draw_panel(
            frame,
            banner_area,
            widgets::create_panel(
                title,
                if self.captions.is_some() {
                    theme::ACCENT
                } else {
                    theme::PLAIN
                },
            ),
        );
        widgets::draw_lines(frame, inner, banner);
        self.draw_seek_bar(frame, seek_bar);
        match &self.toast {
            Some(toast) => widgets::draw_lines(
                frame,
                footer,
                [create_span(
                    format!(" {}", text::to_single_line(toast, 400)),
                    theme::BOLD,
                )
                .into()],
            ),
            None => keys::draw_footer(
                frame,
                footer,
                self.iter_bindings()
                    .map(|binding| (binding.label, binding.hint)),
            ),
        }
        if let Some((_, form)) = &mut self.form {
            form.draw_screen(frame);
        } else if self.is_help_open {
            keys::draw_help(frame, self.iter_bindings(), GLOSSARY);
        }
    }

    /// Uses columns if they fit, else a grid, else a leaderboard above the focused track's pane.
    fn draw_tracks(&mut self, frame: &mut Frame, area: Rect, race_indices: &[usize]) {
        let is_presenter = self.view == View::Presenter;
        let min_size = match race_indices.len() {
            _ if is_presenter => MIN_SCORE_PANEL_SIZE,
            ..=2 => Size::new(30, 0),
            _ => MIN_PANE_SIZE,
        };
        let Some(tiles) = compute_tiles(area, race_indices.len(), min_size) else {
            let height = if is_presenter {
                area.height
            } else {
                (race_indices.len() as u16 + 2).min(area.height / 2)
            };
            let [leaderboard_area, remaining_area] =
                Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
            let tiles = leaderboard::draw_leaderboard(
                frame,
                leaderboard_area,
                race_indices
                    .iter()
                    .map(|index| self.create_pane(*index, race_indices))
                    .collect(),
            );
            self.track_areas.extend(
                tiles
                    .into_iter()
                    .map(|(tile, position)| (tile, race_indices[position])),
            );
            if remaining_area.height >= 6 {
                self.draw_pane(frame, remaining_area, self.focused_index, race_indices);
            }
            return;
        };
        for (index, tile) in race_indices.iter().zip(tiles) {
            if is_presenter {
                presenter::draw_track(frame, tile, &self.create_pane(*index, race_indices));
                self.track_areas.push((tile.0, *index));
            } else {
                self.draw_pane(frame, tile.0, *index, race_indices);
            }
        }
    }

    fn draw_totals(&self, frame: &mut Frame, area: Rect) {
        let summary = Summary::from_runs(std::slice::from_ref(&self.run));
        let winner = self
            .conclusion
            .as_ref()
            .and_then(|conclusion| conclusion.winner.as_deref());
        let Some(tiles) = compute_tiles(area, summary.rows.len(), MIN_SCORE_PANEL_SIZE) else {
            return draw_acceptance_rates(frame, area, &summary);
        };
        for (position, tile) in tiles.into_iter().enumerate() {
            presenter::draw_summary_row(frame, tile, &summary, position, winner);
        }
    }

    fn create_pane(&self, index: usize, race_indices: &[usize]) -> Pane<'_> {
        let track = &self.run.tracks[index];
        Pane {
            track,
            position_in_race: race_indices
                .iter()
                .position(|race_index| *race_index == index)
                .unwrap_or(0),
            is_focused: index == self.focused_index,
            has_won: !self.run.has_many_races()
                && self
                    .conclusion
                    .as_ref()
                    .and_then(|conclusion| conclusion.winner.as_ref())
                    == Some(&track.info.name),
            address: self.addresses.get(&index).map(String::as_str),
            now: self.elapsed_ms,
        }
    }

    fn draw_pane(&mut self, frame: &mut Frame, area: Rect, index: usize, race_indices: &[usize]) {
        let mut transcript = self.transcripts.remove(&index).unwrap_or_default();
        self.create_pane(index, race_indices)
            .draw_pane(frame, area, &mut transcript);
        self.transcripts.insert(index, transcript);
        self.track_areas.push((area, index));
    }
}

/// Splits `area` into columns, or into a grid. Returns `None` if a tile would be below `min_size`.
fn compute_tiles(
    area: Rect,
    tile_count: usize,
    min_size: Size,
) -> Option<Vec<presenter::PanelArea>> {
    let row_count = tile_count
        .div_ceil(usize::from(area.width / min_size.width).max(1))
        .max(1);
    if row_count > 1 && usize::from(area.height) / row_count < min_size.height.into() {
        return None;
    }
    let column_count = tile_count.div_ceil(row_count).max(1);
    let smallest_tile = Size::new(
        area.width / column_count as u16,
        area.height / row_count as u16,
    );
    let strips = Layout::vertical(vec![Constraint::Fill(1); row_count]).split(area);
    let tiles = strips.iter().flat_map(|strip| {
        Layout::horizontal(vec![Constraint::Fill(1); column_count])
            .split(*strip)
            .to_vec()
    });
    Some(
        tiles
            .take(tile_count)
            .map(|tile| (tile, smallest_tile))
            .collect(),
    )
}
