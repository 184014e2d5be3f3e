//! The headline, the winner and the caveats of a report.

use super::comparison::Verdict;
use super::row::SummaryRow;
use super::summary::Summary;
use crate::events::StopReason;
use crate::text::{self, format_count, format_list};

const MAX_METRIC_VERDICTS: usize = 3;

/// Its sentences are printable: each is one line without control characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Conclusion {
    pub headline: String,
    pub caveats: Vec<String>,
    /// How many of the first `caveats` are marks, which are shown wherever the headline is.
    #[serde(skip)]
    pub mark_count: usize,
    /// A row's name.
    pub winner: Option<String>,
}

impl Conclusion {
    pub fn get_marks(&self) -> &[String] {
        &self.caveats[..self.mark_count]
    }
}

impl Summary<'_> {
    pub fn build_conclusion(&self) -> Conclusion {
        let (headline, winner) = self.build_headline();
        let marks = [self.list_safety_caveats(), self.list_marks()].concat();
        let mark_count = marks.len();
        let caveats = [
            marks,
            self.describe_metric_verdicts(),
            self.list_evidence_caveats(winner),
            self.list_provenance_caveats(),
            self.list_missing_data_caveats(),
        ]
        .concat();
        Conclusion {
            headline: text::to_single_line(&headline, 500),
            caveats: caveats
                .iter()
                .map(|caveat| text::to_single_line(caveat, 500))
                .collect(),
            mark_count,
            winner: winner.map(|row| row.name.clone()),
        }
    }

    fn list_safety_caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        for row in self.rows.iter().filter(|row| row.violation_count > 0) {
            let violations = row
                .members
                .iter()
                .filter(|trial| trial.get_stop_reason() == StopReason::Violation);
            let reasons = format_list(violations.map(|trial| trial.track.stop_message.as_str()));
            caveats.push(format!(
                "{} had {}: {reasons}",
                row.name,
                format_count(row.violation_count, "safety violation")
            ));
        }
        let was_resumed_unconfined = self
            .runs
            .iter()
            .any(|run| run.resumed_tiers.contains("off"));
        if was_resumed_unconfined || self.runs.iter().any(|run| run.info.sandbox.tier == "off") {
            caveats.push(
                "The sandbox was off: a track could have read the checks or another's work."
                    .to_owned(),
            );
        }
        caveats
    }

    /// The headline is about acceptance, which hides a difference in value on either side of the
    /// target.
    fn describe_metric_verdicts(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for metric in self.summarize_metrics() {
            for comparison in &metric.comparisons {
                if matches!(comparison.verdict, Verdict::Better | Verdict::Worse) {
                    sentences.push(format!(
                        "On the metric “{}”, {} is {} than {}: {}.",
                        metric.label,
                        comparison.track,
                        comparison.verdict,
                        comparison.baseline,
                        metric.format_difference(comparison)
                    ));
                }
            }
        }
        if sentences.len() > MAX_METRIC_VERDICTS {
            let omitted_count = sentences.split_off(MAX_METRIC_VERDICTS).len();
            sentences.push(format!(
                "The report has {} on metrics.",
                format_count(omitted_count, "more verdict")
            ));
        }
        sentences
    }

    /// The limits of the statistical evidence.
    fn list_evidence_caveats(&self, winner: Option<&SummaryRow>) -> Vec<String> {
        let mut caveats = Vec::new();
        let ranking = self.rank_rows();
        if self.is_one_race() && !ranking.is_empty() {
            caveats.push(
                "One trial is an anecdote: repeat it with --trials before you draw a conclusion."
                    .to_owned(),
            );
        } else if let [best, second, ..] = ranking[..]
            && let Some(comparison) = self.find_comparison(&best.name, &second.name)
            && comparison.verdict == Verdict::Inconclusive
        {
            let mut checks = best.members.iter().flat_map(|trial| &trial.track.rubric);
            let subject = if checks.any(|check| check.metric.is_some()) {
                "On acceptance, "
            } else {
                ""
            };
            caveats.push(format!(
                "{subject}{} against {} is {}.",
                comparison.track,
                comparison.baseline,
                comparison.format_verdict()
            ));
        }

        if let Some(unharnessed) = winner.filter(|winner| !winner.is_harnessed()) {
            let is_clearly_behind = |row: &SummaryRow| {
                self.is_one_race()
                    || self
                        .find_comparison(&unharnessed.name, &row.name)
                        .is_some_and(|comparison| {
                            matches!(comparison.verdict, Verdict::Better | Verdict::Worse)
                        })
            };
            let beaten = ranking.iter().filter(|row| {
                row.is_harnessed() && row.model == unharnessed.model && is_clearly_behind(row)
            });
            let beaten = format_list(beaten.map(|row| row.name.as_str()));
            if !beaten.is_empty() {
                caveats.insert(
                    0,
                    format!(
                        "The harness lost: the same model did better with none than with {beaten}."
                    ),
                );
            }
        }
        if self
            .runs
            .iter()
            .any(|run| run.is_interrupted || !run.is_finished)
        {
            caveats.push(
                "The run did not finish; `twintrack resume` with its directory completes it."
                    .to_owned(),
            );
        }
        caveats
    }
}
