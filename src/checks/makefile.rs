//! Reads Makefiles: their targets, and whether two of them differ only in what they compile.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::file_roles::{compile_verbose_pattern, is_test_file};
use crate::files::{File, Files};

pub const MAKE_PROGRAMS: [&str; 2] = ["make", "gmake"];
/// In the order in which `make` looks for them.
pub const MAKEFILE_NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// The targets of a rule that has a recipe.
static RULE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(r"(?m)^([^\s:=\#][^:=\#\n]*)::?([^=\n]*;|[^=\n]*\n\t)")
});
/// A source file, a header, an object file or a library to link.
static BUILD_INPUT: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"^( (?<stem>([\w.]|\$\(\w+\))[\w./-]*)\.([ch](pp|xx)?|cc|o) | -l\w+ | -pthread )$",
    )
});

pub fn is_makefile(path: &str) -> bool {
    path.ends_with(".mk")
        || path
            .rsplit('/')
            .next()
            .is_some_and(|name| MAKEFILE_NAMES.contains(&name))
}

/// The text of the Makefile that `make` reads in the root of `files`, or an empty string.
pub fn get_makefile_text(files: &Files) -> &str {
    MAKEFILE_NAMES
        .iter()
        .find_map(|name| files.get(*name)?.as_text())
        .unwrap_or_default()
}

pub fn find_targets(files: &Files) -> BTreeSet<String> {
    RULE.captures_iter(get_makefile_text(files))
        .filter_map(|rule| rule.get(1))
        .flat_map(|targets| targets.as_str().split_whitespace())
        .map(str::to_owned)
        .collect()
}

/// Whether both Makefiles exist, and differ at most in the sources and libraries that they build
/// with. Such a difference cannot change which tests run or how their failure is reported.
pub fn has_same_commands(first: Option<&File>, second: Option<&File>) -> bool {
    match (
        first.and_then(File::as_text),
        second.and_then(File::as_text),
    ) {
        (Some(first), Some(second)) => strip_build_inputs(first) == strip_build_inputs(second),
        _ => first == second,
    }
}

/// The lines of `makefile` without comments, build inputs, and the rules that make those inputs.
fn strip_build_inputs(makefile: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut is_in_input_rule = false;
    for line in makefile.replace("\\\n", " ").lines() {
        let mut words = line.split_whitespace();
        let Some(first_word) = words.next().filter(|word| !word.starts_with('#')) else {
            continue;
        };
        if !line.starts_with('\t') {
            is_in_input_rule = first_word.strip_suffix(':').is_some_and(is_build_input);
        }
        if !is_in_input_rule {
            let other_words: Vec<_> = words.filter(|word| !is_build_input(word)).collect();
            let indent = if line.starts_with('\t') { "\t" } else { "" };
            lines.push(format!("{indent}{first_word} {}", other_words.join(" ")));
        }
    }
    lines
}

/// A test's own source and object files are not build inputs, so they cannot be replaced.
fn is_build_input(word: &str) -> bool {
    BUILD_INPUT.captures(word).is_some_and(|input| {
        input
            .name("stem")
            .is_none_or(|stem| !is_test_file(&format!("{}.c", stem.as_str())))
    })
}
