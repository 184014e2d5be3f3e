//! The comparisons of acceptance between rows, and of ablations with their whole harness.

use super::table::{NONE, Table};
use crate::report::comparison::{Comparison, Verdict, format_points};
use crate::report::row::SummaryRow;
use crate::report::summary::Summary;
use crate::text::{self, format_count};

pub fn build_comparisons(summary: &Summary) -> Table {
    let mut note = format!(
        "The difference in the share of trials accepted, scenario by scenario. The 95% intervals allow for {}. \
         Equivalent means within {:.0} points.",
        format_count(summary.comparisons.len(), "comparison"),
        summary.get_margin() * 100.0
    );
    if summary
        .rows
        .iter()
        .any(|row| row.scored_count < row.trial_count)
    {
        note += " The intervals also cover every outcome that the unscored trials could have had.";
    }
    let lines = summary.comparisons.iter();
    let lines = lines.map(|comparison| {
        vec![
            comparison.track.clone(),
            comparison.baseline.clone(),
            comparison.format_difference(),
            comparison.format_verdict(),
        ]
    });
    Table::new(
        "Comparisons",
        &note,
        &["Track", "Against", "Difference", "Verdict"],
        lines,
    )
}

pub fn build_ablations(summary: &Summary) -> Table {
    let lines = summary.rows.iter().filter_map(|without| {
        let (with, part) = without.find_ablation_base(&summary.rows)?;
        let comparison = summary.find_comparison(&with.name, &without.name)?;
        let (low, high) = comparison.interval;
        let gain = Comparison {
            difference: -comparison.difference,
            interval: (-high, -low),
            ..comparison.clone()
        };
        let checks = with
            .compute_quality()
            .zip(without.compute_quality())
            .map(|(with, without)| format_points(with - without) + " points");
        let [cost_with, cost_without] = [with, without].map(SummaryRow::compute_usage_per_trial);
        let cost = match cost_with.get_cost_usd().zip(cost_without.get_cost_usd()) {
            Some((with, without)) if !cost_with.is_lower_bound && !cost_without.is_lower_bound => {
                format_signed(with < without, text::format_dollars((with - without).abs()))
            }
            _ => "unknown".to_owned(),
        };
        let [time_with, time_without] = [with, without].map(SummaryRow::compute_mean_working_ms);
        let time = format_signed(
            time_with < time_without,
            text::format_duration(time_with.abs_diff(time_without)),
        );
        let verdict = match comparison.verdict {
            Verdict::Worse => "helps",
            Verdict::Better => "hurts",
            Verdict::Equivalent => "makes no difference",
            Verdict::Inconclusive => "inconclusive",
        };
        let checks = checks.unwrap_or(NONE.to_owned());
        Some(vec![
            part.to_string(),
            with.name.clone(),
            gain.format_difference(),
            checks,
            cost,
            time,
            verdict.to_owned(),
        ])
    });
    let note =
        "The whole harness, minus the harness without that part. Cost and time are for one trial.";
    let header = [
        "Part",
        "Of",
        "Accepted",
        "Spec checks",
        "Cost",
        "Time",
        "Verdict",
    ];
    Table::new("What each part buys and costs", note, &header, lines)
}

fn format_signed(is_negative: bool, magnitude: String) -> String {
    format!("{}{magnitude}", if is_negative { "−" } else { "+" })
}
