//! Distribution-free intervals for the values of a metric. `docs/statistics.md` explains the
//! choices.

use std::f64::consts::LN_2;

use super::stats::{compute_critical_value, compute_tail_probability};

/// Up to this many trials in both samples, the counts of the exact distribution fit in an `i128`.
const MAX_EXACT_TRIAL_COUNT: usize = 120;

/// One row's trials of one metric. Greater values are better.
#[derive(Clone, Debug, Default)]
pub struct ValueSample {
    /// Finite and sorted.
    values: Vec<f64>,
    /// Scored trials without a value. Each ranks below every value, as negative infinity.
    failure_count: usize,
    /// Trials that could have had any value, or none.
    unscored_count: usize,
}

/// A point estimate and its confidence interval. An unbounded end is infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// From the scored trials. `None` if there are none to estimate from.
    pub point: Option<f64>,
    /// Covers every outcome that the unscored trials could have had.
    pub interval: (f64, f64),
}

impl ValueSample {
    pub fn new(mut values: Vec<f64>, failure_count: usize, unscored_count: usize) -> Self {
        values.sort_by(f64::total_cmp);
        Self {
            values,
            failure_count,
            unscored_count,
        }
    }

    pub fn without_unscored(&self) -> Self {
        Self {
            unscored_count: 0,
            ..self.clone()
        }
    }

    fn count_trials(&self) -> usize {
        self.values.len() + self.failure_count + self.unscored_count
    }

    /// The median, with the 95% interval of the sign test.
    pub fn estimate_median(&self) -> Estimate {
        let observations = Observations {
            negative_infinity_count: self.failure_count,
            finite_count: self.values.len(),
            positive_infinity_count: 0,
            unknown_count: self.unscored_count,
            select_finite: |index| self.values[index],
        };
        observations.estimate_median(compute_sign_test_rank(self.count_trials()))
    }

    /// The Hodges-Lehmann estimate of `self` minus `baseline`: the median difference over all pairs
    /// of trials.
    /// The interval is that of the Mann-Whitney test, as one of `comparison_count`.
    pub fn estimate_shift(&self, baseline: &Self, comparison_count: usize) -> Estimate {
        let finite_count = self.values.len() * baseline.values.len();
        let negative_infinity_count = self.failure_count * baseline.values.len();
        let positive_infinity_count = self.values.len() * baseline.failure_count;
        let known_count = finite_count + negative_infinity_count + positive_infinity_count;
        let differences = Observations {
            negative_infinity_count,
            finite_count,
            positive_infinity_count,
            // Pairs with an unscored trial, and pairs of two failures.
            unknown_count: self.count_trials() * baseline.count_trials() - known_count,
            select_finite: |index| select_difference(&self.values, &baseline.values, index),
        };
        differences.estimate_median(compute_mann_whitney_rank(
            self.count_trials(),
            baseline.count_trials(),
            comparison_count,
        ))
    }
}

/// A multiset of numbers, of which some are infinite and some unknown.
struct Observations<Select> {
    negative_infinity_count: usize,
    finite_count: usize,
    positive_infinity_count: usize,
    unknown_count: usize,
    /// Returns the finite number at an index in ascending order.
    select_finite: Select,
}

impl<Select: Fn(usize) -> f64> Observations<Select> {
    /// The interval runs from the `rank`th smallest number to the `rank`th largest.
    /// At each end, the unknown numbers are assumed to be the most extreme.
    fn estimate_median(&self, rank: usize) -> Estimate {
        let known_count =
            self.negative_infinity_count + self.finite_count + self.positive_infinity_count;
        let interval = match rank.saturating_sub(self.unknown_count) {
            0 => (f64::NEG_INFINITY, f64::INFINITY),
            rank => (
                self.select_known(rank - 1),
                self.select_known(known_count - rank),
            ),
        };
        let point = known_count.checked_sub(1).map(|last_index| {
            self.select_known(last_index / 2)
                .midpoint(self.select_known(known_count / 2))
        });
        Estimate {
            // The midpoint of two opposite infinities is NaN.
            point: point.filter(|point| !point.is_nan()),
            interval,
        }
    }

    fn select_known(&self, index: usize) -> f64 {
        match index.checked_sub(self.negative_infinity_count) {
            None => f64::NEG_INFINITY,
            Some(index) if index < self.finite_count => (self.select_finite)(index),
            Some(_) => f64::INFINITY,
        }
    }
}

/// Returns the difference `value - baseline_value` at `index` in ascending order. Both slices are
/// sorted.
///
/// Bisects on the difference, because a large run has too many pairs to store.
fn select_difference(values: &[f64], baseline_values: &[f64], index: usize) -> f64 {
    let count_at_most = |limit: f64| -> usize {
        let count_pairs = |value: &f64| {
            baseline_values.len() - baseline_values.partition_point(|other| value - other > limit)
        };
        values.iter().map(count_pairs).sum()
    };
    // The bit patterns of non-negative floats are in numeric order.
    let to_float = |key: i64| f64::from_bits(key.unsigned_abs()).copysign(key as f64);
    let mut high_key = f64::INFINITY.to_bits() as i64;
    let mut low_key = -high_key - 1;
    while low_key + 1 < high_key {
        let middle_key = low_key.midpoint(high_key);
        if count_at_most(to_float(middle_key)) > index {
            high_key = middle_key;
        } else {
            low_key = middle_key;
        }
    }
    // Infinity stands for a trial without a value, so a difference that overflows saturates.
    to_float(high_key).clamp(f64::MIN, f64::MAX)
}

/// Returns the greatest rank for which the `probabilities` of the outcomes below it sum to at most
/// the tail's.
fn find_critical_rank(probabilities: impl Iterator<Item = f64>, comparison_count: usize) -> usize {
    let tail_probability = compute_tail_probability(comparison_count);
    let mut cumulative_probability = 0.0;
    probabilities
        .take_while(|probability| {
            cumulative_probability += probability;
            cumulative_probability <= tail_probability
        })
        .count()
}

/// The critical rank of the binomial distribution with probability 1/2. It is 0 below six trials.
pub fn compute_sign_test_rank(trial_count: usize) -> usize {
    // In logarithms, since 2^-trial_count underflows in a large run.
    let mut log_probability = -LN_2 * trial_count as f64;
    let probabilities = (0..trial_count).map(|success_count| {
        let probability = log_probability.exp();
        log_probability += ((trial_count - success_count) as f64 / (success_count + 1) as f64).ln();
        probability
    });
    find_critical_rank(probabilities, 1)
}

/// The critical rank of the Mann-Whitney statistic U. It is 0 if the samples are too small for any
/// verdict.
pub fn compute_mann_whitney_rank(
    first_count: usize,
    second_count: usize,
    comparison_count: usize,
) -> usize {
    let pair_count = first_count * second_count;
    if first_count + second_count > MAX_EXACT_TRIAL_COUNT {
        let variance = pair_count as f64 * (first_count + second_count + 1) as f64 / 12.0;
        let half_width = compute_critical_value(comparison_count) * variance.sqrt();
        return (pair_count as f64 / 2.0 - half_width + 0.5).max(0.0) as usize;
    }
    // The number of orderings with each U is a coefficient of the Gaussian binomial, the product of
    // (1 - q^(second_count + factor)) / (1 - q^factor) over each factor up to `first_count`.
    let mut ordering_counts = vec![0i128; pair_count + 1];
    ordering_counts[0] = 1;
    for factor in 1..=first_count {
        for degree in (second_count + factor..=pair_count).rev() {
            ordering_counts[degree] -= ordering_counts[degree - second_count - factor];
        }
        for degree in factor..=pair_count {
            ordering_counts[degree] += ordering_counts[degree - factor];
        }
    }
    let total = ordering_counts.iter().sum::<i128>() as f64;
    let probabilities = ordering_counts.iter().map(|count| *count as f64 / total);
    find_critical_rank(probabilities, comparison_count)
}
