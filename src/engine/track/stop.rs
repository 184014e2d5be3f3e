//! When to stop, and what to deliver: pure functions of the policy and the track's state.

use super::limits;
use super::policy::{Delivery, StopPolicy};
use crate::engine::termination::Termination;
use crate::events::{
    CheckKind, CheckResult, CheckStatus, Checkpoint, FailureCause, NotCheckedReason, StopReason,
    Track,
};
use crate::text;

/// Returns `None` to run another iteration. `interruption` is what cut this iteration short, if
/// anything did.
pub fn decide_stop(
    policy: &StopPolicy,
    track: &Track,
    now: u64,
    interruption: Option<Termination>,
) -> Option<Termination> {
    let termination = interruption.or_else(|| find_stop_reason(policy, track, now))?;
    // Work that passes has passed, even if a limit ended the loop.
    let is_limit = matches!(termination.stop, StopReason::Budget | StopReason::Thrashing);
    let can_pass = termination.is_scored()
        && termination.stop != StopReason::Violation
        && (is_limit || policy.continues_past_target);
    match track
        .checkpoints
        .iter()
        .rfind(|checkpoint| checkpoint.is_passing())
    {
        Some(checkpoint) if can_pass => Some(create_pass(checkpoint)),
        _ => Some(termination),
    }
}

fn find_stop_reason(policy: &StopPolicy, track: &Track, now: u64) -> Option<Termination> {
    let checkpoint = track.checkpoints.last()?;
    if !policy.is_looping {
        let worker = if track.info.harness.agent.is_some() {
            "agent"
        } else {
            "model"
        };
        return Some(match track.get_last_finish().describe_truncation() {
            Some(truncation) => Termination::from_model_failure(StopReason::Finished, truncation),
            None => Termination::new_success(StopReason::Finished, format!("the {worker} stopped")),
        });
    }
    if checkpoint.is_passing() && !policy.continues_past_target {
        return Some(create_pass(checkpoint));
    }
    if let Some(termination) = find_blocking_check(track, checkpoint) {
        return Some(termination);
    }
    if let Err(termination) = limits::check_all_limits(track, now) {
        return Some(termination);
    }
    if policy.stops_when_unchanged && is_unchanged(track) {
        return Some(Termination::from_model_failure(
            StopReason::Plateau,
            "an iteration changed nothing",
        ));
    }
    let new_bests = track.find_new_bests();
    let free_count = if policy.is_one_change {
        count_free_iterations(track, &new_bests)
    } else {
        0
    };
    let max_iterations = policy.limits.iterations as usize;
    if track.checkpoints.len() - free_count >= max_iterations {
        let message = format!(
            "used its {}",
            text::format_count(max_iterations, "iteration")
        );
        return Some(Termination::from_model_failure(
            StopReason::MaxIterations,
            message,
        ));
    }
    let count_since_best = track.checkpoints.len() - 1 - new_bests.last()?;
    if count_since_best >= policy.plateau_length? as usize {
        let message = format!(
            "no new best for {}",
            text::format_count(count_since_best, "iteration")
        );
        return Some(Termination::from_model_failure(
            StopReason::Plateau,
            message,
        ));
    }
    None
}

fn create_pass(checkpoint: &Checkpoint) -> Termination {
    let message = if checkpoint.results.is_empty() {
        "the gate has no visible check"
    } else {
        "every visible check passed"
    };
    Termination::new_success(StopReason::Passed, message)
}

/// With a check that has no result and none that failed, another iteration has nothing to fix.
fn find_blocking_check(track: &Track, checkpoint: &Checkpoint) -> Option<Termination> {
    if checkpoint
        .results
        .iter()
        .any(|result| result.status == CheckStatus::Failed)
    {
        return None;
    }
    let find_result = |reason| {
        checkpoint
            .results
            .iter()
            .find(|result| result.not_checked_reason == Some(reason))
    };
    let result = [
        NotCheckedReason::CannotRun,
        NotCheckedReason::NoVerdict,
        NotCheckedReason::NotApplicable,
    ]
    .into_iter()
    .find_map(find_result)?;
    let cause = match result.not_checked_reason? {
        NotCheckedReason::NotApplicable => FailureCause::User,
        _ if is_judged(track, result) => FailureCause::Provider,
        _ => FailureCause::Machine,
    };
    let prefix = if result.not_checked_reason == Some(NotCheckedReason::CannotRun) {
        ""
    } else {
        "all else passed, but "
    };
    Some(Termination::new_failure(
        StopReason::Blocked,
        cause,
        format!("{prefix}check {}: {}", result.id, result.get_headline()),
    ))
}

fn is_judged(track: &Track, result: &CheckResult) -> bool {
    track
        .find_check(&result.id)
        .is_some_and(|check| check.kind == CheckKind::Judge)
}

/// Whether the last iteration left the files as it found them.
pub fn is_unchanged(track: &Track) -> bool {
    let mut checkpoints = track
        .checkpoints
        .iter()
        .rev()
        .map(|checkpoint| checkpoint.changes.as_slice());
    checkpoints
        .next()
        .is_some_and(|last| last == checkpoints.next().unwrap_or_default())
}

/// Counts the iterations that fixed one judged finding while others waited.
/// Without the one-change rule, those findings would have shared an iteration.
fn count_free_iterations(track: &Track, new_bests: &[usize]) -> usize {
    let previous_checkpoints = new_bests
        .iter()
        .filter_map(|index| track.checkpoints.get(index.checked_sub(1)?));
    let count_judged_failures = |checkpoint: &Checkpoint| {
        checkpoint
            .results
            .iter()
            .filter(|result| result.status == CheckStatus::Failed && is_judged(track, result))
            .count()
    };
    previous_checkpoints
        .filter(|checkpoint| count_judged_failures(checkpoint) > 1)
        .count()
}

/// Returns the iteration whose checkpoint gets the final scoring.
pub fn select_delivered_iteration(
    delivery: Delivery,
    track: &Track,
    termination: &Termination,
) -> Option<u32> {
    let checkpoint = match delivery {
        _ if !termination.is_scored() => None,
        Delivery::Last => track.checkpoints.last(),
        Delivery::Best if termination.stop == StopReason::Passed => Checkpoint::find_best(
            track
                .checkpoints
                .iter()
                .filter(|checkpoint| checkpoint.is_passing()),
        ),
        Delivery::Best => track.find_best_checkpoint(),
    };
    checkpoint.map(|checkpoint| checkpoint.iteration)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{CheckCounts, Rank, Score};

    const POLICY: StopPolicy = StopPolicy {
        limits: crate::events::Limits::DEFAULT,
        is_looping: true,
        plateau_length: Some(3),
        stops_when_unchanged: false,
        continues_past_target: false,
        is_one_change: false,
    };

    /// Each checkpoint passes this many of the 8 tests in one check.
    fn create_track(passed_test_counts: &[usize]) -> Track {
        let create_checkpoint = |(&passed_test_count, iteration)| {
            let passed = usize::from(passed_test_count == 8);
            let mut rank = Rank::default();
            (rank.spec.passed_check_count, rank.spec.passed_test_count) =
                (passed, passed_test_count);
            let score = Score {
                spec: CheckCounts {
                    passed,
                    failed: 1 - passed,
                    total: 1,
                },
                ..Score::default()
            };
            Checkpoint {
                iteration,
                score: Some(score),
                rank: Some(rank),
                ..Checkpoint::default()
            }
        };
        let mut track = Track::default();
        track.checkpoints = passed_test_counts
            .iter()
            .zip(1..)
            .map(create_checkpoint)
            .collect();
        track
    }

    fn decide_after(
        passed_test_counts: &[usize],
        interruption: Option<Termination>,
    ) -> Option<StopReason> {
        decide_stop(&POLICY, &create_track(passed_test_counts), 0, interruption)
            .map(|termination| termination.stop)
    }

    #[test]
    fn oscillating_scores_are_plateau_and_rising_scores_are_not() {
        assert_eq!(decide_after(&[7, 6, 7], None), None);
        assert_eq!(decide_after(&[7, 6, 7, 6], None), Some(StopReason::Plateau));
        assert_eq!(decide_after(&[1, 2, 3, 4], None), None);
        assert_eq!(
            decide_after(&[1, 2, 3, 4, 5], None),
            Some(StopReason::MaxIterations)
        );
        assert_eq!(
            decide_after(&[1, 2, 3, 4, 8], None),
            Some(StopReason::Passed)
        );
    }

    #[test]
    fn passing_work_outranks_limit_but_not_violation_or_error() {
        for (interruption, expected) in [
            (
                Termination::from_model_failure(StopReason::Budget, ""),
                StopReason::Passed,
            ),
            (
                Termination::from_model_failure(StopReason::Violation, ""),
                StopReason::Violation,
            ),
            (Termination::from_provider_error(""), StopReason::Error),
        ] {
            assert_eq!(decide_after(&[8], Some(interruption)), Some(expected));
        }
    }

    #[test]
    fn delivers_latest_best_checkpoint_and_nothing_after_error() {
        let track = create_track(&[7, 3, 7, 0]);
        let plateau = Termination::from_model_failure(StopReason::Plateau, "");
        assert_eq!(
            select_delivered_iteration(Delivery::Best, &track, &plateau),
            Some(3)
        );
        assert_eq!(
            select_delivered_iteration(Delivery::Last, &track, &plateau),
            Some(4)
        );
        assert_eq!(
            select_delivered_iteration(
                Delivery::Best,
                &track,
                &Termination::from_provider_error("")
            ),
            None
        );
    }
}
