//! A table of plain text, and the formatting that all tables share.

use serde::Serialize;

pub use crate::report::differences::NONE;
use crate::report::row::SummaryRow;
use crate::report::stats::Proportion;
use crate::report::summary::Summary;

#[derive(Serialize)]
pub struct Table {
    pub title: &'static str,
    pub note: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(
        title: &'static str,
        note: &str,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            title,
            note: note.to_owned(),
            header: header.iter().map(ToString::to_string).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    /// One column for each of the summary's rows.
    pub fn with_row_columns(
        title: &'static str,
        note: &str,
        summary: &Summary,
        lines: Vec<(String, Vec<String>)>,
    ) -> Self {
        let header: Vec<_> = [""]
            .into_iter()
            .chain(summary.rows.iter().map(|row| row.name.as_str()))
            .collect();
        Self::new(
            title,
            note,
            &header,
            lines
                .into_iter()
                .map(|(name, values)| [vec![name], values].concat()),
        )
    }
}

pub fn format_percent(fraction: f64) -> String {
    format!("{:.0}%", fraction * 100.0)
}

/// One line of a table that has a column for each row.
pub fn build_line(
    summary: &Summary,
    name: &str,
    format_value: impl Fn(&SummaryRow) -> String,
) -> (String, Vec<String>) {
    (
        name.to_owned(),
        summary.rows.iter().map(format_value).collect(),
    )
}

pub fn format_proportion(proportion: Proportion) -> String {
    if proportion.scored == 0 {
        NONE.to_owned()
    } else {
        format!("{} of {}", proportion.accepted, proportion.scored)
    }
}
