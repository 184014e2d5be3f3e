//! Turns a failed check into a rule from the race screen.

use std::path::Path;

use color_eyre::eyre::{WrapErr, eyre};

use super::controller::{App, FlowExit};
use crate::authoring::ratchet::{self, Safeguard};
use crate::engine::{RunRequest, split_track};
use crate::events::{ReplySource, Track};
use crate::text;
use crate::tui::{Card, Form};

#[derive(Clone, Copy, PartialEq, strum::Display)]
enum RatchetChoice {
    #[strum(to_string = "Write it and race again")]
    WriteAndRace,
    #[strum(to_string = "Only write it")]
    Write,
    #[strum(to_string = "Put the rule in my own words")]
    Reword,
}

impl App<'_> {
    /// Proposes a rule from the failure of `check_id`, and writes it if the user accepts.
    ///
    /// Returns the request of a race that adds a track with the rule.
    pub(super) async fn run_ratchet(
        &mut self,
        track: &Track,
        check_id: &str,
    ) -> Result<RunRequest, FlowExit> {
        let mut proposal = ratchet::propose_rule(track, check_id)
            .ok_or_else(|| eyre!("check {check_id} did not fail"))?;
        let mut base = find_base_harness(track, &self.request);
        if let Some(toml) = self.request.inline_harnesses.get(&base) {
            base = format!("{}.toml", base.trim_suffix(".toml"));
            if !Path::new(&base).exists() {
                std::fs::write(&base, toml).wrap_err_with(|| format!("cannot write {base}"))?;
            }
        }
        let path = format!(
            "{}-ratcheted.toml",
            track.info.harness.name.trim_end_matches("-ratcheted")
        );
        let mut choices = vec![RatchetChoice::Write, RatchetChoice::Reword];
        // Recorded and scripted replies cannot respond to a new rule.
        if track.info.source == ReplySource::Live {
            choices.insert(0, RatchetChoice::WriteAndRace);
        }
        let choice = loop {
            let diff =
                text::format_code_block(&proposal.format_diff(Path::new(&path), &base)?, "diff");
            let body = format!("{}\n\n{diff}", proposal.format_summary());
            let mut card = Card::new("Ratchet", body, choices.iter().map(ToString::to_string));
            let index = self
                .tui
                .show_screen(&mut card)
                .await?
                .ok_or(FlowExit::Back)?;
            if choices[index] != RatchetChoice::Reword {
                break choices[index];
            }
            let mut form = Form::new("Ratchet", &[("What should the model always do?", "")]);
            if let Some(mut values) = self.tui.show_screen(&mut form).await?
                && let Some(rule) = values.pop()
                && !rule.is_empty()
            {
                proposal.safeguard = Safeguard::Rule(rule);
            }
        };
        proposal.write_harness(Path::new(&path), &base)?;
        if choice == RatchetChoice::Write {
            return Err(FlowExit::Back);
        }
        let mut request = self.request.clone();
        if request
            .tracks
            .iter()
            .all(|argument| split_track(argument).0 != path)
        {
            if request.models == [track.info.model.as_str()] {
                request.tracks.push(path);
            } else {
                request.tracks.push(format!("{path}@{}", track.info.model));
            }
        }
        request.directory = std::env::current_dir().ok();
        self.launcher = None;
        Ok(request)
    }
}

/// Returns the `--track` argument that names the harness of `track` from the current directory.
pub fn find_base_harness(track: &Track, request: &RunRequest) -> String {
    let name = &track.info.harness.name;
    let harnesses = request
        .tracks
        .iter()
        .map(|argument| split_track(argument).0);
    let mut candidates = harnesses.filter(|harness| {
        Path::new(harness)
            .file_stem()
            .is_some_and(|stem| stem == name.as_str())
    });
    let exact_match = candidates
        .clone()
        .find(|harness| track.info.name.starts_with(harness));
    exact_match
        .or_else(|| candidates.next())
        .map_or_else(|| name.clone(), |harness| request.resolve_path(harness))
}
