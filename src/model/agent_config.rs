//! An agent's definition: a preset in `assets/agents.toml`, or `[agents.NAME]` in the user's
//! configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;

use color_eyre::eyre::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::scenario::Harness;
use crate::{assets, files, text, toml_file};

/// An outside agent is named like a model, as `agent/NAME`.
pub const AGENT_PROVIDER: &str = "agent";

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AgentProtocol {
    /// The Agent Client Protocol, over standard input and output.
    #[default]
    Acp,
    /// A program that receives a prompt, edits the workspace and exits.
    Command,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    pub protocol: Option<AgentProtocol>,
    /// The program and its arguments. For the `command` protocol, the prompt replaces the argument
    /// `{prompt}`, or else is written to standard input.
    pub argv: Option<Vec<String>>,
    /// The names of variables that hold its keys. They come from the environment or `.env`, and are
    /// kept out of logs.
    pub keys: Option<Vec<String>>,
    /// The names of other variables to pass to the agent, from the environment only.
    pub variables: Option<Vec<String>>,
    /// Variables with fixed values.
    pub env: BTreeMap<String, String>,
    /// Files and directories below your home directory, of which the agent gets a private copy.
    pub state: Option<Vec<String>>,
    /// Like `state`, for JSON files of credentials. Refreshed tokens are written back.
    pub login: Option<Vec<String>>,
    /// Absolute paths that it may read, such as its script.
    pub read: Option<Vec<PathBuf>>,
    /// The command that installs it, shown when it is missing.
    pub install: Option<String>,
}

/// Returns every agent by name. Values in `configured` override those of a preset, key by key.
pub fn merge_agent_presets(
    configured: &BTreeMap<String, AgentConfig>,
) -> Result<BTreeMap<String, AgentConfig>> {
    let mut agents: BTreeMap<String, AgentConfig> =
        toml_file::parse_toml("agents.toml", assets::get_text("agents.toml").as_bytes())?;
    for (name, config) in configured {
        ensure!(
            agents.contains_key(name) || config.protocol.is_some() && config.argv.is_some(),
            "[agents.{name}] is not built in, so it needs `protocol` and `argv`.{}",
            text::format_suggestion(name, agents.keys().map(String::as_str))
        );
        let agent = config
            .clone()
            .merge_over(agents.remove(name).unwrap_or_default());
        agent.validate_config(name)?;
        agents.insert(name.clone(), agent);
    }
    Ok(agents)
}

impl AgentConfig {
    fn merge_over(self, preset: Self) -> Self {
        Self {
            protocol: self.protocol.or(preset.protocol),
            argv: self.argv.or(preset.argv),
            keys: self.keys.or(preset.keys),
            variables: self.variables.or(preset.variables),
            env: preset.env.into_iter().chain(self.env).collect(),
            state: self.state.or(preset.state),
            login: self.login.or(preset.login),
            read: self.read.or(preset.read),
            install: self.install.or(preset.install),
        }
    }

    fn validate_config(&self, name: &str) -> Result<()> {
        let is_identifier = |word: &str, extra_characters: &str| {
            !word.is_empty()
                && word.chars().all(|character| {
                    character.is_ascii_alphanumeric() || extra_characters.contains(character)
                })
        };
        ensure!(
            is_identifier(name, "-_.") && !Harness::list_bundled_names().contains(&name),
            "`{name}` cannot be an agent's name; use letters, digits and hyphens, and no harness's name"
        );
        let program = self.argv.iter().flatten().next();
        ensure!(
            program
                .is_some_and(|program| program.starts_with('/')
                    || !program.is_empty() && !program.contains('/')),
            "`argv` of [agents.{name}] starts with a program on PATH, or an absolute path"
        );
        // The message omits the value, which is probably the key itself.
        ensure!(
            self.keys
                .iter()
                .chain(&self.variables)
                .flatten()
                .chain(self.env.keys())
                .all(|variable| is_identifier(variable, "_")),
            "`keys`, `variables` and `env` of [agents.{name}] take the names of variables, not keys"
        );
        for path in self.state.iter().chain(&self.login).flatten() {
            ensure!(
                files::parse_relative_path(path).is_some() && !path.starts_with('~'),
                "[agents.{name}] names `{path}`; give a path below your home directory, such as `.{name}/settings.json`"
            );
        }
        let all_absolute = self.read.iter().flatten().all(|path| path.is_absolute());
        ensure!(
            all_absolute,
            "`read` of [agents.{name}] takes absolute paths"
        );
        Ok(())
    }
}
