//! The launcher's keys, and when each is available.

use super::{Launcher, Section};
use crate::tui::keys::{Binding, bind_keys};

#[derive(Clone, Copy, PartialEq)]
pub enum LauncherAction {
    Enter,
    Move(isize),
    Section(isize),
    Pick,
    Preset(isize),
    EditParts,
    EditTask,
    AddTrack,
    RemoveTrack,
    TrackModel,
    Scroll(isize),
    Back,
    Learn,
    Help,
    Quit,
}

use LauncherAction as A;

#[rustfmt::skip]
static KEYS: &[Binding<LauncherAction>] = &[
    bind_keys("enter", &[A::Enter], "enter", "", "do what the last line says"),
    bind_keys("backtab tab", &[A::Section(-1), A::Section(1)], "tab", "next", "the next list"),
    bind_keys("space", &[A::Pick], "space", "toggle", "switch on or off"),
    bind_keys("left right", &[A::Preset(-1), A::Preset(1)], "←→", "harness", "another harness"),
    bind_keys("e", &[A::EditParts], "e", "parts", "switch its parts"),
    bind_keys("e", &[A::EditTask], "e", "edit", "edit this task"),
    bind_keys("a", &[A::AddTrack], "a", "add", "add a track"),
    bind_keys("d", &[A::RemoveTrack], "d", "drop", "drop this track"),
    bind_keys("m", &[A::TrackModel], "m", "model", "give it a model of its own"),
    bind_keys("up down k j", &[A::Move(-1), A::Move(1)], "↑↓", "choose", "move in this list"),
    bind_keys("home end", &[A::Move(isize::MIN), A::Move(isize::MAX)], "end", "", "the first, the last"),
    bind_keys("pageup pagedown", &[A::Scroll(-8), A::Scroll(8)], "pgdn", "read on", "scroll the preview"),
    bind_keys("L", &[A::Learn], "L", "lessons", "the lessons"),
    bind_keys("esc", &[A::Back], "esc", "back", "back"),
    bind_keys("?", &[A::Help], "?", "help", "these keys"),
    bind_keys("q", &[A::Quit], "q", "quit", "quit"),
];

impl Launcher {
    pub(super) fn iter_bindings(&self) -> impl Iterator<Item = &'static Binding<LauncherAction>> {
        KEYS.iter().filter(|binding| match binding.actions[0] {
            A::Pick => matches!(self.section, Section::Models | Section::Parts),
            A::Preset(_) | A::EditParts | A::AddTrack | A::RemoveTrack | A::TrackModel => {
                self.section == Section::Tracks
            }
            A::EditTask => {
                self.section == Section::Scenarios
                    && !self.is_custom_task_selected()
                    && self.choices.get_task().is_some()
            }
            A::Scroll(_) => self.section == Section::Scenarios,
            A::Back => self.section != Section::Scenarios,
            A::Learn | A::Quit => self.section != Section::Models,
            A::Enter | A::Move(_) | A::Section(_) | A::Help => true,
        })
    }
}
