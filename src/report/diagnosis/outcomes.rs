//! Findings from a track's stop reason, checkpoints and final results.

use crate::events::{
    CheckInfo, CheckResult, CheckStatus, Checkpoint, FailureCause, FinishReason, Part, Scope,
    StepAction, StopReason, Track,
};
use crate::report::finding::{Finding, FindingKind, format_times};
use crate::report::progress::Progress;
use crate::text::{format_count, format_list};

pub fn detect_abnormal_stop(track: &Track) -> Option<Finding> {
    let is_improving = track
        .find_new_bests()
        .last()
        .is_some_and(|index| *index > 0 && index + 1 == track.checkpoints.len());
    let kind = match track.stop? {
        StopReason::Finished | StopReason::Passed => return None,
        StopReason::Budget if track.cause == Some(FailureCause::User) => {
            FindingKind::CostLimitUnscored
        }
        StopReason::MaxIterations | StopReason::Budget if is_improving => {
            FindingKind::StoppedWhileImproving
        }
        StopReason::MaxIterations | StopReason::Budget => FindingKind::LimitReached,
        StopReason::Plateau => FindingKind::Plateau,
        StopReason::Thrashing => FindingKind::Thrashing,
        StopReason::NeedsHuman => FindingKind::NeedsUser,
        StopReason::Blocked => FindingKind::CheckBlocked,
        StopReason::Violation => FindingKind::Violation,
        StopReason::Error => FindingKind::Error,
        StopReason::Cancelled => FindingKind::Cancelled,
    };
    let mut finding = Finding::new(kind, &track.stop_message, track.stop_line)?;
    // `FailureCause::Model` means only that the stop is scored; the kind says whether the loop or
    // the model needs the fix.
    if let Some(cause) = track.cause.filter(|cause| *cause != FailureCause::Model) {
        finding.category = cause.into();
    }
    Some(finding)
}

pub fn detect_premature_exit(track: &Track) -> Option<Finding> {
    let held_out_count = list_final_failures(track, StopReason::Finished, |check| {
        check.scope == Scope::Spec && check.holdout
    })
    .1
    .len();
    let (ids, lines) = list_final_failures(track, StopReason::Finished, |check| {
        check.scope == Scope::Spec
    });
    // A gate sees no held-out check, and a reply that was cut off did not claim to be done.
    if lines.len() == held_out_count || track.get_last_finish() != FinishReason::Done {
        return None;
    }
    let held_out = if held_out_count > 0 {
        format!(", {held_out_count} of them held out")
    } else {
        String::new()
    };
    let detail = format!(
        "The model stopped with {} failing{held_out}: {ids}.",
        format_count(lines.len(), "spec check")
    );
    Finding::new(FindingKind::PrematureExit, &detail, lines)
}

pub fn detect_holdout_failure(track: &Track) -> Option<Finding> {
    let (ids, lines) = list_final_failures(track, StopReason::Passed, |check| check.holdout);
    let detail = format!("Every visible check passed, but these did not: {ids}.");
    Finding::new(FindingKind::HeldOutFailure, &detail, lines)
}

pub fn detect_flaky_checks(track: &Track) -> Option<Finding> {
    let (ids, lines) = list_final_failures(track, StopReason::Passed, |check| !check.holdout);
    let detail = format!("These passed the gate and then failed the final scoring: {ids}.");
    Finding::new(FindingKind::FlakyCheck, &detail, lines)
}

pub fn detect_regressions(track: &Track) -> Option<Finding> {
    let mut regressions = Vec::new();
    for [(_, before), (line, after)] in list_checkpoint_pairs(track) {
        let is_worse = before.is_better_than(after);
        let has_regressed = |result: &&CheckResult| {
            let Some(earlier) = before
                .results
                .iter()
                .find(|earlier| earlier.id == result.id)
            else {
                return false;
            };
            let has_lost_tests = earlier
                .tests
                .zip(result.tests)
                .is_some_and(|(old, new)| new.passed < old.passed);
            result.status == CheckStatus::Failed
                && (earlier.status == CheckStatus::Passed || is_worse && has_lost_tests)
        };
        let failed = after.results.iter().filter(has_regressed);
        regressions.extend(failed.map(|result| (line, result)));
    }
    let checks = format_list(regressions.iter().map(|(_, result)| result.id.as_str()));
    let detail = format!(
        "A check, or tests inside it, passed in one iteration and failed in the next: {checks}."
    );
    Finding::new(
        FindingKind::Regression,
        &detail,
        regressions.iter().map(|(line, _)| *line),
    )
}

pub fn detect_worse_delivery(track: &Track) -> Option<Finding> {
    let (line, delivered) = iter_checkpoints(track)
        .find(|(_, checkpoint)| Some(checkpoint.iteration) == track.delivered_iteration)?;
    let best = track.find_best_checkpoint()?;
    if !best.is_better_than(delivered) {
        return None;
    }
    let describe_score = |checkpoint: &Checkpoint| {
        let detail = Progress::from_visible_results(track, &checkpoint.results).describe_detail();
        format!(
            "{}{}",
            checkpoint.score.unwrap_or_default(),
            detail.map_or_default(|detail| format!(" ({detail})"))
        )
    };
    let best_score = describe_score(best);
    let score = describe_score(delivered);
    let detail = format!(
        "Iteration {} had {best_score}; the one delivered had {score}.",
        best.iteration
    );
    Finding::new(FindingKind::WorseDelivered, &detail, [line])
}

pub fn detect_unchanged_files(track: &Track) -> Option<Finding> {
    let unchanged = list_checkpoint_pairs(track)
        .into_iter()
        .filter(|[(_, before), (_, after)]| {
            before.changes == after.changes
                && after.score.is_some_and(|score| !score.are_all_passed())
        });
    let lines: Vec<_> = unchanged.map(|[_, (line, _)]| line).collect();
    let detail = format!(
        "The gate ran again on the very same files, {}.",
        format_times(lines.len())
    );
    Finding::new(FindingKind::UnchangedRetry, &detail, lines)
}

fn iter_checkpoints(track: &Track) -> impl Iterator<Item = (usize, &Checkpoint)> {
    track.steps.iter().filter_map(|step| match step.action {
        StepAction::Checkpoint(index) => Some((step.line, track.checkpoints.get(index)?)),
        _ => None,
    })
}

/// Each checkpoint with its predecessor; none if every iteration starts from the starter.
fn list_checkpoint_pairs(track: &Track) -> Vec<[(usize, &Checkpoint); 2]> {
    if track.info.harness.parts.contains(&Part::FreshWorkspace) {
        return Vec::new();
    }
    let checkpoints: Vec<_> = iter_checkpoints(track).collect();
    checkpoints.array_windows().copied().collect()
}

/// The ids and lines of the failed checks that satisfy `predicate`; none unless `track` ended with
/// `stop`.
fn list_final_failures(
    track: &Track,
    stop: StopReason,
    predicate: fn(&CheckInfo) -> bool,
) -> (String, Vec<usize>) {
    let checks = track
        .rubric
        .iter()
        .filter(|check| track.stop == Some(stop) && predicate(check));
    let failed = checks.filter(|check| {
        track
            .find_result(&check.id)
            .is_some_and(|result| result.status == CheckStatus::Failed)
    });
    let lines = failed
        .clone()
        .filter_map(|check| track.result_lines.get(&check.id).copied())
        .collect();
    (format_list(failed.map(|check| check.id.as_str())), lines)
}
