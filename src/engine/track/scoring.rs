//! After a track stops: its work gets the same final scoring as every other track's, and is saved.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::handle::TrackHandle;
use super::policy::FeedbackPolicy;
use super::{feedback, gate};
use crate::checks::{Grader, Judge, Submission};
use crate::engine::prepared::PreparedScenario;
use crate::engine::termination::Termination;
use crate::events::{
    CallRole, CheckKind, CheckResult, Event, Message, ModelSettings, NotCheckedReason, StepAction,
    Track,
};
use crate::files::{self, Directory, File, Files};
use crate::model::{Model, ModelRequest};
use crate::scenario::Check;
use crate::{prompt, text};

/// A short time limit for the track is no reason to give up on a judge that is slow to start.
const MIN_JUDGE_TIMEOUT: Duration = Duration::from_secs(10);

fn collect_delivered_files(track: &Track, starter: &Files) -> Files {
    let mut files = starter.clone();
    files::apply_changes(&mut files, track.get_changes());
    files
}

/// Whether the final scoring has no result for the check `id`, or one that another attempt could
/// settle.
pub fn is_unsettled(track: &Track, id: &str) -> bool {
    track
        .find_result(id)
        .is_none_or(|result| match result.not_checked_reason {
            Some(NotCheckedReason::CannotRun) => true,
            // Asking again costs money, which is worth it only where acceptance depends on the
            // answer.
            Some(NotCheckedReason::NoVerdict) => track.is_accepted().is_none(),
            _ => false,
        })
}

/// Scores a clean copy of the delivered work. Nothing is carried over from the gates.
pub async fn run_final_scoring(handle: &TrackHandle, prepared: &PreparedScenario) {
    let scenario = prepared.get_scenario();
    let (checks, earlier_lines) = handle.read_state(|track, _| {
        let checks: Vec<_> = scenario
            .rubric
            .iter()
            .filter(|check| is_unsettled(track, &check.id))
            .collect();
        (checks, track.result_lines.clone())
    });
    let mark_not_checked = |checks: &[&Check], reason: &str| {
        for check in checks {
            if handle.read_state(|track, _| {
                track.result_lines.get(&check.id) == earlier_lines.get(&check.id)
            }) {
                let result = CheckResult::new_not_checked(NotCheckedReason::CannotRun, reason);
                handle.emit_event(Event::Scored(CheckResult {
                    id: check.id.clone(),
                    ..result
                }));
            }
        }
    };
    if handle.read_state(|track, _| track.delivered_iteration.is_none()) {
        let reason = handle.read_state(|track, _| track.stop_message.clone());
        return mark_not_checked(
            &checks,
            &format!("not scored: {}", text::to_single_line(&reason, 120)),
        );
    }
    let submission = handle.read_state(|track, _| Submission {
        files: collect_delivered_files(track, &scenario.starter),
        trajectory: gate::collect_trajectory(track),
    });
    let grader = Grader::new_for_final_scoring(&prepared.grading_context);
    let report_result = |result: &CheckResult| {
        gate::emit_measurement(handle, result);
        handle.emit_event(Event::Scored(result.clone()));
    };
    let (metrics, other_checks): (Vec<_>, Vec<_>) = checks
        .into_iter()
        .partition(|check| check.get_metric().is_some());
    let (judged, mechanical): (Vec<_>, Vec<_>) = other_checks
        .into_iter()
        .partition(|check| check.get_kind() == CheckKind::Judge);
    let grading = async {
        if handle
            .run_until_cancelled(grader.grade_checks(
                &mechanical,
                &submission,
                None,
                &report_result,
            ))
            .await
            .is_err()
        {
            mark_not_checked(&mechanical, "scoring was interrupted");
        }
    };
    let judging = async {
        if judged.is_empty() {
            return;
        }
        let emit = |event| handle.emit_event(event);
        let judge = prepared.judge.as_ref().map(|model| Judge {
            model,
            role: CallRole::FinalJudge,
            emit: &emit,
        });
        let calls = grader.grade_checks(&judged, &submission, judge.as_ref(), &report_result);
        if let Err(termination) = run_final_calls(handle, &judged, calls).await {
            mark_not_checked(&judged, &termination.message);
        }
    };
    tokio::join!(grading, judging);
    // After `resume`, these include the results that were settled before.
    let other_results = handle.read_state(|track, _| track.results.clone());
    let measuring = grader.grade_metrics(&metrics, &submission, &other_results, &report_result);
    if handle.run_until_cancelled(measuring).await.is_err() {
        mark_not_checked(&metrics, "scoring was interrupted");
    }
}

/// Runs the model calls for `judge_checks` within the run's budget. The track's own limits no
/// longer apply, but a provider that gives no output for as long as the track's time limit, or a
/// check's `timeout`, is given up on.
async fn run_final_calls<T>(
    handle: &TrackHandle,
    judge_checks: &[&Check],
    calls: impl Future<Output = T>,
) -> Result<T, Termination> {
    let _reservation = handle
        .run_until_cancelled(handle.reserve_judge_calls(judge_checks))
        .await??;
    let (time_limit_ms, started_at) =
        handle.read_state(|track, now| (track.info.limits.time_ms, now));
    let timeouts = judge_checks.iter().filter_map(|check| check.timeout);
    let timeout_ms = timeouts
        .fold(
            MIN_JUDGE_TIMEOUT.max(Duration::from_millis(time_limit_ms)),
            Duration::max,
        )
        .as_millis() as u64;
    let check_silence = |track: &Track, now: u64| {
        let calls_with_output = track
            .calls
            .iter()
            .filter(|call| call.first_token_at.is_some());
        let last_output_at = calls_with_output
            .map(|call| call.last_output_at)
            .fold(started_at, u64::max);
        match timeout_ms.saturating_sub(now.saturating_sub(last_output_at)) {
            0 => Err(Termination::from_provider_error(format!(
                "the judge gave no output for {}; a longer `timeout` on the check allows more",
                text::format_duration(timeout_ms)
            ))),
            remaining_ms => Ok(remaining_ms),
        }
    };
    handle
        .run_while_allowed(async { Ok(calls.await) }, check_silence)
        .await
}

/// Writes the track's own directory inside `output_directory`.
pub async fn save_track_directory(
    handle: &TrackHandle,
    starter: &Files,
    output_directory: &Path,
) -> io::Result<()> {
    let (directory, workspace, changes, memory) = handle.read_state(|track, _| {
        let memory = feedback::render_memory(
            FeedbackPolicy {
                has_findings: true,
                ..FeedbackPolicy::default()
            },
            track,
        );
        (
            track.info.directory.clone(),
            collect_delivered_files(track, starter),
            track.get_changes().to_vec(),
            memory,
        )
    });
    // A resumed run may have come from someone else, and whatever is at this path gets deleted.
    let has_symlink = |path: &String| {
        let workspace = output_directory.join(path).join("workspace");
        workspace
            .ancestors()
            .take_while(|ancestor| *ancestor != output_directory)
            .any(Path::is_symlink)
    };
    let Some(relative_path) =
        files::parse_relative_path(&directory).filter(|path| !has_symlink(path))
    else {
        return Err(io::Error::other(format!(
            "{directory} leads outside the run"
        )));
    };
    let directory = output_directory.join(relative_path);
    tokio::task::spawn_blocking(move || {
        Directory::create_all(&directory.join("workspace"))?.sync_files(&workspace)?;
        let directory = Directory::open_existing(&directory)?;
        directory.write_file("LIVING_MEMORY.md", &File::new(memory))?;
        directory.write_file("changes.patch", &File::new(files::format_patch(&changes)))
    })
    .await?
}

/// Asks `model` for its reading of the trial, beside the findings that reports derive from events.
pub async fn diagnose_trial(handle: &TrackHandle, model: &Model) {
    let values = handle.read_state(|track, _| {
        let events = track.steps.iter().filter_map(|step| {
            let description = match &step.action {
                StepAction::Tool(call) => {
                    format!(
                        "{} {} -> {}",
                        call.name,
                        call.get_subject(),
                        call.result.as_ref()?.summary
                    )
                }
                StepAction::Checkpoint(index) => {
                    format!("gate: {}", track.checkpoints[*index].score?)
                }
                StepAction::Retry { reason, .. } | StepAction::Notice(reason) => reason.clone(),
                StepAction::ModelOutput { text, .. } => {
                    format!("said: {}", text::to_single_line(text, 200))
                }
                _ => return None,
            };
            Some(format!(
                "event {}: {}",
                step.line,
                text::to_single_line(&description, 300)
            ))
        });
        let checks = track
            .results
            .iter()
            .map(|result| format!("{} {}: {}", result.id, result.status, result.get_headline()));
        json!({
            "events": text::keep_head_and_tail(&events.collect::<Vec<_>>().join("\n"), 16_000),
            "stop": track.stop_message,
            "checks": Vec::from_iter(checks),
        })
    });
    let messages = [Message::from_user_text(prompt::render_template(
        "diagnose", &values,
    ))];
    let request = ModelRequest {
        system: "",
        messages: &messages,
        tools: &[],
        settings: &ModelSettings::default(),
        role: CallRole::Diagnosis,
    };
    let emit = |event| handle.emit_event(event);
    let diagnosis =
        match run_final_calls(handle, &[], model.complete_request(&request, &emit)).await {
            Ok(Ok(reply)) => reply.text,
            Ok(Err(failure)) => format!("none: {failure}"),
            Err(termination) => format!("none: {}", termination.message),
        };
    handle.emit_event(Event::Diagnosed {
        model: model.get_name().to_owned(),
        text: text::keep_head_and_tail(diagnosis.trim(), 2000),
    });
}
