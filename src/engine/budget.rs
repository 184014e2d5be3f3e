//! Enforces `--max-total-cost` across all tracks of a run.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::sync::Notify;

use super::termination::Termination;
use crate::events::{FailureCause, Run, StopReason, Track};
use crate::sync::lock_mutex;
use crate::text;

pub struct Budget {
    max_total_cost: Option<f64>,
    ledger: Mutex<Ledger>,
    reservation_released: Notify,
}

#[derive(Default)]
struct Ledger {
    /// By track index. With `total_usd`, it saves summing every track for each delta.
    track_costs_usd: HashMap<usize, f64>,
    total_usd: f64,
    /// The highest cost of one call so far, which is the estimate for the next.
    max_call_cost_usd: Option<f64>,
    /// The estimated cost of each call in progress.
    reserved_usd: Vec<f64>,
}

/// Holds part of the budget until the calls that it is for have been billed.
pub struct Reservation<'a> {
    budget: &'a Budget,
    cost_usd: f64,
}

impl Budget {
    pub fn new(max_total_cost: Option<f64>, run: &Run) -> Self {
        let budget = Self {
            max_total_cost,
            ledger: Mutex::default(),
            reservation_released: Notify::new(),
        };
        for (index, track) in run.tracks.iter().enumerate() {
            budget.record_spending(index, track);
        }
        budget
    }

    pub fn record_spending(&self, track_index: usize, track: &Track) {
        if self.max_total_cost.is_none() {
            return;
        }
        let ledger = &mut *lock_mutex(&self.ledger);
        let cost_usd = track.sum_all_usage().estimate_limited_cost();
        ledger.total_usd += cost_usd
            - ledger
                .track_costs_usd
                .insert(track_index, cost_usd)
                .unwrap_or_default();
        let billed_calls = track
            .calls
            .iter()
            .filter(|call| call.error.is_none() && call.finished_at.is_some());
        let call_costs = billed_calls.map(|call| call.compute_usage().estimate_limited_cost());
        ledger.max_call_cost_usd = call_costs.chain(ledger.max_call_cost_usd).reduce(f64::max);
    }

    /// Fails if the run has spent more than its limit.
    pub fn check_total(&self) -> Result<(), Termination> {
        self.check_additional_cost(&lock_mutex(&self.ledger), 0.0)
    }

    /// Fails if one more call, which costs at least `min_cost_usd`, is likely to exceed the limit.
    pub fn check_next_call(&self, min_cost_usd: f64) -> Result<(), Termination> {
        let ledger = lock_mutex(&self.ledger);
        self.check_additional_cost(
            &ledger,
            min_cost_usd.max(ledger.max_call_cost_usd.unwrap_or_default()),
        )
    }

    /// Reserves the estimated cost of `call_count` calls. Waits while outstanding reservations
    /// would exceed `max_total_cost`, because cost is reported only when a call ends. Until a call
    /// has been billed, each is estimated at `initial_estimate_usd`.
    pub async fn reserve_calls(
        &self,
        call_count: usize,
        min_cost_usd: f64,
        initial_estimate_usd: f64,
    ) -> Result<Reservation<'_>, Termination> {
        loop {
            let released = self.reservation_released.notified();
            self.check_next_call(min_cost_usd)?;
            {
                let mut ledger = lock_mutex(&self.ledger);
                let cost_usd = call_count as f64
                    * min_cost_usd.max(ledger.max_call_cost_usd.unwrap_or(initial_estimate_usd));
                let outstanding_usd: f64 = ledger.reserved_usd.iter().sum();
                if ledger.reserved_usd.is_empty()
                    || self
                        .check_additional_cost(&ledger, outstanding_usd + cost_usd)
                        .is_ok()
                {
                    ledger.reserved_usd.push(cost_usd);
                    return Ok(Reservation {
                        budget: self,
                        cost_usd,
                    });
                }
            }
            released.await;
        }
    }

    fn check_additional_cost(
        &self,
        ledger: &Ledger,
        additional_usd: f64,
    ) -> Result<(), Termination> {
        match self.max_total_cost {
            Some(limit) if ledger.total_usd + additional_usd > limit => {
                let message = format!(
                    "the run reached its limit of {}",
                    text::format_dollars(limit)
                );
                Err(Termination::new_failure(
                    StopReason::Budget,
                    FailureCause::User,
                    message,
                ))
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let reserved_usd = &mut lock_mutex(&self.budget.ledger).reserved_usd;
        if let Some(index) = reserved_usd
            .iter()
            .position(|cost_usd| *cost_usd == self.cost_usd)
        {
            reserved_usd.swap_remove(index);
        }
        self.budget.reservation_released.notify_waiters();
    }
}
