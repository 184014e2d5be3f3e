//! Applies events to a track's state. The reducer is pure: time arrives inside the event.

use super::blob::LoggedChange;
use super::conversation::{Message, Reply, ToolOutput};
use super::event::{Answer, CallRole, Channel, Event, FailureCause, Phase, ToolResult};
use super::rank::Rank;
use super::step::{CallRecord, Checkpoint, MetricSample, StepAction, ToolUse, TrackStep};
use super::track::Track;
use super::waits::OPEN_END;

impl Track {
    /// `line` is the event's line number in the log.
    pub(super) fn apply_event(&mut self, at: u64, line: usize, event: Event) {
        if let Some(action) = self.update_state(at, line, event) {
            self.steps.push(TrackStep {
                elapsed_ms: at,
                line,
                iteration: self.iteration,
                action,
            });
        }
    }

    /// Returns the action of the step that `event` begins, if it begins one.
    fn update_state(&mut self, at: u64, line: usize, event: Event) -> Option<StepAction> {
        match event {
            Event::TrackStarted => self.restart_track(at),
            Event::IterationStarted(iteration) => {
                self.iteration = iteration;
                return Some(StepAction::Iteration);
            }
            Event::Phase(phase) => {
                self.phase = phase;
                self.waits.end_last_interval(at);
            }
            Event::Paused(_) => self.waits.add_interval(at, OPEN_END),
            Event::Queued { duration_ms } => {
                self.waits.add_interval(at.saturating_sub(duration_ms), at)
            }
            Event::Prompt {
                is_fresh: fresh,
                parts,
                skills,
            } => {
                self.is_hinted |= parts.iter().any(|part| part.name == "hint")
                    && self
                        .steps
                        .iter()
                        .any(|step| matches!(step.action, StepAction::Hinted(_)));
                if fresh {
                    self.offered_skills = skills;
                }
                self.conversation.append_prompt(fresh, &parts);
                return Some(StepAction::Prompt {
                    is_fresh: fresh,
                    parts,
                });
            }
            Event::UserMessage(blocks) => {
                self.conversation
                    .messages
                    .push(Message::User(blocks.clone()));
                return Some(StepAction::UserMessage(blocks));
            }
            Event::CallStarted {
                call,
                role: purpose,
                model,
                expected,
                rates,
            } => {
                let is_work = purpose == CallRole::Worker;
                self.calls.push(CallRecord {
                    id: call,
                    role: purpose,
                    model,
                    is_agent_turn: is_work && self.info.harness.agent.is_some(),
                    started_at: at,
                    last_output_at: at,
                    expected,
                    rates,
                    ..CallRecord::default()
                });
                if is_work {
                    return Some(StepAction::Call(self.calls.len() - 1));
                }
            }
            Event::Delta {
                call,
                channel,
                text,
            } => return self.append_delta(at, call, channel, text),
            Event::Charged { call, cost_usd } => self.find_call(call)?.cost_usd = Some(cost_usd),
            Event::CallFinished {
                call,
                usage,
                cost_usd,
                error,
                cause,
                finish,
                native_items,
            } => {
                let call = self.find_call(call)?;
                (call.finished_at, call.usage, call.cost_usd) = (Some(at), usage, cost_usd);
                (call.error, call.cause, call.finish) = (error, cause, finish);
                let (started_at, is_reply) = (
                    call.started_at,
                    call.role == CallRole::Worker && call.error.is_none(),
                );
                if cause == Some(FailureCause::Provider) && self.stop.is_none() {
                    self.waits.add_interval(started_at, at);
                }
                if is_reply {
                    let text = self.get_last_reply(self.iteration);
                    let reply = Reply {
                        text,
                        calls: Vec::new(),
                        finish,
                        usage,
                        native_items,
                    };
                    self.conversation.messages.push(Message::Assistant(reply));
                }
            }
            Event::Retry {
                reason,
                attempt,
                max_attempts: of,
                wait_ms,
            } => {
                self.waits.add_interval(at, at.saturating_add(wait_ms));
                return Some(StepAction::Retry {
                    reason,
                    attempt,
                    max_attempts: of,
                    wait_ms,
                });
            }
            Event::ToolStarted {
                id,
                name,
                arguments,
            } => {
                if self.info.harness.agent.is_none() {
                    self.conversation.append_tool_call(&id, &name, &arguments);
                }
                return Some(StepAction::Tool(ToolUse {
                    id,
                    name,
                    arguments,
                    result: None,
                    duration_ms: 0,
                }));
            }
            Event::ToolFinished { id, result } => self.finish_tool(at, id, result),
            Event::FilesWritten {
                written_paths: placed,
                line_count: lines,
                skipped_blocks: unplaced,
            } => {
                return Some(StepAction::Files {
                    written_paths: placed,
                    line_count: lines,
                    skipped_blocks: unplaced,
                });
            }
            Event::Checkpoint(changes) => {
                let changes = changes.into_iter().map(LoggedChange::into_change).collect();
                let (iteration, usage_totals) = (self.iteration, self.sum_usage());
                self.checkpoints.push(Checkpoint {
                    iteration,
                    elapsed_ms: at,
                    changes,
                    usage_totals,
                    ..Checkpoint::default()
                });
            }
            Event::Measured {
                check_id,
                measurement,
            } => {
                self.metric_samples.push(MetricSample {
                    check_id,
                    elapsed_ms: at,
                    iteration: self.iteration,
                    measurement,
                });
            }
            Event::Checked(result) => result.upsert_into(&mut self.checkpoints.last_mut()?.results),
            Event::GateFinished(score) => {
                let usage_totals = self.sum_usage();
                let rank = self.rank_checkpoint(self.checkpoints.last()?);
                let checkpoint = self.checkpoints.last_mut()?;
                checkpoint.score = Some(score);
                checkpoint.rank = Some(rank);
                checkpoint.elapsed_ms = at;
                checkpoint.usage_totals = usage_totals;
                return Some(StepAction::Checkpoint(self.checkpoints.len() - 1));
            }
            Event::Memory(memory) => self.memory = memory,
            Event::Asked(question) => {
                self.waits.add_interval(at, OPEN_END);
                self.question = Some(question.clone());
                return Some(StepAction::Asked(question));
            }
            Event::Answered {
                answer,
                is_from_user: by_person,
            } => {
                self.waits.end_last_interval(at);
                self.question = None;
                self.user_turn_count += u32::from(by_person);
                self.is_hinted |= matches!(answer, Answer::Hint(_));
                return Some(StepAction::Answered {
                    answer,
                    is_from_user: by_person,
                });
            }
            Event::Hinted(hint) => {
                self.user_turn_count += 1;
                return Some(StepAction::Hinted(hint));
            }
            Event::Notice(notice) => return Some(StepAction::Notice(notice)),
            Event::Stopped {
                stop,
                reason,
                delivered,
                cause,
            } => {
                self.waits.end_last_interval(at);
                (
                    self.stop,
                    self.stop_message,
                    self.cause,
                    self.delivered_iteration,
                ) = (Some(stop), reason, cause, delivered);
                (self.stopped_at, self.stop_line) = (Some(at), Some(line));
                (self.question, self.phase) = (None, Phase::Score);
            }
            Event::Scored(result) => {
                self.result_lines.insert(result.id.clone(), line);
                result.upsert_into(&mut self.results);
            }
            Event::Diagnosed { model, text } => {
                let reading = format!("Diagnosis by {model}: {text}");
                self.diagnoses.push(reading.clone());
                return Some(StepAction::Notice(reading));
            }
            Event::TrackFinished => self.finished_at = Some(at),
            Event::RunStarted(_)
            | Event::TrackPlanned(_)
            | Event::StarterScored { .. }
            | Event::ReferenceFailed { .. }
            | Event::RunResumed { .. }
            | Event::SandboxChanged { .. }
            | Event::Voted(_)
            | Event::RunFinished { .. } => {}
        }
        None
    }

    /// On `resume`, an unfinished track starts from nothing, and only its spending is kept.
    fn restart_track(&mut self, at: u64) {
        for call in &mut self.calls {
            call.finished_at.get_or_insert(at);
        }
        let abandoned = self.sum_all_usage();
        *self = Self {
            started_at: Some(at),
            abandoned_usage: abandoned,
            ..Self::new(self.info.clone(), self.rubric.clone())
        };
    }

    fn find_call(&mut self, id: u64) -> Option<&mut CallRecord> {
        self.calls.iter_mut().rfind(|call| call.id == id)
    }

    fn append_delta(
        &mut self,
        at: u64,
        call_id: u64,
        channel: Channel,
        text: String,
    ) -> Option<StepAction> {
        let call = self.find_call(call_id)?;
        call.first_token_at.get_or_insert(at);
        call.last_output_at = at;
        call.streamed_bytes += text.len();
        if call.role != CallRole::Worker {
            return None;
        }
        match self.steps.last_mut().map(|step| &mut step.action) {
            Some(StepAction::ModelOutput {
                channel: last_channel,
                text: earlier_text,
            }) if *last_channel == channel => {
                earlier_text.push_str(&text);
                None
            }
            _ => Some(StepAction::ModelOutput { channel, text }),
        }
    }

    fn finish_tool(&mut self, at: u64, id: String, result: ToolResult) {
        let started = self
            .steps
            .iter_mut()
            .rev()
            .find_map(|step| match &mut step.action {
                StepAction::Tool(tool) if tool.id == id => Some((step.elapsed_ms, tool)),
                _ => None,
            });
        let Some((started_at, tool)) = started else {
            return;
        };
        if self.info.harness.agent.is_none() {
            let (name, content, images) = (
                tool.name.clone(),
                result.output.clone(),
                result.images.clone(),
            );
            self.conversation.append_tool_output(ToolOutput {
                id,
                name,
                content,
                images,
                ok: result.ok,
            });
        }
        (tool.result, tool.duration_ms) = (Some(result), at.saturating_sub(started_at));
    }

    fn rank_checkpoint(&self, checkpoint: &Checkpoint) -> Rank {
        let checks = self.rubric.iter().chain(&self.info.harness.checks);
        let results = &checkpoint.results;
        Rank::from_checkpoint_results(
            checks.map(|check| (check, results.iter().find(|result| result.id == check.id))),
        )
    }
}
