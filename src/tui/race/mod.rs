//! The race screen, live or replayed: its state, and the effects that it requests.

mod acceptance_rates;
mod actions;
mod bars;
mod bindings;
mod charts;
mod check_list;
mod event_source;
mod forms;
mod frame;
mod inspector;
mod leaderboard;
pub mod metric;
mod metric_chart;
mod pages;
mod pane;
mod presenter;
mod prompt_table;
mod step_lines;
mod track_status;
mod transcript;
mod trials;

use std::collections::HashMap;
use std::path::PathBuf;

use ratatui::Frame;
use ratatui::layout::Rect;

pub use event_source::{EventSource, ReplayPlayer};

use super::form::Form;
use super::{Input, Screen};
use crate::events::{EngineCommand, Event, EventRecord, Run, Track};
use crate::report::{Conclusion, Summary};
use inspector::Inspector;
use transcript::Transcript;

const STARTING_APPS: &str = "Starting the applications…";

/// An operation that the race screen asks its caller to perform.
#[derive(Debug, PartialEq)]
pub enum RaceEffect {
    Command(EngineCommand),
    /// The run has finished: write its reports.
    Finished,
    Copy(String),
    /// Start these tracks' applications.
    TryApps(Vec<usize>),
    /// Turn this failed check into a rule.
    Ratchet {
        track: usize,
        check: String,
    },
    OpenReport,
    /// Switch to the last saved run of this scenario.
    FallBack(String),
    Restart,
    /// Open the launcher, or continue the lesson.
    Leave,
    Quit,
}

#[derive(Clone, Copy, PartialEq)]
enum View {
    Panes,
    Zoom,
    Presenter,
    Trials,
    /// The presenter's view of all the trials.
    Totals,
}

impl View {
    fn is_multi_race(self) -> bool {
        matches!(self, Self::Trials | Self::Totals)
    }
}

#[derive(Clone, Copy)]
enum InputMode {
    Hint,
    Fork,
    Search,
}

/// A lesson's commentary on the run so far.
pub type Captions = Box<dyn Fn(&Run) -> Option<String>>;

pub struct RaceScreen {
    pub run: Run,
    /// The path of the HTML report, once it exists.
    pub report_path: Option<PathBuf>,
    /// A message that replaces the footer until the next key.
    pub toast: Option<String>,
    /// The address of each track's running application, by track index.
    addresses: HashMap<usize, String>,
    pub captions: Option<Captions>,
    event_source: EventSource,
    elapsed_ms: u64,
    /// An index into `run.tracks`. The race on screen is the one that it is in.
    focused_index: usize,
    view: View,
    inspector: Option<Inspector>,
    form: Option<(InputMode, Form)>,
    is_help_open: bool,
    transcripts: HashMap<usize, Transcript>,
    conclusion: Option<Conclusion>,
    /// The number of applied events other than `Delta`. It invalidates the inspector's cache.
    revision: u64,
    /// Where each track was last drawn, for the mouse.
    track_areas: Vec<(Rect, usize)>,
    /// Where a replay's seek bar was last drawn.
    seek_bar_area: Rect,
}

impl RaceScreen {
    pub fn new(event_source: EventSource) -> Self {
        Self {
            run: Run::default(),
            report_path: None,
            toast: None,
            addresses: HashMap::new(),
            captions: None,
            event_source,
            elapsed_ms: 0,
            focused_index: 0,
            view: View::Panes,
            inspector: None,
            form: None,
            is_help_open: false,
            transcripts: HashMap::new(),
            conclusion: None,
            revision: 0,
            track_areas: Vec::new(),
            seek_bar_area: Rect::ZERO,
        }
    }

    /// Applies the remaining events of a live run, after the engine has been cancelled.
    pub async fn drain_events(&mut self) {
        while let Some(record) = self.event_source.receive_live_record().await {
            self.run.apply_record(record);
        }
    }

    /// Shows the address of a track's application, or the reason that it did not start.
    pub fn show_app(&mut self, track: usize, start_result: Result<String, String>) {
        self.addresses.remove(&track);
        match start_result {
            Ok(address) => {
                self.addresses.insert(track, address);
                self.toast.take_if(|toast| toast == STARTING_APPS);
            }
            Err(error_message) => {
                self.toast = Some(format!(
                    "{}: {error_message}",
                    self.run.tracks[track].info.name
                ))
            }
        }
    }

    /// Moves a replay to a time, forwards or back.
    pub fn seek_to(&mut self, to_ms: u64) {
        let EventSource::Replay(player) = &mut self.event_source else {
            return;
        };
        let (is_rewound, records) = player.seek_to(to_ms);
        self.elapsed_ms = player.get_position_ms();
        if is_rewound {
            if self.run.is_finished && self.view == View::Presenter {
                self.view = self.get_default_view();
            }
            self.run = Run::default();
            self.conclusion = None;
            self.transcripts.clear();
        }
        self.apply_records(records);
    }

    fn apply_records(&mut self, records: Vec<EventRecord>) -> Option<RaceEffect> {
        let was_finished = self.run.is_finished;
        let was_empty = self.run.tracks.is_empty();
        let has_view = self.revision > 0;
        for record in records {
            self.revision += u64::from(!matches!(record.event, Event::Delta { .. }));
            match (&record.event, record.track_index) {
                (Event::TrackStarted, Some(index)) => _ = self.transcripts.remove(&index),
                (Event::Asked(_), Some(index))
                    if self.form.is_none() && self.inspector.is_none() =>
                {
                    self.focused_index = index;
                    self.view = View::Panes;
                }
                _ => {}
            }
            self.run.apply_record(record);
        }
        self.elapsed_ms = self.elapsed_ms.max(self.run.elapsed_ms);
        self.focused_index = self
            .focused_index
            .min(self.run.tracks.len().saturating_sub(1));
        if was_empty && !has_view && self.run.has_many_races() {
            self.view = View::Trials;
        }
        let has_conclusion = was_finished && self.conclusion.is_some();
        if self.run.is_finished && !has_conclusion {
            self.conclusion =
                Some(Summary::from_runs(std::slice::from_ref(&self.run)).build_conclusion());
            // Without a score, the panes stay open because they show the errors.
            let is_scored = self.run.tracks.iter().any(track_status::has_score);
            if self.view == View::Panes
                && self.captions.is_none()
                && !self.run.has_many_races()
                && is_scored
            {
                self.view = View::Presenter;
            }
            return self.event_source.is_live().then_some(RaceEffect::Finished);
        }
        if was_finished && !self.run.is_finished {
            self.conclusion = None;
            self.view = self.get_default_view();
        }
        None
    }

    fn get_default_view(&self) -> View {
        if self.run.has_many_races() {
            View::Trials
        } else {
            View::Panes
        }
    }

    fn get_focused_track(&self) -> Option<&Track> {
        self.run.tracks.get(self.focused_index)
    }

    /// The tracks of the race on screen.
    fn list_race_tracks(&self) -> Vec<usize> {
        let is_in_race = |track: &Track| {
            self.get_focused_track()
                .is_some_and(|focused| focused.info.is_in_same_race(&track.info))
        };
        (0..self.run.tracks.len())
            .filter(|index| is_in_race(&self.run.tracks[*index]))
            .collect()
    }
}

impl Screen for RaceScreen {
    type Effect = RaceEffect;

    fn draw_screen(&mut self, frame: &mut Frame) {
        self.draw_frame(frame);
    }

    fn handle_input(&mut self, input: Input) -> Option<RaceEffect> {
        self.dispatch_input(input)
    }

    async fn wait_for_update(&mut self) -> Option<RaceEffect> {
        let (now, records) = self
            .event_source
            .wait_for_records(self.run.is_finished)
            .await;
        self.elapsed_ms = self.elapsed_ms.max(now);
        self.apply_records(records)
    }
}
