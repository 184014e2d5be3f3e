//! Builds a scenario from imported material, and writes it to disk.

use std::path::Path;

use color_eyre::eyre::{Result, WrapErr, ensure};
use toml::{Table, Value};

use super::stack::{TestRun, quote_shell_word};
use crate::assets;
use crate::files::{Directory, File, Files, prefix_paths};
use crate::scenario::Scenario;

#[derive(Default)]
pub struct ScenarioDraft {
    pub title: String,
    pub description: String,
    pub spec: String,
    pub show: Vec<String>,
    pub starter: Files,
    pub solution: Files,
    /// Copied over the workspace before each check.
    pub tests: Files,
    /// If there are any, they decide acceptance, and `tests` are only checked for regressions.
    pub held_out_tests: Files,
    /// Tests in the starter that no longer apply.
    pub obsolete_tests: Vec<String>,
    /// The project's own test command.
    pub command: String,
    /// If `None`, it is inferred from the starter's files.
    pub setup: Option<String>,
}

impl ScenarioDraft {
    pub fn to_files(&self) -> Files {
        let test_run = TestRun::from_command(&self.command, &self.starter);
        let setup = self
            .setup
            .clone()
            .or(test_run.setup)
            .filter(|line| !line.trim().is_empty());
        let mut manifest = build_table([
            ("title", self.title.as_str().into()),
            ("description", self.description.as_str().into()),
            ("needs", test_run.needs.into()),
            ("show", self.show.clone().into()),
        ]);
        if let Some(line) = setup {
            manifest.insert(
                "setup".to_owned(),
                build_table([("run", line.into())]).into(),
            );
        }
        let obsolete_arguments: String = self
            .obsolete_tests
            .iter()
            .map(|path| format!(" {}", quote_shell_word(path)))
            .collect();
        let build_check = |id: &str, title: &str, freeze_arguments: &str, flag: Option<&str>| {
            let mut check = build_table([
                ("id", id.into()),
                ("title", title.into()),
                ("kind", test_run.kind.to_string().into()),
                (
                    "run",
                    format!(
                        "twintrack-freeze{freeze_arguments} || exit; {}",
                        test_run.line
                    )
                    .into(),
                ),
                ("timeout", "3m".into()),
            ]);
            if let Some(key) = flag {
                check.insert(key.to_owned(), true.into());
            }
            format!("[[check]]\n{check}")
        };
        let rubric = if self.held_out_tests.is_empty() {
            build_check("1.1", "The tests pass", &obsolete_arguments, None)
        } else {
            let existing = build_check(
                "1.1",
                "The existing tests still pass",
                "",
                Some("regression"),
            );
            let held_out = build_check(
                "1.2",
                "The commit's tests pass",
                &format!(" --holdout{obsolete_arguments}"),
                Some("holdout"),
            );
            format!("{existing}\n{held_out}")
        };
        let mut files = Files::from([
            ("scenario.toml".to_owned(), File::new(manifest.to_string())),
            ("rubric.toml".to_owned(), File::new(rubric)),
            (
                "spec.md".to_owned(),
                File::new(format!("{}\n", self.spec.trim())),
            ),
        ]);
        let parts = [
            ("starter", &self.starter),
            ("checks", &self.tests),
            ("holdout", &self.held_out_tests),
            ("solution", &self.solution),
        ];
        for (directory, part) in parts {
            files.extend(prefix_paths(directory, part));
        }
        files
    }
}

/// A small working scenario with an example of each feature.
pub fn create_template() -> Files {
    assets::read_directory("assets/templates/scenario")
}

/// Writes `files` if they load as a scenario and `directory` is empty or missing.
pub fn write_scenario(directory: &Path, files: Files) -> Result<Scenario> {
    let source_path = directory.to_string_lossy();
    let is_empty = !directory.exists()
        || directory
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        is_empty,
        "{source_path} already exists and is not an empty directory; choose another"
    );
    let scenario = Scenario::from_files(&source_path, &source_path, files.clone())?;
    Directory::create_all(directory)
        .and_then(|mut handle| handle.sync_files(&files))
        .wrap_err_with(|| format!("cannot write {source_path}"))?;
    Ok(scenario)
}

/// Omits empty strings and arrays.
pub(super) fn build_table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    let is_empty =
        |value: &Value| value.as_str() == Some("") || value.as_array().is_some_and(Vec::is_empty);
    entries
        .into_iter()
        .filter(|(_, value)| !is_empty(value))
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}
