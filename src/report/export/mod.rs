//! A run in other tools' formats.

mod atif;
mod csv;
mod encoding;
mod junit;
mod otlp;

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, ensure};

pub use otlp::encode_otlp_json;

use super::output::write_atomically;
use super::summary::Summary;
use crate::events::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportFormat {
    /// Agent trajectories in ATIF 1.8, one file for each trial
    Atif,
    /// OpenTelemetry GenAI spans, as OTLP JSON
    Otlp,
    /// JUnit XML, with a test case for each check
    Junit,
    /// One line for each trial, safe in a spreadsheet
    Csv,
}

/// Returns the paths of the files written into `output_directory`.
pub fn write_export(
    run: &Run,
    format: ExportFormat,
    output_directory: &Path,
) -> Result<Vec<PathBuf>> {
    ensure!(
        !run.tracks.is_empty(),
        "there is nothing to export: the run holds no trials"
    );
    let summary = Summary::from_runs(std::slice::from_ref(run));
    let write_single_file =
        |name, content: String| Ok(vec![write_atomically(output_directory, name, &content)?]);
    match format {
        ExportFormat::Otlp => write_single_file("spans.otlp.json", encode_otlp_json(run) + "\n"),
        ExportFormat::Junit => write_single_file("junit.xml", junit::render_document(&summary)),
        ExportFormat::Csv => write_single_file("trials.csv", csv::render_table(&summary)),
        ExportFormat::Atif => {
            // Files are numbered, because the names in a run are untrusted.
            let format_name = |index: usize| format!("trajectory-{:03}.atif.json", index + 1);
            let trials = summary.list_trials().into_iter();
            trials
                .map(|(_, trial)| {
                    write_atomically(
                        output_directory,
                        &format_name(trial.indices.1),
                        &format!("{:#}\n", atif::encode_trajectory(trial)),
                    )
                })
                .collect()
        }
    }
}
