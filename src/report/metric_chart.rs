//! The geometry of a metric's curves. Positions are percentages from the top left.

use serde::Serialize;

use super::charts::{Axis, to_position};
use super::metrics::{MetricRow, MetricSummary};
use super::trial::Trial;
use super::value_axis::ValueAxis;
use crate::events::Direction;
use crate::text;

/// With more rows than there are colours, or with repeated trials, each row gets a panel of its
/// own.
const MAX_ROWS_IN_PANEL: usize = 8;
const MAX_PANELS: usize = 12;
const MAX_CURVES_IN_PANEL: usize = 30;
const MAX_POINTS_IN_CURVE: usize = 80;
/// A tick this near the target, in percent of the height, would overlap the target's label.
const TARGET_LABEL_CLEARANCE: f64 = 12.0;
const LABEL_DIGITS: usize = 12;

/// Its panels share both axes.
#[derive(Serialize)]
pub struct MetricChart {
    title: String,
    subtitle: String,
    target: Tick,
    value_ticks: Vec<Tick>,
    /// The character count of the longest label on the value axis.
    label_width: usize,
    /// Evenly spaced, from zero.
    time_ticks: [String; 3],
    panels: Vec<Panel>,
    /// Some rows, trials or points are not drawn.
    is_partial: bool,
}

#[derive(Serialize)]
struct Tick {
    y: f64,
    label: String,
}

#[derive(Serialize)]
struct Panel {
    legend: Vec<LegendEntry>,
    has_single_trials: bool,
    curves: Vec<Curve>,
}

#[derive(Serialize)]
struct LegendEntry {
    row: usize,
    text: String,
}

#[derive(Serialize)]
struct Curve {
    row: usize,
    label: String,
    /// Never empty.
    points: Vec<(f64, f64)>,
    /// Whether the last point is a final value that counts.
    has_value: bool,
}

/// Returns `None` if no trial was measured.
pub fn build_metric_chart(summary: &MetricSummary) -> Option<MetricChart> {
    let has_single_trials =
        !summary.has_repeated_trials() && summary.rows.len() <= MAX_ROWS_IN_PANEL;
    let rows_per_panel = if has_single_trials {
        MAX_ROWS_IN_PANEL
    } else {
        1
    };
    let mut is_partial = summary.rows.len() > MAX_PANELS;
    let mut panels = Vec::new();
    for rows in summary.rows.chunks(rows_per_panel).take(MAX_PANELS) {
        let mut curves = Vec::new();
        for row in rows {
            is_partial |= row.trials.len() > MAX_CURVES_IN_PANEL;
            let trials = row.trials.iter().take(MAX_CURVES_IN_PANEL);
            curves.extend(trials.filter_map(|trial| build_curve(summary, row, trial)));
        }
        for curve in &mut curves {
            is_partial |= curve.points.len() > MAX_POINTS_IN_CURVE;
            downsample_points(&mut curve.points);
        }
        panels.push(Panel {
            legend: rows
                .iter()
                .map(|row| build_legend_entry(summary, row))
                .collect(),
            has_single_trials,
            curves,
        });
    }

    let curves = panels.iter().flat_map(|panel| &panel.curves);
    let (times, mut values): (Vec<f64>, Vec<f64>) = curves
        .flat_map(|curve| curve.points.iter().copied())
        .unzip();
    let end_ms = Axis::Time.round_up(times.into_iter().reduce(f64::max)?);
    values.push(summary.metric.target);
    let axis = ValueAxis::from_values(&values);
    for curve in panels.iter_mut().flat_map(|panel| &mut panel.curves) {
        for (x, y) in &mut curve.points {
            *x = to_position(*x / end_ms);
            *y = axis.locate_value(*y);
        }
    }

    let create_tick = |value: f64| Tick {
        y: axis.locate_value(value),
        label: text::format_number(value, LABEL_DIGITS),
    };
    let target = create_tick(summary.metric.target);
    let mut value_ticks: Vec<_> = axis.list_ticks().into_iter().map(create_tick).collect();
    value_ticks.retain(|tick| (tick.y - target.y).abs() > TARGET_LABEL_CLEARANCE);
    let label_widths = value_ticks
        .iter()
        .chain([&target])
        .map(|tick| tick.label.chars().count());
    Some(MetricChart {
        title: summary.label.clone(),
        subtitle: format_subtitle(summary, &axis),
        label_width: label_widths.fold("target".len(), usize::max),
        target,
        value_ticks,
        time_ticks: Axis::Time.format_ticks(end_ms),
        panels,
        is_partial,
    })
}

/// The points are in milliseconds of working time and in the metric's unit.
fn build_curve(summary: &MetricSummary, row: &MetricRow, trial: &Trial) -> Option<Curve> {
    let mut points: Vec<_> = trial
        .iter_metric_samples(summary.check)
        .map(|(working_ms, sample)| (working_ms as f64, sample.measurement.value))
        .filter(|(_, value)| value.is_finite())
        .collect();
    let final_value = trial.get_metric_outcome(summary.check).get_value();
    if let Some(value) = final_value {
        points.push((trial.get_working_ms() as f64, value));
    }
    points.dedup();
    if points.is_empty() {
        return None;
    }
    let outcome = final_value.map_or("no value".to_owned(), |value| summary.format_value(value));
    Some(Curve {
        row: row.row_index,
        label: format!("Trial {}: {outcome}", trial.track.info.trial),
        points,
        has_value: final_value.is_some(),
    })
}

/// Keeps `MAX_POINTS_IN_CURVE` evenly spaced points, the first and the last among them.
fn downsample_points(points: &mut Vec<(f64, f64)>) {
    if points.len() > MAX_POINTS_IN_CURVE {
        *points = (0..MAX_POINTS_IN_CURVE)
            .map(|index| points[index * (points.len() - 1) / (MAX_POINTS_IN_CURVE - 1)])
            .collect();
    }
}

fn build_legend_entry(summary: &MetricSummary, row: &MetricRow) -> LegendEntry {
    let mut text = summary.format_median(row);
    if row.trials.len() > 1 {
        text = format!(
            "median: {text} · {} of {} with a value",
            row.measurements.len(),
            row.trials.len()
        );
    }
    LegendEntry {
        row: row.row_index,
        text,
    }
}

fn format_subtitle(summary: &MetricSummary, axis: &ValueAxis) -> String {
    let direction = match summary.metric.direction {
        Direction::Minimize => "Lower",
        Direction::Maximize => "Higher",
    };
    let scale = if axis.is_logarithmic {
        " The scale is logarithmic."
    } else {
        ""
    };
    format!(
        "Target: {}. {direction} is better.{scale}",
        summary.format_target()
    )
}
