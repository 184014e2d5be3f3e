//! Repairs tool call arguments that have the wrong form but only one possible meaning.
//!
//! This runs before the engine sees a call, so `approve` and `forbid` match what will execute.

use serde_json::{Map, Value};

use super::message::ToolSpec;
use crate::events::ToolCall;

const FILE_TOOLS: &[&str] = &["write_file", "edit_file", "read_file"];
const WRAPPER_KEYS: [&str; 4] = ["arguments", "parameters", "args", "input"];
const MAX_WRAPPER_DEPTH: usize = 4;

/// Built-in tools, one of their parameters, and its names in other agents' tools.
const ALIASES: &[(&[&str], &str, &[&str])] = &[
    (
        FILE_TOOLS,
        "path",
        &["file_path", "filePath", "filepath", "filename", "file"],
    ),
    (
        &["write_file"],
        "content",
        &["contents", "file_text", "text"],
    ),
    (
        &["edit_file"],
        "old",
        &["old_string", "old_str", "old_text", "oldString", "oldText"],
    ),
    (
        &["edit_file"],
        "new",
        &["new_string", "new_str", "new_text", "newString", "newText"],
    ),
    (
        &["list_files", "search"],
        "path",
        &["directory", "dir", "dir_path"],
    ),
    (&["search"], "pattern", &["regex", "query"]),
    (&["shell"], "command", &["cmd"]),
];

pub fn repair_arguments(call: &mut ToolCall, tools: &[ToolSpec]) {
    let Some(tool) = tools.iter().find(|tool| tool.name == call.name) else {
        return;
    };
    let Ok(arguments) = &mut call.arguments else {
        return;
    };
    for _ in 0..MAX_WRAPPER_DEPTH {
        match unwrap_arguments(arguments, tool) {
            Some(inner) => *arguments = inner,
            None => break,
        }
    }
    let Some(arguments) = arguments.as_object_mut() else {
        return;
    };
    rename_aliases(arguments, &tool.name);
    if tool.name == "write_file"
        && let Some(content @ (Value::Object(_) | Value::Array(_))) = arguments.get("content")
        && arguments
            .get("path")
            .and_then(Value::as_str)
            .is_some_and(|path| content.is_object() || path.ends_with(".json"))
    {
        arguments.insert("content".to_owned(), format!("{content:#}\n").into());
    }
    // `/hello.py` means the workspace root. A longer absolute path can name a system file.
    if FILE_TOOLS.contains(&tool.name.as_str())
        && let Some(Value::String(path)) = arguments.get_mut("path")
        && path.rfind('/') == Some(0)
        && path.contains('.')
    {
        path.remove(0);
    }
}

/// Removes one layer of JSON encoding, or one wrapper object such as `{"arguments": ...}`.
fn unwrap_arguments(arguments: &Value, tool: &ToolSpec) -> Option<Value> {
    if let Value::String(json) = arguments {
        return serde_json::from_str(json).ok();
    }
    let members = arguments.as_object()?;
    let key = WRAPPER_KEYS
        .into_iter()
        .find(|key| members.contains_key(*key))?;
    let is_parameter = tool.parameters["properties"].get(key).is_some();
    let is_wrapper = members
        .iter()
        .all(|(name, value)| name == key || name == "name" && *value == tool.name);
    let inner = match &members[key] {
        Value::String(json) => serde_json::from_str(json).ok()?,
        inner => inner.clone(),
    };
    (is_wrapper && !is_parameter && inner.is_object()).then_some(inner)
}

fn rename_aliases(arguments: &mut Map<String, Value>, tool_name: &str) {
    for (tool_names, parameter, aliases) in ALIASES {
        if tool_names.contains(&tool_name)
            && !arguments.contains_key(*parameter)
            && let Some(value) = aliases
                .iter()
                .find_map(|alias| arguments.shift_remove(*alias))
        {
            arguments.insert((*parameter).to_owned(), value);
        }
    }
}
