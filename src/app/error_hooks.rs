//! color-eyre's panic and error hooks.

use std::io::{IsTerminal, Write};

use color_eyre::config::{HookBuilder, Theme};
use color_eyre::eyre::Result;

use super::output::is_colour_allowed;
use crate::tui::restore_terminal;

/// Must be called before the first `Report` is created, which would install eyre's default hook.
///
/// Commands print their errors with `Display`, so only a panic shows a location and a backtrace.
pub fn install_error_hooks() -> Result<()> {
    let has_colour = std::io::stderr().is_terminal() && is_colour_allowed();
    let (panic_hook, error_hook) = HookBuilder::default()
        .theme(if has_colour {
            Theme::dark()
        } else {
            Theme::new()
        })
        .panic_section(
            "This is a bug in twintrack. `twintrack resume` finishes an interrupted run.",
        )
        .try_into_hooks()?;
    error_hook.install()?;
    std::panic::set_hook(Box::new(move |panic| {
        // A report written to the alternate screen would be erased when the process leaves it.
        restore_terminal();
        let _ = writeln!(std::io::stderr(), "{}", panic_hook.panic_report(panic));
    }));
    Ok(())
}
