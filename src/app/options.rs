//! The options that every command accepts.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use color_eyre::eyre::{Result, bail};

use super::output::ask_confirmation;
use crate::model::Catalog;
use crate::setup::Host;
use crate::text;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "General")]
pub struct GlobalOptions {
    /// Providers and prices [default: twintrack/config.toml in your config directory]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print lines instead of drawing a screen; implied without a terminal
    #[arg(long, global = true)]
    headless: bool,
    /// Run the model's code unconfined, with your files and your network
    #[arg(long, global = true)]
    no_sandbox: bool,
    /// Run the set-up of a scenario that is not bundled without asking
    #[arg(long, global = true)]
    allow_setup: bool,
}

impl GlobalOptions {
    pub fn read_environment(&self) -> BTreeMap<String, String> {
        std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    /// Also applies to commands that do not read the file, so that a script fails at its first
    /// step.
    pub fn validate_config_path(&self) -> Result<()> {
        if let Some(path) = &self.config
            && !path.exists()
        {
            bail!("--config names {}, which does not exist", path.display());
        }
        Ok(())
    }

    pub fn has_screen(&self) -> bool {
        let is_dumb = self
            .read_environment()
            .get("TERM")
            .is_some_and(|term| term == "dumb");
        !self.headless
            && std::io::stdin().is_terminal()
            && std::io::stdout().is_terminal()
            && !is_dumb
    }

    pub fn load_catalog(&self) -> Result<Arc<Catalog>> {
        Ok(Arc::new(Catalog::load_config(
            self.config.as_deref(),
            &self.read_environment(),
        )?))
    }

    /// Hides `private_paths`, the current directory and the configuration file from the sandbox.
    pub fn create_host(&self, private_paths: impl IntoIterator<Item = PathBuf>) -> Host {
        let env = self.read_environment();
        let default_paths = [
            std::env::current_dir().ok(),
            self.config
                .clone()
                .or_else(|| Catalog::get_user_config_path(&env)),
        ];
        let hidden_paths = default_paths
            .into_iter()
            .flatten()
            .chain(private_paths)
            .filter_map(|path| std::path::absolute(path).ok());
        let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        let confirm_setup = |request: String| ask_confirmation(&format!("{request}\nRun it?"));
        Host {
            hidden_paths: hidden_paths.collect(),
            no_sandbox: self.no_sandbox,
            env,
            has_consent: self.allow_setup,
            confirm_setup: can_ask.then(|| Arc::new(confirm_setup) as _),
            on_progress: Some(Arc::new(|line| {
                drop(writeln!(std::io::stderr(), "{}", text::to_printable(&line)))
            })),
        }
    }
}
