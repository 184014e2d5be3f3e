//! The geometry of the HTML report's charts. Positions are percentages, so text stays legible on a
//! phone.

use serde::Serialize;

use super::progress::Progress;
use super::stats::compute_ratio;
use super::summary::Summary;
use super::tables::format_percent;
use super::trial::Trial;
use crate::events::{CallRole, StepAction, UsageTotals};
use crate::text;

const MAX_RINGS: usize = 50;
/// A timeline is drawn in this many slices, however many events it holds.
const TIMELINE_SLICE_COUNT: usize = 250;

#[derive(Serialize)]
pub struct Chart {
    title: String,
    note: &'static str,
    /// Evenly spaced, from zero.
    ticks: [String; 3],
    marks: Vec<ChartMark>,
}

#[derive(Serialize)]
struct ChartMark {
    row: usize,
    label: String,
    /// Ends at the mark itself.
    path: Vec<(f64, f64)>,
    whisker: Option<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Axis {
    Cost,
    Tokens,
    Time,
}

impl Axis {
    /// Tokens replace cost when a price is unknown, or everything is free.
    fn select_for_price(summary: &Summary) -> Option<Self> {
        let iter_totals = || summary.rows.iter().map(|row| row.usage_totals);
        if iter_totals().all(|totals| !totals.has_unpriced_calls)
            && iter_totals().any(|totals| totals.known_usd > 0.0)
        {
            return Some(Self::Cost);
        }
        let has_token_counts = summary.rows.iter().all(|row| {
            row.scored_count == 0
                || !row.usage_totals.has_uncounted_tokens
                    && row.usage_totals.usage.get_total_tokens() > 0
        });
        has_token_counts.then_some(Self::Tokens)
    }

    fn read_value(self, totals: UsageTotals, duration_ms: u64) -> f64 {
        match self {
            Self::Cost => totals.known_usd,
            Self::Tokens => totals.usage.get_total_tokens() as f64,
            Self::Time => duration_ms as f64,
        }
    }

    fn build_chart(
        self,
        subject: &str,
        note: &'static str,
        mut marks: Vec<ChartMark>,
    ) -> Option<Chart> {
        let largest = marks
            .iter()
            .flat_map(|mark| &mark.path)
            .map(|(x, _)| *x)
            .reduce(f64::max)?;
        let end = self.round_up(largest);
        for mark in &mut marks {
            for (x, y) in &mut mark.path {
                *x = to_position(*x / end);
                *y = to_position(1.0 - *y);
            }
            mark.whisker = mark
                .whisker
                .map(|(low, high)| (to_position(1.0 - low), to_position(1.0 - high)));
        }

        Some(Chart {
            title: format!("{subject} against {self}"),
            note,
            ticks: self.format_ticks(end),
            marks,
        })
    }

    /// The labels at zero, at the middle and at `end`.
    pub fn format_ticks(self, end: f64) -> [String; 3] {
        [0.0, end / 2.0, end].map(|value| match self {
            Self::Cost => text::format_dollars(value),
            Self::Tokens => text::format_tokens(value as u64),
            Self::Time if value == 0.0 => "0".to_owned(),
            Self::Time => text::format_duration(value as u64),
        })
    }

    /// Returns the end of an axis that reaches `largest`.
    pub fn round_up(self, largest: f64) -> f64 {
        let unit = if self == Self::Time && largest > 60_000.0 {
            60_000.0
        } else {
            1.0
        };
        let power = unit * 10f64.powf((largest / unit).log10().floor());
        let steps = [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0].map(|step| step * power);
        steps
            .into_iter()
            .find(|end| *end >= largest && *end > 0.0)
            .unwrap_or(1.0)
    }
}

/// Converts `fraction` to a percentage between 0 and 100. NaN becomes 0.
pub fn to_position(fraction: f64) -> f64 {
    if fraction.is_nan() {
        0.0
    } else {
        (fraction.clamp(0.0, 1.0) * 1e4).round() / 1e2
    }
}

/// One race is drawn iteration by iteration. With repeated trials the lines would overlap, so each
/// row is one dot.
pub fn build_charts(summary: &Summary) -> Vec<Chart> {
    let axes = Axis::select_for_price(summary)
        .into_iter()
        .chain([Axis::Time]);
    axes.filter_map(|axis| {
        if summary.is_one_race() {
            build_score_chart(summary, axis)
        } else {
            build_quality_chart(summary, axis)
        }
    })
    .collect()
}

fn build_quality_chart(summary: &Summary, axis: Axis) -> Option<Chart> {
    let marks = summary
        .rows
        .iter()
        .enumerate()
        .filter_map(|(row_index, row)| {
            let rate = row.get_proportion().compute_rate()?;
            let label = format!("{} on {}: {}", row.name, row.model, format_percent(rate));
            let path = vec![(
                axis.read_value(row.compute_usage_per_trial(), row.compute_mean_working_ms()),
                rate,
            )];
            Some(ChartMark {
                row: row_index,
                label,
                path,
                whisker: row.interval,
            })
        });
    let note = "Trials accepted, with 95% intervals, against the mean for one trial. Higher and further left is better.";
    axis.build_chart("Quality", note, marks.collect())
}

fn build_score_chart(summary: &Summary, axis: Axis) -> Option<Chart> {
    let scored = summary
        .rows
        .iter()
        .enumerate()
        .filter(|(_, row)| row.track.delivered_iteration.is_some());
    let marks = scored.map(|(row_index, row)| {
        let track = row.track;
        let spec = track.get_score().spec;
        let checkpoints = track
            .checkpoints
            .iter()
            .take(MAX_RINGS)
            .filter(|checkpoint| checkpoint.score.is_some())
            .map(|checkpoint| {
                let share =
                    Progress::from_visible_results(track, &checkpoint.results).compute_share();
                (
                    axis.read_value(
                        checkpoint.usage_totals,
                        track.get_working_ms_until(checkpoint.elapsed_ms),
                    ),
                    share,
                )
            });
        let progress = Progress::from_results(&track.rubric, &track.results);
        let last = (
            axis.read_value(row.usage_totals, row.compute_mean_working_ms()),
            progress.compute_share(),
        );
        let detail = progress
            .describe_detail()
            .map_or_default(|detail| format!(", {detail}"));
        let label = format!("{} on {}: spec {spec}{detail}", row.name, row.model);
        ChartMark {
            row: row_index,
            label,
            path: checkpoints.chain([last]).collect(),
            whisker: None,
        }
    });
    let note = "Spec checks passed, and the tests passing in a failed one. A ring is an iteration, on the visible checks; the numbered dot is the final score.";
    axis.build_chart("Score", note, marks.collect())
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Activity {
    Check,
    Model,
    Tool,
    Wait,
}

#[derive(Serialize)]
pub struct Lane {
    /// Each activity, with its offset and width.
    segments: Vec<(Activity, f64, f64)>,
    /// Where each gate ended, and its score.
    gates: Vec<(f64, String)>,
}

/// The activities of `trial` on an axis that is `span_ms` long.
pub fn build_lane(trial: &Trial, span_ms: u64) -> Lane {
    let track = trial.track;
    let start = track.started_at.unwrap_or_default();
    let end = start.saturating_add(track.get_elapsed_ms(trial.run.elapsed_ms));
    let to_fraction =
        |elapsed_ms: u64| elapsed_ms.min(end).saturating_sub(start) as f64 / span_ms.max(1) as f64;
    let to_slice_index = |elapsed_ms: u64| {
        ((to_fraction(elapsed_ms) * TIMELINE_SLICE_COUNT as f64).round() as usize)
            .min(TIMELINE_SLICE_COUNT)
    };
    let mut slices = vec![Activity::Check; to_slice_index(end)];
    let mut fill_slices = |activity, start_offset: u64, end_offset: u64| {
        slices[to_slice_index(start_offset)..to_slice_index(end_offset.max(start_offset))]
            .fill(activity)
    };
    for call in track
        .calls
        .iter()
        .filter(|call| call.role == CallRole::Worker)
    {
        fill_slices(
            Activity::Model,
            call.started_at,
            call.finished_at.unwrap_or(end),
        );
    }
    for (index, step) in track.steps.iter().enumerate() {
        match &step.action {
            StepAction::Tool(tool) => fill_slices(
                Activity::Tool,
                step.elapsed_ms,
                step.elapsed_ms.saturating_add(tool.duration_ms),
            ),
            StepAction::Retry { wait_ms, .. } => fill_slices(
                Activity::Wait,
                step.elapsed_ms,
                step.elapsed_ms.saturating_add(*wait_ms),
            ),
            StepAction::Asked(_) => fill_slices(
                Activity::Wait,
                step.elapsed_ms,
                track
                    .steps
                    .get(index + 1)
                    .map_or(end, |next| next.elapsed_ms),
            ),
            _ => {}
        }
    }
    let segments = slices
        .chunk_by(PartialEq::eq)
        .scan(0, |start_offset, chunk| {
            let start_offset = std::mem::replace(start_offset, *start_offset + chunk.len());
            Some((
                chunk[0],
                to_position(compute_ratio(start_offset, TIMELINE_SLICE_COUNT)),
                to_position(compute_ratio(chunk.len(), TIMELINE_SLICE_COUNT)),
            ))
        });
    let gates = track.checkpoints.iter().take(TIMELINE_SLICE_COUNT);
    let gates = gates.filter_map(|checkpoint| {
        Some((
            to_position(to_fraction(checkpoint.elapsed_ms)),
            format!("Iteration {}: {}", checkpoint.iteration, checkpoint.score?),
        ))
    });
    Lane {
        segments: segments.collect(),
        gates: gates.collect(),
    }
}
