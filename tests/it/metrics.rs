//! The check kind `metric`: values as progress, noise, and what the model is told.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::{Value, json};

use crate::mock_server::MockResponse;
use crate::support::*;

const HARNESS: &str = "extends = 'harness'\n[limits]\niterations = 10\n";
const MINIMIZE_TO_TEN: &str = "direction = 'minimize'\ntarget = 10\nunit = 'ms'";

/// `answer.txt` is correct unless it has the word `wrong`. Its last line is the metric's value.
fn create_environment(metric_keys: &str) -> TestEnvironment {
    let environment = TestEnvironment::new();
    let rubric = format_command_check("right", "test -s answer.txt && ! grep -q wrong answer.txt")
        + &format_check("time", "metric", metric_keys);
    environment.write_scenario(&rubric);
    environment
}

fn create_deterministic_environment() -> TestEnvironment {
    create_environment(&format!("run = 'cat answer.txt'\n{MINIMIZE_TO_TEN}"))
}

fn list_measurements(output: &CommandOutput, field: &str) -> Vec<f64> {
    let get_field = |event: &Value| event["measurement"][field].as_f64().unwrap();
    output
        .list_events("measured")
        .iter()
        .map(get_field)
        .collect()
}

fn read_answer(output: &CommandOutput) -> String {
    output
        .read_delivered_file("own.toml", "answer.txt")
        .unwrap()
        .trim()
        .to_owned()
}

#[test]
fn better_value_is_progress_until_target() {
    let answers = ["60", "50", "40", "30", "20", "10"].map(create_answer);
    let (output, requests) =
        race_with_harness(&create_deterministic_environment(), HARNESS, answers);
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["passed", true, 6])
    );
    // The last is the final scoring's.
    assert_eq!(
        list_measurements(&output, "value"),
        [60.0, 50.0, 40.0, 30.0, 20.0, 10.0, 10.0]
    );
    let feedback = get_last_message(&requests[2].json);
    assert!(
        feedback.contains("Value: 50 ms. Target: 10 ms or less. Your best so far: 50 ms."),
        "{feedback}"
    );
}

#[test]
fn best_checkpoint_is_delivered_and_wrong_answer_earns_no_value() {
    let answers = ["20", "wrong\n1", "30", "25"].map(create_answer);
    let (output, requests) =
        race_with_harness(&create_deterministic_environment(), HARNESS, answers);
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["plateau", false, 4])
    );
    assert_eq!(read_answer(&output), "20");
    assert_eq!(
        list_measurements(&output, "value"),
        [20.0, 30.0, 25.0, 20.0]
    );
    assert!(get_last_message(&requests[2].json).contains("not measured until check right passes"));
    assert!(get_last_message(&requests[3].json).contains("Your best so far: 20 ms"));
}

#[test]
fn past_target_continues_until_plateau_and_reports_value_on_pass() {
    let harness = format!("{HARNESS}[parts]\npast_target = true\n");
    let answers = ["9", "5", "7", "wrong\n1", "12"].map(create_answer);
    let (output, requests) =
        race_with_harness(&create_deterministic_environment(), &harness, answers);
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["passed", true, 5])
    );
    assert_eq!(read_answer(&output), "5");
    let feedback = get_last_message(&requests[1].json);
    assert!(
        feedback.contains("Value: 9 ms. Target: 10 ms or less."),
        "{feedback}"
    );
}

#[test]
fn run_checks_tool_records_each_measurement() {
    let run_checks = || MockResponse::from_text("").with_tool_call("run_checks", json!({}));
    let answers = [
        create_shell_call("echo 30 > answer.txt"),
        run_checks(),
        create_shell_call("echo 8 > answer.txt"),
        run_checks(),
        MockResponse::from_text("Done."),
    ];
    let (output, requests) =
        race_with_harness(&create_deterministic_environment(), HARNESS, answers);
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["passed", true, 1])
    );
    assert_eq!(list_measurements(&output, "value")[..2], [30.0, 8.0]);
    assert!(
        get_last_message(&requests[4].json)
            .contains("Value: 8 ms. Target: 10 ms or less. Your best so far: 8 ms.")
    );
}

#[test]
fn noisy_metric_is_repeated_and_gain_within_noise_is_plateau() {
    // A random 32-bit number, plus the answer: a gain of 1 is far inside the noise.
    let line = "echo $(( $(od -An -N4 -tu4 /dev/urandom) + $(cat answer.txt) ))";
    let environment =
        create_environment(&format!("run = '{line}'\nrepeats = 25\n{MINIMIZE_TO_TEN}"));
    let answers = ["20", "19", "18", "17", "16", "15"].map(create_answer);
    let (output, _) = race_with_harness(&environment, HARNESS, answers);
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["plateau", false, 4])
    );

    let environment = create_environment(&format!("run = '{line}'\n{MINIMIZE_TO_TEN}"));
    let (output, _) = race_with_harness(&environment, "", [create_answer("20")]);
    assert!(list_measurements(&output, "noise")[0] > 0.0);
    let result = output.get_check_result("own.toml", "time");
    assert!(
        result["detail"]
            .as_str()
            .unwrap()
            .contains("median of 5 runs"),
        "{result}"
    );
}

#[test]
fn command_without_value_fails() {
    for (line, expected_detail) in [
        ("echo 1; exit 3", "exit 3"),
        ("echo 1; echo done", "not a number: done"),
        ("echo nan", "not a number"),
        ("true", "not a number"),
    ] {
        let environment = create_environment(&format!("run = '{line}'\n{MINIMIZE_TO_TEN}"));
        let (output, _) = race_with_harness(&environment, "", [create_answer("1")]);
        let result = output.get_check_result("own.toml", "time");
        assert_eq!(result["status"], "failed", "{line}");
        assert!(
            result["detail"].as_str().unwrap().contains(expected_detail),
            "{result}"
        );
        assert!(output.list_events("measured").is_empty(), "{line}");
    }
}

#[test]
fn invalid_metric_is_refused_with_its_line() {
    for (keys, expected_message) in [
        (
            "run = 'true'\ntarget = 1",
            "rubric.toml:6:1: check time: kind \"metric\" needs `direction`",
        ),
        ("run = 'true'\ndirection = 'maximize'", "needs `target`"),
        ("direction = 'maximize'\ntarget = 1", "needs `run`"),
        (
            "run = 'true'\ndirection = 'minimise'\ntarget = 1",
            "Did you mean `minimize`?",
        ),
        (
            "run = 'true'\ndirection = 'maximize'\ntarget = nan",
            "finite",
        ),
        (
            "run = 'true'\ndirection = 'maximize'\ntarget = 1\nrepeats = 0",
            "from 1 to 99",
        ),
        (
            "run = 'true'\ndirection = 'maximize'\ntarget = 1\nregression = true",
            "belongs to kind",
        ),
    ] {
        create_environment(keys)
            .run_command("check task")
            .assert_exit_code(1)
            .assert_output_contains(expected_message);
    }
}

#[test]
fn judge_runs_before_target_is_reached_and_its_rejection_earns_no_value() {
    let environment = TestEnvironment::new();
    let metric_keys = format!("run = 'cat answer.txt'\n{MINIMIZE_TO_TEN}");
    environment.write_scenario(
        &(format_check("j", "judge", "question = 'Right?'")
            + &format_check("time", "metric", &metric_keys)),
    );
    let create_verdict = |verdict: &str| {
        let reply = json!({ "evidence": "answer.txt:1", "reason": "It is.", "verdict": verdict });
        MockResponse::from_text(reply.to_string())
    };
    let answers = [
        create_answer("1"),
        create_verdict("no"),
        create_answer("30"),
        create_verdict("yes"),
        create_answer("8"),
        create_verdict("cannot_tell"),
        create_verdict("yes"),
    ];
    let (output, _) = race_with_harness(&environment, HARNESS, answers);
    assert_eq!(list_measurements(&output, "value"), [30.0, 8.0, 8.0]);
    // A missing verdict at the gate does not discard the checkpoint that reached the target.
    assert_eq!(read_answer(&output), "8");
    assert_eq!(output.get_custom_track()["accepted"], true);
}

#[test]
fn resumed_scoring_gives_wrong_answer_no_value() {
    let environment = create_deterministic_environment();
    let (output, _) = race_with_harness(&environment, "", [create_answer("wrong\n1")]);
    let uninterrupted_result = output.get_check_result("own.toml", "time");
    let log = environment.read_file("out/events.jsonl");
    let metric_offset = log.find(r#"{"scored":{"id":"time""#).unwrap();
    environment.write_file("out/events.jsonl", &log[..metric_offset]);
    let output = environment.run_command("resume out").assert_exit_code(0);
    assert_eq!(
        output.get_check_result("own.toml", "time")["detail"],
        uninterrupted_result["detail"]
    );
    assert!(output.list_events("measured").is_empty());
}
