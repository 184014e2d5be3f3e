//! Lessons, printed and on screen. A printed lesson exits with 1 unless both races end as its
//! `lesson.toml` says.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use regex::Regex;
use twintrack::exercises::Lesson;

use crate::mock_server::{MockResponse, MockServer};
use crate::pty::{ENTER, ESC, Pty};
use crate::support::{CONFIG, TestEnvironment};

/// The cells of the last row of figures that has this label.
fn parse_metrics_row(printed: &str, label: &str) -> Vec<String> {
    let row = printed
        .lines()
        .rfind(|line| line.starts_with(&format!("{label}  ")))
        .unwrap();
    row.split("  ")
        .map(str::trim)
        .filter(|cell| !cell.is_empty())
        .skip(1)
        .map(str::to_owned)
        .collect()
}

fn parse_cost(printed: &str, label: &str) -> f64 {
    parse_metrics_row(printed, label)
        .last()
        .unwrap()
        .trim_start_matches('$')
        .parse()
        .unwrap()
}

/// The columns of a lesson's table that do not depend on token counts.
#[derive(Debug, PartialEq)]
struct Outcome {
    checks: String,
    iterations: u32,
    user_turns: u32,
}

/// The outcome of a race in which the user typed nothing.
fn create_outcome(checks: &str, iterations: u32) -> Outcome {
    Outcome {
        checks: checks.to_owned(),
        iterations,
        user_turns: 0,
    }
}

fn parse_outcome(printed: &str, label: &str) -> Outcome {
    let cells = parse_metrics_row(printed, label);
    Outcome {
        checks: cells[1].clone(),
        iterations: cells[2].parse().unwrap(),
        user_turns: cells[3].parse().unwrap(),
    }
}

/// Prints the lesson `name` once with each of its three changes, and returns the outputs.
#[track_caller]
fn run_with_each_change(
    name: &str,
    expected_before: Outcome,
    expected_after: [Outcome; 3],
) -> [String; 3] {
    let environment = TestEnvironment::new();
    let printed = [1, 2, 3].map(|change| {
        environment
            .run_command(&format!("learn {name} --change {change}"))
            .assert_exit_code(0)
            .stdout
    });
    assert_eq!(parse_outcome(&printed[0], "before"), expected_before);
    assert_eq!(
        printed
            .each_ref()
            .map(|printed| parse_outcome(printed, "after")),
        expected_after
    );
    assert_eq!(
        environment.resolve_path("").read_dir().unwrap().count(),
        0,
        "a lesson leaves nothing behind"
    );
    printed
}

#[test]
fn user_relays_failures_until_findings_are_enabled() {
    let [_, findings, _] = run_with_each_change(
        "you-are-the-loop",
        Outcome {
            user_turns: 3,
            ..create_outcome("3/3", 4)
        },
        [
            create_outcome("2/3", 6),
            create_outcome("3/3", 3),
            create_outcome("2/3", 6),
        ],
    );
    assert!(findings.contains("Typed for you: 1900 is not a leap year."));
}

#[test]
fn only_gate_prevents_premature_exit() {
    let [rule, ..] = run_with_each_change(
        "premature-exit",
        create_outcome("1/3", 1),
        [
            create_outcome("1/3", 1),
            create_outcome("1/3", 1),
            create_outcome("3/3", 2),
        ],
    );
    assert!(
        rule.contains("none left"),
        "it checks again, with the same search"
    );
}

#[test]
fn only_specific_question_changes_judge_verdict() {
    let [votes, question, _] = run_with_each_change(
        "flattering-judge",
        create_outcome("1/2", 1),
        [
            create_outcome("1/2", 1),
            create_outcome("2/2", 2),
            create_outcome("1/2", 1),
        ],
    );
    assert!(parse_cost(&votes, "after") > parse_cost(&votes, "before"));
    assert!(question.contains("backup.sh:2 No"));
}

#[test]
fn only_plateau_stops_unproductive_spending() {
    let [plateau, budget, rule] = run_with_each_change(
        "cash-pit",
        create_outcome("1/2", 16),
        [
            create_outcome("1/2", 4),
            create_outcome("1/2", 19),
            create_outcome("1/2", 16),
        ],
    );
    let before = parse_cost(&plateau, "before");
    assert!(parse_cost(&plateau, "after") < before / 5.0);
    assert!(parse_cost(&budget, "after") > before && parse_cost(&rule, "after") > before * 0.9);
}

#[test]
fn ralph_needs_progress_file() {
    run_with_each_change(
        "ralph",
        create_outcome("1/3", 4),
        [
            create_outcome("1/3", 6),
            create_outcome("1/3", 4),
            create_outcome("3/3", 3),
        ],
    );
}

#[test]
fn only_check_prevents_repeated_mistake() {
    let [_, check, _] = run_with_each_change(
        "ratchet",
        create_outcome("1/2", 1),
        [
            create_outcome("1/2", 1),
            create_outcome("2/2", 2),
            create_outcome("1/2", 1),
        ],
    );
    assert!(check.contains("✗ quotes Arguments are in quotes"));
}

#[test]
fn only_tool_fixes_harness_bug() {
    run_with_each_change(
        "loop-or-harness",
        create_outcome("0/1", 3),
        [
            create_outcome("0/1", 3),
            create_outcome("0/1", 5),
            create_outcome("1/1", 1),
        ],
    );
}

#[test]
fn only_smaller_harness_is_as_cheap_as_raw() {
    let [gate, limit, brief] = run_with_each_change(
        "not-worth-it",
        create_outcome("1/1", 1),
        std::array::from_fn(|_| create_outcome("1/1", 1)),
    );
    let raw = parse_cost(&gate, "raw");
    let before = parse_cost(&gate, "before");
    assert!(before > raw * 10.0);
    assert_eq!(
        (parse_cost(&gate, "after"), parse_cost(&limit, "after")),
        (raw, before)
    );
    assert!(parse_cost(&brief, "after") > before * 0.9);
}

#[test]
fn without_terminal_lessons_are_listed_and_printed_with_effective_change() {
    let environment = TestEnvironment::new();
    let lessons = Lesson::load_all().unwrap();
    let listed = environment.run_command("learn").assert_exit_code(0).stdout;
    assert_eq!(lessons.len(), 8);
    for Lesson {
        number,
        name,
        outline,
        ..
    } in &lessons
    {
        assert!(listed.contains(&format!("{number}  {name}")));
        let effective_changes: Vec<_> = outline
            .changes
            .iter()
            .filter(|change| change.is_effective)
            .collect();
        assert_eq!(
            (outline.changes.len(), effective_changes.len()),
            (3, 1),
            "{name}"
        );
        let output = environment
            .run_command(&format!("learn {number}"))
            .assert_exit_code(0);
        output
            .assert_output_contains("scripted")
            .assert_output_contains(&effective_changes[0].attempt.result)
            .assert_output_contains(&outline.idea);
    }
}

#[test]
fn wrong_name_or_number_is_refused() {
    let environment = TestEnvironment::new();
    environment
        .run_command("learn ralf")
        .assert_exit_code(2)
        .assert_output_contains("Did you mean `ralph`?");
    environment
        .run_command("learn ralph --change 0")
        .assert_exit_code(2)
        .assert_output_contains("from 1 to 3");
}

fn read_screen_lines(pty: &Pty) -> String {
    let terminal = pty.terminal.lock().unwrap();
    let screen = terminal.screen();
    screen
        .rows(0, u16::MAX)
        .map(|row| format!("{}\n", row.trim_end()))
        .collect()
}

/// The screen at 80x24 and at 200x50, without what depends on the clock or the machine's sandbox.
fn capture_at_both_sizes(pty: &mut Pty, footer_suffix: &str) -> String {
    let nondeterministic_text =
        Regex::new(r" +(SCRIPTED .*|\d\d:\d\d|first token .* tok/s)").unwrap();
    pty.wait_for_text(footer_suffix);
    let mut capture_screen = |columns, rows| {
        // A resize redraws everything, and what is left of the last frame must not be taken for
        // that.
        pty.terminal.lock().unwrap().process(b"\x1b[2J");
        pty.resize_terminal(columns, rows)
            .wait_until("a whole frame", |pty| {
                let text = read_screen_lines(pty);
                text.contains("╯\n")
                    && text
                        .lines()
                        .last()
                        .is_some_and(|footer| footer.ends_with(footer_suffix))
            });
        nondeterministic_text
            .replace_all(&read_screen_lines(pty), " …")
            .into_owned()
    };
    let both = format!("{}\n{}", capture_screen(80, 24), capture_screen(200, 50));
    capture_screen(100, 30);
    both
}

#[test]
fn lesson_is_taken_by_keys() {
    let environment = TestEnvironment::new();
    let mut pty = Pty::start_twintrack(&environment, "learn");
    insta::assert_snapshot!(
        "menu",
        capture_at_both_sizes(pty.wait_for_text("A small job needs"), "esc back")
    );
    pty.send_keys(ENTER)
        .wait_for_text("Predict:")
        .send_keys("3")
        .send_keys(ENTER)
        .wait_for_text("Your turn.")
        .wait_for_text("SCRIPTED");
    insta::assert_snapshot!("captioned_race", capture_at_both_sizes(&mut pty, "q quit"));
    pty.send_keys("hfix it\r")
        .wait_for_text("Which year fails?")
        .wait_for_text("Your turn.");
    pty.send_keys("h1900 is wrong\r")
        .wait_for_text("broke another year")
        .send_keys("hnow 2000\r")
        .wait_for_text("All three pass")
        .send_keys(ENTER);
    insta::assert_snapshot!(
        "card",
        capture_at_both_sizes(pty.wait_for_text("Your prediction held"), "esc back")
    );

    pty.send_keys(ENTER)
        .wait_for_text("Choose one change")
        .send_keys(ENTER)
        .wait_for_text("+manual = false")
        .send_keys(ENTER);
    pty.wait_for_text("learned nothing")
        .send_keys(ENTER)
        .wait_for_text("That did not help")
        .send_keys(ENTER)
        .wait_for_text("(tried)");
    pty.send_keys("2")
        .send_keys(ENTER)
        .wait_for_text("+findings = true")
        .send_keys(ENTER)
        .wait_for_text("hands off the keyboard")
        .send_keys(ENTER);
    pty.wait_for_text("That helped")
        .wait_for_text("before  accepted  3/3     4           3")
        .wait_for_text("after   accepted  3/3     3           0");
    pty.send_keys(ENTER)
        .wait_for_text("Lesson 2: The premature exit")
        .send_keys(ESC)
        .wait_for_text("A small job needs")
        .send_keys(ESC)
        .assert_exit_code(0);
    assert!(!environment.resolve_path("twintrack-runs").exists());
}

#[test]
fn cancelled_race_gets_no_lesson_explanation() {
    let environment = TestEnvironment::new();
    let mut pty = Pty::start_twintrack(&environment, "learn you-are-the-loop");
    pty.wait_for_text("Predict:")
        .send_keys(ENTER)
        .wait_for_text("Your turn.")
        .send_keys("x")
        .wait_for_text("did not reach the lesson's ending");
    pty.send_keys(ENTER)
        .wait_for_text("Race again")
        .send_keys(ENTER)
        .wait_for_text("its first try")
        .send_keys("q")
        .assert_exit_code(0);
}

#[test]
fn launcher_opens_lessons_and_comes_back() {
    let environment = TestEnvironment::new();
    let server = MockServer::start_with_request_handler(|_| MockResponse::from_status(500, "down"));
    let local = ["ollama", "lmstudio", "llamacpp", "vllm"];
    environment.write_file(
        CONFIG,
        local
            .map(|name| {
                server
                    .build_config()
                    .replace("providers.lab", &format!("providers.{name}"))
            })
            .concat(),
    );
    Pty::start_twintrack(&environment, "")
        .wait_for_text("Slugify")
        .send_keys("L")
        .wait_for_text("The cash pit")
        .send_keys(ESC)
        .wait_for_text("Slugify")
        .send_keys("q")
        .assert_exit_code(0);
}
