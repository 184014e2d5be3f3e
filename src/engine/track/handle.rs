//! A track's connection to its run: where its events go, and where the user's commands reach it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::limits;
use crate::checks::machine;
use crate::clock;
use crate::engine::budget::{Budget, Reservation};
use crate::engine::event_log::EventLog;
use crate::engine::termination::Termination;
use crate::events::{Answer, Event, FailureCause, Phase, Question, StopReason, Track};
use crate::scenario::Check;
use crate::sync::lock_mutex;

/// Limits are also tested at every event, so this only bounds how late a time limit is noticed.
const MIN_POLL_INTERVAL_MS: u64 = 20;

/// What all tracks of a run share.
pub struct RunShared {
    pub log: EventLog,
    pub budget: Budget,
    /// `Some` while the run is paused: a counter that each single step increments.
    pub pause: watch::Sender<Option<u64>>,
}

pub struct TrackHandle {
    pub run: Arc<RunShared>,
    index: usize,
    /// Whether a user is there to answer.
    pub is_interactive: bool,
    pub cancellation: CancellationToken,
    event_emitted: Notify,
    inbox: Mutex<Inbox>,
}

#[derive(Default)]
struct Inbox {
    hints: Vec<String>,
    /// How many of `hints` the current conversation holds.
    sent_hint_count: usize,
    answer_sender: Option<oneshot::Sender<Answer>>,
}

impl TrackHandle {
    pub fn new(run: &Arc<RunShared>, index: usize, is_interactive: bool) -> Arc<Self> {
        Arc::new(Self {
            run: Arc::clone(run),
            index,
            is_interactive,
            cancellation: run.log.cancellation.child_token(),
            event_emitted: Notify::new(),
            inbox: Mutex::default(),
        })
    }

    pub fn emit_event(&self, event: Event) {
        self.run.log.emit_event(Some(self.index), event);
        self.read_state(|track, _| self.run.budget.record_spending(self.index, track));
        self.event_emitted.notify_one();
    }

    pub fn emit_notice(&self, notice: impl Into<String>) {
        self.emit_event(Event::Notice(notice.into()));
    }

    /// `query` gets this track's state and the run's elapsed time in milliseconds.
    pub fn read_state<T>(&self, query: impl FnOnce(&Track, u64) -> T) -> T {
        self.run
            .log
            .read_state(|run| query(&run.tracks[self.index], self.run.log.get_elapsed_ms()))
    }

    /// Begins `phase`. While the run is paused, it first waits for a single step or the end of the
    /// pause.
    pub async fn enter_phase(&self, phase: Phase) {
        let mut pause = self.run.pause.subscribe();
        let is_paused = pause.borrow_and_update().is_some() && !self.cancellation.is_cancelled();
        if is_paused {
            self.emit_event(Event::Paused(true));
            self.cancellation.run_until_cancelled(pause.changed()).await;
        }
        if is_paused || self.read_state(|track, _| track.phase != phase) {
            self.emit_event(Event::Phase(phase));
        }
    }

    pub fn add_hint(&self, hint: String) {
        lock_mutex(&self.inbox).hints.push(hint);
    }

    /// Returns the hints that the conversation does not hold yet. A new conversation gets all of
    /// them again.
    pub fn take_hints(&self, is_new_conversation: bool) -> Vec<String> {
        let mut inbox = lock_mutex(&self.inbox);
        let first_index = if is_new_conversation {
            0
        } else {
            inbox.sent_hint_count
        };
        inbox.sent_hint_count = inbox.hints.len();
        inbox.hints[first_index..].to_vec()
    }

    /// Emits `question`, and returns the receiver of the user's answer.
    pub fn post_question(&self, question: Question) -> oneshot::Receiver<Answer> {
        let (sender, receiver) = oneshot::channel();
        lock_mutex(&self.inbox).answer_sender = Some(sender);
        self.emit_event(Event::Asked(question));
        receiver
    }

    pub fn send_answer(&self, answer: Answer) {
        if let Some(sender) = lock_mutex(&self.inbox).answer_sender.take() {
            let _ = sender.send(answer);
        }
    }

    /// Reserves the run's budget for every vote on `judge_checks`, and for at least one call.
    pub async fn reserve_judge_calls(
        &self,
        judge_checks: &[&Check],
    ) -> Result<Reservation<'_>, Termination> {
        let vote_count: usize = judge_checks
            .iter()
            .filter_map(|check| check.get_judge())
            .map(|judge| judge.vote_count)
            .sum();
        self.run
            .budget
            .reserve_calls(vote_count.max(1), 0.0, 0.0)
            .await
    }

    /// Runs a step that queues behind any check that has the machine to itself. That time is not
    /// the track's.
    pub async fn run_queued<T>(&self, step: impl Future<Output = T>) -> T {
        let (started_at, exclusive_time_before) =
            (clock::get_active_time(), machine::get_exclusive_time());
        let output = step.await;
        let queued_time = (machine::get_exclusive_time() - exclusive_time_before)
            .min(clock::get_active_time() - started_at);
        if !queued_time.is_zero() {
            self.emit_event(Event::Queued {
                duration_ms: queued_time.as_millis() as u64,
            });
        }
        output
    }

    /// Drops `step` if the track is cancelled. Drop guards close its streams and kill its
    /// processes.
    pub async fn run_until_cancelled<T>(
        &self,
        step: impl Future<Output = T>,
    ) -> Result<T, Termination> {
        if let Some(output) = self.cancellation.run_until_cancelled(step).await {
            return Ok(output);
        }
        Err(match self.run.log.get_write_error() {
            Some(error) => Termination::new_failure(
                StopReason::Cancelled,
                FailureCause::Machine,
                format!("the run cannot be saved: {error}"),
            ),
            None => Termination::new_failure(
                StopReason::Cancelled,
                FailureCause::User,
                "stopped by the user",
            ),
        })
    }

    /// Drops `step` if the track is cancelled, or reaches one of its limits.
    pub async fn run_until_interrupted<T>(
        &self,
        step: impl Future<Output = Result<T, Termination>>,
    ) -> Result<T, Termination> {
        self.run_while_allowed(step, limits::check_running_step)
            .await
    }

    /// Drops `step` if the track is cancelled, a call in progress takes the run past its budget, or
    /// `check_limits` fails. Otherwise `check_limits` returns the milliseconds until it may fail
    /// without another event.
    pub async fn run_while_allowed<T>(
        &self,
        step: impl Future<Output = Result<T, Termination>>,
        check_limits: impl Fn(&Track, u64) -> Result<u64, Termination>,
    ) -> Result<T, Termination> {
        let monitor = async {
            loop {
                let remaining_ms = self.read_state(&check_limits)?;
                if self.read_state(|track, _| track.find_open_call().is_some()) {
                    self.run.budget.check_total()?;
                }
                let timeout_ms = remaining_ms.clamp(MIN_POLL_INTERVAL_MS, 60_000);
                tokio::select! {
                    () = self.event_emitted.notified() => {}
                    () = tokio::time::sleep(Duration::from_millis(timeout_ms)) => {}
                }
            }
        };
        let race = async {
            tokio::select! {
                biased;
                failure = monitor => failure,
                output = step => output,
            }
        };
        self.run_until_cancelled(race).await?
    }
}
