//! The replies of a saved run, played back while tools and checks really execute.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use color_eyre::eyre::Result;
use serde_json::Value;

use super::message::{ModelError, ModelRequest};
use super::timed_reply::TimedReply;
use crate::events::{
    CallRole, Channel, Event, EventRecord, Part, Rates, Run, ToolCall, Track, log,
};

pub struct Recording {
    pub label: String,
    pub rates: Option<Rates>,
    /// The first track of each harness.
    tracks: BTreeMap<String, RecordedTrack>,
}

#[derive(Default)]
struct RecordedTrack {
    replies: Vec<TimedReply>,
    had_tools: bool,
    /// The recorded state of the track.
    original: Track,
}

impl Recording {
    pub fn parse_log(label: &str, events: &[u8]) -> Result<Self> {
        let records = log::parse_records(events)?;
        let planned = records.iter().filter_map(|record| match &record.event {
            Event::TrackPlanned(info) => Some(&info.harness),
            _ => None,
        });
        let run: Run = records.iter().cloned().collect();
        let mut tracks = BTreeMap::new();
        for (track, harness) in planned.enumerate() {
            tracks
                .entry(harness.name.clone())
                .or_insert_with(|| RecordedTrack {
                    replies: collect_replies(
                        records
                            .iter()
                            .filter(|record| record.track_index == Some(track)),
                    ),
                    original: run.tracks.get(track).cloned().unwrap_or_default(),
                    had_tools: harness.parts.contains(&Part::Tools),
                });
        }
        let rates = records.iter().find_map(|record| match record.event {
            Event::CallStarted {
                role: CallRole::Worker,
                rates,
                ..
            } => rates,
            _ => None,
        });
        Ok(Self {
            label: label.trim().to_owned(),
            rates,
            tracks,
        })
    }

    /// Describes the first check result that differs from the recording, whose replies respond to
    /// the original findings.
    pub fn find_divergence(&self, track: &Track) -> Option<String> {
        let original = &self.tracks.get(&track.info.harness.name)?.original;
        let checkpoint_results = track
            .checkpoints
            .iter()
            .zip(&original.checkpoints)
            .map(|(current, recorded)| (&current.results, &recorded.results));
        let final_results = (track.delivered_iteration.is_some()
            && track.delivered_iteration == original.delivered_iteration)
            .then_some((&track.results, &original.results));
        let mut pairs = checkpoint_results
            .chain(final_results)
            .flat_map(|(current, recorded)| {
                current.iter().filter_map(|result| {
                    Some((
                        result,
                        recorded.iter().find(|original| original.id == result.id)?,
                    ))
                })
            });
        let (current, recorded) =
            pairs.find(|(current, recorded)| current.status != recorded.status)?;
        Some(format!(
            "This run diverged from the recording: check {} is {} here, and was {} then.",
            current.id, current.status, recorded.status
        ))
    }

    pub fn select_reply(
        &self,
        harness: &str,
        request: &ModelRequest<'_>,
        used_indices: &mut BTreeSet<usize>,
    ) -> Result<TimedReply, ModelError> {
        if request.role != CallRole::Worker {
            return Err(ModelError::Fatal(
                "a recording cannot judge. Name a live model with --judge.".to_owned(),
            ));
        }
        let recorded_track = self.tracks.get(harness).ok_or_else(|| {
            let names = self.tracks.keys().cloned().collect::<Vec<_>>().join(", ");
            ModelError::Fatal(format!(
                "the recording has no `{harness}` track, only {names}. Use a live model for others."
            ))
        })?;
        if !request.tools.is_empty()
            && recorded_track.had_tools
            && recorded_track
                .replies
                .iter()
                .all(|timed_reply| timed_reply.reply.calls.is_empty())
        {
            return Err(ModelError::ToolsUnsupported);
        }
        let timed_reply = recorded_track.replies.get(used_indices.len()).ok_or_else(|| {
            let message =
                "this run diverged from the recording, which has no more replies for this track";
            ModelError::Fatal(format!("{message}. Use a live model to go further."))
        })?;
        used_indices.insert(used_indices.len());
        Ok(timed_reply.clone())
    }
}

/// Returns the successful worker calls, each with the tool calls that followed it.
fn collect_replies<'a>(records: impl Iterator<Item = &'a EventRecord>) -> Vec<TimedReply> {
    let mut timed_replies: Vec<TimedReply> = Vec::new();
    let mut timed_reply = TimedReply::default();
    let mut open_call = None;
    let mut started_ms = 0;
    for record in records {
        let elapsed = Duration::from_millis(record.elapsed_ms.saturating_sub(started_ms));
        match &record.event {
            Event::TrackStarted => timed_replies.clear(),
            Event::CallStarted {
                call,
                role: CallRole::Worker,
                ..
            } => {
                timed_reply = TimedReply::default();
                open_call = Some(call);
                started_ms = record.elapsed_ms;
            }
            Event::Delta {
                call,
                channel,
                text,
            } if open_call == Some(call) => {
                if *channel == Channel::Text {
                    timed_reply.reply.text.push_str(text);
                }
                timed_reply.deltas.push((elapsed, *channel, text.clone()));
            }
            Event::CallFinished {
                call,
                usage,
                cost_usd,
                error: None,
                finish,
                ..
            } if open_call == Some(call) => {
                timed_reply.reply.finish = *finish;
                timed_reply.reply.usage = *usage;
                timed_reply.reported_cost_usd = *cost_usd;
                timed_reply.duration = elapsed;
                timed_replies.push(std::mem::take(&mut timed_reply));
            }
            Event::ToolStarted {
                id,
                name,
                arguments,
            } => {
                let arguments = match arguments {
                    Value::String(unparsed) => Err(unparsed.clone()),
                    parsed => Ok(parsed.clone()),
                };
                if let Some(last) = timed_replies.last_mut() {
                    last.reply.calls.push(ToolCall {
                        id: id.clone(),
                        name: name.clone(),
                        arguments,
                    });
                }
            }
            _ => {}
        }
    }
    timed_replies
}
