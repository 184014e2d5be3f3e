//! Runs an agent's process and connection in one sandbox.

use std::sync::Arc;
use std::time::Duration;

use color_eyre::eyre::{Report, Result, bail, eyre};

use super::home::AgentHome;
use super::program::Agent;
use super::recorder::TurnRecorder;
use super::secrets::Secrets;
use super::tool_call::AgentToolCall;
use super::update::{AgentUpdate, Disconnected, PermissionRequest};
use super::{acp, command};
use crate::events::Event;
use crate::files::Files;
use crate::model::{AGENT_PROVIDER, AgentProtocol};
use crate::sandbox::{CommandSpec, Process, ProcessExit, Sandbox, SandboxEnvironment};
use crate::text;

/// The time that a failed agent has to exit, so that its exit code and stderr can be reported.
const EXIT_GRACE_PERIOD: Duration = Duration::from_millis(500);

/// An update that the engine must handle before the agent continues.
pub enum TurnProgress {
    Tool(AgentToolCall),
    PermissionRequested(AgentToolCall, PermissionRequest),
    Done,
}

enum AgentConnection {
    Acp(acp::AcpSession),
    Command(command::CommandSession),
}

pub struct AgentSession {
    agent: Arc<Agent>,
    command: CommandSpec,
    home: AgentHome,
    process: Option<Process>,
    connection: Option<AgentConnection>,
    recorder: TurnRecorder,
}

impl AgentSession {
    pub fn new(
        agent: &Arc<Agent>,
        sandbox: &Sandbox,
        environment: &SandboxEnvironment,
        emit: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut secrets = Secrets::default();
        for key in &agent.keys {
            secrets.add_secret(key);
        }
        for (name, value) in &agent.env {
            secrets.add_secrets_from(format!("{name}={value}").as_bytes());
        }
        Ok(Self {
            agent: Arc::clone(agent),
            command: agent.build_command(sandbox),

            home: AgentHome::create_home(agent, environment.get_scratch_path(), &mut secrets)?,
            process: None,
            connection: None,
            recorder: TurnRecorder::new(secrets, environment.expand_path("$WORKSPACE"), emit),
        })
    }

    /// Starts an ACP agent and opens a session, at no cost. Does nothing for a command agent.
    pub async fn connect_agent(&mut self, environment: &SandboxEnvironment) -> Result<()> {
        if self.agent.protocol == AgentProtocol::Acp {
            self.recorder.reset_session();
            let process = self
                .process
                .insert(environment.spawn_process(self.command.clone()).await?);
            match acp::AcpSession::open_session(process, &self.recorder.workspace).await {
                Ok(session) => self.connection = Some(AgentConnection::Acp(session)),
                Err(error) => return Err(self.explain_failure("did not start", &error).await),
            }
        }
        Ok(())
    }

    /// Begins a turn: in the open session if there is one, or else in a new process.
    pub async fn send_prompt(
        &mut self,
        environment: &SandboxEnvironment,
        prompt: &str,
    ) -> Result<()> {
        self.recorder
            .start_turn(format!("{AGENT_PROVIDER}/{}", self.agent.name));
        if self.connection.is_none() {
            self.connect_agent(environment).await?;
        }
        if let Some(AgentConnection::Acp(session)) = &mut self.connection {
            let Err(error) = session.send_prompt(prompt).await else {
                return Ok(());
            };
            return Err(self.explain_failure("failed", &error).await);
        }
        let mut command_spec = self.command.clone();
        let input = command::substitute_prompt(&mut command_spec, prompt);
        let process = self
            .process
            .insert(environment.spawn_process(command_spec).await?);
        self.connection = Some(AgentConnection::Command(
            command::CommandSession::start_session(process, input)?,
        ));
        Ok(())
    }

    pub async fn wait_for_progress(&mut self) -> Result<TurnProgress> {
        match self.process_updates().await {
            Err(error) => Err(self.explain_failure("failed", &error).await),
            progress => progress,
        }
    }

    pub async fn answer_permission(
        &mut self,
        permission: PermissionRequest,
        is_allowed: bool,
    ) -> Result<()> {
        let Some(AgentConnection::Acp(session)) = &mut self.connection else {
            return Ok(());
        };
        session.answer_permission(permission, is_allowed).await
    }

    /// Kills the agent and its descendants. The next prompt starts a new session.
    pub async fn kill_agent(&mut self) {
        if let Some(process) = &mut self.process {
            process.kill_and_wait().await;
        }
        self.process = None;
        self.connection = None;
        self.sync_logins();
        self.recorder.end_turn(Some("interrupted"));
    }

    pub fn mask_secrets(&self, files: Files) -> Files {
        self.recorder.secrets.mask_files(files)
    }

    async fn process_updates(&mut self) -> Result<TurnProgress> {
        loop {
            let update = match (&mut self.connection, &mut self.process) {
                (Some(AgentConnection::Acp(session)), _) => session.receive_update().await?,
                (Some(AgentConnection::Command(session)), Some(process)) => {
                    session.receive_update(process).await?
                }
                _ => bail!("it is not running"),
            };
            self.sync_logins();
            match update {
                AgentUpdate::Output(channel, text) => {
                    self.recorder.append_output(channel, &text)?
                }
                AgentUpdate::Tool(update) if self.recorder.is_late_update(&update) => {}
                AgentUpdate::Tool(update) => {
                    return self
                        .recorder
                        .record_tool(&update, false)
                        .map(TurnProgress::Tool);
                }
                AgentUpdate::PermissionRequested(update, permission) => {
                    return Ok(TurnProgress::PermissionRequested(
                        self.recorder.record_tool(&update, true)?,
                        permission,
                    ));
                }
                AgentUpdate::SessionCost(total_usd) => self.recorder.record_session_cost(total_usd),
                AgentUpdate::TurnEnded(notice) => {
                    self.recorder.end_turn(None);
                    if let Some(notice) = notice {
                        self.recorder.emit_notice(notice.to_owned());
                    }
                    return Ok(TurnProgress::Done);
                }
            }
        }
    }

    fn sync_logins(&mut self) {
        if let Err(error) = self.home.sync_logins(&mut self.recorder.secrets) {
            self.recorder.emit_notice(format!("{error:#}"));
        }
    }

    /// Adds the exit code and stderr to `error` if the agent has exited.
    async fn explain_failure(&mut self, outcome: &str, error: &Report) -> Report {
        let mut message = format!("{error:#}");
        let mut stderr = String::new();
        if let Some(process) = &mut self.process {
            match tokio::time::timeout(EXIT_GRACE_PERIOD, process.wait_for_exit()).await {
                Ok(Ok(ProcessExit::Code(0))) if !error.is::<Disconnected>() => {}
                Ok(Ok(ProcessExit::Code(code))) => {
                    message = format!("{message} (exit {code})");
                    stderr = process.get_stderr();
                }
                Ok(Ok(ProcessExit::Limit(limit))) => message = format!("it {limit}"),
                _ => {}
            }
        }
        self.sync_logins();
        let [message, stderr] = [message, stderr].map(|content| {
            text::keep_head_and_tail(self.recorder.secrets.mask_text(&content).trim(), 800)
        });
        eyre!(
            "{}",
            format!(
                "the agent {} {outcome}: {message}\n{stderr}",
                self.agent.name
            )
            .trim_end()
        )
    }
}
