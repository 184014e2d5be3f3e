//! `twintrack import`.

use std::path::PathBuf;

use clap::Args;
use color_eyre::eyre::{Result, ensure};

use crate::app::output::{CommandExit, print_error, print_line};
use crate::authoring::stack::quote_shell_word;
use crate::authoring::{draft, exercism};
use crate::text;

#[derive(Args)]
pub struct ImportOptions {
    /// Exercises in Exercism's layout, or directories that hold some
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The output directory; each scenario gets a subdirectory
    #[arg(id = "out", long = "out", value_name = "DIR")]
    output_directory: PathBuf,
}

pub(super) fn execute_command(options: &ImportOptions) -> Result<CommandExit> {
    let mut exercises = Vec::new();
    for path in &options.paths {
        let path_exercises = exercism::find_exercises(path);
        ensure!(
            !path_exercises.is_empty(),
            "there is no exercise in {}; an exercise has .meta/config.json",
            path.display()
        );
        exercises.extend(path_exercises);
    }
    let mut imported_count = 0;
    for exercise in &exercises {
        match exercism::convert_exercise(exercise).and_then(|(name, files)| {
            draft::write_scenario(&options.output_directory.join(name), files)
        }) {
            Ok(scenario) => {
                imported_count += 1;
                print_line(scenario.name);
            }
            Err(error) => print_error(&error.wrap_err(format!("skipped {}", exercise.display()))),
        }
    }
    print_line(format!(
        "Imported {imported_count} of {}.",
        text::format_count(exercises.len(), "exercise")
    ));
    if imported_count > 0 {
        print_line(format!(
            "Next: twintrack check {}/*",
            quote_shell_word(&options.output_directory.to_string_lossy())
        ));
    }
    Ok(if imported_count == exercises.len() {
        CommandExit::Done
    } else {
        CommandExit::Failed
    })
}
