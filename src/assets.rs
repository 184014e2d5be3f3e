//! The prompts, presets, rubrics and scenarios that are built into the binary.

use include_dir::{Dir, include_dir};

use crate::files::{File, Files};

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets");
static RUBRICS: Dir = include_dir!("$CARGO_MANIFEST_DIR/rubrics");
static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// A text file under `assets/`.
///
/// # Panics
/// If `path` does not exist. Callers name files that ship with the source.
pub fn get_text(path: &str) -> &'static str {
    ASSETS
        .get_file(path)
        .and_then(|file| file.contents_utf8())
        .unwrap_or_else(|| panic!("assets/{path} is missing"))
}

/// Everything in a built-in directory, such as `scenarios/slugify` or `assets/skills`; empty if
/// there is none.
pub fn read_directory(path: &str) -> Files {
    let mut files = Files::new();
    if let Some(directory) = find_directory(path) {
        collect_files(directory, directory, &mut files);
    }
    files
}

/// The names in a built-in directory, without their extensions.
pub fn list_names(path: &str) -> Vec<&'static str> {
    let entries = find_directory(path).map(Dir::entries).unwrap_or_default();
    entries
        .iter()
        .filter_map(|entry| entry.path().file_stem()?.to_str())
        .collect()
}

fn find_directory(path: &str) -> Option<&'static Dir<'static>> {
    let (root_name, subpath) = path.split_once('/').unwrap_or((path, ""));
    let root = match root_name {
        "assets" => &ASSETS,
        "rubrics" => &RUBRICS,
        "scenarios" => &SCENARIOS,
        _ => return None,
    };
    if subpath.is_empty() {
        Some(root)
    } else {
        root.get_dir(subpath)
    }
}

fn collect_files(root: &Dir, directory: &Dir, files: &mut Files) {
    for file in directory.files() {
        let path = file
            .path()
            .strip_prefix(root.path())
            .unwrap_or(file.path())
            .to_string_lossy();
        files.insert(path.into_owned(), File::new(file.contents()));
    }
    for subdirectory in directory.dirs() {
        if !subdirectory.path().ends_with("__pycache__") {
            collect_files(root, subdirectory, files);
        }
    }
}
