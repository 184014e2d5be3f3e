//! A request to a model, and the errors of a call.

use std::fmt;

use serde_json::Value;

use crate::events::{CallRole, Content, Message, ModelSettings, Usage};
use crate::text;

/// The text length that costs as much as a typical screenshot, about 1,500 tokens.
const IMAGE_BYTES: usize = 6000;

#[derive(Clone, Copy, Debug)]
pub struct ModelRequest<'a> {
    pub system: &'a str,
    /// Append-only and sent to a single model: prompt caches and reasoning signatures require both.
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
    pub settings: &'a ModelSettings,
    pub role: CallRole,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ModelError {
    /// The provider refuses tools for this model; the same request without them may work.
    ToolsUnsupported,
    ContextFull(String),
    /// The server could not parse the tool call that the model wrote. This is the model's failure.
    MalformedToolCall(String),
    /// A retry cannot succeed. The message names the remedy.
    Fatal(String),
}

impl fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ToolsUnsupported => formatter.write_str("this model cannot call tools"),
            Self::ContextFull(detail) => write!(
                formatter,
                "the prompt does not fit the model's context: {detail}"
            ),
            Self::MalformedToolCall(detail) => {
                write!(formatter, "the model's tool call is malformed: {detail}")
            }
            Self::Fatal(message) => formatter.write_str(message),
        }
    }
}

impl std::error::Error for ModelError {}

impl ModelRequest<'_> {
    /// Estimates the prompt's token count from its size in bytes.
    pub fn estimate_tokens(&self) -> u64 {
        let tools = self
            .tools
            .iter()
            .map(|tool| tool.description.len() + tool.parameters.to_string().len());
        let messages = self.messages.iter().map(count_message_bytes);
        text::estimate_tokens(self.system.len() + tools.chain(messages).sum::<usize>())
    }

    /// Estimates billed input: the provider's count up to the last reply, plus an estimate for
    /// later messages.
    pub fn estimate_usage(&self) -> Usage {
        let Some((index, last_usage)) = self.find_last_usage() else {
            return Usage {
                input: self.estimate_tokens(),
                ..Usage::default()
            };
        };
        let added_tokens =
            text::estimate_tokens(self.messages[index..].iter().map(count_message_bytes).sum());
        let uses_cache = last_usage.cached_input > 0 || last_usage.cache_write > 0;
        Usage {
            input: last_usage.input.saturating_add(added_tokens),
            cached_input: if uses_cache { last_usage.input } else { 0 },
            ..Usage::default()
        }
    }

    /// Returns the message index and usage of the latest reply that reported usage.
    pub fn find_last_usage(&self) -> Option<(usize, Usage)> {
        self.messages
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, message)| match message {
                Message::Assistant(reply) => Some((index, reply.usage?)),
                Message::User(_) | Message::ToolResults(_) => None,
            })
    }
}

fn count_message_bytes(message: &Message) -> usize {
    match message {
        Message::User(blocks) => {
            let sizes = blocks.iter().map(|block| match block {
                Content::Text(text) => text.len(),
                Content::Image(_) => IMAGE_BYTES,
            });
            sizes.sum()
        }
        Message::Assistant(reply) => {
            let arguments = reply.calls.iter().map(|call| match &call.arguments {
                Ok(parsed) => parsed.to_string().len(),
                Err(unparsed) => unparsed.len(),
            });
            reply.text.len() + arguments.sum::<usize>()
        }
        Message::ToolResults(results) => results
            .iter()
            .map(|result| result.content.len() + result.images.len() * IMAGE_BYTES)
            .sum(),
    }
}
