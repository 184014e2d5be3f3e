//! Events, the only way out of the engine.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::Display;

use super::blob::{Blob, Image, LoggedChange};
use super::check::{CheckResult, Measurement, Score};
use super::conversation::{Content, FinishReason, PromptPart};
use super::plan::{RunInfo, TrackInfo};
use super::usage::{Rates, Usage};

/// One line of `events.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventRecord {
    /// Milliseconds since the run started.
    #[serde(rename = "at")]
    pub elapsed_ms: u64,
    /// Tracks are numbered from 0 in the order of their `track_planned` events.
    #[serde(rename = "track", skip_serializing_if = "Option::is_none")]
    pub track_index: Option<usize>,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    RunStarted(Box<RunInfo>),
    TrackPlanned(Box<TrackInfo>),
    /// How the untouched starter does on a scenario's visible mechanical checks.
    StarterScored {
        scenario: String,
        results: Vec<CheckResult>,
        #[serde(rename = "proves_nothing")]
        is_already_passing: bool,
    },
    /// The spec checks that a scenario's own solution fails. No track can be expected to pass them.
    ReferenceFailed {
        scenario: String,
        check_ids: Vec<String>,
    },
    Paused(bool),
    /// The rest of the log is in `format`, and tracks that start from here on use the prompts
    /// `prompts_version`.
    RunResumed {
        format: u32,
        #[serde(default)]
        prompts_version: String,
    },
    /// A run was resumed in another sandbox tier than it started in.
    SandboxChanged {
        tier: String,
    },
    Voted(Vote),
    RunFinished {
        interrupted: bool,
    },
    /// Something that the audience should know, about a track or the whole run.
    Notice(String),

    /// A track that starts a second time, on `resume`, starts from nothing.
    TrackStarted,
    IterationStarted(u32),
    Phase(Phase),
    /// What is added to the conversation; `fresh` when it begins a new one.
    Prompt {
        #[serde(rename = "fresh")]
        is_fresh: bool,
        parts: Vec<PromptPart>,
        /// The names of the skills that it offers.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        skills: Vec<String>,
    },
    /// A message from the user that the model gets verbatim.
    UserMessage(Vec<Content>),

    /// One attempt to call a model. `expected` and `rates` give the estimate that stands until
    /// usage arrives.
    CallStarted {
        call: u64,
        role: CallRole,
        model: String,
        expected: Usage,
        rates: Option<Rates>,
    },
    Delta {
        call: u64,
        channel: Channel,
        text: String,
    },
    /// What an outside agent says that its turn has cost so far.
    Charged {
        call: u64,
        cost_usd: f64,
    },
    /// `usage` is `None` if it was lost. `error` is set when the attempt gave no answer; what it
    /// did report then is a lower bound, unless the request was refused outright and so has zero
    /// usage.
    CallFinished {
        call: u64,
        usage: Option<Usage>,
        cost_usd: Option<f64>,
        error: Option<String>,
        /// The cause of `error`; `None` for a cancelled call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<FailureCause>,
        #[serde(default)]
        finish: FinishReason,
        /// The reply in the provider's own JSON, which the next request sends back.
        #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
        native_items: Arc<[serde_json::Value]>,
    },
    Retry {
        reason: String,
        attempt: u32,
        #[serde(rename = "of")]
        max_attempts: u32,
        wait_ms: u64,
    },

    /// The last `duration_ms` were spent waiting for other tracks' checks, and are not the track's
    /// working time.
    Queued {
        duration_ms: u64,
    },
    ToolStarted {
        id: String,
        name: String,
        arguments: serde_json::Value,
    },
    ToolFinished {
        id: String,
        result: ToolResult,
    },
    /// Files taken from a reply's code blocks, and the blocks that could not be placed.
    #[serde(rename = "files_placed")]
    FilesWritten {
        #[serde(rename = "placed")]
        written_paths: Vec<String>,
        #[serde(rename = "lines")]
        line_count: usize,
        #[serde(rename = "unplaced")]
        skipped_blocks: Vec<String>,
    },

    /// The workspace at the end of this iteration, as changes to the starter.
    Checkpoint(Vec<LoggedChange>),
    /// A value of a metric, from the gate, `run_checks` or the final scoring.
    Measured {
        check_id: String,
        measurement: Measurement,
    },
    Checked(CheckResult),
    GateFinished(Score),
    /// The whole of LIVING_MEMORY.md.
    Memory(String),
    Asked(Question),
    Answered {
        answer: Answer,
        #[serde(rename = "by_person")]
        is_from_user: bool,
    },
    /// A hint that the user sent without being asked. The model sees it in the next prompt, if
    /// there is one.
    Hinted(String),

    /// The work is over and the clock stops. `delivered` is the iteration whose checkpoint gets
    /// scored.
    Stopped {
        stop: StopReason,
        reason: String,
        delivered: Option<u32>,
        /// `None` if nothing failed, and in format 1.
        #[serde(default)]
        cause: Option<FailureCause>,
    },
    /// A result of the final scoring. On `resume` it replaces an earlier one.
    Scored(CheckResult),
    /// A model's reading of the trial, from `--diagnose`.
    Diagnosed {
        model: String,
        text: String,
    },
    TrackFinished,
}

impl Event {
    /// Returns the file contents and images that this event holds.
    pub(super) fn collect_blobs(&mut self) -> Vec<&mut Blob> {
        let images: Vec<&mut Image> = match self {
            Self::Checkpoint(changes) => {
                return changes
                    .iter_mut()
                    .flat_map(LoggedChange::iter_blobs)
                    .collect();
            }
            Self::StarterScored { results, .. } => results
                .iter_mut()
                .flat_map(|result| &mut result.screenshot)
                .collect(),
            Self::Checked(result) | Self::Scored(result) => result.screenshot.iter_mut().collect(),
            Self::Prompt { parts, .. } => {
                parts.iter_mut().flat_map(|part| &mut part.images).collect()
            }
            Self::ToolFinished { result, .. } => result.images.iter_mut().collect(),
            Self::UserMessage(blocks) => {
                let images = blocks.iter_mut().filter_map(|block| match block {
                    Content::Image(image) => Some(image),
                    Content::Text(_) => None,
                });
                images.collect()
            }
            _ => return Vec::new(),
        };
        images.into_iter().map(|image| &mut image.0).collect()
    }
}

/// The user's choice among the tracks' replies in one iteration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    pub iteration: u32,
    /// Track indices.
    pub candidates: Vec<usize>,
    /// Several winners are a tie; none means that every reply is bad.
    pub winners: Vec<usize>,
    /// The models' names were hidden.
    pub is_blind: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub ok: bool,
    /// A few words for the screen, such as `+6 −2`.
    pub summary: String,
    /// What the model reads.
    pub output: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The workspace differs from what it was before the call.
    #[serde(default)]
    pub changed_files: bool,
    #[serde(default)]
    pub timed_out: bool,
}

/// Who or what is responsible for a failure. Only the model's failures are scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureCause {
    Model,
    Provider,
    Machine,
    Twintrack,
    /// A cancellation, or a limit that is not the track's own.
    User,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    #[default]
    Context,
    Act,
    Check,
    Remember,
    Score,
}

/// The role in which a model is called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallRole {
    #[default]
    Worker,
    /// Judging inside the loop, which the track pays for.
    Judge,
    /// Final judging, which is shown apart.
    FinalJudge,
    /// Reading a finished trial, which is shown with the final judging.
    Diagnosis,
}

impl CallRole {
    pub fn is_charged_to_track(self) -> bool {
        match self {
            Self::Worker | Self::Judge => true,
            Self::FinalJudge | Self::Diagnosis => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Text,
    Reasoning,
    /// The content of a file that a tool call is writing.
    Code,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StopReason {
    /// The model stopped, and there was no gate to ask.
    Finished,
    Passed,
    MaxIterations,
    Plateau,
    Budget,
    Thrashing,
    NeedsHuman,
    /// A check cannot run.
    Blocked,
    Violation,
    Error,
    Cancelled,
}

impl StopReason {
    /// An external failure or an interruption says nothing about the model, so its work is not
    /// scored.
    pub fn is_scored(self) -> bool {
        !matches!(self, Self::Error | Self::Cancelled)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub topic: QuestionTopic,
    pub text: String,
    pub findings: Vec<String>,
    pub recommendation: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum QuestionTopic {
    #[strum(to_string = "The model asks")]
    Question,
    #[strum(to_string = "Approval needed")]
    Approval,
    #[strum(to_string = "Stuck on a plateau")]
    Plateau,
    #[strum(to_string = "You are the loop")]
    FollowUp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Hint(String),
    Approve,
    Refuse,
    Stop,
}
