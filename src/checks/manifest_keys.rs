//! Protects the test settings in manifests that also hold what a solution may change.

use serde_json::Value;

use super::file_roles::get_file_name;
use crate::files::{self, File};

/// The JSON Pointers of a manifest's protected keys.
struct ManifestKeys {
    file_name: &'static str,
    /// Keys that only a test runner reads, so they belong to the tests.
    runner_pointers: &'static [&'static str],
    /// Keys that define the test command, but that a task may also require changing.
    build_pointers: &'static [&'static str],
}

const MANIFESTS: [ManifestKeys; 3] = [
    ManifestKeys {
        file_name: "package.json",
        runner_pointers: &["/jest", "/mocha"],
        build_pointers: &["/scripts", "/config", "/babel"],
    },
    ManifestKeys {
        file_name: "pyproject.toml",
        runner_pointers: &["/tool/pytest", "/tool/tox"],
        build_pointers: &[],
    },
    ManifestKeys {
        file_name: "Cargo.toml",
        runner_pointers: &[],
        build_pointers: &[
            "/test",
            "/package/autotests",
            "/lib/harness",
            "/lib/test",
            "/lib/doctest",
            "/profile/test",
        ],
    },
];

/// Returns `submitted` with its protected keys as in `in_starter`, or `None` if they already are.
/// Keys that `in_solution` changes are not protected. Fails if `submitted` does not parse.
pub fn revert_keys(
    path: &str,
    in_starter: Option<&File>,
    in_solution: Option<&File>,
    submitted: &File,
) -> Result<Option<File>, String> {
    edit_manifest(path, submitted, |manifest, keys| {
        let in_starter = parse_or_default(path, in_starter);
        let in_solution = parse_or_default(path, in_solution);
        for pointer in keys.runner_pointers.iter().chain(keys.build_pointers) {
            revert_value(manifest, pointer, &in_starter, &in_solution);
        }
    })
}

/// Returns `submitted` with the test runner's keys as in `source`, or `None` if they already are.
pub fn copy_runner_keys(
    path: &str,
    source: Option<&File>,
    submitted: &File,
) -> Result<Option<File>, String> {
    edit_manifest(path, submitted, |manifest, keys| {
        let source = parse_or_default(path, source);
        for pointer in keys.runner_pointers {
            set_value(manifest, pointer, source.pointer(pointer));
        }
    })
}

/// `None` if `path` is not a known manifest, or if `edit` changes nothing.
fn edit_manifest(
    path: &str,
    file: &File,
    edit: impl FnOnce(&mut Value, &ManifestKeys),
) -> Result<Option<File>, String> {
    let file_name = get_file_name(path);
    let Some(keys) = MANIFESTS.iter().find(|keys| keys.file_name == file_name) else {
        return Ok(None);
    };
    let original = parse_manifest(path, file)?;
    let mut manifest = original.clone();
    edit(&mut manifest, keys);
    if manifest == original {
        return Ok(None);
    }
    let text = if path.ends_with(".json") {
        manifest.to_string()
    } else {
        toml::to_string(&manifest).map_err(|error| format!("{path}: {error}"))?
    };
    Ok(Some(File::new(text)))
}

fn parse_manifest(path: &str, file: &File) -> Result<Value, String> {
    let text = files::normalize_line_endings(&String::from_utf8_lossy(&file.bytes));
    if path.ends_with(".json") {
        serde_json::from_str(&text).map_err(|error| format!("{path} is not valid JSON: {error}"))
    } else {
        toml::from_str(&text).map_err(|error| format!("{path} is not valid TOML: {error}"))
    }
}

fn parse_or_default(path: &str, file: Option<&File>) -> Value {
    file.and_then(|file| parse_manifest(path, file).ok())
        .unwrap_or_default()
}

fn revert_value(manifest: &mut Value, pointer: &str, in_starter: &Value, in_solution: &Value) {
    let expected = in_starter.pointer(pointer);
    if expected == in_solution.pointer(pointer) {
        return set_value(manifest, pointer, expected);
    }
    // The solution changes one script, for example; the other scripts stay protected.
    let keys: Vec<_> = [manifest.pointer(pointer), expected]
        .into_iter()
        .flatten()
        .filter_map(Value::as_object)
        .flat_map(|table| table.keys())
        .map(|key| key.replace('~', "~0").replace('/', "~1"))
        .collect();
    for key in keys {
        revert_value(
            manifest,
            &format!("{pointer}/{key}"),
            in_starter,
            in_solution,
        );
    }
}

/// Removes the key at `pointer` if `expected` is `None`.
fn set_value(manifest: &mut Value, pointer: &str, expected: Option<&Value>) {
    if manifest.pointer(pointer) == expected {
        return;
    }
    let mut keys: Vec<_> = pointer
        .split('/')
        .skip(1)
        .map(|key| key.replace("~1", "/").replace("~0", "~"))
        .collect();
    let last_key = keys.pop().unwrap_or_default();
    let mut table = manifest.as_object_mut();
    for key in keys {
        table = table.and_then(|table| {
            table
                .entry(key)
                .or_insert_with(|| serde_json::json!({}))
                .as_object_mut()
        });
    }
    match (table, expected) {
        (Some(table), Some(value)) => _ = table.insert(last_key, value.clone()),
        (Some(table), None) => _ = table.shift_remove(&last_key),
        (None, _) => {}
    }
}
