//! Recognises what tools leave in a workspace: installed packages, caches and version control data.
//!
//! By-products are never copied or scored. Checks run on a copy, so source that is disguised as one
//! never runs.

use std::path::Path;

const NAMES: [&str; 27] = [
    ".git",
    ".DS_Store",
    ".coverage",
    ".eggs",
    ".hypothesis",
    ".ipynb_checkpoints",
    ".nox",
    ".pixi",
    ".tox",
    ".venv",
    "__pycache__",
    "__pypackages__",
    "site-packages",
    ".next",
    ".npm",
    ".nuxt",
    ".nyc_output",
    ".parcel-cache",
    ".pnpm-store",
    ".svelte-kit",
    ".turbo",
    "bower_components",
    "node_modules",
    ".dart_tool",
    ".gradle",
    ".stack-work",
    ".zig-cache",
];
/// A directory that contains one of these is a cache (Cargo, pytest, ruff, mypy), a conda
/// environment, Go's module cache or a CMake build tree.
const DIRECTORY_MARKERS: [&str; 4] = [
    "CACHEDIR.TAG",
    "conda-meta/history",
    "cache/download/sumdb",
    "CMakeFiles/cmake.check_cache",
];
pub(super) const VENV_MARKER: &str = "pyvenv.cfg";
const VENV_ENTRIES: [&str; 13] = [
    VENV_MARKER,
    ".gitignore",
    ".lock",
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "man",
    "share",
    "Include",
    "Lib",
    "Scripts",
];
/// `python -m venv .` shares `bin` and `lib` with the project, so only these path prefixes are the
/// environment's.
const ROOT_VENV_PREFIXES: [&str; 8] = [
    VENV_MARKER,
    "bin/activate",
    "bin/Activate",
    "bin/pip",
    "bin/python",
    "include/python",
    "lib/python",
    "lib64",
];

/// Whether `Directory::read_all` would skip this file or directory.
pub fn is_byproduct(path: &Path) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(is_byproduct_name)
        || is_generated_directory(|marker| path.join(marker).exists())
        || path.join(VENV_MARKER).exists()
}

pub(super) fn is_byproduct_name(name: &str) -> bool {
    NAMES.contains(&name) || name.ends_with(".egg-info")
}

/// A directory with a `CMakeLists.txt` is a source directory, even after an in-source build.
pub(super) fn is_generated_directory(contains: impl Fn(&str) -> bool) -> bool {
    DIRECTORY_MARKERS.into_iter().any(&contains) && !contains("CMakeLists.txt")
}

/// Whether `name`, directly inside a virtual environment, belongs to it. Sources saved beside such
/// entries are work.
pub(super) fn is_venv_entry(name: &str) -> bool {
    VENV_ENTRIES.contains(&name)
}

/// Whether `path` belongs to a virtual environment that was created in the root directory.
pub(super) fn is_root_venv_path(path: &str) -> bool {
    let is_versioned = |suffix: &str| {
        !suffix.starts_with(|character: char| character.is_alphabetic() || character == '_')
    };
    ROOT_VENV_PREFIXES
        .iter()
        .filter_map(|prefix| path.strip_prefix(prefix))
        .any(is_versioned)
}
