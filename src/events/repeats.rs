//! The one definition of a repeated tool call, for the thrashing stop, `max_repeats` and the
//! diagnosis.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::step::ToolUse;

/// Test runners print how long they took, which differs between two otherwise equal outputs.
static DURATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b\d+(\.\d+)? ?(ms|s|sec|seconds)\b|duration_ms:? [\d.]+")
        .expect("a valid pattern")
});

/// Returns, for each call, how many times it has been made so far with the same arguments and the
/// same output, and with no change to the workspace in between. The first occurrence has the count
/// 1.
pub fn count_repeats<'a>(calls: impl IntoIterator<Item = &'a ToolUse>) -> Vec<usize> {
    let mut counts = HashMap::new();
    let count_call = |call: &'a ToolUse| {
        let Some(result) = &call.result else { return 1 };
        if result.changed_files {
            counts.clear();
        }
        let key = (
            &call.name,
            &call.arguments,
            DURATION.replace_all(&result.output, ""),
        );
        *counts
            .entry(key)
            .and_modify(|count| *count += 1)
            .or_insert(1)
    };
    calls.into_iter().map(count_call).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::ToolResult;

    #[test]
    fn repeat_needs_equal_arguments_and_output_and_no_change_between() {
        let create_call = |(command, output, changed_files): (&str, &str, bool)| ToolUse {
            id: String::new(),
            name: "shell".to_owned(),
            arguments: command.into(),
            result: Some(ToolResult {
                output: output.to_owned(),
                changed_files,
                ..ToolResult::default()
            }),
            duration_ms: 0,
        };
        let calls = [
            ("test", "3 failed in 0.12s", false),
            ("ls", "a", false),
            ("test", "3 failed in 0.31s", false),
            ("test", "2 failed in 0.31s", false),
            ("edit", "", true),
            ("test", "2 failed in 0.31s", false),
            ("edit", "", false),
        ];
        assert_eq!(
            count_repeats(&calls.map(create_call)),
            [1, 1, 2, 1, 1, 1, 2]
        );
    }
}
