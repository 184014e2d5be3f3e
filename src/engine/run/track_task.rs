//! One track from its start to its last event: the work, the final scoring, its directory and the
//! diagnosis.

use std::io::ErrorKind;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;

use crate::engine::prepared::PreparedScenario;
use crate::engine::termination::Termination;
use crate::engine::track::{TrackConfig, TrackHandle, run_track, scoring};
use crate::events::{Event, FailureCause, StopReason, Track};
use crate::files::Files;
use crate::model::Model;

pub struct TrackTask {
    pub handle: Arc<TrackHandle>,
    pub prepared: Arc<PreparedScenario>,
    /// The track and its initial files. `None` if it has already worked, and only its scoring is
    /// left.
    pub work: Option<(TrackConfig, Files)>,
    pub output_directory: PathBuf,
    pub diagnosis_model: Option<Model>,
}

impl TrackTask {
    pub async fn run_to_completion(self) {
        let Self {
            handle,
            prepared,
            work,
            output_directory,
            diagnosis_model,
        } = self;
        let (config, initial_files) = work.unzip();
        if let Some((config, initial_files)) = config.as_ref().zip(initial_files) {
            let work = AssertUnwindSafe(Box::pin(run_track(
                &handle,
                &prepared,
                config,
                initial_files,
            )));
            if work.catch_unwind().await.is_err() {
                let termination = Termination::new_failure(
                    StopReason::Error,
                    FailureCause::Twintrack,
                    "a bug in twintrack; please report it",
                );
                handle.emit_event(termination.into_event(None));
            }
        }
        let saving = scoring::save_track_directory(
            &handle,
            &prepared.get_scenario().starter,
            &output_directory,
        );
        let ((), saved) = tokio::join!(scoring::run_final_scoring(&handle, &prepared), saving);
        if let Some(model) = config.as_ref().and_then(|config| config.worker.as_model())
            && let Some(divergence) = handle.read_state(|track, _| model.find_divergence(track))
        {
            handle.run.log.emit_event(None, Event::Notice(divergence));
        }
        match saved {
            // The track stays unfinished in the log, so `resume` writes its directory again.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                ) =>
            {
                handle.run.log.set_write_error(error)
            }
            Err(error) => {
                handle.emit_notice(format!("Its files are not in the run's directory: {error}"))
            }
            Ok(()) => {}
        }
        if let Some(model) = diagnosis_model
            && config.is_some()
            && !handle.cancellation.is_cancelled()
        {
            scoring::diagnose_trial(&handle, &model).await;
        }
        handle.emit_event(Event::TrackFinished);
    }
}

/// Whether `resume` has nothing to do for `track`. The user started a fork, so it is never started
/// again.
pub fn is_complete(track: &Track) -> bool {
    match track.delivered_iteration {
        Some(_) => {
            track.finished_at.is_some()
                && !track
                    .rubric
                    .iter()
                    .any(|check| scoring::is_unsettled(track, &check.id))
        }
        None => track.info.forked_from.is_some(),
    }
}
