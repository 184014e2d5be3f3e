//! Finds the system and toolchain directories that every environment may read.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use super::installations::{
    BROWSER_MARKERS, TOOLCHAIN_MARKERS, TOOLCHAIN_PROGRAMS, TOOLCHAIN_SECRETS,
    TOOLCHAIN_SUBDIRECTORIES, USER_PACKAGES, is_toolchain_prefix, iter_system_directories,
    resolve_shims,
};
use super::ipc::PathPermission;
use super::paths::{
    contains_any, is_executable, list_entries_with_prefix, normalize_path, resolve_path,
};
use super::policy::Network;

const NAME_SERVICE: [&str; 4] = [
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/gai.conf",
];
const DEFAULT_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

const MAX_LINK_DEPTH: usize = 8;

const PROXIES: [&str; 6] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];
const CERTIFICATES: [&str; 6] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
];

pub struct Toolchains {
    /// `PATH` inside an environment.
    pub path: Vec<PathBuf>,
    readable: Vec<PathPermission>,
    hidden_paths: Vec<PathBuf>,
    home: Option<PathBuf>,
    env: BTreeMap<String, String>,
    online_env: BTreeMap<String, String>,
}

impl Toolchains {
    pub fn from_environment(env: &BTreeMap<String, String>, hidden: &[PathBuf]) -> Self {
        let copy_variables = |names: &[&str]| {
            env.iter()
                .filter(|(name, _)| names.contains(&name.as_str()))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect()
        };
        let mut toolchains = Self {
            path: Vec::new(),
            readable: iter_system_directories()
                .filter_map(|path| create_read_only_permission(&path))
                .collect(),
            hidden_paths: Vec::new(),
            home: env
                .get("HOME")
                .map(PathBuf::from)
                .or_else(std::env::home_dir)
                .map(|home| resolve_path(&home)),
            env: copy_variables(&["RUSTUP_TOOLCHAIN"]),
            online_env: copy_variables(&[PROXIES, CERTIFICATES].concat()),
        };
        // Hiding `~` or `/` would hide the toolchains in it, and nothing else there is readable
        // anyway.
        toolchains.hidden_paths = hidden
            .iter()
            .map(|path| resolve_path(path))
            .filter(|path| !toolchains.is_too_broad(path))
            .collect();

        let path_entries = env
            .get("PATH")
            .into_iter()
            .flat_map(std::env::split_paths)
            .chain(DEFAULT_PATH.map(PathBuf::from));
        for directory in path_entries
            .filter(|directory| directory.is_absolute())
            .flat_map(|directory| resolve_shims(directory, env))
        {
            let directory = normalize_path(&directory);
            if !toolchains.path.contains(&directory) && toolchains.add_programs(&directory) {
                toolchains.path.push(directory);
            }
        }
        for name in TOOLCHAIN_PROGRAMS.split_whitespace() {
            toolchains.allow_program(name);
        }
        let rustup = env
            .get("RUSTUP_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(toolchains.home.as_ref()?.join(".rustup")));
        if let Some(rustup) = rustup
            && toolchains.add_path(&rustup)
        {
            toolchains
                .env
                .insert("RUSTUP_HOME".into(), rustup.display().to_string());
        }
        // Programs from `pip install --user` look for their packages below the home directory,
        // which an environment lacks.
        let user_base = toolchains.home.as_ref().map(|home| home.join(".local"));
        if let Some(base) = user_base.filter(|base| {
            toolchains
                .readable
                .iter()
                .any(|permission| permission.sandbox_path.starts_with(base.join("lib")))
        }) {
            toolchains
                .env
                .insert("PYTHONUSERBASE".into(), base.display().to_string());
        }
        toolchains
    }

    pub fn list_permissions(&self, network: Network) -> Vec<PathPermission> {
        let certificates = CERTIFICATES
            .iter()
            .filter_map(|name| self.online_env.get(*name))
            .map(String::as_str);
        let mut permissions = self.readable.clone();
        if network == Network::Host {
            let network_files = NAME_SERVICE
                .into_iter()
                .chain(certificates)
                .filter_map(|path| create_read_only_permission(Path::new(path)));
            permissions
                .extend(network_files.filter(|permission| !self.is_too_broad(&permission.host)));
        }
        permissions.sort();
        permissions.dedup_by(|inner, outer| inner.sandbox_path.starts_with(&outer.sandbox_path));
        permissions
    }

    pub fn build_env(&self, network: Network) -> BTreeMap<String, String> {
        let mut env = self.env.clone();
        match network {
            Network::Host => env.extend(self.online_env.clone()),
            Network::None | Network::Loopback => {
                env.extend([("CARGO_NET_OFFLINE".into(), "true".into())])
            }
        }
        env
    }

    pub fn get_hidden_paths(&self) -> &[PathBuf] {
        &self.hidden_paths
    }

    /// Whether an environment can read `path`, which must be canonical.
    pub fn is_readable(&self, path: &Path) -> bool {
        self.readable
            .iter()
            .any(|permission| path.starts_with(&permission.host))
            && !self.is_hidden(path)
    }

    /// Whether `path`, as written, already exists in an environment, as `/bin` does.
    fn is_mounted(&self, path: &Path) -> bool {
        let is_ancestor = |permission: &PathPermission| path.starts_with(&permission.sandbox_path);
        self.is_readable(path) || self.readable.iter().any(is_ancestor) && !self.is_hidden(path)
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.hidden_paths
            .iter()
            .any(|hidden| path.starts_with(hidden))
    }

    /// Whether `path` is or contains the home directory, `/tmp` or a top-level system directory.
    fn is_too_broad(&self, path: &Path) -> bool {
        let broad_directories = [
            "/tmp",
            "/private/tmp",
            "/etc",
            "/usr/bin",
            "/usr/lib",
            "/usr/local",
        ]
        .map(Path::new);
        broad_directories
            .into_iter()
            .chain(self.home.as_deref())
            .any(|directory| directory.starts_with(path))
    }

    /// Makes `path` readable, as written and as resolved. Returns whether it is readable.
    fn add_path(&mut self, path: &Path) -> bool {
        let Some(permission) = create_read_only_permission(path)
            .filter(|permission| !self.is_hidden(&permission.host))
        else {
            return false;
        };
        if self.is_too_broad(&permission.host) {
            return self.is_readable(&permission.host);
        }
        self.readable.extend([
            PathPermission {
                sandbox_path: permission.host.clone(),
                ..permission.clone()
            },
            permission,
        ]);
        true
    }

    /// Adds a directory of programs and its installation. Returns whether it can be on `PATH`. Adds
    /// no file of a personal directory: see [`Self::allow_program`].
    fn add_programs(&mut self, directory: &Path) -> bool {
        if self
            .readable
            .iter()
            .any(|permission| permission.sandbox_path == directory)
            && directory.ends_with("bin")
        {
            return true;
        }
        let prefix = self.get_prefix(directory);
        if let Some(prefix) = prefix.filter(|prefix| self.is_user_base(prefix)) {
            for packages in list_entries_with_prefix(&prefix.join("lib"), &USER_PACKAGES) {
                self.add_path(&packages);
            }
        }
        if self.is_personal(directory) {
            return directory.is_dir() && !self.is_hidden(&resolve_path(directory));
        }
        if !self.add_path(directory) {
            return false;
        }
        match prefix {
            Some(prefix) if contains_any(prefix, &TOOLCHAIN_MARKERS) => {
                self.add_path(prefix);
                let secrets = TOOLCHAIN_SECRETS
                    .iter()
                    .flat_map(|name| prefix.join(name).canonicalize());
                self.hidden_paths.extend(secrets);
            }
            Some(prefix) => self.add_libraries(prefix),
            None => {}
        }
        true
    }

    /// Makes each program of this name on `PATH` readable, with whatever it links to.
    pub fn allow_program(&mut self, name: &str) {
        let candidates = self.path.iter().map(|directory| directory.join(name));
        for program in candidates
            .filter(|program| is_executable(program))
            .collect::<Vec<_>>()
        {
            for directory in self.add_link_chain(program) {
                self.add_link_chain(directory.join("python"));
            }
        }
    }

    /// Every step of a chain of links must exist inside, or the program is not found there.
    /// Returns the `bin` directories of the virtual environments that it added.
    fn add_link_chain(&mut self, program: PathBuf) -> Vec<PathBuf> {
        let mut virtual_environments = Vec::new();
        let read_target = |link: &PathBuf| {
            Some(normalize_path(
                &link.parent()?.join(fs::read_link(link).ok()?),
            ))
        };
        for file in std::iter::successors(Some(program), read_target).take(MAX_LINK_DEPTH) {
            let Some(directory) = file
                .parent()
                .filter(|directory| !self.is_mounted(directory))
            else {
                continue;
            };
            if !self.add_programs(directory) {
                continue;
            }
            if self.is_personal(directory) {
                self.add_path(&file);
                let installation = self.get_prefix(directory).unwrap_or(directory);
                if !self.is_user_base(installation)
                    && !self.is_too_broad(&resolve_path(installation))
                {
                    self.add_libraries(installation);
                }
            } else if directory.with_file_name("pyvenv.cfg").exists() {
                // A tool from pipx or uv runs on the interpreter that its virtual environment links
                // to.
                virtual_environments.push(directory.to_owned());
            }
        }
        virtual_environments
    }

    fn add_libraries(&mut self, prefix: &Path) {
        for component in TOOLCHAIN_SUBDIRECTORIES {
            self.add_path(&prefix.join(component));
        }
    }

    /// The installation directory above a `bin` directory.
    fn get_prefix<'a>(&self, directory: &'a Path) -> Option<&'a Path> {
        directory.parent().filter(|prefix| {
            directory.ends_with("bin") && !self.is_too_broad(&resolve_path(prefix))
        })
    }

    fn is_user_base(&self, prefix: &Path) -> bool {
        self.home
            .as_ref()
            .is_some_and(|home| resolve_path(prefix) == resolve_path(&home.join(".local")))
    }

    /// Whether `directory` is the user's own and no recognised toolchain, so that it may hold
    /// anything.
    fn is_personal(&self, directory: &Path) -> bool {
        let (host_path, user) = (resolve_path(directory), geteuid());
        let is_in_home = self
            .home
            .as_ref()
            .is_some_and(|home| host_path.starts_with(home));
        let is_owned = !user.is_root()
            && host_path
                .metadata()
                .is_ok_and(|metadata| metadata.uid() == user.as_raw());
        let is_toolchain = match self.get_prefix(directory) {
            Some(prefix) if self.is_user_base(prefix) => false,
            Some(prefix) => is_toolchain_prefix(prefix),
            None => contains_any(directory, &BROWSER_MARKERS),
        };
        (is_in_home || is_owned) && !is_toolchain && !self.is_readable(&host_path)
    }
}

fn create_read_only_permission(path: &Path) -> Option<PathPermission> {
    let host = path
        .canonicalize()
        .ok()
        .filter(|host| path.is_absolute() && host.to_str().is_some())?;
    Some(PathPermission {
        sandbox_path: normalize_path(path),
        host,
        writable: false,
    })
}
