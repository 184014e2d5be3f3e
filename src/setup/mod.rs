//! Installs a scenario's packages once, and mounts them read-only in every environment.

mod host;
mod index;
mod relocate;

use std::collections::BTreeMap;
use std::fs::{self, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use color_eyre::eyre::{OptionExt, Result, WrapErr, bail, ensure};

pub use host::{Host, allow_check_programs};

use crate::files::{self, Directory, File, Files};
use crate::sandbox::{
    self, CommandSpec, Mount, Network, ProcessExit, Sandbox, SandboxEnvironment, SandboxPolicy,
};
use crate::scenario::Scenario;
use crate::{clock, text};

const STEP_TIMEOUT: Duration = Duration::from_mins(30);

type Env = BTreeMap<String, String>;

/// Whether a race could start without installing anything.
pub fn is_ready(scenario: &Scenario, env: &Env) -> bool {
    !scenario.manifest.setup.installs_packages()
        || CacheEntry::from_scenario(scenario, env).is_ok_and(|entry| entry.is_complete())
}

/// Installs the packages unless they are cached. Returns the policy that gives an environment
/// access to them.
pub async fn prepare_packages(
    scenario: &Scenario,
    sandbox: &Sandbox,
    host: &Host,
) -> Result<SandboxPolicy> {
    let setup = &scenario.manifest.setup;
    let mut policy = SandboxPolicy::default();
    if setup.installs_packages() {
        let entry = CacheEntry::from_scenario(scenario, &host.env)?;
        if !entry.is_complete() {
            get_consent(scenario, host)?;
            install_packages(scenario, &entry, sandbox, host)
                .await
                .wrap_err_with(|| format!("cannot set up {}", scenario.name))?;
        }
        policy = relocate::build_policy(&entry.directory)?;
        policy.mounts.push(entry.to_mount(false));
    }
    policy.env.extend(setup.env.clone());
    Ok(policy)
}

/// One set-up's directory in the cache. A virtual environment cannot be moved, so it is built
/// there.
struct CacheEntry {
    directory: PathBuf,
}

impl CacheEntry {
    fn from_scenario(scenario: &Scenario, env: &Env) -> Result<Self> {
        let get_absolute_path = |name| {
            env.get(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let cache = get_absolute_path("XDG_CACHE_HOME")
            .or_else(|| Some(get_absolute_path("HOME")?.join(".cache")));
        let cache = cache
            .ok_or_eyre("there is no cache directory for packages; set HOME or XDG_CACHE_HOME")?;
        let setup = &scenario.manifest.setup;
        let mut inputs = if setup.has_run() {
            scenario.starter.clone()
        } else {
            Files::new()
        };
        let interpreters = if setup.has_run() {
            &["python3", "node"][..]
        } else {
            &["python3"]
        };
        let interpreters: Vec<_> = interpreters
            .iter()
            .filter_map(|name| sandbox::find_program(name, env))
            .map(|path| (path.metadata().map(|metadata| metadata.len()).ok(), path))
            .collect();
        inputs.insert(
            String::new(),
            File::new(format!(
                "{:?} {:?} {interpreters:?}",
                list_steps(scenario),
                setup.env
            )),
        );
        Ok(Self {
            directory: cache
                .join("twintrack/deps")
                .join(files::compute_fingerprint(&inputs)),
        })
    }

    /// Written last, and beside the directory, where no installer can write.
    fn get_marker_path(&self) -> PathBuf {
        self.directory.with_extension("complete")
    }

    fn is_complete(&self) -> bool {
        self.get_marker_path().exists() && self.directory.exists()
    }

    fn to_mount(&self, writable: bool) -> Mount {
        Mount {
            writable,
            same_path: true,
            ..Mount::new_read_only("DEPS", &self.directory)
        }
    }

    /// The lock is held until the returned file is dropped or this process exits.
    async fn acquire_lock(&self, host: &Host) -> Result<fs::File> {
        let cache = self.directory.parent().unwrap_or(Path::new("/"));
        let opened = fs::create_dir_all(cache)
            .and_then(|()| fs::File::create(self.directory.with_extension("lock")));
        let lock = opened
            .wrap_err_with(|| format!("cannot write to {}; set XDG_CACHE_HOME", cache.display()))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            host.report_progress(
                "Waiting for another twintrack that is installing the same packages".to_owned(),
            );
        }
        Ok(tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??)
    }
}

/// The shell commands of a set-up, which are also shown to the user for consent.
fn list_steps(scenario: &Scenario) -> Vec<String> {
    let setup = &scenario.manifest.setup;
    let packages: Vec<_> = setup
        .pip
        .iter()
        .map(|package| format!("'{}'", package.0))
        .collect();
    let mut steps = Vec::new();
    if !packages.is_empty() {
        steps.push(format!(
            "python3 -m venv .venv && .venv/bin/python -m pip install {}",
            packages.join(" ")
        ));
    }
    if setup.has_run() {
        steps.push(setup.run.trim().to_owned());
    }
    steps
}

fn get_consent(scenario: &Scenario, host: &Host) -> Result<()> {
    if host.has_consent || scenario.is_bundled() {
        return Ok(());
    }
    let variables = scenario
        .manifest
        .setup
        .env
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let lines: Vec<_> = variables.chain(list_steps(scenario)).collect();
    let request = format!(
        "{} has a set-up, which runs in the sandbox with your network and your package index settings:\n  {}",
        scenario.name,
        text::to_printable(&lines.join("\n")).replace('\n', "\n  ")
    );
    let Some(confirm) = &host.confirm_setup else {
        bail!("{request}\nTo allow it, pass --allow-setup.")
    };
    ensure!(
        confirm(request),
        "the set-up of {} was declined",
        scenario.name
    );
    Ok(())
}

async fn install_packages(
    scenario: &Scenario,
    entry: &CacheEntry,
    sandbox: &Sandbox,
    host: &Host,
) -> Result<()> {
    let setup = &scenario.manifest.setup;
    let _lock = entry.acquire_lock(host).await?;
    if entry.is_complete() {
        return Ok(());
    }
    let start_time = Instant::now();
    host.report_progress(format!("Setting up {} (needed only once)", scenario.name));
    let _ = fs::remove_file(entry.get_marker_path());
    if entry.directory.exists() {
        fs::remove_dir_all(&entry.directory)
            .wrap_err_with(|| format!("cannot clear {}", entry.directory.display()))?;
    }
    let starter = if setup.has_run() {
        scenario.starter.clone()
    } else {
        Files::new()
    };
    Directory::create_all(&entry.directory)?.sync_files(&starter)?;

    let settings = index::IndexSettings::from_environment(&host.env);
    let policy = SandboxPolicy {
        mounts: settings
            .iter_mounts()
            .chain([entry.to_mount(true)])
            .collect(),
        path: vec![relocate::VENV_PROGRAMS.to_owned()],
        env: settings
            .variables
            .into_iter()
            .chain(setup.env.clone())
            .collect(),
        network: Network::Host,
        ..SandboxPolicy::default()
    };
    let environment = sandbox.create_environment(&policy)?;
    Directory::open_existing(environment.get_scratch_path())?.sync_files(&settings.home_files)?;
    for step in list_steps(scenario) {
        run_step(&step, &environment, host).await?;
    }
    if relocate::has_crates(environment.get_scratch_path(), &entry.directory) {
        run_step(relocate::VENDOR_CRATES, &environment, host).await?;
    }
    relocate::detach_starter(&entry.directory, &starter)?;
    fs::write(entry.get_marker_path(), &scenario.name)?;
    host.report_progress(format!(
        "Set up {} in {}",
        scenario.name,
        text::format_duration(start_time.elapsed().as_millis() as u64)
    ));
    Ok(())
}

async fn run_step(line: &str, environment: &SandboxEnvironment, host: &Host) -> Result<()> {
    let mut process = environment
        .spawn_process(CommandSpec {
            cwd: Some("$DEPS".to_owned()),
            ..CommandSpec::from_shell_line(line)
        })
        .await?;
    let start_time = clock::get_active_time();
    let mut reported_line = String::new();
    let exit = loop {
        match tokio::time::timeout(Duration::from_secs(1), process.wait_for_exit()).await {
            Ok(exit) => break exit?,
            Err(_) if clock::get_active_time() - start_time > STEP_TIMEOUT => {
                break ProcessExit::TimedOut;
            }
            Err(_) => {
                let last_line = text::to_single_line(
                    process
                        .get_stderr()
                        .trim_end()
                        .lines()
                        .next_back()
                        .unwrap_or_default(),
                    76,
                );
                if last_line != reported_line {
                    host.report_progress(format!("  {last_line}"));
                    reported_line = last_line;
                }
            }
        }
    };
    let reason = match exit {
        ProcessExit::Code(0) => return Ok(()),
        ProcessExit::Code(code) => format!("ended with exit {code}"),
        ProcessExit::TimedOut => format!(
            "took more than {}",
            humantime::format_duration(STEP_TIMEOUT)
        ),
        ProcessExit::Limit(limit) => limit,
    };
    bail!(
        "`{}` {reason}:\n{}\nSet-up needs the network once. Check that, and [setup] in scenario.toml.",
        text::to_single_line(line, 120),
        text::keep_head_and_tail(process.get_stderr().trim(), 2000)
    )
}
