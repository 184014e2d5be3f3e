//! The command line: one file per command, with its options and its run function.

mod check;
mod demo;
mod doctor;
mod export;
mod generate;

mod import;

mod learn;
mod list;
mod new;
mod ratchet;
mod replay;
mod report;
mod resume;
mod run;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};
use color_eyre::eyre::Result;
use tokio::runtime::Runtime;

use crate::app::output::{CommandExit, print_error};
use crate::app::{GlobalOptions, install_error_hooks};
use crate::scenario::Scenario;

const EXAMPLES: &str = "Examples:
  twintrack                                              open the launcher
  twintrack run slugify --model ollama/smollm2:1.7b      race raw against harness
  twintrack run ./task --model openai/gpt-6-luna --trials 10 --ablate
  twintrack replay twintrack-runs/RUN                    play a saved run back
  twintrack doctor                                       check this machine before a talk";

/// Races a model with no harness against the same model in a harness.
#[derive(Parser)]
#[command(name = "twintrack", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<CliCommand>,
    #[command(flatten)]
    global_options: GlobalOptions,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Race tracks on one scenario or more
    Run(Box<run::RunOptions>),
    /// Take a short lesson, with no key and no network
    Learn(learn::LearnOptions),
    /// Play a saved run back
    Replay(replay::ReplayOptions),
    /// Finish an interrupted run
    Resume(resume::ResumeOptions),
    /// Rebuild reports from event logs; several runs merge into one
    Report(report::ReportOptions),
    /// Write a run in another tool's format
    Export(export::ExportOptions),
    /// Prove that a rubric is sound, or score a directory against it
    Check(check::CheckOptions),
    /// Make a scenario, from nothing or from a project and its tests
    New(new::NewOptions),
    /// Make scenarios of Exercism exercises
    Import(import::ImportOptions),
    /// Turn a failure into a lasting rule or check
    Ratchet(ratchet::RatchetOptions),
    /// Show scenarios, harnesses, runs or models
    List(list::ListOptions),
    /// Check keys, servers, the sandbox and toolchains
    Doctor(doctor::DoctorOptions),
    /// Print shell completions, the manual page or a JSON Schema
    #[command(subcommand)]
    Generate(generate::GenerateOptions),
}

pub fn run_cli() -> ExitCode {
    let exit = parse_and_dispatch().unwrap_or_else(|error| {
        print_error(&error);
        CommandExit::Refused
    });
    ExitCode::from(exit as u8)
}

fn parse_and_dispatch() -> Result<CommandExit> {
    install_error_hooks()?;
    let cli = Cli::try_parse().unwrap_or_else(|error| add_usage_hint(error).exit());
    Runtime::new()?.block_on(dispatch_command(cli))
}

/// Suggests `twintrack run NAME` for `twintrack NAME` if `NAME` is a scenario.
fn add_usage_hint(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(argument)) = error.get(ContextKind::InvalidSubcommand).cloned()
        && Scenario::load_scenario(&argument).is_ok()
    {
        error.insert(
            ContextKind::SuggestedSubcommand,
            ContextValue::String(format!("run {argument}")),
        );
    }
    error
}

async fn dispatch_command(cli: Cli) -> Result<CommandExit> {
    let global_options = cli.global_options;
    global_options.validate_config_path()?;
    match cli.command {
        None => demo::execute_command(&global_options).await,
        Some(CliCommand::Replay(options)) => {
            replay::execute_command(&options, &global_options).await
        }
        Some(CliCommand::Learn(options)) => learn::execute_command(&options, &global_options).await,
        Some(CliCommand::Run(options)) => run::execute_command(*options, &global_options).await,
        Some(CliCommand::Resume(options)) => {
            resume::execute_command(options, &global_options).await
        }
        Some(CliCommand::Report(options)) => report::execute_command(&options),
        Some(CliCommand::Export(options)) => export::execute_command(&options).await,
        Some(CliCommand::Check(options)) => check::execute_command(&options, &global_options).await,
        Some(CliCommand::New(options)) => new::execute_command(&options),
        Some(CliCommand::Import(options)) => import::execute_command(&options),
        Some(CliCommand::Ratchet(options)) => {
            ratchet::execute_command(&options, &global_options).await
        }
        Some(CliCommand::List(options)) => list::execute_command(&options, &global_options).await,
        Some(CliCommand::Doctor(options)) => {
            doctor::execute_command(&options, &global_options).await
        }
        Some(CliCommand::Generate(options)) => generate::execute_command(&options, Cli::command()),
    }
}
