//! Draws the launcher: four lists on the left, and on the right the detail of whichever has the
//! focus.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::choices::find_bundled_playback_model;
use super::{Launcher, Section};
use crate::events::{Rates, ReplySource};
use crate::model::AGENT_PROVIDER;
use crate::report::SpendingLimit;
use crate::text;
use crate::tui::widgets::{self, create_span};
use crate::tui::{Screen, keys, theme};

impl Launcher {
    pub(super) fn draw_frame(&mut self, frame: &mut Frame) {
        let width = frame.area().width;
        let does_enter_start = !matches!(self.section, Section::Models | Section::Runs)
            && !self.is_custom_task_selected();
        let mut error_message = self.error_message.clone();
        if error_message.is_none() && does_enter_start {
            let mut models = self.choices.iter_models_in_use();
            error_message = models.find_map(|model| (self.pricing_lookup)(model).err());
        }
        let summary = match error_message {
            Some(message) => {
                widgets::render_paragraph(&format!("✗ {message}"), theme::FAILURE, width - 4)
            }
            None => widgets::wrap_line(self.render_enter_hint(), usize::from(width) - 4),
        };
        let [header, body, action, footer] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(summary.len().clamp(1, 8) as u16 + 2),
            Constraint::Length(1),
        ])
        .areas(frame.area());
        let title = vec![
            create_span(" twintrack", theme::ACCENT.bold()),
            create_span(" · the same model, with and without a harness", theme::DIM),
        ];
        frame.render_widget(Line::from(title), header);
        let [lists, detail] = Layout::horizontal([
            Constraint::Length((width / 3).clamp(28, 52)),
            Constraint::Fill(1),
        ])
        .areas(body);
        self.draw_lists(frame, lists);
        match self.section {
            Section::Scenarios => self.draw_scenario(frame, detail),
            Section::Models => self.draw_models(frame, detail),
            Section::Tracks | Section::Parts => self.draw_parts(frame, detail),
            Section::Runs => self.draw_run(frame, detail),
        }
        let inner = widgets::draw_panel(frame, action, widgets::create_panel("", theme::DIM));
        widgets::draw_lines(frame, inner, summary);
        keys::draw_footer(
            frame,
            footer,
            self.iter_bindings()
                .map(|binding| (binding.label, binding.hint)),
        );
        if let Some(form) = &mut self.form {
            form.draw_screen(frame);
        } else if self.is_help_open {
            keys::draw_help(
                frame,
                self.iter_bindings(),
                "A `track` is a model in a harness. `raw` has none: one prompt, one reply.",
            );
        }
    }

    fn render_enter_hint(&self) -> Line<'static> {
        let choices = &self.choices;
        let hint = match (self.section, &self.discovered_models) {
            (Section::Runs, _) if self.runs.is_empty() => {
                return create_span("No runs are saved in this directory yet.", theme::DIM).into();
            }
            (Section::Runs, _) => "replays this run".to_owned(),
            (Section::Models, _) if self.list_models().is_empty() => {
                return create_span(
                    "No model matches. Type PROVIDER/MODEL in full to use one that is not listed.",
                    theme::DIM,
                )
                .into();
            }
            (Section::Models, _) => "takes this model; space adds several".to_owned(),
            _ if self.is_custom_task_selected() => "lets you type a task and its check".to_owned(),
            (_, None) if choices.lacks_model() => {
                return create_span("Looking for models…", theme::DIM).into();
            }
            (_, Some(models)) if choices.lacks_model() && models.is_empty() => {
                let (argument, scenario) = &choices.scenarios[choices.find_playback_scenario()];
                let kind = find_bundled_playback_model(argument).unwrap_or_default();
                format!(
                    "runs the {} race on {}: no model was found",
                    kind.split('/').next().unwrap_or_default(),
                    scenario.manifest.title
                )
            }
            _ if choices.lacks_model() => "goes on to choose a model".to_owned(),
            _ => format!(
                "races {} on {}; {}",
                text::format_count(choices.count_tracks(), "track"),
                choices.get_selected_scenario().1.manifest.title,
                self.format_spending_cap()
            ),
        };
        Line::from(vec![
            create_span(" Enter ", theme::SUCCESS.bold().reversed()),
            create_span(
                format!(" {}", text::to_single_line(&hint, 200)),
                theme::BOLD,
            ),
        ])
    }

    fn format_spending_cap(&self) -> String {
        let has_judge = self.choices.get_selected_scenario().1.has_judge();
        let judge = if has_judge {
            self.choices.judge.as_ref()
        } else {
            None
        };
        let paid_models = self
            .choices
            .iter_models_in_use()
            .chain(judge)
            .filter_map(|model| match (self.pricing_lookup)(model) {
                Ok((ReplySource::Live, rates)) if rates != Some(Rates::default()) => {
                    Some((model, rates))
                }
                _ => None,
            });
        let paid_models: Vec<_> = paid_models.collect();
        if paid_models.is_empty() {
            return "nothing is spent".to_owned();
        }
        let is_agent = |model: &str| model.split('/').next() == Some(AGENT_PROVIDER);
        let limit = SpendingLimit {
            limit_usd: self.choices.compute_spending_cap(),
            has_unpriced_model: paid_models
                .iter()
                .any(|(model, rates)| rates.is_none() && !is_agent(model)),
            has_agent: paid_models.iter().any(|(model, _)| is_agent(model)),
        };
        limit.to_string()
    }

    fn draw_lists(&mut self, frame: &mut Frame, area: Rect) {
        let choices = &self.choices;
        let fit_rows = |count: usize, max_row_count: u16| {
            Constraint::Length((count as u16).clamp(1, max_row_count) + 2)
        };
        let max_row_count = (area.height / 5).max(1);
        let run_rows = if self.section == Section::Runs {
            max_row_count * 2
        } else {
            max_row_count / 2
        };
        let [scenarios, models, tracks, runs] = Layout::vertical([
            Constraint::Fill(1),
            fit_rows(choices.models.len(), max_row_count),
            fit_rows(choices.tracks.len(), max_row_count + 1),
            fit_rows(self.runs.len(), run_rows.max(1)),
        ])
        .areas(area);
        let mut section_areas = Vec::new();
        let mut draw_section =
            |area,
             section: Section,
             title: &str,
             count: usize,
             row: &dyn Fn(usize) -> Line<'static>| {
                let is_active = self.section == section;
                let inner = widgets::draw_panel(
                    frame,
                    area,
                    widgets::create_panel(
                        title,
                        if is_active { theme::ACCENT } else { theme::DIM },
                    ),
                );
                section_areas.push((inner, section));
                let has_cursor =
                    section != Section::Models && (is_active || section != Section::Runs);
                widgets::draw_list(
                    frame,
                    inner,
                    count.max(1),
                    if has_cursor {
                        self.get_cursor(section)
                    } else {
                        usize::MAX
                    },
                    is_active && count > 0,
                    row,
                );
            };
        draw_section(
            scenarios,
            Section::Scenarios,
            "Scenario",
            choices.scenarios.len() + 1,
            &|row| match choices.scenarios.get(row) {
                Some((_, scenario)) => format!(
                    "{} {}",
                    if row == choices.scenario_index {
                        "●"
                    } else {
                        " "
                    },
                    text::to_single_line(&scenario.manifest.title, 60)
                )
                .into(),
                None => create_span("+ Your own task…", theme::ACCENT).into(),
            },
        );
        draw_section(
            models,
            Section::Models,
            "Models",
            choices.models.len(),
            &|row| match choices.models.get(row) {
                Some(model) => format!("● {}", text::to_single_line(model, 80)).into(),
                None => create_span(
                    self.discovered_models
                        .as_ref()
                        .map_or("looking…".to_owned(), |models| {
                            format!("none chosen, {} found", models.len())
                        }),
                    theme::DIM,
                )
                .into(),
            },
        );
        draw_section(
            tracks,
            Section::Tracks,
            "Tracks",
            choices.tracks.len(),
            &|row| {
                let track = &choices.tracks[row];
                let model = track
                    .model
                    .as_ref()
                    .map(|model| format!(" · {}", model.rsplit('/').next().unwrap_or(model)));
                Line::from(vec![
                    create_span(
                        format!(
                            "{} {}",
                            row + 1,
                            text::to_single_line(&track.format_name(), 80)
                        ),
                        theme::get_track_style(row),
                    ),
                    create_span(model.unwrap_or_default(), theme::DIM),
                ])
            },
        );
        draw_section(
            runs,
            Section::Runs,
            "Past runs",
            self.runs.len(),
            &|row| match self.runs.get(row) {
                Some(run) => run.render_label(),
                None => create_span("none yet", theme::DIM).into(),
            },
        );
        self.section_areas = section_areas;
    }
}
