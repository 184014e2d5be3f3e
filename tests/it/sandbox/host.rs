//! Conditions on the host that must change neither what is readable nor what passes.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::{env, fs};

use twintrack::sandbox::{Network, Sandbox, SandboxPolicy, Tier};

use super::{
    assert_fails, assert_succeeds, create_environment, create_options, get_init_binary,
    list_confining_tiers, start_sandbox, write_file,
};

#[tokio::test]
async fn personal_path_directory_shows_only_toolchains_and_allowed_programs() {
    for tier in list_confining_tiers() {
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path();
        let write_program = |path: &str| write_file(home, path, &format!("#!/bin/sh\necho {path}"));
        for path in ["bin/linter", "bin/node", ".local/bin/formatter"] {
            write_program(path);
        }
        symlink(
            write_program("dotfiles/scripts/linked"),
            home.join("bin/linked"),
        )
        .unwrap();
        write_file(home, "pipx/tool/pyvenv.cfg", "");
        symlink(
            write_program("runtime/bin/python3.99"),
            home.join("pipx/tool/python"),
        )
        .unwrap();
        let tool = write_file(
            home,
            "pipx/tool/bin/tool",
            "#!/bin/sh\n$(dirname $(readlink -f $0))/python",
        );
        fs::rename(
            home.join("pipx/tool/python"),
            home.join("pipx/tool/bin/python"),
        )
        .unwrap();
        symlink(tool, home.join(".local/bin/tool")).unwrap();
        let secrets =
            "bin/tokens.env bin/deploy .local/bin/deploy .local/lib/notes dotfiles/scripts/deploy";
        let secrets: Vec<_> = secrets
            .split(' ')
            .map(|path| write_file(home, path, "secret"))
            .collect();
        fs::set_permissions(&secrets[0], fs::Permissions::from_mode(0o600)).unwrap();

        let path = env::join_paths(["bin", ".local/bin"].map(|name| home.join(name))).unwrap();
        let sandbox = start_sandbox(create_options(
            tier,
            &[
                ("HOME", home.to_str().unwrap()),
                ("PATH", path.to_str().unwrap()),
            ],
        ))
        .await;
        assert!(!sandbox.has_program("linter", &SandboxPolicy::default()));
        sandbox.allow_programs([
            "linter",
            "cat tokens.env|formatter && timeout 5 'linked'; tool",
        ]);
        assert!(sandbox.has_program("linter", &SandboxPolicy::default()));
        let environment = sandbox
            .create_environment(&SandboxPolicy::default())
            .unwrap();
        assert_eq!(
            assert_succeeds(
                &environment,
                "linter && node && formatter && linked && tool"
            )
            .await,
            "bin/linter\nbin/node\n.local/bin/formatter\ndotfiles/scripts/linked\nruntime/bin/python3.99\n"
        );
        for secret in secrets {
            assert_fails(&environment, &format!("cat {secret}")).await;
        }
    }
}

/// Runs itself again in a mount namespace of its own, where the directories are remounted.
#[tokio::test]
async fn noexec_tmp_is_avoided_or_refused() {
    if let Ok(expected) = env::var("TEST_NOEXEC") {
        for tier in list_confining_tiers() {
            if expected == "accepted" {
                let environment = create_environment(tier, Network::None).await;
                let line = "echo 'echo ran' >script && chmod +x script && cp script $TMPDIR && ./script && $TMPDIR/script";
                assert_eq!(assert_succeeds(&environment, line).await, "ran\nran\n");
            } else {
                let options = create_options(tier, &[("XDG_CACHE_HOME", "/tmp/cache")]);
                let error = Sandbox::start_with_init_binary(options, &get_init_binary())
                    .await
                    .err()
                    .unwrap()
                    .to_string();
                assert!(
                    error.contains("/tmp: it is mounted noexec")
                        && error.contains("XDG_CACHE_HOME"),
                    "{error}"
                );
            }
        }
        return;
    }
    if !list_confining_tiers().contains(&Tier::Namespaces) || get_init_binary().starts_with("/tmp")
    {
        return eprintln!("skipped: it needs user namespaces, and a binary outside /tmp");
    }
    for (expected, options) in [("accepted", "exec"), ("refused", "noexec")] {
        let script = format!(
            "mount -t tmpfs -o noexec tmpfs /tmp && mount -t tmpfs -o {options} tmpfs /var/tmp && \
            exec \"$0\" noexec_tmp_is_avoided"
        );
        let mut command = Command::new("unshare");
        command
            .args(["-Urm", "sh", "-c", &script])
            .arg(env::current_exe().unwrap())
            .env("TEST_NOEXEC", expected);
        let output = command.output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"),
            "{output:?}"
        );
    }
}
