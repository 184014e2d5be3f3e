//! A model's turn: call it, run the tools that it asks for, and repeat until it asks for none.

use color_eyre::eyre::Result;
use serde_json::{Value, json};

use super::environment::TrackEnvironment;
use super::escalation;
use super::handle::TrackHandle;
use super::limits::{self, THRASHING_REPEAT_COUNT};
use super::prompt::{Interface, render_part};
use super::reply_files::{self, BlockSelection};
use crate::checks::machine;
use crate::engine::termination::Termination;
use crate::events::{
    CallRole, Event, FinishReason, Phase, PromptSection, Rates, Reply, ReplySource, StepAction,
    StopReason, ToolCall, ToolResult, Usage, UsageTotals,
};
use crate::files::Files;
use crate::model::{Model, ModelError, ModelRequest, text_calls};
use crate::tools::{self, ToolRegistry, fenced};

/// The reply length for which the run's budget is reserved, unless an output limit is set.
const ASSUMED_REPLY_TOKENS: u64 = 8_000;
const FULL_CONTEXT_PERCENT: u64 = 85;

pub struct ModelWorker {
    model: Model,
    tool_registry: ToolRegistry,
    /// False for a harness without tools, and once the model turns out not to support them.
    has_tools: bool,
}

impl ModelWorker {
    pub async fn create_worker(model: Model, track: &TrackEnvironment) -> Result<Self> {
        let tool_registry = match &track.policy.tools {
            Some(selection) => {
                ToolRegistry::from_selection(selection, &track.workspace.sandbox).await?
            }
            None => ToolRegistry::default(),
        };
        Ok(Self {
            model,
            has_tools: !tool_registry.specs.is_empty(),
            tool_registry,
        })
    }

    pub fn get_interface(&self) -> Interface<'_> {
        if self.has_tools {
            Interface::Tools(&self.tool_registry.specs)
        } else {
            Interface::CodeBlocks
        }
    }

    pub async fn run_turn(&mut self, track: &TrackEnvironment) -> Result<(), Termination> {
        let mut known_files = None;
        loop {
            let reply = self.request_reply(track).await?;
            if reply.calls.is_empty() {
                return self
                    .save_reply_files(track, &reply.text, reply.finish == FinishReason::Done)
                    .await;
            }
            // A model that writes calls as text can give a file in a block and then run it.
            let scanned = text_calls::scan_reply(&reply.text);
            if !scanned.calls.is_empty() {
                self.save_whole_files(track, &scanned.remaining_text)
                    .await?;
            }
            for call in &reply.calls {
                track
                    .handle
                    .read_state(|state, _| limits::check_tool_call_count(state, 1))?;
                self.run_tool_call(track, call, &mut known_files).await?;
                track.workspace.check_free_space()?;
                track
                    .handle
                    .read_state(|state, _| limits::check_thrashing(state))?;
            }
            track.handle.enter_phase(Phase::Act).await;
            track.context.append_hints();
        }
    }

    /// Closes a tool call that the interruption caught running, or keeps the finished files of a
    /// partial reply.
    pub async fn abort_turn(&self, track: &TrackEnvironment) {
        let (open_call_id, partial_reply) = track.handle.read_state(|state, _| {
            let open_call = state
                .iter_tool_uses()
                .next_back()
                .filter(|(_, call)| call.result.is_none());
            let was_streaming = state
                .steps
                .last()
                .is_some_and(|step| matches!(step.action, StepAction::ModelOutput { .. }));
            (
                open_call.map(|(_, call)| call.id.clone()),
                was_streaming.then(|| state.get_last_reply(state.iteration)),
            )
        });
        if let Some(id) = open_call_id {
            track.handle.emit_event(Event::ToolFinished {
                id,
                result: tools::create_failure("interrupted"),
            });
        }
        if let Some(reply) = partial_reply {
            let _ = self.save_reply_files(track, &reply, false).await;
        }
    }

    /// Calls the model until it gives a usable reply. It is told of a tool call that was malformed
    /// or truncated.
    async fn request_reply(&mut self, track: &TrackEnvironment) -> Result<Reply, Termination> {
        let TrackEnvironment {
            handle,
            context,
            workspace,
            ..
        } = track;
        let settings = handle.read_state(|state, _| state.info.settings.clone());
        let mut unusable_count = 0;
        loop {
            let conversation = handle.read_state(|state, _| state.conversation.clone());
            let tools = if self.has_tools {
                self.tool_registry.specs.as_slice()
            } else {
                &[]
            };
            let request = ModelRequest {
                system: &conversation.system,
                messages: &conversation.messages,
                tools,
                settings: &settings,
                role: CallRole::Worker,
            };
            let outcome = if self.is_context_nearly_full(&request).await {
                Err(ModelError::ContextFull(String::new()))
            } else {
                self.complete_within_budget(handle, &request).await?
            };
            let (template, values, defect) = match outcome {
                Ok(reply) if reply.finish == FinishReason::LengthInToolCall && self.has_tools => (
                    "truncated-call",
                    json!({ "limit": settings.max_output }),
                    "was cut short by the output limit",
                ),
                Ok(reply) => {
                    if let Some(truncation) = reply.finish.describe_truncation() {
                        handle.emit_notice(format!("Incomplete: {truncation}."));
                    }
                    return Ok(reply);
                }
                Err(ModelError::MalformedToolCall(error)) => {
                    ("malformed-call", json!({ "error": error }), "was malformed")
                }
                Err(ModelError::ToolsUnsupported) if self.has_tools => {
                    handle.emit_notice(
                        "This model has no tool calling, so it writes files in code blocks.",
                    );
                    self.has_tools = false;
                    context
                        .start_conversation(self.get_interface(), workspace)
                        .await?;
                    continue;
                }
                Err(ModelError::ContextFull(_)) if conversation.messages.len() > 1 => {
                    handle.emit_notice("The context is full; a fresh one starts from the goal.");
                    context
                        .start_conversation(self.get_interface(), workspace)
                        .await?;
                    continue;
                }
                Err(failure) => return Err(Termination::from_provider_error(failure)),
            };
            unusable_count += 1;
            if unusable_count == THRASHING_REPEAT_COUNT {
                let message = format!("its tool call {defect} {unusable_count} times in a row");
                return Err(Termination::from_model_failure(
                    StopReason::Thrashing,
                    message,
                ));
            }
            handle.emit_notice(format!(
                "Its tool call {defect}, and was not run. The model is told so."
            ));
            context.append_message(vec![render_part(template, PromptSection::User, values)]);
        }
    }

    async fn is_context_nearly_full(&self, request: &ModelRequest<'_>) -> bool {
        // Restarting a conversation that has only just begun would not shorten it.
        if request.messages.len() <= 3 {
            return false;
        }
        let Some((_, usage)) = request.find_last_usage() else {
            return false;
        };
        self.model
            .get_context_window()
            .await
            .is_some_and(|window| usage.get_total_tokens() > window / 100 * FULL_CONTEXT_PERCENT)
    }

    /// A call whose prompt alone would exceed a limit is never sent.
    async fn complete_within_budget(
        &self,
        handle: &TrackHandle,
        request: &ModelRequest<'_>,
    ) -> Result<CallOutcome, Termination> {
        let prompt = request.estimate_usage();
        let known_rates = self.model.get_rates(prompt.input);
        let rates = known_rates.unwrap_or(Rates::ASSUMED);
        let mut next_call = UsageTotals {
            estimated_tokens: prompt.get_total_tokens(),
            ..UsageTotals::default()
        };
        match known_rates {
            Some(_) => next_call.estimated_usd = rates.compute_cost(prompt),
            None => next_call.assumed_usd = rates.compute_cost(prompt),
        }
        handle.read_state(|state, _| limits::check_spending(state, next_call))?;
        let with_reply = Usage {
            output: request.settings.max_output.unwrap_or(ASSUMED_REPLY_TOKENS),
            ..prompt
        };
        let _reservation = handle
            .run
            .budget
            .reserve_calls(
                1,
                rates.compute_cost(prompt),
                rates.compute_cost(with_reply),
            )
            .await?;
        Ok(self
            .model
            .complete_request(request, &|event| handle.emit_event(event))
            .await)
    }

    /// `known_files` caches the workspace as the previous call left it.
    async fn run_tool_call(
        &self,
        track: &TrackEnvironment,
        call: &ToolCall,
        known_files: &mut Option<Files>,
    ) -> Result<(), Termination> {
        let ToolCall { id, name, .. } = call;
        let arguments = call.arguments.clone().unwrap_or_else(Value::String);
        track.handle.emit_event(Event::ToolStarted {
            id: id.clone(),
            name: name.clone(),
            arguments: arguments.clone(),
        });
        let can_write = !tools::is_read_only(name);
        if can_write && known_files.is_none() {
            *known_files = track.workspace.read_files().await.ok();
        }
        let outcome = self.dispatch_tool(track, name, &arguments).await;
        let mut result = outcome
            .clone()
            .unwrap_or_else(|termination| tools::create_failure(&termination.message));
        if can_write {
            let files = track.workspace.reread_files(known_files.as_ref()).await;
            result.changed_files = files != *known_files;
            *known_files = files;
        }
        track.handle.emit_event(Event::ToolFinished {
            id: id.clone(),
            result,
        });
        outcome.map(drop)
    }

    async fn dispatch_tool(
        &self,
        track: &TrackEnvironment,
        name: &str,
        arguments: &Value,
    ) -> Result<ToolResult, Termination> {
        if !arguments.is_object() {
            return Ok(tools::create_failure(
                "The arguments are not a JSON object.",
            ));
        }
        if let Some(refusal) =
            escalation::authorize_call(&track.tool_rules, &track.handle, name, arguments).await?
        {
            return Ok(refusal);
        }
        Ok(match (name, &track.gate) {
            ("run_checks", Some(gate)) if self.tool_registry.has_tool(name) => {
                gate.run_checks_tool(track.workspace.read_work().await?.0)
                    .await
            }
            ("ask_person", _) if self.tool_registry.has_tool(name) => {
                escalation::run_ask_tool(&track.handle, arguments).await?
            }
            _ => {
                // A check that needs the machine to itself waits for this call, and this call for
                // such a check.
                let _guard = track.handle.run_queued(machine::acquire_shared()).await;
                self.tool_registry
                    .call_tool(name, arguments, &track.workspace.sandbox)
                    .await
            }
        })
    }

    /// Some models accept tools and never call one, so any block of theirs can be a file. After a
    /// call, most blocks only describe the work.
    async fn save_reply_files(
        &self,
        track: &TrackEnvironment,
        reply: &str,
        is_complete: bool,
    ) -> Result<(), Termination> {
        let has_called_tool = track
            .handle
            .read_state(|state, _| state.iter_tool_uses().next().is_some());
        if !self.has_tools || !has_called_tool {
            self.write_blocks(track, reply, BlockSelection::All { is_complete })
                .await
        } else if is_complete {
            self.save_whole_files(track, reply).await
        } else {
            Ok(())
        }
    }

    /// A script that calls tools states all its changes as calls, so its text is not read.
    async fn save_whole_files(
        &self,
        track: &TrackEnvironment,
        reply: &str,
    ) -> Result<(), Termination> {
        if self.model.get_source() == ReplySource::Scripted || !fenced::has_code_block(reply) {
            return Ok(());
        }
        self.write_blocks(track, reply, BlockSelection::WholeFiles)
            .await
    }

    async fn write_blocks(
        &self,
        track: &TrackEnvironment,
        reply: &str,
        selection: BlockSelection,
    ) -> Result<(), Termination> {
        let written = reply_files::write_extracted_files(track, reply, selection).await?;
        if !self.has_tools || !written.paths.is_empty() || !written.skipped_blocks.is_empty() {
            track.handle.emit_event(Event::FilesWritten {
                written_paths: written.paths,
                line_count: written.line_count,
                skipped_blocks: written.skipped_blocks,
            });
        }
        Ok(())
    }
}

/// A failed call is one that the worker may recover from, unlike a [`Termination`].
type CallOutcome = Result<Reply, ModelError>;
