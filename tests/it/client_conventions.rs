//! Conventions of other coding clients: imports in rule files and `mcp.json` dialects.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use crate::support::*;

/// An MCP server whose one tool has its `LEVEL` variable and its arguments as the description.
const SERVER_SCRIPT: &str = r#"#!/bin/sh
test -d "$2" || exit 1
while read -r line; do
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},'
      result=$result'"serverInfo":{"name":"a","version":"1"}}';;
    *tools/list*) result='{"tools":[{"name":"ask","inputSchema":{"type":"object"},'
      result=$result'"description":"'"$LEVEL $RETRIES $1"'"}]}';;
    *) continue;;
  esac
  id=$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done"#;

fn create_environment() -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment.write_scenario(&format_answer_check());
    environment
}

#[test]
fn rule_imports_expand_inside_directory_and_within_limits() {
    let environment = create_environment();
    let task_rules = "See @docs/style.md, not `@docs/span.md`.\n```\n@docs/span.md\n```\n\
                      @holdout/key.md @solution/key.md @../outside.md @docs/large.md @docs/1.md";
    for (path, content) in [
        ("task/AGENTS.md", task_rules),
        ("task/docs/style.md", "included-1 @nested.md"),
        ("task/docs/nested.md", "included-2 @style.md @../AGENTS.md"),
        ("task/docs/span.md", "excluded"),
        ("task/docs/large.md", &"excluded ".repeat(8000)),
        ("task/docs/6.md", "excluded"),
        ("task/holdout/key.md", "excluded"),
        ("task/solution/key.md", "excluded"),
        ("outside.md", "excluded"),
        ("task/starter/app/CLAUDE.md", "@../guide.md"),
        ("task/starter/guide.md", "included-3"),
        ("team/rules.md", "@more.md @../outside.md @link.md @.env"),
        ("team/more.md", "included-4"),
        ("team/.env", "excluded"),
        ("kit/plugin.json", r#"{"name": "kit"}"#),
        ("kit/AGENTS.md", "@more.md"),
        ("kit/more.md", "included-5"),
    ] {
        environment.write_file(path, content);
    }
    for depth in 1..6 {
        let content = format!("depth-{depth} @{}.md", depth + 1);
        environment.write_file(&format!("task/docs/{depth}.md"), content);
    }
    std::os::unix::fs::symlink("../outside.md", environment.resolve_path("team/link.md")).unwrap();
    let harness = "plugins = ['kit']\n[[rule]]\nfile = 'team/rules.md'";
    let (_, requests) = race_with_harness(&environment, harness, [create_answer("42")]);
    let system_prompt = requests[0].json["messages"][0]["content"].as_str().unwrap();
    for index in 1..=5 {
        let count = system_prompt.matches(&format!("included-{index}")).count();
        assert_eq!(count, 1, "{index}: {system_prompt}");
    }
    assert!(system_prompt.contains("depth-5"), "{system_prompt}");
    assert!(!system_prompt.contains("excluded"), "{system_prompt}");
}

#[test]
fn mcp_file_from_other_client_loads_without_host_environment() {
    let mut environment = create_environment();
    environment.env.push(("LEVEL".into(), "host".into()));
    let config = r#"{ // A comment.
      "servers": {
        "oracle": { /* Another. */
          "command": "${CLAUDE_PLUGIN_ROOT}/server.sh",
          "args": ["a//b,]", "${workspaceFolder}",],
          "env": {"LEVEL": "${LEVEL:-info}", "RETRIES": 3},
          "tools": ["*"], "autoApprove": [], "timeout": 60,
        },
        "unused": {"command": "missing", "args": ["${UNSET}"], "disabled": true},
      },
    }"#;
    environment
        .write_file("task/mcp/server.sh", SERVER_SCRIPT)
        .write_file("task/mcp.json", config);
    let (output, requests) =
        race_with_harness(&environment, "extends = 'agent'", [create_answer("42")]);
    output.assert_exit_code(0);
    assert!(requests[0].body.contains("info 3 a//b,]"));

    environment.write_file("task/mcp.json", config.replace(":-info", ""));
    environment
        .run_race("--track agent")
        .assert_exit_code(2)
        .assert_output_contains("server `oracle`: `${LEVEL}` has no value");
}
