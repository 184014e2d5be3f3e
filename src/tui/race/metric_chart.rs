//! One metric's values against working time, for every track of a race.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use ratatui::text::Line;
use ratatui::widgets::canvas::{self, Canvas};

use super::metric::{self, MetricSeries};
use crate::events::{Direction, Metric};
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span};

/// The columns to the right of the latest point, for its value.
const END_LABEL_WIDTH: u16 = 7;

/// Maps times and values to the cells of `area`.
struct Scale<'a> {
    metric: &'a Metric,
    area: Rect,
    max_ms: f64,
    min_value: f64,
    max_value: f64,
}

impl Scale<'_> {
    /// Returns the offset of `time_ms` from the left edge, in columns.
    fn to_x(&self, time_ms: f64) -> f64 {
        time_ms / self.max_ms * f64::from(self.area.width - 1 - END_LABEL_WIDTH)
    }

    /// Returns the offset of `value` from the bottom edge, in rows.
    fn to_y(&self, value: f64) -> f64 {
        let top = f64::from(self.area.height - 1);
        let interpolate =
            |value: f64| (value - self.min_value) / (self.max_value - self.min_value) * top;
        let y = interpolate(value);
        if self.metric.is_reached_by(value) {
            return y;
        }
        // A near miss stays one row off the target line, where it would look like a pass.
        let target_y = interpolate(self.metric.target).round();
        match self.metric.direction {
            Direction::Minimize => y.max(target_y + 1.0).min(top),
            Direction::Maximize => y.min(target_y - 1.0).max(0.0),
        }
    }

    fn to_row(&self, value: f64) -> Rect {
        Rect {
            y: self.area.bottom() - 1 - self.to_y(value).round() as u16,
            height: 1,
            ..self.area
        }
    }
}

/// `series` holds the same metric for each track, in the race's order, and is not empty.
pub fn draw_metric_chart(frame: &mut Frame, area: Rect, series: &[MetricSeries]) {
    let MetricSeries { check, metric, .. } = series[0];
    let goal = match metric.direction {
        Direction::Minimize => "lower is better",
        Direction::Maximize => "higher is better",
    };
    let unit = metric
        .unit
        .as_ref()
        .map_or_default(|unit| format!(", in {unit}"));
    let title = format!("{} {}{unit} · {goal}", check.id, check.title);
    let inner = widgets::draw_panel(frame, area, widgets::create_panel(&title, theme::DIM));

    let points = series.iter().flat_map(|series| &series.points);
    let max_ms = points
        .clone()
        .map(|(time_ms, _)| *time_ms)
        .fold(1.0, f64::max);
    let (min_value, max_value) =
        metric::compute_bounds(points.map(|(_, value)| *value), metric.target);
    let render_bound = |value| (value, Line::from(metric::format_value(value)));
    let target_label = create_span(format!(" {} ", metric::format_target(metric)), theme::BADGE);
    // The target's label is last, so that it replaces a bound's label in the same row.
    let labels = [
        render_bound(min_value),
        render_bound(max_value),
        (metric.target, target_label.into()),
    ];
    let label_width = labels
        .iter()
        .map(|(_, label)| label.width())
        .fold(0, usize::max) as u16;
    let [label_area, right_area] =
        Layout::horizontal([Constraint::Length(label_width), Constraint::Fill(1)])
            .spacing(1)
            .areas(inner);
    let [plot_area, axis_area] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(right_area);
    if plot_area.height == 0 || plot_area.width <= END_LABEL_WIDTH {
        return;
    }
    let scale = Scale {
        metric,
        area: plot_area,
        max_ms,
        min_value,
        max_value,
    };
    for (value, label) in labels {
        frame.render_widget(
            label.right_aligned(),
            Rect {
                y: scale.to_row(value).y,
                height: 1,
                ..label_area
            },
        );
    }
    frame.render_widget(create_span("0", theme::DIM), axis_area);
    let duration = create_span(text::format_duration(max_ms as u64), theme::DIM);
    let time_area = Rect {
        width: axis_area.width - END_LABEL_WIDTH,
        ..axis_area
    };
    frame.render_widget(Line::from(duration).right_aligned(), time_area);

    let target_row = scale.to_row(metric.target);
    frame.render_widget("╌".repeat(target_row.width.into()), target_row);
    draw_curves(frame, &scale, series);
    draw_end_labels(frame, &scale, series);
    draw_markers(frame, &scale, series);
}

fn draw_curves(frame: &mut Frame, scale: &Scale, series: &[MetricSeries]) {
    // Integer coordinates are the centres of cells, where the markers are drawn.
    let canvas = Canvas::default()
        .x_bounds([-0.25, f64::from(scale.area.width) - 0.75])
        .y_bounds([-0.375, f64::from(scale.area.height) - 0.625])
        .paint(|context| {
            for (position, series) in series.iter().enumerate() {
                let color = theme::get_track_style(position).fg.unwrap_or_default();
                for [from, to] in series.points.array_windows() {
                    context.draw(&canvas::Line {
                        x1: scale.to_x(from.0),
                        y1: scale.to_y(from.1),
                        x2: scale.to_x(to.0),
                        y2: scale.to_y(to.1),
                        color,
                    });
                }
            }
        });
    frame.render_widget(canvas, scale.area);
}

/// Writes each track's latest value to the right of its marker.
fn draw_end_labels(frame: &mut Frame, scale: &Scale, series: &[MetricSeries]) {
    for (position, series) in series.iter().enumerate() {
        let Some(&(time_ms, value)) = series.points.last() else {
            continue;
        };
        let label = metric::format_short_value(value, usize::from(END_LABEL_WIDTH) - 1);
        let style = theme::get_track_style(position).bold();
        let x = scale.area.x + scale.to_x(time_ms).round() as u16 + 1;
        let area = Rect {
            x,
            width: END_LABEL_WIDTH,
            ..scale.to_row(value)
        };
        frame.render_widget(create_span(format!(" {label}"), style), area);
    }
}

fn draw_markers(frame: &mut Frame, scale: &Scale, series: &[MetricSeries]) {
    for (position, series) in series.iter().enumerate() {
        for &(time_ms, value) in &series.points {
            let x = scale.area.x + scale.to_x(time_ms).round() as u16;
            frame.buffer_mut()[(x, scale.to_row(value).y)]
                .set_char(theme::get_track_marker(position))
                .set_style(theme::get_track_style(position).bold());
        }
    }
}
