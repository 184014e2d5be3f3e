//! One track's pane: its state, its phase, its stream and its checks.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear};

use super::check_list::render_checks;
use super::metric::MetricSeries;
use super::track_status::{
    create_score_bar, describe_detail, format_headline_score, format_working_time, has_score,
    render_state,
};
use super::transcript::Transcript;
use crate::events::{Checkpoint, Part, Phase, Question, QuestionTopic, ReplySource, Track};
use crate::report::Progress;
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span};

/// A narrower pane shows the token count in the stream's divider.
const MIN_WIDTH_FOR_TOKENS: u16 = 46;

pub struct Pane<'a> {
    pub track: &'a Track,
    /// The track's index in its race, which determines its number and colour.
    pub position_in_race: usize,
    pub is_focused: bool,
    pub has_won: bool,
    pub address: Option<&'a str>,
    pub now: u64,
}

impl Pane<'_> {
    fn get_border_style(&self) -> Style {
        if self.is_focused {
            theme::get_track_style(self.position_in_race)
        } else {
            theme::DIM
        }
    }

    pub fn create_block(&self, width: u16) -> Block<'static> {
        let info = &self.track.info;
        let prefix = format!(
            "{} {} ",
            if self.is_focused { " ▸" } else { "" },
            self.position_in_race + 1
        );
        let provenance = self
            .track
            .get_provenance()
            .map(|provenance| format!(" · {provenance}"))
            .unwrap_or_default();
        let max_name_width = usize::from(width)
            .saturating_sub(prefix.chars().count() + provenance.chars().count() + 4);
        let name = text::truncate_middle(&info.name, max_name_width);
        let mut model = String::new();
        // A model name truncated to a few characters would identify nothing.
        let fits_model = name.chars().count() + 10 <= max_name_width;
        if fits_model && info.source == ReplySource::Live && !info.name.contains('@') {
            let id = info.model.rsplit('/').next().unwrap_or_default();
            model = format!(" · {}", text::to_single_line(id, 60));
        }
        let title = Line::from(vec![
            create_span(
                prefix + &name,
                theme::get_track_style(self.position_in_race)
                    .bold()
                    .not_dim(),
            ),
            create_span(provenance, Style::reset().bold()),
            create_span(model + " ", Style::reset()),
        ]);
        let block = widgets::create_panel("", self.get_border_style()).title(widgets::clip_line(
            title,
            usize::from(width).saturating_sub(3),
        ));
        match self.address {
            Some(address) => block.title_bottom(create_span(
                format!(" {address} "),
                theme::ACCENT.bold().not_dim(),
            )),
            None => block,
        }
    }

    pub fn draw_pane(&self, frame: &mut Frame, area: Rect, transcript: &mut Transcript) {
        let inner = widgets::draw_panel(frame, area, self.create_block(area.width));
        let question = self
            .track
            .question
            .as_ref()
            .map(|question| render_question(question, inner.width));
        let metric_lines = self.render_metrics(inner);
        let check_rows = self.track.rubric.len() + self.track.info.harness.checks.len();
        let footer_height = question
            .as_ref()
            .map_or(check_rows.min(usize::from(inner.height) / 3), |lines| {
                lines.len().min(usize::from(inner.height).saturating_sub(4))
            });
        let [usage, phases, metrics, top, stream, bottom, checks] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length((inner.height > 9).into()),
            Constraint::Length(metric_lines.len() as u16),
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Length(footer_height as u16),
        ])
        .areas(inner);
        self.draw_usage(frame, usage);
        self.draw_phases(frame, phases);
        widgets::draw_lines(frame, metrics, metric_lines);
        let label = if transcript.is_following() && inner.width < MIN_WIDTH_FOR_TOKENS {
            create_span(
                format!("{} tokens", self.track.sum_usage().format_tokens()),
                theme::BOLD,
            )
        } else if transcript.is_following() {
            create_span("stream", theme::DIM)
        } else {
            create_span("scrolled back · G follows", theme::BADGE)
        };
        self.draw_divider(frame, area, top, vec![label]);
        transcript.draw_transcript(frame, stream, self.track, self.now);
        match (question, &self.track.question) {
            (Some(mut lines), Some(question)) => {
                self.draw_divider(
                    frame,
                    area,
                    bottom,
                    vec![create_span(format!("? {}", question.topic), theme::BADGE)],
                );
                // The last line lists the keys, so the lines before it are truncated instead.
                lines.drain(
                    usize::from(checks.height)
                        .saturating_sub(1)
                        .min(lines.len() - 1)..lines.len() - 1,
                );
                widgets::draw_lines(frame, checks, lines);
            }
            _ => {
                self.draw_divider(frame, area, bottom, self.render_score(inner.width));
                widgets::draw_lines(
                    frame,
                    checks,
                    render_checks(self.track, checks.width, checks.height.into()),
                );
            }
        }
    }

    /// Renders as many metrics as fit in a third of the height of `area`.
    fn render_metrics(&self, area: Rect) -> Vec<Line<'static>> {
        let style = theme::get_track_style(self.position_in_race);
        let all_series = MetricSeries::list_for_track(self.track);
        let lines = all_series
            .iter()
            .flat_map(|series| series.render_summary(area.width, style));
        lines.take(usize::from(area.height) / 3).collect()
    }

    fn draw_divider(&self, frame: &mut Frame, pane: Rect, row: Rect, label: Vec<Span<'static>>) {
        let row = Rect {
            x: pane.x,
            width: pane.width,
            ..row
        };
        frame.render_widget(
            create_span(
                format!(
                    "├{}┤",
                    "─".repeat(usize::from(pane.width).saturating_sub(2))
                ),
                self.get_border_style(),
            ),
            row,
        );
        let label: Line = [vec![" ".into()], label, vec![" ".into()]].concat().into();
        let label_area = Rect {
            x: row.x + 1,
            width: (label.width() as u16).min(row.width.saturating_sub(2)),
            ..row
        };
        frame.render_widget(Clear, label_area);
        frame.render_widget(label, label_area);
    }

    fn draw_usage(&self, frame: &mut Frame, area: Rect) {
        let usage = self.track.sum_usage();
        let clock = format_working_time(self.track, self.now);
        let cost = usage.format_short_cost();
        let usage_text = match area.width {
            ..MIN_WIDTH_FOR_TOKENS => format!("{clock} {cost:>8}"),
            _ => format!("{clock} {:>8} tokens {cost:>8}", usage.format_tokens()),
        };
        let [left, right] = Layout::horizontal([
            Constraint::Fill(1),
            Constraint::Length(usage_text.chars().count() as u16),
        ])
        .spacing(1)
        .areas(area);
        widgets::draw_lines(frame, left, [render_state(self.track, self.now).into()]);
        frame.render_widget(create_span(usage_text, theme::BOLD), right);
    }

    fn draw_phases(&self, frame: &mut Frame, area: Rect) {
        let track = self.track;
        let act_label = if track.info.harness.parts.contains(&Part::Tools) {
            "act"
        } else {
            "reply"
        };
        let steps: &[(&str, Phase)] = if track.is_looping() {
            &[
                ("context", Phase::Context),
                ("act", Phase::Act),
                ("check", Phase::Check),
                ("remember", Phase::Remember),
            ]
        } else {
            &[
                ("prompt", Phase::Context),
                (act_label, Phase::Act),
                ("score", Phase::Score),
            ]
        };
        let mut spans = Vec::new();
        for (index, (name, phase)) in steps.iter().enumerate() {
            let is_current =
                track.phase == *phase && track.started_at.is_some() && track.finished_at.is_none();
            if index > 0 {
                spans.push(create_span("▸", theme::DIM));
            }
            spans.push(if is_current {
                create_span(
                    format!("[{name}]"),
                    theme::get_track_style(self.position_in_race).bold(),
                )
            } else {
                create_span(format!(" {name} "), theme::DIM)
            });
        }
        if track.is_looping() {
            spans.push(create_span("↺", theme::DIM));
        }
        let phases = Line::from(spans);
        let speeds = [
            track
                .compute_mean_first_token_ms()
                .map(|ms| format!("first token {}", text::format_duration(ms))),
            track
                .compute_tokens_per_second(self.now)
                .map(|rate| format!("{rate:.0} tok/s")),
            track
                .sum_usage()
                .usage
                .compute_cache_hit_rate()
                .filter(|rate| *rate > 0.0)
                .map(|rate| format!("{:.0}% cached", rate * 100.0)),
        ];
        let speeds = widgets::render_fields(
            speeds,
            usize::from(area.width).saturating_sub(phases.width() + 2),
        );
        frame.render_widget(Line::from(speeds).right_aligned(), area);
        frame.render_widget(
            phases,
            Rect {
                x: area.x.saturating_sub(1),
                width: area.width + 1,
                ..area
            },
        );
    }

    fn render_score(&self, width: u16) -> Vec<Span<'static>> {
        let house = self.track.get_latest_score().house;
        let mut spans = vec![create_span(
            format!("spec {} ", format_headline_score(self.track)),
            theme::BOLD,
        )];
        spans.extend(create_score_bar(
            self.track,
            if width > 60 { 20 } else { 7 },
            theme::get_track_style(self.position_in_race),
        ));
        // Without failing tests the detail is a metric's value, which has its own rows.
        let tests = Progress::from_track(self.track).count_tests();
        if tests.passed < tests.total
            && let Some(detail) = describe_detail(self.track)
        {
            spans.push(create_span(format!("  {detail}"), theme::BOLD));
        }
        if house.total > 0 && has_score(self.track) {
            spans.push(create_span(format!("  house {house}"), theme::PLAIN));
        }
        let get_level = |checkpoint: &Checkpoint| {
            let share =
                Progress::from_visible_results(self.track, &checkpoint.results).compute_share();
            widgets::get_level_symbol(share)
        };
        let history: String = self
            .track
            .checkpoints
            .iter()
            .filter(|checkpoint| checkpoint.score.is_some())
            .map(get_level)
            .collect();
        if history.chars().count() > 1 {
            spans.push(create_span(
                format!("  {history}"),
                theme::get_track_style(self.position_in_race),
            ));
        }
        spans
    }
}

fn render_question(question: &Question, width: u16) -> Vec<Line<'static>> {
    let mut lines = widgets::render_paragraph(&question.text, theme::BOLD, width);
    lines.extend(question.findings.iter().take(3).flat_map(|finding| {
        widgets::render_paragraph(&format!("✗ {finding}"), theme::FAILURE, width)
            .into_iter()
            .take(3)
    }));
    lines.extend(widgets::render_paragraph(
        &question.recommendation,
        theme::DIM,
        width,
    ));
    let keys = match question.topic {
        QuestionTopic::Approval => "y approve  n refuse  h hint  x stop",
        QuestionTopic::Question => "h answer  y yes  n no  x stop",
        QuestionTopic::Plateau => "h hint  y go on  x stop",
        QuestionTopic::FollowUp => "h type a follow-up  x call it done",
    };
    lines.push(create_span(keys, theme::ACCENT.bold()).into());
    lines
}
