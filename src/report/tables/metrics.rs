//! The values of the metrics, and their comparisons between rows.

use super::table::{NONE, Table};
use crate::report::metrics::{MetricRow, MetricSummary};
use crate::text::format_count;

pub fn build_metric_values(metrics: &[MetricSummary]) -> Table {
    let has_repeated_trials = metrics.iter().any(MetricSummary::has_repeated_trials);
    let mut lines = Vec::new();
    for metric in metrics {
        for row in &metric.rows {
            let mut cells = vec![
                metric.label.clone(),
                row.row.name.clone(),
                metric.format_median(row),
            ];
            if has_repeated_trials {
                cells.extend([metric.format_interval(row), format_value_count(row)]);
            } else {
                cells.push(format_first_value(metric, row));
            }
            cells.push(metric.format_target());
            lines.push(cells);
        }
    }
    let mut note = "A wrong answer has no value.".to_owned();
    let header: &[&str] = if has_repeated_trials {
        note += " It ranks below every value, so it counts against the median. \
                 An interval is unbounded with under six trials, or with too many that have no value.";
        &[
            "Metric",
            "Track",
            "Median",
            "95% interval",
            "With a value",
            "Target",
        ]
    } else {
        &["Metric", "Track", "Value", "First measured", "Target"]
    };
    Table::new("Metric values", &note, header, lines)
}

/// Empty unless some row has repeated trials.
pub fn build_metric_comparisons(metrics: &[MetricSummary]) -> Table {
    let mut lines = Vec::new();
    if metrics.iter().any(MetricSummary::has_repeated_trials) {
        for metric in metrics {
            for comparison in &metric.comparisons {
                lines.push(vec![
                    metric.label.clone(),
                    comparison.track.to_owned(),
                    comparison.baseline.to_owned(),
                    metric.format_difference(comparison),
                    comparison.format_verdict(),
                ]);
            }
        }
    }
    let note = format!(
        "The median difference over all pairs of trials. The 95% intervals allow for {}, \
         and cover every outcome that unscored trials could have had. Equivalent means within the measurement noise.",
        format_count(lines.len(), "comparison")
    );
    let header = ["Metric", "Track", "Against", "Difference", "Verdict"];
    Table::new("Metric comparisons", &note, &header, lines)
}

fn format_value_count(row: &MetricRow) -> String {
    let counts = format!("{} of {}", row.measurements.len(), row.trials.len());
    match row.unscored_count {
        0 => counts,
        unscored_count => format!("{counts}, {unscored_count} not scored"),
    }
}

fn format_first_value(metric: &MetricSummary, row: &MetricRow) -> String {
    let mut samples = row
        .trials
        .iter()
        .flat_map(|trial| trial.iter_metric_samples(metric.check));
    match samples.next() {
        Some((_, sample)) => metric.format_value(sample.measurement.value),
        None => NONE.to_owned(),
    }
}
