//! Resolves model and agent names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use color_eyre::eyre::{Report, Result, bail, ensure, eyre};

use super::agent_config::{self, AGENT_PROVIDER, AgentConfig};
use super::config::Config;
use super::environment::drop_empty_variables;
use super::live::LiveModel;
use super::provider_registry::{
    DiscoveredProvider, ProviderRegistry, RESERVED_PROVIDER_NAMES, get_or_create,
};
use super::{Model, ModelBackend};
use crate::files::File;
use crate::{assets, text, toml_file};

pub struct Catalog {
    config: Config,
    config_path: Option<PathBuf>,
    providers: ProviderRegistry,
    agents: BTreeMap<String, AgentConfig>,
    models: Mutex<BTreeMap<String, Model>>,
}

impl Catalog {
    /// Reads `config`, or else the file in the user's configuration directory if it exists.
    pub fn load_config(config: Option<&Path>, env: &BTreeMap<String, String>) -> Result<Self> {
        let env = drop_empty_variables(env.clone());
        let config_path = config
            .map(Path::to_owned)
            .or_else(|| Self::get_user_config_path(&env).filter(|path| path.exists()));
        let config = match &config_path {
            Some(path) => read_config(path)?,
            None => Config::default(),
        };
        let mut catalog = Self {
            providers: ProviderRegistry::new(config.providers.clone(), env)?,
            config,
            config_path,
            agents: BTreeMap::new(),
            models: Mutex::default(),
        };
        let agents = catalog
            .validate_config()
            .and_then(|()| agent_config::merge_agent_presets(&catalog.config.agents));
        let origin = catalog.get_config_path().unwrap_or(Path::new("")).display();
        catalog.agents = agents.map_err(|error| eyre!("{origin}: {error}"))?;
        Ok(catalog)
    }

    /// Returns the default path of the user's configuration file.
    pub fn get_user_config_path(env: &BTreeMap<String, String>) -> Option<PathBuf> {
        // A relative path would let the current directory supply the configuration.
        let get_directory = |name| {
            env.get(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let directory = get_directory("XDG_CONFIG_HOME")
            .or_else(|| Some(get_directory("HOME")?.join(".config")))?;
        Some(directory.join("twintrack/config.toml"))
    }

    pub fn get_default_model(&self) -> Option<&str> {
        self.config.default_model.as_deref()
    }

    /// The configuration file that was read.
    pub fn get_config_path(&self) -> Option<&Path> {
        self.config_path.as_deref()
    }

    /// Sends no request. Reports every error that can be detected without the provider.
    pub fn resolve_model(&self, name: &str) -> Result<Model> {
        get_or_create(&self.models, name, || {
            match self.split_model_name(name)? {
                ("recorded", recording) => load_recorded_model(name, recording),
                ("scripted", script) => load_scripted_model(name, script),
                (AGENT_PROVIDER, _) => bail!(
                    "{name} is an outside agent, which can only work on a track; choose a model"
                ),
                (provider, id) => {
                    let config = self.config.models.get(name).copied().unwrap_or_default();
                    let live =
                        LiveModel::new(self.providers.resolve_provider(provider)?, id, config);
                    Ok(Model {
                        name: name.into(),
                        backend: ModelBackend::Live(Arc::new(live)),
                    })
                }
            }
        })
    }

    /// Iterates over the presets and the configured agents, whether installed or not.
    pub fn iter_agent_names(&self) -> impl Iterator<Item = &str> {
        self.agents.keys().map(String::as_str)
    }

    pub fn get_agent_config(&self, name: &str) -> Result<&AgentConfig> {
        let Some(config) = self.agents.get(name) else {
            bail!(
                "there is no agent `{name}`.{} Choose from {}, or add [agents.{name}] to the configuration.",
                text::format_suggestion(name, self.iter_agent_names()),
                self.iter_agent_names().collect::<Vec<_>>().join(", ")
            );
        };
        Ok(config)
    }

    pub fn get_environment(&self) -> &BTreeMap<String, String> {
        &self.providers.env
    }

    /// Returns the variables of `./.env`, from which only keys may be taken.
    pub fn get_dotenv(&self) -> Option<&BTreeMap<String, String>> {
        self.providers.dotenv.as_ref().ok()
    }

    /// Concurrently lists the models of every local or configured provider.
    pub async fn discover_models(&self) -> Vec<DiscoveredProvider> {
        self.providers.discover_models().await
    }

    /// Returns each hosted provider that `discover_models` skips, with the variable that would
    /// enable it.
    pub fn list_missing_keys(&self) -> Vec<(&str, &str)> {
        self.providers.list_missing_keys()
    }

    fn validate_config(&self) -> Result<()> {
        self.providers.validate_config()?;
        for name in self.config.models.keys().chain(&self.config.default_model) {
            self.split_model_name(name)?;
        }
        Ok(())
    }

    fn split_model_name<'a>(&self, name: &'a str) -> Result<(&'a str, &'a str)> {
        let is_well_formed =
            |(_, id): &(&str, &str)| !id.is_empty() && !name.contains(char::is_control);
        let Some((provider, id)) = name.split_once('/').filter(is_well_formed) else {
            let name = text::to_single_line(name, 80);
            bail!(
                "`{name}` is not a model's name. Write PROVIDER/MODEL; `twintrack list models` shows them."
            );
        };
        let provider_names: Vec<_> = self
            .providers
            .iter_provider_names()
            .chain(RESERVED_PROVIDER_NAMES)
            .collect();
        ensure!(
            provider_names.contains(&provider),
            "there is no provider `{provider}`.{} Choose from {}, or add [providers.{provider}] to the configuration.",
            text::format_suggestion(provider, provider_names.iter().copied()),
            provider_names.join(", ")
        );
        Ok((provider, id))
    }
}

/// An error quotes the invalid line and value, unless they may contain a pasted key.
fn read_config(path: &Path) -> Result<Config> {
    toml_file::read_toml(path).map_err(|error| {
        let error = error.to_string();
        let (message, line) = error.split_once('\n').unwrap_or((&error, ""));
        let may_contain_key = ["key", "token", "@"]
            .iter()
            .any(|pattern| line.to_lowercase().contains(pattern));
        match message
            .split_once(" string \"")
            .zip(message.rsplit_once('"'))
        {
            Some(((before, _), (_, after))) => eyre!("{before} string{after}"),
            None => eyre!("{}", if may_contain_key { message } else { &error }),
        }
    })
}

fn load_recorded_model(name: &str, recording: &str) -> Result<Model> {
    let files = assets::read_directory(&format!("assets/recordings/{recording}"));
    let events = files
        .get("events.jsonl")
        .ok_or_else(|| create_not_bundled_error("recording", recording))?;
    Model::from_recording(
        name,
        files
            .get("label.txt")
            .and_then(File::as_text)
            .unwrap_or_default(),
        &events.bytes,
    )
}

fn load_scripted_model(name: &str, script: &str) -> Result<Model> {
    if script.ends_with(".toml") {
        return Model::from_script(name, script, &toml_file::read_bytes(Path::new(script))?);
    }
    let origin = format!("{script}.toml");
    let file = assets::read_directory("assets/scripts")
        .remove(&origin)
        .ok_or_else(|| create_not_bundled_error("script", script))?;
    Model::from_script(name, &origin, &file.bytes)
}

fn create_not_bundled_error(kind: &str, name: &str) -> Report {
    let names = assets::list_names(&format!("assets/{kind}s"));
    eyre!(
        "there is no {kind} `{name}`.{} Bundled: {}.",
        text::format_suggestion(name, names.clone()),
        names.join(", ")
    )
}
