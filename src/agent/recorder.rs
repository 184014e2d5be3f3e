//! Converts an agent's updates to events, with secrets masked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use color_eyre::eyre::{Result, ensure};
use serde_json::Value;

use super::secrets::Secrets;
use super::tool_call::AgentToolCall;
use crate::events::{CallRole, Channel, Event, FinishReason, Usage};
use crate::{model, tools};

const MAX_TURN_TEXT_MIB: usize = 16;
const MAX_OPEN_CALLS: usize = 1000;

pub struct TurnRecorder {
    pub secrets: Secrets,
    pub workspace: String,
    /// The total cost of the session's earlier turns.
    billed_usd: f64,
    turn: AgentTurn,
    /// The ids of tool calls that have ended, in this turn or an earlier one.
    ended_call_ids: BTreeSet<String>,
    emit: Box<dyn Fn(Event) + Send + Sync>,
}

/// The span from a prompt until the agent stops. It is logged as one call, because the agent does
/// not report its model calls.
#[derive(Default)]
struct AgentTurn {
    call: Option<u64>,
    cost_usd: Option<f64>,
    output_bytes: usize,
    /// Text that is withheld because it could begin a secret.
    pending_output: Option<(Channel, String)>,
    /// Unfinished tool calls by id, and whether `ToolStarted` was emitted for each.
    open_calls: BTreeMap<String, (AgentToolCall, bool)>,
}

impl TurnRecorder {
    pub fn new(
        secrets: Secrets,
        workspace: String,
        emit: impl Fn(Event) + Send + Sync + 'static,
    ) -> Self {
        Self {
            secrets,
            workspace,
            billed_usd: 0.0,
            turn: AgentTurn::default(),
            ended_call_ids: BTreeSet::new(),
            emit: Box::new(emit),
        }
    }

    /// A new session restarts its cumulative cost and its tool call ids.
    pub fn reset_session(&mut self) {
        self.billed_usd = 0.0;
        self.ended_call_ids.clear();
    }

    pub fn start_turn(&mut self, model_name: String) {
        let call = model::allocate_call_id();
        self.turn = AgentTurn {
            call: Some(call),
            ..AgentTurn::default()
        };
        (self.emit)(Event::CallStarted {
            call,
            role: CallRole::Worker,
            model: model_name,
            expected: Usage::default(),
            rates: None,
        });
    }

    pub fn record_session_cost(&mut self, total_usd: f64) {
        let cost_usd = (total_usd - self.billed_usd).max(0.0);
        self.turn.cost_usd = Some(cost_usd);
        if let Some(call) = self.turn.call {
            (self.emit)(Event::Charged { call, cost_usd });
        }
    }

    pub fn emit_notice(&self, notice: String) {
        (self.emit)(Event::Notice(notice));
    }

    /// Some agents continue to update a call that has ended.
    pub fn is_late_update(&self, update: &Value) -> bool {
        let has_ended =
            |id| self.ended_call_ids.contains(id) && !self.turn.open_calls.contains_key(id);
        update["sessionUpdate"] == "tool_call_update"
            && update["toolCallId"].as_str().is_some_and(has_ended)
    }

    pub fn append_output(&mut self, channel: Channel, text: &str) -> Result<()> {
        self.turn.output_bytes += text.len();
        ensure!(
            self.turn.output_bytes <= MAX_TURN_TEXT_MIB << 20,
            "it wrote over {MAX_TURN_TEXT_MIB} MiB in one turn"
        );
        if self
            .turn
            .pending_output
            .as_ref()
            .is_some_and(|(pending_channel, _)| *pending_channel != channel)
        {
            self.flush_output();
        }
        let (_, stream) = self
            .turn
            .pending_output
            .get_or_insert((channel, String::new()));
        stream.push_str(text);
        let masked = self.secrets.take_safe_prefix(stream);
        self.emit_delta(channel, masked);
        Ok(())
    }

    fn flush_output(&mut self) {
        if let Some((channel, text)) = self.turn.pending_output.take() {
            self.emit_delta(channel, text);
        }
    }

    fn emit_delta(&self, channel: Channel, text: String) {
        if !text.is_empty()
            && let Some(call) = self.turn.call
        {
            (self.emit)(Event::Delta {
                call,
                channel,
                text,
            });
        }
    }

    pub fn record_tool(
        &mut self,
        update: &Value,
        is_permission_request: bool,
    ) -> Result<AgentToolCall> {
        self.flush_output();
        let update = self.secrets.mask_json(update);
        let id = update["toolCallId"].as_str().unwrap_or_default().to_owned();
        let (mut call, was_started) = self
            .turn
            .open_calls
            .remove(&id)
            .unwrap_or((AgentToolCall::new(&self.workspace), false));
        call.apply_update(&update);
        call.has_requested_permission |= is_permission_request;
        let is_started = was_started || call.has_complete_arguments();
        if is_started && !was_started {
            for (path, content) in call.iter_new_files() {
                self.emit_delta(Channel::Code, format!("{path}\n{content}\n"));
            }
            let (name, arguments) = (call.get_name().to_owned(), call.get_arguments());
            (self.emit)(Event::ToolStarted {
                id: id.clone(),
                name,
                arguments,
            });
        }
        match call.get_result() {
            Some(result) => {
                self.ended_call_ids.insert(id.clone());
                (self.emit)(Event::ToolFinished { id, result });
            }
            None => _ = self.turn.open_calls.insert(id, (call.clone(), is_started)),
        }
        ensure!(
            self.turn.open_calls.len() <= MAX_OPEN_CALLS,
            "it has over {MAX_OPEN_CALLS} tool calls open"
        );
        Ok(call)
    }

    pub fn end_turn(&mut self, error: Option<&str>) {
        self.flush_output();
        let AgentTurn {
            call,
            cost_usd,
            open_calls,
            ..
        } = std::mem::take(&mut self.turn);
        for (id, _) in open_calls
            .into_iter()
            .filter(|(_, (_, is_started))| *is_started)
        {
            (self.emit)(Event::ToolFinished {
                id,
                result: tools::create_failure(error.unwrap_or("did not finish")),
            });
        }
        self.billed_usd += cost_usd.unwrap_or_default();
        if let Some(call) = call {
            (self.emit)(Event::CallFinished {
                call,
                usage: None,
                cost_usd,
                error: error.map(str::to_owned),
                cause: None,
                finish: FinishReason::Done,
                native_items: Arc::default(),
            });
        }
    }
}
