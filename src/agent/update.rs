//! The updates that an agent sends, in either protocol.

use serde_json::Value;

use crate::events::Channel;

pub(super) enum AgentUpdate {
    Output(Channel, String),
    Tool(Value),
    PermissionRequested(Value, PermissionRequest),
    /// The cumulative cost of the session in dollars.
    SessionCost(f64),
    /// With a notice, unless the turn ended as usual.
    TurnEnded(Option<&'static str>),
}

/// A request for permission. The agent waits until it is answered.
pub struct PermissionRequest {
    pub(super) request: Value,
    pub(super) options: Value,
}

/// The agent's process closed its pipes or exited before its turn ended.
#[derive(Debug)]
pub(super) struct Disconnected;

impl std::fmt::Display for Disconnected {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("it stopped")
    }
}

impl std::error::Error for Disconnected {}
