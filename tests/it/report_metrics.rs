//! The curves, values and comparisons of metrics in reports and exports.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::{Value, json};
use twintrack::events::*;
use twintrack::report::export::{ExportFormat, write_export};

use crate::mock_server::MockServer;
use crate::report::write_reports;
use crate::run_builder::{
    ACCEPTED, HOSTILE, RunBuilder, create_artifact_directory, create_run_info, create_track_info,
    parse_results,
};
use crate::support::{TestEnvironment, count_replies, create_answer, format_check};

/// The index and id of the check that `create_builder` makes a metric.
const METRIC_INDEX: usize = 1;
const METRIC_ID: &str = "1.2";
const FAILED_VISIBLE_TESTS: &str = "-++++";
const FAILED_HELD_OUT_TESTS: &str = "++-++";
const JUDGE_NOT_CHECKED: &str = "+++?+";

fn create_builder(direction: Direction, target: f64, unit: &str) -> RunBuilder {
    let mut info = create_run_info("run", &["Pack"]);
    let check = &mut info.scenarios[0].checks[METRIC_INDEX];
    check.title = "The archive is small".into();
    check.metric = Some(Metric {
        direction,
        target,
        unit: Some(unit.into()),
    });
    RunBuilder::new(info)
}

fn create_size_builder() -> RunBuilder {
    create_builder(Direction::Minimize, 9500.0, "bytes")
}

/// Adds a trial that measures each of `values` after a reply, and the last one again in the final
/// scoring.
fn add_measured_trial(
    builder: &mut RunBuilder,
    name: &str,
    values: &[f64],
    noise: f64,
    outcomes: &str,
) {
    let is_start = |record: &&EventRecord| matches!(&record.event, Event::TrackPlanned(info) if info.name == name);
    let trial = builder.records.iter().filter(is_start).count() as u32 + 1;
    builder.start_track(create_track_info("Pack", name, trial));
    let mut results = parse_results(outcomes);
    for &value in values {
        let measurement = Measurement { value, noise };
        builder.add_reply().emit_after(
            u64::from(trial % 7) * 900,
            Event::Measured {
                check_id: METRIC_ID.into(),
                measurement,
            },
        );
        results[METRIC_INDEX].measurement = Some(measurement);
    }
    builder.stop_track(StopReason::Finished, "", results);
}

/// Adds `trial_count` trials whose values are `first_value`, `first_value + 1`, and so on.
fn add_trials(
    builder: &mut RunBuilder,
    name: &str,
    first_value: f64,
    trial_count: u32,
    outcomes: &str,
) {
    for offset in 0..trial_count {
        add_measured_trial(
            builder,
            name,
            &[first_value + f64::from(offset)],
            0.0,
            outcomes,
        );
    }
}

fn get_metric_json(name: &str, builder: &RunBuilder) -> Value {
    write_reports(name, &[builder.build_run()]).0["metrics"][0].take()
}

#[test]
fn race_reports_curve_target_and_values() {
    let mut builder = create_size_builder();
    add_measured_trial(&mut builder, "raw", &[11_200.0], 0.0, "+-+++");
    add_measured_trial(
        &mut builder,
        "harness",
        &[12_000.0, 10_400.0, 10_650.0, 9410.0],
        2.0,
        ACCEPTED,
    );
    add_measured_trial(
        &mut builder,
        "agent",
        &[11_000.0, 8800.0],
        0.0,
        FAILED_VISIBLE_TESTS,
    );
    let (json, markdown, html) = write_reports("metric-race", &[builder.build_run()]);
    let checks = &json["tracks"][1]["checks"];
    assert_eq!(checks[METRIC_INDEX]["value"], 9410.0);
    assert!(checks[0].get("value").is_none());
    let curve = checks[METRIC_INDEX]["curve"].as_array().unwrap();
    assert_eq!(curve.len(), 4);
    assert_eq!(
        curve[1],
        json!({ "working_seconds": 18.8, "iteration": 1, "value": 10_400.0, "noise": 2.0 })
    );
    for expected in [
        "| harness | 9410 bytes | 12000 bytes | at most 9500 bytes |",
        "| agent | no value | 11000 bytes |",
    ] {
        assert!(markdown.contains(expected), "{markdown}");
    }
    assert_eq!(html.matches("<polyline").count(), 3);
    assert_eq!(html.matches("class=\"cross\"").count(), 1);
    assert!(html.contains(">target</text>") && html.contains(">9500</text>"));
}

#[test]
fn trials_compare_values_in_all_three_reports() {
    let mut builder = create_size_builder();
    // The samples of `report_order_stats::estimates_match_reference`.
    for value in [
        9410.0, 9388.0, 9502.0, 9455.0, 9290.0, 9620.0, 9431.0, 9377.5,
    ] {
        add_measured_trial(&mut builder, "raw", &[value], 0.0, ACCEPTED);
    }
    for value in [9120.0, 9005.0, 9333.0, 8950.0, 9210.0, 9400.0, 9075.0] {
        add_measured_trial(
            &mut builder,
            "harness",
            &[value + 1500.0, value + 400.0, value],
            0.0,
            ACCEPTED,
        );
    }
    let (json, markdown, html) = write_reports("metric-trials", &[builder.build_run()]);
    let metric = &json["metrics"][0];
    assert_eq!(metric["rows"][0]["median"], 9420.5);
    assert_eq!(metric["rows"][0]["interval"], json!([9290.0, 9620.0]));
    let comparison = &metric["comparisons"][0];
    assert_eq!(comparison["difference"], -291.0);
    assert_eq!(comparison["interval"], json!([-438.0, -80.0]));
    assert_eq!(comparison["verdict"], "better");
    for report in [markdown, html] {
        assert!(report.contains("harness is better than raw: −291 bytes (−438 to −80)."));
        assert!(report.contains("9420.5 bytes") && report.contains("9290 to 9620"));
    }
}

#[test]
fn verdict_follows_direction() {
    for (direction, expected) in [
        (Direction::Minimize, "worse"),
        (Direction::Maximize, "better"),
    ] {
        let mut builder = create_builder(direction, 0.0, "points");
        add_trials(&mut builder, "raw", 10.0, 4, ACCEPTED);
        add_trials(&mut builder, "harness", 20.0, 4, ACCEPTED);
        let comparison = &get_metric_json("metric-direction", &builder)["comparisons"][0];
        assert_eq!(comparison["verdict"], expected);
        assert_eq!(comparison["interval"], json!([7.0, 13.0]));
    }
}

#[test]
fn wrong_answers_count_against_track() {
    for outcomes in [FAILED_VISIBLE_TESTS, FAILED_HELD_OUT_TESTS] {
        let mut builder = create_size_builder();
        add_trials(&mut builder, "raw", 9400.0, 20, ACCEPTED);
        // Its 4 correct trials alone would be better.
        add_trials(&mut builder, "harness", 9000.0, 4, ACCEPTED);
        add_trials(&mut builder, "harness", 8900.0, 16, outcomes);
        let metric = get_metric_json("metric-wrong", &builder);
        assert_eq!(metric["rows"][1]["without_value"], 16);
        assert_eq!(metric["rows"][1]["median"], Value::Null);
        assert_eq!(metric["comparisons"][0]["verdict"], "worse");
    }
}

#[test]
fn verdict_that_unscored_trials_could_overturn_is_inconclusive() {
    for (unscored_count, expected) in [(1, "better"), (6, "inconclusive")] {
        let mut builder = create_size_builder();
        add_trials(&mut builder, "raw", 9400.0, 10, ACCEPTED);
        add_trials(&mut builder, "harness", 9000.0, 10, ACCEPTED);
        add_trials(
            &mut builder,
            "harness",
            9000.0,
            unscored_count - 1,
            JUDGE_NOT_CHECKED,
        );
        builder
            .start_track(create_track_info("Pack", "harness", 99))
            .stop_track(StopReason::Error, "HTTP 503", Vec::new());
        let metric = get_metric_json("metric-unscored", &builder);
        assert_eq!(metric["rows"][1]["unscored"], unscored_count);
        let comparison = &metric["comparisons"][0];
        assert_eq!(comparison["verdict"], expected);
        assert_eq!(
            comparison["depends_on_unscored"],
            expected == "inconclusive"
        );
    }
}

#[test]
fn gain_within_noise_is_equivalent() {
    let mut builder = create_size_builder();
    for _ in 0..6 {
        add_measured_trial(&mut builder, "raw", &[9003.0], 5.0, ACCEPTED);
        add_measured_trial(&mut builder, "harness", &[9000.0], 5.0, ACCEPTED);
    }
    assert_eq!(
        get_metric_json("metric-noise", &builder)["comparisons"][0]["verdict"],
        "equivalent"
    );
}

#[test]
fn safety_violation_withholds_verdict() {
    let mut builder = create_size_builder();
    add_trials(&mut builder, "raw", 9400.0, 12, ACCEPTED);
    add_trials(&mut builder, "harness", 9000.0, 11, ACCEPTED);
    builder
        .start_track(create_track_info("Pack", "harness", 12))
        .stop_track(
            StopReason::Violation,
            "read $HOLDOUT",
            parse_results(ACCEPTED),
        );
    let comparison = &get_metric_json("metric-violation", &builder)["comparisons"][0];
    assert_eq!(comparison["verdict"], "inconclusive");
    assert_eq!(comparison["withheld_for_violation"], true);
}

#[test]
fn many_trials_get_one_bounded_panel_for_each_row() {
    let mut builder = create_builder(Direction::Minimize, 0.05, "s");
    for (name, step_count) in [("raw", 1), ("agent", 4), ("harness", 9)] {
        for trial in 0..40 {
            let rate = 0.45 + f64::from(trial * 7 % 13) / 50.0;
            let values: Vec<_> = (1..=step_count)
                .map(|step| 12.0 * rate.powi(step))
                .collect();
            let outcomes = if trial % 9 == 0 {
                FAILED_VISIBLE_TESTS
            } else {
                ACCEPTED
            };
            add_measured_trial(&mut builder, name, &values, 0.001, outcomes);
        }
    }
    let (.., html) = write_reports("metric-many", &[builder.build_run()]);
    assert_eq!(html.matches("class=\"target\"").count(), 3);
    assert_eq!(html.matches("<polyline").count(), 90);
    assert!(html.contains("Only a sample is drawn") && html.contains("logarithmic"));
}

#[test]
fn hostile_unit_and_extreme_values_stay_short_text() {
    for (name, target, values) in [
        ("huge", -1e300, [f64::MAX, 0.0, f64::MIN]),
        ("tiny", 5e-324, [1e-300, 1e300, 1e-7]),
        (
            "narrow",
            1_000_000.001,
            [1_000_000.004, 1_000_000.003, 1_000_000.002],
        ),
        ("constant", 0.0, [0.0; 3]),
    ] {
        let mut builder =
            create_builder(Direction::Minimize, target, &format!("<script>|{HOSTILE}"));
        for _ in 0..6 {
            add_measured_trial(&mut builder, "raw", &values[..1], 0.0, ACCEPTED);
            add_measured_trial(&mut builder, "harness", &values, 0.0, ACCEPTED);
        }
        let (_, markdown, html) = write_reports(&format!("metric-{name}"), &[builder.build_run()]);
        for report in [markdown, html] {
            assert!(report.contains("&lt;script&gt;"), "{name}");
            for forbidden in ["<script", "NaN", "inf%", "\x1b", &"0".repeat(20)] {
                assert!(!report.contains(forbidden), "{name}: {forbidden}");
            }
        }
    }
}

#[test]
fn csv_holds_only_values_that_count() {
    let mut builder = create_size_builder();
    add_measured_trial(&mut builder, "raw", &[-2.5], 0.0, ACCEPTED);
    add_measured_trial(&mut builder, "harness", &[1.0], 0.0, FAILED_VISIBLE_TESTS);
    let directory = create_artifact_directory("exports/metric");
    let paths = write_export(&builder.build_run(), ExportFormat::Csv, &directory).unwrap();
    let table = std::fs::read_to_string(&paths[0]).unwrap();
    let last_cells: Vec<_> = table
        .lines()
        .filter_map(|line| line.rsplit(',').next())
        .collect();
    assert_eq!(last_cells, ["\"metric_1.2\"", "-2.5", ""]);
}

#[test]
fn close_values_keep_digits_that_separate_them() {
    let mut builder = create_builder(Direction::Minimize, 1_000_000.001, "m");
    add_measured_trial(&mut builder, "raw", &[1_000_000.004], 0.0, ACCEPTED);
    let (_, markdown, _) = write_reports("metric-digits", &[builder.build_run()]);
    let expected = "| 1000000.004 m | 1000000.004 m | at most 1000000.001 m |";
    assert!(markdown.contains(expected), "{markdown}");
}

#[test]
fn trials_of_metric_check_reach_reports_and_csv() {
    let server = MockServer::start_with_handler(|request| {
        create_answer(["900", "700", "400"][count_replies(request).min(2)])
    });
    let environment = TestEnvironment::with_server(&server);
    let keys = "run = 'cat answer.txt'\ndirection = 'minimize'\ntarget = 500\nunit = 'bytes'";
    let output = environment
        .write_scenario(&format_check("1", "metric", keys))
        .run_race("--trials 4")
        .assert_exit_code(0)
        .assert_output_contains("harness is better than raw: −500 bytes (−500 to −500).");
    let result = output.get_check_result("harness", "1");
    assert_eq!(result["value"], 400.0);
    let points = result["curve"].as_array().unwrap().iter();
    let mut values: Vec<_> = points
        .map(|point| point["value"].as_f64().unwrap())
        .collect();
    values.dedup();
    assert_eq!(values, [900.0, 700.0, 400.0]);
    let html = environment.read_file("out/report.html");
    assert_eq!(html.matches("<polyline").count(), 8);
    environment
        .run_command("export out --format csv --out csv")
        .assert_exit_code(0);
    let table = environment.read_file("csv/trials.csv");
    assert_eq!(table.matches(",400.0\r\n").count(), 4);
}
