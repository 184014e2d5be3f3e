//! The race screen's keys, and when each is available.

use super::inspector::Inspector;
use super::pages::Tab;
use super::{EventSource, RaceScreen, View};
use crate::events::Track;
use crate::tui::keys::{Binding, bind_keys};

#[derive(Clone, Copy, PartialEq)]
pub enum RaceAction {
    Approve,
    Refuse,
    Leave,
    Restart,
    OpenReport,
    TryApps,
    Focus(isize),
    FocusOn(usize),
    Cell(isize),
    OpenCell,
    Item(isize),
    NextTab(isize),
    Scroll(isize),
    Inspect(Tab),
    Search,
    Find(isize),
    Copy,
    Pause(bool),
    Step,
    Seek(i64),
    SeekIteration(bool),
    Faster(bool),
    Zoom,
    Present,
    Hint,
    StopTrack,
    Fork,
    Ratchet,
    FallBack,
    Back,
    Help,
    Quit,
}

use RaceAction as A;

const PAGE_ROWS: isize = 10;
const SCROLL_TO_END: isize = isize::MAX / 2;

/// The first binding that is available wins, and the footer shows them in this order.
#[rustfmt::skip]
pub static KEYS: &[Binding<RaceAction>] = &[
    bind_keys("y", &[A::Approve], "y", "", "approve, or let it go on"),
    bind_keys("n", &[A::Refuse], "n", "", "refuse"),
    bind_keys("a", &[A::Restart], "a", "again", "race again"),
    bind_keys("l", &[A::Leave], "l", "launcher", "change the model or harness"),
    bind_keys("w", &[A::OpenReport], "w", "report", "open the report"),
    bind_keys("o", &[A::TryApps], "o", "try apps", "start and open the apps"),
    bind_keys("space", &[A::Pause(false)], "space", "play", "play, or go on"),
    bind_keys(".", &[A::Step], ".", "step", "one phase, while paused"),
    bind_keys("left right", &[A::NextTab(-1), A::NextTab(1)], "←→", "page", "the next page"),
    bind_keys("up down k j", &[A::Item(-1), A::Item(1)], "↑↓", "item", "the next item"),
    bind_keys("left right", &[A::Cell(-1), A::Cell(1)], "←→", "trial", "the next trial"),
    bind_keys("enter", &[A::OpenCell], "enter", "open", "open this trial"),
    bind_keys("space", &[A::Pause(true)], "space", "pause", "pause"),
    bind_keys("left right", &[A::Seek(-5000), A::Seek(5000)], "←→", "scrub", "back or on five seconds"),
    bind_keys("[ ]", &[A::SeekIteration(false), A::SeekIteration(true)], "[ ]", "iteration", "back or on an iteration"),
    bind_keys("- + _ =", &[A::Faster(false), A::Faster(true)], "- +", "speed", "slower, faster"),
    bind_keys("backtab tab", &[A::Focus(-1), A::Focus(1)], "tab", "track", "the next track"),
    bind_keys("1 2 3 4 5 6 7 8", &[A::FocusOn(0), A::FocusOn(1), A::FocusOn(2), A::FocusOn(3), A::FocusOn(4), A::FocusOn(5), A::FocusOn(6), A::FocusOn(7)], "1-8", "", "that track"),
    bind_keys("up down k j", &[A::Scroll(-1), A::Scroll(1)], "↑↓", "", "scroll"),
    bind_keys("pageup pagedown ctrl-u ctrl-d", &[A::Scroll(-PAGE_ROWS), A::Scroll(PAGE_ROWS)], "pgdn", "", "scroll a page"),
    bind_keys("home end g G", &[A::Scroll(-SCROLL_TO_END), A::Scroll(SCROLL_TO_END)], "g G", "", "the start, the end"),
    bind_keys("/", &[A::Search], "/", "search", "search this text"),
    bind_keys("N n", &[A::Find(-1), A::Find(1)], "n N", "match", "the next, previous match"),
    bind_keys("y", &[A::Copy], "y", "copy", "copy this text"),
    bind_keys("enter c", &[A::Inspect(Tab::Checks)], "enter", "inspect", "inspect the checks"),
    bind_keys("h", &[A::Hint], "h", "hint", "give a hint or an answer"),
    bind_keys("b", &[A::Present], "b", "big", "big figures, for the room"),
    bind_keys("d", &[A::Inspect(Tab::Files)], "d", "diff", "files and diffs"),
    bind_keys("m", &[A::Inspect(Tab::Memory)], "m", "memory", "the living memory"),
    bind_keys("p", &[A::Inspect(Tab::Prompt)], "p", "prompt", "the exact prompt"),
    bind_keys("t", &[A::Inspect(Tab::Tools)], "t", "", "tool calls in full"),
    bind_keys("s", &[A::Inspect(Tab::Charts)], "s", "", "score by cost and time"),
    bind_keys("z", &[A::Zoom], "z", "zoom", "zoom in or out"),
    bind_keys("f", &[A::Fork], "f", "fork", "fork this track"),
    bind_keys("r", &[A::Ratchet], "r", "ratchet", "make a failure a rule"),
    bind_keys("x", &[A::StopTrack], "x", "stop", "stop this track"),
    bind_keys("R", &[A::FallBack], "R", "", "switch to the last saved run"),
    bind_keys("esc", &[A::Back], "esc", "back", "back"),
    bind_keys("?", &[A::Help], "?", "help", "these keys"),
    bind_keys("q", &[A::Quit], "q", "quit", "stop, save and quit"),
];

/// Replaces the other Enter bindings once a lesson's race has finished.
static CONTINUE_BINDING: Binding<RaceAction> = bind_keys(
    "enter l",
    &[A::Leave],
    "enter",
    "go on",
    "go on with the lesson",
);

impl RaceScreen {
    pub(super) fn iter_bindings(&self) -> impl Iterator<Item = &'static Binding<RaceAction>> {
        let can_continue =
            self.captions.is_some() && self.run.is_finished && self.inspector.is_none();
        let continue_binding = can_continue.then_some(&CONTINUE_BINDING);
        let table = KEYS
            .iter()
            .filter(move |binding| !can_continue || binding.label != "enter");
        continue_binding
            .into_iter()
            .chain(table.filter(|binding| self.is_action_available(binding.actions[0])))
    }

    fn is_action_available(&self, action: RaceAction) -> bool {
        let is_live = self.event_source.is_live();
        let is_inspecting = self.inspector.is_some();
        let is_lesson = self.captions.is_some();
        let is_running = is_live && !self.run.is_finished;
        let is_on_grid = self.view == View::Trials && !is_inspecting;
        let is_live_track = |predicate: fn(&Track) -> bool| {
            is_live && self.get_focused_track().is_some_and(predicate)
        };
        match action {
            A::Approve | A::Refuse => {
                !is_inspecting && is_live_track(|track| track.question.is_some())
            }
            A::Restart => is_live && self.run.is_finished && !is_lesson && !is_inspecting,
            A::Leave => !is_running && !is_lesson && !is_inspecting,
            A::OpenReport => {
                self.report_path.is_some() && self.run.is_finished && !is_inspecting && !is_lesson
            }
            A::TryApps => {
                is_live_track(|track| !track.checkpoints.is_empty())
                    && self
                        .get_focused_track()
                        .and_then(|track| self.run.find_scenario(&track.info.scenario))
                        .is_some_and(|scenario| scenario.has_app)
            }
            A::NextTab(_) | A::Item(_) | A::Search | A::Copy => is_inspecting,
            A::Find(_) => self.inspector.as_ref().is_some_and(Inspector::is_searching),
            A::Cell(_) | A::OpenCell => is_on_grid,
            A::Seek(_) => !is_live && !is_inspecting && !is_on_grid,
            A::SeekIteration(_) | A::Faster(_) => !is_live && !is_inspecting,
            A::Pause(should_pause) => match &self.event_source {
                EventSource::Live { .. } => is_running && should_pause != self.run.is_paused,
                EventSource::Replay(player) => {
                    should_pause != (player.is_paused || player.is_finished())
                }
            },
            A::Step => is_running && self.run.is_paused,
            A::Inspect(Tab::Checks) => !is_on_grid && !is_inspecting,
            // A lesson's script has no answer to a hint that it did not ask for.
            A::Hint if is_lesson => is_live_track(|track| track.question.is_some()),
            A::Hint => is_live_track(Track::can_receive_hints),
            A::StopTrack => {
                is_live_track(|track| track.started_at.is_some() && track.stop.is_none())
            }
            A::Fork => !is_lesson && is_live_track(|track| track.started_at.is_some()),
            A::Ratchet => {
                is_live && !is_lesson && self.run.is_finished && self.find_failed_check().is_some()
            }
            A::FallBack => is_live && !is_lesson,
            A::Back => is_inspecting || self.view != self.get_default_view(),
            A::Present => !is_inspecting,
            A::Focus(_)
            | A::FocusOn(_)
            | A::Scroll(_)
            | A::Inspect(_)
            | A::Zoom
            | A::Help
            | A::Quit => true,
        }
    }
}
