//! Anthropic's Messages API, with prompt caching.

use serde_json::{Value, json};

use super::adapter::{ModelListEndpoint, ProtocolAdapter};
use super::effort::get_thinking_budget;
use super::history::{encode_block_history, get_reply_text, get_sendable_arguments};
use super::json::{
    append_string_member, get_count, get_string, strip_nulls, to_non_empty, to_non_empty_list,
};
use super::quirks::ServerQuirks;
use crate::events::{FinishReason, Reply, ToolOutput};
use crate::model::error::ProviderError;
use crate::model::error_kind::ProviderErrorKind;
use crate::model::message::ModelRequest;
use crate::model::partial_reply::PartialReply;

/// The protocol requires `max_tokens`. This default is enough for a whole application.
const MAX_TOKENS: u64 = 64_000;
/// Models whose names contain one of these accept a thinking budget instead of an effort.
const BUDGETED_MODEL_PATTERNS: &[&str] = &["claude-3", "-4-0", "-4-1", "-4-2025", "-4-5"];
const MIN_BUDGET: u64 = 1024;

pub struct Anthropic;

impl ProtocolAdapter for Anthropic {
    fn build_path(&self, _model: &str) -> String {
        "v1/messages".to_owned()
    }

    fn build_body(&self, model: &str, request: &ModelRequest<'_>, quirks: ServerQuirks) -> Value {
        let max_tokens = request
            .settings
            .max_output
            .or(quirks.max_output_tokens)
            .unwrap_or(MAX_TOKENS);
        let (thinking, effort) =
            encode_thinking(model, request.settings.effort.as_deref(), max_tokens);
        let tools = request.tools.iter().map(|tool| {
            strip_nulls(json!({
                "name": tool.name,
                "description": tool.description,
                "input_schema": tool.parameters,
                // Otherwise the server buffers the arguments until they are complete.
                "eager_input_streaming": (tool.name == "write_file").then_some(true),
            }))
        });
        let cache_control = json!({"type": "ephemeral"});
        let encode_text = |text: &str| json!({"type": "text", "text": text});
        let messages = encode_block_history(
            request.messages,
            "content",
            encode_text,
            encode_image,
            |result, _| encode_tool_result(result),
        );
        let is_continued = !request.tools.is_empty() || request.messages.len() > 1;
        strip_nulls(json!({
            "model": model,
            "stream": true,
            "max_tokens": max_tokens,
            "temperature": request.settings.temperature,
            "thinking": thinking,
            "output_config": effort.map(|effort| json!({"effort": effort})),
            // A top-level marker applies to the end of the history, so no earlier message changes.
            // A request without tools is rarely continued, and cache writes cost extra.
            "cache_control": is_continued.then_some(&cache_control),
            "tools": to_non_empty_list(tools),
            "system": to_non_empty(request.system).map(|system| [strip_nulls(json!({
                "type": "text",
                "text": system,
                "cache_control": (!request.tools.is_empty()).then_some(&cache_control),
            }))]),
            "messages": messages,
        }))
    }

    fn decode_event(
        &self,
        event: &str,
        partial_reply: &mut PartialReply,
    ) -> Result<(), ProviderError> {
        let event: Value = serde_json::from_str(event)?;
        let stream_index = get_count(&event["index"]);
        match get_string(&event["type"]) {
            "message_start" => add_usage(&event["message"]["usage"], partial_reply),
            "content_block_start" if event["content_block"].is_object() => {
                let block = &event["content_block"];
                if block["type"] == "tool_use" {
                    partial_reply.open_call(
                        stream_index,
                        get_string(&block["id"]),
                        get_string(&block["name"]),
                    );
                }
                partial_reply.append_text(get_string(&block["text"]));
                partial_reply.append_reasoning(get_string(&block["thinking"]));
                partial_reply.items.push(block.clone());
            }
            "content_block_delta" => add_delta(stream_index, &event["delta"], partial_reply),
            "message_delta" => {
                add_usage(&event["usage"], partial_reply);
                partial_reply.finish = match get_string(&event["delta"]["stop_reason"]) {
                    "max_tokens" | "model_context_window_exceeded" | "pause_turn" => {
                        Some(FinishReason::Length)
                    }
                    "refusal" => Some(FinishReason::Filtered),
                    "schema_enforcement_failed" => {
                        return Err(ProviderError::new(
                            ProviderErrorKind::MalformedToolCall,
                            "the arguments do not match the tool's schema",
                        ));
                    }
                    _ => partial_reply.finish,
                };
            }
            "message_stop" => partial_reply.has_ended = true,
            "error" => return Err(ProviderError::from_stream_error(&event["error"])),
            _ => {}
        }
        Ok(())
    }

    fn convert_body_to_events(&self, body: Value) -> Option<Vec<Value>> {
        let mut events = Vec::new();
        for (index, block) in body["content"].as_array()?.iter().enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": block}),
            );
            if let Some(input) = block.get("input") {
                let delta = json!({"partial_json": input.to_string()});
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
        }
        events.push(json!({"type": "message_delta", "delta": body, "usage": body["usage"]}));
        Some(events)
    }

    fn rebuild_items(&self, items: &mut Vec<Value>, reply: &Reply) {
        items.retain(|block| block["type"] != "text");
        items.push(json!({"type": "text", "text": reply.text}));
        // `encode_turn` adds the id and the input.
        for call in &reply.calls {
            items.push(json!({"type": "tool_use", "name": call.name}));
        }
    }

    fn encode_turn(&self, partial_reply: &mut PartialReply, reply: &Reply) -> Vec<Value> {
        let mut blocks = std::mem::take(&mut partial_reply.items);
        blocks.retain(|block| match get_string(&block["type"]) {
            "text" => to_non_empty(get_string(&block["text"])).is_some(),
            "tool_use" => reply.finish == FinishReason::Done,
            "thinking" => {
                reply.finish == FinishReason::Done || !get_string(&block["signature"]).is_empty()
            }
            _ => true,
        });
        for (block, call) in blocks
            .iter_mut()
            .filter(|block| block["type"] == "tool_use")
            .zip(&reply.calls)
        {
            block["id"] = call.id.as_str().into();
            block["input"] = get_sendable_arguments(call);
        }
        if !blocks
            .iter()
            .any(|block| block["type"] == "text" || block["type"] == "tool_use")
        {
            blocks.push(json!({"type": "text", "text": get_reply_text(reply)}));
        }
        vec![json!({"role": "assistant", "content": blocks})]
    }

    /// Older models respond with "max_tokens: 64000 > 32000, which is the maximum allowed".
    fn update_quirks(&self, error_message: &str, quirks: &mut ServerQuirks) {
        let limit_suffix = error_message.split_once(&format!("max_tokens: {MAX_TOKENS} > "));
        let max_tokens = limit_suffix.and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
        quirks.max_output_tokens = quirks.max_output_tokens.or(max_tokens);
    }

    fn list_headers(&self) -> &[(&'static str, &'static str)] {
        // The newer API version rejects `temperature`.
        &[("anthropic-version", "2023-06-01")]
    }

    fn get_key_header(&self, key_variable: &str) -> Option<&'static str> {
        (!key_variable.ends_with("_AUTH_TOKEN")).then_some("x-api-key")
    }

    fn get_model_list_endpoint(&self) -> ModelListEndpoint {
        ModelListEndpoint {
            path: "v1/models?limit=1000",
            list_key: "data",
            name_key: "id",
        }
    }
}

/// Returns the `thinking` member and the value of `output_config.effort`.
fn encode_thinking<'a>(
    model: &str,
    effort: Option<&'a str>,
    max_tokens: u64,
) -> (Value, Option<&'a str>) {
    let uses_budget = BUDGETED_MODEL_PATTERNS
        .iter()
        .any(|pattern| model.contains(pattern));
    match effort {
        None => (Value::Null, None),
        Some("none") => (json!({"type": "disabled"}), None),
        Some(effort) if uses_budget && let Some(budget) = get_thinking_budget(effort) => {
            let budget = budget.min(max_tokens / 2).max(MIN_BUDGET);
            (json!({"type": "enabled", "budget_tokens": budget}), None)
        }
        Some(_) => (json!({"type": "adaptive", "display": "summarized"}), effort),
    }
}

fn encode_image(media_type: &str, base64: String) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
}

fn encode_tool_result(result: &ToolOutput) -> Value {
    strip_nulls(json!({
        "type": "tool_result",
        "tool_use_id": result.id,
        "content": to_non_empty(&result.content).unwrap_or("(no output)"),
        "is_error": (!result.ok).then_some(true),
    }))
}

fn add_delta(stream_index: u64, delta: &Value, partial_reply: &mut PartialReply) {
    partial_reply.append_text(get_string(&delta["text"]));
    partial_reply.append_reasoning(get_string(&delta["thinking"]));
    partial_reply.add_arguments(stream_index, get_string(&delta["partial_json"]));
    for key in ["text", "thinking", "signature"] {
        if let (Some(chunk), Some(block)) = (delta[key].as_str(), partial_reply.items.last_mut()) {
            append_string_member(block, key, chunk);
        }
    }
}

/// A later usage report overrides an earlier one per field. `input_tokens` excludes cached tokens.
fn add_usage(report: &Value, partial_reply: &mut PartialReply) {
    let usage = partial_reply.usage.get_or_insert_default();
    let uncached = usage
        .input
        .saturating_sub(usage.cached_input)
        .saturating_sub(usage.cache_write);
    let uncached = report["input_tokens"].as_u64().unwrap_or(uncached);
    usage.cached_input = report["cache_read_input_tokens"]
        .as_u64()
        .unwrap_or(usage.cached_input);
    usage.cache_write = report["cache_creation_input_tokens"]
        .as_u64()
        .unwrap_or(usage.cache_write);
    usage.input = uncached
        .saturating_add(usage.cached_input)
        .saturating_add(usage.cache_write);
    usage.output = report["output_tokens"].as_u64().unwrap_or(usage.output);
    usage.reasoning = report["output_tokens_details"]["thinking_tokens"]
        .as_u64()
        .unwrap_or(usage.reasoning);
}
