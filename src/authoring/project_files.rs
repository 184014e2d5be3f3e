//! Reads a project or one of its commits, without ignored files and secrets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use color_eyre::eyre::{Result, WrapErr, ensure};
use regex::Regex;

use crate::checks::file_roles::compile_verbose_pattern;
use crate::files::{self, Directory, File, FileMode, Files, MAX_BYTES, MAX_FILES};
use crate::scenario::is_apple_double;

static SECRET_FILE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"(?i)(^|/)( \.env(rc|[._-][^/]*)?$ | \.(npmrc|pypirc|netrc|pgpass|htpasswd|git-credentials)$
            | \.(aws|ssh|gnupg|kube|docker)/ | id_(rsa|dsa|ecdsa|ed25519)[^/.]*$
            | [^/]*(credentials|secrets?|service[-_]account)(\.(json|ya?ml|toml|ini|cfg|conf|txt|xml|csv))?$ )
        | \.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|tfvars|tfstate)$",
    )
});
static SECRET_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"-----BEGIN[A-Z\x20]*PRIVATE\x20KEY[A-Z\x20]*-----(\s|\\n)*[A-Za-z0-9+/]{8}
        | (?-u:\b)( AKIA[A-Z0-9]{16} | AIza[A-Za-z0-9_-]{35} | (gh[pousr]|gsk|hf|npm|sk_live)_[A-Za-z0-9]{24,}
            | github_pat_[A-Za-z0-9_]{30,} | sk-((ant|proj|or)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{32,})
            | xox[abprs]-[A-Za-z0-9-]{20,} )",
    )
});

/// Each path that was not read, with the reason.
pub type ExcludedPaths = BTreeSet<(String, &'static str)>;

pub fn redact_secrets(text: &str) -> String {
    SECRET_TEXT.replace_all(text, "[secret]").into_owned()
}

/// Checks `commit` out through a temporary index, so that the repository's index is unchanged.
pub fn read_commit(
    project: &Path,
    commit: &str,
    excluded_paths: &mut ExcludedPaths,
) -> Result<Files> {
    let temporary_directory = tempfile::tempdir()?;
    let (index, tree) = (
        temporary_directory.path().join("index"),
        temporary_directory.path().join("tree"),
    );
    let project_copy = tree.join(run_git(project, &["rev-parse", "--show-prefix"], None)?);
    std::fs::create_dir_all(&project_copy)?;
    run_git(
        project,
        &["read-tree", "--no-sparse-checkout", commit],
        Some(&index),
    )?;
    run_git(
        project,
        &[
            "checkout-index",
            "--all",
            &format!("--prefix={}/", tree.display()),
        ],
        Some(&index),
    )?;
    read_shareable(&project_copy.canonicalize()?, excluded_paths)
}

pub fn run_git(project: &Path, arguments: &[&str], index: Option<&Path>) -> Result<String> {
    let mut command = Command::new("git");
    command
        .current_dir(project)
        .args(["-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"])
        .args(arguments);
    let output = command
        .envs(index.map(|index| ("GIT_INDEX_FILE", index)))
        .output()
        .wrap_err("cannot run git")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Reads the files that a model may see. `root` must be canonical.
pub fn read_shareable(root: &Path, excluded_paths: &mut ExcludedPaths) -> Result<Files> {
    let get_relative_path = |path: &Path| {
        path.strip_prefix(root)
            .unwrap_or(path)
            .to_string_lossy()
            .into_owned()
    };
    let unignored_paths = list_unignored_paths(root)?;
    let directory = Directory::open_existing(root)?;
    let mut files = Files::new();
    let mut byte_count = 0;
    for path in &unignored_paths {
        let name = get_relative_path(path);
        let metadata = path.symlink_metadata()?;
        if metadata.is_dir() || is_apple_double(&name) {
            continue;
        }
        byte_count += metadata.len();
        let limit = MAX_BYTES >> 20;
        ensure!(
            byte_count <= MAX_BYTES,
            "{} is over the limit of {limit} MiB; ignore its large files",
            root.display()
        );
        let file = if metadata.is_symlink() {
            read_internal_link(path, root)
        } else {
            directory.read_file(&name).ok()
        };
        let is_sample = [".example", ".sample", ".template"]
            .iter()
            .any(|suffix| name.ends_with(suffix));
        let reason = match file {
            _ if SECRET_FILE.is_match(&name) && !is_sample => "named like a secret",
            None => "not a file that can be copied",
            Some(file) if SECRET_TEXT.is_match(&String::from_utf8_lossy(&file.bytes)) => {
                "holds a key"
            }
            Some(file) => {
                files.insert(name, file);
                continue;
            }
        };
        excluded_paths.insert((name, reason));
    }
    let directories = unignored_paths
        .iter()
        .filter(|path| path.is_dir() && !path.is_symlink());
    let entries = directories
        .flat_map(|path| path.read_dir().into_iter().flatten().flatten())
        .map(|entry| entry.path());
    let ignored = entries.filter(|path| !unignored_paths.contains(path) && !path.ends_with(".git"));
    excluded_paths.extend(ignored.map(|path| (get_relative_path(&path), "ignored")));
    Ok(files)
}

fn list_unignored_paths(root: &Path) -> Result<BTreeSet<PathBuf>> {
    let is_in_git = root
        .ancestors()
        .any(|directory| directory.join(".git").exists());
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false)
        .ignore(false)
        .require_git(is_in_git)
        .parents(is_in_git)
        .current_dir(root);
    walk.filter_entry(|entry| !files::is_byproduct(entry.path()));
    let paths = walk
        .build()
        .take(MAX_FILES + 1)
        .map(|entry| entry.map(ignore::DirEntry::into_path));
    let paths = paths.collect::<Result<BTreeSet<_>, _>>()?;
    ensure!(
        paths.len() <= MAX_FILES,
        "{} is over the limit of {MAX_FILES} files",
        root.display()
    );
    Ok(paths)
}

fn read_internal_link(link: &Path, root: &Path) -> Option<File> {
    let target = link
        .read_link()
        .ok()
        .filter(|target| target.is_relative())?;
    link.canonicalize().ok()?.starts_with(root).then_some(File {
        mode: FileMode::Link,
        ..File::new(target.to_str()?)
    })
}
