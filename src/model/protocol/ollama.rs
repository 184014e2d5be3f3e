//! Ollama's native API. Unlike its compatibility endpoints, it can set the context size and disable
//! prompt truncation.

use serde_json::{Value, json};

use super::adapter::{ModelDetails, ModelListEndpoint, ProtocolAdapter};
use super::history::{
    encode_flat_history, encode_function_tools, get_reply_text, get_sendable_arguments,
};
use super::json::{
    get_count, get_elements, get_string, strip_nulls, to_non_empty, to_non_empty_list,
};
use super::quirks::ServerQuirks;
use crate::events::{FinishReason, Image, Reply, Usage};
use crate::model::error::ProviderError;
use crate::model::message::ModelRequest;
use crate::model::partial_reply::PartialReply;

pub struct Ollama;

impl ProtocolAdapter for Ollama {
    fn build_path(&self, _model: &str) -> String {
        "api/chat".to_owned()
    }

    fn build_body(&self, model: &str, request: &ModelRequest<'_>, quirks: ServerQuirks) -> Value {
        let think = request.settings.effort.as_deref().map(|effort| {
            if effort == "none" {
                json!(false)
            } else {
                json!(effort)
            }
        });
        strip_nulls(json!({
            "model": model,
            "stream": true,
            "truncate": false,
            "shift": false,
            "think": think,
            "options": strip_nulls(json!({
                "num_ctx": quirks.context.size,
                "temperature": request.settings.temperature,
                "num_predict": request.settings.max_output,
            })),
            "tools": encode_function_tools(request.tools),
            "messages": encode_flat_history(request.system, request.messages, encode_user_message, |result| {
                json!({"role": "tool", "tool_call_id": result.id, "tool_name": result.name, "content": result.content})
            }),
        }))
    }

    fn decode_event(
        &self,
        event: &str,
        partial_reply: &mut PartialReply,
    ) -> Result<(), ProviderError> {
        let event: Value = serde_json::from_str(event)?;
        if let Some(error) = event.get("error") {
            return Err(ProviderError::from_stream_error(error));
        }
        let message = &event["message"];
        partial_reply.append_reasoning(get_string(&message["thinking"]));
        partial_reply.append_text(get_string(&message["content"]));
        for call in get_elements(&message["tool_calls"]) {
            partial_reply.add_call(
                get_string(&call["id"]),
                get_string(&call["function"]["name"]),
                &call["function"]["arguments"],
            );
        }
        if event["done"] == true {
            partial_reply.usage = Some(Usage {
                input: get_count(&event["prompt_eval_count"]),
                output: get_count(&event["eval_count"]),
                ..Usage::default()
            });
            partial_reply.finish = Some(if event["done_reason"] == "length" {
                FinishReason::Length
            } else {
                FinishReason::Done
            });
            partial_reply.has_ended = true;
        }
        Ok(())
    }

    fn convert_body_to_events(&self, body: Value) -> Option<Vec<Value>> {
        (body["done"] == true).then(|| vec![body])
    }

    fn encode_turn(&self, partial_reply: &mut PartialReply, reply: &Reply) -> Vec<Value> {
        let calls = reply.calls.iter().map(|call| {
            let function = json!({"name": call.name, "arguments": get_sendable_arguments(call)});
            json!({"id": call.id, "function": function})
        });
        vec![strip_nulls(json!({
            "role": "assistant",
            "content": get_reply_text(reply),
            "thinking": to_non_empty(&partial_reply.reasoning),
            "tool_calls": to_non_empty_list(calls),
        }))]
    }

    fn is_unframed_event(&self, line: &str) -> bool {
        // A lone brace starts an indented JSON body.
        line.starts_with('{') && line != "{"
    }

    fn can_set_context_size(&self) -> bool {
        true
    }

    fn is_self_hosted(&self) -> bool {
        true
    }

    fn format_install_command(&self, model: &str) -> Option<String> {
        Some(format!("ollama pull {model}"))
    }

    fn get_model_list_endpoint(&self) -> ModelListEndpoint {
        ModelListEndpoint {
            path: "api/tags",
            list_key: "models",
            name_key: "name",
        }
    }

    fn build_details_request(&self, model: &str) -> Option<(&'static str, Value)> {
        Some(("api/show", json!({"model": model})))
    }

    fn parse_details(&self, response: &Value) -> ModelDetails {
        let mut properties = response["model_info"].as_object().into_iter().flatten();
        // The key is `ARCHITECTURE.context_length`.
        let context_length =
            properties.find(|(key, _)| matches!(key.split_once('.'), Some((_, "context_length"))));
        let capabilities = response["capabilities"].as_array();
        ModelDetails {
            context_length: context_length.and_then(|(_, length)| length.as_u64()),
            lacks_tools: capabilities.is_some_and(|names| !names.contains(&json!("tools"))),
        }
    }
}

fn encode_user_message(text: String, images: &[&Image]) -> Value {
    let images = images
        .iter()
        .filter_map(|image| image.encode_base64())
        .map(|(_, base64)| base64.into());
    strip_nulls(json!({"role": "user", "content": text, "images": to_non_empty_list(images)}))
}
