//! Where operating systems and toolchain installers put their files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::paths::{contains_any, list_entries_with_prefix};

const SYSTEM_PATHS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /opt/google /opt/microsoft/msedge /opt/homebrew \
    /home/linuxbrew/.linuxbrew /var/cache/fontconfig /sys/devices/system/cpu \
    /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/os-release /etc/mime.types /etc/protocols /etc/services \
    /etc/fonts /etc/chromium.d /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/crypto-policies \
    /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/pki/ca-trust /etc/ca-certificates /etc/debian_version";
/// Directories in `/etc` that carry a version in their name, and that these runtimes do not start
/// without.
const VERSIONED_SETTINGS: [&str; 2] = ["python3", "java"];
/// An installation of Node.js, Rust or Ruby has one of these beside its `bin` directory.
const RUNTIME_MARKERS: [&str; 4] = [
    "include/node",
    "lib/node_modules",
    "lib/rustlib",
    "lib/ruby",
];
/// Readable even in a personal directory, and followed where they link to an installation somewhere
/// else.
pub const TOOLCHAIN_PROGRAMS: &str = "python3 python pip pip3 pytest mypy ruff uv node npm npx pnpm yarn tsc deno bun \
    cargo rustc rustdoc rustfmt rustup cargo-clippy clippy-driver cargo-fmt go gofmt java javac \
    chromium chromium-browser google-chrome google-chrome-stable microsoft-edge \
    chromium-headless-shell chrome-headless-shell";
/// The directories in `~/.local/lib` that package managers fill.
pub const USER_PACKAGES: [&str; 2] = ["python", "node_modules"];
/// Files that only an unpacked Chromium has beside its program.
pub const BROWSER_MARKERS: [&str; 2] = ["resources.pak", "headless_lib_data.pak"];
/// A directory that contains one of these holds only a toolchain: a venv, conda, Go or a JDK.
pub const TOOLCHAIN_MARKERS: [&str; 4] = ["pyvenv.cfg", "conda-meta", "pkg/tool", "lib/jvm.cfg"];
/// Of any other parent of a `bin` directory, such as `~/.cargo`, only these are readable.
pub const TOOLCHAIN_SUBDIRECTORIES: [&str; 4] = ["lib", "lib64", "libexec", "include"];
/// Settings inside a toolchain that can hold a registry's password.
pub const TOOLCHAIN_SECRETS: [&str; 3] = ["pip.conf", ".condarc", "etc/npmrc"];

/// Whether only an installer or a version manager writes to the `bin` directory in `prefix`.
pub fn is_toolchain_prefix(prefix: &Path) -> bool {
    contains_any(prefix, &TOOLCHAIN_MARKERS)
        || contains_any(prefix, &RUNTIME_MARKERS)
        || prefix.ends_with(".cargo")
        || prefix
            .parent()
            .is_some_and(|parent| parent.ends_with("versions"))
}

pub fn iter_system_directories() -> impl Iterator<Item = PathBuf> {
    let versioned = list_entries_with_prefix(Path::new("/etc"), &VERSIONED_SETTINGS);
    SYSTEM_PATHS
        .split_whitespace()
        .map(PathBuf::from)
        .chain(versioned)
}

/// Replaces pyenv's shim directory with the selected versions' `bin` directories. A shim needs its
/// manager's settings and adds 70 ms to each call.
pub fn resolve_shims(directory: PathBuf, env: &BTreeMap<String, String>) -> Vec<PathBuf> {
    if !directory.ends_with("shims") {
        return vec![directory];
    }
    let root = directory.parent().unwrap_or(&directory);
    let selected_versions = env
        .get("PYENV_VERSION")
        .cloned()
        .or_else(|| fs::read_to_string(root.join("version")).ok());
    let installed = fs::read_dir(root.join("versions"))
        .into_iter()
        .flatten()
        .flatten();
    let installed: Vec<_> = installed
        .flat_map(|entry| entry.file_name().into_string())
        .collect();
    let find_newest = |version: &str| {
        let matching = installed
            .iter()
            .filter(|name| format!("{name}.").starts_with(&format!("{version}.")));
        matching
            .max_by_key(|name| (name.len(), *name))
            .map(|name| root.join("versions").join(name).join("bin"))
    };
    selected_versions
        .unwrap_or_default()
        .split(|character: char| character == ':' || character.is_whitespace())
        .filter_map(find_newest)
        .collect()
}
