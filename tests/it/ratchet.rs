//! `ratchet`.

use std::io::Write;

use twintrack::scenario::Harness;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::{
    BINARY, CommandOutput, TestEnvironment, count_replies, create_file_reply, create_shell_call,
    format_command_check,
};

/// A run whose track passed the visible check and failed the held-out one.
fn create_failed_run(track: &str) -> (TestEnvironment, MockServer) {
    let server = MockServer::start_with_handler(|_| create_file_reply("answer.txt", "41"));
    let environment = TestEnvironment::with_server(&server);
    let held_out =
        format_command_check("2", "grep -q 42 answer.txt || { echo off by one; false; }")
            + "holdout = true";
    environment
        .write_scenario(&(format_command_check("1", "test -f answer.txt") + &held_out))
        .write_file("task/solution/answer.txt", "42");
    environment
        .write_file("mine/gated.toml", "[parts]\ngate = true")
        .run_race(&format!("--track {track}"))
        .assert_exit_code(0);
    (environment, server)
}

fn run_ratchet(environment: &TestEnvironment, option: &str, value: &str) -> CommandOutput {
    environment.wait_for_output(
        environment
            .build_command("ratchet out --yes")
            .args([option, value])
            .spawn()
            .expect("the command starts"),
    )
}

#[test]
fn rule_is_shown_first_then_reaches_model_and_marks_report() {
    let (environment, server) = create_failed_run("raw");
    let request_count = server.list_requests().len();
    environment
        .run_command("ratchet out")
        .assert_exit_code(0)
        .assert_output_contains("+extends = \"raw\"")
        .assert_output_contains("+tuned_on = \"task\"")
        .assert_output_contains("Nothing was written");
    assert!(!environment.resolve_path("ratcheted.toml").exists());
    environment
        .run_command("ratchet out --yes")
        .assert_exit_code(0);
    environment
        .run_command("ratchet out --yes")
        .assert_exit_code(1)
        .assert_output_contains("has this already");
    assert_eq!(server.list_requests().len(), request_count);

    let output = environment
        .run_race("--track raw --track ratcheted.toml")
        .assert_exit_code(0);
    assert_eq!(
        output
            .list_events("prompt")
            .iter()
            .filter(|prompt| prompt.to_string().contains("off by one"))
            .count(),
        1
    );
    assert!(
        environment
            .read_file("out/report.md")
            .to_lowercase()
            .contains("tuned on")
    );
}

#[test]
fn check_must_fail_on_failure_and_pass_on_solution() {
    let (environment, _server) = create_failed_run("mine/gated.toml");
    run_ratchet(&environment, "--run", "true")
        .assert_exit_code(1)
        .assert_output_contains("passes on the failing workspace");
    run_ratchet(&environment, "--run", "false")
        .assert_exit_code(1)
        .assert_output_contains("fails on the reference solution too");
    run_ratchet(&environment, "--run", "no-such-linter .")
        .assert_exit_code(1)
        .assert_output_contains("cannot run");
    assert!(!environment.resolve_path("ratcheted.toml").exists());
    run_ratchet(&environment, "--run", "! grep -q '41' answer.txt")
        .assert_exit_code(0)
        .assert_output_contains("+extends = \"mine/gated.toml\"");

    let output = environment
        .run_race("--track ratcheted.toml --max-iterations 1")
        .assert_exit_code(0);
    assert_eq!(output.list_tracks()[0]["stop"], "max_iterations");
    environment.write_file("task/spec.md", "Another task");
    run_ratchet(&environment, "--run", "false")
        .assert_exit_code(2)
        .assert_output_contains("has changed since this run, in spec.md");
}

#[test]
fn model_proposal_is_validated_like_user_check() {
    let (environment, _server) = create_failed_run("raw");
    let replies = [
        "I would be more careful.",
        r#"{"title": "Fine", "run": "true"}"#,
        r#"Here: {"title": "Even", "run": "test $(($(cat answer.txt) % 2)) = 0"}"#,
        r#"{"rule": "Count twice.\"\n[tools]"}"#,
    ];
    let proposal_server = MockServer::start_with_sequence(replies.map(MockResponse::from_text));
    environment.write_config(&proposal_server, "");
    run_ratchet(&environment, "--model", "lab/coder")
        .assert_exit_code(1)
        .assert_output_contains("neither a rule nor a check");
    run_ratchet(&environment, "--model", "lab/coder")
        .assert_exit_code(1)
        .assert_output_contains("passes on the failing workspace");
    run_ratchet(&environment, "--model", "lab/coder")
        .assert_exit_code(0)
        .assert_output_contains("Asked lab/coder · cost $")
        .assert_output_contains("has no gate");
    run_ratchet(&environment, "--model", "lab/coder").assert_exit_code(0);
    let harness =
        Harness::load_harness(&environment.resolve_path("ratcheted.toml").to_string_lossy())
            .expect("the harness loads");
    assert_eq!(
        (&*harness.checks[0].title, &*harness.rules[0].text),
        ("Even", "Count twice.\"\n[tools]")
    );
}

#[test]
fn existing_harness_keeps_its_content_and_line_endings() {
    let (environment, _server) = create_failed_run("raw");
    environment.write_file("ratcheted.toml", "\u{feff}# Mine\r\nextends = 'agent'");
    run_ratchet(&environment, "--rule", "Count.").assert_exit_code(0);
    let expected = "\u{feff}# Mine\r\nextends = 'agent'\r\n\r\n[[rule]]\r\ntext = \"Count.\"\r\n";
    assert_eq!(environment.read_file("ratcheted.toml"), expected);
    environment
        .run_command("ratchet out --track rwa")
        .assert_exit_code(2)
        .assert_output_contains("choose from: raw");
    environment
        .run_command("ratchet out --check 1")
        .assert_exit_code(2)
        .assert_output_contains("`1` did not fail; choose from: 2");
}

#[test]
fn finding_yields_rule_even_when_every_check_passed() {
    let server = MockServer::start_with_handler(|request| {
        if count_replies(request) < 3 {
            create_shell_call("ls")
        } else {
            MockResponse::from_text("Done")
        }
    });
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_command_check("1", "true"))
        .run_race("--track agent")
        .assert_exit_code(0);
    let child = environment
        .build_command("ratchet out --yes --check")
        .arg("repeated the same call")
        .spawn()
        .expect("the command starts");
    environment
        .wait_for_output(child)
        .assert_exit_code(0)
        .assert_output_contains("Never repeat a call unchanged");
    assert!(!environment.read_file("ratcheted.toml").contains("tuned_on"));
}

#[test]
fn terminal_prompt_writes_only_after_yes() {
    let (environment, _server) = create_failed_run("raw");
    for (answer, is_written) in [("\n", false), ("y\n", true)] {
        let terminal = portable_pty::native_pty_system()
            .openpty(Default::default())
            .expect("a terminal");
        let mut command = portable_pty::CommandBuilder::from_argv(
            [BINARY, "ratchet", "out"].map(Into::into).into(),
        );
        command.env_clear();
        command.cwd(environment.resolve_path(""));
        let mut child = terminal
            .slave
            .spawn_command(command)
            .expect("the command starts");
        let mut input = terminal
            .master
            .take_writer()
            .expect("the terminal has a writer");
        input
            .write_all(answer.as_bytes())
            .expect("the input is written");
        assert!(child.wait().expect("the command exits").success());
        assert_eq!(
            environment.resolve_path("ratcheted.toml").exists(),
            is_written
        );
    }
}

#[test]
fn users_own_check_is_attributed_only_to_failure_that_is_named() {
    let (environment, _server) = create_failed_run("raw");
    let output = run_ratchet(&environment, "--run", "! grep -q 41 answer.txt").assert_exit_code(0);
    assert!(
        !output.stdout.contains("off by one")
            && !environment.read_file("ratcheted.toml").contains("tuned_on"),
        "{}",
        output.stdout
    );
    let child = environment
        .build_command("ratchet out --yes --check 2 --run")
        .arg("grep -q 42 answer.txt")
        .spawn();
    environment
        .wait_for_output(child.expect("the command starts"))
        .assert_exit_code(0)
        .assert_output_contains("+tuned_on = \"task\"");
}
