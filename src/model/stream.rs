//! Reads a response body line by line and passes each event to the protocol adapter.

use std::borrow::Cow;
use std::pin::pin;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio::time::{Instant, sleep, timeout};

use super::call::ActiveCall;
use super::error::{ProviderError, format_root_cause};
use super::error_kind::ProviderErrorKind;
use super::http::open_body;
use super::partial_reply::{MAX_CALLS, PartialReply};
use super::protocol::Protocol;
use crate::clock;
use crate::events::FinishReason;

/// The limit for one line, and for a reply's content. The longest real replies are under 1 MiB.
const MAX_REPLY_BYTES: usize = 8 << 20;
/// Event framing can be 100 times as large as the content.
const MAX_STREAM_BYTES: usize = 256 << 20;

/// Gateways send only keep-alive messages during hidden reasoning, so these extend `stall_timeout`
/// by this factor.
const KEEP_ALIVE_STALL_FACTOR: u32 = 3;

pub async fn read_stream(
    response: reqwest::Response,
    protocol: Protocol,
    stall_timeout: Duration,
    call: &mut ActiveCall<'_>,
) -> Result<(), ProviderError> {
    let mut body = open_body(response);
    let mut line = Vec::new();
    let mut decoder = EventDecoder::new(protocol);
    let mut last_line_at = clock::get_active_time();
    let mut last_content_at = last_line_at;
    let mut content_bytes = 0;
    let mut has_new_line = false;
    let check_interval = stall_timeout / 10;
    let mut timer = pin!(sleep(check_interval));
    while !call.partial_reply.has_ended {
        // Setting a timer costs more than decoding a line, so one that fires early is not reset.
        if let Some(delta_due_at) = call.emit_deltas_if_due()
            && delta_due_at < timer.deadline()
        {
            timer.as_mut().reset(delta_due_at);
        }
        let mut limited_body = (&mut body).take((MAX_REPLY_BYTES + 1 - line.len()) as u64);
        let outcome = tokio::select! {
            biased;
            // If the timer fires first, `line` keeps the bytes that were read.
            outcome = limited_body.read_until(b'\n', &mut line) => outcome,
            () = &mut timer => {
                let now = clock::get_active_time();
                if std::mem::take(&mut has_new_line) {
                    last_line_at = now;
                }
                if content_bytes != call.partial_reply.byte_count {
                    (last_content_at, content_bytes) = (now, call.partial_reply.byte_count);
                }
                if now - last_line_at >= stall_timeout {
                    return Err(create_stall_error(stall_timeout));
                }
                if now - last_content_at >= stall_timeout * KEEP_ALIVE_STALL_FACTOR {
                    let duration = humantime::format_duration(stall_timeout * KEEP_ALIVE_STALL_FACTOR);
                    let message = format!("the server sent only keep-alive messages for {duration}");
                    return Err(ProviderError::new_transient(message));
                }
                timer.as_mut().reset(Instant::now() + check_interval);
                continue;
            }
        };
        has_new_line = true;
        if let Err(error) = outcome {
            let cause = format_root_cause(&error);
            return Err(ProviderError::new_transient(format!(
                "the stream was interrupted: {cause}"
            )));
        }
        if line.len() > MAX_REPLY_BYTES {
            return Err(create_size_error());
        }
        if line.is_empty() {
            return decoder.finish_stream(&mut call.partial_reply);
        }
        // `from_utf8` validates several times faster than `from_utf8_lossy`.
        let text = str::from_utf8(&line).map_or_else(|_| String::from_utf8_lossy(&line), Cow::from);
        decoder.decode_line(
            text.trim_suffix('\n').trim_suffix('\r'),
            &mut call.partial_reply,
        )?;
        line.clear();
    }
    // A connection returns to the pool only after its body is fully read.
    tokio::spawn(timeout(Duration::from_secs(1), async move {
        tokio::io::copy_buf(&mut body, &mut tokio::io::sink()).await
    }));
    Ok(())
}

pub fn create_stall_error(stall_timeout: Duration) -> ProviderError {
    ProviderError::new_transient(format!(
        "the server sent nothing for {} (`stall_timeout`)",
        humantime::format_duration(stall_timeout)
    ))
}

fn create_size_error() -> ProviderError {
    ProviderError::new(
        ProviderErrorKind::Rejected,
        "the stream exceeds the size limit (8 MiB per event, 256 MiB in total); set an output limit",
    )
}

/// Splits lines into server-sent events or newline-delimited JSON events.
struct EventDecoder {
    protocol: Protocol,
    data: String,
    /// Lines that belong to no event: a Gemini error, an unstreamed reply or an HTML page.
    unframed_text: String,
    has_events: bool,
    byte_count: usize,
}

impl EventDecoder {
    fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            data: String::new(),
            unframed_text: String::new(),
            has_events: false,
            byte_count: 0,
        }
    }

    fn decode_line(
        &mut self,
        line: &str,
        partial_reply: &mut PartialReply,
    ) -> Result<(), ProviderError> {
        self.byte_count += line.len() + 1;
        let line = line.trim_start_matches('\u{feff}');
        if !self.has_events && self.unframed_text.trim_start().starts_with('<') {
            // A line of CSS or JavaScript can look like an event.
            self.append_unframed_line(line);
        } else if self.protocol.get_adapter().is_unframed_event(line) {
            self.data.push_str(line);
            self.dispatch_event(partial_reply)?;
        } else if let Some(data) = line.strip_prefix("data:") {
            self.data.push_str(data);
            self.data.push('\n');
        } else if line.is_empty() {
            self.dispatch_event(partial_reply)?;
        } else if ![":", "event:", "id:", "retry:"]
            .iter()
            .any(|field| line.starts_with(field))
        {
            self.append_unframed_line(line);
        }
        // A model that never stops is truncated as if by an output limit, and is scored.
        if partial_reply.byte_count > MAX_REPLY_BYTES || partial_reply.calls.len() > MAX_CALLS {
            (partial_reply.finish, partial_reply.has_ended) = (Some(FinishReason::Length), true);
        } else if self.byte_count > MAX_STREAM_BYTES || self.data.len() > MAX_REPLY_BYTES {
            return Err(create_size_error());
        }
        Ok(())
    }

    fn append_unframed_line(&mut self, line: &str) {
        if self.unframed_text.len() < MAX_REPLY_BYTES {
            self.unframed_text.push_str(line);
        }
    }

    fn dispatch_event(&mut self, partial_reply: &mut PartialReply) -> Result<(), ProviderError> {
        let data = self.data.trim();
        if !data.is_empty() {
            self.has_events = true;
            self.protocol
                .get_adapter()
                .decode_event(data, partial_reply)?;
        }
        self.data.clear();
        Ok(())
    }

    fn finish_stream(mut self, partial_reply: &mut PartialReply) -> Result<(), ProviderError> {
        self.dispatch_event(partial_reply)?;
        let unframed_json: Value = serde_json::from_str(&self.unframed_text).unwrap_or_default();
        if let Some(error) = unframed_json.get("error").filter(|error| !error.is_null()) {
            return Err(ProviderError::from_stream_error(error));
        }
        if !self.has_events {
            if let Some(error) = ProviderError::from_html_page(200, &self.unframed_text) {
                return Err(error);
            }
            let adapter = self.protocol.get_adapter();
            if let Some(events) = adapter.convert_body_to_events(unframed_json) {
                for event in events {
                    adapter.decode_event(&event.to_string(), partial_reply)?;
                }
                partial_reply.has_ended = true;
            }
        }
        let is_ended_by_body = !self.protocol.get_adapter().has_terminal_event()
            && partial_reply.finish.is_some()
            && self.unframed_text.is_empty();
        if partial_reply.has_ended || is_ended_by_body {
            Ok(())
        } else if self.has_events || self.unframed_text.is_empty() {
            Err(ProviderError::new_transient(
                "the stream ended before the reply did",
            ))
        } else {
            let message = format!(
                "the response is not a stream of the {} protocol: {}",
                self.protocol, self.unframed_text
            );
            Err(ProviderError::new(ProviderErrorKind::Rejected, message))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::events::{CallRole, Message, ModelSettings};
    use crate::model::message::ModelRequest;
    use crate::model::protocol::ServerQuirks;

    /// Event templates for each protocol. Each `@` is replaced by an arbitrary JSON value.
    const EVENTS: [(Protocol, &[&str]); 5] = [
        (
            Protocol::OpenaiChat,
            &[
                r#"{"choices":[{"delta":{"content":"a","reasoning_details":[@,{"type":@,"text":@,"data":@}]}}]}"#,
                r#"{"choices":[{"delta":{"tool_calls":[{"id":"1","function":{"name":"write_file","arguments":@}}]}}]}"#,
                r#"{"choices":[{"delta":{"tool_calls":[{"index":@,"function":{"arguments":@},"extra_content":@}]}}]}"#,
                r#"{"choices":[{"finish_reason":"length"}],"usage":{"prompt_tokens":@,"completion_tokens":@,"cost":@}}"#,
                "[DONE]",
            ],
        ),
        (
            Protocol::OpenaiResponses,
            &[
                r#"{"type":"response.output_item.added","output_index":@,"item":{"type":"function_call","name":@}}"#,
                r#"{"type":"response.function_call_arguments.delta","output_index":@,"delta":@}"#,
                r#"{"type":"response.output_item.done","output_index":@,"item":{"type":"function_call","arguments":@}}"#,
                r#"{"type":"response.output_item.done","item":@}"#,
                r#"{"type":"response.completed","response":{"usage":{"input_tokens":@,"output_tokens":@}}}"#,
            ],
        ),
        (
            Protocol::Anthropic,
            &[
                r#"{"type":"content_block_start","index":@,"content_block":{"type":"tool_use","id":@,"name":@}}"#,
                r#"{"type":"content_block_start","content_block":@}"#,
                r#"{"type":"content_block_delta","index":@,"delta":{"text":@,"partial_json":@,"signature":@}}"#,
                r#"{"type":"message_delta","usage":{"input_tokens":@,"cache_read_input_tokens":@,"output_tokens":@}}"#,
                r#"{"type":"message_stop"}"#,
            ],
        ),
        (
            Protocol::Gemini,
            &[
                r#"{"candidates":[{"content":{"parts":[@,{"text":@,"thought":@,"thoughtSignature":@}]}}]}"#,
                r#"{"candidates":[{"content":{"parts":[{"functionCall":{"name":@,"args":@}},{"functionCall":@}]}}]}"#,
                r#"{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"thoughtsTokenCount":@,"promptTokenCount":@}}"#,
            ],
        ),
        (
            Protocol::Ollama,
            &[
                r#"{"message":{"content":@,"tool_calls":[@,{"function":{"name":"write_file","arguments":@}}]}}"#,
                r#"{"done":true,"done_reason":@,"prompt_eval_count":@,"eval_count":@}"#,
            ],
        ),
    ];
    const ANY_JSON: &str = r#"null|true|0|1|-1|1e308|18446744073709551615|\[\]|\{\}|\{"type":"reasoning"\}|"(length|[{}回 ]|\\[n"\\]){0,3}""#;
    const NOISE: &str = r#"(data:|event:|: |\u{feff}|\{"error":|[{}回1 ]){0,3}"#;

    fn generate_stream() -> impl Strategy<Value = (Protocol, String)> {
        let values = prop::collection::vec(ANY_JSON, 8);
        let event = (
            any::<prop::sample::Index>(),
            values,
            prop::option::weighted(0.05, NOISE),
        );
        (
            prop::sample::select(&EVENTS[..]),
            prop::collection::vec(event, 0..8),
        )
            .prop_map(|((protocol, templates), events)| {
                let field = if protocol == Protocol::Ollama {
                    ""
                } else {
                    "data: "
                };
                let lines = events.into_iter().map(|(template, values, noise)| {
                    let event = values
                        .iter()
                        .fold(template.get(templates).to_string(), |event, json| {
                            event.replacen('@', json, 1)
                        });
                    format!("{field}{event}\n{}\n", noise.unwrap_or_default())
                });
                (protocol, lines.collect())
            })
    }

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn any_stream_decodes_to_error_or_encodable_reply((protocol, body) in generate_stream()) {
            let (mut decoder, mut partial_reply) = (EventDecoder::new(protocol), PartialReply::default());
            if body.lines().try_for_each(|line| decoder.decode_line(line, &mut partial_reply)).and(decoder.finish_stream(&mut partial_reply)).is_ok() {
                prop_assert!(partial_reply.has_ended || partial_reply.finish.is_some());
                let mut reply = partial_reply.to_reply();
                prop_assert!(reply.finish == FinishReason::Done || reply.calls.is_empty());
                reply.native_items = protocol.get_adapter().encode_turn(&mut partial_reply, &reply).into();
                prop_assert!(!reply.native_items.is_empty());
                let (messages, settings) = (&[Message::Assistant(reply)], &ModelSettings::default());
                let request = ModelRequest { system: "", messages, tools: &[], settings, role: CallRole::Worker };
                request.estimate_usage();
                prop_assert!(protocol.get_adapter().build_body("a", &request, ServerQuirks::default()).is_object());
            }
        }
    }
}
