//! The tests that a `tests` check requires by name, and a run's result against them.

use std::collections::{BTreeMap, BTreeSet};

use super::command::Execution;
use super::junit;
use super::test_case::{self, ID_SEPARATOR, TestCase, TestOutcome, TestScope};
use crate::events::{CheckResult, CheckStatus, TestCounts};
use crate::text;

const MAX_MISSING_SHOWN: usize = 8;

#[derive(Default)]
pub struct ExpectedTests {
    /// By id, how many cases must pass.
    counts: BTreeMap<String, usize>,
    /// The ids that the reference run skipped.
    skipped_ids: BTreeSet<String>,
    /// False if a suite failed to load, so that there may be graders' tests whose names are not
    /// known.
    pub is_complete: bool,
}

impl ExpectedTests {
    /// Every test of `cases` that was not skipped.
    pub fn from_cases<'a>(cases: impl IntoIterator<Item = &'a TestCase>) -> Self {
        let mut expected = Self::default();
        let mut has_failed_suite = false;
        for case in cases {
            if case.outcome == TestOutcome::Skipped {
                expected.skipped_ids.insert(case.id.clone());
            } else if case.scope == TestScope::Suite {
                has_failed_suite = true;
            } else {
                *expected.counts.entry(case.id.clone()).or_default() += 1;
            }
        }
        expected.is_complete = !has_failed_suite && !expected.is_empty();
        expected
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// Also expects the `cases` whose names were not known. Skipped ones are left out if
    /// `allows_skips`.
    pub fn add_unknown<'a>(
        &mut self,
        cases: impl Iterator<Item = &'a TestCase>,
        allows_skips: bool,
    ) {
        let is_unknown = |case: &&TestCase| {
            !self.counts.contains_key(&case.id) && !self.skipped_ids.contains(&case.id)
        };
        let unknown_cases: Vec<_> = cases.filter(is_unknown).collect();
        for case in unknown_cases {
            let is_expected = if case.outcome == TestOutcome::Skipped {
                !allows_skips
            } else {
                case.scope != TestScope::Suite
            };
            if is_expected {
                *self.counts.entry(case.id.clone()).or_default() += 1;
            }
        }
    }

    /// With `is_regression`, the outcome of a test that is not expected is ignored.
    pub fn score_execution(&self, execution: &Execution, is_regression: bool) -> CheckResult {
        let Execution { result, cases, .. } = execution;
        let mut cases_by_id = BTreeMap::<&str, Vec<&TestCase>>::new();
        for case in cases {
            cases_by_id.entry(&case.id).or_default().push(case);
        }
        let mut counts = TestCounts::default();
        let mut missing_lines = Vec::new();
        for (id, &expected_count) in &self.counts {
            let passed_count = count_passed(&cases_by_id, id).min(expected_count);
            counts.passed += passed_count;
            counts.total += expected_count;
            if passed_count < expected_count {
                let is_skipped = cases
                    .iter()
                    .any(|case| case.outcome == TestOutcome::Skipped && case.id == *id);
                let reason = if is_skipped {
                    "was skipped"
                } else {
                    "did not run"
                };
                missing_lines.push(format!("{id} {reason}"));
            }
        }
        let is_relevant =
            |case: &&TestCase| self.counts.contains_key(&case.id) || case.scope == TestScope::Suite;
        let verdict = if result.status == CheckStatus::NotChecked || cases.is_empty() {
            None
        } else if missing_lines.is_empty() {
            let has_passed =
                !self.is_empty() && (result.status == CheckStatus::Passed || is_regression);
            has_passed.then(|| CheckResult::new_passed(junit::describe_pass(counts.passed, cases)))
        } else if is_regression
            && let Some(finding) = test_case::describe_failures(cases.iter().filter(is_relevant))
        {
            Some(CheckResult::new_failed(finding))
        } else if is_regression || result.status == CheckStatus::Passed {
            Some(CheckResult::new_failed(describe_missing(
                &missing_lines,
                counts,
            )))
        } else {
            None
        };
        let result = match verdict {
            Some(verdict) => verdict.with_output(&result.output),
            None => result.clone(),
        };
        CheckResult {
            tests: Some(counts),
            ..result
        }
    }
}

/// A JavaScript test that fails before it declares its subtests becomes their suite once it passes.
fn count_passed(cases_by_id: &BTreeMap<&str, Vec<&TestCase>>, id: &str) -> usize {
    if let Some(cases) = cases_by_id.get(id) {
        return cases
            .iter()
            .filter(|case| case.outcome == TestOutcome::Passed)
            .count();
    }
    let prefix = format!("{id}{ID_SEPARATOR}");
    let subtests = cases_by_id
        .range(prefix.as_str()..)
        .take_while(|(other, _)| other.starts_with(&prefix));
    let subtests: Vec<_> = subtests.flat_map(|(_, cases)| cases).collect();
    usize::from(
        !subtests.is_empty()
            && subtests
                .iter()
                .all(|case| case.outcome == TestOutcome::Passed),
    )
}

fn describe_missing(missing_lines: &[String], counts: TestCounts) -> String {
    let mut lines: Vec<_> = missing_lines
        .iter()
        .take(MAX_MISSING_SHOWN)
        .map(|line| text::to_single_line(line, 200))
        .collect();
    if missing_lines.len() > MAX_MISSING_SHOWN {
        lines.push(format!(
            "and {} more",
            missing_lines.len() - MAX_MISSING_SHOWN
        ));
    }
    let total = text::format_count(counts.total, "expected test");
    format!("{} of {total} passed: {}", counts.passed, lines.join("\n"))
}
