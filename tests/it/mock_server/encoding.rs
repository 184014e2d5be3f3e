//! Encodes a response as each protocol streams it.

use serde_json::{Value, json};

use super::{MockResponse, StreamEnd};

const CHUNK_CHARS: usize = 24;

/// The events with the content, and those that close the stream.
type EncodedStream = (Vec<Value>, Vec<Value>);

pub fn encode_events(response: &MockResponse, path: &str, request_index: usize) -> Vec<String> {
    let format_call_id = |index: usize| format!("call_{request_index}_{index}");
    let (mut events, closing) = match path.rsplit(['/', ':']).next().unwrap() {
        "responses" => encode_responses(response, &format_call_id),
        "messages" => encode_anthropic(response, &format_call_id),
        "streamGenerateContent?alt=sse" => encode_gemini(response),
        "chat" => encode_ollama(response),
        _ => encode_chat(response, &format_call_id),
    };
    match &response.stream_end {
        StreamEnd::Complete => events.extend(closing),
        StreamEnd::Error(error) => events.push(json!({"type": "error", "error": error})),
        StreamEnd::Incomplete | StreamEnd::Disconnected | StreamEnd::Stalled => {}
    }
    let frame_event = |event: Value| match (event.as_str(), event["type"].as_str()) {
        _ if path.ends_with("/api/chat") => format!("{event}\n"),
        (_, Some("error")) if path.ends_with("sse") => format!("{event:#}\n"),
        _ if path.ends_with("sse") => format!("data: {event}\r\n\r\n"),
        (Some(marker), _) => format!("data: {marker}\n\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
        _ => format!("data: {event}\n\n"),
    };
    events.into_iter().map(frame_event).collect()
}

fn split_chunks(text: &str) -> Vec<String> {
    text.chars()
        .collect::<Vec<_>>()
        .chunks(CHUNK_CHARS)
        .map(String::from_iter)
        .collect()
}

fn parse_arguments(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| json!({}))
}

fn encode_chat(response: &MockResponse, format_call_id: &dyn Fn(usize) -> String) -> EncodedStream {
    let mut deltas = vec![json!({"role": "assistant"})];
    deltas.extend(
        split_chunks(&response.reasoning)
            .iter()
            .map(|chunk| json!({"reasoning_content": chunk})),
    );
    deltas.extend(
        split_chunks(&response.text)
            .iter()
            .map(|chunk| json!({"content": chunk})),
    );
    for (index, (name, arguments)) in response.calls.iter().enumerate() {
        deltas.push(
            json!({"tool_calls": [{"index": index, "id": format_call_id(index), "function": {"name": name}}]}),
        );
        let encode_arguments =
            |chunk| json!({"tool_calls": [{"index": index, "function": {"arguments": chunk}}]});
        deltas.extend(split_chunks(arguments).into_iter().map(encode_arguments));
    }
    let finish_reason = if response.calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    };
    let closing = vec![
        json!({"choices": [{"delta": {}, "finish_reason": if response.is_truncated { "length" } else { finish_reason }}]}),
        json!({"choices": [], "usage": {
            "prompt_tokens": response.usage.input,
            "completion_tokens": response.usage.output,
            "prompt_tokens_details":
                {"cached_tokens": response.usage.cached_input, "cache_write_tokens": response.usage.cache_write},
            "completion_tokens_details": {"reasoning_tokens": response.usage.reasoning},
        }}),
        json!("[DONE]"),
    ];
    (
        deltas
            .iter()
            .map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}))
            .collect(),
        closing,
    )
}

fn encode_responses(
    response: &MockResponse,
    format_call_id: &dyn Fn(usize) -> String,
) -> EncodedStream {
    let reasoning =
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"});
    let content = json!([{"type": "output_text", "text": response.text}]);
    let message =
        json!({"type": "message", "role": "assistant", "phase": "commentary", "content": content});
    let mut items = vec![
        (reasoning, "reasoning_summary_text", &response.reasoning),
        (message, "output_text", &response.text),
    ];
    items.retain(|(.., text)| !text.is_empty());
    for (index, (name, arguments)) in response.calls.iter().enumerate() {
        let call = json!({"type": "function_call", "call_id": format_call_id(index), "name": name, "arguments": arguments});
        items.push((call, "function_call_arguments", arguments));
    }
    let mut events = vec![json!({"type": "response.created"})];
    for (index, (item, kind, text)) in items.iter().enumerate() {
        let announced =
            json!({"type": item["type"], "call_id": item["call_id"], "name": item["name"]});
        events.push(
            json!({"type": "response.output_item.added", "output_index": index, "item": announced}),
        );
        let delta = |chunk| json!({"type": format!("response.{kind}.delta"), "output_index": index, "delta": chunk});
        events.extend(split_chunks(text).into_iter().map(delta));
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    let body = json!({
        "incomplete_details": response.is_truncated.then(|| json!({"reason": "max_output_tokens"})),
        "usage": {
            "input_tokens": response.usage.input,
            "output_tokens": response.usage.output,
            "input_tokens_details":
                {"cached_tokens": response.usage.cached_input, "cache_write_tokens": response.usage.cache_write},
            "output_tokens_details": {"reasoning_tokens": response.usage.reasoning},
        },
    });
    let kind = if response.is_truncated {
        "response.incomplete"
    } else {
        "response.completed"
    };
    (events, vec![json!({"type": kind, "response": body})])
}

fn encode_anthropic(
    response: &MockResponse,
    format_call_id: &dyn Fn(usize) -> String,
) -> EncodedStream {
    let mut blocks = vec![
        (
            json!({"type": "thinking", "thinking": ""}),
            "thinking_delta",
            "thinking",
            &response.reasoning,
        ),
        (
            json!({"type": "text", "text": ""}),
            "text_delta",
            "text",
            &response.text,
        ),
    ];
    blocks.retain(|(.., text)| !text.is_empty());
    for (index, (name, arguments)) in response.calls.iter().enumerate() {
        let call =
            json!({"type": "tool_use", "id": format_call_id(index), "name": name, "input": {}});
        blocks.push((call, "input_json_delta", "partial_json", arguments));
    }
    let usage = response.usage;
    let mut events = vec![json!({"type": "message_start", "message": {"usage": {
        "input_tokens": usage.input - usage.cached_input - usage.cache_write,
        "cache_read_input_tokens": usage.cached_input,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": 1,
    }}})];
    for (index, (block, kind, key, text)) in blocks.into_iter().enumerate() {
        let mut deltas: Vec<_> = split_chunks(text)
            .iter()
            .map(|chunk| json!({"type": kind, key: chunk}))
            .collect();
        if key == "thinking" {
            deltas.push(json!({"type": "signature_delta", "signature": "sealed"}));
        }
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let finish_reason = if response.calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    let end = json!({
        "type": "message_delta",
        "delta": {"stop_reason": if response.is_truncated { "max_tokens" } else { finish_reason }},
        "usage": {"output_tokens": usage.output, "output_tokens_details": {"thinking_tokens": usage.reasoning}},
    });
    (events, vec![end, json!({"type": "message_stop"})])
}

fn encode_gemini(response: &MockResponse) -> EncodedStream {
    let mut parts: Vec<_> = split_chunks(&response.reasoning)
        .iter()
        .map(|chunk| json!({"text": chunk, "thought": true}))
        .collect();
    parts.extend(
        split_chunks(&response.text)
            .iter()
            .map(|chunk| json!({"text": chunk})),
    );
    for (name, arguments) in &response.calls {
        parts.push(
            json!({"functionCall": {"name": name, "args": parse_arguments(arguments)}, "thoughtSignature": "sealed"}),
        );
    }
    let end = json!({
        "candidates": [{"finishReason": if response.is_truncated { "MAX_TOKENS" } else { "STOP" }}],
        "usageMetadata": {
            "promptTokenCount": response.usage.input,
            "cachedContentTokenCount": response.usage.cached_input,
            "candidatesTokenCount": response.usage.output - response.usage.reasoning,
            "thoughtsTokenCount": response.usage.reasoning,
        },
    });
    (
        parts
            .iter()
            .map(|part| json!({"candidates": [{"content": {"parts": [part]}}]}))
            .collect(),
        vec![end],
    )
}

fn encode_ollama(response: &MockResponse) -> EncodedStream {
    let mut messages: Vec<_> = split_chunks(&response.reasoning)
        .iter()
        .map(|chunk| json!({"thinking": chunk}))
        .collect();
    messages.extend(
        split_chunks(&response.text)
            .iter()
            .map(|chunk| json!({"content": chunk})),
    );
    for (name, arguments) in &response.calls {
        messages.push(json!({"tool_calls": [{"function": {"name": name, "arguments": parse_arguments(arguments)}}]}));
    }
    let end = json!({
        "done": true,
        "done_reason": if response.is_truncated { "length" } else { "stop" },
        "prompt_eval_count": response.usage.input,
        "eval_count": response.usage.output,
    });
    (
        messages
            .iter()
            .map(|message| json!({"message": message, "done": false}))
            .collect(),
        vec![end],
    )
}
