//! Shows the launcher, and converts between its choices and a run's request.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use color_eyre::eyre::{Result, WrapErr, bail};
use tokio::sync::oneshot;

use super::controller::{App, Route};
use super::replay::Replay;
use crate::agent::Agent;
use crate::engine::{RUNS_DIRECTORY, RunRequest, WorkerConfig, split_track};
use crate::events::{ReplySource, log};
use crate::exercises::Lesson;
use crate::files::{self, Directory};
use crate::model::{AGENT_PROVIDER, Catalog};
use crate::sandbox;
use crate::scenario::Scenario;
use crate::tui::launcher::{Choices, CustomTask, Launcher, LauncherEffect, SavedRun, TrackChoice};

const MAX_LOCAL_SCENARIOS: usize = 20;
const MAX_LOCAL_FILES: usize = 2_000;
const MAX_LOCAL_BYTES: u64 = 8 << 20;

impl App<'_> {
    pub(super) async fn show_launcher(&mut self) -> Result<Route> {
        let mut launcher = match self.launcher.take() {
            Some(launcher) => launcher,
            None => self
                .create_launcher()
                .wrap_err("cannot open the launcher")?,
        };
        launcher.runs = log::list_saved_runs(Path::new(RUNS_DIRECTORY))
            .into_iter()
            .map(|(directory, info)| SavedRun::new(directory, info))
            .collect();
        launcher.error_message = self.error_message.take();
        let route = loop {
            let effect = self.tui.show_screen(&mut launcher).await;
            match effect.unwrap_or(LauncherEffect::Quit) {
                LauncherEffect::Quit => break Route::Quit,
                LauncherEffect::Learn => {
                    let lessons = Lesson::load_all()?;
                    if self.show_lesson_menu(&lessons, None).await.is_err() {
                        break Route::Quit;
                    }
                }
                LauncherEffect::Start => {
                    break Route::Race(Box::new(build_request(&launcher.choices, &self.request)));
                }
                LauncherEffect::Replay(directory) => match Replay::from_run(&directory) {
                    Ok(replay) => break Route::Replay(replay),
                    Err(error) => launcher.error_message = Some(format!("{error:#}")),
                },
                LauncherEffect::Task(task) => match self.save_task(&task) {
                    Ok((path, scenario)) => launcher.add_scenario(path, scenario),
                    Err(error) => launcher.reject_task(format!("{error:#}")),
                },
            }
        };
        self.launcher = Some(launcher);
        Ok(route)
    }

    /// Saves `task` as a scenario, and returns that with its path.
    fn save_task(&self, task: &CustomTask) -> Result<(String, Scenario)> {
        if let Some(program) = task.find_program()
            && sandbox::find_program(program, &self.global_options.read_environment()).is_none()
        {
            bail!("`{program}` was not found on PATH; install it or change the command");
        }
        let files = task.to_files();
        let path = format!(
            "{RUNS_DIRECTORY}/tasks/task-{}",
            &files::compute_fingerprint(&files)[..6]
        );
        if !Path::new(&path).exists() {
            Directory::create_all(Path::new(&path))?.sync_files(&files)?;
        }
        Scenario::load_scenario(&path).map(|scenario| (path, scenario))
    }

    /// Starts from the last race's choices, without the scenarios and harnesses that no longer
    /// load.
    fn create_launcher(&self) -> Result<Launcher> {
        let request = &self.request;
        let mut choices = Choices::from_bundled(self.catalog.get_default_model())?;
        choices.judge = request.judge.clone();
        choices.max_total_cost = request.max_total_cost;
        choices.scenarios.extend(list_local_scenarios());
        for argument in request.scenarios.iter().rev() {
            if let Ok(scenario) = Scenario::load_scenario(argument) {
                choices.add_scenario(argument.clone(), scenario);
            }
        }
        let track_arguments: Vec<_> = request
            .tracks
            .iter()
            .map(|argument| request.expand_track_name(argument, &self.catalog))
            .collect();
        let tracks = track_arguments.iter().map(|argument| split_track(argument));
        let tracks: Vec<_> = tracks
            .filter_map(|(base, model)| {
                let toggled_choice = request
                    .inline_harnesses
                    .get(base)
                    .and_then(|toml| TrackChoice::from_toml(toml));
                let choice = toggled_choice.or_else(|| TrackChoice::new(base).ok())?;
                Some(TrackChoice {
                    model: model.map(str::to_owned),
                    ..choice
                })
            })
            .collect();
        if !tracks.is_empty() {
            choices.tracks = tracks;
            choices.models = request.models.clone();
            choices.limits = request.limits;
        }
        let discovery = spawn_model_discovery(Arc::clone(&self.catalog));
        let catalog = Arc::clone(&self.catalog);
        let look_up_pricing = move |name: &str| match WorkerConfig::from_name(name, &catalog) {
            Ok(WorkerConfig::Model(model)) => Ok((model.get_source(), model.get_rates(0))),
            Ok(WorkerConfig::Agent(_)) => Ok((ReplySource::Live, None)),
            Err(error) => Err(format!("{error:#}")),
        };
        Ok(Launcher::new(choices, discovery, Box::new(look_up_pricing)))
    }
}

fn spawn_model_discovery(catalog: Arc<Catalog>) -> oneshot::Receiver<Vec<String>> {
    let (sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        let mut names = Vec::new();
        for discovery in catalog.discover_models().await {
            for model in discovery.models.unwrap_or_default() {
                names.push(format!("{}/{model}", discovery.provider));
            }
        }
        names.extend(Agent::list_installed(&catalog));
        sender.send(names)
    });
    receiver
}

/// Builds the request of one race from `choices`, with the model settings of `last_request`.
fn build_request(choices: &Choices, last_request: &RunRequest) -> RunRequest {
    let format_track = |track: &TrackChoice| match &track.model {
        Some(model) => format!("{}@{model}", track.format_name()),
        None => track.format_name(),
    };
    let argument = &choices.get_selected_scenario().0;
    let models: BTreeSet<_> = choices.iter_models_in_use().collect();
    let mut judge = choices.judge.clone();
    if judge.is_none() && models.len() > 1 {
        let can_judge = |model: &&String| model.split('/').next() != Some(AGENT_PROVIDER);
        judge = choices.models.iter().find(can_judge).cloned();
    }
    let has_path = Path::new(argument).exists()
        || choices
            .tracks
            .iter()
            .any(|track| Path::new(&track.base).exists());
    RunRequest {
        scenarios: vec![argument.clone()],
        tracks: choices.tracks.iter().map(format_track).collect(),
        inline_harnesses: choices
            .tracks
            .iter()
            .filter_map(|track| Some((track.format_name(), track.to_toml()?)))
            .collect(),
        models: choices.models.clone(),
        judge,
        limits: choices.limits,
        max_total_cost: choices.max_total_cost,
        settings: last_request.settings.clone(),
        directory: if has_path {
            std::env::current_dir().ok()
        } else {
            None
        },
        ..RunRequest::default()
    }
}

/// Loads saved custom tasks and the scenarios in the current directory, the newest last. Loading
/// executes nothing.
fn list_local_scenarios() -> Vec<(String, Scenario)> {
    let parent_directories = [PathBuf::from("."), Path::new(RUNS_DIRECTORY).join("tasks")];
    let directories = parent_directories
        .iter()
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let timestamped_paths = directories.filter_map(|path| {
        Some((
            path.join("scenario.toml")
                .metadata()
                .ok()?
                .modified()
                .ok()?,
            path,
        ))
    });
    let newest = BTreeSet::from_iter(timestamped_paths)
        .into_iter()
        .rev()
        .take(MAX_LOCAL_SCENARIOS)
        .rev();
    let load_scenario = |path: PathBuf| {
        Some((
            path.to_str()?.to_owned(),
            Scenario::load_scenario(path.to_str()?).ok()?,
        ))
    };
    newest
        .map(|(_, path)| path)
        .filter(|path| is_small(path))
        .filter_map(load_scenario)
        .collect()
}

/// The user did not select `directory`, so reading it must not delay the launcher.
fn is_small(directory: &Path) -> bool {
    let mut walk = ignore::WalkBuilder::new(directory);
    walk.standard_filters(false)
        .filter_entry(|entry| !files::is_byproduct(entry.path()));
    let entries: Vec<_> = walk
        .build()
        .take(MAX_LOCAL_FILES + 1)
        .flatten()
        .flat_map(|entry| entry.metadata())
        .collect();
    entries.len() <= MAX_LOCAL_FILES
        && entries
            .iter()
            .map(|metadata| metadata.len())
            .fold(0, u64::saturating_add)
            <= MAX_LOCAL_BYTES
}
