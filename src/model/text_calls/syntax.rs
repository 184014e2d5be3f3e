//! The tool call syntaxes of the open model families.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::cursor::Cursor;

/// Markers that precede a call or a list of calls.
const OPENERS: &[&str] = &[
    // Hermes, Qwen, GLM, Granite 4, SmolLM3; then Jamba, Seed, MiniMax.
    "<tool_call>",
    "<tool_calls>",
    "<seed:tool_call>",
    "<minimax:tool_call>",
    "<function_calls>",
    // Granite 3 and earlier.
    "<|tool_call|>",
    "<function_call>",
    // Mistral.
    "[TOOL_CALLS]",
    // Llama 3 and 4, LFM2, Gemma 4, Phi-4.
    "<|python_tag|>",
    "<|python_start|>",
    "<|tool_call_start|>",
    "<|tool_call>call:",
    "functools",
    // DeepSeek.
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
    "<｜tool▁call▁begin｜>",
    "<｜DSML｜function_calls>",
    "<｜DSML｜tool_calls>",
    // Kimi.
    "<|tool_calls_section_begin|>",
    "<|tool_call_begin|>",
];
/// Markers that can follow a call. All are optional, since servers remove stop tokens.
const CLOSERS: &[&str] = &[
    "</tool_call>",
    "</tool_calls>",
    "</seed:tool_call>",
    "</minimax:tool_call>",
    "</function_calls>",
    "</function_call>",
    "<|/tool_call|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|python_end|>",
    "<|tool_call_end|>",
    "<tool_call|>",
    "<｜tool▁call▁end｜>",
    "<｜tool▁calls▁end｜>",
    "</｜DSML｜function_calls>",
    "</｜DSML｜tool_calls>",
    "<|tool_calls_section_end|>",
    ";",
];
const NAME_SEPARATORS: &[&str] = &["[ARGS]", "<｜tool▁sep｜>", "<|tool_call_argument_begin|>"];
const INVOKE_TAGS: &[&str] = &["<invoke name=\"", "<｜DSML｜invoke name=\""];
const FUNCTION_TAG: &str = "<function=";
const NAME_KEYS: [&str; 4] = ["name", "tool", "tool_name", "function"];
const ARGUMENT_KEYS: [&str; 3] = ["arguments", "parameters", "args"];
const METADATA_KEYS: [&str; 3] = ["id", "type", "index"];

/// The start of a JSON call, which identifies one whose remainder is invalid.
static JSON_CALL_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*\[?\s*\{\s*"name"\s*:\s*"([\w-]+)"\s*,\s*"(?:arguments|parameters)"\s*:"#)
        .expect("a valid pattern")
});

#[derive(Debug, PartialEq)]
pub struct TextCall {
    pub name: String,
    /// `None` if the arguments are malformed or truncated.
    pub arguments: Option<Value>,
}

pub fn starts_with_marker(text: &str) -> bool {
    let mut markers = OPENERS.iter().chain(INVOKE_TAGS).chain(&[FUNCTION_TAG]);
    text.starts_with(['<', '[']) && markers.any(|marker| text.starts_with(marker))
}

/// Parses one call or one list of calls with its markers. `is_marked` means that the context
/// already identifies a call, so a bare name can start one.
pub fn parse_calls(cursor: &mut Cursor, mut is_marked: bool) -> Option<Vec<TextCall>> {
    while cursor.consume_any(OPENERS) {
        is_marked = true;
    }
    let text = cursor.rest.trim_start();
    let is_json = text
        .strip_prefix('[')
        .map_or(text, str::trim_start)
        .starts_with('{');
    let calls = if is_json {
        parse_json_calls(cursor, is_marked)?
    } else if cursor.consume_token("[") {
        cursor.parse_list("]", |cursor| {
            let name = cursor.read_word()?;
            cursor.expect_token("(")?;
            let arguments = cursor.parse_members("=", ")", 0)?;
            Some(create_call(name, Some(arguments.into())))
        })?
    } else if cursor.consume_token(FUNCTION_TAG) {
        vec![parse_element(cursor, ">")?]
    } else if cursor.consume_any(INVOKE_TAGS) {
        vec![parse_element(cursor, "\">")?]
    } else if is_marked {
        vec![parse_named_call(cursor)?]
    } else {
        return None;
    };
    while cursor.consume_any(CLOSERS) {}
    (!calls.is_empty()).then_some(calls)
}

fn create_call(name: &str, arguments: Option<Value>) -> TextCall {
    TextCall {
        name: name.trim_start_matches("functions.").to_owned(),
        arguments,
    }
}

/// The end of a malformed call is unknown, so it extends to the end of the input.
fn create_malformed_call(cursor: &mut Cursor, name: &str) -> TextCall {
    cursor.rest = "";
    create_call(name, None)
}

fn parse_json_calls(cursor: &mut Cursor, is_marked: bool) -> Option<Vec<TextCall>> {
    let text = cursor.rest;
    let Some(value) = cursor.parse_value(0) else {
        let name = JSON_CALL_PREFIX.captures(text)?.get(1)?.as_str();
        return Some(vec![create_malformed_call(cursor, name)]);
    };
    let calls = ["tool_calls", "tool_call"]
        .iter()
        .find_map(|key| value.get(key))
        .unwrap_or(&value);
    calls
        .as_array()
        .map_or(std::slice::from_ref(calls), Vec::as_slice)
        .iter()
        .map(|call| convert_json_call(call, is_marked))
        .collect()
}

/// An object with any other key, such as a tool definition with a `description`, is data.
fn convert_json_call(value: &Value, is_marked: bool) -> Option<TextCall> {
    let function = value.get("function").and_then(Value::as_object);
    let members = function.or(value.as_object())?;
    let name = NAME_KEYS.iter().find_map(|key| members.get(*key))?;
    let arguments = match ARGUMENT_KEYS.iter().find_map(|key| members.get(*key)) {
        Some(arguments @ (Value::Object(_) | Value::String(_))) => arguments.clone(),
        None | Some(Value::Null) if is_marked => Map::new().into(),
        _ => return None,
    };
    let is_call_key = |key: &String| {
        let mut call_keys = NAME_KEYS.iter().chain(&ARGUMENT_KEYS).chain(&METADATA_KEYS);
        call_keys.any(|call_key| call_key == key)
    };
    let call = create_call(name.as_str()?, Some(arguments));
    members.keys().all(is_call_key).then_some(call)
}

/// Parses `<function=NAME>` or `<invoke name="NAME">` from its name through its closing tag.
fn parse_element(cursor: &mut Cursor, name_terminator: &str) -> Option<TextCall> {
    let name = cursor.read_word()?;
    cursor.expect_token(name_terminator)?;
    let arguments = parse_arguments(cursor);
    let is_closed = cursor.consume_any(&["</function>", "</invoke>", "</｜DSML｜invoke>"]);
    if arguments.is_none() || !is_closed && !cursor.rest.trim_start().is_empty() {
        return Some(create_malformed_call(cursor, name));
    }
    Some(create_call(name, arguments))
}

/// Parses a call that starts with its name: Mistral, DeepSeek, Kimi, GLM, Gemma or Python.
fn parse_named_call(cursor: &mut Cursor) -> Option<TextCall> {
    let name = cursor.read_word()?;
    if cursor.consume_any(&[":", "[CALL_ID]"]) {
        cursor.read_word()?;
    }
    cursor.consume_any(NAME_SEPARATORS);
    let is_fenced = cursor.consume_token("```json");
    let starts_arguments = |token: &&str| cursor.rest.trim_start().starts_with(token);
    let arguments = match ["(", "{", "<arg_key>", "</tool_call>"]
        .into_iter()
        .find(starts_arguments)?
    {
        "(" => {
            cursor.expect_token("(")?;
            cursor.parse_members("=", ")", 0).map(Value::Object)
        }
        _ => parse_arguments(cursor),
    };
    if arguments.is_none() {
        return Some(create_malformed_call(cursor, name));
    }
    if is_fenced {
        cursor.consume_token("```");
    }
    Some(create_call(name, arguments))
}

/// Parses a JSON object, or a sequence of XML parameters whose values are all strings.
fn parse_arguments(cursor: &mut Cursor) -> Option<Value> {
    if cursor.rest.trim_start().starts_with('{') {
        return cursor.parse_value(0);
    }
    let mut arguments = Map::new();
    loop {
        let (key, value) = if cursor.consume_token("<parameter=") {
            let key = cursor.read_until(">")?;
            // Qwen puts each tag on its own line.
            let value = cursor.read_until("</parameter>")?;
            let value = value.strip_prefix('\n').unwrap_or(value);
            (key, value.strip_suffix('\n').unwrap_or(value))
        } else if cursor.consume_token("<parameter name=\"") {
            (parse_attribute(cursor)?, cursor.read_until("</parameter>")?)
        } else if cursor.consume_token("<｜DSML｜parameter name=\"") {
            let key = parse_attribute(cursor)?;
            (key, cursor.read_until("</｜DSML｜parameter>")?)
        } else if cursor.consume_token("<arg_key>") {
            let key = cursor.read_until("</arg_key>")?;
            cursor.expect_token("<arg_value>")?;
            (key, cursor.read_until("</arg_value>")?)
        } else {
            return Some(arguments.into());
        };
        arguments.insert(key.trim().to_owned(), value.into());
    }
}

/// Returns the value of an open attribute, and consumes the rest of its tag.
fn parse_attribute<'a>(cursor: &mut Cursor<'a>) -> Option<&'a str> {
    let value = cursor.read_until("\"")?;
    cursor.read_until(">")?;
    Some(value)
}
