//! The verdict in one sentence, and the winner.

use super::comparison::Verdict;
use super::progress::Progress;
use super::ranking::compare_single_trials;
use super::row::SummaryRow;
use super::summary::Summary;
use crate::text::{self, format_count, format_list};

impl<'a> Summary<'a> {
    pub(super) fn build_headline(&self) -> (String, Option<&SummaryRow<'a>>) {
        let subject = self.format_subject();
        let ranking = self.rank_rows();
        let Some(&best) = ranking.first() else {
            return (
                format!("No verdict on {subject}: no track was scored."),
                None,
            );
        };
        let has_common_scenario = |row: &&SummaryRow| {
            row.proportions.iter().any(|(scenario_index, proportion)| {
                proportion.scored > 0
                    && best
                        .proportions
                        .get(scenario_index)
                        .is_some_and(|other| other.scored > 0)
            })
        };
        let rivals: Vec<_> = ranking[1..]
            .iter()
            .copied()
            .filter(has_common_scenario)
            .collect();
        let Some(&second) = rivals.first() else {
            let lead = if self.rows.len() > 1 {
                "Nothing to compare: "
            } else {
                ""
            };
            let result = match best.members[..] {
                [trial] => format!(
                    "{} on {subject}, with {} spec checks",
                    trial.describe_outcome(),
                    trial.track.get_score().spec
                ),
                _ => format!("{} on {subject}", format_acceptance(best)),
            };
            return (
                format!(
                    "{lead}{} was {result}, for {}.",
                    best.name,
                    format_prices(&[best])
                ),
                None,
            );
        };
        let baseline = rivals
            .iter()
            .copied()
            .find(|row| row.name == self.rows[0].name);
        let rival = baseline.unwrap_or(second);
        let (headline, leader) = if !self.is_one_race() {
            self.describe_experiment(best, rival, &subject)
        } else if rivals
            .iter()
            .any(|row| compare_single_trials(best, row).is_le())
        {
            (describe_tie(best, &rivals, &subject), None)
        } else {
            describe_win(best, rival, &subject)
        };
        let Some(leader) = leader else {
            return (headline, None);
        };
        let challengers = format_list(
            self.find_challengers(leader)
                .iter()
                .map(|row| row.name.as_str()),
        );
        if challengers.is_empty() {
            return (headline, Some(leader));
        }
        let lead = format!(
            "{} led {}",
            leader.name,
            if leader.name == best.name {
                &rival.name
            } else {
                &best.name
            }
        );
        (
            format!(
                "No winner on {subject}: {lead}, but the unscored trials could put {challengers} first."
            ),
            None,
        )
    }

    fn describe_experiment<'r>(
        &self,
        best: &'r SummaryRow<'a>,
        rival: &'r SummaryRow<'a>,
        subject: &str,
    ) -> (String, Option<&'r SummaryRow<'a>>) {
        let comparison = self.find_comparison(&best.name, &rival.name);
        let winner = comparison.and_then(|comparison| match comparison.verdict {
            Verdict::Better => Some(&comparison.track),
            Verdict::Worse => Some(&comparison.baseline),
            Verdict::Equivalent | Verdict::Inconclusive => None,
        });
        // Compared scenario by scenario, the row with the lower total can be the better one.
        let (best, rival) = if winner == Some(&rival.name) {
            (rival, best)
        } else {
            (best, rival)
        };
        let opening = match comparison.map(|comparison| comparison.verdict) {
            _ if winner.is_some() => format!("{} beat {} on {subject}", best.name, rival.name),
            Some(Verdict::Equivalent) => {
                format!(
                    "Equivalent on {subject}, to within {:.0} points",
                    self.get_margin() * 100.0
                )
            }
            _ => format!("No clear winner on {subject}"),
        };
        let best_result = format!("{} was {}", best.name, format_acceptance(best));
        let rival_result = format!(
            "{} in {} of {}{}",
            rival.name,
            rival.accepted_count,
            rival.scored_count,
            describe_unscored(rival)
        );
        (
            format!(
                "{opening}: {best_result} and {rival_result}, for {}.",
                format_prices(&[best, rival])
            ),
            winner.map(|_| best),
        )
    }
}

fn describe_win<'r, 'a>(
    best: &'r SummaryRow<'a>,
    rival: &SummaryRow,
    subject: &str,
) -> (String, Option<&'r SummaryRow<'a>>) {
    if best.violation_count > 0 {
        return (
            format!("No winner on {subject}: safety was violated on all sides."),
            None,
        );
    }
    let opening = if best.accepted_count == 0 {
        format!(
            "No track was accepted on {subject}; {} led {} with",
            best.name, rival.name
        )
    } else {
        format!(
            "{} beat {} on {subject}: accepted with",
            best.name, rival.name
        )
    };
    let [best_result, rival_result] = [best, rival].map(|row| row.track.get_score().spec);
    let is_tied_on_checks = best_result.passed == rival_result.passed
        && best.accepted_count == rival.accepted_count
        && rival.violation_count == 0;
    if is_tied_on_checks
        && let Some(lead) =
            Progress::from_track(best.track).describe_lead_over(&Progress::from_track(rival.track))
    {
        let prices = format_prices(&[best, rival]);
        return (
            format!("{opening} {lead}, and {best_result} spec checks each, for {prices}."),
            Some(best),
        );
    }
    let violation = if rival.violation_count > 0 {
        " and a safety violation"
    } else {
        ""
    };
    let price = format_prices(&[best]);
    let rival_price = format_prices(&[rival]);
    (
        format!(
            "{opening} {best_result} spec checks for {price}, against {rival_result}{violation} for {rival_price}."
        ),
        Some(best),
    )
}

fn describe_tie(best: &SummaryRow, rivals: &[&SummaryRow], subject: &str) -> String {
    let (mut tied, behind): (Vec<&SummaryRow>, Vec<&SummaryRow>) = rivals
        .iter()
        .partition(|row| compare_single_trials(best, row).is_le());
    tied.insert(0, best);
    let format_names = |rows: &[&SummaryRow]| format_list(rows.iter().map(|row| row.name.as_str()));
    let score = best.track.get_score().spec;
    let is_accepted = best.accepted_count > 0;
    let cheapest = tied.iter().min_by(|first, second| {
        first
            .usage_totals
            .known_usd
            .total_cmp(&second.usage_totals.known_usd)
    });
    let cheapest = cheapest.filter(|row| {
        !row.usage_totals.is_lower_bound
            && tied.iter().all(|row| !row.usage_totals.has_unpriced_calls)
    });
    let sentence = match tied[..] {
        [first, other] => {
            let outcome = if is_accepted {
                "both were"
            } else {
                "neither was"
            };
            let names = format!("{} and {}", first.name, other.name);
            let prices = format_prices(&tied);
            format!(
                "{names} tied on {subject}: {outcome} accepted, with {score} spec checks, for {prices}"
            )
        }
        _ => {
            let outcome = if is_accepted { "all were" } else { "none was" };
            let cheapest = cheapest
                .map(|row| format!("; {} cost least, {}", row.name, format_prices(&[row])))
                .unwrap_or_default();
            format!(
                "{} tied on {subject}: {outcome} accepted, with {score} spec checks{cheapest}",
                format_names(&tied)
            )
        }
    };
    if behind.is_empty() {
        format!("{sentence}.")
    } else {
        format!("{sentence}; {} fell behind.", format_names(&behind))
    }
}

fn format_acceptance(row: &SummaryRow) -> String {
    format!(
        "accepted in {} of {}{}",
        row.accepted_count,
        format_count(row.scored_count, "trial"),
        describe_unscored(row)
    )
}

fn describe_unscored(row: &SummaryRow) -> String {
    match row.trial_count - row.scored_count {
        0 => String::new(),
        unscored_count => format!(" ({unscored_count} more unscored)"),
    }
}

fn format_prices(rows: &[&SummaryRow]) -> String {
    const UNKNOWN: &str = "an unknown cost";
    if rows.iter().all(|row| row.usage_totals.has_unpriced_calls) {
        return UNKNOWN.to_owned();
    }
    let format_price = |row: &&SummaryRow| {
        let totals = row.compute_usage_per_trial();
        let token_count = totals.usage.get_total_tokens();
        if totals.has_unpriced_calls {
            UNKNOWN.to_owned()
        } else if totals.known_usd == 0.0 && token_count > 0 {
            // A free model's cost does not show how much it worked.
            format!(
                "{} ({} tokens)",
                totals.format_cost(),
                text::format_tokens(token_count)
            )
        } else {
            totals.format_cost()
        }
    };
    let suffix = if rows.iter().any(|row| row.trial_count > 1) {
        " a trial"
    } else {
        ""
    };
    rows.iter()
        .map(format_price)
        .collect::<Vec<_>>()
        .join(" and ")
        + suffix
}
