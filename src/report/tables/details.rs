//! The tables of differing settings, unchecked results, findings and runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::table::Table;
use crate::events::CheckStatus;
use crate::report::diagnosis::diagnose_track;
use crate::report::differences;
use crate::report::summary::Summary;
use crate::report::trial::get_finding;
use crate::text::{self, format_list};

pub fn build_differences(summary: &Summary) -> Table {
    let aspects = differences::list_aspects(summary)
        .into_iter()
        .filter(|aspect| aspect.is_applicable());
    let (differing, same): (Vec<_>, Vec<_>) =
        aspects.partition(|aspect| aspect.has_difference() || summary.rows.len() == 1);
    let same: Vec<_> = same
        .iter()
        .map(|aspect| {
            format!(
                "{}: {}",
                aspect.name,
                aspect.values[0].trim_end_matches('.')
            )
        })
        .collect();
    let note = if same.is_empty() {
        String::new()
    } else {
        format!("The same for all. {}.", same.join(" · "))
    };
    Table::with_row_columns(
        "What differed",
        &note,
        summary,
        differing
            .into_iter()
            .map(|aspect| (aspect.name, aspect.values))
            .collect(),
    )
}

pub fn build_not_checked(summary: &Summary) -> Table {
    let mut rows_by_reason: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (row, trial) in summary.list_trials() {
        for check in &trial.track.rubric {
            if let (CheckStatus::NotChecked, reason) = get_finding(trial.track, check) {
                let name = if trial.track.results.is_empty() {
                    "Every check".to_owned()
                } else {
                    format!("{} {}", check.id, check.title)
                };
                rows_by_reason
                    .entry((
                        trial.scenario_index,
                        name,
                        text::to_single_line(reason, 200),
                    ))
                    .or_default()
                    .push(&row.name);
            }
        }
    }
    let lines = rows_by_reason
        .into_iter()
        .map(|((scenario, check, reason), rows)| {
            vec![
                check,
                summary.scenarios[scenario].title.clone(),
                format_list(rows),
                reason,
            ]
        });
    let note = "Not checked never counts as passed, and never as the model's failure.";
    Table::new(
        "What was not checked",
        note,
        &["Check", "Scenario", "Tracks", "Reason"],
        lines,
    )
}

/// The findings that recur, most frequent first.
pub fn build_recurring_findings(summary: &Summary) -> Table {
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for (row_index, row) in summary.rows.iter().enumerate() {
        for finding in row
            .members
            .iter()
            .flat_map(|trial| diagnose_track(trial.track))
        {
            *counts
                .entry((row_index, finding.title, finding.category, finding.remedy))
                .or_default() += 1;
        }
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|((row_index, ..), count)| (*row_index, Reverse(*count)));
    let lines = counts
        .into_iter()
        .map(|((row_index, title, category, remedy), count)| {
            let row = &summary.rows[row_index];
            vec![
                title,
                row.name.clone(),
                format!("{count} of {}", row.trial_count),
                category.to_string(),
                remedy,
            ]
        });
    let note = "Counted from the events. A loop bug is fixed in the prompt, goal, rubric or stop rule; \
                a harness bug in the tools, sandbox, timeouts or runtime.";
    Table::new(
        "Diagnosis",
        note,
        &["Finding", "Track", "Trials", "Looks like", "Try"],
        lines,
    )
}

pub fn build_runs(summary: &Summary) -> Table {
    let lines = summary.runs.iter().zip(1..).map(|(run, number)| {
        let sandbox = &run.info.sandbox;
        let limitations = sandbox
            .limitations
            .as_ref()
            .map_or_default(|limitations| format!(": {limitations}"));
        let started = run
            .info
            .started_at
            .strftime("%Y-%m-%d %H:%M UTC")
            .to_string();
        let sandbox = format!("{}{limitations}", sandbox.tier);
        vec![
            format!("{number} · {}", run.info.id),
            started,
            run.info.version.clone(),
            sandbox,
        ]
    });
    let notices: Vec<_> = summary
        .runs
        .iter()
        .flat_map(|run| &run.notices)
        .map(|notice| text::to_single_line(notice, 400))
        .collect();
    Table::new(
        "About this run",
        &notices.join(" · "),
        &["Run", "Started", "twintrack", "Sandbox"],
        lines,
    )
}
