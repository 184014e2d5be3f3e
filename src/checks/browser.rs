//! Kind `browser`: runs the steps and the audits in Chromium, in the check's sandbox environment.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Semaphore;

use super::finding::create_result_from_findings;
use crate::browser::{BROWSER_NAME, BrowserPage, BrowserTab, VisitError, find_browser, get_string};
use crate::clock::run_with_timeout;
use crate::events::{CheckResult, Image, NotCheckedReason};
use crate::sandbox::{ProcessExit, Sandbox, SandboxEnvironment};
use crate::scenario::{BrowserCheck, PageAudit};
use crate::text;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const SCREENSHOT_TIMEOUT: Duration = Duration::from_secs(10);
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const VIEWPORT_HEIGHT: u32 = 800;
const NETWORK_IDLE_TIME: Duration = Duration::from_millis(200);
/// Late banners and fonts are the usual causes of layout shift, so this audit waits longer.
const LAYOUT_SHIFT_IDLE_TIME: Duration = Duration::from_secs(1);
const ROLES_REQUIRING_NAME: &str = "button link textbox searchbox checkbox radio combobox listbox slider spinbutton switch tab menuitem image dialog";

static RUNNING_BROWSERS: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1)
});

pub(super) async fn run_check(
    check: &BrowserCheck,
    timeout: Duration,
    sandbox: &Sandbox,
    environment: &SandboxEnvironment,
) -> io::Result<CheckResult> {
    let Some(program) = find_browser(sandbox) else {
        return Ok(CheckResult::new_not_checked(
            NotCheckedReason::CannotRun,
            format!("{BROWSER_NAME} is not installed"),
        ));
    };
    let _permit = RUNNING_BROWSERS.acquire().await;
    let mut page = BrowserPage {
        tab: BrowserTab::launch_browser(program, environment).await?,
        origin: format!("http://127.0.0.1:{}", environment.get_port()),
    };
    let outcome = match run_with_timeout(
        START_TIMEOUT,
        page.tab
            .attach_target(check.get_viewport_width(), VIEWPORT_HEIGHT),
    )
    .await
    {
        Some(Ok(())) => visit_within_limits(check, timeout, &mut page).await,
        _ => Err(VisitError::Infrastructure(format!(
            "{program} did not start"
        ))),
    };
    let result = match outcome {
        Ok(findings) => {
            // Without the port, which differs between environments, the same fault gives the same
            // finding.
            let findings: Vec<_> = findings
                .iter()
                .map(|finding| text::to_single_line(&finding.replace(&page.origin, ""), 500))
                .collect();
            let screenshot = run_with_timeout(SCREENSHOT_TIMEOUT, page.take_screenshot()).await;
            CheckResult {
                screenshot: screenshot
                    .and_then(Result::ok)
                    .flatten()
                    .and_then(Image::from_base64),
                ..create_result_from_findings(&findings, format_summary(check))
            }
        }
        Err(VisitError::Unmet(finding) | VisitError::Page(finding)) => {
            CheckResult::new_failed(finding)
        }
        Err(VisitError::Infrastructure(finding)) => {
            CheckResult::new_not_checked(NotCheckedReason::CannotRun, finding)
                .with_output(environment.mask_host_paths(page.tab.process.get_stderr()))
        }
    };
    page.tab.process.kill_and_wait().await;
    Ok(result)
}

/// The browser has started, so the page is the cause of any limit that it exceeds now.
async fn visit_within_limits(
    check: &BrowserCheck,
    timeout: Duration,
    page: &mut BrowserPage,
) -> Result<Vec<String>, VisitError> {
    let Some(outcome) = run_with_timeout(timeout, visit_page(check, page)).await else {
        let limit = humantime::format_duration(timeout);
        return Err(VisitError::Page(format!(
            "timed out after {limit}: a script never yields, or the server never answers"
        )));
    };
    if let Err(VisitError::Infrastructure(_)) = outcome
        && let Some(Ok(ProcessExit::Limit(limit))) =
            run_with_timeout(EXIT_TIMEOUT, page.tab.process.wait_for_exit()).await
    {
        return Err(VisitError::Page(format!("the page {limit}")));
    }
    outcome
}

/// Returns the findings; none if the page passes.
async fn visit_page(
    check: &BrowserCheck,
    page: &mut BrowserPage,
) -> Result<Vec<String>, VisitError> {
    let path = check.page.as_ref().map_or("/", |path| &path.0);
    if let Some(finding) = extract_finding(page.open_path(path).await)? {
        return Ok(vec![format!("cannot open {path}: {finding}")]);
    }
    let mut findings = Vec::new();
    run_audits(&check.audits, page, &mut findings).await?;
    for (step, number) in check.steps.iter().zip(1_usize..) {
        if let Some(finding) = extract_finding(page.run_step(step).await)? {
            let mut lines = vec![format!("{finding} (step {number}, {step})")];
            let earlier = &check.steps[(number - 1).saturating_sub(3)..number - 1];
            lines.extend(earlier.iter().rev().map(|step| format!("after: {step}")));
            // With or without their audits, these are the likeliest causes.
            lines.extend(
                page.tab
                    .errors
                    .iter()
                    .chain(&page.tab.failed_requests)
                    .map(|error| format!("also: {error}")),
            );
            return Ok(lines);
        }
    }
    if !check.steps.is_empty() {
        // A page may move in response to a click.
        let audits: Vec<_> = check
            .audits
            .iter()
            .copied()
            .filter(|audit| *audit != PageAudit::Shift)
            .collect();
        run_audits(&audits, page, &mut findings).await?;
    }
    Ok(findings)
}

/// Separates an unmet expectation, which is a finding, from an error that ends the visit.
fn extract_finding(outcome: Result<(), VisitError>) -> Result<Option<String>, VisitError> {
    match outcome {
        Ok(()) => Ok(None),
        Err(VisitError::Unmet(finding)) => Ok(Some(finding)),
        Err(error) => Err(error),
    }
}

async fn run_audits(
    audits: &[PageAudit],
    page: &mut BrowserPage,
    findings: &mut Vec<String>,
) -> Result<(), VisitError> {
    if !audits.is_empty() {
        page.wait_for_network_idle(if audits.contains(&PageAudit::Shift) {
            LAYOUT_SHIFT_IDLE_TIME
        } else {
            NETWORK_IDLE_TIME
        })
        .await?;
    }
    for audit in audits {
        let audit_findings = match audit {
            PageAudit::Console => page.tab.errors.clone(),
            PageAudit::Requests => page.tab.failed_requests.clone(),
            PageAudit::Names => find_unnamed_elements(&mut page.tab).await?,
            PageAudit::Overflow | PageAudit::Hidden | PageAudit::Touch | PageAudit::Shift => {
                match page.wait_for_probe(&audit.to_string(), json!([]), Ok).await {
                    Ok(list) => {
                        serde_json::from_value(list).unwrap_or_else(|error| vec![error.to_string()])
                    }
                    Err(VisitError::Unmet(finding)) => vec![finding],
                    Err(error) => return Err(error),
                }
            }
        };
        for finding in audit_findings
            .iter()
            .map(|finding| format!("{audit}: {finding}"))
        {
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
    Ok(())
}

/// Asks the browser's own accessibility tree, which is what a screen reader gets.
async fn find_unnamed_elements(tab: &mut BrowserTab) -> Result<Vec<String>, VisitError> {
    let tree = tab
        .call_method("Accessibility.getFullAXTree", json!({}))
        .await?;
    let mut findings = Vec::new();
    for node in tree["nodes"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|node| node["ignored"] != true)
    {
        let role = get_string(&node["role"]["value"]);
        if !ROLES_REQUIRING_NAME.split(' ').any(|name| name == role)
            || !get_string(&node["name"]["value"]).trim().is_empty()
        {
            continue;
        }
        let element = json!({ "backendNodeId": node["backendDOMNodeId"] });
        let Some(response) = tab.try_call("DOM.getOuterHTML", element).await? else {
            continue;
        };
        let tag = get_string(&response["outerHTML"])
            .split_inclusive('>')
            .next()
            .unwrap_or_default();
        // Inline drawings are decoration unless their author says otherwise.
        if !tag.starts_with("<svg") || tag.contains("role=") {
            let remedy = if tag.starts_with("<img") {
                "add alt"
            } else {
                "give it text, a label or aria-label"
            };
            findings.push(format!(
                "the {role} {} has no accessible name; {remedy}",
                text::to_single_line(tag, 120)
            ));
        }
    }
    Ok(findings)
}

fn format_summary(check: &BrowserCheck) -> String {
    let steps = (!check.steps.is_empty()).then(|| text::format_count(check.steps.len(), "step"));
    let parts: Vec<_> = steps
        .into_iter()
        .chain(check.audits.iter().map(PageAudit::to_string))
        .collect();
    format!("{} at {}px", parts.join(", "), check.get_viewport_width())
}
