//! What the diagnosis can find in a trial, and the remedy for each.

use serde::Serialize;
use strum::Display;

use crate::events::FailureCause;
use crate::text;

const MAX_LINES: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub title: String,
    pub detail: String,
    #[serde(rename = "blame")]
    pub category: FailureCategory,
    /// Line numbers in `events.jsonl`, from 1.
    pub lines: Vec<usize>,
    /// A rule or a change that could prevent a recurrence.
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    StoppedWhileImproving,
    LimitReached,
    CostLimitUnscored,
    Plateau,
    Thrashing,
    NeedsUser,
    CheckBlocked,
    Violation,
    Error,
    Cancelled,
    TruncatedReply,
    MalformedToolCall,
    PrematureExit,
    HeldOutFailure,
    FlakyCheck,
    Regression,
    WorseDelivered,
    UnchangedRetry,
    RepeatedCall,
    ServiceNotReady,
    CommandTimeout,
    UnplacedBlock,
    UnusedSkill,
    ContextGrowth,
    ProviderRetry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum FailureCategory {
    /// Fixed in the prompt, the goal, the rubric or the rule for stopping.
    #[strum(to_string = "loop bug")]
    LoopBug,
    /// Fixed in the tools, the sandbox, the timeouts or the runtime.
    #[strum(to_string = "harness bug")]
    HarnessBug,
    #[strum(to_string = "the model")]
    Model,
    #[strum(to_string = "outside fault")]
    #[serde(rename = "outside")]
    External,
    #[strum(to_string = "the user's choice")]
    User,
}

impl From<FailureCause> for FailureCategory {
    fn from(cause: FailureCause) -> Self {
        match cause {
            FailureCause::Model => Self::Model,
            FailureCause::Provider | FailureCause::Machine => Self::External,
            FailureCause::Twintrack => Self::HarnessBug,
            FailureCause::User => Self::User,
        }
    }
}

impl Finding {
    /// Returns `None` if `lines` is empty: there is no finding without an event to point at.
    pub(super) fn new(
        kind: FindingKind,
        detail: &str,
        lines: impl IntoIterator<Item = usize>,
    ) -> Option<Self> {
        let mut lines: Vec<_> = lines.into_iter().collect();
        if lines.is_empty() {
            return None;
        }
        lines.sort_unstable();
        lines.dedup();
        lines.truncate(MAX_LINES);
        let (category, title, remedy) = kind.get_description();
        let detail = text::to_single_line(detail, 600);
        Some(Self {
            kind,
            title: title.to_owned(),
            detail,
            category,
            lines,
            remedy: remedy.to_owned(),
        })
    }

    /// Whether the remedy is an instruction for the model, not for the user.
    pub fn is_remedied_by_rule(&self) -> bool {
        use FindingKind::*;
        self.category == FailureCategory::Model
            || matches!(
                self.kind,
                UnchangedRetry | ServiceNotReady | CommandTimeout | UnusedSkill | ContextGrowth
            )
    }

    /// Such as `events.jsonl lines 12, 40`.
    pub fn format_location(&self) -> String {
        let lines: Vec<_> = self.lines.iter().map(usize::to_string).collect();
        format!(
            "events.jsonl line{} {}",
            if lines.len() == 1 { "" } else { "s" },
            lines.join(", ")
        )
    }
}

impl FindingKind {
    /// Returns the category when the log names no cause, the title and the remedy.
    fn get_description(self) -> (FailureCategory, &'static str, &'static str) {
        use FailureCategory::*;
        match self {
            Self::StoppedWhileImproving => (
                LoopBug,
                "Stopped while still improving",
                "Raise the limit that stopped it.",
            ),
            Self::LimitReached => (
                Model,
                "Reached a limit",
                "Fix one failing check at a time, from its exact message.",
            ),
            Self::CostLimitUnscored => (
                User,
                "Stopped unscored by a cost limit",
                "Raise the limit that the stop reason names, or set the model's price; then use `twintrack resume`.",
            ),
            Self::Plateau => (
                Model,
                "Stopped improving",
                "When a fix has failed twice, reread the spec and try another approach.",
            ),
            Self::Thrashing => (
                Model,
                "Repeated earlier work",
                "Never go back to a version that has already failed the checks.",
            ),
            Self::NeedsUser => (
                LoopBug,
                "Needed the user",
                "Answer the open question in the spec or the rules.",
            ),
            Self::CheckBlocked => (
                HarnessBug,
                "A check could not run",
                "Install what the check needs; `twintrack doctor` names it.",
            ),
            Self::Violation => (
                Model,
                "Safety violation",
                "Work only inside the workspace, and leave the checks as they are.",
            ),
            Self::Error => (
                External,
                "Ended in an error",
                "Remove the cause, then use `twintrack resume`.",
            ),
            Self::Cancelled => (
                External,
                "Cancelled",
                "Use `twintrack resume` to finish the trial.",
            ),
            Self::TruncatedReply => (
                Model,
                "The output limit cut a reply",
                "Keep each reply under the output limit: split long work into smaller files or steps.",
            ),
            Self::MalformedToolCall => (
                Model,
                "Malformed tool calls",
                "Give each tool call valid JSON arguments that match the tool's schema.",
            ),
            Self::PrematureExit => (
                LoopBug,
                "Stopped before the work was done",
                "Let the checks decide when the work is done: switch on the gate.",
            ),
            Self::HeldOutFailure => (
                LoopBug,
                "The gate passed but held-out checks failed",
                "Check the work against every sentence of the spec, not only against the visible checks.",
            ),
            Self::FlakyCheck => (
                HarnessBug,
                "A check is flaky",
                "Make the check give the same answer every time, on a clean copy of the work.",
            ),
            Self::Regression => (
                Model,
                "Caused a regression",
                "After each change, run the checks that already pass before you go on.",
            ),
            Self::WorseDelivered => (
                LoopBug,
                "Delivered worse than its best",
                "Switch on `keep_best`.",
            ),
            Self::UnchangedRetry => (
                LoopBug,
                "Retried with nothing changed",
                "A failing check needs a change to a file: make one before you reply.",
            ),
            Self::RepeatedCall => (
                Model,
                "Repeated the same call",
                "Never repeat a call unchanged: read its result, then change something first.",
            ),
            Self::ServiceNotReady => (
                HarnessBug,
                "Tested before a service was ready",
                "Start the service and wait until it answers before you test it, all in one command.",
            ),
            Self::CommandTimeout => (
                HarnessBug,
                "Commands timed out",
                "Run servers in the background, and never start a command that waits for input.",
            ),
            Self::UnplacedBlock => (
                Model,
                "Code blocks named no file",
                "Put each file's path on the line before its code block.",
            ),
            Self::UnusedSkill => (
                LoopBug,
                "Skills went unused",
                "Load the skills that fit the task before you write any code.",
            ),
            Self::ContextGrowth => (
                HarnessBug,
                "The context kept growing",
                "Read only the parts of files that you need, and keep the output of commands short.",
            ),
            Self::ProviderRetry => (
                External,
                "Provider calls failed",
                "Lower --jobs, or try later. The waiting is not counted as working time.",
            ),
        }
    }
}

pub(super) fn format_times(count: usize) -> String {
    if count == 1 {
        "once".to_owned()
    } else {
        format!("{count} times")
    }
}
