//! A client for version 1 of the Agent Client Protocol: newline-delimited JSON-RPC over the agent's
//! standard input and output.
//!
//! The client declares no file or terminal capability, so all work happens inside the sandbox.

use std::time::Duration;

use color_eyre::eyre::{OptionExt, Result, bail, ensure, eyre};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use super::update::{AgentUpdate, Disconnected, PermissionRequest};
use crate::clock::run_with_timeout;
use crate::events::Channel;
use crate::sandbox::Process;

const VERSION: u64 = 1;
const START_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_MESSAGE_MIB: usize = 8;
const METHOD_NOT_FOUND: i64 = -32601;
const AUTH_REQUIRED: i64 = -32000;

pub struct AcpSession {
    input: Sender,
    output: FramedRead<Receiver, LinesCodec>,
    id: Value,
    /// The id of the latest request. At most one request is outstanding.
    request_count: u64,
}

impl AcpSession {
    pub async fn open_session(process: &mut Process, workspace: &str) -> Result<Self> {
        let (input, output) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .ok_or_eyre("its standard input and output are not piped")?;
        let output = FramedRead::new(
            output,
            LinesCodec::new_with_max_length(MAX_MESSAGE_MIB << 20),
        );
        let mut session = Self {
            input,
            output,
            id: Value::Null,
            request_count: 0,
        };
        let handshake =
            run_with_timeout(START_TIMEOUT, session.initialize_session(workspace)).await;
        handshake.ok_or_else(|| {
            eyre!("no response in {START_TIMEOUT:?}; check that it implements the Agent Client Protocol")
        })??;
        Ok(session)
    }

    async fn initialize_session(&mut self, workspace: &str) -> Result<()> {
        let client = json!({ "name": "twintrack", "version": env!("CARGO_PKG_VERSION") });
        let params =
            json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client });
        let version = &self.call_method("initialize", params).await?["protocolVersion"];
        ensure!(
            *version == VERSION,
            "it uses protocol version {version}, but twintrack requires {VERSION}"
        );
        self.id = self
            .call_method("session/new", json!({ "cwd": workspace, "mcpServers": [] }))
            .await?["sessionId"]
            .clone();
        ensure!(
            self.id.is_string(),
            "its response to session/new has no sessionId"
        );
        Ok(())
    }

    pub async fn send_prompt(&mut self, text: &str) -> Result<()> {
        let prompt = json!({ "sessionId": self.id, "prompt": [{ "type": "text", "text": text }] });
        self.send_request("session/prompt", prompt).await
    }

    pub async fn receive_update(&mut self) -> Result<AgentUpdate> {
        loop {
            let message = self.receive_message().await?;
            let params = &message["params"];
            match message["method"].as_str() {
                None => {
                    return Ok(AgentUpdate::TurnEnded(describe_stop_reason(
                        &message["result"]["stopReason"],
                    )));
                }
                Some("session/update") => {
                    if let Some(update) = parse_update(&params["update"]) {
                        return Ok(update);
                    }
                }
                Some(_) => {
                    let permission = PermissionRequest {
                        request: message["id"].clone(),
                        options: params["options"].clone(),
                    };
                    return Ok(AgentUpdate::PermissionRequested(
                        params["toolCall"].clone(),
                        permission,
                    ));
                }
            }
        }
    }

    /// Never selects an "always" option, which would hide later calls from the harness's rules.
    pub async fn answer_permission(
        &mut self,
        permission: PermissionRequest,
        is_allowed: bool,
    ) -> Result<()> {
        let option_kind = if is_allowed {
            "allow_once"
        } else {
            "reject_once"
        };
        let outcome = match permission
            .options
            .as_array()
            .into_iter()
            .flatten()
            .find(|option| option["kind"] == option_kind)
        {
            Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
            None => json!({ "outcome": "cancelled" }),
        };
        self.send_message(json!({ "id": permission.request, "result": { "outcome": outcome } }))
            .await
    }

    async fn call_method(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send_request(method, params).await?;
        loop {
            let message = self.receive_message().await?;
            if message["method"].is_null() {
                return Ok(message["result"].clone());
            }
        }
    }

    async fn send_request(&mut self, method: &str, params: Value) -> Result<()> {
        self.request_count += 1;
        self.send_message(json!({ "id": self.request_count, "method": method, "params": params }))
            .await
    }

    async fn send_message(&mut self, mut message: Value) -> Result<()> {
        message["jsonrpc"] = "2.0".into();
        self.input
            .write_all(format!("{message}\n").as_bytes())
            .await
            .map_err(|_| Disconnected.into())
    }

    /// Returns the next update, permission request, or response to the outstanding request.
    async fn receive_message(&mut self) -> Result<Value> {
        loop {
            let line = match self.output.next().await.ok_or(Disconnected)? {
                Err(LinesCodecError::MaxLineLengthExceeded) => {
                    bail!("it sent a message of over {MAX_MESSAGE_MIB} MiB")
                }
                line => line?,
            };
            // Some agents print banners between their messages.
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            match (message["method"].as_str(), &message["id"]) {
                (Some("session/update" | "session/request_permission"), _) => return Ok(message),
                (Some(_), Value::Null) => {}
                (Some(_), id) => {
                    let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
                    self.send_message(json!({ "id": id, "error": error }))
                        .await?;
                }
                (None, id) if *id != self.request_count => {}
                (None, _) if message["error"].is_null() => return Ok(message),
                (None, _) => bail!("{}", format_rpc_error(&message["error"])),
            }
        }
    }
}

fn format_rpc_error(error: &Value) -> String {
    let message = error["message"]
        .as_str()
        .unwrap_or("an error")
        .trim_end_matches('.');
    let detail = if error["data"].is_null() {
        String::new()
    } else {
        format!(" {}", error["data"])
    };
    let remedy = if error["code"] == AUTH_REQUIRED {
        "; log in to it outside twintrack, or set its key"
    } else {
        ""
    };
    format!("{message}{detail}{remedy}")
}

fn describe_stop_reason(stop_reason: &Value) -> Option<&'static str> {
    match stop_reason.as_str()? {
        "max_tokens" => Some("The agent stopped at its own limit of tokens."),
        "max_turn_requests" => Some("The agent stopped at its own limit of requests."),
        "refusal" => Some("The agent refused to continue."),
        "cancelled" => Some("The agent cancelled its turn."),
        _ => None,
    }
}

fn parse_update(update: &Value) -> Option<AgentUpdate> {
    let to_output = |channel| {
        Some(AgentUpdate::Output(
            channel,
            update["content"]["text"].as_str()?.to_owned(),
        ))
    };
    match update["sessionUpdate"].as_str()? {
        "agent_message_chunk" => to_output(Channel::Text),
        "agent_thought_chunk" => to_output(Channel::Reasoning),
        "tool_call" | "tool_call_update" => Some(AgentUpdate::Tool(update.clone())),
        // An agent that does not know its model's price reports zero.
        "usage_update" if update["cost"]["currency"] == "USD" => update["cost"]["amount"]
            .as_f64()
            .filter(|usd| *usd > 0.0)
            .map(AgentUpdate::SessionCost),
        _ => None,
    }
}
