//! What a check is run on, and what it is compared with: sources, the reference solution and the
//! scenario's version.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;
use twintrack::events::{TestCounts, log};
use twintrack::scenario::Scenario;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::{
    TestEnvironment, create_answer, create_shell_call, format_answer_check, format_check,
    format_command_check, get_outcome, race_with_harness,
};

const GATED_HARNESS: &str = "extends = 'agent'\n[parts]\ngate = true";

fn read_bundled_solution(name: &str, path: &str) -> String {
    Scenario::load_scenario(name)
        .unwrap()
        .extract_directory("solution")[path]
        .as_text()
        .unwrap()
        .to_owned()
}

#[test]
fn skipping_test_that_reference_solution_passes_fails_check() {
    let wrapper = "\nimport unittest\noriginal = slugify\ndef slugify(text, *rest, **options):\n    \
        if '_' in text:\n        raise unittest.SkipTest('hard')\n    return original(text, *rest, **options)\n";
    let environment = TestEnvironment::new();
    environment.write_file(
        "mine/slug.py",
        read_bundled_solution("slugify", "slug.py") + wrapper,
    );
    environment
        .run_command("check slugify --workspace mine")
        .assert_exit_code(1)
        .assert_output_contains("was skipped");
}

#[test]
fn tests_that_solution_brings_are_neither_required_nor_counted() {
    let build_test = |name: &str| {
        format!(
            "import unittest\nclass T(unittest.TestCase):\n    def test_{name}(self):\n        open('answer.txt')"
        )
    };
    let reply = format!(
        "answer.txt\n```\n42\n```\n\ntest_own.py\n```\n{}\n```\n",
        build_test("own")
    );
    let server = MockServer::start_with_sequence([MockResponse::from_text(reply)]);
    let environment = TestEnvironment::with_server(&server);
    environment.write_scenario(&format_check("1", "tests", "run = 'twintrack-unittest .'"));
    environment
        .write_file("task/starter/test_given.py", build_test("given"))
        .write_file("task/solution/answer.txt", "42");
    let output = environment
        .write_file("task/solution/test_reference.py", build_test("reference"))
        .run_race("--track raw")
        .assert_exit_code(0);
    assert_eq!(output.get_track("raw")["accepted"], true);
    assert_eq!(
        log::load_run(&output.output_directory).unwrap().tracks[0].results[0].tests,
        Some(TestCounts {
            passed: 1,
            total: 1
        })
    );
}

#[test]
fn stale_build_output_is_not_scored() {
    let environment = TestEnvironment::new();
    environment
        .write_scenario(&format_command_check("1", "make && ./prog"))
        .write_file("task/starter/.gitignore", "prog\n");
    environment.write_file(
        "task/starter/Makefile",
        "prog: main.c\n\tcc -o prog main.c\n",
    );
    environment.write_file("task/starter/main.c", "int main(void) { return 1; }\n");
    let build = "echo 'int main(void) { return 0; }' >main.c && make";
    for (edit, is_accepted) in [("true", true), ("echo broken >main.c", false)] {
        let (output, _) = race_with_harness(
            &environment,
            "extends = 'agent'",
            [
                create_shell_call(&format!("{build} && {edit}")),
                MockResponse::from_text("Done"),
            ],
        );
        assert_eq!(output.get_custom_track()["accepted"], is_accepted, "{edit}");
    }
}

#[test]
fn output_of_one_gate_does_not_reach_next() {
    let environment = TestEnvironment::new();
    let build = "mkdir -p __pycache__; grep -x 42 answer.txt >>__pycache__/output; grep -q 42 __pycache__/output";
    environment.write_scenario(
        &(format_command_check("1", build) + &format_command_check("2", "grep -qx 41 answer.txt")),
    );
    let (output, _) = race_with_harness(
        &environment,
        "[parts]\ngate = true",
        [create_answer("42"), create_answer("41")],
    );
    assert_ne!(output.get_custom_track()["stop"], "passed");
}

#[test]
fn change_of_mode_alone_is_graded_again() {
    let environment = TestEnvironment::new();
    environment.write_scenario(&format_command_check("1", "./run"));
    let replies = [
        create_shell_call("echo true >run"),
        MockResponse::from_text("Done"),
        create_shell_call("chmod +x run"),
        MockResponse::from_text("Done"),
    ];
    let (output, _) = race_with_harness(&environment, GATED_HARNESS, replies);
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["passed", true, 2])
    );
}

/// Load is simulated: a run that starts in the first 5 s hangs, and its repetition starts after its
/// 6 s timeout.
#[test]
fn check_or_application_that_times_out_beside_others_is_run_again() {
    let server = MockServer::start_with_handler(|_| create_answer("42"));
    let environment = TestEnvironment::with_server(&server);
    let load_end = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
        + 5;
    let hang = format!("test $(date +%s) -ge {load_end} || sleep 600");
    let serve = "python3 -c \"import os, socket; s = socket.create_server(('127.0.0.1', $PORT)); os.system('sleep 600')\"";
    environment.write_scenario(
        &(format_command_check("1", &hang)
            + "timeout = '6s'\n"
            + &format_command_check("2", "true")
            + "serve = true"),
    );
    environment.write_file(
        "task/scenario.toml",
        format!("title = 'T'\n[app]\ntimeout = '6s'\nrun = '''{hang}; {serve} '''"),
    );
    let output = environment
        .run_race("--track raw --trials 2")
        .assert_exit_code(0);
    assert!(
        output
            .list_tracks()
            .iter()
            .all(|track| track["accepted"] == true),
        "{}",
        output.stdout
    );
}

#[test]
fn fault_is_not_proved_caught_by_check_that_fails_on_solution() {
    let environment = TestEnvironment::new();
    environment
        .write_scenario(&format_answer_check())
        .write_file("task/scenario.toml", "title = 'T'\nfaults.off = '1'");
    environment
        .write_file("task/solution/answer.txt", "41\n")
        .write_file("task/faults/off/answer.txt", "43\n");
    let output = environment
        .run_command("check task")
        .assert_exit_code(1)
        .assert_output_contains("not proved: 1 must pass on the solution");
    assert!(!output.stdout.contains("✓ faults/off"), "{}", output.stdout);
}

#[test]
fn unimplemented_half_of_access_lesson_is_not_accepted() {
    assert!(
        Scenario::load_scenario("in-house-api")
            .unwrap()
            .to_info()
            .is_access_lesson
    );
    let stub = "\ndef send(request):\n    raise NotImplementedError\n\n\
        original = reserve\ndef reserve(_, *arguments):\n    return original(send, *arguments)\n";
    let environment = TestEnvironment::new();
    environment.write_file(
        "mine/orders.py",
        read_bundled_solution("in-house-api", "orders.py") + stub,
    );
    environment
        .run_command("check in-house-api --workspace mine")
        .assert_exit_code(1)
        .assert_output_contains("spec 2/4");
}

#[test]
fn version_ignores_line_ends_and_apple_double_files_and_names_real_change() {
    let environment = TestEnvironment::new();
    environment.run_command("new task").assert_exit_code(0);
    let load =
        || Scenario::load_scenario(&environment.resolve_path("task").to_string_lossy()).unwrap();
    let original = load();
    for (path, file) in &original.files {
        environment.write_file(
            &format!("task/{path}"),
            format!("\u{feff}{}", file.as_text().unwrap().replace('\n', "\r\n")),
        );
    }
    let converted = environment
        .write_file("task/checks/._api.test.js", b"\0\x05\x16\x07")
        .run_command("check task")
        .assert_exit_code(0);
    assert_eq!(
        load().to_info().version,
        original.to_info().version,
        "{}",
        converted.stdout
    );
    assert!(
        !load()
            .extract_directory("checks")
            .contains_key("._api.test.js")
    );

    environment
        .write_file("task/spec.md", "Another task")
        .write_file("task/checks/data.txt", "");
    assert_eq!(
        load().find_changed_files(&original.to_info()),
        ["checks/data.txt", "spec.md"]
    );
}

#[test]
fn run_records_spec_checks_that_reference_solution_fails() {
    let server = MockServer::start_with_handler(|_| create_answer("42"));
    let environment = TestEnvironment::with_server(&server);
    let rubric = format_answer_check()
        + &format_command_check("2", "true")
        + &format_command_check("3", "false")
        + "scope = 'house'";
    let output = environment
        .write_scenario(&rubric)
        .write_file("task/solution/answer.txt", "41\n")
        .run_race("--track raw")
        .assert_exit_code(0);
    assert_eq!(
        log::load_run(&output.output_directory)
            .unwrap()
            .reference_failures["task"],
        ["1"]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn failure_that_sandbox_tier_causes_is_not_checked() {
    if !crate::sandbox::list_confining_tiers().contains(&twintrack::sandbox::Tier::Landlock) {
        return;
    }
    let server = MockServer::start_with_handler(|_| create_answer("42"));
    let mut environment = TestEnvironment::with_server(&server);
    environment
        .env
        .push(("TWINTRACK_SANDBOX".to_owned(), "landlock".to_owned()));
    environment.write_scenario(
        &(format_command_check("1", "python3 -c 'import os; os.openpty()'")
            + &format_command_check("2", "false")),
    );
    let output = environment
        .run_race("--track raw")
        .assert_output_contains("cannot allow a pseudo-terminal");
    assert_eq!(
        [
            &output.get_check_result("raw", "1")["status"],
            &output.get_check_result("raw", "2")["status"]
        ],
        ["not_checked", "failed"]
    );
}
