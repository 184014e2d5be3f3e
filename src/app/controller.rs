//! The state that the interactive flows share.

use std::sync::Arc;

use color_eyre::eyre::{Report, Result};

use super::options::GlobalOptions;
use super::output::is_colour_allowed;
use super::replay::Replay;
use super::session::{RunOutcome, listen_for_stop_signals};
use crate::engine::RunRequest;
use crate::model::Catalog;
use crate::tui::launcher::Launcher;
use crate::tui::{Quit, Tui};

/// The next screen.
pub enum Route {
    Launcher,
    Race(Box<RunRequest>),
    Replay(Replay),
    Quit,
}

/// Why a flow ended early.
pub(super) enum FlowExit {
    /// The user went back to the previous screen.
    Back,
    Quit,
    Failed(Report),
}

impl From<Quit> for FlowExit {
    fn from(Quit: Quit) -> Self {
        Self::Quit
    }
}

impl From<Report> for FlowExit {
    fn from(error: Report) -> Self {
        Self::Failed(error)
    }
}

pub struct App<'a> {
    pub(super) tui: Tui,
    pub(super) global_options: &'a GlobalOptions,
    pub(super) catalog: Arc<Catalog>,
    /// Kept between races to preserve the user's choices.
    pub(super) launcher: Option<Launcher>,
    /// The last race's request, from which the next one is derived.
    pub(super) request: RunRequest,
    /// Why the last race could not start. The launcher shows it.
    pub(super) error_message: Option<String>,
    /// The last race. Its summary is printed after the terminal is restored.
    pub(super) last_outcome: Option<RunOutcome>,
}

impl<'a> App<'a> {
    pub fn open_terminal(global_options: &'a GlobalOptions, catalog: Arc<Catalog>) -> Result<Self> {
        Ok(Self {
            tui: Tui::enter_terminal(listen_for_stop_signals(), is_colour_allowed())?,
            global_options,
            catalog,
            launcher: None,
            request: RunRequest::default(),
            error_message: None,
            last_outcome: None,
        })
    }
}
