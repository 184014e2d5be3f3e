//! The user's configuration file. The built-in providers, in `assets/providers.toml`, have the same
//! form.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::Duration;

use reqwest::Url;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::agent_config::AgentConfig;
use super::price::{Price, PriceList};
use super::protocol::Protocol;

const MAX_RETRIES: u32 = 100;
const MAX_STALL_TIMEOUT: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The `PROVIDER/MODEL` to use when no `--model` is given.
    pub default_model: Option<String>,
    /// New providers, and changes to built-in ones.
    pub providers: BTreeMap<String, ProviderConfig>,
    /// Settings for individual models, by `PROVIDER/MODEL`.
    pub models: BTreeMap<String, ModelConfig>,
    /// New outside agents, and changes to built-in ones.
    pub agents: BTreeMap<String, AgentConfig>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub protocol: Option<Protocol>,
    /// The base URL, in the form that the provider's own SDK accepts.
    #[serde(deserialize_with = "deserialize_address")]
    #[schemars(with = "Option<String>")]
    pub base_url: Option<Url>,
    /// The name of the variable that holds the key.
    pub api_key_env: Option<String>,
    /// Whether the server runs on your own hardware, so that its models cost nothing.
    pub local: Option<bool>,
    /// The bundled price list that applies to its models.
    pub prices: Option<PriceList>,
    /// The time without data after which a call is retried, such as `90s`.
    #[serde(deserialize_with = "deserialize_stall_timeout")]
    #[schemars(with = "Option<String>")]
    pub stall_timeout: Option<Duration>,
    /// The maximum number of retries of a failed call.
    #[serde(deserialize_with = "deserialize_retries")]
    pub retries: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    pub price: Option<Price>,
    /// The context window in tokens. For Ollama, the largest context size to request.
    pub context_window: Option<NonZeroU64>,
}

pub fn parse_address(address: &str) -> Result<Url, &'static str> {
    let url = Url::parse(address)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected an address that starts with http:// or https://")
}

fn deserialize_address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Url>, D::Error> {
    parse_address(&String::deserialize(input)?)
        .map(Some)
        .map_err(Error::custom)
}

fn deserialize_stall_timeout<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Duration>, D::Error> {
    match humantime_serde::deserialize(input)? {
        time if time > Duration::ZERO && time <= MAX_STALL_TIMEOUT => Ok(Some(time)),
        _ => Err(Error::custom(
            "expected a time above zero and of at most 24h",
        )),
    }
}

fn deserialize_retries<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    match u32::deserialize(input)? {
        count @ ..=MAX_RETRIES => Ok(Some(count)),
        _ => Err(Error::custom(format!(
            "expected at most {MAX_RETRIES} retries"
        ))),
    }
}
