//! The state of one track, and the queries on it.

use std::collections::BTreeMap;

use super::check::{CheckInfo, CheckKind, CheckResult, CheckStatus, Scope, Score};
use super::conversation::{Conversation, FinishReason, PromptPart};
use super::event::{Channel, FailureCause, Phase, Question, StopReason};
use super::part::Part;
use super::plan::{ReplySource, TrackInfo};
use super::rank::Rank;
use super::step::{CallRecord, Checkpoint, MetricSample, StepAction, ToolUse, TrackStep};
use super::usage::UsageTotals;
use super::waits::WaitIntervals;
use crate::files::Change;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Track {
    pub info: TrackInfo,
    /// The scenario's rubric.
    pub rubric: Vec<CheckInfo>,
    pub started_at: Option<u64>,
    pub stopped_at: Option<u64>,
    pub finished_at: Option<u64>,
    pub phase: Phase,
    pub iteration: u32,
    pub steps: Vec<TrackStep>,
    pub calls: Vec<CallRecord>,
    pub checkpoints: Vec<Checkpoint>,
    pub memory: String,
    /// The question that waits for the user.
    pub question: Option<Question>,
    pub user_turn_count: u32,
    /// The user added text to its context.
    pub is_hinted: bool,
    pub stop: Option<StopReason>,
    pub stop_message: String,
    /// What is responsible for a stop that is a failure.
    pub cause: Option<FailureCause>,
    pub delivered_iteration: Option<u32>,
    /// The final scoring.
    pub results: Vec<CheckResult>,
    /// The lines of `events.jsonl` where it stopped, and where each check was scored.
    pub stop_line: Option<usize>,
    pub result_lines: BTreeMap<String, usize>,
    /// What earlier, interrupted attempts at this trial spent.
    pub abandoned_usage: UsageTotals,
    /// The latest conversation with its model.
    pub conversation: Conversation,
    /// The names of the skills that the latest conversation offers.
    pub offered_skills: Vec<String>,
    /// Every value of every metric, in order.
    pub metric_samples: Vec<MetricSample>,
    /// The output of `--diagnose`.
    pub diagnoses: Vec<String>,
    /// The built-in prompts that it ran with. Tracks of different versions are never pooled.
    pub prompts_version: String,
    pub(super) waits: WaitIntervals,
}

impl Track {
    pub fn new(info: TrackInfo, rubric: Vec<CheckInfo>) -> Self {
        Self {
            info,
            rubric,
            ..Self::default()
        }
    }

    /// The first prompt that the model answered. One that it refused for offering tools does not
    /// count.
    pub fn get_opening_prompt(&self) -> &[PromptPart] {
        let unanswered = self.steps.iter().take_while(|step| {
            !matches!(
                step.action,
                StepAction::ModelOutput { .. } | StepAction::Tool(_) | StepAction::Checkpoint(_)
            )
        });
        let openings = unanswered.filter_map(|step| match &step.action {
            StepAction::Prompt {
                is_fresh: true,
                parts,
            } => Some(parts.as_slice()),
            _ => None,
        });
        openings.last().unwrap_or_default()
    }

    /// The prompt that began its latest conversation, with its line in the log.
    pub fn find_latest_opening(&self) -> Option<(usize, &[PromptPart])> {
        self.steps.iter().rev().find_map(|step| match &step.action {
            StepAction::Prompt {
                is_fresh: true,
                parts,
            } => Some((step.line, parts.as_slice())),
            _ => None,
        })
    }

    pub fn iter_tool_uses(&self) -> impl DoubleEndedIterator<Item = (&TrackStep, &ToolUse)> {
        self.steps.iter().filter_map(|step| match &step.action {
            StepAction::Tool(tool) => Some((step, tool)),
            _ => None,
        })
    }

    /// A gate's score in words. It leaves out held-out checks, and says so, since the final score
    /// has them.
    pub fn format_gate_score(&self, score: Score) -> String {
        format!(
            "gate: {}{score}",
            if self.rubric.iter().any(|check| check.holdout) {
                "visible "
            } else {
                ""
            }
        )
    }

    /// Returns the indices of the checkpoints that each rank above all before them.
    pub fn find_new_bests(&self) -> Vec<usize> {
        let mut indices: Vec<usize> = Vec::new();
        for (index, checkpoint) in self.checkpoints.iter().enumerate() {
            if checkpoint.rank.is_some()
                && indices
                    .last()
                    .is_none_or(|best| checkpoint.is_better_than(&self.checkpoints[*best]))
            {
                indices.push(index);
            }
        }
        indices
    }

    /// The highest-ranking checkpoint; the latest of equals.
    pub fn find_best_checkpoint(&self) -> Option<&Checkpoint> {
        Checkpoint::find_best(self.checkpoints.iter())
    }

    /// Returns the text of the last reply in `iteration`.
    pub fn get_last_reply(&self, iteration: u32) -> String {
        let steps = self
            .steps
            .iter()
            .rev()
            .skip_while(|step| step.iteration > iteration);
        let steps = steps.take_while(|step| {
            step.iteration == iteration && !matches!(step.action, StepAction::Call(_))
        });
        let mut pieces: Vec<_> = steps
            .filter_map(|step| match &step.action {
                StepAction::ModelOutput {
                    channel: Channel::Text,
                    text,
                } => Some(text.as_str()),
                _ => None,
            })
            .collect();
        pieces.reverse();
        pieces.concat()
    }

    /// Returns why the model's last reply ended.
    pub fn get_last_finish(&self) -> FinishReason {
        self.iter_worker_calls()
            .last()
            .map_or_default(|call| call.finish)
    }

    /// Returns the best value so far of the metric `check`.
    pub fn find_best_value(&self, check: &CheckInfo) -> Option<f64> {
        let direction = check.metric.as_ref()?.direction;
        let samples = self
            .metric_samples
            .iter()
            .filter(|sample| sample.check_id == check.id);
        let values = samples.map(|sample| sample.measurement.value);
        values.max_by(|first, second| {
            direction
                .orient_value(*first)
                .total_cmp(&direction.orient_value(*second))
        })
    }

    /// What it delivered, as changes to the starter; until then, its latest checkpoint.
    pub fn get_changes(&self) -> &[Change] {
        let delivered = self.checkpoints.iter().rfind(|checkpoint| {
            self.delivered_iteration
                .is_none_or(|number| checkpoint.iteration == number)
        });
        delivered.map_or(&[], |checkpoint| &checkpoint.changes)
    }

    pub fn find_result(&self, id: &str) -> Option<&CheckResult> {
        self.results.iter().find(|result| result.id == id)
    }

    /// Each check with its newest result: the final one, or else the latest gate's.
    pub fn get_latest_results(&self) -> impl Iterator<Item = (&CheckInfo, Option<&CheckResult>)> {
        let checkpoints = self.checkpoints.iter().rev().filter(|checkpoint| {
            self.delivered_iteration
                .is_none_or(|number| checkpoint.iteration == number)
        });
        let newest_first = self
            .results
            .iter()
            .chain(checkpoints.flat_map(|checkpoint| &checkpoint.results));
        let checks = self.rubric.iter().chain(&self.info.harness.checks);
        checks.map(move |check| {
            (
                check,
                newest_first.clone().find(|result| result.id == check.id),
            )
        })
    }

    /// The score so far, out of the whole rubric.
    pub fn get_latest_score(&self) -> Score {
        let rubric = self.get_latest_results().take(self.rubric.len());
        Score::from_statuses(
            rubric.map(|(check, result)| (check, result.map(|result| result.status))),
        )
    }

    /// What is failing now: spec checks first, and among them the visible ones.
    pub fn list_failing_checks(&self) -> Vec<&CheckInfo> {
        let failed = self.get_latest_results().filter(|(_, result)| {
            result.is_some_and(|result| result.status == CheckStatus::Failed)
        });
        let mut checks: Vec<_> = failed.map(|(check, _)| check).collect();
        checks.sort_by_key(|check| (check.scope == Scope::House, check.holdout));
        checks
    }

    /// The final score.
    pub fn get_score(&self) -> Score {
        Score::from_results(&self.rubric, &self.results)
    }

    /// `None` when nothing failed but something was not checked.
    pub fn is_accepted(&self) -> Option<bool> {
        self.decide_acceptance(self.get_score())
    }

    pub fn is_accepted_without_judge(&self) -> Option<bool> {
        self.decide_acceptance(Score::from_results(
            self.rubric
                .iter()
                .filter(|check| check.kind != CheckKind::Judge),
            &self.results,
        ))
    }

    fn decide_acceptance(&self, score: Score) -> Option<bool> {
        match self.stop? {
            StopReason::Violation => Some(false),
            stop if stop.is_scored() && score.spec.total > 0 => score.spec.get_verdict(),
            _ => None,
        }
    }

    /// A check of the scenario's, or of the harness's own.
    pub fn find_check(&self, id: &str) -> Option<&CheckInfo> {
        self.rubric
            .iter()
            .chain(&self.info.harness.checks)
            .find(|check| check.id == id)
    }

    /// Whether its harness can start a second iteration.
    pub fn is_looping(&self) -> bool {
        [Part::Gate, Part::Manual, Part::Progress]
            .iter()
            .any(|part| self.info.harness.parts.contains(part))
    }

    pub fn describe_outcome(&self) -> &'static str {
        match self.is_accepted() {
            Some(true) => "accepted",
            Some(false) => "not accepted",
            None => "not scored",
        }
    }

    /// Whether the model will be called again, so that a hint could reach it.
    pub fn can_receive_hints(&self) -> bool {
        let parts = &self.info.harness.parts;
        self.started_at.is_some()
            && self.stop.is_none()
            && (parts.contains(&Part::Tools) && self.info.harness.agent.is_none()
                || parts.contains(&Part::Gate))
    }

    /// The rank of its final results.
    pub fn get_rank(&self) -> Rank {
        let checks = self
            .rubric
            .iter()
            .map(|check| (check, self.find_result(&check.id)));
        Rank::from_final_results(self.is_accepted() == Some(true), checks)
    }

    /// The rank of its newest results, for a race that is still running.
    pub fn get_current_rank(&self) -> Rank {
        Rank::from_final_results(
            self.is_accepted() == Some(true),
            self.get_latest_results().take(self.rubric.len()),
        )
    }

    /// Why it must not be pooled with untouched live trials, in a word.
    pub fn get_provenance(&self) -> Option<&'static str> {
        match self.info.source {
            ReplySource::Recorded => Some("recorded"),
            ReplySource::Scripted => Some("scripted"),
            ReplySource::Live if self.info.forked_from.is_some() => Some("forked"),
            ReplySource::Live => self.is_hinted.then_some("hinted"),
        }
    }
}
