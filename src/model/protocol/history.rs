//! Encodes the conversation history and tool definitions in the forms that several protocols share.

use serde_json::{Value, json};

use super::json::{get_elements, to_non_empty, to_non_empty_list};
use crate::events::{Content, Image, Message, Reply, ToolCall, ToolOutput};
use crate::model::message::ToolSpec;

/// Replaces an empty turn in the history, because most providers reject one.
const EMPTY_REPLY_PLACEHOLDER: &str = "(no reply)";

pub fn get_reply_text(reply: &Reply) -> &str {
    to_non_empty(&reply.text).unwrap_or(if reply.calls.is_empty() {
        EMPTY_REPLY_PLACEHOLDER
    } else {
        ""
    })
}

/// Replaces arguments that are not an object with `{}`, because servers reject them in a history.
/// The tool result reports the error to the model.
pub fn get_sendable_arguments(call: &ToolCall) -> Value {
    call.arguments
        .clone()
        .ok()
        .filter(Value::is_object)
        .unwrap_or_else(|| json!({}))
}

pub fn encode_function_tools(tools: &[ToolSpec]) -> Option<Vec<Value>> {
    to_non_empty_list(tools.iter().map(|tool| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        json!({"type": "function", "function": function})
    }))
}

/// One turn of the history, after merging.
enum Turn<'a> {
    User {
        texts: Vec<&'a str>,
        images: Vec<&'a Image>,
    },
    Assistant(&'a Reply),
    ToolResults(&'a [ToolOutput]),
}

/// Joins consecutive user messages, since many chat templates require the roles to alternate.
/// Images from tools go into the user turn that follows, the one position that every protocol
/// accepts.
fn group_turns(messages: &[Message]) -> Vec<Turn<'_>> {
    let mut turns = Vec::new();
    for message in messages {
        let (mut new_texts, mut new_images) = (Vec::new(), Vec::new());
        match message {
            Message::User(blocks) => {
                for block in blocks {
                    match block {
                        Content::Text(text) => new_texts.push(text.as_str()),
                        Content::Image(image) => new_images.push(image),
                    }
                }
            }
            Message::Assistant(reply) => turns.push(Turn::Assistant(reply)),
            Message::ToolResults(results) => {
                turns.push(Turn::ToolResults(results));
                new_images.extend(results.iter().flat_map(|result| &result.images));
            }
        }
        if let Some(Turn::User { texts, images }) = turns.last_mut() {
            texts.extend(new_texts);
            images.extend(new_images);
        } else if !new_texts.is_empty() || !new_images.is_empty() {
            turns.push(Turn::User {
                texts: new_texts,
                images: new_images,
            });
        }
    }
    turns
}

/// Encodes one entry for each turn and each tool result.
pub fn encode_flat_history(
    system: &str,
    messages: &[Message],
    encode_user_message: impl Fn(String, &[&Image]) -> Value,
    encode_result: impl Fn(&ToolOutput) -> Value,
) -> Vec<Value> {
    let mut history = Vec::from_iter(
        to_non_empty(system).map(|system| json!({"role": "system", "content": system})),
    );
    for turn in group_turns(messages) {
        match turn {
            Turn::User { texts, images } => {
                history.push(encode_user_message(texts.join("\n\n"), &images))
            }
            Turn::Assistant(reply) => history.extend(reply.native_items.iter().cloned()),
            Turn::ToolResults(results) => history.extend(results.iter().map(&encode_result)),
        }
    }
    history
}

/// Encodes tool results as one user turn and text as another, with their blocks under `key`. Gemini
/// misreads a turn that mixes the two, and Anthropic merges them itself.
pub fn encode_block_history(
    messages: &[Message],
    key: &str,
    encode_text: impl Fn(&str) -> Value,
    encode_image: impl Fn(&str, String) -> Value,
    encode_result: impl Fn(&ToolOutput, &[Value]) -> Value,
) -> Vec<Value> {
    let mut history = Vec::new();
    for turn in group_turns(messages) {
        let blocks: Vec<_> = match turn {
            Turn::User { texts, images } => {
                let texts = texts
                    .into_iter()
                    .map(|text| encode_text(to_non_empty(text).unwrap_or(EMPTY_REPLY_PLACEHOLDER)));
                let images = images.into_iter().filter_map(Image::encode_base64);
                texts
                    .chain(images.map(|(media_type, base64)| encode_image(media_type, base64)))
                    .collect()
            }
            Turn::Assistant(reply) => {
                history.extend(reply.native_items.iter().cloned());
                continue;
            }
            Turn::ToolResults(results) => {
                let calls = history
                    .last()
                    .map_or_default(|turn: &Value| get_elements(&turn[key]));
                results
                    .iter()
                    .map(|result| encode_result(result, calls))
                    .collect()
            }
        };
        history.push(json!({"role": "user", key: blocks}));
    }
    history
}
