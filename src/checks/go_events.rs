//! Reads the events that `go test -json` prints.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::finding::find_error_line;
use super::test_case::{ID_SEPARATOR, TestCase, TestOutcome, TestScope};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct GoTestEvent {
    action: String,
    package: String,
    test: String,
    output: String,
}

/// Returns the test cases, and the text that `go test -v` would have printed.
pub fn parse_events(report: &str) -> (Vec<TestCase>, String) {
    let mut log = String::new();
    let mut build_log = String::new();
    // By package and test: the last action that changed its state, and its output.
    let mut states = BTreeMap::<_, (String, String)>::new();
    for event in report
        .lines()
        .filter_map(|line| serde_json::from_str::<GoTestEvent>(line).ok())
    {
        log += &event.output;
        if event.package.is_empty() {
            build_log += &event.output;
            continue;
        }
        let (action, output) = states.entry((event.package, event.test)).or_default();
        if ["run", "pass", "fail", "skip"].contains(&event.action.as_str()) {
            *action = event.action;
        } else if !["=== ", "--- ", "FAIL"]
            .iter()
            .any(|prefix| event.output.trim_start().starts_with(prefix))
        {
            *output += &event.output;
        }
    }
    let mut cases = Vec::new();
    for ((package, test), (action, output)) in &states {
        let outcome = match action.as_str() {
            "pass" => TestOutcome::Passed,
            "skip" => TestOutcome::Skipped,
            _ => {
                let trace = if test.is_empty() {
                    format!("{build_log}{output}")
                } else {
                    output.clone()
                };
                let panic_line = trace.lines().find(|line| line.starts_with("panic: "));
                let message = panic_line
                    .unwrap_or_else(|| find_error_line(&trace))
                    .trim()
                    .to_owned();
                TestOutcome::Failed { message, trace }
            }
        };
        if !test.is_empty() {
            let id = format!("{package}{ID_SEPARATOR}{test}");
            cases.push(TestCase {
                id,
                name: test.clone(),
                scope: TestScope::Test,
                outcome,
            });
        } else if let TestOutcome::Failed { .. } = outcome {
            // A failed test is reported already, but a panic also leaves the package's other tests
            // unreached.
            let has_tests = states
                .keys()
                .any(|(other, test)| other == package && !test.is_empty());
            if !has_tests || log.contains("\npanic: ") {
                cases.push(TestCase {
                    id: package.clone(),
                    name: package.clone(),
                    scope: TestScope::Suite,
                    outcome,
                });
            }
        }
    }
    // A parent test whose subtest failed has no message of its own.
    cases.sort_by_key(
        |case| matches!(&case.outcome, TestOutcome::Failed { message, .. } if message.is_empty()),
    );
    (cases, log)
}
