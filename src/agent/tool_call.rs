//! Maps an agent's tool call to the built-in tool names, which the screen and harness rules use.

use serde_json::{Value, json};

use crate::events::ToolResult;
use crate::{text, tools};

/// An ACP `ToolCall`, accumulated from its updates.
#[derive(Clone, Debug)]
pub struct AgentToolCall {
    fields: Value,
    workspace: String,
    pub(super) has_requested_permission: bool,
}

impl AgentToolCall {
    pub(super) fn new(workspace: &str) -> Self {
        Self {
            fields: json!({ "status": "pending" }),
            workspace: format!("{workspace}/"),
            has_requested_permission: false,
        }
    }

    /// An update holds only what has changed.
    pub(super) fn apply_update(&mut self, update: &Value) {
        for (name, value) in update
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
        {
            self.fields[name] = value.clone();
        }
    }

    pub(super) fn get_name(&self) -> &str {
        match self.fields["kind"].as_str() {
            Some("execute") => "shell",
            Some("read") => "read_file",
            Some("edit") if self.iter_new_files().next().is_some() => "write_file",
            Some("edit") => "edit_file",
            Some("other") | None => "tool",
            Some(kind) => kind,
        }
    }

    pub(super) fn get_arguments(&self) -> Value {
        let (title, input) = (self.get_title(), &self.fields["rawInput"]);
        match (self.get_name(), self.list_paths().first()) {
            ("shell", _) => json!({ "command": self.get_command().unwrap_or(title) }),
            ("search", _) | (_, None) => json!({ "name": title, "content": input }),
            (_, Some(path)) => json!({ "path": path, "content": input }),
        }
    }

    /// Returns the equivalent built-in tool calls. A file change counts as both `write_file` and
    /// `edit_file`.
    pub fn list_equivalent_calls(&self) -> Vec<(&str, Value)> {
        let names = match self.get_name() {
            "write_file" | "edit_file" | "delete" | "move" => vec!["write_file", "edit_file"],
            name => vec![name],
        };
        let paths = self.list_paths();
        let by_path = names.into_iter().flat_map(|name| {
            paths
                .iter()
                .map(move |path| (name, json!({ "path": path })))
        });
        std::iter::once((self.get_name(), self.get_arguments()))
            .chain(by_path)
            .collect()
    }

    pub fn has_run_without_permission(&self) -> bool {
        !self.has_requested_permission && self.get_result().is_some()
    }

    /// Agents announce a call while the model is still writing its arguments.
    pub(super) fn has_complete_arguments(&self) -> bool {
        self.has_requested_permission
            || self.fields["status"] != "pending"
            || self.get_command().is_some()
    }

    /// The path and content of each file that it creates.
    pub(super) fn iter_new_files(&self) -> impl Iterator<Item = (String, &str)> {
        let created = self
            .iter_array_field("content")
            .filter(|diff| diff["oldText"].as_str().is_none_or(str::is_empty));
        created.filter_map(|diff| {
            Some((
                self.to_relative_path(diff["path"].as_str()?),
                diff["newText"].as_str()?,
            ))
        })
    }

    /// Returns `None` while the call is running.
    pub(super) fn get_result(&self) -> Option<ToolResult> {
        let status = self.fields["status"]
            .as_str()
            .filter(|status| matches!(*status, "completed" | "failed"))?;
        let texts: Vec<_> = self
            .iter_array_field("content")
            .filter_map(|item| item["content"]["text"].as_str())
            .collect();
        let output = match &self.fields["rawOutput"] {
            Value::String(raw) if texts.is_empty() => raw.clone(),
            Value::Object(raw) if texts.is_empty() => raw
                .values()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join("\n"),
            _ => texts.join("\n"),
        };
        let last_line = output
            .lines()
            .rfind(|line| !line.trim().is_empty() && !line.starts_with("```"));
        let summary = match last_line {
            Some(line) if self.get_name() == "shell" || status == "failed" => line,
            _ => "",
        };
        let ok = status == "completed";
        // ACP does not report changed files, so every successful call that can write counts as a
        // change.
        let changed_files = ok && !tools::is_read_only(self.get_name());
        Some(ToolResult {
            ok,
            changed_files,
            summary: text::to_single_line(summary, 60),
            ..tools::create_failure(&output)
        })
    }

    fn get_title(&self) -> String {
        self.fields["title"].as_str().unwrap_or_default().to_owned()
    }

    fn get_command(&self) -> Option<String> {
        match &self.fields["rawInput"]["command"] {
            // Rules match the command line, without the shell that runs it.
            Value::Array(argv) => {
                match argv.iter().filter_map(Value::as_str).collect::<Vec<_>>()[..] {
                    [shell, "-c" | "-lc", line] if shell.ends_with("sh") => Some(line.to_owned()),
                    ref argv => Some(argv.join(" ")),
                }
            }
            line => line.as_str().map(str::to_owned),
        }
    }

    fn list_paths(&self) -> Vec<String> {
        let locations = self
            .iter_array_field("locations")
            .chain(self.iter_array_field("content"));
        locations
            .filter_map(|location| Some(self.to_relative_path(location["path"].as_str()?)))
            .collect()
    }

    fn to_relative_path(&self, path: &str) -> String {
        path.trim_prefix(&self.workspace).to_owned()
    }

    fn iter_array_field(&self, field: &str) -> impl Iterator<Item = &Value> {
        self.fields[field].as_array().into_iter().flatten()
    }
}
