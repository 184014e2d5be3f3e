//! Live models behind a wire protocol, and recorded or scripted models that need no key.
//!
//! A [`Catalog`] resolves a name to a [`Model`]. [`Model::complete_request`] runs one turn of a
//! conversation, including retries.

mod agent_config;
pub mod answer;
mod call;
mod catalog;
mod code;
mod config;
mod environment;
mod error;
mod error_kind;
mod http;
mod live;
mod message;
mod partial_reply;
mod playback;
mod price;
mod protocol;
mod provider;
mod provider_registry;
mod recorded;
mod repair;
mod retry;
mod roles;
mod scripted;
mod stream;
pub mod text_calls;
mod timed_reply;
mod truncation;
mod vertex;

use std::sync::Arc;

use color_eyre::eyre::Result;

pub use agent_config::{AGENT_PROVIDER, AgentConfig, AgentProtocol};
pub use call::allocate_call_id;
pub use catalog::Catalog;
pub use config::Config;
pub use http::create_http_client;
pub use message::{ModelError, ModelRequest, ToolSpec};
pub use provider_registry::DiscoveredProvider;
pub use scripted::Script;

use crate::events::{Rates, Reply, ReplySource, Track};
use call::Emit;
use live::LiveModel;
use playback::{PlaybackModel, PlaybackSource};
use recorded::Recording;

/// Clones share their connections, rate limit and server quirks.
#[derive(Clone)]
pub struct Model {
    name: Arc<str>,
    backend: ModelBackend,
}

#[derive(Clone)]
enum ModelBackend {
    Live(Arc<LiveModel>),
    Playback(PlaybackModel),
}

impl Model {
    /// A model that answers from the script in `bytes`. Errors name `origin` as the file.
    pub fn from_script(name: &str, origin: &str, bytes: &[u8]) -> Result<Self> {
        Ok(Self::from_playback_source(
            name,
            PlaybackSource::Script(Script::parse_toml(origin, bytes)?),
        ))
    }

    /// A model that repeats the replies in an event log.
    pub fn from_recording(name: &str, label: &str, events: &[u8]) -> Result<Self> {
        Ok(Self::from_playback_source(
            name,
            PlaybackSource::Recording(Recording::parse_log(label, events)?),
        ))
    }

    fn from_playback_source(name: &str, source: PlaybackSource) -> Self {
        Self {
            name: name.into(),
            backend: ModelBackend::Playback(PlaybackModel::new(source)),
        }
    }

    /// `PROVIDER/MODEL`.
    pub fn get_name(&self) -> &str {
        &self.name
    }

    fn as_playback(&self) -> Option<&PlaybackModel> {
        if let ModelBackend::Playback(playback) = &self.backend {
            Some(playback)
        } else {
            None
        }
    }

    pub fn get_source(&self) -> ReplySource {
        self.as_playback()
            .map_or(ReplySource::Live, PlaybackModel::get_source)
    }

    /// Returns the origin of recorded or scripted replies.
    pub fn get_source_note(&self) -> Option<String> {
        Some(self.as_playback()?.get_note().to_owned())
    }

    /// For a recording, describes the first check result of `track` that differs from the recorded
    /// one.
    pub fn find_divergence(&self, track: &Track) -> Option<String> {
        self.as_playback()?.find_divergence(track)
    }

    /// Returns the current rates for a prompt of `input_tokens`, or `None` if the price is unknown.
    pub fn get_rates(&self, input_tokens: u64) -> Option<Rates> {
        match &self.backend {
            ModelBackend::Live(live) => live.get_rates(input_tokens),
            ModelBackend::Playback(playback) => playback.get_rates(),
        }
    }

    pub async fn get_context_window(&self) -> Option<u64> {
        match &self.backend {
            ModelBackend::Live(live) => live.get_context_window().await,
            ModelBackend::Playback(_) => None,
        }
    }

    /// Returns the model for one track. Playback restarts at the first reply for `track_name` or
    /// `harness_name`.
    pub fn clone_for_track(&self, track_name: &str, harness_name: &str) -> Self {
        self.map_playback(|playback| playback.clone_for_track(track_name, harness_name))
    }

    /// For a script: the values of its replies' `track` keys.
    pub fn list_script_tracks(&self) -> Vec<&str> {
        self.as_playback()
            .map_or_default(PlaybackModel::list_script_tracks)
    }

    /// Whether a call can cost money.
    pub fn is_paid(&self) -> bool {
        self.get_source() == ReplySource::Live && self.get_rates(0) != Some(Rates::default())
    }

    /// Returns a model whose recorded or scripted replies arrive without delay.
    pub fn without_pacing(&self) -> Self {
        self.map_playback(PlaybackModel::without_pacing)
    }

    fn map_playback(&self, change: impl FnOnce(&PlaybackModel) -> PlaybackModel) -> Self {
        let backend = match &self.backend {
            ModelBackend::Live(_) => self.backend.clone(),
            ModelBackend::Playback(playback) => ModelBackend::Playback(change(playback)),
        };
        Self {
            name: self.name.clone(),
            backend,
        }
    }

    /// Gets one reply, reporting every attempt through `emit`. Dropping the future cancels the
    /// call.
    ///
    /// Await it in a spawned task: under `block_on`, every chunk of the stream has to cross
    /// threads.
    pub async fn complete_request(
        &self,
        request: &ModelRequest<'_>,
        emit: Emit<'_>,
    ) -> Result<Reply, ModelError> {
        match &self.backend {
            ModelBackend::Live(live) => live.complete_request(&self.name, request, emit).await,
            ModelBackend::Playback(playback) => {
                playback.complete_request(&self.name, request, emit).await
            }
        }
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.name)
    }
}
