//! Resolves provider names from the built-in table, the user's configuration and the environment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use color_eyre::eyre::{Result, bail, ensure, eyre};
use futures_util::future::join_all;
use reqwest::Url;
use serde::Deserialize;

use super::agent_config::AGENT_PROVIDER;
use super::config::{ProviderConfig, parse_address};
use super::environment::{is_variable_name, normalize_ollama_address, read_dotenv};
use super::http::{create_http_client, is_loopback};
use super::provider::{Auth, Provider, RateLimitBackoff};
use super::vertex::{CREDENTIALS_VARIABLE, Vertex};
use crate::sync::lock_mutex;
use crate::{assets, text, toml_file};

const DEFAULT_RETRY_COUNT: u32 = 5;
/// A model with hidden reasoning sends nothing until it starts its answer.
const HOSTED_STALL_TIMEOUT: Duration = Duration::from_mins(5);
/// A local server queues one track's request until the other's reply is complete.
const LOCAL_STALL_TIMEOUT: Duration = Duration::from_mins(30);
const HOSTED_LISTING_TIMEOUT: Duration = Duration::from_secs(5);
const LOCAL_LISTING_TIMEOUT: Duration = Duration::from_secs(2);
/// These prefixes of model names do not refer to a server.
pub const RESERVED_PROVIDER_NAMES: [&str; 3] = ["recorded", "scripted", AGENT_PROVIDER];
const VERTEX: &str = "vertex";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct BuiltInProvider {
    key_variables: Vec<String>,
    address_variable: Option<String>,
    #[serde(rename = "start")]
    start_command: Option<String>,
    defaults: ProviderConfig,
}

/// The result of listing one provider's models.
#[derive(Clone, Debug, PartialEq)]
pub struct DiscoveredProvider {
    pub provider: String,
    /// The names without the provider prefix, or an error message with its remedy.
    pub models: Result<Vec<String>, String>,
    pub is_local: bool,
    /// It has a key, or the configuration names it.
    pub is_configured: bool,
}

pub struct ProviderRegistry {
    built_in: BTreeMap<String, BuiltInProvider>,
    configured: BTreeMap<String, ProviderConfig>,
    pub env: BTreeMap<String, String>,
    /// The variables of `./.env`, or its read error. The file may be untrusted, so only keys are
    /// taken from it.
    pub dotenv: Result<BTreeMap<String, String>, String>,
    providers: Mutex<BTreeMap<String, Arc<Provider>>>,
}

impl ProviderRegistry {
    pub fn new(
        configured: BTreeMap<String, ProviderConfig>,
        env: BTreeMap<String, String>,
    ) -> Result<Self> {
        let table = assets::get_text("providers.toml");
        Ok(Self {
            built_in: toml_file::parse_toml("providers.toml", table.as_bytes())?,
            configured,
            env,
            dotenv: read_dotenv().map_err(|error| format!("{error:#}")),
            providers: Mutex::default(),
        })
    }

    pub async fn discover_models(&self) -> Vec<DiscoveredProvider> {
        let names = self
            .iter_provider_names()
            .filter(|name| self.is_local(name) || self.is_configured(name));
        let queries: Vec<_> = names.map(|name| self.query_provider_models(name)).collect();
        join_all(queries).await
    }

    pub fn list_missing_keys(&self) -> Vec<(&str, &str)> {
        let unused = self
            .iter_provider_names()
            .filter(|name| !self.is_local(name) && !self.is_configured(name));
        unused
            .map(|name| {
                (
                    name,
                    self.get_key_variables(name)
                        .first()
                        .map_or(CREDENTIALS_VARIABLE, String::as_str),
                )
            })
            .collect()
    }

    async fn query_provider_models(&self, name: &str) -> DiscoveredProvider {
        let is_local = self.is_local(name);
        let models = match self.resolve_provider(name) {
            Ok(provider) => {
                let models = provider
                    .list_models(if is_local {
                        LOCAL_LISTING_TIMEOUT
                    } else {
                        HOSTED_LISTING_TIMEOUT
                    })
                    .await;
                models.map_err(|error| provider.explain_error(&error, None))
            }
            Err(error) => Err(format!("{error:#}")),
        };
        DiscoveredProvider {
            provider: name.to_owned(),
            models,
            is_local,
            is_configured: self.is_configured(name),
        }
    }

    pub fn validate_config(&self) -> Result<()> {
        for (name, provider) in &self.configured {
            ensure!(
                !RESERVED_PROVIDER_NAMES.contains(&name.as_str())
                    && !name.is_empty()
                    && !name.contains(['/', '@']),
                "`{name}` cannot be a provider's name; choose another, without / or @"
            );
            ensure!(
                self.built_in.contains_key(name)
                    || provider.protocol.is_some() && provider.base_url.is_some(),
                "[providers.{name}] is not built in, so it needs `protocol` and `base_url`.{}",
                text::format_suggestion(name, self.built_in.keys().map(String::as_str))
            );
            // The message omits the value, which is probably the key itself.
            ensure!(
                provider.api_key_env.as_deref().is_none_or(is_variable_name),
                "`api_key_env` of [providers.{name}] takes the name of a variable, not the key"
            );
        }
        Ok(())
    }

    pub fn iter_provider_names(&self) -> impl Iterator<Item = &str> {
        let names = self.built_in.keys().chain(self.configured.keys());
        names
            .map(String::as_str)
            .collect::<BTreeSet<_>>()
            .into_iter()
    }

    /// Returns the configured value for the provider `name`, or else the built-in one.
    fn get_setting<'a, T>(
        &'a self,
        name: &str,
        get_field: impl Fn(&'a ProviderConfig) -> Option<T>,
    ) -> Option<T> {
        self.configured
            .get(name)
            .and_then(&get_field)
            .or_else(|| get_field(&self.built_in.get(name)?.defaults))
    }

    /// A loopback server may be a gateway to paid models, so the address alone does not make it
    /// local.
    fn is_local(&self, name: &str) -> bool {
        self.get_setting(name, |config| config.local)
            .unwrap_or_else(|| {
                self.get_setting(name, |config| config.protocol)
                    .is_some_and(|protocol| protocol.get_adapter().is_self_hosted())
                    && self
                        .get_setting(name, |config| config.base_url.as_ref())
                        .is_some_and(is_loopback)
            })
    }

    fn is_configured(&self, name: &str) -> bool {
        self.configured.contains_key(name)
            || self.find_key(name).is_some()
            || name == VERTEX && Vertex::find_credentials_file(&self.env).is_some()
    }

    fn get_key_variables(&self, name: &str) -> &[String] {
        let configured = self
            .get_setting(name, |config| config.api_key_env.as_ref())
            .map(std::slice::from_ref);
        configured
            .or_else(|| Some(&self.built_in.get(name)?.key_variables))
            .unwrap_or_default()
    }

    fn find_key(&self, name: &str) -> Option<(&String, &String)> {
        let mut sources = [&self.env].into_iter().chain(&self.dotenv);
        sources.find_map(|source| {
            self.get_key_variables(name)
                .iter()
                .find_map(|variable| source.get_key_value(variable))
        })
    }

    fn resolve_auth(&self, name: &str) -> Result<Auth> {
        if name == VERTEX {
            return Ok(Auth::Vertex(Box::new(Vertex::new(&self.env)?)));
        }
        let needs_key = !self.is_local(name)
            || self
                .get_setting(name, |config| config.api_key_env.as_ref())
                .is_some();
        match (self.find_key(name), self.get_key_variables(name).first()) {
            (Some((variable, key)), _) => {
                let is_well_formed = key.chars().all(|character| character.is_ascii_graphic());
                ensure!(
                    is_well_formed,
                    "{variable} contains spaces or other characters that are invalid in a key. Copy it again."
                );
                Ok(Auth::Key {
                    variable: variable.clone(),
                    key: key.clone(),
                })
            }
            (None, Some(variable)) if needs_key => {
                let dotenv_error = self
                    .dotenv
                    .as_ref()
                    .err()
                    .map_or_default(|message| format!(" {message}"));
                bail!(
                    "{name} needs a key. Set {variable}, in the environment or in a .env file here.{dotenv_error}"
                )
            }
            (None, _) => Ok(Auth::None),
        }
    }

    fn resolve_base_url(&self, name: &str, auth: &Auth) -> Result<Url> {
        let configured = self
            .configured
            .get(name)
            .and_then(|config| config.base_url.clone());
        let variable = self
            .built_in
            .get(name)
            .and_then(|provider| self.env.get_key_value(provider.address_variable.as_ref()?));
        match (configured, variable, auth) {
            (Some(url), ..) => Ok(url),
            (_, Some((variable, value)), _) => {
                let value = if name == "ollama" {
                    normalize_ollama_address(value)
                } else {
                    value.clone()
                };
                parse_address(&value).map_err(|message| eyre!("{variable}: {message}"))
            }
            (.., Auth::Vertex(vertex)) => vertex.build_base_url(),
            _ => self
                .get_setting(name, |provider| provider.base_url.clone())
                .ok_or_else(|| eyre!("{name} needs a `base_url`")),
        }
    }

    pub fn resolve_provider(&self, name: &str) -> Result<Arc<Provider>> {
        get_or_create(&self.providers, name, || {
            let auth = self.resolve_auth(name)?;
            let base_url = self.resolve_base_url(name, &auth)?;
            let is_local = self.is_local(name);
            let default_stall_timeout = if is_local || is_loopback(&base_url) {
                LOCAL_STALL_TIMEOUT
            } else {
                HOSTED_STALL_TIMEOUT
            };
            Ok(Arc::new(Provider {
                name: name.to_owned(),
                protocol: self
                    .get_setting(name, |provider| provider.protocol)
                    .ok_or_else(|| eyre!("{name} needs a `protocol`"))?,
                client: create_http_client(&base_url)?,
                base_url,
                auth,
                is_local,
                prices: self.get_setting(name, |provider| provider.prices),
                stall_timeout: self
                    .get_setting(name, |provider| provider.stall_timeout)
                    .unwrap_or(default_stall_timeout),
                retries: self
                    .get_setting(name, |provider| provider.retries)
                    .unwrap_or(DEFAULT_RETRY_COUNT),
                start_command: self
                    .built_in
                    .get(name)
                    .and_then(|provider| provider.start_command.clone()),
                backoff: RateLimitBackoff::default(),
            }))
        })
    }
}

pub fn get_or_create<T: Clone>(
    cache: &Mutex<BTreeMap<String, T>>,
    name: &str,
    create: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut cache = lock_mutex(cache);
    if !cache.contains_key(name) {
        cache.insert(name.to_owned(), create()?);
    }
    Ok(cache[name].clone())
}
