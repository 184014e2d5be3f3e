//! Metrics in every view and in headless output: from fixed events, and from a real `metric` check.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use insta::assert_snapshot;
use proptest::prelude::*;
use twintrack::events::{
    CheckInfo, CheckKind, CheckResult, Direction, Event, EventRecord, Measurement, Metric, Scope,
    Score, StopReason,
};

use crate::mock_server::{MockResponse, MockServer};
use crate::pty::{Pty, press_keys, render_screen};
use crate::run_builder::{create_run_info, create_track_info};
use crate::screens::create_live_screen;
use crate::support::{TestEnvironment, create_shell_call, format_check};

const TARGET: f64 = 9000.0;

/// Builds the log of races on a scenario with one command check and one minimized metric.
struct MetricRunBuilder {
    checks: Vec<CheckInfo>,
    records: Vec<EventRecord>,
    track_count: usize,
    elapsed_ms: u64,
    iteration: u32,
}

impl MetricRunBuilder {
    fn new() -> Self {
        let create_check = |id: &str, title: &str, metric| CheckInfo {
            id: id.into(),
            title: title.into(),
            kind: if id == "3.1" {
                CheckKind::Metric
            } else {
                CheckKind::Command
            },
            scope: Scope::Spec,
            holdout: false,
            metric,
        };
        let metric = Metric {
            direction: Direction::Minimize,
            target: TARGET,
            unit: Some("bytes".into()),
        };
        let checks = vec![
            create_check("1.1", "The archive unpacks", None),
            create_check("3.1", "The archive is small", Some(metric)),
        ];
        let mut info = create_run_info("metric", &["archive"]);
        info.scenarios[0].checks = checks.clone();
        let records = vec![EventRecord {
            elapsed_ms: 0,
            track_index: None,
            event: Event::RunStarted(Box::new(info)),
        }];
        Self {
            checks,
            records,
            track_count: 0,
            elapsed_ms: 0,
            iteration: 0,
        }
    }

    fn emit_event(&mut self, event: Event) -> &mut Self {
        let is_run_event = matches!(event, Event::TrackPlanned(_) | Event::RunFinished { .. });
        let track_index = if is_run_event {
            None
        } else {
            Some(self.track_count - 1)
        };
        self.records.push(EventRecord {
            elapsed_ms: self.elapsed_ms,
            track_index,
            event,
        });
        self
    }

    fn start_track(&mut self, name: &str, trial: u32) -> &mut Self {
        self.track_count += 1;
        self.iteration = 0;
        let mut info = create_track_info("archive", name, trial);
        info.limits.iterations = 5;
        self.emit_event(Event::TrackPlanned(Box::new(info)))
            .emit_event(Event::TrackStarted)
            .start_iteration()
    }

    fn start_iteration(&mut self) -> &mut Self {
        self.iteration += 1;
        self.emit_event(Event::IterationStarted(self.iteration));
        self.elapsed_ms += 8000;
        self
    }

    /// A measurement without results, as from the `run_checks` tool.
    fn measure_size(&mut self, size: f64) -> &mut Self {
        self.elapsed_ms += 4000;
        let measurement = Measurement {
            value: size,
            noise: 0.0,
        };
        self.emit_event(Event::Measured {
            check_id: "3.1".into(),
            measurement,
        })
    }

    /// `size` is `None` if the metric's command prints no number. As in the engine, an incorrect
    /// solution is not measured.
    fn run_checks(
        &mut self,
        is_correct: bool,
        size: Option<f64>,
        to_event: fn(CheckResult) -> Event,
    ) -> Score {
        let size = if is_correct { size } else { None };
        let create_result = |id: &str, is_passed, failure| {
            let result = if is_passed {
                CheckResult::new_passed("")
            } else {
                CheckResult::new_failed(failure)
            };
            CheckResult {
                id: id.into(),
                ..result
            }
        };
        let results = [
            create_result("1.1", is_correct, "the output differs"),
            CheckResult {
                measurement: size.map(|value| Measurement { value, noise: 0.0 }),
                ..create_result(
                    "3.1",
                    size.is_some_and(|size| size <= TARGET),
                    "the target is missed",
                )
            },
        ];
        if let Some(size) = size {
            self.measure_size(size);
        }
        for result in &results {
            self.emit_event(to_event(result.clone()));
        }
        Score::from_results(&self.checks, &results)
    }

    fn run_gate(&mut self, is_correct: bool, size: Option<f64>) -> &mut Self {
        self.emit_event(Event::Checkpoint(Vec::new()));
        let score = self.run_checks(is_correct, size, Event::Checked);
        self.emit_event(Event::GateFinished(score))
    }

    fn finish_track(&mut self, is_correct: bool, size: f64) -> &mut Self {
        self.emit_event(Event::Stopped {
            stop: StopReason::Finished,
            reason: "the model is done".into(),
            delivered: Some(self.iteration),
            cause: None,
        });
        self.run_checks(is_correct, Some(size), Event::Scored);
        self.emit_event(Event::TrackFinished)
    }

    fn render_after_keys(&self, keys: &str, width: u16, height: u16) -> String {
        let mut race = create_live_screen(&self.records);
        press_keys(&mut race, keys);
        render_screen(&mut race, width, height).to_string()
    }

    #[track_caller]
    fn assert_snapshot(&self, name: &str, keys: &str) {
        let screens = [(80, 24), (160, 45)]
            .map(|(width, height)| self.render_after_keys(keys, width, height));
        assert_snapshot!(name, screens.join("\n"));
    }
}

/// The raw track has finished. The harness track's latest value is worse than its best.
fn build_running_race() -> MetricRunBuilder {
    let mut builder = MetricRunBuilder::new();
    builder.start_track("raw", 1).finish_track(true, 12480.0);
    builder
        .start_track("harness", 1)
        .measure_size(13100.0)
        .run_gate(true, Some(11650.0))
        .start_iteration()
        .measure_size(10900.0)
        .run_gate(true, Some(9210.0))
        .start_iteration()
        .measure_size(9410.0);
    builder
}

fn build_finished_race() -> MetricRunBuilder {
    let mut builder = build_running_race();
    builder
        .run_gate(true, Some(8730.0))
        .finish_track(true, 8730.0)
        .emit_event(Event::RunFinished { interrupted: false });
    builder
}

#[test]
fn metric_race_matches_snapshots() {
    build_running_race().assert_snapshot("panes", "");
    build_running_race().assert_snapshot("big", "b");
    build_finished_race().assert_snapshot("charts", "s");
    build_finished_race().assert_snapshot("verdict", "");
}

#[test]
fn metric_trials_match_snapshots() {
    let mut builder = MetricRunBuilder::new();
    for (trial, raw_size, harness_size) in [
        (1, 12480.0, 8730.0),
        (2, 11900.0, 9120.0),
        (3, 300.0, 8850.0),
    ] {
        builder
            .start_track("raw", trial)
            .finish_track(trial != 3, raw_size);
        builder
            .start_track("harness", trial)
            .finish_track(true, harness_size);
    }
    builder.assert_snapshot("trials", "");
    builder.assert_snapshot("totals", "b");
}

#[test]
fn incorrect_or_unmeasured_solution_has_no_current_value_and_keeps_best() {
    for (is_correct, size) in [(false, Some(12.0)), (true, None)] {
        let screen = build_running_race()
            .run_gate(is_correct, size)
            .render_after_keys("2z", 80, 24);
        assert!(
            screen.contains("· no value  target ≤ 9000") && screen.contains("best 9210"),
            "{screen}"
        );
    }
}

#[test]
fn headless_output_prints_each_measurement() {
    let records = build_finished_race().records;
    let log: String = records
        .iter()
        .map(|record| serde_json::to_string(record).unwrap() + "\n")
        .collect();
    let environment = TestEnvironment::new();
    let output = environment
        .write_file("run/events.jsonl", log)
        .run_command("replay run --speed 100000")
        .assert_exit_code(0);
    let values: Vec<_> = output
        .stdout
        .lines()
        .filter_map(|line| line.split_once("measured 3.1 The archive is small: "))
        .map(|(_, value)| value.trim_suffix(" bytes, target ≤ 9000"))
        .collect();
    assert_eq!(
        values,
        [
            "12480", "13100", "11650", "10900", "9210", "9410", "8730", "8730"
        ]
    );
}

#[test]
fn live_race_shows_values_measured_by_run_checks_and_gate() {
    let run_checks = || MockResponse::from_text("").with_tool_call("run_checks", "{}");
    let server = MockServer::start_with_sequence([
        create_shell_call("echo 21.5 > answer.txt"),
        run_checks(),
        create_shell_call("echo 48.25 > answer.txt"),
        MockResponse::from_text("Done."),
    ]);
    let environment = TestEnvironment::with_server(&server);
    let keys = "run = 'cat answer.txt'\ndirection = 'maximize'\ntarget = 46\nunit = 'points'";
    environment.write_scenario(&format_check("1", "metric", keys));
    Pty::start_twintrack(&environment, "run task --model lab/coder --track harness")
        .wait_for_text("Verdict")
        .wait_for_text("points · target ≥ 46")
        .wait_for_text("best 48.25  ▁█")
        .send_keys("b")
        .wait_for_text("✓ 48.25 points  target ≥ 46")
        .send_keys("s")
        .wait_for_text("higher is better")
        .wait_for_text("21.5")
        .send_keys("q")
        .assert_exit_code(0);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn any_values_render_with_target_at_any_size(
        sizes in prop::collection::vec(prop_oneof![any::<f64>(), Just(f64::MAX), Just(f64::MIN), Just(TARGET)], 0..50),
        width in 60u16..200,
        height in 18u16..60,
    ) {
        let mut builder = MetricRunBuilder::new();
        builder.start_track("harness", 1);
        for size in sizes {
            builder.measure_size(size);
        }
        for keys in ["", "b"] {
            let screen = builder.render_after_keys(keys, width, height);
            prop_assert!(screen.contains("target ≤ 9000"), "{}", screen);
        }
        prop_assert!(builder.render_after_keys("s", width, height).contains("lower is better"));
    }
}
