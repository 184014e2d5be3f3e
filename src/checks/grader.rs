//! Grades a submission: orders the checks, dispatches on their kind, and caches results.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::future::{FutureExt, join_all};

use super::grading_context::{GradingContext, Revision};
use super::judge::Judge;
use super::submission::Submission;
use super::{reference, structure, trajectory};
use crate::events::{CheckResult, CheckStatus, NotCheckedReason};
use crate::files::Files;
use crate::scenario::{Check, CheckDefinition, StructureCheck};
use crate::sync::lock_mutex;
use crate::text;
use crate::workspace::Workspace;

#[derive(Clone, Copy, PartialEq, Eq)]
enum GradingPhase {
    /// Grades the scenario's own files, in runs that every track shares.
    Shared(Revision),
    Gate,
    FinalScoring,
}

/// Grades one track's work.
pub struct Grader {
    context: Arc<GradingContext>,
    phase: GradingPhase,
    /// By check id: the workspace copy that keeps a Cargo or Go build cache between gates.
    cached_workspaces: Mutex<HashMap<String, Workspace>>,
    /// By check id and input hash, so that a gate never grades unchanged work twice.
    result_cache: Mutex<HashMap<(String, u64), CheckResult>>,
}

impl Grader {
    fn new(context: &Arc<GradingContext>, phase: GradingPhase) -> Self {
        Self {
            context: Arc::clone(context),
            phase,
            cached_workspaces: Mutex::default(),
            result_cache: Mutex::default(),
        }
    }

    pub fn new_for_gates(context: &Arc<GradingContext>) -> Self {
        Self::new(context, GradingPhase::Gate)
    }

    /// For the unmodified starter. It never waits for the reference solution, so its tests are
    /// their own expected set.
    pub fn new_for_baseline(context: &Arc<GradingContext>) -> Self {
        Self::new(context, GradingPhase::Shared(Revision::Starter))
    }

    pub fn new_for_reference_solution(context: &Arc<GradingContext>) -> Self {
        Self::new(context, GradingPhase::Shared(Revision::Solution))
    }

    /// The only grader that runs a track's code with the held-out files mounted.
    pub fn new_for_final_scoring(context: &Arc<GradingContext>) -> Self {
        Self::new(context, GradingPhase::FinalScoring)
    }

    /// Runs `checks` concurrently, metrics last, and passes each result to `report_result` when it
    /// is ready.
    /// Returns the results in the order of `checks`.
    pub async fn grade_checks(
        &self,
        checks: &[&Check],
        submission: &Submission,
        judge: Option<&Judge<'_>>,
        report_result: &(dyn Fn(&CheckResult) + Sync),
    ) -> Vec<CheckResult> {
        let (metrics, other_checks): (Vec<_>, Vec<_>) = checks
            .iter()
            .partition(|check| check.get_metric().is_some());
        let mut results = self
            .grade_concurrently(&other_checks, submission, judge, report_result)
            .await;
        results.extend(
            self.grade_metrics(&metrics, submission, &results, report_result)
                .await,
        );
        results.sort_by_key(|result| checks.iter().position(|check| check.id == result.id));
        results
    }

    /// Measures `metrics`, unless `other_results` shows a wrong answer, which earns no value.
    pub async fn grade_metrics(
        &self,
        metrics: &[&Check],
        submission: &Submission,
        other_results: &[CheckResult],
        report_result: &(dyn Fn(&CheckResult) + Sync),
    ) -> Vec<CheckResult> {
        let failed_prerequisite = self.context.scenario.rubric.iter().find(|check| {
            let is_failure = |result: &CheckResult| {
                result.id == check.id && result.status == CheckStatus::Failed
            };
            other_results.iter().any(is_failure) && check.to_info().is_metric_prerequisite()
        });
        let Some(Check { id, .. }) = failed_prerequisite else {
            return self
                .grade_concurrently(metrics, submission, None, report_result)
                .await;
        };
        let results = metrics.iter().map(|metric| CheckResult {
            id: metric.id.clone(),
            ..CheckResult::new_failed(format!("not measured until check {id} passes"))
        });
        results.inspect(report_result).collect()
    }

    async fn grade_concurrently(
        &self,
        checks: &[&Check],
        submission: &Submission,
        judge: Option<&Judge<'_>>,
        report_result: &(dyn Fn(&CheckResult) + Sync),
    ) -> Vec<CheckResult> {
        let mut files_hash = None;
        if self.phase == GradingPhase::Gate && !checks.is_empty() {
            files_hash = Some(submission.hash_files());
        }
        let mut gradings = Vec::new();
        for check in checks {
            gradings.push(async move {
                let mut result = self
                    .grade_with_cache(check, submission, judge, files_hash)
                    .await;
                result.id.clone_from(&check.id);
                report_result(&result);
                result
            });
        }
        join_all(gradings).await
    }

    /// Bypasses the cache if `files_hash` is `None`.
    async fn grade_with_cache(
        &self,
        check: &Check,
        submission: &Submission,
        judge: Option<&Judge<'_>>,
        files_hash: Option<u64>,
    ) -> CheckResult {
        let key = files_hash.map(|hash| (check.id.clone(), submission.hash_inputs(check, hash)));
        if let Some(key) = &key
            && let Some(result) = lock_mutex(&self.result_cache).get(key)
        {
            return result.clone();
        }
        let started_at = Instant::now();
        // Boxed, because the compiler's recursion limit is reached on the nested future's type.
        let mut result = self.grade_check(check, submission, judge).boxed().await;
        result.duration_ms = started_at.elapsed().as_millis() as u64;
        if let Some(key) = key
            && result.not_checked_reason != Some(NotCheckedReason::CannotRun)
        {
            lock_mutex(&self.result_cache).insert(key, result.clone());
        }
        result
    }

    async fn grade_check(
        &self,
        check: &Check,
        submission: &Submission,
        judge: Option<&Judge<'_>>,
    ) -> CheckResult {
        let calls = submission.trajectory.as_deref();
        if check.reads_trajectory() {
            match calls {
                None => {
                    return CheckResult::new_not_checked(
                        NotCheckedReason::NotApplicable,
                        "no tools of ours on this track",
                    );
                }
                Some([]) => return CheckResult::new_failed("no tool was called"),
                Some(_) => {}
            }
        }
        match &check.definition {
            CheckDefinition::Command(_)
            | CheckDefinition::Tests(_)
            | CheckDefinition::Metric(_)
            | CheckDefinition::Browser(_) => self.grade_in_sandbox(check, &submission.files).await,
            CheckDefinition::Structure(definition) => {
                self.grade_structure(definition, &submission.files).await
            }
            CheckDefinition::Trajectory(definition) => {
                trajectory::run_check(definition, calls.unwrap_or_default())
            }
            CheckDefinition::Judge(definition) => match judge {
                Some(judge) => {
                    judge
                        .run_check(definition, &self.context.scenario, submission)
                        .await
                }
                None => {
                    CheckResult::new_not_checked(NotCheckedReason::CannotRun, "no judge was given")
                }
            },
        }
    }

    async fn grade_structure(&self, definition: &StructureCheck, files: &Files) -> CheckResult {
        let definition = definition.clone();
        let starter = self.context.scenario.starter.clone();
        let files = files.clone();
        tokio::task::spawn_blocking(move || structure::run_check(&definition, &starter, &files))
            .await
            .unwrap_or_else(|error| {
                CheckResult::new_not_checked(NotCheckedReason::CannotRun, error.to_string())
            })
    }

    async fn grade_in_sandbox(&self, check: &Check, files: &Files) -> CheckResult {
        let context = &self.context;
        if let GradingPhase::Shared(revision) = self.phase {
            return reference::score_alone(check, &context.execute_shared(check, revision).await);
        }
        let is_final = self.phase == GradingPhase::FinalScoring;
        let mut cached_workspace = lock_mutex(&self.cached_workspaces).remove(&check.id);
        let (execution, requirement) = tokio::join!(
            context.execute_check(check, files, is_final, &mut cached_workspace),
            context.get_requirement(check)
        );
        if !is_final && let Some(workspace) = cached_workspace {
            lock_mutex(&self.cached_workspaces).insert(check.id.clone(), workspace);
        }
        let mut result = context.score_execution(check, files, &execution, requirement);
        if result.status == CheckStatus::Failed && !execution.reverted_paths.is_empty() {
            let paths = text::to_single_line(&execution.reverted_paths.join(", "), 400);
            result.detail += &format!(
                "\n\nThe check ignored changes to tests, their configuration and build output: {paths}"
            );
        }
        result
    }
}

pub fn has_failure(results: &[CheckResult]) -> bool {
    results
        .iter()
        .any(|result| result.status == CheckStatus::Failed)
}
