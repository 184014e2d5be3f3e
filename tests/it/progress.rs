//! What counts as progress, for the plateau, `keep_best`, thrashing and the gate; and what the
//! model is told of it.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::json;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

const HARNESS: &str = "extends = 'harness'\n[limits]\niterations = 10\n";
/// Eight tests, of which the first `$(cat answer.txt)` pass.
const SUITE: &str = r#"passing=$(cat answer.txt 2>/dev/null || echo 0)
{ echo '<testsuite>'
for n in 1 2 3 4 5 6 7 8; do
  if [ $n -le $passing ]; then echo "<testcase name='t$n'/>"; else echo "<testcase name='t$n'><failure/></testcase>"; fi
done
echo '</testsuite>'; } > $JUNIT"#;

fn create_suite_environment() -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment
        .write_scenario(&format_check("1", "tests", "run = 'sh $CHECKS/suite.sh'"))
        .write_file("task/checks/suite.sh", SUITE);
    environment
}

fn call_tool(name: &str) -> MockResponse {
    MockResponse::from_text("").with_tool_call(name, json!({}))
}

#[test]
fn more_tests_passing_inside_suite_is_not_plateau() {
    let (output, _) = race_with_harness(
        &create_suite_environment(),
        HARNESS,
        ["1", "2", "3", "4", "5", "8"].map(create_answer),
    );
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["passed", true, 6])
    );
}

#[test]
fn keep_best_delivers_checkpoint_with_most_tests_passing() {
    let (output, requests) = race_with_harness(
        &create_suite_environment(),
        HARNESS,
        ["7", "3", "1", "0"].map(create_answer),
    );
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            output
                .read_delivered_file("own.toml", "answer.txt")
                .unwrap()
        ),
        (json!(["plateau", false, 4]), "7\n".into())
    );
    assert!(
        get_last_message(&requests[2].json)
            .contains("regression: iteration 1 scored spec 0/1, tests 7/8")
    );
}

#[test]
fn failing_calls_that_change_files_are_not_thrashing() {
    let environment = TestEnvironment::new();
    environment.write_scenario(&format_command_check("1", "grep -qx 6 answer.txt"));
    let edit_and_fail = |number| {
        [
            create_shell_call(&format!("echo {number} > answer.txt; false")),
            call_tool("run_checks"),
        ]
    };
    let answers: Vec<_> = (1..=6)
        .flat_map(edit_and_fail)
        .chain([MockResponse::from_text("Done.")])
        .collect();
    assert_eq!(
        get_outcome(
            &race_with_harness(&environment, HARNESS, answers)
                .0
                .get_custom_track()
        ),
        json!(["passed", true, 1])
    );
}

#[test]
fn gate_asks_only_for_what_model_can_still_fix() {
    let rubric = format_answer_check()
        + &format_check("t", "trajectory", "max_repeats = 3")
        + &format_check("j", "judge", "question = 'Right?'");
    let verdict = MockResponse::from_text(
        r#"{"evidence": "answer.txt:1", "reason": "It is.", "verdict": "yes"}"#,
    );
    let mut answers = vec![call_tool("list_files"); 4];
    answers.extend([
        create_shell_call("echo 42 > answer.txt"),
        MockResponse::from_text("Done."),
        verdict,
    ]);
    let (output, _) = race_with_harness(
        TestEnvironment::new().write_scenario(&rubric),
        HARNESS,
        answers,
    );
    assert_eq!(
        get_outcome(&output.get_custom_track()),
        json!(["passed", true, 1])
    );
    assert_eq!(output.get_check_result("own.toml", "t")["status"], "failed");
}

#[test]
fn harness_limit_on_tool_calls_applies_to_each_iteration_anew() {
    let harness = format!(
        "{HARNESS}{}",
        format_check("own", "trajectory", "max_calls = 1")
    );
    let answers = [
        create_shell_call("ls"),
        create_shell_call("echo 42 > answer.txt"),
        MockResponse::from_text("Done."),
    ];
    assert_eq!(
        get_outcome(
            &race_with_harness(
                TestEnvironment::new().write_scenario(&format_answer_check()),
                &harness,
                answers
            )
            .0
            .get_custom_track()
        ),
        json!(["passed", true, 2])
    );
}

#[test]
fn run_checks_names_checks_that_are_judged_later() {
    let rubric =
        format_command_check("1", "true") + &format_check("j", "judge", "question = 'Right?'");
    let (output, requests) = race_with_harness(
        TestEnvironment::new().write_scenario(&rubric),
        HARNESS,
        [call_tool("run_checks"), MockResponse::from_text("Done.")],
    );
    assert_eq!(
        get_last_message(&requests[1].json),
        "1 Check 1: passed\nNot run here, and scored after you reply: j Check j."
    );
    assert_eq!(
        output.list_tool_results()[0]["summary"],
        "1 of 1 passed, 1 judged later"
    );
}

#[test]
fn script_matches_track_by_its_name_on_screen_and_refuses_unknown_one() {
    let environment =
        TestEnvironment::with_server(&MockServer::start_with_sequence([create_answer("41")]));
    environment
        .write_scenario(&format_answer_check())
        .write_file("team.toml", "");
    let run_script = |track: &str| {
        environment.write_file(
            "script.toml",
            format!("[[reply]]\ntrack = '{track}'\ntext = \"answer.txt\\n```\\n42\\n```\""),
        );
        environment
            .run_command(&format!(
                "run task --model scripted/script.toml --track team.toml --out {track}-out"
            ))
            .with_output_directory(&format!("{track}-out"))
    };
    for track in ["team.toml", "team"] {
        assert_eq!(
            run_script(track).assert_exit_code(0).get_track("team.toml")["accepted"],
            true
        );
    }
    run_script("taem")
        .assert_exit_code(2)
        .assert_output_contains("Did you mean `team`?");
}

#[test]
fn runs_started_together_get_directory_each() {
    let server = MockServer::start_with_sequence([create_answer("42")]);
    let environment = TestEnvironment::with_server(&server);
    environment.write_scenario(&format_answer_check());
    let children: Vec<_> = (0..6)
        .map(|_| {
            environment
                .build_command("run task --model lab/coder --track raw")
                .spawn()
                .unwrap()
        })
        .collect();
    for child in children {
        environment.wait_for_output(child).assert_exit_code(0);
    }
    assert_eq!(
        environment
            .resolve_path("twintrack-runs")
            .read_dir()
            .unwrap()
            .count(),
        6
    );
}

#[test]
fn baseline_says_which_checks_have_no_code_to_check_yet() {
    let environment = TestEnvironment::new();
    environment
        .write_scenario(&format!("include = ['python']\n{}", format_answer_check()))
        .write_file("task/starter/answer.txt", "0");
    let (_, requests) = race_with_harness(&environment, HARNESS, [create_answer("42")]);
    let prompt = get_last_message(&requests[0].json);
    assert!(
        prompt.contains("starting files: 1.\nThese have no code to check yet: py.1, py.2, py.3."),
        "{prompt}"
    );
}
