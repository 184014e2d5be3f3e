//! What the launcher's keys and mouse events do.

use crossterm::event::{KeyCode, MouseEvent, MouseEventKind};
use strum::IntoEnumIterator;

use super::bindings::LauncherAction;
use super::choices::{MAX_TRACKS, TrackChoice};
use super::task::CustomTask;
use super::{Launcher, LauncherEffect, Section};
use crate::events::Part;
use crate::scenario::Harness;
use crate::text;
use crate::tui::widgets::{self, move_cursor};
use crate::tui::{Input, Screen, keys};
use LauncherAction as A;

impl Launcher {
    fn perform_action(&mut self, action: LauncherAction) -> Option<LauncherEffect> {
        let section = self.section;
        let track_index = self.get_cursor(Section::Tracks);
        match action {
            A::Enter => return self.handle_enter(),
            A::Learn => return Some(LauncherEffect::Learn),
            A::Quit => return Some(LauncherEffect::Quit),
            A::Move(delta) => {
                self.cursors[section as usize] =
                    move_cursor(self.get_cursor(section), delta, self.count_rows(section));
                self.scroll = 0;
                if self.get_cursor(Section::Scenarios) < self.choices.scenarios.len() {
                    self.choices
                        .choose_scenario(self.get_cursor(Section::Scenarios));
                }
            }
            A::Section(delta) => {
                let order = [
                    Section::Scenarios,
                    Section::Models,
                    Section::Tracks,
                    Section::Runs,
                ];
                let index = order
                    .iter()
                    .position(|candidate| *candidate == section)
                    .unwrap_or(2) as isize;
                self.section = order[(index + delta).rem_euclid(4) as usize];
                self.cursors[Section::Scenarios as usize] = self.choices.scenario_index;
            }
            A::Pick if section == Section::Models => {
                let model = self
                    .list_models()
                    .into_iter()
                    .nth(self.get_cursor(section))?;
                self.choices.toggle_model(model);
            }
            A::Pick => {
                let part = Part::iter().nth(self.get_cursor(section))?;
                self.choices.tracks[track_index].toggle_part(part);
            }
            A::Preset(delta) => {
                let names = Harness::list_bundled_names();
                let index = names
                    .iter()
                    .position(|name| *name == self.choices.tracks[track_index].base)
                    .unwrap_or(0) as isize;
                let choice = TrackChoice::new(
                    names[(index + delta).rem_euclid(names.len() as isize) as usize],
                )
                .ok()?;
                self.choices.tracks[track_index] = TrackChoice {
                    model: self.choices.tracks[track_index].model.take(),
                    ..choice
                };
            }
            A::EditParts => self.section = Section::Parts,
            A::EditTask => self.form = self.choices.get_task().map(|task| task.to_form()),
            A::AddTrack if self.choices.tracks.len() < MAX_TRACKS => {
                self.choices.add_track(track_index);
                self.cursors[Section::Tracks as usize] = self.choices.tracks.len() - 1;
            }
            A::RemoveTrack if self.choices.tracks.len() > 1 => {
                self.choices.tracks.remove(track_index);
                self.cursors[Section::Tracks as usize] = track_index.saturating_sub(1);
            }
            A::AddTrack | A::RemoveTrack => {
                self.error_message = Some(format!("A race has from 1 to {MAX_TRACKS} tracks."))
            }
            A::TrackModel if self.choices.models.len() < 2 => {
                self.error_message = Some("Choose two or more models with space first.".to_owned())
            }
            A::TrackModel => self.choices.cycle_model(track_index),
            A::Scroll(delta) => self.scroll = self.scroll.saturating_add_signed(delta),
            A::Back if section == Section::Models && !self.filter.is_empty() => self.filter.clear(),
            A::Back => {
                self.section = if section == Section::Parts {
                    Section::Tracks
                } else {
                    Section::Scenarios
                }
            }
            A::Help => self.is_help_open = true,
        }
        None
    }

    /// The wheel scrolls the hovered list. A click selects a row, and toggles a model or a part.
    fn handle_mouse(&mut self, mouse: MouseEvent) -> Option<LauncherEffect> {
        let position = (mouse.column, mouse.row).into();
        let hovered = self
            .section_areas
            .iter()
            .find(|(area, _)| area.contains(position))
            .copied();
        match mouse.kind {
            MouseEventKind::ScrollDown | MouseEventKind::ScrollUp => {
                let delta = if mouse.kind == MouseEventKind::ScrollUp {
                    -1
                } else {
                    1
                };
                let Some((_, section)) = hovered else {
                    return self.perform_action(A::Scroll(3 * delta));
                };
                self.section = section;
                self.perform_action(A::Move(delta))
            }
            MouseEventKind::Down(_) => {
                let (area, section) = hovered?;
                let is_on_left = area.x == self.section_areas[0].0.x;
                self.section = section;
                // On the left, the models' list only shows what is chosen.
                if section == Section::Models && is_on_left {
                    return None;
                }
                self.cursors[section as usize] = widgets::find_row_at(
                    position,
                    area,
                    self.count_rows(section),
                    self.get_cursor(section),
                )?;
                self.perform_action(if is_on_left { A::Move(0) } else { A::Pick })
            }
            _ => None,
        }
    }

    pub(super) fn handle_enter(&mut self) -> Option<LauncherEffect> {
        match self.section {
            Section::Runs => {
                return self
                    .runs
                    .get(self.get_cursor(Section::Runs))
                    .map(|run| LauncherEffect::Replay(run.directory.clone()));
            }
            Section::Scenarios if self.is_custom_task_selected() => {
                self.form = Some(CustomTask::default().to_form())
            }
            Section::Models => {
                let model = self
                    .list_models()
                    .into_iter()
                    .nth(self.get_cursor(Section::Models))?;
                if !self.choices.models.contains(&model) {
                    self.choices.models.clear();
                    self.choices.toggle_model(model);
                }
                self.section = Section::Tracks;
            }
            _ if self.choices.lacks_model() => match &self.discovered_models {
                None => self.is_start_pending = true,
                Some(models) if models.is_empty() => {
                    self.choices.use_playback_model();
                    self.cursors[Section::Scenarios as usize] = self.choices.scenario_index;
                    self.cursors[Section::Tracks as usize] = 0;
                    return Some(LauncherEffect::Start);
                }
                Some(_) => self.section = Section::Models,
            },
            _ if self.choices.count_tracks() > MAX_TRACKS => {
                self.error_message = Some(format!(
                    "That is more than {MAX_TRACKS} tracks; drop a track or a model."
                ))
            }
            _ => return Some(LauncherEffect::Start),
        }
        None
    }

    pub(super) fn dispatch_input(&mut self, input: Input) -> Option<LauncherEffect> {
        if let Some(form) = &mut self.form {
            match form.handle_input(input)?.map(<[String; 2]>::try_from) {
                None => self.form = None,
                Some(Ok([spec, check])) if !spec.is_empty() && !check.is_empty() => {
                    return Some(LauncherEffect::Task(CustomTask { spec, check }));
                }
                Some(_) => form.reject_field(
                    0,
                    "Fill in both: the command is how the race is scored.".to_owned(),
                ),
            }
            return None;
        }
        let is_typing = self.section == Section::Models;
        if matches!(input, Input::Key(_)) {
            self.error_message = None;
        }
        match input {
            Input::Key(_) if self.is_help_open => self.is_help_open = false,
            Input::Key(key) => match key.code {
                KeyCode::Char(character) if is_typing && !matches!(character, ' ' | '?') => {
                    self.filter.push(character)
                }
                KeyCode::Backspace if is_typing => _ = self.filter.pop(),
                _ => {
                    let action = keys::find_action(self.iter_bindings(), key)?;
                    return self.perform_action(action);
                }
            },
            Input::Paste(pasted) if is_typing => self.filter += &text::to_single_line(&pasted, 200),
            Input::Mouse(mouse) => return self.handle_mouse(mouse),
            Input::Paste(_) => return None,
        }
        self.cursors[Section::Models as usize] = 0;
        None
    }
}
