//! `twintrack` on its own: the launcher, or without a terminal the bundled recording.

use color_eyre::eyre::Result;

use crate::app::output::CommandExit;
use crate::app::replay::{RECORDED_MODEL, RECORDED_SCENARIO, Replay};
use crate::app::{App, GlobalOptions, Route, RunSession};
use crate::engine::{Plan, RunRequest, WorkerConfig};

pub(super) async fn execute_command(global_options: &GlobalOptions) -> Result<CommandExit> {
    let catalog = global_options.load_catalog()?;
    if global_options.has_screen() {
        let app = App::open_terminal(global_options, catalog)?;
        return app.run_event_loop(Route::Launcher).await;
    }
    let request = RunRequest {
        scenarios: vec![RECORDED_SCENARIO.to_owned()],
        models: vec![RECORDED_MODEL.to_owned()],
        ..RunRequest::default()
    };
    let mut plan = Plan::new(request, &catalog)?;
    // Headless output does not show streamed text, so pacing would only add delay.
    for config in &mut plan.track_configs {
        if let WorkerConfig::Model(model) = &mut config.worker {
            *model = model.without_pacing();
        }
    }
    match RunSession::start_run(plan, catalog, &global_options.create_host([]), None).await {
        Ok(session) => Ok(session.run_headless().await.print_summary()),
        Err(error) => {
            Replay::from_recording(Some(&error))?.print_events().await;
            Ok(CommandExit::Done)
        }
    }
}
