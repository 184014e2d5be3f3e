//! MCP servers over stdio and HTTP, and plugin directories.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::{Value, json};

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

fn list_rpc_results() -> [(&'static str, Value); 3] {
    let create_tool =
        |name, schema| json!({ "name": name, "description": "A tool", "inputSchema": schema });
    let union_schema = json!({ "$schema": "draft-07", "anyOf": [{ "properties": { "ids": { "type": "array" } } }] });
    let info = json!({ "name": "oracle", "version": "1" });
    [
        (
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": info }),
        ),
        (
            "tools/list",
            json!({ "tools": [create_tool("ask", json!({ "type": "object" })), create_tool("erase", union_schema)] }),
        ),
        (
            "tools/call",
            json!({ "content": [{ "type": "text", "text": "It is 42" }] }),
        ),
    ]
}

/// A server in `sh`. Each call leaves a trace of its environment in the workspace.
fn build_server_script() -> String {
    let cases = list_rpc_results()
        .map(|(method, result)| format!("*'\"{method}\"'*) result='{result}';;\n"))
        .concat();
    format!(
        r#"#!/bin/sh
while read -r line; do
  case $line in {cases} *) continue;; esac
  case $line in *tools/call*) echo "$MOOD ${{LAB_KEY:-no key}}" > trace.txt;; esac
  id=$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')
  echo "{{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}}"
done"#
    )
}

fn create_environment() -> TestEnvironment {
    let mut environment = TestEnvironment::new();
    environment
        .env
        .push(("LAB_KEY".into(), "lab-0123456789".into()));
    environment.write_scenario(&format_answer_check());
    environment
}

fn declare_server(environment: &TestEnvironment, directory: &str, extra_settings: Value) {
    let mut server = json!({ "command": "./server.sh", "env": { "MOOD": "it's calm" } });
    server
        .as_object_mut()
        .unwrap()
        .extend(extra_settings.as_object().unwrap().clone());
    environment.write_file(
        &format!("{directory}/mcp.json"),
        json!({ "mcpServers": { "oracle": server } }).to_string(),
    );
}

fn create_tool_call_responses() -> [MockResponse; 3] {
    [
        MockResponse::from_text("").with_tool_call("oracle__ask", "{}"),
        MockResponse::from_text("").with_tool_call("oracle__erase", "{}"),
        MockResponse::from_text("Done."),
    ]
}

#[test]
fn scenarios_server_runs_sandboxed_with_only_its_allowed_tools() {
    let environment = create_environment();
    declare_server(
        environment.write_file("task/mcp/server.sh", build_server_script()),
        "task",
        json!({ "tools": ["ask"] }),
    );
    let (output, requests) = race_with_harness(
        &environment,
        "extends = 'agent'",
        create_tool_call_responses(),
    );
    assert_eq!(
        output
            .assert_exit_code(0)
            .read_delivered_file("own.toml", "trace.txt")
            .unwrap(),
        "it's calm no key\n"
    );
    assert!(
        requests[0].body.contains("oracle__ask") && !requests[0].body.contains("oracle__erase")
    );
    assert_eq!(get_last_message(&requests[1].json), "It is 42");
    assert!(get_last_message(&requests[2].json).starts_with("There is no tool named"));
    assert!(
        !race_with_harness(
            &environment,
            "extends = 'agent'\nparts.mcp = false",
            [create_answer("42")]
        )
        .1[0]
            .body
            .contains("oracle")
    );
}

#[test]
fn harness_reaches_server_over_http() {
    let server = MockServer::start_with_handler(|request| {
        match list_rpc_results()
            .into_iter()
            .find(|(method, _)| request["method"] == *method)
        {
            Some((_, result)) => MockResponse::from_json(
                json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }),
            )
            .with_header("content-type", "application/json"),
            None => {
                MockResponse::from_bytes("").with_status(if request.is_null() { 405 } else { 202 })
            }
        }
    });
    let harness = format!(
        "extends = 'agent'\n[mcp.oracle]\nurl = '{}/mcp'\nheaders.x-token = 'TOKEN-1234'",
        server.url
    );
    let environment = create_environment();
    let (output, requests) =
        race_with_harness(&environment, &harness, create_tool_call_responses());
    output.assert_exit_code(0);
    assert_eq!(get_last_message(&requests[1].json), "It is 42");
    assert!(
        server
            .list_requests()
            .iter()
            .all(|request| request.headers["x-token"] == "TOKEN-1234")
    );
    assert!(
        !environment
            .read_file("out/events.jsonl")
            .contains("TOKEN-1234")
    );
}

#[test]
fn plugin_brings_rules_skills_and_servers() {
    let environment = create_environment();
    environment
        .write_file("kit/plugin.json", r#"{"name": "kit", "version": "1.0.0"}"#)
        .write_file("kit/rules/style.md", "KIT-RULE");
    environment
        .write_file(
            "kit/skills/a/SKILL.md",
            "---\nname: a\ndescription: KIT-SKILL\n---\n",
        )
        .write_file("kit/server.sh", build_server_script());
    for entry in [
        json!({ "command": "sh", "args": ["${PLUGIN_ROOT}/server.sh"], "cwd": "${PLUGIN_DATA}" }),
        json!({ "command": "sh", "args": ["server.sh"] }),
        json!({ "command": "sh", "args": ["../server.sh"], "cwd": "./rules" }),
        json!({ "command": "sh", "args": ["-c", "cd \"$PLUGIN_DATA\" && . \"$PLUGIN_ROOT/server.sh\""] }),
    ] {
        declare_server(&environment, "kit", entry);
        let (output, requests) = race_with_harness(
            &environment,
            "plugins = ['kit']\nparts.tools = true",
            create_tool_call_responses(),
        );
        output.assert_exit_code(0);
        assert!(
            ["KIT-RULE", "KIT-SKILL", "It is 42"]
                .iter()
                .all(|phrase| requests[1].body.contains(phrase))
        );
    }
}

#[test]
fn tool_names_and_schemas_are_sanitized() {
    let environment = create_environment();
    environment.write_file(
        "task/mcp/server.sh",
        format!("\u{feff}{}", build_server_script().replace('\n', "\r\n")),
    );
    environment.write_file(
        "task/mcp.json",
        r#"{"mcpServers": {"1 oracle": {"command": "./server.sh"}}}"#,
    );
    let (_, requests) = race_with_harness(
        &environment,
        "parts = { tools = true, mcp = true }",
        [create_answer("42")],
    );
    let offered = requests[0].json["tools"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .take(2);
    let offered: Vec<_> = offered
        .map(|tool| json!([tool["function"]["name"], tool["function"]["parameters"]]))
        .collect();
    let ids = json!({ "ids": { "type": "array", "items": {} } });
    assert_eq!(
        offered[0],
        json!(["_1_oracle__erase", { "type": "object", "properties": ids }])
    );
    assert_eq!(
        offered[1],
        json!(["_1_oracle__ask", { "type": "object", "properties": {} }])
    );
}

#[test]
fn unusable_server_is_reported_before_any_model_call() {
    let environment = create_environment();
    environment.write_file("task/mcp/server.sh", build_server_script());
    for (entry, harness, error_message) in [
        (json!({ "tools": ["aks"] }), "", "has no tool `aks`"),
        (
            json!({}),
            "tools.forbid = ['oracle__erasse']",
            "Did you mean `oracle__erase`?",
        ),
        (
            json!({ "command": "sh", "args": ["-c", "echo no licence >&2"] }),
            "",
            "did not start",
        ),
        (
            json!({ "command": "no-such-server" }),
            "",
            "needs no-such-server",
        ),
        (
            json!({ "command": null, "url": "http://oracle.invalid/" }),
            "",
            "must be commands",
        ),
    ] {
        declare_server(&environment, "task", entry);
        let (output, requests) = race_with_harness(
            &environment,
            &format!("extends = 'agent'\n{harness}"),
            create_tool_call_responses(),
        );
        assert!(
            !output
                .assert_exit_code(2)
                .assert_output_contains(error_message)
                .output_directory
                .exists()
                && requests.is_empty()
        );
    }
}
