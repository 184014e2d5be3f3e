//! The rows around the tracks: the header, the banner and a replay's seek bar.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::{EventSource, RaceScreen, View};
use crate::events::ReplySource;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span};
use crate::{report, text};

impl RaceScreen {
    pub(super) fn draw_header(&self, frame: &mut Frame, area: Rect) {
        let source = self
            .run
            .tracks
            .iter()
            .map(|track| track.info.source)
            .max()
            .unwrap_or_default();
        let (mode, style) = match (&self.event_source, source) {
            (EventSource::Replay(_), ReplySource::Live) => ("REPLAY".to_owned(), theme::PLAIN),
            (EventSource::Replay(_), source) => (format!("REPLAY · {source}"), theme::PLAIN),
            (_, ReplySource::Live) if self.run.is_finished => ("FINISHED".to_owned(), theme::PLAIN),
            (_, ReplySource::Live) => ("LIVE".to_owned(), theme::SUCCESS),
            (_, source) => (source.to_string().to_uppercase(), theme::PLAIN),
        };
        let sandbox = match self.run.info.sandbox.tier.as_str() {
            "namespaces" => create_span("sandbox on ", theme::DIM),
            "off" => create_span("SANDBOX OFF ", theme::FAILURE.bold()),
            tier => create_span(
                format!("sandbox: {} ", text::to_single_line(tier, 12)),
                theme::DIM,
            ),
        };
        let usage = self.run.sum_usage();
        let cost = if usage.has_unpriced_calls && usage.known_usd > 0.0 {
            format!("≥{}", text::format_dollars(usage.known_usd))
        } else {
            usage.format_cost()
        };
        let clock = text::format_clock(if self.run.is_finished {
            self.run.elapsed_ms
        } else {
            self.elapsed_ms
        });
        let right = Line::from(vec![
            create_span(
                if self.run.is_paused && self.event_source.is_live() {
                    "‖ PAUSED  "
                } else {
                    ""
                },
                theme::BOLD,
            ),
            create_span(format!(" {mode} "), style.bold().reversed()),
            create_span(format!("  {clock} {:>8}  ", cost), theme::BOLD),
            sandbox,
        ]);
        let subject = match self.get_focused_track() {
            _ if self.view.is_multi_race() && self.run.info.scenarios.len() > 1 => {
                text::format_count(self.run.info.scenarios.len(), "scenario")
            }
            Some(track) => {
                let title = self
                    .run
                    .find_scenario(&track.info.scenario)
                    .map_or("", |scenario| &scenario.title);
                let shows_trial = !self.view.is_multi_race() && self.run.has_many_races();
                if shows_trial {
                    format!("{title}, trial {}", track.info.trial)
                } else {
                    title.to_owned()
                }
            }
            None => String::new(),
        };
        let left = Line::from(vec![
            create_span(" twintrack", theme::ACCENT.bold()),
            create_span(" · ", theme::DIM),
            create_span(text::to_single_line(&subject, 100), theme::BOLD),
        ]);
        let [left_area, right_area] = Layout::horizontal([
            Constraint::Fill(1),
            Constraint::Length(right.width() as u16),
        ])
        .spacing(1)
        .areas(area);
        widgets::draw_lines(frame, left_area, [left]);
        frame.render_widget(right, right_area);
    }

    /// Returns the banner's title and lines: a lesson's caption, the verdict, or the run's notices.
    pub(super) fn render_banner(
        &self,
        width: u16,
        height: u16,
    ) -> (&'static str, Vec<Line<'static>>) {
        if self.inspector.is_some() {
            return ("", Vec::new());
        }
        if let Some(captions) = &self.captions {
            let mut lines =
                widgets::render_markdown(&captions(&self.run).unwrap_or_default(), width);
            lines.resize(lines.len().clamp(2, 4), Line::default());
            return ("Watch", lines);
        }
        let Some(conclusion) = &self.conclusion else {
            let defects = self.get_focused_track().map_or_default(|track| {
                report::list_scenario_defects(&self.run, &track.info.scenario)
            });
            let warnings: Vec<_> = defects.iter().map(|defect| format!("! {defect}")).collect();
            let recorded_track = self
                .get_focused_track()
                .filter(|track| track.info.source == ReplySource::Recorded);
            let label = recorded_track.and_then(|track| track.info.source_note.as_deref());
            let notes = warnings
                .iter()
                .map(String::as_str)
                .chain(label)
                .chain(self.run.notices.iter().map(String::as_str));
            return (
                "Note",
                notes
                    .flat_map(|note| widgets::render_paragraph(note, theme::PLAIN, width))
                    .take(3)
                    .collect(),
            );
        };
        let mut lines = widgets::render_paragraph(&conclusion.headline, theme::BOLD, width);
        let wrap_caveat = |caveat: &String| {
            widgets::render_paragraph(&format!("· {caveat}"), theme::PLAIN, width)
        };
        lines.extend(conclusion.get_marks().iter().flat_map(wrap_caveat));
        if self.view == View::Presenter || self.view.is_multi_race() || height >= 40 {
            // Caveats are sorted by importance and never truncated. The report lists all of them.
            for (index, caveat) in conclusion
                .caveats
                .iter()
                .map(wrap_caveat)
                .enumerate()
                .skip(conclusion.mark_count)
            {
                if index > 0 && lines.len() + caveat.len() > usize::from(height) / 4 + 1 {
                    break;
                }
                lines.extend(caveat);
            }
            if let Some(path) = &self.report_path {
                let path = text::to_single_line(&path.to_string_lossy(), 400);
                lines.push(create_span(path, theme::DIM).into());
            }
        }
        lines.truncate(usize::from(height) / 4 + 2);
        ("Verdict", lines)
    }

    pub(super) fn draw_seek_bar(&mut self, frame: &mut Frame, area: Rect) {
        let EventSource::Replay(player) = &self.event_source else {
            return;
        };
        let state = if player.is_finished() {
            "■"
        } else if player.is_paused {
            "‖"
        } else {
            "▶"
        };
        let label = format!(
            " {state} {:>4}×  {} / {} ",
            player.speed,
            text::format_clock(player.get_position_ms()),
            text::format_clock(player.get_duration_ms())
        );
        let width = usize::from(area.width).saturating_sub(label.chars().count() + 2);
        let played_width = ((player.get_position_ms() as f64
            / player.get_duration_ms().max(1) as f64
            * width as f64) as usize)
            .min(width);
        self.seek_bar_area = Rect {
            x: area.x + label.chars().count() as u16,
            width: width as u16 + 1,
            ..area
        };
        let line = [
            create_span(label, theme::BOLD),
            create_span("━".repeat(played_width) + "●", theme::ACCENT),
            create_span("─".repeat(width - played_width), theme::DIM),
        ];
        frame.render_widget(Line::from(line.to_vec()), area);
    }
}
