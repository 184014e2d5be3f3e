//! Decides whether a failed attempt is retried, and after what delay.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use super::error::ProviderError;
use super::error_kind::ProviderErrorKind;
use super::message::ModelError;
use super::provider::Provider;
use crate::text;

const INITIAL_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A longer requested delay ends the call, because a user may be watching the run.
const MAX_RETRY_AFTER: Duration = Duration::from_mins(2);

pub struct RetryPolicy<'a> {
    pub provider: &'a Provider,
    pub model_id: &'a str,
    pub has_tools: bool,
    /// Whether the server has accepted any request for this model.
    pub was_reached: bool,
}

impl RetryPolicy<'_> {
    /// Returns the delay before the next attempt, or the error that ends the call.
    pub fn compute_delay(
        &self,
        error: &ProviderError,
        retry_count: u32,
    ) -> Result<Duration, ModelError> {
        let provider = self.provider;
        let message = provider.sanitize_message(&error.message);
        let explanation = provider.explain_error(error, Some(self.model_id));
        let is_not_running = provider.is_local && !self.was_reached;
        match error.kind {
            // A template that still rejects the roles after `roles::build_body` has no tool role.
            ProviderErrorKind::ToolsUnsupported | ProviderErrorKind::InvalidRoles
                if self.has_tools =>
            {
                return Err(ModelError::ToolsUnsupported);
            }
            ProviderErrorKind::ContextFull => return Err(ModelError::ContextFull(message)),
            ProviderErrorKind::MalformedToolCall if self.has_tools => {
                return Err(ModelError::MalformedToolCall(message));
            }
            ProviderErrorKind::Unreachable if !is_not_running && !error.is_certificate_error() => {}
            ProviderErrorKind::Transient
            | ProviderErrorKind::RateLimit
            | ProviderErrorKind::MalformedToolCall => {}
            _ => return Err(ModelError::Fatal(explanation)),
        }
        if retry_count >= provider.retries {
            let attempts = text::format_count(retry_count as usize + 1, "attempt");
            return Err(ModelError::Fatal(format!(
                "{explanation} Gave up after {attempts}."
            )));
        }
        match error.retry_after {
            Some(delay) if delay > MAX_RETRY_AFTER => Err(ModelError::Fatal(format!(
                "{explanation} It asks for a wait of {} s.",
                delay.as_secs()
            ))),
            Some(delay) => Ok(delay),
            None => Ok(compute_backoff(retry_count)),
        }
    }
}

fn compute_backoff(retry_count: u32) -> Duration {
    // Jitter keeps tracks that failed together from retrying together.
    let jitter = 0.75 + f64::from(RandomState::new().hash_one(retry_count) as u8) / 1024.0;
    INITIAL_BACKOFF
        .saturating_mul(2_u32.saturating_pow(retry_count))
        .min(MAX_BACKOFF)
        .mul_f64(jitter)
}
