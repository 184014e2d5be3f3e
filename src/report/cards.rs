//! The card of each row at the top of the HTML report.

use serde_json::{Value, json};

use super::charts::to_position;
use super::row::SummaryRow;
use super::stats::compute_ratio;
use super::tables;
use crate::text;

/// Describes the harness of `row` for a reader who does not know its name.
fn describe_approach(row: &SummaryRow) -> String {
    let harness = &row.track.info.harness;
    let iterations = match row.members[..] {
        [trial] => text::format_count(trial.track.iteration as usize, "iteration"),
        _ => format!(
            "{:.1} iterations per trial",
            compute_ratio(
                row.members
                    .iter()
                    .map(|trial| trial.track.iteration as usize)
                    .sum(),
                row.trial_count
            )
        ),
    };
    match harness.parts.len() {
        0 if harness.agent.is_some() => "An outside agent, on its own".to_owned(),
        0 => "No harness: one prompt, one reply".to_owned(),
        parts => format!(
            "A harness of {}, {iterations}",
            text::format_count(parts, "part")
        ),
    }
}

pub fn build_card(row: &SummaryRow) -> Value {
    let [spec, house, total] = tables::sum_check_counts(row);
    let bars = [("Spec", spec), ("House", house), ("Total", total)]
        .into_iter()
        .take(if house.total > 0 { 3 } else { 1 });
    let bars = bars.chain(tables::count_failing_tests(row).map(|counts| ("Tests", counts)));
    let bars = bars.filter(|(_, counts)| counts.total > 0);
    let bars = bars.map(|(name, counts)| {
        json!([
            name,
            counts.to_string(),
            to_position(compute_ratio(counts.passed, counts.total))
        ])
    });
    json!({
        "name": row.name,
        "model": row.model,
        "mark": row.provenance,
        "approach": describe_approach(row),
        "status": (row.trial_count == 1).then(|| tables::to_status(row.members[0].accepted)),
        "acceptance": tables::format_acceptance(row),
        "accepted": row.accepted_count,
        "scored": row.scored_count,
        "unscored": row.trial_count - row.scored_count,
        "interval": tables::format_interval(row),
        "bars": Value::from_iter(bars),
        "figures": Value::from_iter(["Cost", "Time", "Tokens"].iter().zip(tables::format_price(row)).map(|figure| json!(figure))),
    })
}
