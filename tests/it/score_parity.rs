//! One solution gets one score, whatever delivers it, whichever tier runs it, and even if the run
//! is suspended.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use twintrack::sandbox::Tier;

use crate::mock_server::{MockResponse, MockServer};
use crate::sandbox::list_confining_tiers;
use crate::support::*;

/// The Landlock tier cannot redirect `stat`.
const LITERAL_TMP: &str =
    "import os\npath = '/tmp/parity-stat'\nopen(path, 'w').close()\nos.stat(path)\nprint(value)";
/// Python programs that each print `value` by way of another operating system feature.
const BEHAVIOURS: [&str; 7] = [
    "print(value)",
    "import multiprocessing\nwith multiprocessing.get_context('fork').Pool(1) as pool:\n    print(pool.apply(str, [value]))",
    "import socket\nserver = socket.create_server(('127.0.0.1', 0))\n\
     socket.create_connection(server.getsockname()).sendall(value.encode())\nprint(server.accept()[0].recv(9).decode())",
    "import os, tempfile\ndescriptor, path = tempfile.mkstemp()\nos.write(descriptor, value.encode())\n\
     os.replace(path, 'value.txt')\nprint(open('value.txt').read())",
    "import os\npath = '/tmp/parity-value'\nopen(path, 'w').write(value)\nprint(open(path).read())\nos.remove(path)",
    "try:\n    open('/tmp/parity-debug.log', 'a')\nexcept OSError:\n    pass\nprint(value)",
    LITERAL_TMP,
];
/// A fenced block, `write_file`, `shell` and an outside agent.
const TRACKS: [&str; 4] = [
    "raw",
    "tools.toml@lab/writer",
    "tools.toml@lab/shell",
    "outside",
];

#[derive(Clone, Debug)]
struct Program {
    path: String,
    behaviour: &'static str,
    has_shebang: bool,
    is_correct: bool,
}

impl Program {
    fn build_source(&self) -> String {
        let shebang = if self.has_shebang {
            "#!/usr/bin/env python3\n"
        } else {
            ""
        };
        // Printing the error of a limitation must not excuse a wrong answer.
        let value = if self.is_correct {
            "value = '42'"
        } else {
            "value = '41'\nprint(\"PermissionError: [Errno 13] Permission denied: '/tmp/x'\")"
        };
        format!("{shebang}{value}\n{}\n", self.behaviour)
    }

    fn build_check(&self, index: usize) -> String {
        let launcher = if self.has_shebang { "./" } else { "python3 " };
        format_command_check(
            &index.to_string(),
            &format!("test \"$({launcher}{})\" = 42", self.path),
        )
    }

    fn get_expected_status(&self, tier: Tier) -> &'static str {
        if tier == Tier::Landlock && self.behaviour == LITERAL_TMP {
            "not_checked"
        } else if self.is_correct {
            "passed"
        } else {
            "failed"
        }
    }
}

/// Each behaviour twice, correct and wrong, with a random path and launcher.
fn generate_solution() -> impl Strategy<Value = Vec<Program>> {
    let variants = BEHAVIOURS
        .into_iter()
        .flat_map(|behaviour| [(behaviour, true), (behaviour, false)]);
    let programs = variants
        .enumerate()
        .map(|(index, (behaviour, is_correct))| {
            ("(d[a-z]{0,4}/){0,3}", any::<bool>()).prop_map(move |(directory, has_shebang)| {
                Program {
                    path: format!("{directory}program_{index}.py"),
                    behaviour,
                    has_shebang,
                    is_correct,
                }
            })
        });
    programs.collect::<Vec<_>>()
}

fn build_shell_command(programs: &[Program]) -> String {
    let write_file = |program: &Program| {
        format!(
            "mkdir -p $(dirname {0}); cat >{0} <<'END'\n{1}END\n",
            program.path,
            program.build_source()
        )
    };
    programs.iter().map(write_file).collect()
}

fn start_model(programs: Vec<Program>) -> MockServer {
    MockServer::start_with_handler(move |request| match request["model"].as_str().unwrap() {
        _ if count_replies(request) > 0 => MockResponse::from_text("Done."),
        "writer" => programs
            .iter()
            .fold(MockResponse::from_text(""), |response, program| {
                response.with_tool_call(
                    "write_file",
                    json!({ "path": program.path, "content": program.build_source() }),
                )
            }),
        "shell" => create_shell_call(&build_shell_command(&programs)),
        _ => {
            let format_block = |program: &Program| {
                format!(
                    "{}\n```python\n{}```\n",
                    program.path,
                    program.build_source()
                )
            };
            MockResponse::from_text(programs.iter().map(format_block).collect::<String>())
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2, max_shrink_iters: 0, failure_persistence: None, rng_seed: RngSeed::Fixed(11), ..ProptestConfig::default()
    })]

    #[test]
    fn solution_gets_one_score_through_every_delivery_path_and_tier(programs in generate_solution()) {
        let server = start_model(programs.clone());
        let argv = json!(["sh", "-c", build_shell_command(&programs)]);
        let prices = ["writer", "shell"].map(|model| PRICE.replace("coder", model)).concat();
        let rubric: String = programs.iter().enumerate().map(|(index, program)| program.build_check(index)).collect();
        for tier in list_confining_tiers() {
            let mut environment = TestEnvironment::new();
            environment.env.push(("TWINTRACK_SANDBOX".into(), tier.to_string()));
            environment.write_config(&server, &format!("{prices}[agents.outside]\nprotocol = 'command'\nargv = {argv}\n"));
            environment.write_scenario(&rubric).write_file("tools.toml", "parts = { tools = true }");
            let output = environment.run_race(&TRACKS.map(|track| format!("--track {track}")).join(" ")).assert_exit_code(0);
            for track in TRACKS {
                for (index, program) in programs.iter().enumerate() {
                    let check = output.get_check_result(track, &index.to_string());
                    let expected = program.get_expected_status(tier);
                    prop_assert_eq!(&check["status"], expected, "{} in {}: {:?}\n{}", track, tier, program, check);
                    prop_assert_eq!(check.to_string().contains("a literal /tmp"), expected == "not_checked");
                }
            }
        }
    }
}

fn list_process_tree(root: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{root}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let children: String = threads
        .flat_map(|thread| fs::read_to_string(thread.path().join("children")))
        .collect();
    let children = children
        .split_whitespace()
        .map(|child| Pid::from_raw(child.parse().unwrap()));
    std::iter::once(root)
        .chain(children.flat_map(list_process_tree))
        .collect()
}

/// The check ends only after the suspension, when this function ends its `sleep`.
fn assert_check_survives_suspension(stops_whole_tree: bool) {
    let server = MockServer::start_with_sequence([create_answer("42")]);
    let environment = TestEnvironment::with_server(&server);
    environment.write_scenario(
        &(format_command_check("1", "grep -qx 42 answer.txt && { sleep 301; true; }")
            + "timeout = '4s'\n"),
    );
    let child = environment.start_race("--track raw");
    let twintrack = Pid::from_raw(child.id() as i32);
    let is_sleep = |pid: &Pid| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line == b"sleep\x00301\0")
    };
    let find_sleep = || list_process_tree(twintrack).into_iter().find(is_sleep);
    wait_until(|| find_sleep().is_some());
    let sleep = find_sleep().unwrap();
    let stopped = if stops_whole_tree {
        list_process_tree(twintrack)
    } else {
        vec![twintrack]
    };
    let send_signal = |signal| {
        for pid in &stopped {
            let _ = kill(*pid, signal);
        }
    };
    send_signal(Signal::SIGSTOP);
    std::thread::sleep(Duration::from_millis(4500));
    send_signal(Signal::SIGCONT);
    // Long enough for a timeout in wall-clock time to fire.
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(
        find_sleep(),
        Some(sleep),
        "the first run of the check is still in progress"
    );
    kill(sleep, Signal::SIGTERM).unwrap();
    let check = environment
        .wait_for_output(child)
        .assert_exit_code(0)
        .get_check_result("raw", "1");
    assert_eq!(check["status"], "passed", "{check}");
}

#[test]
fn suspending_twintrack_does_not_time_out_check() {
    assert_check_survives_suspension(false);
}

#[test]
fn suspending_whole_process_tree_does_not_time_out_check() {
    assert_check_survives_suspension(true);
}
