//! Removes build output from the copy that a check runs on, so that the sources are scored.

use std::collections::BTreeSet;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::file_roles::is_source_file;
use super::makefile::{self, MAKE_PROGRAMS};
use crate::files::{File, Files};
use crate::scenario::Check;

const BUILD_TOOLS: [&str; 9] = [
    "make", "gmake", "cmake", "ninja", "meson", "tsc", "mvn", "gradle", "javac",
];
const SCRIPT_RUNNERS: [&str; 5] = ["npm", "npx", "yarn", "pnpm", "just"];
/// ELF, Mach-O, a universal binary or Java class, and a static library.
const MAGIC_NUMBERS: [&[u8]; 4] = [
    b"\x7fELF",
    b"\xcf\xfa\xed\xfe",
    b"\xca\xfe\xba\xbe",
    b"!<arch>\n",
];

/// Returns the paths of the source files that it removed. A file that `solution` supplies is never
/// build output.
pub fn remove_build_output(
    check: &Check,
    starter: &Files,
    solution: Option<&Files>,
    files: &mut Files,
) -> Vec<String> {
    let mut removed_sources = Vec::new();
    // Otherwise nothing shows that the check can work without these files.
    if !check.is_frozen() && !check.runs_program(&BUILD_TOOLS) && solution.is_none() {
        return removed_sources;
    }
    let ignore_rules = read_ignore_rules(starter);
    let targets = if check.runs_program(&MAKE_PROGRAMS) {
        makefile::find_targets(files)
    } else {
        BTreeSet::new()
    };
    let can_generate_sources =
        check.runs_program(&BUILD_TOOLS) || check.runs_program(&SCRIPT_RUNNERS);
    files.retain(|path, file| {
        let before = starter.get(path);
        if solution.is_some_and(|solution| solution.get(path) != before) {
            return true;
        }
        let has_source = || {
            path.strip_suffix(".o")
                .is_some_and(|stem| starter.contains_key(&format!("{stem}.c")))
        };
        let is_output = match before {
            None => {
                targets.contains(path)
                    || is_compiled(path, file)
                    || is_ignored(&ignore_rules, path)
                        && (can_generate_sources || !is_source_file(path))
            }
            // An unchanged text target, such as a generated parser, may need a tool that is not
            // installed.
            Some(before) => {
                (targets.contains(path) || has_source())
                    && (before != file || is_compiled(path, file))
            }
        };
        if is_output && is_source_file(path) {
            removed_sources.push(path.clone());
        }
        !is_output
    });
    removed_sources
}

fn is_compiled(path: &str, file: &File) -> bool {
    path.ends_with(".pyc")
        || MAGIC_NUMBERS
            .iter()
            .any(|magic| file.bytes.starts_with(magic))
}

/// Each `.gitignore` with the prefix of the paths that it covers, the outermost first.
fn read_ignore_rules(starter: &Files) -> Vec<(&str, Gitignore)> {
    let mut rules = Vec::new();
    for (path, file) in starter
        .iter()
        .filter(|(path, _)| path.rsplit('/').next() == Some(".gitignore"))
    {
        let mut builder = GitignoreBuilder::new(".");
        for line in file.as_text().unwrap_or_default().lines() {
            // Git also skips a pattern that is not valid.
            let _ = builder.add_line(None, line);
        }
        rules.extend(
            builder
                .build()
                .map(|matcher| (path.trim_suffix(".gitignore"), matcher)),
        );
    }
    rules.sort_by_key(|(prefix, _)| prefix.len());
    rules
}

fn is_ignored(rules: &[(&str, Gitignore)], path: &str) -> bool {
    let mut matches = rules.iter().rev().filter_map(|(prefix, matcher)| {
        Some(matcher.matched_path_or_any_parents(path.strip_prefix(prefix)?, false))
    });
    matches
        .find(|rule| !rule.is_none())
        .is_some_and(|rule| rule.is_ignore())
}
