//! The shell tool.

use std::time::Duration;

use super::arguments::ToolArguments;
use super::outcome::{MAX_OUTPUT_BYTES, ToolOutcome, create_success};
use crate::events::ToolResult;
use crate::sandbox::ProcessExit;
use crate::text;
use crate::workspace::Workspace;

const DEFAULT_SHELL_SECONDS: u64 = 120;
const MAX_SHELL_SECONDS: u64 = 600;

/// Quotes `text` as one shell word.
pub fn quote_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''"))
}

pub async fn run_shell(arguments: &ToolArguments, workspace: &Workspace) -> ToolOutcome {
    let seconds = arguments
        .get_number("timeout")
        .unwrap_or(DEFAULT_SHELL_SECONDS)
        .clamp(1, MAX_SHELL_SECONDS);
    let line = arguments.get_text("command")?;
    let command = workspace
        .environment
        .run_shell(line, Duration::from_secs(seconds));
    let output = command
        .await
        .map_err(|error| format!("The command could not start: {error}"))?;
    let printable_output =
        text::keep_head_and_tail(&text::to_printable(&output.text), MAX_OUTPUT_BYTES);
    let timed_out = output.exit == ProcessExit::TimedOut;
    let message = match output.exit {
        ProcessExit::Code(0) => {
            let last_line = text::to_single_line(
                printable_output
                    .trim_end()
                    .lines()
                    .next_back()
                    .unwrap_or_default(),
                60,
            );
            return Ok(create_success(
                last_line,
                if printable_output.is_empty() {
                    "(no output)".to_owned()
                } else {
                    printable_output
                },
            ));
        }
        ProcessExit::Code(code) => format!("exit {code}"),
        ProcessExit::TimedOut => format!("timed out after {seconds} s"),
        ProcessExit::Limit(limit) => limit,
    };
    Ok(ToolResult {
        ok: false,
        output: format!("{printable_output}\n[{message}]"),
        summary: message,
        timed_out,
        ..ToolResult::default()
    })
}
