//! Reads a JUnit report. A report passes only if it has a passed test and no failed one.

use roxmltree::{Document, Node};

use super::finding::{create_failure, find_error_line};
use super::test_case::{self, ID_SEPARATOR, TestCase, TestOutcome, TestScope};
use crate::events::CheckResult;
use crate::text;

const SCRIPT_EXTENSIONS: [&str; 8] = [".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"];

/// `None` if `report` is not XML. `output` supplies the cause of a failure for which the report has
/// none.
pub fn parse_report(report: &str, output: &str) -> Option<Vec<TestCase>> {
    // Some runners copy colour codes into the report, which XML forbids.
    let xml = report.replace(
        |character| character < ' ' && !matches!(character, '\t' | '\n' | '\r'),
        "",
    );
    let document = Document::parse(&xml).ok()?;
    let nodes = document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"));
    // pytest writes an empty element for a test that was interrupted.
    let nodes = nodes.filter(|node| node.has_attribute("name") || !node.has_attribute("time"));
    Some(nodes.map(|node| parse_case(node, output)).collect())
}

fn parse_case(node: Node, output: &str) -> TestCase {
    let name = node.attribute("name").unwrap_or("a test");
    let class = node.attribute("classname").unwrap_or_default();
    let outcome_node =
        find_child(node, &["failure", "error"]).or_else(|| find_child(node, &["skipped"]));
    let message = outcome_node
        .and_then(|outcome_node| outcome_node.attribute("message"))
        .unwrap_or_default();
    // Node.js, Jest and Vitest report a file that failed to load as a test with the file's name.
    let is_failed_file = outcome_node.is_some()
        && SCRIPT_EXTENSIONS
            .iter()
            .any(|extension| name.ends_with(extension))
        && (class == name || message == "test failed");
    let scope = match node.attribute("scope") {
        Some("suite") => TestScope::Suite,
        Some("source") => TestScope::Source,
        _ if is_failed_file || matches!(message, "collection failure" | "collection skipped") => {
            TestScope::Suite
        }
        // pytest names a doctest after its module.
        _ if is_doctest(class, name) => TestScope::Source,
        _ => TestScope::Test,
    };
    let outcome = match (outcome_node, node.attribute("status")) {
        (Some(outcome_node), _) if outcome_node.has_tag_name("skipped") => TestOutcome::Skipped,
        (Some(outcome_node), _) => {
            let is_uninformative =
                is_failed_file && message == "test failed" && !output.trim().is_empty();
            let trace = if is_uninformative {
                output
            } else {
                outcome_node.text().unwrap_or_default()
            };
            let has_message = !is_uninformative && !matches!(message, "" | "collection failure");
            let message = if has_message {
                message
            } else {
                find_error_line(trace)
            };
            TestOutcome::Failed {
                message: message.to_owned(),
                trace: trace.to_owned(),
            }
        }
        // GoogleTest and CTest report a skip in this attribute.
        (None, Some("notrun" | "disabled")) => TestOutcome::Skipped,
        (None, Some("unreached")) => TestOutcome::Unreached,
        (None, _) => TestOutcome::Passed,
    };
    TestCase {
        id: build_id(node, class, name),
        name: name.to_owned(),
        scope,
        outcome,
    }
}

fn is_doctest(class: &str, name: &str) -> bool {
    let module = class.rsplit('.').next().unwrap_or_default();
    !module.is_empty()
        && !name.contains([' ', '['])
        && name.split('.').rev().skip(1).any(|part| part == module)
}

fn build_id(node: Node, class: &str, name: &str) -> String {
    let suites = node
        .ancestors()
        .filter(|ancestor| ancestor.has_tag_name("testsuite"));
    let mut parts: Vec<_> = suites.filter_map(|suite| suite.attribute("name")).collect();
    parts.reverse();
    // Node.js gives a top-level test the class "test", and any other the name of its suite.
    if !matches!(class, "" | "test") && parts.last() != Some(&class) {
        parts.push(class);
    }
    // pytest's parameter ids can differ between runs, so the cases of one function share an id and
    // are counted.
    parts.push(
        name.split_once('[')
            .filter(|_| name.ends_with(']'))
            .map_or(name, |(function, _)| function),
    );
    parts.join(ID_SEPARATOR)
}

fn find_child<'a, 'xml>(case: Node<'a, 'xml>, tags: &[&str]) -> Option<Node<'a, 'xml>> {
    case.children()
        .find(|child| tags.contains(&child.tag_name().name()))
}

/// The result that the report alone supports, before it is compared with the expected tests.
pub fn evaluate_report(cases: &[TestCase], exit_code: i32, output: &str) -> CheckResult {
    if let Some(finding) = test_case::describe_failures(cases.iter()) {
        return CheckResult::new_failed(finding);
    }
    match cases
        .iter()
        .filter(|case| case.outcome == TestOutcome::Passed)
        .count()
    {
        0 if !cases.is_empty() => CheckResult::new_failed("every test was skipped"),
        0 => create_failure("no test ran", output),
        _ if exit_code != 0 => {
            create_failure(&format!("the test runner exited with {exit_code}"), output)
        }
        passed_count => CheckResult::new_passed(describe_pass(passed_count, cases)),
    }
}

pub fn describe_pass(passed_count: usize, cases: &[TestCase]) -> String {
    match cases
        .iter()
        .filter(|case| case.outcome == TestOutcome::Skipped)
        .count()
    {
        0 => text::format_count(passed_count, "test"),
        skipped_count => format!(
            "{}, {skipped_count} skipped",
            text::format_count(passed_count, "test")
        ),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::events::CheckStatus;

    fn get_status(xml: &str) -> CheckStatus {
        super::parse_report(xml, "").map_or(CheckStatus::Failed, |cases| {
            super::evaluate_report(&cases, 0, "").status
        })
    }

    #[test]
    fn control_characters_and_status_attribute_are_parsed() {
        for (case, status) in [
            (
                "<testcase><system-out>\x1b[32mok\x1b[0m</system-out></testcase>",
                CheckStatus::Passed,
            ),
            (
                "<testcase status='notrun' result='suppressed'/>",
                CheckStatus::Failed,
            ),
        ] {
            let xml = format!("\u{feff}<?xml version='1.0'?>\r\n<testsuite>{case}</testsuite>");
            assert_eq!(get_status(&xml), status, "{case}");
        }
    }

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn only_report_with_passing_case_and_no_failure_passes(
            cases in prop::collection::vec("<testcase( name='[a回]{0,3}')?>(<failure( message='.{0,3}')?>.{0,9}</failure>|<skipped/>|<error/>|.{0,2})</testcase>", 0..4),
        ) {
            let xml = format!("<testsuite>{}</testsuite>", cases.concat());
            if get_status(&xml) == CheckStatus::Passed {
                prop_assert!(!xml.contains("<failure") && !xml.contains("<error") && cases.iter().any(|case| !case.contains("<skipped")));
            }
        }
    }
}
