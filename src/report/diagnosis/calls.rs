//! Findings from a track's model calls and tool calls.

use std::collections::BTreeMap;

use crate::events::{
    CallRecord, CallRole, FailureCause, FinishReason, StepAction, ToolResult, Track, TrackStep,
    count_repeats,
};
use crate::report::finding::{Finding, FindingKind, format_times};
use crate::text::{self, format_list};

const MIN_REPEAT_COUNT: usize = 3;
/// A prompt has grown too much when it is this many times the first, and large in itself.
const PROMPT_GROWTH_FACTOR: u64 = 4;
const LARGE_PROMPT_TOKENS: u64 = 20_000;
const NOT_READY_PATTERNS: [&str; 4] = [
    "connection refused",
    "econnrefused",
    "err_connection_refused",
    "failed to connect to",
];

pub fn detect_truncated_replies(track: &Track) -> Option<Finding> {
    let lines = find_call_lines(track, |call| {
        matches!(
            call.finish,
            FinishReason::Length | FinishReason::LengthInToolCall
        )
    });
    let detail = format!(
        "A reply reached the output limit, {}; --max-output sets it.",
        format_times(lines.len())
    );
    Finding::new(FindingKind::TruncatedReply, &detail, lines)
}

pub fn detect_malformed_calls(track: &Track) -> Option<Finding> {
    let lines = find_call_lines(track, |call| call.cause == Some(FailureCause::Model));
    let detail = format!(
        "The provider could not parse the model's tool call, {}.",
        format_times(lines.len())
    );
    Finding::new(FindingKind::MalformedToolCall, &detail, lines)
}

/// Detects identical calls with identical results and no file written in between.
pub fn detect_repeated_calls(track: &Track) -> Option<Finding> {
    let counts = count_repeats(track.iter_tool_uses().map(|(_, tool)| tool));
    let (last_index, &repeat_count) = counts
        .iter()
        .enumerate()
        .filter(|(_, count)| **count >= MIN_REPEAT_COUNT)
        .max_by_key(|(_, count)| **count)?;
    let calls: Vec<_> = track.iter_tool_uses().take(last_index + 1).collect();
    let tool = calls[last_index].1;
    let count = format_times(repeat_count);
    let repeats = calls
        .iter()
        .rev()
        .filter(|(_, other)| (&other.name, &other.arguments) == (&tool.name, &tool.arguments));
    let call = format!(
        "{} {}",
        tool.name,
        text::to_single_line(tool.get_subject(), 80)
    );
    let detail = format!(
        "`{}` gave the same answer {count}, with no edit in between.",
        call.trim_end()
    );
    Finding::new(
        FindingKind::RepeatedCall,
        &detail,
        repeats.take(repeat_count).map(|(step, _)| step.line),
    )
}

pub fn detect_service_not_ready(track: &Track) -> Option<Finding> {
    let is_refused = |output: &str| {
        let output = output.to_ascii_lowercase();
        NOT_READY_PATTERNS
            .iter()
            .any(|pattern| output.contains(pattern))
    };
    let lines = find_failed_commands(track, |result| is_refused(&result.output));
    let detail = format!(
        "A command failed on a refused connection, {}.",
        format_times(lines.len())
    );
    Finding::new(FindingKind::ServiceNotReady, &detail, lines)
}

pub fn detect_timeouts(track: &Track) -> Option<Finding> {
    let lines = find_failed_commands(track, |result| result.timed_out);
    let detail = format!(
        "A command was stopped at its time limit, {}.",
        format_times(lines.len())
    );
    Finding::new(FindingKind::CommandTimeout, &detail, lines)
}

pub fn detect_skipped_blocks(track: &Track) -> Option<Finding> {
    // In the last iteration of accepted work, such a block was only an example.
    let is_harmless =
        |step: &TrackStep| step.iteration == track.iteration && track.is_accepted() == Some(true);
    let replies: Vec<_> = iter_skipped_blocks(track)
        .filter(|(step, _)| !is_harmless(step))
        .collect();
    let blocks = format_list(
        replies
            .iter()
            .flat_map(|(_, blocks)| *blocks)
            .map(String::as_str),
    );
    let detail = format!("Code that named no file was not written: {blocks}.");
    Finding::new(
        FindingKind::UnplacedBlock,
        &detail,
        replies.iter().map(|(step, _)| step.line),
    )
}

pub fn iter_skipped_blocks(track: &Track) -> impl Iterator<Item = (&TrackStep, &[String])> {
    track.steps.iter().filter_map(|step| match &step.action {
        StepAction::Files { skipped_blocks, .. } if !skipped_blocks.is_empty() => {
            Some((step, &skipped_blocks[..]))
        }
        _ => None,
    })
}

/// Leaving a skill unread is a sound choice unless the work was then rejected.
pub fn detect_unused_skills(track: &Track) -> Option<Finding> {
    let (line, _) = track.find_latest_opening()?;
    let loads = track
        .iter_tool_uses()
        .filter(|(_, tool)| tool.name == "load_skill");
    let loaded: Vec<_> = loads.map(|(_, tool)| tool.get_subject()).collect();
    let unused = format_list(
        track
            .offered_skills
            .iter()
            .map(String::as_str)
            .filter(|name| !loaded.contains(name)),
    );
    let could_load = !track.calls.is_empty() && track.info.harness.agent.is_none();
    if unused.is_empty() || !could_load || track.is_accepted() != Some(false) {
        return None;
    }
    Finding::new(
        FindingKind::UnusedSkill,
        &format!("Offered in the prompt, and never loaded: {unused}."),
        [line],
    )
}

pub fn detect_context_growth(track: &Track) -> Option<Finding> {
    let sizes = iter_worker_calls(track)
        .filter_map(|(call, line)| Some((call.usage?.input, line)))
        .filter(|(tokens, _)| *tokens > 0);
    let ((first, first_line), (largest, largest_line)) = sizes.clone().next().zip(sizes.max())?;
    if largest < LARGE_PROMPT_TOKENS || largest / PROMPT_GROWTH_FACTOR < first {
        return None;
    }
    let detail = format!(
        "The prompt grew from {} to {} tokens.",
        text::format_tokens(first),
        text::format_tokens(largest)
    );

    Finding::new(
        FindingKind::ContextGrowth,
        &detail,
        [first_line, largest_line],
    )
}

pub fn detect_provider_retries(track: &Track) -> Option<Finding> {
    let retries = track.steps.iter().filter_map(|step| match &step.action {
        StepAction::Retry { reason, .. } => Some((step.line, reason.as_str())),
        _ => None,
    });
    let retries: BTreeMap<_, _> = retries.collect();
    let detail = format!(
        "Retried {}: {}.",
        format_times(retries.len()),
        format_list(retries.values().copied())
    );
    Finding::new(FindingKind::ProviderRetry, &detail, retries.into_keys())
}

/// Each call of the worker, with its line.
fn iter_worker_calls(track: &Track) -> impl Iterator<Item = (&CallRecord, usize)> + Clone {
    track.steps.iter().filter_map(|step| match step.action {
        StepAction::Call(index) => Some((
            track
                .calls
                .get(index)
                .filter(|call| call.role == CallRole::Worker)?,
            step.line,
        )),
        _ => None,
    })
}

fn find_call_lines(track: &Track, predicate: fn(&CallRecord) -> bool) -> Vec<usize> {
    iter_worker_calls(track)
        .filter(|(call, _)| predicate(call))
        .map(|(_, line)| line)
        .collect()
}

fn find_failed_commands(track: &Track, matches: impl Fn(&ToolResult) -> bool) -> Vec<usize> {
    let commands = track
        .iter_tool_uses()
        .filter(|(_, tool)| tool.name == "shell" && tool.has_failed());
    let matching = commands.filter(|(_, tool)| tool.result.as_ref().is_some_and(&matches));
    matching.map(|(step, _)| step.line).collect()
}
