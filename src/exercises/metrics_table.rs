//! The table that compares a lesson's runs.

use crate::events::{Run, Track};
use crate::text;

/// A table of what the runs measured. In each, the last track is the lesson's own and gets the
/// label.
pub fn format_metrics_table(runs: &[(&str, &Run)]) -> String {
    let comparison_tracks = runs
        .last()
        .and_then(|(_, run)| run.tracks.split_last())
        .map_or(&[][..], |(_, comparison_tracks)| comparison_tracks);
    let learner_tracks = runs
        .iter()
        .filter_map(|(label, run)| Some((*label, run.tracks.last()?)));
    let row = |(label, track): (&str, &Track)| {
        let usage = track.sum_usage();
        [
            label.to_owned(),
            track.describe_outcome().to_owned(),
            track.get_score().spec.to_string(),
            track.iteration.to_string(),
            track.user_turn_count.to_string(),
            usage.format_tokens(),
            usage.format_cost(),
        ]
    };
    let heading = [
        "",
        "result",
        "checks",
        "iterations",
        "your turns",
        "tokens",
        "cost",
    ]
    .map(str::to_owned);
    let tracks = comparison_tracks
        .iter()
        .map(|track| (track.info.name.as_str(), track))
        .chain(learner_tracks);
    let rows: Vec<_> = [heading].into_iter().chain(tracks.map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0) + 2;
    let line = |row: &[String; 7]| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell:0$}", width(column)));
        cells.collect::<String>().trim_end().to_owned()
    };
    text::format_code_block(
        &rows.iter().map(line).collect::<Vec<_>>().join("\n"),
        "text",
    )
}
