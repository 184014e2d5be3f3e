//! Retries and error messages for provider failures.

use std::net::TcpListener;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::*;
use crate::mock_server::MockResponse;

fn create_refusal(status: u16, error: Value) -> MockResponse {
    MockResponse::from_json(json!({"error": error})).with_status(status)
}

#[tokio::test]
async fn transient_refusals_are_retried_after_given_delay_and_cost_nothing() {
    let server = MockServer::start_with_sequence([
        MockResponse::from_status(429, "slow down")
            .with_header("retry-after-ms", "20")
            .with_header("retry-after", "9"),
        MockResponse::from_status(529, "overloaded").with_header("retry-after", "0.03"),
        MockResponse::from_status(503, "busy")
            .with_header("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"),
        create_refusal(
            429,
            json!({"message": "quota", "details": [{"retryDelay": "0.04s"}]}),
        ),
        MockResponse::from_status(400, "odd")
            .with_header("x-should-retry", "true")
            .with_header("retry-after", "0"),
        MockResponse::from_text("The ratelimit package gives 429."),
    ]);
    let mut conversation = TestConversation::new(&create_model(&server, "openai-chat", ""));
    assert_eq!(
        conversation.run_turn().await.text,
        "The ratelimit package gives 429."
    );
    assert_eq!(conversation.list_retry_delays(), [20, 30, 0, 40, 0]);
    assert_eq!(
        conversation.list_call_costs()[..5],
        [(Some(Usage::default()), None, true); 5]
    );
}

#[tokio::test]
async fn retries_back_off_until_limit() {
    let server =
        MockServer::start_with_sequence([MockResponse::from_bytes("<h1>Bad gateway</h1>")
            .with_status(502)
            .with_header("retry-after", "-1")]);
    let conversation = TestConversation::new(&create_model(&server, "anthropic", "retries = 2"));
    assert!(
        conversation
            .expect_fatal_error()
            .await
            .ends_with("raise `retries` under [providers.lab]. Gave up after 3 attempts.")
    );
    assert_eq!(server.list_requests().len(), 3);
    std::assert_matches!(
        conversation.list_retry_delays()[..],
        [375..=500, 750..=1000]
    );
}

#[tokio::test]
async fn permanent_errors_fail_immediately_with_remedy_and_without_key() {
    let quota = json!({"type": "insufficient_quota", "message": "none left"});
    for (response, remedy) in [
        (
            MockResponse::from_status(401, &format!("Incorrect key: {KEY}")),
            "Incorrect key: [key]. Check the key in LAB_KEY",
        ),
        (
            MockResponse::from_status(401, &format!("{} {KEY}", "x".repeat(375))),
            "LAB_KEY",
        ),
        (
            create_refusal(
                400,
                json!({"message": "no", "details": [{"reason": "API_KEY_INVALID"}]}),
            ),
            "LAB_KEY",
        ),
        (
            MockResponse::from_status(404, "no such model"),
            "twintrack list models",
        ),
        (
            create_refusal(400, json!({"message": "no", "code": "model_not_found"})),
            "twintrack list models",
        ),
        (MockResponse::from_status(402, "empty"), "Add credit"),
        (create_refusal(429, quota.clone()), "Add credit"),
        (
            MockResponse::from_text("").with_stream_error(quota),
            "Add credit",
        ),
        (
            create_refusal(
                429,
                json!({"details": {"error_code": "enforced_spend_limit_reached"}}),
            ),
            "Add credit",
        ),
        (
            create_refusal(
                429,
                json!({"details": [{"quotaId": "RequestsPerDay"}, {"retryDelay": "1s"}]}),
            ),
            "quota",
        ),
        (
            MockResponse::from_status(429, "later").with_header("retry-after", "3600"),
            "a wait of 3600 s",
        ),
        (
            MockResponse::from_status(500, "never").with_header("x-should-retry", "false"),
            "never",
        ),
        (
            MockResponse::from_status(400, "temperature is \x1b[31mnot supported"),
            "is not supported. Check the model's settings",
        ),
        (
            MockResponse::from_status(400, "Unsupported keyword in the schema of tools[0]"),
            "schema",
        ),
        (
            MockResponse::from_bytes("Welcome"),
            "not a stream of the openai-chat protocol",
        ),
        (
            MockResponse::from_bytes(format!("data: {}", "x".repeat(9 << 20))),
            "size limit",
        ),
        (
            MockResponse::from_bytes(format!("data: {}\n", "x".repeat(1 << 20)).repeat(9)),
            "size limit",
        ),
    ] {
        let server = MockServer::start_with_sequence([response]);
        let conversation = TestConversation::new(&create_model(&server, "openai-chat", ""));
        let error_message = conversation.expect_fatal_error().await;
        assert!(
            error_message.contains(remedy),
            "{error_message} lacks {remedy}"
        );
        assert!(
            !format!("{error_message} {:?}", conversation.events).contains(&KEY[..8]),
            "{error_message}"
        );
        assert_eq!(
            server
                .list_requests()
                .iter()
                .filter(|request| request.path != "/v1/models")
                .count(),
            1,
            "{error_message}"
        );
    }
}

#[tokio::test]
async fn model_list_is_fetched_only_to_correct_misspelt_name() {
    for protocol in PROTOCOLS {
        let server = MockServer::start_with_request_handler(|request| {
            match request.path.as_str() {
                _ if request.body.is_empty() => MockResponse::from_json(
                    json!({"data": [{"id": "big"}, {"id": "coder"}], "models": [{"name": "coder"}]}),
                ),
                path if path.contains("coder") || request.json["model"] == "coder" => {
                    MockResponse::from_text("Hi")
                }
                _ => {
                    MockResponse::from_status(404, "codre-tools is not found, or is not supported")
                }
            }
        });
        let catalog = load_catalog(&server.build_config_for(protocol), &[]).unwrap();
        let [valid, misspelt] = ["lab/coder", "lab/codre"]
            .map(|name| TestConversation::new(&catalog.resolve_model(name).unwrap()));
        let count_listings = || {
            server
                .list_requests()
                .iter()
                .filter(|request| request.body.is_empty())
                .count()
        };
        assert_eq!(
            (valid.request_reply().await.is_ok(), count_listings()),
            (true, 0),
            "{protocol}"
        );
        for _ in 0..2 {
            assert!(
                misspelt
                    .expect_fatal_error()
                    .await
                    .ends_with(". Did you mean `coder`?"),
                "{protocol}"
            );
        }
        assert_eq!(count_listings(), 1);
    }
}

#[tokio::test]
async fn refused_tools_and_full_context_are_distinguished() {
    for (status, message, is_tools_error) in [
        (400, "library/tiny does not support tools", true),
        (500, "tools param requires --jinja flag", true),
        (404, "No endpoints found that support tool use", true),
        (
            400,
            "\"auto\" tool choice requires --enable-auto-tool-choice",
            true,
        ),
        (400, "Function calling is not enabled for this model", true),
        (
            400,
            "prompt is too long: 210000 tokens > 200000 maximum",
            false,
        ),
        (
            400,
            "This model's maximum context length is 8192 tokens",
            false,
        ),
        (400, "the request exceeds the available context size", false),
        (
            400,
            "The input token count exceeds the maximum number of tokens allowed",
            false,
        ),
    ] {
        let server = MockServer::start_with_sequence([MockResponse::from_status(status, message)]);
        let context_error = ModelError::ContextFull(format!("HTTP {status}: {message}"));
        let expected = if is_tools_error {
            ModelError::ToolsUnsupported
        } else {
            context_error
        };
        assert_eq!(
            TestConversation::new(&create_model(&server, "openai-chat", ""))
                .request_reply()
                .await,
            Err(expected)
        );
    }
}

#[tokio::test]
async fn failed_stream_with_status_200_is_discarded() {
    let create_partial_reply =
        || MockResponse::from_text("Half").with_tool_call("write_file", json!({"path": "a"}));
    let error = json!({"type": "overloaded_error", "message": format!("busy {KEY}")});
    let failures = [
        create_partial_reply().without_closing_events(),
        create_partial_reply().with_disconnect(),
        create_partial_reply().with_stall(),
        create_partial_reply().with_stream_error(error),
        MockResponse::from_bytes(""),
    ];
    let cases = PROTOCOLS
        .into_iter()
        .flat_map(|protocol| failures.iter().map(move |failure| (protocol, failure)));
    join_all(cases.map(async |(protocol, failure)| {
        let server =
            MockServer::start_with_sequence([failure.clone(), MockResponse::from_text("Whole")]);
        let mut conversation = TestConversation::new(&create_model(
            &server,
            protocol,
            "stall_timeout = '1s'\nretries = 100",
        ));
        let reply = conversation.run_turn().await;
        assert_eq!(
            (reply.text.as_str(), reply.calls.len()),
            ("Whole", 0),
            "{protocol} {failure:?}"
        );
        let (usage, _, failed) = conversation.list_call_costs()[0];
        assert!(
            failed && usage != Some(Usage::default()),
            "{protocol} {failure:?} was not free"
        );
        assert!(!format!("{:?}", conversation.events).contains(KEY));
    }))
    .await;
}

#[tokio::test]
async fn missing_response_causes_stall_timeout() {
    let server = MockServer::start_with_sequence([
        MockResponse::from_text("Late").with_delay(Duration::from_secs(600))
    ]);
    let conversation = TestConversation::new(&create_model(
        &server,
        "openai-chat",
        "stall_timeout = '50ms'\nretries = 0",
    ));
    assert!(
        conversation
            .expect_fatal_error()
            .await
            .contains("sent nothing for 50ms")
    );
    assert_eq!(conversation.list_call_costs(), [(None, None, true)]);
}

#[tokio::test]
async fn stopped_local_server_is_not_retried() {
    let closed_address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let conversation = TestConversation::new(
        &load_catalog("", &[("OLLAMA_HOST", &closed_address)])
            .unwrap()
            .resolve_model("ollama/tiny")
            .unwrap(),
    );
    let error_message = conversation.expect_fatal_error().await;
    assert!(
        error_message.contains(&closed_address) && error_message.contains("`ollama serve`"),
        "{error_message}"
    );
    assert_eq!(conversation.list_retry_delays(), [0; 0]);
}

#[tokio::test]
async fn rate_limit_delays_every_model_of_provider() {
    let server = MockServer::start_with_sequence([
        MockResponse::from_status(429, "slow down").with_header("retry-after", "110"),
        MockResponse::from_text("Hi"),
    ]);
    let catalog = load_catalog(&server.build_config(), &[]).unwrap();
    let [first, second] =
        ["lab/a", "lab/b"].map(|name| TestConversation::new(&catalog.resolve_model(name).unwrap()));
    for conversation in [first, second] {
        let waiting = async {
            while conversation.list_retry_delays().is_empty() {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            reply = conversation.request_reply() => panic!("it did not wait: {reply:?}"),
            () = waiting => assert_eq!(server.list_requests().len(), 1),
        }
    }
}

#[tokio::test]
async fn request_is_retried_with_server_quirks() {
    for (protocol, error_message, max_output, rejected_text, replacement_text) in [
        (
            "openai-chat",
            "Use 'max_completion_tokens' instead",
            Some(7),
            "max_tokens",
            "\"max_completion_tokens\":7",
        ),
        (
            "openai-chat",
            "Unknown field stream_options",
            None,
            "stream_options",
            "stream",
        ),
        (
            "openai-responses",
            "Unsupported parameter: 'reasoning.summary'",
            None,
            "summary",
            "input",
        ),
        (
            "anthropic",
            "max_tokens: 64000 > 8192, which is the maximum allowed",
            None,
            "64000",
            "8192",
        ),
        (
            "gemini",
            "Thinking is not enabled for this model",
            None,
            "thinkingConfig",
            "contents",
        ),
    ] {
        let server =
            MockServer::start_with_sequence([MockResponse::from_status(400, error_message)]);
        let mut conversation = TestConversation::new(&create_model(&server, protocol, ""));
        conversation.settings.max_output = max_output;
        conversation.expect_fatal_error().await;
        conversation.expect_fatal_error().await;
        let uses_rejected_form: Vec<_> = server
            .list_requests()
            .iter()
            .map(|request| {
                request.body.contains(rejected_text) || !request.body.contains(replacement_text)
            })
            .collect();
        assert_eq!(uses_rejected_form, [true, false, false], "{error_message}");
    }
}

#[tokio::test]
async fn redirect_to_other_origin_is_not_followed() {
    let other_server = MockServer::start_with_sequence([MockResponse::from_text("Hi")]);
    let server = MockServer::start_with_sequence([MockResponse::from_bytes("")
        .with_status(307)
        .with_header("location", &other_server.url)]);
    assert!(
        TestConversation::new(&create_model(&server, "anthropic", ""))
            .expect_fatal_error()
            .await
            .contains("redirect")
    );
    assert!(other_server.list_requests().is_empty());
}

#[tokio::test]
async fn tool_parser_errors_of_each_server_are_malformed_calls() {
    for (status, message) in [
        (400, "Failed to parse tool call arguments as JSON"),
        (400, r#"{"error": {"code": "output_parse_failed"}}"#),
        (
            500,
            "The model produced output that does not match the expected peg-native format",
        ),
        (
            500,
            "unexpected tokens remaining in message header: context length",
        ),
        (
            500,
            "XML syntax error on line 2: element <insufficient_quota> closed by </a>",
        ),
        (500, "failed to parse JSON: invalid character 'x'"),
        (
            500,
            "llama-server returned invalid tool call arguments for \"shell\"",
        ),
        (424, "Model produced invalid sequence as part of ToolUse."),
    ] {
        let server = MockServer::start_with_sequence([MockResponse::from_status(status, message)]);
        let conversation =
            TestConversation::new(&create_model(&server, "openai-chat", "retries = 0"));
        let expected = ModelError::MalformedToolCall(format!("HTTP {status}: {message}"));
        assert_eq!(conversation.request_reply().await, Err(expected));
    }
}

#[tokio::test]
async fn invalid_request_is_rejected_regardless_of_quoted_text() {
    let mut errors = vec![
        json!({"message": "invalid tool call arguments"}),
        json!({"message": "failed to parse JSON body"}),
    ];
    for quoted in [
        "tool_use_failed",
        "insufficient_quota",
        "context length",
        "tools not supported",
        "stream_options",
    ] {
        let generation = json!({"message": "invalid output", "failed_generation": quoted});
        errors.extend([
            json!({"metadata": {"raw": json!({"error": generation}).to_string()}}),
            json!({"detail": [{"msg": "invalid type", "input": {"content": quoted}}]}),
            json!({"message": format!("[{{'msg': 'invalid type', 'input': '{quoted}'}}]")}),
            generation,
        ]);
    }
    for error in errors {
        let server = MockServer::start_with_sequence([create_refusal(400, error.clone())]);
        let conversation = TestConversation::new(&create_model(&server, "openai-chat", ""));
        let error_message = conversation.expect_fatal_error().await;
        assert!(
            error_message.contains("Check the model's settings"),
            "{error}: {error_message}"
        );
        assert_eq!(server.list_requests().len(), 1, "{error}");
    }
}
