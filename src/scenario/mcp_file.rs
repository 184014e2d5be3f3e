//! Normalizes the `mcp.json` dialects of other clients.

use std::sync::LazyLock;

use color_eyre::eyre::{OptionExt, Result, bail};
use regex::{Captures, Regex};
use serde_json::{Map, Value};

/// Settings of other clients that change neither a server nor its list of tools.
const IGNORED_KEYS: [&str; 8] = [
    "alwaysAllow",
    "autoApprove",
    "description",
    "disabled",
    "enabled",
    "name",
    "timeout",
    "trust",
];
const KEY_ALIASES: [(&str, &str); 5] = [
    ("httpUrl", "url"),
    ("serverUrl", "url"),
    ("includeTools", "tools"),
    ("transport", "type"),
    ("transportType", "type"),
];
/// The variables that are expanded inside the sandbox, when a server starts.
pub const SANDBOX_VARIABLES: [&str; 6] = [
    "PLUGIN_ROOT",
    "PLUGIN_DATA",
    "WORKSPACE",
    "HOME",
    "PATH",
    "TMPDIR",
];

static STRING_OR_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r#"(?s)"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/"#));
static STRING_OR_TRAILING_COMMA: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r#"(?s)"(?:[^"\\]|\\.)*"|,\s*[\]}]"#));
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"\$\{(?:env:)?(input:[\w-]+|[A-Za-z_]\w*)(?::-([^}]*))?\}"));

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// Returns the entries of the enabled servers in `text`, by name.
pub fn parse_server_entries(text: &str) -> Result<Map<String, Value>> {
    let file: Value = serde_json::from_str(&convert_to_strict_json(text))?;
    let mut entries = ["mcpServers", "servers"]
        .iter()
        .find_map(|key| file[key].as_object())
        .ok_or_eyre("there is no `mcpServers` object")?
        .clone();
    entries.retain(|_, entry| entry["disabled"] != true && entry["enabled"] != false);
    entries.sort_keys();
    Ok(entries)
}

/// Removes comments and trailing commas. Line numbers are preserved for error messages.
fn convert_to_strict_json(text: &str) -> String {
    let text = STRING_OR_COMMENT.replace_all(text, |captures: &Captures| match &captures[0] {
        string if string.starts_with('"') => string.to_owned(),
        comment => comment.replace(|character| character != '\n', " "),
    });
    let replace_comma = |captures: &Captures| match captures[0].strip_prefix(',') {
        Some(rest) => format!(" {rest}"),
        None => captures[0].to_owned(),
    };
    STRING_OR_TRAILING_COMMA
        .replace_all(&text, replace_comma)
        .into_owned()
}

/// Renames or removes the keys of other clients in `entry`, and expands its variables.
pub fn normalize_entry(entry: &mut Value) -> Result<()> {
    let members = entry.as_object_mut().ok_or_eyre("expected an object")?;
    members.retain(|key, _| !IGNORED_KEYS.contains(&key.as_str()));
    for (alias, key) in KEY_ALIASES {
        if let Some(value) = members.shift_remove(alias) {
            members.entry(key).or_insert(value);
        }
    }
    let mut env = members.shift_remove("env").unwrap_or(Map::new().into());
    expand_variables(&mut env, &Value::Null)?;
    expand_variables(entry, &env)?;
    entry["env"] = env;
    Ok(())
}

/// Expands every string in `value` from `env`, and converts numbers and booleans to strings. The
/// host's environment is never read, because it holds keys.
fn expand_variables(value: &mut Value, env: &Value) -> Result<()> {
    match value {
        Value::String(text) => *text = expand_text(text, env)?,
        Value::Number(_) | Value::Bool(_) => *value = value.to_string().into(),
        Value::Array(elements) => {
            for element in elements {
                expand_variables(element, env)?;
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                expand_variables(member, env)?;
            }
        }
        Value::Null => {}
    }
    Ok(())
}

fn expand_text(text: &str, env: &Value) -> Result<String> {
    let mut unset_name = None;
    let expanded = VARIABLE.replace_all(text, |captures: &Captures| {
        let name = match &captures[1] {
            "CLAUDE_PLUGIN_ROOT" | "extensionPath" => "PLUGIN_ROOT",
            "CLAUDE_PLUGIN_DATA" => "PLUGIN_DATA",
            "CLAUDE_PROJECT_DIR" | "workspaceFolder" | "workspacePath" => "WORKSPACE",
            name => name,
        };
        if SANDBOX_VARIABLES.contains(&name) {
            return format!("${{{name}}}");
        }
        let default = captures.get(2).map(|default| default.as_str());
        let value = env[name].as_str().or(default);
        if value.is_none() {
            unset_name = Some(name.to_owned());
        }
        value.unwrap_or_default().to_owned()
    });
    if let Some(name) = unset_name {
        bail!(
            "`${{{name}}}` has no value, because a server does not inherit your environment; \
             write the value, or a default as `${{{name}:-VALUE}}`"
        );
    }
    Ok(expanded.into_owned())
}
