//! Moves between screens until the user quits.

use color_eyre::eyre::Result;

use super::controller::{App, Route};
use super::options::GlobalOptions;
use super::output::{CommandExit, print_error};
use super::session::{RunOutcome, RunSession};
use crate::events::Run;

/// Runs `session` on screen, or headless if there is no usable terminal. Returns the last race.
pub async fn show_run(session: RunSession, global_options: &GlobalOptions) -> (Run, CommandExit) {
    let outcome = if global_options.has_screen() {
        match App::open_terminal(global_options, session.engine.get_catalog()) {
            Ok(app) => app.present_session(session).await,
            Err(error) => {
                print_error(&error.wrap_err("cannot open the terminal; continuing headless"));
                session.run_headless().await
            }
        }
    } else {
        session.run_headless().await
    };
    let exit = outcome.print_summary();
    (outcome.run, exit)
}

impl App<'_> {
    /// Shows `session` and the screens that follow it. Returns the outcome of the last race.
    async fn present_session(mut self, session: RunSession) -> RunOutcome {
        let (first_outcome, route) = self.watch_session(session, None).await;
        let result = self.follow_routes(route).await;
        let mut outcome = self.last_outcome.unwrap_or(first_outcome);
        outcome.errors.extend(result.err());
        outcome
    }

    /// Shows `route` and the screens that follow it, then prints the summary of the last race.
    pub async fn run_event_loop(mut self, route: Route) -> Result<CommandExit> {
        let result = self.follow_routes(route).await;
        drop(self.tui);
        let Some(mut outcome) = self.last_outcome else {
            return result.map(|()| CommandExit::Done);
        };
        outcome.errors.extend(result.err());
        Ok(outcome.print_summary())
    }

    async fn follow_routes(&mut self, mut route: Route) -> Result<()> {
        loop {
            route = match route {
                Route::Launcher => self.show_launcher().await?,
                Route::Race(request) => self.run_race(*request).await,
                Route::Replay(replay) => self.show_replay(replay).await,
                Route::Quit => return Ok(()),
            }
        }
    }
}
