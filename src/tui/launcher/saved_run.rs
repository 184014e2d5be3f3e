//! A saved run in the launcher. Its result is read from its log only when the user looks at it.

use std::path::{Path, PathBuf};

use ratatui::text::Line;
use tokio::task::JoinHandle;

use crate::events::{RunInfo, log};
use crate::report::Summary;
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span};

pub struct SavedRun {
    pub directory: PathBuf,
    info: RunInfo,
    load_task: Option<JoinHandle<Vec<String>>>,
    /// The headline, the provenance notes, then one line per track.
    result: Option<Vec<String>>,
}

impl SavedRun {
    pub fn new(directory: PathBuf, info: RunInfo) -> Self {
        Self {
            directory,
            info,
            load_task: None,
            result: None,
        }
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.result.is_some()
    }

    pub(super) async fn load_result(&mut self) {
        let directory = self.directory.clone();
        let task = self.load_task.get_or_insert_with(|| {
            tokio::task::spawn_blocking(move || read_result_lines(&directory))
        });
        self.result = Some(task.await.unwrap_or_default());
    }

    fn format_start_time(&self, format: &str) -> String {
        self.info
            .started_at
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime(format)
            .to_string()
    }

    pub(super) fn format_title(&self) -> String {
        let titles: Vec<_> = self
            .info
            .scenarios
            .iter()
            .map(|scenario| scenario.title.as_str())
            .collect();
        text::to_single_line(&titles.join(", "), 120)
    }

    pub(super) fn render_label(&self) -> Line<'static> {
        vec![
            create_span(self.format_start_time("%m-%d %H:%M "), theme::DIM),
            self.format_title().into(),
        ]
        .into()
    }

    pub(super) fn render_preview(&self, width: u16) -> Vec<Line<'static>> {
        let (verdict, tracks) = self.result.as_deref().and_then(<[_]>::split_first).unzip();
        let origin = format!(
            "{}\n{}",
            self.format_start_time("%Y-%m-%d %H:%M"),
            self.directory.display()
        );
        let paragraphs = [
            widgets::render_paragraph(
                verdict.map_or("Reading…", String::as_str),
                theme::BOLD,
                width,
            ),
            widgets::render_paragraph(&tracks.unwrap_or_default().join("\n"), theme::PLAIN, width),
            widgets::render_paragraph(&origin, theme::DIM, width),
        ];
        paragraphs.join(&Line::default())
    }
}

fn read_result_lines(directory: &Path) -> Vec<String> {
    let runs = match log::load_run(directory) {
        Ok(run) => [run],
        Err(error) => return vec![format!("{error:#}")],
    };
    let summary = Summary::from_runs(&runs);
    let tracks = summary
        .rows
        .iter()
        .map(|row| format!("{}\n  {}", row.format_brief(), row.model));
    let conclusion = summary.build_conclusion();
    std::iter::once(conclusion.headline.clone())
        .chain(conclusion.get_marks().to_vec())
        .chain(tracks)
        .collect()
}
