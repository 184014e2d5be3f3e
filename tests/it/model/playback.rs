//! Scripted and recorded replies.

use twintrack::events::FinishReason;
use twintrack::events::{EventRecord, FORMAT, HarnessInfo, Part, ReplySource, RunInfo, TrackInfo};

use super::*;
use crate::mock_server::MockResponse;

const SCRIPT: &str = r#"
note = "A lesson"
price = { input = 0, output = 1000 }
tokens_per_second = 1

[[reply]]
track = "raw"
text = "for raw"

[[reply]]
when = ["brief", "fix it"]
unless = ["not now"]
text = "fixing"

[[reply]]
reasoning = "Hm.."
calls = [{ name = "write_file", arguments = { content = "{{file:assets/harnesses/raw.toml}}", path = "a.toml" } }]

[[reply]]
track = "harness"
repeat = true
text = "done"

[[reply]]
judge = true
text = "yes"
"#;

#[tokio::test]
async fn script_selects_first_unused_matching_reply() {
    let model = Model::from_script("scripted/a", "a.toml", SCRIPT.as_bytes())
        .unwrap()
        .without_pacing();
    assert_eq!(
        (model.get_source(), model.get_source_note()),
        (ReplySource::Scripted, Some("A lesson".to_owned()))
    );

    let mut conversation = TestConversation::new(&model.clone_for_track("harness", "harness"));
    let file = twintrack::assets::get_text("harnesses/raw.toml");
    assert_eq!(
        conversation.run_turn().await.calls[0].arguments,
        Ok(json!({"path": "a.toml", "content": file}))
    );
    assert_eq!(
        conversation.collect_deltas(Channel::Code),
        format!("a.toml\n{file}")
    );
    for (phrase, expected) in [
        ("fix it, but not now", "done"),
        ("fix it", "fixing"),
        ("fix it", "done"),
    ] {
        conversation.append_user_message(phrase);
        assert_eq!(conversation.run_turn().await.text, expected);
    }
    assert_eq!(conversation.list_call_costs()[0].1, Some(0.001));
    conversation.role = CallRole::FinalJudge;
    assert_eq!(
        [
            conversation.run_turn().await.text,
            conversation.run_turn().await.text
        ],
        ["yes", "yes"]
    );

    let mut raw = TestConversation::new(&model.clone_for_track("raw", "raw"));
    assert_eq!(raw.run_turn().await.text, "for raw");
    assert_eq!(raw.run_turn().await.calls.len(), 1);
    assert!(
        raw.expect_fatal_error()
            .await
            .contains("no reply left for the `raw` track")
    );
}

#[test]
fn script_that_names_missing_file_does_not_load() {
    let error = Model::from_script(
        "scripted/a",
        "a.toml",
        b"[[reply]]\ntext = '{{file:assets/no.md}}'",
    )
    .unwrap_err();
    assert_eq!(
        error.to_string(),
        "a.toml: reply 1: `assets/no.md` is not a bundled text file"
    );
}

/// The log of a run in which `harness` has these events and `fenced` never calls a tool.
fn build_log(events: Vec<Event>) -> Vec<u8> {
    let create_planned_event = |name: &str| {
        let harness = HarnessInfo {
            name: name.to_owned(),
            parts: [Part::Tools].into(),
            ..HarnessInfo::default()
        };
        Event::TrackPlanned(Box::new(TrackInfo {
            harness,
            ..TrackInfo::default()
        }))
    };
    let started = Event::RunStarted(Box::new(RunInfo {
        format: FORMAT,
        ..RunInfo::default()
    }));
    let records = [
        (None, started),
        (Some(0), create_planned_event("harness")),
        (Some(1), create_planned_event("fenced")),
    ]
    .into_iter();
    let records = records
        .chain(events.into_iter().map(|event| (Some(0), event)))
        .zip(0..);
    let lines = records.map(|((track, event), elapsed_ms)| {
        format!(
            "{}\n",
            json!(EventRecord {
                elapsed_ms,
                track_index: track,
                event
            })
        )
    });
    lines.collect::<String>().into_bytes()
}

#[tokio::test]
async fn recording_reproduces_live_reply() {
    let file = json!({"path": "a.py", "content": "print()\n"});
    let response = MockResponse::from_text("Here.")
        .with_reasoning("Hm.")
        .with_tool_call("write_file", &file);
    let server = MockServer::start_with_sequence([
        MockResponse::from_text("Half").without_closing_events(),
        response,
    ]);
    let mut live = TestConversation::new(&create_model(&server, "openai-chat", "local = true"));
    let original = live.run_turn().await;
    let mut events = live.filter_events(Some);
    events.push(Event::ToolStarted {
        id: original.calls[0].id.clone(),
        name: "write_file".into(),
        arguments: file,
    });

    let model =
        Model::from_recording("recorded/a", "One of 12 trials\n", &build_log(events)).unwrap();
    assert_eq!(
        (model.get_source(), model.get_source_note()),
        (ReplySource::Recorded, Some("One of 12 trials".to_owned()))
    );
    for _trial in 0..2 {
        let mut conversation = TestConversation::new(&model.clone_for_track("harness", "harness"));
        let reply = conversation.run_turn().await;
        assert_eq!(
            (&reply.text, &reply.calls),
            (&original.text, &original.calls)
        );
        assert_eq!(
            (
                conversation.collect_deltas(Channel::Reasoning),
                conversation.collect_deltas(Channel::Code)
            ),
            ("Hm.".into(), "a.py\nprint()\n".into())
        );
        assert_eq!(
            conversation.list_call_costs(),
            [(original.usage, Some(0.0), false)]
        );
        assert!(
            conversation
                .expect_fatal_error()
                .await
                .contains("diverged from the recording")
        );
    }
    assert_eq!(
        TestConversation::new(&model.clone_for_track("fenced", "fenced"))
            .request_reply()
            .await,
        Err(ModelError::ToolsUnsupported)
    );
    assert!(
        TestConversation::new(&model.clone_for_track("other", "other"))
            .expect_fatal_error()
            .await
            .contains("only fenced, harness")
    );
}

#[tokio::test]
async fn recorded_reply_that_was_truncated_is_truncated_again() {
    let server = MockServer::start_with_sequence([
        MockResponse::from_text("On and").with_output_limit_reached()
    ]);
    let mut live = TestConversation::new(&create_model(&server, "openai-chat", ""));
    live.run_turn().await;
    let model =
        Model::from_recording("recorded/a", "", &build_log(live.filter_events(Some))).unwrap();
    let mut conversation = TestConversation::new(&model.clone_for_track("harness", "harness"));
    conversation.tools.clear();
    assert_eq!(conversation.run_turn().await.finish, FinishReason::Length);
}
