//! Facts that change what a verdict means, and so are shown wherever it is.

use std::collections::BTreeSet;

use super::row::SummaryRow;
use super::summary::Summary;
use crate::events::{CheckKind, CheckResult, CheckStatus, Part, Run, ScenarioInfo, Scope, Track};
use crate::scenario::RULE_FILES;
use crate::text::{self, format_list};

impl Summary<'_> {
    pub(super) fn list_marks(&self) -> Vec<String> {
        let mut defects = BTreeSet::new();
        for run in &self.runs {
            defects.extend(
                run.info
                    .scenarios
                    .iter()
                    .flat_map(|scenario| list_scenario_defects(run, &scenario.name)),
            );
        }
        let mut marks = Vec::from_iter(defects);
        marks.extend(
            (0..self.scenarios.len()).filter_map(|index| self.describe_access_lesson(index)),
        );
        let was_shown = |row: &&SummaryRow| {
            row.members
                .iter()
                .any(|trial| was_shown_deciding_tests(trial.track))
        };
        let names = format_list(
            self.rows
                .iter()
                .filter(was_shown)
                .map(|row| row.name.as_str()),
        );
        if !names.is_empty() {
            marks.push(format!(
                "Shown the tests that decide its acceptance, with none held out: {names}."
            ));
        }
        marks
    }

    fn describe_access_lesson(&self, scenario_index: usize) -> Option<String> {
        let scenario = self.scenarios[scenario_index]
            .info
            .filter(|scenario| scenario.is_access_lesson)?;
        let rows = self
            .rows
            .iter()
            .filter(|row| row.proportions.contains_key(&scenario_index));
        let sources = list_fact_sources(scenario);
        let mut informed = Vec::new();
        for row in rows {
            let parts = &row.track.info.harness.parts;
            let (present, absent): (Vec<_>, Vec<_>) = sources
                .iter()
                .partition(|(part, _)| part.is_active_in(parts));
            if present.is_empty() {
                continue;
            }
            let mut name = row.name.clone();
            if !absent.is_empty() {
                let mut details: Vec<_> =
                    present.iter().map(|(_, noun)| noun.to_string()).collect();
                details.extend(absent.iter().map(|(_, noun)| format!("no {noun}")));
                name += &format!(" ({})", details.join(", "));
            }
            informed.push(name);
        }
        let subject = match informed.len() {
            0 => "no track".to_owned(),
            count if count == self.rows.len() => format_list(informed.iter().map(String::as_str)),
            _ => format!("only {}", format_list(informed.iter().map(String::as_str))),
        };
        let title = text::to_single_line(&scenario.title, 80);
        Some(format!(
            "{title} is a lesson about access to context: {subject} had the facts that its spec omits."
        ))
    }
}

/// The parts that can give a track the facts of `scenario`, each with its name in a report.
fn list_fact_sources(scenario: &ScenarioInfo) -> Vec<(Part, &'static str)> {
    let iter_paths = || scenario.file_versions.keys().map(String::as_str);
    let sources = [
        (
            Part::Rules,
            "rules",
            iter_paths().any(|path| RULE_FILES.contains(&path)),
        ),
        (
            Part::Skills,
            "skills",
            iter_paths().any(|path| path.starts_with("skills/")),
        ),
        (
            Part::Mcp,
            "MCP servers",
            iter_paths().any(|path| path == "mcp.json"),
        ),
    ];
    // If the scenario has none of these, the facts are in a harness, in any of the three parts.
    let has_own_source = sources.iter().any(|(.., is_present)| *is_present);
    sources
        .into_iter()
        .filter(|(.., is_present)| *is_present || !has_own_source)
        .map(|(part, noun, _)| (part, noun))
        .collect()
}

/// The defects of `scenario` that make a race on it misleading.
pub fn list_scenario_defects(run: &Run, scenario: &str) -> Vec<String> {
    let mut defects = Vec::from_iter(
        run.reference_failures
            .get(scenario)
            .map(|ids| describe_reference_failure(scenario, ids)),
    );
    if run.already_passing_scenarios.contains(scenario) {
        defects.push(describe_passing_starter(scenario));
    }
    defects
}

pub fn describe_reference_failure(scenario: &str, check_ids: &[String]) -> String {
    let noun = if check_ids.len() == 1 {
        "check"
    } else {
        "checks"
    };
    let ids = format_list(check_ids.iter().map(String::as_str));
    format!(
        "The reference solution of {scenario} fails spec {noun} {ids}, so correct work may be rejected."
    )
}

pub fn describe_passing_starter(scenario: &str) -> String {
    format!(
        "The starter of {scenario} already passes every spec check, so this race proves nothing."
    )
}

/// Whether the results of the spec's tests reached the model, while no spec check was held out.
pub(super) fn was_shown_deciding_tests(track: &Track) -> bool {
    let iter_spec_checks = || {
        track
            .rubric
            .iter()
            .filter(|check| check.scope == Scope::Spec)
    };
    let suites: Vec<_> = iter_spec_checks()
        .filter(|check| matches!(check.kind, CheckKind::Tests | CheckKind::Command))
        .collect();
    if suites.is_empty() || iter_spec_checks().any(|check| check.holdout) {
        return false;
    }
    let is_failed_suite = |result: &CheckResult| {
        result.status == CheckStatus::Failed && suites.iter().any(|check| check.id == result.id)
    };
    let mut earlier_checkpoints = track
        .checkpoints
        .iter()
        .filter(|checkpoint| checkpoint.iteration < track.iteration);
    let has_findings = Part::Findings.is_active_in(&track.info.harness.parts);
    let has_received_findings =
        earlier_checkpoints.any(|checkpoint| checkpoint.results.iter().any(is_failed_suite));
    let has_run_checks = track
        .iter_tool_uses()
        .any(|(_, tool)| tool.name == "run_checks" && tool.result.is_some());
    has_findings && (has_received_findings || has_run_checks)
}
