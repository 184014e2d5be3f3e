//! Tool calls that a model writes as text, and files in the reply of a model that uses tools.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::{Value, json};

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

const TOOLS: &str = "parts.tools = true";
const WRITE_CALL: &str =
    r#"{"name": "write_file", "arguments": {"path": "answer.txt", "content": "42"}}"#;

/// In each template, `$CALL` is a JSON call, `$ARGS` its arguments and `$CMD` its command.
const SYNTAXES: &[&str] = &[
    "$CALL",
    "I will run it.\n```json\n$CALL\n```",
    "$CALL\nThis appends a line.",
    "<think>Plan.</think>\nRunning.<tool_call>\n$CALL\n</tool_call>",
    "<tool_call>{'name': 'shell', 'arguments': {'cmd': '$CMD',}}",
    r#"{"tool_calls": [{"id": "1", "type": "function", "function": $CALL}]}"#,
    "<tool_call>\n<function=shell>\n<parameter=command>\n$CMD\n</parameter>\n\
     <parameter=timeout>\n90\n</parameter>\n</function>\n</tool_call>",
    "[TOOL_CALLS] [$CALL]",
    "[TOOL_CALLS]shell[ARGS]$ARGS",
    r#"<|python_tag|>{"name": "shell", "parameters": $ARGS}<|eom_id|>"#,
    "<function=shell>$ARGS</function>",
    "<|tool_call|>[$CALL]",
    "functools[$CALL]",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>shell\n```json\n$ARGS\n```\
     <｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>shell<｜tool▁sep｜>$ARGS<｜tool▁call▁end｜>",
    "<｜DSML｜function_calls><｜DSML｜invoke name=\"shell\">\
     <｜DSML｜parameter name=\"command\" string=\"true\">$CMD</｜DSML｜parameter></｜DSML｜invoke>",
    "<tool_call>shell\n<arg_key>command</arg_key>\n<arg_value>$CMD</arg_value>\n</tool_call>",
    "<|tool_call_begin|>functions.shell:0<|tool_call_argument_begin|>$ARGS<|tool_call_end|>",
    "<|tool_call>call:shell{command:<|\"|>$CMD<|\"|>}<tool_call|>",
    "[shell(command=\"$CMD\", timeout=90)]",
    "```tool_code\nshell(command='''$CMD''')\n```",
];

fn create_environment() -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment.write_scenario(&format_answer_check());
    environment
}

fn race_with_texts(environment: &TestEnvironment, harness: &str, texts: &[&str]) -> CommandOutput {
    let texts = texts.iter().chain(&["Done."]);
    let responses = Vec::from_iter(texts.map(|text| MockResponse::from_text(*text)));
    race_with_harness(environment, harness, responses).0
}

#[test]
fn call_in_each_model_family_syntax_runs_and_is_reported() {
    let replies = Vec::from_iter(SYNTAXES.iter().enumerate().map(|(index, template)| {
        template
            .replace("$CALL", r#"{"name": "shell", "arguments": $ARGS}"#)
            .replace("$ARGS", r#"{"command": "$CMD"}"#)
            .replace("$CMD", &format!("echo {index} >> log.txt"))
    }));
    let replies = Vec::from_iter(replies.iter().map(String::as_str));
    let output = race_with_texts(&create_environment(), TOOLS, &replies)
        .assert_output_contains("Parsed 1 tool call from the reply's text.")
        .assert_output_contains("Repaired the arguments of `shell`.");
    let expected = String::from_iter((0..SYNTAXES.len()).map(|index| format!("{index}\n")));
    assert_eq!(
        output.read_delivered_file("own.toml", "log.txt"),
        Some(expected)
    );
    assert_eq!(
        output.list_events("tool_started")[6]["arguments"],
        json!({"command": "echo 6 >> log.txt", "timeout": 90})
    );
}

#[test]
fn history_pairs_native_call_with_result_for_each_protocol() {
    let environment = create_environment();
    for (protocol, call_pointer, id_pointers) in [
        (
            "openai-chat",
            "/messages/2/tool_calls/0/function",
            Some(["/messages/2/tool_calls/0/id", "/messages/3/tool_call_id"]),
        ),
        (
            "ollama",
            "/messages/2/tool_calls/0/function",
            Some(["/messages/2/tool_calls/0/id", "/messages/3/tool_call_id"]),
        ),
        (
            "anthropic",
            "/messages/1/content/0",
            Some([
                "/messages/1/content/0/id",
                "/messages/2/content/0/tool_use_id",
            ]),
        ),
        ("openai-responses", "", None),
        ("gemini", "/contents/1/parts/0/functionCall", None),
    ] {
        let server = MockServer::start_with_sequence([
            MockResponse::from_text(format!("<tool_call>{WRITE_CALL}</tool_call>")),
            MockResponse::from_text("Done."),
        ]);
        let output = environment
            .write_file(CONFIG, server.build_config_for(protocol))
            .run_race("--track agent");
        assert_eq!(output.get_track("agent")["accepted"], true, "{protocol}");
        let request = server.list_requests().pop().unwrap();
        assert!(!request.body.contains("<tool_call>"), "{}", request.body);
        let get_member = |pointer| request.json.pointer(pointer).expect(&request.body);
        let call: &Value = match request.json["input"].as_array().map(Vec::as_slice) {
            Some([.., call, result]) => {
                assert_eq!(call["call_id"], result["call_id"].as_str().unwrap());
                call
            }
            _ => get_member(call_pointer),
        };
        assert_eq!(call["name"], "write_file", "{protocol}");
        assert!(call.to_string().contains("answer.txt"), "{call}");
        if let Some([call_id, result_id]) = id_pointers {
            assert_eq!(get_member(call_id), get_member(result_id), "{protocol}");
        }
    }
}

#[test]
fn forbid_applies_to_text_call() {
    let harness = format!("{TOOLS}\ntools.forbid = ['write_file: ^answer']");
    let output = race_with_texts(&create_environment(), &harness, &[WRITE_CALL]);
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["violation", false, 1])
    );
}

#[test]
fn quoted_or_unoffered_call_never_runs() {
    let environment = create_environment();
    for template in [
        "<think>\n<tool_call>CALL</tool_call>\n</think>\nNothing to do.",
        "README.md\n```markdown\nUsage:\n```json\nCALL\n```\n<tool_call>CALL</tool_call>\n```",
        "fixture.json\n```json\nCALL\n```",
        "The protocol has this shape:\n<tool_call>CALL</tool_call>\nThe server parses it.",
        "Finished. For example:\n```json\nCALL\n```",
        "The syntax is `<tool_call>CALL</tool_call>`",
        "> <tool_call>CALL</tool_call>",
        r#"<tool_call>{"name": "erase", "arguments": {}}</tool_call>"#,
    ] {
        let output = race_with_texts(
            &environment,
            TOOLS,
            &[&template.replace("CALL", WRITE_CALL)],
        );
        assert!(output.list_tool_results().is_empty(), "{template}");
        assert_eq!(output.get_custom_track()["accepted"], false, "{template}");
    }
}

#[test]
fn text_call_is_ignored_beside_native_call_or_when_truncated() {
    for (response, result_count) in [
        (
            MockResponse::from_text(WRITE_CALL).with_tool_call("list_files", "{}"),
            1,
        ),
        (
            MockResponse::from_text(WRITE_CALL).with_output_limit_reached(),
            0,
        ),
    ] {
        let responses = [response, MockResponse::from_text("Done.")];
        let (output, requests) = race_with_harness(&create_environment(), TOOLS, responses);
        assert_eq!(output.list_tool_results().len(), result_count);
        assert_eq!(output.read_delivered_file("own.toml", "answer.txt"), None);
        assert_eq!(requests.len(), 2);
    }
}

#[test]
fn malformed_text_call_is_reported_to_model() {
    let reply = format!(
        "<tool_call>{}</tool_call>",
        WRITE_CALL.replace("42", "4\"2")
    );
    let responses = [reply.as_str(), "Done."].map(MockResponse::from_text);
    let (_, requests) = race_with_harness(&create_environment(), TOOLS, responses);
    assert!(get_last_message(&requests[1].json).contains("not a JSON object"));
}

#[test]
fn fenced_call_never_overwrites_file() {
    let environment = create_environment();
    environment
        .write_file("task/spec.md", "Update settings.json.")
        .write_file("task/starter/settings.json", "{}\n");
    for (introduction, tool, epilogue, result_count) in [
        ("", "read_file", "", 1),
        ("Reading settings.json:", "read_file", "", 1),
        ("", "open_file", "", 0),
        ("settings.json", "read_file", "That reads it.", 0),
    ] {
        let call = json!({"name": tool, "arguments": {"path": "settings.json"}});
        let reply = format!("{introduction}\n```json\n{call:#}\n```\n{epilogue}");
        let reply = format!("answer.txt\n```\n42\n```\n{reply}");
        let output = race_with_texts(&environment, TOOLS, &[&reply]);
        assert_eq!(output.list_tool_results().len(), result_count, "{reply}");
        assert_eq!(output.get_custom_track()["accepted"], true, "{reply}");
        let settings = output.read_delivered_file("own.toml", "settings.json");
        assert_eq!(settings.unwrap(), "{}\n", "{reply}");
    }
}

#[test]
fn final_reply_after_call_writes_only_labelled_whole_files() {
    let original = "import os\n\ndef f():\n    return 1\n\ndef g():\n    return 2\n";
    let updated = original.replace('1', "3");
    let environment = create_environment();
    environment.write_file("task/starter/a.py", original);
    for (label, content, expected) in [
        ("a.py", updated.as_str(), updated.as_str()),
        ("This is the code that I considered:", &updated, original),
        ("a.py", "def f():\n    return 3\n", original),
        ("a.py", &updated.replace("return 2", "..."), original),
        ("a.py", &updated.replace("import os\n", ""), original),
    ] {
        let reply = format!("answer.txt\n```\n42\n```\n{label}\n```python\n{content}```");
        let responses = [create_shell_call("ls"), MockResponse::from_text(&reply)];
        let (output, _) = race_with_harness(&environment, TOOLS, responses);
        assert_eq!(output.get_custom_track()["accepted"], true, "{reply}");
        let delivered = output.read_delivered_file("own.toml", "a.py");
        assert_eq!(delivered.unwrap(), expected, "{reply}");
    }
}
