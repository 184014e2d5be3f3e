//! A handle to one command in an environment.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio_util::task::AbortOnDropHandle;

use super::ipc::{self, Job, create_channel};
use crate::clock;
use crate::sync::lock_mutex;

/// Bytes retained from each end of the output.
const KEPT_BYTES: usize = 128 << 10;
/// Bounds waits that end at once unless a process has escaped its supervisor.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProcessExit {
    /// As in a shell: death by a signal is 128 plus its number.
    Code(i32),
    TimedOut,
    /// Killed for exceeding a resource limit, with a reason such as "used more than 4096 MiB of
    /// memory".
    Limit(String),
}

/// Elements of `argv`, values of `env` and `cwd` may start with `$WORKSPACE`, `$TMPDIR` or a
/// mount's variable.
#[derive(Clone, Debug, Default)]
pub struct CommandSpec {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Relative to the workspace.
    pub cwd: Option<String>,
    /// Whether the command also gets descriptor 3 to read and 4 to write, for Chromium's
    /// `--remote-debugging-pipe`.
    pub pipes: bool,
    /// Whether standard input is `/dev/null` and standard output is captured with standard error.
    pub captures_output: bool,
}

impl CommandSpec {
    /// A program with pipes to its standard input and output.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// A shell command whose output is captured, such as a server.
    pub fn from_shell_line(line: &str) -> Self {
        // The space keeps a leading variable for the shell to expand, and a leading dash from being
        // an option.
        Self {
            captures_output: true,
            ..Self::new(["/bin/sh", "-c", &format!(" {line}")])
        }
    }
}

/// Dropping it kills the command and its descendants.
pub struct Process {
    pub stdin: Option<Sender>,
    pub stdout: Option<Receiver>,
    /// The pipes to the command's descriptor 3 and from its descriptor 4.
    pub pipes: Option<(Sender, Receiver)>,
    supervisor: UnixStream,
    report: Vec<u8>,
    capture: Arc<Mutex<OutputCapture>>,
    reader: Option<AbortOnDropHandle<()>>,
}

impl Process {
    /// Also returns the remote ends, in the order that [`ipc::RUN_COMMAND`] takes.
    pub(super) fn create_pipes(command: &CommandSpec) -> io::Result<(Self, Vec<OwnedFd>)> {
        let (supervisor, remote_end) = create_channel()?;
        let mut descriptors = vec![remote_end];
        let (stderr_reader, stderr_writer) = io::pipe()?;
        let (stdin, stdout) = if command.captures_output {
            descriptors.extend([
                stderr_writer.try_clone()?.into(),
                stderr_writer.try_clone()?.into(),
            ]);
            (None, None)
        } else {
            Some(create_pipe_pair(&mut descriptors)?).unzip()
        };
        descriptors.push(stderr_writer.into());
        let pipes = if command.pipes {
            Some(create_pipe_pair(&mut descriptors)?)
        } else {
            None
        };
        let capture = Arc::<Mutex<OutputCapture>>::default();
        let reader = tokio::spawn(capture_output(
            capture.clone(),
            Receiver::from_owned_fd(stderr_reader.into())?,
        ));
        let reader = Some(AbortOnDropHandle::new(reader));
        Ok((
            Self {
                stdin,
                stdout,
                pipes,
                supervisor,
                report: Vec::new(),
                capture,
                reader,
            },
            descriptors,
        ))
    }

    pub(super) async fn send_job(&mut self, job: &Job) -> io::Result<()> {
        self.supervisor.write_all(&ipc::encode_line(job)?).await
    }

    /// Returns once the command and its descendants have exited. Cancellation-safe.
    pub async fn wait_for_exit(&mut self) -> io::Result<ProcessExit> {
        while !self.report.ends_with(b"\n") {
            if self.supervisor.read_buf(&mut self.report).await? == 0 {
                break;
            }
        }
        if let Some(reader) = &mut self.reader {
            let _ = clock::run_with_timeout(GRACE_PERIOD, reader).await;
            self.reader = None;
        }
        match serde_json::from_slice::<Result<ProcessExit, String>>(&self.report) {
            Ok(report) => report.map_err(io::Error::other),
            Err(_) => Ok(ProcessExit::Code(128 + libc::SIGKILL)),
        }
    }

    /// Kills the command as dropping does, and waits for it to exit.
    pub async fn kill_and_wait(&mut self) {
        let _ = self.supervisor.shutdown().await;
        let _ = clock::run_with_timeout(GRACE_PERIOD, self.wait_for_exit()).await;
    }

    /// Standard error so far, with standard output if `captures_output` was set.
    pub fn get_stderr(&self) -> String {
        lock_mutex(&self.capture).to_text()
    }
}

/// One pipe to the command and one from it.
fn create_pipe_pair(remote_ends: &mut Vec<OwnedFd>) -> io::Result<(Sender, Receiver)> {
    let (remote_input, input) = io::pipe()?;
    let (output, remote_output) = io::pipe()?;
    remote_ends.extend([remote_input.into(), remote_output.into()]);
    Ok((
        Sender::from_owned_fd(input.into())?,
        Receiver::from_owned_fd(output.into())?,
    ))
}

/// Keeps reading past `KEPT_BYTES`, so that the command never blocks on a full pipe.
async fn capture_output(capture: Arc<Mutex<OutputCapture>>, mut pipe: Receiver) {
    let mut chunk = Vec::with_capacity(16 << 10);
    while pipe.read_buf(&mut chunk).await.is_ok_and(|count| count > 0) {
        lock_mutex(&capture).push_bytes(&chunk);
        chunk.clear();
    }
}

#[derive(Default)]
struct OutputCapture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted_bytes: usize,
}

impl OutputCapture {
    fn push_bytes(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.omitted_bytes += excess;
    }

    fn to_text(&self) -> String {
        let omission_note = if self.omitted_bytes > 0 {
            format!("\n[… {} bytes left out …]\n", self.omitted_bytes)
        } else {
            String::new()
        };
        let (older, newer) = self.tail.as_slices();
        String::from_utf8_lossy_owned([&self.head, omission_note.as_bytes(), older, newer].concat())
    }
}
