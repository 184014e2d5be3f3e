//! Limits as a scenario, a harness or the command line sets them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::events::Limits;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LimitOverrides {
    pub iterations: Option<u32>,
    /// Iterations without a new best that make a plateau.
    #[serde(rename = "patience")]
    pub plateau_length: Option<u32>,
    /// In dollars. A file can only lower it.
    #[serde(deserialize_with = "deserialize_dollars")]
    pub cost: Option<f64>,
    /// A file can only lower it.
    pub tokens: Option<u64>,
    /// Working time, such as "10m".
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Duration>,
    /// In one iteration.
    pub tool_calls: Option<u32>,
}

impl LimitOverrides {
    pub(super) fn apply_over(self, base: Limits) -> Limits {
        Limits {
            iterations: self.iterations.unwrap_or(base.iterations).max(1),
            plateau_length: self.plateau_length.unwrap_or(base.plateau_length).max(1),
            cost_usd: self.cost.unwrap_or(base.cost_usd),
            tokens: self.tokens.unwrap_or(base.tokens),
            time_ms: self.time.map_or(base.time_ms, |time| {
                time.as_millis().try_into().unwrap_or(u64::MAX)
            }),
            tool_calls: self.tool_calls.unwrap_or(base.tool_calls),
        }
    }

    /// For limits from a file. It may come from another user, so it cannot raise spending.
    pub fn apply_without_raising(self, base: Limits) -> Limits {
        let limits = self.apply_over(base);
        Limits {
            cost_usd: limits.cost_usd.min(base.cost_usd),
            tokens: limits.tokens.min(base.tokens),
            ..limits
        }
    }
}

fn deserialize_dollars<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(cost) if !(cost.is_finite() && cost > 0.0) => {
            Err(serde::de::Error::custom("a cost is a number above 0"))
        }
        cost => Ok(cost),
    }
}

/// Returns the most that a run can spend: the sum of its tracks' cost limits, or `max_total_cost`
/// if that is lower.
pub fn compute_spending_cap(
    track_limits: impl Iterator<Item = Limits>,
    max_total_cost: Option<f64>,
) -> f64 {
    let tracks_usd: f64 = track_limits.map(|limits| limits.cost_usd).sum();
    tracks_usd.min(max_total_cost.unwrap_or(f64::INFINITY))
}
