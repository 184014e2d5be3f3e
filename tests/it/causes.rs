//! Every failure has a cause. The model's failures are scored; the provider's and the machine's are
//! not.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

const HARNESS: &str = "extends = 'harness'\n";

fn create_environment(rubric: &str) -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment.write_scenario(rubric);
    environment
}

fn get_cause(output: &CommandOutput) -> Value {
    output.list_events("stopped")[0]["cause"].clone()
}

/// What each server sends when it cannot parse the model's tool call. Each quotes words that name
/// other errors.
fn list_malformed_call_errors() -> Vec<(&'static str, MockResponse)> {
    let quoted = "insufficient_quota, context length, tools not supported";
    let groq = json!({ "message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": quoted });
    let to_event = |event: Value| MockResponse::from_bytes(format!("data: {event}\n\n"));
    vec![
        (
            "openai-chat",
            MockResponse::from_json(json!({ "error": groq })).with_status(400),
        ),
        (
            "openai-chat",
            MockResponse::from_text("").with_stream_error(groq),
        ),
        (
            "openai-chat",
            MockResponse::from_status(500, &format!("Failed to parse input at pos 0: {quoted}")),
        ),
        (
            "openai-chat",
            to_event(
                json!({ "choices": [{ "finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL" }] }),
            ),
        ),
        (
            "openai-responses",
            MockResponse::from_status(500, &format!("error parsing tool call: raw='{quoted}'")),
        ),
        (
            "anthropic",
            to_event(
                json!({ "type": "message_delta", "delta": { "stop_reason": "schema_enforcement_failed" } }),
            ),
        ),
        (
            "gemini",
            to_event(json!({ "candidates": [{ "finishReason": "MALFORMED_FUNCTION_CALL" }] })),
        ),
        (
            "ollama",
            MockResponse::from_json(
                json!({ "error": format!("error parsing tool call: raw='{quoted}'") }),
            )
            .with_status(500),
        ),
    ]
}

#[test]
fn malformed_tool_call_is_reported_to_model_and_scored() {
    let environment = create_environment(&format_answer_check());
    for (protocol, error) in list_malformed_call_errors() {
        let server = MockServer::start_with_sequence([error.clone(), create_answer("42")]);
        let output = environment
            .write_file(CONFIG, server.build_config_for(protocol))
            .run_race("--track harness")
            .assert_exit_code(0);
        assert_eq!(
            get_outcome(&output.get_track("harness")),
            json!(["passed", true, 1]),
            "{protocol}"
        );
        assert!(
            server.list_requests()[1]
                .body
                .contains("Your tool call was not run"),
            "{protocol}"
        );

        let server = MockServer::start_with_sequence([error]);
        let output = environment
            .write_file(CONFIG, server.build_config_for(protocol))
            .run_race("--track harness")
            .assert_exit_code(0);
        assert_eq!(
            (
                get_outcome(&output.get_track("harness")),
                get_cause(&output)
            ),
            (json!(["thrashing", false, 1]), json!("model"))
        );
    }
}

#[test]
fn each_context_overflow_message_starts_fresh_context() {
    for (status, message) in [
        (400, "Input is too long for requested model."),
        (
            400,
            "the input token count is 9 but model only supports up to 8",
        ),
        (400, "This model's maximum prompt length is 8"),
        (
            400,
            "Prompt contains 9 tokens, too large for model with 8 maximum context length",
        ),
        (
            400,
            "Please reduce the length of the messages or completion.",
        ),
        (
            400,
            "The decoder prompt (length 9) is longer than the maximum model length of 8.",
        ),
        (
            400,
            "Input length 9 exceeds the maximum allowed input length of 8 tokens.",
        ),
        (413, "Payload Too Large"),
    ] {
        let responses = [
            create_shell_call("ls"),
            MockResponse::from_status(status, message),
            create_shell_call("echo 42 > answer.txt"),
            MockResponse::from_text("Done."),
        ];
        let (output, requests) = race_with_harness(
            &create_environment(&format_answer_check()),
            HARNESS,
            responses,
        );
        assert_eq!(
            (
                get_outcome(&output.get_custom_track()),
                count_replies(&requests[2].json)
            ),
            (json!(["passed", true, 1]), 0),
            "{message}"
        );
    }
}

#[test]
fn silent_provider_is_unscored_error_under_every_limit() {
    for (provider, options) in [
        ("stall_timeout = '200ms'\nretries = 2", "--max-time 500ms"),
        ("", "--max-time 300ms"),
    ] {
        let server = MockServer::start_with_sequence([MockResponse::from_text("").with_stall()]);
        let environment = create_environment(&format_answer_check());
        let output = environment
            .write_config(&server, provider)
            .run_race(&format!("--track raw {options}"))
            .assert_exit_code(1);
        assert_eq!(
            (get_outcome(&output.get_track("raw")), get_cause(&output)),
            (json!(["error", null, 1]), json!("provider"))
        );
    }
}

#[test]
fn time_lost_to_stalls_is_not_working_time() {
    let stall = || MockResponse::from_text("").with_stall();
    let server = MockServer::start_with_sequence([stall(), stall(), create_answer("42")]);
    let environment = create_environment(&format_answer_check());
    let track = environment
        .write_config(&server, "stall_timeout = '1s'\nretries = 100")
        .run_race("--track raw")
        .assert_exit_code(0)
        .get_track("raw");
    // Two stalls, and delays of at least 0.375 s and 0.75 s before the retries.
    assert!(
        track["accepted"] == true && track["waiting_seconds"].as_f64().unwrap() > 3.1,
        "{track}"
    );
}

#[test]
fn judge_that_sends_only_keep_alives_is_not_checked() {
    let keep_alives = MockResponse::from_bytes(": keep-alive\n\n".repeat(100_000))
        .with_chunk_size(14)
        .with_event_interval(Duration::from_millis(20));
    for (provider, options, detail) in [
        ("stall_timeout = '1s'\nretries = 0", "", "keep-alive"),
        ("", "--max-time 10s", "no output"),
    ] {
        let server = MockServer::start_with_sequence([create_answer("42"), keep_alives.clone()]);
        let environment =
            create_environment(&format_check("1", "judge", "question = 'Is it right?'"));
        let output = environment
            .write_config(&server, provider)
            .run_race(&format!("--track raw {options}"))
            .assert_exit_code(0);
        let result = output.get_check_result("raw", "1");
        assert!(
            result["status"] == "not_checked"
                && result["detail"].as_str().unwrap().contains(detail),
            "{result}"
        );
    }
}

#[test]
fn output_limit_is_named_to_model_and_in_report() {
    let truncated_call = MockResponse::from_text("")
        .with_tool_call("shell", r#"{"command": "touch ran"#)
        .with_output_limit_reached();
    let harness = format!("{HARNESS}[model]\nmax_output = 500");
    let (output, requests) = race_with_harness(
        &create_environment(&format_answer_check()),
        &harness,
        [truncated_call, create_answer("42")],
    );
    assert!(get_last_message(&requests[1].json).contains("output limit of 500 tokens"));
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["passed", true, 1])
    );

    let truncated_text =
        || MockResponse::from_text("answer.txt\n```\n4").with_output_limit_reached();
    let (_, requests) = race_with_harness(
        &create_environment(&format_answer_check()),
        HARNESS,
        [truncated_text(), create_answer("42")],
    );
    assert!(get_last_message(&requests[1].json).contains("reached the output limit"));

    let environment = create_environment(&format_check("1", "judge", "question = 'Is it right?'"));
    let (output, _) = race_with_harness(
        environment.write_file("task/starter/a.txt", "a"),
        "",
        [
            truncated_text(),
            MockResponse::from_text("").with_output_limit_reached(),
        ],
    );
    assert_eq!(
        output.get_custom_track()["stop_reason"],
        "the reply was cut short by the output limit"
    );
    assert_eq!(
        output.get_check_result("own.toml", "1")["detail"],
        "unusable verdict, the reply was cut short by the output limit: (no text)"
    );
}

#[test]
fn cost_limits_hold_for_unpriced_model_at_assumed_price() {
    for (options, request_count, remedy) in [
        ("", 3, "set `price` under [models.\"lab/coder\"]"),
        ("--max-total-cost 1.2", 2, "--max-total-cost"),
    ] {
        let server =
            MockServer::start_with_sequence(
                [create_shell_call("date +%N").with_usage(100_000, 10)],
            );
        let environment = create_environment(&format_answer_check());
        let output = environment
            .write_file(CONFIG, server.build_config())
            .run_race(&format!("--track agent {options}"));
        let track = output
            .assert_exit_code(0)
            .assert_output_contains("cost limits assume $5 input")
            .assert_output_contains(remedy)
            .get_track("agent");
        assert_eq!(
            (get_outcome(&track), &track["cost_usd"]),
            (json!(["budget", null, 1]), &Value::Null)
        );
        assert_eq!(server.list_requests().len(), request_count);
    }
}

#[test]
fn check_that_cannot_run_does_not_end_loop_that_has_failures_to_fix() {
    let rubric = format_answer_check() + &format_command_check("2", "no-such-linter .");
    let (output, _) = race_with_harness(
        &create_environment(&rubric),
        HARNESS,
        [create_answer("41"), create_answer("42")],
    );
    assert_eq!(
        (get_outcome(&output.get_custom_track()), get_cause(&output)),
        (json!(["blocked", null, 2]), json!("machine"))
    );
}

#[test]
fn suspended_time_counts_against_no_limit() {
    let server = MockServer::start_with_sequence([
        create_answer("42").with_delay(Duration::from_millis(300))
    ]);
    let environment = create_environment(&format_answer_check());
    let child = environment
        .write_config(&server, "stall_timeout = '5s'")
        .start_race("--track raw --max-time 5s");
    let send_signal = |signal: &str| {
        Command::new("kill")
            .args([signal, &child.id().to_string()])
            .status()
            .unwrap()
    };
    wait_until(|| server.list_requests().len() == 1);
    send_signal("-STOP");
    std::thread::sleep(Duration::from_millis(5500));
    send_signal("-CONT");
    let track = environment
        .wait_for_output(child)
        .assert_exit_code(0)
        .get_track("raw");
    assert_eq!(
        (get_outcome(&track), server.list_requests().len()),
        (json!(["finished", true, 1]), 1)
    );
}
