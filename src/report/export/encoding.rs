//! Encodings that several export formats share.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::events::Run;

/// The time at `elapsed_ms` after the start of `run`.
pub fn to_timestamp(run: &Run, elapsed_ms: u64) -> Timestamp {
    let started = run.info.started_at.max(Timestamp::UNIX_EPOCH);
    started
        .checked_add(Duration::from_millis(elapsed_ms))
        .unwrap_or(Timestamp::MAX)
}

/// Removes the null fields of `object`, since these formats omit unknown values.
pub fn strip_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
