//! What is known about a run and its tracks before they start.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::check::CheckInfo;
use super::part::Part;

/// The format version of `events.jsonl`.
pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    pub format: u32,
    /// Unique to this run, so that merging can ignore duplicates.
    pub id: String,
    /// The version of twintrack that ran it.
    pub version: String,
    /// A fingerprint of the built-in prompts and tool definitions; empty in format 1.
    #[serde(default)]
    pub prompts_version: String,
    #[serde(rename = "started")]
    pub started_at: jiff::Timestamp,
    pub sandbox: SandboxInfo,
    pub scenarios: Vec<ScenarioInfo>,
    pub max_total_cost: Option<f64>,
    /// How close two acceptance rates must be to count as equivalent.
    pub margin: f64,
    /// What was asked for, so that `resume` can ask again. Only the engine reads it.
    pub request: serde_json::Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SandboxInfo {
    /// `namespaces`, `landlock`, `seatbelt` or `off`.
    pub tier: String,
    /// What this tier leaves open, in a sentence.
    #[serde(rename = "caveat")]
    pub limitations: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScenarioInfo {
    pub name: String,
    pub title: String,
    /// A fingerprint of its files. Runs of different versions are never pooled.
    pub version: String,
    pub spec: String,
    pub checks: Vec<CheckInfo>,
    /// Whether it says how to start the application.
    pub has_app: bool,
    /// The scenario is a lesson about access to context: only a track with a harness is given all
    /// of its facts.
    #[serde(default)]
    pub is_access_lesson: bool,
    /// The fingerprint of each file that `version` covers, so that a difference between versions
    /// can be named.
    #[serde(default)]
    pub file_versions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrackInfo {
    pub scenario: String,
    /// As given to `--track`, made unique. The same in every scenario and trial.
    pub name: String,
    pub trial: u32,
    pub harness: HarnessInfo,
    pub model: String,
    pub source: ReplySource,
    /// For replies that are not live: where they come from.
    pub source_note: Option<String>,
    pub judge: Option<String>,
    pub settings: ModelSettings,
    pub limits: Limits,
    /// The track's own directory, relative to the run's.
    #[serde(rename = "folder")]
    pub directory: String,
    /// The name of the track, and the iteration, that this one continues from.
    pub forked_from: Option<(String, u32)>,
    #[serde(default)]
    pub ablation: Option<Ablation>,
}

/// A track that is `base_track` with `part` switched off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ablation {
    pub base_track: String,
    pub part: Part,
}

impl TrackInfo {
    /// Whether the two are in one race.
    pub fn is_in_same_race(&self, other: &Self) -> bool {
        self.trial == other.trial && self.scenario == other.scenario
    }

    pub fn get_workspace_path(&self) -> String {
        format!("{}/workspace", self.directory)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HarnessInfo {
    pub name: String,
    /// A fingerprint of everything in it. Different harnesses of one name are never pooled.
    pub version: String,
    pub parts: BTreeSet<Part>,
    /// Checks that it adds to its own gate. They never count in the final score.
    pub checks: Vec<CheckInfo>,
    /// Scenarios whose held-out failures it has learned from.
    pub tuned_on: Vec<String>,
    /// The outside agent that does the work. It brings a harness of its own.
    pub agent: Option<String>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReplySource {
    #[default]
    Live,
    Recorded,
    Scripted,
}

/// Model settings. What is not set is not sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Settings")]
pub struct ModelSettings {
    /// Reasoning effort, in the provider's words, such as `low` or `high`.
    pub effort: Option<String>,
    pub temperature: Option<f64>,
    /// The maximum number of tokens in one reply.
    pub max_output: Option<u64>,
}

impl ModelSettings {
    pub fn with_fallback(self, other: &Self) -> Self {
        Self {
            effort: self.effort.or_else(|| other.effort.clone()),
            temperature: self.temperature.or(other.temperature),
            max_output: self.max_output.or(other.max_output),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub iterations: u32,
    /// Iterations without a new best that make a plateau.
    #[serde(rename = "patience")]
    pub plateau_length: u32,
    pub cost_usd: f64,
    pub tokens: u64,
    /// Working time: waiting for a provider's retry or a user does not count.
    pub time_ms: u64,
    /// In one iteration.
    pub tool_calls: u32,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        iterations: 5,
        plateau_length: 3,
        cost_usd: 2.0,
        tokens: 5_000_000,
        time_ms: 30 * 60_000,
        tool_calls: 100,
    };
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}
