//! The exports stay in `target/tmp/exports`, where `scripts/validate_exports.py` can check them.

use serde_json::{Value, json};
use twintrack::events::Run;
use twintrack::report::export::{self, ExportFormat};

use crate::run_builder;

/// The contents of the files of one format, for the race and for the hostile run.
fn export_files(format: ExportFormat) -> [Vec<String>; 2] {
    let export = |(name, run): (&str, Run)| {
        let directory =
            run_builder::create_artifact_directory(&format!("exports/{name}-{format:?}"));
        let paths = export::write_export(&run, format, &directory).expect("an export");
        assert!(paths.iter().all(|path| path.parent() == Some(&directory)));
        paths
            .iter()
            .map(|path| std::fs::read_to_string(path).expect("a file"))
            .collect()
    };
    [
        ("race", run_builder::build_race().build_run()),
        ("hostile", run_builder::build_hostile_run().build_run()),
    ]
    .map(export)
}

#[test]
fn atif_has_trajectory_for_each_trial() {
    let [race, hostile] = export_files(ExportFormat::Atif);
    assert_eq!((race.len(), hostile.len()), (2, 4));
    let trajectory: Value = serde_json::from_str(&race[1]).expect("JSON");
    let reply = &trajectory["steps"][1];
    assert_eq!(reply["timestamp"], "2026-03-01T10:00:12.000Z");
    assert_eq!(
        reply["tool_calls"][1]["arguments"],
        json!({ "command": "pytest -q" })
    );
    assert_eq!(
        reply["observation"]["results"][1]["source_call_id"],
        reply["tool_calls"][1]["tool_call_id"]
    );
    assert_ne!(
        reply["tool_calls"][0]["tool_call_id"],
        reply["tool_calls"][1]["tool_call_id"]
    );
    assert_eq!(trajectory["final_metrics"]["total_prompt_tokens"], 17_000);
}

#[test]
fn otlp_has_span_for_each_trial_call_and_tool() {
    let [race, hostile] = export_files(ExportFormat::Otlp);
    assert!(
        hostile[0].contains(&format!(r#""endTimeUnixNano":"{}""#, u64::MAX)),
        "time saturates"
    );
    let body: Value = serde_json::from_str(&race[0]).expect("JSON");
    let spans = body["resourceSpans"][0]["scopeSpans"][0]["spans"]
        .as_array()
        .expect("spans");
    let names: Vec<_> = spans
        .iter()
        .filter_map(|span| span["name"].as_str())
        .collect();
    assert_eq!(
        names[..3],
        ["invoke_agent raw", "chat coder", "invoke_agent harness"]
    );
    assert_eq!(
        names[7..],
        ["execute_tool write_file", "execute_tool shell"]
    );
    assert_eq!(
        (&spans[8]["parentSpanId"], &spans[8]["status"]["code"]),
        (&spans[2]["spanId"], &json!(2))
    );
    assert_eq!(spans[1]["endTimeUnixNano"], "1772359208500000000");
}

#[test]
fn junit_has_case_for_each_check() {
    let counts = export_files(ExportFormat::Junit).map(|files| {
        let document = roxmltree::Document::parse(&files[0]).expect("XML");
        ["testcase", "failure", "error"].map(|tag| {
            document
                .descendants()
                .filter(|node| node.has_tag_name(tag))
                .count()
        })
    });
    assert_eq!(counts, [[10, 3, 0], [16, 3, 1]]);
}

#[test]
fn csv_holds_no_formula() {
    let [race, hostile] = export_files(ExportFormat::Csv);
    assert!(race[0].contains(
        "\r\n\"Conquest\",\"raw\",\"lab/coder\",1,\"live\",,\"finished\",false,false,2,4,0,1,1,8.5,"
    ));
    assert_eq!(hostile[0].lines().count(), 5);
    assert!(
        hostile[0].contains("\"'=cmd|")
            && !hostile[0].contains("\"=cmd")
            && !hostile[0].contains('\x1b')
    );
}
