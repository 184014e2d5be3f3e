//! The charts of one race: each metric against time, and the score against time and cost.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::symbols::Marker;
use ratatui::text::Line;
use ratatui::widgets::{Axis, Chart, Dataset, GraphType};

use super::metric::MetricSeries;
use super::metric_chart::draw_metric_chart;
use super::track_status;
use crate::events::{Run, Score, Track, UsageTotals};
use crate::report::Progress;
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span};

pub fn draw_charts(frame: &mut Frame, area: Rect, run: &Run, race_indices: &[usize]) {
    let tracks: Vec<_> = race_indices
        .iter()
        .map(|index| &run.tracks[*index])
        .collect();
    let [charts, legend] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(area);
    let score_area = draw_metric_charts(frame, charts, &tracks);
    let [left, right] = Layout::horizontal([Constraint::Fill(1); 2]).areas(score_area);
    draw_chart(
        frame,
        left,
        "by time",
        &tracks,
        |ms, _| ms as f64,
        |ms| text::format_duration(ms as u64),
    );
    // A free or unpriced model still spends tokens.
    if tracks
        .iter()
        .all(|track| track.sum_usage().get_cost_usd().is_some())
        && tracks.iter().any(|track| track.sum_usage().known_usd > 0.0)
    {
        draw_chart(
            frame,
            right,
            "by cost",
            &tracks,
            |_, usage| usage.known_usd,
            text::format_dollars,
        );
    } else if tracks
        .iter()
        .any(|track| track.sum_usage().has_uncounted_tokens)
    {
        widgets::draw_lines(
            frame,
            right,
            [create_span("by tokens: unknown for an outside agent", theme::DIM).into()],
        );
    } else {
        draw_chart(
            frame,
            right,
            "by tokens",
            &tracks,
            |_, usage| usage.estimate_total_tokens() as f64,
            |tokens| text::format_tokens(tokens as u64),
        );
    }
    let name_width = (usize::from(area.width) / tracks.len())
        .saturating_sub(10)
        .max(6);
    let names = tracks.iter().enumerate().map(|(position, track)| {
        // The charts exclude held-out checks, so the legend adds the final score.
        let outcome = match track.is_accepted() {
            Some(accepted) => {
                format!(
                    " {} {}",
                    theme::get_acceptance_indicator(Some(accepted)).0,
                    track.get_score().spec
                )
            }
            None => String::new(),
        };
        let detail =
            track_status::describe_detail(track).map_or_default(|detail| format!(" {detail}"));
        create_span(
            format!(
                "  {} {}{outcome}{detail}",
                theme::get_track_marker(position),
                text::truncate_middle(&track.info.name, name_width)
            ),
            theme::get_track_style(position).bold(),
        )
    });
    widgets::draw_lines(frame, legend, [names.collect::<Line>()]);
}

/// Draws a chart for each metric in the rubric at the top of `area`, and returns the rest of
/// `area`.
fn draw_metric_charts(frame: &mut Frame, area: Rect, tracks: &[&Track]) -> Rect {
    let checks: Vec<_> = tracks[0]
        .rubric
        .iter()
        .filter(|check| check.metric.is_some())
        .collect();
    if checks.is_empty() {
        return area;
    }
    let [metric_area, score_area] =
        Layout::vertical([Constraint::Fill(2), Constraint::Fill(1)]).areas(area);
    let columns = Layout::horizontal(vec![Constraint::Fill(1); checks.len()]).split(metric_area);
    for (check, column) in checks.into_iter().zip(columns.iter()) {
        let series: Vec<_> = tracks
            .iter()
            .filter_map(|track| MetricSeries::new(track, check))
            .collect();
        draw_metric_chart(frame, *column, &series);
    }
    score_area
}

/// Held-out checks are left out, so that gates and final scores lie on one scale.
fn draw_chart(
    frame: &mut Frame,
    area: Rect,
    title: &str,
    tracks: &[&Track],
    get_x: fn(u64, UsageTotals) -> f64,
    label: fn(f64) -> String,
) {
    let compute_points =
        |track, results| Progress::from_visible_results(track, results).compute_points();
    let series: Vec<Vec<_>> = tracks
        .iter()
        .map(|track| {
            let checkpoints = track
                .checkpoints
                .iter()
                .filter(|checkpoint| checkpoint.score.is_some());
            let checkpoints = checkpoints.map(|checkpoint| {
                (
                    get_x(
                        track.get_working_ms_until(checkpoint.elapsed_ms),
                        checkpoint.usage_totals,
                    ),
                    compute_points(track, &checkpoint.results),
                )
            });
            let end = track.finished_at.and(track.delivered_iteration).map(|_| {
                (
                    get_x(track.get_working_ms(0), track.sum_usage()),
                    compute_points(track, &track.results),
                )
            });
            std::iter::once((0.0, 0.0))
                .chain(checkpoints)
                .chain(end)
                .collect()
        })
        .collect();
    let max_x = series
        .iter()
        .flatten()
        .map(|point| point.0)
        .fold(0.0, f64::max);
    let check_count =
        Score::from_results(tracks[0].rubric.iter().filter(|check| !check.holdout), &[])
            .spec
            .total;
    // A score is constant until the next gate, so the line is a step function.
    let steps: Vec<Vec<_>> = series
        .iter()
        .map(|points| {
            points
                .array_windows()
                .flat_map(|&[from, to]| [from, (to.0, from.1), to])
                .collect()
        })
        .collect();
    let mut datasets = Vec::new();
    for (position, points) in series.iter().enumerate() {
        let create_dataset = || Dataset::default().style(theme::get_track_style(position));
        datasets.insert(
            0,
            create_dataset()
                .marker(Marker::Braille)
                .graph_type(GraphType::Line)
                .data(&steps[position]),
        );
        let mark = theme::get_track_marker(position);
        datasets.push(
            create_dataset()
                .style(theme::get_track_style(position).bold())
                .marker(Marker::Custom(mark))
                .data(&points[1..]),
        );
    }
    let create_axis = |end: f64, label: String| {
        Axis::default()
            .style(theme::DIM)
            .bounds([0.0, end.max(1e-9)])
            .labels(["0".to_owned(), label])
    };
    let chart = Chart::new(datasets)
        .x_axis(create_axis(max_x, label(max_x)))
        .y_axis(create_axis(check_count as f64, check_count.to_string()));
    frame.render_widget(
        chart.block(widgets::create_panel(
            &format!("Visible spec checks, {title}"),
            theme::DIM,
        )),
        area,
    );
}
