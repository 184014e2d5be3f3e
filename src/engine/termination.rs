//! Why a track stops, and who is responsible.

use std::fmt::Display;

use crate::events::{Event, FailureCause, StopReason};

#[derive(Clone, Debug, PartialEq)]
pub struct Termination {
    pub stop: StopReason,
    pub message: String,
    /// `None` if nothing failed.
    pub cause: Option<FailureCause>,
}

impl Termination {
    pub fn new_success(stop: StopReason, message: impl Display) -> Self {
        Self {
            stop,
            message: message.to_string(),
            cause: None,
        }
    }

    pub fn new_failure(stop: StopReason, cause: FailureCause, message: impl Display) -> Self {
        Self {
            stop,
            message: format!("{message:#}"),
            cause: Some(cause),
        }
    }

    pub fn from_model_failure(stop: StopReason, message: impl Display) -> Self {
        Self::new_failure(stop, FailureCause::Model, message)
    }

    pub fn from_provider_error(error: impl Display) -> Self {
        Self::new_failure(StopReason::Error, FailureCause::Provider, error)
    }

    pub fn from_machine_error(error: impl Display) -> Self {
        Self::new_failure(StopReason::Error, FailureCause::Machine, error)
    }

    /// `delivered` is the iteration whose checkpoint gets the final scoring.
    pub fn into_event(self, delivered: Option<u32>) -> Event {
        Event::Stopped {
            stop: self.stop,
            reason: self.message,
            delivered,
            cause: self.cause,
        }
    }

    /// Work that something other than the model cut short is not scored.
    /// A blocked track has finished its work; only a check's result is missing.
    pub fn is_scored(&self) -> bool {
        matches!(self.cause, None | Some(FailureCause::Model)) || self.stop == StopReason::Blocked
    }
}
