//! `[setup]`, with real installers and packages that the test makes itself.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::{TempDir, tempdir};
use twintrack::checks::GradingContext;
use twintrack::files::{Directory, File, Files};
use twintrack::sandbox::{Sandbox, Tier};
use twintrack::scenario::Scenario;
use twintrack::setup;
use twintrack::setup::Host;
use twintrack::workspace::Workspace;

use crate::sandbox::{create_options, list_confining_tiers, start_sandbox};

const RUBRIC: &str = "[[check]]\nid = '1'\ntitle = 'Passes'\nkind = 'command'\nrun = 'true'";
/// A build backend with no dependencies. Its editable wheel is a `.pth` file, as most backends'
/// are.
const BACKEND: &str = r#"
import os, zipfile
def wheel(directory, name, content):
    with zipfile.ZipFile(f"{directory}/greet-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(name, content)
        wheel.writestr("greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n")
        wheel.writestr("greet-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greet-1.0.dist-info/RECORD", "")
    return "greet-1.0-py3-none-any.whl"
def build_wheel(directory, *_, **__): return wheel(directory, "greet.py", "print('from the wheel')")
def build_editable(directory, *_, **__): return wheel(directory, "greet.pth", os.path.abspath("src"))
"#;

fn create_files(entries: &[(&str, &str)]) -> Files {
    entries
        .iter()
        .map(|(path, text)| (path.to_string(), File::new(text)))
        .collect()
}

fn create_scenario(setup: &str, starter: &[(&str, &str)]) -> color_eyre::Result<Scenario> {
    let manifest = format!("title = 'Task'\n[setup]\n{setup}");
    let mut files = create_files(&[
        ("scenario.toml", &manifest),
        ("spec.md", "Do it."),
        ("rubric.toml", RUBRIC),
    ]);
    files.extend(
        create_files(starter)
            .into_iter()
            .map(|(path, file)| (format!("starter/{path}"), file)),
    );
    Scenario::from_files("task", "task", files)
}

struct SetupFixture {
    host: Host,
    sandbox: Sandbox,
    lines: Arc<Mutex<Vec<String>>>,
    directory: TempDir,
}

impl SetupFixture {
    async fn new(tier: Tier) -> Self {
        let directory = tempdir().unwrap();
        let cache = directory.path().join("my cache");
        let mut options = create_options(tier, &[("XDG_CACHE_HOME", cache.to_str().unwrap())]);
        options.env.retain(|name, _| !name.starts_with("PIP_"));
        let lines = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&lines);
        let on_progress = Some(Arc::new(move |line| log.lock().unwrap().push(line)) as _);
        let host = Host {
            env: options.env.clone(),
            has_consent: true,
            on_progress,
            ..Host::default()
        };
        Self {
            host,
            sandbox: start_sandbox(options).await,
            lines,
            directory,
        }
    }

    fn set_variable(&mut self, name: &str, value: impl Into<String>) {
        self.host.env.insert(name.to_owned(), value.into());
    }

    /// What a shell line prints in a workspace that holds the starter with these edits.
    async fn run_command(&self, scenario: &Scenario, edits: &[(&str, &str)], line: &str) -> String {
        let grading_context =
            GradingContext::prepare_scenario(&self.host, scenario.clone(), &self.sandbox)
                .await
                .unwrap();
        let workspace = Workspace::new(&self.sandbox, &grading_context.tools_policy).unwrap();
        workspace
            .restore_files(
                &scenario
                    .starter
                    .clone()
                    .into_iter()
                    .chain(create_files(edits))
                    .collect(),
            )
            .await
            .unwrap();
        workspace
            .environment
            .run_shell(line, Duration::from_secs(120))
            .await
            .unwrap()
            .text
            .trim()
            .to_owned()
    }

    async fn get_error_message(&self, scenario: &Scenario) -> String {
        format!(
            "{:#}",
            GradingContext::prepare_scenario(&self.host, scenario.clone(), &self.sandbox)
                .await
                .err()
                .unwrap()
        )
    }

    fn count_installs(&self) -> usize {
        self.lines
            .lock()
            .unwrap()
            .iter()
            .filter(|line| line.starts_with("Setting up"))
            .count()
    }
}

#[tokio::test]
async fn setup_runs_once_and_is_read_only_afterwards() {
    for tier in list_confining_tiers() {
        let fixture = SetupFixture::new(tier).await;
        let setup = "run = 'cat seed >>grown'\nenv = { GROWN = '$DEPS/grown' }";
        let scenario = create_scenario(setup, &[("seed", "one")]).unwrap();
        assert!(!setup::is_ready(&scenario, &fixture.host.env));
        let line = r#"{ echo more >>"$GROWN"; } 2>/dev/null; cat "$GROWN""#;
        assert_eq!(
            tokio::join!(
                fixture.run_command(&scenario, &[], line),
                fixture.run_command(&scenario, &[], line)
            ),
            ("one".into(), "one".into())
        );
        assert_eq!(
            (
                fixture.count_installs(),
                setup::is_ready(&scenario, &fixture.host.env)
            ),
            (1, true)
        );
        assert_eq!(
            fixture
                .run_command(
                    &create_scenario(setup, &[("seed", "two")]).unwrap(),
                    &[],
                    line
                )
                .await,
            "two"
        );
    }
}

#[tokio::test]
async fn failed_install_is_repeated_from_empty_directory() {
    let mut fixture = SetupFixture::new(list_confining_tiers()[0]).await;
    let scenario = create_scenario(
        r#"run = 'echo try >>"$DEPS/tries"; echo no index; test -n "$PIP_INDEX_URL"'"#,
        &[],
    )
    .unwrap();
    assert!(
        fixture
            .get_error_message(&scenario)
            .await
            .contains("ended with exit 1:\nno index")
    );
    assert!(!setup::is_ready(&scenario, &fixture.host.env));
    fixture.set_variable("PIP_INDEX_URL", "unused");
    assert_eq!(
        fixture
            .run_command(&scenario, &[], r#"cat "$DEPS/tries""#)
            .await,
        "try"
    );
}

#[tokio::test]
async fn setup_of_unbundled_scenario_requires_consent() {
    let mut fixture = SetupFixture::new(list_confining_tiers()[0]).await;
    let scenario = create_scenario("run = 'echo hello'", &[]).unwrap();
    fixture.host.has_consent = false;
    assert!(
        fixture
            .get_error_message(&scenario)
            .await
            .ends_with("  echo hello\nTo allow it, pass --allow-setup.")
    );
    fixture.host.confirm_setup = Some(Arc::new(|_| false));
    assert!(
        fixture
            .get_error_message(&scenario)
            .await
            .contains("declined")
    );
    assert_eq!(fixture.count_installs(), 0);
    fixture.host.confirm_setup = Some(Arc::new(|request| request.contains("echo hello")));
    fixture.run_command(&scenario, &[], "true").await;
    fixture.host.confirm_setup = None;
    assert_eq!(
        fixture.run_command(&scenario, &[], "echo cached").await,
        "cached"
    );
    assert!(Scenario::load_scenario("slugify").unwrap().is_bundled());
    assert!(
        !Scenario::from_files("slugify", "slugify", scenario.files)
            .unwrap()
            .is_bundled()
    );
}

#[tokio::test]
async fn index_settings_reach_only_installer_and_keys_reach_nothing() {
    let mut fixture = SetupFixture::new(list_confining_tiers()[0]).await;
    let npmrc = fixture.directory.path().join("npmrc");
    fs::write(&npmrc, "registry=from-file").unwrap();
    fixture.set_variable("NPM_CONFIG_USERCONFIG", npmrc.to_str().unwrap());
    fixture.set_variable("PIP_INDEX_URL", "from-variable");
    fixture.set_variable("OPENAI_API_KEY", "a-test-key");
    let print_settings = "echo $(cat ~/.npmrc 2>/dev/null) $PIP_INDEX_URL $OPENAI_API_KEY";
    let scenario = create_scenario(&format!("run = '{print_settings} >seen'"), &[]).unwrap();
    assert_eq!(
        fixture
            .run_command(
                &scenario,
                &[],
                &format!(r#"cat "$DEPS/seen"; {print_settings}"#)
            )
            .await,
        "registry=from-file from-variable"
    );
}

#[tokio::test]
async fn pinned_packages_go_into_virtual_environment() {
    for unpinned in ["greet", "greet>=1", "greet==1.*", "--pre", "greet==1; true"] {
        assert!(
            format!(
                "{:#}",
                create_scenario(&format!("pip = ['{unpinned}']"), &[]).unwrap_err()
            )
            .contains("not pinned")
        );
    }
    let mut fixture = SetupFixture::new(*list_confining_tiers().last().unwrap()).await;
    let index = fixture.directory.path().join("index");
    fs::create_dir_all(index.join("greet")).unwrap();
    let build = format!(
        "{BACKEND}\nopen('greet/index.html', 'w').write('<a href=%s>wheel</a>' % build_wheel('greet'))"
    );
    assert!(
        Command::new("python3")
            .args(["-c", &build])
            .current_dir(&index)
            .status()
            .unwrap()
            .success()
    );
    fixture.set_variable("PIP_INDEX_URL", format!("file://{}", index.display()));
    let scenario = create_scenario("pip = ['greet==1.0']", &[]).unwrap();
    assert_eq!(
        fixture
            .run_command(&scenario, &[], "python3 -m greet")
            .await,
        "from the wheel"
    );
}

#[tokio::test]
async fn installed_project_is_workspace_and_never_cached_copy() {
    let project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']";
    let starter = [
        ("pyproject.toml", project),
        ("backend.py", BACKEND),
        ("src/greet.py", "print('starter')"),
    ];
    let install =
        |flags| format!("run = 'python3 -m venv .venv && pip install --no-index {flags} .'");
    let fixture = SetupFixture::new(list_confining_tiers()[0]).await;
    let (editable, copied) = (
        create_scenario(&install("-e"), &starter).unwrap(),
        create_scenario(&install(""), &starter).unwrap(),
    );
    let edits = [("src/greet.py", "print('edited')")];
    let (stdout, error_message) = tokio::join!(
        fixture.run_command(&editable, &edits, "cd / && python -m greet"),
        fixture.get_error_message(&copied)
    );
    assert_eq!(stdout, "edited");
    assert!(
        error_message.contains("use `pip install -e`"),
        "{error_message}"
    );
}

#[tokio::test]
async fn node_modules_serve_imports_programs_and_projects_own_packages() {
    let starter = [
        ("package.json", r#"{"workspaces": ["own"]}"#),
        (
            "own/package.json",
            r#"{"name": "@us/own", "version": "1.0.0"}"#,
        ),
        ("own/index.js", "module.exports = 'starter'"),
        (
            "dep/package.json",
            r#"{"name": "dep", "version": "1.0.0", "main": "index.mjs", "bin": {"dep": "cli.js"}}"#,
        ),
        ("dep/index.mjs", "export default 'imported'"),
        ("dep/cli.js", "#!/usr/bin/env node\nconsole.log('program')"),
        (
            "main.mjs",
            "import dep from 'dep'; import own from '@us/own'; console.log(dep, own)",
        ),
    ];
    let scenario = create_scenario(
        "run = 'npm pack ./dep && npm install --offline --no-audit dep-1.0.0.tgz'",
        &starter,
    )
    .unwrap();
    for tier in list_confining_tiers() {
        let edits = [("own/index.js", "module.exports = 'edited'")];
        assert_eq!(
            SetupFixture::new(tier)
                .await
                .run_command(&scenario, &edits, "node main.mjs && dep")
                .await,
            "imported edited\nprogram"
        );
    }
}

#[tokio::test]
async fn fetched_crates_build_offline() {
    let library = [
        ("Cargo.toml", "[package]\nname = 'dep'\nversion = '1.0.0'"),
        ("src/lib.rs", "pub const N: u8 = 42;"),
    ];
    for tier in list_confining_tiers() {
        let mut fixture = SetupFixture::new(tier).await;
        let origin = fixture.directory.path().join("origin");
        Directory::create_all(&origin)
            .unwrap()
            .sync_files(&create_files(&library))
            .unwrap();
        let commit =
            "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first";
        assert!(
            Command::new("sh")
                .args(["-c", commit])
                .current_dir(&origin)
                .status()
                .unwrap()
                .success()
        );
        // A directory in an index setting is readable by the installer only.
        fixture.set_variable("PIP_FIND_LINKS", origin.to_str().unwrap());
        let manifest = format!(
            "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndep.git = 'file://{}'",
            origin.display()
        );
        let starter = [
            ("Cargo.toml", &*manifest),
            ("src/main.rs", "fn main() { print!(\"{}\", dep::N) }"),
        ];
        let app = Directory::create_all(&fixture.directory.path().join("app")).unwrap();
        for (path, text) in starter {
            app.write_file(path, &File::new(text)).unwrap();
        }
        let mut cargo = Command::new("cargo");
        cargo
            .args(["generate-lockfile", "-q"])
            .env("CARGO_HOME", fixture.directory.path().join("cargo"));
        assert!(
            cargo
                .current_dir(app.get_path())
                .status()
                .unwrap()
                .success()
        );
        let lock = app.read_file("Cargo.lock").unwrap();
        let starter = [
            starter[0],
            starter[1],
            ("Cargo.lock", lock.as_text().unwrap()),
        ];
        assert_eq!(
            fixture
                .run_command(
                    &create_scenario("run = 'cargo fetch'", &starter).unwrap(),
                    &[],
                    "cargo run -q"
                )
                .await,
            "42"
        );
    }
}
