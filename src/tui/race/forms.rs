//! The race screen's forms: a hint, a fork and a search.

use super::{InputMode, RaceEffect, RaceScreen, View};
use crate::events::{Answer, EngineCommand, Fork, Track};
use crate::tui::Form;

impl RaceScreen {
    pub(super) fn open_form(&mut self, mode: InputMode) {
        let Some(track) = self.get_focused_track() else {
            return;
        };
        let name = &track.info.name;
        let form = match mode {
            InputMode::Search => Form::new("Search", &[("Text to find", "")]),
            InputMode::Hint => {
                let label = if track.question.is_some() {
                    "Your answer"
                } else {
                    "The model reads this if it is called again"
                };
                Form::new(format!("To {name}"), &[(label, "")])
            }
            InputMode::Fork => {
                let iteration = get_last_iteration(track).to_string();
                let fields = [
                    ("From the end of iteration (0 is the starter)", &*iteration),
                    ("Model", &track.info.model),
                    ("An extra rule (optional)", ""),
                ];
                Form::new(format!("Fork {name}"), &fields)
            }
        };
        self.form = Some((mode, form));
    }

    /// `values` holds one value for each field that `open_form` created.
    pub(super) fn submit_form(&mut self, values: &[String]) -> Option<RaceEffect> {
        let (mode, mut form) = self.form.take()?;
        let track = self.get_focused_track()?;
        let command = match (mode, values) {
            (InputMode::Search, [query]) => {
                self.inspector.as_mut()?.set_search(query);
                self.find_match(1, 0);
                return None;
            }
            (InputMode::Hint, [hint]) if !hint.is_empty() => {
                if track.question.is_some() {
                    EngineCommand::Answer(self.focused_index, Answer::Hint(hint.clone()))
                } else {
                    EngineCommand::Hint(self.focused_index, hint.clone())
                }
            }
            (InputMode::Fork, [iteration, model, rule]) => {
                let last_iteration = get_last_iteration(track);
                let Some(iteration) = iteration
                    .parse()
                    .ok()
                    .filter(|iteration| *iteration <= last_iteration)
                else {
                    form.reject_field(
                        0,
                        format!("The iteration is a number from 0 to {last_iteration}."),
                    );
                    self.form = Some((mode, form));
                    return None;
                };
                let has_new_model = !model.is_empty() && *model != track.info.model;
                self.view = View::Panes;
                self.inspector = None;
                EngineCommand::Fork(Fork {
                    track: self.focused_index,
                    iteration,
                    model: has_new_model.then(|| model.clone()),
                    rule: (!rule.is_empty()).then(|| rule.clone()),
                })
            }
            _ => return None,
        };
        Some(RaceEffect::Command(command))
    }
}

fn get_last_iteration(track: &Track) -> u32 {
    track
        .checkpoints
        .last()
        .map_or(0, |checkpoint| checkpoint.iteration)
}
