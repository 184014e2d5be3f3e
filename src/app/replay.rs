//! Loads a saved run or the bundled recording. A replay only reads the log and executes nothing.

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Report, Result};

use super::event_printer::{EventPrinter, format_header};
use super::output::{print_conclusion, print_line, print_lines};
use crate::assets;
use crate::engine::RUNS_DIRECTORY;
use crate::events::{Event, EventRecord, Run, log};
use crate::report::Summary;
use crate::tui::race::ReplayPlayer;

pub const RECORDED_SCENARIO: &str = "brackets";
pub const RECORDED_MODEL: &str = "recorded/brackets";

pub struct Replay {
    pub records: Vec<EventRecord>,
    pub speed: f64,
    pub directory: Option<PathBuf>,
}

impl Replay {
    pub fn from_run(run_directory: &Path) -> Result<Self> {
        Ok(Self {
            records: log::read_records(run_directory)?,
            speed: 1.0,
            directory: Some(log::get_run_directory(run_directory)),
        })
    }

    /// `start_error` is why the recording's tools and checks cannot run on this machine.
    pub fn from_recording(start_error: Option<&Report>) -> Result<Self> {
        let read_asset = |name| assets::get_text(&format!("recordings/{RECORDED_SCENARIO}/{name}"));
        let mut records = log::parse_records(read_asset("events.jsonl").as_bytes())?;
        let mut notices = Vec::new();
        if let Some(error) = start_error {
            notices.push(format!(
                "This is a replay, because the race cannot run here: {error:#}"
            ));
        }
        notices.push(read_asset("label.txt").trim().to_owned());
        let notice_records = notices.into_iter().map(|notice| EventRecord {
            elapsed_ms: 0,
            track_index: None,
            event: Event::Notice(notice),
        });
        let index = iter_plan_records(&records).count();
        records.splice(index..index, notice_records);
        Ok(Self {
            records,
            speed: 1.0,
            directory: None,
        })
    }

    /// Finds the newest fully scored run of `scenario_name`, other than `current_run`.
    pub(super) fn find_latest(scenario_name: &str, current_run: &Run) -> Option<Self> {
        let is_fully_scored = |run: Run| {
            run.is_finished
                && run
                    .tracks
                    .iter()
                    .all(|track| track.delivered_iteration.is_some())
        };
        for (directory, info) in log::list_saved_runs(Path::new(RUNS_DIRECTORY)) {
            if info.id != current_run.info.id
                && info
                    .scenarios
                    .iter()
                    .any(|scenario| scenario.name == scenario_name)
                && log::load_run(&directory).is_ok_and(is_fully_scored)
                && let Ok(replay) = Self::from_run(&directory)
            {
                return Some(replay);
            }
        }
        if scenario_name == RECORDED_SCENARIO {
            return Self::from_recording(None).ok();
        }
        None
    }

    pub async fn print_events(self) {
        let planned_run: Run = iter_plan_records(&self.records).cloned().collect();
        print_line(format!(
            "REPLAY at {}× speed; nothing is being run",
            self.speed
        ));
        print_lines(format_header(&planned_run, None));
        let mut player = ReplayPlayer::new(self.records, self.speed);
        let mut printer = EventPrinter::default();
        while !player.is_finished() {
            let (_, records) = player.wait_for_records().await;
            if !print_lines(
                records
                    .into_iter()
                    .flat_map(|record| printer.format_record(record)),
            ) {
                return;
            }
        }
        if !printer.run.tracks.is_empty() {
            print_conclusion(&Summary::from_runs(&[printer.run]), None);
        }
    }
}

/// Yields the leading records, which describe the run and its tracks.
fn iter_plan_records(records: &[EventRecord]) -> impl Iterator<Item = &EventRecord> {
    records
        .iter()
        .take_while(|record| matches!(record.event, Event::RunStarted(_) | Event::TrackPlanned(_)))
}
