//! The terminal is restored on every exit path, and errors and panics are readable afterwards.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::io::Read;

use futures_util::StreamExt;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ratatui::Frame;
use twintrack::app::install_error_hooks;
use twintrack::tui::{Input, Screen, Tui};

use crate::interactive::{RACE, answer_after_keyword, create_environment};
use crate::mock_server::{MockResponse, MockServer};
use crate::pty::{ENTER, Pty};
use crate::support::{BINARY, TestEnvironment, wait_until};

struct PanickingScreen;

impl Screen for PanickingScreen {
    type Effect = ();

    fn draw_screen(&mut self, frame: &mut Frame) {
        frame.render_widget("Press a key", frame.area());
    }

    fn handle_input(&mut self, _: Input) -> Option<()> {
        panic!("the key handler failed");
    }
}

/// No input makes a real screen panic, so this test runs itself in a pseudo-terminal.
#[tokio::test]
async fn panic_report_is_printed_after_terminal_is_restored() {
    if std::env::var_os("SHOW_PANICKING_SCREEN").is_some() {
        install_error_hooks().unwrap();
        let mut tui = Tui::enter_terminal(futures_util::stream::pending().boxed(), true).unwrap();
        tui.show_screen(&mut PanickingScreen).await.unwrap();
        return;
    }
    let environment = TestEnvironment::new();
    let test_binary = std::env::current_exe().unwrap();
    let argv = [
        "env",
        "SHOW_PANICKING_SCREEN=1",
        test_binary.to_str().unwrap(),
        "--nocapture",
        "panic_report_is_printed_after_terminal_is_restored",
    ];
    Pty::spawn_command(&environment, argv)
        .wait_for_text("Press a key")
        .send_keys("x")
        .assert_exit_code(101)
        .wait_for_text("The application panicked")
        .wait_for_text("the key handler failed");
}

#[test]
fn binary_reports_panic_through_color_eyre() {
    let mut environment = TestEnvironment::new();
    // tokio panics on this value when it builds the runtime.
    environment
        .env
        .push(("TOKIO_WORKER_THREADS".to_owned(), "0".to_owned()));
    let output = environment
        .run_command("list harnesses")
        .assert_exit_code(101)
        .assert_output_contains("The application panicked")
        .assert_output_contains("This is a bug in twintrack");
    assert!(!output.stderr.contains('\x1b'), "a pipe got colours");
}

#[test]
fn user_error_is_one_line_even_with_backtraces_enabled() {
    let mut environment = TestEnvironment::new();
    environment
        .env
        .push(("RUST_BACKTRACE".to_owned(), "full".to_owned()));
    let output = environment
        .run_command("--config absent.toml list")
        .assert_exit_code(2);
    assert_eq!(
        output.stderr,
        "twintrack: --config names absent.toml, which does not exist\n"
    );
}

#[test]
fn raw_mode_and_screen_return_after_suspension() {
    let environment = create_environment(&MockServer::start_with_request_handler(|_| {
        MockResponse::from_status(500, "down")
    }));
    let script = format!(
        "sh -c 'echo $$ > pid; exec {}'; while stty sane; do printf '\\033[2J'; echo STOPPED; read _; fg && break; done",
        BINARY
    );
    let mut pty = Pty::spawn_command(&environment, ["sh", "-mc", &script]);
    pty.wait_for_text("A task");
    let pid = Pid::from_raw(environment.read_file("pid").trim().parse().unwrap());
    for signal in [Signal::SIGSTOP, Signal::SIGTSTP] {
        kill(pid, signal).unwrap();
        pty.wait_for_text("STOPPED");
        assert_eq!(
            pty.terminal.lock().unwrap().screen().alternate_screen(),
            signal == Signal::SIGSTOP
        );
        pty.send_keys("\n").wait_for_text("A task");
        assert!(!pty.get_screen_text().contains("STOPPED"));
    }
    // Outside raw mode, a key would not arrive before the end of its line.
    pty.send_keys("q").assert_exit_code(0);
}

#[test]
fn every_exit_path_restores_terminal_and_writes_reports() {
    let server = MockServer::start_with_handler(|_| {
        MockResponse::from_text("Thinking about it").with_stall()
    });
    for stop_signal in [
        None,
        Some(Signal::SIGTERM),
        Some(Signal::SIGHUP),
        Some(Signal::SIGINT),
    ] {
        let environment = create_environment(&server);
        let mut pty = Pty::start_twintrack(&environment, RACE);
        pty.wait_for_text("Thinking about it");
        match stop_signal {
            Some(signal) => pty.send_signal(signal),
            None => pty.send_keys("q"),
        };
        pty.assert_exit_code(130);
        assert!(
            environment
                .read_file("out/report.json")
                .contains("\"cancelled\"")
        );
    }
}

#[test]
fn terminal_is_restored_after_sigkill() {
    let server = MockServer::start_with_handler(|_| {
        MockResponse::from_text("Thinking about it").with_stall()
    });
    let environment = create_environment(&server);
    let script = format!("sh -c 'echo $$ > pid; exec \"$0\" {RACE}' \"$0\"; read -r typed");
    let mut pty = Pty::spawn_command(&environment, ["/bin/sh", "-c", &script, BINARY]);
    pty.wait_for_text("Thinking about it");
    kill(
        Pid::from_raw(environment.read_file("pid").trim().parse().unwrap()),
        Signal::SIGKILL,
    )
    .unwrap();
    pty.wait_for_text("twintrack was killed")
        .send_keys(ENTER)
        .assert_exit_code(0);
}

#[test]
fn terminal_closed_without_signal_ends_run_cleanly() {
    let server =
        MockServer::start_with_handler(|_| MockResponse::from_text("Thinking").with_stall());
    let environment = create_environment(&server);
    let pair = portable_pty::native_pty_system()
        .openpty(Default::default())
        .unwrap();
    let mut command = portable_pty::CommandBuilder::new(BINARY);
    command.args(RACE.split(' '));
    command.env_clear();
    for (name, value) in &environment.env {
        command.env(name, value);
    }
    command.cwd(environment.resolve_path(""));
    command.set_controlling_tty(false);
    let mut child = pair.slave.spawn_command(command).unwrap();
    let mut received_text = String::new();
    std::io::BufReader::new(pair.master.try_clone_reader().unwrap())
        .bytes()
        .find(|byte| {
            received_text.push(char::from(*byte.as_ref().unwrap()));
            received_text.ends_with("Thinking")
        });
    drop(pair);
    wait_until(|| child.try_wait().unwrap().is_some());
    assert!(
        environment
            .read_file("out/report.json")
            .contains("\"cancelled\"")
    );
}

#[test]
fn small_window_shows_notice_and_no_color_disables_colour() {
    let server = MockServer::start_with_handler(answer_after_keyword);
    let mut environment = create_environment(&server);
    environment
        .env
        .push(("NO_COLOR".to_owned(), "1".to_owned()));
    let mut pty = Pty::start_twintrack(&environment, RACE);
    pty.wait_for_text("Verdict");
    for step in 0..60 {
        pty.resize_terminal(20 + step * 3, 5 + step % 40);
    }
    pty.resize_terminal(40, 10)
        .wait_for_text("too small")
        .resize_terminal(120, 40)
        .wait_for_text("Verdict");
    let screen = pty.terminal.lock().unwrap().screen().clone();
    assert!((0..40).all(|row| {
        (0..120).all(|column| screen.cell(row, column).unwrap().fgcolor() == vt100::Color::Default)
    }));
    pty.send_keys("q").assert_exit_code(0);
}
