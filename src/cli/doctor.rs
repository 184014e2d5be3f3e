//! `twintrack doctor`.

use clap::Args;
use color_eyre::eyre::Result;

use crate::app::GlobalOptions;
use crate::app::output::{CommandExit, print_line};
use crate::authoring::doctor::{self, Diagnostic, Health};
use crate::scenario::Scenario;
use crate::text;

#[derive(Args)]
pub struct DoctorOptions {
    /// What you plan to run [default: every bundled scenario]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<String>,
    /// Repeatable: a model that you plan to race
    #[arg(long = "model", value_name = "PROVIDER/MODEL")]
    models: Vec<String>,
    /// Install their packages now, so that they work offline
    #[arg(long)]
    prepare: bool,
}

pub(super) async fn execute_command(
    options: &DoctorOptions,
    global_options: &GlobalOptions,
) -> Result<CommandExit> {
    let are_named = !options.scenarios.is_empty();
    let names = if are_named {
        options.scenarios.iter().map(String::as_str).collect()
    } else {
        Scenario::list_bundled_names()
    };
    let scenarios = names
        .into_iter()
        .map(Scenario::load_scenario)
        .collect::<Result<Vec<_>>>()?;
    let host = global_options.create_host([]);
    let mut failure_count = 0;
    let mut print_diagnostic = |diagnostic: Diagnostic| {
        failure_count += usize::from(diagnostic.health == Health::Failed);
        let symbol = match diagnostic.health {
            Health::Healthy => "✓",
            Health::Optional => "-",
            Health::Failed => "✗",
        };
        print_line(format!(
            "  {symbol} {:15} {}",
            diagnostic.topic,
            diagnostic.text.replace('\n', "\n      ")
        ));
    };

    print_line("Models");
    match global_options.load_catalog() {
        Ok(catalog) => {
            for diagnostic in doctor::diagnose_models(&catalog, &options.models).await {
                print_diagnostic(diagnostic);
            }
        }
        Err(error) => {
            print_diagnostic(Health::Failed.to_diagnostic("config", format!("{error:#}")))
        }
    }
    print_line("This machine");
    let size = if global_options.has_screen() {
        crossterm::terminal::size().ok()
    } else {
        None
    };
    print_diagnostic(doctor::diagnose_terminal(size, &host.env));
    match host.start_sandbox(&scenarios).await {
        Err(error) => {
            print_diagnostic(Health::Failed.to_diagnostic("sandbox", format!("{error:#}")))
        }
        Ok(sandbox) => {
            print_diagnostic(doctor::diagnose_sandbox(&sandbox));
            print_diagnostic(doctor::diagnose_browser(&scenarios, &sandbox, are_named));
            for diagnostic in doctor::diagnose_toolchains(&scenarios, &sandbox, are_named) {
                print_diagnostic(diagnostic);
            }
            for scenario in scenarios
                .iter()
                .filter(|scenario| scenario.manifest.setup.installs_packages())
            {
                print_diagnostic(
                    doctor::diagnose_packages(scenario, &sandbox, &host, options.prepare).await,
                );
            }
        }
    }
    if failure_count > 0 {
        print_line(format!(
            "{} to fix.",
            text::format_count(failure_count, "problem")
        ));
        return Ok(CommandExit::Failed);
    }
    print_line("Nothing is broken. Lines with - are optional.");
    Ok(CommandExit::Done)
}
