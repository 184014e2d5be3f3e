//! One trial's evidence for the HTML report, truncated to a byte budget.

use serde_json::{Value, json};

use super::diagnosis::{diagnose_track, iter_model_diagnoses};
use super::trial::{Trial, find_pending_question, get_finding};
use crate::events::{CheckInfo, CheckStatus, Image, Track};
use crate::files::Change;
use crate::text;

const MAX_FILES: usize = 60;
const MAX_DIFFED_BYTES: usize = 256 << 10;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// The size of the markup around one line of a diff.
const LINE_MARKUP_BYTES: usize = 24;

/// The number of bytes that may still be added to the page.
pub struct ByteBudget(pub usize);

impl ByteBudget {
    fn try_reserve(&mut self, bytes: usize) -> bool {
        let is_available = bytes <= self.0;
        if is_available {
            self.0 -= bytes;
        }
        is_available
    }

    /// Takes at most half of the remaining bytes, so that later texts get some too.
    fn take_excerpt(&mut self, text: &str) -> String {
        let excerpt = text::keep_head_and_tail(text, MAX_TEXT_BYTES.min(self.0 / 2));
        self.0 = self.0.saturating_sub(excerpt.len());
        excerpt
    }

    /// Returns a `data:` URL, which holds only the base64 of a valid image and so needs no
    /// escaping.
    pub fn take_screenshot(&mut self, image: &Image) -> Option<String> {
        if image.0.get_bytes()?.len() > self.0 {
            return None;
        }
        let url = image.to_data_url()?;
        self.try_reserve(url.len()).then_some(url)
    }
}

pub fn build_evidence(trial: &Trial, mut budget: ByteBudget) -> Value {
    let track = trial.track;
    let checks = Value::from_iter(
        track
            .rubric
            .iter()
            .map(|check| build_check_evidence(track, check, &mut budget)),
    );
    let findings = diagnose_track(track).into_iter().map(|finding| {
        json!({ "title": finding.title, "detail": finding.detail, "remedy": finding.remedy, "category": finding.category.to_string(), "location": finding.format_location() })
    });
    let model_diagnoses = Value::from_iter(
        iter_model_diagnoses(track)
            .take(MAX_FILES)
            .map(|diagnosis| budget.take_excerpt(diagnosis)),
    );
    let pending_question = find_pending_question(track).map(|question| {
        let text = [&question.text, &question.findings.join("\n"), &question.recommendation];
        json!({ "topic": question.topic.to_string(), "text": text.map(|text| budget.take_excerpt(text)) })
    });
    let changes = track.get_changes();
    json!({
        "stop_sentence": trial.format_stop_sentence(),
        "directory": text::to_single_line(&track.info.directory, 200),
        "checks": checks,
        "findings": Value::from_iter(findings),
        "model_diagnoses": model_diagnoses,
        "question": pending_question,
        "files": Value::from_iter(changes.iter().take(MAX_FILES).map(|change| build_diff(change, &mut budget))),
        "more_files": changes.len().saturating_sub(MAX_FILES),
        "memory": budget.take_excerpt(&track.memory),
    })
}

fn build_check_evidence(track: &Track, check: &CheckInfo, budget: &mut ByteBudget) -> Value {
    let (status, detail) = get_finding(track, check);
    let (headline, rest) = detail.split_once('\n').unwrap_or((detail, ""));
    let output = track
        .find_result(&check.id)
        .map_or("", |result| &result.output);
    // A finding is often an excerpt of the output, or all of it.
    let rest = if output.contains(rest) { "" } else { rest };
    let full_output = [rest, if output == headline { "" } else { output }].join("\n\n");
    // The evidence for a failure matters most.
    let max_bytes = if status == CheckStatus::Passed {
        budget.0 / 16
    } else {
        usize::MAX
    };
    let excerpt = budget.take_excerpt(&text::keep_head_and_tail(
        full_output.trim_matches('\n'),
        max_bytes,
    ));
    let full_output_line = if excerpt == full_output.trim_matches('\n') {
        None
    } else {
        track.result_lines.get(&check.id)
    };
    json!({
        "name": text::to_single_line(&format!("{} {}", check.id, check.title), 160),
        "status": status,
        "headline": text::to_single_line(headline, 300),
        "output": excerpt,
        "full_output_line": full_output_line,

    })
}

fn build_diff(change: &Change, budget: &mut ByteBudget) -> Value {
    let path = text::to_single_line(&change.path, 200);
    let size: usize = change
        .before
        .iter()
        .chain(&change.after)
        .map(|file| file.bytes.len())
        .sum();
    let build_omitted_diff =
        || json!({ "path": path, "note": "not shown here; see changes.patch" });
    if size > MAX_DIFFED_BYTES.min(budget.0.saturating_mul(4)) {
        return build_omitted_diff();
    }
    let Some(hunks) = change.format_hunks() else {
        return json!({ "path": path, "note": "a binary file" });
    };
    let lines: Vec<_> = hunks.lines().collect();
    if !budget.try_reserve(hunks.len() + lines.len() * LINE_MARKUP_BYTES) {
        return build_omitted_diff();
    }
    let [added, removed] =
        ['+', '-'].map(|sign| lines.iter().filter(|line| line.starts_with(sign)).count());
    json!({ "path": path, "added": added, "removed": removed, "lines": lines })
}
