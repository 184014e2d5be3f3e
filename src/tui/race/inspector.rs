//! The inspector: tabs, a list, and a searchable reader for the item under the cursor.

use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::Line;
use regex::Regex;
use strum::VariantArray;

use super::pages::{self, Syntax, Tab};
use super::{charts, transcript};
use crate::events::Run;
use crate::text;
use crate::tui::widgets::{self, create_span, move_cursor};
use crate::tui::{highlight, theme};

#[derive(Default)]
pub struct Inspector {
    pub tab: Tab,
    search_pattern: Option<Regex>,
    /// The indices of the rows that match `search_pattern`.
    matches: Vec<usize>,
    pub is_zoomed: bool,
    pub cursor: usize,
    labels: Vec<Line<'static>>,
    check: Option<String>,
    syntax: Syntax,
    text: String,
    rows: Vec<Range<usize>>,
    top_row: usize,
    /// The track, item and revision that the text was made for.
    cache_key: Option<(usize, usize, u64)>,
    list_area: Rect,
    tab_areas: Vec<(Rect, Tab)>,
}

impl Inspector {
    pub fn new(tab: Tab) -> Self {
        Self {
            tab,
            ..Self::default()
        }
    }

    pub fn get_text(&self) -> &str {
        &self.text
    }

    pub fn get_check(&self) -> Option<&str> {
        self.check.as_deref()
    }

    /// With no list to move in, the arrows scroll.
    pub fn move_selection(&mut self, delta: isize) {
        if self.labels.len() <= 1 || self.is_zoomed {
            return self.scroll_by(delta);
        }
        self.cursor = move_cursor(self.cursor, delta, self.labels.len());
        self.top_row = 0;
    }

    pub fn scroll_by(&mut self, delta: isize) {
        self.top_row = move_cursor(self.top_row, delta, self.rows.len());
    }

    /// Searches for `query` literally, ignoring case. An empty `query` ends the search.
    pub fn set_search(&mut self, query: &str) {
        self.search_pattern = if query.is_empty() {
            None
        } else {
            Regex::new(&format!("(?i){}", regex::escape(query))).ok()
        };
        self.find_matches();
    }

    pub fn is_searching(&self) -> bool {
        self.search_pattern.is_some()
    }

    fn find_matches(&mut self) {
        let is_match = |row: &usize| {
            self.search_pattern
                .as_ref()
                .is_some_and(|pattern| pattern.is_match(&self.text[self.rows[*row].clone()]))
        };
        self.matches = (0..self.rows.len()).filter(is_match).collect();
    }

    /// Scrolls to the next match at least `min_distance` rows away, wrapping at the end.
    pub fn find_next_match(&mut self, direction: isize, min_distance: usize) -> bool {
        let found = match direction {
            1.. => self
                .matches
                .iter()
                .find(|row| **row >= self.top_row + min_distance)
                .or(self.matches.first()),
            _ => self
                .matches
                .iter()
                .rfind(|row| **row + min_distance <= self.top_row)
                .or(self.matches.last()),
        };
        if let Some(row) = found {
            self.top_row = *row;
        }
        found.is_some()
    }

    pub fn handle_click(&mut self, position: Position) {
        if let Some((_, tab)) = self
            .tab_areas
            .iter()
            .find(|(area, _)| area.contains(position))
        {
            *self = Self::new(*tab);
        } else if let Some(row) =
            widgets::find_row_at(position, self.list_area, self.labels.len(), self.cursor)
        {
            self.cursor = row;
            self.top_row = 0;
        }
    }

    fn refresh_content(
        &mut self,
        run: &Run,
        focused_index: usize,
        race_indices: &[usize],
        revision: u64,
    ) {
        if self.cache_key == Some((focused_index, self.cursor, revision)) {
            return;
        }
        let items = pages::list_items(self.tab, run, focused_index, race_indices);
        self.cursor = move_cursor(self.cursor, 0, items.len());
        self.cache_key = Some((focused_index, self.cursor, revision));
        let item = items.get(self.cursor);
        self.syntax = item.map_or_default(|item| item.syntax);
        self.check = item.and_then(|item| item.check).map(str::to_owned);
        self.text = item.map_or(self.tab.get_empty_message().to_owned(), |item| {
            text::to_printable(&(item.text)()).into_owned()
        });
        self.labels = items.into_iter().map(|item| item.label).collect();
        self.rows.clear();
        let mut start = 0;
        while start < self.text.len() {
            let rest = &self.text[start..];
            let (end, next) = transcript::find_row_end(rest).unwrap_or((rest.len(), rest.len()));
            self.rows.push(start..start + end);
            start += next;
        }
        self.scroll_by(0);
        self.find_matches();
    }

    pub fn draw_inspector(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        run: &Run,
        focused_index: usize,
        race_indices: &[usize],
        revision: u64,
    ) {
        let colour = theme::get_track_style(
            race_indices
                .iter()
                .position(|index| *index == focused_index)
                .unwrap_or(0),
        );
        let [tabs, body] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        let widths = Tab::VARIANTS
            .iter()
            .map(|tab| Constraint::Length(tab.to_string().len() as u16 + 2));
        self.tab_areas = Layout::horizontal(widths)
            .split(tabs)
            .iter()
            .copied()
            .zip(Tab::VARIANTS.iter().copied())
            .collect();
        for (tab_area, tab) in &self.tab_areas {
            frame.render_widget(
                create_span(
                    format!(" {tab} "),
                    if *tab == self.tab {
                        colour.bold().reversed()
                    } else {
                        theme::PLAIN
                    },
                ),
                *tab_area,
            );
        }
        if self.tab == Tab::Charts {
            return charts::draw_charts(frame, body, run, race_indices);
        }
        self.refresh_content(run, focused_index, race_indices, revision);
        let list_width = if self.labels.len() > 1 && !self.is_zoomed {
            (body.width / 3).clamp(24, 48)
        } else {
            0
        };
        let [list, reader] =
            Layout::horizontal([Constraint::Length(list_width), Constraint::Fill(1)]).areas(body);
        let name = &run.tracks[focused_index].info.name;
        self.list_area = widgets::draw_panel(frame, list, widgets::create_panel(name, colour));
        widgets::draw_list(
            frame,
            self.list_area,
            self.labels.len(),
            self.cursor,
            true,
            |row| self.labels[row].clone(),
        );
        let position_label = match self.matches.binary_search(&self.top_row) {
            Ok(found) => format!(
                " {} of {} ",
                found + 1,
                text::format_count(self.matches.len(), "matching line")
            ),
            Err(_) => format!(
                " line {} of {} · pgdn scrolls ",
                self.top_row + 1,
                self.rows.len()
            ),
        };
        let position_label = Line::from(create_span(position_label, theme::DIM)).right_aligned();
        let block = if list_width == 0 {
            widgets::create_panel(name, colour)
        } else {
            widgets::create_panel("", theme::DIM)
        };
        let inner = widgets::draw_panel(frame, reader, block.title_bottom(position_label));
        let lines = self.rows.iter().skip(self.top_row).flat_map(|row| {
            widgets::wrap_line(
                self.highlight_row(&self.text[row.clone()]),
                inner.width.into(),
            )
        });
        widgets::draw_lines(frame, inner, lines);
    }

    fn highlight_row(&self, row: &str) -> Line<'static> {
        let line = match self.syntax {
            Syntax::Code => highlight::highlight_code(row),
            Syntax::Diff => highlight::highlight_diff(row),
            Syntax::Plain if row.starts_with("━━") => {
                create_span(row, theme::ACCENT.bold()).into()
            }
            Syntax::Plain => create_span(
                row,
                if row.starts_with("# ") {
                    theme::BOLD
                } else {
                    theme::PLAIN
                },
            )
            .into(),
        };
        match &self.search_pattern {
            Some(pattern) => highlight::highlight_ranges(
                line,
                &pattern
                    .find_iter(row)
                    .map(|found| found.range())
                    .collect::<Vec<_>>(),
            ),
            None => line,
        }
    }
}
