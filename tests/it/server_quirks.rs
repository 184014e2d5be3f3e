//! Nonstandard behaviour of models, chat templates and gateways, through the real binary.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

const ANSWER: &str = "answer.txt\n```\n42\n```";

fn create_environment() -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment.write_scenario(&format_answer_check());
    environment
}

fn assert_accepted(server: &MockServer, protocol: &str, track: &str) {
    let environment = create_environment();
    environment.write_file(CONFIG, server.build_config_for(protocol) + "retries = 1");
    let output = environment.run_race(&format!("--track {track}"));
    assert_eq!(
        output.get_track(track)["accepted"],
        true,
        "{protocol}: {}",
        output.stdout
    );
}

fn create_tool_call(name: &str, arguments: Value) -> MockResponse {
    MockResponse::from_text("").with_tool_call(name, arguments)
}

fn list_roles(request: &Value) -> Vec<&str> {
    let messages = request["messages"].as_array().unwrap();
    messages
        .iter()
        .map(|message| message["role"].as_str().unwrap())
        .collect()
}

#[test]
fn only_unquoted_closing_think_tag_ends_reasoning() {
    let environment = create_environment();
    for reply in [
        format!("draft.txt\n```\n41\n```\nNo, that's wrong.</think>{ANSWER}"),
        format!("{ANSWER}\nIt ignores `</think>` and \"a </think> tag\"."),
        format!("{ANSWER}\nstrip.py\n```python\n# Remove </think> tags.\n```"),
    ] {
        let (output, _) = race_with_harness(&environment, "", [MockResponse::from_text(&reply)]);
        assert_eq!(output.get_custom_track()["accepted"], true, "{reply}");
        assert_eq!(output.read_delivered_file("own.toml", "draft.txt"), None);
    }
}

#[test]
fn content_parts_are_split_into_reasoning_and_text() {
    let draft = json!([{"type": "text", "text": "answer.txt\n```\n41\n```\n"}]);
    let parts = json!([{"type": "text", "text": ANSWER}, {"type": "thinking", "thinking": draft}]);
    let chunk = json!({"choices": [{"delta": {"content": parts}}]});
    let response = MockResponse::from_bytes(format!("data: {chunk}\n\ndata: [DONE]\n\n"));
    assert_accepted(
        &MockServer::start_with_sequence([response]),
        "openai-chat",
        "raw",
    );
}

#[test]
fn system_prompt_moves_to_user_message_if_template_rejects_it() {
    for (status, message) in [
        (400, "System role not supported"),
        (500, "Conversation roles must alternate user/assistant/..."),
    ] {
        let server = MockServer::start_with_handler(move |request| match list_roles(request)[..] {
            ["user"] => create_answer("42"),
            _ => MockResponse::from_status(status, message),
        });
        assert_accepted(&server, "openai-chat", "harness");
        let requests = server.list_requests();
        let system_prompt = requests[0].json["messages"][0]["content"].as_str().unwrap();
        let user_message = get_last_message(&requests[1].json);
        assert!(user_message.starts_with(system_prompt) && user_message.contains(SPEC));
    }
}

#[test]
fn assistant_turn_separates_tool_result_from_user_message_if_required() {
    let server = MockServer::start_with_handler(|request| match list_roles(request)[..] {
        ["system", "user"] => create_shell_call("echo 42 > answer.txt"),
        [.., "tool"] => MockResponse::from_status(400, "Failed to call a function."),
        ["system", .., "tool", "assistant", "user"] => MockResponse::from_text("Done."),
        _ => MockResponse::from_status(400, "Unexpected role 'user' after role 'tool'"),
    });
    assert_accepted(&server, "openai-chat", "harness");
    assert_eq!(server.list_requests().len(), 4);
}

#[test]
fn template_without_tool_role_falls_back_to_code_blocks() {
    let server = MockServer::start_with_handler(|request| {
        if list_roles(request).contains(&"tool") {
            MockResponse::from_status(400, "Conversation roles must alternate user/assistant/...")
        } else if request.get("tools").is_some() {
            create_shell_call("ls")
        } else {
            create_answer("42")
        }
    });
    assert_accepted(&server, "openai-chat", "harness");
}

#[test]
fn unambiguous_arguments_are_repaired_before_rules_apply() {
    let environment = create_environment();
    environment.write_file("task/starter/answer.txt", "41");
    let arguments = json!({"path": "answer.txt", "content": "42"});
    for (tool, arguments) in [
        (
            "edit_file",
            json!({"file_path": "answer.txt", "old_string": "41", "new_string": "42"}),
        ),
        ("write_file", json!(arguments.to_string())),
        (
            "write_file",
            json!({"name": "write_file", "arguments": arguments.to_string()}),
        ),
        ("write_file", json!({"arguments": arguments})),
        (
            "write_file",
            json!({"path": "/answer.txt", "content": "42"}),
        ),
    ] {
        for (rules, expected) in [
            ("", json!(["finished", true, 1])),
            (
                "tools.forbid = ['write_file, edit_file: ^answer']",
                json!(["violation", false, 1]),
            ),
        ] {
            let responses = [
                create_tool_call(tool, arguments.clone()),
                MockResponse::from_text("Done."),
            ];
            let harness = format!("parts.tools = true\n{rules}");
            let (output, _) = race_with_harness(&environment, &harness, responses);
            assert_eq!(
                get_outcome(&output.get_custom_track()),
                expected,
                "{arguments}"
            );
        }
    }
}

#[test]
fn object_content_is_written_as_json_and_nested_absolute_path_is_refused() {
    let environment = create_environment();
    let calls = create_tool_call("write_file", json!({"path": "a.json", "content": {"n": 1}}))
        .with_tool_call("read_file", json!({"path": "/outside/a.json"}));
    let (output, requests) = race_with_harness(
        &environment,
        "parts.tools = true",
        [calls, MockResponse::from_text("Done.")],
    );
    assert_eq!(
        output.read_delivered_file("own.toml", "a.json").unwrap(),
        "{\n  \"n\": 1\n}\n"
    );
    assert!(get_last_message(&requests[1].json).contains("is not inside the project"));
}

/// A complete reply of each protocol with the text "Writing." and one `write_file` call.
fn list_unstreamed_replies() -> [(&'static str, Value); 5] {
    let (name, text) = ("write_file", "Writing.");
    let input = json!({"path": "answer.txt", "content": "42"});
    let function = json!({"name": name, "arguments": input.to_string()});
    let message = json!({"content": text, "tool_calls": [{"id": "1", "function": function}]});
    let chat = json!({
        "choices": [{"message": message, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": 7},
    });
    let responses = json!({
        "status": "completed",
        "error": null,
        "output": [
            {"type": "message", "content": [{"type": "output_text", "text": text}]},
            {"type": "function_call", "call_id": "1", "name": name, "arguments": input.to_string()},
        ],
        "usage": {"input_tokens": 7},
    });
    let anthropic = json!({
        "content": [
            {"type": "text", "text": text},
            {"type": "tool_use", "id": "1", "name": name, "input": input},
        ],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 7},
    });
    let parts = json!([{"text": text}, {"functionCall": {"name": name, "args": input}}]);
    let gemini = json!([{
        "candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 7},
    }]);
    let calls = json!([{"function": {"name": name, "arguments": input}}]);
    let ollama = json!({
        "message": {"content": text, "tool_calls": calls},
        "done": true,
        "prompt_eval_count": 7,
    });
    [
        ("openai-chat", chat),
        ("openai-responses", responses),
        ("anthropic", anthropic),
        ("gemini", gemini),
        ("ollama", ollama),
    ]
}

#[test]
fn unstreamed_json_reply_is_decoded_for_each_protocol() {
    let environment = create_environment();
    for (protocol, body) in list_unstreamed_replies() {
        for text in [body.to_string(), format!("{body:#}")] {
            let server = MockServer::start_with_sequence([
                MockResponse::from_bytes(text),
                MockResponse::from_text("Done.").with_usage(100, 1),
            ]);
            let output = environment
                .write_file(CONFIG, server.build_config_for(protocol))
                .run_race("--track agent");
            let track = output.get_track("agent");
            assert_eq!(track["accepted"], true, "{protocol}: {}", output.stdout);
            assert_eq!(track["usage"]["input"], 107, "{protocol}");
            assert_eq!(
                output.list_events("delta")[0]["text"],
                "Writing.",
                "{protocol}"
            );
        }
    }
}

#[test]
fn gzipped_stream_is_decoded() {
    let chunk = json!({"choices": [{"delta": {"content": ANSWER}}]});
    let mut gzip = Command::new("gzip")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    write!(
        gzip.stdin.take().unwrap(),
        "data: {chunk}\n\ndata: [DONE]\n\n"
    )
    .unwrap();
    let response = MockResponse::from_bytes(gzip.wait_with_output().unwrap().stdout)
        .with_header("content-encoding", "gzip")
        .with_chunk_size(7);
    assert_accepted(
        &MockServer::start_with_sequence([response]),
        "openai-chat",
        "raw",
    );
}

#[test]
fn html_page_is_named_and_retried_only_for_transient_status() {
    // Latin-1, with lines that look like events and words that name other errors.
    let page = b"<!DOCTYPE html><style>\n{ color: red }\ndata: 1\n\n</style>\n\
                 <TITLE>Hotel Wi-Fi</TITLE>caf\xe9 context length, insufficient_quota";
    let environment = create_environment();
    for (status, request_count) in [(200, 2), (502, 2), (403, 1), (404, 1), (511, 1)] {
        let server =
            MockServer::start_with_sequence([MockResponse::from_bytes(page).with_status(status)]);
        let output = environment
            .write_config(&server, "retries = 1")
            .run_race("--track raw")
            .assert_exit_code(1)
            .assert_output_contains("something other than the provider's API responded")
            .assert_output_contains("Hotel Wi-Fi")
            .assert_output_contains("network sign-in page");
        assert!(!output.stdout.contains("color: red"), "{}", output.stdout);
        assert_eq!(server.list_requests().len(), request_count, "{status}");
    }
}
