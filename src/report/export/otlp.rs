//! OpenTelemetry GenAI spans, as the JSON body of an OTLP/HTTP request. Prompts and replies are
//! left out.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::encoding::{strip_nulls, to_timestamp};
use crate::events::{CallRecord, CallRole, CheckStatus, Run, ToolUse, TrackStep};
use crate::report::json::{is_lower_bound, to_seconds};
use crate::report::summary::Summary;
use crate::report::trial::Trial;
use crate::text;

const KIND_INTERNAL: u8 = 1;
const KIND_CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;

/// One trace for each trial that started. Exporting again gives the same ids.
pub fn encode_otlp_json(run: &Run) -> String {
    let summary = Summary::from_runs(std::slice::from_ref(run));
    let started = summary
        .list_trials()
        .into_iter()
        .filter(|(_, trial)| trial.track.started_at.is_some());
    let spans = Value::from_iter(started.flat_map(|(_, trial)| encode_trace(trial)));
    let service = encode_attributes(
        json!({ "service.name": "twintrack", "service.version": run.info.version }),
    );
    let scope =
        json!({ "scope": { "name": "twintrack", "version": run.info.version }, "spans": spans });
    json!({ "resourceSpans": [{ "resource": { "attributes": service }, "scopeSpans": [scope] }] })
        .to_string()
}

struct Span<'a> {
    name: String,
    kind: u8,
    start_ms: u64,
    end_ms: Option<u64>,
    attributes: Value,
    error: Option<&'a str>,
}

fn encode_trace(trial: &Trial) -> Vec<Value> {
    let Trial { run, track, .. } = *trial;
    let derive_id = |seed: &str, byte_count: usize| -> String {
        let hash = Sha256::digest(format!("{} {} {seed}", run.info.id, trial.indices.1));
        hash[..byte_count]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    };
    let trace_id = derive_id("trace", 16);
    let root_id = derive_id("0", 8);
    let calls = track.calls.iter().map(|call| build_chat_span(trial, call));
    let spans = [build_agent_span(trial)].into_iter().chain(calls).chain(
        track
            .iter_tool_uses()
            .map(|(step, tool)| build_tool_span(step, tool)),
    );
    let encode_span = |(index, span): (usize, Span)| {
        let mut fields = span.attributes;
        fields["error.type"] = json!(span.error.map(|_| "_OTHER"));
        strip_nulls(json!({
            "traceId": trace_id,
            "spanId": derive_id(&index.to_string(), 8),
            "parentSpanId": (index > 0).then_some(&root_id),
            "name": span.name,
            "kind": span.kind,
            "startTimeUnixNano": format_nanoseconds(run, span.start_ms),
            "endTimeUnixNano": format_nanoseconds(run, span.end_ms.unwrap_or(run.elapsed_ms).max(span.start_ms)),
            "attributes": encode_attributes(fields),
            "events": (index == 0).then(|| encode_evaluations(trial)),
            "status": span.error.map(|error| json!({ "code": STATUS_ERROR, "message": text::to_single_line(error, 500) })),
        }))
    };
    spans.enumerate().map(encode_span).collect()
}

fn build_agent_span<'a>(trial: &Trial<'a>) -> Span<'a> {
    let track = trial.track;
    let info = &track.info;
    let (provider, model) = split_provider_and_model(&info.model);
    Span {
        name: format!("invoke_agent {}", info.name),
        kind: KIND_INTERNAL,
        start_ms: track.started_at.unwrap_or_default(),
        end_ms: track.finished_at.or(track.stopped_at),
        error: trial.is_aborted().then_some(&track.stop_message),
        attributes: json!({
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.agent.name": info.name,
            "gen_ai.agent.version": info.harness.version,
            "twintrack.run": trial.run.info.id,
            "twintrack.scenario": info.scenario,
            "twintrack.trial": info.trial,
            "twintrack.source": info.source,
            "twintrack.mark": track.get_provenance(),
            "twintrack.stop": trial.get_stop_reason(),
            "twintrack.accepted": trial.accepted,
            "twintrack.cost_usd": trial.usage_totals.get_cost_usd(),
            "twintrack.cost_is_lower_bound": is_lower_bound(trial.usage_totals),
        }),
    }
}

fn build_chat_span<'a>(trial: &Trial, call: &'a CallRecord) -> Span<'a> {
    let info = &trial.track.info;
    let is_worker = call.role == CallRole::Worker;
    let model_name = match &info.judge {
        Some(judge) if !is_worker => judge,
        _ => &info.model,
    };
    let (provider, model) = split_provider_and_model(model_name);
    let settings = is_worker.then_some(&info.settings);
    let first_token = call
        .first_token_at
        .map(|first_token_at| to_seconds(first_token_at.saturating_sub(call.started_at)));
    Span {
        name: format!("chat {model}"),
        kind: KIND_CLIENT,
        start_ms: call.started_at,
        end_ms: call.finished_at,
        error: call.error.as_deref(),
        attributes: json!({
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.request.temperature": settings.and_then(|settings| settings.temperature),
            "gen_ai.request.max_tokens": settings.and_then(|settings| settings.max_output),
            "gen_ai.response.time_to_first_chunk": first_token,
            "gen_ai.usage.input_tokens": call.usage.map(|usage| usage.input),
            "gen_ai.usage.output_tokens": call.usage.map(|usage| usage.output),
            "gen_ai.usage.cache_read.input_tokens": call.usage.map(|usage| usage.cached_input),
            "gen_ai.usage.cache_creation.input_tokens": call.usage.map(|usage| usage.cache_write),
            "gen_ai.usage.reasoning.output_tokens": call.usage.map(|usage| usage.reasoning),
            "twintrack.purpose": call.role,
            "twintrack.source": info.source,
            "twintrack.cost_usd": call.cost_usd,
        }),
    }
}

fn build_tool_span<'a>(step: &TrackStep, tool: &'a ToolUse) -> Span<'a> {
    Span {
        name: format!("execute_tool {}", tool.name),
        kind: KIND_INTERNAL,
        start_ms: step.elapsed_ms,
        end_ms: Some(step.elapsed_ms.saturating_add(tool.duration_ms)),
        error: tool
            .result
            .as_ref()
            .filter(|result| !result.ok)
            .map(|result| result.summary.as_str()),
        attributes: json!({
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool.name,
            "gen_ai.tool.call.id": tool.id,
        }),
    }
}

fn encode_evaluations(trial: &Trial) -> Value {
    let timestamp = format_nanoseconds(
        trial.run,
        trial.track.finished_at.unwrap_or(trial.run.elapsed_ms),
    );
    let events = trial.track.results.iter().map(|result| {
        let value = (result.status != CheckStatus::NotChecked).then(|| f64::from(result.status == CheckStatus::Passed));
        let fields = json!({
            "gen_ai.evaluation.name": result.id,
            "gen_ai.evaluation.score.label": result.status,
            "gen_ai.evaluation.score.value": value,
            "gen_ai.evaluation.explanation": text::to_single_line(result.get_headline(), 500),
        });
        json!({ "timeUnixNano": timestamp, "name": "gen_ai.evaluation.result", "attributes": encode_attributes(fields) })
    });
    events.collect()
}

/// The conventions have their own names for some providers.
fn split_provider_and_model(name: &str) -> (&str, &str) {
    let (provider, model) = name.split_once('/').unwrap_or((name, name));
    let provider = match provider {
        "gemini" => "gcp.gemini",
        "vertex" => "gcp.vertex_ai",
        "azure" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    };
    (provider, model)
}

/// OTLP JSON encodes 64-bit integers as strings.
fn format_nanoseconds(run: &Run, elapsed_ms: u64) -> String {
    to_timestamp(run, elapsed_ms)
        .as_nanosecond()
        .clamp(0, u64::MAX.into())
        .to_string()
}

fn encode_attributes(fields: Value) -> Value {
    let typed = fields
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| {
            let value = match value {
                Value::String(text) => json!({ "stringValue": text }),
                Value::Bool(flag) => json!({ "boolValue": flag }),
                Value::Number(number) if number.is_i64() => {
                    json!({ "intValue": number.to_string() })
                }
                Value::Number(number) => json!({ "doubleValue": number }),
                _ => return None,
            };
            Some(json!({ "key": key, "value": value }))
        });
    typed.collect()
}
