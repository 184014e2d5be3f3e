//! Recovery from a full disk, SIGKILL and a network failure, and reading another user's run.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::process::{Command, Stdio};

use serde_json::json;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

const RACE: &str = "twintrack run task --model lab/coder";

/// Runs a shell script that may mount file systems, which nothing else sees. `None` where that is
/// not allowed.
fn run_with_mounts(environment: &TestEnvironment, script: &str) -> Option<CommandOutput> {
    let unshare = |script: &str| {
        let mut command = Command::new("unshare");
        command.args([
            "-Urm",
            "sh",
            "-c",
            &format!("twintrack() {{ \"$0\" \"$@\"; }}; {script}"),
            BINARY,
        ]);
        command
            .env_clear()
            .envs(environment.env.clone())
            .current_dir(environment.resolve_path(""));
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .ok()
            .map(|child| environment.wait_for_output(child))
    };
    if unshare("mount -t tmpfs none .").is_none_or(|output| output.exit_code != Some(0)) {
        eprintln!("skipped: there are no user namespaces");
        return None;
    }
    unshare(script)
}

#[test]
fn full_disk_stops_run_and_resume_finishes_run() {
    let filler = "x".repeat(200_000);
    // First the log outgrows the disk, and then the copy of the workspace does.
    for (reply_text, starter) in [(filler.as_str(), ""), ("", filler.as_str())] {
        let server = MockServer::start_with_sequence([MockResponse::from_text(format!(
            "{reply_text}\n\nanswer.txt\n```\n42\n```\n"
        ))]);
        let environment = TestEnvironment::with_server(&server);
        environment
            .write_scenario(&format_answer_check())
            .write_file("task/starter/data.bin", format!("\0{starter}"));
        let script = format!(
            "mkdir disk; mount -t tmpfs -o size=128k none disk; {RACE} --track raw --out disk/out; echo \"exit $?\"
             mount -o remount,size=8m disk; twintrack resume disk/out && cp -r disk/out out"
        );
        let Some(output) = run_with_mounts(&environment, &script) else {
            return;
        };
        let output = output
            .assert_exit_code(0)
            .assert_output_contains("exit 1")
            .assert_output_contains("disk/out cannot be written")
            .assert_output_contains("No space left");
        assert!(!output.stdout.contains("by the user"), "{}", output.stdout);
        assert_eq!(output.get_track("raw")["accepted"], true);
        assert_eq!(
            output.read_delivered_file("raw", "data.bin"),
            Some(format!("\0{starter}"))
        );
    }
}

#[test]
fn disk_that_is_full_from_start_is_refused_and_its_directory_can_be_used_later() {
    let server = MockServer::start_with_sequence([create_answer("42")]);
    let environment = TestEnvironment::with_server(&server);
    let script = format!(
        "mkdir disk; mount -t tmpfs -o size=1m none disk; cat /dev/zero >disk/big
         {RACE} --track raw --out disk/out; echo \"exit $?\"; rm disk/big; {RACE} --track raw --out disk/out"
    );
    let Some(output) = run_with_mounts(environment.write_scenario(&format_answer_check()), &script)
    else {
        return;
    };
    output
        .assert_exit_code(0)
        .assert_output_contains("exit 2")
        .assert_output_contains("cannot write to disk/out: No space left");
    assert_eq!(server.list_requests().len(), 1);
}

#[test]
fn full_temporary_disk_is_not_scored_as_model_failure() {
    let fill = "head -c 8M /dev/zero >big";
    for (response, rubric, stop) in [
        (
            create_shell_call(&format!("{fill}; echo 42 >answer.txt; true")),
            format_answer_check(),
            "error",
        ),
        (
            create_answer(&"4".repeat(3 << 20)),
            format_answer_check(),
            "error",
        ),
        (
            create_answer("42"),
            format_command_check("1", &format!("test -e answer.txt && {fill}")),
            "finished",
        ),
    ] {
        let server = MockServer::start_with_sequence([response, MockResponse::from_text("Done.")]);
        let environment = TestEnvironment::with_server(&server);
        // The small /tmp must still contain the test's directories, and the binary if that was
        // built there.
        let script = format!(
            "mkdir small; mount -t tmpfs -o size=2m none small
             for kept in \"$HOME\" \"$PWD\" \"${{0%/*}}\"; do
                 mkdir -p \"small/${{kept#/tmp/}}\"; mount --bind \"$kept\" \"small/${{kept#/tmp/}}\"
             done
             mount --rbind small /tmp; cd \"$PWD\"; {RACE} --track agent --max-cost 50 --out out"
        );
        let Some(output) = run_with_mounts(environment.write_scenario(&rubric), &script) else {
            return;
        };
        assert_eq!(
            get_outcome(
                &output
                    .assert_output_contains("/tmp is full")
                    .get_track("agent")
            ),
            json!([stop, null, 1])
        );
    }
}

#[test]
fn network_that_stays_down_is_error_and_resume_finishes_run() {
    let server = MockServer::start_with_sequence([
        create_answer("41").with_disconnect(),
        create_answer("42"),
    ]);
    let environment = TestEnvironment::new();
    let output = environment
        .write_config(&server, "retries = 0")
        .write_scenario(&format_answer_check())
        .run_race("--track raw")
        .assert_exit_code(1);
    assert_eq!(
        get_outcome(
            &output
                .assert_output_contains("the stream was interrupted")
                .get_track("raw")
        ),
        json!(["error", null, 1])
    );
    let output = environment
        .run_command("resume out --no-sandbox")
        .assert_exit_code(0)
        .assert_output_contains("The sandbox was off");
    assert_eq!(
        get_outcome(&output.get_track("raw")),
        json!(["finished", true, 1])
    );
}

#[test]
fn sigkill_leaves_no_process_and_readable_log() {
    let server =
        MockServer::start_with_sequence([create_shell_call("setsid sleep 987011 & sleep 987011")]);
    let environment = TestEnvironment::with_server(&server);
    let mut child = environment
        .write_scenario(&format_answer_check())
        .start_race("--track agent");
    wait_until(|| is_sleep_running("987011"));
    child.kill().unwrap();
    environment.wait_for_output(child);
    wait_until(|| !is_sleep_running("987011"));
    let output = environment
        .run_command("report out")
        .assert_exit_code(0)
        .assert_output_contains("twintrack resume");
    assert_eq!(
        (
            get_outcome(&output.get_track("agent")),
            to_micro_dollars(&output.get_track("agent"))
        ),
        (json!(["cancelled", null, 1]), 150)
    );
}

#[test]
fn enclosing_project_is_not_ancestor_of_any_workspace() {
    let server = MockServer::start_with_sequence([create_answer("42")]);
    let mut environment = TestEnvironment::with_server(&server);
    environment.env.push((
        "TMPDIR".to_owned(),
        environment.resolve_path("").display().to_string(),
    ));
    environment
        .write_file("Cargo.toml", "[workspace]")
        .write_file("pyproject.toml", "[tool.pytest.ini_options]");
    let ancestor_check = "until [ \"$PWD\" = / ]; do cd ..; if [ -e Cargo.toml -o -e pyproject.toml ]; then exit 1; fi; done";
    assert_eq!(
        environment
            .write_scenario(&format_command_check("1", ancestor_check))
            .run_race("--track raw --no-sandbox")
            .get_track("raw")["accepted"],
        true
    );
}

#[test]
fn foreign_run_is_read_without_sandbox_model_or_scenario() {
    let server = MockServer::start_with_sequence([create_answer("42")]);
    let mut environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_answer_check())
        .run_command("run task --model lab/coder --track raw --out twintrack-runs/theirs")
        .assert_exit_code(0);
    // Nothing of a scenario's can start without a sandbox.
    environment
        .env
        .push(("TWINTRACK_SANDBOX".to_owned(), "none-such".to_owned()));
    environment
        .run_race("")
        .assert_exit_code(2)
        .assert_output_contains("TWINTRACK_SANDBOX");
    std::fs::remove_dir_all(environment.resolve_path("task")).unwrap();
    environment
        .run_command("list runs")
        .assert_exit_code(0)
        .assert_output_contains("A task");
    environment
        .run_command("replay twintrack-runs/theirs")
        .assert_exit_code(0)
        .assert_output_contains("raw was accepted");
    environment
        .run_command("report twintrack-runs/theirs")
        .assert_exit_code(0)
        .assert_output_contains("raw was accepted");
    assert_eq!(server.list_requests().len(), 1);
}

#[test]
fn symlink_in_run_and_foreign_report_directory_are_not_overwritten() {
    let server = MockServer::start_with_sequence([
        MockResponse::from_status(400, "no"),
        create_answer("42"),
    ]);
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_answer_check())
        .write_file("mine/report.md", "Mine")
        .run_race("--track raw")
        .assert_exit_code(1);
    let workspace = environment.resolve_path("out/tracks/1-raw/workspace");
    std::fs::remove_dir(&workspace).unwrap();
    std::os::unix::fs::symlink(environment.resolve_path("mine"), workspace).unwrap();
    environment
        .run_command("resume out")
        .assert_output_contains("leads outside the run");
    environment
        .run_command("report out --out mine")
        .assert_exit_code(2)
        .assert_output_contains("never overwritten");
    assert_eq!(
        (
            environment.read_file("mine/report.md").as_str(),
            environment.resolve_path("mine").read_dir().unwrap().count()
        ),
        ("Mine", 1)
    );
    for _ in 0..2 {
        environment
            .run_command("report out --out merged")
            .assert_exit_code(0);
    }
}
