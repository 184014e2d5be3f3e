//! The state of a whole run: a pure fold of its events.

use std::collections::{BTreeMap, BTreeSet};

use super::blob;
use super::check::CheckResult;
use super::event::{Event, EventRecord, Vote};
use super::plan::{RunInfo, ScenarioInfo};
use super::track::Track;
use super::usage::UsageTotals;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub info: RunInfo,
    /// One for each scenario, track and trial. The first is the baseline.
    pub tracks: Vec<Track>,
    /// The time of the latest event.
    pub elapsed_ms: u64,
    /// How many events have been folded.
    pub event_count: usize,
    pub notices: Vec<String>,
    /// By scenario: how the starter did.
    pub starter_results: BTreeMap<String, Vec<CheckResult>>,
    /// Scenarios whose starter already passes every spec check.
    pub already_passing_scenarios: BTreeSet<String>,
    /// By scenario: the spec checks that its own solution fails.
    pub reference_failures: BTreeMap<String, Vec<String>>,
    /// The sandbox tiers that it was resumed in, where they differ from the first.
    pub resumed_tiers: BTreeSet<String>,
    pub votes: Vec<Vote>,
    /// The hashes of the blobs that the log names and that could not be read.
    pub missing_blobs: BTreeSet<String>,
    /// The built-in prompts of the release that wrote the latest events.
    pub prompts_version: String,
    pub is_paused: bool,
    pub is_finished: bool,
    pub is_interrupted: bool,
}

impl Run {
    pub fn apply_record(&mut self, mut entry: EventRecord) {
        self.elapsed_ms = self.elapsed_ms.max(entry.elapsed_ms);
        self.event_count += 1;
        self.record_missing_blobs(&mut entry.event);
        if let Some(index) = entry.track_index {
            if let Some(track) = self.tracks.get_mut(index) {
                let is_start = matches!(entry.event, Event::TrackStarted);
                track.apply_event(self.elapsed_ms, self.event_count, entry.event);
                if is_start {
                    track.prompts_version.clone_from(&self.prompts_version);
                }
            }
            return;
        }
        match entry.event {
            Event::RunStarted(info) => {
                self.prompts_version.clone_from(&info.prompts_version);
                self.info = *info;
            }
            Event::TrackPlanned(info) => {
                let rubric = self
                    .find_scenario(&info.scenario)
                    .map_or_default(|scenario| scenario.checks.clone());
                self.tracks.push(Track {
                    prompts_version: self.prompts_version.clone(),
                    ..Track::new(*info, rubric)
                });
            }
            Event::StarterScored {
                scenario,
                results,
                is_already_passing: proves_nothing,
            } => {
                if proves_nothing {
                    self.already_passing_scenarios.insert(scenario.clone());
                }
                self.starter_results.insert(scenario, results);
            }
            Event::ReferenceFailed {
                scenario,
                check_ids,
            } => _ = self.reference_failures.insert(scenario, check_ids),
            Event::Paused(paused) => self.is_paused = paused,
            Event::Notice(notice) => self.add_notice(notice),
            Event::RunResumed {
                prompts_version, ..
            } => {
                (self.is_finished, self.is_interrupted, self.is_paused) = (false, false, false);
                self.prompts_version = prompts_version;
            }
            Event::SandboxChanged { tier } => {
                self.add_notice(format!("Resumed with the sandbox tier `{tier}`."));
                self.resumed_tiers.insert(tier);
            }
            Event::Voted(vote) => self.votes.push(vote),
            Event::RunFinished { interrupted } => {
                (self.is_finished, self.is_interrupted) = (true, interrupted)
            }
            _ => {}
        }
    }

    fn add_notice(&mut self, notice: String) {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    fn record_missing_blobs(&mut self, event: &mut Event) {
        for blob in event.collect_blobs() {
            if let Some(hash) = blob.get_missing_hash() {
                self.missing_blobs.insert(hash.to_owned());
                self.add_notice(format!(
                    "Files in {}/ are missing or damaged, so large files and images are left out. Scores are complete.",
                    blob::DIRECTORY_NAME
                ));
            }
        }
    }

    pub fn find_scenario(&self, name: &str) -> Option<&ScenarioInfo> {
        self.info
            .scenarios
            .iter()
            .find(|scenario| scenario.name == name)
    }

    pub fn sum_usage(&self) -> UsageTotals {
        self.tracks.iter().map(Track::sum_all_usage).sum()
    }

    /// More than one scenario or trial.
    pub fn has_many_races(&self) -> bool {
        self.tracks
            .windows(2)
            .any(|pair| !pair[0].info.is_in_same_race(&pair[1].info))
    }

    /// The tracks' indices, grouped by scenario and trial: each group is one race.
    pub fn list_races(&self) -> Vec<Vec<usize>> {
        let mut races: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, track) in self.tracks.iter().enumerate() {
            let scenario = self
                .info
                .scenarios
                .iter()
                .position(|scenario| scenario.name == track.info.scenario);
            races
                .entry((track.info.trial, scenario))
                .or_default()
                .push(index);
        }
        races.into_values().collect()
    }
}

impl FromIterator<EventRecord> for Run {
    fn from_iter<I: IntoIterator<Item = EventRecord>>(entries: I) -> Self {
        let mut run = Self::default();
        entries
            .into_iter()
            .for_each(|entry| run.apply_record(entry));
        run
    }
}
