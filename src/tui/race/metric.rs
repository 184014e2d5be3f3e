//! One track's values of one metric, and their summary in a pane.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::track_status::has_score;
use crate::events::{CheckInfo, Direction, Metric, Scope, Track};
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span};

const SIGNIFICANT_DIGITS: usize = 6;

pub struct MetricSeries<'a> {
    pub check: &'a CheckInfo,
    pub metric: &'a Metric,
    /// The working time in milliseconds and the value of each measurement.
    pub points: Vec<(f64, f64)>,
    /// `None` if the latest solution could not be measured.
    pub current: Option<f64>,
}

impl<'a> MetricSeries<'a> {
    /// Lists the rubric's metrics, then the harness's.
    pub fn list_for_track(track: &'a Track) -> Vec<Self> {
        let checks = track.rubric.iter().chain(&track.info.harness.checks);
        checks.filter_map(|check| Self::new(track, check)).collect()
    }

    /// Finds the metric that views with space for one value show: the first visible spec metric.
    pub fn find_primary(track: &'a Track) -> Option<Self> {
        let checks = track
            .rubric
            .iter()
            .filter(|check| check.scope == Scope::Spec && check.metric.is_some());
        Self::new(track, checks.min_by_key(|check| check.holdout)?)
    }

    /// Returns `None` unless `check` is a metric.
    pub fn new(track: &'a Track, check: &'a CheckInfo) -> Option<Self> {
        let metric = check.metric.as_ref()?;
        let samples = track
            .metric_samples
            .iter()
            .filter(|sample| sample.check_id == check.id);
        // The final scoring measures the delivered files after the track's clock has stopped.
        let stopped_at = track.stopped_at.unwrap_or(u64::MAX);
        let points: Vec<_> = samples
            .map(|sample| {
                let working_ms = track.get_working_ms_until(sample.elapsed_ms.min(stopped_at));
                (working_ms as f64, sample.measurement.value)
            })
            .collect();
        let current = if has_score(track) && !has_latest_run_failed(track, check) {
            points.last().map(|(_, value)| *value)
        } else {
            None
        };
        Some(Self {
            check,
            metric,
            points,
            current,
        })
    }

    pub fn find_best(&self) -> Option<f64> {
        let values = self.points.iter().map(|(_, value)| *value);
        values.reduce(match self.metric.direction {
            Direction::Minimize => f64::min,
            Direction::Maximize => f64::max,
        })
    }

    /// Renders two rows: the current value with the target, and the best value with the curve.
    pub fn render_summary(&self, width: u16, curve_style: Style) -> [Line<'static>; 2] {
        let is_reached = self.current.map(|value| self.metric.is_reached_by(value));
        let (symbol, style) = match is_reached {
            Some(_) => theme::get_acceptance_indicator(is_reached),
            None => ("·", theme::DIM),
        };
        let value = match self.current {
            Some(value) => format_with_unit(self.metric, value),
            None => "no value".to_owned(),
        };
        let mut value_line = Line::from(vec![
            create_span(format!("{symbol} "), style.bold()),
            create_span(value, theme::BOLD),
            create_span(format!("  {}", format_target(self.metric)), theme::PLAIN),
        ]);
        let name = format!("  {} {}", self.check.id, self.check.title);
        let name = create_span(format!("  {}", text::to_single_line(&name, 80)), theme::DIM);
        if value_line.width() + name.width() <= width.into() {
            value_line.push_span(name);
        }
        let mut history_line = self.render_history(width.saturating_sub(2), curve_style);
        history_line.spans.insert(0, Span::raw("  "));
        [value_line, history_line]
    }

    /// Renders the best value, and a sparkline of as many of the latest values as fit in `width`.
    pub fn render_history(&self, width: u16, curve_style: Style) -> Line<'static> {
        let Some(best) = self.find_best() else {
            let note = if self.check.holdout {
                "held out until the end"
            } else {
                ""
            };
            return create_span(note, theme::DIM).into();
        };
        let mut line = Line::from(format!("best {}", format_value(best)));
        if self.points.len() > 1 {
            let max_point_count = usize::from(width).saturating_sub(line.width() + 2);
            let points = &self.points[self.points.len().saturating_sub(max_point_count)..];
            let (min, max) =
                compute_bounds(points.iter().map(|(_, value)| *value), self.metric.target);
            let curve: String = points
                .iter()
                .map(|(_, value)| widgets::get_level_symbol((value - min) / (max - min)))
                .collect();
            line.push_span(create_span(format!("  {curve}"), curve_style));
        }
        line
    }
}

/// Whether `check` produced no value in a gate or final scoring that is newer than its last sample.
fn has_latest_run_failed(track: &Track, check: &CheckInfo) -> bool {
    if let Some(result) = track.find_result(&check.id) {
        return result.measurement.is_none();
    }
    let last_sample = track
        .metric_samples
        .iter()
        .rfind(|sample| sample.check_id == check.id);
    let last_iteration = last_sample.map_or(0, |sample| sample.iteration);
    track
        .checkpoints
        .iter()
        .filter(|checkpoint| checkpoint.iteration >= last_iteration)
        .flat_map(|checkpoint| &checkpoint.results)
        .any(|result| result.id == check.id && result.measurement.is_none())
}

/// Returns the minimum and maximum of `values` and `target`, widened if they are equal.
pub fn compute_bounds(values: impl Iterator<Item = f64>, target: f64) -> (f64, f64) {
    let (min, max) = values.fold((target, target), |(min, max), value| {
        (min.min(value), max.max(value))
    });
    if min == max {
        (min - 1.0, max + 1.0)
    } else {
        (min, max)
    }
}

pub fn format_value(value: f64) -> String {
    text::format_number(value, SIGNIFICANT_DIGITS)
}

/// Formats `value` in ASCII, with fewer digits or an exponent if it would exceed `max_length`.
pub fn format_short_value(value: f64, max_length: usize) -> String {
    let decimal_forms = (2..=SIGNIFICANT_DIGITS)
        .rev()
        .map(|digit_count| text::format_number(value, digit_count).replace('−', "-"));
    let exponent_forms = (1..=3)
        .rev()
        .map(|precision| format!("{value:.precision$e}"));
    decimal_forms
        .chain(exponent_forms)
        .find(|form| form.len() <= max_length)
        .unwrap_or_else(|| format!("{value:.0e}"))
}

/// Such as `9410 bytes`.
pub fn format_with_unit(metric: &Metric, value: f64) -> String {
    text::append_unit(format_value(value), metric.unit.as_deref())
}

/// Such as `target ≤ 9000`.
pub fn format_target(metric: &Metric) -> String {
    let relation = match metric.direction {
        Direction::Minimize => "≤",
        Direction::Maximize => "≥",
    };
    format!("target {relation} {}", format_value(metric.target))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_value_drops_digits_before_using_exponent() {
        let values = [9410.0, 48.93333, -0.123456, 12_345_678.0];
        assert_eq!(
            values.map(|value| format_short_value(value, 6)),
            ["9410", "48.933", "-0.123", "1.23e7"]
        );
    }
}
