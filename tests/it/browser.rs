//! Kind `browser`, in a real Chromium: each gate and step against a page that passes it and one
//! that fails it.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use std::os::unix::fs::PermissionsExt;

use twintrack::checks::GradingContext;
use twintrack::checks::{Grader, Submission};
use twintrack::events::{CheckResult, CheckStatus, NotCheckedReason};
use twintrack::files::{File, Files};
use twintrack::sandbox::{Sandbox, SandboxOptions, Tier, find_program};
use twintrack::scenario::Scenario;
use twintrack::setup::Host;

use crate::sandbox::{create_options, list_confining_tiers, start_sandbox};

const MANIFEST: &str =
    "title = 'Page'\n[app]\nrun = 'exec python3 -m http.server $PORT --bind 127.0.0.1'";
const HEAD: &str =
    "<!doctype html><meta charset=utf-8><meta name=viewport content='width=device-width'>";

fn create_scenario(check_toml: &str) -> color_eyre::Result<Scenario> {
    let rubric = format!("[[check]]\nid = '1'\ntitle = 'Page'\nkind = 'browser'\n{check_toml}");
    let files = [
        ("scenario.toml", MANIFEST),
        ("spec.md", "A page."),
        ("rubric.toml", &rubric),
    ];
    Scenario::from_files(
        "page",
        "page",
        files
            .map(|(path, text)| (path.to_owned(), File::new(text)))
            .into(),
    )
}

async fn grade_with_options(options: SandboxOptions, check_toml: &str, html: &str) -> CheckResult {
    let sandbox: Sandbox = start_sandbox(options).await;
    let grading_context = GradingContext::prepare_scenario(
        &Host::default(),
        create_scenario(check_toml).unwrap(),
        &sandbox,
    )
    .await
    .unwrap();
    let submission = Submission {
        files: Files::from([("index.html".to_owned(), File::new(html))]),
        trajectory: None,
    };
    Grader::new_for_gates(&grading_context)
        .grade_checks(
            &[&grading_context.scenario.rubric[0]],
            &submission,
            None,
            &|_| (),
        )
        .await
        .remove(0)
}

async fn grade_page(check_toml: &str, body: &str) -> CheckResult {
    grade_with_options(
        create_options(list_confining_tiers()[0], &[]),
        check_toml,
        &format!("{HEAD}{body}"),
    )
    .await
}

#[track_caller]
fn assert_failed(result: &CheckResult, findings: &[&str]) {
    assert_eq!(
        result.status,
        CheckStatus::Failed,
        "{}\n{}",
        result.detail,
        result.output
    );
    for finding in findings {
        assert!(
            result.detail.contains(finding),
            "{finding}: {}",
            result.detail
        );
    }
}

async fn assert_audit_distinguishes(gate: &str, passing: &str, failing: &str, findings: &[&str]) {
    let check_toml = format!("gates = ['{gate}']");
    let (passing, failing) = tokio::join!(
        grade_page(&check_toml, passing),
        grade_page(&check_toml, failing)
    );
    assert_eq!(
        passing.status,
        CheckStatus::Passed,
        "{}\n{}",
        passing.detail,
        passing.output
    );
    assert_failed(&failing, findings);
}

#[tokio::test]
async fn console_audit_detects_errors() {
    let failing =
        "<script>console.error('no', 7); Promise.reject(new Error('late'));\nnull.x</script>";
    let findings = [
        "console.error: no 7",
        "uncaught Error: late",
        "uncaught TypeError",
        "(/:2)",
    ];
    assert_audit_distinguishes(
        "console",
        "<script>console.warn('fine'); alert('hi')</script>",
        failing,
        &findings,
    )
    .await;
}

#[tokio::test]
async fn requests_audit_detects_failed_requests() {
    let failing = "<img src=gone.png><script src=http://cdn.invalid/a.js></script>";
    let findings = [
        "GET /gone.png answered 404",
        "cdn.invalid/a.js failed: there is no internet",
    ];
    assert_audit_distinguishes(
        "requests",
        "<script>fetch('/index.html')</script>",
        failing,
        &findings,
    )
    .await;
}

#[tokio::test]
async fn overflow_audit_detects_horizontal_scroll() {
    let wide = "<p id=wide style='width:379px'>Wide</p>";
    let passing = format!("<div style='overflow-x:auto'>{wide}</div>");
    assert_audit_distinguishes(
        "overflow",
        &passing,
        wide,
        &["12px wider than a 375px screen; look at <p#wide>"],
    )
    .await;
    let no_viewport = grade_with_options(
        create_options(list_confining_tiers()[0], &[]),
        "gates = ['overflow']",
        "<p>Hello",
    )
    .await;
    assert_failed(&no_viewport, &["a phone would shrink the page"]);
}

#[tokio::test]
async fn names_audit_detects_missing_names() {
    let passing = "<button aria-label=Close><svg></svg></button><label>Age <input></label><img src=a.png alt=''>";
    let failing =
        "<button id=close><svg></svg></button><input id=age><img src=a.png width=40 height=40>";
    assert_audit_distinguishes(
        "names",
        passing,
        failing,
        &[
            "button <button id=\"close\">",
            "textbox <input id=\"age\">",
            "add alt",
        ],
    )
    .await;
}

#[tokio::test]
async fn hidden_audit_detects_hidden_content() {
    let passing = "<i aria-hidden=true>★</i><p>Free returns<p aria-hidden=true>Free returns<p aria-hidden=true hidden>Not shown";
    let failing = "<ul id=facts aria-hidden=true><li>Weighs 2 kg</ul>";
    assert_audit_distinguishes(
        "hidden",
        passing,
        failing,
        &["<ul#facts> \"Weighs 2 kg\" is visible"],
    )
    .await;
}

#[tokio::test]
async fn touch_audit_detects_small_targets() {
    let button =
        |size| format!("<button id=go style='width:{size}px;height:{size}px;padding:0'></button>");
    let passing = button(24)
        + "<p>Read <a href=/>this</a> first.<p><label style='padding:9px'><input type=radio>A</label>";
    assert_audit_distinguishes("touch", &passing, &button(23), &["<button#go> is 23×23px"]).await;
}

#[tokio::test]
async fn shift_audit_detects_layout_shift() {
    let page = |reserved| {
        format!(
            "<div id=ad style='height:{reserved}px'></div><main style='height:600px;background:teal'>Text</main><script>
             requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(() => ad.style.height = '400px', 200)))</script>"
        )
    };
    assert_audit_distinguishes("shift", &page(400), &page(0), &["<main> \"Text\" jumps"]).await;
}

const GREETER_STEPS: &str = "steps = [
    { fill = '#who', with = 'Ada' }, { click = '#go' }, { expect = 'dialog', text = '^Hello Ada$' },
    { press = 'Escape' }, { expect = 'dialog', count = 0 }, { open = '/?again' }, { reload = true },
    { expect = '#who', text = 'you' }]";
const GREETER: &str =
    "<input id=who value=you><button id=go style='margin-top:2000px'>Go</button><dialog id=box></dialog>
    <script>go.onclick = (event) => event.isTrusted && setTimeout(() => {
        box.textContent = 'Hello ' + who.value; box.showModal() }, 300)</script>";

#[tokio::test]
async fn steps_use_real_mouse_and_keyboard_in_every_tier() {
    for tier in list_confining_tiers().into_iter().chain([Tier::Off]) {
        let result = grade_with_options(create_options(tier, &[]), GREETER_STEPS, GREETER).await;
        assert_eq!(
            result.detail, "8 steps at 1280px",
            "{tier}: {}",
            result.output
        );
        let image = result.screenshot.unwrap().0.get_bytes().unwrap().clone();
        assert!(image.starts_with(b"\xff\xd8\xff"));
    }
}

#[tokio::test]
async fn fill_sends_key_events_and_supports_every_field_type() {
    let page = "<input id=word value=old><button id=save disabled>Save</button><input id=cleared value=old>
        <input id=day type=date><input id=level type=range><div id=note contenteditable>old <b>text</b></div>
        <select id=size><option value=s>Small<option value=l>Large</select><textarea id=lines></textarea>
        <p style='position:relative'><input id=city><label for=city style='position:absolute;inset:0'>City</label>
        <p id=log></p><script>
        word.onkeyup = () => save.disabled = false;
        word.onkeydown = (event) => log.append(event.code + ' ');
        day.onchange = level.oninput = size.onchange = (event) => log.append(event.target.value + ' ');
        save.onclick = () => log.append(JSON.stringify([word.value, cleared.value, note.innerText, lines.value, city.value]))
        </script>";
    let steps = r#"steps = [
        { fill = '#word', with = 'A1.é😀' }, { fill = '#cleared', with = '' }, { fill = '#day', with = '2027-01-31' },
        { fill = '#level', with = '7' }, { fill = '#size', with = 'Large' }, { fill = '#note', with = 'new' },
        { fill = '#lines', with = "a\nb" }, { fill = '#city', with = 'Oslo' }, { click = '#save' },
        { expect = '#log', text = '^KeyA Digit1 Period 2027-01-31 7 l \["A1.é😀","","new","a\\nb","Oslo"\]$' }]"#;
    let read_only = grade_page(
        "steps = [{ fill = 'input', with = 'a' }]",
        "<input readonly>",
    );
    let (result, read_only) = tokio::join!(grade_page(steps, page), read_only);
    assert_eq!(result.status, CheckStatus::Passed, "{}", result.detail);
    assert_failed(&read_only, &["it is read-only"]);
}

#[tokio::test]
async fn click_hovers_to_reveal_target_and_prompt_gets_its_default() {
    let page = "<style>li ul { display: none } li:hover > ul { display: block }
        #remove { opacity: 0 } @media (hover: hover) { #row:hover #remove { opacity: 1 } }</style>
        <p id=row>Row <button id=remove>Remove</button></p>
        <ul style='margin-top:2000px'><li>File<ul><li>Export<ul><li><button id=pdf>PDF</button></ul></ul></ul>
        <p id=log></p><script>
        document.getElementById('remove').onclick = () => log.append('removed ');
        pdf.onclick = () => log.append(prompt('Name?', 'report'))</script>";
    let steps = "steps = [{ click = '#remove' }, { click = '#pdf' }, { expect = '#log', text = '^removed report$' }]";
    let result = grade_page(steps, page).await;
    assert_eq!(result.status, CheckStatus::Passed, "{}", result.detail);
}

#[tokio::test]
async fn content_clipped_by_hidden_overflow_fails_gate_and_steps() {
    let board = "<div style='width:1200px;text-align:right'><button id=last>Last</button></div>";
    let clip_page = "<style>html, body { overflow-x: hidden }</style>";
    let clipped = format!("{clip_page}{board}");
    let wrapped = format!("<div style='overflow:hidden'><h1>Board</h1>{board}</div>");
    let scrollable = format!(
        "{clip_page}<h1>Board</h1><div style='overflow-x:auto'>{board}</div>
         <nav style='position:fixed;top:0;left:100%'><a href=/>Drawer</a></nav>
         <div style='overflow:hidden;white-space:nowrap'><span style='margin-left:900px'>Next slide</span></div>
         <div style='overflow:hidden;height:0'><p id=escaped style='position:fixed;bottom:0'>Toast</p></div>"
    );
    let steps = "gates = ['overflow']\nsteps = [{ expect = '#last' }, { click = '#last' }, { expect = '#escaped' }]";
    let (scrollable, gate, wrapper_gate, expect) = tokio::join!(
        grade_page(steps, &scrollable),
        grade_page("gates = ['overflow']", &clipped),
        grade_page("gates = ['overflow']", &wrapped),
        grade_page("width = 375\nsteps = [{ expect = '#last' }]", &clipped),
    );
    assert_eq!(
        scrollable.status,
        CheckStatus::Passed,
        "{}",
        scrollable.detail
    );
    assert_failed(&gate, &["cuts content off", "<button#last>"]);
    assert_failed(&wrapper_gate, &["cuts content off"]);
    assert_failed(&expect, &["a user cannot scroll to it"]);
}

#[tokio::test]
async fn invalid_page_fails_with_reason() {
    let covered = format!("{GREETER}<div id=veil style='position:fixed;inset:0'></div>");
    let unresponsive = GREETER.replace("go.onclick", "og.onclick");
    let (covered, unresponsive, missing, hung) = tokio::join!(
        grade_page(GREETER_STEPS, &covered),
        grade_page(GREETER_STEPS, &unresponsive),
        grade_page("page = '/other'\ngates = ['console']", ""),
        grade_page(
            "timeout = '3s'\ngates = ['console']",
            "<script>for (;;);</script>"
        ),
    );
    assert_failed(
        &covered,
        &[
            "the click would land on <div#veil>",
            "step 1, fill `#who` with \"Ada\"",
        ],
    );
    assert_failed(
        &unresponsive,
        &[
            "step 3",
            "in the page but not visible",
            "after: click `#go`",
            "og is not defined",
        ],
    );
    assert_failed(&missing, &["cannot open /other: it answered 404"]);
    assert_failed(&hung, &["timed out after 3s"]);
    assert!(unresponsive.screenshot.is_some());
}

#[tokio::test]
async fn page_with_unbounded_allocation_fails() {
    let low_memory_options = create_options(
        list_confining_tiers()[0],
        &[("TWINTRACK_SANDBOX_MEMORY_MIB", "768")],
    );
    let allocating_page =
        "<script>for (const kept = []; ; ) kept.push(new Array(1e6).fill(0.5))</script>";
    assert_failed(
        &grade_with_options(low_memory_options, "gates = ['console']", allocating_page).await,
        &["memory"],
    );
}

#[tokio::test]
async fn crashed_browser_or_invalid_selector_is_not_checked() {
    let programs = tempfile::tempdir().unwrap();
    let crashing_browser = programs.path().join("chromium-headless-shell");
    std::fs::write(&crashing_browser, "#!/bin/sh\nexit 139").unwrap();
    std::fs::set_permissions(&crashing_browser, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!(
        "{}:{}",
        programs.path().display(),
        std::env::var("PATH").unwrap()
    );
    let crashed = grade_with_options(
        create_options(list_confining_tiers()[0], &[("PATH", &path)]),
        "gates = ['console']",
        "",
    )
    .await;
    assert_eq!(
        (crashed.not_checked_reason, crashed.get_headline()),
        (
            Some(NotCheckedReason::CannotRun),
            "chromium-headless-shell did not start"
        )
    );
    let misspelt = grade_page("steps = [{ click = '##go' }]", GREETER).await;
    assert_eq!(
        misspelt.not_checked_reason,
        Some(NotCheckedReason::CannotRun)
    );
    assert!(
        misspelt.detail.contains("'##go' is not a valid selector"),
        "{}",
        misspelt.detail
    );
}

#[tokio::test]
async fn missing_browser_is_named_before_race() {
    let mut options = create_options(list_confining_tiers()[0], &[]);
    let names = [
        "chromium",
        "chromium-browser",
        "chromium-headless-shell",
        "google-chrome",
        "microsoft-edge",
    ];
    options.hidden_paths = names
        .iter()
        .filter_map(|name| find_program(name, &options.env))
        .collect();
    let sandbox = start_sandbox(options).await;
    let error = GradingContext::prepare_scenario(
        &Host::default(),
        create_scenario("gates = ['console']").unwrap(),
        &sandbox,
    )
    .await
    .err()
    .unwrap();
    assert!(
        error
            .to_string()
            .starts_with("page needs Chrome or Chromium"),
        "{error}"
    );
}

#[test]
fn invalid_browser_check_is_rejected() {
    for (check_toml, expected_message) in [
        ("", "needs `steps` or `gates`"),
        ("gates = ['consol']", "console"),
        ("steps = [{ click = 'a', expect = 'b' }]", "exactly one of"),
        (
            "steps = [{ click = 'a', text = 'b' }]",
            "belong to `expect`",
        ),
        ("steps = [{ fill = 'a' }]", "go together"),
        (
            "page = 'index.html'\ngates = ['console']",
            "start it with /",
        ),
        ("width = 0\ngates = ['console']", "from 200 to 4000"),
    ] {
        let error = format!("{:#}", create_scenario(check_toml).unwrap_err());
        assert!(error.contains(expected_message), "{error}");
    }
}
