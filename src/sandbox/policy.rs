//! What an environment can access beyond its workspace and the toolchains.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SandboxPolicy {
    pub mounts: Vec<Mount>,
    /// Prepended to `PATH`. Each may start with a mount's `$VARIABLE`, `$TMPDIR` or `$WORKSPACE`.
    pub path: Vec<String>,
    /// Values may start with a variable, as in `path`.
    pub env: Vec<(String, String)>,
    pub network: Network,
    /// In the Landlock tier, lets commands open and unlink files directly in a literal `/tmp`.
    /// Every path lookup then passes through the broker, so it is only for repeating a command that
    /// was refused.
    pub redirects_tmp: bool,
    /// Symbolic links to create in the workspace, as relative path and target.
    pub links: Vec<(PathBuf, PathBuf)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// Names the mount inside: with `CHECKS`, commands find it at `$CHECKS`.
    pub variable: String,
    pub host: PathBuf,
    pub writable: bool,
    /// Whether commands see it at its host path, as a virtual environment requires.
    pub same_path: bool,
}

impl Mount {
    pub fn new_read_only(variable: &str, host: impl Into<PathBuf>) -> Self {
        Self {
            variable: variable.to_owned(),
            host: host.into(),
            writable: false,
            same_path: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// On Linux, a command can still connect to its own environment's servers.
    #[default]
    None,
    /// The environment can run a server on `$PORT`.
    Loopback,
    /// The user's network, for installing packages and for outside agents.
    Host,
}

/// Replaces a leading `$VARIABLE` with its directory.
pub(super) fn expand_variable(text: &str, directories: &[(String, PathBuf)]) -> String {
    let expanded = directories.iter().find_map(|(variable, directory)| {
        let suffix = text.strip_prefix('$')?.strip_prefix(variable.as_str())?;
        (!suffix.starts_with(is_variable_char)).then(|| format!("{}{suffix}", directory.display()))
    });
    expanded.unwrap_or_else(|| text.to_owned())
}

pub(super) fn is_variable_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
