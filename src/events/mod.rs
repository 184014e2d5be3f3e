//! What happened in a run: the events, their log, and the state that is reduced from them.
//!
//! The engine, the live screen, a replay and every report use the same reducer, so they cannot
//! disagree.

mod blob;
mod check;
mod command;
mod conversation;
mod event;
pub mod log;
mod migration;
mod part;
mod plan;
mod rank;
mod reducer;
mod repeats;
mod run;
mod step;
mod track;
mod track_usage;
mod usage;
mod waits;

pub use blob::{Blob, Image, LoggedChange};
pub use check::{
    CheckCounts, CheckInfo, CheckKind, CheckResult, CheckStatus, Direction, Measurement, Metric,
    NotCheckedReason, Scope, Score, TestCounts,
};
pub use command::{EngineCommand, Fork};
pub use conversation::{
    Content, Conversation, FinishReason, Message, PromptPart, PromptSection, Reply, ToolCall,
    ToolOutput,
};
pub use event::{
    Answer, CallRole, Channel, Event, EventRecord, FailureCause, Phase, Question, QuestionTopic,
    StopReason, ToolResult, Vote,
};
pub use part::Part;
pub use plan::{
    Ablation, FORMAT, HarnessInfo, Limits, ModelSettings, ReplySource, RunInfo, SandboxInfo,
    ScenarioInfo, TrackInfo,
};
pub use rank::{Rank, ScopeRank, are_metrics_counted};
pub use repeats::count_repeats;
pub use run::Run;
pub use step::{CallRecord, Checkpoint, MetricSample, StepAction, ToolUse, TrackStep};
pub use track::Track;
pub use usage::{Rates, Usage, UsageTotals};
