//! The files, processes and servers that a command cannot access.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixDatagram, UnixListener};

use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr};
use tempfile::tempdir;
use twintrack::files::{File, Files};
use twintrack::sandbox::{Mount, Network, SandboxPolicy, Tier};

use super::{
    TIMEOUT, assert_fails, assert_succeeds, create_environment, create_options, list_all_tiers,
    list_confining_tiers, start_sandbox, wait_until, write_file,
};

#[tokio::test]
async fn files_outside_can_be_neither_read_nor_changed() {
    for tier in list_confining_tiers() {
        let outside = tempdir().unwrap();
        let canary = write_file(outside.path(), "canary", "secret");
        let sandbox = start_sandbox(create_options(tier, &[])).await;
        let policy = SandboxPolicy::default();
        let (environment, other_environment) = (
            sandbox.create_environment(&policy).unwrap(),
            sandbox.create_environment(&policy).unwrap(),
        );
        for file in [
            &canary,
            &write_file(other_environment.get_workspace_path(), "answer", "secret"),
            &write_file(other_environment.get_scratch_path(), "note", "secret"),
        ] {
            for attempt in [
                "cat $F",
                "echo >>$F",
                "rm $F",
                "mv $F .",
                "ln $F hard",
                "ln -sf $F soft; cat soft",
            ] {
                assert_fails(&environment, &format!("F={file}; {attempt}")).await;
            }
            assert_fails(&environment, &format!("touch {file}.new")).await;
            assert_fails(&environment, &format!("ls $(dirname {file})")).await;
            assert_fails(
                &environment,
                &format!("python3 -c 'import os; os.truncate(\"{file}\", 0)'"),
            )
            .await;
            assert_eq!(fs::read_to_string(file).unwrap(), "secret");
        }
        assert!(
            assert_succeeds(&environment, "grep CapEff /proc/self/status")
                .await
                .ends_with("\t0000000000000000\n")
        );
    }
}

#[tokio::test]
async fn mounts_are_read_only_by_default_and_private_to_their_environment() {
    for tier in list_confining_tiers() {
        let sandbox = start_sandbox(create_options(tier, &[])).await;
        let checks = sandbox
            .stage_files(&Files::from([("a/test".into(), File::new("held out"))]))
            .unwrap();
        let cache = tempfile::Builder::new()
            .prefix("with space é")
            .tempdir()
            .unwrap();
        write_file(cache.path(), "bin/tool", "#!/bin/sh\necho $CACHE $DATA");
        let cached = Mount {
            writable: true,
            same_path: true,
            ..Mount::new_read_only("CACHE", cache.path())
        };
        let policy = SandboxPolicy {
            mounts: vec![Mount::new_read_only("CHECKS", &checks), cached],
            path: vec!["$CACHE/bin".into()],
            env: vec![("DATA".into(), "$CHECKS/a".into())],
            ..SandboxPolicy::default()
        };
        let environment = sandbox.create_environment(&policy).unwrap();
        assert_eq!(
            assert_succeeds(&environment, "cat $DATA/test; touch \"$CACHE/new\"").await,
            "held out"
        );
        assert!(cache.path().join("new").exists());
        let sandbox_path = if tier == Tier::Namespaces {
            "/checks"
        } else {
            "$CHECKS"
        };
        assert_eq!(
            assert_succeeds(&environment, "tool").await,
            format!("{} {sandbox_path}/a\n", cache.path().display())
        );
        assert_fails(&environment, "echo >$DATA/test").await;
        assert_fails(&environment, "touch $CHECKS/new").await;
        assert_fails(&environment, "chmod 0 $DATA/test").await;
        assert!(
            sandbox.has_program("tool", &policy)
                && !sandbox.has_program("tool", &SandboxPolicy::default())
        );
        assert_fails(
            &sandbox
                .create_environment(&SandboxPolicy::default())
                .unwrap(),
            &format!("cat {}/a/test", checks.display()),
        )
        .await;

        for invalid_mount in [
            Mount::new_read_only("USR", &checks),
            Mount::new_read_only("../X", &checks),
            Mount::new_read_only("X", "/no/such"),
        ] {
            assert!(
                sandbox
                    .create_environment(&SandboxPolicy {
                        mounts: vec![invalid_mount],
                        ..SandboxPolicy::default()
                    })
                    .is_err()
            );
        }
    }
}

#[tokio::test]
async fn only_toolchains_are_readable_in_home_directory() {
    for tier in list_confining_tiers() {
        let directory = tempdir().unwrap();
        let home = directory.path();
        let program = |path: &str| write_file(home, path, &format!("#!/bin/sh\necho {path}"));
        for path in [
            ".cargo/bin/tool",
            ".pyenv/shims/python3",
            ".pyenv/versions/3.99.1/bin/python3",
            "project/bin/own",
        ] {
            program(path);
        }
        write_file(home, ".pyenv/version", "3.99\r\n");
        fs::create_dir_all(home.join(".local/bin")).unwrap();
        symlink(program("kits/node/bin/node"), home.join(".local/bin/node")).unwrap();
        let readable_file = write_file(home, "venv/pyvenv.cfg", "shown");
        program("venv/bin/other");
        let secrets = ".env .cargo/credentials.toml .local/share/keys project/key venv/pip.conf venv/src/scenario/test";
        let secrets: Vec<_> = secrets
            .split(' ')
            .map(|path| write_file(home, path, "secret"))
            .collect();

        let directories = [
            "",
            ".cargo/bin",
            ".pyenv/shims",
            ".local/bin",
            "venv/bin",
            "project/bin",
        ]
        .map(|name| home.join(name));
        let path = std::env::join_paths(directories).unwrap();
        let mut options = create_options(
            tier,
            &[
                ("HOME", home.to_str().unwrap()),
                ("PATH", path.to_str().unwrap()),
            ],
        );
        options.env.remove("PYENV_VERSION");
        options.hidden_paths = vec![
            home.to_owned(),
            home.join("project"),
            home.join("venv/src/scenario"),
        ];
        let sandbox = start_sandbox(options).await;
        let environment = sandbox
            .create_environment(&SandboxPolicy::default())
            .unwrap();
        assert_eq!(
            assert_succeeds(
                &environment,
                &format!("tool && python3 && node && other && cat {readable_file}")
            )
            .await,
            ".cargo/bin/tool\n.pyenv/versions/3.99.1/bin/python3\nkits/node/bin/node\nvenv/bin/other\nshown"
        );
        for secret in secrets {
            assert_fails(&environment, &format!("grep secret {secret}")).await;
        }
        assert_fails(&environment, &format!("echo >{readable_file}")).await;
        assert!(
            sandbox.has_program("node", &SandboxPolicy::default())
                && !sandbox.has_program("own", &SandboxPolicy::default())
        );
    }
}

#[tokio::test]
async fn api_keys_and_other_processes_are_inaccessible() {
    let mut outside_process = tokio::process::Command::new("sleep");
    let outside_process = outside_process
        .arg("300")
        .env("CANARY_KEY", "secret")
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let pid = outside_process.id().unwrap();
    for tier in list_all_tiers() {
        let environment = start_sandbox(create_options(tier, &[("CANARY_KEY", "secret")]))
            .await
            .create_environment(&SandboxPolicy::default())
            .unwrap();
        assert!(
            !assert_succeeds(&environment, "env")
                .await
                .contains("secret")
        );
        assert_eq!(
            assert_succeeds(&environment, "ls /proc/self/fd").await,
            "0\n1\n2\n3\n",
            "the last is that of ls itself"
        );
        let read_environ = format!("grep -q secret /proc/{pid}/environ");
        if tier == Tier::Off {
            assert_succeeds(&environment, &read_environ).await;
        } else {
            assert_fails(&environment, &read_environ).await;
            assert_fails(&environment, &format!("ls /proc/{pid}/root/")).await;
            assert_fails(&environment, &format!("prlimit --pid {pid} --nofile=8")).await;
            assert_fails(&environment, &format!("renice -n 5 -p {pid}")).await;
        }
        let scoped = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .scope(landlock::Scope::Signal);
        if tier == Tier::Namespaces || tier == Tier::Landlock && scoped.is_ok() {
            assert_fails(&environment, &format!("kill -0 {pid}")).await;
        }
    }
}

#[tokio::test]
async fn servers_outside_are_reached_only_with_host_network() {
    let directory = tempdir().unwrap();
    let (stream, datagram) = (
        directory.path().join("stream"),
        directory.path().join("datagram"),
    );
    let _named = (
        UnixListener::bind(&stream).unwrap(),
        UnixDatagram::bind(&datagram).unwrap(),
    );
    let (tcp, udp) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let address = |local: std::net::SocketAddr| format!("('127.0.0.1', {})", local.port());
    let (tcp_address, udp_address) = (
        address(tcp.local_addr().unwrap()),
        address(udp.local_addr().unwrap()),
    );
    let python = |code: &str| format!("python3 -c \"from socket import *; {code}\"");
    let connect = python(&format!("socket().connect({tcp_address})"));
    let send = python(&format!(
        "socket(type=SOCK_DGRAM).sendto(b'x', {udp_address})"
    ));
    udp.set_nonblocking(true).unwrap();
    for tier in list_confining_tiers() {
        for network in [Network::None, Network::Loopback] {
            let environment = create_environment(tier, network).await;
            assert_fails(&environment, &connect).await;
            assert_fails(
                &environment,
                &python(&format!(
                    "socket().sendto(b'x', MSG_FASTOPEN, {tcp_address})"
                )),
            )
            .await;
            assert_fails(
                &environment,
                &python(&format!("socket(proto=262).connect({tcp_address})")),
            )
            .await;
            assert_fails(
                &environment,
                &python(&format!(
                    "socketpair(type=SOCK_DGRAM)[0].sendto(b'x', '{}')",
                    datagram.display()
                )),
            )
            .await;
            assert_fails(
                &environment,
                &python(&format!("socket(AF_UNIX).connect('{}')", stream.display())),
            )
            .await;
            environment.run_shell(&send, TIMEOUT).await.unwrap();
            assert!(udp.recv(&mut [0]).is_err());
        }
        assert_succeeds(
            &create_environment(tier, Network::Host).await,
            &format!("{connect} && {send}"),
        )
        .await;
        wait_until("the datagram arrives", async || udp.recv(&mut [0]).is_ok()).await;
    }
}
