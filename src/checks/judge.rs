//! Kind `judge`: a model answers one yes/no question, and must point at its evidence.

use std::fmt::Write;

use futures_util::future::join_all;
use serde_json::json;

use super::submission::Submission;
use crate::events::{
    CallRole, CheckResult, CheckStatus, Event, Message, ModelSettings, NotCheckedReason, ToolUse,
};
use crate::files::{self, Files};
use crate::model::{Model, ModelRequest, answer};
use crate::scenario::{JudgeCheck, JudgeSubject, Scenario};
use crate::{prompt, text};

/// For a model whose context window is unknown.
const DEFAULT_CONTEXT_WINDOW: u64 = 128_000;
const MAX_CALL_BYTES: usize = 600;
/// Bounds the search of the evidence for each path.
const MAX_EVIDENCE_BYTES: usize = 2000;

pub struct Judge<'a> {
    pub model: &'a Model,
    pub role: CallRole,
    pub emit: &'a (dyn Fn(Event) + Send + Sync),
}

/// The text that the judge reads, and a description of what was omitted from it.
struct JudgeInput {
    text: String,
    omissions: String,
}

impl Judge<'_> {
    pub(super) async fn run_check(
        &self,
        check: &JudgeCheck,
        scenario: &Scenario,
        submission: &Submission,
    ) -> CheckResult {
        let window = self
            .model
            .get_context_window()
            .await
            .unwrap_or(DEFAULT_CONTEXT_WINDOW);
        let token_budget =
            (window / 4 * 3).saturating_sub(text::estimate_tokens(scenario.spec.len()));
        let fits_context =
            |input: &JudgeInput| text::estimate_tokens(input.text.len()) <= token_budget;
        let input = match check.subject {
            JudgeSubject::Trajectory => {
                build_trajectory_input(submission.trajectory.as_deref().unwrap_or_default())
            }
            JudgeSubject::Code => {
                let all_files = build_code_input(check, &submission.files, None);
                if fits_context(&all_files) {
                    all_files
                } else {
                    build_code_input(check, &submission.files, Some(&scenario.starter))
                }
            }
        };
        if !fits_context(&input) {
            return CheckResult::new_not_checked(
                NotCheckedReason::NoVerdict,
                "too large for the judge's context; narrow it with `files`",
            );
        }
        if input.text.is_empty() {
            return CheckResult::new_failed("there are no files to judge");
        }
        // The work cannot hold its own fingerprint, so it cannot fake the end of the evidence.
        let marker = files::compute_text_fingerprint(&input.text);
        let request = json!({
            "spec": scenario.spec, "question": check.question,
            "material": input.text, "left_out": input.omissions, "marker": format!("evidence {marker}"),
        });
        let request = prompt::render_template("judge-request", &request);
        let votes: Vec<_> = (0..check.vote_count)
            .map(|_| self.request_vote(check.subject, &request, submission))
            .collect();
        let mut result = select_majority(join_all(votes).await);
        if !input.omissions.is_empty() {
            result.output += &format!("\n\nNot shown to the judge: {}", input.omissions);
        }
        result
    }

    async fn request_vote(
        &self,
        subject: JudgeSubject,
        request: &str,
        submission: &Submission,
    ) -> CheckResult {
        let system = prompt::render_template(
            "judge",
            &json!({ "trajectory": subject == JudgeSubject::Trajectory }),
        );
        let mut messages = vec![Message::from_user_text(request)];
        let mut replies = Vec::new();
        loop {
            let settings = &ModelSettings::default();
            let request = ModelRequest {
                system: &system,
                messages: &messages,
                tools: &[],
                settings,
                role: self.role,
            };
            let reply = match self.model.complete_request(&request, self.emit).await {
                Ok(reply) => reply,
                Err(failure) => {
                    return CheckResult::new_not_checked(
                        NotCheckedReason::CannotRun,
                        format!("the judge failed: {failure}"),
                    );
                }
            };
            replies.push(text::keep_head_and_tail(&reply.text, 8 << 10));
            let reason = match parse_verdict(&reply.text, subject, submission) {
                Ok(result) => return result.with_output(replies.join("\n---\n")),
                Err(reason) => reason,
            };
            if replies.len() == 2 {
                let reason = reply.finish.describe_truncation().unwrap_or(reason);
                let quoted_reply = match text::to_single_line(&reply.text, 200) {
                    line if line.is_empty() => "(no text)".to_owned(),
                    line => line,
                };
                let detail = format!("unusable verdict, {reason}: {quoted_reply}");
                return CheckResult::new_not_checked(NotCheckedReason::NoVerdict, detail)
                    .with_output(replies.join("\n---\n"));
            }
            messages.push(Message::Assistant(reply));
            messages.push(Message::from_user_text(prompt::render_template(
                "judge-again",
                &json!({ "problem": reason }),
            )));
        }
    }
}

/// If `starter` is given, omits the files that are unchanged from it.
fn build_code_input(check: &JudgeCheck, files: &Files, starter: Option<&Files>) -> JudgeInput {
    let (mut shown, mut omitted_paths) = (String::new(), Vec::new());
    for (path, file) in files {
        let is_unchanged = starter.is_some_and(|starter| starter.get(path) == Some(file));
        match file.as_text() {
            Some(content) if check.files.selects_path(path) && !is_unchanged => {
                let _ = writeln!(shown, "--- {path}");
                for (line, number) in content.lines().zip(1..) {
                    let _ = writeln!(shown, "{number}| {line}");
                }
            }
            _ => omitted_paths.push(path.as_str()),
        }
    }
    JudgeInput {
        text: shown,
        omissions: text::keep_head_and_tail(&omitted_paths.join(", "), 2000),
    }
}

fn build_trajectory_input(calls: &[(usize, ToolUse)]) -> JudgeInput {
    let mut shown = String::new();
    let mut omissions = String::new();
    for (line, call) in calls {
        let arguments = call.arguments.to_string();
        let output = call.result.as_ref().map_or("", |result| &result.output);
        if arguments.len().max(output.len()) > MAX_CALL_BYTES {
            omissions = "the middles of long calls, where marked".to_owned();
        }
        let arguments = text::keep_head_and_tail(&arguments, MAX_CALL_BYTES);
        let output = text::keep_head_and_tail(output, MAX_CALL_BYTES);
        let outcome = if call.has_failed() { "failed" } else { "ok" };
        let _ = writeln!(
            shown,
            "--- event {line}: {} {arguments}\n{outcome}: {output}",
            call.name
        );
    }
    JudgeInput {
        text: shown,
        omissions,
    }
}

fn parse_verdict(
    reply: &str,
    subject: JudgeSubject,
    submission: &Submission,
) -> Result<CheckResult, &'static str> {
    let mut verdicts =
        answer::iter_json_objects(reply).filter(|object| object.get("verdict").is_some());
    let object = verdicts
        .next()
        .ok_or("it holds no JSON object with a verdict")?;
    // One of them may be quoted from the submission, and nothing says which.
    if verdicts.any(|other| other["verdict"] != object["verdict"]) {
        return Err("it holds verdicts that disagree");
    }
    let get_field = |name: &str| object[name].as_str().unwrap_or_default().trim();
    let evidence = object["evidence"]
        .as_str()
        .map_or_else(|| object["evidence"].to_string(), str::to_owned);
    let evidence = text::keep_head_and_tail(&evidence, MAX_EVIDENCE_BYTES);
    let reason = text::to_single_line(get_field("reason"), 600);
    let create_result: fn(String) -> CheckResult =
        match get_field("verdict").to_lowercase().as_str() {
            "yes" => CheckResult::new_passed,
            "no" => CheckResult::new_failed,
            "cannot_tell" => {
                return Ok(CheckResult::new_not_checked(
                    NotCheckedReason::NoVerdict,
                    format!("the judge cannot tell: {reason}"),
                ));
            }
            _ => return Err("the verdict is not yes, no or cannot_tell"),
        };
    let location = match subject {
        JudgeSubject::Code => locate_in_files(&evidence, &submission.files)
            .ok_or("the evidence is no line of a real file")?,
        JudgeSubject::Trajectory => {
            locate_in_calls(&evidence, submission).ok_or("the evidence is no real event")?
        }
    };
    if reason.is_empty() {
        Err("it gives no reason")
    } else {
        Ok(create_result(format!("{location} {reason}")))
    }
}

fn parse_first_number(text: &str) -> Option<usize> {
    let digits = text
        .split(|character: char| !character.is_ascii_digit())
        .find(|digits| !digits.is_empty())?;
    Some(digits.parse().unwrap_or(usize::MAX))
}

fn locate_in_files(evidence: &str, files: &Files) -> Option<String> {
    let (path, file) = files
        .iter()
        .filter(|(path, _)| evidence.contains(*path))
        .max_by_key(|(path, _)| path.len())?;
    match evidence
        .split_once(&format!("{path}:"))
        .and_then(|(_, rest)| parse_first_number(rest))
    {
        Some(line) => (1..=file.as_text()?.lines().count())
            .contains(&line)
            .then(|| format!("{path}:{line}")),
        None => Some(path.clone()),
    }
}

fn locate_in_calls(evidence: &str, submission: &Submission) -> Option<String> {
    let line = parse_first_number(evidence)?;
    submission
        .trajectory
        .as_ref()?
        .iter()
        .any(|(known, _)| *known == line)
        .then(|| format!("event {line}:"))
}

/// A verdict needs more than half of all the votes, unusable ones included.
fn select_majority(mut votes: Vec<CheckResult>) -> CheckResult {
    if votes.len() == 1 {
        return votes.remove(0);
    }
    let output = votes
        .iter()
        .map(|vote| vote.output.as_str())
        .collect::<Vec<_>>()
        .join("\n===\n");
    let count = |status| votes.iter().filter(|vote| vote.status == status).count();
    let result = match votes
        .iter()
        .find(|vote| count(vote.status) * 2 > votes.len())
    {
        Some(vote) => CheckResult {
            detail: format!(
                "{} ({} of {} votes)",
                vote.detail,
                count(vote.status),
                votes.len()
            ),
            ..vote.clone()
        },
        None => CheckResult::new_not_checked(
            NotCheckedReason::NoVerdict,
            format!(
                "no majority: {} yes, {} no",
                count(CheckStatus::Passed),
                count(CheckStatus::Failed)
            ),
        ),
    };
    result.with_output(output)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn verdict_is_found_in_any_prose_and_needs_real_line(
            [before, after, reason] in [r#"[{}\[\]":,\\回a`\n ]{0,12}"#; 3],
            (word, status) in prop::sample::select(&[("yes", CheckStatus::Passed), ("No", CheckStatus::Failed)][..]),
            line in prop_oneof![0u128..4, any::<u128>()],
        ) {
            let submission = Submission { files: Files::from([("回 a.py".to_owned(), files::File::new("x\ny\n"))]), trajectory: None };
            let verdict = json!({ "evidence": format!("回 a.py:{line}"), "reason": format!("a{reason}"), "verdict": word });
            let found = parse_verdict(&format!("{before}{verdict}{after}"), JudgeSubject::Code, &submission);
            prop_assert_eq!(found.ok().map(|result| result.status), (1..=2).contains(&line).then_some(status));
        }
    }
}
