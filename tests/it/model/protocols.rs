//! Request encoding and stream decoding for each protocol.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use twintrack::events::{Content, FinishReason, Image};

use super::*;
use crate::mock_server::MockResponse;
use crate::run_builder::PNG;

const PRICE: &str = "[models.'lab/coder']\nprice = { input = 1.0, cached_input = 0.1, cache_write = 1.25, output = 5.0 }";

fn get_history(body: &Value) -> &Value {
    body.as_object().unwrap().values().next_back().unwrap()
}

fn create_chat_stream(chunks: &[Value]) -> MockResponse {
    MockResponse::from_bytes(
        chunks
            .iter()
            .map(|chunk| format!("data: {chunk}\n\n"))
            .collect::<String>()
            + "data: [DONE]\n\n",
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn any_reply_survives_any_chunking(
        protocol in prop::sample::select(&PROTOCOLS[..]),
        [text, reasoning, content] in ["(?s).{0,60}", "(?s).{0,60}", "(?s).{0,60}"],
        byte_count in 1usize..200,
    ) {
        let file = json!({"path": "a b.py", "content": format!("{content}\n")});
        let response = MockResponse::from_text(&text).with_reasoning(&reasoning).with_tool_call("write_file", &file).with_tool_call("list", "{}");
        let server = MockServer::start_with_sequence([response.with_chunk_size(byte_count)]);
        let conversation = TestConversation::new(&create_model(&server, protocol, "retries = 0"));
        let reply = tokio::runtime::Runtime::new().unwrap().block_on(conversation.request_reply()).unwrap();

        let calls: Vec<_> = reply.calls.iter().map(|call| (call.name.as_str(), call.arguments.clone())).collect();
        prop_assert_eq!(calls, [("write_file", Ok(file)), ("list", Ok(json!({})))]);
        prop_assert_ne!(&reply.calls[0].id, &reply.calls[1].id);
        prop_assert_eq!(&reply.text, &text);
        let emitted = [Channel::Text, Channel::Reasoning, Channel::Code].map(|channel| conversation.collect_deltas(channel));
        prop_assert_eq!(emitted, [text, reasoning, format!("a b.py\n{content}\n")]);
    }
}

#[tokio::test]
async fn follow_up_has_shape_of_its_protocol() {
    for protocol in PROTOCOLS {
        let body = MockResponse::from_text("On it.")
            .with_reasoning("Hm.")
            .with_tool_call("write_file", json!({"path": "a"}));
        let server = MockServer::start_with_sequence([body]);
        let mut conversation = TestConversation::new(&create_model(&server, protocol, ""));
        conversation.settings = ModelSettings {
            effort: Some("low".into()),
            temperature: Some(0.5),
            max_output: Some(4000),
        };
        let id = conversation.run_turn().await.calls[0].id.clone();
        conversation.append_user_message("Go on.");
        conversation.append_user_message("A hint.");
        conversation.run_turn().await;

        let request = &server.list_requests()[1];
        let header = request
            .headers
            .iter()
            .find(|(_, value)| value.contains(KEY))
            .unwrap();
        let members = request
            .json
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| match value.as_array() {
                Some(items) => items
                    .iter()
                    .map(|item| format!("{key}[]: {item}\n"))
                    .collect(),
                None => format!("{key}: {value}\n"),
            });
        let shape = format!(
            "{}\n{header:?}\n{}",
            request.path,
            members.collect::<String>()
        );
        insta::assert_snapshot!(protocol, shape.replace(&id, "ID"));
    }
}

#[tokio::test]
async fn unset_parameters_are_omitted() {
    for protocol in PROTOCOLS {
        let server = MockServer::start_with_sequence([MockResponse::from_text("Hi")]);
        let mut conversation = TestConversation::new(&create_model(&server, protocol, ""));
        conversation.tools.clear();
        conversation.run_turn().await;
        let body = server.list_requests()[0]
            .body
            .replace("\"max_tokens\":64000", "");
        for word in [
            "temperature",
            "effort",
            "max",
            "predict",
            "Level",
            "udget",
            "tools",
            "null",
            "cache_control",
        ] {
            assert!(!body.contains(word), "{protocol} sent {word}: {body}");
        }
    }
}

#[tokio::test]
async fn each_request_extends_previous_request() {
    for protocol in PROTOCOLS {
        let server = MockServer::start_with_sequence([MockResponse::from_text("Next.")
            .with_reasoning("Hm.")
            .with_tool_call("write_file", json!({"path": "a"}))]);
        let mut conversation = TestConversation::new(&create_model(&server, protocol, ""));
        for _ in 0..40 {
            conversation.run_turn().await;
        }
        for pair in server.list_requests().windows(2) {
            assert!(
                pair[1]
                    .body
                    .starts_with(pair[0].body.strip_suffix("]}").unwrap()),
                "{protocol}"
            );
        }
    }
}

#[tokio::test]
async fn cached_and_reasoning_tokens_are_billed_once_at_their_own_rates() {
    for (protocol, cached_input, cache_write, reasoning, cost_usd) in [
        ("openai-chat", 900, 40, 30, 0.00045),
        ("openai-responses", 900, 40, 30, 0.00045),
        ("anthropic", 900, 40, 30, 0.00045),
        ("gemini", 900, 0, 30, 0.00044),
        ("ollama", 0, 0, 0, 0.00125),
    ] {
        let usage = Usage {
            input: 1000,
            cached_input,
            cache_write,
            output: 50,
            reasoning,
        };
        let server = MockServer::start_with_sequence([
            MockResponse::from_text("1234").with_full_usage(usage)
        ]);
        let mut conversation = TestConversation::new(&create_model(&server, protocol, PRICE));
        conversation.run_turn().await;
        assert_eq!(
            conversation.list_call_costs(),
            [(Some(usage), Some(cost_usd), false)],
            "{protocol}"
        );

        conversation.append_user_message("12345678");
        conversation.run_turn().await;
        let expected = conversation.filter_events(|event| {
            if let Event::CallStarted { expected, .. } = event {
                Some(expected)
            } else {
                None
            }
        });
        let cached_input = if cached_input > 0 { 1000 } else { 0 };
        assert_eq!(
            expected,
            [Usage {
                input: 1003,
                cached_input,
                ..Usage::default()
            }],
            "{protocol}"
        );
    }
}

#[tokio::test]
async fn reported_cost_overrides_price_and_missing_usage_is_unknown() {
    let charged = create_chat_stream(&[
        json!({"usage": {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}}),
    ]);
    let server =
        MockServer::start_with_sequence([charged, MockResponse::from_text("Hi").with_usage(0, 0)]);
    let mut conversation = TestConversation::new(&create_model(&server, "openai-chat", PRICE));
    conversation.run_turn().await;
    assert_eq!(conversation.list_call_costs()[0].1, Some(0.25));
    conversation.run_turn().await;
    assert_eq!(conversation.list_call_costs(), [(None, None, false)]);
}

#[tokio::test]
async fn truncated_call_is_omitted_from_reply_and_history() {
    for protocol in PROTOCOLS {
        let server = MockServer::start_with_sequence([MockResponse::from_text("")
            .with_reasoning("Hm.")
            .with_tool_call("shell", r#"{"command":"ls"}"#)
            .with_output_limit_reached()]);
        let mut conversation = TestConversation::new(&create_model(&server, protocol, ""));
        let reply = conversation.run_turn().await;
        assert_eq!(
            (reply.finish, reply.calls),
            (FinishReason::LengthInToolCall, vec![]),
            "{protocol}"
        );
        conversation.append_user_message("Go on.");
        conversation.run_turn().await;
        let resent = get_history(&server.list_requests()[1].json).to_string();
        assert!(
            !resent.contains("shell") && !resent.contains("rs_1") && resent.contains("(no reply)"),
            "{resent}"
        );
    }
}

#[tokio::test]
async fn response_at_output_limit_is_truncated_despite_completed_status() {
    let server =
        MockServer::start_with_sequence([MockResponse::from_text("On and").with_usage(10, 24)]);
    let mut conversation = TestConversation::new(&create_model(&server, "openai-responses", ""));
    conversation.settings.max_output = Some(24);
    assert_eq!(conversation.run_turn().await.finish, FinishReason::Length);
}

#[tokio::test]
async fn empty_turn_and_broken_arguments_still_make_valid_history() {
    for protocol in ["openai-chat", "openai-responses", "anthropic"] {
        let server = MockServer::start_with_sequence([
            MockResponse::from_text(""),
            MockResponse::from_text("").with_tool_call("shell", "{oops"),
        ]);
        let mut conversation = TestConversation::new(&create_model(&server, protocol, ""));
        assert_eq!(conversation.run_turn().await.text, "");
        conversation.append_user_message("Go on.");
        assert_eq!(
            conversation.run_turn().await.calls[0].arguments,
            Err("{oops".to_owned())
        );
        conversation.run_turn().await;
        let resent = get_history(&server.list_requests()[2].json).to_string();
        assert!(
            resent.contains("(no reply)") && resent.contains("shell") && !resent.contains("oops"),
            "{resent}"
        );
    }
}

#[tokio::test]
async fn nonstandard_chat_completions_streams_are_accepted() {
    let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
    let call = |id: Value, name, arguments| {
        delta(
            json!({"tool_calls": [{"id": id, "function": {"name": name, "arguments": arguments}}]}),
        )
    };
    let detail = |key: &str, piece| {
        delta(json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, key: piece}]}))
    };
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 17,
        "completion_tokens_details": {"reasoning_tokens": 5}});
    let nonstandard = create_chat_stream(&[
        detail("text", "a"),
        detail("text", "b"),
        detail("signature", "sealed"),
        call(json!("one"), "first", json!("{\"n\":")),
        call(json!(""), "", json!("1}")),
        call(json!("two"), "second", json!({"n": 2})),
        call(Value::Null, "third", json!("")),
        json!({"choices": null, "usage": null, "error": null, "x_groq": {"usage": usage}}),
    ]);
    let mislabelled = create_chat_stream(&[
        call(json!("cut"), "first", json!("{}")),
        json!({"choices": [{"finish_reason": "tool_calls", "native_finish_reason": "length"}]}),
    ]);
    let server = MockServer::start_with_sequence([nonstandard, mislabelled]);
    let mut conversation = TestConversation::new(&create_model(&server, "openai-chat", ""));

    let reply = conversation.run_turn().await;
    let calls: Vec<_> = reply
        .calls
        .into_iter()
        .map(|call| format!("{} {}", call.name, call.arguments.unwrap()))
        .collect();
    assert_eq!(calls, [r#"first {"n":1}"#, r#"second {"n":2}"#, "third {}"]);
    assert_eq!(
        reply.usage,
        Some(Usage {
            input: 10,
            output: 7,
            reasoning: 5,
            ..Usage::default()
        })
    );

    assert_eq!(conversation.run_turn().await.calls, []);
    let details =
        json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "sealed"}]);
    assert_eq!(
        server.list_requests()[1].json["messages"][2]["reasoning_details"],
        details
    );
}

#[tokio::test]
async fn gemini_signature_is_resent_over_chat_completions() {
    let signature = json!({"google": {"thought_signature": "sealed"}});
    let call = json!({"id": "1", "type": "function", "function": {"name": "a", "arguments": "{}"}, "extra_content": signature});
    let server = MockServer::start_with_sequence([create_chat_stream(&[
        json!({"choices": [{"delta": {"tool_calls": [call]}}]}),
    ])]);
    let mut conversation = TestConversation::new(&create_model(&server, "openai-chat", ""));
    conversation.run_turn().await;
    conversation.run_turn().await;
    assert_eq!(
        server.list_requests()[1].json["messages"][2]["tool_calls"],
        json!([call])
    );
}

#[tokio::test]
async fn filtered_gemini_reply_is_final_and_its_empty_parts_are_not_sent_back() {
    let parts = json!([{}, {"thought": true}, {"text": "Well"}, {"text": "", "thoughtSignature": "sealed"}]);
    let event =
        json!({"candidates": [{"content": {"parts": parts}, "finishReason": "MODEL_ARMOR"}]});
    let server =
        MockServer::start_with_sequence([MockResponse::from_bytes(format!("data: {event}\n\n"))]);
    let mut conversation = TestConversation::new(&create_model(&server, "gemini", ""));
    assert_eq!(conversation.run_turn().await.finish, FinishReason::Filtered);
    conversation.run_turn().await;
    assert_eq!(
        server.list_requests()[1].json["contents"][1]["parts"],
        json!([parts[2], parts[3]])
    );
}

#[tokio::test]
async fn deltas_are_merged_and_flushed_and_dropped_call_finishes() {
    let text = "word ".repeat(2000);
    let server = MockServer::start_with_sequence([MockResponse::from_text(&text)
        .with_stall()
        .with_chunk_size(1 << 20)]);
    let conversation = TestConversation::new(&create_model(&server, "openai-chat", ""));
    let all_emitted = async {
        while conversation.collect_deltas(Channel::Text) != text {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        reply = conversation.request_reply() => panic!("a stalled stream gave {reply:?}"),
        emitted = tokio::time::timeout(Duration::from_secs(60), all_emitted) => emitted.unwrap(),
    }
    let deltas = conversation.filter_events(|event| {
        if let Event::Delta { text, .. } = event {
            Some(text.len())
        } else {
            None
        }
    });
    assert_eq!(deltas[0], 24, "the first chunk is emitted immediately");
    assert!(deltas.len() < 200, "{} deltas for 417 pieces", deltas.len());
    assert_eq!(conversation.list_call_costs(), [(None, None, true)]);
}

/// Starts a mock Ollama with a context length of 40,000 that counts every prompt as
/// `prompt_tokens`.
fn start_ollama(
    capabilities: Value,
    prompt_tokens: u64,
    response: impl Fn(u64) -> MockResponse + Send + Sync + 'static,
) -> MockServer {
    MockServer::start_with_handler(
        move |request| match request["options"]["num_ctx"].as_u64() {
            None => MockResponse::from_json(
                json!({"capabilities": capabilities, "model_info": {"llama.context_length": 40_000}}),
            ),
            Some(size) if size < prompt_tokens => MockResponse::from_json(
                json!({"error": "the input length exceeds the context length"}),
            )
            .with_status(400),
            Some(size) => response(size),
        },
    )
}

fn list_context_sizes(server: &MockServer) -> Vec<u64> {
    server
        .list_requests()
        .iter()
        .map(|request| request.json["options"]["num_ctx"].as_u64().unwrap())
        .collect()
}

#[tokio::test]
async fn ollama_context_grows_for_all_tracks_up_to_model_limit() {
    let server = start_ollama(json!(["tools"]), 20_000, |_| MockResponse::from_text("Hi"));
    let model = create_model(&server, "ollama", "");
    assert_eq!(model.get_context_window().await, Some(40_000));
    TestConversation::new(&model).run_turn().await;
    TestConversation::new(&model.clone_for_track("other", "other"))
        .run_turn()
        .await;
    assert_eq!(list_context_sizes(&server), [16_384, 32_768, 32_768]);

    let server = start_ollama(json!(["tools"]), 50_000, |_| MockResponse::from_text("Hi"));
    assert!(matches!(
        TestConversation::new(&create_model(&server, "ollama", ""))
            .request_reply()
            .await,
        Err(ModelError::ContextFull(_))
    ));
    assert_eq!(list_context_sizes(&server), [16_384, 32_768, 40_000]);

    let server = start_ollama(json!(["tools"]), 0, |size| {
        MockResponse::from_text("On and on")
            .with_usage(10, size - 11)
            .with_output_limit_reached()
    });
    let model = create_model(
        &server,
        "ollama",
        "[models.'lab/coder']\ncontext_window = 20000",
    );
    assert_eq!(
        TestConversation::new(&model).run_turn().await.finish,
        FinishReason::Length
    );
    assert_eq!(list_context_sizes(&server), [16_384, 20_000]);
}

#[tokio::test]
async fn ollama_capabilities_prevent_request_with_tools() {
    let server = start_ollama(json!(["completion"]), 0, |_| MockResponse::from_text("Hi"));
    assert_eq!(
        TestConversation::new(&create_model(&server, "ollama", ""))
            .request_reply()
            .await,
        Err(ModelError::ToolsUnsupported)
    );
    assert!(server.list_requests().is_empty());
}

#[tokio::test]
async fn silent_prompt_truncation_is_reported_once() {
    let server =
        MockServer::start_with_sequence([MockResponse::from_text("Hi").with_usage(4096, 1)]);
    let mut conversation = TestConversation::new(&create_model(&server, "openai-chat", ""));
    let mut notices = Vec::new();
    for byte_count in [16_000, 80_000, 10] {
        conversation.append_user_message("x".repeat(byte_count));
        conversation.run_turn().await;
        notices.push(conversation.list_notices().len());
    }
    assert_eq!(notices, [0, 1, 0]);
}

#[tokio::test]
async fn images_from_user_and_from_tools_are_sent_in_each_protocols_form() {
    let url = format!("data:image/png;base64,{PNG}");
    for (protocol, expected) in [
        ("openai-chat", json!({"type": "image_url", "image_url": {"url": url}}).to_string()),
        ("openai-responses", json!({"type": "input_image", "image_url": url, "detail": "auto"}).to_string()),
        (
            "anthropic",
            json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}).to_string(),
        ),
        ("gemini", json!({"inlineData": {"mimeType": "image/png", "data": PNG}}).to_string()),
        ("ollama", format!("\"images\":[\"{PNG}\"]")),
    ] {
        let image = Image::from_base64(PNG).unwrap();
        let server = MockServer::start_with_sequence([MockResponse::from_text("").with_tool_call("write_file", "{}")]);
        let mut conversation = TestConversation::new(&create_model(&server, protocol, ""));
        conversation.messages.push(Message::User(vec![Content::Image(image.clone())]));
        conversation.run_turn().await;
        let Some(Message::ToolResults(results)) = conversation.messages.last_mut() else { panic!("no tool was called") };
        results[0].images.push(image);
        conversation.run_turn().await;
        assert_eq!(server.list_requests()[1].body.matches(&expected).count(), 2, "{protocol}");
    }
}
