//! Expected values come from SciPy 1.17 and statsmodels 0.15; each test names the function.

use twintrack::report::stats::{PairedComparison, Proportion, compute_critical_value};

/// A linear congruential generator with a fixed seed, so that each simulation is reproducible.
pub struct SeededRandom(u64);

impl Default for SeededRandom {
    fn default() -> Self {
        Self(7)
    }
}

impl SeededRandom {
    /// Returns a number in `0.0..1.0`.
    pub fn draw_uniform(&mut self) -> f64 {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn draw_event(&mut self, probability: f64) -> bool {
        self.draw_uniform() < probability
    }
}

fn create_proportion(accepted: usize, scored: usize) -> Proportion {
    Proportion { accepted, scored }
}

fn create_paired(scenarios: &[[usize; 4]]) -> PairedComparison {
    PairedComparison::new(scenarios.iter().map(
        |&[
            baseline_accepted,
            baseline_scored,
            track_accepted,
            track_scored,
        ]| {
            (
                create_proportion(baseline_accepted, baseline_scored),
                create_proportion(track_accepted, track_scored),
            )
        },
    ))
}

#[track_caller]
fn assert_near(actual: (f64, f64), expected: (f64, f64)) {
    assert!(
        (actual.0 - expected.0).abs() < 1e-6 && (actual.1 - expected.1).abs() < 1e-6,
        "{actual:?} {expected:?}"
    );
}

/// `proportion_confint(method="wilson")`
#[test]
fn wilson_intervals_match_reference() {
    for (accepted, scored, expected) in [
        (0, 1, (0.0, 0.7934507)),
        (1, 1, (0.2065493, 1.0)),
        (4, 20, (0.0806577, 0.4160174)),
        (0, 10, (0.0, 0.2775328)),
        (199, 400, (0.4487589, 0.5462887)),
    ] {
        assert_near(
            create_proportion(accepted, scored)
                .compute_interval()
                .expect("an interval"),
            expected,
        );
    }
    assert_eq!(create_proportion(0, 0).compute_interval(), None);
}

/// `norm.isf(0.025 / comparisons)`
#[test]
fn critical_values_match_reference() {
    assert_near(
        (compute_critical_value(1), compute_critical_value(3)),
        (1.959964, 2.3939798),
    );
    assert_near(
        (compute_critical_value(28), compute_critical_value(400)),
        (3.1237346, 3.8361069),
    );
}

/// `hypergeom.pmf`
#[test]
fn pass_at_k_and_pass_all_k_match_reference() {
    for (k, expected) in [
        (1, (0.4, 0.4)),
        (3, (0.8333333, 0.0333333)),
        (7, (1.0, 0.0)),
    ] {
        assert_near(
            create_proportion(4, 10)
                .compute_pass_at_k(k)
                .zip(create_proportion(4, 10).compute_pass_all_k(k))
                .expect("chances"),
            expected,
        );
    }
    assert_eq!(create_proportion(4, 10).compute_pass_at_k(11), None);
}

const UNEVEN: [[usize; 4]; 4] = [[1, 4, 3, 4], [0, 4, 2, 4], [4, 4, 4, 4], [2, 9, 3, 3]];

/// The same test inverted with `brentq`, its likelihood maximised by `minimize_scalar` rather than
/// by formula.
#[test]
fn difference_intervals_match_reference() {
    for (scenarios, comparison_count, expected) in [
        (&[[4, 20, 16, 20]][..], 1, (0.2457817, 0.8266199)),
        (&[[4, 20, 16, 20]], 3, (0.172396, 0.8511967)),
        (&[[0, 4, 4, 4]], 1, (0.0092348, 1.0)),
        (&[[0, 1, 1, 1]], 1, (-0.8907585, 1.0)),
        (&[[9, 10, 2, 7]], 1, (-0.9273469, -0.0172103)),
        (&[[60, 60, 60, 60]], 1, (-0.0890277, 0.0890277)),
        (&UNEVEN, 1, (0.0886045, 0.7320886)),
        (&[[0, 0, 3, 3]], 1, (-1.0, 1.0)),
    ] {
        assert_near(
            create_paired(scenarios).compute_interval(compute_critical_value(comparison_count)),
            expected,
        );
    }
}

/// The root of `StratifiedTable.test_null_odds(correction=True).statistic`
#[test]
fn interval_touches_zero_at_mantel_haenszel_statistic() {
    assert_near(
        (
            create_paired(&UNEVEN).compute_interval(2.5720922).0,
            create_paired(&[[4, 20, 16, 20]])
                .compute_interval(3.4347489)
                .0,
        ),
        (0.0, 0.0),
    );
}

#[test]
fn more_trials_is_minimum_for_conclusive_verdict() {
    let critical_value = compute_critical_value(1);
    assert_eq!(
        create_paired(&[[0, 1, 1, 1]]).estimate_more_trials(critical_value, 0.1),
        Some(3)
    );
    assert!(
        create_paired(&[[0, 3, 3, 3]])
            .compute_interval(critical_value)
            .0
            < 0.0
    );
    let trial_count = 10
        + create_paired(&[[10, 10, 10, 10]])
            .estimate_more_trials(critical_value, 0.1)
            .expect("a number") as usize;
    assert!(
        create_paired(&[[trial_count; 4]])
            .compute_interval(critical_value)
            .1
            < 0.1
            && create_paired(&[[trial_count - 1; 4]])
                .compute_interval(critical_value)
                .1
                > 0.1
    );
    assert_eq!(
        create_paired(&[[5, 10, 5, 10]]).estimate_more_trials(critical_value, 0.0),
        None
    );
}

/// The share of seeded experiments in which any track is called different from the first.
/// Each of `scenarios` is its acceptance probability, the baseline's trial count, and every other
/// track's.
fn simulate_rejection_rate(
    scenarios: &[(f64, usize, usize)],
    track_count: usize,
    advantage: f64,
) -> f64 {
    const EXPERIMENT_COUNT: usize = 1_000;
    let mut random = SeededRandom::default();
    let mut draw_proportion = |probability: f64, trial_count: usize| {
        Proportion::from_outcomes((0..trial_count).map(|_| Some(random.draw_event(probability))))
    };
    let critical_value = compute_critical_value(track_count - 1);
    let rejections = (0..EXPERIMENT_COUNT).filter(|_| {
        let baseline: Vec<_> = scenarios
            .iter()
            .map(|&(probability, trial_count, _)| draw_proportion(probability, trial_count))
            .collect();
        (1..track_count).any(|_| {
            let track = scenarios.iter().map(|&(probability, _, trial_count)| {
                draw_proportion(probability + advantage, trial_count)
            });
            let (low, high) = PairedComparison::new(baseline.iter().copied().zip(track))
                .compute_interval(critical_value);
            low > 0.0 || high < 0.0
        })
    });
    rejections.count() as f64 / EXPERIMENT_COUNT as f64
}

#[test]
fn identical_tracks_are_called_different_at_most_one_time_in_twenty() {
    let mut designs: Vec<_> = [1, 2, 3, 5, 10, 30, 100]
        .map(|trial_count| (vec![(0.5, trial_count, trial_count)], 2))
        .into();
    designs.push((
        vec![
            (0.1, 4, 4),
            (0.3, 4, 4),
            (0.5, 4, 4),
            (0.8, 4, 4),
            (0.95, 4, 4),
        ],
        2,
    ));
    designs.push((vec![(0.5, 1, 1); 20], 2));
    // Pooled without regard to scenario, this baseline would seem far the better.
    designs.push((vec![(0.9, 30, 4), (0.1, 4, 30)], 2));
    designs.push((vec![(0.3, 20, 20), (0.6, 20, 20)], 6));
    for (scenarios, track_count) in designs {
        let rate = simulate_rejection_rate(&scenarios, track_count, 0.0);
        println!("{rate} for {track_count} tracks on {scenarios:?}");
        assert!(rate <= 0.05);
    }
}

#[test]
fn large_advantage_is_usually_found() {
    let rate = simulate_rejection_rate(
        &[
            (0.1, 4, 4),
            (0.2, 4, 4),
            (0.2, 4, 4),
            (0.3, 4, 4),
            (0.4, 4, 4),
        ],
        2,
        0.5,
    );
    assert!(rate > 0.8, "{rate}");
}
