//! Confines the code that a model wrote. `docs/sandbox.md` lists the guarantees.
//!
//! A [`Sandbox`] creates [`SandboxEnvironment`]s. Each has an init process, which confines itself
//! once and then forks a supervisor for every command. One fork server forks all init processes.

mod environment;
mod fork_server;
mod init;
mod installations;
mod ipc;
mod layout;
mod limitation;
mod paths;
mod policy;
mod process;
mod root;
mod seatbelt;
mod shared;
mod tier;
mod toolchains;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use color_eyre::eyre::{self, WrapErr, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub use environment::{ProcessOutput, SandboxEnvironment};
pub use init::run_fork_server_if_requested;
pub use limitation::TierLimitation;
pub use policy::{Mount, Network, SandboxPolicy};
pub use process::{CommandSpec, Process, ProcessExit};
pub use tier::Tier;

use crate::files::{Directory, Files};
use crate::sync::lock_mutex;
use fork_server::ForkServer;
use ipc::ResourceLimits;
use root::RootDirectory;
use shared::SandboxShared;
use toolchains::Toolchains;

#[derive(Clone, Debug, Default)]
pub struct SandboxOptions {
    pub is_disabled: bool,
    /// Unreadable even where they lie inside a system or toolchain directory.
    pub hidden_paths: Vec<PathBuf>,
    /// The user's environment variables, read to find toolchains and settings and never inherited.
    pub env: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Sandbox {
    tier: Tier,
    shared: Arc<SandboxShared>,
}

impl Sandbox {
    /// Uses the strongest tier that passes the confinement probe on this machine.
    pub async fn start_sandbox(options: SandboxOptions) -> eyre::Result<Self> {
        // `/proc/self/exe` stays valid if the binary is replaced during a run.
        let current_binary = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        Self::start_with_init_binary(options, &current_binary).await
    }

    /// For programs, such as tests, whose own `main` does not call
    /// [`run_fork_server_if_requested`].
    pub async fn start_with_init_binary(
        options: SandboxOptions,
        init_binary: &Path,
    ) -> eyre::Result<Self> {
        let tiers = list_candidate_tiers(&options)?;
        raise_open_file_limit();
        let shared = Arc::new(SandboxShared {
            limits: ResourceLimits {
                memory: read_mebibyte_setting(&options, "TWINTRACK_SANDBOX_MEMORY_MIB", 4096)?,
                disk: read_mebibyte_setting(&options, "TWINTRACK_SANDBOX_DISK_MIB", 8192)?,
            },
            root: RootDirectory::create_root(&options.env)?,
            fork_server: ForkServer::start_server(init_binary)
                .wrap_err("cannot start the sandbox")?,
            staged: Mutex::default(),
            toolchains: Mutex::new(Toolchains::from_environment(
                &options.env,
                &options.hidden_paths,
            )),
        });
        let mut failures = String::new();
        for tier in tiers {
            let sandbox = Self {
                tier,
                shared: shared.clone(),
            };
            match sandbox.probe_confinement().await {
                Ok(()) => return Ok(sandbox),
                Err(error) => failures += &format!("\n  {tier}: {error}"),
            }
        }
        let remedy = if cfg!(target_os = "linux") {
            "It needs user namespaces (Linux 5.12 or later; in Docker, a seccomp profile that allows them) \
             or Landlock (Linux 6.2 or later). On Windows, use WSL2."
        } else {
            "It needs /usr/bin/sandbox-exec, which does not work inside another sandbox."
        };
        bail!(
            "the sandbox cannot start here:{failures}\n{remedy}\nTo run the model's code unconfined, pass --no-sandbox."
        )
    }

    pub fn get_tier(&self) -> Tier {
        self.tier
    }

    /// Makes the programs that `lines` name readable where they are in a personal directory on
    /// `PATH`, such as `~/bin`. Each line is a program name or a shell command. It affects only
    /// environments that are opened afterwards.
    pub fn allow_programs(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        let is_separator =
            |character: char| character.is_whitespace() || ";&|()<>`'\"=".contains(character);
        let mut toolchains = lock_mutex(&self.shared.toolchains);
        for line in lines {
            for name in line
                .as_ref()
                .split(is_separator)
                .filter(|word| !word.is_empty() && !word.contains('/'))
            {
                toolchains.allow_program(name);
            }
        }
    }

    /// Whether a command under `policy` would find the program `name`.
    pub fn has_program(&self, name: &str, policy: &SandboxPolicy) -> bool {
        let toolchains = lock_mutex(&self.shared.toolchains);
        let mounts: Vec<_> = policy
            .mounts
            .iter()
            .map(|mount| (mount.variable.clone(), mount.host.clone()))
            .collect();
        let is_visible = |file: &Path| {
            let is_mounted = mounts
                .iter()
                .any(|(_, host)| host.canonicalize().is_ok_and(|host| file.starts_with(host)));
            self.tier == Tier::Off || is_mounted || toolchains.is_readable(file)
        };
        let policy_path = policy
            .path
            .iter()
            .map(|directory| PathBuf::from(policy::expand_variable(directory, &mounts)));
        let mut files = policy_path
            .chain(toolchains.path.clone())
            .flat_map(|directory| directory.join(name).canonicalize());
        files.any(|file| paths::is_executable(&file) && is_visible(&file))
    }

    /// Writes `files`, once per content, to a directory for a read-only [`Mount`]. It lasts as long
    /// as the sandbox.
    pub fn stage_files(&self, files: &Files) -> io::Result<PathBuf> {
        let mut staged = lock_mutex(&self.shared.staged);
        if let Some((_, path)) = staged
            .iter()
            .find(|(staged_files, _)| staged_files == files)
        {
            return Ok(path.clone());
        }
        let path = self.shared.root.create_subdirectory()?;
        Directory::open_existing(&path)?.sync_files(files)?;
        staged.push((files.clone(), path.clone()));
        Ok(path)
    }

    /// Creates an empty workspace with a private temporary directory and network.
    pub fn create_environment(&self, policy: &SandboxPolicy) -> io::Result<SandboxEnvironment> {
        SandboxEnvironment::create_environment(self.tier, &self.shared, policy, None)
    }

    /// Verifies that a command can run a script that it writes, and cannot reach a file or a port
    /// outside.
    async fn probe_confinement(&self) -> eyre::Result<()> {
        if self.tier == Tier::Off {
            return Ok(());
        }
        let canary = self.shared.root.create_subdirectory()?.join("canary");
        std::fs::write(&canary, "canary\n")?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        let policy = SandboxPolicy {
            env: vec![("CANARY".into(), canary.display().to_string())],
            ..SandboxPolicy::default()
        };
        let environment =
            SandboxEnvironment::create_environment(self.tier, &self.shared, &policy, Some(port))?;
        let mut escape_attempts = r#"true <"$CANARY" || true >>"$CANARY""#.to_owned();
        let mut line = "echo true >inside".to_owned();
        // In namespaces, the init process tests the port, and no outside path exists to `chmod`.
        // Under Landlock, `chmod` tests the broker, which also guards the port.
        if self.tier != Tier::Namespaces {
            line += " && chmod +x inside && ./inside";
            escape_attempts += r#" || chmod 600 "$CANARY""#;
        }
        if self.tier == Tier::Seatbelt {
            escape_attempts += &format!(" || nc -z 127.0.0.1 {port}");
        }
        line += &format!(" && ! {{ {escape_attempts}; }}");
        let output = environment
            .run_shell(&line, Duration::from_secs(20))
            .await?;
        if output.exit != ProcessExit::Code(0)
            || !environment.get_workspace_path().join("inside").exists()
        {
            bail!(
                "the probe command was not confined, or failed to run. {}",
                output.text.trim()
            );
        }
        Ok(())
    }
}

/// Resolves the program `name` on an environment's `PATH`, without starting a sandbox.
pub fn find_program(name: &str, env: &BTreeMap<String, String>) -> Option<PathBuf> {
    Toolchains::from_environment(env, &[])
        .path
        .iter()
        .find_map(|directory| directory.join(name).canonicalize().ok())
}

fn list_candidate_tiers(options: &SandboxOptions) -> eyre::Result<Vec<Tier>> {
    if options.is_disabled {
        return Ok(vec![Tier::Off]);
    }
    let native_tiers = if cfg!(target_os = "linux") {
        vec![Tier::Namespaces, Tier::Landlock]
    } else {
        vec![Tier::Seatbelt]
    };
    let Some(name) = options
        .env
        .get("TWINTRACK_SANDBOX")
        .filter(|name| !name.is_empty())
    else {
        return Ok(native_tiers);
    };
    if let Ok(tier) = name.parse()
        && native_tiers.contains(&tier)
    {
        return Ok(vec![tier]);
    }
    let names: Vec<_> = native_tiers.iter().map(Tier::to_string).collect();
    bail!(
        "TWINTRACK_SANDBOX is {name:?}; use {}. Only --no-sandbox turns the sandbox off.",
        names.join(" or ")
    )
}

/// An active environment holds four descriptors, which soon exhausts the usual soft limit of 256 or
/// 1024.
fn raise_open_file_limit() {
    const MACOS_MAX_OPEN_FILES: u64 = 10_240;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(
            Resource::RLIMIT_NOFILE,
            soft.max(MACOS_MAX_OPEN_FILES.min(hard)),
            hard,
        );
    }
}

/// Returns the value of the variable `name` in bytes.
fn read_mebibyte_setting(
    options: &SandboxOptions,
    name: &str,
    default_mib: u64,
) -> eyre::Result<u64> {
    let Some(text) = options.env.get(name) else {
        return Ok(default_mib << 20);
    };
    match text.trim().parse::<u32>() {
        Ok(mib @ 16..) => Ok(u64::from(mib) << 20),
        _ => bail!("{name} is {text:?}; use a whole number of MiB, 16 or more"),
    }
}
