//! Creates a task from a project, or from one of its commits. The project is only read.

use std::collections::BTreeSet;
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr, ensure};

use super::draft::ScenarioDraft;
use super::project_files::{ExcludedPaths, read_commit, read_shareable, redact_secrets, run_git};
use super::stack::quote_shell_word;
use super::test_selection::TestSelection;
use crate::checks::file_roles::is_source_file;
use crate::files::{self, Change, Files};
use crate::text;

/// Part of the spec, so that every track receives it.
const FROZEN_NOTICE: &str =
    "Changes to the tests, and to the files that define the test command, are ignored.";

pub struct ImportedTask {
    pub draft: ScenarioDraft,
    pub excluded_paths: ExcludedPaths,
    /// What the author should know or do next.
    pub notes: Vec<String>,
}

/// The starter is the project's current files, and the task is to make `command` pass.
pub fn import_directory(project: &Path, command: &str) -> Result<ImportedTask> {
    let mut excluded_paths = ExcludedPaths::new();
    let starter = read_shareable(project, &mut excluded_paths)?;
    let selection = TestSelection::from_project(command, &starter);
    let frozen_paths =
        &(&selection.test_paths | &selection.script_paths) | &selection.fixture_paths;
    let mut notes =
        vec!["Describe the task in spec.md, and put a reference answer in solution/.".to_owned()];
    // Without a commit, nothing shows whether the task is to change these files.
    if !selection.referenced_paths.is_empty() {
        notes.push(format!(
            "The tests refer to files that a track can change; copy any that are test data to checks/: {}",
            join_paths(&selection.referenced_paths)
        ));
    }
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let draft = ScenarioDraft {
        title: format!("Make the tests of {name} pass"),
        spec: format!(
            "Change the code so that `{command}` passes. The tests are right as they are. {FROZEN_NOTICE}"
        ),
        tests: select_files(&starter, &frozen_paths),
        command: command.to_owned(),
        starter,
        ..ScenarioDraft::default()
    };
    notes.extend(list_warnings(&draft, project));
    Ok(ImportedTask {
        draft,
        excluded_paths,
        notes,
    })
}

/// The commit's parent is the starter, its tests are the checks, and its other changes are the
/// solution. Unless `shows_tests`, the tests that it adds or changes are held out.
pub fn import_commit(
    project: &Path,
    revision: &str,
    command: &str,
    shows_tests: bool,
) -> Result<ImportedTask> {
    let resolve_revision = |name: String| {
        run_git(
            project,
            &["rev-parse", "--verify", "--end-of-options", &name],
            None,
        )
    };
    let commit = resolve_revision(format!("{revision}^{{commit}}"))
        .wrap_err_with(|| format!("`{revision}` is not a commit in {}", project.display()))?;
    let parent = resolve_revision(format!("{commit}^"))
        .wrap_err_with(|| format!("`{revision}` has no parent to start from"))?;
    let mut excluded_paths = ExcludedPaths::new();
    let starter = read_commit(project, &parent, &mut excluded_paths)?;
    let fixed = read_commit(project, &commit, &mut excluded_paths)?;
    let changes = files::compute_changes(&starter, &fixed);
    let frozen_paths = find_frozen_paths(command, &starter, &fixed, &changes);
    let (test_changes, fix): (Vec<_>, Vec<_>) = changes
        .into_iter()
        .partition(|change| frozen_paths.contains(&change.path));
    ensure!(
        !fix.is_empty(),
        "`{revision}` changes nothing but tests and files that are left out; choose a fix"
    );

    let mut notes = describe_changes(&test_changes, &fix);
    let mut tests = select_files(&fixed, &frozen_paths);
    let mut held_out_tests = Files::new();
    if !shows_tests && test_changes.iter().any(|change| change.after.is_some()) {
        held_out_tests = std::mem::replace(&mut tests, select_files(&starter, &frozen_paths));
        notes.push(
            "The commit's tests are held out, so spec.md must state every name and message that they expect.".into(),
        );
    }
    let log_arguments = ["log", "-1", "--no-show-signature", "--format=%B", &commit];
    let message = redact_secrets(&run_git(project, &log_arguments, None)?);
    let draft = ScenarioDraft {
        title: message.lines().next().unwrap_or(revision).to_owned(),
        description: format!("From commit {commit:.12}"),
        spec: format!(
            "Make this change to the project:\n\n{message}\n\nIt is tested with `{command}`. {FROZEN_NOTICE}"
        ),
        tests,
        held_out_tests,
        obsolete_tests: test_changes
            .into_iter()
            .filter(|change| change.after.is_none())
            .map(|change| change.path)
            .collect(),
        solution: fix
            .into_iter()
            .filter_map(|change| Some((change.path, change.after?)))
            .collect(),
        command: command.to_owned(),
        starter,
        ..ScenarioDraft::default()
    };
    notes.extend(list_warnings(&draft, project));
    Ok(ImportedTask {
        draft,
        excluded_paths,
        notes,
    })
}

/// The paths that belong to the tests before or after a commit that makes `changes`.
fn find_frozen_paths(
    command: &str,
    starter: &Files,
    fixed: &Files,
    changes: &[Change],
) -> BTreeSet<String> {
    let before = TestSelection::from_project(command, starter);
    let after = TestSelection::from_project(command, fixed);
    // The commit decides the role of every file that it keeps.
    let merge = |mut before: BTreeSet<String>, after: BTreeSet<String>| {
        before.retain(|path| !fixed.contains_key(path));
        &before | &after
    };
    let mut frozen_paths = merge(before.test_paths, after.test_paths);
    frozen_paths.extend(merge(before.fixture_paths, after.fixture_paths));
    let changed_paths: BTreeSet<_> = changes.iter().map(|change| change.path.clone()).collect();
    // A script that the commit changes may be the subject of the fix.
    frozen_paths.extend(&after.script_paths - &changed_paths);
    // So may data, if the commit changes no source code.
    if (&changed_paths - &frozen_paths)
        .iter()
        .any(|path| is_source_file(path))
    {
        frozen_paths.extend(after.referenced_paths);
    } else {
        frozen_paths.extend(&after.referenced_paths - &changed_paths);
    }
    frozen_paths
}

fn describe_changes(test_changes: &[Change], fix: &[Change]) -> Vec<String> {
    let mut notes =
        vec!["spec.md is the commit's message: see that it says enough, and not how.".to_owned()];
    if test_changes.is_empty() {
        notes.push("The commit changes no test file.".to_owned());
    }
    let mut non_source_paths = BTreeSet::new();
    for Change { path, after, .. } in fix {
        if after.is_none() {
            notes.push(format!(
                "The commit deletes {path}, which solution/ cannot do."
            ));
        } else if !is_source_file(path) {
            non_source_paths.insert(path.clone());
        }
    }
    if !non_source_paths.is_empty() {
        notes.push(format!(
            "solution/ holds files that are not source code; move any that are test data beside the tests: {}",
            join_paths(&non_source_paths)
        ));
    }
    notes
}

fn list_warnings(draft: &ScenarioDraft, project: &Path) -> Vec<String> {
    let mut warnings = Vec::new();
    if draft.held_out_tests.is_empty() {
        warnings.push(if draft.tests.is_empty() {
            "No test file was recognised; copy the tests to checks/, at their own paths.".to_owned()
        } else {
            "No test is held out, so code that hard-codes the expected values is accepted; \
             read each changes.patch, or add a check with `holdout = true`."
                .to_owned()
        });
    }
    let runs_doctests = draft.command.contains("doctest");
    let source_with_tests = draft.starter.iter().find(|(path, file)| {
        let text = file.as_text().unwrap_or_default();
        let has_tests = path.ends_with(".rs") && text.contains("#[test]")
            || runs_doctests && text.contains(">>> ");
        has_tests && !draft.tests.contains_key(*path)
    });
    if let Some((path, _)) = source_with_tests {
        warnings.push(format!(
            "Tests inside source files, as in {path}, cannot be frozen; those in tests/ are."
        ));
    }
    if let Ok(prefix) = run_git(project, &["rev-parse", "--show-prefix"], None)
        && !prefix.is_empty()
    {
        warnings.push(format!(
            "A track's patch needs `git apply --directory={}`.",
            quote_shell_word(&prefix)
        ));
    }
    warnings
}

fn select_files(files: &Files, paths: &BTreeSet<String>) -> Files {
    let mut selected = files.clone();
    selected.retain(|path, _| paths.contains(path));
    selected
}

fn join_paths(paths: &BTreeSet<String>) -> String {
    let paths: Vec<_> = paths.iter().map(String::as_str).collect();
    text::to_single_line(&paths.join(", "), 400)
}
