//! The trials view: the acceptance rates above a grid with one cell per trial.

use std::collections::HashMap;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::acceptance_rates::{draw_acceptance_rates, measure_name_width};
use super::metric::{self, MetricSeries};
use super::track_status;
use crate::events::{Run, StopReason, Track};
use crate::report::{SpendingLimit, Summary};
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span, format_column};

/// The widths of a cell with symbol, score, cost and time; with symbol and score; with symbol only.
const CELL_WIDTHS: [usize; 3] = [28, 9, 2];

/// A row of track indices for each scenario and track name.
pub struct TrialGrid(Vec<Vec<usize>>);

impl TrialGrid {
    pub fn from_run(run: &Run) -> Self {
        let mut rows = Vec::new();
        let mut row_indices = HashMap::new();
        for (index, track) in run.tracks.iter().enumerate() {
            let row = *row_indices
                .entry((&track.info.scenario, &track.info.name))
                .or_insert(rows.len());
            rows.resize_with(row_indices.len(), Vec::new);
            rows[row].push(index);
        }
        Self(rows)
    }

    fn find_coordinates(&self, track: usize) -> (usize, usize) {
        let mut rows = self.0.iter().enumerate();
        rows.find_map(|(row, cells)| Some((row, cells.binary_search(&track).ok()?)))
            .unwrap_or_default()
    }

    /// Returns the track that is `row_delta` rows and `column_delta` columns from `track`.
    pub fn find_neighbour(
        &self,
        track: usize,
        row_delta: isize,
        column_delta: isize,
    ) -> Option<usize> {
        let (row, column) = self.find_coordinates(track);
        let cells = self
            .0
            .get(widgets::move_cursor(row, row_delta, self.0.len()))?;
        Some(cells[widgets::move_cursor(column, column_delta, cells.len())])
    }
}

/// Returns each cell's area, and the area below the grid if that has `min_free_height` rows.
pub fn draw_trials(
    frame: &mut Frame,
    area: Rect,
    run: &Run,
    focused_index: usize,
    now: u64,
    min_free_height: u16,
) -> (Vec<(Rect, usize)>, Option<Rect>) {
    let summary = Summary::from_runs(std::slice::from_ref(run));
    let grid = TrialGrid::from_run(run);
    let get_panel_height = |rows: usize| rows.min(1000) as u16 + 3;
    let top_height = get_panel_height(summary.rows.len()).min(area.height / 2);
    let free_height =
        Some((area.height - top_height).saturating_sub(get_panel_height(grid.0.len())))
            .filter(|rows| *rows >= min_free_height);
    let [top, middle, rest] = Layout::vertical([
        Constraint::Length(top_height),
        Constraint::Fill(1),
        Constraint::Length(free_height.unwrap_or(0)),
    ])
    .areas(area);
    draw_acceptance_rates(frame, top, &summary);
    (
        draw_grid(frame, middle, &summary, &grid, focused_index, now),
        free_height.map(|_| rest),
    )
}

fn draw_grid(
    frame: &mut Frame,
    area: Rect,
    summary: &Summary,
    grid: &TrialGrid,
    focused_index: usize,
    now: u64,
) -> Vec<(Rect, usize)> {
    let run = summary.runs[0];
    let name_width = measure_name_width(summary, area);
    let focused = &run.tracks[focused_index];
    let (row, column) = grid.find_coordinates(focused_index);
    let finished_count = run
        .tracks
        .iter()
        .filter(|track| track.finished_at.is_some())
        .count();
    let cap = run.info.max_total_cost.map_or_default(|limit_usd| {
        let has_unpriced_model = run
            .tracks
            .iter()
            .flat_map(|track| &track.calls)
            .any(|call| call.compute_usage().assumed_usd > 0.0);
        let has_agent = run
            .tracks
            .iter()
            .any(|track| track.info.harness.agent.is_some());
        format!(
            " · {}",
            SpendingLimit {
                limit_usd,
                has_unpriced_model,
                has_agent
            }
        )
    });
    let name = format!(
        " {}, trial {}: ",
        text::truncate_middle(&focused.info.name, 30),
        focused.info.trial
    );
    let caption = [
        create_span(name, theme::PLAIN),
        track_status::render_state(focused, now),
        " ".into(),
    ];
    let block = widgets::create_panel(
        &format!(
            "Trials · {finished_count} of {} done{cap}",
            run.tracks.len()
        ),
        theme::DIM,
    );
    let block = block.title_bottom(Line::from(caption.to_vec()).style(theme::PLAIN.not_dim()));
    let inner = widgets::draw_panel(frame, area, block);

    let scenario_width = match &run.info.scenarios[..] {
        [_] => 0,
        scenarios => {
            scenarios
                .iter()
                .map(|scenario| scenario.name.len())
                .max()
                .unwrap_or(0)
                .min(16)
                + 1
        }
    };
    let grid_width = usize::from(inner.width).saturating_sub(scenario_width + name_width + 2);
    let trial_count = grid.0.iter().map(Vec::len).max().unwrap_or(0);
    let width = CELL_WIDTHS
        .into_iter()
        .find(|width| width * trial_count <= grid_width)
        .unwrap_or(CELL_WIDTHS[2]);
    let first_column =
        widgets::get_first_visible_row(column, grid.0[row].len(), grid_width / width);
    let iter_cells = |row: usize, line: Rect| {
        let cell_areas = (line.right() - grid_width as u16..)
            .step_by(width)
            .map(move |x| Rect {
                x,
                width: width as u16 - 1,
                ..line
            });
        cell_areas.zip(
            grid.0[row]
                .iter()
                .copied()
                .skip(first_column)
                .take(grid_width / width),
        )
    };

    let mut lines = inner.rows();
    for (cell_area, index) in lines
        .next()
        .into_iter()
        .flat_map(|line| iter_cells(row, line))
    {
        let trial = run.tracks[index].info.trial;
        // The narrowest cells have space for only every fifth number.
        if width > CELL_WIDTHS[2] || trial % 5 == 1 {
            frame.render_widget(
                create_span(trial.to_string(), theme::DIM),
                Rect {
                    width: 8,
                    ..cell_area
                }
                .intersection(inner),
            );
        }
    }
    let mut cell_areas = Vec::new();
    let mut last_scenario = "";
    let first_row = widgets::get_first_visible_row(
        row,
        grid.0.len(),
        usize::from(inner.height).saturating_sub(1),
    );
    widgets::draw_scrollbar(frame, inner, grid.0.len() + 1, first_row);
    for (row, line) in (first_row..grid.0.len()).zip(lines) {
        let info = &run.tracks[grid.0[row][0]].info;
        let position = summary
            .rows
            .iter()
            .position(|row| row.track.info.name == info.name)
            .unwrap_or(0);
        let is_repeat = std::mem::replace(&mut last_scenario, &info.scenario) == info.scenario;
        let label = [
            create_span(
                format_column(if is_repeat { "" } else { &info.scenario }, scenario_width),
                theme::BOLD,
            ),
            create_span(
                text::truncate_middle(&info.name, name_width),
                theme::get_track_style(position),
            ),
        ];
        frame.render_widget(Line::from(label.to_vec()), line);
        for (cell_area, index) in iter_cells(row, line) {
            frame.render_widget(Line::from(render_cell(&run.tracks[index], now)), cell_area);
            if index == focused_index {
                frame
                    .buffer_mut()
                    .set_style(cell_area, Style::reset().patch(theme::BADGE));
            }
            cell_areas.push((cell_area, index));
        }
    }
    cell_areas
}

/// The fields are aligned so that each of `CELL_WIDTHS` clips between two of them.
fn render_cell(track: &Track, now: u64) -> Vec<Span<'static>> {
    let state = track_status::render_state(track, now);
    let symbol = if track.stop == Some(StopReason::Error) {
        "!"
    } else {
        state.content.split(' ').next().unwrap_or("")
    };
    let mut spans = vec![create_span(symbol, state.style)];
    if track.started_at.is_some() {
        let cost = track.sum_usage().format_short_cost();
        let time = track_status::format_working_time(track, now);
        let score = match MetricSeries::find_primary(track).and_then(|series| series.current) {
            Some(value) => metric::format_short_value(value, 6),
            None => track_status::format_headline_score(track),
        };
        spans.push(create_span(format!(" {score:<6}"), theme::BOLD));
        spans.push(create_span(format!("{cost:>9} {time:>6}"), theme::DIM));
    }
    spans
}
