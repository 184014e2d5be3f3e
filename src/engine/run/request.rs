//! What the user asked to run.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::events::ModelSettings;
use crate::model::{AGENT_PROVIDER, Catalog};
use crate::scenario::LimitOverrides;

/// Saved in the log, so that `resume` can make the same plan again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRequest {
    pub scenarios: Vec<String>,
    /// `HARNESS` or `HARNESS@MODEL`.
    pub tracks: Vec<String>,
    /// Harnesses that exist only as text, by the name that `tracks` gives them.
    pub inline_harnesses: BTreeMap<String, String>,
    pub models: Vec<String>,
    pub judge: Option<String>,
    /// The model that reads each trial afterwards.
    pub diagnose: Option<String>,
    pub trials: Option<u32>,
    pub jobs: Option<usize>,
    pub limits: LimitOverrides,
    pub max_total_cost: Option<f64>,
    pub settings: ModelSettings,
    pub ablate: bool,
    /// Set for a format 1 run, whose tracks include ablations that have no effect.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_all_ablations: bool,
    pub shard: Option<Shard>,
    pub margin: Option<f64>,
    /// Where relative paths start from, if there are any.
    pub directory: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub number: usize,
    #[serde(rename = "of")]
    pub count: usize,
}

impl RunRequest {
    /// Resolves a relative `argument` against the original working directory, for `resume` from
    /// another one.
    pub fn resolve_path(&self, argument: &str) -> String {
        if let Some(directory) = &self.directory
            && std::env::current_dir().ok().as_ref() != Some(directory)
            && let path = directory.join(argument)
            && (path.is_file() || path.join("scenario.toml").exists())
        {
            return path.to_string_lossy().into_owned();
        }
        argument.to_owned()
    }

    /// Whether some track has no model yet.
    pub fn lacks_model(&self, catalog: &Catalog) -> bool {
        self.models.is_empty()
            && (self.tracks.is_empty()
                || self.tracks.iter().any(|track| {
                    split_track(&self.expand_track_name(track, catalog))
                        .1
                        .is_none()
                }))
    }

    /// An agent's bare name is short for that agent with no harness of ours.
    pub fn expand_track_name(&self, track: &str, catalog: &Catalog) -> String {
        let is_agent = catalog.iter_agent_names().any(|name| name == track)
            && !self.inline_harnesses.contains_key(track);
        if is_agent {
            format!("raw@{AGENT_PROVIDER}/{track}")
        } else {
            track.to_owned()
        }
    }
}

/// `HARNESS` or `HARNESS@MODEL`.
pub fn split_track(argument: &str) -> (&str, Option<&str>) {
    match argument.split_once('@') {
        Some((harness, model)) if !Path::new(argument).is_file() => (harness, Some(model)),
        _ => (argument, None),
    }
}
