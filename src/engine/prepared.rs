//! A scenario that is ready to run. All of its tracks and trials share it.

use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::checks::{Grader, GradingContext, Submission};
use crate::events::{CheckResult, CheckStatus, Event, Scope, Score};
use crate::files::Files;
use crate::model::Model;
use crate::scenario::{Check, Scenario};

pub struct PreparedScenario {
    pub grading_context: Arc<GradingContext>,
    pub judge: Option<Model>,
    baseline: OnceCell<Vec<CheckResult>>,
}

impl PreparedScenario {
    pub fn new(grading_context: Arc<GradingContext>, judge: Option<Model>) -> Self {
        Self {
            grading_context,
            judge,
            baseline: OnceCell::new(),
        }
    }

    pub fn get_scenario(&self) -> &Scenario {
        &self.grading_context.scenario
    }

    /// Returns the results of the visible mechanical checks on the untouched starter. They run only
    /// once.
    pub async fn compute_baseline(&self) -> &[CheckResult] {
        self.baseline
            .get_or_init(|| self.grade_starter(false))
            .await
    }

    /// Returns the events that say whether a race on this scenario can prove anything.
    pub async fn audit_scenario(&self) -> Vec<Event> {
        let starter_event = self.score_starter().await;
        let check_ids = self.find_reference_failures().await;
        if check_ids.is_empty() {
            return vec![starter_event];
        }
        vec![
            Event::ReferenceFailed {
                scenario: self.get_scenario().name.clone(),
                check_ids,
            },
            starter_event,
        ]
    }

    /// Also finds out whether the starter already passes, which makes a race that proves nothing.
    async fn score_starter(&self) -> Event {
        let scenario = self.get_scenario();
        let results = self.compute_baseline().await.to_vec();
        let spec_checks: Vec<_> = scenario
            .rubric
            .iter()
            .map(Check::to_info)
            .filter(|check| check.scope == Scope::Spec)
            .collect();
        let mut all_results = results.clone();
        if Score::from_results(spec_checks.iter().filter(|check| !check.holdout), &results)
            .are_all_passed()
        {
            all_results.extend(self.grade_starter(true).await);
        }
        let is_already_passing = Score::from_results(&spec_checks, &all_results).are_all_passed();
        Event::StarterScored {
            scenario: scenario.name.clone(),
            results,
            is_already_passing,
        }
    }

    /// Returns the ids of the mechanical `spec` checks that the reference solution fails, if there
    /// is one.
    async fn find_reference_failures(&self) -> Vec<String> {
        let Some(solution) = &self.grading_context.solution else {
            return Vec::new();
        };
        let grader = Grader::new_for_reference_solution(&self.grading_context);
        let results = self
            .grade_files(&grader, solution, |check| {
                check.scope == Scope::Spec && !check.is_regression()
            })
            .await;
        let failures = results
            .into_iter()
            .filter(|result| result.status == CheckStatus::Failed);
        failures.map(|result| result.id).collect()
    }

    async fn grade_starter(&self, is_held_out: bool) -> Vec<CheckResult> {
        let grader = Grader::new_for_baseline(&self.grading_context);
        self.grade_files(&grader, &self.get_scenario().starter, |check| {
            check.holdout == is_held_out
        })
        .await
    }

    /// Runs the checks that satisfy `is_selected` and need neither a judge nor a trajectory.
    async fn grade_files(
        &self,
        grader: &Grader,
        files: &Files,
        is_selected: impl Fn(&Check) -> bool,
    ) -> Vec<CheckResult> {
        let checks: Vec<_> = self
            .get_scenario()
            .rubric
            .iter()
            .filter(|check| {
                is_selected(check) && check.get_judge().is_none() && !check.reads_trajectory()
            })
            .collect();
        let submission = Submission {
            files: files.clone(),
            trajectory: None,
        };
        grader
            .grade_checks(&checks, &submission, None, &|_| ())
            .await
    }
}
