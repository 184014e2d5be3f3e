//! One prepared reply, with its timing.

use std::time::Duration;

use crate::events::{Channel, Reply};

/// Times count from the start of the call.
#[derive(Clone, Default)]
pub struct TimedReply {
    pub deltas: Vec<(Duration, Channel, String)>,
    pub duration: Duration,
    pub reply: Reply,
    pub reported_cost_usd: Option<f64>,
}
