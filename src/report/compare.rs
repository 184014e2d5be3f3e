//! Pairs of rows: which is accepted more often, and whether the difference is significant.

use std::collections::BTreeMap;

use super::comparison::{Comparison, Verdict};
use super::row::SummaryRow;
use super::stats::{PairedComparison, Proportion, compute_critical_value};

/// With more rows than this, only the baseline is compared with each: every pair widens all the
/// intervals.
const MAX_ROWS_FOR_ALL_PAIRS: usize = 8;

type RowPair<'r, 'a> = (&'r SummaryRow<'a>, &'r SummaryRow<'a>);

/// The baseline's pairs come first; then each ablation against its base, and the other pairs.
pub fn compare_rows(rows: &[SummaryRow], margin: f64) -> Vec<Comparison> {
    let base_names: Vec<_> = rows
        .iter()
        .map(|row| row.find_ablation_base(rows).map(|(base, _)| &base.name))
        .collect();
    let compares_all_pairs =
        base_names.iter().filter(|name| name.is_none()).count() <= MAX_ROWS_FOR_ALL_PAIRS;
    let mut pairs = Vec::new();
    for (baseline_index, baseline) in rows.iter().enumerate() {
        // Each version of a scenario has a baseline of its own.
        let is_baseline =
            baseline_index == 0 || rows[baseline_index - 1].version_index != baseline.version_index;
        for (track_index, track) in rows.iter().enumerate() {
            let are_peers = compares_all_pairs
                && base_names[baseline_index].is_none()
                && base_names[track_index].is_none();
            let is_compared = track_index > baseline_index && (is_baseline || are_peers)
                || base_names[track_index] == Some(&baseline.name);
            if is_compared && baseline.has_scenario_of(track) {
                pairs.push((baseline, track));
            }
        }
    }
    let compare_pair = |&(baseline, track): &RowPair| {
        let critical_value = compute_critical_value(count_family(&pairs, (baseline, track)));
        Comparison::from_rows(baseline, track, critical_value, margin)
    };
    pairs.iter().map(compare_pair).collect()
}

/// Returns the number of `pairs` that the interval of `pair` is corrected for.
///
/// A hinted or forked race that is merged in must not weaken the evidence of untouched trials.
pub fn count_family(pairs: &[RowPair], pair: RowPair) -> usize {
    let is_untouched =
        |(baseline, track): RowPair| baseline.provenance.is_none() && track.provenance.is_none();
    if is_untouched(pair) {
        pairs.iter().filter(|other| is_untouched(**other)).count()
    } else {
        pairs.len()
    }
}

impl Comparison {
    fn from_rows(
        baseline: &SummaryRow,
        track: &SummaryRow,
        critical_value: f64,
        margin: f64,
    ) -> Self {
        let paired = pair_proportions(&baseline.proportions, &track.proportions);
        let scored_interval = paired.compute_interval(critical_value);
        let mut intervals = vec![scored_interval];
        if baseline.scored_count < baseline.trial_count || track.scored_count < track.trial_count {
            // Outages may correlate with the outcome, so both extreme imputations count.
            intervals.extend([false, true].map(|favours_track| {
                pair_proportions(
                    &baseline.impute_proportions(!favours_track),
                    &track.impute_proportions(favours_track),
                )
                .compute_interval(critical_value)
            }));
        }
        let interval = intervals.iter().fold(scored_interval, |hull, (low, high)| {
            (hull.0.min(*low), hull.1.max(*high))
        });
        let verdict = Verdict::from_interval(interval, margin);
        let is_withheld =
            verdict.favours_violation(baseline.violation_count, track.violation_count);
        let is_inconclusive =
            Verdict::from_interval(scored_interval, margin) == Verdict::Inconclusive;
        Self {
            baseline: baseline.name.clone(),
            track: track.name.clone(),
            difference: paired.compute_difference(),
            interval,
            verdict: if is_withheld {
                Verdict::Inconclusive
            } else {
                verdict
            },
            more_trials: if is_inconclusive {
                paired.estimate_more_trials(critical_value, margin)
            } else {
                None
            },
            scenarios: paired.count_scenarios(),
            is_withheld,
            depends_on_unscored: !is_inconclusive && verdict == Verdict::Inconclusive,
            could_be_worse: intervals.iter().any(|(_, high)| *high < 0.0),
        }
    }
}

fn pair_proportions(
    baseline: &BTreeMap<usize, Proportion>,
    track: &BTreeMap<usize, Proportion>,
) -> PairedComparison {
    PairedComparison::new(baseline.iter().filter_map(|(scenario_index, proportion)| {
        Some((*proportion, *track.get(scenario_index)?))
    }))
}
