//! Each row's acceptance by scenario, pass@k, pass^k and stop reasons.

use std::collections::BTreeSet;

use super::table::{NONE, Table, build_line, format_percent, format_proportion};
use crate::events::CheckKind;
use crate::report::row::SummaryRow;
use crate::report::summary::Summary;

pub fn build_reliability(summary: &Summary) -> Table {
    let iter_trials = || summary.rows.iter().flat_map(|row| &row.members);
    let mut lines = vec![build_line(summary, "Accepted", |row| {
        format_proportion(row.get_proportion())
    })];
    let mut checks = iter_trials().flat_map(|trial| &trial.track.rubric);
    if checks.any(|check| check.kind == CheckKind::Judge) {
        lines.push(build_line(summary, "Accepted without the judge", |row| {
            format_proportion(row.get_proportion_without_judge())
        }));
    }
    if summary.scenarios.len() > 1 {
        for (scenario_index, scenario) in summary.scenarios.iter().enumerate() {
            let name = format!("Accepted on {}", scenario.title);
            lines.push(build_line(summary, &name, |row| {
                format_proportion(
                    row.proportions
                        .get(&scenario_index)
                        .copied()
                        .unwrap_or_default(),
                )
            }));
        }
    }
    let find_max_k = |row: &SummaryRow| {
        row.proportions
            .values()
            .map(|proportion| proportion.scored)
            .min()
    };
    let max_k = summary
        .rows
        .iter()
        .filter_map(find_max_k)
        .max()
        .unwrap_or_default();
    for k in (2..=max_k).filter(|k| [2, 5, 10, max_k].contains(k)) {
        lines.push(build_line(
            summary,
            &format!("pass@{k}: any of {k}"),
            |row| {
                row.compute_reliability(k)
                    .map_or(NONE.to_owned(), |(pass_at_k, _)| format_percent(pass_at_k))
            },
        ));
        lines.push(build_line(
            summary,
            &format!("pass^{k}: all of {k}"),
            |row| {
                row.compute_reliability(k)
                    .map_or(NONE.to_owned(), |(_, pass_all_k)| {
                        format_percent(pass_all_k)
                    })
            },
        ));
    }
    let stops: BTreeSet<_> = iter_trials()
        .map(|trial| (trial.get_stop_reason(), trial.describe_stop()))
        .collect();
    for (_, description) in stops {
        lines.push(build_line(
            summary,
            &format!("Ended: {description}"),
            |row| {
                let trials = row.members.iter();
                match trials
                    .filter(|trial| trial.describe_stop() == description)
                    .count()
                {
                    0 => NONE.to_owned(),
                    trial_count => trial_count.to_string(),
                }
            },
        ));
    }
    lines.push(build_line(summary, "Human turns", |row| {
        row.count_user_turns().to_string()
    }));
    Table::with_row_columns("Outcomes", "", summary, lines)
}
