//! `twintrack resume`.

use std::path::PathBuf;

use clap::Args;
use color_eyre::eyre::{Result, WrapErr};

use crate::app::arguments::{parse_dollars, parse_run_directory};
use crate::app::output::{CommandExit, print_line};
use crate::app::{GlobalOptions, Requirements, RunSession, show_run};
use crate::engine::{Engine, Plan, RunRequest, is_complete};
use crate::events::log;
use crate::report::Summary;

#[derive(Args)]
pub struct ResumeOptions {
    /// The run's directory
    #[arg(id = "run", value_name = "RUN", value_parser = parse_run_directory)]
    run_directory: PathBuf,
    /// A new limit for the whole run, counting what it has spent
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    max_total_cost: Option<f64>,
    #[command(flatten)]
    requirements: Requirements,
}

pub(super) async fn execute_command(
    options: ResumeOptions,
    global_options: &GlobalOptions,
) -> Result<CommandExit> {
    let output_directory = log::get_run_directory(&options.run_directory);
    let saved_run = log::load_run(&output_directory)?;
    // This needs no key, scenario or sandbox, so a CI step can always end with `resume`.
    if saved_run.is_finished
        && !saved_run.is_interrupted
        && saved_run.tracks.iter().all(is_complete)
    {
        print_line("Every trial is finished and scored, so there is nothing to resume.");
        return options
            .requirements
            .report_runs(&[saved_run], &output_directory);
    }
    let mut request: RunRequest = serde_json::from_value(saved_run.info.request)
        .wrap_err("the log's `run_started` event has no valid request")?;
    request.max_total_cost = options.max_total_cost.or(request.max_total_cost);
    let catalog = global_options.load_catalog()?;
    let plan = Plan::new(request, &catalog).wrap_err("cannot set the run up again")?;
    options.requirements.check_names(&plan)?;
    let (engine, channels) = Engine::resume_run(
        plan,
        catalog,
        &global_options.create_host([output_directory.clone()]),
        &output_directory,
    )
    .await?;
    let session = RunSession {
        engine,
        channels,
        output_directory,
    };
    let (run, exit) = show_run(session, global_options).await;
    Ok(options
        .requirements
        .apply_to_exit(&Summary::from_runs(&[run]), exit))
}
