//! Opens a run: a new one, or one that continues from its log.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use color_eyre::eyre::{Result, WrapErr, bail, ensure};
use futures_util::future::try_join_all;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::engine::Engine;
use super::plan::{Plan, iter_numbered_names};
use crate::checks::GradingContext;
use crate::engine::budget::Budget;
use crate::engine::event_log::EventLog;
use crate::engine::prepared::PreparedScenario;
use crate::engine::track::{RunShared, WorkerConfig, validate_track};
use crate::events::{
    EngineCommand, Event, EventRecord, FORMAT, Rates, Run, RunInfo, SandboxInfo, log,
};
use crate::model::Catalog;
use crate::setup::Host;
use crate::{prompt, text};

/// Holds the runs for which no output directory is given.
pub const RUNS_DIRECTORY: &str = "twintrack-runs";
const DEFAULT_MARGIN: f64 = 0.1;

/// The caller's connection to a running engine.
pub struct EngineChannels {
    pub events: UnboundedReceiver<EventRecord>,
    pub commands: UnboundedSender<EngineCommand>,
}

impl Engine {
    /// Does all that can fail because of the user's input. The output directory is created last, so
    /// that a refusal leaves nothing behind.
    pub async fn start_run(
        plan: Plan,
        catalog: Arc<Catalog>,
        host: &Host,
        output_directory: Option<&Path>,
    ) -> Result<(Self, EngineChannels)> {
        if let Some(path) = output_directory {
            let is_in_use = path.is_file()
                || path
                    .read_dir()
                    .is_ok_and(|mut entries| entries.next().is_some());
            ensure!(
                !is_in_use,
                "output directory `{}` is not empty, and is never overwritten; \
                 pass an empty or new directory to --out",
                path.display()
            );
        }
        let scenarios = prepare_scenarios(&plan, host).await?;
        let output_directory = match output_directory {
            Some(path) => {
                std::fs::create_dir_all(path)
                    .wrap_err_with(|| format!("cannot create {}", path.display()))?;
                path.to_owned()
            }
            None => create_default_directory(&plan).wrap_err_with(|| {
                format!("cannot create a directory in {RUNS_DIRECTORY}; choose another with --out")
            })?,
        };
        let writer = log::LogWriter::create_log(&output_directory)?;
        let (engine, channels) = Self::new(
            plan,
            catalog,
            scenarios,
            output_directory,
            writer,
            Vec::new(),
        );

        let (plan, started) = (&engine.plan, jiff::Timestamp::now());
        let random = RandomState::new().hash_one(started) as u32;
        let info = RunInfo {
            format: FORMAT,
            id: format!("{:x}-{random:08x}", started.as_second()),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            prompts_version: prompt::compute_version(),
            started_at: started,
            sandbox: engine.get_sandbox_info(),
            scenarios: plan
                .scenarios
                .iter()
                .map(|scenario| scenario.to_info())
                .collect(),
            max_total_cost: plan.request.max_total_cost,
            margin: plan.request.margin.unwrap_or(DEFAULT_MARGIN),
            request: serde_json::to_value(&plan.request)?,
        };
        engine
            .shared
            .log
            .emit_event(None, Event::RunStarted(Box::new(info)));
        if let Some(error) = engine.shared.log.get_write_error() {
            // A partial first line cannot be resumed, and would keep the directory from being used
            // again.
            let _ = std::fs::remove_file(engine.output_directory.join(log::FILE_NAME));
            bail!(
                "cannot write to {}: {error}; free some space, or choose another --out",
                engine.output_directory.display()
            );
        }
        engine.announce_tracks();
        engine.warn_of_unknown_prices();
        Ok((engine, channels))
    }

    /// Continues from a log. Finished trials stay as they are; the others start again.
    pub async fn resume_run(
        plan: Plan,
        catalog: Arc<Catalog>,
        host: &Host,
        output_directory: &Path,
    ) -> Result<(Self, EngineChannels)> {
        let (writer, records) = log::LogWriter::reopen_log(output_directory)?;
        let run: Run = records.iter().cloned().collect();
        validate_resumption(&plan, &run)?;
        let scenarios = prepare_scenarios(&plan, host).await?;
        let (engine, channels) = Self::new(
            plan,
            catalog,
            scenarios,
            output_directory.to_owned(),
            writer,
            records,
        );
        engine.emit_resumption();
        let tier = engine.get_sandbox_info().tier;
        if tier != run.info.sandbox.tier {
            engine
                .shared
                .log
                .emit_event(None, Event::SandboxChanged { tier });
        }
        engine.announce_tracks();
        Ok((engine, channels))
    }

    fn new(
        plan: Plan,
        catalog: Arc<Catalog>,
        scenarios: Vec<Arc<PreparedScenario>>,
        output_directory: PathBuf,
        writer: log::LogWriter,
        earlier_records: Vec<EventRecord>,
    ) -> (Self, EngineChannels) {
        let (event_sender, event_receiver) = unbounded_channel();
        let (command_sender, command_receiver) = unbounded_channel();
        let log = EventLog::new(writer, earlier_records, event_sender);
        let budget = log.read_state(|run| Budget::new(plan.request.max_total_cost, run));
        let engine = Self {
            plan,
            catalog,
            scenarios,
            shared: Arc::new(RunShared {
                log,
                budget,
                pause: watch::Sender::new(None),
            }),
            output_directory,
            commands: command_receiver,
            running_races: JoinSet::new(),
            handles: HashMap::new(),
            is_interactive: false,
        };
        (
            engine,
            EngineChannels {
                events: event_receiver,
                commands: command_sender,
            },
        )
    }

    fn get_sandbox_info(&self) -> SandboxInfo {
        let tier = self.scenarios[0].grading_context.sandbox.get_tier();
        SandboxInfo {
            tier: tier.to_string(),
            limitations: tier.describe_limitations().map(str::to_owned),
        }
    }

    fn warn_of_unknown_prices(&self) {
        let mut warnings = BTreeSet::new();
        for model in self
            .plan
            .iter_models()
            .filter(|model| model.is_paid() && model.get_rates(0).is_none())
        {
            warnings.insert(format!(
                "{} has no known price, so cost limits assume {}.",
                model.get_name(),
                Rates::ASSUMED
            ));
        }
        for config in self
            .plan
            .track_configs
            .iter()
            .filter(|config| matches!(config.worker, WorkerConfig::Agent(_)))
        {
            warnings.insert(format!(
                "{} spends on its own login; cost limits see only what it reports.",
                config.worker.get_name()
            ));
        }
        for warning in warnings {
            self.shared.log.emit_event(None, Event::Notice(warning));
        }
    }

    fn announce_tracks(&self) {
        let announced_count = self.shared.log.read_state(|run| run.tracks.len());
        for (index, (scenario, config, trial)) in
            self.plan.iter_tracks().enumerate().skip(announced_count)
        {
            let info = self.plan.create_track_info(scenario, config, trial, index);
            self.shared
                .log
                .emit_event(None, Event::TrackPlanned(Box::new(info)));
        }
    }
}

/// `create_dir` fails if the name is taken, so runs that start in the same second get different
/// directories.
fn create_default_directory(plan: &Plan) -> io::Result<PathBuf> {
    let mut stem = format!(
        "{}-{}",
        jiff::ZonedDateTime::now().strftime("%Y-%m-%d-%H%M%S"),
        plan.scenarios[0].name
    );
    if let Some(shard) = plan.request.shard {
        stem += &format!("-shard-{}", shard.number);
    }
    std::fs::create_dir_all(RUNS_DIRECTORY)?;
    for name in iter_numbered_names(&stem) {
        let path = Path::new(RUNS_DIRECTORY).join(name);
        match std::fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => return result.map(|()| path),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

fn validate_resumption(plan: &Plan, run: &Run) -> Result<()> {
    ensure!(
        run.missing_blobs.is_empty(),
        "files in this run's blobs/ directory are missing or damaged; restore them, or start a new run"
    );
    let remedy = "so its trials cannot be mixed; start a new run";
    for scenario in &plan.scenarios {
        let saved = run.find_scenario(&scenario.name);
        if saved.is_none_or(|saved| saved.version != scenario.to_info().version) {
            let mut paths = text::to_single_line(
                &saved
                    .map_or_default(|saved| scenario.find_changed_files(saved))
                    .join(", "),
                300,
            );
            if !paths.is_empty() {
                paths = format!(" ({paths})");
            }
            bail!(
                "the scenario {} has changed since this run{paths}, {remedy}",
                scenario.name
            );
        }
    }
    for config in &plan.track_configs {
        let saved = run
            .tracks
            .iter()
            .find(|track| track.info.name == config.name);
        let is_same = saved
            .is_none_or(|track| track.info.harness.version == config.harness.to_info().version);
        ensure!(
            is_same,
            "the harness {} has changed since this run, {remedy}",
            config.name
        );
    }
    Ok(())
}

async fn prepare_scenarios(plan: &Plan, host: &Host) -> Result<Vec<Arc<PreparedScenario>>> {
    let sandbox = host.start_sandbox(&plan.scenarios).await?;
    let mut scenarios = Vec::new();
    for scenario in &plan.scenarios {
        let context = GradingContext::prepare_scenario(host, scenario.clone(), &sandbox).await?;
        try_join_all(
            plan.track_configs
                .iter()
                .map(|config| validate_track(config, &context)),
        )
        .await?;
        scenarios.push(Arc::new(PreparedScenario::new(context, plan.judge.clone())));
    }
    Ok(scenarios)
}
