//! Upgrades the lines of a format 1 log to the current format, one for one, so that line numbers
//! stay valid.
//!
//! Format 1 held some facts only in English sentences. Those sentences are frozen, and only this
//! file parses them.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::part::Part;

#[derive(Default)]
pub(super) struct Format1Migration {
    /// The `track_planned` events so far.
    tracks: Vec<Value>,
    /// By track index: the name of the tool that was started last.
    last_tool_names: HashMap<u64, String>,
}

impl Format1Migration {
    /// Whether a later release resumed the run at this line, so that it and the rest are in that
    /// release's format.
    pub fn is_finished_at(line: &Value) -> bool {
        line["event"]["run_resumed"].is_object()
    }

    pub fn upgrade_line(&mut self, line: &mut Value) {
        let track_index = line["track"].as_u64();
        let Some(event) = line.get_mut("event") else {
            return;
        };
        if *event == "run_resumed" {
            *event = json!({ "run_resumed": { "format": 1 } });
        } else if let Some(notice) = event["notice"].as_str() {
            if let Some(typed_event) = parse_notice(notice) {
                *event = typed_event;
            }
        } else if let Some((kind, payload)) = event
            .as_object_mut()
            .and_then(|event| event.iter_mut().next())
        {
            if kind == "checkpoint" {
                upgrade_checkpoint(payload);
            } else if payload.is_object() {
                self.upgrade_payload(kind, payload, track_index.unwrap_or_default());
            }
        }
    }

    fn upgrade_payload(&mut self, kind: &str, payload: &mut Value, track_index: u64) {
        match kind {
            "run_started" if payload["request"].is_object() => {
                payload["request"]["keeps_all_ablations"] = true.into()
            }
            "track_planned" => {
                payload["ablation"] = payload["name"].as_str().and_then(parse_ablation).into();
                self.tracks.push(payload.clone());
            }
            "prompt" => upgrade_prompt(payload),
            "call_started" => {
                let is_work = payload["purpose"] == "work";
                let track = self
                    .tracks
                    .get(track_index as usize)
                    .unwrap_or(&Value::Null);
                payload["model"] = track[if is_work { "model" } else { "judge" }]
                    .as_str()
                    .unwrap_or_default()
                    .into();
                payload["role"] = if is_work {
                    "worker".into()
                } else {
                    payload["purpose"].clone()
                };
            }
            "tool_started" => {
                self.last_tool_names.insert(
                    track_index,
                    payload["name"].as_str().unwrap_or_default().to_owned(),
                );
            }
            "tool_finished" if payload["result"].is_object() => {
                let result = &mut payload["result"];
                let name = self
                    .last_tool_names
                    .get(&track_index)
                    .map_or("", String::as_str);
                result["changed_files"] =
                    (result["ok"] == true && matches!(name, "write_file" | "edit_file")).into();
                result["timed_out"] = result["summary"]
                    .as_str()
                    .is_some_and(|text| text.contains("timed out"))
                    .into();
            }
            "checked" | "scored" => upgrade_check_result(payload),
            "starter_scored" => {
                iter_objects(&mut payload["results"]).for_each(upgrade_check_result)
            }
            _ => {}
        }
    }
}

fn iter_objects(array: &mut Value) -> impl Iterator<Item = &mut Value> {
    array
        .as_array_mut()
        .into_iter()
        .flatten()
        .filter(|element| element.is_object())
}

fn parse_notice(notice: &str) -> Option<Value> {
    if let Some(tier) = notice.strip_circumfix("Resumed with the sandbox tier `", "`.") {
        return Some(json!({ "sandbox_changed": { "tier": tier } }));
    }
    let (model, text) = notice.strip_prefix("Diagnosis by ")?.split_once(": ")?;
    Some(json!({ "diagnosed": { "model": model, "text": text } }))
}

fn parse_ablation(track_name: &str) -> Option<Value> {
    let (base_track, part) = track_name.rsplit_once("-without-")?;
    let part: Part = part.split('@').next()?.parse().ok()?;
    Some(json!({ "base_track": base_track, "part": part }))
}

fn upgrade_prompt(prompt: &mut Value) {
    let mut skills = Vec::new();
    for part in iter_objects(&mut prompt["parts"]) {
        if part["name"] == "skills" {
            let lines = part["text"].as_str().unwrap_or_default().lines();
            skills.extend(
                lines.filter_map(|line| {
                    Some(line.strip_prefix("- ")?.split_once(':')?.0.to_owned())
                }),
            );
        }
        part["section"] = match part["name"].as_str() {
            Some("tool definitions") => "tools".into(),
            Some("tools" | "role" | "rules" | "skills") => "system".into(),
            _ => "user".into(),
        };
    }
    prompt["skills"] = skills.into();
}

fn upgrade_checkpoint(changes: &mut Value) {
    for change in iter_objects(changes) {
        for side in ["before", "after"] {
            if let Some(file) = change[side].as_object_mut() {
                let mode = file.shift_remove("mode");
                change[side] = json!({ "content": std::mem::take(file), "mode": mode });
            }
        }
    }
}

fn upgrade_check_result(result: &mut Value) {
    if result["screenshot"].is_string() {
        result["screenshot"] = json!({ "base64": result["screenshot"].take() });
    }
}
