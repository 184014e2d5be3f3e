//! Tokens and money.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::text;

/// `input` includes cache reads and writes; `output` includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    pub cached_input: u64,
    pub cache_write: u64,
    pub output: u64,
    pub reasoning: u64,
}

impl Usage {
    pub fn get_total_tokens(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub fn compute_cache_hit_rate(self) -> Option<f64> {
        (self.input > 0).then(|| self.cached_input as f64 / self.input as f64)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached_input = self.cached_input.saturating_add(other.cached_input);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
    }
}

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    pub input: f64,
    pub cached_input: f64,
    pub cache_write: f64,
    pub output: f64,
}

impl Rates {
    /// The price of a frontier model. Cost limits apply it to a model that is neither priced nor
    /// local.
    pub const ASSUMED: Self = Self {
        input: 5.0,
        cached_input: 0.5,
        cache_write: 6.25,
        output: 25.0,
    };

    pub fn compute_cost(self, usage: Usage) -> f64 {
        let uncached = usage
            .input
            .saturating_sub(usage.cached_input)
            .saturating_sub(usage.cache_write);
        let millionths = uncached as f64 * self.input
            + usage.cached_input as f64 * self.cached_input
            + usage.cache_write as f64 * self.cache_write
            + usage.output as f64 * self.output;
        millionths / 1e6
    }
}

impl std::fmt::Display for Rates {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "${} input and ${} output per million tokens",
            self.input, self.output
        )
    }
}

/// The summed usage and cost of some calls. Reported figures and estimates are never mixed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UsageTotals {
    /// As providers reported it.
    pub usage: Usage,
    /// The cost of `usage`, as far as it has a price.
    pub known_usd: f64,
    /// Some call had no price.
    pub has_unpriced_calls: bool,
    /// Some call ended without its full usage, so the figures read "at least".
    pub is_lower_bound: bool,
    /// An outside agent did some of the work, and its tokens are unknown.
    pub has_uncounted_tokens: bool,
    /// Some call is still streaming.
    pub is_streaming: bool,
    /// Our own count for calls that are streaming or lost their usage.
    pub estimated_tokens: u64,
    pub estimated_usd: f64,
    /// What the unpriced calls would cost at [`Rates::ASSUMED`]. Only limits use it.
    pub assumed_usd: f64,
}

impl UsageTotals {
    /// `None` when a price is unknown: unknown is not zero.
    pub fn get_cost_usd(self) -> Option<f64> {
        (!self.has_unpriced_calls).then_some(self.known_usd)
    }

    /// `None` when some tokens are unknown.
    pub fn get_known_usage(self) -> Option<Usage> {
        (!self.has_uncounted_tokens).then_some(self.usage)
    }

    /// The cost that limits are enforced on.
    pub fn estimate_limited_cost(self) -> f64 {
        self.estimate_total_cost() + self.assumed_usd
    }

    /// The known cost plus the estimate for calls without usage.
    pub fn estimate_total_cost(self) -> f64 {
        self.known_usd + self.estimated_usd
    }

    pub fn estimate_total_tokens(self) -> u64 {
        self.usage
            .get_total_tokens()
            .saturating_add(self.estimated_tokens)
    }

    pub fn format_cost(self) -> String {
        self.format_cost_with_prefix("at least ")
    }

    fn format_cost_with_prefix(self, lower_bound_prefix: &str) -> String {
        match self {
            Self {
                has_unpriced_calls: true,
                ..
            } => "unknown".to_owned(),
            Self {
                is_streaming: true, ..
            } if self.estimated_usd > 0.0 => {
                format!("~{}", text::format_dollars(self.estimate_total_cost()))
            }
            Self {
                is_lower_bound: true,
                ..
            } => {
                format!(
                    "{lower_bound_prefix}{}",
                    text::format_dollars(self.known_usd)
                )
            }
            _ => text::format_dollars(self.known_usd),
        }
    }

    /// For narrow columns.
    pub fn format_short_cost(self) -> String {
        self.format_cost_with_prefix("≥")
    }

    pub fn format_tokens(self) -> String {
        if self.has_uncounted_tokens {
            return "unknown".to_owned();
        }
        format!(
            "{}{}",
            if self.estimated_tokens > 0 { "~" } else { "" },
            text::format_tokens(self.estimate_total_tokens())
        )
    }
}

impl AddAssign for UsageTotals {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.known_usd += other.known_usd;
        self.has_unpriced_calls |= other.has_unpriced_calls;
        self.is_lower_bound |= other.is_lower_bound;
        self.has_uncounted_tokens |= other.has_uncounted_tokens;
        self.is_streaming |= other.is_streaming;
        self.estimated_tokens = self.estimated_tokens.saturating_add(other.estimated_tokens);
        self.estimated_usd += other.estimated_usd;
        self.assumed_usd += other.assumed_usd;
    }
}

impl std::iter::Sum for UsageTotals {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::default(), |mut total, item| {
            total += item;
            total
        })
    }
}
