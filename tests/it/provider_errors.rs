//! The effect of provider errors on a run, through the real binary.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

const PROTOCOLS: [&str; 5] = [
    "openai-chat",
    "openai-responses",
    "anthropic",
    "gemini",
    "ollama",
];

fn create_environment(server: &MockServer, provider: &str) -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment
        .write_config(server, provider)
        .write_scenario(&format_answer_check());
    environment
}

#[test]
fn transient_error_is_retried_and_never_scored() {
    let create_wrong_reply = || {
        create_file_reply("wrong.txt", "41")
            .with_tool_call("shell", json!({ "command": "touch ran" }))
    };
    // Under load a valid reply can also stall, so only the stall case uses a short timeout.
    let short_stall_timeout = "stall_timeout = '1s'\nretries = 100";
    for (failure, provider, loses_usage) in [
        (
            MockResponse::from_status(429, "slow down").with_header("retry-after-ms", "5"),
            "",
            false,
        ),
        (
            MockResponse::from_status(529, "overloaded").with_header("retry-after-ms", "5"),
            "",
            false,
        ),
        (create_wrong_reply().with_disconnect(), "", true),
        (create_wrong_reply().without_closing_events(), "", true),
        (create_wrong_reply().with_stall(), short_stall_timeout, true),
        (
            create_wrong_reply().with_stream_error(json!({ "message": "lost the GPU" })),
            "",
            true,
        ),
    ] {
        let server = MockServer::start_with_sequence([failure, create_answer("42")]);
        let output = create_environment(&server, provider)
            .run_race("--track agent")
            .assert_exit_code(0)
            .assert_output_contains("retry 1 of");
        let track = output.get_track("agent");
        assert_eq!(
            (&track["accepted"], &track["cost_is_lower_bound"]),
            (&json!(true), &json!(loses_usage))
        );
        assert_eq!(
            (
                output.read_delivered_file("agent", "wrong.txt"),
                output.list_tool_results().len()
            ),
            (None, 0)
        );
    }
}

#[test]
fn permanent_error_ends_track_unscored_and_names_remedy() {
    for (failure, attempts, remedy) in [
        (MockResponse::from_status(401, "bad key"), 1, "LAB_KEY"),
        (
            MockResponse::from_status(404, "no such model"),
            1,
            "twintrack list models",
        ),
        (MockResponse::from_status(402, "pay up"), 1, "credit"),
        (
            MockResponse::from_status(503, "busy").with_header("retry-after-ms", "1"),
            3,
            "Gave up after 3 attempts",
        ),
    ] {
        let server = MockServer::start_with_sequence([failure]);
        let mut environment = create_environment(&server, "retries = 2\napi_key_env = 'LAB_KEY'");
        environment
            .env
            .push(("LAB_KEY".into(), "lab-0123456789".into()));
        let output = environment
            .run_race("--track raw")
            .assert_exit_code(1)
            .assert_output_contains(remedy);
        assert_eq!(
            (
                get_outcome(&output.get_track("raw")),
                server
                    .list_requests()
                    .iter()
                    .filter(|request| request.path != "/v1/models")
                    .count()
            ),
            (json!(["error", null, 1]), attempts)
        );
    }
}

#[test]
fn rate_limit_text_in_output_causes_no_retry() {
    let server = MockServer::start_with_sequence([
        create_shell_call("echo 'ratelimit: 429 rate limit'; false"),
        MockResponse::from_text("429 rate limit"),
    ]);
    assert_eq!(
        create_environment(&server, "")
            .run_race("--track agent")
            .assert_exit_code(0)
            .list_events("retry")
            .len(),
        0
    );
}

#[test]
fn tool_call_truncated_by_output_limit_is_never_run() {
    let truncated_call = MockResponse::from_text("")
        .with_tool_call("shell", r#"{"command": "touch ran"#)
        .with_output_limit_reached();
    let server =
        MockServer::start_with_sequence([truncated_call, MockResponse::from_text("Done.")]);
    let output = create_environment(&server, "")
        .run_race("--track agent")
        .assert_exit_code(0);
    assert!(
        output.read_delivered_file("agent", "ran").is_none()
            && output
                .list_tool_results()
                .iter()
                .all(|result| result["ok"] == false)
    );
}

#[test]
fn failure_of_one_track_does_not_stop_other_track() {
    let server = MockServer::start_with_handler(|request| {
        match (request.get("tools"), count_replies(request)) {
            (None, _) => MockResponse::from_status(400, "no"),
            (_, turn) => create_answer(if turn < 2 { "41" } else { "42" }),
        }
    });
    let output = create_environment(&server, "")
        .run_race("")
        .assert_exit_code(1);
    assert_eq!(
        (
            &output.get_track("raw")["stop"],
            get_outcome(&output.get_track("harness"))
        ),
        (&json!("error"), json!(["passed", true, 3]))
    );
    assert_eq!(
        output.read_report()["comparisons"][0]["verdict"],
        "inconclusive"
    );
}

#[test]
fn key_reaches_its_provider_and_nothing_else() {
    const KEY: &str = "lab-0123456789abcdef";
    for is_in_dotenv in [false, true] {
        let server = MockServer::start_with_handler(|request| {
            match (request.get("tools"), count_replies(request)) {
                (None, _) => MockResponse::from_status(401, &format!("Incorrect key: {KEY}")),
                (_, 0) => create_shell_call("env"),
                _ => MockResponse::from_text("Done."),
            }
        });
        let mut environment = create_environment(&server, "api_key_env = 'LAB_KEY'");
        environment.write_scenario(&format_command_check("1", "env; false"));
        if is_in_dotenv {
            environment.write_file(".env", format!("LAB_KEY={KEY}"));
        } else {
            environment.env.push(("LAB_KEY".into(), KEY.into()));
        }
        let output = environment
            .run_race("--track raw --track agent")
            .assert_exit_code(1);
        assert!(
            output.list_tool_results()[0]["output"]
                .as_str()
                .unwrap()
                .contains("PATH=")
        );
        assert!(
            server
                .list_requests()
                .iter()
                .all(|request| request.headers["authorization"].ends_with(KEY)
                    && !request.body.contains(KEY))
        );
        let saved = ["events.jsonl", "report.json", "report.md", "report.html"]
            .map(|name| environment.read_file(&format!("out/{name}")));
        assert!(!(saved.concat() + &output.stdout + &output.stderr).contains(KEY));
    }
}

#[test]
fn consecutive_requests_share_prefix_over_forty_steps() {
    for protocol in PROTOCOLS {
        let step = |index| match index % 10 {
            9 => MockResponse::from_text("Done."),
            _ => MockResponse::from_text("Next.").with_tool_call(
                "write_file",
                json!({ "path": "answer.txt", "content": format!("{index}") }),
            ),
        };
        let server = MockServer::start_with_sequence((0..40).map(step).collect::<Vec<_>>());
        let environment = create_environment(&server, "");
        environment
            .write_file(CONFIG, server.build_config_for(protocol))
            .run_race("--track harness")
            .assert_exit_code(0);
        let bodies: Vec<_> = server
            .list_requests()
            .into_iter()
            .map(|request| request.body)
            .collect();
        assert_eq!(bodies.len(), 40, "{protocol}");
        for (index, pair) in bodies.windows(2).enumerate() {
            let shared_bytes = pair[0]
                .bytes()
                .zip(pair[1].bytes())
                .take_while(|(old, new)| old == new)
                .count();
            assert!(
                shared_bytes * 10 >= pair[1].len() * 9,
                "{protocol} {index}: {shared_bytes} of {} then {}",
                pair[0].len(),
                pair[1].len()
            );
        }
    }
}

#[test]
fn full_context_starts_again_from_goal_and_memory() {
    let refusal =
        MockResponse::from_status(400, "This model's maximum context length is 10000 tokens");
    for second_response in [refusal, create_shell_call("true").with_usage(9000, 10)] {
        let server = MockServer::start_with_sequence([
            create_answer("41"),
            second_response,
            create_shell_call("echo 42 > answer.txt"),
            MockResponse::from_text("Done."),
        ]);
        let environment = create_environment(&server, "");
        environment.write_file(
            CONFIG,
            environment.read_file(CONFIG) + "context_window = 10000",
        );
        assert_eq!(
            environment
                .run_race("--track harness")
                .assert_exit_code(0)
                .assert_output_contains("context is full")
                .get_track("harness")["stop"],
            "passed"
        );
        let fresh = &server.list_requests()[2].json;
        assert_eq!(count_replies(fresh), 0);
        assert!(
            [SPEC, "# Living memory", "got 41"]
                .iter()
                .all(|phrase| get_last_message(fresh).contains(phrase))
        );
    }
}

#[test]
fn oversized_first_prompt_ends_track_with_error() {
    let calls = AtomicUsize::new(0);
    let server =
        MockServer::start_with_handler(move |_| match calls.fetch_add(1, Ordering::SeqCst) {
            0 => create_answer("41"),
            _ => MockResponse::from_status(400, "prompt is too long"),
        });
    create_environment(&server, "")
        .run_race("--track harness")
        .assert_exit_code(1);
    assert_eq!(server.list_requests().len(), 3);
}

#[test]
fn settings_are_sent_only_when_set_and_tracks_own_win() {
    let server = MockServer::start_with_sequence([create_answer("42")]);
    let environment = create_environment(&server, "");
    environment.write_file("cold.toml", "[model]\ntemperature = 0.0");
    let settings = "--effort low --temperature 0.5 --max-output 900";
    for options in [
        "--track raw".to_owned(),
        format!("--track raw {settings}"),
        format!("--track cold.toml {settings}"),
    ] {
        environment.run_race(&options).assert_exit_code(0);
    }
    let sent = server.list_requests().into_iter().map(|request| {
        let limit = request
            .json
            .get("max_tokens")
            .or(request.json.get("max_completion_tokens"));
        json!([
            request.json["reasoning_effort"],
            request.json["temperature"],
            limit
        ])
    });
    assert_eq!(
        json!(sent.collect::<Vec<_>>()),
        json!([[null, null, null], ["low", 0.5, 900], ["low", 0.0, 900]])
    );
}
