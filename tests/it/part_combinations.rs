//! Any combination of parts either is refused for a missing prerequisite, or terminates within its
//! limits.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use strum::IntoEnumIterator;
use twintrack::events::Part;
use twintrack::scenario::Harness;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

/// Stated here again, so that the test does not take them from the code under test.
const PREREQUISITES: [(&str, &str); 8] = [
    ("skills", "tools"),
    ("mcp", "tools"),
    ("findings", "gate"),
    ("one_change", "gate"),
    ("keep_best", "gate"),
    ("plateau", "gate"),
    ("ask_on_plateau", "plateau"),
    ("past_target", "plateau"),
];
const MAX_ITERATIONS: usize = 4;
const MAX_TOOL_CALLS: usize = 3;

/// `tools`, `gate` and `plateau` are usually on, or most combinations would be refused.
fn generate_parts() -> impl Strategy<Value = Vec<String>> {
    let generate_switch = |part: Part| {
        prop::bool::weighted(
            if PREREQUISITES
                .iter()
                .any(|(_, name)| *name == part.to_string())
            {
                0.85
            } else {
                0.35
            },
        )
    };
    Part::iter()
        .map(generate_switch)
        .collect::<Vec<_>>()
        .prop_map(|switches| {
            Part::iter()
                .zip(switches)
                .filter(|(_, is_on)| *is_on)
                .map(|(part, _)| part.to_string())
                .collect()
        })
}

fn create_reply(behaviour: usize, call_index: usize) -> MockResponse {
    match behaviour {
        0 => create_answer("42"),
        1 => create_answer(&(100 + call_index).to_string()),
        2 => create_shell_call(&format!("echo {call_index} >> notes.txt")),
        3 => create_shell_call("false"),
        4 => MockResponse::from_text("Which base?"),
        5 => MockResponse::from_text("")
            .with_tool_call("shell", "{\"comm")
            .with_output_limit_reached(),
        _ => MockResponse::from_text("Done."),
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 20, ..Config::default() })]

    #[test]
    fn combination_terminates_within_limits_unless_prerequisite_is_missing(
        parts in generate_parts(),
        behaviours in prop::collection::vec(0..7_usize, 1..4),
    ) {
        let is_on = |name: &str| parts.iter().any(|part| part == name);
        let call_count = AtomicUsize::new(0);
        let server = MockServer::start_with_handler(move |request| {
            let index = call_count.fetch_add(1, Ordering::SeqCst);
            let behaviour = behaviours[index % behaviours.len()];
            let needs_tools = matches!(behaviour, 2 | 3 | 5);
            create_reply(if needs_tools && request.get("tools").is_none() { 1 } else { behaviour }, index)
        });
        let switches: String = parts.iter().map(|part| format!("{part} = true\n")).collect();
        let harness = format!("[limits]\niterations = {MAX_ITERATIONS}\npatience = 1\ntool_calls = {MAX_TOOL_CALLS}\n[parts]\n{switches}");
        let environment = TestEnvironment::with_server(&server);
        let output = environment.write_scenario(&format_answer_check()).write_file("task/starter/answer.txt", "0\n").write_file("own.toml", harness).run_race("--track own.toml");

        if PREREQUISITES.iter().any(|(part, prerequisite)| is_on(part) && !is_on(prerequisite)) {
            output.assert_exit_code(2).assert_output_contains("own.toml: the part `");
            prop_assert!(server.list_requests().is_empty());
        } else {
            let track = output.assert_exit_code(0).get_custom_track();
            prop_assert!((1..=MAX_ITERATIONS as u64).contains(&track["iterations"].as_u64().unwrap()));
            // Each reply may be preceded by three that are truncated.
            prop_assert!(server.list_requests().len() <= MAX_ITERATIONS * (MAX_TOOL_CALLS + 1) * 4);
            prop_assert!(track["accepted"].is_boolean());
            prop_assert!(track["stop"] != "passed" || is_on("gate") && track["accepted"] == true);
            prop_assert!(is_on("gate") || !track["stop_reason"].as_str().unwrap().contains("no new best"));
        }
    }
}

#[test]
fn inherited_part_becomes_inactive_with_its_prerequisite() {
    let harness = "extends = 'harness'\n[parts]\ngate = false\nprogress = true";
    let (output, _) = race_with_harness(
        TestEnvironment::new().write_scenario(&format_answer_check()),
        harness,
        ["1", "2", "3", "4", "5"].map(create_answer),
    );
    assert_eq!(output.get_custom_track()["stop"], "max_iterations");
}

/// Saved runs hold these, and `resume` and merged reports compare them.
#[test]
fn bundled_harness_versions_are_stable() {
    let versions = ["raw", "harness", "ralph", "manual"]
        .map(|name| Harness::load_harness(name).unwrap().to_info().version);
    assert_eq!(
        versions,
        [
            "2e8f756516eed4b0",
            "d373cfbd5b7f52f7",
            "bbeb1de29cf0584e",
            "a49632b2d0faad22"
        ]
    );
}
