//! Sets a track up, runs its loop, and records how it stopped.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::agent_loop::run_agent_loop;
use super::config::TrackConfig;
use super::environment::TrackEnvironment;
use super::handle::TrackHandle;
use super::policy::Policy;
use super::stop;
use super::worker::Worker;
use crate::checks::GradingContext;
use crate::engine::prepared::PreparedScenario;
use crate::engine::termination::Termination;
use crate::files::Files;
use crate::workspace::Workspace;

/// Lets the first requests go out before sandboxes compete with them for the processor.
const PREWARM_DELAY: Duration = Duration::from_millis(200);

pub async fn run_track(
    handle: &Arc<TrackHandle>,
    prepared: &Arc<PreparedScenario>,
    config: &TrackConfig,
    initial_files: Files,
) {
    let limits = handle.read_state(|track, _| track.info.limits);
    let policy = Arc::new(Policy::new(config, prepared.get_scenario(), limits));
    let setup = async {
        let track =
            TrackEnvironment::create_environment(handle, prepared, config, &policy, initial_files)
                .await?;
        Worker::create_worker(config, &track)
            .await
            .map(|worker| (track, worker))
    };
    let termination = match handle
        .run_until_cancelled(setup)
        .await
        .and_then(|setup| setup.map_err(Termination::from_machine_error))
    {
        Ok((track, mut worker)) => {
            let prewarming = prewarm_sandboxes(
                Arc::clone(&prepared.grading_context),
                Arc::clone(&track.workspace.sandbox),
                Arc::clone(&policy),
            );
            let _prewarming = AbortOnDropHandle::new(tokio::spawn(prewarming));
            let termination = run_agent_loop(&track, &mut worker).await;
            worker.shut_down().await;
            termination
        }
        Err(termination) => termination,
    };
    if !handle.take_hints(false).is_empty() {
        handle.emit_notice("The track stopped before its model read your hint.");
    }
    let delivered = handle.read_state(|track, _| {
        stop::select_delivered_iteration(policy.delivery, track, &termination)
    });
    handle.emit_event(termination.into_event(delivered));
}

/// Starts sandboxes while the model works. One that is not ready in time, or fails here, is started
/// on demand.
async fn prewarm_sandboxes(
    grading_context: Arc<GradingContext>,
    workspace: Arc<Workspace>,
    policy: Arc<Policy>,
) -> io::Result<()> {
    /// One track at a time, which leaves the other processors to the streams.
    static PREWARM_LOCK: Mutex<()> = Mutex::const_new(());
    tokio::time::sleep(PREWARM_DELAY).await;
    if policy.tools.is_some() {
        let _guard = PREWARM_LOCK.lock().await;
        workspace.environment.start_init_process().await?;
    }
    let _guard = PREWARM_LOCK.lock().await;
    grading_context.prewarm_for_track(policy.has_gate).await
}
