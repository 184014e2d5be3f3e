//! `report.html`: one file that needs no script and no network. This builds the data for the
//! templates in `assets/report`.

use std::collections::HashSet;

use color_eyre::eyre::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::cards::build_card;
use super::charts::{self, to_position};
use super::evidence::{self, ByteBudget};
use super::metric_chart::build_metric_chart;
use super::row::SummaryRow;
use super::summary::Summary;
use super::tables;
use super::trial::{Trial, get_finding};
use crate::events::{CheckInfo, CheckKind, CheckStatus};
use crate::{assets, text};

const MAX_TRIALS: usize = 400;
const MAX_CARDS: usize = 4;
const MAX_LANES: usize = 12;
const MAX_METRIC_CHARTS: usize = 12;
const MAX_GALLERIES: usize = 12;
const MAX_SYMBOLS_IN_CELL: usize = 5;
/// Shared by the trials that are shown.
const MAX_EVIDENCE_BYTES: usize = 3 << 20;
const MAX_SCREENSHOT_BYTES: usize = 6 << 20;

pub fn render_report(summary: &Summary) -> Result<String> {
    let mut templates = minijinja::Environment::new();
    templates.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()?,
    );
    templates.set_formatter(|output, state, value| {
        if let Some(text) = value.as_str()
            && !value.is_safe()
        {
            let printable = text::to_printable(text).into_owned();
            return minijinja::escape_formatter(output, state, &printable.into());
        }
        minijinja::escape_formatter(output, state, value)
    });
    for name in [
        "page.html",
        "metric.html",
        "parts.html",
        "trial.html",
        "style.css",
    ] {
        templates.add_template(name, assets::get_text(&format!("report/{name}")))?;
    }
    Ok(templates
        .get_template("page.html")?
        .render(Serde(ReportPage::new(summary).build_data()))?)
}

struct ReportPage<'s, 'a> {
    summary: &'s Summary<'a>,
    /// The trials whose evidence is on the page, by `Trial::indices`.
    shown_trials: HashSet<(usize, usize)>,
}

impl<'s, 'a> ReportPage<'s, 'a> {
    fn new(summary: &'s Summary<'a>) -> Self {
        Self {
            summary,
            shown_trials: summary
                .list_failures_first()
                .iter()
                .take(MAX_TRIALS)
                .map(|(_, trial)| trial.indices)
                .collect(),
        }
    }

    fn build_data(&self) -> Value {
        let summary = self.summary;
        let mut trials = summary.list_trials();
        let hidden_count = trials.len() - self.shown_trials.len();
        trials.retain(|(_, trial)| self.shown_trials.contains(&trial.indices));
        // Whole races first, so that a truncated timeline or gallery still shows every track.
        trials.sort_by_key(|(_, trial)| get_race_key(trial));
        let details = trials.iter().map(|(row, trial)| {
            let evidence =
                evidence::build_evidence(trial, ByteBudget(MAX_EVIDENCE_BYTES / trials.len()));
            json!({ "heading": self.build_heading(row, trial), "evidence": evidence })
        });
        let tiers = text::format_list(
            summary
                .runs
                .iter()
                .map(|run| run.info.sandbox.tier.as_str()),
        );
        let conclusion = summary.build_conclusion();
        let metrics = summary.summarize_metrics();
        let metric_charts: Vec<_> = metrics
            .iter()
            .filter_map(build_metric_chart)
            .take(MAX_METRIC_CHARTS)
            .collect();
        json!({
            "claim": conclusion.headline.rsplit_once(": ").unwrap_or((&conclusion.headline, "")),
            "subject": summary.format_subject(),
            "date": summary.runs.first().map(|run| run.info.started_at.strftime("%-d %B %Y").to_string()),
            "size": format_size(summary),
            "sandbox": tiers,
            "conclusion": conclusion,
            "one_race": summary.is_one_race(),
            "rows": Value::from_iter(summary.rows.iter().map(build_card)),
            "cards": summary.rows.len() <= MAX_CARDS,
            "forest": self.build_forest_plot(),
            "matrices": Value::from_iter((0..summary.scenarios.len()).map(|scenario| self.build_matrix(scenario))),
            "charts": charts::build_charts(summary),
            "metric_charts": metric_charts,
            "timeline": self.build_timeline(&trials),
            "screenshots": self.build_galleries(&trials),
            "trials": Value::from_iter(details),
            "hidden_trials": hidden_count,
            "tables": {
                "standings": tables::build_ranking(summary),
                "comparisons": tables::build_comparisons(summary),
                "metric_values": tables::build_metric_values(&metrics),
                "metric_comparisons": tables::build_metric_comparisons(&metrics),
                "ablations": tables::build_ablations(summary),
                "differences": tables::build_differences(summary),
                "outcomes": tables::build_reliability(summary),
                "spending": tables::build_spending(summary),
                "diagnosis": tables::build_recurring_findings(summary),
                "not_checked": tables::build_not_checked(summary),
                "runs": tables::build_runs(summary),
            },
        })
    }

    fn build_heading(&self, row: &SummaryRow, trial: &Trial) -> Value {
        json!({
            "anchor": self.format_anchor(trial),
            "row": self.summary.rows.iter().position(|other| other.name == row.name),
            "label": text::to_single_line(&self.summary.format_trial_label(row, trial), 160),
            "mark": row.provenance,
            "status": tables::to_status(trial.accepted),
            "outcome": trial.describe_outcome(),
            "score": trial.track.get_score().to_string(),
            "cost": trial.usage_totals.format_cost(),
            "time": text::format_duration(trial.track.get_elapsed_ms(trial.run.elapsed_ms)),
        })
    }

    fn format_anchor(&self, trial: &Trial) -> Option<String> {
        self.shown_trials
            .contains(&trial.indices)
            .then(|| format!("trial-{}-{}", trial.indices.0, trial.indices.1))
    }

    fn build_forest_plot(&self) -> Value {
        let locate_difference = |difference: f64| to_position(difference.midpoint(1.0));
        let margin = self.summary.get_margin();
        let bars = self.summary.comparisons.iter().map(|comparison| {
            let [low, high] = [comparison.interval.0, comparison.interval.1].map(locate_difference);
            let point =
                (comparison.scenarios > 0).then(|| locate_difference(comparison.difference));
            json!({ "low": low, "high": high, "point": point, "verdict": comparison.verdict })
        });
        json!({ "bars": Value::from_iter(bars), "margin": [locate_difference(-margin), to_position(margin)] })
    }

    /// A table with a line for each check and a column for each row.
    fn build_matrix(&self, scenario_index: usize) -> Value {
        let (rows, columns): (Vec<_>, Vec<_>) = self
            .summary
            .rows
            .iter()
            .map(|row| row.list_scenario_trials(scenario_index))
            .enumerate()
            .filter(|(_, trials)| !trials.is_empty())
            .unzip();
        let rubric = columns
            .iter()
            .flatten()
            .next()
            .map_or(&[][..], |trial| &trial.track.rubric);
        let checks = rubric.iter().enumerate().map(|(index, check)| {
            let cells =
                Value::from_iter(columns.iter().map(|trials| self.build_cell(trials, check)));
            json!({ "index": index, "info": check, "cells": cells })
        });
        json!({ "title": self.summary.scenarios[scenario_index].title, "rows": rows, "checks": Value::from_iter(checks) })
    }

    fn build_cell(&self, trials: &[&Trial], check: &CheckInfo) -> Value {
        let mut results: Vec<_> = trials
            .iter()
            .map(|trial| (trial, get_finding(trial.track, check)))
            .collect();
        let passed_count = results
            .iter()
            .filter(|(_, (status, _))| *status == CheckStatus::Passed)
            .count();
        if results.len() > MAX_SYMBOLS_IN_CELL {
            results.retain(|(_, (status, _))| *status != CheckStatus::Passed);
        }
        let symbols = results.iter().take(MAX_SYMBOLS_IN_CELL).map(|(trial, (status, detail))| {
            let headline = text::to_single_line(detail.lines().next().unwrap_or_default(), 120);
            json!({ "status": status, "anchor": self.format_anchor(trial), "headline": headline })
        });
        let omitted_count = results.len().saturating_sub(MAX_SYMBOLS_IN_CELL);
        json!({ "passed": passed_count, "trials": trials.len(), "more": omitted_count, "symbols": Value::from_iter(symbols) })
    }

    fn build_timeline(&self, trials: &[(&SummaryRow, &Trial)]) -> Value {
        let started: Vec<_> = trials
            .iter()
            .filter(|(_, trial)| trial.track.started_at.is_some())
            .collect();
        let drawn = &started[..started
            .len()
            .min(MAX_LANES.next_multiple_of(self.summary.rows.len()))];
        let span_ms = drawn
            .iter()
            .map(|(_, trial)| trial.track.get_elapsed_ms(trial.run.elapsed_ms))
            .max()
            .unwrap_or_default();
        let lanes = drawn.iter().map(|(row, trial)| {
            json!([
                self.build_heading(row, trial),
                charts::build_lane(trial, span_ms)
            ])
        });
        json!({ "lanes": Value::from_iter(lanes), "partial": started.len() > drawn.len() })
    }

    /// For each browser check of each race, the tracks' screenshots. Groups with differing results
    /// come first.
    fn build_galleries(&self, trials: &[(&SummaryRow, &Trial)]) -> Value {
        let mut budget = ByteBudget(MAX_SCREENSHOT_BYTES);
        let mut groups = Vec::new();
        for race in
            trials.chunk_by(|(_, first), (_, second)| get_race_key(first) == get_race_key(second))
        {
            for check in race[0]
                .1
                .track
                .rubric
                .iter()
                .filter(|check| check.kind == CheckKind::Browser)
            {
                let mut images = Vec::new();
                for (row, trial) in race {
                    if let Some(result) = trial.track.find_result(&check.id)
                        && let Some(screenshot) = &result.screenshot
                        && let Some(url) = budget.take_screenshot(screenshot)
                    {
                        let finding = text::to_single_line(result.get_headline(), 120);
                        images.push(json!({ "url": url, "heading": self.build_heading(row, trial), "status": result.status, "finding": finding }));
                    }
                }
                if !images.is_empty() {
                    groups.push((check, images));
                }
            }
        }
        groups.truncate(MAX_GALLERIES);
        groups.sort_by_key(|(_, images)| {
            images
                .iter()
                .all(|image| image["status"] == images[0]["status"])
        });
        json!(groups)
    }
}

fn get_race_key(trial: &Trial) -> (usize, u32, usize) {
    (
        trial.indices.0,
        trial.track.info.trial,
        trial.scenario_index,
    )
}

/// Such as `2 tracks, 10 trials each`.
fn format_size(summary: &Summary) -> String {
    let tracks = text::format_count(summary.rows.len(), "track");
    let trial_counts: Vec<_> = summary.rows.iter().map(|row| row.trial_count).collect();
    if summary.is_one_race() {
        return format!("one race of {tracks}");
    }
    match trial_counts[..] {
        [first, _, ..] if trial_counts.iter().all(|count| *count == first) => {
            format!("{tracks}, {first} trials each")
        }
        _ => format!(
            "{tracks}, {} trials in all",
            trial_counts.iter().sum::<usize>()
        ),
    }
}
