//! Google's `streamGenerateContent`, for both the Gemini API and Vertex AI.

use serde_json::{Value, json};

use super::adapter::{ModelListEndpoint, ProtocolAdapter};
use super::effort::get_thinking_budget;
use super::history::{encode_block_history, get_reply_text, get_sendable_arguments};
use super::json::{
    append_string_member, get_count, get_elements, get_string, strip_nulls, to_non_empty,
    to_non_empty_list,
};
use super::quirks::ServerQuirks;
use crate::events::{FinishReason, Reply, ToolOutput, Usage};
use crate::model::error::ProviderError;
use crate::model::error_kind::ProviderErrorKind;
use crate::model::message::ModelRequest;
use crate::model::partial_reply::PartialReply;

pub const MALFORMED_CALL_REASONS: [&str; 3] = [
    "MALFORMED_FUNCTION_CALL",
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
];
const FILTER_REASONS: [&str; 8] = [
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "LANGUAGE",
    "ESCALATION",
    "MODEL_ARMOR",
];

pub struct Gemini;

impl ProtocolAdapter for Gemini {
    fn build_path(&self, model: &str) -> String {
        format!(
            "v1beta/models/{}:streamGenerateContent?alt=sse",
            model.replace('?', "%3F")
        )
    }

    fn build_body(&self, model: &str, request: &ModelRequest<'_>, quirks: ServerQuirks) -> Value {
        let effort = request.settings.effort.as_deref();
        let (budget, level) = match effort.and_then(get_thinking_budget) {
            Some(budget) if model.starts_with("gemini-2") => (Some(budget), None),
            _ => (None, effort.map(str::to_uppercase)),
        };
        let functions = request.tools.iter().map(|tool| {
            json!({
                "name": tool.name,
                "description": tool.description,
                "parametersJsonSchema": tool.parameters,
            })
        });
        let tools = to_non_empty_list(functions)
            .map(|functions| [json!({"functionDeclarations": functions})]);
        let system =
            to_non_empty(request.system).map(|system| json!({"parts": [{"text": system}]}));
        let contents = encode_block_history(
            request.messages,
            "parts",
            |text| json!({"text": text}),
            encode_image,
            encode_function_response,
        );
        strip_nulls(json!({
            "generationConfig": strip_nulls(json!({
                "temperature": request.settings.temperature,
                "maxOutputTokens": request.settings.max_output,
                "thinkingConfig": strip_nulls(json!({
                    "includeThoughts": (!quirks.refuses_summaries).then_some(true),
                    "thinkingBudget": budget,
                    "thinkingLevel": level,
                })),
            })),
            "systemInstruction": system,
            "tools": tools,
            "contents": contents,
        }))
    }

    fn decode_event(
        &self,
        event: &str,
        partial_reply: &mut PartialReply,
    ) -> Result<(), ProviderError> {
        let event: Value = serde_json::from_str(event)?;
        if let Some(report) = event.get("usageMetadata") {
            partial_reply.usage = Some(parse_usage(report));
        }
        if let Some(error) = event.get("error") {
            return Err(ProviderError::from_stream_error(error));
        }
        let candidate = &event["candidates"][0];
        for part in get_elements(&candidate["content"]["parts"]) {
            add_part(part, partial_reply);
        }
        partial_reply.finish = match get_string(&candidate["finishReason"]) {
            _ if event["promptFeedback"]["blockReason"].is_string() => Some(FinishReason::Filtered),
            "" | "FINISH_REASON_UNSPECIFIED" => partial_reply.finish,
            "STOP" => Some(FinishReason::Done),
            "MAX_TOKENS" | "CONTINUATION" => Some(FinishReason::Length),
            reason if FILTER_REASONS.contains(&reason) => Some(FinishReason::Filtered),
            reason if MALFORMED_CALL_REASONS.contains(&reason) => {
                let message = format!(
                    "the server ended the reply with `{reason}`. {}",
                    get_string(&candidate["finishMessage"])
                );
                return Err(ProviderError::new(
                    ProviderErrorKind::MalformedToolCall,
                    message.trim_end(),
                ));
            }
            reason => {
                return Err(ProviderError::new_transient(format!(
                    "the server ended the reply with `{reason}`"
                )));
            }
        };
        Ok(())
    }

    /// Without `alt=sse`, the body is an array of events.
    fn convert_body_to_events(&self, body: Value) -> Option<Vec<Value>> {
        let events = match body {
            Value::Array(events) => events,
            event => vec![event],
        };
        let is_final = |event: &Value| {
            event["candidates"][0]["finishReason"].is_string()
                || event["promptFeedback"]["blockReason"].is_string()
        };
        events.iter().any(is_final).then_some(events)
    }

    fn rebuild_items(&self, items: &mut Vec<Value>, reply: &Reply) {
        items.clear();
        if !reply.text.is_empty() {
            items.push(json!({"text": reply.text}));
        }
        for call in &reply.calls {
            items.push(json!({
                "functionCall": {"name": call.name, "args": get_sendable_arguments(call)},
                // Gemini 3 requires a signature, and accepts this one for a call it did not sign.
                "thoughtSignature": "skip_thought_signature_validator",
            }));
        }
    }

    fn encode_turn(&self, partial_reply: &mut PartialReply, reply: &Reply) -> Vec<Value> {
        let mut parts = std::mem::take(&mut partial_reply.items);
        parts.retain(|part| reply.finish == FinishReason::Done || part["functionCall"].is_null());
        if reply.calls.is_empty() && to_non_empty(&reply.text).is_none() {
            parts.push(json!({"text": get_reply_text(reply)}));
        }
        vec![json!({"role": "model", "parts": parts})]
    }

    fn update_quirks(&self, error_message: &str, quirks: &mut ServerQuirks) {
        quirks.refuses_summaries |= error_message.contains("thinking");
    }

    fn get_key_header(&self, _key_variable: &str) -> Option<&'static str> {
        Some("x-goog-api-key")
    }

    fn has_terminal_event(&self) -> bool {
        false
    }

    fn get_model_list_endpoint(&self) -> ModelListEndpoint {
        ModelListEndpoint {
            path: "v1beta/models?pageSize=1000",
            list_key: "models",
            name_key: "name",
        }
    }
}

/// A signature must be sent back on its original part, so only unsigned text parts are merged.
fn add_part(part: &Value, partial_reply: &mut PartialReply) {
    let text = get_string(&part["text"]);
    if part["thought"] == true {
        partial_reply.append_reasoning(text)
    } else {
        partial_reply.append_text(text)
    }
    if let Some(call) = part.get("functionCall").filter(|call| call.is_object()) {
        partial_reply.add_call(
            get_string(&call["id"]),
            get_string(&call["name"]),
            &call["args"],
        );
    }
    let is_unsigned_text =
        |part: &Value| part["text"].is_string() && part["thoughtSignature"].is_null();
    match partial_reply.items.last_mut() {
        // The server rejects an empty part in the history.
        _ if text.is_empty()
            && part["thoughtSignature"].is_null()
            && part["functionCall"].is_null() => {}
        Some(last)
            if is_unsigned_text(last)
                && is_unsigned_text(part)
                && last["thought"] == part["thought"] =>
        {
            append_string_member(last, "text", text)
        }
        _ => partial_reply.items.push(part.clone()),
    }
}

fn encode_image(media_type: &str, base64: String) -> Value {
    json!({"inlineData": {"mimeType": media_type, "data": base64}})
}

/// Omits an id that twintrack generated, because the server does not know it.
fn encode_function_response(result: &ToolOutput, previous_parts: &[Value]) -> Value {
    let id = previous_parts
        .iter()
        .any(|part| part["functionCall"]["id"] == result.id)
        .then_some(&result.id);
    let outcome = if result.ok { "output" } else { "error" };
    let response = json!({"id": id, "name": result.name, "response": {outcome: result.content}});
    json!({"functionResponse": strip_nulls(response)})
}

fn parse_usage(report: &Value) -> Usage {
    let reasoning = get_count(&report["thoughtsTokenCount"]);
    Usage {
        input: get_count(&report["promptTokenCount"])
            .saturating_add(get_count(&report["toolUsePromptTokenCount"])),
        cached_input: get_count(&report["cachedContentTokenCount"]),
        cache_write: 0,
        output: get_count(&report["candidatesTokenCount"]).saturating_add(reasoning),
        reasoning,
    }
}
