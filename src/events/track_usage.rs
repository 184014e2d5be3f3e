//! Queries on a track's time, tokens and cost.

use super::event::CallRole;
use super::step::CallRecord;
use super::track::Track;
use super::usage::UsageTotals;
use crate::text;

impl Track {
    /// From its start until it stopped working. Final scoring is not the track's time.
    pub fn get_elapsed_ms(&self, now: u64) -> u64 {
        self.started_at.map_or(0, |started| {
            self.stopped_at.unwrap_or(now).saturating_sub(started)
        })
    }

    pub fn get_waiting_ms(&self, now: u64) -> u64 {
        self.get_elapsed_ms(now)
            .saturating_sub(self.get_working_ms(now))
    }

    /// Its working time at an earlier moment of the run.
    pub fn get_working_ms_until(&self, at: u64) -> u64 {
        at.saturating_sub(self.started_at.unwrap_or(at))
            .saturating_sub(self.waits.sum_until(at))
    }

    /// Held by a pause, or by a question.
    pub fn is_waiting_for_user(&self) -> bool {
        self.waits.has_open_interval()
    }

    pub fn get_working_ms(&self, now: u64) -> u64 {
        self.get_working_ms_until(self.stopped_at.unwrap_or(now))
    }

    /// Every call that the track pays for: retries, failures and the judge inside its loop too.
    pub fn sum_usage(&self) -> UsageTotals {
        self.calls
            .iter()
            .filter(|call| call.role.is_charged_to_track())
            .map(CallRecord::compute_usage)
            .sum()
    }

    pub fn sum_final_judge_usage(&self) -> UsageTotals {
        self.calls
            .iter()
            .filter(|call| !call.role.is_charged_to_track())
            .map(CallRecord::compute_usage)
            .sum()
    }

    /// Final judging and attempts that were interrupted too.
    pub fn sum_all_usage(&self) -> UsageTotals {
        self.calls
            .iter()
            .map(CallRecord::compute_usage)
            .chain([self.abandoned_usage])
            .sum()
    }

    /// The mean wait for a reply's first token.
    pub fn compute_mean_first_token_ms(&self) -> Option<u64> {
        let waits: Vec<_> = self
            .iter_worker_calls()
            .filter_map(|call| Some(call.first_token_at?.saturating_sub(call.started_at)))
            .collect();
        waits
            .iter()
            .copied()
            .fold(0, u64::saturating_add)
            .checked_div(waits.len() as u64)
    }

    pub fn compute_tokens_per_second(&self, now: u64) -> Option<f64> {
        let streams = self
            .iter_worker_calls()
            .filter(|call| !call.is_agent_turn)
            .filter_map(|call| {
                let tokens = call
                    .usage
                    .map_or(text::estimate_tokens(call.streamed_bytes), |usage| {
                        usage.output
                    });
                Some((
                    tokens as f64,
                    call.finished_at
                        .unwrap_or(now)
                        .saturating_sub(call.first_token_at?) as f64,
                ))
            });
        let (tokens, ms) = streams.fold((0.0, 0.0), |sum, stream| {
            (sum.0 + stream.0, sum.1 + stream.1)
        });
        (ms >= 100.0).then(|| tokens * 1e3 / ms)
    }

    /// Returns the call in progress that had output most recently.
    pub fn find_open_call(&self) -> Option<&CallRecord> {
        self.calls
            .iter()
            .filter(|call| call.finished_at.is_none())
            .max_by_key(|call| call.last_output_at)
    }

    pub(super) fn iter_worker_calls(&self) -> impl Iterator<Item = &CallRecord> {
        self.calls
            .iter()
            .filter(|call| call.role == CallRole::Worker)
    }
}
