//! A row of a report: the pooled trials of one track.

use std::collections::BTreeMap;

use super::stats::{Proportion, compute_mean, compute_ratio};
use super::trial::Trial;
use crate::events::{Part, StopReason, Track, Usage, UsageTotals};

/// Trials that may be pooled: one harness, model, settings, provenance and version of the prompts,
/// on one version of each scenario.
#[derive(Clone, Debug)]
pub struct SummaryRow<'a> {
    /// Unique in the summary.
    pub name: String,
    pub model: String,
    pub provenance: Option<&'static str>,
    pub trial_count: usize,
    pub accepted_count: usize,
    /// Trials that were accepted or rejected. The others are unscored.
    pub scored_count: usize,
    pub interval: Option<(f64, f64)>,
    /// Over all its trials, failed ones too.
    pub usage_totals: UsageTotals,
    pub violation_count: usize,
    /// The track of the first trial, whose configuration all `members` share.
    pub track: &'a Track,
    pub members: Vec<Trial<'a>>,
    /// By index in `Summary::scenarios`.
    pub proportions: BTreeMap<usize, Proportion>,
    pub(super) version_index: usize,
}

impl<'a> SummaryRow<'a> {
    pub(super) fn new(members: Vec<Trial<'a>>, version_index: usize) -> Self {
        let track = members[0].track;
        let mut proportions: BTreeMap<usize, Proportion> = BTreeMap::new();
        for trial in &members {
            proportions
                .entry(trial.scenario_index)
                .or_default()
                .add_outcome(trial.accepted);
        }
        let proportion = Proportion::from_outcomes(members.iter().map(|trial| trial.accepted));
        Self {
            name: track.info.name.clone(),
            model: track.info.model.clone(),
            provenance: track.get_provenance(),
            trial_count: members.len(),
            accepted_count: proportion.accepted,
            scored_count: proportion.scored,
            interval: proportion.compute_interval(),
            usage_totals: members.iter().map(|trial| trial.usage_totals).sum(),
            violation_count: members
                .iter()
                .filter(|trial| trial.get_stop_reason() == StopReason::Violation)
                .count(),
            version_index,
            track,
            proportions,
            members,
        }
    }

    /// If this row is an ablation: the row of its whole harness among `rows`, and the part that is
    /// off.
    pub(super) fn find_ablation_base<'r>(&self, rows: &'r [Self]) -> Option<(&'r Self, Part)> {
        let ablation = self.track.info.ablation.as_ref()?;
        let is_comparable = |other: &Self| {
            other.model == self.model
                && other.provenance == self.provenance
                && other.version_index == self.version_index
                && other.track.prompts_version == self.track.prompts_version
        };
        // In format 1, `base_track` lacks the `@MODEL` that names end in when a run has several
        // models.
        let is_base = |other: &Self| {
            let suffix = other.track.info.name.strip_prefix(&ablation.base_track);
            suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('@'))
        };
        let base = rows
            .iter()
            .find(|other| is_comparable(other) && is_base(other))?;
        Some((base, ablation.part))
    }

    pub(super) fn list_scenario_trials(&self, scenario_index: usize) -> Vec<&Trial<'a>> {
        self.members
            .iter()
            .filter(|trial| trial.scenario_index == scenario_index)
            .collect()
    }

    pub fn format_brief(&self) -> String {
        let unscored = match self.trial_count - self.scored_count {
            0 => String::new(),
            unscored_count => format!(" · {unscored_count} unscored"),
        };
        let cost = self.usage_totals.format_cost();
        format!(
            "{}: {} of {} accepted{unscored} · cost {cost}",
            self.name, self.accepted_count, self.scored_count
        )
    }

    pub fn get_proportion(&self) -> Proportion {
        Proportion {
            accepted: self.accepted_count,
            scored: self.scored_count,
        }
    }

    pub(super) fn has_scenario_of(&self, other: &SummaryRow) -> bool {
        self.proportions
            .keys()
            .any(|scenario_index| other.proportions.contains_key(scenario_index))
    }

    /// Like `proportions`, as if every unscored trial had the outcome `is_accepted`.
    pub(super) fn impute_proportions(&self, is_accepted: bool) -> BTreeMap<usize, Proportion> {
        let mut proportions = self.proportions.clone();
        for trial in self.members.iter().filter(|trial| trial.accepted.is_none()) {
            proportions
                .entry(trial.scenario_index)
                .or_default()
                .add_outcome(Some(is_accepted));
        }
        proportions
    }

    pub fn get_proportion_without_judge(&self) -> Proportion {
        Proportion::from_outcomes(
            self.members
                .iter()
                .map(|trial| trial.track.is_accepted_without_judge()),
        )
    }

    /// The mean share of spec checks passed, over scored trials.
    pub fn compute_quality(&self) -> Option<f64> {
        let scored = self.members.iter().filter(|trial| trial.accepted.is_some());
        let total: f64 = scored
            .map(|trial| trial.track.get_score().spec)
            .map(|counts| compute_ratio(counts.passed, counts.total))
            .sum();
        (self.scored_count > 0).then(|| total / self.scored_count as f64)
    }

    /// pass@k and pass^k, averaged over its scenarios; `None` when one has fewer than `k` scored
    /// trials.
    pub fn compute_reliability(&self, k: usize) -> Option<(f64, f64)> {
        let average = |compute_probability: fn(Proportion, usize) -> Option<f64>| {
            let probabilities = self
                .proportions
                .values()
                .map(|proportion| compute_probability(*proportion, k));
            Some(probabilities.sum::<Option<f64>>()? / self.proportions.len() as f64)
        };
        average(Proportion::compute_pass_at_k).zip(average(Proportion::compute_pass_all_k))
    }

    pub fn count_outcomes(&self) -> BTreeMap<StopReason, usize> {
        let mut outcomes = BTreeMap::new();
        for trial in &self.members {
            *outcomes.entry(trial.get_stop_reason()).or_default() += 1;
        }
        outcomes
    }

    pub fn compute_usage_per_trial(&self) -> UsageTotals {
        divide_usage(self.usage_totals, self.trial_count)
    }

    /// The total usage divided by `accepted_count`; `None` if that is 0.
    pub fn compute_usage_per_accepted(&self) -> Option<UsageTotals> {
        (self.accepted_count > 0).then(|| divide_usage(self.usage_totals, self.accepted_count))
    }

    pub fn compute_mean_working_ms(&self) -> u64 {
        compute_mean(self.members.iter().map(Trial::get_working_ms)).unwrap_or_default()
    }

    pub fn count_user_turns(&self) -> u64 {
        self.members
            .iter()
            .map(|trial| u64::from(trial.track.user_turn_count))
            .sum()
    }

    /// Whether the track has an outside agent, or any part other than `manual`.
    pub(super) fn is_harnessed(&self) -> bool {
        let harness = &self.track.info.harness;
        harness.agent.is_some() || harness.parts.iter().any(|part| *part != Part::Manual)
    }
}

/// Divides `totals` by `trial_count`. Of the token counts, only input and output are kept.
pub(super) fn divide_usage(totals: UsageTotals, trial_count: usize) -> UsageTotals {
    let divisor = trial_count.max(1) as u64;
    UsageTotals {
        usage: Usage {
            input: totals.usage.input / divisor,
            output: totals.usage.output / divisor,
            ..Usage::default()
        },
        known_usd: totals.known_usd / divisor as f64,
        estimated_usd: totals.estimated_usd / divisor as f64,
        estimated_tokens: totals.estimated_tokens / divisor,
        ..totals
    }
}
