//! Everything that was set differently between rows, so that no advantage is hidden.

use std::collections::{BTreeMap, BTreeSet};

use strum::IntoEnumIterator;

use super::row::SummaryRow;
use super::stats::compute_mean;
use super::summary::Summary;
use crate::events::{Part, TrackInfo};
use crate::text::{self, format_list};

/// The text of a table cell that has no value.
pub const NONE: &str = "–";

/// A setting, and its value for each row.
pub struct Aspect {
    pub name: String,
    pub values: Vec<String>,
}

impl Aspect {
    pub fn has_difference(&self) -> bool {
        self.values.iter().any(|value| *value != self.values[0])
    }

    pub fn is_applicable(&self) -> bool {
        self.values.iter().any(|value| value != NONE)
    }
}

type SettingGetter = fn(&TrackInfo) -> Option<String>;

const SETTING_GETTERS: [(&str, SettingGetter); 17] = [
    ("Model", |info| Some(info.model.clone())),
    ("Replies", |info| Some(info.source.to_string())),
    ("Source of the replies", |info| info.source_note.clone()),
    ("Harness", |info| {
        Some(format!(
            "{} ({:.8})",
            info.harness.name, info.harness.version
        ))
    }),
    ("Outside agent, with a harness of its own", |info| {
        info.harness.agent.clone()
    }),
    ("Forked from", |info| {
        info.forked_from
            .as_ref()
            .map(|(name, iteration)| format!("{name}, iteration {iteration}"))
    }),
    ("Tuned on", |info| Some(info.harness.tuned_on.join(", "))),
    ("Checks of its own", |info| {
        Some(format_list(
            info.harness.checks.iter().map(|check| check.id.as_str()),
        ))
    }),
    ("Judge", |info| info.judge.clone()),
    ("Reasoning effort", |info| info.settings.effort.clone()),
    ("Temperature", |info| {
        info.settings
            .temperature
            .map(|temperature| temperature.to_string())
    }),
    ("Output limit", |info| {
        info.settings
            .max_output
            .map(|tokens| format!("{tokens} tokens"))
    }),
    ("Iteration limit", |info| {
        Some(format!(
            "{}, patience {}",
            info.limits.iterations, info.limits.plateau_length
        ))
    }),
    ("Cost limit", |info| {
        Some(text::format_dollars(info.limits.cost_usd))
    }),
    ("Token limit", |info| {
        info.harness
            .agent
            .is_none()
            .then(|| text::format_tokens(info.limits.tokens))
    }),
    ("Time limit", |info| {
        Some(text::format_duration(info.limits.time_ms))
    }),
    ("Tool calls per iteration", |info| {
        Some(info.limits.tool_calls.to_string())
    }),
];

pub fn list_aspects(summary: &Summary) -> Vec<Aspect> {
    let build_aspect = |name: String, get_value: &dyn Fn(&SummaryRow) -> String| {
        let values = summary.rows.iter().map(get_value).map(|text| {
            if text.is_empty() {
                NONE.to_owned()
            } else {
                text
            }
        });
        Aspect {
            name,
            values: values.collect(),
        }
    };
    let mut aspects = Vec::new();
    for (name, get_setting) in SETTING_GETTERS {
        aspects.push(build_aspect(name.to_owned(), &|row| {
            let values: BTreeSet<_> = row
                .members
                .iter()
                .filter_map(|trial| get_setting(&trial.track.info))
                .collect();
            format_list(values.iter().map(String::as_str))
        }));
    }
    aspects.push(build_aspect("Built-in prompts".to_owned(), &|row| {
        format!("{:.8}", row.track.prompts_version)
    }));
    let format_flag = |is_set: bool| {
        if is_set {
            "✓".to_owned()
        } else {
            String::new()
        }
    };
    aspects.push(build_aspect("Hinted by the user".to_owned(), &|row| {
        format_flag(row.track.is_hinted)
    }));
    for part in Part::iter() {
        let name = format!("{} ({part})", part.get_description());
        aspects.push(build_aspect(name, &|row| {
            format_flag(row.track.info.harness.parts.contains(&part))
        }));
    }
    let prompts: BTreeMap<_, _> = summary
        .rows
        .iter()
        .map(|row| (&row.name, compute_mean_prompt_tokens(row)))
        .collect();
    for part in prompts
        .values()
        .flat_map(BTreeMap::keys)
        .collect::<BTreeSet<_>>()
    {
        aspects.push(build_aspect(format!("First prompt: {part}"), &|row| {
            prompts[&row.name]
                .get(part)
                .map(|tokens| format!("~{} tokens", text::format_tokens(*tokens)))
                .unwrap_or_default()
        }));
    }
    aspects
}

/// The mean size of each part of the first prompt.
fn compute_mean_prompt_tokens<'a>(row: &SummaryRow<'a>) -> BTreeMap<&'a str, u64> {
    let mut sizes: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for part in row
        .members
        .iter()
        .flat_map(|trial| trial.track.get_opening_prompt())
    {
        sizes.entry(&part.name).or_default().push(part.tokens);
    }
    sizes
        .into_iter()
        .filter_map(|(name, sizes)| Some((name, compute_mean(sizes.into_iter())?)))
        .collect()
}
