//! Complete synthetic runs that several tests share.

use serde_json::json;
use twintrack::events::*;

use super::{
    ACCEPTED, HOSTILE, PNG, REJECTED, RunBuilder, create_run_info, create_track_info, parse_results,
};

/// One race, which the harness wins in three iterations.
pub fn build_race() -> RunBuilder {
    let code = "def attack(source, target):\n    if target not in source.neighbours:\n        raise TooFar(target)\n";
    let mut builder = RunBuilder::new(create_run_info("race", &["Conquest"]));
    builder
        .start_track(create_track_info("Conquest", "raw", 1))
        .add_reply()
        .emit_after(
            0,
            Event::FilesWritten {
                written_paths: vec!["game.py".into()],
                line_count: 2,
                skipped_blocks: vec!["a python block".into()],
            },
        )
        .add_checkpoint(
            "game.py",
            "def attack(source, target):\n    return roll()\n",
        )
        .finish_track(StopReason::Finished, REJECTED);
    let mut scored = parse_results(ACCEPTED);
    scored[1].screenshot = Image::from_base64(PNG);
    builder
        .start_track(create_track_info("Conquest", "harness", 1))
        .emit_after(
            0,
            Event::Retry {
                reason: "429 Too Many Requests".into(),
                attempt: 1,
                max_attempts: 5,
                wait_ms: 3_000,
            },
        )
        .emit_after(3_000, Event::Phase(Phase::Act))
        .add_reply()
        .add_tool_call(
            "write_file",
            json!({ "path": "game.py", "content": "one" }),
            true,
            "+2",
        )
        .add_tool_call(
            "shell",
            json!({ "command": "pytest -q" }),
            false,
            "1 failed",
        )
        .add_gate("one", "-+++-")
        .start_iteration()
        .add_call(CallRole::Worker, 6_000, "The adjacency rule is missing.")
        .add_gate("two", "+-+++")
        .start_iteration()
        .add_call(CallRole::Worker, 9_000, "The dialog never opens.")
        .add_gate(code, ACCEPTED)
        .emit_after(
            0,
            Event::Memory("# Living memory\n\n- Iteration 1: a far attack gave 500".into()),
        )
        .stop_track(StopReason::Passed, "every visible check passed", scored)
        .add_call(CallRole::FinalJudge, 4_000, "yes");
    builder
}

/// Three scenarios and two ablations.
pub fn build_experiment(trial_count: u32) -> RunBuilder {
    let scenarios = ["Slugify", "Ledger", "Conquest"];
    let tracks = [
        ("raw", 2),
        ("harness", 9),
        ("harness-without-gate", 3),
        ("harness-without-memory", 8),
    ];
    let mut builder = RunBuilder::new(create_run_info("experiment", &scenarios));
    for (scenario, difficulty) in scenarios.into_iter().zip(0..) {
        for ((name, accepted_tenths), trial) in tracks
            .into_iter()
            .flat_map(|track| (1..=trial_count).map(move |trial| (track, trial)))
        {
            let accepted = trial * 10 <= (accepted_tenths + 1 - difficulty) * trial_count;
            builder.start_track(create_track_info(scenario, name, trial));
            for _ in 0..=accepted_tenths / 3 {
                builder.add_call(
                    CallRole::Worker,
                    u64::from(1_500 * (trial + difficulty)),
                    "Done.",
                );
            }
            builder.finish_track(
                StopReason::Finished,
                if accepted { ACCEPTED } else { REJECTED },
            );
        }
    }
    builder
}

/// Hostile text in every field that a report shows, and numbers at their limits.
pub fn build_hostile_run() -> RunBuilder {
    let text = || HOSTILE.to_owned();
    let mut info = create_run_info(HOSTILE, &[HOSTILE]);
    info.scenarios[0].checks[0].title = text();
    info.version = text();
    info.margin = -1e308;
    info.sandbox = SandboxInfo {
        tier: text(),
        limitations: Some(text()),
    };
    let mut scored = parse_results(REJECTED);
    scored[0] = CheckResult {
        detail: text(),
        output: text(),
        screenshot: Some(Image(Blob::new_inline(HOSTILE.as_bytes().into()))),
        duration_ms: u64::MAX,
        ..scored[0].clone()
    };
    let question = Question {
        topic: QuestionTopic::Question,
        text: text(),
        findings: vec![text()],
        recommendation: text(),
    };
    let usage = Usage {
        input: u64::MAX,
        output: u64::MAX,
        cached_input: u64::MAX,
        ..Usage::default()
    };
    let mut builder = RunBuilder::new(info);
    builder.records.push(EventRecord {
        elapsed_ms: 0,
        track_index: None,
        event: Event::Notice(text()),
    });
    builder
        .start_track(TrackInfo {
            model: text(),
            source_note: Some(text()),
            ..create_track_info(HOSTILE, HOSTILE, u32::MAX)
        })
        .add_prompt(HOSTILE, HOSTILE)
        .add_call(CallRole::Worker, 10, HOSTILE)
        .add_tool_call(HOSTILE, json!(HOSTILE), false, HOSTILE)
        .emit_after(
            0,
            Event::Retry {
                reason: text(),
                attempt: 0,
                max_attempts: 0,
                wait_ms: u64::MAX,
            },
        )
        .emit_after(
            0,
            Event::Diagnosed {
                model: text(),
                text: text(),
            },
        )
        .emit_after(0, Event::Memory(text()))
        .add_checkpoint(HOSTILE, HOSTILE)
        .emit_after(0, Event::Asked(question))
        .stop_track(StopReason::NeedsHuman, HOSTILE, scored);
    for trial in [1, 2] {
        builder.start_track(create_track_info(HOSTILE, "raw", trial));
        for call in [1, 2] {
            builder
                .emit_after(
                    0,
                    Event::CallStarted {
                        call,
                        role: CallRole::Worker,
                        model: "lab/coder".into(),
                        expected: usage,
                        rates: None,
                    },
                )
                .emit_after(
                    u64::MAX,
                    Event::CallFinished {
                        call,
                        usage: Some(usage),
                        cost_usd: Some(f64::MAX),
                        error: None,
                        cause: None,
                        finish: Default::default(),
                        native_items: Default::default(),
                    },
                );
        }
        builder
            .add_gate("", ACCEPTED)
            .finish_track(StopReason::Passed, ACCEPTED);
    }
    builder.plan_track(create_track_info("not in the run", "never started", 0));
    builder
}
