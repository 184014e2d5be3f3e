//! The lessons of `twintrack learn`. Each is a scenario's directory under `assets/lessons/`, with
//! three more files: `harness.toml`, the model's `script.toml`, and the words and choices in
//! `lesson.toml`.

use std::sync::Arc;

use color_eyre::eyre::{Result, ensure, eyre};
use serde::Deserialize;
use similar::TextDiff;

use crate::engine::{Plan, RunRequest, TrackConfig, WorkerConfig};
use crate::events::{CheckStatus, Run, StepAction, StopReason, Track};
use crate::files::{File, Files};
use crate::model::Model;
use crate::scenario::{Harness, Manifest, Scenario};
use crate::{assets, toml_file};

const LESSONS_DIRECTORY: &str = "assets/lessons";
/// Not `harness`: that is the bundled one, with every part that a lesson leaves out.
pub const LEARNER_TRACK: &str = "yours";

pub struct Lesson {
    /// From 1.
    pub number: usize,
    pub name: &'static str,
    pub manifest: Manifest,
    pub outline: LessonOutline,
    files: Files,
}

/// `lesson.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LessonOutline {
    pub setup: String,
    pub question: String,
    pub predictions: Vec<String>,
    /// The prediction that holds, from 1.
    pub answer: usize,
    /// Why the first race went as it did.
    pub cause: String,
    /// What a change must achieve.
    #[serde(rename = "aim")]
    pub goal: String,
    pub idea: String,
    /// A bundled harness that races beside the lesson's own.
    #[serde(rename = "rival")]
    comparison_harness: Option<String>,
    #[serde(rename = "first")]
    pub first_attempt: LessonAttempt,
    #[serde(rename = "change")]
    pub changes: Vec<LessonChange>,
}

/// One edit that the learner can make.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LessonChange {
    pub title: String,
    #[serde(rename = "helps", default)]
    pub is_effective: bool,
    file: String,
    /// The text that `new` replaces. `None` appends `new` to the file.
    old: Option<String>,
    new: String,
    #[serde(rename = "then")]
    pub attempt: LessonAttempt,
}

/// A lesson's text for one race, and the outcome that this text assumes.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LessonAttempt {
    /// The last one that applies is shown.
    captions: Vec<Caption>,
    pub result: String,
    stop: StopReason,
    accepted: bool,
    /// The learner's messages when there is no terminal.
    #[serde(default)]
    pub follow_ups: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Caption {
    text: String,
    /// Applies from this iteration on.
    #[serde(rename = "round", default)]
    iteration: u32,
    /// Applies once the model's output contains this text.
    #[serde(rename = "said")]
    after_output: Option<String>,
    /// Applies while the user is asked about this failed check.
    #[serde(rename = "asked")]
    asked_check: Option<String>,
}

impl Lesson {
    pub fn load_all() -> Result<Vec<Self>> {
        let mut directories = assets::list_names(LESSONS_DIRECTORY);
        directories.sort_unstable();
        directories
            .into_iter()
            .zip(1..)
            .map(|(directory, number)| Self::load_lesson(directory, number))
            .collect()
    }

    fn load_lesson(directory: &'static str, number: usize) -> Result<Self> {
        let files = assets::read_directory(&format!("{LESSONS_DIRECTORY}/{directory}"));
        let name = directory
            .split_once('-')
            .map_or(directory, |(_, name)| name);
        let manifest = Scenario::from_files(name, directory, files.clone())?.manifest;
        let outline = toml_file::parse_toml(
            &format!("{directory}/lesson.toml"),
            get_file_text(&files, "lesson.toml")?.as_bytes(),
        )?;
        Ok(Self {
            number,
            name,
            manifest,
            outline,
            files,
        })
    }

    /// Plans the lesson's race, with `change` applied if there is one.
    pub fn create_plan(&self, change: Option<&LessonChange>, is_paced: bool) -> Result<Plan> {
        let mut files = self.files.clone();
        if let Some(change) = change {
            files.insert(
                change.file.clone(),
                File::new(change.apply_to_files(&self.files)?),
            );
        }
        let script = get_file_text(&files, "script.toml")?;
        let model = Model::from_script(
            &format!("scripted/{}", self.name),
            "script.toml",
            script.as_bytes(),
        )?;
        let model = if is_paced {
            model
        } else {
            model.without_pacing()
        };
        let learner_harness =
            Harness::from_toml(LEARNER_TRACK, get_file_text(&files, "harness.toml")?)?;
        let comparison_harness = self
            .outline
            .comparison_harness
            .as_deref()
            .map(Harness::load_harness)
            .transpose()?;
        let create_config = |harness: Harness| TrackConfig {
            name: harness.name.clone(),
            harness: Arc::new(harness),
            worker: WorkerConfig::Model(model.clone()),
            ablation: None,
        };
        let scenario = Scenario::from_files(self.name, self.name, files)?;
        Ok(Plan {
            request: RunRequest::default(),
            track_configs: comparison_harness
                .into_iter()
                .chain([learner_harness])
                .map(create_config)
                .collect(),
            judge: scenario.has_judge().then_some(model),
            scenarios: vec![scenario],
            diagnosis_model: None,
        })
    }

    pub fn get_attempt<'a>(&'a self, change: Option<&'a LessonChange>) -> &'a LessonAttempt {
        change.map_or(&self.outline.first_attempt, |change| &change.attempt)
    }

    /// The file's name, and the lines that the change touches.
    pub fn format_diff(&self, change: &LessonChange) -> Result<String> {
        let after = change.apply_to_files(&self.files)?;
        let diff = TextDiff::from_lines(get_file_text(&self.files, &change.file)?, after.as_str());
        let hunks = diff.unified_diff().context_radius(4).to_string();
        let lines = hunks.lines().filter(|line| !line.starts_with("@@"));
        Ok([change.file.as_str()]
            .into_iter()
            .chain(lines)
            .collect::<Vec<_>>()
            .join("\n"))
    }
}

impl LessonChange {
    fn apply_to_files(&self, files: &Files) -> Result<String> {
        let before = get_file_text(files, &self.file)?;
        let Some(old) = &self.old else {
            return Ok(format!("{before}\n{}\n", self.new.trim()));
        };
        ensure!(
            before.matches(old).count() == 1,
            "`{old}` must occur once in {}",
            self.file
        );
        Ok(before.replace(old, &self.new))
    }
}

impl LessonAttempt {
    /// Whether `run` has the stop reason and acceptance that this attempt's text describes.
    pub fn matches_run(&self, run: &Run) -> bool {
        run.tracks.last().is_some_and(|track| {
            track.stop == Some(self.stop) && track.is_accepted() == Some(self.accepted)
        })
    }

    pub fn find_caption(&self, run: &Run) -> Option<String> {
        let track = run.tracks.last()?;
        if !run.is_finished {
            return self
                .captions
                .iter()
                .rfind(|caption| caption.is_applicable(track))
                .map(|caption| caption.text.clone());
        }
        Some(if self.matches_run(run) {
            self.result.clone()
        } else {
            format!(
                "This race did not reach the lesson's ending: {}.",
                track.stop_message
            )
        })
    }
}

impl Caption {
    fn is_applicable(&self, track: &Track) -> bool {
        let has_output = |expected: &String| {
            track
                .steps
                .iter()
                .any(|step| matches!(&step.action, StepAction::ModelOutput { text, .. } if text.contains(expected)))
        };
        let is_asked_about = |id: &String| {
            let mut results = track
                .checkpoints
                .last()
                .into_iter()
                .flat_map(|checkpoint| &checkpoint.results);
            track.question.is_some()
                && results.any(|result| result.id == *id && result.status == CheckStatus::Failed)
        };
        track.iteration >= self.iteration
            && self.after_output.as_ref().is_none_or(has_output)
            && self.asked_check.as_ref().is_none_or(is_asked_about)
    }
}

fn get_file_text<'a>(files: &'a Files, path: &str) -> Result<&'a str> {
    files
        .get(path)
        .and_then(File::as_text)
        .ok_or_else(|| eyre!("the lesson has no {path}"))
}
