//! Checks, their results, and the arithmetic of scores.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::blob::Image;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckInfo {
    pub id: String,
    pub title: String,
    pub kind: CheckKind,
    pub scope: Scope,
    pub holdout: bool,
    /// Set for a `metric` check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<Metric>,
}

impl CheckInfo {
    /// Whether metrics count only while this check passes.
    pub fn is_metric_prerequisite(&self) -> bool {
        self.scope == Scope::Spec && !self.holdout && self.metric.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub direction: Direction,
    pub target: f64,
    pub unit: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    Minimize,
    Maximize,
}

/// The value of a metric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub value: f64,
    /// The spread of the repeated measurements; 0 for a deterministic metric.
    pub noise: f64,
}

impl Direction {
    /// Negates `value` if lower is better, so that a greater result is always better.
    pub fn orient_value(self, value: f64) -> f64 {
        match self {
            Self::Minimize => 0.0 - value,
            Self::Maximize => 0.0 + value,
        }
    }
}

impl Metric {
    pub fn is_reached_by(&self, value: f64) -> bool {
        self.direction.orient_value(value) >= self.direction.orient_value(self.target)
    }

    /// Formats `value` with the metric's unit, as in `9410 bytes`.
    pub fn format_value(&self, value: f64) -> String {
        match &self.unit {
            Some(unit) => format!("{value} {unit}"),
            None => value.to_string(),
        }
    }
}

impl Measurement {
    pub fn is_within_noise_of(self, other: Self) -> bool {
        (self.value - other.value).abs() <= self.noise.max(other.noise)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "Kind")]
pub enum CheckKind {
    Command,
    Tests,
    Structure,
    Trajectory,
    Browser,
    Judge,
    Metric,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    /// Follows from the spec, which every track is given.
    #[default]
    Spec,
    /// A rule that only the harness states.
    House,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    #[strum(to_string = "passed")]
    Passed,
    #[strum(to_string = "failed")]
    Failed,
    #[strum(to_string = "not checked")]
    NotChecked,
}

impl CheckStatus {
    pub fn get_symbol(self) -> &'static str {
        match self {
            Self::Passed => "✓",
            Self::Failed => "✗",
            Self::NotChecked => "?",
        }
    }
}

/// Why a check was not checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotCheckedReason {
    /// Something that it needs is missing, and no change to the solution would help.
    CannotRun,
    /// It says nothing about this track, like a trajectory check on a track without tools.
    NotApplicable,
    /// A judge waits until the cheap checks pass.
    Deferred,
    /// The judge gave no usable verdict.
    NoVerdict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub id: String,
    pub status: CheckStatus,
    #[serde(rename = "gap")]
    pub not_checked_reason: Option<NotCheckedReason>,
    /// The finding: short, with the failing assertion. Its first line stands alone.
    pub detail: String,
    /// The evidence in full.
    pub output: String,
    pub screenshot: Option<Image>,
    #[serde(rename = "ms")]
    pub duration_ms: u64,
    /// Set by a `tests` check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCounts>,
    /// Set by a `metric` check that produced a value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurement: Option<Measurement>,
}

/// `total` is the size of the expected set of tests, so a test that was skipped or never reached
/// counts in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestCounts {
    pub passed: usize,
    pub total: usize,
}

impl CheckResult {
    fn new(
        status: CheckStatus,
        not_checked_reason: Option<NotCheckedReason>,
        detail: String,
    ) -> Self {
        Self {
            id: String::new(),
            status,
            not_checked_reason,
            detail,
            output: String::new(),
            screenshot: None,
            duration_ms: 0,
            tests: None,
            measurement: None,
        }
    }

    pub fn new_passed(detail: impl Into<String>) -> Self {
        Self::new(CheckStatus::Passed, None, detail.into())
    }

    pub fn new_failed(detail: impl Into<String>) -> Self {
        Self::new(CheckStatus::Failed, None, detail.into())
    }

    pub fn new_not_checked(reason: NotCheckedReason, detail: impl Into<String>) -> Self {
        Self::new(CheckStatus::NotChecked, Some(reason), detail.into())
    }

    pub fn with_output(self, output: impl Into<String>) -> Self {
        Self {
            output: output.into(),
            ..self
        }
    }

    /// Adds this result to `results`, in place of any earlier one of the same check.
    pub(super) fn upsert_into(self, results: &mut Vec<Self>) {
        results.retain(|earlier| earlier.id != self.id);
        results.push(self);
    }

    pub fn get_headline(&self) -> &str {
        self.detail.lines().next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckCounts {
    pub passed: usize,
    pub failed: usize,
    pub total: usize,
}

impl CheckCounts {
    /// Yes when all passed, no when one failed, and otherwise unknown.
    pub fn get_verdict(self) -> Option<bool> {
        if self.failed > 0 {
            Some(false)
        } else {
            (self.passed == self.total).then_some(true)
        }
    }
}

impl fmt::Display for CheckCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/{}", self.passed, self.total))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Score {
    pub spec: CheckCounts,
    pub house: CheckCounts,
}

impl Score {
    /// A check with no result counts in the total, and as neither passed nor failed.
    pub fn from_results<'a>(
        checks: impl IntoIterator<Item = &'a CheckInfo>,
        results: &[CheckResult],
    ) -> Self {
        let get_status = |check: &CheckInfo| {
            results
                .iter()
                .find(|result| result.id == check.id)
                .map(|result| result.status)
        };
        Self::from_statuses(checks.into_iter().map(|check| (check, get_status(check))))
    }

    pub fn from_statuses<'a>(
        checks: impl Iterator<Item = (&'a CheckInfo, Option<CheckStatus>)>,
    ) -> Self {
        let mut score = Self::default();
        for (check, status) in checks {
            let counts = if check.scope == Scope::Spec {
                &mut score.spec
            } else {
                &mut score.house
            };
            counts.total += 1;
            counts.passed += usize::from(status == Some(CheckStatus::Passed));
            counts.failed += usize::from(status == Some(CheckStatus::Failed));
        }
        score
    }

    pub fn are_all_passed(self) -> bool {
        self.spec.passed == self.spec.total && self.house.passed == self.house.total
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "spec {}", self.spec)?;
        if self.house.total > 0 {
            write!(f, ", house {}", self.house)
        } else {
            Ok(())
        }
    }
}
