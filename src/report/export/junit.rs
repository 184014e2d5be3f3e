//! JUnit XML: a suite for each trial, and a case for each check.

use crate::events::{CheckStatus, StopReason};
use crate::report::json::to_seconds;
use crate::report::summary::Summary;
use crate::report::trial::{Trial, get_finding};
use crate::text;

const MAX_OUTPUT_BYTES: usize = 64 << 10;

struct JunitCase<'a> {
    name: String,
    duration_ms: u64,
    /// `failure`, `error` or `skipped`; `None` for a pass.
    status_tag: Option<&'static str>,
    message: &'a str,
    output: &'a str,
}

pub fn render_document(summary: &Summary) -> String {
    let trials: Vec<_> = summary
        .list_trials()
        .into_iter()
        .map(|(_, trial)| (trial, list_cases(trial)))
        .collect();
    let totals = format_counts(trials.iter().flat_map(|(_, cases)| cases));
    let suites: String = trials
        .iter()
        .map(|(trial, cases)| render_suite(trial, cases))
        .collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"twintrack\" {totals}>\n{suites}</testsuites>\n"
    )
}

fn list_cases<'a>(trial: &Trial<'a>) -> Vec<JunitCase<'a>> {
    let track = trial.track;
    let checks = track.rubric.iter().map(|check| {
        let (status, message) = get_finding(track, check);
        let result = track.find_result(&check.id);
        let status_tag = match status {
            CheckStatus::Passed => None,
            CheckStatus::Failed => Some("failure"),
            CheckStatus::NotChecked => Some("skipped"),
        };
        let (duration_ms, output) =
            result.map_or((0, ""), |result| (result.duration_ms, &result.output));
        JunitCase {
            name: format!("{} {}", check.id, check.title),
            duration_ms,
            status_tag,
            message,
            output,
        }
    });
    // A suite must not pass if its checks never ran, or if the track violated a safety rule.
    let status_tag = match trial.get_stop_reason() {
        StopReason::Violation => Some("failure"),
        _ => trial.is_aborted().then_some("error"),
    };
    let name = format!("stopped: {}", trial.get_stop_reason());
    let stop_case = status_tag.map(|_| JunitCase {
        name,
        duration_ms: 0,
        status_tag,
        message: &track.stop_message,
        output: "",
    });
    checks.chain(stop_case).collect()
}

fn render_suite(trial: &Trial, cases: &[JunitCase]) -> String {
    let info = &trial.track.info;
    let provenance = trial
        .track
        .get_provenance()
        .map_or_default(|provenance| format!(" ({provenance})"));
    let name = escape_xml(&format!(
        "{}.{}.trial-{}{provenance}",
        info.scenario, info.name, info.trial
    ));
    let time = to_seconds(trial.track.get_elapsed_ms(trial.run.elapsed_ms));
    let mut xml = format!(
        "  <testsuite name=\"{name}\" {} time=\"{time}\">\n    <properties>\n",
        format_counts(cases.iter())
    );
    let source = info.source.to_string();
    let stop = trial.get_stop_reason().to_string();
    for (key, value) in [
        ("model", &*info.model),
        ("source", &source),
        ("stop", &stop),
        ("outcome", trial.describe_outcome()),
    ] {
        xml += &format!(
            "      <property name=\"{key}\" value=\"{}\"/>\n",
            escape_xml(value)
        );
    }
    xml += "    </properties>\n";
    for case in cases {
        let status_element = case.status_tag.map(|tag| {
            let evidence = text::keep_head_and_tail(
                &format!("{}\n\n{}", case.message, case.output),
                MAX_OUTPUT_BYTES,
            );
            let message = escape_xml(&text::to_single_line(case.message, 300));
            format!(
                "<{tag} message=\"{message}\">{}</{tag}>",
                escape_xml(evidence.trim_end())
            )
        });
        let title = escape_xml(&case.name);
        let time = to_seconds(case.duration_ms);
        let status_element = status_element.unwrap_or_default();
        xml += &format!(
            "    <testcase classname=\"{name}\" name=\"{title}\" time=\"{time}\">{status_element}</testcase>\n"
        );
    }
    xml + "  </testsuite>\n"
}

fn format_counts<'a>(cases: impl Iterator<Item = &'a JunitCase<'a>> + Clone) -> String {
    let [failures, errors, skipped] = ["failure", "error", "skipped"].map(|tag| {
        cases
            .clone()
            .filter(|case| case.status_tag == Some(tag))
            .count()
    });
    format!(
        "tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\"",
        cases.count()
    )
}

/// XML cannot hold most control characters at all, nor U+FFFE and U+FFFF.
fn escape_xml(text: &str) -> String {
    let text = text::to_printable(text).replace(['\u{fffe}', '\u{ffff}'], "");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
