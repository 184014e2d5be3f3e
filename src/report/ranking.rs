//! The order of rows, and whether unscored trials could change who is first.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use super::comparison::Verdict;
use super::row::SummaryRow;
use super::stats::compute_ratio;
use super::summary::Summary;
use crate::events::Rank;

impl<'a> Summary<'a> {
    /// Rows with a scored trial, best first: by safety, then acceptance, then the ranks of their
    /// trials.
    pub fn rank_rows(&self) -> Vec<&SummaryRow<'a>> {
        let mut ranks_by_scenario: BTreeMap<usize, Vec<Rank>> = BTreeMap::new();
        for (scenario_index, rank) in self.rows.iter().flat_map(iter_scored_ranks) {
            ranks_by_scenario
                .entry(scenario_index)
                .or_default()
                .push(rank);
        }
        for ranks in ranks_by_scenario.values_mut() {
            ranks.sort();
        }
        // Ranks of different scenarios cannot be compared, so each becomes a percentile within its
        // own.
        let compute_percentile = |(scenario_index, rank): (usize, Rank)| {
            let ranks = &ranks_by_scenario[&scenario_index];
            let below_count = ranks.partition_point(|other| *other < rank);
            compute_ratio(
                below_count + ranks.partition_point(|other| *other <= rank),
                2 * ranks.len(),
            )
        };
        let to_millionths = |fraction: f64| (fraction * 1e6).round() as u64;
        let mut rows: Vec<_> = self
            .rows
            .iter()
            .filter(|row| row.scored_count > 0)
            .collect();
        rows.sort_by_cached_key(|row| {
            let percentile = iter_scored_ranks(row).map(compute_percentile).sum::<f64>()
                / row.scored_count as f64;
            Reverse((
                row.violation_count == 0,
                to_millionths(compute_ratio(row.accepted_count, row.scored_count)),
                to_millionths(percentile),
            ))
        });
        if self.is_one_race() {
            // Sorting ignores measurement noise, and the leader must not.
            for index in 1..rows.len() {
                if rows[index].has_scenario_of(rows[0])
                    && compare_single_trials(rows[index], rows[0]).is_gt()
                {
                    rows[..=index].rotate_right(1);
                }
            }
        }
        rows
    }

    /// The rows that `leader` might not lead if the unscored trials had been scored.
    pub(super) fn find_challengers(&self, leader: &SummaryRow) -> Vec<&SummaryRow<'a>> {
        let is_one_race = self.is_one_race();
        let could_lead = |row: &SummaryRow| {
            if is_one_race {
                return row.scored_count == 0;
            }
            let unscored_count = row.trial_count - row.scored_count;
            let leader_unscored_count = leader.trial_count - leader.scored_count;
            let is_settled =
                self.find_comparison(&leader.name, &row.name)
                    .is_some_and(|comparison| {
                        matches!(comparison.verdict, Verdict::Better | Verdict::Worse)
                    });
            !is_settled
                && unscored_count + leader_unscored_count > 0
                && compute_ratio(row.accepted_count + unscored_count, row.trial_count)
                    > compute_ratio(leader.accepted_count, leader.trial_count)
        };
        let rivals = self
            .rows
            .iter()
            .filter(|row| row.name != leader.name && row.has_scenario_of(leader));
        rivals
            .filter(|row| row.violation_count == 0 && could_lead(row))
            .collect()
    }
}

/// Compares two rows of one trial each.
pub(super) fn compare_single_trials(row: &SummaryRow, other: &SummaryRow) -> Ordering {
    (row.violation_count == 0)
        .cmp(&(other.violation_count == 0))
        .then_with(|| {
            row.track
                .get_rank()
                .compare_within_noise(&other.track.get_rank())
        })
}

/// The scenario's index and the rank of each scored trial.
fn iter_scored_ranks(row: &SummaryRow) -> impl Iterator<Item = (usize, Rank)> {
    row.members
        .iter()
        .filter(|trial| trial.accepted.is_some())
        .map(|trial| (trial.scenario_index, trial.track.get_rank()))
}
