//! Builds a check's short result from a command's output, or from a list of findings.

use std::sync::LazyLock;

use regex::Regex;

use crate::events::CheckResult;
use crate::text;

const MAX_FINDING_BYTES: usize = 1500;
const MAX_FINDINGS_SHOWN: usize = 8;

/// Passes with `summary` if `findings` is empty. Otherwise the detail lists the first few.
pub(super) fn create_result_from_findings(findings: &[String], summary: String) -> CheckResult {
    if findings.is_empty() {
        return CheckResult::new_passed(summary);
    }
    let (shown, omitted) = findings.split_at(findings.len().min(MAX_FINDINGS_SHOWN));
    let mut detail = shown.join("\n");
    if !omitted.is_empty() {
        detail += &format!("\nand {} more", omitted.len());
    }
    CheckResult::new_failed(detail)
        .with_output(text::keep_head_and_tail(&findings.join("\n"), 64 << 10))
}

/// Returns a failure whose first line is `summary` and the error line of `output`.
pub(super) fn create_failure(summary: &str, output: &str) -> CheckResult {
    let output = text::to_printable(output.trim());
    let mut detail = match find_error_line(&output) {
        "" => summary.to_owned(),
        line => format!("{summary}: {}", text::to_single_line(line, 200)),
    };
    if output.lines().nth(1).is_some() {
        detail = format!(
            "{detail}\n{}",
            text::keep_head_and_tail(&output, MAX_FINDING_BYTES)
        );
    }
    CheckResult::new_failed(detail)
}

/// The line that states an error, or else the last.
pub(super) fn find_error_line(output: &str) -> &str {
    static ERROR_LINE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(E +)?([A-Za-z.]*(Error|Exception)(:| \[|$)|error(\[|:)|assert(ion)? )")
            .expect("a valid pattern")
    });
    let lines = || output.lines().filter(|line| !line.trim().is_empty());
    // unittest wraps the real error in one of its own.
    let error_line = lines().find(|line| {
        ERROR_LINE_PATTERN.is_match(line) && !line.contains("Failed to import test module")
    });
    error_line
        .or_else(|| lines().next_back())
        .unwrap_or_default()
}
