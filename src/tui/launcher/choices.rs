//! What the user has chosen in the launcher.

use std::collections::BTreeSet;

use color_eyre::eyre::Result;

use super::task::CustomTask;
use crate::assets;
use crate::events::{Limits, Part};
use crate::scenario::{self, Harness, LimitOverrides, Scenario};

pub const MAX_TRACKS: usize = 8;

#[derive(Clone)]
pub struct TrackChoice {
    /// A bundled name or a file.
    pub base: String,
    pub harness: Harness,
    /// The parts whose state differs from that in `harness`.
    pub toggled_parts: BTreeSet<Part>,
    /// `None` races the track once on each selected model.
    pub model: Option<String>,
}

impl TrackChoice {
    pub fn new(base: &str) -> Result<Self> {
        Ok(Self {
            base: base.to_owned(),
            harness: Harness::load_harness(base)?,
            toggled_parts: BTreeSet::new(),
            model: None,
        })
    }

    /// The reverse of [`Self::to_toml`].
    pub fn from_toml(toml: &str) -> Option<Self> {
        let base = Self::new(toml.parse::<toml::Table>().ok()?.get("extends")?.as_str()?).ok()?;
        Some(Self {
            toggled_parts: &Harness::from_toml(&base.base, toml).ok()?.parts ^ &base.harness.parts,
            ..base
        })
    }

    pub fn has_part(&self, part: Part) -> bool {
        self.harness.has_part(part) != self.toggled_parts.contains(&part)
    }

    pub fn toggle_part(&mut self, part: Part) {
        self.toggled_parts = &self.toggled_parts ^ &BTreeSet::from([part]);
    }

    /// Such as `harness-without-memory`.
    pub fn format_name(&self) -> String {
        let changes = self.toggled_parts.iter().map(|part| {
            format!(
                "-{}-{part}",
                if self.has_part(*part) {
                    "with"
                } else {
                    "without"
                }
            )
        });
        std::iter::once(self.base.clone()).chain(changes).collect()
    }

    /// Returns an equivalent harness file, or `None` if no part is toggled.
    pub fn to_toml(&self) -> Option<String> {
        let parts: String = self
            .toggled_parts
            .iter()
            .map(|part| format!("{part} = {}\n", self.has_part(*part)))
            .collect();
        (!parts.is_empty()).then(|| {
            format!(
                "extends = {}\n[parts]\n{parts}",
                toml::Value::from(self.base.as_str())
            )
        })
    }
}

pub struct Choices {
    /// Each scenario with its command-line argument.
    pub scenarios: Vec<(String, Scenario)>,
    pub scenario_index: usize,
    pub models: Vec<String>,
    pub tracks: Vec<TrackChoice>,
    /// `limits`, `max_total_cost` and `judge` come from the previous race's request.
    pub limits: LimitOverrides,
    pub max_total_cost: Option<f64>,
    pub judge: Option<String>,
}

impl Choices {
    /// The bundled scenarios, with the recorded one first, and raw against harness.
    pub fn from_bundled(model: Option<&str>) -> Result<Self> {
        let mut names = Scenario::list_bundled_names();
        names.sort_by_key(|name| {
            std::cmp::Reverse(
                find_bundled_playback_model(name).map(|model| model.starts_with("recorded")),
            )
        });
        Ok(Self {
            scenarios: names
                .into_iter()
                .map(|name| Ok((name.to_owned(), Scenario::load_bundled(name)?)))
                .collect::<Result<_>>()?,
            scenario_index: 0,
            models: model.into_iter().map(str::to_owned).collect(),
            tracks: vec![TrackChoice::new("raw")?, TrackChoice::new("harness")?],
            limits: LimitOverrides::default(),
            max_total_cost: None,
            judge: None,
        })
    }

    pub fn get_selected_scenario(&self) -> &(String, Scenario) {
        &self.scenarios[self.scenario_index]
    }

    pub(super) fn get_task(&self) -> Option<CustomTask> {
        CustomTask::from_scenario(&self.get_selected_scenario().1)
    }

    pub fn add_scenario(&mut self, argument: String, scenario: Scenario) {
        self.scenarios.retain(|(existing_argument, existing)| {
            *existing_argument != argument
                && (existing.directory.is_none() || existing.directory != scenario.directory)
        });
        self.scenarios.insert(0, (argument, scenario));
        self.choose_scenario(0);
    }

    /// Also deselects the playback models of other scenarios, which cannot answer this one.
    pub(super) fn choose_scenario(&mut self, index: usize) {
        self.scenario_index = index;
        let playback_model = self.find_playback_model();
        self.models.retain(|model| {
            Some(model) == playback_model.as_ref()
                || !self.scenarios.iter().any(|(argument, _)| {
                    find_bundled_playback_model(argument).as_ref() == Some(model)
                })
        });
    }

    pub(super) fn find_playback_model(&self) -> Option<String> {
        find_bundled_playback_model(&self.get_selected_scenario().0)
    }

    /// Selects the scenario's playback model, or else the recording and its scenario.
    pub fn use_playback_model(&mut self) {
        self.scenario_index = self.find_playback_scenario();
        self.models = self.find_playback_model().into_iter().collect();
        self.tracks = ["raw", "harness"]
            .into_iter()
            .filter_map(|name| TrackChoice::new(name).ok())
            .collect();
    }

    pub(super) fn find_playback_scenario(&self) -> usize {
        if self.find_playback_model().is_some() {
            return self.scenario_index;
        }
        self.scenarios
            .iter()
            .position(|(argument, _)| {
                find_bundled_playback_model(argument)
                    .is_some_and(|model| model.starts_with("recorded"))
            })
            .unwrap_or(self.scenario_index)
    }

    pub(super) fn toggle_model(&mut self, model: String) {
        match self.models.iter().position(|selected| *selected == model) {
            Some(index) => _ = self.models.remove(index),
            None => self.models.push(model),
        }
        for track in &mut self.tracks {
            track
                .model
                .take_if(|track_model| !self.models.contains(track_model));
        }
    }

    pub(super) fn cycle_model(&mut self, track: usize) {
        let track_model = &mut self.tracks[track].model;
        let next = self
            .models
            .iter()
            .position(|model| Some(model) == track_model.as_ref())
            .map_or(0, |index| index + 1);
        *track_model = self.models.get(next).cloned();
    }

    /// Adds an unused bundled harness that needs no user input, or else a copy of track `track`.
    pub(super) fn add_track(&mut self, track: usize) {
        let mut presets = Harness::list_bundled_names()
            .into_iter()
            .filter_map(|name| TrackChoice::new(name).ok());
        let unused_preset = presets.find(|new| {
            !new.has_part(Part::Manual) && self.tracks.iter().all(|old| old.base != new.base)
        });
        self.tracks
            .push(unused_preset.unwrap_or_else(|| self.tracks[track].clone()));
    }

    /// Yields the model of every track that would race, with duplicates.
    pub fn iter_models_in_use(&self) -> impl Iterator<Item = &String> + Clone {
        self.tracks.iter().flat_map(|track| {
            track
                .model
                .as_ref()
                .map_or(&self.models[..], std::slice::from_ref)
        })
    }

    pub(super) fn lacks_model(&self) -> bool {
        self.models.is_empty() && self.tracks.iter().any(|track| track.model.is_none())
    }

    fn count_track_models(&self, track: &TrackChoice) -> usize {
        if track.model.is_some() {
            1
        } else {
            self.models.len().max(1)
        }
    }

    pub(super) fn count_tracks(&self) -> usize {
        self.tracks
            .iter()
            .map(|track| self.count_track_models(track))
            .sum()
    }

    pub(super) fn compute_spending_cap(&self) -> f64 {
        let limits = |track: &TrackChoice| -> Limits {
            track
                .harness
                .resolve_limits(&self.get_selected_scenario().1, self.limits)
        };
        let track_limits = self
            .tracks
            .iter()
            .flat_map(|track| std::iter::repeat_n(limits(track), self.count_track_models(track)));
        scenario::compute_spending_cap(track_limits, self.max_total_cost)
    }
}

/// Returns the name of the bundled recorded or scripted model for `scenario`.
pub fn find_bundled_playback_model(scenario: &str) -> Option<String> {
    let sources = [("recordings", "recorded"), ("scripts", "scripted")].into_iter();
    sources
        .filter(|(directory, _)| {
            assets::list_names(&format!("assets/{directory}")).contains(&scenario)
        })
        .map(|(_, provider)| format!("{provider}/{scenario}"))
        .next()
}
