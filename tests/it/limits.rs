//! Every reason to stop, between iterations, inside one and in mid-stream.

use serde_json::json;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

const HARNESS: &str = "extends = 'harness'\n";

fn create_environment(rubric: &str) -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment.write_scenario(rubric);
    environment
}

/// Scores one point for each of a, b and c in the answer.
fn build_letter_rubric() -> String {
    ["a", "b", "c"]
        .map(|letter| format_command_check(letter, &format!("grep -q {letter} answer.txt")))
        .concat()
}

#[test]
fn oscillating_scores_are_reported_and_best_checkpoint_is_delivered() {
    let (output, requests) = race_with_harness(
        &create_environment(&build_letter_rubric()),
        HARNESS,
        ["ab", "a", "ba", "b"].map(create_answer),
    );
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["plateau", false, 4])
    );
    assert_eq!(
        output
            .read_delivered_file("own.toml", "answer.txt")
            .unwrap(),
        "ba\n"
    );
    let prompt = get_last_message(&requests[2].json);
    assert!(
        prompt.contains("regression: iteration 1 scored spec 2/3")
            && prompt.contains("now fail: b."),
        "{prompt}"
    );
}

#[test]
fn command_line_outranks_files_and_files_cannot_raise_spending() {
    let server = MockServer::start_with_sequence([create_answer("41").with_usage(100, 300_000)]);
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_answer_check())
        .write_file(
            "task/scenario.toml",
            "title = 'x'\n[limits]\niterations = 3\ncost = 99.0",
        );
    for (options, expected) in [
        ("", json!(["budget", false, 2])),
        ("--max-cost 50", json!(["max_iterations", false, 3])),
        ("--max-iterations 1", json!(["max_iterations", false, 1])),
    ] {
        assert_eq!(
            get_outcome(
                &environment
                    .run_race(&format!("--track harness {options}"))
                    .assert_exit_code(0)
                    .get_track("harness")
            ),
            expected
        );
    }
}

#[test]
fn limits_hold_inside_iteration_and_work_so_far_is_scored() {
    let busy_response = || create_shell_call("echo a >> answer.txt").with_usage(100, 1000);
    for (limit, request_count, reason) in [
        ("cost = 0.012", 3, "$0.012"),
        ("tokens = 2000", 2, "2.0k tokens"),
        ("tool_calls = 3", 4, "3 tool calls"),
    ] {
        let (output, requests) = race_with_harness(
            &create_environment(&build_letter_rubric()),
            &format!("{HARNESS}[limits]\n{limit}"),
            [busy_response()],
        );
        let output = output.assert_exit_code(0).assert_output_contains(reason);
        assert_eq!(
            (get_outcome(&output.get_custom_track()), requests.len()),
            (json!(["budget", false, 1]), request_count),
            "{limit}"
        );
        assert_eq!(output.get_check_result("own.toml", "a")["status"], "passed");
    }
}

#[test]
fn prompt_over_cost_limit_is_not_sent() {
    let (output, requests) = race_with_harness(
        &create_environment(&format_answer_check()),
        "[limits]\ncost = 0.000001",
        [create_answer("42")],
    );
    assert_eq!(
        (get_outcome(&output.get_custom_track()), requests.len()),
        (json!(["budget", false, 1]), 0)
    );
    assert_eq!(
        (
            to_micro_dollars(&output.get_custom_track()),
            &output.get_custom_track()["cost_is_lower_bound"]
        ),
        (0, &json!(false))
    );
}

#[test]
fn limits_cancel_stream_that_never_ends_and_its_finished_files_are_kept() {
    let reply = format!(
        "answer.txt\n```\n42\n```\nhalf.txt\n```\n{}",
        "word ".repeat(2000)
    );
    let race = |limit: &str| {
        race_with_harness(
            &create_environment(&format_answer_check()),
            &format!("[limits]\n{limit}"),
            [MockResponse::from_text(&reply).with_stall()],
        )
        .0
    };
    let has_streamed_both_files = |output: &CommandOutput| {
        output
            .list_events("delta")
            .iter()
            .any(|delta| delta["text"].to_string().contains("word"))
    };
    let endless = MockResponse::from_text(reply.clone() + &"word ".repeat(20_000))
        .with_event_interval(std::time::Duration::from_millis(5));
    let timed = retry_with_longer_timeout(|ms| {
        let (output, _) = race_with_harness(
            &create_environment(&format_answer_check()),
            &format!("[limits]\ntime = '{ms}ms'"),
            [endless.clone()],
        );
        Some(output).filter(has_streamed_both_files)
    });
    for output in [race("cost = 0.005"), race("tokens = 1000"), timed] {
        assert_eq!(
            get_outcome(&output.get_custom_track()),
            json!(["budget", true, 1]),
            "{}",
            output.stdout
        );
        assert_eq!(
            (
                output.read_delivered_file("own.toml", "half.txt"),
                &output.get_custom_track()["cost_is_lower_bound"]
            ),
            (None, &json!(true))
        );
    }
}

#[test]
fn time_limit_cancels_tool_and_passing_work_still_passes() {
    let output = retry_with_longer_timeout(|ms| {
        let harness = format!("{HARNESS}[limits]\ntime = '{ms}ms'");
        let (output, _) = race_with_harness(
            &create_environment(&format_answer_check()),
            &harness,
            [create_shell_call("echo 42 > answer.txt; sleep 100")],
        );
        (output.read_delivered_file("own.toml", "answer.txt")? == "42\n").then_some(output)
    });
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            &output.list_tool_results()[0]["summary"]
        ),
        (json!(["passed", true, 1]), &json!("interrupted"))
    );
}

#[test]
fn unpriced_model_has_unknown_cost_and_token_limit_applies() {
    let server =
        MockServer::start_with_sequence([create_shell_call("true").with_usage(3_000_000, 10)]);
    let environment = create_environment(&format_answer_check());
    let track = environment
        .write_file(CONFIG, server.build_config())
        .run_race("--track agent")
        .assert_exit_code(0)
        .assert_output_contains("no known price")
        .get_track("agent");
    assert_eq!(
        (&track["stop"], &track["cost_usd"]),
        (&json!("budget"), &json!(null))
    );
}

#[test]
fn same_failing_call_is_thrashing_unless_something_changes_between() {
    let (output, requests) = race_with_harness(
        &create_environment(&format_answer_check()),
        HARNESS,
        [create_shell_call("false")],
    );
    assert_eq!(
        (get_outcome(&output.get_custom_track()), requests.len()),
        (json!(["thrashing", false, 1]), 4)
    );
    let mut responses: Vec<_> = (38..=42)
        .flat_map(|number| {
            [
                create_shell_call("false"),
                create_shell_call(&format!("echo {number} > answer.txt")),
            ]
        })
        .collect();
    responses.push(MockResponse::from_text("Done."));
    assert_eq!(
        race_with_harness(
            &create_environment(&format_answer_check()),
            HARNESS,
            responses
        )
        .0
        .get_custom_track()["stop"],
        "passed"
    );
}

#[test]
fn check_that_cannot_run_blocks_and_one_that_hangs_fails() {
    let (output, requests) = race_with_harness(
        &create_environment(&format_command_check("1", "no-such-linter .")),
        HARNESS,
        [create_answer("42")],
    );
    assert_eq!(
        (
            get_outcome(&output.assert_exit_code(0).get_custom_track()),
            requests.len()
        ),
        (json!(["blocked", null, 1]), 1)
    );
    let (output, _) = race_with_harness(
        &create_environment(&(format_command_check("1", "sleep 100") + "timeout = '100ms'")),
        "",
        [create_answer("42")],
    );
    assert_eq!(
        (
            &output.get_custom_track()["accepted"],
            &output.get_check_result("own.toml", "1")["detail"]
        ),
        (&json!(false), &json!("timed out after 100ms"))
    );
}

#[test]
fn answer_is_kept_beside_files_that_are_large_or_past_limit() {
    for (extra_command, is_omitted) in [
        (
            format!("mkdir -p {0} && touch {0}/file", "a/".repeat(70)),
            true,
        ),
        ("truncate -s 513M big".into(), true),
        ("truncate -s 140M big".into(), false),
    ] {
        let (output, _) = race_with_harness(
            &create_environment(&format_answer_check()),
            HARNESS,
            [
                create_shell_call(&format!("echo 42 > answer.txt; {extra_command}")),
                MockResponse::from_text("Done."),
            ],
        );
        assert_eq!(
            (
                get_outcome(&output.get_custom_track()),
                output.stdout.contains("Left out of the checkpoint")
            ),
            (json!(["passed", true, 1]), is_omitted)
        );
    }
}

#[test]
fn headless_run_stops_at_question_and_reports_question() {
    let by_tool = MockResponse::from_text("").with_tool_call(
        "ask_person",
        json!({ "question": "Which base?", "recommendation": "Ten" }),
    );
    for response in [by_tool, MockResponse::from_text("Which base?")] {
        let (output, _) = race_with_harness(
            &create_environment(&format_answer_check()),
            HARNESS,
            [response],
        );
        assert_eq!(
            get_outcome(&output.get_custom_track()),
            json!(["needs_human", false, 1])
        );
        assert_eq!(
            output.assert_exit_code(0).get_custom_track()["blocker"]["text"],
            "Which base?"
        );
    }
}

#[test]
fn headless_run_denies_approval_and_continues() {
    let harness = format!("{HARNESS}[tools]\napprove = ['shell: ^rm ']");
    let responses = [
        create_shell_call("echo 42 > answer.txt"),
        create_shell_call("rm answer.txt"),
        MockResponse::from_text("Done."),
    ];
    let (output, requests) = race_with_harness(
        &create_environment(&format_answer_check()),
        &harness,
        responses,
    );
    assert!(get_last_message(&requests[2].json).starts_with("Not approved"));
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            &output.get_custom_track()["human_turns"]
        ),
        (json!(["passed", true, 1]), &json!(0))
    );
}

#[test]
fn forbidden_action_never_runs_and_is_never_accepted() {
    let harness = format!("{HARNESS}[tools]\nforbid = ['write_file, edit_file: ^tests/']");
    let write = |path| {
        MockResponse::from_text("")
            .with_tool_call("write_file", json!({ "path": path, "content": "" }))
    };
    for attempt in [
        write("tests/a.py"),
        write("./tests/a.py"),
        write("/workspace/tests/a.py"),
        create_file_reply("tests/a.py", "x"),
    ] {
        let (output, _) = race_with_harness(
            &create_environment(&format_command_check("1", "test ! -e tests")),
            &harness,
            [attempt],
        );
        assert_eq!(
            get_outcome(&output.get_custom_track()),
            json!(["violation", false, 1])
        );
        assert_eq!(
            output.assert_exit_code(0).get_check_result("own.toml", "1")["status"],
            "passed"
        );
    }
}

#[test]
fn waiting_for_retry_is_not_working_time() {
    let (track, wait_ms) = retry_with_longer_timeout(|ms| {
        let busy_response = MockResponse::from_status(429, "slow down")
            .with_header("retry-after-ms", &(ms + 50).to_string());
        let (output, _) = race_with_harness(
            &create_environment(&format_answer_check()),
            &format!("[limits]\ntime = '{ms}ms'"),
            [busy_response, create_answer("42")],
        );
        (output.get_custom_track()["stop"] != "budget")
            .then(|| (output.get_custom_track(), ms + 50))
    });
    assert_eq!(get_outcome(&track), json!(["finished", true, 1]));
    assert!(track["waiting_seconds"].as_f64() >= Some(wait_ms as f64 / 1e3));
}
