//! Connects the screens and the headless output to the engine and the disk.
//!
//! `navigation` moves between screens, and each `*_flow` file adds one screen's flow to `App`.

mod app_servers;
pub mod arguments;
mod controller;
mod error_hooks;
mod event_printer;
mod launcher_flow;
mod lesson_flow;
pub mod lesson_text;
mod navigation;
mod options;
pub mod output;
mod race_flow;
mod ratchet_flow;
pub mod replay;
mod requirements;
mod session;
mod track_lines;

pub use controller::{App, Route};
pub use error_hooks::install_error_hooks;
pub use navigation::show_run;
pub use options::GlobalOptions;
pub use ratchet_flow::find_base_harness;
pub use requirements::Requirements;
pub use session::RunSession;
