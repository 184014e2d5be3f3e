//! What one iteration passes on to the next: the last gate's findings, and the living memory. Both
//! are pure.

use serde_json::{Value, json};

use super::policy::FeedbackPolicy;
use crate::events::{
    CheckInfo, CheckKind, CheckResult, CheckStatus, Checkpoint, FinishReason, Scope, StepAction,
    Track,
};
use crate::{files, prompt, text};

const MAX_LISTED_PATHS: usize = 12;
const MAX_LISTED_BLOCKS: usize = 5;

/// Returns the results of `checkpoint` with their checks, in the rubric's order.
fn iter_results<'a>(
    track: &'a Track,
    checkpoint: &'a Checkpoint,
) -> impl Iterator<Item = (&'a CheckInfo, &'a CheckResult)> {
    let checks = track.rubric.iter().chain(&track.info.harness.checks);
    checks.filter_map(|check| {
        Some((
            check,
            checkpoint
                .results
                .iter()
                .find(|result| result.id == check.id)?,
        ))
    })
}

/// Returns the failures that go back to the model, mechanical ones first.
pub fn select_failures<'a>(
    policy: FeedbackPolicy,
    track: &'a Track,
    checkpoint: &'a Checkpoint,
) -> Vec<(&'a CheckInfo, &'a CheckResult)> {
    let failures =
        iter_results(track, checkpoint).filter(|(_, result)| result.status == CheckStatus::Failed);
    let (mut judged, mechanical): (Vec<_>, Vec<_>) =
        failures.partition(|(check, _)| check.kind == CheckKind::Judge);
    if policy.is_one_change {
        judged.sort_by_key(|(check, _)| check.scope != Scope::Spec);
        judged.truncate(1);
    }
    [mechanical, judged].concat()
}

/// Returns what the model is told about `result`. For a metric, that is its value, the target and
/// the best so far.
pub fn describe_result(track: &Track, check: &CheckInfo, result: &CheckResult) -> String {
    let (Some(metric), Some(measurement)) = (&check.metric, result.measurement) else {
        return result.detail.clone();
    };
    let values = json!({
        "value": metric.format_value(measurement.value),
        "noise": (measurement.noise > 0.0).then(|| metric.format_value(measurement.noise)),
        "target": metric.format_value(metric.target),
        "direction": metric.direction,
        "best": metric.format_value(track.find_best_value(check).unwrap_or(measurement.value)),
    });
    prompt::render_template("metric", &values)
}

/// Formats a checkpoint's score, with the tests and metrics that also decide its rank.
fn describe_score(track: &Track, checkpoint: &Checkpoint) -> Option<String> {
    let mut description = checkpoint.score?.to_string();
    let test_counts = checkpoint.results.iter().filter_map(|result| result.tests);
    let (passed, total) = test_counts.fold((0, 0), |(passed, total), tests| {
        (tests.passed + passed, tests.total + total)
    });
    if passed < total {
        description += &format!(", tests {passed}/{total}");
    }
    for (check, result) in iter_results(track, checkpoint) {
        if let (Some(metric), Some(measurement)) = (&check.metric, result.measurement) {
            description += &format!(
                ", {} at {}",
                check.id,
                metric.format_value(measurement.value)
            );
        }
    }
    Some(description)
}

/// `baseline` stands for the checkpoint before the first.
pub fn render_findings(
    policy: FeedbackPolicy,
    track: &Track,
    baseline: &[CheckResult],
) -> Option<String> {
    let (checkpoint, earlier_checkpoints) = track.checkpoints.split_last()?;
    let failures = select_failures(policy, track, checkpoint);
    let previous_results = earlier_checkpoints
        .last()
        .map_or(baseline, |previous| &previous.results);
    let has_passed_before = |id: &&String| {
        previous_results
            .iter()
            .any(|result| result.id == **id && result.status == CheckStatus::Passed)
    };
    let better_checkpoint = track
        .find_best_checkpoint()
        .filter(|best| best.is_better_than(checkpoint));
    let steps = track
        .steps
        .iter()
        .filter(|step| step.iteration == checkpoint.iteration);
    let unsaved_blocks = steps.flat_map(|step| match &step.action {
        StepAction::Files { skipped_blocks, .. } => skipped_blocks.as_slice(),
        _ => &[],
    });
    let passed_metrics = iter_results(track, checkpoint)
        .filter(|(check, result)| check.metric.is_some() && result.status == CheckStatus::Passed);
    let to_value = |(check, result): (&CheckInfo, &CheckResult)| {
        let detail = describe_result(track, check, result);
        json!({ "id": check.id, "title": check.title, "detail": detail })
    };
    let regression = better_checkpoint
        .map(|best| json!({ "iteration": best.iteration, "score": describe_score(track, best) }));
    let broken_ids: Vec<_> = failures
        .iter()
        .map(|(check, _)| &check.id)
        .filter(has_passed_before)
        .collect();
    let is_truncated = matches!(
        track.get_last_finish(),
        FinishReason::Length | FinishReason::LengthInToolCall
    );
    let values = json!({
        "iteration": checkpoint.iteration,
        "score": describe_score(track, checkpoint)?,
        "regressed": regression,
        "broken": broken_ids,
        "is_truncated": is_truncated,
        "unsaved_blocks": Vec::from_iter(unsaved_blocks.take(MAX_LISTED_BLOCKS)),
        "passed_metrics": Value::from_iter(passed_metrics.map(to_value)),
        "findings": Value::from_iter(failures.iter().copied().map(to_value)),
    });
    Some(prompt::render_template("findings", &values))
}

/// The engine writes the memory from events, so that the model cannot misreport its results in it.
pub fn render_memory(policy: FeedbackPolicy, track: &Track) -> String {
    let best_iteration = track
        .find_best_checkpoint()
        .filter(|best| best.score.is_some() && track.checkpoints.len() > 1)
        .map(|best| best.iteration);
    let mut iterations = Vec::new();
    let mut previous_changes = &[][..];
    for checkpoint in &track.checkpoints {
        let changes = files::compute_changes_between(previous_changes, &checkpoint.changes);
        previous_changes = &checkpoint.changes;
        let mut paths: Vec<_> = changes
            .iter()
            .take(MAX_LISTED_PATHS)
            .map(|change| change.path.clone())
            .collect();
        if changes.len() > MAX_LISTED_PATHS {
            paths.push(format!("{} more", changes.len() - MAX_LISTED_PATHS));
        }
        let failures =
            select_failures(policy, track, checkpoint)
                .into_iter()
                .map(|(check, result)| {
                    // Otherwise switching the findings off would only shorten them.
                    let reason = if policy.has_findings {
                        format!(": {}", result.get_headline())
                    } else {
                        String::new()
                    };
                    format!("{} {}{reason}", check.id, check.title)
                });
        let reply = track.get_last_reply(checkpoint.iteration);
        iterations.push(json!({
            "number": checkpoint.iteration,
            "score": describe_score(track, checkpoint),
            "is_best": best_iteration == Some(checkpoint.iteration),
            "changed": paths,
            "said": text::to_single_line(reply.split("```").next().unwrap_or_default(), 160),
            "failed": Vec::from_iter(failures),
        }));
    }
    prompt::render_template("memory", &json!({ "iterations": iterations })) + "\n"
}
