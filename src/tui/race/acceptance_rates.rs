//! Each track's acceptance rate over all its trials, with its interval, median and verdict.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::events::Scope;
use crate::report::{Summary, SummaryRow};
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span, format_column};

pub fn measure_name_width(summary: &Summary, area: Rect) -> usize {
    let longest = summary
        .rows
        .iter()
        .map(|row| Line::raw(&row.name).width())
        .max()
        .unwrap_or(0);
    longest.min(usize::from(area.width) / 3)
}

/// Formats the comparison of the row at `position` with the baseline; empty until it has a score.
pub fn format_verdict(summary: &Summary, position: usize) -> String {
    let row = &summary.rows[position];
    match summary.find_comparison(&summary.rows[0].name, &row.name) {
        _ if position == 0 => "baseline".to_owned(),
        Some(comparison) if row.scored_count > 0 => comparison.verdict.to_string(),
        _ => String::new(),
    }
}

/// Formats each row's median of the first spec metric. Values of different scenarios are not
/// pooled.
pub fn format_medians(summary: &Summary) -> Option<Vec<String>> {
    if summary.scenarios.len() != 1 {
        return None;
    }
    let metrics = summary.summarize_metrics().into_iter();
    let metric = metrics
        .filter(|metric| metric.check.scope == Scope::Spec)
        .min_by_key(|metric| metric.check.holdout)?;
    let mut medians = vec![String::new(); summary.rows.len()];
    for row in &metric.rows {
        medians[row.row_index] = metric.format_median(row);
    }
    Some(medians)
}

pub fn draw_acceptance_rates(frame: &mut Frame, area: Rect, summary: &Summary) {
    let name_width = measure_name_width(summary, area);
    let inner = widgets::draw_panel(
        frame,
        area,
        widgets::create_panel("Share accepted, with 95% intervals", theme::DIM),
    );
    let medians = format_medians(summary);
    let median_widths = medians
        .iter()
        .flatten()
        .map(|median| median.chars().count());
    let median_width = median_widths.fold("median".len(), usize::max);
    let format_columns = |median: &str, accepted: &str, cost: &str, verdict: &str| {
        let columns = format!(" {accepted:>9} {cost:>9} {verdict:>13}");
        if medians.is_some() {
            format!("  {median:>median_width$}{columns}")
        } else {
            columns
        }
    };
    let heading = format_columns("median", "accepted", "spent", "verdict");
    let scale = usize::from(inner.width)
        .saturating_sub(name_width + 1 + heading.len())
        .max(7);
    let heading = create_span(
        format!(
            "{:name_width$} 0%{:>rest$}{heading}",
            "",
            "100%",
            rest = scale - 2
        ),
        theme::DIM,
    );
    let render_row = |(position, row): (usize, &SummaryRow)| {
        let colour = theme::get_track_style(position);
        let to_column = |share: f64| (share * (scale - 1) as f64).round() as usize;
        let mut spans = vec![create_span(
            format_column(
                &text::truncate_middle(&row.name, name_width),
                name_width + 1,
            ),
            colour.bold(),
        )];
        spans.extend((0..scale).map(|column| match row.interval {
            Some(_)
                if column
                    == to_column(row.accepted_count as f64 / row.scored_count.max(1) as f64) =>
            {
                create_span("●", colour)
            }
            Some((low, high)) if (to_column(low)..=to_column(high)).contains(&column) => {
                create_span("━", colour)
            }
            _ => create_span("·", theme::DIM),
        }));
        let accepted = format!("{}/{}", row.accepted_count, row.scored_count);
        spans.push(create_span(
            format_columns(
                medians.as_ref().map_or("", |medians| &medians[position]),
                &accepted,
                &row.usage_totals.format_short_cost(),
                &format_verdict(summary, position),
            ),
            theme::BOLD,
        ));
        Line::from(spans)
    };
    widgets::draw_lines(
        frame,
        inner,
        std::iter::once(heading.into()).chain(summary.rows.iter().enumerate().map(render_row)),
    );
}
