//! `scenario.toml`.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::limits::LimitOverrides;
use super::patterns::Globs;
use super::setup::Setup;

/// `scenario.toml`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub title: String,
    /// One line for lists.
    #[serde(default)]
    pub description: String,
    /// Programs that must be installed. A missing one is named before any money is spent.
    #[serde(default)]
    pub needs: Vec<String>,
    /// The starting files that go into the prompt. Default: all.
    #[serde(default)]
    pub show: Globs,
    /// A lesson about access to context: the task needs facts that only its rules, skills or
    /// servers give.
    #[serde(default)]
    pub access_lesson: bool,
    #[serde(default)]
    pub limits: LimitOverrides,
    #[serde(default)]
    pub setup: Setup,
    pub app: Option<AppConfig>,
    /// For each directory under `faults/`, the id of the check that must catch it.
    #[serde(default)]
    pub faults: BTreeMap<String, String>,
}

/// How to start the solution's server.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "App")]
pub struct AppConfig {
    /// A shell line that serves on 127.0.0.1 at `$PORT`.
    pub run: String,
    /// The time allowed until it listens. Default: 20 s.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
}

impl AppConfig {
    pub fn get_timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(20))
    }
}
