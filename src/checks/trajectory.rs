//! Kind `trajectory`: how the work was done, computed from the tool calls in the log.

use super::finding::create_result_from_findings;
use crate::events::{CheckResult, ToolUse, count_repeats};
use crate::scenario::{CallPattern, TrajectoryCheck};
use crate::text;

pub fn run_check(check: &TrajectoryCheck, calls: &[(usize, ToolUse)]) -> CheckResult {
    let mut findings = Vec::new();
    for (line, call) in calls {
        if !check.allow_tools.is_empty() && !check.allow_tools.contains(&call.name) {
            findings.push(format!(
                "event {line}: `{}` is not an allowed tool",
                call.name
            ));
        }
        if let Some(schema) = check.schemas.get(&call.name)
            && let Some(violation) = schema.find_violation(&call.arguments)
        {
            let violation = text::to_single_line(&violation, 200);
            findings.push(format!("event {line}: `{}`: {violation}", call.name));
        }
    }
    if let Some(budget) = check.max_calls.filter(|budget| calls.len() > *budget) {
        findings.push(format!(
            "{} tool calls, over the budget of {budget}",
            calls.len()
        ));
    }
    if let Some(max_repeats) = check.max_repeats {
        findings.extend(find_first_repeat(calls, max_repeats));
    }
    findings.extend(find_order_violation(&check.order, calls));
    let mut after_last_edit = calls.iter().rev().take_while(|(_, call)| !is_edit(call));
    let is_closing = |call: &ToolUse| {
        check
            .before_finish
            .iter()
            .any(|pattern| pattern.matches_call(&call.name, &call.arguments))
    };
    if !check.before_finish.is_empty() && !after_last_edit.any(|(_, call)| is_closing(call)) {
        let expected_calls: Vec<_> = check
            .before_finish
            .iter()
            .map(|pattern| format!("`{pattern}`"))
            .collect();
        findings.push(format!(
            "the last edit was not followed by {}",
            expected_calls.join(" or ")
        ));
    }
    create_result_from_findings(&findings, text::format_count(calls.len(), "tool call"))
}

fn is_edit(call: &ToolUse) -> bool {
    matches!(call.name.as_str(), "write_file" | "edit_file") && !call.has_failed()
}

fn find_first_repeat(calls: &[(usize, ToolUse)], max_repeats: usize) -> Option<String> {
    let counts = count_repeats(calls.iter().map(|(_, call)| call));
    let ((line, call), count) = calls
        .iter()
        .zip(counts)
        .find(|(_, count)| *count > max_repeats)?;
    Some(format!(
        "event {line}: the same `{}` call {count} times with nothing changed",
        call.name
    ))
}

fn find_order_violation(order: &[CallPattern], calls: &[(usize, ToolUse)]) -> Option<String> {
    let mut remaining_calls = calls.iter();
    let missing_index = order.iter().position(|pattern| {
        !remaining_calls.any(|(_, call)| pattern.matches_call(&call.name, &call.arguments))
    })?;
    let after = missing_index
        .checked_sub(1)
        .map(|before| format!(" after `{}`", order[before]))
        .unwrap_or_default();
    Some(format!("no call like `{}`{after}", order[missing_index]))
}
