//! Many races: jobs, the total cost limit, ablation, shards, resuming, and what CI asks for.

use std::time::Duration;

use serde_json::{Value, json};

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

/// The first reply is wrong and any later one is correct, so `raw` always loses.
fn start_correctable_server() -> MockServer {
    MockServer::start_with_handler(|request| {
        create_answer(if count_replies(request) == 0 {
            "41"
        } else {
            "42"
        })
        .with_delay(Duration::from_millis(10))
    })
}

fn create_environment(server: &MockServer) -> TestEnvironment {
    let environment = TestEnvironment::with_server(server);
    environment.write_scenario(&format_answer_check());
    environment
}

fn list_totals(output: &CommandOutput) -> Vec<String> {
    let format_totals = |track: &Value| {
        json!([
            track["trial"],
            track["name"],
            get_outcome(track),
            track["usage"],
            track["cost_usd"]
        ])
        .to_string()
    };
    let mut totals: Vec<_> = output.list_tracks().iter().map(format_totals).collect();
    totals.sort();
    totals
}

#[test]
fn trials_start_clean_in_alternating_order_and_reach_verdict() {
    let server = start_correctable_server();
    let output = create_environment(&server)
        .run_race("--trials 8 --jobs 1")
        .assert_exit_code(0)
        .assert_output_contains("[16 of 16");
    let order: Vec<_> = output
        .list_events("track_started")
        .iter()
        .map(|event| event["track"].clone())
        .collect();
    assert_eq!(order[..8], [0, 1, 3, 2, 4, 5, 7, 6]);
    assert!(
        server
            .list_requests()
            .iter()
            .all(|request| count_replies(&request.json) > 0 || !request.body.contains("41"))
    );
    let comparison = &output.read_report()["comparisons"][0];
    assert_eq!(
        (
            &comparison["baseline"],
            &comparison["difference"],
            &comparison["verdict"]
        ),
        (&json!("raw"), &json!(1.0), &json!("better"))
    );
    assert!(output.list_tracks().iter().all(|track| {
        output
            .output_directory
            .join(track["workspace"].as_str().unwrap())
            .join("answer.txt")
            .exists()
    }));
}

#[test]
fn jobs_bound_concurrent_races() {
    let server = start_correctable_server();
    let environment = create_environment(&server);
    environment
        .run_race("--track raw --trials 7 --jobs 3")
        .assert_exit_code(0);
    let log = environment.read_file("out/events.jsonl");
    let running_counts = log.lines().scan(0, |count, line| {
        *count += i32::from(line.contains("\"track_started\""))
            - i32::from(line.contains("\"track_finished\""));
        Some(*count)
    });
    assert_eq!(running_counts.max(), Some(3));
}

#[test]
fn total_cost_limit_holds_with_many_jobs_and_can_be_raised_on_resume() {
    // One cent a call, none of which shows in the stream.
    let server = MockServer::start_with_sequence([create_answer("42")
        .with_usage(100, 1980)
        .with_delay(Duration::from_millis(100))]);
    let environment = create_environment(&server);
    let output = environment
        .run_race("--trials 10 --jobs 10 --max-total-cost 0.075")
        .assert_exit_code(0)
        .assert_output_contains("stops at $0.075");
    let output = output.assert_output_contains("higher --max-total-cost");
    assert_eq!(
        (
            server.list_requests().len(),
            to_micro_dollars(&output.read_report()["total"])
        ),
        (7, 70_000)
    );
    assert!(
        output
            .list_tracks()
            .iter()
            .all(|track| track["accepted"] == true
                || track["accepted"].is_null() && track["stop"] == "budget")
    );
    environment.run_command("resume out").assert_exit_code(0);
    assert_eq!(server.list_requests().len(), 7);
    let output = environment
        .run_command("resume out --max-total-cost 1")
        .assert_exit_code(0);
    assert!(
        server.list_requests().len() == 20
            && output
                .list_tracks()
                .iter()
                .all(|track| track["accepted"] == true)
    );
}

#[test]
fn ablation_races_harness_against_itself_without_each_part() {
    let server = start_correctable_server();
    let output = create_environment(&server)
        .run_race("--track harness --ablate")
        .assert_exit_code(0);
    let rows = output.read_report()["rows"].as_array().unwrap().clone();
    let without: Vec<_> = rows[1..]
        .iter()
        .map(|row| row["ablation"]["without"].as_str().unwrap())
        .collect();
    assert_eq!(
        without.join(" "),
        "rules skills rubric tools gate findings memory keep_best plateau ask"
    );
    assert_eq!(
        Vec::from_iter(
            rows.iter()
                .filter(|row| row["accepted"] == 0)
                .map(|row| &row["name"])
        ),
        ["harness-without-gate"]
    );
}

#[test]
fn shards_merge_into_whole_run_and_duplicates_are_ignored() {
    let server = start_correctable_server();
    let environment = create_environment(&server);
    let expected_totals = list_totals(&environment.run_race("--trials 3").assert_exit_code(0));
    for number in [1, 2] {
        environment
            .run_command(&format!(
                "run task --model lab/coder --trials 3 --shard {number}/2 --out s{number}"
            ))
            .assert_exit_code(0);
    }
    assert_eq!(
        list_totals(
            &environment
                .run_command("report s1 s2 s1 --out merged")
                .assert_exit_code(0)
                .with_output_directory("merged")
        ),
        expected_totals
    );
    environment
        .run_command("report s1 s2 --out s1")
        .assert_exit_code(2)
        .assert_output_contains("never overwritten");
}

#[test]
fn requirements_fail_command_whichever_track_is_baseline() {
    let server = start_correctable_server();
    let environment = create_environment(&server);
    let output = environment
        .run_race("--track harness --track raw --trials 8 --require-not-worse raw")
        .assert_exit_code(1);
    assert_eq!(output.read_report()["comparisons"][0]["difference"], -1.0);
    environment
        .run_command("report out --require-accepted harness")
        .assert_exit_code(0);
    environment
        .run_command("report out --require-accepted raw")
        .assert_exit_code(1);
    environment
        .run_command("resume out --require-accepted raw")
        .assert_exit_code(1);
}

#[test]
fn model_diagnoses_each_trial_and_is_charged_separately() {
    let server = MockServer::start_with_handler(|request| {
        if request["model"] == "reader" {
            MockResponse::from_text("It guessed.")
        } else {
            create_answer("41")
        }
    });
    let output = create_environment(&server)
        .run_race("--track raw --diagnose lab/reader")
        .assert_exit_code(0);
    assert!(
        output.get_track("raw")["readings"]
            .to_string()
            .contains("It guessed.")
    );
    assert!(
        server.list_requests()[1]
            .body
            .contains("expected 42, got 41")
    );
    assert_eq!(to_micro_dollars(&output.get_track("raw")), 150);
}

#[test]
fn run_killed_at_random_points_resumes_to_same_totals() {
    let server = start_correctable_server();
    let environment = create_environment(&server);
    let expected_totals = list_totals(
        &environment
            .run_race("--trials 3 --jobs 2")
            .assert_exit_code(0),
    );
    let log = || {
        std::fs::read_to_string(environment.resolve_path("out/events.jsonl")).unwrap_or_default()
    };
    let (length, mut seed) = (log().lines().count(), 7_usize);
    for _ in 0..6 {
        seed = (seed * 1103 + 12_345) % 65_521;
        let mut child = environment.start_race("--trials 3 --jobs 2");
        wait_until(|| log().lines().count() > seed % length || child.try_wait().unwrap().is_some());
        child.kill().unwrap();
        let killed = environment.wait_for_output(child);
        let stopped: Vec<_> = killed
            .list_events("stopped")
            .iter()
            .map(|event| event["track"].clone())
            .collect();
        environment.write_file("out/events.jsonl", log() + "{\"at\":1,\"eve");
        let resumed = environment.run_command("resume out").assert_exit_code(0);
        assert_eq!(list_totals(&resumed), expected_totals, "seed {seed}");
        let restarts = resumed
            .list_events("track_started")
            .into_iter()
            .filter(|event| stopped.contains(&event["track"]));
        assert_eq!(restarts.count(), stopped.len(), "seed {seed}");
    }
}

#[test]
fn resume_redoes_only_failed_track_and_then_has_nothing_to_do() {
    let server = MockServer::start_with_sequence([
        create_answer("42"),
        MockResponse::from_status(400, "no"),
        create_answer("42"),
    ]);
    let environment = create_environment(&server);
    environment
        .run_command("run task --model lab/coder --track raw --trials 2 --jobs 1 --out task/kept")
        .assert_exit_code(1);
    environment
        .write_file("task/spec.md", "Another task.")
        .run_command("resume task/kept")
        .assert_exit_code(2)
        .assert_output_contains("has changed");
    environment
        .write_file("task/spec.md", SPEC)
        .write_file("task/notes.md", "No part of it.");
    let child = environment
        .build_command("resume kept")
        .current_dir(environment.resolve_path("task"))
        .spawn()
        .unwrap();
    environment.wait_for_output(child).assert_exit_code(0);
    let log = environment
        .write_file(CONFIG, "")
        .read_file("task/kept/events.jsonl");
    environment
        .run_command("resume task/kept")
        .assert_exit_code(0)
        .assert_output_contains("nothing to resume")
        .assert_output_contains("2 of 2 accepted");
    assert_eq!(
        (
            server.list_requests().len(),
            environment.read_file("task/kept/events.jsonl")
        ),
        (3, log)
    );
}

#[test]
fn run_in_progress_cannot_be_resumed() {
    let server =
        MockServer::start_with_sequence([MockResponse::from_text("Thinking").with_stall()]);
    let environment = create_environment(&server);
    let mut child = environment.start_race("--track raw");
    wait_until(|| server.list_requests().len() == 1);
    let refused = environment.run_command("resume out");
    child.kill().unwrap();
    environment.wait_for_output(child);
    refused
        .assert_exit_code(2)
        .assert_output_contains("still writing");
}

#[test]
fn export_writes_files_and_sends_spans_to_collector() {
    let server = start_correctable_server();
    let collector = MockServer::start_with_sequence([
        MockResponse::from_json(json!({})),
        MockResponse::from_status(500, "down"),
    ]);
    let environment = create_environment(&server);
    environment.run_race("").assert_exit_code(0);
    for format in ["atif", "otlp", "junit", "csv"] {
        let output = environment
            .run_command(&format!("export out --format {format} --out {format}"))
            .assert_exit_code(0);
        assert!(
            environment
                .read_file(output.stdout.lines().next().unwrap())
                .contains("raw")
        );
    }
    let send = format!("export out --format otlp --collector {}/", collector.url);
    environment.run_command(&send).assert_exit_code(0);
    let sent = &collector.list_requests()[0];
    assert!(
        sent.path == "/v1/traces"
            && sent.json["resourceSpans"][0]["scopeSpans"][0]["spans"][0].is_object()
    );
    environment
        .run_command(&send)
        .assert_exit_code(2)
        .assert_output_contains("did not accept the spans");
}
