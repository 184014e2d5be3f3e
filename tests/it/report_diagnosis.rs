//! Each kind of finding appears when its events do, and points at them.

use serde_json::json;
use twintrack::events::{CallRole, Event, FailureCause, StopReason, TestCounts};
use twintrack::report::{FailureCategory, FindingKind, diagnose_track};

use crate::run_builder::{
    self, ACCEPTED, REJECTED, RunBuilder, create_run_info, create_track_info,
};

/// Each finding's title and category, and the kinds of the events that it points at.
fn collect_findings(
    add_events: impl FnOnce(&mut RunBuilder) -> &mut RunBuilder,
) -> Vec<(String, FailureCategory, String)> {
    let mut builder = RunBuilder::new(create_run_info("a", &["Slug"]));
    add_events(
        builder
            .start_track(create_track_info("Slug", "harness", 1))
            .add_reply(),
    );
    let format_event =
        |line: &usize| format!("{:?}", builder.records[line - 1].event).replace('(', " ");
    let list_event_kinds = |lines: &[usize]| {
        lines
            .iter()
            .map(|line| format_event(line).split(' ').take(1).collect())
            .collect::<Vec<String>>()
            .join(" ")
    };
    diagnose_track(&builder.build_run().tracks[0])
        .into_iter()
        .map(|finding| {
            (
                finding.title,
                finding.category,
                list_event_kinds(&finding.lines),
            )
        })
        .collect()
}

#[track_caller]
fn assert_finds(
    title: &str,
    category: FailureCategory,
    events: &str,
    add_events: impl FnOnce(&mut RunBuilder) -> &mut RunBuilder,
) {
    assert_eq!(
        collect_findings(add_events),
        [(title.to_owned(), category, events.to_owned())]
    );
}

fn add_test_call<'a>(builder: &'a mut RunBuilder, output: &str) -> &'a mut RunBuilder {
    builder.add_tool_call("shell", json!({ "command": "pytest" }), false, output)
}

#[test]
fn successful_run_has_no_findings() {
    let findings = collect_findings(|builder| {
        builder
            .add_prompt("skills", "- api: design one")
            .add_tool_call("load_skill", json!({ "name": "api" }), true, "");
        for _ in 0..4 {
            add_test_call(builder, "1 failed").add_tool_call(
                "edit_file",
                json!({ "path": "a.py" }),
                true,
                "+1",
            );
        }
        builder
            .add_gate("one", REJECTED)
            .start_iteration()
            .add_gate("two", ACCEPTED)
            .finish_track(StopReason::Passed, ACCEPTED)
    });
    assert_eq!(findings, []);
}

#[test]
fn tool_calls_produce_findings() {
    let three_calls = "ToolStarted ToolStarted ToolStarted";
    assert_finds(
        "Repeated the same call",
        FailureCategory::Model,
        three_calls,
        |builder| (0..3).fold(builder, |builder, _| add_test_call(builder, "1 failed")),
    );
    assert_finds(
        "Tested before a service was ready",
        FailureCategory::HarnessBug,
        "ToolStarted",
        |builder| add_test_call(builder, "ECONNREFUSED"),
    );
    assert_finds(
        "Commands timed out",
        FailureCategory::HarnessBug,
        "ToolStarted",
        |builder| add_test_call(builder, "timed out after 60 s"),
    );
}

#[test]
fn gates_produce_findings() {
    assert_finds(
        "Retried with nothing changed",
        FailureCategory::LoopBug,
        "GateFinished",
        |builder| {
            builder
                .add_gate("one", REJECTED)
                .start_iteration()
                .add_gate("one", REJECTED)
        },
    );
    assert_finds(
        "Caused a regression",
        FailureCategory::Model,
        "GateFinished",
        |builder| {
            builder
                .add_gate("one", "+-+++")
                .start_iteration()
                .add_gate("two", "-++++")
        },
    );
    assert_finds(
        "Stopped while still improving",
        FailureCategory::LoopBug,
        "Stopped",
        |builder| {
            builder
                .add_gate("one", "--+++")
                .start_iteration()
                .add_gate("two", "-++++")
                .finish_track(StopReason::MaxIterations, "-++++")
        },
    );
    let worse = collect_findings(|builder| {
        builder
            .add_gate("one", "-++++")
            .start_iteration()
            .add_gate("two", "--+++")
            .finish_track(StopReason::Plateau, "--+++")
    });
    assert!(
        worse
            .iter()
            .any(|(title, ..)| title == "Delivered worse than its best")
    );
}

#[test]
fn stop_reasons_produce_findings() {
    assert_finds(
        "The gate passed but held-out checks failed",
        FailureCategory::LoopBug,
        "Scored",
        |builder| builder.finish_track(StopReason::Passed, "++-++"),
    );
    assert_finds(
        "A check is flaky",
        FailureCategory::HarnessBug,
        "Scored",
        |builder| builder.finish_track(StopReason::Passed, "-++++"),
    );
    assert_finds(
        "Stopped before the work was done",
        FailureCategory::LoopBug,
        "Scored Scored",
        |builder| builder.finish_track(StopReason::Finished, REJECTED),
    );
    assert_finds(
        "Cancelled",
        FailureCategory::External,
        "Stopped",
        |builder| builder.finish_track(StopReason::Cancelled, ""),
    );
}

#[test]
fn model_calls_produce_findings() {
    assert_finds(
        "The context kept growing",
        FailureCategory::HarnessBug,
        "CallStarted CallStarted",
        |builder| builder.add_call(CallRole::Worker, 50_000, ""),
    );
    assert_finds(
        "Provider calls failed",
        FailureCategory::External,
        "Retry",
        |builder| {
            builder.emit_after(
                0,
                Event::Retry {
                    reason: "429".into(),
                    attempt: 1,
                    max_attempts: 5,
                    wait_ms: 10,
                },
            )
        },
    );
    assert_eq!(
        diagnose_track(&run_builder::build_race().build_run().tracks[0])[1].title,
        "Code blocks named no file"
    );
}

#[test]
fn call_that_failed_by_fault_of_model_is_malformed_tool_call() {
    for (failure_cause, expected) in [
        (FailureCause::Model, vec![json!("malformed_tool_call")]),
        (FailureCause::Provider, Vec::new()),
    ] {
        let mut builder = RunBuilder::new(create_run_info("run", &["Slug"]));
        builder
            .start_track(create_track_info("Slug", "harness", 1))
            .add_reply();
        for record in &mut builder.records {
            if let Event::CallFinished { error, cause, .. } = &mut record.event {
                *error = Some("tool_use_failed".into());
                *cause = Some(failure_cause);
            }
        }
        let findings = diagnose_track(&builder.build_run().tracks[0]);
        let kinds: Vec<_> = findings.iter().map(|finding| json!(finding.kind)).collect();
        assert_eq!(kinds, expected);
    }
}

#[test]
fn fewer_passing_tests_in_failing_suite_is_regression() {
    for (passed_counts, expected) in [
        ([7, 3], vec![FindingKind::Regression]),
        ([3, 7], Vec::new()),
    ] {
        let mut builder = RunBuilder::new(create_run_info("run", &["Slug"]));
        builder
            .start_track(create_track_info("Slug", "harness", 1))
            .add_gate("one", "-++++")
            .start_iteration()
            .add_gate("two", "-++++");
        let suite_results =
            builder
                .records
                .iter_mut()
                .filter_map(|record| match &mut record.event {
                    Event::Checked(result) if result.id == "1.1" => Some(result),
                    _ => None,
                });
        for (result, passed) in suite_results.zip(passed_counts) {
            result.tests = Some(TestCounts { passed, total: 8 });
        }
        let findings = diagnose_track(&builder.build_run().tracks[0]);
        let kinds: Vec<_> = findings.iter().map(|finding| finding.kind).collect();
        assert_eq!(kinds, expected);
    }
}
