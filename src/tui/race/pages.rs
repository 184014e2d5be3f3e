//! What the inspector can show of a track: for each tab a list of items, and for each item its
//! text.

use std::fmt::Write;

use ratatui::text::Line;
use strum::{Display, VariantArray};

use super::prompt_table::format_tokens_by_part;
use super::step_lines;
use crate::events::{CheckResult, Run, StepAction, Track};
use crate::files::{self, Change};
use crate::tui::theme;
use crate::tui::widgets::create_span;
use crate::{report, text};

#[derive(Clone, Copy, Default, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Tab {
    #[default]
    Checks,
    Prompt,
    Tools,
    Files,
    Memory,
    Charts,
    Diagnosis,
}

impl Tab {
    pub fn cycle_by(self, by: isize) -> Self {
        Self::VARIANTS[(self as isize + by).rem_euclid(Self::VARIANTS.len() as isize) as usize]
    }

    pub fn get_empty_message(self) -> &'static str {
        match self {
            Self::Tools => "This track has called no tool.",
            Self::Memory => {
                "Nothing is remembered: this track has no memory, or has not finished an iteration."
            }
            Self::Diagnosis => {
                "The events show no known pattern of failure or waste. The checks page says what failed."
            }
            _ => "Nothing yet.",
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Syntax {
    #[default]
    Plain,
    Code,
    Diff,
}

/// `text` is called only for the item under the cursor.
pub struct InspectorItem<'a> {
    pub label: Line<'static>,
    pub syntax: Syntax,
    pub check: Option<&'a str>,
    pub text: Box<dyn Fn() -> String + 'a>,
}

fn create_item<'a>(
    label: impl Into<Line<'static>>,
    syntax: Syntax,
    text: impl Fn() -> String + 'a,
) -> InspectorItem<'a> {
    InspectorItem {
        label: label.into(),
        syntax,
        check: None,
        text: Box::new(text),
    }
}

fn format_label(label: &str) -> String {
    text::to_single_line(label, 120)
}

pub fn list_items<'a>(
    tab: Tab,
    run: &'a Run,
    focused_index: usize,
    race_indices: &[usize],
) -> Vec<InspectorItem<'a>> {
    let track = &run.tracks[focused_index];
    let race_tracks: Vec<_> = race_indices
        .iter()
        .map(|index| &run.tracks[*index])
        .collect();
    match tab {
        Tab::Checks => list_check_items(track),
        Tab::Prompt => list_prompt_items(track, race_tracks),
        Tab::Tools => list_tool_items(track),
        Tab::Files => list_file_items(track, &race_tracks),
        Tab::Memory if track.memory.is_empty() => Vec::new(),
        Tab::Memory => vec![create_item("LIVING_MEMORY.md", Syntax::Plain, || {
            track.memory.clone()
        })],
        Tab::Charts => Vec::new(),
        Tab::Diagnosis => {
            let findings = report::diagnose_track(track).into_iter().map(|finding| {
                let text = format!(
                    "# {}\n{}\n\nLooks like: {}\nWhere: {}\nRemedy: {}",
                    finding.title,
                    finding.detail,
                    finding.category,
                    finding.format_location(),
                    finding.remedy
                );
                create_item(format_label(&finding.title), Syntax::Plain, move || {
                    text.clone()
                })
            });
            findings.collect()
        }
    }
}

fn list_check_items(track: &Track) -> Vec<InspectorItem<'_>> {
    let format_evidence = |result: &CheckResult| {
        format!(
            "{}\n{}\n\n# Full output\n{}",
            result.status,
            result.detail,
            if result.output.is_empty() {
                "(none)"
            } else {
                &result.output
            }
        )
    };
    let mut items = Vec::new();
    for (check, result) in track.get_latest_results() {
        let mark = result.map_or(create_span("· ", theme::DIM), |result| {
            create_span(
                format!("{} ", result.status.get_symbol()),
                theme::get_status_style(result.status),
            )
        });
        let text = move || {
            let held_out = if check.holdout { ", held out" } else { "" };
            let mut text = format!(
                "# {} {}\n{}, {}{held_out}\n\n{}",
                check.id,
                check.title,
                check.kind,
                check.scope,
                result.map_or("Not run yet.".to_owned(), format_evidence)
            );
            for checkpoint in &track.checkpoints {
                if let Some(earlier) = checkpoint
                    .results
                    .iter()
                    .find(|result| result.id == check.id)
                {
                    let _ = write!(
                        text,
                        "\n\n# In iteration {}\n{}: {}",
                        checkpoint.iteration, earlier.status, earlier.detail
                    );
                }
            }
            text
        };
        items.push(InspectorItem {
            check: Some(&check.id),
            ..create_item(
                vec![
                    mark,
                    format_label(&format!("{} {}", check.id, check.title)).into(),
                ],
                Syntax::Plain,
                text,
            )
        });
    }
    items
}

fn list_prompt_items<'a>(track: &'a Track, race_tracks: Vec<&'a Track>) -> Vec<InspectorItem<'a>> {
    let mut items = vec![create_item("Tokens by part", Syntax::Plain, move || {
        format_tokens_by_part(&race_tracks)
    })];
    for step in &track.steps {
        let StepAction::Prompt { is_fresh, parts } = &step.action else {
            continue;
        };
        let text = move || {
            parts
                .iter()
                .map(|part| {
                    format!(
                        "━━ {} · about {} tokens\n{}\n\n",
                        part.name, part.tokens, part.text
                    )
                })
                .collect()
        };
        items.push(create_item(
            format!(
                "Iteration {}: {}",
                step.iteration,
                if *is_fresh { "new context" } else { "added" }
            ),
            Syntax::Plain,
            text,
        ));
    }
    items
}

fn list_tool_items(track: &Track) -> Vec<InspectorItem<'_>> {
    let calls = track.iter_tool_uses().map(|(step, call)| {
        let text = move || {
            let mut text = format!(
                "# {} · iteration {} · event {} · {}\n",
                call.name,
                step.iteration,
                step.line,
                text::format_duration(call.duration_ms)
            );
            for (name, value) in call.arguments.as_object().into_iter().flatten() {
                let _ = write!(
                    text,
                    "\n# {name}\n{}\n",
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned)
                );
            }
            text + "\n# Output\n"
                + call
                    .result
                    .as_ref()
                    .map_or("(running)", |result| &result.output)
        };
        create_item(
            step_lines::render_tool_line(call, 0, 44),
            Syntax::Plain,
            text,
        )
    });
    calls.collect()
}

fn list_file_items<'a>(track: &'a Track, race_tracks: &[&'a Track]) -> Vec<InspectorItem<'a>> {
    if track.checkpoints.is_empty() {
        return Vec::new();
    }
    let create_diff_item = |label: String, from: &'a [Change], to: &'a [Change]| {
        create_item(format_label(&label), Syntax::Diff, move || {
            format_diff(&files::compute_changes_between(from, to))
        })
    };
    let mut items = vec![create_diff_item(
        "Against the starter".to_owned(),
        &[],
        track.get_changes(),
    )];
    let iteration_diffs = track.checkpoints.array_windows().map(|[from, to]| {
        let label = format!("Iteration {} to {}", from.iteration, to.iteration);
        create_diff_item(label, &from.changes, &to.changes)
    });
    items.extend(iteration_diffs);
    let others = race_tracks
        .iter()
        .filter(|other| other.info.name != track.info.name);
    items.extend(others.map(|other| {
        create_diff_item(
            format!("Against {}", other.info.name),
            other.get_changes(),
            track.get_changes(),
        )
    }));
    for change in track.get_changes() {
        let content = move || {
            change
                .after
                .as_ref()
                .map_or("(deleted)", |file| file.as_text().unwrap_or("(binary)"))
                .to_owned()
        };
        items.push(create_item(
            create_span(format_label(&change.path), theme::ACCENT),
            Syntax::Code,
            content,
        ));
    }
    items
}

fn format_diff(changes: &[Change]) -> String {
    let text: String = changes
        .iter()
        .map(|change| {
            format!(
                "{}\n{}\n",
                change.path,
                change.format_hunks().unwrap_or("(binary)\n".to_owned())
            )
        })
        .collect();
    if text.is_empty() {
        "No difference.".to_owned()
    } else {
        text
    }
}
