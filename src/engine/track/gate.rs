//! The gate: scores a checkpoint on the visible checks. Held-out checks never run here.

use std::sync::Arc;

use serde_json::{Value, json};

use super::handle::TrackHandle;
use super::policy::list_visible_checks;
use super::{feedback, limits};
use crate::checks::{self, Grader, Judge, Submission, trajectory};
use crate::engine::prepared::PreparedScenario;
use crate::engine::termination::Termination;
use crate::events::{
    CallRole, CheckKind, CheckResult, CheckStatus, Event, NotCheckedReason, PromptSection, Score,
    ToolResult, ToolUse, Track,
};
use crate::files::Files;
use crate::prompt;
use crate::scenario::{Check, CheckDefinition, Harness};

pub struct Gate {
    handle: Arc<TrackHandle>,
    prepared: Arc<PreparedScenario>,
    grader: Grader,
    checks: Vec<Check>,
    /// The harness's own limits on tool calls. No final scoring applies them, so each iteration is
    /// held to them anew.
    iteration_checks: Vec<Check>,
}

impl Gate {
    pub fn new(
        handle: &Arc<TrackHandle>,
        prepared: &Arc<PreparedScenario>,
        harness: &Harness,
    ) -> Self {
        let (mut checks, mut iteration_checks) = (Vec::new(), Vec::new());
        for check in list_visible_checks(harness, prepared.get_scenario()) {
            let CheckDefinition::Trajectory(definition) = &check.definition else {
                checks.push(check.clone());
                continue;
            };
            if let Some(fixable_conditions) = definition.select_fixable_conditions() {
                let definition = CheckDefinition::Trajectory(fixable_conditions);
                checks.push(Check {
                    definition,
                    ..check.clone()
                });
            } else if harness.checks.iter().any(|own| own.id == check.id) {
                iteration_checks.push(check.clone());
            }
        }
        let grader = Grader::new_for_gates(&prepared.grading_context);
        Self {
            handle: Arc::clone(handle),
            prepared: Arc::clone(prepared),
            grader,
            checks,
            iteration_checks,
        }
    }

    /// Takes what has interrupted the iteration so far, if anything, and returns what has after the
    /// gate.
    pub async fn score_checkpoint(
        &self,
        files: Files,
        interruption: Option<Termination>,
    ) -> Option<Termination> {
        if interruption
            .as_ref()
            .is_some_and(|termination| !termination.is_scored())
        {
            return interruption;
        }
        let may_judge = interruption.is_none();
        self.run_all_checks(files, may_judge)
            .await
            .err()
            .or(interruption)
    }

    /// Mechanical checks run first, so that the judge is paid only for work that has passed them.
    /// Metrics run last, because a wrong answer earns no value.
    async fn run_all_checks(&self, files: Files, may_judge: bool) -> Result<(), Termination> {
        let handle = &self.handle;
        let reads_trajectory = self.checks.iter().any(Check::reads_trajectory);
        let trajectory = if reads_trajectory {
            handle.read_state(|track, _| collect_trajectory(track))
        } else {
            None
        };
        let submission = Submission { files, trajectory };
        let (metrics, other_checks): (Vec<_>, Vec<_>) = self
            .checks
            .iter()
            .partition(|check| check.get_metric().is_some());
        let (judged, mechanical): (Vec<_>, Vec<_>) = other_checks
            .into_iter()
            .partition(|check| check.get_kind() == CheckKind::Judge);
        let report_result = |result: &CheckResult| {
            emit_measurement(handle, result);
            handle.emit_event(Event::Checked(result.clone()));
        };
        handle
            .run_until_cancelled(handle.run_queued(self.grader.grade_checks(
                &mechanical,
                &submission,
                None,
                &report_result,
            )))
            .await?;
        for check in &self.iteration_checks {
            let CheckDefinition::Trajectory(definition) = &check.definition else {
                continue;
            };
            let calls = handle.read_state(|track, _| collect_calls(track, track.iteration));
            report_result(&CheckResult {
                id: check.id.clone(),
                ..trajectory::run_check(definition, &calls)
            });
        }

        let is_ready = self.get_results().iter().all(|result| {
            result.status != CheckStatus::Failed
                && result.not_checked_reason != Some(NotCheckedReason::CannotRun)
        });
        let has_budget = handle.read_state(limits::check_all_limits).is_ok();
        let mut outcome = Ok(());
        if may_judge && is_ready && has_budget && !judged.is_empty() {
            let judging = async {
                let _reservation = handle.reserve_judge_calls(&judged).await?;
                let emit = |event| handle.emit_event(event);
                let judge = self.prepared.judge.as_ref().map(|model| Judge {
                    model,
                    role: CallRole::Judge,
                    emit: &emit,
                });
                Ok(self
                    .grader
                    .grade_checks(&judged, &submission, judge.as_ref(), &report_result)
                    .await)
            };
            outcome = handle.run_until_interrupted(judging).await.map(drop);
        }
        let results = self.get_results();
        let reason = if is_ready {
            "left for the final scoring"
        } else {
            "judged once the other checks pass"
        };
        for check in judged
            .iter()
            .filter(|check| results.iter().all(|result| result.id != check.id))
        {
            report_result(&CheckResult {
                id: check.id.clone(),
                ..CheckResult::new_not_checked(NotCheckedReason::Deferred, reason)
            });
        }
        if !metrics.is_empty() {
            let measuring =
                self.grader
                    .grade_metrics(&metrics, &submission, &results, &report_result);
            handle
                .run_until_cancelled(handle.run_queued(measuring))
                .await?;
        }
        let infos: Vec<_> = self
            .checks
            .iter()
            .chain(&self.iteration_checks)
            .map(Check::to_info)
            .collect();
        handle.emit_event(Event::GateFinished(Score::from_results(
            &infos,
            &self.get_results(),
        )));
        outcome
    }

    fn get_results(&self) -> Vec<CheckResult> {
        self.handle.read_state(|track, _| {
            track
                .checkpoints
                .last()
                .map_or_default(|checkpoint| checkpoint.results.clone())
        })
    }

    /// The `run_checks` tool: the gate's checks on `files`, without its power to end the loop.
    pub async fn run_checks_tool(&self, files: Files) -> ToolResult {
        let (later, checks): (Vec<_>, Vec<_>) = self
            .checks
            .iter()
            .chain(&self.iteration_checks)
            .partition(|check| {
                matches!(check.get_kind(), CheckKind::Judge | CheckKind::Trajectory)
            });
        let submission = Submission {
            files,
            trajectory: None,
        };
        let report_result = |result: &CheckResult| emit_measurement(&self.handle, result);
        let results = self
            .handle
            .run_queued(
                self.grader
                    .grade_checks(&checks, &submission, None, &report_result),
            )
            .await;
        let lines = checks.iter().zip(&results).map(|(check, result)| {
            let mut detail = None;
            if result.status != CheckStatus::Passed || result.measurement.is_some() {
                let info = check.to_info();
                detail = Some(
                    self.handle
                        .read_state(|track, _| feedback::describe_result(track, &info, result)),
                );
            }
            let status = result.status.to_string();
            json!({ "id": check.id, "title": check.title, "status": status, "detail": detail })
        });
        let judged_later: Vec<_> = later
            .iter()
            .map(|check| format!("{} {}", check.id, check.title))
            .collect();
        let output = prompt::render_template(
            "check-results",
            &json!({ "checks": Value::from_iter(lines), "judged_later": judged_later }),
        );
        let passed_count = results
            .iter()
            .filter(|result| result.status == CheckStatus::Passed)
            .count();
        let mut summary = format!("{passed_count} of {} passed", checks.len());
        if !later.is_empty() {
            summary += &format!(", {} judged later", later.len());
        }
        ToolResult {
            ok: !checks::has_failure(&results),
            summary,
            output,
            ..ToolResult::default()
        }
    }
}

pub fn emit_measurement(handle: &TrackHandle, result: &CheckResult) {
    if let Some(measurement) = result.measurement {
        handle.emit_event(Event::Measured {
            check_id: result.id.clone(),
            measurement,
        });
    }
}

/// A track has a trajectory if it was really given our tools. An outside agent reports only what it
/// chooses to.
pub fn collect_trajectory(track: &Track) -> Option<Vec<(usize, ToolUse)>> {
    let (_, opening) = track.find_latest_opening()?;
    let had_tools = opening
        .iter()
        .any(|part| part.section == PromptSection::Tools)
        || track.iter_tool_uses().next().is_some();
    if !had_tools || track.info.harness.agent.is_some() {
        return None;
    }
    Some(collect_calls(track, 0))
}

/// Returns the tool calls from `first_iteration` on, each with its line in the log.
fn collect_calls(track: &Track, first_iteration: u32) -> Vec<(usize, ToolUse)> {
    let calls = track
        .iter_tool_uses()
        .filter(|(step, _)| step.iteration >= first_iteration);
    calls
        .map(|(step, call)| (step.line, call.clone()))
        .collect()
}
