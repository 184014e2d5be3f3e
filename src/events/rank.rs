//! The one ranking of progress. The plateau, `keep_best`, the screen and the verdict all use it.

use std::cmp::Ordering;

use super::check::{CheckInfo, CheckResult, CheckStatus, Direction, Measurement, Scope};

/// Ranks a track's final results, or a checkpoint's.
///
/// [`Rank::compare_within_noise`] decides ties and gains. `Ord` ignores measurement noise, because
/// sorting needs a total order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub is_accepted: bool,
    pub spec: ScopeRank,
    /// Only checkpoints rank by house checks, since the raw track is never told them.
    pub house: ScopeRank,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScopeRank {
    pub passed_check_count: usize,
    pub passed_test_count: usize,
    /// In the rubric's order. `None`, for a metric without a value that counts, is lowest.
    metrics: Vec<Option<OrientedValue>>,
}

/// A measurement, negated if its metric is minimized, so that greater is always better.
#[derive(Clone, Copy, Debug)]
struct OrientedValue(Measurement);

type CheckWithResult<'a> = (&'a CheckInfo, Option<&'a CheckResult>);

impl Rank {
    pub fn from_checkpoint_results<'a>(checks: impl Iterator<Item = CheckWithResult<'a>>) -> Self {
        let checks: Vec<_> = checks.collect();
        let counts_metrics = are_metrics_counted(checks.iter().copied());
        let rank_scope = |scope| {
            ScopeRank::new(
                checks.iter().filter(|(check, _)| check.scope == scope),
                counts_metrics,
            )
        };
        Self {
            is_accepted: false,
            spec: rank_scope(Scope::Spec),
            house: rank_scope(Scope::House),
        }
    }

    pub fn from_final_results<'a>(
        is_accepted: bool,
        checks: impl Iterator<Item = CheckWithResult<'a>>,
    ) -> Self {
        Self {
            is_accepted,
            house: ScopeRank::default(),
            ..Self::from_checkpoint_results(checks)
        }
    }

    /// Like `cmp`, but two measurements within each other's noise are equal.
    pub fn compare_within_noise(&self, other: &Self) -> Ordering {
        let by_acceptance = self.is_accepted.cmp(&other.is_accepted);
        by_acceptance
            .then_with(|| self.spec.compare_within_noise(&other.spec))
            .then_with(|| self.house.compare_within_noise(&other.house))
    }
}

/// A wrong answer earns no value: metrics count only if every visible spec check of another kind
/// has a result, and none failed. One that is not checked says nothing against the answer.
pub fn are_metrics_counted<'a>(checks: impl Iterator<Item = CheckWithResult<'a>>) -> bool {
    let mut prerequisites = checks.filter(|(check, _)| check.is_metric_prerequisite());
    prerequisites
        .all(|(_, result)| result.is_some_and(|result| result.status != CheckStatus::Failed))
}

impl ScopeRank {
    fn new<'a>(
        checks: impl Iterator<Item = &'a CheckWithResult<'a>>,
        counts_metrics: bool,
    ) -> Self {
        let mut rank = Self::default();
        for &(check, mut result) in checks {
            if let Some(metric) = &check.metric {
                if !counts_metrics {
                    result = None;
                }
                let measurement = result.and_then(|result| result.measurement);
                rank.metrics.push(
                    measurement
                        .map(|measurement| OrientedValue::new(measurement, metric.direction)),
                );
            }
            if let Some(result) = result {
                rank.passed_check_count += usize::from(result.status == CheckStatus::Passed);
                let passed_test_count = result.tests.map_or(0, |tests| tests.passed);
                rank.passed_test_count = rank.passed_test_count.saturating_add(passed_test_count);
            }
        }
        rank
    }

    fn compare_within_noise(&self, other: &Self) -> Ordering {
        let get_counts = |rank: &Self| (rank.passed_check_count, rank.passed_test_count);
        let by_metric = self
            .metrics
            .iter()
            .zip(&other.metrics)
            .map(|pair| match pair {
                (Some(first), Some(second)) if first.0.is_within_noise_of(second.0) => {
                    Ordering::Equal
                }
                (first, second) => first.cmp(second),
            });
        by_metric.fold(get_counts(self).cmp(&get_counts(other)), Ordering::then)
    }
}

impl OrientedValue {
    fn new(measurement: Measurement, direction: Direction) -> Self {
        Self(Measurement {
            value: direction.orient_value(measurement.value),
            ..measurement
        })
    }
}

impl Ord for OrientedValue {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.value.total_cmp(&other.0.value)
    }
}

impl PartialOrd for OrientedValue {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for OrientedValue {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for OrientedValue {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{CheckKind, Metric, TestCounts};

    /// Ranks a suite of 8 tests and a size that is minimized, with a target of 10.
    fn rank_checkpoint(passed_test_count: usize, size: f64, noise: f64) -> Rank {
        let create_check = |kind, metric| CheckInfo {
            id: String::new(),
            title: String::new(),
            kind,
            scope: Scope::Spec,
            holdout: false,
            metric,
        };
        let create_result = |is_passed| {
            if is_passed {
                CheckResult::new_passed("")
            } else {
                CheckResult::new_failed("")
            }
        };
        let metric = Metric {
            direction: Direction::Minimize,
            target: 10.0,
            unit: None,
        };
        let checks = [
            create_check(CheckKind::Tests, None),
            create_check(CheckKind::Metric, Some(metric)),
        ];
        let tests = Some(TestCounts {
            passed: passed_test_count,
            total: 8,
        });
        let results = [
            CheckResult {
                tests,
                ..create_result(passed_test_count == 8)
            },
            CheckResult {
                measurement: Some(Measurement { value: size, noise }),
                ..create_result(size <= 10.0)
            },
        ];
        Rank::from_checkpoint_results(checks.iter().zip(results.iter().map(Some)))
    }

    #[test]
    fn ranks_by_checks_then_tests_then_metrics() {
        let ascending = [
            (3, 1.0),
            (7, 50.0),
            (8, 40.0),
            (8, 20.0),
            (8, 10.0),
            (8, 9.0),
        ];
        let ranks = ascending
            .map(|(passed_test_count, size)| rank_checkpoint(passed_test_count, size, 0.0));
        assert!(
            ranks.array_windows().all(|[lower, higher]| lower.compare_within_noise(higher).is_lt() && lower < higher)
        );
    }

    #[test]
    fn wrong_answer_earns_no_value() {
        assert!(
            rank_checkpoint(7, 1.0, 0.0)
                .compare_within_noise(&rank_checkpoint(7, 99.0, 0.0))
                .is_eq()
        );
    }

    #[test]
    fn gain_within_noise_is_no_gain() {
        assert!(
            rank_checkpoint(8, 20.0, 1.5)
                .compare_within_noise(&rank_checkpoint(8, 21.0, 0.1))
                .is_eq()
        );
        assert!(
            rank_checkpoint(8, 20.0, 0.5)
                .compare_within_noise(&rank_checkpoint(8, 21.0, 0.1))
                .is_gt()
        );
    }
}
