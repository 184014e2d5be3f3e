//! Starts the solution's server for as long as something needs it.

use std::io;
use std::time::Duration;

use super::finding::create_failure;
use crate::clock;
use crate::events::{CheckResult, CheckStatus};
use crate::sandbox::{CommandSpec, Process, SandboxEnvironment};
use crate::scenario::AppConfig;
use crate::text;

const POLL_INTERVAL: Duration = Duration::from_millis(15);

/// Dropping it stops the server and its child processes.
pub struct AppServer(Process);

pub enum StartError {
    Sandbox(io::Error),
    /// The solution is the cause, so this is scored.
    Application {
        result: Box<CheckResult>,
        has_timed_out: bool,
    },
}

pub async fn start_server(
    app: &AppConfig,
    environment: &SandboxEnvironment,
) -> Result<AppServer, StartError> {
    let mut process = environment
        .spawn_process(CommandSpec::from_shell_line(&app.run))
        .await
        .map_err(StartError::Sandbox)?;
    let wait_until_listening = async {
        while environment
            .connect_to_port(environment.get_port())
            .await
            .is_err()
        {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    let has_timed_out = tokio::select! {
        () = wait_until_listening => return Ok(AppServer(process)),
        _ = process.wait_for_exit() => false,
        () = clock::sleep(app.get_timeout()) => true,
    };
    let summary = if has_timed_out {
        let timeout = humantime::format_duration(app.get_timeout());
        format!("the application did not listen on $PORT within {timeout}")
    } else {
        "the application exited as it started".to_owned()
    };
    let log = environment.mask_host_paths(process.get_stderr());
    let result = Box::new(create_failure(&summary, &log).with_output(log));
    Err(StartError::Application {
        result,
        has_timed_out,
    })
}

impl AppServer {
    /// Adds the server's log, which holds the cause of an HTTP 500.
    pub fn append_log(self, mut result: CheckResult) -> CheckResult {
        let log = self.0.get_stderr();
        if !log.trim().is_empty() {
            result.output += &format!("\n--- the application's log ---\n{log}");
        }
        if result.status == CheckStatus::Failed
            && let Some(start) = log.rfind("Traceback")
        {
            result.detail += &format!(
                "\n\nThe application logged:\n{}",
                text::keep_head_and_tail(&log[start..], 1000)
            );
        }
        result
    }
}
