//! The Chat Completions API of OpenAI and compatible servers.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::ProtocolAdapter;
use super::gemini::MALFORMED_CALL_REASONS;
use super::history::{
    encode_flat_history, encode_function_tools, get_reply_text, get_sendable_arguments,
};
use super::json::{
    append_string_member, get_count, get_elements, get_string, strip_nulls, to_non_empty_list,
};
use super::quirks::ServerQuirks;
use crate::events::{FinishReason, Image, Reply, ToolOutput, Usage};
use crate::model::error::ProviderError;
use crate::model::error_kind::ProviderErrorKind;
use crate::model::message::ModelRequest;
use crate::model::partial_reply::{MAX_CALLS, PartialReply};

pub struct OpenaiChat;

/// Deserialized without copying, because fast servers send thousands of chunks a second.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Value>,
    x_groq: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<BorrowedText<'a>>,
    native_finish_reason: Option<BorrowedText<'a>>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<DeltaContent<'a>>,
    refusal: Option<BorrowedText<'a>>,
    reasoning: Option<BorrowedText<'a>>,
    reasoning_content: Option<BorrowedText<'a>>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DeltaContent<'a> {
    #[serde(borrow)]
    Text(BorrowedText<'a>),
    /// Mistral's reasoning models and some gateways send typed parts.
    Parts(Vec<Value>),
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    id: Option<BorrowedText<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<BorrowedText<'a>>,
    /// A fragment of JSON text; some servers send a complete object.
    arguments: Option<Value>,
}

/// Serde borrows a `Cow` only when it is a field by itself.
#[derive(Deserialize)]
struct BorrowedText<'a>(#[serde(borrow)] Cow<'a, str>);

fn get_text<'a>(field: &'a Option<BorrowedText<'_>>) -> &'a str {
    field.as_ref().map_or("", |text| &text.0)
}

impl ProtocolAdapter for OpenaiChat {
    fn build_path(&self, _model: &str) -> String {
        "chat/completions".to_owned()
    }

    fn build_body(&self, model: &str, request: &ModelRequest<'_>, quirks: ServerQuirks) -> Value {
        // Older servers silently ignore `max_completion_tokens`, while newer ones reject
        // `max_tokens` with an error.
        let limit_key = if quirks.requires_max_completion_tokens {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        let mut body = strip_nulls(json!({
            "model": model,
            "stream": true,
            "stream_options": (!quirks.refuses_stream_options).then(|| json!({"include_usage": true})),
            // OpenRouter forwards this; Claude caches nothing without it.
            "cache_control": model.starts_with("anthropic/").then(|| json!({"type": "ephemeral"})),
            "temperature": request.settings.temperature,
            "reasoning_effort": request.settings.effort,
            limit_key: request.settings.max_output,
            "tools": encode_function_tools(request.tools),
        }));
        let encode_result = |result: &ToolOutput| json!({"role": "tool", "tool_call_id": result.id, "content": result.content});
        // Assigned, because `json!` would copy the whole history.
        body["messages"] = encode_flat_history(
            request.system,
            request.messages,
            encode_user_message,
            encode_result,
        )
        .into();
        body
    }

    fn decode_event(
        &self,
        event: &str,
        partial_reply: &mut PartialReply,
    ) -> Result<(), ProviderError> {
        if event == "[DONE]" {
            partial_reply.has_ended = true;
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_str(event)?;
        if let Some(report) = chunk
            .usage
            .as_ref()
            .or_else(|| chunk.x_groq.as_ref()?.get("usage"))
        {
            partial_reply.usage = Some(parse_usage(report));
            partial_reply.reported_cost_usd = parse_cost(report);
        }
        if let Some(error) = &chunk.error {
            return Err(ProviderError::from_stream_error(error));
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(());
        };
        if let Some(delta) = choice.delta {
            add_delta(delta, partial_reply);
        }
        // OpenRouter can report `tool_calls` for a reply that the output limit truncated.
        match (
            get_text(&choice.finish_reason),
            get_text(&choice.native_finish_reason),
        ) {
            ("length", _) | (_, "length" | "max_tokens" | "MAX_TOKENS" | "max_output_tokens") => {
                partial_reply.finish = Some(FinishReason::Length);
            }
            ("content_filter", _) => partial_reply.finish = Some(FinishReason::Filtered),
            // Gemini, through OpenRouter or its own compatible endpoint.
            (_, reason) | (reason, _)
                if MALFORMED_CALL_REASONS
                    .iter()
                    .any(|malformed_reason| reason.contains(malformed_reason)) =>
            {
                return Err(ProviderError::new(
                    ProviderErrorKind::MalformedToolCall,
                    format!("the server ended the reply with `{reason}`"),
                ));
            }
            (reason @ ("error" | "abort" | "insufficient_system_resource"), _) => {
                return Err(ProviderError::new_transient(format!(
                    "the server ended the reply with `{reason}`"
                )));
            }
            _ => {}
        }
        Ok(())
    }

    fn convert_body_to_events(&self, mut body: Value) -> Option<Vec<Value>> {
        let choice = body.pointer_mut("/choices/0")?.as_object_mut()?;
        let mut message = choice.shift_remove("message")?;
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for (index, call) in calls.into_iter().flatten().enumerate() {
            call.as_object_mut()?
                .insert("index".to_owned(), index.into());
        }
        choice.insert("delta".to_owned(), message);
        Some(vec![body])
    }

    fn encode_turn(&self, partial_reply: &mut PartialReply, reply: &Reply) -> Vec<Value> {
        let calls = reply.calls.iter().zip(&partial_reply.calls).map(|(call, partial_call)| {
            let function = json!({"name": call.name, "arguments": get_sendable_arguments(call).to_string()});
            let extra = &partial_call.extra_content;
            strip_nulls(json!({"id": call.id, "type": "function", "function": function, "extra_content": extra}))
        });
        let mut details = std::mem::take(&mut partial_reply.items);
        if reply.finish != FinishReason::Done {
            details.clear();
        }
        vec![strip_nulls(json!({
            "role": "assistant",
            "content": get_reply_text(reply),
            "reasoning_content": partial_reply.resend_reasoning.then_some(&partial_reply.reasoning),
            "reasoning_details": to_non_empty_list(details),
            "tool_calls": to_non_empty_list(calls),
        }))]
    }

    fn update_quirks(&self, error_message: &str, quirks: &mut ServerQuirks) {
        quirks.requires_max_completion_tokens |= error_message.contains("max_completion_tokens");
        quirks.refuses_stream_options |= error_message.contains("stream_options");
    }
}

fn encode_user_message(text: String, images: &[&Image]) -> Value {
    if images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let urls = images.iter().filter_map(|image| image.to_data_url());
    let mut content = vec![json!({"type": "text", "text": text})];
    content.extend(urls.map(|url| json!({"type": "image_url", "image_url": {"url": url}})));
    json!({"role": "user", "content": content})
}

fn add_delta(delta: Delta<'_>, partial_reply: &mut PartialReply) {
    partial_reply.resend_reasoning |= delta.reasoning_content.is_some();
    // If both fields are present, they hold the same text.
    let reasoning = get_text(&delta.reasoning_content);
    partial_reply.append_reasoning(if reasoning.is_empty() {
        get_text(&delta.reasoning)
    } else {
        reasoning
    });
    match &delta.content {
        Some(DeltaContent::Text(text)) => partial_reply.append_text(&text.0),
        Some(DeltaContent::Parts(parts)) => add_content_parts(parts, partial_reply),
        None => {}
    }
    partial_reply.append_text(get_text(&delta.refusal));
    for detail in delta.reasoning_details.into_iter().flatten() {
        add_detail(detail, &mut partial_reply.items);
    }
    for call in delta.tool_calls.into_iter().flatten().take(MAX_CALLS + 1) {
        add_call(call, partial_reply);
    }
}

fn add_content_parts(parts: &[Value], partial_reply: &mut PartialReply) {
    for part in parts {
        partial_reply.append_reasoning(get_string(&part["thinking"]));
        for thought in get_elements(&part["thinking"]) {
            partial_reply.append_reasoning(get_string(&thought["text"]));
        }
        if part["type"] == "reasoning" || part["type"] == "thinking" {
            partial_reply.append_reasoning(get_string(&part["text"]));
        } else {
            partial_reply.append_text(get_string(&part["text"]));
        }
    }
}

/// Merges the fragments of an OpenRouter reasoning block, whose signature arrives last.
fn add_detail(detail: Value, details: &mut Vec<Value>) {
    let is_same_block = |last: &&mut Value| {
        last["type"] == detail["type"]
            && last["index"] == detail["index"]
            && detail["data"].is_null()
    };
    let (Some(last), Some(members)) =
        (details.last_mut().filter(is_same_block), detail.as_object())
    else {
        if detail.is_object() {
            details.push(detail);
        }
        return;
    };
    for (key, value) in members {
        match (key.as_str(), value) {
            ("text" | "summary" | "signature", Value::String(chunk)) => {
                append_string_member(last, key, chunk)
            }
            (_, Value::Null) => {}
            _ => last[key] = value.clone(),
        }
    }
}

fn add_call(delta: CallDelta<'_>, partial_reply: &mut PartialReply) {
    let function = delta.function.unwrap_or_default();
    let stream_index = delta.index.unwrap_or_default();
    let id = get_text(&delta.id);
    let name = get_text(&function.name);
    // Some servers omit `index` or always send 0. A new call then starts at a new id, or at a name
    // that follows complete arguments.
    match partial_reply.find_call(stream_index) {
        Some(call) if call.name.is_empty() => call.name = name.to_owned(),
        Some(call)
            if call.id == id
                || id.is_empty() && (name.is_empty() || !call.has_complete_arguments()) => {}
        _ => partial_reply.open_call(stream_index, id, name),
    }
    if let Some((call, extra)) = partial_reply
        .find_call(stream_index)
        .zip(delta.extra_content)
    {
        call.extra_content = Some(extra);
    }
    match function.arguments {
        Some(Value::String(chunk)) => partial_reply.add_arguments(stream_index, &chunk),
        Some(object) => partial_reply.add_arguments(stream_index, &object.to_string()),
        None => {}
    }
}

fn parse_usage(report: &Value) -> Usage {
    let input = get_count(&report["prompt_tokens"]);
    let output = get_count(&report["completion_tokens"]);
    let reasoning = get_count(&report["completion_tokens_details"]["reasoning_tokens"]);
    let cache = &report["prompt_tokens_details"];
    // xAI excludes reasoning from `completion_tokens`, which `total_tokens` reveals.
    let with_reasoning = output.saturating_add(reasoning);
    let excludes_reasoning =
        input.saturating_add(with_reasoning) == get_count(&report["total_tokens"]);
    Usage {
        input,
        cached_input: get_count(&cache["cached_tokens"])
            .max(get_count(&report["prompt_cache_hit_tokens"])),
        cache_write: get_count(&cache["cache_write_tokens"]),
        output: if excludes_reasoning {
            with_reasoning
        } else {
            output
        },
        reasoning,
    }
}

/// With the user's own upstream key (`is_byok`), OpenRouter's `cost` is only its fee.
pub fn parse_cost(report: &Value) -> Option<f64> {
    let mut cost_usd = report["cost"].as_f64()?;
    if report["is_byok"] == true {
        cost_usd += report["cost_details"]["upstream_inference_cost"]
            .as_f64()
            .unwrap_or_default();
    }
    Some(cost_usd)
}
