//! `report.json`, for scripts.

use serde_json::{Value, json};

use super::comparison::Comparison;
use super::diagnosis::diagnose_track;
use super::diagnosis::{iter_model_diagnoses, iter_skipped_blocks};
use super::differences;
use super::marks::was_shown_deciding_tests;
use super::metrics::{MetricComparison, MetricRow, MetricSummary};
use super::row::SummaryRow;
use super::stats::Proportion;
use super::summary::Summary;
use super::trial::{Trial, find_pending_question, get_finding};
use crate::events::{CheckInfo, Run, Usage, UsageTotals};

/// The format version of `report.json`, which is independent of that of the log.
const FORMAT: u32 = 1;
/// Bounds the k of pass@k, since computing each takes k steps.
const MAX_K: usize = 1000;

pub fn encode_report(summary: &Summary) -> Value {
    let differences = differences::list_aspects(summary)
        .into_iter()
        .filter(|aspect| aspect.has_difference());
    json!({
        "format": FORMAT,
        "conclusion": summary.build_conclusion(),
        "tracks": Value::from_iter(summary.list_trials().into_iter().map(|(row, trial)| encode_trial(summary, row, trial))),
        "comparisons": Value::from_iter(summary.comparisons.iter().map(encode_comparison)),
        "metrics": Value::from_iter(summary.summarize_metrics().iter().map(|metric| encode_metric(summary, metric))),
        "margin": summary.get_margin(),
        "rows": Value::from_iter(summary.rows.iter().map(|row| encode_row(summary, row))),
        "differences": Value::from_iter(differences.map(|aspect| json!({ "what": aspect.name, "by_row": aspect.values }))),
        "total": encode_usage(summary.runs.iter().map(|run| run.sum_usage()).sum()),
        "runs": Value::from_iter(summary.runs.iter().map(|run| encode_run(run))),
    })
}

fn encode_trial(summary: &Summary, row: &SummaryRow, trial: &Trial) -> Value {
    let track = trial.track;
    let info = &track.info;
    let now = trial.run.elapsed_ms;
    let gates = track
        .checkpoints
        .iter()
        .map(|checkpoint| json!({ "iteration": checkpoint.iteration, "score": checkpoint.score }));
    json!({
        "scenario": info.scenario,
        "name": if summary.runs.len() > 1 { &row.name } else { &info.name },
        "model": info.model,
        "trial": info.trial,
        "source": info.source,
        "stop": trial.get_stop_reason(),
        "accepted": trial.accepted,
        "iterations": track.iteration,
        "elapsed_seconds": to_seconds(track.get_elapsed_ms(now)),
        "usage": trial.usage_totals.get_known_usage(),
        "cost_usd": trial.usage_totals.get_cost_usd(),
        "cost_is_lower_bound": is_lower_bound(trial.usage_totals),
        "workspace": info.get_workspace_path(),
        "reply": track.get_last_reply(track.delivered_iteration.unwrap_or(track.iteration)),
        "checks": Value::from_iter(track.rubric.iter().map(|check| encode_check(trial, check))),
        "run": trial.run.info.id,
        "row": row.name,
        "mark": track.get_provenance(),
        "stop_reason": track.stop_message,
        "cause": track.cause,
        "was_shown_deciding_tests": was_shown_deciding_tests(track),
        "accepted_without_judge": track.is_accepted_without_judge(),
        "score": track.get_score(),
        "gates": Value::from_iter(gates),
        "delivered_iteration": track.delivered_iteration,
        "working_seconds": to_seconds(track.get_working_ms(now)),
        "waiting_seconds": to_seconds(track.get_waiting_ms(now)),
        "first_token_seconds": track.compute_mean_first_token_ms().map(to_seconds),
        "tokens_per_second": track.compute_tokens_per_second(now),
        "cache_hit_rate": trial.usage_totals.get_known_usage().and_then(Usage::compute_cache_hit_rate),
        "human_turns": track.user_turn_count,
        "final_judging": encode_usage(track.sum_final_judge_usage()),
        "abandoned": encode_usage(track.abandoned_usage),
        "unplaced_blocks": Value::from_iter(iter_skipped_blocks(track).flat_map(|(_, blocks)| blocks).cloned()),
        "blocker": find_pending_question(track),
        "diagnosis": diagnose_track(track),
        "readings": Value::from_iter(iter_model_diagnoses(track)),
    })
}

fn encode_check(trial: &Trial, check: &CheckInfo) -> Value {
    let track = trial.track;
    let (status, detail) = get_finding(track, check);
    let CheckInfo {
        id,
        title,
        kind,
        scope,
        holdout,
        ..
    } = check;
    let mut value = json!({
        "id": id, "status": status, "detail": detail, "title": title, "kind": kind, "scope": scope, "holdout": holdout,
    });
    let result = track.find_result(id);
    if let Some(tests) = result.and_then(|result| result.tests) {
        value["tests"] = json!(tests);
    }
    if let Some(measurement) = result.and_then(|result| result.measurement) {
        value["value"] = json!(measurement.value);
        value["noise"] = json!(measurement.noise);
    }
    if check.metric.is_some() {
        let points = trial
            .iter_metric_samples(check)
            .map(|(working_ms, sample)| {
                json!({
                    "working_seconds": to_seconds(working_ms),
                    "iteration": sample.iteration,
                    "value": sample.measurement.value,
                    "noise": sample.measurement.noise,
                })
            });
        value["curve"] = Value::from_iter(points);
    }
    value
}

fn encode_comparison(comparison: &Comparison) -> Value {
    json!({
        "baseline": comparison.baseline,
        "track": comparison.track,
        "difference": (comparison.scenarios > 0).then_some(comparison.difference),
        "interval": comparison.interval,
        "verdict": comparison.verdict,
        "more_trials": comparison.more_trials,
        "scenarios": comparison.scenarios,
        "withheld_for_violation": comparison.is_withheld,
        "depends_on_unscored": comparison.depends_on_unscored,
    })
}

/// An infinite number becomes null.
fn encode_metric(summary: &Summary, metric: &MetricSummary) -> Value {
    let encode_metric_row = |row: &MetricRow| {
        json!({
            "name": row.row.name,
            "trials": row.trials.len(),
            "values": Value::from_iter(row.measurements.iter().map(|measurement| measurement.value)),
            "without_value": row.failure_count,
            "unscored": row.unscored_count,
            "median": row.median.point,
            "interval": row.median.interval,
        })
    };
    let encode_metric_comparison = |comparison: &MetricComparison| {
        json!({
            "baseline": comparison.baseline,
            "track": comparison.track,
            "difference": comparison.difference.point,
            "interval": comparison.difference.interval,
            "verdict": comparison.verdict,
            "withheld_for_violation": comparison.is_withheld,
            "depends_on_unscored": comparison.depends_on_unscored,
        })
    };
    json!({
        "scenario": summary.scenarios[metric.scenario_index].name,
        "scenario_version": summary.scenarios[metric.scenario_index].version,
        "id": metric.check.id,
        "title": metric.check.title,
        "direction": metric.metric.direction,
        "target": metric.metric.target,
        "unit": metric.metric.unit,
        "rows": Value::from_iter(metric.rows.iter().map(encode_metric_row)),
        "comparisons": Value::from_iter(metric.comparisons.iter().map(encode_metric_comparison)),
    })
}

fn encode_row(summary: &Summary, row: &SummaryRow) -> Value {
    let encode_proportion = |proportion: Proportion| json!({ "accepted": proportion.accepted, "scored": proportion.scored });
    let by_scenario = row.proportions.iter().map(|(scenario_index, proportion)| {
        (
            summary.scenarios[*scenario_index].name,
            encode_proportion(*proportion),
        )
    });
    let reliability = (1..=MAX_K).map_while(|k| Some((k, row.compute_reliability(k)?)));
    let reliability =
        reliability.map(|(k, (pass_at_k, pass_all_k))| json!({ "k": k, "pass_at_k": pass_at_k, "pass_all_k": pass_all_k }));
    json!({
        "name": row.name,
        "model": row.model,
        "harness": row.track.info.harness,
        "mark": row.provenance,
        "prompts_version": row.track.prompts_version,
        "trials": row.trial_count,
        "scored": row.scored_count,
        "accepted": row.accepted_count,
        "interval": row.interval,
        "without_judge": encode_proportion(row.get_proportion_without_judge()),
        "violations": row.violation_count,
        "outcomes": row.count_outcomes(),
        "scenarios": Value::from_iter(by_scenario),
        "reliability": Value::from_iter(reliability),
        "spend": encode_usage(row.usage_totals),
        "cost_per_accepted_usd": row.compute_usage_per_accepted().and_then(UsageTotals::get_cost_usd),
        "human_turns": row.count_user_turns(),
        "ablation": row.find_ablation_base(&summary.rows).map(|(base, part)| json!({ "of": base.name, "without": part })),
    })
}

fn encode_run(run: &Run) -> Value {
    let scenarios = run
        .info
        .scenarios
        .iter()
        .map(|scenario| (&scenario.name, scenario.version.as_str()));
    json!({
        "id": run.info.id,
        "version": run.info.version,
        "started": run.info.started_at,
        "finished": run.is_finished && !run.is_interrupted,
        "sandbox": run.info.sandbox,
        "scenario_versions": Value::from_iter(scenarios),
        "reference_failures": run.reference_failures,
        "notices": run.notices,
    })
}

fn encode_usage(totals: UsageTotals) -> Value {
    json!({ "usage": totals.get_known_usage(), "cost_usd": totals.get_cost_usd(), "cost_is_lower_bound": is_lower_bound(totals) })
}

/// A call that was still streaming when the log ended has lost its usage too.
pub fn is_lower_bound(totals: UsageTotals) -> bool {
    totals.is_lower_bound
        || totals.is_streaming && (totals.has_unpriced_calls || totals.estimated_usd > 0.0)
}

pub fn to_seconds(duration_ms: u64) -> f64 {
    duration_ms as f64 / 1e3
}
