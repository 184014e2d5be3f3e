//! What a worker works in.

use std::sync::Arc;

use color_eyre::eyre::Result;

use super::config::TrackConfig;
use super::context::ContextAssembler;
use super::gate::Gate;
use super::handle::TrackHandle;
use super::policy::Policy;
use super::workspace::TrackWorkspace;
use crate::engine::prepared::PreparedScenario;
use crate::files::Files;
use crate::scenario::ToolPolicy;

pub struct TrackEnvironment {
    pub policy: Arc<Policy>,
    pub handle: Arc<TrackHandle>,
    pub context: ContextAssembler,
    pub workspace: TrackWorkspace,
    /// `Some` if the policy has a gate.
    pub gate: Option<Gate>,
    /// The calls that need approval, or are forbidden.
    pub tool_rules: ToolPolicy,
}

impl TrackEnvironment {
    pub async fn create_environment(
        handle: &Arc<TrackHandle>,
        prepared: &Arc<PreparedScenario>,
        config: &TrackConfig,
        policy: &Arc<Policy>,
        initial_files: Files,
    ) -> Result<Self> {
        let initial_files = Arc::new(initial_files);
        Ok(Self {
            policy: Arc::clone(policy),
            handle: Arc::clone(handle),
            workspace: TrackWorkspace::create_workspace(
                &prepared.grading_context,
                &config.worker,
                policy,
                &initial_files,
            )
            .await?,
            gate: policy
                .has_gate
                .then(|| Gate::new(handle, prepared, &config.harness)),
            tool_rules: config.harness.tools.clone(),
            context: ContextAssembler {
                handle: Arc::clone(handle),
                policy: Arc::clone(policy),
                prepared: Arc::clone(prepared),
                harness: Arc::clone(&config.harness),
                initial_files,
            },
        })
    }
}
