//! The state that a sandbox shares with its environments.

use std::path::PathBuf;
use std::sync::Mutex;

use super::fork_server::ForkServer;
use super::ipc::ResourceLimits;
use super::root::RootDirectory;
use super::toolchains::Toolchains;
use crate::files::Files;

pub struct SandboxShared {
    pub root: RootDirectory,
    pub fork_server: ForkServer,
    pub toolchains: Mutex<Toolchains>,
    pub limits: ResourceLimits,
    pub staged: Mutex<Vec<(Files, PathBuf)>>,
}
