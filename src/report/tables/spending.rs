//! Each row's cost, tokens and speed.

use super::table::{NONE, Table, build_line, format_percent};
use crate::events::{Usage, UsageTotals};
use crate::report::row::{SummaryRow, divide_usage};
use crate::report::stats::compute_mean;
use crate::report::summary::Summary;
use crate::report::trial::Trial;
use crate::text;

pub fn build_spending(summary: &Summary) -> Table {
    let format_optional = |label: Option<String>| label.unwrap_or(NONE.to_owned());
    let format_cost = |row: &SummaryRow, get_value: fn(&Trial) -> UsageTotals| {
        let totals: UsageTotals = row.members.iter().map(get_value).sum();
        format_optional((totals != UsageTotals::default()).then(|| totals.format_cost()))
    };
    let format_time = |row: &SummaryRow, get_value: fn(&Trial) -> Option<u64>| {
        format_optional(
            compute_mean(row.members.iter().filter_map(get_value)).map(text::format_duration),
        )
    };
    let format_tokens = |row: &SummaryRow, get_value: fn(Usage) -> u64| {
        let totals = row.usage_totals;
        match totals.get_known_usage() {
            Some(usage) if usage.get_total_tokens() > 0 || totals.estimated_tokens == 0 => {
                text::format_tokens(get_value(usage))
            }
            _ => "unknown".to_owned(),
        }
    };
    let mut lines = vec![
        build_line(summary, "Cost, failures and retries included", |row| {
            row.usage_totals.format_cost()
        }),
        build_line(summary, "Cost for each accepted trial", |row| {
            row.compute_usage_per_accepted()
                .map_or("none accepted".to_owned(), UsageTotals::format_cost)
        }),
        build_line(summary, "Final judging, apart", |row| {
            format_cost(row, |trial| trial.track.sum_final_judge_usage())
        }),
        build_line(summary, "Abandoned attempts, apart", |row| {
            format_cost(row, |trial| trial.track.abandoned_usage)
        }),
        build_line(summary, "Input tokens", |row| {
            format_tokens(row, |usage| usage.input)
        }),
        build_line(summary, "Output tokens", |row| {
            format_tokens(row, |usage| usage.output)
        }),
        build_line(summary, "Of which reasoning", |row| {
            format_tokens(row, |usage| usage.reasoning)
        }),
        build_line(summary, "Cache hit rate", |row| {
            format_optional(
                row.usage_totals
                    .get_known_usage()
                    .and_then(Usage::compute_cache_hit_rate)
                    .map(format_percent),
            )
        }),
        build_line(summary, "Working time", |row| {
            text::format_duration(row.compute_mean_working_ms())
        }),
        build_line(summary, "Waiting time", |row| {
            format_time(row, |trial| {
                Some(trial.track.get_waiting_ms(trial.run.elapsed_ms))
            })
        }),
        build_line(summary, "Time to first token", |row| {
            format_time(row, |trial| trial.track.compute_mean_first_token_ms())
        }),
        build_line(summary, "Tokens a second", |row| {
            let speeds = row
                .members
                .iter()
                .filter_map(|trial| trial.track.compute_tokens_per_second(trial.run.elapsed_ms));
            format_optional(
                compute_mean(speeds.map(|speed| speed.round() as u64))
                    .map(|speed| speed.to_string()),
            )
        }),
    ];
    for (is_accepted, name) in [
        (true, "An accepted trial, mean"),
        (false, "Any other trial, mean"),
    ] {
        let mean_line = build_line(summary, name, |row| {
            let iter_trials = || {
                row.members
                    .iter()
                    .filter(|trial| (trial.accepted == Some(true)) == is_accepted)
            };
            let totals = divide_usage(
                iter_trials().map(|trial| trial.usage_totals).sum(),
                iter_trials().count(),
            );
            let time =
                compute_mean(iter_trials().map(Trial::get_working_ms)).map(text::format_duration);
            format_optional(time.map(|time| {
                format!(
                    "{}, {time}, {} tokens",
                    totals.format_cost(),
                    totals.format_tokens()
                )
            }))
        });
        if !summary.is_one_race() {
            lines.push(mean_line);
        }
    }
    lines.retain(|(_, values)| values.iter().any(|value| value != NONE));
    let total: UsageTotals = summary.runs.iter().map(|run| run.sum_usage()).sum();
    let means = if summary.is_one_race() {
        ""
    } else {
        "Costs and tokens are totals, and times are means. "
    };
    let note = format!(
        "{means}Everything together, final judging included: {}.",
        total.format_cost()
    );
    Table::with_row_columns("Cost and speed", &note, summary, lines)
}
