//! Makes what an installer left in the cache usable from any workspace.

use std::path::{Path, PathBuf};
use std::{fs, io};

use cap_std::fs::Dir;
use color_eyre::eyre::{Result, ensure};

use crate::files::Files;
use crate::sandbox::SandboxPolicy;

pub const VENV_PROGRAMS: &str = "$DEPS/.venv/bin";
/// Vendored crates build without the registry's settings, which can hold a password.
pub const VENDOR_CRATES: &str = r#"mkdir .cargo-home &&
    cargo vendor --respect-source-config --versioned-dirs "$DEPS/.cargo-home/crates" >.cargo-home/config.toml"#;
const WORKSPACE_IN_PYTHON: &str = "__import__('os').environ.get('WORKSPACE', '.')";

pub fn has_crates(home: &Path, deps: &Path) -> bool {
    deps.join("Cargo.toml").exists()
        && [".cargo/registry", ".cargo/git"]
            .iter()
            .any(|path| home.join(path).exists())
}

pub fn build_policy(deps: &Path) -> io::Result<SandboxPolicy> {
    let mut policy = SandboxPolicy::default();
    if deps.join(".venv").exists() {
        policy.path.push(VENV_PROGRAMS.to_owned());
        policy
            .env
            .push(("VIRTUAL_ENV".to_owned(), "$DEPS/.venv".to_owned()));
    }
    if deps.join("node_modules").is_dir() {
        policy.path.push("$WORKSPACE/node_modules/.bin".to_owned());
        // Listed too so that `needs` finds its programs before there is a workspace.
        policy.path.push("$DEPS/node_modules/.bin".to_owned());
        link_packages(deps, Path::new("node_modules"), &mut policy.links)?;
    }
    if deps.join(".cargo-home").exists() {
        policy
            .env
            .push(("CARGO_HOME".to_owned(), "$DEPS/.cargo-home".to_owned()));
    }
    Ok(policy)
}

/// ES modules ignore `NODE_PATH`, so each workspace gets a `node_modules` of links. Relative links
/// are copied as they are, so those to the project's own packages lead into the workspace.
fn link_packages(
    deps: &Path,
    directory: &Path,
    links: &mut Vec<(PathBuf, PathBuf)>,
) -> io::Result<()> {
    for entry in fs::read_dir(deps.join(directory))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let relative_path = directory.join(&name);
        if entry.file_type()?.is_dir() && (name.starts_with('@') || name == ".bin") {
            link_packages(deps, &relative_path, links)?;
        } else if name != ".cache" {
            links.push((
                relative_path,
                fs::read_link(entry.path()).unwrap_or_else(|_| entry.path()),
            ));
        }
    }
    Ok(())
}

/// Removes the starter from `deps` and redirects editable installs, so that checks can only test
/// the workspace.
pub fn detach_starter(deps: &Path, starter: &Files) -> Result<()> {
    // The installer wrote this directory, so no link in it is followed out of it.
    let handle = Dir::open_ambient_dir(deps, cap_std::ambient_authority())?;
    let deps_paths = [deps.canonicalize()?, deps.to_owned()];
    for python in handle.read_dir(".venv/lib").into_iter().flatten() {
        if let Ok(packages) = python?
            .open_dir()
            .and_then(|python| python.open_dir("site-packages"))
        {
            for deps in &deps_paths {
                redirect_editables(&packages, deps)?;
            }
        }
    }
    for path in starter.keys() {
        let _ = handle.remove_file(path);
        for parent in Path::new(path).ancestors().skip(1) {
            if handle.remove_dir(parent).is_err() {
                break;
            }
        }
    }
    Ok(())
}

fn redirect_editables(packages: &Dir, deps: &Path) -> Result<()> {
    let prefix = deps.to_string_lossy();
    for entry in packages.entries()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".pth") {
            let redirect = |line: &str| match line
                .strip_prefix(&*prefix)
                .filter(|subpath| !subpath.starts_with("/.venv"))
            {
                Some(subpath) => {
                    format!("import sys; sys.path.append({WORKSPACE_IN_PYTHON} + {subpath:?})\n")
                }
                None => format!("{line}\n"),
            };
            packages.write(
                &name,
                packages
                    .read_to_string(&name)?
                    .lines()
                    .map(redirect)
                    .collect::<String>(),
            )?;
        } else if name.starts_with('_') && name.contains("editable") && name.ends_with(".py") {
            let finder = packages.read_to_string(&name)?;
            packages.write(
                &name,
                finder.replace(&format!("'{prefix}"), &format!("{WORKSPACE_IN_PYTHON} + '")),
            )?;
        } else if let Ok(origin) = packages.read(format!("{name}/direct_url.json")) {
            ensure!(
                !is_copy_of(deps, &serde_json::from_slice(&origin)?),
                "it installs a copy of the starter ({name}), which checks would test in place of the workspace; \
                 use `pip install -e`"
            );
        }
    }
    Ok(())
}

/// `origin` is a package's `direct_url.json`, as PEP 610 defines it.
fn is_copy_of(deps: &Path, origin: &serde_json::Value) -> bool {
    let source = origin["url"]
        .as_str()
        .and_then(|url| reqwest::Url::parse(url).ok()?.to_file_path().ok());
    let directory_info = &origin["dir_info"];
    directory_info.is_object()
        && directory_info["editable"] != true
        && source.is_some_and(|source| source.starts_with(deps))
}
