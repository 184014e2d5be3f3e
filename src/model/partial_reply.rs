//! Accumulates a streamed reply. Every protocol adapter decodes into it.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

use super::code::FileContentParser;
use crate::events::{Channel, FinishReason, Reply, ToolCall, Usage};

/// A reply with more tool calls is treated as truncated.
pub const MAX_CALLS: usize = 1024;

#[derive(Default)]
pub struct PartialReply {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<PartialToolCall>,
    /// The provider's last stated reason for stopping.
    pub finish: Option<FinishReason>,
    /// The protocol's terminal signal has arrived.
    pub has_ended: bool,
    pub usage: Option<Usage>,
    /// The cost that the provider reported.
    pub reported_cost_usd: Option<f64>,
    /// The provider's native blocks, parts or items, which later requests send back.
    pub items: Vec<Value>,
    /// A Chat Completions server that streams `reasoning_content` requires it in the history.
    pub resend_reasoning: bool,
    /// Text that has not been emitted yet, with one entry per channel.
    pub pending_deltas: Vec<(Channel, String)>,
    /// The size of all text, reasoning and arguments so far.
    pub byte_count: usize,
}

pub struct PartialToolCall {
    /// The number by which the stream refers to this call.
    pub stream_index: u64,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Holds Gemini's thought signature in the Chat Completions protocol.
    pub extra_content: Option<Value>,
    content: FileContentParser,
}

impl PartialReply {
    pub fn append_text(&mut self, text: &str) {
        self.text.push_str(text);
        self.byte_count += text.len();
        self.queue_delta(Channel::Text, text);
    }

    pub fn append_reasoning(&mut self, text: &str) {
        self.reasoning.push_str(text);
        self.byte_count += text.len();
        self.queue_delta(Channel::Reasoning, text);
    }

    pub fn queue_delta(&mut self, channel: Channel, text: &str) {
        match self
            .pending_deltas
            .iter_mut()
            .find(|(pending_channel, _)| *pending_channel == channel)
        {
            Some((_, pending_text)) => pending_text.push_str(text),
            None if text.is_empty() => {}
            None => self.pending_deltas.push((channel, text.to_owned())),
        }
    }

    /// Generates an id if `id` is empty.
    pub fn open_call(&mut self, stream_index: u64, id: &str, name: &str) {
        static NEXT_GENERATED_ID: AtomicU64 = AtomicU64::new(1);
        let id = match id {
            // Nine alphanumeric characters satisfy the strictest known server.
            "" => format!(
                "call{:05}",
                NEXT_GENERATED_ID.fetch_add(1, Ordering::Relaxed)
            ),
            id => id.to_owned(),
        };

        self.calls.push(PartialToolCall {
            stream_index,
            id,
            name: name.to_owned(),
            arguments: String::new(),
            extra_content: None,
            content: FileContentParser::default(),
        });
    }

    pub fn find_call(&mut self, stream_index: u64) -> Option<&mut PartialToolCall> {
        self.calls
            .iter_mut()
            .rfind(|call| call.stream_index == stream_index)
    }

    pub fn add_arguments(&mut self, stream_index: u64, chunk: &str) {
        self.byte_count += chunk.len();
        let Some(call) = self.find_call(stream_index) else {
            return;
        };
        call.arguments.push_str(chunk);
        let code = call.content.parse_chunk(chunk);
        if call.name == "write_file" {
            self.queue_delta(Channel::Code, &code);
        }
    }

    /// Adds a call that arrived in a single event.
    pub fn add_call(&mut self, id: &str, name: &str, arguments: &Value) {
        let stream_index = self.calls.len() as u64;
        self.open_call(stream_index, id, name);
        if !arguments.is_null() {
            self.add_arguments(stream_index, &arguments.to_string());
        }
    }

    /// Zero tokens mean that the server does not report usage, not that the call was free.
    pub fn get_reported_usage(&self) -> Option<Usage> {
        self.usage.filter(|usage| usage.get_total_tokens() > 0)
    }

    pub fn to_reply(&self) -> Reply {
        let finish = match self.finish.unwrap_or_default() {
            FinishReason::Length if !self.calls.is_empty() => FinishReason::LengthInToolCall,
            finish => finish,
        };
        let calls = if finish == FinishReason::Done {
            self.calls
                .iter()
                .map(PartialToolCall::to_tool_call)
                .collect()
        } else {
            Vec::new()
        };
        Reply {
            text: self.text.clone(),
            calls,
            finish,
            usage: self.get_reported_usage(),
            ..Reply::default()
        }
    }
}

impl PartialToolCall {
    pub fn has_complete_arguments(&self) -> bool {
        self.arguments.contains('{') && self.content.is_closed()
    }

    fn to_tool_call(&self) -> ToolCall {
        let json = if self.arguments.trim().is_empty() {
            "{}"
        } else {
            &self.arguments
        };
        let arguments = serde_json::from_str(json).map_err(|_| self.arguments.clone());
        ToolCall {
            id: self.id.clone(),
            name: self.name.clone(),
            arguments,
        }
    }
}
