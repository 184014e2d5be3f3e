//! The launcher in a pseudo-terminal, and the commands that need no terminal.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::{Value, json};
use twintrack::events::{Run, log};

use crate::mock_server::{MockResponse, MockServer};
use crate::pty::{DOWN, ENTER, Pty};
use crate::support::{CONFIG, TestEnvironment, create_file_reply, format_command_check};

pub const RACE: &str = "run task --model lab/coder --out out";

/// Every built-in local provider is pointed at a server with no models, and every agent at nothing,
/// so that only `server` can be found.
pub fn create_environment(server: &MockServer) -> TestEnvironment {
    let environment = TestEnvironment::new();
    let empty_server = Box::leak(Box::new(MockServer::start_with_request_handler(|_| {
        MockResponse::from_status(404, "nothing here")
    })));
    let absent = ["ollama", "lmstudio", "llamacpp", "vllm"]
        .map(|name| format!("[providers.{name}]\nbase_url = \"{}\"\n", empty_server.url));
    let agents = ["claude-code", "codex", "gemini", "opencode"]
        .map(|name| format!("[agents.{name}]\nargv = ['absent']\n"));
    environment
        .write_config(server, &(absent.concat() + &agents.concat()))
        .write_scenario(&format_command_check("1", "grep -q 42 answer.txt"));
    environment
}

fn create_write_response(content: &str) -> MockResponse {
    MockResponse::from_text("").with_tool_call(
        "write_file",
        json!({ "path": "answer.txt", "content": content }),
    )
}

/// Answers 42 only once the conversation holds the word "towel".
pub fn answer_after_keyword(request: &Value) -> MockResponse {
    let answer = if request.to_string().contains("towel") {
        "42"
    } else {
        "41"
    };
    match request["messages"].as_array().unwrap().last().unwrap()["role"].as_str() {
        _ if request["tools"].is_null() => create_file_reply("answer.txt", answer),
        Some("tool") => MockResponse::from_text("Done."),
        _ => create_write_response(answer),
    }
}

pub fn load_saved_runs(environment: &TestEnvironment) -> Vec<Run> {
    log::list_saved_runs(&environment.resolve_path("twintrack-runs"))
        .iter()
        .map(|(directory, _)| log::load_run(directory).unwrap())
        .collect()
}

#[test]
fn launcher_starts_race_then_restarts_and_replays_it() {
    let server = MockServer::start_with_request_handler(|request| {
        if request.path.ends_with("/models") {
            MockResponse::from_json(json!({ "data": [{ "id": "writer" }, { "id": "coder" }] }))
        } else {
            answer_after_keyword(&request.json)
        }
    });
    let environment = create_environment(&server);
    let mut pty = Pty::start_twintrack(&environment, "");
    pty.wait_for_text("2 found")
        .send_keys(&DOWN.repeat(40))
        .send_keys(ENTER)
        .wait_for_text("The task");
    pty.send_keys("Bring a towel\rgrep -q 42 answer.txt\r")
        .wait_for_text("Choose models")
        .send_keys("cod\r")
        .wait_for_text("spending stops at $4.00");
    assert!(
        server
            .list_requests()
            .iter()
            .all(|request| request.path.ends_with("/models")),
        "a model was called before the race started"
    );
    pty.send_keys("e")
        .send_keys(DOWN)
        .send_keys(" ")
        .wait_for_text("harness-without-skills")
        .send_keys(ENTER)
        .wait_for_text("Verdict")
        .wait_for_text("report.html");
    let (directory, _) =
        log::list_saved_runs(&environment.resolve_path("twintrack-runs")).remove(0);
    assert!(
        std::fs::read_to_string(directory.join("report.md"))
            .unwrap()
            .contains("Bring a towel")
    );
    assert!(
        server
            .list_requests()
            .iter()
            .all(|request| !request.body.contains("load_skill"))
    );

    pty.send_keys("a")
        .wait_until("a second run", |_| {
            load_saved_runs(&environment)
                .iter()
                .filter(|run| run.is_finished)
                .count()
                == 2
        })
        .wait_for_text("launcher");
    pty.send_keys("l")
        .wait_for_text("Past runs")
        .send_keys("\t")
        .wait_for_text("replays this run")
        .wait_for_text("raw: 1 of 1 accepted");
    pty.send_keys(ENTER)
        .wait_for_text("REPLAY")
        .wait_for_text("Verdict");
    pty.send_keys("q")
        .assert_exit_code(0)
        .wait_for_text("Report: twintrack-runs");
    assert!(
        load_saved_runs(&environment)
            .iter()
            .flat_map(|run| &run.tracks)
            .all(|track| track.is_accepted() == Some(true))
    );
}

#[test]
fn custom_task_is_validated_saved_and_editable() {
    let environment = create_environment(&MockServer::start_with_request_handler(|_| {
        MockResponse::from_status(500, "down")
    }));
    let end = "\x1b[F";
    let home = "\x01";
    let mut pty = Pty::start_twintrack(&environment, "");
    pty.wait_for_text("A task")
        .send_keys(end)
        .send_keys(ENTER)
        .send_keys("Bring a towel\rrep -q 42 answer.txt\r");
    pty.wait_for_text("`rep` was not found on PATH")
        .send_keys(home)
        .send_keys("g\r")
        .wait_for_text("Choose models")
        .send_keys("\x03")
        .assert_exit_code(0);
    let mut pty = Pty::start_twintrack(&environment, "");
    pty.wait_for_text("Balanced")
        .send_keys(end)
        .send_keys("ke")
        .wait_for_text("› Bring a towel")
        .wait_for_text("› grep -q 42 answer.txt");
    pty.send_keys(" twice\r\r")
        .wait_for_text("● Bring a towel twice")
        .send_keys("\x03")
        .assert_exit_code(0);
}

#[test]
fn pasted_task_keeps_its_lines_and_every_line_of_check_counts() {
    let environment = create_environment(&MockServer::start_with_request_handler(|_| {
        MockResponse::from_status(500, "down")
    }));
    let check = "test -f a && test -f b\rcat <<EOF\r1 && 2\rEOF\rtest -f c\r! test -f d\rtest -f e";
    let mut pty = Pty::start_twintrack(&environment, "");
    pty.wait_for_text("A task")
        .send_keys("\x1b[F")
        .send_keys(ENTER)
        .send_keys("\x1b[200~One\r\tTwo\x1b[201~\nThree\r");
    pty.send_keys(&format!("\x1b[200~{check}\x1b[201~"))
        .wait_for_text("test -f e")
        .send_keys(ENTER)
        .wait_for_text("Choose models");
    pty.send_keys("\x03").assert_exit_code(0);

    let directory = std::fs::read_dir(environment.resolve_path("twintrack-runs/tasks"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let scenario =
        twintrack::scenario::Scenario::load_scenario(directory.to_str().unwrap()).unwrap();
    assert!(
        scenario.spec.starts_with("One\n\tTwo\nThree\n"),
        "{}",
        scenario.spec
    );
    for (names, is_accepted) in [
        ("abce", true),
        ("bce", false),
        ("abe", false),
        ("abcde", false),
        ("abc", false),
    ] {
        for name in names.chars() {
            environment.write_file(&format!("{names}/{name}"), "");
        }
        let mut shell = std::process::Command::new("/bin/sh");
        let output = shell
            .args(["-c", scenario.rubric[0].get_shell_line()])
            .current_dir(environment.resolve_path(names))
            .output()
            .unwrap();
        assert_eq!(output.status.success(), is_accepted, "{names}");
        assert!(!is_accepted || output.stdout == b"1 && 2\n");
    }
}

#[test]
fn user_written_rule_races_and_launcher_keeps_every_track() {
    let server = MockServer::start_with_request_handler(|request| {
        if request.path.ends_with("/models") {
            MockResponse::from_json(json!({ "data": [{ "id": "coder" }] }))
        } else {
            answer_after_keyword(&request.json)
        }
    });
    let environment = create_environment(&server);
    let mut pty = Pty::start_twintrack(&environment, "");
    pty.wait_for_text("1 found")
        .send_keys("\x1b[Fk")
        .wait_for_text("● A task")
        .send_keys("\tlab/codr\r")
        .wait_for_text("● lab/coder");
    pty.send_keys("e")
        .send_keys(DOWN)
        .send_keys(" \r")
        .wait_for_text("Verdict")
        .send_keys("2r")
        .wait_for_text("in my own words");
    pty.send_keys("3\rBring a towel\r")
        .wait_for_text("Bring a towel")
        .wait_for_text("race again")
        .send_keys(ENTER);
    pty.wait_for_text("✓ accepted")
        .wait_for_text("Verdict")
        .send_keys("l")
        .wait_for_text("2 harness-without-skills")
        .wait_for_text("3 harness-without-skills-");
    pty.send_keys("q").assert_exit_code(0);
}

#[test]
fn untrusted_scenario_is_listed_without_running_and_large_one_is_not_read() {
    let environment = create_environment(&MockServer::start_with_request_handler(|_| {
        MockResponse::from_status(500, "down")
    }));
    let marker_command = format!("touch {}", environment.resolve_path("executed").display());
    environment
        .write_scenario(&format_command_check("1", &marker_command))
        .write_file(
            "task/scenario.toml",
            format!("title = 'A task'\n[setup]\nrun = '{marker_command}'\n"),
        );
    environment
        .write_file("large/scenario.toml", "title = 'Large'")
        .write_file("large/spec.md", "Large.");
    environment
        .write_file("large/rubric.toml", format_command_check("1", "true"))
        .write_file("large/starter/data", vec![b'a'; 9 << 20]);
    let mut pty = Pty::start_twintrack(&environment, "--no-sandbox");
    pty.wait_for_text("A task")
        .send_keys("\x1b[Fk")
        .wait_for_text("Write the answer");
    assert!(!pty.get_screen_text().contains("Large"));
    pty.send_keys("q").assert_exit_code(0);
    environment
        .run_command("list --no-sandbox")
        .assert_exit_code(0);
    environment
        .run_command("check task --no-sandbox")
        .assert_exit_code(1)
        .assert_output_contains("--allow-setup");
    assert!(!environment.resolve_path("executed").exists());

    std::fs::File::create(environment.resolve_path("large/rubric.toml"))
        .unwrap()
        .set_len(600 << 20)
        .unwrap();
    environment
        .run_command("check large")
        .assert_exit_code(1)
        .assert_output_contains("large/rubric.toml is larger than the limit of 4 MiB");
}

#[test]
fn after_race_launcher_cap_counts_its_judge_and_its_total_limit() {
    let server = MockServer::start_with_handler(answer_after_keyword);
    let environment = create_environment(&server);
    environment.write_scenario(
        "[[check]]\nid = '1'\ntitle = 'Good'\nkind = 'judge'\nquestion = 'Is it good?'\n",
    );
    environment.write_file("script.toml", "[[reply]]\ntext = 'Done.'\n");
    let mut pty = Pty::start_twintrack(
        &environment,
        "run task --model scripted/script.toml --track raw --judge lab/coder --max-total-cost 0.5",
    );
    pty.wait_for_text("Verdict")
        .send_keys("l")
        .wait_for_text("spending stops at $0.500")
        .send_keys("q")
        .assert_exit_code(0);
}

#[test]
fn with_no_model_enter_runs_recording() {
    let server = MockServer::start_with_request_handler(|_| MockResponse::from_status(500, "down"));
    let environment = create_environment(&server);
    Pty::start_twintrack(&environment, "")
        .send_keys(ENTER)
        .wait_for_text("RECORDED")
        .wait_for_text("smollm2")
        .send_keys("\x03")
        .assert_exit_code(130);
}

#[test]
fn bundled_recording_runs_with_no_terminal_and_no_key() {
    let environment = TestEnvironment::new();
    let output = environment
        .run_command("")
        .assert_exit_code(0)
        .assert_output_contains("recorded")
        .assert_output_contains("smollm2:1.7b")
        .assert_output_contains("Report: ");
    let report = std::fs::read_to_string(
        log::list_saved_runs(&environment.resolve_path("twintrack-runs"))[0]
            .0
            .join("report.md"),
    )
    .unwrap();
    assert!(
        report.contains("(479 tokens)") && !report.contains("Skills went unused"),
        "{report}"
    );
    assert!(!output.stdout.contains("diverged"), "{}", output.stdout);
    assert_eq!(
        load_saved_runs(&environment)[0]
            .tracks
            .iter()
            .map(|track| track.is_accepted())
            .collect::<Vec<_>>(),
        [Some(false), Some(true)]
    );
    environment
        .run_command("replay --speed 100000")
        .assert_exit_code(0)
        .assert_output_contains("REPLAY")
        .assert_output_contains("harness beat raw");
}

#[test]
fn command_line_errors_name_their_remedy() {
    let environment = TestEnvironment::new();
    environment
        .run_command("slugify")
        .assert_exit_code(2)
        .assert_output_contains("run slugify");
    environment
        .run_command("run slugify --model recorded/brackets")
        .assert_exit_code(2)
        .assert_output_contains("answers only brackets");
    environment
        .run_command("run slugify --trials 0")
        .assert_exit_code(2)
        .assert_output_contains("1 or more");
    environment
        .run_command("--config absent.toml list harnesses")
        .assert_exit_code(2)
        .assert_output_contains("absent.toml");
}

#[test]
fn spending_cap_is_announced_only_for_model_that_charges() {
    let server = MockServer::start_with_handler(answer_after_keyword);
    let environment = create_environment(&server);
    environment
        .run_race("--track raw")
        .assert_exit_code(0)
        .assert_output_contains("spending stops at $2.00");
    environment.write_file(CONFIG, server.build_config() + "local = true\n");
    assert!(
        !environment
            .run_race("--track raw")
            .assert_exit_code(0)
            .stdout
            .contains("spending")
    );
}

#[test]
fn doctor_fails_misspelt_model_but_not_alias() {
    let server = MockServer::start_with_request_handler(|_| {
        MockResponse::from_json(json!({ "data": [{ "id": "coder" }, { "id": "writer-2026" }] }))
    });
    let run_doctor = |model: &str| {
        create_environment(&server)
            .run_command(&format!("doctor task --model lab/{model}"))
            .stdout
    };
    assert!(run_doctor("codr").contains("✗ model"));
    assert!(
        run_doctor("writer-latest").contains("- model") && run_doctor("coder").contains("✓ model")
    );
}

#[test]
fn recording_reports_diverging_check_results() {
    let environment = TestEnvironment::new();
    environment
        .write_scenario(&format_command_check("1.1", "false"))
        .write_file("task/spec.md", "Write brackets.py.");
    environment
        .run_command("run task --model recorded/brackets --track harness --max-iterations 1")
        .assert_exit_code(0)
        .assert_output_contains("diverged from the recording: check 1.1");
}
