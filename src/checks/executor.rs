//! Runs one check on a sandboxed copy of some files.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::app::{self, StartError};
use super::command::{self, Execution};
use super::sandbox_pool::SandboxPool;
use super::{browser, machine};
use crate::clock;
use crate::events::{CheckResult, CheckStatus, NotCheckedReason};
use crate::files::Files;
use crate::sandbox::{ProcessExit, Sandbox, SandboxEnvironment, SandboxPolicy, TierLimitation};
use crate::scenario::{AppConfig, Check, CheckDefinition};
use crate::workspace::Workspace;

/// Without a bound, hundreds of trials would starve one another's checks into timing out.
static RUNNING_CHECKS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(
        std::thread::available_parallelism()
            .map_or(0, |cores| cores.get() * 2)
            .max(8),
    )
});

/// A browser check that fails sooner than this has reached no step's timeout.
const BROWSER_STEP_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Executor<'a> {
    pub check: &'a Check,
    pub files: &'a Files,
    pub app: Option<&'a AppConfig>,
    pub sandbox: &'a Sandbox,
    pub policy: &'a SandboxPolicy,
    pub sandbox_pool: &'a SandboxPool,
    pub cached_workspace: &'a mut Option<Workspace>,
}

impl Executor<'_> {
    /// Runs the check concurrently with other commands. If it times out among them, runs it again
    /// alone.
    pub async fn run_unaffected_by_load(&mut self) -> io::Result<Execution> {
        {
            let _permit = RUNNING_CHECKS.acquire().await;
            let guard = machine::acquire_shared().await;
            let execution = self.run_once().await?;
            if !execution.has_timed_out || !guard.has_overlapped() {
                return Ok(execution);
            }
        }
        let _guard = machine::acquire_exclusive().await;
        self.run_once().await
    }

    /// The caller holds a guard from [`machine`].
    pub async fn run_once(&mut self) -> io::Result<Execution> {
        let mut workspace = self.prepare_workspace().await?;
        let mut execution = self.run_with_server(&workspace.environment).await?;
        // Taken after a pass as well, so that it does not carry over to the next run in a cached
        // workspace.
        let mut limitation = workspace.environment.take_tier_limitation();
        if limitation == Some(TierLimitation::LiteralTmp)
            && execution.result.status == CheckStatus::Failed
        {
            // A second run shows whether the refusal caused the failure.
            let policy = SandboxPolicy {
                redirects_tmp: true,
                ..self.policy.clone()
            };
            let second_workspace = Workspace::new(self.sandbox, &policy)?;
            second_workspace.restore_files(self.files).await?;
            execution = self.run_with_server(&second_workspace.environment).await?;
            limitation = second_workspace.environment.take_tier_limitation();
        }
        if let Some(limitation) = limitation
            && execution.result.status == CheckStatus::Failed
        {
            let result =
                CheckResult::new_not_checked(NotCheckedReason::CannotRun, limitation.to_string());
            execution.result = result.with_output(execution.result.output);
        }
        if execution.result.status == CheckStatus::Failed {
            workspace.ensure_free_space()?;
        }
        // Only these tools validate their caches against the sources; other output could be stale
        // at the next gate.
        // A metric is always measured on a clean copy, as in the final scoring.
        if self.check.get_metric().is_none()
            && self.check.runs_program(&[
                "cargo",
                "twintrack-cargo-test",
                "go",
                "twintrack-go-test",
            ])
        {
            workspace.environment.stop_init_process();
            *self.cached_workspace = Some(workspace);
        }
        Ok(execution)
    }

    async fn prepare_workspace(&mut self) -> io::Result<Workspace> {
        // An earlier run may have left the cached workspace in a state that cannot be restored.
        if let Some(workspace) = self.cached_workspace.take()
            && workspace.restore_files(self.files).await.is_ok()
            && remove_cargo_programs(&workspace).await
        {
            return Ok(workspace);
        }
        let workspace = match self.sandbox_pool.take_workspace(self.policy) {
            Some(workspace) => workspace,
            None => Workspace::new(self.sandbox, self.policy)?,
        };
        workspace.restore_files(self.files).await?;
        Ok(workspace)
    }

    /// Starts the application first, if the check needs it.
    async fn run_with_server(&self, environment: &SandboxEnvironment) -> io::Result<Execution> {
        let app = match self.app {
            Some(app) if self.check.needs_server() => app,
            _ => return self.run_in_environment(environment).await,
        };
        let server = match app::start_server(app, environment).await {
            Ok(server) => server,
            Err(StartError::Sandbox(error)) => return Err(error),
            Err(StartError::Application {
                result,
                has_timed_out,
            }) => {
                return Ok(Execution {
                    has_timed_out,
                    ..(*result).into()
                });
            }
        };
        let execution = self.run_in_environment(environment).await?;
        // A metric's value must stay the last line of its output.
        if self.check.get_metric().is_some() && execution.result.status == CheckStatus::Passed {
            return Ok(execution);
        }
        Ok(Execution {
            result: server.append_log(execution.result),
            ..execution
        })
    }

    async fn run_in_environment(&self, environment: &SandboxEnvironment) -> io::Result<Execution> {
        let CheckDefinition::Browser(definition) = &self.check.definition else {
            return command::run_check(self.check, environment).await;
        };
        let timeout = self.check.get_timeout();
        let started_at = clock::get_active_time();
        let result = browser::run_check(definition, timeout, self.sandbox, environment).await?;
        let has_timed_out = match result.status {
            CheckStatus::Passed => false,
            CheckStatus::Failed => {
                clock::get_active_time() - started_at >= timeout.min(BROWSER_STEP_TIMEOUT)
            }
            // The browser did not start in time.
            CheckStatus::NotChecked => true,
        };
        Ok(Execution {
            has_timed_out,
            ..result.into()
        })
    }
}

/// Cargo leaves a program in place when its source is deleted or no longer compiles. Returns
/// whether this succeeded.
async fn remove_cargo_programs(workspace: &Workspace) -> bool {
    let line = "find target/debug target/release -maxdepth 1 -type f -delete 2>/dev/null; true";
    workspace
        .environment
        .run_shell(line, Duration::from_mins(1))
        .await
        .is_ok_and(|output| output.exit == ProcessExit::Code(0))
}
