//! The event log: blobs, conversations, and logs of other releases.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::{Value, json};
use twintrack::events::{Content, Event, EventRecord, Image, Message, Vote, log};

use crate::mock_server::{MockResponse, MockServer};
use crate::run_builder::{PNG, RunBuilder, create_run_info, create_track_info};
use crate::support::*;

fn race_with_large_file(environment: &TestEnvironment) -> CommandOutput {
    let answers = [
        create_shell_call("yes abcdefg | head -c 2000000 > large.txt"),
        MockResponse::from_text("Done."),
    ];
    race_with_harness(
        environment.write_scenario(&format_answer_check()),
        "extends = 'harness'",
        answers,
    )
    .0
    .assert_exit_code(0)
}

#[test]
fn large_file_is_stored_once_across_checkpoints() {
    let environment = TestEnvironment::new();
    let output = race_with_large_file(&environment);
    assert_eq!(
        (
            output.list_events("checkpoint").len(),
            environment
                .resolve_path("out/blobs")
                .read_dir()
                .unwrap()
                .count()
        ),
        (4, 1)
    );
    assert!(environment.read_file("out/events.jsonl").len() < 100_000);
    let run = log::load_run(&output.output_directory).unwrap();
    assert_eq!(
        run.tracks[0].get_changes()[0]
            .after
            .as_ref()
            .unwrap()
            .bytes
            .len(),
        2_000_000
    );
}

#[test]
fn log_without_its_blobs_still_reports_and_says_what_is_missing() {
    let environment = TestEnvironment::new();
    let original = race_with_large_file(&environment).get_custom_track();
    let blob = environment
        .resolve_path("out/blobs")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    std::fs::write(&blob, "damaged").unwrap();
    for _ in ["damaged", "missing"] {
        let output = environment.run_command("report out").assert_exit_code(0);
        assert_eq!(
            (
                get_outcome(&output.get_custom_track()),
                &output.get_custom_track()["checks"]
            ),
            (get_outcome(&original), &original["checks"])
        );
        assert!(
            environment
                .read_file("out/report.md")
                .contains("blobs/ are missing or damaged")
        );
        environment
            .run_command("replay out --speed 100000")
            .assert_exit_code(0);
        let _ = std::fs::remove_file(&blob);
    }
}

#[test]
fn log_from_newer_release_is_never_called_damaged() {
    let environment = TestEnvironment::new();
    race_with_harness(
        environment.write_scenario(&format_answer_check()),
        "",
        [create_answer("42")],
    );
    let original = environment.read_file("out/events.jsonl");
    for newer in [
        original.replacen("\"format\":2", "\"format\":3", 1),
        original.clone() + "{\"at\":1,\"event\":{\"run_resumed\":{\"format\":3}}}\n",
        original.clone() + "{\"at\":1,\"event\":{\"teleported\":{}}}\n",
        original.replace("\"role\":\"worker\"", "\"role\":\"navigator\""),
    ] {
        let output = environment
            .write_file("out/events.jsonl", newer)
            .run_command("report out")
            .assert_exit_code(2)
            .assert_output_contains("newer release");
        assert!(!output.stderr.contains("damaged"));
    }
}

#[test]
fn conversation_is_rebuilt_from_log_with_native_items_and_each_call_names_its_model() {
    let environment = TestEnvironment::new();
    let answers = [
        create_shell_call("echo 41 | tee answer.txt"),
        MockResponse::from_text("Done."),
        create_shell_call("echo 42 > answer.txt"),
        MockResponse::from_text("Fixed."),
    ];
    let (output, requests) = race_with_harness(
        environment.write_scenario(&format_answer_check()),
        "extends = 'harness'",
        answers,
    );
    let conversation = log::load_run(&output.output_directory)
        .unwrap()
        .tracks
        .remove(0)
        .conversation;
    let mut rebuilt = vec![json!({ "role": "system", "content": conversation.system })];
    for message in &conversation.messages[..conversation.messages.len() - 1] {
        rebuilt.push(match message {
            Message::User(blocks) => json!({ "role": "user", "content": Content::join_text(blocks) }),
            Message::Assistant(reply) => reply.native_items[0].clone(),
            Message::ToolResults(results) => {
                json!({ "role": "tool", "tool_call_id": results[0].id, "content": results[0].content })
            }
        });
    }
    assert_eq!(Value::from(rebuilt), requests[3].json["messages"]);
    assert!(
        output
            .list_events("call_started")
            .iter()
            .all(|call| call["role"] == "worker" && call["model"] == "lab/coder")
    );
}

#[test]
fn user_messages_images_and_votes_survive_log() {
    let blocks = vec![
        Content::Text("What is this?".into()),
        Content::Image(Image::from_base64(PNG).unwrap()),
    ];
    let vote = Vote {
        iteration: 1,
        candidates: vec![0, 1],
        winners: vec![1],
        is_blind: true,
    };
    let mut sample = RunBuilder::new(create_run_info("chat", &["Chat"]));
    sample
        .start_track(create_track_info("Chat", "raw", 1))
        .emit_after(0, Event::UserMessage(blocks.clone()));
    sample.records.push(EventRecord {
        elapsed_ms: 0,
        track_index: None,
        event: Event::Voted(vote.clone()),
    });
    let directory = tempfile::tempdir().unwrap();
    let mut writer = log::LogWriter::create_log(directory.path()).unwrap();
    for entry in &mut sample.records {
        writer.append_record(entry).unwrap();
    }
    let run = log::load_run(directory.path()).unwrap();
    assert_eq!(
        (run.tracks[0].conversation.messages.last(), run.votes),
        (Some(&Message::User(blocks)), vec![vote])
    );
    assert_eq!(
        directory.path().join("blobs").read_dir().unwrap().count(),
        1
    );
}

#[test]
fn interrupted_format_1_run_resumes_and_opens_again() {
    let server = MockServer::start_with_sequence([create_file_reply(
        "slug.py",
        "def slugify(title):\n    return title",
    )]);
    let environment = TestEnvironment::with_server(&server);
    let lines = include_str!("../runs/format-1/events.jsonl").split_inclusive('\n');
    environment.write_file(
        "out/events.jsonl",
        lines
            .take_while(|line| !line.contains("\"stopped\""))
            .collect::<String>(),
    );
    let resumed = environment
        .run_command("resume out")
        .assert_exit_code(0)
        .list_tracks();
    assert!(resumed.len() == 2 && resumed.iter().all(|track| track["accepted"] == false));
    assert_eq!(
        environment
            .run_command("report out")
            .assert_exit_code(0)
            .list_tracks(),
        resumed
    );
}
