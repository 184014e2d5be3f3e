//! Starts races as job slots come free, and carries the user's commands to their tracks.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use color_eyre::eyre::{Result, bail};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::fork::plan_fork;
use super::plan::Plan;
use super::track_task::{TrackTask, is_complete};
use crate::engine::prepared::PreparedScenario;
use crate::engine::termination::Termination;
use crate::engine::track::{RunShared, TrackHandle};
use crate::events::{EngineCommand, Event, FORMAT, FailureCause, Fork, Run, StopReason};
use crate::files::Files;
use crate::model::Catalog;
use crate::prompt;

/// Lets the first requests go out before the audit's sandboxes compete with them for the processor.
const AUDIT_DELAY: Duration = Duration::from_millis(20);

pub struct Engine {
    pub(super) plan: Plan,
    pub(super) catalog: Arc<Catalog>,
    pub(super) scenarios: Vec<Arc<PreparedScenario>>,
    pub(super) shared: Arc<RunShared>,
    pub(super) output_directory: PathBuf,
    pub(super) commands: UnboundedReceiver<EngineCommand>,
    pub(super) running_races: JoinSet<()>,
    pub(super) handles: HashMap<usize, Arc<TrackHandle>>,
    pub(super) is_interactive: bool,
}

impl Engine {
    pub fn count_events(&self) -> usize {
        self.shared.log.read_state(|run| run.event_count)
    }

    pub fn get_plan(&self) -> &Plan {
        &self.plan
    }

    pub fn get_catalog(&self) -> Arc<Catalog> {
        Arc::clone(&self.catalog)
    }

    pub fn get_scenarios(&self) -> &[Arc<PreparedScenario>] {
        &self.scenarios
    }

    pub fn get_output_directory(&self) -> &Path {
        &self.output_directory
    }

    /// Runs every race. If `is_interactive`, it then waits for forks until the command sender is
    /// dropped.
    pub async fn run_races(mut self, is_interactive: bool) -> Result<()> {
        self.is_interactive = is_interactive;
        let shared = Arc::clone(&self.shared);
        let log = &shared.log;
        let mut pending_races = log.read_state(Run::list_races).into_iter();
        let mut scenario_checks = self.check_scenarios();
        let mut is_listening = true;
        loop {
            while self.running_races.len() < self.plan.get_job_count()
                && let Some(race) = pending_races.next()
            {
                self.start_race(race);
            }
            if self.running_races.is_empty() && scenario_checks.is_empty() {
                if !log.read_state(|run| run.is_finished) {
                    log.emit_event(
                        None,
                        Event::RunFinished {
                            interrupted: log.cancellation.is_cancelled(),
                        },
                    );
                }
                if !is_interactive || !is_listening || log.cancellation.is_cancelled() {
                    break;
                }
            }
            tokio::select! {
                Some(_) = self.running_races.join_next() => {}
                Some(_) = scenario_checks.join_next() => {}
                command = self.commands.recv(), if is_listening => {
                    is_listening = command.is_some();
                    self.handle_command(command.unwrap_or(EngineCommand::Cancel));
                }
            }
        }
        if let Some(error) = log.get_write_error() {
            let directory = self.output_directory.display();
            bail!(
                "the run stopped because {directory} cannot be written: {error}. \
                 Free some space, then `twintrack resume` it."
            );
        }
        Ok(())
    }

    pub(super) fn emit_resumption(&self) {
        self.shared.log.emit_event(
            None,
            Event::RunResumed {
                format: FORMAT,
                prompts_version: prompt::compute_version(),
            },
        );
    }

    /// Scores each scenario's starter and reference solution, beside the races.
    fn check_scenarios(&self) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        for prepared in &self.scenarios {
            if self.shared.log.read_state(|run| {
                run.starter_results
                    .contains_key(&prepared.get_scenario().name)
            }) {
                continue;
            }
            let (shared, prepared) = (Arc::clone(&self.shared), Arc::clone(prepared));
            tasks.spawn(async move {
                tokio::time::sleep(AUDIT_DELAY).await;
                let events = shared
                    .log
                    .cancellation
                    .run_until_cancelled(prepared.audit_scenario())
                    .await;
                for event in events.unwrap_or_default() {
                    shared.log.emit_event(None, event);
                }
            });
        }
        tasks
    }

    /// A race's tracks start together. The first to be spawned has a slight lead, so trials
    /// alternate the order.
    fn start_race(&mut self, mut track_indices: Vec<usize>) {
        if self
            .shared
            .log
            .read_state(|run| run.tracks[track_indices[0]].info.trial % 2 == 0)
        {
            track_indices.reverse();
        }
        let tasks: Vec<_> = track_indices
            .into_iter()
            .filter_map(|index| self.create_task(index, None))
            .collect();
        self.running_races.spawn(async move {
            let mut tracks: JoinSet<()> = tasks
                .into_iter()
                .map(TrackTask::run_to_completion)
                .collect();
            while tracks.join_next().await.is_some() {}
        });
    }

    /// Returns what is left to do for a track: all of it, only its scoring, or nothing.
    fn create_task(&mut self, index: usize, fork_files: Option<Files>) -> Option<TrackTask> {
        let (info, has_worked) = self.shared.log.read_state(|run| {
            let track = &run.tracks[index];
            if fork_files.is_none() && is_complete(track) {
                return None;
            }
            Some((track.info.clone(), track.delivered_iteration.is_some()))
        })?;
        let prepared = self
            .scenarios
            .iter()
            .find(|prepared| prepared.get_scenario().name == info.scenario)?;
        let handle = TrackHandle::new(&self.shared, index, self.is_interactive);
        let mut work = None;
        if !has_worked {
            let can_start = if handle.cancellation.is_cancelled() {
                Err(Termination::new_failure(
                    StopReason::Cancelled,
                    FailureCause::User,
                    "never started",
                ))
            } else {
                self.shared.budget.check_next_call(0.0)
            };
            if let Err(termination) = can_start {
                handle.emit_event(termination.into_event(None));
                return None;
            }
            let config = self
                .plan
                .track_configs
                .iter()
                .find(|config| config.name == info.name)?;
            work = Some((
                config.clone(),
                fork_files.unwrap_or_else(|| prepared.get_scenario().starter.clone()),
            ));
            handle.emit_event(Event::TrackStarted);
        }
        self.handles.insert(index, Arc::clone(&handle));
        Some(TrackTask {
            handle,
            prepared: Arc::clone(prepared),
            work,
            output_directory: self.output_directory.clone(),
            diagnosis_model: self.plan.diagnosis_model.clone(),
        })
    }

    fn handle_command(&mut self, command: EngineCommand) {
        let RunShared { log, pause, .. } = &*self.shared;
        match command {
            EngineCommand::Cancel => log.cancellation.cancel(),
            EngineCommand::Pause(is_paused) if is_paused != pause.borrow().is_some() => {
                log.emit_event(None, Event::Paused(is_paused));
                pause.send_replace(is_paused.then_some(0));
            }
            EngineCommand::Step => {
                pause.send_modify(|step_count| *step_count = step_count.map(|count| count + 1))
            }
            EngineCommand::StopTrack(index) if let Some(handle) = self.handles.get(&index) => {
                handle.cancellation.cancel()
            }
            EngineCommand::Hint(index, hint) if let Some(handle) = self.handles.get(&index) => {
                if handle.read_state(|track, _| track.can_receive_hints()) {
                    handle.emit_event(Event::Hinted(hint.clone()));
                    handle.add_hint(hint);
                }
            }
            EngineCommand::Answer(index, answer) if let Some(handle) = self.handles.get(&index) => {
                handle.send_answer(answer)
            }
            EngineCommand::Fork(fork) => {
                if let Err(error) = self.start_fork(&fork) {
                    self.shared.log.emit_event(
                        Some(fork.track),
                        Event::Notice(format!("Cannot fork: {error:#}")),
                    );
                }
            }
            EngineCommand::Pause(_)
            | EngineCommand::StopTrack(_)
            | EngineCommand::Hint(..)
            | EngineCommand::Answer(..) => {}
        }
    }

    fn start_fork(&mut self, fork: &Fork) -> Result<()> {
        let log = &self.shared.log;
        let (config, info, initial_files) =
            log.read_state(|run| plan_fork(fork, run, &self.plan, &self.catalog))?;
        let (index, is_finished) = log.read_state(|run| (run.tracks.len(), run.is_finished));
        if is_finished {
            self.emit_resumption();
        }
        log.emit_event(None, Event::TrackPlanned(Box::new(info)));
        self.plan.track_configs.push(config);
        if let Some(task) = self.create_task(index, Some(initial_files)) {
            self.running_races.spawn(task.run_to_completion());
        }
        Ok(())
    }
}
