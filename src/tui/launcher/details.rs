//! The launcher's right panel: the details of the focused list.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use strum::IntoEnumIterator;

use super::saved_run::SavedRun;
use super::{Launcher, Section};
use crate::events::{Part, Rates, ReplySource};
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span, format_column};

const NO_MODELS_MESSAGE: &str = "No model was found. Set a key such as OPENAI_API_KEY, or start Ollama; `twintrack doctor` says more.";

impl Launcher {
    fn format_price(&self, model: &str) -> String {
        match (self.pricing_lookup)(model) {
            Err(_) => "not ready".to_owned(),
            Ok((ReplySource::Live, _))
                if self
                    .discovered_models
                    .as_ref()
                    .is_some_and(|names| !names.iter().any(|name| name == model)) =>
            {
                "not listed".to_owned()
            }
            Ok((ReplySource::Live, None)) => "no known price".to_owned(),
            Ok((ReplySource::Live, Some(rates))) if rates != Rates::default() => {
                format!("${:.2} in, ${:.2} out", rates.input, rates.output)
            }
            Ok(_) => "free".to_owned(),
        }
    }

    pub(super) fn draw_scenario(&mut self, frame: &mut Frame, area: Rect) {
        let scenario = &self.choices.get_selected_scenario().1;
        let inner = widgets::draw_panel(
            frame,
            area,
            widgets::create_panel(
                if self.is_custom_task_selected() {
                    "Your own task"
                } else {
                    &scenario.manifest.title
                },
                theme::DIM,
            ),
        );
        if self.is_custom_task_selected() {
            let instructions = "Type a task, and a shell command that exits 0 when it is done.\n\nFor starting files and tests, or a task from a repository, use `twintrack new`.";
            return widgets::draw_lines(
                frame,
                inner,
                widgets::render_markdown(instructions, inner.width),
            );
        }
        let mut lines =
            widgets::render_paragraph(&scenario.manifest.description, theme::BOLD, inner.width);
        if !lines.is_empty() {
            lines.push(Line::default());
        }
        lines.extend(widgets::render_markdown(&scenario.spec, inner.width));
        lines.extend([Line::default(), create_span("Rubric", theme::BOLD).into()]);
        let checks: Vec<_> = scenario
            .rubric
            .iter()
            .map(|check| check.to_info())
            .collect();
        let id_width = checks
            .iter()
            .map(|check| check.id.len())
            .max()
            .unwrap_or(0)
            .min(12);
        let title_width = checks
            .iter()
            .map(|check| check.title.len())
            .max()
            .unwrap_or(0)
            .min(usize::from(inner.width) / 2);
        for check in checks {
            let attributes = format!(
                "  {}, {}{}",
                check.scope,
                check.kind,
                if check.holdout { ", held out" } else { "" }
            );
            let name = format!(
                "{} {}",
                format_column(&check.id, id_width),
                format_column(&check.title, title_width)
            );
            lines.push(Line::from(vec![
                name.into(),
                create_span(attributes, theme::DIM),
            ]));
        }
        self.scroll = self
            .scroll
            .min(lines.len().saturating_sub(inner.height.into()));
        widgets::draw_lines(frame, inner, lines.into_iter().skip(self.scroll));
    }

    pub(super) fn draw_models(&mut self, frame: &mut Frame, area: Rect) {
        let unit = Line::from(create_span(" prices are for a million tokens ", theme::DIM))
            .right_aligned();
        let inner = widgets::draw_panel(
            frame,
            area,
            widgets::create_panel("Choose models", theme::ACCENT).title_bottom(unit),
        );
        let models = self.list_models();
        let hint = match models
            .get(self.get_cursor(Section::Models))
            .and_then(|model| (self.pricing_lookup)(model).err())
        {
            Some(message) => {
                widgets::render_paragraph(&format!("✗ {message}"), theme::FAILURE, inner.width)
            }
            None if self.discovered_models.as_ref().is_some_and(Vec::is_empty) => {
                widgets::render_markdown(NO_MODELS_MESSAGE, inner.width)
            }
            None => Vec::new(),
        };
        let [filter, list, note] = Layout::vertical([
            Constraint::Length(2),
            Constraint::Fill(1),
            Constraint::Length(hint.len() as u16),
        ])
        .areas(inner);
        let filter_span = if self.filter.is_empty() {
            create_span("type to filter, or any PROVIDER/MODEL", theme::DIM)
        } else {
            create_span(&self.filter, theme::BOLD)
        };
        frame.render_widget(
            Line::from(vec![create_span("› ", theme::ACCENT), filter_span]),
            filter,
        );
        frame.set_cursor_position((
            filter.x + 2 + (Line::raw(&self.filter).width() as u16).min(filter.width),
            filter.y,
        ));
        widgets::draw_list(
            frame,
            list,
            models.len(),
            self.get_cursor(Section::Models),
            true,
            |row| {
                let model = &models[row];
                let price = self.format_price(model);
                let mark = if self.choices.models.contains(model) {
                    "●"
                } else {
                    "○"
                };
                let width = usize::from(list.width)
                    .min(80)
                    .saturating_sub(price.len() + 3);
                vec![
                    format!(
                        "{mark} {} ",
                        format_column(&text::truncate_middle(model, width), width)
                    )
                    .into(),
                    create_span(price, theme::DIM),
                ]
                .into()
            },
        );
        self.section_areas.push((list, Section::Models));
        widgets::draw_lines(frame, note, hint);
    }

    pub(super) fn draw_parts(&mut self, frame: &mut Frame, area: Rect) {
        let track = &self.choices.tracks[self.get_cursor(Section::Tracks)];
        let is_active = self.section == Section::Parts;
        let inner = widgets::draw_panel(
            frame,
            area,
            widgets::create_panel(
                &track.format_name(),
                if is_active { theme::ACCENT } else { theme::DIM },
            ),
        );
        let parts: Vec<_> = Part::iter().collect();
        let description = if is_active {
            parts[self.get_cursor(Section::Parts)].get_description()
        } else {
            &track.harness.description
        };
        let [top, list] =
            Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]).areas(inner);
        widgets::draw_lines(
            frame,
            top,
            widgets::render_paragraph(description, theme::BOLD, top.width),
        );
        widgets::draw_list(
            frame,
            list,
            parts.len(),
            self.get_cursor(Section::Parts),
            is_active,
            |row| {
                let (mark, style) = if track.has_part(parts[row]) {
                    ("●", theme::SUCCESS)
                } else {
                    ("○", theme::DIM)
                };
                Line::from(vec![
                    create_span(
                        format!("{mark} {}", format_column(&parts[row].to_string(), 16)),
                        style,
                    ),
                    create_span(parts[row].get_description(), theme::DIM),
                ])
            },
        );
        self.section_areas.push((list, Section::Parts));
    }

    pub(super) fn draw_run(&self, frame: &mut Frame, area: Rect) {
        let run = self.runs.get(self.get_cursor(Section::Runs));
        let inner = widgets::draw_panel(
            frame,
            area,
            widgets::create_panel(
                &run.map(SavedRun::format_title).unwrap_or_default(),
                theme::DIM,
            ),
        );
        widgets::draw_lines(
            frame,
            inner,
            run.into_iter()
                .flat_map(|run| run.render_preview(inner.width)),
        );
    }
}
