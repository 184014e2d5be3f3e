//! An outside agent's turn. It calls its own model and runs its own tools; the limits and the rules
//! are still ours.

use std::sync::Arc;

use color_eyre::eyre::Result;
use serde_json::Value;

use super::environment::TrackEnvironment;
use super::prompt::Interface;
use super::{escalation, limits};
use crate::agent::{self, Agent, AgentToolCall, TurnProgress};
use crate::engine::termination::Termination;
use crate::events::{Content, Message};
use crate::scenario::CallPattern;

pub struct AgentWorker {
    pub session: agent::AgentSession,
    skills_directory: String,
}

impl AgentWorker {
    pub fn create_worker(agent: &Arc<Agent>, track: &TrackEnvironment) -> Result<Self> {
        let handle = Arc::clone(&track.handle);
        let environment = &track.workspace.sandbox.environment;
        let session = agent::AgentSession::new(
            agent,
            &track.context.prepared.grading_context.sandbox,
            environment,
            move |event| handle.emit_event(event),
        )?;
        Ok(Self {
            session,
            skills_directory: environment.expand_path("$SKILLS"),
        })
    }

    pub fn get_interface(&self) -> Interface<'_> {
        Interface::Agent {
            skills_directory: &self.skills_directory,
        }
    }

    pub async fn run_turn(&mut self, track: &TrackEnvironment) -> Result<(), Termination> {
        let TrackEnvironment {
            handle, tool_rules, ..
        } = track;
        handle.read_state(limits::check_all_limits)?;
        handle.run.budget.check_total()?;
        self.send_prompt(track)
            .await
            .map_err(Termination::from_provider_error)?;
        loop {
            let (call, permission) = match self
                .session
                .wait_for_progress()
                .await
                .map_err(Termination::from_provider_error)?
            {
                TurnProgress::Tool(call) => (call, None),
                TurnProgress::PermissionRequested(call, permission) => (call, Some(permission)),
                TurnProgress::Done => return track.workspace.check_free_space(),
            };
            // A forbidden action is a violation whether or not the agent asked first.
            if let Some((tool, arguments)) = find_matching_call(&tool_rules.forbid, &call) {
                escalation::authorize_call(tool_rules, handle, tool, &arguments).await?;
            }
            handle.read_state(|state, _| {
                limits::check_tool_call_count(state, 0).and(limits::check_thrashing(state))
            })?;
            let call_to_approve = find_matching_call(&tool_rules.approve, &call);
            if call.has_run_without_permission() && call_to_approve.is_some() {
                handle.emit_notice("That call needed approval, but the agent did not ask.");
            }
            if let Some(permission) = permission {
                let is_allowed = match call_to_approve {
                    Some((tool, arguments)) => {
                        escalation::authorize_call(tool_rules, handle, tool, &arguments)
                            .await?
                            .is_none()
                    }
                    None => true,
                };
                self.session
                    .answer_permission(permission, is_allowed)
                    .await
                    .map_err(Termination::from_provider_error)?;
            }
        }
    }

    /// The agent keeps its own history, so it gets only the latest message. A new conversation gets
    /// a new session.
    async fn send_prompt(&mut self, track: &TrackEnvironment) -> Result<()> {
        let conversation = track
            .handle
            .read_state(|state, _| state.conversation.clone());
        let prompt = match &conversation.messages[..] {
            [Message::User(task)] => {
                self.session.kill_agent().await;
                format!("{}\n\n{}", conversation.system, Content::join_text(task))
            }
            [.., Message::User(follow_up)] => Content::join_text(follow_up),
            _ => String::new(),
        };
        self.session
            .send_prompt(&track.workspace.sandbox.environment, prompt.trim())
            .await
    }
}

/// Returns the call of our own tools that `call` amounts to and that one of `rules` matches.
fn find_matching_call<'a>(
    rules: &[CallPattern],
    call: &'a AgentToolCall,
) -> Option<(&'a str, Value)> {
    call.list_equivalent_calls()
        .into_iter()
        .find(|(tool, arguments)| rules.iter().any(|rule| rule.matches_call(tool, arguments)))
}
