//! Every colour. They are the terminal's own, so light and dark themes both work, and each comes
//! with a symbol.

use ratatui::style::{Color, Style};

use crate::events::CheckStatus;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const REASONING: Style = Style::new().dim().italic();
pub const SUCCESS: Style = Style::new().fg(Color::Green);
pub const FAILURE: Style = Style::new().fg(Color::LightRed);
/// For symbols only: whole words in yellow cannot be read on a light background.
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
/// The strongest emphasis.
pub const BADGE: Style = Style::new().bold().reversed();
pub const SELECTED: Style = Style::new().reversed();

pub const KEYWORD: Style = Style::new().fg(Color::Magenta);
pub const STRING: Style = Style::new().fg(Color::Green);
pub const NUMBER: Style = Style::new().fg(Color::LightBlue);
pub const CALL: Style = Style::new().fg(Color::Cyan);

/// Red and green are left to mean failed and passed.
pub fn get_track_style(position: usize) -> Style {
    /// The terminal's own yellow cannot be read on a light background.
    const AMBER: Color = Color::Indexed(172);
    const COLOURS: [Color; 5] = [
        Color::Magenta,
        Color::Cyan,
        Color::LightBlue,
        AMBER,
        Color::Reset,
    ];
    Style::new().fg(COLOURS[position % COLOURS.len()])
}

/// Distinguishes the tracks in a chart without colour.
pub fn get_track_marker(position: usize) -> char {
    const MARKERS: [char; 8] = ['●', '■', '▲', '◆', '○', '□', '△', '◇'];
    MARKERS[position % MARKERS.len()]
}

pub fn get_status_style(status: CheckStatus) -> Style {
    match status {
        CheckStatus::Passed => SUCCESS,
        CheckStatus::Failed => FAILURE,
        CheckStatus::NotChecked => WARNING,
    }
}

pub fn get_acceptance_indicator(accepted: Option<bool>) -> (&'static str, Style) {
    let status = match accepted {
        Some(true) => CheckStatus::Passed,
        Some(false) => CheckStatus::Failed,
        None => CheckStatus::NotChecked,
    };
    (status.get_symbol(), get_status_style(status))
}

pub fn get_spinner_frame(ms: u64) -> &'static str {
    ["◐", "◓", "◑", "◒"][(ms / 200 % 4) as usize]
}
