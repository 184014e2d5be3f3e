//! What decides a verdict, and the marks and findings beside it.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::{Value, json};
use twintrack::events::*;
use twintrack::report::{FailureCategory, FindingKind, Summary, diagnose_track};
use twintrack::tui::race::{EventSource, RaceScreen, ReplayPlayer};

use crate::mock_server::{MockResponse, MockServer};
use crate::pty::{press_keys, render_screen};
use crate::run_builder::{
    ACCEPTED, REJECTED, RunBuilder, create_run_info, create_track_info, parse_results,
};
use crate::support::*;

/// Eight tests, of which the first `$(cat answer.txt)` pass.
const SUITE: &str = r#"passing=$(cat answer.txt 2>/dev/null || echo 0)
{ echo '<testsuite>'
for n in 1 2 3 4 5 6 7 8; do
  if [ $n -le $passing ]; then echo "<testcase name='t$n'/>"; else echo "<testcase name='t$n'><failure/></testcase>"; fi
done
echo '</testsuite>'; } > $JUNIT"#;

/// A model that gives `raw_answer` when it is offered no tools, and `other_answer` otherwise.
fn start_model(raw_answer: &'static str, other_answer: &'static str) -> MockServer {
    MockServer::start_with_handler(move |request| {
        create_answer(if request["tools"].is_null() {
            raw_answer
        } else {
            other_answer
        })
    })
}

fn render_run_screen(run_directory: &std::path::Path, keys: &str) -> String {
    let log = std::fs::read_to_string(run_directory.join(log::FILE_NAME)).unwrap();
    render_records(
        log.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect(),
        keys,
    )
}

fn render_records(records: Vec<EventRecord>, keys: &str) -> String {
    let mut race = RaceScreen::new(EventSource::Replay(ReplayPlayer::new(records, 1.0)));
    race.seek_to(u64::MAX);
    press_keys(&mut race, keys);
    render_screen(&mut race, 120, 24).to_string()
}

/// Asserts that the headless output, all three reports and the screen hold `expected`.
#[track_caller]
fn assert_shown_everywhere(output: &CommandOutput, expected: &str) {
    let reports = ["json", "md", "html"].map(|extension| {
        std::fs::read_to_string(output.output_directory.join(format!("report.{extension}")))
            .unwrap()
    });
    for text in reports.into_iter().chain([
        output.stdout.clone(),
        render_run_screen(&output.output_directory, ""),
    ]) {
        assert!(
            text.replace("&#x2f;", "/").contains(expected),
            "`{expected}` is not in:\n{text}"
        );
    }
}

fn list_finding_kinds(track: &Value) -> Vec<&str> {
    track["diagnosis"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["kind"].as_str().unwrap())
        .collect()
}

#[test]
fn tests_inside_suite_decide_race() {
    let server = start_model("3", "7");
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_check("1", "tests", "run = 'sh $CHECKS/suite.sh'"))
        .write_file("task/checks/suite.sh", SUITE);
    let output = environment
        .run_race("--track raw --track agent")
        .assert_exit_code(0);
    assert_eq!(output.read_report()["conclusion"]["winner"], "agent");
    assert_eq!(
        output.get_check_result("agent", "1")["tests"],
        json!({ "passed": 7, "total": 8 })
    );
    assert_eq!(
        output.get_track("raw")["reply"],
        "answer.txt\n```\n3\n```\n"
    );
    assert_shown_everywhere(&output, "7/8 tests against 3/8");
    assert!(render_run_screen(&output.output_directory, "").contains("3/8 tests"));
}

#[test]
fn metric_decides_race_only_beyond_its_noise() {
    let conclude = |values: [f64; 2]| {
        let mut info = create_run_info("run", &["Pack"]);
        let metric = Metric {
            direction: Direction::Minimize,
            target: 9500.0,
            unit: Some("bytes".into()),
        };
        info.scenarios[0].checks[1].metric = Some(metric);
        let mut builder = RunBuilder::new(info);
        for (name, value) in ["raw", "harness"].into_iter().zip(values) {
            let mut results = parse_results(ACCEPTED);
            results[1].measurement = Some(Measurement { value, noise: 5.0 });
            builder
                .start_track(create_track_info("Pack", name, 1))
                .add_reply()
                .stop_track(StopReason::Finished, "", results);
        }
        Summary::from_runs(&[builder.build_run()]).build_conclusion()
    };
    let conclusion = conclude([9410.0, 9000.0]);
    assert!(
        conclusion
            .headline
            .starts_with("harness beat raw on Pack: accepted with 9000 bytes against 9410 bytes")
    );
    assert_eq!(conclude([9003.0, 9000.0]).winner, None);
}

#[test]
fn leaderboard_orders_tracks_by_tests_passed() {
    let mut builder = RunBuilder::new(create_run_info("run", &["Slug"]));
    for passed in 0..12 {
        let mut results = parse_results(REJECTED);
        results[0].tests = Some(TestCounts { passed, total: 20 });
        builder
            .start_track(create_track_info("Slug", &format!("track{passed}"), 1))
            .add_reply()
            .stop_track(StopReason::Finished, "", results);
    }
    let screen = render_records(builder.records, "b");
    let offsets = ["11/20 tests", "10/20 tests", " 3/20 tests"]
        .map(|label| screen.find(label).expect(&screen));
    assert!(offsets.is_sorted(), "{screen}");
}

#[test]
fn track_that_got_findings_on_deciding_tests_is_marked() {
    let environment = TestEnvironment::new();
    let answers = || [create_answer("41"), create_answer("42")];
    let (output, _) = race_with_harness(
        environment.write_scenario(&format_answer_check()),
        "extends = 'harness'",
        answers(),
    );
    assert_shown_everywhere(
        &output,
        "Shown the tests that decide its acceptance, with none held out",
    );
    assert_eq!(output.get_custom_track()["was_shown_deciding_tests"], true);

    let (output, _) = race_with_harness(&environment, "extends = 'harness'", [create_answer("42")]);
    assert_eq!(output.get_custom_track()["was_shown_deciding_tests"], false);
    environment.write_scenario(
        &(format_answer_check()
            + &format_check("2", "command", "run = 'test -f answer.txt'\nholdout = true")),
    );
    assert_eq!(
        race_with_harness(&environment, "extends = 'harness'", answers())
            .0
            .get_custom_track()["was_shown_deciding_tests"],
        false
    );
}

#[test]
fn access_lesson_names_tracks_that_had_facts() {
    let server = start_model("41", "42");
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_answer_check())
        .write_file(
            "task/scenario.toml",
            "title = 'A task'\naccess_lesson = true\n",
        );
    environment.write_file("task/AGENTS.md", "The answer is 42.");
    assert_shown_everywhere(
        &environment.run_race("").assert_exit_code(0),
        "only harness had the facts",
    );
}

#[test]
fn failing_reference_solution_marks_verdict() {
    let server = start_model("42", "42");
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_answer_check())
        .write_file("task/solution/answer.txt", "41\n");
    let output = environment
        .run_race("")
        .assert_exit_code(0)
        .assert_output_contains("! The reference solution of task fails spec check 1");
    assert_shown_everywhere(&output, "The reference solution of task fails spec check 1");
}

#[test]
fn reply_truncated_by_output_limit_is_not_reported_as_done() {
    let server = MockServer::start_with_handler(|_| {
        MockResponse::from_text("First I will").with_output_limit_reached()
    });
    let environment = TestEnvironment::with_server(&server);
    let output = environment
        .write_scenario(&format_answer_check())
        .run_race("--track raw")
        .assert_exit_code(0);
    let markdown = environment.read_file("out/report.md");
    assert!(
        markdown.contains("cut off by the output limit") && !markdown.contains("said it was done"),
        "{markdown}"
    );
    assert_eq!(
        list_finding_kinds(&output.get_track("raw")),
        ["truncated_reply"]
    );
}

#[test]
fn assumed_price_is_stated_and_its_stop_names_price_setting() {
    let server =
        MockServer::start_with_handler(|_| create_shell_call("true").with_usage(500_000, 10));
    let environment = TestEnvironment::new();
    environment
        .write_scenario(&format_answer_check())
        .write_file(CONFIG, server.build_config());
    let output = environment
        .run_race("--track agent")
        .assert_exit_code(0)
        .assert_output_contains("spending stops at $2.00 at an assumed price ($5 in, $25 out");
    let output = output.assert_output_contains(
        "`twintrack resume` with the model's `price` set in the configuration carries on",
    );
    let track = output.get_track("agent");
    assert_eq!(
        (&track["cause"], &track["diagnosis"][0]["blame"]),
        (&json!("user"), &json!("user"))
    );
    environment
        .run_command("export out --format junit --out junit")
        .assert_exit_code(0);
    assert!(
        environment
            .read_file("junit/junit.xml")
            .contains("errors=\"1\"")
    );
}

#[test]
fn requirement_with_nothing_to_compare_fails() {
    let server = start_model("42", "42");
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_answer_check())
        .run_race("--track raw --require-not-worse raw")
        .assert_exit_code(2)
        .assert_output_contains("nothing to compare");
    assert!(server.list_requests().is_empty());
    environment.run_race("--track raw").assert_exit_code(0);
    environment
        .run_command("report out --require-not-worse raw")
        .assert_exit_code(1)
        .assert_output_contains("nothing to compare");
}

#[test]
fn differing_prompts_and_scenario_files_are_named_and_never_pooled() {
    let create_run = |id: &str, prompts_version: &str, spec_version: &str| {
        let mut info = RunInfo {
            prompts_version: prompts_version.into(),
            ..create_run_info(id, &["Slug"])
        };
        info.scenarios[0].version = spec_version.into();
        let files = [("rubric.toml", "same"), ("spec.md", spec_version)];
        info.scenarios[0].file_versions = files
            .map(|(path, version)| (path.into(), version.into()))
            .into();
        RunBuilder::new(info)
            .add_trials("Slug", "raw", 1, 1)
            .build_run()
    };
    let runs = [
        ("a", "p1", "v1"),
        ("b", "p1", "v1"),
        ("c", "p2", "v1"),
        ("d", "", "v1"),
        ("e", "p1", "v2"),
    ];
    let runs = runs
        .map(|(id, prompts_version, spec_version)| create_run(id, prompts_version, spec_version));
    let summary = Summary::from_runs(&runs);
    let rows: Vec<_> = summary
        .rows
        .iter()
        .map(|row| (row.name.as_str(), row.trial_count))
        .collect();
    assert_eq!(
        rows,
        [
            ("raw", 2),
            ("raw (prompts p2)", 1),
            ("raw (older prompts)", 1),
            ("raw (scenario v2)", 1)
        ]
    );
    let caveats = summary.build_conclusion().caveats.join("\n");
    assert!(
        caveats.contains("built-in prompts") && caveats.contains("version v2 differs in spec.md."),
        "{caveats}"
    );
}

#[test]
fn failure_category_follows_typed_cause() {
    for (stop, cause, expected) in [
        (
            StopReason::Error,
            Some(FailureCause::Twintrack),
            FailureCategory::HarnessBug,
        ),
        (
            StopReason::Error,
            Some(FailureCause::Provider),
            FailureCategory::External,
        ),
        (
            StopReason::Blocked,
            Some(FailureCause::Machine),
            FailureCategory::External,
        ),
        (
            StopReason::Budget,
            Some(FailureCause::User),
            FailureCategory::User,
        ),
        (
            StopReason::Budget,
            Some(FailureCause::Model),
            FailureCategory::Model,
        ),
        (StopReason::Budget, None, FailureCategory::Model),
    ] {
        let mut builder = RunBuilder::new(create_run_info("run", &["Slug"]));
        let stopped = Event::Stopped {
            stop,
            reason: String::new(),
            delivered: None,
            cause,
        };
        builder
            .start_track(create_track_info("Slug", "harness", 1))
            .emit_after(0, stopped);
        assert_eq!(
            diagnose_track(&builder.build_run().tracks[0])[0].category,
            expected,
            "{stop} {cause:?}"
        );
    }
}

#[test]
fn unused_skill_and_example_block_are_findings_only_in_rejected_work() {
    let list_kinds = |outcomes| {
        let mut builder = RunBuilder::new(create_run_info("run", &["Slug"]));
        builder
            .start_track(create_track_info("Slug", "harness", 1))
            .emit_after(
                0,
                Event::Prompt {
                    is_fresh: true,
                    parts: Vec::new(),
                    skills: vec!["api".into()],
                },
            )
            .add_reply()
            .emit_after(
                0,
                Event::FilesWritten {
                    written_paths: Vec::new(),
                    line_count: 0,
                    skipped_blocks: vec!["a python block".into()],
                },
            )
            .finish_track(StopReason::Finished, outcomes);
        Vec::from_iter(
            diagnose_track(&builder.build_run().tracks[0])
                .iter()
                .map(|finding| finding.kind),
        )
    };
    assert_eq!(list_kinds(ACCEPTED), []);
    assert_eq!(
        list_kinds(REJECTED),
        [
            FindingKind::PrematureExit,
            FindingKind::UnplacedBlock,
            FindingKind::UnusedSkill
        ]
    );
}

#[test]
fn count_of_failing_checks_includes_held_out_ones() {
    let run = RunBuilder::new(create_run_info("run", &["Slug"]))
        .add_trial(create_track_info("Slug", "raw", 1), "---++")
        .build_run();
    let expected =
        "The model stopped with 3 spec checks failing, 1 of them held out: 1.1, 1.2, 1.3.";
    assert_eq!(diagnose_track(&run.tracks[0])[0].detail, expected);
}

#[test]
fn access_lesson_counts_only_sources_that_scenario_has() {
    let describe_lesson = |paths: &[&str]| {
        let mut info = create_run_info("run", &["Depot"]);
        info.scenarios[0].is_access_lesson = true;
        info.scenarios[0].file_versions = paths
            .iter()
            .map(|path| (path.to_string(), "v1".into()))
            .collect();
        let mut builder = RunBuilder::new(info);
        for (name, parts) in [
            ("raw", vec![]),
            ("ruled", vec![Part::Rules, Part::Skills, Part::Tools]),
            ("connected", vec![Part::Mcp, Part::Tools]),
        ] {
            let mut track = create_track_info("Depot", name, 1);
            track.harness.parts = parts.into_iter().collect();
            builder.add_trial(track, ACCEPTED);
        }
        Summary::from_runs(&[builder.build_run()])
            .build_conclusion()
            .get_marks()
            .concat()
    };
    for (paths, expected) in [
        (&["mcp.json", "spec.md"][..], "only connected had the facts"),
        (&["skills/depot/SKILL.md"], "only ruled had the facts"),
        (
            &["AGENTS.md", "mcp.json"],
            "only ruled (rules, no MCP servers), connected (MCP servers, no rules) had",
        ),
    ] {
        let mark = describe_lesson(paths);
        assert!(mark.contains(expected), "{mark}");
    }
}
