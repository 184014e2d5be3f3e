//! The Agent Trajectory Interchange Format, version 1.8.

use serde_json::{Value, json};

use super::encoding::{strip_nulls, to_timestamp};
use crate::events::{Answer, CallRecord, Channel, StepAction, ToolUse, Track, TrackStep};
use crate::report::json::is_lower_bound;
use crate::report::trial::Trial;

/// A step in ATIF's sense: a message, or one reply with its tool calls and their results.
#[derive(Default)]
struct AtifTurn<'a> {
    elapsed_ms: u64,
    source: &'static str,
    message: String,
    reasoning: String,
    call: Option<&'a CallRecord>,
    tools: Vec<(usize, &'a ToolUse)>,
}

pub fn encode_trajectory(trial: &Trial) -> Value {
    let Trial { run, track, .. } = *trial;
    let info = &track.info;
    let usage = trial.usage_totals.usage;
    let mut turns = Vec::new();
    for step in &track.steps {
        append_step(&mut turns, track, step);
    }
    let stop_message = format!(
        "Stopped: {}. {}",
        trial.get_stop_reason(),
        track.stop_message
    )
    .trim_end()
    .to_owned();
    turns.push(AtifTurn {
        elapsed_ms: track.stopped_at.unwrap_or(run.elapsed_ms),
        source: "system",
        message: stop_message,
        ..AtifTurn::default()
    });
    let to_known_count = |tokens: u64| trial.has_usage().then_some(tokens);
    json!({
        "schema_version": "ATIF-v1.8",
        "session_id": run.info.id,
        "trajectory_id": format!("{}-{}", run.info.id, trial.indices.1 + 1),
        "agent": {
            "name": info.name,
            "version": info.harness.version,
            "model_name": info.model,
            "extra": strip_nulls(json!({ "parts": info.harness.parts, "outside_agent": info.harness.agent })),
        },
        "steps": Value::from_iter(turns.iter().zip(1..).map(|(turn, number)| encode_step(trial, turn, number))),
        "final_metrics": strip_nulls(json!({
            "total_prompt_tokens": to_known_count(usage.input),
            "total_completion_tokens": to_known_count(usage.output),
            "total_cached_tokens": to_known_count(usage.cached_input),
            "total_cost_usd": trial.usage_totals.get_cost_usd(),
            "total_steps": turns.len(),
            "extra": { "cost_is_lower_bound": is_lower_bound(trial.usage_totals), "includes_judging_in_the_loop": true },
        })),
        "extra": {
            "scenario": info.scenario,
            "trial": info.trial,
            "source": info.source,
            "mark": track.get_provenance(),
            "stop": trial.get_stop_reason(),
            "accepted": trial.accepted,
            "score": track.get_score(),
        },
    })
}

fn append_step<'a>(turns: &mut Vec<AtifTurn<'a>>, track: &'a Track, step: &'a TrackStep) {
    let create_turn = |source, message| AtifTurn {
        elapsed_ms: step.elapsed_ms,
        source,
        message,
        ..AtifTurn::default()
    };
    match &step.action {
        StepAction::Prompt { is_fresh, parts } => {
            if *is_fresh && !turns.is_empty() {
                turns.push(create_turn(
                    "system",
                    "A new conversation begins.".to_owned(),
                ));
            }
            turns.push(create_turn(
                "user",
                parts
                    .iter()
                    .map(|part| part.text.as_str())
                    .collect::<Vec<_>>()
                    .join("\n\n"),
            ));
        }
        StepAction::Call(index) => turns.push(AtifTurn {
            call: track.calls.get(*index),
            ..create_turn("agent", String::new())
        }),
        StepAction::ModelOutput {
            channel: Channel::Text,
            text,
        } => get_or_start_reply(turns, step).message += text,
        StepAction::ModelOutput {
            channel: Channel::Reasoning,
            text,
        } => get_or_start_reply(turns, step).reasoning += text,
        StepAction::Tool(tool) => get_or_start_reply(turns, step)
            .tools
            .push((step.line, tool)),
        StepAction::Checkpoint(index) => {
            let score = track
                .checkpoints
                .get(*index)
                .and_then(|checkpoint| checkpoint.score);
            if let Some(score) = score {
                turns.push(create_turn("system", format!("The gate scored {score}.")));
            }
        }
        StepAction::Hinted(hint)
        | StepAction::Answered {
            answer: Answer::Hint(hint),
            ..
        } => {
            turns.push(create_turn("user", hint.clone()));
        }
        // Streamed code is in its tool call's arguments; the rest is not part of the conversation.
        StepAction::ModelOutput {
            channel: Channel::Code,
            ..
        }
        | StepAction::Iteration
        | StepAction::Retry { .. }
        | StepAction::Files { .. }
        | StepAction::Asked(_)
        | StepAction::Answered { .. }
        | StepAction::UserMessage(_)
        | StepAction::Notice(_) => {}
    }
}

/// The reply in progress, or a new one if a user message interrupted it.
fn get_or_start_reply<'t, 'a>(
    turns: &'t mut Vec<AtifTurn<'a>>,
    step: &TrackStep,
) -> &'t mut AtifTurn<'a> {
    if turns.last().is_none_or(|turn| turn.source != "agent") {
        turns.push(AtifTurn {
            elapsed_ms: step.elapsed_ms,
            source: "agent",
            ..AtifTurn::default()
        });
    }
    let last = turns.len() - 1;
    &mut turns[last]
}

fn encode_step(trial: &Trial, turn: &AtifTurn, number: usize) -> Value {
    // Some providers give every call the same id, or none.
    let get_call_id = |line: usize, tool: &ToolUse| {
        let is_unique = turn
            .tools
            .iter()
            .filter(|(_, other)| other.id == tool.id)
            .take(2)
            .count()
            == 1;
        if is_unique && !tool.id.is_empty() {
            tool.id.clone()
        } else {
            format!("line-{line}")
        }
    };
    let calls = turn.tools.iter().map(|&(line, tool)| {
        let arguments =
            if tool.arguments.is_object() { tool.arguments.clone() } else { json!({ "raw": tool.arguments }) };
        json!({ "tool_call_id": get_call_id(line, tool), "function_name": tool.name, "arguments": arguments })
    });
    let results = turn.tools.iter().filter_map(|&(line, tool)| {
        let result = tool.result.as_ref()?;
        Some(json!({ "source_call_id": get_call_id(line, tool), "content": result.output, "extra": { "ok": result.ok } }))
    });
    let results: Vec<_> = results.collect();
    let encode_metrics = |call: &CallRecord| {
        strip_nulls(json!({
            "prompt_tokens": call.usage.map(|usage| usage.input),
            "completion_tokens": call.usage.map(|usage| usage.output),
            "cached_tokens": call.usage.map(|usage| usage.cached_input),
            "cost_usd": call.cost_usd,
        }))
    };
    strip_nulls(json!({
        "step_id": number,
        "timestamp": format!("{:.3}", to_timestamp(trial.run, turn.elapsed_ms)),
        "source": turn.source,
        "message": turn.message,
        "model_name": (turn.source == "agent").then_some(&trial.track.info.model),
        "reasoning_content": (!turn.reasoning.is_empty()).then_some(&turn.reasoning),
        "tool_calls": (!turn.tools.is_empty()).then(|| Value::from_iter(calls)),
        "observation": (!results.is_empty()).then(|| json!({ "results": results })),
        "metrics": turn.call.map(encode_metrics),
        "extra": turn.call.and_then(|call| call.error.as_ref()).map(|error| json!({ "error": error })),
    }))
}
