//! One track's attempt at one scenario, as reports see it.

use crate::events::{
    CheckInfo, CheckStatus, FinishReason, Measurement, MetricSample, NotCheckedReason, Question,
    Run, Scope, StepAction, StopReason, Track, UsageTotals,
};
use crate::text;

/// One track's attempt at one scenario.
#[derive(Clone, Copy, Debug)]
pub struct Trial<'a> {
    pub run: &'a Run,
    pub track: &'a Track,
    /// Indexes `Summary::runs`, then `Run::tracks`.
    pub indices: (usize, usize),
    /// Indexes `Summary::scenarios`.
    pub scenario_index: usize,
    pub accepted: Option<bool>,
    pub usage_totals: UsageTotals,
}

/// What a trial contributes to the statistics of a metric.
#[derive(Clone, Copy, Debug)]
pub(super) enum MetricOutcome {
    Measured(Measurement),
    /// A wrong answer, a safety violation, or a metric command that failed.
    Failed,
    Unscored,
}

impl MetricOutcome {
    pub fn get_value(self) -> Option<f64> {
        match self {
            Self::Measured(measurement) => Some(measurement.value),
            Self::Failed | Self::Unscored => None,
        }
    }
}

impl Trial<'_> {
    /// A value counts only if the spec checks that are not metrics pass. That includes the held-out
    /// ones, or work that is fitted to the visible checks would compete with correct work.
    pub(super) fn get_metric_outcome(&self, check: &CheckInfo) -> MetricOutcome {
        if self.get_stop_reason() == StopReason::Violation {
            return MetricOutcome::Failed;
        }
        if self.is_aborted() {
            return MetricOutcome::Unscored;
        }
        let mut is_verified = true;
        for prerequisite in &self.track.rubric {
            if prerequisite.scope != Scope::Spec || prerequisite.metric.is_some() {
                continue;
            }
            match self.track.find_result(&prerequisite.id) {
                Some(result) if result.status == CheckStatus::Failed => {
                    return MetricOutcome::Failed;
                }
                Some(result) if result.status == CheckStatus::Passed => {}
                // A judge that waits for the metric's target does not block the value.
                Some(result) if result.not_checked_reason == Some(NotCheckedReason::Deferred) => {}
                _ => is_verified = false,
            }
        }
        let Some(result) = self.track.find_result(&check.id) else {
            return MetricOutcome::Unscored;
        };
        match result.measurement {
            Some(measurement) if !measurement.value.is_finite() => MetricOutcome::Failed,
            Some(measurement) if is_verified => MetricOutcome::Measured(measurement),
            None if result.status == CheckStatus::Failed => MetricOutcome::Failed,
            _ => MetricOutcome::Unscored,
        }
    }

    /// Each measurement of `check` in order, with the working time in milliseconds at which it was
    /// taken.
    pub(super) fn iter_metric_samples(
        &self,
        check: &CheckInfo,
    ) -> impl Iterator<Item = (u64, &MetricSample)> {
        let samples = self.track.metric_samples.iter();
        samples
            .filter(|sample| sample.check_id == check.id)
            .map(|sample| {
                // The final scoring measures after the track's clock has stopped.
                let elapsed_ms = sample
                    .elapsed_ms
                    .min(self.track.stopped_at.unwrap_or(u64::MAX));
                (self.track.get_working_ms_until(elapsed_ms), sample)
            })
    }

    /// A track that never started, or never stopped, was cancelled.
    pub fn get_stop_reason(&self) -> StopReason {
        self.track.stop.unwrap_or(StopReason::Cancelled)
    }

    /// Whether it stopped with no work to score, through no fault of the model.
    pub(super) fn is_aborted(&self) -> bool {
        !self.get_stop_reason().is_scored()
            || self.track.delivered_iteration.is_none() && self.accepted.is_none()
    }

    /// The stop reason in words.
    pub(super) fn describe_stop(&self) -> &'static str {
        match (self.get_stop_reason(), self.track.get_last_finish()) {
            (StopReason::Finished, FinishReason::Length | FinishReason::LengthInToolCall) => {
                "cut off by the output limit"
            }
            (StopReason::Finished, FinishReason::Filtered) => "cut off by the provider's filter",
            (stop, _) => describe_stop_reason(stop),
        }
    }

    pub fn has_usage(&self) -> bool {
        !self.usage_totals.has_uncounted_tokens
            && self.track.calls.iter().any(|call| call.usage.is_some())
    }

    pub fn get_working_ms(&self) -> u64 {
        self.track.get_working_ms(self.run.elapsed_ms)
    }

    pub fn describe_outcome(&self) -> &'static str {
        self.track.describe_outcome()
    }

    /// Such as `Ended in iteration 3: no new best for 2 iterations.`
    pub(super) fn format_stop_sentence(&self) -> String {
        let reason = text::to_single_line(&self.track.stop_message, 600);
        let reason = if reason.is_empty() {
            self.describe_stop()
        } else {
            reason.trim_end_matches('.')
        };
        match self.track.iteration {
            0 => format!("Ended before any work: {reason}."),
            iteration => format!("Ended in iteration {iteration}: {reason}."),
        }
    }
}

/// For display. `report.json` has the serialized name of `stop`.
fn describe_stop_reason(stop: StopReason) -> &'static str {
    match stop {
        StopReason::Finished => "said it was done",
        StopReason::Passed => "passed the gate",
        StopReason::MaxIterations => "reached the iteration limit",
        StopReason::Plateau => "stopped improving",
        StopReason::Budget => "reached a limit",
        StopReason::Thrashing => "repeated earlier work",
        StopReason::NeedsHuman => "needed the user",
        StopReason::Blocked => "a check could not run",
        StopReason::Violation => "safety violation",
        StopReason::Error => "error",
        StopReason::Cancelled => "cancelled",
    }
}

/// The status and detail of `check`, whether or not scoring reached it.
pub(super) fn get_finding<'a>(track: &'a Track, check: &CheckInfo) -> (CheckStatus, &'a str) {
    match track.find_result(&check.id) {
        Some(result) => (result.status, &result.detail),
        None => (CheckStatus::NotChecked, "the track was not scored"),
    }
}

/// The unanswered question that stopped `track`.
pub(super) fn find_pending_question(track: &Track) -> Option<&Question> {
    if track.stop != Some(StopReason::NeedsHuman) {
        return None;
    }
    track
        .steps
        .iter()
        .rev()
        .find_map(|step| match &step.action {
            StepAction::Asked(question) => Some(question),
            _ => None,
        })
}
