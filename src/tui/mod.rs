//! The screens. Keys map to actions, and actions change a screen's state or return an effect.
//! Drawing never changes the run or the user's choices. It does update what depends on the layout:
//! mouse targets, scroll limits and caches of text.

mod card;
mod form;
mod highlight;
mod keys;
pub mod launcher;
pub mod race;
mod terminal;
mod theme;
mod widgets;

use crossterm::event::{KeyEvent, MouseEvent};
use ratatui::Frame;

pub use card::Card;
pub use form::Form;
pub use terminal::{Quit, Tui, restore_terminal};
pub use widgets::render_paragraph;

pub enum Input {
    Key(KeyEvent),
    Mouse(MouseEvent),
    Paste(String),
}

/// A full-terminal view. It runs until it returns an `Effect` for its caller to perform.
pub trait Screen {
    type Effect;

    fn draw_screen(&mut self, frame: &mut Frame);

    fn handle_input(&mut self, input: Input) -> Option<Self::Effect>;

    /// Waits until something other than a key changes the screen. It may be dropped at any `await`.
    fn wait_for_update(&mut self) -> impl Future<Output = Option<Self::Effect>> {
        std::future::pending()
    }
}
