//! What the race screen's keys and mouse events do.

use crossterm::event::{KeyEvent, MouseEvent, MouseEventKind};

use super::bindings::{KEYS, RaceAction};
use super::inspector::Inspector;
use super::pages::Tab;
use super::trials::TrialGrid;
use super::{EventSource, InputMode, RaceEffect, RaceScreen, STARTING_APPS, View};
use crate::events::{Answer, EngineCommand};
use crate::tui::{Input, Screen, keys};
use RaceAction as A;

impl RaceScreen {
    pub(super) fn dispatch_input(&mut self, input: Input) -> Option<RaceEffect> {
        if let Some((_, form)) = &mut self.form {
            let Some(values) = form.handle_input(input)? else {
                self.form = None;
                return None;
            };
            return self.submit_form(&values);
        }
        match input {
            Input::Key(_) if self.is_help_open => self.is_help_open = false,
            Input::Key(key) => {
                self.toast = None;
                if let Some(action) = keys::find_action(self.iter_bindings(), key) {
                    return self.perform_action(action);
                }
                self.toast = self.explain_unavailable_key(key).map(str::to_owned);
            }
            Input::Mouse(mouse) => self.handle_mouse(mouse),
            Input::Paste(_) => {}
        }
        None
    }

    fn explain_unavailable_key(&self, key: KeyEvent) -> Option<&'static str> {
        let is_live = self.event_source.is_live();
        match keys::find_action(KEYS, key)? {
            A::Hint if is_live && self.captions.is_none() => {
                Some("This track will not call its model again; tab to one that will.")
            }
            A::Hint | A::TryApps | A::Fork | A::Ratchet if !is_live => {
                Some("A replay runs nothing; `l` goes to the launcher for a new race.")
            }
            _ => None,
        }
    }

    fn perform_action(&mut self, action: RaceAction) -> Option<RaceEffect> {
        let focused_index = self.focused_index;
        let race_indices = self.list_race_tracks();
        let command = |command| Some(RaceEffect::Command(command));
        match action {
            A::Approve => return command(EngineCommand::Answer(focused_index, Answer::Approve)),
            A::Refuse => return command(EngineCommand::Answer(focused_index, Answer::Refuse)),
            A::StopTrack if self.get_focused_track()?.question.is_some() => {
                return command(EngineCommand::Answer(focused_index, Answer::Stop));
            }
            A::StopTrack => return command(EngineCommand::StopTrack(focused_index)),
            A::Step => return command(EngineCommand::Step),
            A::Leave => return Some(RaceEffect::Leave),
            A::Restart => return Some(RaceEffect::Restart),
            A::OpenReport => return Some(RaceEffect::OpenReport),
            A::TryApps => {
                self.toast = Some(STARTING_APPS.to_owned());
                return Some(RaceEffect::TryApps(race_indices));
            }
            A::FallBack => {
                return Some(RaceEffect::FallBack(
                    self.get_focused_track()?.info.scenario.clone(),
                ));
            }
            A::Ratchet => {
                return Some(RaceEffect::Ratchet {
                    track: focused_index,
                    check: self.find_failed_check()?,
                });
            }
            A::Copy => {
                return Some(RaceEffect::Copy(
                    self.inspector.as_ref()?.get_text().to_owned(),
                ));
            }
            A::Quit => return Some(RaceEffect::Quit),
            A::Pause(pause) => match &mut self.event_source {
                EventSource::Live { .. } => return command(EngineCommand::Pause(pause)),
                EventSource::Replay(player) if player.is_finished() => {
                    player.is_paused = false;
                    self.seek_to(0);
                }
                EventSource::Replay(player) => player.toggle_pause(),
            },
            A::Seek(delta) => self.seek_to(self.elapsed_ms.saturating_add_signed(delta)),
            A::SeekIteration(is_forward) => {
                if let EventSource::Replay(player) = &self.event_source {
                    self.seek_to(player.find_iteration_boundary(is_forward));
                }
            }
            A::Faster(is_faster) => {
                if let EventSource::Replay(player) = &mut self.event_source {
                    player.change_speed(is_faster);
                }
            }
            A::Focus(delta) => {
                let position = race_indices
                    .iter()
                    .position(|index| *index == focused_index)?
                    as isize;
                self.focused_index = race_indices
                    [(position + delta).rem_euclid(race_indices.len() as isize) as usize];
            }
            A::FocusOn(position) => self.focused_index = *race_indices.get(position)?,
            A::Cell(delta) => self.move_in_grid(0, delta),
            A::OpenCell => self.view = View::Panes,
            A::Scroll(delta) => self.scroll_track(focused_index, delta),
            A::Item(delta) => self.inspector.as_mut()?.move_selection(delta),
            A::NextTab(delta) => {
                self.inspector = Some(Inspector::new(self.inspector.as_ref()?.tab.cycle_by(delta)))
            }
            A::Find(direction) => self.find_match(direction, 1),
            A::Inspect(tab) => {
                let track = self.get_focused_track()?;
                let mut inspector = Inspector::new(tab);
                if tab == Tab::Checks
                    && let Some(failed_check) = track.list_failing_checks().first()
                {
                    let mut results = track.get_latest_results();
                    inspector.cursor = results
                        .position(|(check, _)| check == *failed_check)
                        .unwrap_or(0);
                }
                self.inspector = Some(inspector);
            }
            A::Search => self.open_form(InputMode::Search),
            A::Hint => self.open_form(InputMode::Hint),
            A::Fork => self.open_form(InputMode::Fork),
            A::Zoom => match &mut self.inspector {
                Some(inspector) => inspector.is_zoomed ^= true,
                None => self.toggle_view(View::Zoom),
            },
            A::Present if self.view == View::Trials => self.view = View::Totals,
            A::Present | A::Back if self.view == View::Totals && self.inspector.is_none() => {
                self.view = View::Trials
            }
            A::Present => self.toggle_view(View::Presenter),
            A::Back if self.inspector.is_some() => self.inspector = None,
            A::Back => {
                self.view = if self.view == View::Panes {
                    self.get_default_view()
                } else {
                    View::Panes
                }
            }
            A::Help => self.is_help_open = true,
        }
        None
    }

    fn toggle_view(&mut self, view: View) {
        self.view = if self.view == view { View::Panes } else { view };
    }

    fn scroll_track(&mut self, track: usize, delta: isize) {
        match &mut self.inspector {
            Some(inspector) => inspector.scroll_by(delta),
            None if self.view == View::Trials => self.move_in_grid(delta, 0),
            None => self.transcripts.entry(track).or_default().scroll_by(delta),
        }
    }

    fn move_in_grid(&mut self, row_delta: isize, column_delta: isize) {
        self.focused_index = TrialGrid::from_run(&self.run)
            .find_neighbour(self.focused_index, row_delta, column_delta)
            .unwrap_or(self.focused_index);
    }

    pub(super) fn find_match(&mut self, direction: isize, min_distance: usize) {
        if self.inspector.as_mut().is_some_and(|inspector| {
            inspector.is_searching() && !inspector.find_next_match(direction, min_distance)
        }) {
            self.toast = Some("No match in this text.".to_owned());
        }
    }

    /// The check under the inspector's cursor, or else the focused track's first failure.
    pub(super) fn find_failed_check(&self) -> Option<String> {
        let mut failed = self.get_focused_track()?.list_failing_checks();
        // A rule derived from a held-out check invalidates that check, so it is never the default.
        failed.sort_by_key(|check| check.holdout);
        let inspected_id = self.inspector.as_ref().and_then(Inspector::get_check);
        failed
            .iter()
            .find(|check| Some(check.id.as_str()) == inspected_id)
            .or(failed.first())
            .map(|check| check.id.clone())
    }

    fn handle_mouse(&mut self, mouse: MouseEvent) {
        let position = (mouse.column, mouse.row).into();
        let hovered_index = self
            .track_areas
            .iter()
            .find(|(area, _)| area.contains(position))
            .map_or(self.focused_index, |(_, index)| *index);
        match (mouse.kind, &mut self.inspector) {
            (MouseEventKind::ScrollUp, _) => self.scroll_track(hovered_index, -3),
            (MouseEventKind::ScrollDown, _) => self.scroll_track(hovered_index, 3),
            (MouseEventKind::Down(_) | MouseEventKind::Drag(_), _)
                if self.seek_bar_area.contains(position) =>
            {
                let EventSource::Replay(player) = &self.event_source else {
                    return;
                };
                let fraction = f64::from(position.x - self.seek_bar_area.x)
                    / f64::from(self.seek_bar_area.width - 1);
                self.seek_to((player.get_duration_ms() as f64 * fraction) as u64);
            }
            (MouseEventKind::Down(_), Some(inspector)) => inspector.handle_click(position),
            (MouseEventKind::Down(_), None) => self.focused_index = hovered_index,
            _ => {}
        }
    }
}
