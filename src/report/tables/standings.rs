//! The standings: each row's acceptance, checks and cost.

use super::table::{NONE, Table, format_percent, format_proportion};
use crate::events::{CheckCounts, CheckStatus};
use crate::report::progress::Progress;
use crate::report::row::SummaryRow;
use crate::report::summary::Summary;
use crate::report::trial::Trial;
use crate::text;

fn format_name_with_provenance(row: &SummaryRow) -> String {
    match row
        .provenance
        .filter(|provenance| !row.name.contains(provenance))
    {
        Some(provenance) => format!("{} ({provenance})", row.name),
        None => row.name.clone(),
    }
}

/// Spec checks, house checks and their total, added up over the trials that have results.
pub fn sum_check_counts(row: &SummaryRow) -> [CheckCounts; 3] {
    let scores = row
        .members
        .iter()
        .filter(|trial| !trial.track.results.is_empty())
        .map(|trial| trial.track.get_score());
    let (spec, house) = scores.fold(Default::default(), |(spec, house), score| {
        (add_counts(spec, score.spec), add_counts(house, score.house))
    });
    [spec, house, add_counts(spec, house)]
}

/// The tests inside the spec's suites, added up over the scored trials; `None` if all of them pass.
pub fn count_failing_tests(row: &SummaryRow) -> Option<CheckCounts> {
    let scored = row.members.iter().filter(|trial| trial.accepted.is_some());
    let counts = scored.map(|trial| Progress::from_track(trial.track).count_tests());
    let counts = counts
        .map(|tests| CheckCounts {
            passed: tests.passed,
            failed: 0,
            total: tests.total,
        })
        .reduce(add_counts)?;
    (counts.passed < counts.total).then_some(counts)
}

fn add_counts(first: CheckCounts, second: CheckCounts) -> CheckCounts {
    CheckCounts {
        passed: first.passed.saturating_add(second.passed),
        failed: first.failed + second.failed,
        total: first.total.saturating_add(second.total),
    }
}

fn format_counts(counts: CheckCounts) -> String {
    if counts.total == 0 {
        NONE.to_owned()
    } else {
        counts.to_string()
    }
}

pub fn to_status(accepted: Option<bool>) -> CheckStatus {
    match accepted {
        Some(true) => CheckStatus::Passed,
        Some(false) => CheckStatus::Failed,
        None => CheckStatus::NotChecked,
    }
}

pub fn format_acceptance(row: &SummaryRow) -> String {
    match (&row.members[..], row.trial_count - row.scored_count) {
        ([trial], _) => format!(
            "{} {}",
            to_status(trial.accepted).get_symbol(),
            trial.describe_outcome()
        ),
        (_, 0) => format_proportion(row.get_proportion()),
        (_, unscored) => format!(
            "{} of {}, {unscored} not scored",
            row.accepted_count, row.trial_count
        ),
    }
}

pub fn format_interval(row: &SummaryRow) -> String {
    row.interval.map_or(NONE.to_owned(), |(low, high)| {
        format!("{} to {}", format_percent(low), format_percent(high))
    })
}

/// The cost, time and tokens of one trial.
pub fn format_price(row: &SummaryRow) -> [String; 3] {
    let totals = row.compute_usage_per_trial();
    [
        totals.format_cost(),
        text::format_duration(row.compute_mean_working_ms()),
        totals.format_tokens(),
    ]
}

pub fn build_ranking(summary: &Summary) -> Table {
    let is_one_race = summary.is_one_race();
    let mut rows = summary.rank_rows();
    rows.extend(summary.rows.iter().filter(|row| row.scored_count == 0));
    let lines = rows.into_iter().map(|row| {
        let mut checks = sum_check_counts(row).map(format_counts);
        let detail = match row.members[..] {
            [
                Trial {
                    accepted: Some(_),
                    track,
                    ..
                },
            ] => Progress::from_track(track).describe_detail(),
            _ => count_failing_tests(row).map(|counts| format!("{counts} tests")),
        };
        if let Some(detail) = detail {
            checks[0] += &format!(" ({detail})");
        }
        let context = if is_one_race {
            row.members[0].describe_stop().to_owned()
        } else {
            format_interval(row)
        };
        let price = format_price(row);
        [
            &[
                format_name_with_provenance(row),
                row.model.clone(),
                format_acceptance(row),
                context,
            ][..],
            &checks,
            &price,
        ]
        .concat()
    });
    let context = if is_one_race {
        "How it ended"
    } else {
        "95% interval"
    };
    let mut note =
        "Accepted means that every spec check passed. Spec checks follow from the task that all tracks were given."
            .to_owned();
    if summary
        .rows
        .iter()
        .any(|row| row.track.get_score().house.total > 0)
    {
        note +=
            " House checks are rules that only the harness states, and never decide acceptance.";
    }
    if !is_one_race {
        note += " Cost, time and tokens are means for one trial, failed trials included.";
    }
    let header = [
        "Track", "Model", "Accepted", context, "Spec", "House", "Total", "Cost", "Time", "Tokens",
    ];
    Table::new("Standings", &note, &header, lines)
}
