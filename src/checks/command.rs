//! Kinds `command` and `tests`: a shell line, scored by its exit status or its test report.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::LazyLock;

use regex::Regex;

use super::finding::create_failure;
use super::test_case::TestCase;
use super::{go_events, junit};
use crate::events::{CheckKind, CheckResult, CheckStatus, NotCheckedReason};
use crate::files::{Directory, Files};
use crate::sandbox::{ProcessExit, ProcessOutput, SandboxEnvironment};
use crate::scenario::Check;
use crate::text;

const COMMAND_NOT_FOUND: i32 = 127;
const MAX_REPORT_BYTES: usize = 32 << 20;

/// How test runners and their libraries report a timeout of their own.
static RUNNER_TIMEOUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)timed out|Timeout(Error|Expired| >)|Exceeded timeout")
        .expect("a valid pattern")
});

/// One run of a check, before its tests are compared with the expected ones.
#[derive(Clone)]
pub struct Execution {
    pub result: CheckResult,
    pub cases: Vec<TestCase>,
    /// It reached a timeout, ours or the test runner's, so load may be the cause of its result.
    pub has_timed_out: bool,
    /// The protected files whose changes were reverted for this run.
    pub reverted_paths: Vec<String>,
}

impl From<CheckResult> for Execution {
    fn from(result: CheckResult) -> Self {
        Self {
            result,
            cases: Vec::new(),
            has_timed_out: false,
            reverted_paths: Vec::new(),
        }
    }
}

pub async fn run_check(check: &Check, environment: &SandboxEnvironment) -> io::Result<Execution> {
    // Random, so that the solution cannot write a report instead of the runner.
    let report_name = format!("junit-{:016x}.xml", RandomState::new().hash_one(()));
    let mut output = environment
        .run_shell(&build_shell_line(check, &report_name), check.get_timeout())
        .await?;
    output.text = output.text.replace(&report_name, "junit.xml");
    let mut missing_program = find_missing_program(check.get_shell_line(), &output);
    // The output is partly the solution's, so `command -v` confirms it.
    if let Some(program) = missing_program {
        let line = format!("command -v {program}");
        if environment
            .run_shell(&line, check.get_timeout())
            .await?
            .exit
            == ProcessExit::Code(0)
        {
            missing_program = None;
        }
    }
    let mut cases = Vec::new();
    let result = match (&output.exit, missing_program) {
        (_, Some(program)) => CheckResult::new_not_checked(
            NotCheckedReason::CannotRun,
            format!("`{program}` is not installed"),
        ),
        (ProcessExit::TimedOut, _) => create_failure(
            &format!(
                "timed out after {}",
                humantime::format_duration(check.get_timeout())
            ),
            &output.text,
        ),
        (ProcessExit::Limit(limit), _) => create_failure(limit, &output.text),
        (ProcessExit::Code(code), _) if check.get_kind() == CheckKind::Tests => {
            match read_report(
                &Directory::open_existing(environment.get_scratch_path())?,
                &report_name,
                environment,
                &mut output.text,
            ) {
                Ok(report_cases) => {
                    cases = report_cases;
                    junit::evaluate_report(&cases, *code, &output.text)
                }
                Err(finding) => create_failure(finding, &output.text),
            }
        }
        (ProcessExit::Code(0), _) => CheckResult::new_passed("exit 0"),
        (ProcessExit::Code(code), _) => create_failure(&format!("exit {code}"), &output.text),
    };
    if check.is_frozen()
        && (result.status == CheckStatus::Passed || check.is_regression())
        && let Some(paths) = find_modified_expectations(check, environment).await?
    {
        let detail = format!("the solution modified expected output while the tests ran: {paths}");
        return Ok(CheckResult::new_failed(detail)
            .with_output(output.text)
            .into());
    }
    let has_timed_out = output.exit == ProcessExit::TimedOut
        || output.exit != ProcessExit::Code(0) && RUNNER_TIMEOUT.is_match(&output.text);
    Ok(Execution {
        cases,
        has_timed_out,
        ..result.with_output(output.text).into()
    })
}

/// The frozen files of expected output that differ from the graders' copies after a run.
async fn find_modified_expectations(
    check: &Check,
    environment: &SandboxEnvironment,
) -> io::Result<Option<String>> {
    let line = if check.runs_program(&["--holdout"]) {
        "twintrack-freeze --verify --holdout"
    } else {
        "twintrack-freeze --verify"
    };
    let output = environment.run_shell(line, check.get_timeout()).await?;
    let paths = text::to_single_line(output.text.trim(), 400);
    Ok((output.exit == ProcessExit::Code(0) && !paths.is_empty()).then_some(paths))
}

/// The environment entry that tells the runners which variables to hide from the solution: those
/// that reveal the tests, unless one of `scenario_files` may read them.
pub fn build_hidden_variables_entry(scenario_files: &Files) -> (String, String) {
    let is_unused = |name: &&str| {
        scenario_files
            .iter()
            .filter(|(path, _)| {
                ["starter/", "checks/", "holdout/"]
                    .iter()
                    .any(|prefix| path.starts_with(prefix))
            })
            .filter_map(|(_, file)| file.as_text())
            .all(|text| !text.contains(name))
    };
    let names: Vec<_> = ["CHECKS", "HOLDOUT", "PYTEST_CURRENT_TEST"]
        .into_iter()
        .filter(is_unused)
        .collect();
    ("TWINTRACK_HIDDEN_VARIABLES".to_owned(), names.join(" "))
}

/// Go's report holds the tests' output, which is appended to `output`.
fn read_report(
    directory: &Directory,
    name: &str,
    environment: &SandboxEnvironment,
    output: &mut String,
) -> Result<Vec<TestCase>, &'static str> {
    let file = directory
        .read_file(name)
        .map_err(|_| "no test report was written")?;
    if file.bytes.len() > MAX_REPORT_BYTES {
        return Err("the test report is over the limit of 32 MiB");
    }
    // A test's name can hold the workspace's path, which differs between runs.
    let report = environment.mask_host_paths(String::from_utf8_lossy(&file.bytes).into_owned());
    if report.trim().is_empty() {
        return Err("no test report was written");
    }
    if report.starts_with('{') {
        let (cases, log) = go_events::parse_events(&report);
        *output += &text::keep_head_and_tail(&log, 256 << 10);
        return Ok(cases);
    }
    junit::parse_report(&report, output).ok_or("the test report is not XML")
}

fn build_shell_line(check: &Check, report_name: &str) -> String {
    let mut exports = format!("export JUNIT=\"$TMPDIR/{report_name}\"; ");
    if check.needs_server() {
        exports += "export URL=\"http://127.0.0.1:$PORT\"; ";
    }
    // Given tests in another directory, pytest would not look for the solution in this one. It
    // would also list their common ancestor, which Landlock refuses, and put this run's directory
    // names in the tests' names.
    let pytest_arguments = check
        .get_shell_line()
        .split_once("pytest ")
        .map_or("", |(_, rest)| rest);
    if pytest_arguments.contains("CHECKS") || pytest_arguments.contains("HOLDOUT") {
        exports += "export PYTEST_ADDOPTS=\"-o pythonpath=$PWD --confcutdir=$PWD --rootdir=$PWD -p no:cacheprovider\"; ";
    }
    if check.get_kind() == CheckKind::Tests || check.is_frozen() {
        exports +=
            r#"export NODE_OPTIONS="--require \"$RUNNERS/node_preload.cjs\" $NODE_OPTIONS"; "#;
    }
    exports + check.get_shell_line()
}

/// A program that the check itself names and the shell could not find. A script that the solution
/// lacks is a failure instead.
fn find_missing_program<'a>(line: &'a str, output: &ProcessOutput) -> Option<&'a str> {
    if output.exit != ProcessExit::Code(COMMAND_NOT_FOUND) {
        return None;
    }
    let mut programs = line
        .split([';', '&', '|', '\n', '('])
        .filter_map(|command| {
            command
                .split_whitespace()
                .find(|word| !word.contains('=') && !["exec", "twintrack-pytest"].contains(word))
        });
    programs.find(|program| {
        let messages =
            ["not found", "command not found"].map(|words| format!(" {program}: {words}"));
        !program.contains('/') && messages.iter().any(|message| output.text.contains(message))
    })
}
