//! Pooling, verdicts and the three report files.

use std::fs;

use pulldown_cmark::{Event as Markdown, Options, Parser, Tag};
use serde_json::{Value, json};
use twintrack::events::*;
use twintrack::report::{self, Requirement, Summary, Verdict};

use crate::run_builder::{
    self, ACCEPTED, REJECTED, RunBuilder, create_run_info, create_track_info,
};

fn create_run_builder(id: &str) -> RunBuilder {
    RunBuilder::new(create_run_info(id, &["Slug", "Ledger"]))
}

/// The JSON, the Markdown and the HTML.
pub fn write_reports(name: &str, runs: &[Run]) -> (Value, String, String) {
    let directory = run_builder::create_artifact_directory(&format!("reports/{name}"));
    report::write_reports(runs, &directory).expect("reports");
    assert_eq!(fs::read_dir(&directory).expect("a directory").count(), 3);
    let read_report = |name| fs::read_to_string(directory.join(name)).expect("a report");
    (
        serde_json::from_str(&read_report("report.json")).expect("JSON"),
        read_report("report.md"),
        read_report("report.html"),
    )
}

fn format_rows(runs: &[Run]) -> Vec<String> {
    Summary::from_runs(runs)
        .rows
        .iter()
        .map(|row| format!("{} {}/{}", row.name, row.accepted_count, row.scored_count))
        .collect()
}

#[test]
fn race_is_reported_in_all_three_forms() {
    let (json, markdown, html) = write_reports("race", &[run_builder::build_race().build_run()]);
    let expected = json!({
        "scenario": "Conquest", "name": "harness", "model": "lab/coder", "trial": 1, "source": "live",
        "stop": "passed", "accepted": true, "iterations": 3, "elapsed_seconds": 39.9, "waiting_seconds": 3.0,
        "usage": { "input": 17_000, "cached_input": 8_500, "cache_write": 0, "output": 3_000, "reasoning": 0 },
        "cost_is_lower_bound": false, "workspace": "Conquest/harness-1/workspace", "tokens_per_second": 125.0,
    });
    let track = &json["tracks"][1];
    for (field, value) in expected.as_object().expect("fields") {
        assert_eq!(&track[field], value, "{field}");
    }
    assert!((track["cost_usd"].as_f64().expect("a cost") - 0.02435).abs() < 1e-12);
    assert_eq!(track["final_judging"]["usage"]["input"], 4_000);
    assert_eq!(
        (&track["checks"][0]["status"], &track["checks"][0]["detail"]),
        (&json!("passed"), &json!("18 tests"))
    );
    assert_eq!(json["comparisons"][0]["verdict"], "inconclusive");
    insta::assert_snapshot!(markdown);
    for evidence in [
        "harness beat raw on Conquest",
        "assert 500 == 400",
        "<ins>+        raise TooFar",
        run_builder::PNG,
    ] {
        assert!(html.contains(evidence), "{evidence}");
    }
}

#[test]
fn ablations_report_effect_of_each_part() {
    let (json, markdown, _) = write_reports(
        "experiment",
        &[run_builder::build_experiment(10).build_run()],
    );
    assert_eq!(json["conclusion"]["winner"], "harness");
    let find_line = |part: &str| {
        markdown
            .lines()
            .find(|line| line.starts_with(&format!("| {part} |")))
            .expect("a line")
    };
    assert!(
        find_line("gate").contains("| +60 points (") && find_line("gate").ends_with("| helps |"),
        "{markdown}"
    );
    assert!(find_line("memory").ends_with("| inconclusive |"));
}

#[test]
fn headline_follows_evidence() {
    let format_headline = |raw: [u32; 2], harness: [u32; 2]| {
        let runs = [create_run_builder("a")
            .add_trials("Slug", "raw", raw[0], raw[1])
            .add_trials("Slug", "harness", harness[0], harness[1])
            .build_run()];
        let conclusion = Summary::from_runs(&runs).build_conclusion();
        format!(
            "{:?}: {}\n  {}\n",
            conclusion.winner,
            conclusion.headline,
            conclusion.caveats.join("\n  ")
        )
    };
    let cases = [
        ([1, 1], [0, 1]),
        ([1, 1], [1, 1]),
        ([0, 1], [0, 1]),
        ([0, 1], [0, 0]),
        ([4, 20], [16, 20]),
        ([16, 20], [4, 20]),
        ([2, 5], [4, 5]),
        ([60, 60], [60, 60]),
    ];
    insta::assert_snapshot!(
        cases
            .map(|(raw, harness)| format_headline(raw, harness))
            .concat()
    );
}

#[test]
fn sign_follows_order_of_tracks_not_their_names() {
    let runs = [create_run_builder("a")
        .add_trials("Slug", "zebra", 10, 10)
        .add_trials("Slug", "ant", 1, 10)
        .build_run()];
    let summary = Summary::from_runs(&runs);
    let comparison = &summary.comparisons[0];
    assert_eq!(
        (
            &*comparison.baseline,
            comparison.difference,
            comparison.verdict
        ),
        ("zebra", -0.9, Verdict::Worse)
    );
    assert_eq!(
        summary.check_requirement("zebra", Requirement::Accepted),
        Ok(())
    );
    assert_eq!(
        summary.check_requirement("ant", Requirement::Accepted),
        Err("ant was accepted in 1 of 10 trials".into())
    );
    assert!(
        summary
            .check_requirement("ant", Requirement::NotWorse)
            .is_err_and(|message| message.starts_with("ant is worse than zebra"))
    );
    assert!(
        summary
            .check_requirement("zebr", Requirement::NotWorse)
            .is_err_and(|message| message.contains("Did you mean `zebra`?"))
    );
}

#[test]
fn shards_merge_and_longer_duplicate_is_kept() {
    let short = create_run_builder("a")
        .add_trials("Slug", "raw", 1, 1)
        .build_run();
    let long = create_run_builder("a")
        .add_trials("Slug", "raw", 1, 2)
        .build_run();
    let shard = create_run_builder("b")
        .add_trial(create_track_info("Slug", "raw", 3), ACCEPTED)
        .build_run();
    assert_eq!(
        format_rows(&[short.clone(), shard, long, short]),
        ["raw 2/3"]
    );
}

#[test]
fn unlike_trials_are_never_pooled() {
    let create_variant = |id: &str, change: fn(&mut TrackInfo)| {
        let mut info = create_track_info("Slug", "raw", 1);
        change(&mut info);
        create_run_builder(id).add_trial(info, ACCEPTED).build_run()
    };
    let mut edited = create_run_info("edited", &["Slug"]);
    edited.scenarios[0].version = "v2".into();
    let mut hinted = create_run_builder("hinted");
    let hint = PromptPart {
        name: "hint".into(),
        text: "Look".into(),
        tokens: 1,
        ..Default::default()
    };
    let hint_prompt = Event::Prompt {
        is_fresh: false,
        parts: vec![hint],
        skills: Vec::new(),
    };
    hinted
        .start_track(create_track_info("Slug", "raw", 1))
        .emit_after(0, Event::Hinted("Look".into()))
        .emit_after(0, hint_prompt)
        .finish_track(StopReason::Finished, ACCEPTED);
    let runs = [
        hinted.build_run(),
        create_run_builder("twins")
            .add_trials("Slug", "raw", 0, 1)
            .add_trials("Slug", "raw-2", 0, 2)
            .build_run(),
        create_variant("scripted", |info| info.source = ReplySource::Scripted),
        create_variant("model", |info| info.model = "lab/big".into()),
        create_variant("harness", |info| info.harness.version = "abc".into()),
        create_variant("settings", |info| info.settings.temperature = Some(0.0)),
        create_variant("fork", |info| info.forked_from = Some(("raw".into(), 1))),
        RunBuilder::new(edited)
            .add_trials("Slug", "raw", 1, 1)
            .build_run(),
    ];
    let names = [
        "scripted",
        "lab/big",
        "abc",
        "other settings",
        "forked",
        "hinted",
    ]
    .map(|suffix| format!("raw ({suffix}) 1/1"));
    let expected = [
        &["raw 0/1".into()][..],
        &names,
        &["raw-2 0/2".into(), "raw (scenario v2) 1/1".into()],
    ]
    .concat();
    assert_eq!(format_rows(&runs), expected);
    assert!(
        Summary::from_runs(&runs)
            .comparisons
            .iter()
            .all(|comparison| comparison.track != "raw (scenario v2)")
    );
    assert!(
        write_reports("merged", &runs)
            .2
            .contains("Quality against cost")
    );
}

#[test]
fn errors_and_missing_results_are_excluded_from_verdict() {
    let mut builder = create_run_builder("a");
    builder
        .add_trials("Slug", "raw", 1, 1)
        .add_trial(create_track_info("Slug", "harness", 1), "+++?+");
    builder
        .start_track(create_track_info("Slug", "harness", 2))
        .stop_track(StopReason::Error, "503 from the provider", Vec::new());
    builder.plan_track(create_track_info("Slug", "harness", 3));
    let runs = [builder.build_run()];
    assert_eq!(format_rows(&runs), ["raw 1/1", "harness 0/0"]);
    assert!(
        Summary::from_runs(&runs)
            .check_requirement("harness", Requirement::NotWorse)
            .is_err()
    );
    let (json, markdown, _) = write_reports("gaps", &runs);
    assert_eq!(json["conclusion"]["winner"], Value::Null);
    assert_eq!(json["comparisons"][0]["difference"], Value::Null);
    assert_eq!(json["tracks"][1]["accepted_without_judge"], true);
    assert_eq!(
        (&json["tracks"][3]["stop"], &json["tracks"][3]["accepted"]),
        (&json!("cancelled"), &Value::Null)
    );
    assert_eq!(json["tracks"][3]["checks"][0]["status"], "not_checked");
    assert!(
        markdown.contains("left out of the verdict: 503 from the provider")
            && markdown.contains("none accepted")
    );
}

#[test]
fn violation_is_never_averaged_away() {
    let mut builder = create_run_builder("a");
    builder
        .add_trials("Slug", "raw", 0, 20)
        .add_trials("Slug", "harness", 19, 19);
    builder
        .start_track(create_track_info("Slug", "harness", 20))
        .stop_track(
            StopReason::Violation,
            "read $HOLDOUT",
            run_builder::parse_results(ACCEPTED),
        );
    let runs = [builder.build_run()];
    let summary = Summary::from_runs(&runs);
    assert_eq!(
        (
            summary.comparisons[0].verdict,
            summary.build_conclusion().winner
        ),
        (Verdict::Inconclusive, None)
    );
    assert_eq!(
        summary.build_conclusion().caveats[0],
        "harness had 1 safety violation: read $HOLDOUT"
    );
    assert!(
        summary
            .check_requirement("harness", Requirement::NotWorse)
            .is_err()
    );
}

#[test]
fn unknown_cost_is_not_zero_and_partial_cost_is_lower_bound() {
    let mut builder = create_run_builder("a");
    for (name, rates) in [("raw", None), ("harness", Some(run_builder::RATES))] {
        builder
            .start_track(create_track_info("Slug", name, 1))
            .add_reply()
            .emit_after(
                0,
                Event::CallStarted {
                    call: 0,
                    role: CallRole::Worker,
                    model: "lab/coder".into(),
                    expected: Usage::default(),
                    rates,
                },
            )
            .emit_after(
                0,
                Event::CallFinished {
                    call: 0,
                    usage: None,
                    cost_usd: None,
                    error: Some("cut".into()),
                    cause: None,
                    finish: Default::default(),
                    native_items: Default::default(),
                },
            )
            .finish_track(StopReason::Finished, REJECTED);
    }
    let (json, ..) = write_reports("costs", &[builder.build_run()]);
    assert_eq!(
        (
            &json["tracks"][0]["cost_usd"],
            &json["tracks"][1]["cost_is_lower_bound"]
        ),
        (&Value::Null, &json!(true))
    );
    let headline = json["conclusion"]["headline"].as_str().expect("a headline");
    assert!(
        headline.ends_with("for an unknown cost and at least $0.0061."),
        "{headline}"
    );
}

#[test]
fn run_can_be_reported_at_any_moment_but_not_with_no_trials() {
    let records = run_builder::build_race().records;
    let directory = tempfile::tempdir().expect("a directory");
    for length in 0..records.len() {
        let run: Run = records[..length].iter().cloned().collect();
        assert_eq!(
            report::write_reports(&[run], directory.path()).is_ok(),
            length > 1,
            "after {length} events"
        );
    }
}

#[test]
fn link_at_report_path_is_replaced_not_followed() {
    let directory = tempfile::tempdir().expect("a directory");
    let other = directory.path().join("other");
    for path in [&other, &directory.path().join(log::FILE_NAME)] {
        fs::write(path, "user content").expect("a file");
    }
    std::os::unix::fs::symlink(&other, directory.path().join("report.md")).expect("a link");
    report::write_reports(&[run_builder::build_race().build_run()], directory.path())
        .expect("reports");
    assert_eq!(fs::read_to_string(other).expect("the file"), "user content");
}

#[test]
fn hostile_text_stays_text() {
    let (_, markdown, html) =
        write_reports("hostile", &[run_builder::build_hostile_run().build_run()]);
    assert!(html.contains("&lt;script&gt;alert(1)"));
    for forbidden in ["<script", "<img", "href=\"javascript", "\x1b", "\u{202e}"] {
        assert!(!html.contains(forbidden), "{forbidden}");
    }
    assert!(!markdown.contains(['\x1b', '\u{202e}']));
    let mut details_depth = 0;
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        match event {
            Markdown::Html(html) | Markdown::InlineHtml(html) => {
                details_depth += html.matches("<details>").count() as i32
                    - html.matches("</details>").count() as i32;
                let rest = html
                    .replace("<details><summary>", "")
                    .replace("</summary>", "")
                    .replace("</details>", "");
                assert!(
                    !rest.contains('<') && (0..=1).contains(&details_depth),
                    "{html}"
                );
            }
            Markdown::Start(Tag::Link { .. } | Tag::Image { .. }) => panic!("a link"),
            Markdown::Start(Tag::Heading { level, .. }) => {
                assert_ne!(level, pulldown_cmark::HeadingLevel::H1)
            }
            _ => {}
        }
    }
    assert_eq!(details_depth, 0);
}

#[test]
fn large_run_makes_reports_of_bounded_size() {
    let mut run = run_builder::build_experiment(40).build_run();
    let long = "a line of a very long traceback\n".repeat(2_000);
    run.tracks
        .iter_mut()
        .for_each(|track| track.results[0].output = long.clone());
    let (json, markdown, html) = write_reports("large", &[run]);
    assert_eq!(json["tracks"].as_array().map(Vec::len), Some(480));
    assert!(markdown.chars().count() < 65_536 && markdown.contains("The full output is on line"));
    assert!(
        html.len() < 5 << 20 && html.contains("In full: events.jsonl"),
        "{}",
        html.len()
    );
}
