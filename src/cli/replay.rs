//! `twintrack replay`.

use std::path::PathBuf;

use clap::Args;
use color_eyre::eyre::Result;

use crate::app::arguments::{parse_run_directory, parse_speed};
use crate::app::output::CommandExit;
use crate::app::replay::Replay;
use crate::app::{App, GlobalOptions, Route};

#[derive(Args)]
pub struct ReplayOptions {
    /// The run's directory [default: the bundled recording]
    #[arg(id = "run", value_name = "RUN", value_parser = parse_run_directory)]
    run_directory: Option<PathBuf>,
    /// A multiple of the original speed
    #[arg(long, default_value = "1", value_parser = parse_speed)]
    speed: f64,
}

pub(super) async fn execute_command(
    options: &ReplayOptions,
    global_options: &GlobalOptions,
) -> Result<CommandExit> {
    let mut replay = match &options.run_directory {
        Some(directory) => Replay::from_run(directory)?,
        None => Replay::from_recording(None)?,
    };
    replay.speed = options.speed;
    if global_options.has_screen() {
        let app = App::open_terminal(global_options, global_options.load_catalog()?)?;
        return app.run_event_loop(Route::Replay(replay)).await;
    }
    replay.print_events().await;
    Ok(CommandExit::Done)
}
