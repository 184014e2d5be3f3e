//! A track's stream. It is indexed as it grows and drawn from the bottom up, so a frame costs the
//! same at any length.

use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::Rect;

use ratatui::text::Line;

use super::step_lines::{render_note, render_step};
use crate::events::{CallRole, Channel, StepAction, Track, TrackStep};
use crate::text;
use crate::tui::widgets::{self, create_span};
use crate::tui::{highlight, theme};

/// A longer line is cut into rows of this size, so that no row is slow to wrap.
const MAX_ROW_BYTES: usize = 800;

#[derive(Clone)]
struct TranscriptRow {
    step_index: usize,
    /// For streamed text: its byte range and its kind.
    text: Option<(Range<usize>, TextKind)>,
}

#[derive(Clone, Copy, PartialEq)]
enum TextKind {
    Prose,
    Reasoning,
    Code,
    Path,
}

#[derive(Default)]
pub struct Transcript {
    rows: Vec<TranscriptRow>,
    /// The end of what is indexed: a step, and the byte `offset` in its text.
    step_index: usize,
    offset: usize,
    /// The length of the code fence that is open.
    fence: Option<usize>,
    /// The row at the bottom of the pane; `None` follows the stream.
    anchor: Option<usize>,
    /// How many rows the last frame showed.
    visible_row_count: usize,
}

/// Returns the end of the first row of `text` and the start of the next, if the row is complete.
pub fn find_row_end(text: &str) -> Option<(usize, usize)> {
    let window = &text[..text.floor_char_boundary(MAX_ROW_BYTES)];
    let find_soft_break = || window.rfind(' ').map_or(window.len(), |space| space + 1);
    window
        .find('\n')
        .map(|end| (end, end + 1))
        .or_else(|| (window.len() < text.len()).then(|| (find_soft_break(), find_soft_break())))
}

impl Transcript {
    pub fn is_following(&self) -> bool {
        self.anchor.is_none()
    }

    pub fn scroll_by(&mut self, delta: isize) {
        let bottom = self
            .anchor
            .unwrap_or(self.rows.len())
            .saturating_add_signed(delta)
            .max(self.visible_row_count);
        self.anchor = Some(bottom).filter(|bottom| *bottom < self.rows.len());
    }

    fn index_new_steps(&mut self, steps: &[TrackStep]) {
        while let Some(step) = steps.get(self.step_index) {
            let is_last = self.step_index + 1 == steps.len();
            if let StepAction::ModelOutput { channel, text } = &step.action {
                while self.offset < text.len() {
                    let rest = &text[self.offset..];
                    let Some((end, next)) =
                        find_row_end(rest).or((!is_last).then_some((rest.len(), rest.len())))
                    else {
                        break;
                    };
                    let row = self.create_text_row(*channel, &rest[..end]);
                    self.toggle_fence(*channel, &rest[..end]);
                    self.rows.extend(row);
                    self.offset += next;
                }
                if is_last {
                    return;
                }
            } else if !matches!(step.action, StepAction::Call(_)) {
                self.rows.push(TranscriptRow {
                    step_index: self.step_index,
                    text: None,
                });
            }
            self.step_index += 1;
            self.offset = 0;
            self.fence = None;
        }
    }

    /// Returns `None` for a code fence, because the gutter marks code instead.
    fn create_text_row(&self, channel: Channel, line: &str) -> Option<TranscriptRow> {
        let kind = match channel {
            Channel::Reasoning => TextKind::Reasoning,
            Channel::Code if self.offset == 0 => TextKind::Path,
            Channel::Code => TextKind::Code,
            Channel::Text if line.trim_start().starts_with("```") => return None,
            Channel::Text if self.fence.is_some() => TextKind::Code,
            Channel::Text => TextKind::Prose,
        };
        Some(TranscriptRow {
            step_index: self.step_index,
            text: Some((self.offset..self.offset + line.len(), kind)),
        })
    }

    fn toggle_fence(&mut self, channel: Channel, line: &str) {
        let line = line.trim();
        let backtick_count = line.len() - line.trim_start_matches('`').len();
        self.fence = match self.fence {
            None if backtick_count >= 3 && channel == Channel::Text => Some(backtick_count),
            Some(open) if backtick_count >= open && backtick_count == line.len() => None,
            fence => fence,
        };
    }

    pub fn draw_transcript(&mut self, frame: &mut Frame, area: Rect, track: &Track, now: u64) {
        self.index_new_steps(&track.steps);
        let width = usize::from(area.width);
        let height = usize::from(area.height);
        let mut reversed_lines = if self.is_following() {
            self.render_tail(track, now, width)
        } else {
            Vec::new()
        };
        reversed_lines.reverse();
        self.visible_row_count = 0;
        for row in self.rows[..self.anchor.unwrap_or(self.rows.len()).min(self.rows.len())]
            .iter()
            .rev()
        {
            if reversed_lines.len() >= height {
                break;
            }
            reversed_lines.extend(row.render_lines(track, now, width).into_iter().rev());
            self.visible_row_count += usize::from(reversed_lines.len() <= height);
        }
        reversed_lines.truncate(height);
        widgets::draw_lines(frame, area, reversed_lines.into_iter().rev());
    }

    /// The line that is still being written, and how the track ended.
    fn render_tail(&self, track: &Track, now: u64, width: usize) -> Vec<Line<'static>> {
        let mut lines = match track.steps.get(self.step_index).map(|step| &step.action) {
            Some(StepAction::ModelOutput { channel, text }) if self.offset < text.len() => self
                .create_text_row(*channel, &text[self.offset..])
                .map(|row| row.render_lines(track, now, width))
                .unwrap_or_default(),
            _ => Vec::new(),
        };
        let open_call = track
            .calls
            .last()
            .filter(|call| call.finished_at.is_none() && track.stop.is_none());
        match (open_call, lines.last_mut()) {
            (Some(call), _) if call.role != CallRole::Worker => lines.push(
                create_span(
                    format!("{} the judge is reading", theme::get_spinner_frame(now)),
                    theme::DIM,
                )
                .into(),
            ),
            (Some(call), _) if call.first_token_at.is_none() => {
                lines.push(
                    create_span(
                        format!(
                            "{} waiting for the model, {} s",
                            theme::get_spinner_frame(now),
                            now.saturating_sub(call.started_at) / 1000
                        ),
                        theme::DIM,
                    )
                    .into(),
                );
            }
            (Some(_), Some(last)) if last.width() < width => {
                last.push_span(create_span("▌", theme::ACCENT))
            }
            (Some(_), None) => lines.push(create_span("▌", theme::ACCENT).into()),
            _ => {}
        }
        if let Some(stop) = track.stop {
            let style = if stop.is_scored() {
                theme::BOLD
            } else {
                theme::FAILURE
            };
            let delivery_note = track
                .delivered_iteration
                .filter(|iteration| *iteration != track.iteration)
                .map(|iteration| format!("; iteration {iteration} is delivered"));
            let ending = format!(
                "■ {}: {}{}",
                stop.to_string().replace('_', " "),
                track.stop_message,
                delivery_note.unwrap_or_default()
            );
            lines.extend(render_note(&ending, style, width));
        }
        lines
    }
}

impl TranscriptRow {
    fn render_lines(&self, track: &Track, now: u64, width: usize) -> Vec<Line<'static>> {
        let step = &track.steps[self.step_index];
        let (StepAction::ModelOutput { text, .. }, Some((range, kind))) =
            (&step.action, &self.text)
        else {
            return render_step(step, track, now, width);
        };
        let line = text::to_printable(&text[range.clone()]);
        match kind {
            TextKind::Prose => widgets::wrap_line(highlight::highlight_prose(&line), width),
            TextKind::Reasoning => {
                render_with_gutter("┊ ", create_span(line, theme::REASONING).into(), width)
            }
            TextKind::Code => render_with_gutter("│ ", highlight::highlight_code(&line), width),
            TextKind::Path => widgets::wrap_line(create_span(line, theme::BOLD).into(), width),
        }
    }
}

fn render_with_gutter(
    gutter: &'static str,
    line: Line<'static>,
    width: usize,
) -> Vec<Line<'static>> {
    let mut rows = widgets::wrap_line(line, width.saturating_sub(2));
    for row in &mut rows {
        row.spans.insert(0, create_span(gutter, theme::DIM));
    }
    rows
}
