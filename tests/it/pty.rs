//! The real binary in a pseudo-terminal, and screens drawn into memory.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use twintrack::tui::{Input, Screen};

use crate::support::{BINARY, TestEnvironment};

pub const ENTER: &str = "\r";
pub const DOWN: &str = "\x1b[B";
/// In this form it cannot be taken for the start of the next key.
pub const ESC: &str = "\x1b[27u";

pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    writer: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    pub terminal: Arc<Mutex<vt100::Parser>>,
}

impl Pty {
    /// 100 columns by 30 rows. `arguments` are split at spaces.
    pub fn start_twintrack(environment: &TestEnvironment, arguments: &str) -> Self {
        Self::spawn_command(
            environment,
            [BINARY].into_iter().chain(arguments.split_whitespace()),
        )
    }

    pub fn spawn_command<'a>(
        environment: &TestEnvironment,
        argv: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let pair = portable_pty::native_pty_system()
            .openpty(PtySize {
                rows: 30,
                cols: 100,
                ..PtySize::default()
            })
            .unwrap();
        let mut command = CommandBuilder::from_argv(argv.into_iter().map(Into::into).collect());
        command.env_clear();
        for (name, value) in &environment.env {
            command.env(name, value);
        }
        command.env("TERM", "xterm-256color");
        command.cwd(environment.resolve_path(""));
        let child = pair.slave.spawn_command(command).unwrap();
        let terminal = Arc::new(Mutex::new(vt100::Parser::new(
            to_cell_count(30),
            to_cell_count(100),
            0,
        )));
        let mut output = pair.master.try_clone_reader().unwrap();
        let parser = Arc::clone(&terminal);
        std::thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                parser.lock().unwrap().process(&bytes[..count]);
            }
        });
        Self {
            writer: pair.master.take_writer().unwrap(),
            master: pair.master,
            child,
            terminal,
        }
    }

    pub fn get_screen_text(&self) -> String {
        self.terminal.lock().unwrap().screen().contents()
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |pty| pty.get_screen_text().contains(text))
    }

    #[track_caller]
    pub fn wait_until(
        &mut self,
        description: &str,
        mut condition: impl FnMut(&mut Self) -> bool,
    ) -> &mut Self {
        let started = Instant::now();
        while !condition(self) {
            assert!(
                started.elapsed() < Duration::from_secs(60),
                "timed out waiting for `{description}`; the screen shows:\n{}",
                self.get_screen_text()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        self
    }

    pub fn send_keys(&mut self, keys: &str) -> &mut Self {
        self.writer.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize_terminal(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.terminal
            .lock()
            .unwrap()
            .screen_mut()
            .set_size(to_cell_count(rows), to_cell_count(cols));
        self.master
            .resize(PtySize {
                rows,
                cols,
                ..PtySize::default()
            })
            .unwrap();
        self
    }

    pub fn send_signal(&mut self, signal: Signal) -> &mut Self {
        kill(
            Pid::from_raw(self.child.process_id().unwrap() as i32),
            signal,
        )
        .unwrap();
        self
    }

    /// Also asserts that the terminal was restored.
    #[track_caller]
    pub fn assert_exit_code(&mut self, code: u32) -> &mut Self {
        self.wait_until("the exit", |pty| pty.child.try_wait().unwrap().is_some());
        self.wait_until("a restored terminal", |pty| {
            let terminal = pty.terminal.lock().unwrap();
            let screen = terminal.screen();
            let reports_input = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None
                || screen.bracketed_paste();
            !screen.alternate_screen() && !screen.hide_cursor() && !reports_input
        });
        assert!(
            format!("{:?}", self.master.get_termios().unwrap().local_flags).contains("ICANON"),
            "still in raw mode"
        );
        assert_eq!(
            self.child.wait().unwrap().exit_code(),
            code,
            "{}",
            self.get_screen_text()
        );
        self
    }
}

fn to_cell_count(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

pub fn render_screen(screen: &mut impl Screen, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| screen.draw_screen(frame)).unwrap();
    terminal.backend().clone()
}

/// The screen at 80x24 and at 200x50.
pub fn render_at_both_sizes(screen: &mut impl Screen) -> String {
    format!(
        "{}\n{}",
        render_screen(screen, 80, 24),
        render_screen(screen, 200, 50)
    )
}

/// Presses keys, drawing between them as the real program does. Arrows stand for themselves.
pub fn press_keys<S: Screen>(screen: &mut S, keys: &str) -> Option<S::Effect> {
    let effects = keys.chars().map(|key| {
        render_screen(screen, 80, 24);
        screen.handle_input(Input::Key(KeyEvent::from(match key {
            '\r' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            '\x1b' => KeyCode::Esc,
            '↑' => KeyCode::Up,
            '↓' => KeyCode::Down,
            '←' => KeyCode::Left,
            '→' => KeyCode::Right,
            character => KeyCode::Char(character),
        })))
    });
    effects.flatten().last()
}

/// Clicks the first occurrence of `text`. Its row must contain no wide character.
#[track_caller]
pub fn click_text(screen: &mut impl Screen, text: &str) {
    let screen_text = render_screen(screen, 200, 50).to_string();
    let (row, (before, _)) = (0..)
        .zip(screen_text.lines())
        .find_map(|(row, line)| Some((row, line.split_once(text)?)))
        .unwrap();
    let kind = MouseEventKind::Down(MouseButton::Left);
    let column = before.chars().count() as u16 - 1;
    screen.handle_input(Input::Mouse(MouseEvent {
        kind,
        column,
        row,
        modifiers: KeyModifiers::NONE,
    }));
}
