//! What went wrong in a trial, counted from its events. Each finding is a hypothesis to test, not a
//! proven cause.

mod calls;
mod outcomes;

pub use calls::iter_skipped_blocks;

use super::finding::Finding;
use crate::events::Track;

pub fn diagnose_track(track: &Track) -> Vec<Finding> {
    let detectors = [
        outcomes::detect_abnormal_stop,
        calls::detect_truncated_replies,
        calls::detect_malformed_calls,
        outcomes::detect_premature_exit,
        outcomes::detect_holdout_failure,
        outcomes::detect_flaky_checks,
        outcomes::detect_regressions,
        outcomes::detect_worse_delivery,
        outcomes::detect_unchanged_files,
        calls::detect_repeated_calls,
        calls::detect_service_not_ready,
        calls::detect_timeouts,
        calls::detect_skipped_blocks,
        calls::detect_unused_skills,
        calls::detect_context_growth,
        calls::detect_provider_retries,
    ];
    detectors
        .iter()
        .filter_map(|detect| detect(track))
        .collect()
}

/// The texts that the `--diagnose` model wrote about `track`.
pub(super) fn iter_model_diagnoses(track: &Track) -> impl Iterator<Item = &str> {
    track.diagnoses.iter().map(String::as_str)
}
