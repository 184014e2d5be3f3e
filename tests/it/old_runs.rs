//! Runs saved in each released format. They are never regenerated.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::path::Path;

use serde_json::{Map, Value};
use twintrack::files::Directory;

use crate::support::TestEnvironment;

/// Copies `tests/runs/NAME` to `out`, and asserts that every command reads it with the saved
/// scores.
fn assert_run_loads(name: &str, last_track_name: &str) -> TestEnvironment {
    let environment = TestEnvironment::new();
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/runs")
        .join(name);
    for (path, file) in Directory::open_existing(&path).unwrap().read_all().unwrap() {
        environment.write_file(&format!("out/{path}"), &file.bytes);
    }
    let expected_tracks: Vec<Map<String, Value>> =
        serde_json::from_str(&environment.read_file("out/tracks.json")).unwrap();
    let actual_tracks = environment
        .run_command("report out")
        .assert_exit_code(0)
        .list_tracks();
    assert_eq!(expected_tracks.len(), actual_tracks.len());
    for (expected, actual) in expected_tracks.iter().zip(&actual_tracks) {
        for (field, value) in expected {
            assert_eq!(&actual[field], value, "{field}");
        }
    }
    environment
        .run_command("replay out --speed 100000")
        .assert_exit_code(0)
        .assert_output_contains(last_track_name);
    environment
        .run_command("resume out")
        .assert_exit_code(0)
        .assert_output_contains("nothing to resume");
    for format in ["atif", "otlp", "junit", "csv"] {
        environment
            .run_command(&format!("export out --format {format} --out {format}"))
            .assert_exit_code(0);
    }
    environment
}

/// A race against a mock server, with a pause, a hint and a fork.
#[test]
fn format_1_run_loads_completely() {
    assert_run_loads("format-1", "raw-fork");
}

/// A scripted race, with a metric and with screenshots in `blobs/`.
#[test]
fn format_2_run_loads_completely() {
    let report = assert_run_loads("format-2", "harness").read_file("out/report.html");
    assert!(report.contains("data:image/jpeg") && report.contains("14 bytes"));
}
