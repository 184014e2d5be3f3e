//! Helpers that read and build the JSON of requests and events.

use serde_json::Value;

/// Removes the null members of `object`, and returns null if none remain, so that unset parameters
/// are not sent.
pub fn strip_nulls(mut object: Value) -> Value {
    let Some(members) = object.as_object_mut() else {
        return object;
    };
    members.retain(|_, value| !value.is_null());
    if members.is_empty() {
        Value::Null
    } else {
        object
    }
}

pub fn to_non_empty(text: &str) -> Option<&str> {
    (!text.trim().is_empty()).then_some(text)
}

pub fn to_non_empty_list(items: impl IntoIterator<Item = Value>) -> Option<Vec<Value>> {
    let items = Vec::from_iter(items);
    (!items.is_empty()).then_some(items)
}

pub fn get_string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn get_count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub fn get_elements(value: &Value) -> &[Value] {
    value.as_array().map_or_default(Vec::as_slice)
}

/// Appends `chunk` to the string member `key` of `object`.
pub fn append_string_member(object: &mut Value, key: &str, chunk: &str) {
    let Some(members) = object.as_object_mut() else {
        return;
    };
    match members.entry(key).or_insert(Value::Null) {
        Value::String(text) => text.push_str(chunk),
        other => *other = chunk.into(),
    }
}
