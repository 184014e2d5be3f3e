//! Converts tool calls that a model wrote as text, and that its server did not parse, into native
//! calls.

mod cursor;
mod scanner;
mod syntax;

use serde_json::Value;

pub use scanner::{is_tool_call, scan_reply};

use super::message::ToolSpec;
use super::partial_reply::{MAX_CALLS, PartialReply};
use crate::events::FinishReason;
use crate::text;
use cursor::Cursor;
use syntax::TextCall;

/// Moves the calls to `tools` from the text of `reply` to its calls. Returns notices for the user.
pub(super) fn convert_text_calls(reply: &mut PartialReply, tools: &[ToolSpec]) -> Vec<String> {
    if tools.is_empty() || !reply.calls.is_empty() {
        return Vec::new();
    }
    let scanned = scan_reply(&reply.text);
    let find_tool = |call: &TextCall| tools.iter().find(|tool| tool.name == call.name);
    let mut notices = Vec::new();
    if let Some(tool) = scanned.quoted_calls.iter().find_map(find_tool) {
        notices.push(format!(
            "The reply quotes a call to `{}`, which was not run.",
            tool.name
        ));
    }
    if let Some(call) = scanned.calls.iter().find(|call| find_tool(call).is_none()) {
        notices.push(format!(
            "The reply's text calls `{}`, which is not an offered tool and was not run.",
            text::to_single_line(&call.name, 64)
        ));
    }
    let calls: Vec<_> = scanned
        .calls
        .iter()
        .filter_map(|call| Some((find_tool(call)?, call.arguments.clone())))
        .collect();
    if calls.is_empty() {
        return notices;
    }
    if calls.len() > MAX_CALLS || reply.finish == Some(FinishReason::Length) {
        reply.finish = Some(FinishReason::LengthInToolCall);
    }
    if reply.finish.unwrap_or_default() != FinishReason::Done {
        return notices;
    }
    notices.push(format!(
        "Parsed {} from the reply's text.",
        text::format_count(calls.len(), "tool call")
    ));
    for (tool, arguments) in calls {
        // The engine reports arguments that are not an object to the model.
        let mut arguments = arguments.unwrap_or_else(|| "(malformed)".into());
        convert_argument_types(&mut arguments, tool);
        reply.add_call("", &tool.name, &arguments);
    }
    scanned.remaining_text.trim().clone_into(&mut reply.text);
    notices
}

/// XML syntaxes have only strings, so the schema of `tool` decides the type of each argument.
fn convert_argument_types(arguments: &mut Value, tool: &ToolSpec) {
    for (name, value) in arguments.as_object_mut().into_iter().flatten() {
        let schema_type = tool.parameters["properties"][name]["type"].as_str();
        if schema_type.is_some_and(|schema_type| schema_type != "string")
            && let Some(rest) = value.as_str()
        {
            let mut cursor = Cursor { rest };
            if let Some(parsed) = cursor.parse_value(0)
                && cursor.rest.trim().is_empty()
            {
                *value = parsed;
            }
        }
    }
}

#[cfg(test)]
mod tests;
