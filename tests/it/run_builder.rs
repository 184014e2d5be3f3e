//! Synthetic runs, built from events as the engine would write them.

mod sample_runs;

use std::path::{Path, PathBuf};

use serde_json::Value;
use twintrack::events::*;
use twintrack::files::{Change, File};

pub use sample_runs::{build_experiment, build_hostile_run, build_race};

pub const HOSTILE: &str = "=cmd|' /C calc'!A0 </pre></script><script>alert(1)</script><img src=x onerror=alert(1)> \"|[x](javascript:y) @all \x1b[31m\u{202e}\u{ffff}\n```\n</details>\n# ../../up";
/// The base64 of a one-pixel image.
pub const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
pub const RATES: Rates = Rates {
    input: 1.0,
    cached_input: 0.1,
    cache_write: 1.25,
    output: 5.0,
};

/// An `outcomes` string has one character for each of these checks: `+` passed, `-` failed, `?` not
/// checked.
const CHECKS: [(&str, &str, CheckKind, Scope, bool); 5] = [
    (
        "1.1",
        "The unit tests pass",
        CheckKind::Tests,
        Scope::Spec,
        false,
    ),
    (
        "1.2",
        "A game can be played",
        CheckKind::Browser,
        Scope::Spec,
        false,
    ),
    ("1.3", "Edge cases", CheckKind::Tests, Scope::Spec, true),
    ("2.1", "Goal fidelity", CheckKind::Judge, Scope::Spec, false),
    (
        "2.4",
        "Clear errors",
        CheckKind::Structure,
        Scope::House,
        false,
    ),
];
pub const ACCEPTED: &str = "+++++";
pub const REJECTED: &str = "-+-+-";

pub struct RunBuilder {
    pub records: Vec<EventRecord>,
    planned_count: usize,
    elapsed_ms: u64,
    iteration: u32,
}

pub fn create_run_info(id: &str, scenarios: &[&str]) -> RunInfo {
    let checks = CHECKS.map(|(id, title, kind, scope, holdout)| CheckInfo {
        id: id.into(),
        title: title.into(),
        kind,
        scope,
        holdout,
        metric: None,
    });
    let scenario = |name: &&str| ScenarioInfo {
        name: (*name).into(),
        title: (*name).into(),
        version: "v1".into(),
        checks: checks.to_vec(),
        ..ScenarioInfo::default()
    };
    RunInfo {
        format: FORMAT,
        id: id.into(),
        version: "0.1.0".into(),
        started_at: "2026-03-01T10:00:00Z".parse().expect("a timestamp"),
        sandbox: SandboxInfo {
            tier: "namespaces".into(),
            limitations: None,
        },
        scenarios: scenarios.iter().map(scenario).collect(),
        margin: 0.1,
        ..RunInfo::default()
    }
}

/// Any name that starts with `raw` has the empty harness.
pub fn create_track_info(scenario: &str, name: &str, trial: u32) -> TrackInfo {
    let harness = if name.starts_with("raw") { "raw" } else { name };
    let parts = [
        Part::Rules,
        Part::Rubric,
        Part::Tools,
        Part::Gate,
        Part::Findings,
        Part::Memory,
    ];
    let parts = parts
        .into_iter()
        .filter(|part| harness != "raw" && !name.ends_with(&format!("-without-{part}")));
    TrackInfo {
        scenario: scenario.into(),
        name: name.into(),
        trial,
        harness: HarnessInfo {
            name: harness.into(),
            version: harness.into(),
            parts: parts.collect(),
            ..HarnessInfo::default()
        },
        ablation: name
            .split_once("-without-")
            .map(|(base_track, part)| Ablation {
                base_track: base_track.into(),
                part: part.parse().expect("a part"),
            }),
        model: "lab/coder".into(),
        directory: format!("{scenario}/{name}-{trial}"),
        ..TrackInfo::default()
    }
}

pub fn parse_results(outcomes: &str) -> Vec<CheckResult> {
    let result = |((id, ..), outcome): ((&str, _, _, _, _), char)| {
        let result = match outcome {
            '+' => CheckResult::new_passed("18 tests"),
            '-' => CheckResult::new_failed("a far attack gave 500")
                .with_output("def test_far_attack():\nE   assert 500 == 400"),
            _ => CheckResult::new_not_checked(
                NotCheckedReason::NoVerdict,
                "the judge gave no verdict",
            ),
        };
        CheckResult {
            id: id.into(),
            ..result
        }
    };
    CHECKS
        .into_iter()
        .zip(outcomes.chars())
        .map(result)
        .collect()
}

impl RunBuilder {
    pub fn new(info: RunInfo) -> Self {
        let records = vec![EventRecord {
            elapsed_ms: 0,
            track_index: None,
            event: Event::RunStarted(Box::new(info)),
        }];
        Self {
            records,
            planned_count: 0,
            elapsed_ms: 0,
            iteration: 0,
        }
    }

    pub fn plan_track(&mut self, info: TrackInfo) -> &mut Self {
        self.records.push(EventRecord {
            elapsed_ms: self.elapsed_ms,
            track_index: None,
            event: Event::TrackPlanned(Box::new(info)),
        });
        self.planned_count += 1;
        self
    }

    /// Adds `event` to the latest track, `delay_ms` after the previous event.
    pub fn emit_after(&mut self, delay_ms: u64, event: Event) -> &mut Self {
        self.elapsed_ms = self.elapsed_ms.saturating_add(delay_ms);
        self.records.push(EventRecord {
            elapsed_ms: self.elapsed_ms,
            track_index: Some(self.planned_count - 1),
            event,
        });
        self
    }

    pub fn start_track(&mut self, info: TrackInfo) -> &mut Self {
        let is_harnessed = !info.harness.parts.is_empty();
        self.iteration = 0;
        self.plan_track(info)
            .emit_after(0, Event::TrackStarted)
            .start_iteration()
            .add_prompt("spec", "Build a game of conquest.");
        if is_harnessed
            && let Some(record) = self.records.last_mut()
            && let Event::Prompt { parts, .. } = &mut record.event
        {
            parts.push(PromptPart {
                name: "rules".into(),
                text: "Test first.".into(),
                tokens: 640,
                ..Default::default()
            });
        }
        self
    }

    pub fn start_iteration(&mut self) -> &mut Self {
        self.iteration += 1;
        self.emit_after(0, Event::IterationStarted(self.iteration))
    }

    pub fn add_prompt(&mut self, name: &str, text: &str) -> &mut Self {
        let parts = vec![PromptPart {
            name: name.into(),
            text: text.into(),
            tokens: 900,
            ..Default::default()
        }];
        self.emit_after(
            0,
            Event::Prompt {
                is_fresh: true,
                parts,
                skills: Vec::new(),
            },
        )
    }

    pub fn add_call(&mut self, role: CallRole, input: u64, text: &str) -> &mut Self {
        let call = self.records.len() as u64;
        let usage = Usage {
            input,
            cached_input: input / 2,
            output: 1_000,
            ..Usage::default()
        };
        self.emit_after(
            0,
            Event::CallStarted {
                call,
                role,
                model: "lab/coder".into(),
                expected: usage,
                rates: Some(RATES),
            },
        )
        .emit_after(
            500,
            Event::Delta {
                call,
                channel: Channel::Text,
                text: text.into(),
            },
        )
        .emit_after(
            8_000,
            Event::CallFinished {
                call,
                usage: Some(usage),
                cost_usd: Some(RATES.compute_cost(usage)),
                error: None,
                cause: None,
                finish: Default::default(),
                native_items: Default::default(),
            },
        )
    }

    pub fn add_reply(&mut self) -> &mut Self {
        self.add_call(CallRole::Worker, 2_000, "Done.")
    }

    pub fn add_tool_call(
        &mut self,
        name: &str,
        arguments: Value,
        ok: bool,
        output: &str,
    ) -> &mut Self {
        let result = ToolResult {
            ok,
            summary: output.into(),
            output: output.into(),
            changed_files: ok && matches!(name, "write_file" | "edit_file"),
            timed_out: output.contains("timed out"),
            images: Vec::new(),
        };
        self.emit_after(
            0,
            Event::ToolStarted {
                id: "call".into(),
                name: name.into(),
                arguments,
            },
        )
        .emit_after(
            1_500,
            Event::ToolFinished {
                id: "call".into(),
                result,
            },
        )
    }

    pub fn add_checkpoint(&mut self, path: &str, code: &str) -> &mut Self {
        let before = Some(File::new("def attack(source, target):\n    pass\n"));
        self.emit_after(
            0,
            Event::Checkpoint(LoggedChange::from_changes(vec![Change {
                path: path.into(),
                before,
                after: Some(File::new(code)),
            }])),
        )
    }

    pub fn add_gate(&mut self, code: &str, outcomes: &str) -> &mut Self {
        let visible: Vec<_> = create_run_info("", &[""])
            .scenarios
            .remove(0)
            .checks
            .into_iter()
            .filter(|check| !check.holdout)
            .collect();
        let results: Vec<_> = parse_results(outcomes)
            .into_iter()
            .filter(|result| result.id != "1.3")
            .collect();
        let score = Score::from_results(&visible, &results);
        self.add_checkpoint("game.py", code);
        for result in results {
            self.emit_after(700, Event::Checked(result));
        }
        self.emit_after(0, Event::GateFinished(score))
    }

    pub fn stop_track(
        &mut self,
        stop: StopReason,
        reason: &str,
        results: Vec<CheckResult>,
    ) -> &mut Self {
        self.emit_after(
            0,
            Event::Stopped {
                stop,
                reason: reason.into(),
                delivered: Some(self.iteration),
                cause: None,
            },
        );
        for result in results {
            self.emit_after(100, Event::Scored(result));
        }
        self.emit_after(0, Event::TrackFinished)
    }

    pub fn finish_track(&mut self, stop: StopReason, outcomes: &str) -> &mut Self {
        self.stop_track(stop, "", parse_results(outcomes))
    }

    /// A whole trial of one reply.
    pub fn add_trial(&mut self, info: TrackInfo, outcomes: &str) -> &mut Self {
        self.start_track(info)
            .add_reply()
            .finish_track(StopReason::Finished, outcomes)
    }

    /// Adds `trial_count` trials, of which the first `accepted_count` are accepted.
    pub fn add_trials(
        &mut self,
        scenario: &str,
        name: &str,
        accepted_count: u32,
        trial_count: u32,
    ) -> &mut Self {
        for trial in 1..=trial_count {
            let outcomes = if trial <= accepted_count {
                ACCEPTED
            } else {
                REJECTED
            };
            self.add_trial(create_track_info(scenario, name, trial), outcomes);
        }
        self
    }

    pub fn build_run(&self) -> Run {
        let end = EventRecord {
            elapsed_ms: self.elapsed_ms,
            track_index: None,
            event: Event::RunFinished { interrupted: false },
        };
        self.records.iter().cloned().chain([end]).collect()
    }
}

/// An empty directory that outlives the test, so that a developer or an external validator can
/// inspect it.
pub fn create_artifact_directory(name: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = std::fs::remove_dir_all(&directory);
    directory
}
