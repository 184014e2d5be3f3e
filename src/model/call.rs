//! Emits the events of one attempt to call a model. `CallFinished` is emitted on drop, so a
//! cancelled call also has one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::message::ModelRequest;
use super::partial_reply::PartialReply;
use crate::events::{Event, FailureCause, Rates, Reply, Usage};

/// Shorter than one screen frame; more frequent deltas would only enlarge the log.
const DELTA_INTERVAL: Duration = Duration::from_millis(10);

pub type Emit<'a> = &'a (dyn Fn(Event) + Send + Sync);

/// Maps a prompt's token count to its rates.
pub type Pricing<'a> = &'a (dyn Fn(u64) -> Option<Rates> + Sync);

pub fn allocate_call_id() -> u64 {
    static NEXT_CALL_ID: AtomicU64 = AtomicU64::new(1);
    NEXT_CALL_ID.fetch_add(1, Ordering::Relaxed)
}

pub struct ActiveCall<'a> {
    pub partial_reply: PartialReply,
    id: u64,
    emit: Emit<'a>,
    pricing: Pricing<'a>,
    next_delta_at: Instant,
    is_refused: bool,
    error: Option<String>,
    cause: Option<FailureCause>,
    native_items: Arc<[Value]>,
}

impl<'a> ActiveCall<'a> {
    pub fn start_call(
        model_name: &str,
        request: &ModelRequest<'_>,
        pricing: Pricing<'a>,
        emit: Emit<'a>,
    ) -> Self {
        let id = allocate_call_id();
        let expected = request.estimate_usage();
        emit(Event::CallStarted {
            call: id,
            role: request.role,
            model: model_name.to_owned(),
            expected,
            rates: pricing(expected.input),
        });
        let error = Some("cancelled".to_owned());
        Self {
            partial_reply: PartialReply::default(),
            id,
            emit,
            pricing,
            next_delta_at: Instant::now(),
            is_refused: false,
            error,
            cause: None,
            native_items: Arc::default(),
        }
    }

    /// Emits the pending deltas. Within `DELTA_INTERVAL` of the previous ones, returns when they
    /// are due instead.
    pub fn emit_deltas_if_due(&mut self) -> Option<Instant> {
        if self.partial_reply.pending_deltas.is_empty() {
            return None;
        }
        let now = Instant::now();
        if now < self.next_delta_at {
            return Some(self.next_delta_at);
        }
        self.next_delta_at = now + DELTA_INTERVAL;
        self.flush_deltas();
        None
    }

    pub fn finish_with_reply(mut self, reply: &Reply) {
        self.partial_reply.finish = Some(reply.finish);
        self.native_items = Arc::clone(&reply.native_items);
        self.error = None;
    }

    /// If `is_refused`, the attempt is recorded with zero usage.
    pub fn finish_with_error(mut self, error: &str, cause: FailureCause, is_refused: bool) {
        self.cause = Some(cause);
        self.error = Some(error.to_owned());
        self.is_refused = is_refused;
    }

    fn flush_deltas(&mut self) {
        for (channel, text) in self.partial_reply.pending_deltas.drain(..) {
            (self.emit)(Event::Delta {
                call: self.id,
                channel,
                text,
            });
        }
    }
}

impl Drop for ActiveCall<'_> {
    fn drop(&mut self) {
        self.flush_deltas();
        let usage = if self.is_refused {
            Some(Usage::default())
        } else {
            self.partial_reply.get_reported_usage()
        };
        let listed_cost_usd =
            usage.and_then(|usage| Some((self.pricing)(usage.input)?.compute_cost(usage)));
        let cost_usd = self
            .partial_reply
            .reported_cost_usd
            .filter(|charge| *charge >= 0.0)
            .or(listed_cost_usd);
        (self.emit)(Event::CallFinished {
            call: self.id,
            usage,
            cost_usd,
            error: self.error.take(),
            cause: self.cause,
            finish: self.partial_reply.finish.unwrap_or_default(),
            native_items: std::mem::take(&mut self.native_items),
        });
    }
}
