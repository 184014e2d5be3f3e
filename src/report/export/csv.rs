//! One line for each trial (RFC 4180). An empty cell is unknown.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::report::json::{is_lower_bound, to_seconds};
use crate::report::summary::Summary;
use crate::report::trial::Trial;
use crate::text;

type Column = (&'static str, fn(&Trial) -> Value);

const COLUMNS: [Column; 26] = [
    ("scenario", |trial| json!(trial.track.info.scenario)),
    ("name", |trial| json!(trial.track.info.name)),
    ("model", |trial| json!(trial.track.info.model)),
    ("trial", |trial| json!(trial.track.info.trial)),
    ("source", |trial| json!(trial.track.info.source)),
    ("mark", |trial| json!(trial.track.get_provenance())),
    ("stop", |trial| json!(trial.get_stop_reason())),
    ("accepted", |trial| json!(trial.accepted)),
    ("accepted_without_judge", |trial| {
        json!(trial.track.is_accepted_without_judge())
    }),
    ("spec_passed", |trial| {
        json!(trial.track.get_score().spec.passed)
    }),
    ("spec_total", |trial| {
        json!(trial.track.get_score().spec.total)
    }),
    ("house_passed", |trial| {
        json!(trial.track.get_score().house.passed)
    }),
    ("house_total", |trial| {
        json!(trial.track.get_score().house.total)
    }),
    ("iterations", |trial| json!(trial.track.iteration)),
    ("elapsed_seconds", |trial| {
        json!(to_seconds(trial.track.get_elapsed_ms(trial.run.elapsed_ms)))
    }),
    ("waiting_seconds", |trial| {
        json!(to_seconds(trial.track.get_waiting_ms(trial.run.elapsed_ms)))
    }),
    ("input_tokens", |trial| {
        encode_tokens(trial, trial.usage_totals.usage.input)
    }),
    ("cached_input_tokens", |trial| {
        encode_tokens(trial, trial.usage_totals.usage.cached_input)
    }),
    ("cache_write_tokens", |trial| {
        encode_tokens(trial, trial.usage_totals.usage.cache_write)
    }),
    ("output_tokens", |trial| {
        encode_tokens(trial, trial.usage_totals.usage.output)
    }),
    ("reasoning_tokens", |trial| {
        encode_tokens(trial, trial.usage_totals.usage.reasoning)
    }),
    ("cost_usd", |trial| json!(trial.usage_totals.get_cost_usd())),
    ("cost_is_lower_bound", |trial| {
        json!(is_lower_bound(trial.usage_totals))
    }),
    ("human_turns", |trial| json!(trial.track.user_turn_count)),
    ("stop_reason", |trial| json!(trial.track.stop_message)),
    ("run", |trial| json!(trial.run.info.id)),
];

/// After `COLUMNS` comes a column `metric_ID` for each id of a metric check.
pub fn render_table(summary: &Summary) -> String {
    let trials = summary.list_trials();
    let checks = trials.iter().flat_map(|(_, trial)| &trial.track.rubric);
    let metric_ids: BTreeSet<_> = checks
        .filter(|check| check.metric.is_some())
        .map(|check| check.id.as_str())
        .collect();
    let mut header = Vec::from(COLUMNS.map(|(name, _)| name.to_owned()));
    header.extend(
        metric_ids
            .iter()
            .map(|id| format_cell(json!(format!("metric_{id}")))),
    );
    let mut table = header.join(",") + "\r\n";
    for (_, trial) in &trials {
        let mut cells = Vec::from(COLUMNS.map(|(_, get_value)| format_cell(get_value(trial))));
        cells.extend(
            metric_ids
                .iter()
                .map(|id| format_cell(json!(find_metric_value(trial, id)))),
        );
        table += &(cells.join(",") + "\r\n");
    }
    table
}

fn find_metric_value(trial: &Trial, check_id: &str) -> Option<f64> {
    trial
        .get_metric_outcome(trial.track.find_check(check_id)?)
        .get_value()
}

fn encode_tokens(trial: &Trial, count: u64) -> Value {
    json!(trial.has_usage().then_some(count))
}

fn format_cell(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => {
            let text = text::to_single_line(&text, 1_000);
            // A spreadsheet would run such a cell as a formula.
            let prefix = if text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
                "'"
            } else {
                ""
            };
            format!("\"{prefix}{}\"", text.replace('"', "\"\""))
        }
        other => other.to_string(),
    }
}
