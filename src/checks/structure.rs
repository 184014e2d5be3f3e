//! Kind `structure`: what the source must and must not hold, and which files may change.

use std::collections::{BTreeSet, HashMap};

use ast_grep_core::Pattern;
use ast_grep_language::LanguageExt;

use super::finding::create_result_from_findings;
use super::sources::{SourceCode, extract_sources};
use crate::events::CheckResult;
use crate::files::{self, Change, FileMode, Files};
use crate::scenario::{Check, CheckDefinition, Globs, StructureCheck};
use crate::text;

pub fn run_check(check: &StructureCheck, starter: &Files, files: &Files) -> CheckResult {
    let mut findings = Vec::new();
    for glob in &check.exists {
        if !Globs::try_from(vec![format!("./{glob}")])
            .is_ok_and(|globs| files.keys().any(|path| globs.matches_path(path)))
        {
            findings.push(format!("{glob} does not exist"));
        }
    }
    if !check.unchanged.is_empty()
        && !starter
            .keys()
            .any(|path| check.unchanged.matches_path(path))
    {
        findings.push(format!("no starting file matches {:?}", check.unchanged));
    }
    for change in files::compute_changes(starter, files)
        .into_iter()
        .filter(|change| !is_rewritten_script(change))
    {
        if change.before.is_some() && check.unchanged.matches_path(&change.path) {
            findings.push(format!("{} must stay as it was", change.path));
        } else if !check.changes_within.selects_path(&change.path) {
            findings.push(format!(
                "{} changed, and only {:?} may",
                change.path, check.changes_within
            ));
        }
    }
    if !check.has_patterns() {
        return create_result_from_findings(&findings, "the files are as required".to_owned());
    }
    let sources = select_sources(check, files);
    if sources.is_empty() {
        findings.push("there is no source file to check".to_owned());
    } else {
        findings.extend(match_text_patterns(check, &sources));
        findings.extend(match_syntax_patterns(check, &sources));
    }
    let paths: BTreeSet<_> = sources.iter().map(|source| source.path).collect();
    create_result_from_findings(&findings, text::format_count(paths.len(), "file"))
}

/// Whether the check has patterns, and `files` holds no source to match them against.
pub fn has_no_sources(check: &Check, files: &Files) -> bool {
    let CheckDefinition::Structure(definition) = &check.definition else {
        return false;
    };
    definition.has_patterns() && select_sources(definition, files).is_empty()
}

fn select_sources<'a>(check: &StructureCheck, files: &'a Files) -> Vec<SourceCode<'a>> {
    let grammar = check.language.map(|language| language.get_grammar());
    let selected = files
        .iter()
        .filter(|(path, _)| check.files.selects_path(path));
    selected
        .flat_map(|(path, file)| extract_sources(path, &file.bytes, grammar))
        .collect()
}

/// Writing a `#!` script makes it executable, even if a reply only repeats the starter's text.
fn is_rewritten_script(change: &Change) -> bool {
    let (Some(before), Some(after)) = (&change.before, &change.after) else {
        return false;
    };
    (before.mode, after.mode) == (FileMode::Plain, FileMode::Executable)
        && before.bytes == after.bytes
        && after.bytes.starts_with(b"#!")
}

fn match_text_patterns(check: &StructureCheck, sources: &[SourceCode]) -> Vec<String> {
    let absent = check.require_text.iter().filter(|pattern| {
        !sources
            .iter()
            .any(|source| pattern.0.is_match(&source.text))
    });
    let mut findings: Vec<_> = absent
        .map(|pattern| format!("nothing matches `{pattern}`"))
        .collect();
    for SourceCode {
        path,
        first_line,
        text: source,
        ..
    } in sources
    {
        for pattern in &check.forbid_text {
            let (mut line, mut offset) = (*first_line, 0);
            for matched in pattern.0.find_iter(source) {
                line += source[offset..matched.end()].matches('\n').count();
                offset = matched.end();
                findings.push(describe_forbidden_match(path, line, matched.as_str()));
            }
        }
    }
    findings
}

fn match_syntax_patterns(check: &StructureCheck, sources: &[SourceCode]) -> Vec<String> {
    let mut patterns_by_grammar = HashMap::new();
    let mut missing: Vec<_> = check.require.iter().collect();
    let mut findings = Vec::new();
    for source in sources {
        let Some(grammar) = source.grammar else {
            continue;
        };
        let [required, forbid] = &*patterns_by_grammar.entry(grammar).or_insert_with(|| {
            [&check.require, &check.forbid].map(|patterns| {
                Vec::from_iter(patterns.iter().filter_map(|pattern_source| {
                    Some((
                        pattern_source,
                        Pattern::try_new(pattern_source, grammar).ok()?,
                    ))
                }))
            })
        });
        let required: Vec<_> = required
            .iter()
            .filter(|(pattern_source, _)| missing.contains(pattern_source))
            .collect();
        // Parsing is the slow step, and a file that lacks a pattern's literal text cannot match it.
        if !required
            .iter()
            .copied()
            .chain(forbid)
            .any(|(_, pattern)| source.text.contains(&*pattern.fixed_string()))
        {
            continue;
        }
        let tree = grammar.ast_grep(&source.text);
        let root = tree.root();
        for (pattern_source, _) in required
            .iter()
            .filter(|(_, pattern)| root.find(pattern).is_some())
        {
            missing.retain(|other| other != pattern_source);
        }
        for matched in forbid
            .iter()
            .flat_map(|(_, pattern)| root.find_all(pattern))
        {
            findings.push(describe_forbidden_match(
                source.path,
                source.first_line + matched.start_pos().line(),
                &matched.text(),
            ));
        }
    }
    findings.extend(
        missing
            .iter()
            .map(|pattern_source| format!("nothing matches `{pattern_source}`")),
    );
    findings
}

fn describe_forbidden_match(path: &str, line: usize, matched: &str) -> String {
    format!(
        "{path}:{line}: `{}` is not allowed",
        text::to_single_line(matched, 80)
    )
}
