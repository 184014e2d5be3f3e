//! The settings of each kind of check, and their validation. `check.rs` documents the keys.

use std::collections::BTreeMap;

use ast_grep_core::Pattern;
use ast_grep_language::SupportLang;
use color_eyre::eyre::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::patterns::{ArgumentSchema, CallPattern, Globs, TextPattern};
use crate::events::{CheckKind, Metric};

const MAX_VOTE_COUNT: usize = 9;
const MAX_METRIC_RUN_COUNT: usize = 99;
const MAX_UNIT_LENGTH: usize = 20;

#[derive(Clone, Debug)]
pub struct ShellCommand {
    pub run: String,
    pub needs: Vec<String>,
    pub serve: bool,
    pub listen: bool,
    pub regression: bool,
}

impl ShellCommand {
    pub(super) fn into_validated(self, kind: CheckKind) -> Result<Self> {
        ensure!(!self.run.trim().is_empty(), "kind \"{kind}\" needs `run`");
        ensure!(
            !(self.serve && self.listen),
            "`serve` and `listen` both need $PORT; keep one"
        );
        Ok(self)
    }
}

#[derive(Clone, Debug)]
pub struct MetricCheck {
    pub command: ShellCommand,
    pub metric: Metric,
    /// `None` repeats the command only if its value varies.
    pub run_count: Option<usize>,
}

impl MetricCheck {
    pub(super) fn into_validated(self) -> Result<Self> {
        ensure!(
            self.metric.target.is_finite(),
            "`target` must be a finite number"
        );
        ensure!(
            self.run_count
                .is_none_or(|count| (1..=MAX_METRIC_RUN_COUNT).contains(&count)),
            "`repeats` must be from 1 to {MAX_METRIC_RUN_COUNT}"
        );
        let unit = self.metric.unit.as_deref().unwrap_or_default();
        ensure!(
            unit.chars().count() <= MAX_UNIT_LENGTH && !unit.contains(char::is_control),
            "`unit` must be one line of at most {MAX_UNIT_LENGTH} characters"
        );
        Ok(self)
    }
}

#[derive(Clone, Debug)]
pub struct StructureCheck {
    pub files: Globs,
    pub language: Option<Language>,
    pub require: Vec<String>,
    pub forbid: Vec<String>,
    pub require_text: Vec<TextPattern>,
    pub forbid_text: Vec<TextPattern>,
    pub exists: Vec<String>,
    pub unchanged: Globs,
    pub changes_within: Globs,
}

impl StructureCheck {
    pub fn has_patterns(&self) -> bool {
        self.require.len() + self.forbid.len() + self.require_text.len() + self.forbid_text.len()
            > 0
    }

    pub(super) fn into_validated(self) -> Result<Self> {
        let has_path_rules = !self.exists.is_empty()
            || !self.unchanged.is_empty()
            || !self.changes_within.is_empty();
        ensure!(
            self.has_patterns() || has_path_rules,
            "kind \"structure\" needs `require` or `forbid` or `require_text` or `forbid_text` \
             or `exists` or `unchanged` or `changes_within`"
        );
        for pattern in self.require.iter().chain(&self.forbid) {
            let Some(language) = self.language else {
                bail!("`require` and `forbid` need `language`")
            };
            if let Err(error) = Pattern::try_new(pattern, language.get_grammar()) {
                bail!("`{pattern}` is not one piece of {language:?} syntax: {error}");
            }
        }
        Globs::try_from(self.exists.clone())?;
        Ok(self)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Go,
    JavaScript,
    Python,
    Rust,
    TypeScript,
}

impl Language {
    pub fn get_grammar(self) -> SupportLang {
        match self {
            Self::Go => SupportLang::Go,
            Self::JavaScript => SupportLang::JavaScript,
            Self::Python => SupportLang::Python,
            Self::Rust => SupportLang::Rust,
            Self::TypeScript => SupportLang::TypeScript,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct TrajectoryCheck {
    pub allow_tools: Vec<String>,
    pub schemas: BTreeMap<String, ArgumentSchema>,
    pub max_calls: Option<usize>,
    pub max_repeats: Option<usize>,
    pub order: Vec<CallPattern>,
    pub before_finish: Vec<CallPattern>,
}

impl TrajectoryCheck {
    /// Returns the conditions that a later tool call can still satisfy, if any. A gate asks only
    /// for these.
    pub fn select_fixable_conditions(&self) -> Option<Self> {
        if self.order.is_empty() && self.before_finish.is_empty() {
            return None;
        }
        Some(Self {
            order: self.order.clone(),
            before_finish: self.before_finish.clone(),
            ..Self::default()
        })
    }

    pub(super) fn into_validated(self) -> Result<Self> {
        let has_limits = !self.allow_tools.is_empty()
            || !self.schemas.is_empty()
            || self.max_calls.is_some()
            || self.max_repeats.is_some();
        ensure!(
            has_limits || self.select_fixable_conditions().is_some(),
            "kind \"trajectory\" needs `allow_tools` or `schemas` or `max_calls` or `max_repeats` \
             or `order` or `before_finish`"
        );
        Ok(self)
    }
}

#[derive(Clone, Debug)]
pub struct JudgeCheck {
    pub question: String,
    pub subject: JudgeSubject,
    pub vote_count: usize,
    pub files: Globs,
}

impl JudgeCheck {
    pub(super) fn into_validated(self) -> Result<Self> {
        ensure!(
            !self.question.trim().is_empty(),
            "kind \"judge\" needs `question`"
        );
        ensure!(
            self.vote_count % 2 == 1 && self.vote_count <= MAX_VOTE_COUNT,
            "`votes` is an odd number up to {MAX_VOTE_COUNT}"
        );
        Ok(self)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Subject")]
pub enum JudgeSubject {
    #[default]
    Code,
    Trajectory,
}
