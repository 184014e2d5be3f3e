//! Each screen has one table for its keys, footer and help, so that they cannot disagree.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::theme;
use super::widgets::{self, create_span};

pub struct Binding<A: 'static> {
    /// Space-separated key names, as `format_key` returns them. Each is paired with its action.
    pub keys: &'static str,
    pub actions: &'static [A],
    /// How the keys are shown.
    pub label: &'static str,
    /// A word for the footer, or nothing to appear only in the help.
    pub hint: &'static str,
    pub help: &'static str,
}

/// With fewer actions than keys, the actions repeat: `up down k j` needs only two.
pub const fn bind_keys<A>(
    keys: &'static str,
    actions: &'static [A],
    label: &'static str,
    hint: &'static str,
    help: &'static str,
) -> Binding<A> {
    Binding {
        keys,
        actions,
        label,
        hint,
        help,
    }
}

fn format_key(key: KeyEvent) -> String {
    match key.code {
        // Enter, if it was pressed before the terminal was in raw mode.
        KeyCode::Char('j') if key.modifiers == KeyModifiers::CONTROL => "enter".to_owned(),
        KeyCode::Char(character) if key.modifiers.contains(KeyModifiers::CONTROL) => {
            format!("ctrl-{character}")
        }
        KeyCode::Char(' ') => "space".to_owned(),
        KeyCode::Char(character) => character.to_string(),
        other => format!("{other:?}").to_lowercase(),
    }
}

pub fn find_action<'a, A: Copy + 'static>(
    table: impl IntoIterator<Item = &'a Binding<A>>,
    key: KeyEvent,
) -> Option<A> {
    let name = format_key(key);
    let mut pairs = table
        .into_iter()
        .flat_map(|binding| binding.keys.split(' ').zip(binding.actions.iter().cycle()));
    pairs
        .find(|(bound, _)| *bound == name)
        .map(|(_, action)| *action)
}

/// Drops hints from the end until the rest fit. `esc`, `?` and `q` are always kept.
pub fn draw_footer<'a>(
    frame: &mut Frame,
    area: Rect,
    hints: impl IntoIterator<Item = (&'a str, &'a str)>,
) {
    let mut hints: Vec<_> = hints
        .into_iter()
        .filter(|(_, hint)| !hint.is_empty())
        .collect();
    let width = |hints: &[(&str, &str)]| {
        hints
            .iter()
            .map(|(label, hint)| label.chars().count() + hint.len() + 3)
            .sum::<usize>()
    };
    // The last one needs no space after it.
    while width(&hints) > usize::from(area.width) + 1
        && let Some(last) = hints
            .iter()
            .rposition(|(label, _)| !matches!(*label, "esc" | "?" | "q"))
    {
        hints.remove(last);
    }
    let spans = hints.iter().flat_map(|(label, hint)| {
        [
            create_span(format!(" {label}"), theme::ACCENT.bold()),
            create_span(format!(" {hint} "), theme::DIM),
        ]
    });
    frame.render_widget(spans.collect::<Line>(), area);
}

/// `glossary` is Markdown that is shown below the keys.
pub fn draw_help<'a, A: 'static>(
    frame: &mut Frame,
    table: impl IntoIterator<Item = &'a Binding<A>>,
    glossary: &str,
) {
    const COLUMN_WIDTH: u16 = 38;
    let render_row = |binding: &Binding<A>| {
        Line::from(vec![
            create_span(format!("{:>7}  ", binding.label), theme::ACCENT.bold()),
            binding.help.into(),
        ])
    };
    let rows: Vec<_> = table.into_iter().map(render_row).collect();
    let height = rows.len().div_ceil(2);
    let glossary =
        widgets::render_markdown(glossary, (2 * COLUMN_WIDTH).min(frame.area().width - 4));
    let area = widgets::draw_popup(
        frame,
        "Keys",
        2 * COLUMN_WIDTH + 4,
        height + 1 + glossary.len(),
    );
    widgets::draw_lines(
        frame,
        area,
        vec![Line::default(); height + 1]
            .into_iter()
            .chain(glossary),
    );
    let half = area.width / 2;
    for (rows, x) in rows.chunks(height.max(1)).zip([area.x, area.x + half]) {
        widgets::draw_lines(
            frame,
            Rect {
                x,
                width: half,
                ..area
            },
            rows.to_vec(),
        );
    }
}
