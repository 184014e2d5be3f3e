//! `twintrack check`.

use std::path::{Path, PathBuf};

use clap::Args;
use color_eyre::eyre::{Result, WrapErr};

use crate::app::GlobalOptions;
use crate::app::output::{CommandExit, print_error, print_line};
use crate::authoring::soundness::{RubricValidator, ValidationResult};
use crate::checks::{GradingContext, Judge};
use crate::events::{CallRole, CheckStatus, Score};
use crate::files::Directory;
use crate::scenario::Scenario;

#[derive(Args)]
pub struct CheckOptions {
    /// Bundled names or directories
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<String>,
    /// Score this directory instead; the status is 0 if it passes every spec check that is not
    /// skipped
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Run the judge checks with this model [default: skip them]
    #[arg(long, value_name = "PROVIDER/MODEL")]
    judge: Option<String>,
}

pub(super) async fn execute_command(
    options: &CheckOptions,
    global_options: &GlobalOptions,
) -> Result<CommandExit> {
    let model = options
        .judge
        .as_ref()
        .map(|name| global_options.load_catalog()?.resolve_model(name))
        .transpose()?;
    let judge = model.as_ref().map(|model| Judge {
        model,
        role: CallRole::FinalJudge,
        emit: &|_| (),
    });
    let mut exit = CommandExit::Done;
    for argument in &options.scenarios {
        match check_scenario(
            argument,
            options.workspace.as_deref(),
            judge.as_ref(),
            global_options,
        )
        .await
        {
            Ok(true) => {}
            Ok(false) => exit = CommandExit::Failed,
            Err(error) => {
                print_error(&error);
                exit = CommandExit::Failed;
            }
        }
    }
    Ok(exit)
}

async fn check_scenario(
    argument: &str,
    workspace: Option<&Path>,
    judge: Option<&Judge<'_>>,
    global_options: &GlobalOptions,
) -> Result<bool> {
    let scenario = Scenario::load_scenario(argument)?;
    let host = global_options.create_host(workspace.map(Path::to_owned));
    let sandbox = host.start_sandbox(std::slice::from_ref(&scenario)).await?;
    let grading_context = GradingContext::prepare_scenario(&host, scenario, &sandbox).await?;
    let validator = RubricValidator {
        grading_context: &grading_context,
        judge,
    };
    let scenario = &grading_context.scenario;
    print_line(format!("{} · {}", scenario.name, scenario.manifest.title));
    for check in &scenario.rubric {
        if let Some(reason) = validator.get_skip_reason(check) {
            print_line(format!(
                "  - {} {}: skipped, {reason}",
                check.id, check.title
            ));
        }
    }
    if let Some(directory) = workspace {
        return score_directory(&validator, directory).await;
    }
    let is_sound = validator.validate_rubric(print_validation_result).await;
    print_line(format!(
        "{} is {}.",
        scenario.name,
        if is_sound {
            "sound"
        } else {
            "not proved sound"
        }
    ));
    Ok(is_sound)
}

fn print_validation_result(result: &ValidationResult) {
    match &result.problems[..] {
        [] => print_line(format!("  ✓ {}", result.statement)),
        failures => print_line(format!(
            "  ✗ expected: {}\n{}",
            result.statement,
            indent_lines(&failures.join("\n"))
        )),
    };
}

async fn score_directory(validator: &RubricValidator<'_>, directory: &Path) -> Result<bool> {
    let files = Directory::open_existing(directory).and_then(|mut directory| directory.read_all());
    let files =
        files.wrap_err_with(|| format!("cannot read the workspace {}", directory.display()))?;
    let checks = validator.list_checks();
    let results = validator.score_files(&checks, &files).await;
    for (check, result) in checks.iter().zip(&results) {
        let title = format!(
            "  {} {} {} ({})",
            result.status.get_symbol(),
            check.id,
            check.title,
            check.to_info().scope
        );
        match result.status {
            CheckStatus::Passed => print_line(format!("{title}: {}", result.get_headline())),
            status => print_line(format!(
                "{title}: {status}\n{}",
                indent_lines(&result.detail)
            )),
        };
    }
    let score = Score::from_results(
        &checks
            .iter()
            .map(|check| check.to_info())
            .collect::<Vec<_>>(),
        &results,
    );
    let skipped_count = validator.grading_context.scenario.rubric.len() - checks.len();
    print_line(if skipped_count == 0 {
        score.to_string()
    } else {
        format!("{score}, {skipped_count} skipped")
    });
    Ok(score.spec.total > 0 && score.spec.get_verdict() == Some(true))
}

fn indent_lines(lines: &str) -> String {
    lines
        .lines()
        .map(|line| format!("      {line}").trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}
