//! Intervals for proportions of accepted trials. `docs/statistics.md` explains the choices.

use std::f64::consts::TAU;

/// The family-wise error rate: the probability that any comparison calls identical tracks
/// different.
const ALPHA: f64 = 0.05;
const MAX_MORE_TRIALS: u32 = 10_000;

/// Accepted trials, out of those that were scored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Proportion {
    pub accepted: usize,
    pub scored: usize,
}

impl Proportion {
    pub fn from_outcomes(outcomes: impl IntoIterator<Item = Option<bool>>) -> Self {
        let mut proportion = Self::default();
        for accepted in outcomes {
            proportion.add_outcome(accepted);
        }
        proportion
    }

    pub fn add_outcome(&mut self, accepted: Option<bool>) {
        self.scored += usize::from(accepted.is_some());
        self.accepted += usize::from(accepted == Some(true));
    }

    pub fn compute_rate(self) -> Option<f64> {
        (self.scored > 0).then(|| self.accepted as f64 / self.scored as f64)
    }

    /// The 95% Wilson interval.
    pub fn compute_interval(self) -> Option<(f64, f64)> {
        let rate = self.compute_rate()?;
        let trial_count = self.scored as f64;
        let critical_value = compute_critical_value(1);
        let centre = rate + critical_value * critical_value / (2.0 * trial_count);
        let half_width = critical_value
            * (rate * (1.0 - rate) / trial_count
                + critical_value * critical_value / (4.0 * trial_count * trial_count))
                .sqrt();
        let [low, high] = [centre - half_width, centre + half_width]
            .map(|end| end / (1.0 + critical_value * critical_value / trial_count));
        Some((low.clamp(0.0, rate), high.clamp(rate, 1.0)))
    }

    /// pass@k: the probability that at least one of `k` trials is accepted.
    pub fn compute_pass_at_k(self, k: usize) -> Option<f64> {
        let rejected = Self {
            accepted: self.scored - self.accepted,
            ..self
        };
        Some(1.0 - rejected.compute_pass_all_k(k)?)
    }

    /// pass^k: the probability that all of `k` trials are accepted.
    pub fn compute_pass_all_k(self, k: usize) -> Option<f64> {
        let compute_draw_probability = |drawn_count: usize| {
            self.accepted.saturating_sub(drawn_count) as f64 / (self.scored - drawn_count) as f64
        };
        (k <= self.scored).then(|| (0..k).map(compute_draw_probability).product())
    }
}

/// The probability beyond each end of an interval that is one of `comparison_count` (Bonferroni).
pub(super) fn compute_tail_probability(comparison_count: usize) -> f64 {
    ALPHA / 2.0 / comparison_count.max(1) as f64
}

/// The half-width, in standard errors, of an interval that is one of `comparison_count`.
pub fn compute_critical_value(comparison_count: usize) -> f64 {
    let tail_probability = compute_tail_probability(comparison_count);
    bisect_boundary(0.0, 7.0, |z_score| {
        compute_normal_tail(z_score) > tail_probability
    })
}

/// The probability that a standard normal value exceeds `z_score`, by its Taylor series.
fn compute_normal_tail(z_score: f64) -> f64 {
    let terms = (1..120).scan(z_score, |term, index| {
        Some(std::mem::replace(
            term,
            *term * z_score * z_score / f64::from(2 * index + 1),
        ))
    });
    0.5 - terms.sum::<f64>() * (-z_score * z_score / 2.0).exp() / TAU.sqrt()
}

/// Returns the boundary between `inside`, where `predicate` is true, and `outside`, where it is
/// false.
fn bisect_boundary(mut inside: f64, mut outside: f64, predicate: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..42 {
        let middle = inside.midpoint(outside);
        if predicate(middle) {
            inside = middle
        } else {
            outside = middle
        }
    }
    outside
}

/// Two tracks, compared inside each scenario, so that uneven trial counts on an easy scenario bias
/// neither.
#[derive(Clone, Debug)]
pub struct PairedComparison(Vec<Stratum>);

impl PairedComparison {
    /// Takes the baseline's proportion and the track's, for each scenario. Only scenarios that both
    /// scored count.
    pub fn new(scenarios: impl IntoIterator<Item = (Proportion, Proportion)>) -> Self {
        let create_arm = |proportion: Proportion| {
            Some(Arm {
                rate: proportion.compute_rate()?,
                trials: proportion.scored as f64,
            })
        };
        let create_stratum = |(baseline, track)| {
            Some(Stratum {
                baseline: create_arm(baseline)?,
                track: create_arm(track)?,
            })
        };
        Self(scenarios.into_iter().filter_map(create_stratum).collect())
    }

    pub fn count_scenarios(&self) -> usize {
        self.0.len()
    }

    /// The track's rate minus the baseline's, with Mantel-Haenszel weights.
    pub fn compute_difference(&self) -> f64 {
        let weighted: f64 = self
            .0
            .iter()
            .map(|stratum| stratum.compute_weight() * (stratum.track.rate - stratum.baseline.rate))
            .sum();
        if self.0.is_empty() {
            0.0
        } else {
            weighted / self.compute_weight()
        }
    }

    /// The differences that the test does not reject at `critical_value`.
    pub fn compute_interval(&self, critical_value: f64) -> (f64, f64) {
        let find_end = |limit| {
            bisect_boundary(self.compute_difference(), limit, |candidate| {
                !self.rejects_difference(candidate, critical_value)
            })
        };
        (find_end(-1.0), find_end(1.0))
    }

    /// The further trials of each scenario that would give a verdict if the rates stayed the same.
    pub fn estimate_more_trials(&self, critical_value: f64, margin: f64) -> Option<u32> {
        let is_conclusive = |added_count: u32| {
            let add_trials = |arm: Arm| Arm {
                trials: arm.trials + f64::from(added_count),
                ..arm
            };
            let enlarged = self.0.iter().map(|stratum| Stratum {
                baseline: add_trials(stratum.baseline),
                track: add_trials(stratum.track),
            });
            let enlarged = Self(enlarged.collect());
            let is_equivalent = enlarged.compute_difference().abs() < margin
                && enlarged.rejects_difference(margin, critical_value)
                && enlarged.rejects_difference(-margin, critical_value);
            is_equivalent || enlarged.rejects_difference(0.0, critical_value)
        };
        let find_minimum = || {
            bisect_boundary(0.0, MAX_MORE_TRIALS.into(), |added_count| {
                !is_conclusive(added_count.ceil() as u32)
            })
            .ceil() as u32
        };
        is_conclusive(MAX_MORE_TRIALS).then(find_minimum)
    }

    /// The stratified Miettinen-Nurminen score test. Without its continuity correction the false
    /// positive rate exceeds `ALPHA` in small samples.
    fn rejects_difference(&self, candidate: f64, critical_value: f64) -> bool {
        let distance = (self.compute_difference() - candidate).abs() * self.compute_weight() - 0.5;
        let variance: f64 = self
            .0
            .iter()
            .map(|stratum| stratum.compute_weight().powi(2) * stratum.compute_variance(candidate))
            .sum();
        distance > critical_value * variance.sqrt()
    }

    fn compute_weight(&self) -> f64 {
        self.0.iter().map(Stratum::compute_weight).sum()
    }
}

#[derive(Clone, Copy, Debug)]
struct Arm {
    rate: f64,
    trials: f64,
}

#[derive(Clone, Copy, Debug)]
struct Stratum {
    baseline: Arm,
    track: Arm,
}

impl Stratum {
    fn compute_weight(&self) -> f64 {
        self.baseline.trials * self.track.trials / (self.baseline.trials + self.track.trials)
    }

    /// The variance of the observed difference, if the true difference is `difference`.
    fn compute_variance(&self, difference: f64) -> f64 {
        let baseline = self.estimate_baseline_rate(difference);
        let compute_arm_variance =
            |rate: f64, arm: Arm| (rate * (1.0 - rate)).max(0.0) / arm.trials;
        let trials = self.baseline.trials + self.track.trials;
        (compute_arm_variance(baseline, self.baseline)
            + compute_arm_variance(baseline + difference, self.track))
            * trials
            / (trials - 1.0)
    }

    /// Maximum likelihood under that difference: the root of a cubic (Miettinen and Nurminen,
    /// 1985).
    fn estimate_baseline_rate(&self, difference: f64) -> f64 {
        let Self { baseline, track } = self;
        let trials = baseline.trials + track.trials;
        let baseline_accepted = baseline.rate * baseline.trials;
        let accepted = baseline_accepted + track.rate * track.trials;
        let square = ((trials + baseline.trials) * difference - trials - accepted) / trials;
        let linear = ((baseline.trials * difference - trials - 2.0 * baseline_accepted)
            * difference
            + accepted)
            / trials;
        let constant = baseline_accepted * difference * (1.0 - difference) / trials;
        let radius = (square * square / 9.0 - linear / 3.0).max(0.0).sqrt();
        let offset = square.powi(3) / 27.0 - square * linear / 6.0 + constant / 2.0;
        let angle = if radius > 0.0 {
            (offset / radius.powi(3)).clamp(-1.0, 1.0).acos()
        } else {
            0.0
        };
        2.0 * radius * ((TAU / 2.0 + angle) / 3.0).cos() - square / 3.0
    }
}

pub(super) fn compute_ratio(numerator: usize, denominator: usize) -> f64 {
    numerator as f64 / denominator.max(1) as f64
}

pub(super) fn compute_mean(values: impl Iterator<Item = u64>) -> Option<u64> {
    let (sum, count) = values.fold((0u128, 0), |(sum, count), value| {
        (sum + u128::from(value), count + 1)
    });
    Some(sum.checked_div(count)? as u64)
}
