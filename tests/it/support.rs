//! Runs the real binary in a temporary directory, with a cleared environment.
//!
//! ```ignore
//! let server = MockServer::start_with_sequence([create_file_reply("answer.txt", "42")]);
//! // Defines the model `lab/coder`, at $1 input and $5 output per million tokens.
//! let environment = TestEnvironment::with_server(&server);
//! environment.write_scenario(&format_command_check("1", "grep -q 42 answer.txt"));
//! // twintrack run task --model lab/coder --out out --track raw
//! let output = environment.run_race("--track raw").assert_exit_code(0);
//! assert_eq!(output.get_track("raw")["accepted"], true);
//! ```

#![allow(dead_code, reason = "each test uses a few of these")]
#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::mock_server::{MockResponse, MockServer, ReceivedRequest};

pub const BINARY: &str = env!("CARGO_BIN_EXE_twintrack");
pub const CONFIG: &str = "../home/.config/twintrack/config.toml";
pub const PRICE: &str =
    "[models.\"lab/coder\"]\nprice = { input = 1.0, cached_input = 0.1, output = 5.0 }\n";
pub const SPEC: &str = "Write the answer into answer.txt.";

/// A working directory and a home directory, both empty at first.
pub struct TestEnvironment {
    root: Arc<TempDir>,
    pub env: Vec<(String, String)>,
}

/// A command that has ended.
pub struct CommandOutput {
    /// `None` if a signal ended it.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The run's directory: `out`, unless `with_output_directory` selects another.
    pub output_directory: PathBuf,
    _root: Arc<TempDir>,
}

impl TestEnvironment {
    pub fn new() -> Self {
        let root = Arc::new(tempfile::tempdir().unwrap());
        for name in ["work", "home"] {
            std::fs::create_dir(root.path().join(name)).unwrap();
        }
        let mut env = vec![(
            "HOME".to_owned(),
            root.path().join("home").display().to_string(),
        )];
        let home = PathBuf::from(std::env::var("HOME").unwrap_or_default());
        for (name, default_name) in [
            ("RUSTUP_HOME", ".rustup"),
            ("CARGO_HOME", ".cargo"),
            ("PYENV_ROOT", ".pyenv"),
        ] {
            let directory =
                std::env::var_os(name).map_or_else(|| home.join(default_name), PathBuf::from);
            if directory.is_dir() {
                env.push((name.to_owned(), directory.display().to_string()));
            }
        }
        env.push(("PATH".to_owned(), std::env::var("PATH").unwrap()));
        Self { root, env }
    }

    pub fn with_server(server: &MockServer) -> Self {
        let environment = Self::new();
        environment.write_config(server, "");
        environment
    }

    /// Writes the user's configuration. `provider_keys` continues the table of the provider `lab`.
    pub fn write_config(&self, server: &MockServer, provider_keys: &str) -> &Self {
        self.write_file(
            CONFIG,
            format!("{}{provider_keys}\n{PRICE}", server.build_config()),
        )
    }

    /// Writes the scenario `task` with `rubric`.
    pub fn write_scenario(&self, rubric: &str) -> &Self {
        self.write_file("task/scenario.toml", "title = \"A task\"\n")
            .write_file("task/spec.md", SPEC);
        self.write_file("task/rubric.toml", rubric)
    }

    /// Resolves `path` against the working directory.
    pub fn resolve_path(&self, path: &str) -> PathBuf {
        self.root.path().join("work").join(path)
    }

    pub fn write_file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.resolve_path(path).parent().unwrap()).unwrap();
        std::fs::write(self.resolve_path(path), content).unwrap();
        self
    }

    pub fn read_file(&self, path: &str) -> String {
        read_text(&self.resolve_path(path))
    }

    /// `arguments` are split at spaces; add any that hold one with `arg`.
    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(arguments.split_whitespace())
            .env_clear()
            .envs(self.env.clone())
            .current_dir(self.resolve_path(""));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run_command(&self, arguments: &str) -> CommandOutput {
        self.wait_for_output(self.build_command(arguments).spawn().unwrap())
    }

    /// Starts `task` on `lab/coder`, replacing any earlier run in `out`.
    pub fn start_race(&self, options: &str) -> Child {
        let _ = std::fs::remove_dir_all(self.resolve_path("out"));
        self.build_command(&format!("run task --model lab/coder --out out {options}"))
            .spawn()
            .unwrap()
    }

    pub fn run_race(&self, options: &str) -> CommandOutput {
        self.wait_for_output(self.start_race(options))
    }

    pub fn wait_for_output(&self, child: Child) -> CommandOutput {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        CommandOutput {
            exit_code: output.status.code(),
            stdout,
            stderr,
            output_directory: self.resolve_path("out"),
            _root: self.root.clone(),
        }
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(
            self.exit_code,
            Some(code),
            "\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that stdout or stderr contains `expected`.
    #[track_caller]
    pub fn assert_output_contains(self, expected: &str) -> Self {
        let printed = format!("{}{}", self.stdout, self.stderr);
        assert!(
            printed.contains(expected),
            "`{expected}` is not in:\n{printed}"
        );
        self
    }

    /// Selects the sibling `directory` of `out` as the run's directory.
    pub fn with_output_directory(self, directory: &str) -> Self {
        Self {
            output_directory: self.output_directory.with_file_name(directory),
            ..self
        }
    }

    #[track_caller]
    pub fn read_report(&self) -> Value {
        serde_json::from_str(&read_text(&self.output_directory.join("report.json"))).unwrap()
    }

    #[track_caller]
    pub fn list_tracks(&self) -> Vec<Value> {
        self.read_report()["tracks"].as_array().unwrap().clone()
    }

    /// The first track of this name in `report.json`.
    #[track_caller]
    pub fn get_track(&self, name: &str) -> Value {
        self.list_tracks()
            .into_iter()
            .find(|track| track["name"] == name)
            .expect("a track of that name")
    }

    /// A result of the final scoring.
    #[track_caller]
    pub fn get_check_result(&self, track: &str, id: &str) -> Value {
        self.get_track(track)["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["id"] == id)
            .unwrap()
            .clone()
    }

    /// A file that a track delivered.
    #[track_caller]
    pub fn read_delivered_file(&self, track: &str, path: &str) -> Option<String> {
        std::fs::read_to_string(
            self.output_directory
                .join(self.get_track(track)["workspace"].as_str().unwrap())
                .join(path),
        )
        .ok()
    }

    pub fn list_tool_results(&self) -> Vec<Value> {
        self.list_events("tool_finished")
            .iter()
            .map(|event| event["result"].clone())
            .collect()
    }

    /// The track that `race_with_harness` ran.
    #[track_caller]
    pub fn get_custom_track(&self) -> Value {
        self.get_track("own.toml")
    }

    /// The content of each event of this kind, such as `tool_finished`, with `at` and `track` added
    /// to objects.
    pub fn list_events(&self, kind: &str) -> Vec<Value> {
        let parse_event = |line: &str| {
            let record: Value = serde_json::from_str(line).ok()?;
            let mut event = if record["event"] == kind {
                serde_json::json!({})
            } else {
                record["event"].get(kind)?.clone()
            };
            if let Some(fields) = event.as_object_mut() {
                fields.extend(["at", "track"].map(|key| (key.to_owned(), record[key].clone())));
            }
            Some(event)
        };
        read_text(&self.output_directory.join("events.jsonl"))
            .lines()
            .filter_map(parse_event)
            .collect()
    }
}

#[track_caller]
fn read_text(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A `[[check]]` of any kind; `keys` are its other lines, and more can be appended.
pub fn format_check(id: &str, kind: &str, keys: &str) -> String {
    format!("[[check]]\nid = \"{id}\"\ntitle = \"Check {id}\"\nkind = \"{kind}\"\n{keys}\n")
}

pub fn format_command_check(id: &str, line: &str) -> String {
    format_check(id, "command", &format!("run = '''{line} '''"))
}

/// A reply that gives one file in a code block.
pub fn create_file_reply(path: &str, content: &str) -> MockResponse {
    MockResponse::from_text(format!("{path}\n```\n{content}\n```\n"))
}

pub fn create_shell_call(line: &str) -> MockResponse {
    MockResponse::from_text("").with_tool_call("shell", serde_json::json!({ "command": line }))
}

/// How many replies an `openai-chat` request already holds: 0 at the start of a conversation.
pub fn count_replies(request: &Value) -> usize {
    request["messages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|message| message["role"] == "assistant")
        .count()
}

/// The text of the last message of an `openai-chat` request.
pub fn get_last_message(request: &Value) -> &str {
    request["messages"].as_array().unwrap().last().unwrap()["content"]
        .as_str()
        .unwrap_or_default()
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "timed out after 60 s waiting for the condition"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A timeout can expire too early on a busy machine. So `attempt` gets a doubling timeout in
/// milliseconds, until it returns `Some` because the timeout expired in the intended step.
#[track_caller]
pub fn retry_with_longer_timeout<T>(attempt: impl FnMut(u64) -> Option<T>) -> T {
    (0..9)
        .map(|exponent| 250 << exponent)
        .find_map(attempt)
        .expect("a timeout that expires in the intended step")
}

/// Whether some `sleep` of this length is running on the machine.
pub fn is_sleep_running(seconds: &str) -> bool {
    let processes = Command::new("ps")
        .args(["-A", "-o", "args="])
        .output()
        .unwrap()
        .stdout;
    String::from_utf8_lossy(&processes)
        .lines()
        .any(|line| line.trim() == format!("sleep {seconds}"))
}

/// Check 1, which `create_answer("42")` passes.
pub fn format_answer_check() -> String {
    format_command_check(
        "1",
        "grep -qx 42 answer.txt || { echo \"expected 42, got $(cat answer.txt)\"; false; }",
    )
}

pub fn create_answer(content: &str) -> MockResponse {
    create_file_reply("answer.txt", content)
}

/// A track's stop, acceptance and iterations.
pub fn get_outcome(track: &Value) -> Value {
    serde_json::json!([track["stop"], track["accepted"], track["iterations"]])
}

pub fn to_micro_dollars(totals: &Value) -> u64 {
    (totals["cost_usd"].as_f64().unwrap() * 1e6).round() as u64
}

/// Runs one track on `task` with the TOML text `harness`, against `responses` in order.
pub fn race_with_harness(
    environment: &TestEnvironment,
    harness: &str,
    responses: impl Into<Vec<MockResponse>>,
) -> (CommandOutput, Vec<ReceivedRequest>) {
    let server = MockServer::start_with_sequence(responses);
    let output = environment
        .write_config(&server, "")
        .write_file("own.toml", harness)
        .run_race("--track own.toml");
    (output, server.list_requests())
}
