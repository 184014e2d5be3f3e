//! Verdicts when some trials are unscored. The simulations are seeded, and go through `Summary`.

use twintrack::events::{Run, StopReason};
use twintrack::report::stats::{PairedComparison, compute_critical_value};
use twintrack::report::{Requirement, Summary, Verdict};

use crate::report_stats::SeededRandom;
use crate::run_builder::{
    ACCEPTED, REJECTED, RunBuilder, create_run_info, create_track_info, parse_results,
};

const EXPERIMENT_COUNT: usize = 1_000;

/// One track for each `(name, accepted, rejected, unscored)`.
fn create_run(tracks: &[(&str, u32, u32, u32)]) -> Run {
    let mut builder = RunBuilder::new(create_run_info("run", &["Slug"]));
    for &(name, accepted_count, rejected_count, unscored_count) in tracks {
        let scored_count = accepted_count + rejected_count;
        builder.add_trials("Slug", name, accepted_count, scored_count);
        for trial in 1..=unscored_count {
            builder
                .start_track(create_track_info("Slug", name, scored_count + trial))
                .stop_track(StopReason::Error, "HTTP 503", Vec::new());
        }
    }
    builder.build_run()
}

/// Races `raw` against `harness`. Only `harness` has outages.
struct Simulation {
    runs: [Run; 1],
    random: SeededRandom,
}

impl Simulation {
    fn new(trial_count: u32) -> Self {
        Self {
            runs: [create_run(&[
                ("raw", trial_count, 0, 0),
                ("harness", trial_count, 0, 0),
            ])],
            random: SeededRandom::default(),
        }
    }

    /// `outage_rates` are for a trial that would have been rejected, and for one that would have
    /// been accepted.
    fn run_experiment(
        &mut self,
        acceptance_rates: [f64; 2],
        outage_rates: [f64; 2],
    ) -> Summary<'_> {
        let statuses = [REJECTED, ACCEPTED].map(parse_results);
        for track in &mut self.runs[0].tracks {
            let is_harness = track.info.name == "harness";
            let outcome_index = usize::from(
                self.random
                    .draw_event(acceptance_rates[usize::from(is_harness)]),
            );
            let has_outage = is_harness && self.random.draw_event(outage_rates[outcome_index]);
            track.stop = Some(if has_outage {
                StopReason::Error
            } else {
                StopReason::Finished
            });
            for (result, expected) in track.results.iter_mut().zip(&statuses[outcome_index]) {
                result.status = expected.status;
            }
        }
        Summary::from_runs(&self.runs)
    }
}

/// The interval and the verdict from the scored trials alone.
fn compare_scored_trials(summary: &Summary) -> ((f64, f64), Verdict) {
    let interval = PairedComparison::new([(
        summary.rows[0].get_proportion(),
        summary.rows[1].get_proportion(),
    )])
    .compute_interval(compute_critical_value(1));
    let verdict = match interval {
        (low, _) if low > 0.0 => Verdict::Better,
        (_, high) if high < 0.0 => Verdict::Worse,
        (low, high) if -summary.get_margin() < low && high < summary.get_margin() => {
            Verdict::Equivalent
        }
        _ => Verdict::Inconclusive,
    };
    (interval, verdict)
}

#[test]
fn outages_on_one_side_give_at_most_five_percent_false_verdicts() {
    let is_different = |verdict| usize::from(matches!(verdict, Verdict::Better | Verdict::Worse));
    let mut max_naive_count = 0;
    for outage_rates in [
        [0.05, 0.05],
        [0.3, 0.3],
        [0.2, 0.0],
        [0.8, 0.0],
        [0.0, 0.2],
        [0.0, 0.8],
    ] {
        let mut simulation = Simulation::new(20);
        let (mut false_count, mut naive_count) = (0, 0);
        for _ in 0..EXPERIMENT_COUNT {
            let summary = simulation.run_experiment([0.5, 0.5], outage_rates);
            false_count += is_different(summary.comparisons[0].verdict);
            naive_count += is_different(compare_scored_trials(&summary).1);
        }
        println!("outages {outage_rates:?}: {false_count} false, {naive_count} if ignored");
        assert!(false_count * 20 <= EXPERIMENT_COUNT);
        max_naive_count = max_naive_count.max(naive_count);
    }
    assert!(
        max_naive_count * 5 > EXPERIMENT_COUNT,
        "the outages must mislead a comparison that ignores them"
    );
}

#[test]
fn verdicts_without_outages_are_those_of_scored_trials() {
    for (trial_count, acceptance_rates, verdict) in [
        (20, [0.2, 0.7], Verdict::Better),
        (20, [0.7, 0.2], Verdict::Worse),
        (60, [1.0, 0.995], Verdict::Equivalent),
    ] {
        let mut simulation = Simulation::new(trial_count);
        let mut found_count = 0;
        for _ in 0..EXPERIMENT_COUNT {
            let summary = simulation.run_experiment(acceptance_rates, [0.0, 0.0]);
            let comparison = &summary.comparisons[0];
            assert_eq!(
                (comparison.interval, comparison.verdict),
                compare_scored_trials(&summary)
            );
            found_count += usize::from(comparison.verdict == verdict);
        }
        println!("{trial_count} trials at {acceptance_rates:?}: {found_count} {verdict}");
        assert!(found_count * 2 > EXPERIMENT_COUNT);
    }
}

#[test]
fn large_advantage_is_usually_found_despite_few_outages() {
    let mut simulation = Simulation::new(20);
    let is_found = |_: &usize| {
        simulation
            .run_experiment([0.2, 0.7], [0.05, 0.05])
            .comparisons[0]
            .verdict
            == Verdict::Better
    };
    let found_count = (0..EXPERIMENT_COUNT).filter(is_found).count();
    println!("20 trials at [0.2, 0.7], 5% outages: {found_count} better");
    assert!(found_count * 10 > EXPERIMENT_COUNT * 7);
}

#[test]
fn verdict_that_unscored_trials_could_overturn_has_no_winner() {
    for tracks in [
        [("raw", 22, 23, 0), ("harness", 15, 0, 30)],
        [("raw", 15, 0, 30), ("harness", 22, 23, 0)],
        [("raw", 60, 0, 0), ("harness", 60, 0, 20)],
    ] {
        let runs = [create_run(&tracks)];
        let summary = Summary::from_runs(&runs);
        let (comparison, conclusion) = (&summary.comparisons[0], summary.build_conclusion());
        assert_eq!(
            comparison.format_verdict(),
            "inconclusive: the unscored trials could overturn it"
        );
        assert!(
            conclusion.winner.is_none() && conclusion.headline.starts_with("No clear winner"),
            "{conclusion:?}"
        );
    }
}

#[test]
fn requirement_fails_if_unscored_trials_could_make_track_worse() {
    for tracks in [
        [("raw", 20, 0, 0), ("harness", 5, 0, 15)],
        [("raw", 15, 0, 30), ("harness", 22, 23, 0)],
    ] {
        let outcome = Summary::from_runs(&[create_run(&tracks)])
            .check_requirement("harness", Requirement::NotWorse);
        assert!(outcome.is_err_and(|error| error.contains("unscored trials")));
    }
}

#[test]
fn verdict_that_holds_for_every_outcome_keeps_its_winner() {
    let runs = [create_run(&[("raw", 2, 17, 1), ("harness", 18, 0, 2)])];
    let summary = Summary::from_runs(&runs);
    assert_eq!(
        summary.build_conclusion().winner.as_deref(),
        Some("harness")
    );
    assert_eq!(
        summary.check_requirement("harness", Requirement::NotWorse),
        Ok(())
    );
}

#[test]
fn third_track_with_unscored_trials_prevents_winner() {
    for tracks in [
        [("raw", 0, 1, 0), ("harness", 1, 0, 0), ("agent", 0, 0, 1)],
        [
            ("raw", 0, 20, 0),
            ("harness", 16, 4, 0),
            ("agent", 3, 1, 16),
        ],
    ] {
        let conclusion = Summary::from_runs(&[create_run(&tracks)]).build_conclusion();
        assert_eq!(conclusion.winner, None);
        assert!(
            conclusion
                .headline
                .contains("the unscored trials could put agent first"),
            "{conclusion:?}"
        );
    }
}
