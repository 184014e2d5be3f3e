//! A scenario that is ready for grading: its sandbox policies, and the check runs that its tracks
//! share.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use color_eyre::eyre::{Result, ensure};
use tokio::sync::OnceCell;

use super::command::{self, Execution};
use super::executor::Executor;
use super::file_roles::is_test_file;
use super::protection;
use super::sandbox_pool::SandboxPool;
use super::{build_output, metric};
use crate::events::{CheckKind, CheckResult, CheckStatus, NotCheckedReason};
use crate::files::Files;
use crate::sandbox::{Mount, Network, Sandbox, SandboxPolicy};
use crate::scenario::{Check, CheckDefinition, Scenario};
use crate::setup::{self, Host};
use crate::sync::lock_mutex;
use crate::workspace::Workspace;
use crate::{assets, browser};

/// Shared by all tracks and trials of one scenario.
pub struct GradingContext {
    pub scenario: Scenario,
    pub sandbox: Sandbox,
    /// The policy for the model's tools: the toolchain, and none of the graders' files.
    pub tools_policy: SandboxPolicy,
    gate_policy: SandboxPolicy,
    final_policy: SandboxPolicy,
    sandbox_pool: SandboxPool,
    /// The reference solution, applied over the starter.
    pub solution: Option<Files>,
    shared_runs: Mutex<HashMap<RunKey, Arc<OnceCell<Execution>>>>,
}

/// The check's id and its command line, since two harnesses can use one id.
type RunKey = (String, String, Revision);

/// A state of the workspace that the scenario itself supplies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Revision {
    Starter,
    Solution,
    /// The solution, with the starter's test files in place of its own.
    SolutionWithoutTests,
}

impl GradingContext {
    /// Installs the packages of `scenario` unless they are cached. Fails if a program that it needs
    /// is missing.
    pub async fn prepare_scenario(
        host: &Host,
        scenario: Scenario,
        sandbox: &Sandbox,
    ) -> Result<Arc<Self>> {
        let tools_policy = setup::prepare_packages(&scenario, sandbox, host).await?;
        let runners = assets::read_directory("assets/runners");
        let mut gate_policy = tools_policy.clone();
        gate_policy.path.push("$RUNNERS".to_owned());
        gate_policy
            .env
            .push(command::build_hidden_variables_entry(&scenario.files));
        gate_policy.mounts.extend([
            create_read_only_mount(sandbox, "RUNNERS", &runners)?,
            create_read_only_mount(sandbox, "CHECKS", &scenario.extract_directory("checks"))?,
        ]);
        let holdout_mount =
            create_read_only_mount(sandbox, "HOLDOUT", &scenario.extract_directory("holdout"))?;
        let mut final_policy = gate_policy.clone();
        final_policy.mounts.push(holdout_mount);
        let context = Self {
            solution: scenario.build_solution(),
            scenario,
            sandbox: sandbox.clone(),
            tools_policy,
            gate_policy,
            final_policy,
            sandbox_pool: SandboxPool::default(),
            shared_runs: Mutex::default(),
        };
        let missing_programs = context.list_missing_programs().join(" and ");
        ensure!(
            missing_programs.is_empty(),
            "{} needs {missing_programs}; install that, or put it on PATH",
            context.scenario.name
        );
        Ok(Arc::new(context))
    }

    fn list_missing_programs(&self) -> Vec<&str> {
        let mut programs: Vec<_> = self
            .scenario
            .manifest
            .needs
            .iter()
            .map(String::as_str)
            .collect();
        programs.retain(|program| !self.sandbox.has_program(program, &self.tools_policy));
        let needs_browser = self
            .scenario
            .rubric
            .iter()
            .any(|check| check.get_kind() == CheckKind::Browser);
        if needs_browser && browser::find_browser(&self.sandbox).is_none() {
            programs.push(browser::BROWSER_NAME);
        }
        programs
    }

    fn build_policy(&self, check: &Check, is_final: bool) -> SandboxPolicy {
        let base_policy = if is_final {
            &self.final_policy
        } else {
            &self.gate_policy
        };
        let needs_loopback =
            check.needs_server() || check.get_command().is_some_and(|command| command.listen);
        SandboxPolicy {
            network: if needs_loopback {
                Network::Loopback
            } else {
                Network::None
            },
            ..base_policy.clone()
        }
    }

    /// Creates the sandbox environments that one track's checks will need.
    pub async fn prewarm_for_track(&self, has_gate: bool) -> io::Result<()> {
        for check in self
            .scenario
            .rubric
            .iter()
            .filter(|check| check.runs_in_sandbox())
        {
            if has_gate && !check.holdout {
                self.sandbox_pool
                    .add_workspace(&self.sandbox, self.build_policy(check, false))
                    .await?;
            }
            self.sandbox_pool
                .add_workspace(&self.sandbox, self.build_policy(check, true))
                .await?;
        }
        Ok(())
    }

    /// Runs `check` on `revision` once, for all callers.
    pub(super) async fn execute_shared(&self, check: &Check, revision: Revision) -> Execution {
        let key = (
            check.id.clone(),
            check.get_shell_line().to_owned(),
            revision,
        );
        let shared_run = Arc::clone(lock_mutex(&self.shared_runs).entry(key).or_default());
        let execute = || async {
            let files = self.build_revision(revision);
            let execution = self
                .execute_check(check, &files, check.holdout, &mut None)
                .await;
            // A run that could not start is not cached, so that the next caller tries again.
            if execution.result.status == CheckStatus::NotChecked {
                Err(execution)
            } else {
                Ok(execution)
            }
        };
        shared_run
            .get_or_try_init(execute)
            .await
            .cloned()
            .unwrap_or_else(|execution| execution)
    }

    fn build_revision(&self, revision: Revision) -> Files {
        let starter = &self.scenario.starter;
        let solution = self.solution.as_ref().unwrap_or(starter);
        match revision {
            Revision::Starter => starter.clone(),
            Revision::Solution => solution.clone(),
            Revision::SolutionWithoutTests => {
                let sources = solution
                    .clone()
                    .into_iter()
                    .filter(|(path, _)| !is_test_file(path));
                let tests = starter
                    .clone()
                    .into_iter()
                    .filter(|(path, _)| is_test_file(path));
                sources.chain(tests).collect()
            }
        }
    }

    /// Runs `check` on a sandboxed copy of `files`. `cached_workspace` keeps a build cache between
    /// calls.
    pub(super) async fn execute_check(
        &self,
        check: &Check,
        files: &Files,
        is_final: bool,
        cached_workspace: &mut Option<Workspace>,
    ) -> Execution {
        let create_not_checked =
            |reason| CheckResult::new_not_checked(NotCheckedReason::CannotRun, reason).into();
        let policy = self.build_policy(check, is_final);
        for program in check.get_required_programs() {
            if !self.sandbox.has_program(program, &policy) {
                return create_not_checked(format!("`{program}` is not installed"));
            }
        }
        let starter = &self.scenario.starter;
        let solution = self.solution.as_ref();
        let mut files = files.clone();
        let mut reverted_paths =
            match protection::revert_protected(check, &self.scenario, solution, &mut files) {
                Ok(paths) => paths,
                Err(finding) => return CheckResult::new_failed(finding).into(),
            };
        reverted_paths.extend(build_output::remove_build_output(
            check, starter, solution, &mut files,
        ));
        let mut executor = Executor {
            check,
            files: &files,
            app: self.scenario.manifest.app.as_ref(),
            sandbox: &self.sandbox,
            policy: &policy,
            sandbox_pool: &self.sandbox_pool,
            cached_workspace,
        };
        let outcome = match &check.definition {
            CheckDefinition::Metric(definition) => {
                metric::measure_metric(definition, &mut executor)
                    .await
                    .map(Execution::from)
            }
            _ => executor.run_unaffected_by_load().await,
        };
        match outcome {
            Ok(execution) => Execution {
                reverted_paths,
                ..execution
            },
            Err(error) => create_not_checked(format!("the sandbox could not run it: {error}")),
        }
    }
}

pub fn create_read_only_mount(
    sandbox: &Sandbox,
    variable: &str,
    files: &Files,
) -> io::Result<Mount> {
    let files = files
        .iter()
        .map(|(path, file)| (path.clone(), file.into_runnable(path)))
        .collect();
    Ok(Mount::new_read_only(variable, sandbox.stage_files(&files)?))
}
