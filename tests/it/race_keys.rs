//! The keys of a live race, in a pseudo-terminal.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use twintrack::events::{StopReason, log};

use crate::interactive::{RACE, answer_after_keyword, create_environment, load_saved_runs};
use crate::mock_server::{MockResponse, MockServer};
use crate::pty::{ENTER, ESC, Pty};
use crate::support::{
    count_replies, create_file_reply, create_shell_call, format_command_check, get_last_message,
    wait_until,
};

#[test]
fn keys_pause_step_hint_and_stop_tracks() {
    let is_released = Arc::new(AtomicBool::new(false));
    let handler_flag = Arc::clone(&is_released);
    let server = MockServer::start_with_handler(move |request| {
        wait_until(|| handler_flag.load(Ordering::SeqCst));
        if request["tools"].is_null() {
            MockResponse::from_text("Still going").with_stall()
        } else {
            answer_after_keyword(request)
        }
    });
    let environment = create_environment(&server);
    let mut pty = Pty::start_twintrack(&environment, RACE);
    pty.wait_until("both requests", |_| server.list_requests().len() == 2)
        .send_keys(" ")
        .wait_for_text("PAUSED");
    is_released.store(true, Ordering::SeqCst);
    pty.wait_for_text("▸ write")
        .wait_for_text("Still going")
        .wait_for_text("‖ paused");
    assert_eq!(
        server.list_requests().len(),
        2,
        "a model was called during the pause"
    );
    let has_pause_count = |count| {
        environment
            .read_file("out/events.jsonl")
            .matches("\"track\":1,\"event\":{\"paused\"")
            .count()
            == count
    };
    pty.wait_until("the first pause", |_| has_pause_count(1))
        .send_keys(".")
        .wait_until("the second pause", |_| has_pause_count(2))
        .wait_for_text("Done.");
    assert!(
        !environment
            .read_file("out/events.jsonl")
            .contains("gate_finished")
    );
    pty.send_keys("1x")
        .wait_for_text("cancelled")
        .send_keys("2hBring a towel\r")
        .wait_for_text("you: Bring a towel")
        .send_keys(" ")
        .wait_for_text("Verdict");
    pty.send_keys("q").assert_exit_code(0);
    let run = log::load_run(&environment.resolve_path("out")).unwrap();
    assert_eq!(run.tracks[0].stop, Some(StopReason::Cancelled));
    assert_eq!(
        (
            run.tracks[1].is_accepted(),
            run.tracks[1].get_provenance(),
            run.tracks[1].user_turn_count
        ),
        (Some(true), Some("hinted"), 1)
    );
}

#[test]
fn hint_that_model_never_sees_leaves_track_unmarked() {
    let is_released = Arc::new(AtomicBool::new(false));
    let handler_flag = Arc::clone(&is_released);
    let server = MockServer::start_with_handler(move |_| {
        wait_until(|| handler_flag.load(Ordering::SeqCst));
        MockResponse::from_text("Done.")
    });
    let environment = create_environment(&server);
    let mut pty = Pty::start_twintrack(
        &environment,
        "run task --model lab/coder --out out --track agent",
    );
    pty.wait_until("the request", |_| server.list_requests().len() == 1)
        .send_keys("1hToo late\r")
        .wait_for_text("you: Too late");
    is_released.store(true, Ordering::SeqCst);
    pty.wait_for_text("Verdict")
        .send_keys("b")
        .wait_for_text("stopped before its model read your hint")
        .send_keys("q")
        .assert_exit_code(0);
    assert_eq!(
        log::load_run(&environment.resolve_path("out"))
            .unwrap()
            .tracks[0]
            .get_provenance(),
        None
    );
}

#[test]
fn question_waits_for_user_while_other_tracks_go_on() {
    let server = MockServer::start_with_handler(|request| match count_replies(request) {
        _ if request["tools"].is_null() => create_file_reply("answer.txt", "42"),
        0 => create_shell_call("rm -rf everything"),
        1 => MockResponse::from_text("").with_tool_call(
            "ask_person",
            json!({ "question": "Which number?", "recommendation": "41" }),
        ),
        2 => create_shell_call(&format!(
            "rm -f old; echo {} > answer.txt",
            get_last_message(request)
        )),
        _ => MockResponse::from_text("Done."),
    });
    let environment = create_environment(&server);
    environment.write_file(
        "careful.toml",
        "extends = \"harness\"\n[tools]\napprove = [\"shell: rm\"]\n",
    );
    let mut pty = Pty::start_twintrack(
        &environment,
        &format!("{RACE} --track raw --track careful.toml"),
    );
    pty.wait_for_text("Approval needed")
        .wait_for_text("✓ accepted")
        .send_keys("n")
        .wait_for_text("The model asks")
        .send_keys("h42\r");
    pty.wait_for_text("Approval needed")
        .send_keys("y")
        .wait_for_text("Verdict")
        .send_keys("q")
        .assert_exit_code(0);
    let track = log::load_run(&environment.resolve_path("out"))
        .unwrap()
        .tracks
        .remove(1);
    assert_eq!(
        (track.is_accepted(), track.user_turn_count),
        (Some(true), 3)
    );
    assert!(track.iter_tool_uses().next().unwrap().1.has_failed() && track.get_waiting_ms(0) > 0);
}

#[test]
fn yes_and_no_answer_question_at_end_of_reply() {
    for (key, expected) in [("y", "Yes."), ("n", "No.")] {
        let server = MockServer::start_with_sequence([
            MockResponse::from_text("Shall I use base ten?"),
            create_file_reply("answer.txt", "42"),
        ]);
        let environment = create_environment(&server);
        let mut pty = Pty::start_twintrack(&environment, &format!("{RACE} --track harness"));
        pty.wait_for_text("The model asks")
            .send_keys(key)
            .wait_for_text("Verdict")
            .send_keys("q")
            .assert_exit_code(0);
        assert!(
            get_last_message(&server.list_requests()[1].json)
                .contains(&format!("from the user: {expected}"))
        );
    }
}

#[test]
fn plateau_asks_when_harness_opts_in() {
    let server = MockServer::start_with_handler(answer_after_keyword);
    let environment = create_environment(&server);
    environment.write_file(
        "asking.toml",
        "extends = \"harness\"\n[parts]\nask_on_plateau = true\n",
    );
    let mut pty = Pty::start_twintrack(&environment, &format!("{RACE} --track asking.toml"));
    pty.wait_for_text("Stuck on a plateau")
        .send_keys("hBring a towel\r")
        .wait_for_text("Verdict")
        .send_keys("q")
        .assert_exit_code(0);
    assert_eq!(
        log::load_run(&environment.resolve_path("out"))
            .unwrap()
            .tracks[0]
            .stop,
        Some(StopReason::Passed)
    );
}

#[test]
fn fork_with_rule_races_beside_its_original() {
    let server = MockServer::start_with_handler(answer_after_keyword);
    let environment = create_environment(&server);
    let mut pty = Pty::start_twintrack(&environment, &format!("{RACE} --track harness"));
    pty.wait_for_text("Verdict")
        .send_keys("f")
        .wait_for_text("Fork harness")
        .send_keys("\r\rBring a towel\r")
        .wait_for_text("harness-fork")
        .wait_for_text("✓ accepted");
    pty.wait_for_text("Verdict")
        .send_keys("q")
        .assert_exit_code(0);
    let run = log::load_run(&environment.resolve_path("out")).unwrap();
    assert_eq!(
        run.tracks
            .iter()
            .map(|track| (track.is_accepted(), track.get_provenance()))
            .collect::<Vec<_>>(),
        [(Some(false), None), (Some(true), Some("forked"))]
    );
    let opening = server
        .list_requests()
        .into_iter()
        .find(|request| request.body.contains("towel"))
        .unwrap();
    assert!(
        get_last_message(&opening.json).contains("41"),
        "the fork did not start from the checkpoint"
    );
    assert!(
        environment
            .read_file("out/report.md")
            .contains("harness-fork")
    );
}

#[test]
fn ratchet_is_written_only_when_accepted_and_then_raced() {
    let server = MockServer::start_with_handler(answer_after_keyword);
    let environment = create_environment(&server);
    let held_out = format_command_check("0", "grep -q 42 answer.txt") + "holdout = true\n";
    environment.write_scenario(
        &(held_out
            + &format_command_check(
                "1",
                "grep -q 42 answer.txt || { echo Bring a towel; exit 1; }",
            )),
    );
    let mut pty = Pty::start_twintrack(&environment, &format!("{RACE} --track raw"));
    pty.wait_for_text("Verdict")
        .send_keys("r")
        .wait_for_text("+[[rule]]")
        .send_keys(ESC)
        .wait_for_text("Verdict");
    assert!(!environment.resolve_path("raw-ratcheted.toml").exists());
    pty.send_keys("r")
        .wait_for_text("+[[rule]]")
        .send_keys(ENTER)
        .wait_for_text("✓ accepted")
        .wait_for_text("Verdict")
        .send_keys("q")
        .assert_exit_code(0);
    assert_eq!(
        load_saved_runs(&environment)[0]
            .tracks
            .iter()
            .map(|track| track.is_accepted())
            .collect::<Vec<_>>(),
        [Some(false), Some(true)]
    );
}

#[test]
fn one_key_replays_last_saved_run_after_network_failure() {
    let server = MockServer::start_with_sequence([
        create_file_reply("answer.txt", "42"),
        MockResponse::from_status(503, "down").with_header("retry-after", "100"),
    ]);
    let environment = create_environment(&server);
    environment
        .run_command("run task --model lab/coder --track raw")
        .assert_exit_code(0);
    let mut pty = Pty::start_twintrack(&environment, "run task --model lab/coder --track raw");
    pty.wait_for_text("retry 1")
        .send_keys("R")
        .wait_for_text("REPLAY")
        .wait_for_text("✓ accepted")
        .send_keys("q")
        .assert_exit_code(130);
}

#[test]
fn one_key_serves_each_track_application_until_program_ends() {
    use std::io::{Read, Write};
    let server = MockServer::start_with_handler(answer_after_keyword);
    let mut environment = create_environment(&server);
    environment.write_file(
        "task/scenario.toml",
        "title = \"A task\"\n[app]\nrun = \"python3 -m http.server $PORT --bind 127.0.0.1\"\n",
    );
    // So that no real browser opens.
    for opener in ["bin/xdg-open", "bin/open"] {
        environment.write_file(opener, "#!/bin/sh\necho $1 >> opened\n");
        std::fs::set_permissions(
            environment.resolve_path(opener),
            std::os::unix::fs::PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    environment.env.push((
        "PATH".to_owned(),
        format!(
            "{}:{}",
            environment.resolve_path("bin").display(),
            std::env::var("PATH").unwrap()
        ),
    ));
    let mut pty = Pty::start_twintrack(&environment, &format!("{RACE} --max-iterations 1"));
    pty.wait_for_text("Verdict")
        .send_keys("o")
        .wait_until("two addresses", |pty| {
            pty.get_screen_text().matches("http://127.0.0.1:").count() == 2
        });
    let addresses: Vec<_> = pty
        .get_screen_text()
        .split("http://")
        .skip(1)
        .map(|rest| rest.split(' ').next().unwrap().to_owned())
        .collect();
    let fetch_page = |address: &str| {
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        let mut page = String::new();
        stream
            .write_all(b"GET /answer.txt HTTP/1.0\r\n\r\n")
            .unwrap();
        stream.read_to_string(&mut page).unwrap();
        page.replace("&#x2f;", "/")
    };
    let read_opened_urls =
        || std::fs::read_to_string(environment.resolve_path("opened")).unwrap_or_default();
    pty.wait_for_text("q quit")
        .send_keys("o")
        .wait_until("four tabs", |_| read_opened_urls().lines().count() == 4);
    let tabs: std::collections::BTreeSet<_> = read_opened_urls()
        .lines()
        .map(|line| fetch_page(line.trim_start_matches("http://")))
        .collect();
    assert_eq!(tabs.len(), 2, "the second time, the same tabs open");
    for (address, name) in addresses.iter().zip(["raw", "harness"]) {
        assert!(fetch_page(address).trim_end().ends_with("41"));
        let tab = tabs
            .iter()
            .find(|page| page.contains(&format!("<title>{name}</title>")))
            .unwrap();
        assert!(tab.contains(address) && tab.contains("spec 0/1"), "{tab}");
    }
    pty.send_keys("q").assert_exit_code(0);
    assert!(std::net::TcpStream::connect(&addresses[0]).is_err());
}
