//! Replies written in a TOML file, for lessons, demonstrations and tests.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use color_eyre::eyre::{Result, eyre};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::message::{ModelError, ModelRequest};
use super::partial_reply::PartialReply;
use super::price::Price;
use super::timed_reply::TimedReply;
use crate::events::{CallRole, Content, Message, Rates, Usage};
use crate::files::File;
use crate::{assets, text, toml_file};

/// About two tokens.
const CHUNK_BYTES: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Script {
    /// A note that the screen and reports show with the replies.
    note: Option<String>,
    /// An illustrative price. Without one, replies cost nothing.
    price: Option<Price>,
    /// Without it, replies arrive at once.
    tokens_per_second: Option<NonZeroU32>,
    #[serde(rename = "reply")]
    replies: Vec<ScriptedReply>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ScriptedReply {
    /// Only for the track, or the harness, of this name.
    track: Option<String>,
    /// Answers the judge's questions, any number of times.
    judge: bool,
    /// All of these must occur in the system prompt or the latest user message.
    when: Vec<String>,
    /// None of these may occur there.
    unless: Vec<String>,
    /// All of these must occur in the results of the tool calls that it has just made.
    after: Vec<String>,
    /// All of these tools must be in the request.
    offered: Vec<String>,
    /// May answer more than once.
    repeat: bool,
    reasoning: String,
    text: String,
    calls: Vec<ScriptedCall>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ScriptedCall {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

impl Script {
    pub(super) fn parse_toml(origin: &str, bytes: &[u8]) -> Result<Self> {
        let mut script: Self = toml_file::parse_toml(origin, bytes)?;
        for (index, reply) in script.replies.iter_mut().enumerate() {
            let arguments = reply
                .calls
                .iter_mut()
                .flat_map(|call| call.arguments.values_mut());
            let strings = arguments.filter_map(|value| {
                if let Value::String(text) = value {
                    Some(text)
                } else {
                    None
                }
            });
            for text in strings.chain([&mut reply.text]) {
                *text = expand_file_references(text)
                    .map_err(|error| eyre!("{origin}: reply {}: {error}", index + 1))?;
            }
        }
        Ok(script)
    }

    pub(super) fn get_note(&self) -> &str {
        self.note
            .as_deref()
            .unwrap_or("Scripted replies: no model wrote them for this run.")
    }

    pub(super) fn get_rates(&self) -> Rates {
        self.price.map(Price::to_rates).unwrap_or_default()
    }

    pub(super) fn list_tracks(&self) -> Vec<&str> {
        self.replies
            .iter()
            .filter_map(|reply| reply.track.as_deref())
            .collect()
    }

    pub(super) fn select_reply(
        &self,
        track_name: &str,
        harness_name: &str,
        request: &ModelRequest,
        used_indices: &mut BTreeSet<usize>,
    ) -> Result<TimedReply, ModelError> {
        let last_user_text = request
            .messages
            .iter()
            .rev()
            .find_map(|message| match message {
                Message::User(blocks) => Some(Content::join_text(blocks)),
                Message::Assistant(_) | Message::ToolResults(_) => None,
            });
        let is_in_prompt = |phrase: &String| {
            request.system.contains(phrase)
                || last_user_text
                    .as_ref()
                    .is_some_and(|text| text.contains(phrase))
        };
        let is_in_tool_results = |phrase: &String| match request.messages.last() {
            Some(Message::ToolResults(results)) => {
                results.iter().any(|result| result.content.contains(phrase))
            }
            _ => false,
        };
        let names = [
            track_name,
            track_name.split('@').next().unwrap_or_default(),
            harness_name,
        ];
        let is_judge_request = request.role != CallRole::Worker;
        let mut replies = self.replies.iter().enumerate();
        let found = replies.find(|(index, reply)| {
            reply.judge == is_judge_request
                && (reply.judge || reply.repeat || !used_indices.contains(index))
                && reply
                    .track
                    .as_deref()
                    .is_none_or(|track| names.contains(&track))
                && reply.when.iter().all(is_in_prompt)
                && !reply.unless.iter().any(is_in_prompt)
                && reply.after.iter().all(is_in_tool_results)
                && reply
                    .offered
                    .iter()
                    .all(|name| request.tools.iter().any(|tool| tool.name == *name))
        });
        let (index, reply) = found.ok_or_else(|| {
            let caller = if is_judge_request {
                "the judge".to_owned()
            } else {
                format!("the `{track_name}` track")
            };
            ModelError::Fatal(format!(
                "the script has no reply left for {caller}. Add a [[reply]], or use a live model."
            ))
        })?;
        used_indices.insert(index);
        Ok(self.build_timed_reply(reply, request))
    }

    /// Passes `reply` through a `PartialReply` in small chunks, so that it streams like a live one.
    fn build_timed_reply(&self, reply: &ScriptedReply, request: &ModelRequest) -> TimedReply {
        let mut partial_reply = PartialReply::default();
        let mut timed_reply = TimedReply::default();
        let mut append_chunks =
            |partial_reply: &mut PartialReply,
             mut rest: &str,
             append: &dyn Fn(&mut PartialReply, &str)| {
                while !rest.is_empty() {
                    let (chunk, after) = rest.split_at(rest.ceil_char_boundary(CHUNK_BYTES));
                    append(partial_reply, chunk);
                    let token_seconds =
                        Duration::from_secs(text::estimate_tokens(partial_reply.byte_count));
                    timed_reply.duration = self
                        .tokens_per_second
                        .map_or(Duration::ZERO, |speed| token_seconds / speed.get());
                    timed_reply.deltas.extend(
                        partial_reply
                            .pending_deltas
                            .drain(..)
                            .map(|(channel, text)| (timed_reply.duration, channel, text)),
                    );
                    rest = after;
                }
            };
        append_chunks(
            &mut partial_reply,
            &reply.reasoning,
            &PartialReply::append_reasoning,
        );
        append_chunks(&mut partial_reply, &reply.text, &PartialReply::append_text);
        for (stream_index, call) in (0..).zip(&reply.calls) {
            // The path goes first, so that the pane can name the file while it is written.
            let path = call.arguments.get_key_value("path").into_iter();
            let arguments: Value = path
                .chain(&call.arguments)
                .map(|(key, value)| (key, value.clone()))
                .collect();
            partial_reply.open_call(stream_index, "", &call.name);
            append_chunks(
                &mut partial_reply,
                &arguments.to_string(),
                &|partial_reply, chunk| partial_reply.add_arguments(stream_index, chunk),
            );
        }
        partial_reply.usage = Some(Usage {
            input: request.estimate_tokens(),
            output: text::estimate_tokens(partial_reply.byte_count),
            reasoning: text::estimate_tokens(partial_reply.reasoning.len()),
            ..Usage::default()
        });
        TimedReply {
            reply: partial_reply.to_reply(),
            ..timed_reply
        }
    }
}

/// Replaces each `{{file:PATH}}` with the bundled file at that path.
fn expand_file_references(template: &str) -> Result<String> {
    let mut segments = template.split("{{file:");
    let mut expanded = segments.next().unwrap_or_default().to_owned();
    for chunk in segments {
        let (path, rest) = chunk
            .split_once("}}")
            .ok_or_else(|| eyre!("`{{{{file:` needs a closing `}}}}`"))?;
        let (directory, name) = path.trim().rsplit_once('/').unwrap_or_default();
        let files = assets::read_directory(directory);
        let content = files.get(name).and_then(File::as_text);
        expanded += content.ok_or_else(|| {
            eyre!(
                "`{}` is not a bundled text file",
                text::to_single_line(path, 120)
            )
        })?;
        expanded += rest;
    }
    Ok(expanded)
}
