//! Renders the steps of a track other than streamed text.

use ratatui::style::Style;
use ratatui::text::Line;

use crate::events::{Answer, CheckStatus, Content, StepAction, ToolUse, Track, TrackStep};
use crate::report::Progress;
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span};

/// Applies `style` to the leading symbol of `text`, and to the rest unless it is `WARNING`.
pub fn render_note(text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    let text = text::to_single_line(text, 600);
    let (symbol, message) = text.split_at(text.find(' ').unwrap_or(0));
    let message = create_span(
        message,
        if style.fg == theme::WARNING.fg {
            theme::PLAIN
        } else {
            style
        },
    );
    widgets::wrap_line(
        vec![create_span(symbol, style.bold()), message].into(),
        width,
    )
}

pub fn render_step(step: &TrackStep, track: &Track, now: u64, width: usize) -> Vec<Line<'static>> {
    match &step.action {
        StepAction::Iteration if track.is_looping() => {
            vec![
                create_span(
                    format!("{:┈<width$}", format!("iteration {} ", step.iteration)),
                    theme::BOLD,
                )
                .into(),
            ]
        }
        StepAction::Prompt { parts, .. } => {
            let names: Vec<_> = parts
                .iter()
                .map(|part| part.name.as_str())
                .filter(|name| !matches!(*name, "naming" | "tool definitions"))
                .collect();
            let tokens = parts
                .iter()
                .map(|part| part.tokens)
                .fold(0, u64::saturating_add);
            vec![
                create_span(
                    text::to_single_line(
                        &format!(
                            "→ {} tokens: {}",
                            text::format_tokens(tokens),
                            names.join(", ")
                        ),
                        width,
                    ),
                    theme::DIM,
                )
                .into(),
            ]
        }
        StepAction::Retry {
            reason,
            attempt,
            max_attempts,
            wait_ms,
        } => {
            let remaining_ms = step
                .elapsed_ms
                .saturating_add(*wait_ms)
                .saturating_sub(track.stopped_at.map_or(now, |_| u64::MAX));
            let countdown = if remaining_ms > 0 {
                format!(" in {} s", remaining_ms.div_ceil(1000))
            } else {
                String::new()
            };
            render_note(
                &format!("↻ retry {attempt} of {max_attempts}{countdown}: {reason}"),
                theme::WARNING,
                width,
            )
        }
        StepAction::Tool(call) => vec![render_tool_line(call, now, width)],
        StepAction::Files {
            written_paths,
            line_count,
            skipped_blocks,
        } => {
            let summary = match written_paths.as_slice() {
                [] => render_note("! wrote no file", theme::WARNING, width),
                [path] => render_note(
                    &format!(
                        "▸ wrote {path}, {}",
                        text::format_count(*line_count, "line")
                    ),
                    theme::ACCENT,
                    width,
                ),
                _ => render_note(
                    &format!("▸ wrote {} files, {line_count} lines", written_paths.len()),
                    theme::ACCENT,
                    width,
                ),
            };
            summary
                .into_iter()
                .chain(
                    skipped_blocks.iter().take(3).flat_map(|block| {
                        render_note(&format!("! {block}"), theme::WARNING, width)
                    }),
                )
                .collect()
        }
        StepAction::Checkpoint(index) => {
            let checkpoint = &track.checkpoints[*index];
            let score = checkpoint.score.unwrap_or_default();
            let has_failure = checkpoint
                .results
                .iter()
                .any(|result| result.status == CheckStatus::Failed);
            let verdict = if has_failure {
                Some(false)
            } else {
                score.are_all_passed().then_some(true)
            };
            let (symbol, style) = theme::get_acceptance_indicator(verdict);
            let detail =
                Progress::from_visible_results(track, &checkpoint.results).describe_detail();
            let detail = detail.map_or_default(|detail| format!(" · {detail}"));
            render_note(
                &format!("{symbol} {}{detail}", track.format_gate_score(score)),
                style.bold(),
                width,
            )
        }
        StepAction::Asked(question) => {
            render_note(&format!("? {}", question.text), theme::WARNING, width)
        }
        StepAction::Answered {
            answer: Answer::Hint(hint),
            ..
        }
        | StepAction::Hinted(hint) => {
            render_note(&format!("» you: {hint}"), theme::ACCENT.bold(), width)
        }
        StepAction::Answered { answer, .. } => render_note(
            &format!("» {answer:?}").to_lowercase(),
            theme::ACCENT.bold(),
            width,
        ),
        StepAction::UserMessage(blocks) => render_note(
            &format!("» you: {}", Content::join_text(blocks)),
            theme::ACCENT.bold(),
            width,
        ),
        StepAction::Notice(notice) => render_note(&format!("! {notice}"), theme::WARNING, width),
        StepAction::Iteration | StepAction::Call(_) | StepAction::ModelOutput { .. } => Vec::new(),
    }
}

pub fn render_tool_line(call: &ToolUse, now: u64, width: usize) -> Line<'static> {
    let verb = match call.name.as_str() {
        "load_skill" => "skill",
        "run_checks" => "check",
        "ask_person" => "ask",
        name => name.trim_end_matches("_files").trim_end_matches("_file"),
    };
    let prefix = format!("▸ {:<5} ", text::to_single_line(verb, 24));
    let remaining_width = width.saturating_sub(prefix.chars().count());
    let outcome = match &call.result {
        None => create_span(theme::get_spinner_frame(now), theme::PLAIN),
        Some(result) => {
            let (symbol, style) = theme::get_acceptance_indicator(Some(result.ok));
            let time = if call.duration_ms >= 100 && width > 50 {
                format!("  {}", text::format_duration(call.duration_ms))
            } else {
                String::new()
            };
            create_span(
                format!(
                    "{symbol} {}{time}",
                    text::to_single_line(&result.summary, remaining_width / 2)
                ),
                style,
            )
        }
    };
    let subject = text::to_single_line(
        call.get_subject(),
        remaining_width.saturating_sub(outcome.width() + 2),
    );
    let separator = if subject.is_empty() { "" } else { "  " };
    Line::from(vec![
        create_span(prefix, theme::ACCENT.bold()),
        create_span(subject + separator, theme::PLAIN),
        outcome,
    ])
}
