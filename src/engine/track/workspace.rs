//! A track's files: their sandbox, and the checkpoint that is taken of them after each iteration.

use std::io;
use std::sync::Arc;

use super::config::WorkerConfig;
use super::handle::TrackHandle;
use super::policy::Policy;
use super::prompt::PROGRESS_FILE;
use crate::checks::{self, GradingContext};
use crate::engine::termination::Termination;
use crate::events::{Event, LoggedChange, StopReason};
use crate::files::{self, Directory, Files};
use crate::workspace::Workspace;
use crate::{text, tools};

pub struct TrackWorkspace {
    pub sandbox: Arc<Workspace>,
    grading_context: Arc<GradingContext>,
    /// The starter, or for a fork the checkpoint that it continues from.
    initial_files: Arc<Files>,
    has_progress_file: bool,
}

impl TrackWorkspace {
    /// Creates a sandbox that holds `initial_files`, with the skills and the MCP servers' files
    /// mounted.
    pub async fn create_workspace(
        grading_context: &Arc<GradingContext>,
        worker: &WorkerConfig,
        policy: &Policy,
        initial_files: &Arc<Files>,
    ) -> io::Result<Self> {
        let mut sandbox_policy = grading_context.tools_policy.clone();
        if let WorkerConfig::Agent(agent) = worker {
            agent.extend_policy(&mut sandbox_policy);
        }
        if let Some(tools) = &policy.tools {
            if !tools.skills.is_empty() {
                let files = tools
                    .skills
                    .iter()
                    .flat_map(|skill| files::prefix_paths(&skill.name, &skill.files))
                    .collect();
                sandbox_policy.mounts.push(checks::create_read_only_mount(
                    &grading_context.sandbox,
                    "SKILLS",
                    &files,
                )?);
            }
            for (index, server) in tools.servers.iter().enumerate() {
                sandbox_policy.mounts.push(checks::create_read_only_mount(
                    &grading_context.sandbox,
                    &tools::format_mcp_variable(index),
                    &server.files,
                )?);
            }
        }
        let sandbox = Workspace::new(&grading_context.sandbox, &sandbox_policy)?;
        sandbox.restore_files(initial_files).await?;
        Ok(Self {
            sandbox: Arc::new(sandbox),
            grading_context: Arc::clone(grading_context),
            initial_files: Arc::clone(initial_files),
            has_progress_file: policy.prompt.has_progress_file,
        })
    }

    pub async fn reset_files(&self) -> Result<(), Termination> {
        self.sandbox
            .restore_files(&self.initial_files)
            .await
            .map_err(classify_file_error)
    }

    pub async fn read_files(&self) -> Result<Files, Termination> {
        let (files, _) = self
            .sandbox
            .access_directory(Directory::read_within_limits)
            .await
            .map_err(classify_file_error)?;
        Ok(files)
    }

    /// Reads the files again, given their `previous` state. Returns `None` if they are unreadable.
    pub async fn reread_files(&self, previous: Option<&Files>) -> Option<Files> {
        /// Up to this many files are read in less time than a switch to a blocking thread takes.
        const MAX_INLINE_FILE_COUNT: usize = 32;
        if previous.is_none_or(|files| files.len() > MAX_INLINE_FILE_COUNT) {
            return self.read_files().await.ok();
        }
        let (files, _) = self
            .sandbox
            .access_small_directory(Directory::read_within_limits)
            .ok()?;
        Some(files)
    }

    /// Reads the files that count as the track's work. Also returns those that a limit left out,
    /// each with the reason.
    pub async fn read_work(&self) -> Result<(Files, Vec<String>), Termination> {
        let (mut files, omitted) = self
            .sandbox
            .access_directory(Directory::read_within_limits)
            .await
            .map_err(classify_file_error)?;
        if self.has_progress_file {
            files.remove(PROGRESS_FILE);
            files.extend(
                self.initial_files
                    .get(PROGRESS_FILE)
                    .map(|file| (PROGRESS_FILE.to_owned(), file.clone())),
            );
        }
        Ok((files, omitted))
    }

    /// Records the work as this iteration's checkpoint, and returns its files.
    pub async fn save_checkpoint(
        &self,
        handle: &TrackHandle,
        mask_secrets: impl FnOnce(Files) -> Files,
    ) -> Result<Files, Termination> {
        let work = self.read_work().await.map(|(files, omitted)| {
            if !omitted.is_empty() {
                handle.emit_notice(format!(
                    "Left out of the checkpoint: {}.",
                    text::to_single_line(&omitted.join(", "), 600)
                ));
            }
            mask_secrets(files)
        });
        let files = match &work {
            Ok(files) => files,
            // An unreadable workspace must not excuse a track from being scored: it delivers what
            // it began with.
            Err(_) if handle.read_state(|track, _| track.checkpoints.is_empty()) => {
                &self.initial_files
            }
            Err(_) => return work,
        };
        let changes = files::compute_changes(&self.grading_context.scenario.starter, files);
        handle.emit_event(Event::Checkpoint(LoggedChange::from_changes(changes)));
        work
    }

    /// A failure on a full disk says nothing about the model.
    pub fn check_free_space(&self) -> Result<(), Termination> {
        self.sandbox
            .ensure_free_space()
            .map_err(Termination::from_machine_error)
    }
}

/// A workspace that the model has overfilled or locked is the model's failure; any other error is
/// the machine's.
fn classify_file_error(error: io::Error) -> Termination {
    let message = format!("cannot access the workspace: {error}");
    match error.kind() {
        io::ErrorKind::FileTooLarge | io::ErrorKind::PermissionDenied => {
            Termination::from_model_failure(StopReason::Budget, message)
        }
        _ => Termination::from_machine_error(message),
    }
}
