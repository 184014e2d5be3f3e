//! Owns the terminal: enters raw mode, limits the frame rate, and restores it on every exit path.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event,
    KeyCode, KeyEventKind, KeyModifiers, MouseEventKind,
};
use crossterm::terminal::{
    BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, raise};
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;
use ratatui::widgets::{Paragraph, Wrap};
use ratatui::{Frame, Terminal};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use super::{Input, Screen};

const FRAME_INTERVAL: Duration = Duration::from_millis(16);
const MIN_TERMINAL_SIZE: (u16, u16) = (60, 18);

/// False once the terminal is restored, so that no frame overwrites a panic report.
static IS_ENTERED: AtomicBool = AtomicBool::new(false);

/// Ctrl-C, a stop signal, or a closed terminal.
#[derive(Debug)]
pub struct Quit;

pub struct Tui {
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    /// Yields `None` when the terminal is closed.
    input: UnboundedReceiver<Option<Event>>,
    signals: BoxStream<'static, ()>,
    /// SIGCONT.
    resumptions: unix::Signal,
    has_colour: bool,
    last_drawn_at: Instant,
    restore_watchdog: Option<Child>,
}

impl Tui {
    pub fn enter_terminal(signals: BoxStream<'static, ()>, has_colour: bool) -> io::Result<Self> {
        static STOP_HANDLER: Once = Once::new();
        STOP_HANDLER.call_once(|| drop(tokio::spawn(handle_stop_signals())));
        let resumptions = unix::signal(SignalKind::from_raw(libc::SIGCONT))?;
        // Never dropped: its `Drop` panics if the terminal is closed, and `restore_terminal` does
        // the same work.
        let terminal = ManuallyDrop::new(Terminal::new(CrosstermBackend::new(
            BufWriter::with_capacity(1 << 16, io::stdout()),
        ))?);
        crossterm::terminal::enable_raw_mode()?;
        IS_ENTERED.store(true, Ordering::SeqCst);
        let tui = Self {
            terminal,
            input: spawn_input_reader(),
            signals,
            resumptions,
            has_colour,
            last_drawn_at: Instant::now() - FRAME_INTERVAL,
            restore_watchdog: spawn_restore_watchdog().ok(),
        };
        enter_screen()?;
        Ok(tui)
    }

    /// Draws only when something changed, and at most once a frame: frames are dropped, events
    /// never.
    pub async fn show_screen<S: Screen>(&mut self, screen: &mut S) -> Result<S::Effect, Quit> {
        let mut is_stale = true;
        loop {
            if is_stale && self.last_drawn_at.elapsed() >= FRAME_INTERVAL {
                self.draw_frame(screen).map_err(|_| Quit)?;
                is_stale = false;
            }
            let effect = tokio::select! {
                biased;
                _ = self.signals.next() => return Err(Quit),
                _ = self.resumptions.recv() => {
                    self.resume_terminal().map_err(|_| Quit)?;
                    None
                }
                event = self.input.recv() => match event.flatten().ok_or(Quit)? {
                    Event::Key(key) if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL => return Err(Quit),
                    Event::Key(key) if key.kind != KeyEventKind::Release => screen.handle_input(Input::Key(key)),
                    Event::Mouse(mouse) if mouse.kind != MouseEventKind::Moved => screen.handle_input(Input::Mouse(mouse)),
                    Event::Paste(text) => screen.handle_input(Input::Paste(text)),
                    Event::Resize(..) => None,
                    _ => continue,
                },
                effect = screen.wait_for_update() => effect,
                () = sleep_until(self.last_drawn_at + FRAME_INTERVAL), if is_stale => None,
            };
            if let Some(effect) = effect {
                return Ok(effect);
            }
            is_stale = true;
        }
    }

    /// Uses OSC 52, which also works over SSH.
    pub fn copy_to_clipboard(&mut self, text: &str) {
        let _ = execute!(
            self.terminal.backend_mut(),
            crossterm::clipboard::CopyToClipboard::to_clipboard_from(text)
        );
    }

    /// While the process was stopped, the user's shell reset the terminal's modes and wrote over
    /// the screen.
    fn resume_terminal(&mut self) -> io::Result<()> {
        if !IS_ENTERED.load(Ordering::SeqCst) {
            return Ok(());
        }
        // crossterm does nothing if it believes that raw mode is already on.
        crossterm::terminal::disable_raw_mode()?;
        crossterm::terminal::enable_raw_mode()?;
        enter_screen()?;
        // Unlike `clear`, this discards the previous frame without asking the terminal for the
        // cursor position.
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    fn draw_frame(&mut self, screen: &mut impl Screen) -> io::Result<()> {
        if !IS_ENTERED.load(Ordering::SeqCst) {
            return Err(io::ErrorKind::NotConnected.into());
        }
        self.last_drawn_at = Instant::now();
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        self.terminal
            .draw(|frame| render_screen(frame, screen, self.has_colour))?;
        execute!(self.terminal.backend_mut(), EndSynchronizedUpdate)
    }
}

impl Drop for Tui {
    fn drop(&mut self) {
        restore_terminal();
        if let Some(watchdog) = &mut self.restore_watchdog
            && watchdog.kill().is_ok()
        {
            let _ = watchdog.wait();
        }
    }
}

/// No handler runs after SIGKILL, so a shell waits for EOF on a pipe from this process and then
/// restores the terminal.
/// It keeps the terminal's modes if the user's shell has already changed them.
fn spawn_restore_watchdog() -> io::Result<Child> {
    const SCRIPT: &str = r#"trap '' HUP TTOU; exec 3>&1; raw=$(stty -g <&3); read -r _
        [ "$(stty -g <&3)" != "$raw" ] || stty sane <&3; printf '%s\r\n' "$RESET_OUTPUT""#;
    let mut reset_output = Vec::new();
    write_reset_sequences(&mut reset_output)?;
    reset_output.extend(b"twintrack was killed. `twintrack resume` finishes a run that it left.");
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", SCRIPT])
        .env_clear()
        .env("RESET_OUTPUT", OsStr::from_bytes(&reset_output));
    shell
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}

/// Uses two threads: crossterm's read never returns on a closed terminal, and SIGHUP may not be
/// sent.
fn spawn_input_reader() -> UnboundedReceiver<Option<Event>> {
    let (event_sender, input) = unbounded_channel();
    let hangup_sender = event_sender.clone();
    std::thread::spawn(move || while event_sender.send(crossterm::event::read().ok()).is_ok() {});
    std::thread::spawn(move || {
        let stdin = io::stdin();
        let mut poll_fds = [PollFd::new(stdin.as_fd(), PollFlags::empty())];
        while poll(&mut poll_fds, PollTimeout::NONE) == Err(nix::Error::EINTR) {}
        if let Some(events) = poll_fds[0].revents()
            && events.contains(PollFlags::POLLHUP)
        {
            let _ = hangup_sender.send(None);
        }
    });
    input
}

fn render_screen(frame: &mut Frame, screen: &mut impl Screen, has_colour: bool) {
    let area = frame.area();
    if area.width < MIN_TERMINAL_SIZE.0 || area.height < MIN_TERMINAL_SIZE.1 {
        let message = format!(
            "The window is too small: {}x{}. twintrack needs {}x{}.",
            area.width, area.height, MIN_TERMINAL_SIZE.0, MIN_TERMINAL_SIZE.1
        );
        return frame.render_widget(Paragraph::new(message).wrap(Wrap { trim: true }), area);
    }
    screen.draw_screen(frame);
    if !has_colour {
        for cell in &mut frame.buffer_mut().content {
            cell.set_fg(Color::Reset).set_bg(Color::Reset);
        }
    }
}

/// Restores the terminal before stopping on SIGTSTP. A handler cannot be removed, so this outlives
/// every `Tui`.
async fn handle_stop_signals() -> io::Result<()> {
    let mut stop_signals = unix::signal(SignalKind::from_raw(libc::SIGTSTP))?;
    while stop_signals.recv().await.is_some() {
        // The lock keeps a frame from being drawn on the shell's screen.
        let mut stdout = io::stdout().lock();
        if IS_ENTERED.load(Ordering::SeqCst) {
            let _ = write_reset_sequences(&mut stdout);
            let _ = crossterm::terminal::disable_raw_mode();
        }
        raise(Signal::SIGSTOP)?;
    }
    Ok(())
}

fn enter_screen() -> io::Result<()> {
    execute!(
        io::stdout(),
        EnterAlternateScreen,
        EnableMouseCapture,
        EnableBracketedPaste
    )
}

/// Leaves raw mode and the alternate screen, if they are active.
pub fn restore_terminal() {
    if IS_ENTERED.swap(false, Ordering::SeqCst) {
        let _ = write_reset_sequences(io::stdout());
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

fn write_reset_sequences(mut output: impl Write) -> io::Result<()> {
    execute!(
        output,
        EndSynchronizedUpdate,
        DisableBracketedPaste,
        DisableMouseCapture,
        LeaveAlternateScreen,
        cursor::Show
    )
}
