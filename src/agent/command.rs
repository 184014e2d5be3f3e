//! An agent that is a plain command: it receives a prompt, prints text and exits.

use color_eyre::eyre::{OptionExt, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;

use super::update::{AgentUpdate, Disconnected};
use crate::events::Channel;
use crate::sandbox::{CommandSpec, Process, ProcessExit};

const PLACEHOLDER: &str = "{prompt}";

/// Substitutes `prompt` for the `{prompt}` argument, if any. Returns the text for standard input.
pub fn substitute_prompt(command_spec: &mut CommandSpec, prompt: &str) -> String {
    match command_spec
        .argv
        .iter_mut()
        .find(|argument| *argument == PLACEHOLDER)
    {
        Some(argument) => {
            prompt.clone_into(argument);
            String::new()
        }
        None => format!("{prompt}\n"),
    }
}

pub struct CommandSession {
    output: Receiver,
    buffer: Vec<u8>,
}

impl CommandSession {
    pub fn start_session(process: &mut Process, input: String) -> Result<Self> {
        let (mut stdin, output) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .ok_or_eyre("its standard input and output are not piped")?;
        // A separate task avoids a deadlock if the command writes before it reads, or never reads.
        tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        Ok(Self {
            output,
            buffer: Vec::new(),
        })
    }

    pub async fn receive_update(&mut self, process: &mut Process) -> Result<AgentUpdate> {
        self.buffer.reserve(16 << 10);
        if self.output.read_buf(&mut self.buffer).await? == 0 {
            ensure!(
                process.wait_for_exit().await? == ProcessExit::Code(0),
                Disconnected
            );
            return Ok(AgentUpdate::TurnEnded(None));
        }
        // A read can end inside a character.
        let incomplete_bytes = self
            .buffer
            .utf8_chunks()
            .last()
            .map_or(0, |chunk| chunk.invalid().len());
        let complete: Vec<_> = self
            .buffer
            .drain(..self.buffer.len() - incomplete_bytes)
            .collect();
        Ok(AgentUpdate::Output(
            Channel::Text,
            String::from_utf8_lossy_owned(complete),
        ))
    }
}
