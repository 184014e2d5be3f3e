//! Outside agents, such as Gemini CLI, as the worker of a track. See `docs/agents.md`.
//!
//! An [`Agent`] is an installed program. An [`AgentSession`] runs it in one track's sandbox.

mod acp;
mod command;
mod home;
mod program;
mod recorder;
mod secrets;
mod session;
mod tool_call;
mod update;

pub use program::Agent;
pub use session::{AgentSession, TurnProgress};
pub use tool_call::AgentToolCall;
