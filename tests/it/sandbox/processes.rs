//! The input, output, lifetime and resource limits of commands.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use twintrack::sandbox::{CommandSpec, Network, ProcessExit, SandboxPolicy, Tier};

use super::{
    TIMEOUT, WEB_SERVER, assert_fails, assert_succeeds, create_environment, create_options,
    create_test_command, list_all_tiers, list_confining_tiers, start_sandbox, wait_until,
    write_file,
};

/// `sleep` with a duration that nothing else on the machine uses, to find its processes by.
struct SleepCommand(String);
impl SleepCommand {
    fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self(format!(
            "300.{:07}{:03}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        ))
    }

    /// Starts two processes: a daemon in a new session, and a foreground child.
    fn format_with_daemon(&self) -> String {
        format!("(setsid sleep {0} &); sleep {0}", self.0)
    }

    fn count_running(&self) -> usize {
        let lines = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|entry| fs::read(entry.path().join("cmdline")));
        lines
            .filter(|line| *line == format!("sleep\0{}\0", self.0).as_bytes())
            .count()
    }

    async fn wait_for_count(&self, count: usize) {
        wait_until(&format!("{count} sleeping"), async || {
            self.count_running() == count
        })
        .await;
    }
}

#[tokio::test]
async fn commands_report_their_output_and_exit() {
    for tier in list_all_tiers() {
        let environment = create_environment(tier, Network::None).await;
        let output = environment
            .run_shell(
                "echo a; echo b >/dev/stderr; cat; echo c >file; exit 3",
                TIMEOUT,
            )
            .await
            .unwrap();
        assert_eq!(
            (output.exit, output.text.as_str()),
            (ProcessExit::Code(3), "a\nb\n")
        );
        assert_eq!(
            fs::read_to_string(environment.get_workspace_path().join("file")).unwrap(),
            "c\n"
        );
        assert_eq!(
            environment
                .run_shell("kill -TERM 0", TIMEOUT)
                .await
                .unwrap()
                .exit,
            ProcessExit::Code(143)
        );
        assert_eq!(
            environment
                .run_shell("echo \0", TIMEOUT)
                .await
                .unwrap()
                .exit,
            ProcessExit::Code(127)
        );
        assert_eq!(assert_succeeds(&environment, "yes | head -1").await, "y\n");

        let paths = if tier == Tier::Namespaces {
            "/workspace\n/tmp\n"
        } else {
            "$WORKSPACE\n$TMPDIR\n"
        };
        assert_eq!(
            assert_succeeds(&environment, "pwd; echo $HOME; touch ~/note").await,
            paths
        );
        assert!(environment.get_scratch_path().join("note").exists());
        join_all(
            [
                "mkfifo pipe; cat pipe",
                "until [ -p pipe ]; do sleep 0.01; done; echo >pipe",
            ]
            .map(|line| assert_succeeds(&environment, line)),
        )
        .await;
    }
}

#[tokio::test]
async fn each_environment_serves_on_its_own_port() {
    for tier in list_all_tiers() {
        let sandbox = start_sandbox(create_options(tier, &[])).await;
        let serve = async |name: &str| {
            let environment = sandbox
                .create_environment(&SandboxPolicy {
                    network: Network::Loopback,
                    ..SandboxPolicy::default()
                })
                .unwrap();
            write_file(environment.get_workspace_path(), "name", name);
            let server = environment
                .spawn_process(CommandSpec::from_shell_line(WEB_SERVER))
                .await
                .unwrap();
            wait_until("the server listens", async || {
                environment
                    .connect_to_port(environment.get_port())
                    .await
                    .is_ok()
            })
            .await;
            (environment, server)
        };
        let names = ["one", "two", "three"];
        for (name, (environment, mut server)) in
            names.into_iter().zip(join_all(names.map(serve)).await)
        {
            let (mut stream, mut reply) = (
                environment
                    .connect_to_port(environment.get_port())
                    .await
                    .unwrap(),
                String::new(),
            );
            stream
                .write_all(b"GET /name HTTP/1.0\r\n\r\n")
                .await
                .unwrap();
            stream.read_to_string(&mut reply).await.unwrap();
            assert!(reply.ends_with(name), "{reply}");
            let fetch = "from urllib.request import *; print(urlopen('http://localhost:$PORT/name').read().decode())";
            assert_eq!(
                assert_succeeds(&environment, &format!("python3 -c \"{fetch}\""))
                    .await
                    .trim(),
                name
            );
            server.kill_and_wait().await;
            assert!(
                server.get_stderr().contains("GET /name")
                    && environment
                        .connect_to_port(environment.get_port())
                        .await
                        .is_err()
            );
        }
    }
}

#[tokio::test]
async fn many_environments_run_concurrently() {
    for tier in list_confining_tiers() {
        let (sandbox, policy) = (
            start_sandbox(create_options(tier, &[])).await,
            SandboxPolicy::default(),
        );
        let environments: Vec<_> = (0..50)
            .flat_map(|_| sandbox.create_environment(&policy))
            .collect();
        let ports: BTreeSet<_> = join_all(
            environments
                .iter()
                .map(|environment| assert_succeeds(environment, "echo $PORT")),
        )
        .await
        .into_iter()
        .collect();
        assert_eq!(
            (environments.len(), ports.len()),
            (50, if tier == Tier::Namespaces { 1 } else { 50 })
        );
    }
}

#[tokio::test]
async fn spawned_program_communicates_through_its_pipes() {
    for tier in list_all_tiers() {
        let environment = create_environment(tier, Network::None).await;
        write_file(environment.get_workspace_path(), "sub/greeting", "hello");
        let script =
            "read a; read b <&3; echo $(cat greeting) $a; echo $WORD $b >&4; echo oops >&2; exit 7";
        let (env, cwd) = (vec![("WORD".into(), "bye".into())], Some("sub".into()));
        let mut process = environment
            .spawn_process(CommandSpec {
                env,
                cwd,
                pipes: true,
                ..CommandSpec::new(["sh", "-c", script])
            })
            .await
            .unwrap();
        let (mut pipe_input, mut pipe_output) = process.pipes.take().unwrap();
        process
            .stdin
            .take()
            .unwrap()
            .write_all(b"in\n")
            .await
            .unwrap();
        pipe_input.write_all(b"three\n").await.unwrap();
        let mut received = String::new();
        process
            .stdout
            .take()
            .unwrap()
            .read_to_string(&mut received)
            .await
            .unwrap();
        pipe_output.read_to_string(&mut received).await.unwrap();
        assert_eq!(received, "hello in\nbye three\n");
        assert_eq!(
            (process.wait_for_exit().await.unwrap(), process.get_stderr()),
            (ProcessExit::Code(7), "oops\n".into())
        );

        let mut missing = environment
            .spawn_process(CommandSpec::new(["no-such-program"]))
            .await
            .unwrap();
        assert_eq!(
            missing.wait_for_exit().await.unwrap(),
            ProcessExit::Code(127)
        );
        assert!(
            missing
                .get_stderr()
                .contains("cannot start no-such-program")
        );
    }
}

#[tokio::test]
async fn no_process_outlives_its_command() {
    for tier in list_all_tiers() {
        let (environment, sleep) = (
            create_environment(tier, Network::None).await,
            SleepCommand::new(),
        );
        let line_with_exit = format!(
            "{} & until [ -e go ]; do sleep 0.01; done",
            sleep.format_with_daemon()
        );
        tokio::join!(assert_succeeds(&environment, &line_with_exit), async {
            sleep.wait_for_count(2).await;
            write_file(environment.get_workspace_path(), "go", "");
        });
        assert_eq!(sleep.count_running(), 0);

        let line = sleep.format_with_daemon();
        let output = environment
            .run_shell(&line, Duration::from_millis(200))
            .await
            .unwrap();
        assert_eq!(output.exit, ProcessExit::TimedOut);
        sleep.wait_for_count(0).await;

        tokio::select! {
            output = environment.run_shell(&line, TIMEOUT) => panic!("{output:?}"),
            () = sleep.wait_for_count(2) => {}
        }
        sleep.wait_for_count(0).await;

        assert_succeeds(
            &environment,
            "mkdir -p locked/in && chmod 0 locked/in locked",
        )
        .await;
        assert_succeeds(
            &environment,
            "python3 -c 'import os\nfor _ in range(3000): os.mkdir(\"d\"); os.chdir(\"d\")'",
        )
        .await;
        let _process = environment
            .spawn_process(CommandSpec::from_shell_line(&line))
            .await
            .unwrap();
        sleep.wait_for_count(2).await;
        let root = environment
            .get_workspace_path()
            .ancestors()
            .nth(2)
            .unwrap()
            .to_owned();
        drop(environment);
        assert!(sleep.count_running() == 0 && !root.exists());
    }
}

#[tokio::test]
async fn killing_owner_removes_processes_and_directories() {
    if let Ok(instructions) = std::env::var("TEST_OWNER") {
        let [tier, path_file, line] = instructions.splitn(3, '\n').collect::<Vec<_>>()[..] else {
            panic!("{instructions}")
        };
        let environment = create_environment(tier.parse().unwrap(), Network::None).await;
        fs::write(
            path_file,
            environment.get_workspace_path().to_str().unwrap(),
        )
        .unwrap();
        panic!("not killed: {}", assert_succeeds(&environment, line).await);
    }
    for tier in list_all_tiers() {
        let (sleep, path_file) = (SleepCommand::new(), tempfile::NamedTempFile::new().unwrap());
        let mut owner = create_test_command(
            &std::env::current_exe().unwrap(),
            "processes::killing_owner",
        );
        owner.env(
            "TEST_OWNER",
            format!(
                "{tier}\n{}\n{}",
                path_file.path().display(),
                sleep.format_with_daemon()
            ),
        );
        let mut owner = owner.stdout(Stdio::null()).spawn().unwrap();
        sleep.wait_for_count(2).await;
        owner.kill().unwrap();
        owner.wait().unwrap();
        sleep.wait_for_count(0).await;

        let workspace = PathBuf::from(fs::read_to_string(path_file.path()).unwrap());
        let _next_run = start_sandbox(create_options(tier, &[])).await;
        wait_until("the stale root is removed", async || {
            !workspace.ancestors().nth(2).unwrap().exists()
        })
        .await;
    }
}

#[tokio::test]
async fn resource_limits_stop_commands() {
    for tier in list_confining_tiers() {
        let low_limits = [
            ("TWINTRACK_SANDBOX_MEMORY_MIB", "128"),
            ("TWINTRACK_SANDBOX_DISK_MIB", "16"),
        ];
        let environment = start_sandbox(create_options(tier, &low_limits))
            .await
            .create_environment(&SandboxPolicy::default())
            .unwrap();
        let format_allocation = |mib: u32| {
            format!("python3 -c 'import time; held = b\"x\" * ({mib} << 20); time.sleep(300)'")
        };
        assert!(
            assert_fails(&environment, &format_allocation(200))
                .await
                .contains("MemoryError")
        );
        let sleep = SleepCommand::new();
        for (line, reason) in [
            (
                format!("{0} & {0} & {0}", format_allocation(60)),
                "used more than 128 MiB of memory",
            ),
            (
                format!("for i in $(seq 600); do sleep {} & done; wait", sleep.0),
                "ran more than 512 processes at once",
            ),
            (
                "head -c 17M /dev/zero >big; s=$?; rm big; exit $s".into(),
                "wrote a file that is too large",
            ),
            (
                "for i in $(seq 300); do head -c 1M /dev/zero >$i; sleep 0.01; done".into(),
                "used more than 16 MiB of disk",
            ),
        ] {
            let exit = environment.run_shell(&line, TIMEOUT).await.unwrap().exit;
            // The largest file also fills the disk, and the resource monitor may see that first.
            if !(reason.ends_with("too large")
                && exit == ProcessExit::Limit("used more than 16 MiB of disk".into()))
            {
                assert_eq!(exit, ProcessExit::Limit(reason.into()));
            }
            environment.run_shell("rm -f big", TIMEOUT).await.unwrap();
        }
        assert_eq!(sleep.count_running(), 0);

        let text = assert_succeeds(
            &environment,
            "rm *; echo first; yes | head -c 20000000; echo last",
        )
        .await;
        assert!(text.starts_with("first\n") && text.ends_with("last\n") && text.len() < 257 << 10);
        assert!(text.contains(&format!(
            "[… {} bytes left out …]",
            20_000_011 - (256 << 10)
        )));
    }
}
