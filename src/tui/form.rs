//! A few lines of typed input in a popup. While it is open, letters are text and not shortcuts.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui_textarea::{CursorMove, TextArea};

use super::widgets::{self, create_span};
use super::{Input, Screen, theme};
use crate::text;

const MAX_FIELD_ROWS: usize = 5;

pub struct Form {
    title: String,
    fields: Vec<(&'static str, TextArea<'static>)>,
    active_index: usize,
    /// Why the last submission was rejected.
    error_message: Option<String>,
}

impl Form {
    /// Each field is its label and its first value.
    pub fn new(title: impl Into<String>, fields: &[(&'static str, &str)]) -> Self {
        let fields = fields
            .iter()
            .map(|(label, value)| (*label, create_field(value)))
            .collect();
        Self {
            title: title.into(),
            fields,
            active_index: 0,
            error_message: None,
        }
    }

    /// Shows `error_message` and focuses the field `field_index`.
    pub fn reject_field(&mut self, field_index: usize, error_message: String) {
        self.active_index = field_index;
        self.error_message = Some(error_message);
    }
}

impl Screen for Form {
    /// The values, or `None` if it was cancelled.
    type Effect = Option<Vec<String>>;

    fn handle_input(&mut self, input: Input) -> Option<Self::Effect> {
        let field_count = self.fields.len();
        let field = &mut self.fields[self.active_index].1;
        match input {
            Input::Key(key) if is_newline_key(key) => field.insert_newline(),
            Input::Key(key) => match key.code {
                KeyCode::Esc => return Some(None),
                KeyCode::Enter if self.active_index + 1 == field_count => {
                    let values = self
                        .fields
                        .iter()
                        .map(|(_, field)| field.lines().join("\n").trim().to_owned());
                    return Some(Some(values.collect()));
                }
                KeyCode::Down if field.cursor().0 + 1 < field.lines().len() => {
                    field.move_cursor(CursorMove::Down)
                }
                KeyCode::Up if field.cursor().0 > 0 => field.move_cursor(CursorMove::Up),
                KeyCode::Enter | KeyCode::Tab | KeyCode::Down => {
                    self.active_index = (self.active_index + 1) % field_count
                }
                KeyCode::BackTab | KeyCode::Up => {
                    self.active_index = (self.active_index + field_count - 1) % field_count
                }
                // As in a shell; `TextArea` binds this key to undo.
                KeyCode::Char('u') if key.modifiers == KeyModifiers::CONTROL => {
                    _ = field.delete_line_by_head()
                }
                _ => _ = field.input(key),
            },
            Input::Paste(pasted) => _ = field.insert_str(sanitize_paste(&pasted)),
            Input::Mouse(_) => {}
        }
        None
    }

    fn draw_screen(&mut self, frame: &mut Frame) {
        let heights: Vec<_> = self
            .fields
            .iter()
            .map(|(_, field)| field.lines().len().min(MAX_FIELD_ROWS))
            .collect();
        let area = widgets::draw_popup(
            frame,
            &self.title,
            76,
            heights.iter().map(|height| height + 2).sum::<usize>() + 1,
        );
        let get_rows = |offset: usize, height: usize| {
            Rect {
                y: area.y + offset as u16,
                height: height as u16,
                ..area
            }
            .intersection(area)
        };
        let mut offset = 0;
        for (index, ((label, field), height)) in self.fields.iter().zip(heights).enumerate() {
            let is_active = index == self.active_index;
            frame.render_widget(
                create_span(*label, if is_active { theme::BOLD } else { theme::DIM }),
                get_rows(offset, 1),
            );
            let [mark, input] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)])
                .areas(get_rows(offset + 1, height));
            frame.render_widget(
                create_span("›", if is_active { theme::ACCENT } else { theme::DIM }),
                mark,
            );
            frame.render_widget(field, input);
            if is_active {
                let cursor = field.screen_cursor();
                let (top, left) = field.scroll_offset();
                let column = (cursor.col as u16).saturating_sub(left);
                let row = (cursor.row as u16).saturating_sub(top);
                frame.set_cursor_position((
                    input.x.saturating_add(column),
                    input.y.saturating_add(row),
                ));
            }
            offset += height + 2;
        }
        let hint = if self.active_index + 1 == self.fields.len() {
            "enter to confirm, ctrl-j for a new line, esc to cancel"
        } else {
            "enter for the next field, ctrl-j for a new line, esc to cancel"
        };
        let note = self
            .error_message
            .as_ref()
            .map_or(create_span(hint, theme::DIM), |error_message| {
                create_span(format!("✗ {error_message}"), theme::FAILURE)
            });
        widgets::draw_lines(frame, get_rows(offset, 1), [Line::from(note)]);
    }
}

fn create_field(value: &str) -> TextArea<'static> {
    let mut field = TextArea::default();
    field.insert_str(value);
    field.set_style(theme::PLAIN.underlined());
    // The terminal's own cursor is shown instead.
    field.set_cursor_style(Style::new());
    field.set_cursor_line_style(Style::new());
    field
}

fn is_newline_key(key: KeyEvent) -> bool {
    (key.code, key.modifiers) == (KeyCode::Char('j'), KeyModifiers::CONTROL)
        || key.code == KeyCode::Enter
            && key
                .modifiers
                .intersects(KeyModifiers::ALT | KeyModifiers::SHIFT)
}

/// Keeps line breaks, which terminals paste as carriage returns, and tabs. Removes other control
/// characters.
fn sanitize_paste(pasted: &str) -> String {
    let pasted = pasted.replace("\r\n", "\n").replace('\r', "\n");
    pasted
        .split('\t')
        .map(text::to_printable)
        .collect::<Vec<_>>()
        .join("\t")
}
