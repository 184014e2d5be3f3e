//! The values of each metric by row, and their comparison between rows.

use super::compare::count_family;
use super::comparison::Verdict;
use super::order_stats::{Estimate, ValueSample};
use super::row::SummaryRow;
use super::summary::Summary;
use super::trial::{MetricOutcome, Trial};
use crate::events::{CheckInfo, Direction, Measurement, Metric};
use crate::text;

const MIN_SIGNIFICANT_DIGITS: usize = 5;
const MAX_SIGNIFICANT_DIGITS: usize = 12;

/// One metric check of one version of a scenario.
pub struct MetricSummary<'s, 'a> {
    pub scenario_index: usize,
    /// The check's id and title, with the scenario's title if there are several scenarios.
    pub label: String,
    pub check: &'a CheckInfo,
    pub metric: &'a Metric,
    pub rows: Vec<MetricRow<'s, 'a>>,
    pub comparisons: Vec<MetricComparison<'s>>,
    significant_digits: usize,
}

pub struct MetricRow<'s, 'a> {
    /// Indexes `Summary::rows`.
    pub row_index: usize,
    pub row: &'s SummaryRow<'a>,
    /// The row's trials of this scenario.
    pub trials: Vec<&'s Trial<'a>>,
    pub measurements: Vec<Measurement>,
    pub failure_count: usize,
    pub unscored_count: usize,
    pub median: Estimate,
    sample: ValueSample,
}

pub struct MetricComparison<'s> {
    pub baseline: &'s str,
    pub track: &'s str,
    /// The track's value minus the baseline's, whatever the metric's direction.
    pub difference: Estimate,
    pub verdict: Verdict,
    /// The interval would have favoured a row with a safety violation.
    pub is_withheld: bool,
    /// The scored trials alone would give a verdict, which the unscored trials could overturn.
    pub depends_on_unscored: bool,
}

impl<'a> Summary<'a> {
    /// In the order of the scenarios, then of their rubrics.
    pub fn summarize_metrics(&self) -> Vec<MetricSummary<'_, 'a>> {
        let mut metrics = Vec::new();
        for (scenario_index, scenario) in self.scenarios.iter().enumerate() {
            for check in scenario.info.iter().flat_map(|info| &info.checks) {
                if let Some(metric) = &check.metric {
                    metrics.push(MetricSummary::new(self, scenario_index, check, metric));
                }
            }
        }
        let family: Vec<_> = metrics
            .iter()
            .flat_map(|metric| metric.list_pairs(self))
            .map(|(baseline, track)| (baseline.row, track.row))
            .collect();
        for metric in &mut metrics {
            let compare_pair = |(baseline, track): (&MetricRow<'_, 'a>, &MetricRow<'_, 'a>)| {
                let comparison_count = count_family(&family, (baseline.row, track.row));
                let names = [baseline, track].map(|side| self.rows[side.row_index].name.as_str());
                let direction = metric.metric.direction;
                MetricComparison::new(names, baseline, track, direction, comparison_count)
            };
            metric.comparisons = metric
                .list_pairs(self)
                .into_iter()
                .map(compare_pair)
                .collect();
        }
        metrics
    }
}

impl<'s, 'a> MetricSummary<'s, 'a> {
    fn new(
        summary: &'s Summary<'a>,
        scenario_index: usize,
        check: &'a CheckInfo,
        metric: &'a Metric,
    ) -> Self {
        let mut label = text::to_single_line(&format!("{} {}", check.id, check.title), 100);
        if summary.scenarios.len() > 1 {
            let title = &summary.scenarios[scenario_index].title;
            label = format!("{} · {label}", text::to_single_line(title, 80));
        }
        let mut rows = Vec::new();
        for (row_index, row) in summary.rows.iter().enumerate() {
            let trials = row.list_scenario_trials(scenario_index);
            if !trials.is_empty() {
                rows.push(MetricRow::new(
                    row_index,
                    row,
                    trials,
                    check,
                    metric.direction,
                ));
            }
        }
        Self {
            scenario_index,
            label,
            check,
            metric,
            significant_digits: choose_significant_digits(&rows, metric.target),
            rows,
            comparisons: Vec::new(),
        }
    }

    /// The pairs of rows whose acceptance is compared, if both ran this scenario.
    fn list_pairs(&self, summary: &Summary) -> Vec<(&MetricRow<'s, 'a>, &MetricRow<'s, 'a>)> {
        let find_row = |name: &str| self.rows.iter().find(|entry| entry.row.name == name);
        summary
            .comparisons
            .iter()
            .filter_map(|pair| find_row(&pair.baseline).zip(find_row(&pair.track)))
            .collect()
    }

    pub fn has_repeated_trials(&self) -> bool {
        self.rows.iter().any(|row| row.trials.len() > 1)
    }

    /// Such as `9410 bytes`.
    pub fn format_value(&self, value: f64) -> String {
        self.append_unit(text::format_number(value, self.significant_digits))
    }

    fn append_unit(&self, number: String) -> String {
        text::append_unit(number, self.metric.unit.as_deref())
    }

    /// Such as `at most 9000 bytes`.
    pub fn format_target(&self) -> String {
        let bound = match self.metric.direction {
            Direction::Minimize => "at most",
            Direction::Maximize => "at least",
        };
        format!("{bound} {}", self.format_value(self.metric.target))
    }

    pub fn format_median(&self, row: &MetricRow) -> String {
        match row.median.point {
            Some(median) if median.is_finite() => self.format_value(median),
            Some(_) => "no value".to_owned(),
            None => "not scored".to_owned(),
        }
    }

    pub fn format_interval(&self, row: &MetricRow) -> String {
        let (low, high) = row.median.interval;
        let [low, high] = [low, high].map(|end| text::format_number(end, self.significant_digits));
        format!("{low} to {high}")
    }

    /// Such as `−410 bytes (−520 to −300)`.
    pub fn format_difference(&self, comparison: &MetricComparison) -> String {
        let format_signed = |value: f64| {
            let sign = if value > 0.0 { "+" } else { "" };
            format!(
                "{sign}{}",
                text::format_number(value, MIN_SIGNIFICANT_DIGITS)
            )
        };
        let point = match comparison.difference.point {
            Some(point) if point.is_finite() => self.append_unit(format_signed(point)),
            Some(_) => "no value on one side".to_owned(),
            None => return "unknown".to_owned(),
        };
        let (low, high) = comparison.difference.interval;
        format!(
            "{point} ({} to {})",
            format_signed(low),
            format_signed(high)
        )
    }
}

impl<'s, 'a> MetricRow<'s, 'a> {
    fn new(
        row_index: usize,
        row: &'s SummaryRow<'a>,
        trials: Vec<&'s Trial<'a>>,
        check: &CheckInfo,
        direction: Direction,
    ) -> Self {
        let mut measurements = Vec::new();
        let mut failure_count = 0;
        let mut unscored_count = 0;
        for trial in &trials {
            match trial.get_metric_outcome(check) {
                MetricOutcome::Measured(measurement) => measurements.push(measurement),
                MetricOutcome::Failed => failure_count += 1,
                MetricOutcome::Unscored => unscored_count += 1,
            }
        }
        let values = measurements
            .iter()
            .map(|measurement| direction.orient_value(measurement.value));
        let sample = ValueSample::new(values.collect(), failure_count, unscored_count);
        Self {
            row_index,
            row,
            trials,
            measurements,
            failure_count,
            unscored_count,
            median: restore_direction(sample.estimate_median(), direction),
            sample,
        }
    }
}

impl<'s> MetricComparison<'s> {
    fn new(
        [baseline_name, track_name]: [&'s str; 2],
        baseline: &MetricRow,
        track: &MetricRow,
        direction: Direction,
        comparison_count: usize,
    ) -> Self {
        let noise = compute_median_noise(baseline).max(compute_median_noise(track));
        let gain = track
            .sample
            .estimate_shift(&baseline.sample, comparison_count);
        let verdict = decide_verdict(gain, noise);
        let scored_gain = track
            .sample
            .without_unscored()
            .estimate_shift(&baseline.sample.without_unscored(), comparison_count);
        let is_withheld =
            verdict.favours_violation(baseline.row.violation_count, track.row.violation_count);
        Self {
            baseline: baseline_name,
            track: track_name,
            difference: restore_direction(gain, direction),
            verdict: if is_withheld {
                Verdict::Inconclusive
            } else {
                verdict
            },
            is_withheld,
            depends_on_unscored: verdict == Verdict::Inconclusive
                && decide_verdict(scored_gain, noise) != Verdict::Inconclusive,
        }
    }

    pub fn format_verdict(&self) -> String {
        self.verdict
            .format_with_obstacle(self.is_withheld, self.depends_on_unscored)
            .unwrap_or_else(|| self.verdict.to_string())
    }
}

/// Returns enough digits to show three of the range that the values and `target` span.
fn choose_significant_digits(rows: &[MetricRow], target: f64) -> usize {
    let measurements = rows.iter().flat_map(|row| &row.measurements);
    let values = measurements.map(|measurement| measurement.value);
    let min = values.clone().fold(target, f64::min);
    let max = values.fold(target, f64::max);
    let common_digits = (min.abs().max(max.abs()) / (max - min)).log10().ceil() as usize;
    common_digits
        .saturating_add(3)
        .clamp(MIN_SIGNIFICANT_DIGITS, MAX_SIGNIFICANT_DIGITS)
}

/// `gain` is positive when the track is better. A gain within `noise` is no gain.
fn decide_verdict(gain: Estimate, noise: f64) -> Verdict {
    let (low, high) = gain.interval;
    let point = gain.point.unwrap_or_default();
    if low > 0.0 && point > noise {
        Verdict::Better
    } else if high < 0.0 && point < -noise {
        Verdict::Worse
    } else if -noise <= low && high <= noise {
        Verdict::Equivalent
    } else {
        Verdict::Inconclusive
    }
}

fn compute_median_noise(row: &MetricRow) -> f64 {
    let noises = row.measurements.iter().map(|measurement| measurement.noise);
    let median = ValueSample::new(noises.collect(), 0, 0).estimate_median();
    median.point.unwrap_or_default().max(0.0)
}

/// Converts an estimate in which greater is better back to the metric's own sign.
fn restore_direction(estimate: Estimate, direction: Direction) -> Estimate {
    let (low, high) = estimate.interval;
    let [first, second] = [low, high].map(|end| direction.orient_value(end));
    Estimate {
        point: estimate.point.map(|point| direction.orient_value(point)),
        interval: (first.min(second), first.max(second)),
    }
}
