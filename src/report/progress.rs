//! Describes what a rank counts below whole checks: the tests inside suites, and metrics' values.
//!
//! Nothing here orders tracks; `Rank` does.

use crate::events::{
    CheckInfo, CheckResult, CheckStatus, Measurement, Metric, Scope, TestCounts, Track,
    are_metrics_counted,
};
use crate::text;

/// The newest results of a set of spec checks.
pub struct Progress<'a>(Vec<(&'a CheckInfo, Option<&'a CheckResult>)>);

impl<'a> Progress<'a> {
    /// Takes the final results, or until then the latest checkpoint's.
    pub fn from_track(track: &'a Track) -> Self {
        Self(
            track
                .get_latest_results()
                .take(track.rubric.len())
                .filter(|(check, _)| check.scope == Scope::Spec)
                .collect(),
        )
    }

    pub fn from_results(
        checks: impl IntoIterator<Item = &'a CheckInfo>,
        results: &'a [CheckResult],
    ) -> Self {
        let spec_checks = checks
            .into_iter()
            .filter(|check| check.scope == Scope::Spec);
        Self(
            spec_checks
                .map(|check| (check, results.iter().find(|result| result.id == check.id)))
                .collect(),
        )
    }

    /// Leaves out the held-out checks of `track`, so that checkpoints and final results lie on one
    /// scale.
    pub fn from_visible_results(track: &'a Track, results: &'a [CheckResult]) -> Self {
        Self::from_results(track.rubric.iter().filter(|check| !check.holdout), results)
    }

    fn iter_results(&self) -> impl Iterator<Item = &'a CheckResult> {
        self.0.iter().filter_map(|(_, result)| *result)
    }

    /// The checks that pass, plus less than one check for the tests that pass inside failing
    /// suites.
    pub fn compute_points(&self) -> f64 {
        let passed_check_count = self
            .iter_results()
            .filter(|result| result.status == CheckStatus::Passed)
            .count();
        let tests = sum_tests(
            self.iter_results()
                .filter(|result| result.status == CheckStatus::Failed),
        );
        passed_check_count as f64
            + tests.passed as f64 / tests.total.max(tests.passed.saturating_add(1)) as f64
    }

    /// `compute_points` as a share of the checks.
    pub fn compute_share(&self) -> f64 {
        self.compute_points() / self.0.len().max(1) as f64
    }

    pub fn count_tests(&self) -> TestCounts {
        sum_tests(self.iter_results())
    }

    /// Each metric in the rubric's order, with its value if that counts.
    fn iter_metrics(&self) -> impl Iterator<Item = (&'a Metric, Option<Measurement>)> {
        let is_counted = are_metrics_counted(self.0.iter().copied());
        self.0.iter().filter_map(move |(check, result)| {
            let measurement = if is_counted {
                result.and_then(|result| result.measurement)
            } else {
                None
            };
            Some((check.metric.as_ref()?, measurement))
        })
    }

    /// What the count of checks hides: `7/8 tests` while some fail, or else the first metric's
    /// value.
    pub fn describe_detail(&self) -> Option<String> {
        let TestCounts { passed, total } = self.count_tests();
        if passed < total {
            return Some(format!("{passed}/{total} tests"));
        }
        self.iter_metrics()
            .find_map(|(metric, measurement)| Some(format_value(metric, measurement?.value)))
    }

    /// For two tracks that pass equally many checks: what separates them, as in
    /// `7/8 tests against 3/8`.
    pub(super) fn describe_lead_over(&self, rival: &Self) -> Option<String> {
        let (own, other) = (self.count_tests(), rival.count_tests());
        if own.passed != other.passed {
            return Some(format!(
                "{}/{} tests against {}/{}",
                own.passed, own.total, other.passed, other.total
            ));
        }
        self.iter_metrics()
            .zip(rival.iter_metrics())
            .find_map(|((metric, own), (_, other))| {
                let own = own?;
                let rival_value = match other {
                    Some(other) if own.is_within_noise_of(other) => return None,
                    Some(other) => format_value(metric, other.value),
                    None => "no value".to_owned(),
                };
                Some(format!(
                    "{} against {rival_value}",
                    format_value(metric, own.value)
                ))
            })
    }
}

/// Keeps enough digits to tell apart two values that decide a race.
fn format_value(metric: &Metric, value: f64) -> String {
    text::append_unit(text::format_number(value, 12), metric.unit.as_deref())
}

fn sum_tests<'a>(results: impl Iterator<Item = &'a CheckResult>) -> TestCounts {
    results
        .filter_map(|result| result.tests)
        .fold(TestCounts::default(), |sum, tests| TestCounts {
            passed: sum.passed.saturating_add(tests.passed),
            total: sum.total.saturating_add(tests.total),
        })
}
