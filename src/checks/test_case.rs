//! One test's outcome, independent of the runner, and the finding for those that failed.

use crate::text;

const MAX_FAILURES_SHOWN: usize = 4;
const MAX_FAILURE_BYTES: usize = 700;
pub const ID_SEPARATOR: &str = " > ";

#[derive(Clone, Debug)]
pub struct TestCase {
    /// The names of its suites, its class and itself, joined by [`ID_SEPARATOR`].
    pub id: String,
    pub name: String,
    pub scope: TestScope,
    pub outcome: TestOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestScope {
    /// A test in a test file.
    Test,
    /// A test inside the solution's source, such as a Rust unit test or a doctest.
    Source,
    /// Not a test: a file, package or class that failed or was skipped as a whole.
    Suite,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TestOutcome {
    Passed,
    Skipped,
    /// Collected, and never started.
    Unreached,
    Failed {
        message: String,
        trace: String,
    },
}

impl TestCase {
    /// `name` without pytest's parameter id.
    pub fn get_function_name(&self) -> &str {
        self.name.split('[').next().unwrap_or_default()
    }
}

/// `None` if none of `cases` failed.
pub fn describe_failures<'a>(cases: impl Iterator<Item = &'a TestCase> + Clone) -> Option<String> {
    let failures: Vec<_> = (cases.clone())
        .filter_map(|case| match &case.outcome {
            TestOutcome::Failed { message, trace } => Some((&case.name, message, trace)),
            _ => None,
        })
        .collect();
    let (_, first_message, _) = failures.first()?;
    let mut lines = vec![format!(
        "{} of {} failed: {}",
        failures.len(),
        cases.count(),
        text::to_single_line(first_message, 200)
    )];
    for (name, message, trace) in failures.iter().take(MAX_FAILURES_SHOWN) {
        let mut excerpt =
            text::keep_head_and_tail(&text::to_printable(trace.trim()), MAX_FAILURE_BYTES);
        if !excerpt.contains(message.lines().next().unwrap_or_default()) {
            excerpt = format!(
                "{}\n{excerpt}",
                text::keep_head_and_tail(message, MAX_FAILURE_BYTES / 2)
            );
        }
        lines.push(format!("\n{}:\n{excerpt}", text::to_single_line(name, 120)));
    }
    if failures.len() > MAX_FAILURES_SHOWN {
        lines.push(format!(
            "\nand {} more",
            failures.len() - MAX_FAILURES_SHOWN
        ));
    }
    Some(lines.join("\n"))
}
