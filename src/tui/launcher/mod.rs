//! The launcher: choose a scenario, models and tracks, or a past run.

mod actions;
mod bindings;
mod choices;
mod details;
mod saved_run;
mod task;
mod view;

use std::path::PathBuf;

use ratatui::Frame;
use ratatui::layout::Rect;
use strum::IntoEnumIterator;
use tokio::sync::oneshot;

pub use choices::{Choices, MAX_TRACKS, TrackChoice};
pub use saved_run::SavedRun;
pub use task::CustomTask;

use super::form::Form;

use super::{Input, Screen};
use crate::events::{Part, Rates, ReplySource};
use crate::scenario::Scenario;

pub enum LauncherEffect {
    Start,
    /// Save the typed task as a scenario.
    Task(CustomTask),
    Replay(PathBuf),
    Learn,
    Quit,
}

/// Where a model's replies come from and their price, if it is known; or why the model cannot be
/// used.
pub type PricingLookup = Box<dyn Fn(&str) -> Result<(ReplySource, Option<Rates>), String>>;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Scenarios,
    Models,
    Tracks,
    Parts,
    Runs,
}

pub struct Launcher {
    pub choices: Choices,
    pub runs: Vec<SavedRun>,
    /// Why the last start failed, until the next key.
    pub error_message: Option<String>,
    pricing_lookup: PricingLookup,
    /// Models that providers list; `None` while they are being asked.
    discovered_models: Option<Vec<String>>,
    discovery: Option<oneshot::Receiver<Vec<String>>>,
    /// Enter was pressed before model discovery finished.
    is_start_pending: bool,
    filter: String,
    section: Section,
    /// Indexed by `Section`. The last row of `Scenarios` is the custom task.
    cursors: [usize; 5],
    scroll: usize,
    form: Option<Form>,
    is_help_open: bool,
    /// Where each list was last drawn, for the mouse.
    section_areas: Vec<(Rect, Section)>,
}

impl Launcher {
    pub fn new(
        choices: Choices,
        discovery: oneshot::Receiver<Vec<String>>,
        pricing_lookup: PricingLookup,
    ) -> Self {
        Self {
            cursors: [
                choices.scenario_index,
                0,
                choices.tracks.len().saturating_sub(1),
                0,
                0,
            ],
            choices,
            runs: Vec::new(),
            error_message: None,
            pricing_lookup,
            discovered_models: None,
            discovery: Some(discovery),
            is_start_pending: false,
            filter: String::new(),
            section: Section::Scenarios,
            scroll: 0,
            form: None,
            is_help_open: false,
            section_areas: Vec::new(),
        }
    }

    /// Shows `error_message` on the check field of the open task form.
    pub fn reject_task(&mut self, error_message: String) {
        if let Some(form) = &mut self.form {
            form.reject_field(1, error_message);
        }
    }

    /// Adds a scenario and chooses it.
    pub fn add_scenario(&mut self, argument: String, scenario: Scenario) {
        self.form = None;
        self.choices.add_scenario(argument, scenario);
        self.cursors[Section::Scenarios as usize] = self.choices.scenario_index;
        self.section = if self.choices.models.is_empty() {
            Section::Models
        } else {
            Section::Tracks
        };
    }

    fn get_cursor(&self, section: Section) -> usize {
        self.cursors[section as usize]
    }

    fn is_custom_task_selected(&self) -> bool {
        self.section == Section::Scenarios
            && self.get_cursor(Section::Scenarios) == self.choices.scenarios.len()
    }

    /// Lists the selected, discovered and bundled models that match `filter`, and `filter` itself
    /// if it is a model name.
    fn list_models(&self) -> Vec<String> {
        let discovered = self.discovered_models.iter().flatten();
        let unlisted = self
            .choices
            .models
            .iter()
            .filter(|model| !discovered.clone().any(|name| name == *model));
        let playback_model = self
            .choices
            .find_playback_model()
            .filter(|model| !self.choices.models.contains(model));
        let filter = self.filter.to_lowercase();
        let mut models: Vec<_> = unlisted
            .chain(discovered.clone())
            .cloned()
            .chain(playback_model)
            .collect();
        let matches_filter = |model: &String| {
            filter
                .split(' ')
                .all(|word| model.to_lowercase().contains(word))
        };
        if models.iter().any(matches_filter) {
            models.retain(matches_filter);
        } else {
            // An edit distance of 1 is treated as a typo. A larger one may be an unlisted model.
            let is_typo_of =
                |name: &str| strsim::damerau_levenshtein(&filter, &name.to_lowercase()) == 1;
            models.retain(|model| {
                is_typo_of(model) || model.split_once('/').is_some_and(|(_, id)| is_typo_of(id))
            });
        }
        if self
            .filter
            .split_once('/')
            .is_some_and(|(_, name)| !name.is_empty())
            && !models.contains(&self.filter)
        {
            models.push(self.filter.clone());
        }
        models
    }

    fn count_rows(&self, section: Section) -> usize {
        match section {
            Section::Scenarios => self.choices.scenarios.len() + 1,
            Section::Models => self.list_models().len(),
            Section::Tracks => self.choices.tracks.len(),
            Section::Parts => Part::iter().count(),
            Section::Runs => self.runs.len(),
        }
    }
}

impl Screen for Launcher {
    type Effect = LauncherEffect;

    fn draw_screen(&mut self, frame: &mut Frame) {
        self.draw_frame(frame);
    }

    fn handle_input(&mut self, input: Input) -> Option<LauncherEffect> {
        self.dispatch_input(input)
    }

    async fn wait_for_update(&mut self) -> Option<LauncherEffect> {
        if self.section == Section::Runs
            && let Some(run) = self.runs.get_mut(self.cursors[Section::Runs as usize])
            && !run.is_loaded()
        {
            run.load_result().await;
            return None;
        }
        let Some(discovery) = &mut self.discovery else {
            return std::future::pending().await;
        };
        self.discovered_models = Some(discovery.await.unwrap_or_default());
        self.discovery = None;
        if std::mem::take(&mut self.is_start_pending) {
            self.handle_enter()
        } else {
            None
        }
    }
}
