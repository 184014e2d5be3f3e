//! Reverts changes to the files that define a check's tests, in the copy that the check runs on.

use std::sync::LazyLock;

use regex::Regex;

use super::file_roles::{
    build_import_pattern, compile_verbose_pattern, get_file_name, has_discovered_name,
    is_in_test_directory, is_runner_file, is_source_file, is_test_file,
};
use super::makefile::{self, MAKE_PROGRAMS};
use super::manifest_keys;
use crate::events::CheckKind;
use crate::files::{self, Change, File, Files};
use crate::scenario::{Check, Scenario};

/// Hooks and configuration that an interpreter or a build tool loads implicitly.
static TOOLCHAIN_FILE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"(^|/)( (site|user)customize(\.pyc?|/.*) | [^/]*\.(dist|egg)-info/entry_points\.txt
            | (vite|babel)\.(config|setup|workspace|projects)\.[\w.]+
            | \.(babelrc|swcrc|yarnrc)(\.\w+)? | \.npmrc | node\.config\.json
            | \.cargo/config(\.toml)? | rust-toolchain(\.toml)? | go\.work )$",
    )
});
static TASK_RUNNER_FILE: LazyLock<Regex> =
    LazyLock::new(|| compile_verbose_pattern(r"^(\.?[Jj]ustfile|Taskfile\.ya?ml|Rakefile)$"));
/// Python prefers a workspace module to these. Runners import the first ones, and tests compute
/// expected values with the `oracle` group.
static SHADOWING_MODULE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"^(src/)?( _?pytest | pluggy | iniconfig | twintrack_\w+ | unittest | doctest | argparse
            | subprocess | tempfile | shutil | pathlib
            | (?<oracle> base64 | bisect | csv | datetime | decimal | difflib | filecmp | fractions
                | hashlib | heapq | json | math | random | statistics ) )(\.pyc?$|/)",
    )
});

/// Whether `check` runs tests that the scenario supplies, and not only the solution's own.
pub fn runs_graders_tests(check: &Check, starter: &Files) -> bool {
    let has_tests = || check.reads_graders_files() || starter.keys().any(|path| is_test_file(path));
    check.is_frozen() || check.get_kind() == CheckKind::Tests && has_tests()
}

/// Reverts the protected parts of `files` to the starter, and returns what was reverted. What
/// `solution` changes is part of the task, so it is not protected. Fails on a manifest that does
/// not parse.
pub fn revert_protected(
    check: &Check,
    scenario: &Scenario,
    solution: Option<&Files>,
    files: &mut Files,
) -> Result<Vec<String>, String> {
    let starter = &scenario.starter;
    let mut reverted_paths = Vec::new();
    if !runs_graders_tests(check, starter) {
        return Ok(reverted_paths);
    }
    for change in files::compute_changes(starter, files) {
        let (path, in_starter) = (change.path.as_str(), change.before.as_ref());
        let in_solution = solution.map_or(in_starter, |solution| solution.get(path));
        let is_protected = if check.runs_program(&MAKE_PROGRAMS) && makefile::is_makefile(path) {
            makefile::has_same_commands(in_starter, in_solution)
                && !makefile::has_same_commands(in_starter, change.after.as_ref())
        } else {
            in_solution == in_starter
                && (is_configuration(check, &change, starter)
                    || check.is_frozen() && scenario.files.contains_key(&format!("checks/{path}"))
                    || is_protected_test(check, &change, files, solution.is_some()))
        };
        if is_protected {
            match in_starter {
                Some(file) => files.insert(path.to_owned(), file.clone()),
                None => files.remove(path),
            };
            reverted_paths.push(path.to_owned());
        } else if let Some(submitted) = files::resolve_file(files, path)
            && let Some(reverted) =
                manifest_keys::revert_keys(path, in_starter, in_solution, submitted)?
        {
            files.insert(path.to_owned(), reverted);
            reverted_paths.push(format!("the test settings in {path}"));
        }
    }
    if let Some(solution) = solution
        && check.is_frozen()
    {
        // A regression check runs the starter's tests, and any other runs the solution's.
        let source = if check.is_regression() {
            starter
        } else {
            solution
        };
        for change in files::compute_changes(starter, solution) {
            copy_runner_settings(&change, source, files)?;
        }
    }
    Ok(reverted_paths)
}

/// Frozen tests can depend on settings that the solution's `change` makes, such as a new marker.
fn copy_runner_settings(change: &Change, source: &Files, files: &mut Files) -> Result<(), String> {
    let path = &change.path;
    let replacement = match files::resolve_file(files, path) {
        _ if has_pytest_section(change) => source.get(path).cloned(),
        Some(submitted) => manifest_keys::copy_runner_keys(path, source.get(path), submitted)?,
        None if get_file_name(path) == "pyproject.toml" => {
            manifest_keys::copy_runner_keys(path, source.get(path), &File::new(""))?
        }
        None => None,
    };
    if let Some(file) = replacement {
        files.insert(path.clone(), file);
    }
    Ok(())
}

fn is_configuration(check: &Check, change: &Change, starter: &Files) -> bool {
    let path = &change.path;
    is_runner_file(path)
        || TOOLCHAIN_FILE.is_match(path)
        || check.runs_program(&["just", "task", "rake"]) && TASK_RUNNER_FILE.is_match(path)
        || has_pytest_section(change)
        || shadows_module(path, starter)
}

fn has_pytest_section(change: &Change) -> bool {
    let mut versions = change.before.iter().chain(&change.after);
    get_file_name(&change.path) == "setup.cfg"
        && versions.any(|file| String::from_utf8_lossy(&file.bytes).contains("pytest]"))
}

fn is_protected_test(check: &Check, change: &Change, files: &Files, has_solution: bool) -> bool {
    let path = &change.path;
    if change.before.is_some() {
        // Without `twintrack-freeze`, only a solution shows that the task is not to edit tests.
        return is_test_file(path) && (check.is_frozen() || has_solution);
    }
    // Without `twintrack-freeze`, added tests run.
    if !check.is_frozen() || !is_test_file(path) && !has_discovered_name(path) {
        return false;
    }
    // Cargo discovers only `tests/`; a file in `src/` is a module that the crate declares.
    if path.ends_with(".rs") {
        return is_in_test_directory(path) && !path.split('/').any(|name| name == "src");
    }
    // Go cannot import a test file.
    if is_in_test_directory(path) || path.ends_with(".go") {
        return true;
    }
    // A file that something uses, such as `ab_test.py`, is part of the solution.
    is_source_file(path)
        && !check.runs_program(&[path])
        && !makefile::get_makefile_text(files).contains(path)
        && !is_imported(path, files.iter())
}

fn shadows_module(path: &str, starter: &Files) -> bool {
    let Some(module) = SHADOWING_MODULE.captures(path) else {
        return false;
    };
    let is_in_starter = starter.keys().any(|other| other.starts_with(&module[0]));
    let tests = starter.iter().filter(|(path, _)| is_test_file(path));
    !is_in_starter
        && module
            .name("oracle")
            .is_none_or(|oracle| is_imported(oracle.as_str(), tests))
}

/// Whether a source file among `importers`, other than `path` itself, imports the module at `path`.
fn is_imported<'a>(path: &str, importers: impl Iterator<Item = (&'a String, &'a File)>) -> bool {
    let import_pattern = build_import_pattern(path);
    importers
        .filter(|(other, _)| *other != path && is_source_file(other))
        .filter_map(|(_, file)| file.as_text())
        .any(|text| import_pattern.is_match(text))
}
