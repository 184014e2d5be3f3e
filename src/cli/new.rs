//! `twintrack new`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use color_eyre::eyre::{Result, WrapErr, ensure};

use crate::app::output::{CommandExit, print_line, print_lines};
use crate::authoring::stack::quote_shell_word;
use crate::authoring::{draft, repository};
use crate::events::CheckKind;
use crate::scenario::Globs;
use crate::text;

#[derive(Args)]
pub struct NewOptions {
    /// The directory to make
    #[arg(id = "dir", value_name = "DIR")]
    directory: PathBuf,
    /// Start from this project, which is never changed [default: a small example]
    #[arg(long, value_name = "REPO", requires = "test")]
    from: Option<PathBuf>,
    /// The project's test command
    #[arg(long, value_name = "CMD", requires = "from", value_parser = NonEmptyStringValueParser::new())]
    test: Option<String>,
    /// Make a task of this past fix: its parent is the starter, its tests are the checks
    #[arg(long, value_name = "REV", requires = "from")]
    from_commit: Option<String>,
    /// Run the commit's new tests in the gate, where their failures show the answer [default: hold
    /// them out]
    #[arg(long, requires = "from_commit")]
    visible_tests: bool,
    /// The line that installs its dependencies; '' for none [default: from its files]
    #[arg(long, value_name = "CMD", requires = "from")]
    setup: Option<String>,
    /// The files that go into the prompt; repeatable [default: all]
    #[arg(long, value_name = "GLOB", requires = "from")]
    show: Vec<String>,
}

pub(super) fn execute_command(options: &NewOptions) -> Result<CommandExit> {
    match options.from.as_ref().zip(options.test.as_ref()) {
        Some((project, command)) => create_from_project(options, project, command)?,
        None => {
            draft::write_scenario(&options.directory, draft::create_template())?;
            print_line(format!(
                "Made {}: a small task that works as it is. Start with spec.md.",
                options.directory.display()
            ));
        }
    }
    let directory_argument = quote_shell_word(&options.directory.to_string_lossy());
    print_line(format!(
        "Next:\n  twintrack check {directory_argument}\n  twintrack run {directory_argument} --model PROVIDER/MODEL"
    ));
    Ok(CommandExit::Done)
}

fn create_from_project(options: &NewOptions, project: &Path, command: &str) -> Result<()> {
    let project = project
        .canonicalize()
        .wrap_err_with(|| format!("cannot read {}", project.display()))?;
    ensure!(project.is_dir(), "{} is not a directory", project.display());
    ensure!(
        !resolve_path(&options.directory)?.starts_with(&project),
        "{} is inside the project, which is never changed; choose a directory outside it",
        options.directory.display()
    );
    let mut task = match &options.from_commit {
        Some(revision) => {
            repository::import_commit(&project, revision, command, options.visible_tests)?
        }
        None => repository::import_directory(&project, command)?,
    };
    for glob in &options.show {
        let globs = Globs::try_from(vec![glob.clone()]).wrap_err("--show")?;
        ensure!(
            task.draft
                .starter
                .keys()
                .any(|path| globs.matches_path(path)),
            "--show {glob} matches no starting file"
        );
    }
    task.draft.show = options.show.clone();
    task.draft.setup = options.setup.clone();
    let scenario = draft::write_scenario(&options.directory, task.draft.to_files())?;

    let files = text::format_count(scenario.starter.len(), "file");
    let test_count = task.draft.tests.len().max(task.draft.held_out_tests.len());
    let tests = text::format_count(test_count, "test file");
    print_line(format!(
        "Made {}: {files} to start from, {tests} frozen.",
        options.directory.display()
    ));
    print_line(format!("  check   {}", scenario.rubric[0].get_shell_line()));
    if scenario.rubric[0].get_kind() == CheckKind::Command {
        print_line(
            "          Only its exit status is scored, because it ends in no test runner that docs/scenarios.md lists.",
        );
    }
    if scenario.manifest.setup.has_run() {
        print_line(format!("  set-up  {}", scenario.manifest.setup.run));
    }
    let prompt_files = scenario
        .starter
        .iter()
        .filter(|(path, _)| scenario.manifest.show.selects_path(path));
    let tokens = text::estimate_tokens(
        prompt_files
            .filter_map(|(_, file)| file.as_text())
            .map(str::len)
            .sum(),
    );
    print_line(format!(
        "  prompt  about {} tokens of files; `show` in scenario.toml chooses them",
        text::format_tokens(tokens)
    ));
    let mut paths_by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (path, reason) in &task.excluded_paths {
        paths_by_reason
            .entry(reason)
            .or_default()
            .push(path.as_str());
    }
    for (reason, paths) in paths_by_reason {
        print_line(format!("Left out ({reason}): {}", paths.join(", ")));
    }
    print_lines(&task.notes);
    Ok(())
}

/// Like `canonicalize`, but the last components of `path` need not exist.
fn resolve_path(path: &Path) -> Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    Ok(resolved)
}
