//! Small pieces that several screens draw.

use ratatui::Frame;
use ratatui::layout::{Constraint, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph, Scrollbar, ScrollbarState};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{highlight, theme};
use crate::text;

pub fn create_span(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

/// Text from a user or a model, on one line of exactly `width` columns.
pub fn format_column(text: &str, width: usize) -> String {
    let text = text::to_single_line(text, width);
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Joins `fields`, dropping leading ones until the result fits in `width`.
pub fn render_fields(
    fields: impl IntoIterator<Item = Option<String>>,
    width: usize,
) -> Span<'static> {
    let fields: Vec<_> = fields.into_iter().flatten().collect();
    let fitting = (0..fields.len())
        .map(|from| fields[from..].join(" · "))
        .find(|row| row.width() <= width);
    create_span(fitting.unwrap_or_default(), theme::DIM)
}

pub fn create_panel(title: &str, style: Style) -> Block<'static> {
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(style)
        .padding(Padding::horizontal(1));
    if title.is_empty() {
        block
    } else {
        block.title(create_span(
            format!(" {} ", text::to_single_line(title, 120)),
            style.bold().not_dim(),
        ))
    }
}

/// Draws `block`, and returns its inner area.
pub fn draw_panel(frame: &mut Frame, area: Rect, block: Block) -> Rect {
    let inner = block.inner(area);
    frame.render_widget(block, area);
    inner
}

/// Draws a centred panel of `rows` inner rows, and returns its inner area.
pub fn draw_popup(frame: &mut Frame, title: &str, width: u16, rows: usize) -> Rect {
    let area = frame.area().centered(
        Constraint::Max(width),
        Constraint::Max(rows.min(500) as u16 + 2),
    );
    frame.render_widget(Clear, area);
    draw_panel(frame, area, create_panel(title, theme::ACCENT))
}

pub fn draw_lines<'a>(frame: &mut Frame, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
    let fitting: Vec<_> = lines
        .into_iter()
        .take(area.height.into())
        .map(|line| clip_line(line, area.width.into()))
        .collect();
    frame.render_widget(Paragraph::new(fitting), area);
}

/// Truncates `line` to `width` columns, with an ellipsis.
pub fn clip_line(mut line: Line<'_>, width: usize) -> Line<'_> {
    let mut remaining_width = width;
    for span in &mut line.spans {
        if span.width() > remaining_width {
            span.content = text::truncate_end(span.content.trim_end(), remaining_width).into();
            remaining_width = 0;
        }
        remaining_width = remaining_width.saturating_sub(span.width());
    }
    line
}

/// Draws the rows around `cursor`. The cursor's row is selected if `is_active`, and otherwise bold.
pub fn draw_list(
    frame: &mut Frame,
    area: Rect,
    count: usize,
    cursor: usize,
    is_active: bool,
    row: impl Fn(usize) -> Line<'static>,
) {
    let first = if cursor < count {
        get_first_visible_row(cursor, count, area.height.into())
    } else {
        0
    };
    draw_lines(frame, area, (first..count).map(row));
    draw_scrollbar(frame, area, count, first);
    if cursor < count && area.height > 0 {
        let cursor_area = Rect {
            y: area.y + (cursor - first) as u16,
            height: 1,
            ..area
        };
        frame.buffer_mut().set_style(
            cursor_area,
            if is_active {
                Style::reset().patch(theme::SELECTED)
            } else {
                theme::BOLD
            },
        );
    }
}

/// Draws a scrollbar on the border of the panel around `area`, unless all `count` rows fit.
pub fn draw_scrollbar(frame: &mut Frame, area: Rect, count: usize, first: usize) {
    if count > area.height.into() {
        let mut state = ScrollbarState::new(count + 1 - usize::from(area.height)).position(first);
        let thumb = Scrollbar::default()
            .begin_symbol(None)
            .end_symbol(None)
            .track_symbol(None)
            .thumb_symbol("┃");
        let edge = Rect {
            width: area.width + 2,
            ..area
        }
        .intersection(frame.area());
        frame.render_stateful_widget(thumb.thumb_style(theme::BOLD.not_dim()), edge, &mut state);
    }
}

/// Returns the index of the [`draw_list`] row at `position`.
pub fn find_row_at(position: Position, area: Rect, count: usize, cursor: usize) -> Option<usize> {
    let below_top = area
        .contains(position)
        .then(|| usize::from(position.y - area.y))?;
    Some(get_first_visible_row(cursor, count, area.height.into()) + below_top)
        .filter(|row| *row < count)
}

pub fn get_first_visible_row(cursor: usize, count: usize, height: usize) -> usize {
    cursor
        .saturating_sub(height / 2)
        .min(count.saturating_sub(height))
}

pub fn move_cursor(cursor: usize, delta: isize, count: usize) -> usize {
    cursor
        .saturating_add_signed(delta)
        .min(count.saturating_sub(1))
}

pub fn render_bar(filled: usize, total: usize, width: usize, style: Style) -> [Span<'static>; 2] {
    let full = (filled * width).checked_div(total).unwrap_or(0).min(width);
    [
        create_span("█".repeat(full), style),
        create_span("░".repeat(width - full), theme::DIM),
    ]
}

/// Returns the block character for `fraction`, from 0 to 1, of a row's height.
pub fn get_level_symbol(fraction: f64) -> &'static str {
    ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"][((fraction * 7.0) as usize).min(7)]
}

/// Wraps `line` by display width, between words if possible, with a hanging indent.
pub fn wrap_line(line: Line<'static>, width: usize) -> Vec<Line<'static>> {
    if line.width() <= width {
        return vec![line];
    }
    let graphemes: Vec<_> = line
        .spans
        .iter()
        .flat_map(|span| {
            span.content
                .graphemes(true)
                .map(|grapheme| (grapheme, span.style))
        })
        .collect();
    let hanging_indent = graphemes
        .iter()
        .take_while(|(grapheme, _)| matches!(*grapheme, " " | "-" | "·" | "│" | "!" | "✗" | "↻"))
        .count();
    let hanging_indent = if hanging_indent == graphemes.len() {
        0
    } else {
        hanging_indent.min(width / 2)
    };
    let mut rows = Vec::new();
    let mut rest = graphemes.as_slice();
    while !rest.is_empty() {
        let indent = if rows.is_empty() { 0 } else { hanging_indent };
        let mut used_width = indent;
        let mut fitting_count = 0;
        for (grapheme, _) in rest {
            used_width += grapheme.width();
            if used_width > width {
                break;
            }
            fitting_count += 1;
        }
        fitting_count = fitting_count.max(1);
        if fitting_count < rest.len() {
            fitting_count = rest[..=fitting_count]
                .iter()
                .rposition(|(grapheme, _)| *grapheme == " ")
                .filter(|space| *space > fitting_count / 3)
                .map_or(fitting_count, |space| space + 1);
        }
        let runs = rest[..fitting_count]
            .chunk_by(|left, right| left.1 == right.1)
            .map(|run| {
                create_span(
                    run.iter()
                        .map(|(grapheme, _)| *grapheme)
                        .collect::<String>(),
                    run[0].1,
                )
            });
        rows.push(
            std::iter::once(Span::raw(" ".repeat(indent)))
                .chain(runs)
                .collect::<Line>()
                .style(line.style),
        );
        rest = &rest[fitting_count..];
    }
    rows
}

/// Removes control characters from `text` and wraps it.
pub fn render_paragraph(text: &str, style: Style, width: u16) -> Vec<Line<'static>> {
    let text = text::to_printable(text);
    text.lines()
        .flat_map(|line| wrap_line(create_span(line, style).into(), width.into()))
        .collect()
}

/// Styles and wraps the Markdown `source`, joining the lines of each paragraph.
pub fn render_markdown(source: &str, width: u16) -> Vec<Line<'static>> {
    let source = text::to_printable(source);
    let mut blocks: Vec<(String, Option<&str>)> = Vec::new();
    let mut fence = None;
    for line in source.lines() {
        let starts_block = line.trim().is_empty()
            || line.trim_start().starts_with(['-', '#', '|', '*'])
            || line
                .split_once(". ")
                .is_some_and(|(number, _)| number.parse::<u8>().is_ok());
        match (line.strip_prefix("```"), blocks.last_mut()) {
            (Some(tag), _) => fence = fence.xor(Some(tag)),
            (None, Some((last, None)))
                if fence.is_none()
                    && !starts_block
                    && !last.is_empty()
                    && !last.starts_with('#') =>
            {
                *last += &format!(" {}", line.trim())
            }
            _ => blocks.push((line.to_owned(), fence)),
        }
    }
    let styled = blocks.iter().map(|(text, fence)| match *fence {
        Some("diff") => highlight::highlight_diff(text),
        Some("text") => create_span(text, theme::BOLD).into(),
        Some(_) => highlight::highlight_code(text),
        None => highlight::highlight_prose(text),
    });
    styled
        .flat_map(|line| wrap_line(line, width.into()))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn wrapping_fits_and_loses_nothing(text in "[a回é -]{0,90}", width in 4usize..30) {
            let rows: Vec<_> = wrap_line(text.clone().into(), width).iter().map(ToString::to_string).collect();
            prop_assert!(rows.iter().all(|row| row.trim_end().width() <= width));
            prop_assert_eq!(rows.concat().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
