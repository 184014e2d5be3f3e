//! The statistics of metrics. Expected values come from SciPy 1.17; each test names the function.

use twintrack::report::order_stats::{
    Estimate, ValueSample, compute_mann_whitney_rank, compute_sign_test_rank,
};

use crate::report_stats::SeededRandom;

const EXPERIMENT_COUNT: usize = 2_000;

/// `binom.cdf`
#[test]
fn sign_test_ranks_match_reference() {
    let ranks = [0, 1, 5, 6, 9, 20, 100, 5000].map(compute_sign_test_rank);
    assert_eq!(ranks, [0, 0, 0, 1, 2, 6, 40, 2431]);
}

/// `mannwhitneyu`: exact up to 120 trials, and asymptotic beyond.
#[test]
fn mann_whitney_ranks_match_reference() {
    for (first_count, second_count, comparison_count, expected) in [
        (0, 9, 1, 0),
        (3, 3, 1, 0),
        (4, 4, 1, 1),
        (4, 4, 3, 0),
        (3, 5, 1, 1),
        (8, 7, 1, 11),
        (10, 10, 1, 24),
        (10, 10, 6, 16),
        (20, 35, 3, 214),
        (60, 60, 1, 1427),
        (100, 80, 1, 3319),
        (300, 300, 10, 39040),
    ] {
        assert_eq!(
            compute_mann_whitney_rank(first_count, second_count, comparison_count),
            expected
        );
    }
}

/// `quantile_test`, and the shifts that `mannwhitneyu` does not reject.
#[test]
fn estimates_match_reference() {
    let create_sample = |values: &[f64]| ValueSample::new(values.to_vec(), 0, 0);
    let create_estimate = |point, interval| Estimate {
        point: Some(point),
        interval,
    };
    let baseline = create_sample(&[
        9410.0, 9388.0, 9502.0, 9455.0, 9290.0, 9620.0, 9431.0, 9377.5,
    ]);
    let track = create_sample(&[9120.0, 9005.0, 9333.0, 8950.0, 9210.0, 9400.0, 9075.0]);
    assert_eq!(
        baseline.estimate_median(),
        create_estimate(9420.5, (9290.0, 9620.0))
    );
    assert_eq!(
        track.estimate_shift(&baseline, 1),
        create_estimate(-291.0, (-438.0, -80.0))
    );
    let squares: Vec<_> = (1..=20).map(|root| f64::from(root * root)).collect();
    assert_eq!(
        create_sample(&squares).estimate_median(),
        create_estimate(110.5, (36.0, 225.0))
    );
}

/// The distribution of one track's trials.
#[derive(Clone, Copy, Debug, Default)]
struct TrackDesign {
    trial_count: usize,
    shift: f64,
    /// Rounds the values to integers, which makes many ties.
    is_rounded: bool,
    failure_rate: f64,
    /// Strikes only the trials below the median value.
    outage_rate: f64,
}

impl TrackDesign {
    /// Values are exponential, with mean 1 before the shift.
    fn draw_sample(self, random: &mut SeededRandom) -> ValueSample {
        let mut values = Vec::new();
        let (mut failure_count, mut unscored_count) = (0, 0);
        for _ in 0..self.trial_count {
            let quantile = random.draw_uniform();
            let value = self.shift - (1.0 - quantile).ln();
            if quantile < 0.5 && random.draw_event(self.outage_rate) {
                unscored_count += 1;
            } else if random.draw_event(self.failure_rate) {
                failure_count += 1;
            } else {
                values.push(if self.is_rounded {
                    value.round()
                } else {
                    value
                });
            }
        }
        ValueSample::new(values, failure_count, unscored_count)
    }
}

fn create_design(trial_count: usize) -> TrackDesign {
    TrackDesign {
        trial_count,
        ..TrackDesign::default()
    }
}

/// The share of experiments in which the interval of any of `track_count` tracks excludes zero.
fn simulate_rejection_rate(baseline: TrackDesign, track: TrackDesign, track_count: usize) -> f64 {
    let mut random = SeededRandom::default();
    let rejections = (0..EXPERIMENT_COUNT).filter(|_| {
        let baseline = baseline.draw_sample(&mut random);
        (0..track_count).any(|_| {
            let (low, high) = track
                .draw_sample(&mut random)
                .estimate_shift(&baseline, track_count)
                .interval;
            low > 0.0 || high < 0.0
        })
    });
    let rate = rejections.count() as f64 / EXPERIMENT_COUNT as f64;
    println!("{rate} for {track_count} of {track:?} against {baseline:?}");
    rate
}

#[test]
fn identical_tracks_get_at_most_five_percent_false_verdicts() {
    let ten_trials = create_design(10);
    let rounded = TrackDesign {
        is_rounded: true,
        ..ten_trials
    };
    let failing = TrackDesign {
        failure_rate: 0.3,
        ..ten_trials
    };
    let interrupted = TrackDesign {
        outage_rate: 0.8,
        ..create_design(20)
    };
    let mut designs =
        Vec::from([3, 4, 5, 10, 20].map(|count| (create_design(count), create_design(count), 1)));
    designs.extend([
        (create_design(4), create_design(15), 1),
        (rounded, rounded, 1),
        (failing, failing, 1),
        (create_design(20), interrupted, 1),
        (ten_trials, ten_trials, 4),
    ]);
    for (baseline, track, track_count) in designs {
        assert!(simulate_rejection_rate(baseline, track, track_count) <= 0.05);
    }
}

#[test]
fn large_shift_is_usually_found() {
    let shifted = TrackDesign {
        shift: 1.5,
        ..create_design(10)
    };
    assert!(simulate_rejection_rate(create_design(10), shifted, 1) > 0.85);
}
