//! The `--require-*` options, which turn a run's result into an exit status.

use std::path::Path;

use clap::Args;
use color_eyre::eyre::{Result, ensure};

use super::output::{CommandExit, print_conclusion, print_error_message};
use crate::engine::Plan;
use crate::events::Run;
use crate::report::{self, Requirement, Summary};

#[derive(Args)]
#[command(next_help_heading = "For CI")]
pub struct Requirements {
    /// Exit 1 unless every trial of this track is accepted
    #[arg(long, value_name = "TRACK")]
    require_accepted: Vec<String>,
    /// Exit 1 if this track is worse than the baseline, or cannot be compared with it
    #[arg(long, value_name = "TRACK")]
    require_not_worse: Vec<String>,
}

impl Requirements {
    fn iter_requirements(&self) -> impl Iterator<Item = (&str, Requirement)> {
        let accepted = self
            .require_accepted
            .iter()
            .map(|track| (track.as_str(), Requirement::Accepted));
        accepted.chain(
            self.require_not_worse
                .iter()
                .map(|track| (track.as_str(), Requirement::NotWorse)),
        )
    }

    /// Prints each unmet requirement, and then returns `Failed` if `exit` is `Done`.
    pub fn apply_to_exit(&self, summary: &Summary, exit: CommandExit) -> CommandExit {
        let mut is_met = true;
        for (track_name, requirement) in self.iter_requirements() {
            if let Err(message) = summary.check_requirement(track_name, requirement) {
                print_error_message(&message);
                is_met = false;
            }
        }
        if !is_met && exit == CommandExit::Done {
            CommandExit::Failed
        } else {
            exit
        }
    }

    /// Writes the reports of `runs`, prints their conclusion and checks the requirements.
    pub fn report_runs(&self, runs: &[Run], output_directory: &Path) -> Result<CommandExit> {
        report::write_reports(runs, output_directory)?;
        let summary = Summary::from_runs(runs);
        print_conclusion(&summary, Some(output_directory));
        Ok(self.apply_to_exit(&summary, CommandExit::Done))
    }

    pub fn check_names(&self, plan: &Plan) -> Result<()> {
        let names: Vec<_> = plan
            .track_configs
            .iter()
            .map(|config| config.name.as_str())
            .collect();
        for (track, _) in self.iter_requirements() {
            ensure!(
                names.contains(&track),
                "no track is named `{track}`; the tracks are {}",
                names.join(", ")
            );
        }
        for track in &self.require_not_worse {
            ensure!(
                names.first() != Some(&track.as_str()),
                "--require-not-worse {track} has nothing to compare: the first --track is the baseline; name a later one"
            );
        }
        Ok(())
    }
}
