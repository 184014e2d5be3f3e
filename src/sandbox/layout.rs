//! The paths of an environment's directories as its commands see them, and its environment
//! variables.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::ipc::PathPermission;
use super::paths::normalize_path;
use super::policy::{Mount, SandboxPolicy, expand_variable, is_variable_char};
use super::tier::Tier;
use super::toolchains::Toolchains;

/// A mount with one of these names would shadow a directory or a variable that commands need.
const RESERVED_MOUNT_NAMES: &str = "workspace tmpdir tmp home path port usr bin sbin lib lib32 lib64 etc dev proc sys opt var nix root";

#[derive(Default)]
pub struct Layout {
    pub permissions: Vec<PathPermission>,
    /// Each variable with its directory, as commands see it.
    directories: Vec<(String, PathBuf)>,
    /// Host paths that are visible to commands, each with the variable that replaces it in output.
    aliases: Vec<(String, String)>,
}

impl Layout {
    pub fn new(tier: Tier, workspace: &Path, scratch: &Path, mounts: &[Mount]) -> io::Result<Self> {
        let mut layout = Self::default();
        let can_relocate = tier == Tier::Namespaces;
        for (variable, sandbox_path, host) in [
            ("WORKSPACE", "/workspace", workspace),
            ("TMPDIR", "/tmp", scratch),
        ] {
            let permission = PathPermission {
                sandbox_path: sandbox_path.into(),
                host: host.into(),
                writable: true,
            };
            layout.add_directory(variable, permission, can_relocate);
        }
        for mount in mounts {
            layout.add_directory(
                &mount.variable,
                create_permission(mount)?,
                can_relocate || mount.same_path,
            );
        }
        // Longest first, since one path can be a prefix of another.
        layout.aliases.sort_by_key(|(path, _)| Reverse(path.len()));
        Ok(layout)
    }

    /// Unless `has_sandbox_path`, commands see the directory at its host path, which output masks.
    fn add_directory(
        &mut self,
        variable: &str,
        mut permission: PathPermission,
        has_sandbox_path: bool,
    ) {
        if !has_sandbox_path {
            self.aliases.push((
                permission.host.display().to_string(),
                format!("${variable}"),
            ));
            permission.sandbox_path = permission.host.clone();
        }
        self.directories
            .push((variable.to_owned(), permission.sandbox_path.clone()));
        self.permissions.push(permission);
    }

    pub fn expand_variable(&self, text: &str) -> String {
        expand_variable(text, &self.directories)
    }

    /// Replaces this run's temporary paths in `text` with variables that a shell in the environment
    /// expands.
    pub fn mask_host_paths(&self, text: String) -> String {
        self.aliases
            .iter()
            .fold(text, |text, (path, variable)| text.replace(path, variable))
    }

    pub fn build_env(
        &self,
        toolchains: &Toolchains,
        policy: &SandboxPolicy,
        port: u16,
    ) -> BTreeMap<String, String> {
        let policy_path = policy
            .path
            .iter()
            .map(|directory| self.expand_variable(directory));
        let path: Vec<_> = policy_path
            .chain(
                toolchains
                    .path
                    .iter()
                    .map(|directory| directory.display().to_string()),
            )
            .collect();
        let language = if cfg!(target_os = "linux") {
            "C.UTF-8"
        } else {
            "en_US.UTF-8"
        };
        let defaults = [
            ("PATH", path.join(":")),
            ("HOME", self.expand_variable("$TMPDIR")),
            ("PORT", port.to_string()),
            ("LANG", language.into()),
            ("TERM", "dumb".into()),
            ("NO_COLOR", "1".into()),
            // Python trusts a cached module whose source kept its size and changed within the same
            // second.
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
            ("RUSTUP_AUTO_INSTALL", "0".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let mut env = toolchains.build_env(policy.network);
        env.extend(defaults.map(|(name, value)| (name.to_owned(), value)));
        env.extend(
            self.directories
                .iter()
                .map(|(variable, directory)| (variable.clone(), directory.display().to_string())),
        );
        env.extend(
            policy
                .env
                .iter()
                .map(|(name, value)| (name.clone(), self.expand_variable(value))),
        );
        env
    }
}

fn create_permission(mount: &Mount) -> io::Result<PathPermission> {
    let name = mount.variable.to_lowercase();
    if name.is_empty()
        || !name.chars().all(is_variable_char)
        || RESERVED_MOUNT_NAMES
            .split(' ')
            .any(|reserved| reserved == name)
    {
        return Err(io::Error::other(format!(
            "mount name {:?} is reserved or invalid; use another name of letters, digits and underscores",
            mount.variable
        )));
    }
    let add_path_to_error = |error: io::Error| {
        io::Error::new(error.kind(), format!("{}: {error}", mount.host.display()))
    };
    let host = mount.host.canonicalize().map_err(add_path_to_error)?;
    let sandbox_path = if mount.same_path {
        normalize_path(&std::path::absolute(&mount.host)?)
    } else {
        Path::new("/").join(name)
    };
    Ok(PathPermission {
        sandbox_path,
        host,
        writable: mount.writable,
    })
}
