//! One confined workspace, and the socket to its init process.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::io::Interest;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::OnceCell;

use super::fork_server::InitProcess;
use super::ipc::{self, InitConfig, Job, create_channel};
use super::layout::Layout;
use super::limitation::TierLimitation;
use super::policy::{Network, SandboxPolicy};
use super::process::{CommandSpec, Process, ProcessExit};
use super::root::remove_tree;
use super::shared::SandboxShared;
use super::tier::Tier;
use crate::clock;
use crate::sync::lock_mutex;

/// `$PORT` in a private network namespace, where every port is free.
const PRIVATE_PORT: u16 = 8000;
/// Below the range from which the kernel picks ports for outgoing connections.
const SHARED_PORTS: Range<u16> = 20_000..32_000;

#[derive(Clone, Debug)]
pub struct ProcessOutput {
    pub exit: ProcessExit,
    /// Standard output and error, interleaved. The middle of long output is omitted.
    pub text: String,
    pub duration_ms: u64,
}

/// Dropping an environment kills its processes and removes its directories.
pub struct SandboxEnvironment {
    workspace: PathBuf,
    scratch: PathBuf,
    layout: Layout,
    env: BTreeMap<String, String>,
    port_reservation: Option<UdpSocket>,
    init_config: InitConfig,
    /// Started lazily, so that an environment that only holds files costs no process.
    init_process: OnceCell<InitProcess>,
    shared: Arc<SandboxShared>,
}

impl SandboxEnvironment {
    pub(super) fn create_environment(
        tier: Tier,
        shared: &Arc<SandboxShared>,
        policy: &SandboxPolicy,
        canary_port: Option<u16>,
    ) -> io::Result<Self> {
        let network = policy.network;
        let directory = shared.root.create_subdirectory()?;
        let workspace = directory.join("workspace");
        let scratch = directory.join("tmp");
        let layout = Layout::new(tier, &workspace, &scratch, &policy.mounts)?;
        std::fs::create_dir(&workspace)?;
        std::fs::create_dir(&scratch)?;
        for (relative_path, target) in &policy.links {
            let link = workspace.join(relative_path);
            std::fs::create_dir_all(link.parent().unwrap_or(&workspace))?;
            symlink(target, link)?;
        }

        let (port, port_reservation) = if network == Network::Host || tier != Tier::Namespaces {
            let reservation = reserve_port()?;
            (reservation.local_addr()?.port(), Some(reservation))
        } else {
            (PRIVATE_PORT, None)
        };
        let toolchains = lock_mutex(&shared.toolchains);
        let mut permissions = [
            toolchains.list_permissions(network),
            layout.permissions.clone(),
        ]
        .concat();
        permissions.sort();
        let mut hidden = toolchains.get_hidden_paths().to_vec();
        hidden.retain(|path| {
            permissions
                .iter()
                .any(|permission| path.starts_with(&permission.host))
        });
        let limits = shared.limits;
        let init_config = InitConfig {
            tier,
            directory,
            permissions,
            hidden,
            network,
            redirects_tmp: policy.redirects_tmp && tier == Tier::Landlock,
            port,
            limits,
            canary_port,
        };
        let env = layout.build_env(&toolchains, policy, port);
        Ok(Self {
            workspace,
            scratch,
            layout,
            env,
            port_reservation,
            init_config,
            init_process: OnceCell::new(),
            shared: Arc::clone(shared),
        })
    }

    /// Sets up confinement in advance, so that the first command starts without delay.
    pub async fn start_init_process(&self) -> io::Result<()> {
        self.get_init_process().await.map(drop)
    }

    /// Kills the environment's processes and keeps its files. The next command starts a new init
    /// process.
    pub fn stop_init_process(&mut self) {
        self.init_process.take();
    }

    /// The workspace, on the host.
    pub fn get_workspace_path(&self) -> &Path {
        &self.workspace
    }

    /// `$TMPDIR` and `$HOME`, on the host.
    pub fn get_scratch_path(&self) -> &Path {
        &self.scratch
    }

    /// The host directory in which sandboxes are created: usually `/tmp`.
    pub fn get_parent_directory(&self) -> &Path {
        self.shared.root.get_parent_directory()
    }

    /// `$PORT`, which is reserved for this environment.
    pub fn get_port(&self) -> u16 {
        self.init_config.port
    }

    /// Expands a leading variable in `path`, such as `$TMPDIR/report.xml`, to the path that
    /// commands see.
    pub fn expand_path(&self, path: &str) -> String {
        self.layout.expand_variable(path)
    }

    /// Replaces the environment's host paths in `text` with their variables, as [`Self::run_shell`]
    /// does.
    pub fn mask_host_paths(&self, text: String) -> String {
        self.layout.mask_host_paths(text)
    }

    /// Runs the shell command `line` in the workspace. Its descendants are killed when it exits or
    /// when this future is dropped.
    pub async fn run_shell(&self, line: &str, timeout: Duration) -> io::Result<ProcessOutput> {
        let start_time = clock::get_active_time();
        let mut process = self
            .spawn_process(CommandSpec::from_shell_line(line))
            .await?;
        let exit = match clock::run_with_timeout(timeout, process.wait_for_exit()).await {
            Some(exit) => exit?,
            None => {
                process.kill_and_wait().await;
                ProcessExit::TimedOut
            }
        };
        Ok(ProcessOutput {
            exit,
            text: self.mask_host_paths(process.get_stderr()),
            duration_ms: (clock::get_active_time() - start_time).as_millis() as u64,
        })
    }

    /// Starts a program that runs until it exits or its handle is dropped. One that cannot start
    /// exits with code 127.
    pub async fn spawn_process(&self, command: CommandSpec) -> io::Result<Process> {
        let mut env = self.env.clone();
        env.extend(
            command
                .env
                .iter()
                .map(|(name, value)| (name.clone(), self.expand_path(value))),
        );
        let job = Job {
            argv: command
                .argv
                .iter()
                .map(|argument| self.expand_path(argument))
                .collect(),
            env,
            cwd: Path::new(&self.expand_path("$WORKSPACE"))
                .join(self.expand_path(command.cwd.as_deref().unwrap_or_default())),
            has_input: !command.captures_output,
        };
        let (mut process, descriptors) = Process::create_pipes(&command)?;
        self.send_request(ipc::RUN_COMMAND, descriptors).await?;
        process.send_job(&job).await?;
        Ok(process)
    }

    /// The last operation that was refused only because of the tier, in any command since the
    /// previous call.
    pub fn take_tier_limitation(&self) -> Option<TierLimitation> {
        TierLimitation::take_from_directory(&self.init_config.directory).ok()
    }

    /// Connects to a server on the environment's loopback.
    pub async fn connect_to_port(&self, port: u16) -> io::Result<TcpStream> {
        let socket = if self.init_config.tier == Tier::Namespaces {
            let (local_end, remote_end) = create_channel()?;
            self.send_request(ipc::CREATE_SOCKET, vec![remote_end])
                .await?;
            let (_, mut descriptors) = local_end
                .async_io(Interest::READABLE, || ipc::receive_descriptors(&local_end))
                .await?;
            let socket =
                std::net::TcpStream::from(descriptors.pop().ok_or(io::ErrorKind::UnexpectedEof)?);
            socket.set_nonblocking(true)?;
            TcpSocket::from_std_stream(socket)
        } else {
            TcpSocket::new_v4()?
        };
        socket.connect((Ipv4Addr::LOCALHOST, port).into()).await
    }

    async fn send_request(&self, kind: u8, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        self.get_init_process()
            .await?
            .send_request(kind, descriptors)
            .await
    }

    async fn get_init_process(&self) -> io::Result<&InitProcess> {
        self.init_process
            .get_or_try_init(|| {
                self.shared
                    .fork_server
                    .spawn_init_process(&self.init_config)
            })
            .await
    }
}

impl Drop for SandboxEnvironment {
    fn drop(&mut self) {
        let wait_for_shutdown = self.init_process.take().map(InitProcess::request_shutdown);
        let directory = self.init_config.directory.clone();
        let port_reservation = self.port_reservation.take();
        // The directory and the port must outlast the last process.
        self.shared.root.spawn_cleanup(move || {
            if let Some(wait_for_shutdown) = wait_for_shutdown {
                let _ = wait_for_shutdown();
            }
            remove_tree(&directory);
            drop(port_reservation);
        });
    }
}

/// Reserves a TCP port against other twintrack processes by binding the UDP port of the same
/// number, which leaves the TCP port free to bind.
fn reserve_port() -> io::Result<UdpSocket> {
    static NEXT_PORT_OFFSET: AtomicU32 = AtomicU32::new(0);
    let port_count = SHARED_PORTS.len() as u32;
    let mut last_error = io::ErrorKind::AddrInUse.into();
    for _ in 0..port_count {
        let offset = std::process::id()
            .wrapping_mul(257)
            .wrapping_add(NEXT_PORT_OFFSET.fetch_add(1, Ordering::Relaxed));
        let address = (
            Ipv4Addr::LOCALHOST,
            SHARED_PORTS.start + (offset % port_count) as u16,
        );
        match UdpSocket::bind(address).and_then(|reservation| {
            TcpSocket::new_v4()?
                .bind(address.into())
                .map(|()| reservation)
        }) {
            Ok(reservation) => return Ok(reservation),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}
