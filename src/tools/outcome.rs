//! The result of a tool call.

use crate::events::ToolResult;
use crate::text;

/// The maximum size of one tool's output in the context.
pub const MAX_OUTPUT_BYTES: usize = 12_000;

/// An `Err` is a message for the model. It never ends a track.
pub type ToolOutcome = Result<ToolResult, String>;

pub fn create_success(summary: impl Into<String>, output: impl Into<String>) -> ToolResult {
    ToolResult {
        ok: true,
        summary: summary.into(),
        output: output.into(),
        ..ToolResult::default()
    }
}

pub fn create_failure(message: &str) -> ToolResult {
    ToolResult {
        ok: false,
        summary: text::to_single_line(message, 80),
        output: text::keep_head_and_tail(message, MAX_OUTPUT_BYTES),
        ..ToolResult::default()
    }
}
