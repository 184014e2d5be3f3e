//! A page of text with choices below it: a lesson's question, a proposal, or a progress message.

use crossterm::event::KeyCode;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::text::Line;
use tokio::sync::mpsc::UnboundedReceiver;

use super::widgets::{self, create_span};
use super::{Input, Screen, keys, theme};

pub struct Card {
    title: String,
    /// Markdown.
    body: String,
    choices: Vec<String>,
    pub cursor: usize,
    scroll: usize,
    progress_receiver: Option<UnboundedReceiver<String>>,
}

impl Card {
    pub fn new(
        title: impl Into<String>,
        body: impl Into<String>,
        choices: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let choices = choices.into_iter().map(Into::into).collect();
        Self {
            title: title.into(),
            body: body.into(),
            choices,
            cursor: 0,
            scroll: 0,
            progress_receiver: None,
        }
    }

    /// Shows the latest line that arrives.
    pub fn new_progress(
        title: impl Into<String>,
        progress_receiver: UnboundedReceiver<String>,
    ) -> Self {
        Self {
            progress_receiver: Some(progress_receiver),
            ..Self::new(title, "Nothing is spent until this is done.", [""; 0])
        }
    }
}

impl Screen for Card {
    /// The choice, or `None` to go back.
    type Effect = Option<usize>;

    fn draw_screen(&mut self, frame: &mut Frame) {
        let width = frame.area().width.min(96);
        let body = widgets::render_markdown(&self.body, width - 4);
        let render_choice = |(index, text): (usize, &String)| {
            let style = if index == self.cursor {
                theme::ACCENT.bold()
            } else {
                theme::PLAIN
            };
            let number = if self.choices.len() > 1 {
                format!("{} ", index + 1)
            } else {
                String::new()
            };
            let rows = widgets::render_paragraph(text, style, width - 9)
                .into_iter()
                .enumerate();
            rows.map(move |(row, line)| {
                let prefix = if row > 0 {
                    " ".repeat(number.len() + 2)
                } else {
                    format!("{} {number}", if style == theme::PLAIN { " " } else { "▸" })
                };
                std::iter::once(create_span(prefix, style))
                    .chain(line.spans)
                    .collect::<Line>()
            })
        };
        let choices: Vec<_> = self
            .choices
            .iter()
            .enumerate()
            .flat_map(render_choice)
            .collect();
        let [page, footer] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        let height = (body.len() + choices.len() + 3).min(page.height.into()) as u16;
        let inner = widgets::draw_panel(
            frame,
            page.centered(Constraint::Length(width), Constraint::Length(height)),
            widgets::create_panel(&self.title, theme::ACCENT),
        );
        let [text, _, options] = Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Length(choices.len() as u16),
        ])
        .areas(inner);
        let hidden_row_count = body.len().saturating_sub(text.height.into());
        self.scroll = self.scroll.min(hidden_row_count);
        widgets::draw_lines(frame, text, body.into_iter().skip(self.scroll));
        widgets::draw_lines(frame, options, choices);
        let show_if = |is_shown: bool, hint| if is_shown { hint } else { "" };
        keys::draw_footer(
            frame,
            footer,
            [
                ("↑↓", show_if(self.choices.len() > 1, "choose")),
                ("pgdn", show_if(hidden_row_count > 0, "more text")),
                ("enter", show_if(!self.choices.is_empty(), "go on")),
                ("esc", "back"),
            ],
        );
    }

    fn handle_input(&mut self, input: Input) -> Option<Option<usize>> {
        let Input::Key(key) = input else { return None };
        let count = self.choices.len();
        match key.code {
            KeyCode::Esc | KeyCode::Char('q') => return Some(None),
            KeyCode::Enter if count > 0 => return Some(Some(self.cursor)),
            KeyCode::Char(digit @ '1'..='9') => {
                self.cursor = widgets::move_cursor(digit as usize - '1' as usize, 0, count)
            }
            KeyCode::Up | KeyCode::Char('k') => {
                self.cursor = widgets::move_cursor(self.cursor, -1, count)
            }
            KeyCode::Down | KeyCode::Char('j') | KeyCode::Tab => {
                self.cursor = widgets::move_cursor(self.cursor, 1, count)
            }
            KeyCode::PageDown => self.scroll += 8,
            KeyCode::PageUp => self.scroll = self.scroll.saturating_sub(8),
            _ => {}
        }
        None
    }

    async fn wait_for_update(&mut self) -> Option<Self::Effect> {
        if let Some(receiver) = &mut self.progress_receiver
            && let Some(line) = receiver.recv().await
        {
            self.body = line;
            return None;
        }
        std::future::pending().await
    }
}
