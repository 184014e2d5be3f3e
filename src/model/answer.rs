//! Finds the answer in the text of a reply.

use serde_json::{Deserializer, Value};

/// Each attempt can scan to the end of the reply, so this bounds the quadratic cost.
const MAX_PARSE_ATTEMPTS: usize = 256;
const CLOSING_TAG: &str = "</think>";

/// Removes a leading `<think>` block. The opening tag is missing if the chat template supplied it.
pub fn strip_reasoning(reply: &str) -> &str {
    if reply.trim_start().starts_with("<think>") {
        return reply
            .split_once(CLOSING_TAG)
            .map_or("", |(_, answer)| answer);
    }
    let mut splits = reply
        .match_indices(CLOSING_TAG)
        .take(MAX_PARSE_ATTEMPTS)
        .map(|(offset, _)| (&reply[..offset], &reply[offset + CLOSING_TAG.len()..]));
    splits
        .find(|(before, after)| is_end_of_reasoning(before, after))
        .map_or(reply, |(_, answer)| answer)
}

/// Whether a closing tag between `before` and `after` is markup, and not content of the answer.
fn is_end_of_reasoning(before: &str, after: &str) -> bool {
    if before.ends_with('\n') && after.starts_with('\n') {
        return !before.contains("\n<think>");
    }
    let is_open = |text: &str, delimiter: &str| text.matches(delimiter).count() % 2 == 1;
    let line = before
        .rsplit('\n')
        .next()
        .unwrap_or_default()
        .replace("```", "");
    let is_in_block = is_open(before, "```")
        || is_open(before, "~~~")
        || before.rfind("<file ") > before.rfind("</file>");
    let is_in_string = is_open(&line, "`")
        || is_open(&line, "\"")
        || is_open(&line, "'") && after.starts_with('\'');
    !is_in_block && !is_in_string && !before.contains("<think>")
}

/// Iterates over the JSON objects in the answer from last to first, ignoring surrounding text.
pub fn iter_json_objects(reply: &str) -> impl Iterator<Item = Value> {
    let answer = strip_reasoning(reply);
    let starts = answer.rmatch_indices('{').take(MAX_PARSE_ATTEMPTS);
    starts.filter_map(|(start, _)| {
        Deserializer::from_str(&answer[start..])
            .into_iter()
            .next()?
            .ok()
    })
}
