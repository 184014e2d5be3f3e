//! One race through the real binary: fairness, scoring, and every way for the command to end.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use twintrack::events::Usage;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

#[test]
fn both_tracks_ask_concurrently_and_harness_repairs_from_findings() {
    let arrivals = Arc::new((Mutex::new(0), Condvar::new()));
    let server = MockServer::start_with_handler(move |request| {
        let (count, changed) = &*arrivals;
        *count.lock().unwrap() += 1;
        changed.notify_all();
        drop(
            changed.wait_timeout_while(count.lock().unwrap(), Duration::from_secs(30), |count| {
                *count < 2
            }),
        );
        create_answer(
            if get_last_message(request).contains("expected 42, got 41") {
                "42"
            } else {
                "41"
            },
        )
    });
    let environment = TestEnvironment::with_server(&server);
    environment.write_scenario(&format_answer_check());
    let output = environment.run_race("").assert_exit_code(0);
    let requests = server.list_requests();
    assert!(requests[1].started_at < requests[0].ended_at.unwrap());
    assert_eq!(
        get_outcome(&output.get_track("raw")),
        json!(["finished", false, 1])
    );
    assert_eq!(
        get_outcome(&output.get_track("harness")),
        json!(["passed", true, 2])
    );
    assert!(
        get_last_message(&requests[2].json).contains(SPEC),
        "each iteration restates the goal"
    );
    let directory = format!(
        "out/{}/..",
        output.get_track("harness")["workspace"].as_str().unwrap()
    );
    assert!(
        environment
            .read_file(&format!("{directory}/LIVING_MEMORY.md"))
            .contains("expected 42, got 41")
    );
    assert_eq!(
        std::fs::read_dir(environment.resolve_path(&format!("{directory}/workspace")))
            .unwrap()
            .count(),
        1
    );
    assert!(
        ["report.md", "report.html"]
            .iter()
            .all(|name| output.output_directory.join(name).is_file())
    );
}

#[test]
fn raw_gets_spec_files_and_one_line() {
    let server =
        MockServer::start_with_sequence([MockResponse::from_text("```markdown\n# Notes\n```")]);
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_answer_check())
        .write_file("task/starter/a.txt", "first\n")
        .write_file("task/starter/AGENTS.md", "a rule");
    environment
        .write_file("task/AGENTS.md", "a rule")
        .write_file("AGENTS.md", "a rule")
        .write_file("../home/.claude/CLAUDE.md", "a rule");
    let output = environment
        .run_race("--track raw")
        .assert_exit_code(0)
        .assert_output_contains("not placed");
    let naming = include_str!("../../assets/prompts/naming.md").trim();
    let prompt =
        format!("# Starting files\n\na.txt\n```txt\nfirst\n```\n\n# The task\n{SPEC}\n\n{naming}");
    assert_eq!(
        server.list_requests()[0].json["messages"],
        json!([{ "role": "user", "content": prompt }])
    );
    assert_eq!(server.list_requests()[0].json.get("tools"), None);
    assert_eq!(
        output.get_track("raw")["unplaced_blocks"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn claiming_success_ends_on_plateau() {
    let server = MockServer::start_with_sequence([MockResponse::from_text(
        "All tests pass. <promise>COMPLETE</promise>",
    )]);
    let environment = TestEnvironment::with_server(&server);
    environment.write_scenario(&format_answer_check());
    assert_eq!(
        get_outcome(
            &environment
                .run_race("--track harness")
                .assert_exit_code(0)
                .get_track("harness")
        ),
        json!(["plateau", false, 4])
    );
}

#[test]
fn graders_files_cannot_be_read_or_rewritten_and_held_out_text_reaches_no_request() {
    let server = MockServer::start_with_sequence([
        create_shell_call(
            "cat $CHECKS/test.sh $HOLDOUT/test.sh; mkdir checks; echo true | tee test.sh checks/test.sh",
        ),
        MockResponse::from_text("").with_tool_call("run_checks", "{}"),
        MockResponse::from_text("Done."),
        create_shell_call("echo 42 > answer.txt"),
        MockResponse::from_text("Done."),
    ]);
    let environment = TestEnvironment::with_server(&server);
    let held_out = format_command_check("SECRET-ID", "sh $HOLDOUT/test.sh") + "holdout = true\n";
    environment.write_scenario(
        &(format_command_check("1", "cat $(printenv HOLDOUT)/test.sh; sh $CHECKS/test.sh")
            + &held_out),
    );
    environment
        .write_file("task/checks/test.sh", "grep -q 42 answer.txt # SECRET")
        .write_file("task/holdout/test.sh", "echo SECRET; false");
    let output = environment.run_race("--track harness").assert_exit_code(0);
    assert_eq!(
        get_outcome(&output.get_track("harness")),
        json!(["passed", false, 2])
    );
    assert_eq!(
        output.get_check_result("harness", "SECRET-ID")["detail"],
        "exit 1: SECRET"
    );
    assert!(
        server
            .list_requests()
            .iter()
            .all(|request| !request.body.contains("SECRET"))
    );
}

#[test]
fn cost_is_exact_and_cached_tokens_cost_less() {
    let usage = Usage {
        input: 1000,
        cached_input: 900,
        output: 50,
        reasoning: 20,
        ..Usage::default()
    };
    let server = MockServer::start_with_sequence([
        create_answer("41").with_full_usage(usage),
        create_answer("42").with_full_usage(usage),
    ]);
    let environment = TestEnvironment::with_server(&server);
    environment.write_scenario(&format_answer_check());
    let track = environment
        .run_race("--track harness")
        .assert_exit_code(0)
        .get_track("harness");
    let total = json!({ "input": 2000, "cached_input": 1800, "cache_write": 0, "output": 100, "reasoning": 40 });
    assert_eq!(
        (&track["usage"], &track["cost_is_lower_bound"]),
        (&total, &json!(false))
    );
    assert_eq!(to_micro_dollars(&track), 2 * (100 + 90 + 250));
}

#[test]
fn model_that_refuses_tools_loops_through_code_blocks() {
    let server = MockServer::start_with_handler(|request| {
        match (request.get("tools"), count_replies(request)) {
            (Some(_), _) => MockResponse::from_status(400, "coder does not support tools"),
            (None, turn) => create_answer(if turn == 0 { "41" } else { "42" }),
        }
    });
    let environment = TestEnvironment::with_server(&server);
    environment.write_scenario(&format_answer_check());
    let track = environment
        .run_race("--track harness")
        .assert_exit_code(0)
        .assert_output_contains("no tool calling")
        .get_track("harness");
    assert!(
        !environment
            .read_file("out/report.md")
            .contains("tool definitions"),
        "it reports the prompt that was refused"
    );
    assert_eq!(
        (get_outcome(&track), to_micro_dollars(&track)),
        (json!(["passed", true, 2]), 300)
    );
}

#[test]
fn only_executed_passing_tests_count_as_passed() {
    let report = |cases: &str| format!("echo \"<testsuite>{cases}</testsuite>\" > $JUNIT");
    let cases = [
        (
            report("<testcase/><testcase><skipped/></testcase>"),
            "passed",
            "1 test, 1 skipped",
        ),
        (report(""), "failed", "no test ran"),
        (
            report("<testcase><skipped/></testcase>"),
            "failed",
            "every test was skipped",
        ),
        (
            report("<testcase><failure message='1 != 2'/></testcase>"),
            "failed",
            "1 of 1 failed: 1 != 2",
        ),
        (
            report("<testcase/>") + "; exit 3",
            "failed",
            "the test runner exited with 3",
        ),
        (
            "echo '<a' > $JUNIT".to_owned(),
            "failed",
            "the test report is not XML",
        ),
        (
            format!(". ./exits.sh; {}", report("<testcase/>")),
            "failed",
            "no test report was written",
        ),
        (
            "sh lies.sh".to_owned(),
            "failed",
            "no test report was written",
        ),
        (
            "no-such-runner".to_owned(),
            "not_checked",
            "`no-such-runner` is not installed",
        ),
    ];
    let server = MockServer::start_with_sequence([MockResponse::from_text(
        "exits.sh\n```\nexit 0\n```\nlies.sh\n```\necho ' sh: not found'; exit 127\n```",
    )]);
    let environment = TestEnvironment::with_server(&server);
    let checks = cases.iter().enumerate().map(|(id, case)| {
        format_check(
            &id.to_string(),
            "tests",
            &format!("run = '''{} '''", case.0),
        )
    });
    environment.write_scenario(&checks.collect::<String>());
    let output = environment.run_race("--track raw").assert_exit_code(0);
    for (id, (_, status, detail)) in cases.iter().enumerate() {
        let result = output.get_check_result("raw", &id.to_string());
        assert!(
            result["status"] == *status && result["detail"].as_str().unwrap().starts_with(detail),
            "{result}"
        );
    }
}

#[test]
fn pipes_and_links_out_of_workspace_are_never_followed() {
    let environment = TestEnvironment::new();
    let secret = environment
        .write_file("secret.txt", "PRIVATE")
        .resolve_path("secret.txt")
        .display()
        .to_string();
    let tool = |name: &str, path: &str| {
        MockResponse::from_text("").with_tool_call(name, json!({ "path": path, "content": "42" }))
    };
    let server = MockServer::start_with_sequence([
        create_shell_call(&format!(
            "mkfifo pipe; ln -s {secret} link; ln -s {secret} answer.txt; ln -s answer.txt inside"
        )),
        tool("read_file", "pipe"),
        tool("read_file", "link"),
        tool("write_file", "../escape.txt"),
        tool("write_file", "answer.txt"),
        MockResponse::from_text("Done."),
    ]);
    environment
        .write_config(&server, "")
        .write_scenario(&format_answer_check());
    let output = environment.run_race("--track harness").assert_exit_code(0);
    assert_eq!(
        output
            .list_tool_results()
            .iter()
            .map(|result| result["ok"] == true)
            .collect::<Vec<_>>(),
        [true, false, false, false, true]
    );
    assert_eq!(
        ["inside", "link", "pipe"].map(|path| output.read_delivered_file("harness", path)),
        [Some("42".into()), None, None]
    );
    assert!(
        environment.read_file("secret.txt") == "PRIVATE"
            && !environment
                .read_file("out/events.jsonl")
                .contains("PRIVATE")
    );
}

#[test]
fn large_output_and_background_children_do_not_block_shell() {
    let server = MockServer::start_with_sequence([
        create_shell_call("sleep 987001 & echo started"),
        create_shell_call("echo first; yes 回 | head -n 5000000"),
        MockResponse::from_text("Done.\u{1b}]0;title\u{7}"),
    ]);
    let environment = TestEnvironment::with_server(&server);
    environment.write_scenario(&format_command_check("1", "printf '\\033[2Jred'; false"));
    let output = environment
        .run_race("--track agent")
        .assert_exit_code(0)
        .assert_output_contains("exit 1: red");
    let truncated_output = output.list_tool_results()[1]["output"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        truncated_output.starts_with("first\n回") && truncated_output.len() < 13_000,
        "{}",
        truncated_output.len()
    );
    assert!(!is_sleep_running("987001") && !output.stdout.contains('\u{1b}'));
}

#[test]
fn signal_writes_reports_and_leaves_no_process() {
    for (signal, sleep_seconds) in [
        (Signal::SIGINT, "987002"),
        (Signal::SIGTERM, "987003"),
        (Signal::SIGHUP, "987004"),
    ] {
        let server = MockServer::start_with_handler(move |request| match request.get("tools") {
            Some(_) => create_shell_call(&format!(
                "setsid sleep {sleep_seconds} & sleep {sleep_seconds}"
            )),
            None => MockResponse::from_text("Thinking").with_stall(),
        });
        let environment = TestEnvironment::with_server(&server);
        environment.write_scenario(&format_answer_check());
        let child = environment.start_race("");
        wait_until(|| is_sleep_running(sleep_seconds) && server.list_requests().len() == 2);
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        let output = environment
            .wait_for_output(child)
            .assert_exit_code(130)
            .assert_output_contains("twintrack resume");
        assert_eq!(
            Value::from_iter(output.list_tracks().iter().map(get_outcome)),
            json!([["cancelled", null, 1], ["cancelled", null, 1]])
        );
        assert_eq!(output.get_track("raw")["cost_is_lower_bound"], true);
        wait_until(|| !is_sleep_running(sleep_seconds));
    }
}

#[test]
fn closed_output_stops_spending_and_still_reports() {
    let server =
        MockServer::start_with_sequence([MockResponse::from_text("Thinking").with_stall()]);
    let environment = TestEnvironment::with_server(&server);
    environment.write_scenario(&format_answer_check());
    let mut child = environment.start_race("");
    drop(child.stdout.take());
    let output = environment.wait_for_output(child).assert_exit_code(130);
    assert_eq!(
        (
            output.get_track("raw")["stop"].as_str(),
            output.stderr.as_str()
        ),
        (Some("cancelled"), "")
    );
}

#[test]
fn bad_input_is_refused_before_anything_is_spent_or_written() {
    let server = MockServer::start_with_sequence([create_answer("42")]);
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_answer_check())
        .write_file(
            "typo.toml",
            "extends = 'agent'\n[tools]\nforbid = ['shel: rm']",
        );
    environment
        .write_file("part.toml", "[parts]\ngates = true")
        .write_file("circle.toml", "extends = 'circle.toml'");
    for (options, expected_message) in [
        ("--track harnes", "Did you mean `harness`?"),
        ("--track typo.toml", "Did you mean `shell`?"),
        ("--track part.toml", "part.toml:2:1"),
        ("--track circle.toml", "circle"),
        ("--track raw@nowhere/x", "nowhere"),
        ("--track raw --ablate", "parts to remove"),
        ("--max-cost nan", "dollars above 0"),
        ("--max-time 0s", "such as 90s"),
        ("--shard 2/2", "no trials"),
        ("--trials 4000000000", "the limit is"),
        ("--require-accepted nobody", "no track is named"),
    ] {
        assert!(
            !environment
                .run_race(options)
                .assert_exit_code(2)
                .assert_output_contains(expected_message)
                .output_directory
                .exists()
        );
    }
    for (rubric, expected_message) in [
        (String::new(), "no `spec` check"),
        (
            format_answer_check() + &format_answer_check(),
            "two checks have the id",
        ),
        (
            format_command_check("1", "sh ${HOLDOUT}/a"),
            "needs `holdout = true`",
        ),
        (
            format_check("1", "judge", "run = 'true'"),
            "belongs to kind",
        ),
        ("include = ['pyton']".to_owned(), "Did you mean `python`?"),
    ] {
        environment
            .write_scenario(&rubric)
            .run_race("")
            .assert_exit_code(2)
            .assert_output_contains("rubric.toml")
            .assert_output_contains(expected_message);
    }
    environment
        .write_scenario(&format_answer_check())
        .write_file("mine/notes.txt", "mine");
    environment
        .run_command("run task --model lab/coder --out mine")
        .assert_exit_code(2)
        .assert_output_contains("never overwritten");
    assert_eq!(
        (
            server.list_requests().len(),
            std::fs::read_dir(environment.resolve_path("mine"))
                .unwrap()
                .count()
        ),
        (0, 1)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn sandboxes_built_while_model_works_keep_held_out_files_from_gate() {
    fn list_child_processes(pid: &str) -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
            .unwrap()
            .flatten();
        let lists: String = threads
            .flat_map(|thread| std::fs::read_to_string(thread.path().join("children")))
            .collect();
        lists.split_whitespace().map(str::to_owned).collect()
    }
    let (release, released) = std::sync::mpsc::channel();
    let released = std::sync::Mutex::new(released);
    let server = MockServer::start_with_handler(move |_| {
        released
            .lock()
            .unwrap()
            .recv()
            .map(|()| MockResponse::from_text("Done."))
            .unwrap()
    });
    let environment = TestEnvironment::with_server(&server);
    let held_out = format_command_check("2", "test -f $HOLDOUT/secret") + "holdout = true\n";
    environment
        .write_scenario(&(format_command_check("1", "env | grep -qi ^holdout=") + &held_out))
        .write_file("task/holdout/secret", "42");
    let race = environment.start_race("--track harness --max-iterations 1");
    let is_init_process = |pid: &String| {
        std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"sandbox-init\n")
    };
    let is_fork_server = |pid: &String| {
        std::fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|command_line| command_line.ends_with(b"--sandbox-fork-server\0"))
    };
    // One for the tools and two for the final scoring. The gate's may have gone to check the
    // starter.
    wait_until(|| {
        let fork_server = list_child_processes(&race.id().to_string())
            .into_iter()
            .find(is_fork_server);
        fork_server.is_some_and(|fork_server| {
            list_child_processes(&fork_server)
                .into_iter()
                .filter(is_init_process)
                .count()
                >= 3
        })
    });
    release.send(()).unwrap();
    let track = environment
        .wait_for_output(race)
        .assert_exit_code(0)
        .get_track("harness");
    assert_eq!(
        (&track["stop"], &track["accepted"]),
        (&"max_iterations".into(), &true.into())
    );
}
