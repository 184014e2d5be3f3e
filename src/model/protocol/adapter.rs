//! The interface that each wire protocol implements.

use serde_json::Value;

use super::quirks::ServerQuirks;
use crate::events::Reply;
use crate::model::error::ProviderError;
use crate::model::message::ModelRequest;
use crate::model::partial_reply::PartialReply;

/// Everything that differs between protocols. The defaults describe an OpenAI-compatible server.
pub trait ProtocolAdapter: Sync {
    /// Returns the path of a completion request, relative to the base URL.
    fn build_path(&self, model: &str) -> String;

    /// The history must be the last JSON member, so that each request body extends the previous one
    /// and prompt caches apply.
    fn build_body(&self, model: &str, request: &ModelRequest<'_>, quirks: ServerQuirks) -> Value;

    /// Adds one stream event to `partial_reply`.
    fn decode_event(
        &self,
        event: &str,
        partial_reply: &mut PartialReply,
    ) -> Result<(), ProviderError>;

    /// Converts the JSON `body` of a gateway that ignored `stream` into stream events. Returns
    /// `None` if `body` is not a reply of this protocol.
    fn convert_body_to_events(&self, body: Value) -> Option<Vec<Value>>;

    /// Encodes `reply` for the history of later requests, with no tool call that `reply` lacks.
    fn encode_turn(&self, partial_reply: &mut PartialReply, reply: &Reply) -> Vec<Value>;

    /// Rewrites the native `items` to match `reply`, whose calls were parsed from its text. Needed
    /// only if [`Self::encode_turn`] takes the text and the calls from `items`.
    fn rebuild_items(&self, _items: &mut Vec<Value>, _reply: &Reply) {}

    /// Updates `quirks` if the lowercase `error_message` rejects a request parameter that twintrack
    /// set by default.
    fn update_quirks(&self, _error_message: &str, _quirks: &mut ServerQuirks) {}

    /// Corrects a finish reason that servers of this protocol misreport.
    fn correct_finish_reason(
        &self,
        _request: &ModelRequest<'_>,
        _partial_reply: &mut PartialReply,
    ) {
    }

    /// Returns the names and values of headers that every request needs.
    fn list_headers(&self) -> &[(&'static str, &'static str)] {
        &[]
    }

    /// Returns the header for the key from `key_variable`, or `None` to send it as a bearer token.
    fn get_key_header(&self, _key_variable: &str) -> Option<&'static str> {
        None
    }

    /// Whether `line` is a complete event without server-sent event framing.
    fn is_unframed_event(&self, _line: &str) -> bool {
        false
    }

    /// Without a terminal event, a stream is complete if the body ends after a finish reason.
    fn has_terminal_event(&self) -> bool {
        true
    }

    /// Whether a request sets the server's context size and disables prompt truncation.
    fn can_set_context_size(&self) -> bool {
        false
    }

    /// Whether a loopback server of this protocol runs models itself and is not a gateway.
    fn is_self_hosted(&self) -> bool {
        false
    }

    /// Returns the shell command that installs `model` on the server.
    fn format_install_command(&self, _model: &str) -> Option<String> {
        None
    }

    fn get_model_list_endpoint(&self) -> ModelListEndpoint {
        ModelListEndpoint {
            path: "models",
            list_key: "data",
            name_key: "id",
        }
    }

    /// Returns the path and body of the request whose response [`Self::parse_details`] reads.
    fn build_details_request(&self, _model: &str) -> Option<(&'static str, Value)> {
        None
    }

    fn parse_details(&self, _response: &Value) -> ModelDetails {
        ModelDetails::default()
    }
}

/// A GET of `path` returns `{list_key: [{name_key: NAME}, ...]}`.
pub struct ModelListEndpoint {
    pub path: &'static str,
    pub list_key: &'static str,
    pub name_key: &'static str,
}

/// The capabilities that a server reports for a model.
#[derive(Clone, Copy, Default)]
pub struct ModelDetails {
    pub context_length: Option<u64>,
    pub lacks_tools: bool,
}
