//! Derives what a check requires from its runs on the reference solution and on the starter.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::command::Execution;
use super::expected::ExpectedTests;
use super::file_roles::{compile_verbose_pattern, is_test_file};
use super::grading_context::{GradingContext, Revision};
use super::protection::runs_graders_tests;
use super::test_case::{TestCase, TestOutcome, TestScope};
use crate::events::{CheckKind, CheckResult, CheckStatus, TestCounts};
use crate::files::{self, File, Files};
use crate::scenario::Check;

/// A call, decorator or option that skips a test. A word in a test's name is not one.
static SKIP_MARKER: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"[.@]([sS]kip(If|if|Unless|Test|f|Now)?|todo|runIf)\b | \b(skip|todo)\s*[(:=]
        | \b(SkipTest|importorskip|xfail|expectedFailure|\w+_SKIP)\b | \#\[(cfg_attr.*)?ignore
        | \bx(it|test|describe)\( | <skipped",
    )
});

pub(super) enum CheckRequirement {
    /// The command's own result decides.
    Command,
    Tests(ExpectedTests),
    /// A regression check of which the reference solution passes nothing.
    Nothing,
}

impl GradingContext {
    pub(super) async fn get_requirement(&self, check: &Check) -> CheckRequirement {
        if check.is_regression() && self.solution.is_some() {
            let Execution { result, cases, .. } =
                self.execute_shared(check, Revision::Solution).await;
            if result.status == CheckStatus::Failed
                && !cases.iter().any(|case| case.outcome == TestOutcome::Passed)
            {
                return CheckRequirement::Nothing;
            }
        }
        if check.get_kind() == CheckKind::Tests {
            CheckRequirement::Tests(self.find_expected_tests(check).await)
        } else {
            CheckRequirement::Command
        }
    }

    async fn find_expected_tests(&self, check: &Check) -> ExpectedTests {
        let starter = &self.scenario.starter;
        let Some(solution) = &self.solution else {
            return self.find_baseline_tests(check).await;
        };
        let mut cases = self.execute_shared(check, Revision::Solution).await.cases;
        if cases.iter().all(|case| case.scope == TestScope::Suite) {
            return self.find_baseline_tests(check).await;
        }
        let is_complete = check.is_regression() || ExpectedTests::from_cases(&cases).is_complete;
        if check.is_regression() {
            cases.retain(|case| case.outcome == TestOutcome::Passed);
        }
        // No other solution can be required to repeat the names of the tests that this one adds.
        let added_test_text = read_changed_tests(starter, solution);
        let has_added_name = || {
            cases
                .iter()
                .any(|case| added_test_text.contains(case.get_function_name()))
        };
        if !added_test_text.is_empty() && (!check.reads_graders_files() || has_added_name()) {
            let graders_ids = self
                .list_test_ids(check, Revision::SolutionWithoutTests)
                .await;
            cases.retain(|case| graders_ids.contains(&case.id));
        }
        if cases.iter().any(|case| case.scope == TestScope::Source) {
            let starter_ids = self.list_test_ids(check, Revision::Starter).await;
            cases.retain(|case| case.scope != TestScope::Source || starter_ids.contains(&case.id));
        }
        let mut expected = ExpectedTests::from_cases(&cases);
        expected.is_complete = is_complete;
        expected
    }

    async fn find_baseline_tests(&self, check: &Check) -> ExpectedTests {
        ExpectedTests::from_cases(&self.execute_shared(check, Revision::Starter).await.cases)
    }

    async fn list_test_ids(&self, check: &Check, revision: Revision) -> BTreeSet<String> {
        self.execute_shared(check, revision)
            .await
            .cases
            .into_iter()
            .map(|case| case.id)
            .collect()
    }

    /// `execution` is the run of `check` on `files`.
    pub(super) fn score_execution(
        &self,
        check: &Check,
        files: &Files,
        execution: &Execution,
        requirement: CheckRequirement,
    ) -> CheckResult {
        match requirement {
            CheckRequirement::Command => execution.result.clone(),
            CheckRequirement::Nothing => CheckResult {
                tests: (check.get_kind() == CheckKind::Tests).then(TestCounts::default),
                ..CheckResult::new_passed("no existing test applies to this task")
            },
            CheckRequirement::Tests(mut expected) => {
                if !expected.is_complete {
                    self.add_graders_tests(&mut expected, check, files, &execution.cases);
                }
                expected
                    .score_execution(execution, check.is_regression() && self.solution.is_some())
            }
        }
    }

    /// For a suite that loaded on neither the solution nor the starter: expects the tests that
    /// `files` did not add.
    fn add_graders_tests(
        &self,
        expected: &mut ExpectedTests,
        check: &Check,
        files: &Files,
        cases: &[TestCase],
    ) {
        let scenario = &self.scenario;
        let added_test_text = read_changed_tests(&scenario.starter, files);
        if !added_test_text.is_empty() && !runs_graders_tests(check, &scenario.starter) {
            return;
        }
        let is_graders_file = |path: &str| match path.split_once('/') {
            Some(("starter", path)) => is_test_file(path),
            Some((directory, _)) => matches!(directory, "checks" | "holdout"),
            None => false,
        };
        let graders_text = join_texts(
            scenario
                .files
                .iter()
                .filter(|(path, _)| is_graders_file(path))
                .map(|(_, file)| file),
        );
        let is_added = |case: &TestCase| {
            let name = case.get_function_name();
            case.scope == TestScope::Source
                || added_test_text.contains(name) && !graders_text.contains(name)
        };
        // The solution caused a skip if the graders' files contain no skip marker.
        expected.add_unknown(
            cases.iter().filter(|case| !is_added(case)),
            SKIP_MARKER.is_match(&graders_text),
        );
    }
}

/// The text of the test files that `files` adds to `starter` or changes.
fn read_changed_tests(starter: &Files, files: &Files) -> String {
    let changes = files::compute_changes(starter, files);
    join_texts(
        changes
            .iter()
            .filter(|change| is_test_file(&change.path))
            .filter_map(|change| change.after.as_ref()),
    )
}

fn join_texts<'a>(files: impl Iterator<Item = &'a File>) -> String {
    files.filter_map(File::as_text).collect()
}

/// The result of a run whose own tests are the expected ones.
pub(super) fn score_alone(check: &Check, execution: &Execution) -> CheckResult {
    if check.get_kind() == CheckKind::Tests {
        ExpectedTests::from_cases(&execution.cases).score_execution(execution, false)
    } else {
        execution.result.clone()
    }
}
