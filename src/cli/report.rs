//! `twintrack report`.

use std::path::PathBuf;

use clap::Args;
use color_eyre::eyre::{Result, WrapErr, bail};

use crate::app::Requirements;
use crate::app::arguments::parse_run_directory;
use crate::app::output::CommandExit;
use crate::engine::RUNS_DIRECTORY;
use crate::events::log;

#[derive(Args)]
pub struct ReportOptions {
    /// The runs' directories
    #[arg(required = true, value_name = "RUN", value_parser = parse_run_directory)]
    runs: Vec<PathBuf>,
    /// Where the reports go [default: the run's directory; for several, a new one under
    /// twintrack-runs/]
    #[arg(id = "out", long = "out", value_name = "DIR")]
    output_directory: Option<PathBuf>,
    #[command(flatten)]
    requirements: Requirements,
}

pub(super) fn execute_command(options: &ReportOptions) -> Result<CommandExit> {
    let runs = options
        .runs
        .iter()
        .map(|run| log::load_run(run))
        .collect::<Result<Vec<_>>>()?;
    let output_directory = match (&options.output_directory, &options.runs[..]) {
        (Some(output_directory), _) => output_directory.clone(),
        (None, [run_directory]) => log::get_run_directory(run_directory),
        (None, _) => PathBuf::from(RUNS_DIRECTORY).join(format!(
            "{}-merged",
            jiff::ZonedDateTime::now().strftime("%Y-%m-%d-%H%M%S")
        )),
    };
    if log::read_run_info(&output_directory)
        .is_some_and(|owner| runs.iter().any(|run| run.info.id != owner.id))
    {
        bail!(
            "{} is another run's directory, and its reports are never overwritten; choose another --out",
            output_directory.display()
        );
    }
    std::fs::create_dir_all(&output_directory)
        .wrap_err_with(|| format!("cannot create {}", output_directory.display()))?;
    options.requirements.report_runs(&runs, &output_directory)
}
