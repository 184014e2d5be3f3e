//! Turns a request into the list of tracks, and finds its mistakes before anything runs.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use color_eyre::eyre::{Result, bail, ensure};

use super::ablation::list_ablations;
use super::request::{RunRequest, Shard, split_track};
use crate::engine::track::{TrackConfig, WorkerConfig};
use crate::events::{CheckKind, ModelSettings, Part, Rates, ReplySource, TrackInfo};
use crate::model::{Catalog, Model};
use crate::scenario::{Harness, Scenario, compute_spending_cap};
use crate::text;

const MAX_TRACK_COUNT: usize = 100_000;

pub struct Plan {
    pub request: RunRequest,
    pub scenarios: Vec<Scenario>,
    pub track_configs: Vec<TrackConfig>,
    pub judge: Option<Model>,
    pub diagnosis_model: Option<Model>,
}

impl Plan {
    pub fn new(mut request: RunRequest, catalog: &Catalog) -> Result<Self> {
        if request.tracks.is_empty() {
            request.tracks = vec!["raw".to_owned(), "harness".to_owned()];
        }
        if request.models.is_empty() {
            request
                .models
                .extend(catalog.get_default_model().map(str::to_owned));
        }
        let scenarios: Vec<_> = request
            .scenarios
            .iter()
            .map(|argument| Scenario::load_scenario(&request.resolve_path(argument)))
            .collect::<Result<_>>()?;
        let mut names = BTreeSet::new();
        if let Some(duplicate) = scenarios
            .iter()
            .find(|scenario| !names.insert(&scenario.name))
        {
            bail!(
                "two scenarios are named `{}`; rename one's directory, or repeat one with --trials",
                duplicate.name
            );
        }
        let mut track_configs = load_track_configs(&request, catalog)?;
        for model in track_configs
            .iter()
            .filter_map(|config| config.worker.as_model())
        {
            validate_playback_model(model, &request, &scenarios, &track_configs)?;
        }
        if request.ablate {
            let ablations: Vec<_> = track_configs
                .iter()
                .flat_map(|config| list_ablations(config, &request, &scenarios))
                .collect();
            ensure!(
                !ablations.is_empty(),
                "--ablate needs a track with parts to remove, such as `--track harness`"
            );
            track_configs.extend(ablations);
        }
        let track_count =
            scenarios.len() * track_configs.len() * request.trials.unwrap_or(1) as usize;
        ensure!(
            track_count <= MAX_TRACK_COUNT,
            "that is {track_count} tracks, and the limit is {MAX_TRACK_COUNT}; use fewer --trials"
        );

        let mut harness_checks = track_configs
            .iter()
            .flat_map(|config| &config.harness.checks);
        let needs_judge = scenarios.iter().any(Scenario::has_judge)
            || harness_checks.any(|check| check.get_kind() == CheckKind::Judge);
        let judge = match request
            .judge
            .as_deref()
            .map(|name| catalog.resolve_model(name))
            .transpose()?
        {
            _ if !needs_judge => None,
            Some(model) => Some(model),
            None => Some(select_default_judge(&track_configs)?),
        };
        let diagnosis_model = request
            .diagnose
            .as_deref()
            .map(|name| catalog.resolve_model(name))
            .transpose()?;
        let plan = Self {
            request,
            scenarios,
            track_configs,
            judge,
            diagnosis_model,
        };
        ensure!(
            plan.iter_tracks().next().is_some(),
            "this shard has no trials; use more --trials or fewer shards"
        );
        Ok(plan)
    }

    /// Returns every track with its trial, race by race. Trial 1 of each scenario comes first, so
    /// that an interrupted run is balanced.
    pub fn iter_tracks(&self) -> impl Iterator<Item = (&Scenario, &TrackConfig, u32)> {
        let trials = 1..=self.request.trials.unwrap_or(1);
        let races =
            trials.flat_map(|trial| self.scenarios.iter().map(move |scenario| (scenario, trial)));
        let Shard {
            number,
            count: shard_count,
        } = self.request.shard.unwrap_or(Shard {
            number: 1,
            count: 1,
        });
        let races = races
            .skip(number.saturating_sub(1))
            .step_by(shard_count.max(1));
        races.flat_map(|(scenario, trial)| {
            self.track_configs
                .iter()
                .map(move |config| (scenario, config, trial))
        })
    }

    /// Returns every model that the run calls.
    pub fn iter_models(&self) -> impl Iterator<Item = &Model> {
        let workers = self
            .track_configs
            .iter()
            .filter_map(|config| config.worker.as_model());
        workers.chain(&self.judge).chain(&self.diagnosis_model)
    }

    /// A local server works on one request at a time, so more races would only wait in its queue.
    pub fn get_job_count(&self) -> usize {
        let mut models = self
            .track_configs
            .iter()
            .filter_map(|config| config.worker.as_model());
        let is_local = models.any(|model| model.get_rates(0) == Some(Rates::default()));
        self.request
            .jobs
            .unwrap_or(if is_local { 1 } else { 4 })
            .max(1)
    }

    /// Returns the most that the run can spend, or `None` if nothing in it costs money.
    pub fn compute_spending_cap(&self) -> Option<f64> {
        let has_agent = self
            .track_configs
            .iter()
            .any(|config| matches!(config.worker, WorkerConfig::Agent(_)));
        if !has_agent && !self.iter_models().any(Model::is_paid) {
            return None;
        }
        let limits = self.iter_tracks().map(|(scenario, config, _)| {
            config.harness.resolve_limits(scenario, self.request.limits)
        });
        Some(compute_spending_cap(limits, self.request.max_total_cost))
    }

    /// `index` is the track's index in the run.
    pub fn create_track_info(
        &self,
        scenario: &Scenario,
        config: &TrackConfig,
        trial: u32,
        index: usize,
    ) -> TrackInfo {
        let mut label = config
            .name
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or_default()
            .to_owned();
        if self.scenarios.len() > 1 || self.request.trials.is_some_and(|trials| trials > 1) {
            label = format!("{}-{label}-trial-{trial}", scenario.name);
        }
        let slug: String = label
            .replace(|character: char| !character.is_ascii_alphanumeric(), "-")
            .chars()
            .take(100)
            .collect();
        let mut info = TrackInfo {
            scenario: scenario.name.clone(),
            name: config.name.clone(),
            trial,
            harness: config.harness.to_info(),
            model: config.worker.get_name(),
            source: ReplySource::Live,
            source_note: None,
            judge: self.judge.as_ref().map(|judge| judge.get_name().to_owned()),
            settings: ModelSettings::default(),
            limits: config.harness.resolve_limits(scenario, self.request.limits),
            directory: format!("tracks/{}-{slug}", index + 1),
            forked_from: None,
            ablation: config.ablation.clone(),
        };
        match &config.worker {
            WorkerConfig::Model(model) => {
                (info.source, info.source_note) = (model.get_source(), model.get_source_note());
                info.settings = config
                    .harness
                    .settings
                    .clone()
                    .with_fallback(&self.request.settings);
            }
            // Neither settings nor MCP servers reach an agent, so reports must not say that they
            // did.
            WorkerConfig::Agent(agent) => {
                info.harness.parts.remove(&Part::Mcp);
                info.harness.agent = Some(agent.name.clone());
            }
        }
        info
    }
}

fn load_track_configs(request: &RunRequest, catalog: &Catalog) -> Result<Vec<TrackConfig>> {
    let mut configs = Vec::<TrackConfig>::new();
    for argument in &request.tracks {
        let expanded = request.expand_track_name(argument, catalog);
        let (harness_name, own_model) = split_track(&expanded);
        let harness = Arc::new(match request.inline_harnesses.get(harness_name) {
            Some(toml) => Harness::from_toml(harness_name, toml)?,
            None => Harness::load_harness(&request.resolve_path(harness_name))?,
        });
        let models = match own_model {
            Some(model) => vec![model],
            None => request.models.iter().map(String::as_str).collect(),
        };
        ensure!(
            !models.is_empty(),
            "the track `{argument}` has no model; add --model PROVIDER/MODEL"
        );
        for model in &models {
            let name = if models.len() > 1 {
                format!("{argument}@{model}")
            } else {
                argument.clone()
            };
            let name = create_unique_name(&name, |name| {
                configs.iter().any(|config| config.name == name)
            });
            let worker = WorkerConfig::from_name(model, catalog)?;
            configs.push(TrackConfig {
                name,
                harness: Arc::clone(&harness),
                worker,
                ablation: None,
            });
        }
    }
    Ok(configs)
}

/// Refuses a recording or a script whose replies are meant for another scenario, or for a track
/// that does not exist.
fn validate_playback_model(
    model: &Model,
    request: &RunRequest,
    scenarios: &[Scenario],
    configs: &[TrackConfig],
) -> Result<()> {
    if model.get_source() == ReplySource::Live {
        return Ok(());
    }
    let id = model.get_name().split_once('/').map_or("", |(_, id)| id);
    // A directory may be a changed copy of its scenario, and a script in a file is the user's own.
    if !id.ends_with(".toml")
        && let Some(other) = scenarios
            .iter()
            .find(|scenario| scenario.directory.is_none() && scenario.name != id)
    {
        bail!(
            "{} answers only {id}, not {}; run {id}, or choose a live model",
            model.get_name(),
            other.name
        );
    }
    let mut known_names: Vec<&str> = Harness::list_bundled_names();
    known_names.extend(configs.iter().flat_map(|config| {
        [
            &config.name,
            split_track(&config.name).0,
            &config.harness.name,
        ]
    }));
    for name in model.list_script_tracks() {
        // A script may also serve a harness file that this run leaves out.
        let file_name = format!("{}.toml", name.trim_suffix(".toml"));
        let is_file = Path::new(&request.resolve_path(&file_name)).is_file()
            || Path::new(id).with_file_name(&file_name).is_file();
        if !is_file && !known_names.contains(&name) {
            let suggestion = text::format_suggestion(name, known_names);
            bail!(
                "{id}: a [[reply]] has `track = \"{name}\"`, \
                 which is neither a track of this run nor a harness.{suggestion}"
            );
        }
    }
    Ok(())
}

/// Returns the tracks' own model, if they share one.
fn select_default_judge(configs: &[TrackConfig]) -> Result<Model> {
    let Some(models) = configs
        .iter()
        .map(|config| config.worker.as_model())
        .collect::<Option<Vec<_>>>()
    else {
        bail!(
            "the rubric has judge checks, and an outside agent cannot judge; choose a model with --judge"
        );
    };
    ensure!(
        models
            .iter()
            .all(|model| model.get_name() == models[0].get_name()),
        "the tracks use different models and the rubric has judge checks; choose one judge for all with --judge"
    );
    Ok(models[0].clone())
}

/// Returns `name`, then `name-2`, `name-3` and so on.
pub fn iter_numbered_names(name: &str) -> impl Iterator<Item = String> {
    std::iter::once(name.to_owned()).chain((2..).map(move |number| format!("{name}-{number}")))
}

pub fn create_unique_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    iter_numbered_names(name)
        .find(|candidate| !is_taken(candidate))
        .unwrap_or_default()
}
