//! Decides which of a project's files belong to its tests, and so are frozen.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::checks::file_roles::{
    build_import_pattern, compile_verbose_pattern, get_file_name, has_discovered_name,
    is_source_file, is_test_file,
};
use crate::checks::makefile::get_makefile_text;
use crate::files::{File, Files};

/// A script that tests or lints, by its path.
static TEST_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(r"(?i)(^|[/_.-])(run)?(tests?|checks?|ci|verify|lint)([/_.-]|$)")
});
static TEST_CODE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(r"\b(assert\w*|unittest|pytest|node:test)\b|\b(describe|expect)\(")
});
static SPEC_DIRECTORY: LazyLock<Regex> =
    LazyLock::new(|| compile_verbose_pattern(r"^(.*?/)??specs?/"));
static SPEC_SUITE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(r#"(?m)^\s*(RSpec\.)?(describe|test|it)[\x20(]['"`A-Z]"#)
});
/// The conventional paths of test inputs and expected output.
static FIXTURE_PATH: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"(?i)(^|/)(fixtures?|goldens?|snapshots?|test[-_]?(data|cases|files))/
        | (^|[/._-])(expected|golden)([/._-]|$) | \.snap$",
    )
});
/// Manifests and lock files, which a test may read although a task changes them.
static PROJECT_FILE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"(?i)(^|/)( \.[^/]* | (gnu)?makefile | package(-lock)?\.json | [jt]sconfig[^/]* | go\.(mod|sum)
            | (cargo|pyproject)\.toml | setup\.cfg | (cmakelists|requirements[^/]*)\.txt )$
        | \.(lock|mk)$",
    )
});
static DATA_FILE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"\.(jsonl?|ya?ml|txt|[ct]sv|xml|out|ans|log|dat|bin|png|jpe?g|pdf)$ | (^|/)[^/.]*\.in$",
    )
});
static STRING_LITERAL: LazyLock<Regex> =
    LazyLock::new(|| compile_verbose_pattern(r#"['"`][\w./*{}$-]+['"`]"#));

#[derive(Default)]
pub struct TestSelection {
    /// Tests, their helpers and their configuration.
    pub test_paths: BTreeSet<String>,
    /// Scripts that the test command runs, and that are named like test scripts.
    pub script_paths: BTreeSet<String>,
    /// Data at a conventional path, such as `fixtures/a.json` or `expected.txt`.
    pub fixture_paths: BTreeSet<String>,
    /// Other data that only tests refer to. It may instead be what the task asks to change.
    pub referenced_paths: BTreeSet<String>,
}

impl TestSelection {
    pub fn from_project(command: &str, files: &Files) -> Self {
        let package = files.get("package.json").and_then(File::as_text);
        let definition = [
            command,
            get_makefile_text(files),
            package.unwrap_or_default(),
        ]
        .join("\n");
        let mut selection = Self {
            test_paths: find_tests(files),
            script_paths: find_test_scripts(&definition, files),
            ..Self::default()
        };
        let (mut test_text, mut source_text) = (definition, String::new());
        for (path, file) in files.iter().filter(|(path, _)| is_source_file(path)) {
            let is_test =
                selection.test_paths.contains(path) || selection.script_paths.contains(path);
            let text = if is_test {
                &mut test_text
            } else {
                &mut source_text
            };
            text.extend([file.as_text().unwrap_or_default(), "\n"]);
        }
        let (test_names, source_names) = (collect_names(&test_text), collect_names(&source_text));
        for path in files.keys() {
            let is_named_in =
                |names: &BTreeSet<&str>| path.rsplit('/').take(2).any(|name| names.contains(name));
            if selection.test_paths.contains(path)
                || PROJECT_FILE.is_match(path)
                || files[path].bytes.starts_with(b"#!")
                || is_named_in(&source_names)
            {
                continue;
            }
            if FIXTURE_PATH.is_match(path) && is_data(path, &test_names) {
                selection.fixture_paths.insert(path.clone());
            } else if DATA_FILE.is_match(path) && is_named_in(&test_names) {
                selection.referenced_paths.insert(path.clone());
            }
        }
        selection
    }
}

/// Markup counts as data when a test names it, as in `expected.html`. Program text never does.
fn is_data(path: &str, test_names: &BTreeSet<&str>) -> bool {
    !is_source_file(path) || path.ends_with(".html") && test_names.contains(get_file_name(path))
}

/// The file and directory names that `text` may refer to: words with a dot, and the components of
/// string literals. Other words are too common to show a reference.
fn collect_names(text: &str) -> BTreeSet<&str> {
    let is_separator = |character: char| !character.is_alphanumeric() && !"._-".contains(character);
    let literals = STRING_LITERAL.find_iter(text);
    text.split(is_separator)
        .filter(|word| word.contains('.'))
        .chain(literals.flat_map(|literal| literal.as_str().split(is_separator)))
        .collect()
}

fn find_tests(files: &Files) -> BTreeSet<String> {
    let has_match = |path: &str, pattern: &Regex| {
        files[path]
            .as_text()
            .is_some_and(|text| pattern.is_match(text))
    };
    let spec_directories: BTreeSet<_> = files
        .keys()
        .filter_map(|path| Some((path, SPEC_DIRECTORY.find(path)?.as_str())))
        .filter(|(path, _)| {
            is_test_file(path) || is_source_file(path) && has_match(path, &SPEC_SUITE)
        })
        .map(|(_, directory)| directory)
        .collect();
    let is_known_test = |path: &str| {
        is_test_file(path)
            || spec_directories
                .iter()
                .any(|directory| path.starts_with(directory))
    };
    let is_candidate = |path: &str| has_discovered_name(path) && has_match(path, &TEST_CODE);
    let is_imported_by_source = |path: &str| {
        let import_pattern = build_import_pattern(path);
        files
            .keys()
            .filter(|other| is_source_file(other) && !is_known_test(other) && !is_candidate(other))
            .any(|other| has_match(other, &import_pattern))
    };
    files
        .keys()
        .filter(|path| is_known_test(path) || is_candidate(path) && !is_imported_by_source(path))
        .cloned()
        .collect()
}

/// The test scripts that `definition`, the text that defines the test command, names.
fn find_test_scripts(definition: &str, files: &Files) -> BTreeSet<String> {
    let is_script = |path: &&str| {
        let has_extension = [".sh", ".py", ".js", ".mjs", ".cjs"]
            .iter()
            .any(|extension| path.ends_with(extension));
        files
            .get(*path)
            .is_some_and(|file| has_extension || file.bytes.starts_with(b"#!"))
    };
    definition
        .split(|character: char| character.is_whitespace() || ";&|()'\"@".contains(character))
        .map(|word| word.trim_prefix("./"))
        .filter(is_script)
        .filter(|path| TEST_SCRIPT.is_match(path))
        .map(str::to_owned)
        .collect()
}
