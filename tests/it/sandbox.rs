//! Each guarantee of docs/sandbox.md, in both Linux tiers, against files and servers that the test
//! sets up.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use landlock::{AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr};
use tempfile::tempdir;
use twintrack::sandbox::{
    CommandSpec, Network, ProcessExit, Sandbox, SandboxEnvironment, SandboxOptions, SandboxPolicy,
    Tier,
};

mod broker;
mod host;
mod isolation;
mod processes;

const TIMEOUT: Duration = Duration::from_secs(120);
const WEB_SERVER: &str = "exec python3 -m http.server --bind 127.0.0.1 $PORT";

fn get_init_binary() -> PathBuf {
    std::env::var_os("TEST_INIT_BINARY")
        .unwrap_or(env!("CARGO_BIN_EXE_twintrack").into())
        .into()
}

/// Asks the kernel, not the sandbox, so that a broken tier fails its tests and is not skipped.
pub fn list_confining_tiers() -> Vec<Tier> {
    let namespaces = Command::new("unshare")
        .args(["-Urmn", "true"])
        .output()
        .is_ok_and(|output| output.status.success());
    let landlock = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessNet::BindTcp);
    let support = [
        (Tier::Namespaces, namespaces),
        (Tier::Landlock, landlock.is_ok()),
    ];
    let mut tiers = Vec::new();
    for (tier, is_supported) in support {
        if is_supported {
            tiers.push(tier);
        } else {
            eprintln!("skipped: this kernel lacks {tier}");
        }
    }
    tiers
}

fn list_all_tiers() -> Vec<Tier> {
    [list_confining_tiers(), vec![Tier::Off]].concat()
}

pub fn create_options(tier: Tier, settings: &[(&str, &str)]) -> SandboxOptions {
    let mut options = SandboxOptions {
        is_disabled: tier == Tier::Off,
        hidden_paths: Vec::new(),
        env: std::env::vars().collect(),
    };
    options
        .env
        .insert("TWINTRACK_SANDBOX".into(), tier.to_string());
    options.env.extend(
        settings
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string())),
    );
    options
}

pub async fn start_sandbox(options: SandboxOptions) -> Sandbox {
    let sandbox = Sandbox::start_with_init_binary(options, &get_init_binary())
        .await
        .unwrap();
    eprintln!("in tier {}", sandbox.get_tier());
    sandbox
}

async fn create_environment(tier: Tier, network: Network) -> SandboxEnvironment {
    start_sandbox(create_options(tier, &[]))
        .await
        .create_environment(&SandboxPolicy {
            network,
            ..SandboxPolicy::default()
        })
        .unwrap()
}

async fn assert_succeeds(environment: &SandboxEnvironment, line: &str) -> String {
    let output = environment.run_shell(line, TIMEOUT).await.unwrap();
    assert_eq!(output.exit, ProcessExit::Code(0), "{line}\n{}", output.text);
    output.text
}

/// Asserts exit code 1 or 2, so that a missing program (127) does not count.
async fn assert_fails(environment: &SandboxEnvironment, line: &str) -> String {
    let output = environment.run_shell(line, TIMEOUT).await.unwrap();
    assert!(
        matches!(output.exit, ProcessExit::Code(1 | 2)),
        "{line}\n{output:?}"
    );
    output.text
}

fn write_file(directory: &Path, path: &str, content: &str) -> String {
    let path = directory.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.display().to_string()
}

async fn wait_until(description: &str, mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, wait)
        .await
        .expect(description);
}

/// A command that runs the sandbox tests in `binary` whose paths start with `filter`.
fn create_test_command(binary: &Path, filter: &str) -> Command {
    let mut command = Command::new(binary);
    command.arg(format!("sandbox::{filter}"));
    command
}

#[tokio::test]
async fn real_toolchains_work() {
    let unittest =
        "import unittest\nclass T(unittest.TestCase):\n def test(self): self.assertEqual(1, 1)";
    let browser = "DBUS_SYSTEM_BUS_ADDRESS=disabled: chromium --headless --no-sandbox --disable-background-networking \
        --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --dump-dom http://127.0.0.1:$PORT/";
    for tier in list_confining_tiers() {
        let sandbox = start_sandbox(create_options(tier, &[])).await;
        for (program, line, expected) in [
            ("python3", "python3 -m unittest", "Ran 1 test"),
            (
                "cargo",
                "cargo new -q --lib --vcs none tiny && cd tiny && cargo test",
                "1 passed",
            ),
            (
                "node",
                "node -e 'console.log(require(\"child_process\").execSync(\"echo 42\") + \"\")'",
                "42",
            ),
            (
                "git",
                "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -m first",
                "2 files",
            ),
            ("chromium", browser, "<body>42"),
        ] {
            let network = if program == "chromium" {
                Network::Loopback
            } else {
                Network::None
            };
            let policy = SandboxPolicy {
                network,
                ..SandboxPolicy::default()
            };
            if !sandbox.has_program(program, &policy) {
                eprintln!("skipped: {program} is not installed for this user");
                continue;
            }
            let environment = sandbox.create_environment(&policy).unwrap();
            write_file(environment.get_workspace_path(), "test_it.py", unittest);
            write_file(
                environment.get_workspace_path(),
                "index.html",
                "<body><script>document.body.prepend(6 * 7)</script>",
            );
            let _server = environment
                .spawn_process(CommandSpec::from_shell_line(WEB_SERVER))
                .await
                .unwrap();
            if network == Network::Loopback {
                wait_until("the server listens", async || {
                    environment
                        .connect_to_port(environment.get_port())
                        .await
                        .is_ok()
                })
                .await;
            }
            let text = assert_succeeds(&environment, line).await;
            assert!(text.contains(expected), "{text}");
            assert_eq!(environment.take_tier_limitation(), None, "{program}");
        }
    }
}

#[tokio::test]
async fn sandbox_start_failure_names_remedy() {
    let get_start_error = async |options, init_binary: &str| {
        Sandbox::start_with_init_binary(options, Path::new(init_binary))
            .await
            .err()
            .unwrap()
            .to_string()
    };
    assert!(
        get_start_error(SandboxOptions::default(), "/bin/true")
            .await
            .contains("pass --no-sandbox")
    );
    for (name, value) in [
        ("TWINTRACK_SANDBOX", "off"),
        ("TWINTRACK_SANDBOX_DISK_MIB", "lots"),
    ] {
        assert!(
            get_start_error(
                create_options(Tier::Landlock, &[(name, value)]),
                "/bin/true"
            )
            .await
            .starts_with(name)
        );
    }
}

#[tokio::test]
async fn without_user_namespaces_tier_falls_back_to_landlock() {
    if std::env::var_os("TEST_NO_NAMESPACES").is_some() {
        return assert_eq!(
            start_sandbox(SandboxOptions::default()).await.get_tier(),
            Tier::Landlock
        );
    }
    if list_confining_tiers().len() == 2 {
        // A user that is unmapped in its namespace cannot create another namespace.
        let mut command = Command::new("unshare");
        command
            .arg("-U")
            .arg(std::env::current_exe().unwrap())
            .arg("sandbox::without_user_namespaces");
        let output = command.env("TEST_NO_NAMESPACES", "1").output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
            "{output:?}"
        );
    }
}

#[test]
fn container_that_masks_proc_still_confines() {
    if list_confining_tiers().contains(&Tier::Namespaces) {
        let masked = "mount --bind /dev/null /proc/version && exec \"$0\" sandbox::isolation::api_keys_and sandbox::processes::no_process";
        let mut command = Command::new("unshare");
        let output = command
            .args(["-Urm", "sh", "-c", masked])
            .arg(std::env::current_exe().unwrap())
            .output()
            .unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("ok. 2 passed"),
            "{output:?}"
        );
    }
}

#[test]
fn sandbox_tests_pass_for_unprivileged_user() {
    if !nix::unistd::geteuid().is_root() {
        return eprintln!("skipped: the other tests already run as an ordinary user");
    }
    let directory = tempdir().unwrap();
    let (tests, binary) = (
        directory.path().join("tests"),
        directory.path().join("twintrack"),
    );
    // Copied by another process: a file that one of our threads holds open for writing cannot be
    // run.
    for (from, to) in [
        (std::env::current_exe().unwrap(), &tests),
        (get_init_binary(), &binary),
    ] {
        assert!(
            Command::new("install")
                .arg(from)
                .arg(to)
                .status()
                .unwrap()
                .success()
        );
    }
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = create_test_command(&tests, "");
    command
        .env_clear()
        .env("TEST_INIT_BINARY", binary)
        .env("PATH", "/usr/bin:/bin")
        .current_dir("/");
    let output = command.uid(65534).gid(65534).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains("resource_limits_stop_commands ... ok"),
        "{report}"
    );
}
