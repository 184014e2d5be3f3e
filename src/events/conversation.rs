//! A conversation with a model, in terms that belong to no provider.
//!
//! It is reduced from events, and the engine sends exactly what was reduced. So a log holds every
//! conversation whole.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::blob::Image;
use super::usage::Usage;
use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    pub system: String,
    pub messages: Vec<Message>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(Vec<Content>),
    Assistant(Reply),
    /// One result for each call of the reply before it.
    ToolResults(Vec<ToolOutput>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Image(Image),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    /// Empty unless the turn ended normally: a truncated call is never run.
    pub calls: Vec<ToolCall>,
    pub finish: FinishReason,
    pub usage: Option<Usage>,
    /// The turn in the provider's own JSON, signatures included, to be sent back unchanged.
    pub native_items: Arc<[Value]>,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    #[default]
    Done,
    Length,
    /// Like `Length`, after a tool call had begun.
    LengthInToolCall,
    Filtered,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// `Err` holds the text that is not JSON.
    pub arguments: Result<Value, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolOutput {
    pub id: String,
    pub name: String,
    pub content: String,
    pub images: Vec<Image>,
    pub ok: bool,
}

/// What one part of a harness adds to a prompt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PromptPart {
    /// Such as `spec`, `rules` or `findings`.
    pub name: String,
    pub section: PromptSection,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// An estimate.
    pub tokens: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptSection {
    /// The tool definitions, which are sent beside the messages.
    Tools,
    System,
    #[default]
    User,
}

impl PromptPart {
    pub fn new(name: &str, section: PromptSection, text: String) -> Self {
        Self {
            name: name.to_owned(),
            section,
            tokens: text::estimate_tokens(text.len()),
            text,
            images: Vec::new(),
        }
    }
}

impl FinishReason {
    /// Returns why a reply is incomplete, or `None` for a complete one.
    pub fn describe_truncation(self) -> Option<&'static str> {
        match self {
            Self::Done => None,
            Self::Length => Some("the reply was cut short by the output limit"),
            Self::LengthInToolCall => Some("a tool call was cut short by the output limit"),
            Self::Filtered => Some("the provider's filter ended the reply"),
        }
    }
}

impl Message {
    pub fn from_user_text(text: impl Into<String>) -> Self {
        Self::User(vec![Content::Text(text.into())])
    }
}

impl Content {
    pub fn join_text(blocks: &[Self]) -> String {
        let texts = blocks.iter().filter_map(|block| match block {
            Self::Text(text) => Some(text.as_str()),
            Self::Image(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }
}

impl Conversation {
    pub(super) fn append_prompt(&mut self, is_fresh: bool, parts: &[PromptPart]) {
        let join_section = |section| {
            let texts = parts
                .iter()
                .filter(|part| part.section == section)
                .map(|part| part.text.as_str());
            texts.collect::<Vec<_>>().join("\n\n")
        };
        if is_fresh {
            *self = Self {
                system: join_section(PromptSection::System),
                messages: Vec::new(),
            };
        }
        let mut blocks = vec![Content::Text(join_section(PromptSection::User))];
        blocks.extend(
            parts
                .iter()
                .flat_map(|part| &part.images)
                .cloned()
                .map(Content::Image),
        );
        self.messages.push(Message::User(blocks));
    }

    /// Adds a call to the latest reply.
    pub(super) fn append_tool_call(&mut self, id: &str, name: &str, arguments: &Value) {
        let arguments = match arguments {
            Value::String(unparsed) => Err(unparsed.clone()),
            parsed => Ok(parsed.clone()),
        };
        if let [.., Message::Assistant(reply)]
        | [.., Message::Assistant(reply), Message::ToolResults(_)] = self.messages.as_mut_slice()
        {
            reply.calls.push(ToolCall {
                id: id.to_owned(),
                name: name.to_owned(),
                arguments,
            });
        }
    }

    pub(super) fn append_tool_output(&mut self, output: ToolOutput) {
        match self.messages.last_mut() {
            Some(Message::ToolResults(outputs)) => outputs.push(output),
            _ => self.messages.push(Message::ToolResults(vec![output])),
        }
    }
}
