//! OpenAI's Responses API, used without server-side state.

use serde_json::{Value, json};

use super::adapter::ProtocolAdapter;
use super::history::{encode_flat_history, get_reply_text, get_sendable_arguments};
use super::json::{
    get_count, get_elements, get_string, strip_nulls, to_non_empty, to_non_empty_list,
};
use super::openai_chat::parse_cost;
use super::quirks::ServerQuirks;
use crate::events::{FinishReason, Image, Reply, Usage};
use crate::model::error::ProviderError;
use crate::model::message::ModelRequest;
use crate::model::partial_reply::PartialReply;

pub struct OpenaiResponses;

impl ProtocolAdapter for OpenaiResponses {
    fn build_path(&self, _model: &str) -> String {
        "responses".to_owned()
    }

    fn build_body(&self, model: &str, request: &ModelRequest<'_>, quirks: ServerQuirks) -> Value {
        // `strict` defaults to true, which would make every optional argument required.
        let tools = request.tools.iter().map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": false,
            })
        });
        let summary = (!quirks.refuses_summaries).then_some("auto");
        strip_nulls(json!({
            "model": model,
            "stream": true,
            "store": false,
            "include": (!quirks.refuses_encrypted_reasoning).then_some(["reasoning.encrypted_content"]),
            "temperature": request.settings.temperature,
            "reasoning": strip_nulls(json!({"effort": request.settings.effort, "summary": summary})),
            "max_output_tokens": request.settings.max_output,
            "instructions": to_non_empty(request.system),
            "tools": to_non_empty_list(tools),
            "input": encode_flat_history("", request.messages, encode_user_message, |result| {
                json!({"type": "function_call_output", "call_id": result.id, "output": result.content})
            }),
        }))
    }

    fn decode_event(
        &self,
        event: &str,
        partial_reply: &mut PartialReply,
    ) -> Result<(), ProviderError> {
        if event == "[DONE]" {
            return Ok(());
        }
        let event: Value = serde_json::from_str(event)?;
        let stream_index = get_count(&event["output_index"]);
        let delta = get_string(&event["delta"]);
        let item = &event["item"];
        match get_string(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                partial_reply.append_text(delta)
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                partial_reply.append_reasoning(delta)
            }
            "response.reasoning_summary_part.added" if !partial_reply.reasoning.is_empty() => {
                partial_reply.append_reasoning("\n\n")
            }
            "response.function_call_arguments.delta" => {
                partial_reply.add_arguments(stream_index, delta)
            }
            "response.output_item.added" if is_call(item) => {
                partial_reply.open_call(
                    stream_index,
                    get_string(&item["call_id"]),
                    get_string(&item["name"]),
                );
            }
            "response.output_item.done" if item.is_object() => {
                finish_item(stream_index, item, partial_reply)
            }
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                return finish_response(kind, &event["response"], partial_reply);
            }
            "error" | "" if event["error"].is_object() => {
                return Err(ProviderError::from_stream_error(&event["error"]));
            }
            "error" => return Err(ProviderError::from_stream_error(&event)),
            _ => {}
        }
        Ok(())
    }

    fn convert_body_to_events(&self, body: Value) -> Option<Vec<Value>> {
        let status @ ("completed" | "incomplete" | "failed") = body["status"].as_str()? else {
            return None;
        };
        let mut events = Vec::new();
        for (index, item) in body["output"].as_array()?.iter().enumerate() {
            let delta_type = if item["type"] == "reasoning" {
                "response.reasoning_text.delta"
            } else {
                "response.output_text.delta"
            };
            for part in get_elements(&item["summary"])
                .iter()
                .chain(get_elements(&item["content"]))
            {
                let text = part.get("text").or(part.get("refusal"));
                events.push(json!({"type": delta_type, "delta": text}));
            }
            events.push(
                json!({"type": "response.output_item.done", "output_index": index, "item": item}),
            );
        }
        events.push(json!({"type": format!("response.{status}"), "response": body}));
        Some(events)
    }

    fn rebuild_items(&self, items: &mut Vec<Value>, reply: &Reply) {
        // A reasoning item is valid only before the original message, so it is removed too.
        items.clear();
        if !reply.text.is_empty() {
            items.push(json!({"role": "assistant", "content": reply.text}));
        }
        // `encode_turn` adds the id and the arguments.
        for call in &reply.calls {
            items.push(json!({"type": "function_call", "name": call.name}));
        }
    }

    fn encode_turn(&self, partial_reply: &mut PartialReply, reply: &Reply) -> Vec<Value> {
        let mut items = std::mem::take(&mut partial_reply.items);
        // The server rejects a reasoning item that no other item follows.
        while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        if reply.finish != FinishReason::Done || items.is_empty() {
            return vec![json!({"role": "assistant", "content": get_reply_text(reply)})];
        }
        for (item, call) in items
            .iter_mut()
            .filter(|item| is_call(item))
            .zip(&reply.calls)
        {
            item["call_id"] = call.id.as_str().into();
            if !serde_json::from_str(get_string(&item["arguments"]))
                .is_ok_and(|arguments: Value| arguments.is_object())
            {
                item["arguments"] = get_sendable_arguments(call).to_string().into();
            }
        }
        items
    }

    fn update_quirks(&self, error_message: &str, quirks: &mut ServerQuirks) {
        quirks.refuses_encrypted_reasoning |=
            error_message.contains("encrypted content is not supported");
        quirks.refuses_summaries |= ["summar", "'reasoning", "thinking"]
            .iter()
            .any(|word| error_message.contains(word));
    }

    /// Ollama reports `completed` even when the reply reached the output limit.
    fn correct_finish_reason(&self, request: &ModelRequest<'_>, partial_reply: &mut PartialReply) {
        let usage = partial_reply.usage.unwrap_or_default();
        if request.settings.max_output == Some(usage.output) {
            partial_reply.finish = Some(FinishReason::Length);
        }
    }
}

fn encode_user_message(text: String, images: &[&Image]) -> Value {
    if images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let urls = images.iter().filter_map(|image| image.to_data_url());
    let mut content = vec![json!({"type": "input_text", "text": text})];
    content
        .extend(urls.map(|url| json!({"type": "input_image", "image_url": url, "detail": "auto"})));
    json!({"role": "user", "content": content})
}

fn is_call(item: &Value) -> bool {
    item["type"] == "function_call"
}

/// Keeps the item from `output_item.done`, because the one from `output_item.added` can be partial.
fn finish_item(stream_index: u64, item: &Value, partial_reply: &mut PartialReply) {
    if is_call(item) {
        if partial_reply.find_call(stream_index).is_none() {
            partial_reply.open_call(
                stream_index,
                get_string(&item["call_id"]),
                get_string(&item["name"]),
            );
        }
        if partial_reply
            .find_call(stream_index)
            .is_some_and(|call| call.arguments.is_empty())
        {
            partial_reply.add_arguments(stream_index, get_string(&item["arguments"]));
        }
    }
    partial_reply.items.push(item.clone());
}

fn finish_response(
    kind: &str,
    response: &Value,
    partial_reply: &mut PartialReply,
) -> Result<(), ProviderError> {
    let report = &response["usage"];
    partial_reply.reported_cost_usd = parse_cost(report);
    partial_reply.usage = Some(Usage {
        input: get_count(&report["input_tokens"]),
        cached_input: get_count(&report["input_tokens_details"]["cached_tokens"]),
        cache_write: get_count(&report["input_tokens_details"]["cache_write_tokens"]),
        output: get_count(&report["output_tokens"]),
        reasoning: get_count(&report["output_tokens_details"]["reasoning_tokens"]),
    });
    partial_reply.finish = Some(
        match (kind, response["incomplete_details"]["reason"].as_str()) {
            ("response.failed", _) => {
                return Err(ProviderError::from_stream_error(&response["error"]));
            }
            (_, Some("content_filter")) => FinishReason::Filtered,
            ("response.completed", None) => FinishReason::Done,
            _ => FinishReason::Length,
        },
    );
    partial_reply.has_ended = true;
    Ok(())
}
