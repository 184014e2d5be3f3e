//! The caveats about where a report's trials came from, and what they lack.

use std::collections::{BTreeSet, HashMap};

use super::row::SummaryRow;
use super::summary::Summary;
use super::trial::Trial;
use crate::events::{
    CheckStatus, NotCheckedReason, ReplySource, ScenarioInfo, StopReason, UsageTotals,
};
use crate::text::{self, format_count, format_list};

impl Summary<'_> {
    /// Names the rows that are not unassisted, live attempts at an unseen task.
    pub(super) fn list_provenance_caveats(&self) -> Vec<String> {
        let has_source = |source| move |trial: &Trial| trial.track.info.source == source;
        let has_agent = |trial: &Trial| trial.track.info.harness.agent.is_some();
        let is_tuned = |trial: &Trial| {
            trial
                .track
                .info
                .harness
                .tuned_on
                .contains(&trial.track.info.scenario)
        };
        let mut caveats = self.describe_matching_rows(&[
            (&has_source(ReplySource::Scripted), "Scripted replies, not a model's, with illustrative costs"),
            (&has_source(ReplySource::Recorded), "Recorded replies, not a live model"),
            (&|trial| trial.track.is_hinted, "Hinted by the user, and so kept apart from untouched trials"),
            (&|trial| trial.track.info.forked_from.is_some(), "Forked from another track's work, and so not a fresh trial"),
            (&is_tuned, "Tuned on this scenario's held-out checks, which inflates its score"),
            (&has_agent, "An outside agent brings a harness of its own, and what it does not report is unknown"),
        ]);
        caveats.extend(self.describe_version_differences());
        let has_mixed_limits = |row: &&SummaryRow| {
            let mut first_by_scenario = HashMap::new();
            row.members.iter().any(|trial| {
                let conditions = (trial.track.info.limits, &trial.track.info.judge);
                *first_by_scenario
                    .entry(trial.scenario_index)
                    .or_insert(conditions)
                    != conditions
            })
        };
        let mixed_names = format_list(
            self.rows
                .iter()
                .filter(has_mixed_limits)
                .map(|row| row.name.as_str()),
        );
        if !mixed_names.is_empty() {
            caveats.push(format!(
                "Trials with differing limits or judges are pooled: {mixed_names}."
            ));
        }
        if self.duplicate_count > 0 {
            caveats.push(format!(
                "Ignored {}.",
                format_count(self.duplicate_count, "duplicate run")
            ));
        }
        caveats
    }

    fn describe_version_differences(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        for (index, scenario) in self.scenarios.iter().enumerate() {
            let Some(first) = self.scenarios[..index]
                .iter()
                .find(|other| other.name == scenario.name)
            else {
                continue;
            };
            let paths = first
                .info
                .zip(scenario.info)
                .map_or_default(|(first, later)| list_changed_files(first, later));
            let files = if paths.is_empty() {
                paths
            } else {
                format!("; version {:.8} differs in {paths}", scenario.version)
            };
            caveats.push(format!(
                "The runs used differing versions of {}, which are never pooled{files}.",
                scenario.name
            ));
        }
        let prompts_versions: BTreeSet<_> = self
            .rows
            .iter()
            .map(|row| &row.track.prompts_version)
            .collect();
        if prompts_versions.len() > 1 {
            caveats.push(
                "The trials ran with differing versions of twintrack's built-in prompts, which are never pooled."
                    .to_owned(),
            );
        }
        caveats
    }

    /// Names the errors, unchecked results and unknown costs.
    pub(super) fn list_missing_data_caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        let iter_trials = || self.rows.iter().flat_map(|row| &row.members);
        let has_error = |trial: &Trial| trial.get_stop_reason() == StopReason::Error;
        let reasons = format_list(
            iter_trials()
                .filter(|trial| has_error(trial))
                .map(|trial| trial.track.stop_message.as_str()),
        );
        if !reasons.is_empty() {
            let rows = self
                .rows
                .iter()
                .filter(|row| row.members.iter().any(has_error));
            let count = format_count(
                iter_trials().filter(|trial| has_error(trial)).count(),
                "trial",
            );
            let names = format_list(rows.map(|row| row.name.as_str()));
            caveats.push(format!(
                "{count} of {names} ended in an error, left out of the verdict: {reasons}"
            ));
        }
        let unchecked = iter_trials()
            .filter(|trial| trial.track.delivered_iteration.is_some())
            .flat_map(|trial| &trial.track.results);
        let unchecked = unchecked.filter(|result| {
            result.status == CheckStatus::NotChecked
                && result.not_checked_reason != Some(NotCheckedReason::NotApplicable)
        });
        let reason = unchecked
            .clone()
            .next()
            .map_or_default(|result| text::to_single_line(result.get_headline(), 100));
        let unchecked = format_list(unchecked.map(|result| result.id.as_str()));
        if !unchecked.is_empty() {
            caveats.push(format!(
                "Not checked, and so neither passed nor failed: check {unchecked} ({reason})."
            ));
        }
        let unscored_count = iter_trials()
            .filter(|trial| {
                trial.accepted.is_none() && trial.get_stop_reason() != StopReason::Error
            })
            .count();
        if unscored_count > 0 {
            caveats.push(format!(
                "Left out of the verdict: {} without a full score.",
                format_count(unscored_count, "trial")
            ));
        }
        let judging: UsageTotals = iter_trials()
            .map(|trial| trial.track.sum_final_judge_usage())
            .sum();
        if judging.known_usd > 0.0 {
            caveats.push(format!(
                "Final judging cost another {}, charged to no track.",
                judging.format_cost()
            ));
        }
        caveats.extend(self.describe_matching_rows(&[
            (
                &|trial| trial.usage_totals.has_unpriced_calls,
                "No price is known, so the cost is unknown rather than zero",
            ),
            (
                &|trial| {
                    trial.usage_totals.is_lower_bound && !trial.usage_totals.has_unpriced_calls
                },
                "Some usage was lost, so the cost is a lower bound",
            ),
        ]));
        caveats
    }

    /// Returns a sentence for each of `remarks` whose predicate holds for some trial, naming the
    /// rows.
    fn describe_matching_rows(&self, remarks: &[(&TrialPredicate, &str)]) -> Vec<String> {
        let build_sentence = |(predicate, remark): &(&TrialPredicate, &str)| {
            let rows = self
                .rows
                .iter()
                .filter(|row| row.members.iter().any(predicate));
            let names = format_list(rows.map(|row| row.name.as_str()));
            (!names.is_empty()).then(|| format!("{remark}: {names}."))
        };
        remarks.iter().filter_map(build_sentence).collect()
    }
}

type TrialPredicate = dyn Fn(&Trial) -> bool;

/// Empty if either log has no `file_versions`.
fn list_changed_files(first: &ScenarioInfo, later: &ScenarioInfo) -> String {
    let (first, later) = (&first.file_versions, &later.file_versions);
    if first.is_empty() || later.is_empty() {
        return String::new();
    }
    format_list(
        first
            .keys()
            .chain(later.keys())
            .filter(|path| first.get(*path) != later.get(*path))
            .map(String::as_str),
    )
}
