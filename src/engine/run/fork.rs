//! Plans a new track that continues from another's checkpoint.

use std::sync::Arc;

use color_eyre::eyre::{OptionExt, Result, ensure};

use super::plan::{Plan, create_unique_name};
use crate::engine::track::{TrackConfig, WorkerConfig};
use crate::events::{Fork, Part, Run, TrackInfo};
use crate::files::{self, Files};
use crate::model::Catalog;
use crate::scenario::Harness;

/// Returns the new track's configuration, its description for the log, and its initial files.
pub fn plan_fork(
    fork: &Fork,
    run: &Run,
    plan: &Plan,
    catalog: &Catalog,
) -> Result<(TrackConfig, TrackInfo, Files)> {
    let origin = run.tracks.get(fork.track).ok_or_eyre("no such track")?;
    let checkpoint = origin
        .checkpoints
        .iter()
        .find(|checkpoint| checkpoint.iteration == fork.iteration);
    ensure!(
        checkpoint.is_some() || fork.iteration == 0,
        "iteration {} has no checkpoint",
        fork.iteration
    );
    let parent = plan
        .track_configs
        .iter()
        .find(|config| config.name == origin.info.name)
        .ok_or_eyre("its harness is not loaded")?;
    let scenario = plan
        .scenarios
        .iter()
        .find(|scenario| scenario.name == origin.info.scenario)
        .ok_or_eyre("its scenario is not loaded")?;

    let mut harness = Harness::clone(&parent.harness);
    if let Some(rule) = &fork.rule {
        harness.add_rule(rule);
        harness.set_part(Part::Rules, true);
    }
    let worker = match &fork.model {
        Some(name) => WorkerConfig::from_name(name, catalog)?,
        None => parent.worker.clone(),
    };
    let is_taken = |name: &str| run.tracks.iter().any(|track| track.info.name == name);
    let name = create_unique_name(&format!("{}-fork", origin.info.name), is_taken);
    let config = TrackConfig {
        name,
        harness: Arc::new(harness),
        worker,
        ablation: None,
    };

    let mut info = plan.create_track_info(scenario, &config, origin.info.trial, run.tracks.len());
    info.forked_from = Some((origin.info.name.clone(), fork.iteration));
    let mut initial_files = scenario.starter.clone();
    files::apply_changes(
        &mut initial_files,
        checkpoint.map_or_default(|checkpoint| checkpoint.changes.as_slice()),
    );
    Ok((config, info, initial_files))
}
