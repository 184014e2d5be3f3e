//! Gathers the inputs of a prompt, and adds the prompt to the track's conversation.
//!
//! A conversation only grows at its end, so that providers' caches hit.

use std::sync::Arc;

use super::handle::TrackHandle;
use super::policy::{Policy, list_visible_checks};
use super::prompt::{self, Interface, PromptInputs};
use super::workspace::TrackWorkspace;
use crate::engine::prepared::PreparedScenario;
use crate::engine::termination::Termination;
use crate::events::{Event, PromptPart};
use crate::files::Files;
use crate::scenario::Harness;

pub struct ContextAssembler {
    pub handle: Arc<TrackHandle>,
    pub policy: Arc<Policy>,
    pub prepared: Arc<PreparedScenario>,
    pub harness: Arc<Harness>,
    pub initial_files: Arc<Files>,
}

impl ContextAssembler {
    pub async fn start_conversation(
        &self,
        interface: Interface<'_>,
        workspace: &TrackWorkspace,
    ) -> Result<(), Termination> {
        // An agent is shown no files, and its workspace may hold its keys.
        let is_untouched = self.handle.read_state(|track, _| track.calls.is_empty());
        let files = if is_untouched || matches!(interface, Interface::Agent { .. }) {
            Arc::clone(&self.initial_files)
        } else {
            Arc::new(workspace.read_files().await?)
        };
        self.emit_prompt(interface, Some(&files)).await;
        Ok(())
    }

    pub async fn continue_conversation(&self, interface: Interface<'_>) {
        self.emit_prompt(interface, None).await;
    }

    /// Adds the hints that the user has typed since the last message.
    pub fn append_hints(&self) {
        self.append_message(prompt::build_hint_parts(
            &self.policy,
            &self.handle.take_hints(false),
        ));
    }

    pub fn append_message(&self, parts: Vec<PromptPart>) {
        if !parts.is_empty() {
            self.handle.emit_event(Event::Prompt {
                is_fresh: false,
                parts,
                skills: Vec::new(),
            });
        }
    }

    /// With `opening_files`, the prompt starts a new conversation.
    async fn emit_prompt(&self, interface: Interface<'_>, opening_files: Option<&Files>) {
        let scenario = self.prepared.get_scenario();
        // A fork starts from a checkpoint, which the baseline does not describe.
        let shows_baseline =
            self.policy.prompt.shows_baseline && *self.initial_files == scenario.starter;
        let inputs = PromptInputs {
            policy: &self.policy,
            scenario,
            visible_checks: &list_visible_checks(&self.harness, scenario),
            initial_files: &self.initial_files,
            baseline: if shows_baseline {
                self.prepared.compute_baseline().await
            } else {
                &[]
            },
            interface,
            hints: self.handle.take_hints(opening_files.is_some()),
        };
        let Some(files) = opening_files else {
            return self.append_message(
                self.handle
                    .read_state(|track, _| inputs.build_follow_up(track)),
            );
        };
        let parts = self
            .handle
            .read_state(|track, _| inputs.build_opening(track, files));
        let skills = inputs
            .list_skills()
            .iter()
            .map(|skill| skill.name.clone())
            .collect();
        self.handle.emit_event(Event::Prompt {
            is_fresh: true,
            parts,
            skills,
        });
    }
}
