//! A run from its start to its reports.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use color_eyre::eyre::{Report, Result};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use super::event_printer::{get_spending_limit, print_events};
use super::options::GlobalOptions;
use super::output::{CommandExit, print_conclusion, print_error, print_line};
use crate::authoring::stack::quote_shell_word;
use crate::engine::{Engine, EngineChannels, Plan};
use crate::events::{EngineCommand, Run, StopReason};
use crate::model::Catalog;
use crate::report::{self, Summary};
use crate::setup::Host;

pub struct RunSession {
    pub engine: Engine,
    pub channels: EngineChannels,
    pub output_directory: PathBuf,
}

impl RunSession {
    pub async fn start_run(
        plan: Plan,
        catalog: Arc<Catalog>,
        host: &Host,
        output_directory: Option<&Path>,
    ) -> Result<Self> {
        let (engine, channels) = Engine::start_run(plan, catalog, host, output_directory).await?;
        let output_directory = engine.get_output_directory().to_owned();
        Ok(Self {
            engine,
            channels,
            output_directory,
        })
    }

    /// Starts a run in a temporary directory, so that it is never listed among the saved runs.
    pub(super) async fn start_temporary_run(
        plan: Plan,
        catalog: Arc<Catalog>,
        global_options: &GlobalOptions,
    ) -> Result<(Self, TempDir)> {
        let directory = tempfile::tempdir()?;
        let host = global_options.create_host([directory.path().to_owned()]);
        let session = Self::start_run(plan, catalog, &host, Some(directory.path())).await?;
        Ok((session, directory))
    }

    pub async fn run_headless(self) -> RunOutcome {
        let mut signals = listen_for_stop_signals();
        let commands = self.channels.commands.clone();
        tokio::spawn(async move {
            if signals.next().await.is_some() {
                let _ = commands.send(EngineCommand::Cancel);
            }
        });
        let limit = get_spending_limit(self.engine.get_plan());
        let history_length = self.engine.count_events();
        let (engine_result, run) = tokio::join!(
            spawn_engine(self.engine, false),
            print_events(self.channels, limit, history_length)
        );
        RunOutcome::save_reports(run, self.output_directory, engine_result)
    }
}

/// Starts `engine` immediately in its own task. A panic in that task becomes the future's error.
pub(super) fn spawn_engine(
    engine: Engine,
    is_interactive: bool,
) -> impl Future<Output = Result<()>> {
    let task = tokio::spawn(engine.run_races(is_interactive));
    async { task.await? }
}

/// A run that is over, with its reports written.
pub struct RunOutcome {
    pub run: Run,
    /// `None` if the reports could not be written.
    report_directory: Option<PathBuf>,
    pub(super) errors: Vec<Report>,
}

impl RunOutcome {
    pub(super) fn save_reports(
        run: Run,
        output_directory: PathBuf,
        engine_result: Result<()>,
    ) -> Self {
        let report_result = report::write_reports(std::slice::from_ref(&run), &output_directory);
        Self {
            run,
            report_directory: report_result.is_ok().then_some(output_directory),
            errors: [engine_result, report_result]
                .into_iter()
                .filter_map(Result::err)
                .collect(),
        }
    }

    pub fn print_summary(&self) -> CommandExit {
        let summary = Summary::from_runs(std::slice::from_ref(&self.run));
        print_conclusion(&summary, self.report_directory.as_deref());
        if self.run.is_interrupted
            && let Some(directory) = &self.report_directory
        {
            let argument = quote_shell_word(&directory.to_string_lossy());
            print_line(format!("To finish it: twintrack resume {argument}"));
        }
        for error in &self.errors {
            print_error(error);
        }
        let has_track_error = self
            .run
            .tracks
            .iter()
            .any(|track| track.stop == Some(StopReason::Error));
        if !self.errors.is_empty() {
            CommandExit::Failed
        } else if self.run.is_interrupted {
            CommandExit::Interrupted
        } else if has_track_error {
            CommandExit::Failed
        } else {
            CommandExit::Done
        }
    }
}

/// Yields an item for each SIGINT, SIGTERM, SIGHUP or SIGQUIT. All of them request a clean stop.
pub fn listen_for_stop_signals() -> BoxStream<'static, ()> {
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
        SignalKind::quit(),
    ];
    let signals = kinds.into_iter().filter_map(|kind| signal(kind).ok());
    let streams = signals
        .map(|mut signal| futures_util::stream::poll_fn(move |context| signal.poll_recv(context)));
    futures_util::stream::select_all(streams).boxed()
}
