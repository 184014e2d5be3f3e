//! The pieces of a track's history.

use super::check::{CheckResult, Measurement, Score};
use super::conversation::{Content, FinishReason, PromptPart};
use super::event::{Answer, CallRole, Channel, FailureCause, Question, ToolResult};
use super::rank::Rank;
use super::usage::{Rates, Usage, UsageTotals};
use crate::files::Change;
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct TrackStep {
    pub elapsed_ms: u64,
    /// The line of `events.jsonl` where it begins, from 1. Evidence points here.
    pub line: usize,
    pub iteration: u32,
    pub action: StepAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepAction {
    Iteration,
    Prompt {
        is_fresh: bool,
        parts: Vec<PromptPart>,
    },
    /// The start of `Track::calls[index]`. Its output and its tool calls follow.
    Call(usize),
    ModelOutput {
        channel: Channel,
        text: String,
    },
    Retry {
        reason: String,
        attempt: u32,
        max_attempts: u32,
        wait_ms: u64,
    },
    Tool(ToolUse),
    Files {
        written_paths: Vec<String>,
        line_count: usize,
        skipped_blocks: Vec<String>,
    },
    /// The verdict of `Track::checkpoints[index]`.
    Checkpoint(usize),
    Asked(Question),
    Answered {
        answer: Answer,
        is_from_user: bool,
    },
    Hinted(String),
    UserMessage(Vec<Content>),
    Notice(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolUse {
    pub id: String,
    pub name: String,
    pub arguments: serde_json::Value,
    pub result: Option<ToolResult>,
    pub duration_ms: u64,
}

impl ToolUse {
    /// What the call acts on, so that it reads as an action and never as JSON.
    pub fn get_subject(&self) -> &str {
        let named = ["command", "pattern", "path", "name", "question"]
            .iter()
            .find_map(|key| self.arguments[key].as_str());
        named
            .or_else(|| {
                self.arguments
                    .as_object()?
                    .values()
                    .find_map(|value| value.as_str())
            })
            .unwrap_or_default()
    }

    pub fn has_failed(&self) -> bool {
        self.result.as_ref().is_some_and(|result| !result.ok)
    }
}

/// One attempt to call a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallRecord {
    pub id: u64,
    pub role: CallRole,
    pub model: String,
    /// A whole turn of an outside agent. Too little of it is observed for an estimate.
    pub is_agent_turn: bool,
    pub started_at: u64,
    pub first_token_at: Option<u64>,
    /// The time of its latest output; until there is one, of its start.
    pub last_output_at: u64,
    pub finished_at: Option<u64>,
    pub expected: Usage,
    pub rates: Option<Rates>,
    pub streamed_bytes: usize,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub error: Option<String>,
    pub cause: Option<FailureCause>,
    pub finish: FinishReason,
}

impl CallRecord {
    pub fn compute_usage(&self) -> UsageTotals {
        let usage = self.usage.unwrap_or_default();
        let is_refused = self.error.is_some() && self.usage == Some(Usage::default());
        let is_incomplete = !is_refused && (self.usage.is_none() || self.error.is_some());
        let known_usd = self.cost_usd.unwrap_or_default();
        let mut totals = UsageTotals {
            usage,
            known_usd,
            ..UsageTotals::default()
        };
        totals.has_unpriced_calls = !is_refused && self.rates.is_none() && self.cost_usd.is_none();
        if self.is_agent_turn {
            totals.has_uncounted_tokens = true;
            totals.is_streaming = self.finished_at.is_none();
            totals.is_lower_bound = self.error.is_some() && self.cost_usd.is_some();
        } else if is_incomplete {
            let estimate = Usage {
                output: text::estimate_tokens(self.streamed_bytes),
                ..self.expected
            };
            totals.is_streaming = self.finished_at.is_none();
            // A free model costs exactly nothing, however much usage was lost.
            totals.is_lower_bound = !totals.is_streaming && self.rates != Some(Rates::default());
            totals.estimated_tokens = estimate
                .get_total_tokens()
                .saturating_sub(usage.get_total_tokens());
            totals.estimated_usd = self.rates.map_or(0.0, |rates| {
                (rates.compute_cost(estimate) - known_usd).max(0.0)
            });
            if totals.has_unpriced_calls {
                totals.assumed_usd = Rates::ASSUMED
                    .compute_cost(estimate)
                    .max(Rates::ASSUMED.compute_cost(usage));
            }
        } else if totals.has_unpriced_calls {
            totals.assumed_usd = Rates::ASSUMED.compute_cost(usage);
        }
        totals
    }
}

/// The end of one iteration: its checkpoint, and the gate's results.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    pub iteration: u32,
    pub elapsed_ms: u64,
    /// Changes to the starter.
    pub changes: Vec<Change>,
    pub results: Vec<CheckResult>,
    /// `None` while the checks run, and always on a track with no gate.
    pub score: Option<Score>,
    /// Set together with `score`.
    pub rank: Option<Rank>,
    /// The track's spending so far.
    pub usage_totals: UsageTotals,
}

impl Checkpoint {
    /// Returns the highest-ranking of `checkpoints`; the latest of equals.
    pub fn find_best<'a>(checkpoints: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        // Equals are measured against the last real gain, so that steps within the noise cannot add
        // up to a loss.
        let (mut best, mut highest_rank): (_, Option<&Rank>) = (None, None);
        for checkpoint in checkpoints {
            let ordering = match (&checkpoint.rank, highest_rank) {
                (Some(rank), Some(highest)) => rank.compare_within_noise(highest),
                (rank, highest) => rank.is_some().cmp(&highest.is_some()),
            };
            if ordering.is_gt() {
                highest_rank = checkpoint.rank.as_ref();
            }
            if ordering.is_ge() {
                best = Some(checkpoint);
            }
        }
        best
    }

    pub fn is_passing(&self) -> bool {
        self.score.is_some_and(Score::are_all_passed)
    }

    /// Whether both checkpoints were scored, and this one ranks higher.
    pub fn is_better_than(&self, other: &Self) -> bool {
        self.rank
            .as_ref()
            .zip(other.rank.as_ref())
            .is_some_and(|(rank, other_rank)| rank.compare_within_noise(other_rank).is_gt())
    }
}

/// One point of a metric's curve.
#[derive(Clone, Debug, PartialEq)]
pub struct MetricSample {
    pub check_id: String,
    pub elapsed_ms: u64,
    pub iteration: u32,
    pub measurement: Measurement,
}
