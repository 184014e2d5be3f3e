//! The machine that a run uses.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use color_eyre::eyre::Result;

use crate::sandbox::{Sandbox, SandboxOptions};
use crate::scenario::{Check, Scenario};

/// The machine and the user's choices about it. None of this is ever read from a saved run.
#[derive(Clone, Default)]
pub struct Host {
    pub env: BTreeMap<String, String>,
    pub no_sandbox: bool,
    /// Paths that must be unreadable in the sandbox, even inside a toolchain directory.
    pub hidden_paths: Vec<PathBuf>,
    /// Whether the set-up of a scenario that is not bundled may run without confirmation.
    pub has_consent: bool,
    /// Asks the user to confirm such a set-up. Without this or `has_consent`, it is refused.
    pub confirm_setup: Option<Arc<dyn Fn(String) -> bool + Send + Sync>>,
    /// Receives a progress message for each step of a set-up.
    pub on_progress: Option<Arc<dyn Fn(String) + Send + Sync>>,
}

impl Host {
    pub fn report_progress(&self, line: String) {
        if let Some(on_progress) = &self.on_progress {
            on_progress(line);
        }
    }

    pub async fn start_sandbox(&self, scenarios: &[Scenario]) -> Result<Sandbox> {
        let directories = scenarios
            .iter()
            .filter_map(|scenario| scenario.directory.clone());
        let sandbox = Sandbox::start_sandbox(SandboxOptions {
            is_disabled: self.no_sandbox,
            hidden_paths: self
                .hidden_paths
                .iter()
                .cloned()
                .chain(directories)
                .collect(),
            env: self.env.clone(),
        })
        .await?;
        for Scenario {
            manifest, rubric, ..
        } in scenarios
        {
            sandbox.allow_programs(&manifest.needs);
            sandbox.allow_programs([&manifest.setup.run]);
            sandbox.allow_programs(manifest.app.iter().map(|app| &app.run));
            allow_check_programs(&sandbox, rubric);
        }
        Ok(sandbox)
    }
}

/// Makes the programs that `checks` name visible in `sandbox`.
pub fn allow_check_programs(sandbox: &Sandbox, checks: &[Check]) {
    let commands = checks.iter().filter_map(Check::get_command);
    sandbox.allow_programs(commands.flat_map(|command| command.needs.iter().chain([&command.run])));
}
