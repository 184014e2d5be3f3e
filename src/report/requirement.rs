//! The requirements that CI can set for a track.

use super::row::SummaryRow;
use super::summary::Summary;
use crate::text;

/// What CI can ask of a track.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// Every trial was accepted.
    Accepted,
    /// Its verdict against the baseline is not `worse`, whatever the unscored trials would have
    /// shown.
    NotWorse,
}

impl Summary<'_> {
    /// Returns why `track` misses `requirement`. A track without scored trials misses every
    /// requirement.
    pub fn check_requirement(&self, track: &str, requirement: Requirement) -> Result<(), String> {
        let has_name = |row: &&SummaryRow| row.name == track || row.track.info.name == track;
        let rows: Vec<_> = self.rows.iter().filter(has_name).collect();
        if rows.is_empty() {
            let suggestion =
                text::format_suggestion(track, self.rows.iter().map(|row| row.name.as_str()));
            return Err(format!("no track is named `{track}`.{suggestion}"));
        }
        if requirement == Requirement::NotWorse
            && rows.iter().all(|row| row.name == self.rows[0].name)
        {
            return Err(format!(
                "{track} is the baseline, so there is nothing to compare it with"
            ));
        }
        rows.into_iter()
            .try_for_each(|row| self.check_row(row, requirement))
    }

    fn check_row(&self, row: &SummaryRow, requirement: Requirement) -> Result<(), String> {
        let (name, baseline) = (&row.name, &self.rows[0].name);
        let trials = text::format_count(row.trial_count, "trial");
        match (requirement, self.find_comparison(baseline, name)) {
            _ if row.violation_count > 0 => Err(format!(
                "{name} had {}",
                text::format_count(row.violation_count, "safety violation")
            )),
            _ if row.scored_count == 0 => Err(format!("{name} has no scored trial")),
            (Requirement::Accepted, _) if row.accepted_count == row.trial_count => Ok(()),
            (Requirement::Accepted, _) => Err(format!(
                "{name} was accepted in {} of {trials}",
                row.accepted_count
            )),
            (Requirement::NotWorse, _) if name == baseline => Ok(()),
            (Requirement::NotWorse, Some(comparison)) if comparison.interval.1 < 0.0 => {
                Err(format!(
                    "{name} is worse than {baseline}: {}",
                    comparison.format_difference()
                ))
            }
            (Requirement::NotWorse, Some(comparison)) if comparison.could_be_worse => Err(format!(
                "the unscored trials could make {name} worse than {baseline}; `twintrack resume` scores them"
            )),
            (Requirement::NotWorse, Some(comparison)) if comparison.scenarios > 0 => Ok(()),
            (Requirement::NotWorse, _) => Err(format!(
                "{name} and {baseline} have no scored scenario in common"
            )),
        }
    }
}
