//! The big view: score, cost and time in large type, for a projector.

use ratatui::Frame;
use ratatui::layout::{Constraint, Flex, Layout, Rect, Size};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Block;
use tui_big_text::{BigText, PixelSize};

use super::acceptance_rates;
use super::metric::{self, MetricSeries};
use super::pane::Pane;
use super::{check_list, track_status};
use crate::report::Summary;
use crate::text;
use crate::tui::theme;
use crate::tui::widgets::{self, create_span};

/// `width` and `height` are those of one character, in terminal cells.
#[derive(Clone, Copy)]
struct Font {
    /// `None` for ordinary text.
    pixel_size: Option<PixelSize>,
    width: u16,
    height: u16,
}

const HUGE: Font = Font {
    pixel_size: Some(PixelSize::Full),
    width: 8,
    height: 8,
};
const LARGE: Font = Font {
    pixel_size: Some(PixelSize::HalfHeight),
    width: 8,
    height: 4,
};
const MEDIUM: Font = Font {
    pixel_size: Some(PixelSize::Quadrant),
    width: 4,
    height: 4,
};
const SMALL: Font = Font {
    pixel_size: None,
    width: 1,
    height: 1,
};

/// Pairs of the score's font and the font of the cost and time. The first pair that fits is used.
const FONT_PAIRS: [(Font, Font); 7] = [
    (HUGE, LARGE),
    (HUGE, MEDIUM),
    (LARGE, MEDIUM),
    (MEDIUM, MEDIUM),
    (HUGE, SMALL),
    (LARGE, SMALL),
    (MEDIUM, SMALL),
];
/// The longest expected cost, so that the font does not change as the cost grows.
const COST_CHAR_COUNT: u16 = 7;
/// A metric's value is shortened to this length, so that the font does not change with the value.
const VALUE_CHAR_COUNT: usize = 6;
const CHECKS_WIDTH: u16 = 76;

/// A panel's area, and the size of the smallest panel, from which all choose the same font.
pub type PanelArea = (Rect, Size);

struct ScorePanel {
    block: Block<'static>,
    colour: Style,
    has_won: bool,
    state: Span<'static>,
    score: String,
    /// The maximum length of `score`.
    score_char_count: usize,
    /// The rows below `score`.
    legend: Vec<Line<'static>>,
    cost: String,
    time: String,
    footnote: Vec<Option<String>>,
}

/// One track of a race.
pub fn draw_track(frame: &mut Frame, panel_area: PanelArea, pane: &Pane) {
    let track = pane.track;
    let score = track.get_latest_score();
    let house = (score.house.total > 0 && track_status::has_score(track))
        .then(|| format!("house {}", score.house));
    let iterations = format!("{} iter.", track.iteration);
    let legend = match track_status::describe_detail(track) {
        Some(detail) => format!("spec · {detail}"),
        None => "spec checks".to_owned(),
    };
    let mut panel = ScorePanel {
        block: pane.create_block(panel_area.0.width),
        colour: theme::get_track_style(pane.position_in_race),
        has_won: pane.has_won,
        state: track_status::render_state(track, pane.now),
        score: track_status::format_headline_score(track),
        score_char_count: count_score_chars(score.spec.total),
        legend: vec![create_span(legend, theme::DIM).into()],
        cost: track.sum_usage().format_short_cost(),
        time: track_status::format_working_time(track, pane.now),
        footnote: vec![
            house,
            Some(iterations),
            Some(format!("{} tokens", track.sum_usage().format_tokens())),
        ],
    };
    if let Some(series) = MetricSeries::find_primary(track) {
        panel.show_metric(&series, panel_area.0.width.saturating_sub(4));
    }
    let checks = panel.draw_panel(
        frame,
        panel_area,
        track.rubric.len() + track.info.harness.checks.len(),
    );
    widgets::draw_lines(
        frame,
        checks,
        check_list::render_checks(track, checks.width, checks.height.into()),
    );
}

/// One track over all its trials.
pub fn draw_summary_row(
    frame: &mut Frame,
    panel_area: PanelArea,
    summary: &Summary,
    position: usize,
    winner: Option<&str>,
) {
    let row = &summary.rows[position];
    let colour = theme::get_track_style(position);
    let format_interval =
        |(low, high): (f64, f64)| format!("likely {:.0}% to {:.0}%", low * 100.0, high * 100.0);
    let mut legend = vec![create_span("trials accepted", theme::DIM).into()];
    if let Some(medians) = acceptance_rates::format_medians(summary) {
        legend.push(create_span(format!("median {}", medians[position]), colour.bold()).into());
    }
    let panel = ScorePanel {
        block: widgets::create_panel(
            &text::truncate_middle(&row.name, usize::from(panel_area.0.width) - 4),
            colour,
        ),
        colour,
        has_won: winner == Some(&row.name),
        state: create_span(
            acceptance_rates::format_verdict(summary, position),
            theme::BOLD,
        ),
        score: format!("{}/{}", row.accepted_count, row.scored_count),
        score_char_count: count_score_chars(row.trial_count),
        legend,
        cost: row.usage_totals.format_short_cost(),
        time: text::format_clock(
            row.members
                .iter()
                .map(|trial| trial.get_working_ms())
                .fold(0, u64::saturating_add),
        ),
        footnote: vec![row.interval.map(format_interval)],
    };
    panel.draw_panel(frame, panel_area, 0);
}

fn count_score_chars(total: usize) -> usize {
    format!("{total}/{total}").len()
}

impl ScorePanel {
    /// Replaces the large score with the current value of `series`, and moves the score to the
    /// footnote.
    fn show_metric(&mut self, series: &MetricSeries, width: u16) {
        self.footnote.push(Some(format!("spec {}", self.score)));
        self.score = match series.current {
            Some(value) => metric::format_short_value(value, VALUE_CHAR_COUNT),
            None => "-".to_owned(),
        };
        self.score_char_count = VALUE_CHAR_COUNT;
        let unit = series
            .metric
            .unit
            .as_ref()
            .map(|unit| text::to_single_line(unit, 20));
        let fields = [unit, Some(metric::format_target(series.metric))];
        self.legend = vec![
            widgets::render_fields(fields, width.into())
                .style(theme::BOLD)
                .into(),
            series.render_history(width, self.colour),
        ];
    }
    /// Returns an area for up to `extra_row_count` rows below the figures.
    fn draw_panel(
        self,
        frame: &mut Frame,
        (area, min_size): PanelArea,
        extra_row_count: usize,
    ) -> Rect {
        let mut block = self.block;
        if self.has_won {
            let badge = Line::from(create_span(" ★ WINNER ", theme::SUCCESS.bold().reversed()))
                .right_aligned();
            block = block
                .border_style(theme::SUCCESS.not_dim())
                .title_bottom(badge);
        }
        let inner_size = block.inner(Rect::new(0, 0, min_size.width, min_size.height));
        let inner = widgets::draw_panel(frame, area, block);
        let score_char_count = self.score_char_count as u16;
        let legend_height = self.legend.len() as u16;
        let get_height = |score_font: Font, usage_font: Font| {
            score_font.height + 2 * usage_font.height + legend_height + 2
        };
        let fits = |&(score_font, usage_font): &(Font, Font)| {
            (score_font.width * score_char_count).max(usage_font.width * COST_CHAR_COUNT)
                <= inner_size.width
                && get_height(score_font, usage_font) <= inner_size.height
        };
        let (score_font, usage_font) = FONT_PAIRS.into_iter().find(fits).unwrap_or((SMALL, SMALL));
        let free_height = inner_size
            .height
            .saturating_sub(get_height(score_font, usage_font));
        let gap = u16::from(free_height >= 8);
        let extra_row_count = usize::from(free_height - 6 * gap).min(extra_row_count) as u16;
        let heights = [
            1,
            score_font.height,
            legend_height,
            usage_font.height,
            usage_font.height,
            1,
            extra_row_count,
        ]
        .map(Constraint::Length);
        let [state, score, legend, cost, time, footnote, extra_rows] = Layout::vertical(heights)
            .flex(Flex::Center)
            .spacing(gap)
            .areas(inner);
        for (span, row) in [
            (self.state, state),
            (
                widgets::render_fields(self.footnote, inner_size.width.into()),
                footnote,
            ),
        ] {
            widgets::draw_lines(frame, row, [Line::from(span).centered()]);
        }
        widgets::draw_lines(frame, legend, self.legend.into_iter().map(Line::centered));
        draw_large_text(frame, score, &self.score, score_font, self.colour);
        draw_large_text(frame, cost, &self.cost, usage_font, theme::PLAIN);
        draw_large_text(frame, time, &self.time, usage_font, theme::PLAIN);
        extra_rows.centered_horizontally(Constraint::Max(CHECKS_WIDTH))
    }
}

/// This font's `$` resembles a 5 and its slashed zero an 8, so neither glyph is used.
fn draw_large_text(frame: &mut Frame, area: Rect, text: &str, font: Font, style: Style) {
    let (sign, digits) = text.split_at(text.find('$').map_or(0, |dollar| dollar + 1));
    let sign = create_span(sign, style.bold());
    let digits = digits.replace('0', "O");
    let widths = [sign.width() as u16, digits.len() as u16 * font.width];
    let pixel_size = match font.pixel_size {
        Some(pixel_size) if widths[0] + widths[1] < area.width => pixel_size,
        _ => {
            let line = Line::from(create_span(text, style.bold())).centered();
            return frame.render_widget(line, area);
        }
    };
    let [left, right] = Layout::horizontal(widths)
        .flex(Flex::Center)
        .spacing(widths[0].min(1))
        .areas(area);
    frame.render_widget(sign, left.centered_vertically(Constraint::Length(2)));
    frame.render_widget(
        BigText::builder()
            .pixel_size(pixel_size)
            .style(style)
            .lines(vec![digits.into()])
            .build(),
        right,
    );
}
