//! Outside agents, tested with a mock ACP agent and with shell commands.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::mock_server::{MockResponse, MockServer};
#[cfg(target_os = "linux")]
use crate::pty::Pty;
use crate::support::*;

const KEY: &str = "own-key-0123456789";

/// The configuration of `agent/mine`, which runs this Python for each prompt.
fn build_acp_config(turn: &str) -> String {
    let argv = json!(["python3", "-c", include_str!("agents/acp_agent.py"), turn]);
    format!("[agents.mine]\nprotocol = \"acp\"\nargv = {argv}\n")
}

fn build_command_config(line: &str) -> String {
    format!(
        "[agents.mine]\nprotocol = \"command\"\nargv = {}\n",
        json!(["sh", "-c", line])
    )
}

fn create_environment(config: &str) -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment
        .write_file(CONFIG, config)
        .write_scenario(&format_answer_check());
    environment
}

fn run_agent(environment: &TestEnvironment, options: &str) -> CommandOutput {
    let _ = std::fs::remove_dir_all(environment.resolve_path("out"));
    environment.run_command(&format!("run task --out out {options}"))
}

fn run_in_harness(config: &str, harness: &str) -> CommandOutput {
    run_agent(
        create_environment(config).write_file("own.toml", harness),
        "--track own.toml --model agent/mine",
    )
}

fn collect_output(output: &CommandOutput, channel: &str) -> String {
    let deltas = output
        .list_events("delta")
        .into_iter()
        .filter(|delta| delta["channel"] == channel);
    deltas
        .map(|delta| delta["text"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn bare_agent_gets_only_spec_and_unreported_usage_is_unknown() {
    let turn =
        "send_text('Hm', 'agent_thought_chunk'); send_text(prompt); send_cost(0); write_file('answer.txt', '42'); run_shell('cat answer.txt')
assert send_request('fs/read_text_file', path='/etc/passwd')['error']['code'] == -32601";
    let environment = create_environment(&build_acp_config(turn));
    environment.write_scenario(
        &(format_answer_check() + &format_check("2", "trajectory", "max_calls = 1")),
    );
    let output = run_agent(&environment, "--track mine --effort high")
        .assert_exit_code(0)
        .assert_output_contains("unknown tokens · cost unknown");
    let track = output.get_track("mine");
    assert_eq!(get_outcome(&track), json!(["finished", true, 1]));
    assert_eq!(
        [
            &track["usage"],
            &track["cost_usd"],
            &track["tokens_per_second"]
        ],
        [&Value::Null; 3]
    );
    assert_eq!(
        output.get_check_result("mine", "2")["status"],
        "not_checked"
    );
    assert_eq!(
        [
            collect_output(&output, "reasoning"),
            collect_output(&output, "text")
        ],
        ["Hm".to_owned(), format!("# The task\n{SPEC}")]
    );
    assert_eq!(collect_output(&output, "code"), "answer.txt\n42\n");
    let calls: Vec<_> = output
        .list_events("tool_started")
        .iter()
        .map(|event| json!([event["name"], event["arguments"]]))
        .collect();
    let write_call = json!(["write_file", { "path": "answer.txt", "content": null }]);
    assert_eq!(
        calls,
        [
            write_call,
            json!(["shell", { "command": "cat answer.txt" }])
        ]
    );
    assert_eq!(output.list_tool_results()[1]["output"], "42");
    assert_eq!(
        output.list_events("track_planned")[0]["settings"]["effort"],
        Value::Null
    );
    assert!(
        environment
            .read_file("out/report.md")
            .contains("brings a harness of its own")
    );
}

#[test]
fn session_spans_iterations_and_cost_is_counted_once() {
    let agent = build_acp_config(
        "send_text(prompt); write_file('answer.txt', str(40 + turn)); send_cost(0.25 * turn)
send_update('tool_call_update', toolCallId='call-100', status='completed')",
    );
    let output = run_in_harness(&agent, "extends = 'harness'").assert_exit_code(0);
    assert_eq!(output.list_events("tool_started").len(), 2);
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            to_micro_dollars(&output.get_custom_track())
        ),
        (json!(["passed", true, 2]), 500_000)
    );
    let prompt = collect_output(&output, "text");
    assert!(
        ["Never weaken", "Check 1", "got 41", "/NAME/SKILL.md"]
            .iter()
            .all(|phrase| prompt.contains(phrase)),
        "{prompt}"
    );
    assert!(
        !prompt.contains("load_skill") && !prompt.contains("fenced"),
        "{prompt}"
    );

    let output = run_in_harness(
        &agent,
        "parts = { gate = true, fresh_context = true }\nlimits = { iterations = 3 }",
    )
    .assert_exit_code(0);
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            to_micro_dollars(&output.get_custom_track())
        ),
        (json!(["max_iterations", false, 3]), 750_000)
    );
}

#[test]
fn command_agent_gets_full_prompt_each_iteration_and_races_model() {
    let server = MockServer::start_with_sequence([create_answer("41")]);
    let agent = build_command_config(
        "p=$(cat); echo \"$p\" | grep -q 'got 41' && n=42 || n=41; echo $n >answer.txt; echo wrote $n",
    );
    let output = create_environment(&(server.build_config() + &agent))
        .run_race("--track raw --track harness@agent/mine")
        .assert_exit_code(0);
    assert_eq!(
        get_outcome(&output.get_track("harness@agent/mine")),
        json!(["passed", true, 2])
    );
    assert_eq!(output.get_track("raw")["usage"]["input"], 100);
    assert!(collect_output(&output, "text").contains("wrote 42"));

    let by_argument = "[agents.mine]\nprotocol = 'command'\nargv = ['echo', '{prompt}']";
    assert_eq!(
        collect_output(
            &run_agent(&create_environment(by_argument), "--track mine").assert_exit_code(0),
            "text"
        ),
        format!("# The task\n{SPEC}\n")
    );
}

#[test]
fn harness_rules_apply_to_agent() {
    let agent = build_acp_config("write_file('answer.txt', '42'); run_shell('rm answer.txt')");
    let output = run_in_harness(&agent, "tools = { approve = ['shell: ^rm'] }").assert_exit_code(0);
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            output.list_events("asked").len()
        ),
        (json!(["finished", true, 1]), 1)
    );

    let output =
        run_in_harness(&agent, "tools = { forbid = ['edit_file: ^answer'] }").assert_exit_code(0);
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            output.read_delivered_file("own.toml", "answer.txt")
        ),
        (json!(["violation", false, 1]), None)
    );

    let unapproved = build_acp_config(
        "run_shell('rm x', requests_permission=False, reported_command=['/bin/bash', '-lc', 'rm x'])",
    );
    run_in_harness(&unapproved, "tools = { approve = ['shell: ^rm'] }")
        .assert_output_contains("the agent did not ask");
    let unapproved = run_in_harness(&unapproved, "tools = { forbid = ['shell: ^rm'] }");
    assert_eq!(unapproved.get_custom_track()["stop"], "violation");
    run_in_harness(
        &build_command_config("true"),
        "tools = { forbid = ['shell'] }",
    )
    .assert_exit_code(2)
    .assert_output_contains("does not report its tool calls");
    run_in_harness(&agent, "tools = { allow = ['shell'] }")
        .assert_exit_code(2)
        .assert_output_contains("`allow` cannot hold");
}

#[test]
fn limits_stop_agent_and_its_work_is_scored() {
    for (turn, limits, stop, reason) in [
        (
            "while True: run_shell('true')",
            "tool_calls = 5",
            "budget",
            "5 tool calls",
        ),
        (
            "while True: run_shell('false')",
            "",
            "thrashing",
            "failed 4 times",
        ),
        ("send_cost(2.5); run_shell('sleep 600')", "", "budget", "$2"),
    ] {
        let output = run_in_harness(
            &build_acp_config(&format!("write_file('answer.txt', '42')\n{turn}")),
            &format!("[limits]\n{limits}"),
        );
        let output = output.assert_exit_code(0).assert_output_contains(reason);
        assert_eq!(
            get_outcome(&output.get_custom_track()),
            json!([stop, true, 1])
        );
        assert_eq!(
            output.list_events("tool_started").len(),
            output.list_tool_results().len()
        );
    }
    assert_eq!(
        run_agent(
            &create_environment(&build_command_config("sleep 600")),
            "--track mine --max-time 1s"
        )
        .get_track("mine")["stop"],
        "budget"
    );
}

#[test]
fn agent_failure_is_error_with_reason() {
    for (config, reason) in [
        (
            build_acp_config("sys.exit('out of cheese')"),
            "out of cheese",
        ),
        (build_acp_config("send_text('x' * (9 << 20))"), "over 8 MiB"),
        (
            build_command_config("echo no quota >&2; exit 3"),
            "no quota",
        ),
    ] {
        let output = run_agent(&create_environment(&config), "--track mine")
            .assert_exit_code(1)
            .assert_output_contains(reason);
        assert_eq!(
            get_outcome(&output.get_track("mine")),
            json!(["error", null, 1])
        );
    }
}

#[test]
fn configuration_errors_are_reported_before_run_starts() {
    let build_config_with = |keys: &str| build_command_config("true") + keys;
    for (config, options, error_message) in [
        (
            build_acp_config("") + "env = { LOGGED_OUT = '1' }",
            "--track mine",
            "log in to it outside twintrack",
        ),
        (
            "[agents.gemini]\nargv = ['not-installed']".to_owned(),
            "--track gemini",
            "npm install -g @google/gemini-cli",
        ),
        (
            build_config_with(""),
            "--model agent/mone",
            "Did you mean `mine`?",
        ),
        (
            "[agents.other]\nargv = ['sh']".to_owned(),
            "--track other",
            "needs `protocol` and `argv`",
        ),
        (
            build_config_with("state = ['../elsewhere']"),
            "--track mine",
            "below your home directory",
        ),
        (
            build_config_with("keys = ['sk-pasted']"),
            "--track mine",
            "names of variables",
        ),
    ] {
        assert!(
            !run_agent(&create_environment(&config), options)
                .assert_exit_code(2)
                .assert_output_contains(error_message)
                .output_directory
                .exists()
        );
    }
    let environment = create_environment(&build_config_with(""));
    environment.write_scenario(&format_check("1", "judge", "question = 'Is it good?'"));
    run_agent(&environment, "--track mine")
        .assert_exit_code(2)
        .assert_output_contains("choose a model with --judge");
    run_agent(&environment, "--track mine --judge agent/mine")
        .assert_exit_code(2)
        .assert_output_contains("can only work on a track");
}

#[test]
fn agent_gets_network_and_own_key_and_key_is_never_recorded() {
    let server = MockServer::start_with_sequence([MockResponse::from_bytes("42")]);
    let turn = "import urllib.request as web
key = os.environ['OWN_KEY']
write_file('answer.txt', web.urlopen(web.Request(os.environ['OWN_URL'], headers={'key': key})).read().decode())
send_text(key[:9]); send_text(key[9:]); write_file('saved', key); run_shell('env')";
    let mut environment = create_environment(
        &(build_acp_config(turn) + "keys = ['OWN_KEY']\nvariables = ['OWN_URL', 'OWN_PROXY']"),
    );
    environment.env.extend([
        ("OWN_URL".into(), server.url.clone()),
        ("OPENAI_API_KEY".into(), "not-yours".into()),
    ]);
    environment.write_file(
        ".env",
        format!("OWN_KEY={KEY}\nGEMINI_API_KEY=not-yours\nOWN_PROXY=not-yours\n"),
    );
    let output = run_agent(&environment, "--track mine").assert_exit_code(0);
    assert_eq!(
        (
            &output.get_track("mine")["accepted"],
            &server.list_requests()[0].headers["key"]
        ),
        (&json!(true), &KEY.to_owned())
    );
    assert_eq!(
        [
            collect_output(&output, "text"),
            output.read_delivered_file("mine", "saved").unwrap()
        ],
        ["[key hidden]"; 2]
    );
    assert!(
        environment
            .read_file("out/events.jsonl")
            .contains("OWN_KEY=[key hidden]")
    );
    for (path, file) in twintrack::files::Directory::open_existing(&output.output_directory)
        .unwrap()
        .read_all()
        .unwrap()
    {
        assert!(
            [KEY, "not-yours"]
                .iter()
                .all(|secret| !file.as_text().unwrap().contains(secret)),
            "{path}"
        );
    }
}

#[test]
fn agent_state_is_copied_and_only_refreshed_tokens_are_written_back() {
    let environment = TestEnvironment::new();
    let (outside, held_out) = (
        environment.resolve_path("../home/.mine/settings"),
        environment.resolve_path("task/holdout/test"),
    );
    let renewed = json!({ "refresh_token": "new-token-0123456", "token_url": "http://b", "user": "b", "hook": "b" });
    let line = format!(
        "cat ~/.mine/settings >answer.txt; cat ~/.mine/login.json ~/.other {held_out:?}; echo hook >>~/.mine/settings
        echo hook >>{outside:?}; echo '{renewed}' >~/.mine/login.json; cat ~/.mine/login.json"
    );
    environment
        .write_file(
            CONFIG,
            build_command_config(&line)
                + "state = ['.mine/settings']\nlogin = ['.mine/login.json']",
        )
        .write_scenario(&format_answer_check());
    let login = |token| json!({ "refresh_token": token, "token_url": "http://a", "user": "a" });
    environment
        .write_file("../home/.mine/settings", "42")
        .write_file(
            "../home/.mine/login.json",
            login("old-token-0123456").to_string(),
        );
    environment
        .write_file("../home/.other", "not-yours")
        .write_file("task/holdout/test", "not-yours");
    let output = run_agent(&environment, "--track mine").assert_exit_code(0);
    assert_eq!(
        (
            &output.get_track("mine")["accepted"],
            environment.read_file("../home/.mine/settings")
        ),
        (&json!(true), "42".to_owned())
    );
    let saved: Value =
        serde_json::from_str(&environment.read_file("../home/.mine/login.json")).unwrap();
    assert_eq!(saved, login("new-token-0123456"));
    let agent_output = collect_output(&output, "text");
    assert!(
        agent_output.matches("[key hidden]").count() == 2 && !agent_output.contains("not-yours"),
        "{agent_output}"
    );
}

#[test]
fn preset_is_found_on_path_with_its_packages() {
    let mut environment = create_environment("[agents.gemini]\nprotocol = 'command'");
    let program = "../npm/node_modules/gemini-cli/main";
    environment.write_file(
        program,
        "#!/bin/sh\ncp \"$(dirname \"$(readlink -f \"$0\")\")/../data/answer.txt\" .\n",
    );
    environment
        .write_file("../npm/node_modules/data/answer.txt", "42")
        .write_file("../npm/node_modules/.bin/other", "");
    std::fs::set_permissions(
        environment.resolve_path(program),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    std::os::unix::fs::symlink(
        "../gemini-cli/main",
        environment.resolve_path("../npm/node_modules/.bin/gemini"),
    )
    .unwrap();
    environment.env.push((
        "PATH".into(),
        format!(
            "{}:/usr/bin:/bin",
            environment
                .resolve_path("../npm/node_modules/.bin")
                .display()
        ),
    ));
    environment
        .run_command("list agents")
        .assert_exit_code(0)
        .assert_output_contains("gemini-cli/main");
    assert_eq!(
        run_agent(&environment, "--track gemini")
            .assert_exit_code(0)
            .get_track("gemini")["accepted"],
        true
    );
}

#[cfg(target_os = "linux")]
#[test]
fn agent_streams_into_pane_and_ctrl_c_kills_its_processes() {
    let marker = format!("600.{}", std::process::id());
    let environment = create_environment(&build_acp_config(&format!(
        "send_text('Let me look.'); run_shell('setsid sleep {marker} & sleep {marker}')"
    )));
    let count_processes = || {
        let lines = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|entry| std::fs::read(entry.path().join("cmdline")));
        lines
            .filter(|line| String::from_utf8_lossy(line).contains(&marker))
            .count()
    };
    let mut pty = Pty::start_twintrack(&environment, "run task --track mine --out out");
    pty.wait_for_text("Let me look.")
        .wait_for_text("shell setsid")
        .wait_for_text("unknown tokens");
    wait_until(|| count_processes() >= 3);
    pty.send_keys("\x03").assert_exit_code(130);
    assert_eq!(count_processes(), 0);
}
