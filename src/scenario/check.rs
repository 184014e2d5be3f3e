//! A `[[check]]` table: its keys as written, and the typed [`Check`] that they become.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::Duration;

use color_eyre::eyre::{OptionExt, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::browser::{BrowserCheck, BrowserStep, PageAudit, PagePath};
use super::check_kinds::{
    JudgeCheck, JudgeSubject, Language, MetricCheck, ShellCommand, StructureCheck, TrajectoryCheck,
};
use super::patterns::{ArgumentSchema, CallPattern, Globs, TextPattern};
use crate::events::{CheckInfo, CheckKind, Direction, Metric, Scope};
use crate::toml_file;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, JsonSchema)]
#[schemars(inline, with = "CheckEntry")]
pub struct Check {
    pub id: String,
    pub title: String,
    pub scope: Scope,
    pub holdout: bool,
    pub timeout: Option<Duration>,
    pub tuned_on: Option<String>,
    pub definition: CheckDefinition,
}

/// To add a kind, add its name to [`CheckKind`] and follow the compiler to this file and to
/// `checks/grader.rs`.
#[derive(Clone, Debug)]
pub enum CheckDefinition {
    Command(ShellCommand),
    Tests(ShellCommand),
    Metric(MetricCheck),
    Browser(BrowserCheck),
    Structure(Box<StructureCheck>),
    Trajectory(TrajectoryCheck),
    Judge(JudgeCheck),
}

impl Check {
    pub fn get_kind(&self) -> CheckKind {
        match self.definition {
            CheckDefinition::Command(_) => CheckKind::Command,
            CheckDefinition::Tests(_) => CheckKind::Tests,
            CheckDefinition::Metric(_) => CheckKind::Metric,
            CheckDefinition::Browser(_) => CheckKind::Browser,
            CheckDefinition::Structure(_) => CheckKind::Structure,
            CheckDefinition::Trajectory(_) => CheckKind::Trajectory,
            CheckDefinition::Judge(_) => CheckKind::Judge,
        }
    }

    pub fn get_command(&self) -> Option<&ShellCommand> {
        match &self.definition {
            CheckDefinition::Command(command)
            | CheckDefinition::Tests(command)
            | CheckDefinition::Metric(MetricCheck { command, .. }) => Some(command),
            CheckDefinition::Browser(_)
            | CheckDefinition::Structure(_)
            | CheckDefinition::Trajectory(_)
            | CheckDefinition::Judge(_) => None,
        }
    }

    /// Returns `run`, which is empty for a kind without a command.
    pub fn get_shell_line(&self) -> &str {
        self.get_command().map_or("", |command| &command.run)
    }

    pub fn get_required_programs(&self) -> &[String] {
        self.get_command().map_or(&[], |command| &command.needs)
    }

    pub fn get_judge(&self) -> Option<&JudgeCheck> {
        match &self.definition {
            CheckDefinition::Judge(judge) => Some(judge),
            _ => None,
        }
    }

    pub fn get_metric(&self) -> Option<&Metric> {
        match &self.definition {
            CheckDefinition::Metric(definition) => Some(&definition.metric),
            _ => None,
        }
    }

    pub fn get_timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub fn to_info(&self) -> CheckInfo {
        CheckInfo {
            id: self.id.clone(),
            title: self.title.clone(),
            kind: self.get_kind(),
            scope: self.scope,
            holdout: self.holdout,
            metric: self.get_metric().cloned(),
        }
    }

    pub fn reads_trajectory(&self) -> bool {
        match self.get_judge() {
            Some(judge) => judge.subject == JudgeSubject::Trajectory,
            None => self.get_kind() == CheckKind::Trajectory,
        }
    }

    pub fn runs_in_sandbox(&self) -> bool {
        self.get_command().is_some() || self.needs_server()
    }

    pub fn needs_server(&self) -> bool {
        self.get_kind() == CheckKind::Browser
            || self.get_command().is_some_and(|command| command.serve)
    }

    pub fn is_regression(&self) -> bool {
        self.get_command().is_some_and(|command| command.regression)
    }

    /// Whether a word of `run` is one of `programs`.
    pub fn runs_program(&self, programs: &[&str]) -> bool {
        self.get_shell_line()
            .split(|character: char| character.is_whitespace() || ";&|()'\"".contains(character))
            .any(|word| programs.contains(&word))
    }

    /// Whether the graders' test files replace the workspace's, as in a scenario that `new --from`
    /// makes.
    pub fn is_frozen(&self) -> bool {
        self.runs_program(&["twintrack-freeze"])
    }

    pub fn reads_graders_files(&self) -> bool {
        let line = self.get_shell_line();
        line.contains("CHECKS") || line.contains("HOLDOUT")
    }
}

// One flat table, because serde buffers an internally tagged enum and loses the line of each key.
/// One check. Most keys belong to one kind, which their descriptions name first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Check")]
struct CheckEntry {
    id: String,
    title: String,
    kind: CheckKind,
    /// Default: spec. Checks on the trajectory are always house.
    scope: Option<Scope>,
    /// Scored once at the end and never fed back.
    #[serde(default)]
    holdout: bool,
    /// Default: 2 minutes.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// In a harness: the scenario whose held-out failure led to this check.
    tuned_on: Option<String>,

    /// command, tests, metric: a shell line, run in a copy of the workspace.
    #[serde(default)]
    run: String,
    /// command, tests, metric: programs that it requires; without one, its result is `not_checked`.
    #[serde(default)]
    needs: Vec<String>,
    /// command, tests, metric: start the scenario's application first; its address is `$URL`.
    #[serde(default)]
    serve: bool,
    /// command, tests, metric: it may listen on `$PORT` itself, such as for a mock of an external
    /// service.
    #[serde(default)]
    listen: bool,
    /// command, tests: requires only what the reference solution passes, since the task makes some
    /// old tests obsolete.
    #[serde(default)]
    regression: bool,

    /// metric: whether a lower or a higher value is better.
    direction: Option<Direction>,
    /// metric: the check passes on reaching this value.
    target: Option<f64>,
    /// metric: shown after each value, such as "bytes".
    unit: Option<String>,
    /// metric: the number of runs, of which the median counts. Default: 5 if two runs print
    /// different values.
    repeats: Option<usize>,

    /// browser: the path to open. Default: `/`.
    page: Option<PagePath>,
    /// browser: the viewport width in pixels. Default: 375 with the gate `overflow` or `touch`,
    /// otherwise 1280.
    width: Option<u32>,
    /// browser: actions and expectations, in order.
    #[serde(default)]
    steps: Vec<BrowserStep>,
    /// browser: the audits to run.
    #[serde(rename = "gates", default)]
    audits: Vec<PageAudit>,

    /// judge: a question to which yes is a pass.
    #[serde(default)]
    question: String,
    /// judge: the evidence that it reads.
    #[serde(rename = "about", default)]
    subject: JudgeSubject,
    /// judge: the majority of this many verdicts decides. An odd number; default 1.
    votes: Option<usize>,
    /// judge, structure: the files to read. Default: all.
    #[serde(default)]
    files: Globs,

    /// structure: the language of `require` and `forbid`.
    language: Option<Language>,
    /// structure: ast-grep patterns that must each occur.
    #[serde(default)]
    require: Vec<String>,
    /// structure: ast-grep patterns that must not occur.
    #[serde(default)]
    forbid: Vec<String>,
    /// structure: regular expressions that must each occur.
    #[serde(default)]
    require_text: Vec<TextPattern>,
    /// structure: regular expressions that must not occur.
    #[serde(default)]
    forbid_text: Vec<TextPattern>,
    /// structure: paths or globs that must each match a file.
    #[serde(default)]
    exists: Vec<String>,
    /// structure: starting files that must stay as they are.
    #[serde(default)]
    unchanged: Globs,
    /// structure: the only paths that may change.
    #[serde(default)]
    changes_within: Globs,

    /// trajectory: the only tools that may be called.
    #[serde(default)]
    allow_tools: Vec<String>,
    /// trajectory: by tool, a JSON Schema that its arguments must match.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    schemas: BTreeMap<String, ArgumentSchema>,
    /// trajectory: the maximum number of tool calls.
    max_calls: Option<usize>,
    /// trajectory: the maximum number of identical calls with no file change between them.
    max_repeats: Option<usize>,
    /// trajectory: calls that must occur in this order.
    #[serde(default)]
    order: Vec<CallPattern>,
    /// trajectory: one of these calls must follow the last change of a file.
    #[serde(default)]
    before_finish: Vec<CallPattern>,
}

impl<'de> Deserialize<'de> for Check {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        toml_file::convert_table(deserializer, |entry: CheckEntry| {
            let id = entry.id.clone();
            entry
                .into_check()
                .map_err(|error| format!("check {id}: {error}"))
        })
    }
}

impl CheckEntry {
    fn into_check(mut self) -> Result<Check> {
        ensure!(!self.id.trim().is_empty(), "`id` is empty");
        let definition = self.take_definition();
        // Reported first: a key of another kind often means that `kind` is wrong.
        if let Some((key, owner)) = self.find_remaining_key() {
            bail!("`{key}` belongs to kind \"{owner}\", not \"{}\"", self.kind);
        }
        let mut check = Check {
            id: self.id,
            title: self.title,
            scope: self.scope.unwrap_or_default(),
            holdout: self.holdout,
            timeout: self.timeout,
            tuned_on: self.tuned_on,
            definition: definition?,
        };
        if check.reads_trajectory() {
            ensure!(
                self.scope != Some(Scope::Spec),
                "a trajectory check is always `house`"
            );
            check.scope = Scope::House;
        }
        Ok(check)
    }

    /// Moves the keys of `self.kind` into its definition, and validates them.
    fn take_definition(&mut self) -> Result<CheckDefinition> {
        Ok(match self.kind {
            CheckKind::Command => CheckDefinition::Command(self.take_command()?),
            CheckKind::Tests => CheckDefinition::Tests(self.take_command()?),
            CheckKind::Metric => CheckDefinition::Metric(self.take_metric()?),
            CheckKind::Browser => CheckDefinition::Browser(
                BrowserCheck {
                    page: self.page.take(),
                    width: self.width.take(),
                    steps: take(&mut self.steps),
                    audits: take(&mut self.audits),
                }
                .into_validated()?,
            ),
            CheckKind::Structure => CheckDefinition::Structure(
                StructureCheck {
                    files: take(&mut self.files),
                    language: self.language.take(),
                    require: take(&mut self.require),
                    forbid: take(&mut self.forbid),
                    require_text: take(&mut self.require_text),
                    forbid_text: take(&mut self.forbid_text),
                    exists: take(&mut self.exists),
                    unchanged: take(&mut self.unchanged),
                    changes_within: take(&mut self.changes_within),
                }
                .into_validated()?
                .into(),
            ),
            CheckKind::Trajectory => CheckDefinition::Trajectory(
                TrajectoryCheck {
                    allow_tools: take(&mut self.allow_tools),
                    schemas: take(&mut self.schemas),
                    max_calls: self.max_calls.take(),
                    max_repeats: self.max_repeats.take(),
                    order: take(&mut self.order),
                    before_finish: take(&mut self.before_finish),
                }
                .into_validated()?,
            ),
            CheckKind::Judge => CheckDefinition::Judge(
                JudgeCheck {
                    question: take(&mut self.question),
                    subject: take(&mut self.subject),
                    vote_count: self.votes.take().unwrap_or(1),
                    files: take(&mut self.files),
                }
                .into_validated()?,
            ),
        })
    }

    fn take_command(&mut self) -> Result<ShellCommand> {
        ShellCommand {
            run: take(&mut self.run),
            needs: take(&mut self.needs),
            serve: take(&mut self.serve),
            listen: take(&mut self.listen),
            regression: self.kind != CheckKind::Metric && take(&mut self.regression),
        }
        .into_validated(self.kind)
    }

    fn take_metric(&mut self) -> Result<MetricCheck> {
        let (direction, target) = (self.direction.take(), self.target.take());
        let (unit, run_count) = (self.unit.take(), self.repeats.take());
        MetricCheck {
            command: self.take_command()?,
            metric: Metric {
                direction: direction
                    .ok_or_eyre(r#"kind "metric" needs `direction`: "minimize" or "maximize""#)?,
                target: target
                    .ok_or_eyre(r#"kind "metric" needs `target`, the value that passes"#)?,
                unit,
            },
            run_count,
        }
        .into_validated()
    }

    /// Returns a key that is still set after [`Self::take_definition`], and a kind that has it.
    fn find_remaining_key(&self) -> Option<(&'static str, CheckKind)> {
        use CheckKind::{Browser, Command, Judge, Metric, Structure, Trajectory};
        let keys = [
            ("run", Command, !self.run.trim().is_empty()),
            ("needs", Command, !self.needs.is_empty()),
            ("serve", Command, self.serve),
            ("listen", Command, self.listen),
            ("regression", Command, self.regression),
            ("direction", Metric, self.direction.is_some()),
            ("target", Metric, self.target.is_some()),
            ("unit", Metric, self.unit.is_some()),
            ("repeats", Metric, self.repeats.is_some()),
            ("page", Browser, self.page.is_some()),
            ("width", Browser, self.width.is_some()),
            ("steps", Browser, !self.steps.is_empty()),
            ("gates", Browser, !self.audits.is_empty()),
            ("question", Judge, !self.question.trim().is_empty()),
            ("about", Judge, self.subject != JudgeSubject::Code),
            ("votes", Judge, self.votes.is_some()),
            ("files", Judge, !self.files.is_empty()),
            ("language", Structure, self.language.is_some()),
            ("require", Structure, !self.require.is_empty()),
            ("forbid", Structure, !self.forbid.is_empty()),
            ("require_text", Structure, !self.require_text.is_empty()),
            ("forbid_text", Structure, !self.forbid_text.is_empty()),
            ("exists", Structure, !self.exists.is_empty()),
            ("unchanged", Structure, !self.unchanged.is_empty()),
            ("changes_within", Structure, !self.changes_within.is_empty()),
            ("allow_tools", Trajectory, !self.allow_tools.is_empty()),
            ("schemas", Trajectory, !self.schemas.is_empty()),
            ("max_calls", Trajectory, self.max_calls.is_some()),
            ("max_repeats", Trajectory, self.max_repeats.is_some()),
            ("order", Trajectory, !self.order.is_empty()),
            ("before_finish", Trajectory, !self.before_finish.is_empty()),
        ];
        let (key, owner, _) = keys.into_iter().find(|(.., is_set)| *is_set)?;
        Some((key, owner))
    }
}
