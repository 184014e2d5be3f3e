//! Shows a live race or a replay, and performs the effects that the race screen requests.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::unbounded_channel;

use super::app_servers::AppServers;
use super::controller::{App, FlowExit, Route};
use super::output::get_report_path;
use super::replay::{RECORDED_MODEL, Replay};
use super::session::{RunOutcome, RunSession, spawn_engine};
use crate::engine::{Plan, RUNS_DIRECTORY, RunRequest};
use crate::events::EngineCommand;
use crate::report;
use crate::tui::Card;
use crate::tui::race::{Captions, EventSource, RaceEffect, RaceScreen, ReplayPlayer};

/// A run that starts within this time shows no progress screen.
const PROGRESS_DELAY: Duration = Duration::from_millis(200);

impl App<'_> {
    pub(super) async fn run_race(&mut self, request: RunRequest) -> Route {
        let is_recording = request.models == [RECORDED_MODEL];
        match self.start_session(request).await {
            Ok(session) => {
                let (outcome, route) = self.watch_session(session, None).await;
                self.last_outcome = Some(outcome);
                route
            }
            Err(FlowExit::Quit) => Route::Quit,
            Err(FlowExit::Back) => {
                self.error_message = Some("The set-up was cancelled.".to_owned());
                Route::Launcher
            }
            Err(FlowExit::Failed(error)) => {
                self.error_message = Some(format!("{error:#}"));
                if is_recording && let Ok(replay) = Replay::from_recording(Some(&error)) {
                    return Route::Replay(replay);
                }
                Route::Launcher
            }
        }
    }

    /// Prepares the run of `request`, and shows the progress of package installation meanwhile.
    async fn start_session(&mut self, request: RunRequest) -> Result<RunSession, FlowExit> {
        let (progress_sender, progress_receiver) = unbounded_channel();
        let mut host = self.global_options.create_host([RUNS_DIRECTORY.into()]);
        host.confirm_setup = None;
        host.on_progress = Some(Arc::new(move |line| drop(progress_sender.send(line))));
        let plan = Plan::new(request, &self.catalog)?;
        let start = RunSession::start_run(plan, Arc::clone(&self.catalog), &host, None);
        let show_progress = async {
            tokio::time::sleep(PROGRESS_DELAY).await;
            let mut card = Card::new_progress("Getting ready", progress_receiver);
            self.tui.show_screen(&mut card).await
        };
        tokio::select! {
            session = start => Ok(session?),
            effect = show_progress => {
                effect?;
                Err(FlowExit::Back)
            }
        }
    }

    /// Shows a live race until the user leaves it, then writes its reports.
    pub(super) async fn watch_session(
        &mut self,
        session: RunSession,
        captions: Option<Captions>,
    ) -> (RunOutcome, Route) {
        let RunSession {
            engine,
            channels,
            output_directory,
        } = session;
        let is_lesson = captions.is_some();
        if !is_lesson {
            self.request = RunRequest {
                shard: None,
                ..engine.get_plan().request.clone()
            };
        }
        let mut app_servers = AppServers::new(engine.get_scenarios());
        let engine_task = spawn_engine(engine, true);
        let mut race = RaceScreen::new(EventSource::new_live(channels.events));
        race.captions = captions;
        let route = loop {
            let effect = tokio::select! {
                effect = self.tui.show_screen(&mut race) => effect.unwrap_or(RaceEffect::Quit),
                (track_index, address) = app_servers.wait_for_start() => {
                    race.show_app(track_index, address);
                    continue;
                }
            };
            match effect {
                RaceEffect::Command(command) => drop(channels.commands.send(command)),
                RaceEffect::Finished => write_reports(&mut race, &output_directory),
                RaceEffect::TryApps(track_indices) => {
                    for track_index in track_indices {
                        app_servers.start_app(&race.run, track_index);
                    }
                }
                RaceEffect::FallBack(scenario) => {
                    if let Some(replay) = Replay::find_latest(&scenario, &race.run) {
                        break Route::Replay(replay);
                    }
                    race.toast = Some(format!(
                        "No finished run of {scenario} is saved in {RUNS_DIRECTORY}/."
                    ));
                }
                RaceEffect::Ratchet { track, check } => {
                    match self.run_ratchet(&race.run.tracks[track], &check).await {
                        Ok(request) => break Route::Race(Box::new(request)),
                        Err(FlowExit::Quit) => break Route::Quit,
                        Err(FlowExit::Back) => {}
                        Err(FlowExit::Failed(error)) => race.toast = Some(format!("{error:#}")),
                    }
                }
                RaceEffect::Restart => break Route::Race(Box::new(self.request.clone())),
                effect => {
                    if let Some(route) = self.handle_common_effect(effect, &mut race) {
                        break route;
                    }
                }
            }
        };
        let _ = channels.commands.send(EngineCommand::Cancel);
        let (engine_result, ()) = tokio::join!(engine_task, race.drain_events());
        (
            RunOutcome::save_reports(race.run, output_directory, engine_result),
            route,
        )
    }

    pub(super) async fn show_replay(&mut self, replay: Replay) -> Route {
        let player = ReplayPlayer::new(replay.records, replay.speed);
        let mut race = RaceScreen::new(EventSource::Replay(player));
        let report_path = replay.directory.as_deref().map(get_report_path);
        race.report_path = report_path.filter(|path| path.is_file());
        race.seek_to(0);
        loop {
            let effect = self
                .tui
                .show_screen(&mut race)
                .await
                .unwrap_or(RaceEffect::Quit);
            if let Some(route) = self.handle_common_effect(effect, &mut race) {
                return route;
            }
        }
    }

    /// Performs the effects that a live race and a replay share. Returns a route to leave `race`.
    fn handle_common_effect(&mut self, effect: RaceEffect, race: &mut RaceScreen) -> Option<Route> {
        match effect {
            RaceEffect::Leave => return Some(Route::Launcher),
            RaceEffect::Quit => return Some(Route::Quit),
            RaceEffect::Copy(text) => {
                self.tui.copy_to_clipboard(&text);
                race.toast = Some("Sent to the terminal's clipboard.".to_owned());
            }
            RaceEffect::OpenReport => {
                let path = std::path::absolute(race.report_path.as_ref()?).ok()?;
                // The toast names the path, which suffices if no browser opens.
                let _ = open::that_detached(&path);
                race.toast = Some(format!("The report is {}", path.display()));
            }
            _ => {}
        }
        None
    }
}

fn write_reports(race: &mut RaceScreen, output_directory: &Path) {
    match report::write_reports(std::slice::from_ref(&race.run), output_directory) {
        Ok(()) => race.report_path = Some(get_report_path(output_directory)),
        Err(error) => race.toast = Some(format!("The reports cannot be written: {error:#}")),
    }
}
