//! Turns a failure into a harness rule or check that prevents it from recurring.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use color_eyre::eyre::{OptionExt, Result, WrapErr, bail, ensure};
use serde_json::json;
use similar::TextDiff;

use super::draft::build_table;
use crate::checks::{Grader, GradingContext, Submission};
use crate::events::{CheckResult, CheckStatus, Track};
use crate::files::{self, Change};
use crate::model::answer;
use crate::report::{self, Finding};
use crate::scenario::{Harness, HarnessFile};
use crate::{prompt, text, toml_file};

/// A failed check or a finding of one track.
pub struct TrackFailure<'a> {
    /// A check's id, or a finding's title.
    pub name: String,
    pub detail: String,
    /// The rule that follows from the failure alone.
    pub rule: String,
    /// The work that failed, as changes to the starter.
    pub changes: &'a [Change],
    tuned_on: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Safeguard {
    Rule(String),
    Check { title: String, run: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    pub safeguard: Safeguard,
    /// The scenario, if the failure was held out.
    pub tuned_on: Option<String>,
}

/// Lists the checks that failed in final scoring, then those that failed only at a gate, then
/// findings.
pub fn list_failures(track: &Track) -> Vec<TrackFailure<'_>> {
    let ids = track
        .rubric
        .iter()
        .chain(&track.info.harness.checks)
        .map(|check| &check.id);
    let (final_failures, fixed_failures): (Vec<_>, Vec<_>) = ids
        .filter_map(|id| find_failed_check(track, id))
        .partition(|failure| {
            track
                .find_result(&failure.name)
                .is_some_and(|result| result.status == CheckStatus::Failed)
        });
    let findings = report::diagnose_track(track).into_iter();
    let findings = findings.filter(Finding::is_remedied_by_rule);
    let findings = findings.map(|finding| TrackFailure {
        name: finding.title,
        detail: finding.detail,
        rule: finding.remedy,
        changes: track.get_changes(),
        tuned_on: None,
    });
    final_failures
        .into_iter()
        .chain(fixed_failures)
        .chain(findings)
        .collect()
}

/// Derives a rule from the check `check_id`. Returns `None` if it never failed on `track`.
pub fn propose_rule(track: &Track, check_id: &str) -> Option<Proposal> {
    find_failed_check(track, check_id)
        .map(|failure| failure.to_proposal(Safeguard::Rule(failure.rule.clone())))
}

fn find_failed_check<'a>(track: &'a Track, id: &str) -> Option<TrackFailure<'a>> {
    let check = track.find_check(id)?;
    let checkpoint_results = track
        .checkpoints
        .iter()
        .rev()
        .map(|gate| (&gate.results, &gate.changes[..]));
    let (result, changes) = [(&track.results, track.get_changes())]
        .into_iter()
        .chain(checkpoint_results)
        .find_map(|(results, changes)| {
            Some((
                results
                    .iter()
                    .find(|result| result.id == id && result.status == CheckStatus::Failed)?,
                changes,
            ))
        })?;
    let evidence = text::to_single_line(&result.detail, 300);
    Some(TrackFailure {
        name: id.to_owned(),
        detail: format!("{}: {}", check.title, result.detail),
        rule: prompt::render_template(
            "ratchet-rule",
            &json!({ "title": check.title, "evidence": text::to_single_line(&evidence, 300) }),
        ),
        changes,
        tuned_on: check.holdout.then(|| track.info.scenario.clone()),
    })
}

impl TrackFailure<'_> {
    pub fn to_proposal(&self, safeguard: Safeguard) -> Proposal {
        Proposal {
            safeguard,
            tuned_on: self.tuned_on.clone(),
        }
    }

    /// Clears `tuned_on`, for a safeguard that the user wrote without naming a failure: it uses no
    /// held-out result.
    pub fn remove_attribution(&mut self) {
        self.tuned_on = None;
    }

    /// Builds the prompt that asks a model for a safeguard.
    pub fn build_prompt(&self, spec: &str) -> String {
        let patch = text::keep_head_and_tail(&files::format_text_patch(self.changes), 16_000);
        let values = json!({ "spec": spec, "failure": self.detail, "patch": text::format_code_block(&patch, "diff") });
        prompt::render_template("ratchet", &values)
    }
}

impl Safeguard {
    /// Parses the last JSON object in `reply` that describes a rule or a check.
    pub fn from_reply(reply: &str) -> Result<Self> {
        let safeguard = answer::iter_json_objects(reply).find_map(|object| {
            let get_field = |name: &str| {
                Some(object[name].as_str()?.trim().to_owned()).filter(|value| !value.is_empty())
            };
            let check = get_field("title")
                .zip(get_field("run"))
                .map(|(title, run)| Self::Check { title, run });
            check.or(get_field("rule").map(Self::Rule))
        });
        safeguard.ok_or_eyre(format!(
            "the model proposed neither a rule nor a check: {}",
            text::to_single_line(reply, 200)
        ))
    }
}

impl Proposal {
    pub fn to_toml(&self) -> String {
        let tuned_on = (
            "tuned_on",
            self.tuned_on.as_deref().unwrap_or_default().into(),
        );
        match &self.safeguard {
            Safeguard::Rule(rule) => format!(
                "[[rule]]\n{}",
                build_table([("text", rule.as_str().into()), tuned_on])
            ),
            Safeguard::Check { title, run } => {
                let id = format!("ratchet.{:.6}", files::compute_text_fingerprint(run));
                let title = ("title", title.as_str().into());
                let run = ("run", run.as_str().into());
                format!(
                    "[[check]]\n{}",
                    build_table([
                        ("id", id.into()),
                        title,
                        ("kind", "command".into()),
                        run,
                        tuned_on
                    ])
                )
            }
        }
    }

    pub fn format_summary(&self) -> String {
        let tuned_note = self
            .tuned_on
            .as_ref()
            .map(|scenario| format!(" (marks the harness as tuned on {scenario})"));
        let (kind, description) = match &self.safeguard {
            Safeguard::Rule(rule) => ("rule", rule),
            Safeguard::Check { title, .. } => ("check", title),
        };
        format!(
            "New {kind}{}: {}",
            tuned_note.unwrap_or_default(),
            text::to_single_line(description, 400)
        )
    }

    /// The diff that `write_harness` would apply. `base_harness` is a bundled name or a file, for a
    /// new file to extend.
    pub fn format_diff(&self, path: &Path, base_harness: &str) -> Result<String> {
        let (before, after) = self.build_updated_text(path, base_harness)?;
        let name = path.to_string_lossy();
        let old_name = if path.exists() { &name } else { "/dev/null" };
        Ok(TextDiff::from_lines(&before, &after)
            .unified_diff()
            .header(old_name, &name)
            .to_string())
    }

    pub fn write_harness(&self, path: &Path, base_harness: &str) -> Result<()> {
        let (before, after) = self.build_updated_text(path, base_harness)?;
        // Appending cannot lose existing content, even on a full disk.
        let append = || {
            std::fs::create_dir_all(path.with_file_name(""))?;
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(path)?
                .write_all(&after.as_bytes()[before.len()..])
        };
        append().wrap_err_with(|| format!("cannot write {}", path.display()))
    }

    /// Returns the file's text before and after. Existing bytes are preserved.
    fn build_updated_text(&self, path: &Path, base_harness: &str) -> Result<(String, String)> {
        let source_path = path.to_string_lossy();
        let before = if path.exists() {
            toml_file::read_bytes(path)?
        } else {
            Vec::new()
        };
        ensure!(
            !toml_file::decode_text(&source_path, &before)?.contains(&self.to_toml()),
            "{source_path} has this already"
        );
        let before = String::from_utf8(before)?;
        let start = if path.exists() {
            before.clone()
        } else {
            format_extends_line(path, base_harness)?
        };
        let separator = if start.ends_with('\n') { "\n" } else { "\n\n" };
        let line_ending = if before.contains("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let after = start + &format!("{separator}{}", self.to_toml()).replace('\n', line_ending);
        toml_file::parse_toml::<HarnessFile>(&source_path, after.as_bytes())
            .wrap_err("the harness would not load")?;
        Ok((before, after))
    }

    /// Verifies that a proposed check fails on the failed workspace and passes on the reference
    /// solution. Returns one message for each verification.
    pub async fn validate_check(
        &self,
        grading_context: &Arc<GradingContext>,
        failure: &TrackFailure<'_>,
    ) -> Result<Vec<String>> {
        let harness = Harness::from_toml("the proposal", &self.to_toml())?;
        let Some(check) = harness.checks.first() else {
            return Ok(Vec::new());
        };
        let grade = async |files| -> Result<CheckResult> {
            let submission = Submission {
                files,
                trajectory: None,
            };
            Grader::new_for_gates(grading_context)
                .grade_checks(&[check], &submission, None, &|_| ())
                .await
                .pop()
                .ok_or_eyre("the grader returned no result for the check")
        };
        let mut failing = grading_context.scenario.starter.clone();
        files::apply_changes(&mut failing, failure.changes);
        let result = grade(failing).await?;
        match result.status {
            CheckStatus::Failed => {}
            CheckStatus::Passed => {
                bail!(
                    "`{}` passes on the failing workspace, so it would not have caught this",
                    check.get_shell_line()
                )
            }
            CheckStatus::NotChecked => {
                bail!(
                    "`{}` cannot run: {}",
                    check.get_shell_line(),
                    result.get_headline()
                )
            }
        }
        let mut messages = vec![format!(
            "It fails on the failing workspace: {}",
            result.get_headline()
        )];
        if let Some(solution) = grading_context.solution.clone() {
            let result = grade(solution).await?;
            let has_passed = result.status == CheckStatus::Passed;
            ensure!(
                has_passed,
                "`{}` fails on the reference solution too: {}",
                check.get_shell_line(),
                result.get_headline()
            );
            messages.push("It passes on the reference solution.".to_owned());
        }
        Ok(messages)
    }
}

/// Returns the `extends` line. Paths in a harness are relative to it, so a `base` outside its
/// directory is made absolute.
fn format_extends_line(path: &Path, base: &str) -> Result<String> {
    Harness::load_harness(base)
        .wrap_err("there is no harness to extend; name an existing file with --harness")?;
    let mut reference = base.to_owned();
    if !Harness::list_bundled_names().contains(&base) {
        let (base, path) = (std::path::absolute(base)?, std::path::absolute(path)?);
        reference = base
            .strip_prefix(path.with_file_name(""))
            .unwrap_or(&base)
            .to_string_lossy()
            .into_owned();
    }
    Ok(build_table([("extends", reference.into())]).to_string())
}
