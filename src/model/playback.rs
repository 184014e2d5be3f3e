//! Plays prepared replies as a live model would stream them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use tokio::time::{Instant, sleep_until};

use super::call::{ActiveCall, Emit};
use super::message::{ModelError, ModelRequest};
use super::recorded::Recording;
use super::scripted::Script;
use super::timed_reply::TimedReply;
use crate::events::{Rates, Reply, ReplySource, Track};
use crate::sync::lock_mutex;

pub enum PlaybackSource {
    Recording(Recording),
    Script(Script),
}

#[derive(Clone)]
pub struct PlaybackModel {
    source: Arc<PlaybackSource>,
    track_name: String,
    harness_name: String,
    /// The indices of the replies that this track has received.
    used_replies: Arc<Mutex<BTreeSet<usize>>>,
    is_paced: bool,
}

impl PlaybackModel {
    pub fn new(source: PlaybackSource) -> Self {
        Self {
            source: Arc::new(source),
            track_name: String::new(),
            harness_name: String::new(),
            used_replies: Arc::default(),
            is_paced: true,
        }
    }

    pub fn clone_for_track(&self, track_name: &str, harness_name: &str) -> Self {
        Self {
            track_name: track_name.to_owned(),
            harness_name: harness_name.to_owned(),
            used_replies: Arc::default(),
            ..self.clone()
        }
    }

    pub fn list_script_tracks(&self) -> Vec<&str> {
        match &*self.source {
            PlaybackSource::Recording(_) => Vec::new(),
            PlaybackSource::Script(script) => script.list_tracks(),
        }
    }

    pub fn without_pacing(&self) -> Self {
        Self {
            is_paced: false,
            ..self.clone()
        }
    }

    pub fn get_source(&self) -> ReplySource {
        match *self.source {
            PlaybackSource::Recording(_) => ReplySource::Recorded,
            PlaybackSource::Script(_) => ReplySource::Scripted,
        }
    }

    pub fn get_note(&self) -> &str {
        match &*self.source {
            PlaybackSource::Recording(recording) => &recording.label,
            PlaybackSource::Script(script) => script.get_note(),
        }
    }

    pub fn find_divergence(&self, track: &Track) -> Option<String> {
        match &*self.source {
            PlaybackSource::Recording(recording) => recording.find_divergence(track),
            PlaybackSource::Script(_) => None,
        }
    }

    pub fn get_rates(&self) -> Option<Rates> {
        match &*self.source {
            PlaybackSource::Recording(recording) => recording.rates,
            PlaybackSource::Script(script) => Some(script.get_rates()),
        }
    }

    pub async fn complete_request(
        &self,
        model_name: &str,
        request: &ModelRequest<'_>,
        emit: Emit<'_>,
    ) -> Result<Reply, ModelError> {
        let timed_reply = self.select_next_reply(request)?;
        let pricing = |_| self.get_rates();
        let mut call = ActiveCall::start_call(model_name, request, &pricing, emit);
        let started_at = Instant::now();
        for (offset, channel, text) in &timed_reply.deltas {
            self.wait_until(started_at + *offset, &mut call).await;
            call.partial_reply.queue_delta(*channel, text);
        }
        self.wait_until(started_at + timed_reply.duration, &mut call)
            .await;
        call.partial_reply.usage = timed_reply.reply.usage;
        call.partial_reply.reported_cost_usd = timed_reply.reported_cost_usd;
        call.finish_with_reply(&timed_reply.reply);
        // Yields so that cancellation can end a script that repeats indefinitely.
        tokio::task::yield_now().await;
        Ok(timed_reply.reply)
    }

    fn select_next_reply(&self, request: &ModelRequest<'_>) -> Result<TimedReply, ModelError> {
        let mut used_indices = lock_mutex(&self.used_replies);
        match &*self.source {
            PlaybackSource::Recording(recording) => {
                recording.select_reply(&self.harness_name, request, &mut used_indices)
            }
            PlaybackSource::Script(script) => script.select_reply(
                &self.track_name,
                &self.harness_name,
                request,
                &mut used_indices,
            ),
        }
    }

    async fn wait_until(&self, deadline: Instant, call: &mut ActiveCall<'_>) {
        while self.is_paced && Instant::now() < deadline {
            sleep_until(
                call.emit_deltas_if_due()
                    .map_or(deadline, |due_at| due_at.min(deadline)),
            )
            .await;
        }
    }
}
