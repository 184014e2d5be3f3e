//! The wire protocols. Adapters only encode and decode: transport and retries are shared.
//!
//! A new protocol is one file that implements [`ProtocolAdapter`], and one variant of [`Protocol`].

mod adapter;
mod anthropic;
mod effort;
mod gemini;
mod history;
mod json;
mod ollama;
mod openai_chat;
mod openai_responses;
mod quirks;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::Display;

use adapter::ProtocolAdapter;
pub use adapter::{ModelDetails, ModelListEndpoint};
pub use quirks::ServerQuirks;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Protocol {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Gemini,
    Ollama,
}

impl Protocol {
    pub(super) fn get_adapter(self) -> &'static dyn ProtocolAdapter {
        match self {
            Self::OpenaiChat => &openai_chat::OpenaiChat,
            Self::OpenaiResponses => &openai_responses::OpenaiResponses,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Gemini => &gemini::Gemini,
            Self::Ollama => &ollama::Ollama,
        }
    }
}
