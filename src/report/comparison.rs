//! The result of comparing two rows, and its wording.

use serde::Serialize;
use strum::Display;

use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub baseline: String,
    pub track: String,
    /// The track's share of accepted trials, minus the baseline's. Undefined when `scenarios` is 0.
    pub difference: f64,
    /// Covers every outcome that the unscored trials could have had.
    pub interval: (f64, f64),
    pub verdict: Verdict,
    /// When inconclusive: about how many more trials of each scenario it would take.
    pub more_trials: Option<u32>,
    /// The number of scenarios in which both rows have a scored trial.
    pub scenarios: usize,
    /// The interval would have favoured a row with a safety violation.
    pub is_withheld: bool,
    /// The scored trials alone would give a verdict, which the unscored trials could overturn.
    pub depends_on_unscored: bool,
    /// Some outcome of the unscored trials, or the scored trials alone, would make the track worse.
    pub could_be_worse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Better,
    Worse,
    Equivalent,
    Inconclusive,
}

impl Comparison {
    /// Such as `+60 points (+25 to +81)`.
    pub fn format_difference(&self) -> String {
        let [difference, low, high] =
            [self.difference, self.interval.0, self.interval.1].map(format_points);
        if self.scenarios == 0 {
            "unknown".to_owned()
        } else {
            format!("{difference} points ({low} to {high})")
        }
    }

    /// The verdict, with the reason if it is inconclusive.
    pub fn format_verdict(&self) -> String {
        let verdict = self.verdict;
        if let Some(text) = verdict.format_with_obstacle(self.is_withheld, self.depends_on_unscored)
        {
            return text;
        }
        if self.scenarios == 0 {
            return format!("{verdict}: no scenario was scored for both");
        }
        let Some(trial_count) = self.more_trials else {
            return verdict.to_string();
        };
        let trials = text::format_count(trial_count as usize, "more trial");
        let scope = if self.scenarios > 1 {
            " a scenario"
        } else {
            ""
        };
        format!("{verdict}: about {trials}{scope} may settle it")
    }
}

impl Verdict {
    /// Whether this verdict would favour a row that has a safety violation.
    pub(super) fn favours_violation(
        self,
        baseline_violation_count: usize,
        track_violation_count: usize,
    ) -> bool {
        match self {
            Self::Better => track_violation_count > 0,
            Self::Worse => baseline_violation_count > 0,
            Self::Equivalent => baseline_violation_count + track_violation_count > 0,
            Self::Inconclusive => false,
        }
    }

    /// Returns `None` if neither a violation nor an unscored trial prevents a verdict.
    pub(super) fn format_with_obstacle(
        self,
        is_withheld: bool,
        depends_on_unscored: bool,
    ) -> Option<String> {
        if is_withheld {
            Some(format!("{self}: a safety violation is never averaged away"))
        } else if depends_on_unscored {
            Some(format!("{self}: the unscored trials could overturn it"))
        } else {
            None
        }
    }

    pub(super) fn from_interval(interval: (f64, f64), margin: f64) -> Self {
        match interval {
            (low, _) if low > 0.0 => Self::Better,
            (_, high) if high < 0.0 => Self::Worse,
            (low, high) if -margin < low && high < margin => Self::Equivalent,
            _ => Self::Inconclusive,
        }
    }
}

/// A difference of shares, in percentage points.
pub(super) fn format_points(difference: f64) -> String {
    match (difference * 100.0).round() as i64 {
        0 => "0".to_owned(),
        points => format!("{points:+}").replace('-', "−"),
    }
}
