//! Validates a rubric: it passes the solution, fails the starter and each fault, and is
//! deterministic.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::checks::{Grader, GradingContext, Judge, Submission};
use crate::events::{CheckKind, CheckResult, CheckStatus, Limits, Scope};
use crate::files::Files;
use crate::scenario::{Check, Scenario};
use crate::text;

const MAX_ITERATIONS: u32 = 100;
const MAX_TOOL_CALLS: u32 = 5_000;
const MAX_TIME: Duration = Duration::from_hours(24);

/// One requirement of a sound rubric. It is met if `problems` is empty.
pub struct ValidationResult {
    pub statement: String,
    pub problems: Vec<String>,
}

/// Grades file trees, so it skips checks that need a trajectory, and judge checks if `judge` is
/// `None`.
pub struct RubricValidator<'a> {
    pub grading_context: &'a Arc<GradingContext>,
    pub judge: Option<&'a Judge<'a>>,
}

impl<'a> RubricValidator<'a> {
    pub fn get_skip_reason(&self, check: &Check) -> Option<&'static str> {
        if check.reads_trajectory() {
            return Some("it reads a track's tool calls");
        }
        (check.get_kind() == CheckKind::Judge && self.judge.is_none()).then_some("it needs --judge")
    }

    pub fn list_checks(&self) -> Vec<&'a Check> {
        self.grading_context
            .scenario
            .rubric
            .iter()
            .filter(|check| self.get_skip_reason(check).is_none())
            .collect()
    }

    /// Grades `files` as the final scoring of a race does.
    pub async fn score_files(&self, checks: &[&Check], files: &Files) -> Vec<CheckResult> {
        self.grade_files(
            Grader::new_for_final_scoring(self.grading_context),
            checks,
            files,
        )
        .await
    }

    async fn grade_files(
        &self,
        grader: Grader,
        checks: &[&Check],
        files: &Files,
    ) -> Vec<CheckResult> {
        grader
            .grade_checks(
                checks,
                &Submission {
                    files: files.clone(),
                    trajectory: None,
                },
                self.judge,
                &|_| (),
            )
            .await
    }

    /// Calls `report` with each result as soon as it is known. Returns whether all requirements are
    /// met.
    pub async fn validate_rubric(&self, report: impl Fn(&ValidationResult)) -> bool {
        let scenario = &self.grading_context.scenario;
        let mut is_sound = true;
        let mut report_result = |statement: String, problems: Vec<String>| {
            is_sound &= problems.is_empty();
            report(&ValidationResult {
                statement,
                problems,
            });
        };
        report_result(
            "the loop is bounded".into(),
            find_unbounded_loop_problems(scenario),
        );

        let checks = self.list_checks();
        let mut inconsistencies = Vec::new();
        let mut problems = vec!["there is no solution/; put a reference answer there".to_owned()];
        let mut passed_ids = BTreeSet::new();
        if let Some(solution) = &self.grading_context.solution {
            let results = self.score_files(&checks, solution).await;
            passed_ids.extend(
                results
                    .iter()
                    .filter(|result| result.status == CheckStatus::Passed)
                    .map(|result| result.id.clone()),
            );
            problems = results
                .iter()
                .filter(|result| result.status != CheckStatus::Passed)
                .map(describe_result)
                .collect();
            inconsistencies.extend(
                self.find_inconsistent_results("the solution", solution, &results)
                    .await,
            );
        }
        report_result(
            format!(
                "the solution passes {}",
                text::format_count(checks.len(), "check")
            ),
            problems,
        );

        let results = self.score_files(&checks, &scenario.starter).await;
        let graded = checks.iter().zip(&results);
        let failing = graded.filter(|(check, result)| {
            check.to_info().scope == Scope::Spec && result.status == CheckStatus::Failed
        });
        let failing_ids: Vec<_> = failing.map(|(check, _)| check.id.as_str()).collect();
        if failing_ids.is_empty() {
            let message =
                "it fails no spec check, so a race would prove nothing; add a check that it fails";
            report_result("the starter fails".into(), vec![message.into()]);
        } else {
            report_result(
                format!("the starter fails {}", failing_ids.join(", ")),
                Vec::new(),
            );
        }
        inconsistencies.extend(
            self.find_inconsistent_results("the starter", &scenario.starter, &results)
                .await,
        );

        for name in list_fault_names(scenario) {
            let error_message = self.explain_missed_fault(&name, &passed_ids).await;
            let expected_check = scenario
                .manifest
                .faults
                .get(&name)
                .and_then(|id| self.find_check(id));
            if expected_check.is_none_or(|check| self.get_skip_reason(check).is_none()) {
                let attribution = expected_check
                    .map(|check| format!(" by {}", check.id))
                    .unwrap_or_default();
                report_result(
                    format!("faults/{name} is caught{attribution}"),
                    error_message.into_iter().collect(),
                );
            }
        }
        report_result("results repeat".into(), inconsistencies);
        is_sound
    }

    fn find_check(&self, id: &str) -> Option<&'a Check> {
        self.grading_context
            .scenario
            .rubric
            .iter()
            .find(|check| check.id == id)
    }

    /// Why a faulty variant is not caught by the check that is meant for it.
    /// `passed_ids` are the checks that the solution passes.
    async fn explain_missed_fault(
        &self,
        name: &str,
        passed_ids: &BTreeSet<String>,
    ) -> Option<String> {
        let scenario = &self.grading_context.scenario;
        let Some(id) = scenario.manifest.faults.get(name) else {
            return Some(format!(
                "no check is named for it; add {name} = \"CHECK ID\" to [faults] in scenario.toml"
            ));
        };
        let Some(check) = self.find_check(id) else {
            let hint =
                text::format_suggestion(id, scenario.rubric.iter().map(|check| check.id.as_str()));
            return Some(format!(
                "[faults] in scenario.toml names the check \"{id}\", and there is none.{hint}"
            ));
        };
        let fault = scenario.extract_directory(&format!("faults/{name}"));
        if fault.is_empty() {
            return Some(
                "[faults] in scenario.toml names it, but the directory is missing or empty".into(),
            );
        }
        if !passed_ids.contains(id) {
            return Some(format!(
                "not proved: {id} must pass on the solution before its failure can show the fault"
            ));
        }
        let mut files = self.grading_context.solution.clone()?;
        files.extend(fault);
        let result = self.score_files(&[check], &files).await.pop()?;
        if result.status == CheckStatus::Failed {
            return None;
        }
        Some(describe_result(&result))
    }

    /// Grades again, and this time runs the visible checks as a gate does: without the held-out
    /// files.
    async fn find_inconsistent_results(
        &self,
        subject: &str,
        files: &Files,
        first: &[CheckResult],
    ) -> Vec<String> {
        let (held_out, visible): (Vec<_>, Vec<_>) = self
            .list_checks()
            .into_iter()
            .partition(|check| check.holdout);
        let (gate_results, final_results) = tokio::join!(
            self.grade_files(Grader::new_for_gates(self.grading_context), &visible, files),
            self.score_files(&held_out, files)
        );
        let changed = gate_results
            .iter()
            .chain(&final_results)
            .filter_map(|second| {
                let first = first
                    .iter()
                    .find(|result| result.id == second.id && result.status != second.status)?;
                Some(format!(
                    "on {subject}, {} {} and then {}: {}",
                    first.id,
                    first.status,
                    second.status,
                    second.get_headline()
                ))
            });
        changed.collect()
    }
}

fn describe_result(result: &CheckResult) -> String {
    format!("{} {}: {}", result.id, result.status, result.detail)
}

fn list_fault_names(scenario: &Scenario) -> BTreeSet<String> {
    let names = scenario
        .extract_directory("faults")
        .into_keys()
        .filter_map(|path| Some(path.split_once('/')?.0.to_owned()));
    names
        .chain(scenario.manifest.faults.keys().cloned())
        .collect()
}

/// Finds limits too high to bound a loop, and rubrics with no check that could end one.
fn find_unbounded_loop_problems(scenario: &Scenario) -> Vec<String> {
    let limits = scenario
        .manifest
        .limits
        .apply_without_raising(Limits::default());
    let time = Duration::from_millis(limits.time_ms);
    let ceilings = [
        (
            "iterations",
            limits.iterations > MAX_ITERATIONS,
            MAX_ITERATIONS.to_string(),
        ),
        (
            "tool_calls",
            limits.tool_calls > MAX_TOOL_CALLS,
            MAX_TOOL_CALLS.to_string(),
        ),
        (
            "time",
            time > MAX_TIME,
            humantime::format_duration(MAX_TIME).to_string(),
        ),
    ];
    let excessive = ceilings.into_iter().filter(|(_, is_over, _)| *is_over);
    let mut problems: Vec<_> = excessive
        .map(|(key, _, maximum)| {
            format!("`{key}` in [limits] is no real bound; set it to {maximum} or less")
        })
        .collect();
    let long_running = scenario
        .rubric
        .iter()
        .filter(|check| check.timeout.is_some_and(|timeout| timeout > time));
    problems.extend(long_running.map(|check| {
        format!(
            "the `timeout` of {} is longer than a whole track's {}",
            check.id,
            humantime::format_duration(time)
        )
    }));
    if !scenario
        .rubric
        .iter()
        .any(|check| !check.holdout && !check.reads_trajectory())
    {
        problems.push(
            "no visible check reads the work, so the gate cannot tell when it is done; add one"
                .into(),
        );
    }
    problems
}
