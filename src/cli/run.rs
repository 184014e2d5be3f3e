//! `twintrack run`.

use std::path::{Path, PathBuf};

use std::time::Duration;

use clap::Args;
use color_eyre::eyre::{Result, bail};

use crate::agent::Agent;
use crate::app::arguments::{
    parse_count, parse_dollars, parse_duration, parse_proportion, parse_shard, parse_temperature,
};
use crate::app::output::CommandExit;
use crate::app::{GlobalOptions, Requirements, RunSession, show_run};
use crate::engine::{Plan, RunRequest, Shard, split_track};
use crate::events::ModelSettings;
use crate::model::Catalog;
use crate::report::Summary;
use crate::scenario::{LimitOverrides, Scenario};
use crate::text;

const EXAMPLES: &str = "Examples:
  twintrack run slugify --model ollama/smollm2:1.7b
  twintrack run cosmic-conquest --model gemini/gemini-3.8-flash --track raw --track agent --track harness
  twintrack run ./task --track raw@openai/gpt-6.2-sol --track harness@openai/gpt-6-luna --trials 20";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct RunOptions {
    /// A bundled name or a directory
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<String>,
    /// Repeatable: each track that names no model runs on each
    #[arg(long = "model", value_name = "PROVIDER/MODEL")]
    models: Vec<String>,
    /// Repeatable: a bundled harness, a TOML file, or an outside agent such as gemini [default: raw
    /// and harness]
    #[arg(long = "track", value_name = "HARNESS[@PROVIDER/MODEL]")]
    tracks: Vec<String>,
    /// Answers the rubric's judge checks [default: the tracks' model]
    #[arg(long, value_name = "PROVIDER/MODEL")]
    judge: Option<String>,
    /// The run's directory [default: a new one under twintrack-runs/]
    #[arg(id = "out", long = "out", value_name = "DIR")]
    output_directory: Option<PathBuf>,

    /// Reasoning effort, such as low or high
    #[arg(long, help_heading = "Model settings")]
    effort: Option<String>,
    /// Sampling temperature
    #[arg(long, value_parser = parse_temperature, help_heading = "Model settings")]
    temperature: Option<f64>,
    /// The maximum number of tokens in one reply
    #[arg(long, value_name = "TOKENS", value_parser = parse_count::<u64>, help_heading = "Model settings")]
    max_output: Option<u64>,

    /// Iterations for each track [default: 5, or the scenario's]
    #[arg(long, value_name = "N", value_parser = parse_count::<u32>, help_heading = "Limits")]
    max_iterations: Option<u32>,
    /// For each track [default: 2]
    #[arg(long, value_name = "USD", value_parser = parse_dollars, help_heading = "Limits")]
    max_cost: Option<f64>,
    /// For each track [default: 5000000]
    #[arg(long, value_name = "N", value_parser = parse_count::<u64>, help_heading = "Limits")]
    max_tokens: Option<u64>,
    /// Each track's working time, such as 90s or 10m [default: 30m, or the scenario's]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Limits")]
    max_time: Option<Duration>,
    /// For the whole run, judging included
    #[arg(long, value_name = "USD", value_parser = parse_dollars, help_heading = "Limits")]
    max_total_cost: Option<f64>,

    /// Repeats of each race [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_count::<u32>, help_heading = "Evidence")]
    trials: Option<u32>,
    /// Races at once [default: 4, or 1 with a local model]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000), help_heading = "Evidence")]
    jobs: Option<u16>,
    /// Also race each harness with each of its parts removed
    #[arg(long, help_heading = "Evidence")]
    ablate: bool,
    /// Run only this share of the races; `twintrack report` merges the shards
    #[arg(long, value_name = "I/N", value_parser = parse_shard, help_heading = "Evidence")]
    shard: Option<Shard>,
    /// Acceptance rates this close count as equivalent [default: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = parse_proportion, help_heading = "Evidence")]
    margin: Option<f64>,
    /// Have a model read each trial and say what went wrong
    #[arg(long, value_name = "PROVIDER/MODEL", help_heading = "Evidence")]
    diagnose: Option<String>,
    #[command(flatten)]
    requirements: Requirements,
}

pub(super) async fn execute_command(
    options: RunOptions,
    global_options: &GlobalOptions,
) -> Result<CommandExit> {
    let catalog = global_options.load_catalog()?;
    let request = build_request(&options);
    if request.lacks_model(&catalog) && catalog.get_default_model().is_none() {
        // An invalid scenario is reported before the missing model.
        for argument in &request.scenarios {
            Scenario::load_scenario(argument)?;
        }
        bail!("{}", describe_model_choices(&catalog).await);
    }
    let plan = Plan::new(request, &catalog)?;
    options.requirements.check_names(&plan)?;
    let host = global_options.create_host(options.output_directory.clone());
    let session =
        RunSession::start_run(plan, catalog, &host, options.output_directory.as_deref()).await?;
    let (run, exit) = show_run(session, global_options).await;
    Ok(options
        .requirements
        .apply_to_exit(&Summary::from_runs(&[run]), exit))
}

fn build_request(options: &RunOptions) -> RunRequest {
    let mut arguments = options.scenarios.iter().chain(&options.tracks);
    let has_path = arguments.any(|argument| Path::new(split_track(argument).0).exists());
    RunRequest {
        scenarios: options.scenarios.clone(),
        tracks: options.tracks.clone(),
        models: options.models.clone(),
        judge: options.judge.clone(),
        diagnose: options.diagnose.clone(),
        trials: options.trials,
        jobs: options.jobs.map(usize::from),
        limits: LimitOverrides {
            iterations: options.max_iterations,
            cost: options.max_cost,
            tokens: options.max_tokens,
            time: options.max_time,
            ..LimitOverrides::default()
        },
        max_total_cost: options.max_total_cost,
        settings: ModelSettings {
            effort: options.effort.clone(),
            temperature: options.temperature,
            max_output: options.max_output,
        },
        ablate: options.ablate,
        shard: options.shard,
        margin: options.margin,
        directory: if has_path {
            std::env::current_dir().ok()
        } else {
            None
        },
        ..RunRequest::default()
    }
}

async fn describe_model_choices(catalog: &Catalog) -> String {
    let mut lines = vec![
        "choose a model with --model PROVIDER/MODEL, or set `default_model` in your config."
            .to_owned(),
    ];
    for discovery in catalog.discover_models().await {
        let models = discovery.models.unwrap_or_default();
        let examples: Vec<_> = models
            .iter()
            .take(4)
            .map(|model| format!("{}/{model}", discovery.provider))
            .collect();
        if !examples.is_empty() {
            lines.push(format!(
                "  {} ({})",
                examples.join(", "),
                text::format_count(models.len(), "model")
            ));
        }
    }
    let agents = Agent::list_installed(catalog);
    if !agents.is_empty() {
        lines.push(format!("  {} (outside agents)", agents.join(", ")));
    }
    lines.push(match lines.len() {
        1 => "None was found: set a key such as OPENAI_API_KEY, or start Ollama. With no model, `twintrack` plays a recorded race.".to_owned(),
        _ => "`twintrack list models` shows them all.".to_owned(),
    });
    lines.join("\n")
}
