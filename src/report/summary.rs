//! Merges runs, and pools their trials into rows.

use std::collections::{HashMap, HashSet};

use super::compare::compare_rows;
use super::comparison::Comparison;
use super::row::SummaryRow;
use super::trial::Trial;
use crate::events::{Run, ScenarioInfo, Track};
use crate::text;

#[derive(Clone, Debug)]
pub struct Summary<'a> {
    /// Without duplicates.
    pub runs: Vec<&'a Run>,
    /// Each version of each scenario that has a trial.
    pub scenarios: Vec<ScenarioSummary<'a>>,
    /// The baseline is first.
    pub rows: Vec<SummaryRow<'a>>,
    pub comparisons: Vec<Comparison>,
    pub duplicate_count: usize,
}

#[derive(Clone, Debug)]
pub struct ScenarioSummary<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub info: Option<&'a ScenarioInfo>,
    /// Unique among the versions of this scenario.
    pub title: String,
    /// 0 for the first version seen of this name.
    version_index: usize,
}

impl<'a> Summary<'a> {
    pub fn from_runs(runs: &'a [Run]) -> Self {
        let distinct_runs = deduplicate_runs(runs);
        let mut scenarios = Vec::new();
        let pools = pool_trials(&distinct_runs, &mut scenarios);
        let mut rows: Vec<_> = pools
            .into_iter()
            .map(|members| {
                let version_index = scenarios[members[0].scenario_index].version_index;
                SummaryRow::new(members, version_index)
            })
            .collect();
        // A track's hinted row sorts after its untouched row, which therefore keeps the plain name.
        let track_names: Vec<_> = rows.iter().map(|row| &row.track.info.name).collect();
        rows.sort_by_cached_key(|row| {
            (
                row.version_index,
                track_names
                    .iter()
                    .position(|name| **name == row.track.info.name),
                row.track.is_hinted,
            )
        });
        disambiguate_names(&mut rows, &scenarios);
        let mut summary = Self {
            duplicate_count: runs.len() - distinct_runs.len(),
            runs: distinct_runs,
            scenarios,
            rows,
            comparisons: Vec::new(),
        };
        summary.comparisons = compare_rows(&summary.rows, summary.get_margin());
        summary
    }

    /// Every trial with its row, in the order of the runs and their tracks.
    pub fn list_trials(&self) -> Vec<(&SummaryRow<'a>, &Trial<'a>)> {
        let mut trials: Vec<_> = self
            .rows
            .iter()
            .flat_map(|row| row.members.iter().map(move |trial| (row, trial)))
            .collect();
        trials.sort_by_key(|(_, trial)| trial.indices);
        trials
    }

    /// The priority order for a report whose size limit cannot hold the evidence of every trial.
    pub(super) fn list_failures_first(&self) -> Vec<(&SummaryRow<'a>, &Trial<'a>)> {
        let mut trials = self.list_trials();
        trials.sort_by_key(|(_, trial)| trial.accepted == Some(true));
        trials
    }

    /// The strictest of the runs' margins.
    pub fn get_margin(&self) -> f64 {
        self.runs
            .iter()
            .map(|run| run.info.margin)
            .fold(1.0, f64::min)
            .max(0.0)
    }

    /// Returns the comparison of two rows, whichever is its baseline.
    pub fn find_comparison(&self, first_name: &str, second_name: &str) -> Option<&Comparison> {
        let orders = [(first_name, second_name), (second_name, first_name)];
        self.comparisons
            .iter()
            .find(|comparison| orders.contains(&(&comparison.baseline, &comparison.track)))
    }

    /// Whether every row has exactly one trial.
    pub fn is_one_race(&self) -> bool {
        self.rows.iter().all(|row| row.trial_count == 1)
    }

    /// The scenario's title, or the scenario count if there are several.
    pub fn format_subject(&self) -> String {
        match &self.scenarios[..] {
            [scenario] => text::to_single_line(&scenario.title, 80),
            scenarios => text::format_count(scenarios.len(), "scenario"),
        }
    }

    /// Returns the shortest label that distinguishes `trial` from the others.
    pub fn format_trial_label(&self, row: &SummaryRow, trial: &Trial) -> String {
        let mut label = row.name.clone();
        if self.scenarios.len() > 1 {
            label += &format!(" · {}", self.scenarios[trial.scenario_index].title);
        }
        if row.trial_count > row.proportions.len() {
            label += &format!(" · trial {}", trial.track.info.trial);
        }
        if self.runs.len() > 1 {
            label += &format!(" · run {}", trial.indices.0 + 1);
        }
        label
    }
}

/// Groups the trials that may share a row, and adds their scenarios to `scenarios`.
fn pool_trials<'a>(
    runs: &[&'a Run],
    scenarios: &mut Vec<ScenarioSummary<'a>>,
) -> Vec<Vec<Trial<'a>>> {
    let mut pools: Vec<Vec<Trial>> = Vec::new();
    let mut pool_indices = HashMap::new();
    for (run_index, &run) in runs.iter().enumerate() {
        let mut names_by_setup: HashMap<_, Vec<&str>> = HashMap::new();
        for (track_index, track) in run.tracks.iter().enumerate() {
            let info = &track.info;
            let scenario_index =
                find_or_add_scenario(scenarios, &info.scenario, run.find_scenario(&info.scenario));
            let setup = (
                &info.harness.version,
                &info.model,
                &info.settings.effort,
                info.settings.temperature.map(f64::to_bits),
                info.settings.max_output,
                &info.forked_from,
            );
            // Identical tracks that one run races against each other get separate rows.
            let names = names_by_setup.entry(setup).or_default();
            if !names.contains(&info.name.as_str()) {
                names.push(&info.name);
            }
            let name_index = names.iter().position(|name| *name == info.name);
            let key = (
                setup,
                name_index,
                track.get_provenance(),
                track.is_hinted,
                scenarios[scenario_index].version_index,
                &track.prompts_version,
            );
            let pool_index = *pool_indices.entry(key).or_insert(pools.len());
            pools.resize_with(pool_indices.len(), Vec::new);
            pools[pool_index].push(Trial {
                run,
                track,
                indices: (run_index, track_index),
                scenario_index,
                accepted: track.is_accepted(),
                usage_totals: track.sum_usage(),
            });
        }
    }
    pools
}

/// Keeps the longest copy of each run, since a log only grows.
fn deduplicate_runs(runs: &[Run]) -> Vec<&Run> {
    let mut distinct_runs: Vec<&Run> = Vec::new();
    for run in runs {
        match distinct_runs
            .iter_mut()
            .find(|existing| existing.info.id == run.info.id)
        {
            Some(existing) if run.event_count > existing.event_count => *existing = run,
            Some(_) => {}
            None => distinct_runs.push(run),
        }
    }
    distinct_runs
}

fn find_or_add_scenario<'a>(
    scenarios: &mut Vec<ScenarioSummary<'a>>,
    name: &'a str,
    info: Option<&'a ScenarioInfo>,
) -> usize {
    let (title, version) = info.map_or((name, ""), |info| (&info.title, &info.version));
    let is_same_version =
        |scenario: &ScenarioSummary| scenario.name == name && scenario.version == version;
    if let Some(index) = scenarios.iter().position(is_same_version) {
        return index;
    }
    let version_index = scenarios
        .iter()
        .filter(|scenario| scenario.name == name)
        .count();
    let title = if version_index == 0 {
        title.to_owned()
    } else {
        format!("{title} (version {version:.8})")
    };
    scenarios.push(ScenarioSummary {
        name,
        version,
        info,
        title,
        version_index,
    });
    scenarios.len() - 1
}

/// Appends to each repeated name its first difference from the first row of that name.
fn disambiguate_names(rows: &mut [SummaryRow], scenarios: &[ScenarioSummary]) {
    let mut first_by_name = HashMap::new();
    let mut used_names: HashSet<_> = rows.iter().map(|row| row.name.clone()).collect();
    for row in rows {
        let (first, first_version_index) = *first_by_name
            .entry(row.name.clone())
            .or_insert((row.track, row.version_index));
        if std::ptr::eq(first, row.track) {
            continue;
        }
        let difference = if first_version_index == row.version_index {
            describe_first_difference(row.track, first)
        } else {
            format!(
                "scenario {:.8}",
                scenarios[row.members[0].scenario_index].version
            )
        };
        let numbered = (2..).map(|number| format!("{} ({difference}, {number})", row.name));
        let mut names = std::iter::once(format!("{} ({difference})", row.name)).chain(numbered);
        row.name = names
            .find(|name| used_names.insert(name.clone()))
            .unwrap_or_default();
    }
}

fn describe_first_difference(track: &Track, other: &Track) -> String {
    if track.info.model != other.info.model {
        track.info.model.clone()
    } else if track.get_provenance() != other.get_provenance() {
        track.get_provenance().unwrap_or("live").to_owned()
    } else if track.is_hinted != other.is_hinted {
        "hinted".to_owned()
    } else if track.prompts_version != other.prompts_version {
        match track.prompts_version.as_str() {
            "" => "older prompts".to_owned(),
            version => format!("prompts {version:.8}"),
        }
    } else if track.info.harness.version != other.info.harness.version {
        format!("{:.8}", track.info.harness.version)
    } else {
        "other settings".to_owned()
    }
}
