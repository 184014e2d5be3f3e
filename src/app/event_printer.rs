//! A run as lines of text, for logs, pipes and CI.

use super::output::print_lines;
use super::track_lines::{format_result, format_track_event};
use crate::engine::{EngineChannels, Plan, is_complete};
use crate::events::{
    EngineCommand, Event, EventRecord, ReplySource, Run, StopReason, Track, UsageTotals,
};
use crate::report::{self, SpendingLimit};
use crate::text;

const MAX_LINE_WIDTH: usize = 320;

/// Returns `None` if nothing in `plan` costs money.
pub fn get_spending_limit(plan: &Plan) -> Option<SpendingLimit> {
    Some(SpendingLimit {
        limit_usd: plan.compute_spending_cap()?,
        has_unpriced_model: plan
            .iter_models()
            .any(|model| model.is_paid() && model.get_rates(0).is_none()),
        has_agent: plan
            .track_configs
            .iter()
            .any(|config| config.worker.as_model().is_none()),
    })
}

/// Prints events until the engine ends. The first `history_length` precede a `resume`, and are not
/// printed.
pub async fn print_events(
    mut channels: EngineChannels,
    limit: Option<SpendingLimit>,
    history_length: usize,
) -> Run {
    let mut printer = EventPrinter {
        limit,
        ..EventPrinter::default()
    };
    while let Some(record) = channels.events.recv().await {
        let mut lines = printer.format_record(record);
        if printer.run.event_count <= history_length {
            lines = if printer.run.event_count == history_length {
                printer.start_counting()
            } else {
                Vec::new()
            };
        }
        // Stop spending once stdout is closed.
        if !print_lines(lines) {
            let _ = channels.commands.send(EngineCommand::Cancel);
        }
    }
    printer.run
}

pub fn format_header(run: &Run, limit: Option<SpendingLimit>) -> Vec<String> {
    let titles: Vec<_> = run
        .info
        .scenarios
        .iter()
        .map(|scenario| scenario.title.as_str())
        .collect();
    let sandbox = &run.info.sandbox;
    let limitations = sandbox
        .limitations
        .as_ref()
        .map(|limitations| format!(" ({limitations})"))
        .unwrap_or_default();
    let mut lines = vec![format!(
        "twintrack · {} · sandbox: {}{limitations}",
        titles.join(", "),
        sandbox.tier
    )];
    let races = run.list_races();
    let tracks = races
        .first()
        .into_iter()
        .flatten()
        .map(|index| &run.tracks[*index].info);
    lines.extend(tracks.clone().map(|info| match info.source {
        ReplySource::Live => format!("  {} · {}", info.name, info.model),
        source => format!("  {} · {} · {source}", info.name, info.model),
    }));
    let mut notes: Vec<_> = tracks
        .clone()
        .filter_map(|info| info.source_note.clone())
        .collect();
    notes.dedup();
    lines.extend(notes);
    lines.extend(run.notices.iter().map(|notice| format!("! {notice}")));
    let defects = run
        .info
        .scenarios
        .iter()
        .flat_map(|scenario| report::list_scenario_defects(run, &scenario.name));
    lines.extend(defects.map(|defect| format!("! {defect}")));
    if let Some(limit) = limit {
        lines.push(format!(
            "{}; {limit}",
            text::format_count(races.len(), "race")
        ));
    }
    lines
}

#[derive(Default)]
pub struct EventPrinter {
    pub run: Run,
    limit: Option<SpendingLimit>,
    /// The run's elapsed time when this process started or resumed it.
    resumed_at_ms: u64,
    /// The value of `finished_count` at that time.
    initial_finished_count: usize,
    finished_count: usize,
    /// The usage of the finished tracks, accumulated to avoid summing the whole run for each line.
    finished_usage: UsageTotals,
}

impl EventPrinter {
    /// Initializes the progress counters from the complete tracks, and returns the header.
    fn start_counting(&mut self) -> Vec<String> {
        let complete = self.run.tracks.iter().filter(|track| is_complete(track));
        self.finished_count = complete.clone().count();
        self.finished_usage = complete.map(Track::sum_all_usage).sum();
        self.resumed_at_ms = self.run.elapsed_ms;
        self.initial_finished_count = self.finished_count;
        format_header(&self.run, self.limit)
    }

    /// Applies `record` to the run, and returns the lines to print for it.
    pub fn format_record(&mut self, record: EventRecord) -> Vec<String> {
        if matches!(record.event, Event::Delta { .. }) {
            self.run.apply_record(record);
            return Vec::new();
        }
        let track_index = record.track_index;
        let event = record.event.clone();
        self.run.apply_record(record);
        let track = track_index.and_then(|index| self.run.tracks.get(index));
        if let (Event::TrackFinished, Some(track)) = (&event, track) {
            self.finished_count += 1;
            self.finished_usage += track.sum_all_usage();
        }
        let has_many_races = self.run.has_many_races();
        let (name, messages) = match track {
            None => (String::new(), self.format_run_event(&event)),
            Some(track) if has_many_races => {
                let name = format!(
                    "{} {} #{}",
                    track.info.scenario, track.info.name, track.info.trial
                );
                (name, self.format_progress(track, &event))
            }
            Some(track) => (track.info.name.clone(), format_track_event(track, &event)),
        };
        let width = if has_many_races {
            0
        } else {
            self.run
                .tracks
                .iter()
                .map(|track| track.info.name.len())
                .max()
                .unwrap_or(0)
        };
        messages
            .iter()
            .map(|line| {
                format!(
                    "{}  {name:width$}  {}",
                    text::format_clock(self.run.elapsed_ms),
                    text::to_single_line(line, MAX_LINE_WIDTH)
                )
            })
            .collect()
    }

    fn format_progress(&self, track: &Track, event: &Event) -> Vec<String> {
        match event {
            Event::TrackFinished => {
                let finished_count = self.finished_count;
                let track_count = self.run.tracks.len();
                let timed_count = finished_count
                    .saturating_sub(self.initial_finished_count)
                    .max(1);
                let ms_per_track = (self.run.elapsed_ms - self.resumed_at_ms) / timed_count as u64;
                let mut estimate = String::new();
                if finished_count < track_count {
                    let remaining_ms = ms_per_track * (track_count - finished_count) as u64;
                    estimate = format!(", about {} left", text::format_duration(remaining_ms));
                }
                vec![format!(
                    "{} [{finished_count} of {track_count}, {} so far{}]",
                    format_result(track),
                    self.finished_usage.format_cost(),
                    estimate
                )]
            }
            Event::Retry { .. }
            | Event::Measured { .. }
            | Event::Stopped {
                delivered: None, ..
            } if track.started_at.is_some() => format_track_event(track, event),
            _ => Vec::new(),
        }
    }

    fn format_run_event(&self, event: &Event) -> Vec<String> {
        match event {
            Event::RunFinished { .. } => Vec::from_iter(self.describe_remaining_work()),
            Event::Notice(notice) => vec![notice.clone()],
            Event::StarterScored {
                scenario,
                is_already_passing: true,
                ..
            } => {
                vec![format!("! {}", report::describe_passing_starter(scenario))]
            }
            Event::ReferenceFailed {
                scenario,
                check_ids,
            } => {
                vec![format!(
                    "! {}",
                    report::describe_reference_failure(scenario, check_ids)
                )]
            }
            _ => Vec::new(),
        }
    }

    fn describe_remaining_work(&self) -> Option<String> {
        let incomplete: Vec<_> = self
            .run
            .tracks
            .iter()
            .filter(|track| !is_complete(track))
            .collect();
        if incomplete.is_empty() {
            return None;
        }
        // An unscored budget stop is the run's limit, or the track's own limit at the assumed
        // price.
        let has_unpriced_model = self.limit.is_some_and(|limit| limit.has_unpriced_model);
        let is_unpriced = |track: &&Track| {
            track.sum_usage().has_unpriced_calls || track.calls.is_empty() && has_unpriced_model
        };
        let stopped = incomplete.iter().copied().filter(|track| {
            track.stop == Some(StopReason::Budget) && track.delivered_iteration.is_none()
        });
        let (unpriced, priced): (Vec<_>, Vec<_>) = stopped.partition(is_unpriced);
        let mut remedies = Vec::new();
        if !unpriced.is_empty() {
            remedies.push(" with the model's `price` set in the configuration");
        }
        if !priced.is_empty() || !unpriced.is_empty() && self.run.info.max_total_cost.is_some() {
            remedies.push(" with a higher --max-total-cost");
        }
        let count = text::format_count(incomplete.len(), "track");
        let remedy = remedies.join(" or");
        Some(format!(
            "! {count} not fully scored; `twintrack resume`{remedy} carries on."
        ))
    }
}
