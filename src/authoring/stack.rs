//! Derives a check and a set-up from a project's test command and files.

use serde_json::Value;

use super::test_command::{add_exit_guard, add_junit_reporter, expand_command};
use crate::events::CheckKind;
use crate::files::{File, Files};

const TEST_EXTRAS: [&str; 4] = ["test", "tests", "testing", "dev"];

pub struct TestRun {
    pub kind: CheckKind,
    pub line: String,
    pub needs: Vec<&'static str>,
    pub setup: Option<String>,
}

impl TestRun {
    pub fn from_command(command: &str, files: &Files) -> Self {
        let package: Value =
            serde_json::from_str(get_file_text(files, "package.json")).unwrap_or_default();
        let command = expand_command(command, files, &package);
        // A program's version is dropped, so that `python3.12` is `python`.
        let words: Vec<_> = command
            .split(|character: char| character.is_whitespace() || ";&|()".contains(character))
            .map(|word| {
                word.trim_end_matches(|character: char| {
                    character.is_ascii_digit() || character == '.'
                })
            })
            .collect();
        let uses_any = |programs: &[&str]| words.iter().any(|word| programs.contains(word));
        let (needs, setup) = if uses_any(&["pytest", "python", "unittest"]) {
            (
                vec!["python3"],
                build_python_setup(files, uses_any(&["pytest"])),
            )
        } else if uses_any(&["cargo"]) {
            (
                vec!["cargo", "cc"],
                uses_crates(files).then(|| "cargo fetch".to_owned()),
            )
        } else if uses_any(&["node", "npm", "jest", "vitest", "mocha"]) {
            (vec!["node"], build_node_setup(files, &package))
        } else if uses_any(&["go"]) {
            (vec!["go"], None)
        } else {
            (Vec::new(), None)
        };
        let (kind, line) = match add_junit_reporter(&command, files) {
            Some(line) => (CheckKind::Tests, line),
            None => (
                CheckKind::Command,
                add_exit_guard(&command).unwrap_or(command),
            ),
        };
        Self {
            kind,
            line,
            needs,
            setup,
        }
    }
}

fn build_python_setup(files: &Files, needs_pytest: bool) -> Option<String> {
    let manifest: toml::Table =
        toml::from_str(get_file_text(files, "pyproject.toml")).unwrap_or_default();
    let mut packages: Vec<_> = files
        .keys()
        .filter(|path| is_requirements_file(path))
        .map(|path| format!("-r {path}"))
        .collect();
    if files.contains_key("setup.py")
        || manifest.contains_key("project")
        || manifest.contains_key("build-system")
    {
        let get_extra = |name: &str| {
            manifest
                .get("project")?
                .get("optional-dependencies")?
                .get(name)
        };
        packages.push(
            match TEST_EXTRAS.iter().find(|name| get_extra(name).is_some()) {
                Some(name) => format!("-e '.[{name}]'"),
                None => "-e .".to_owned(),
            },
        );
    }
    let get_group = |name: &&str| manifest.get("dependency-groups")?.get(*name)?.as_array();
    if let Some(group) = TEST_EXTRAS.iter().find_map(get_group) {
        packages.extend(
            group
                .iter()
                .filter_map(toml::Value::as_str)
                .map(quote_shell_word),
        );
    }
    if needs_pytest {
        packages.push("pytest".to_owned());
    }
    if packages.is_empty() {
        return None;
    }
    Some(format!(
        "python3 -m venv .venv && .venv/bin/pip install {}",
        packages.join(" ")
    ))
}

/// Whether `path` lists the requirements of the project or of its tests.
fn is_requirements_file(path: &str) -> bool {
    let name = path.trim_end_matches(".txt").replace("requirements", "");
    let purpose = name.trim_matches(['-', '_', '/']);
    path.contains("requirements")
        && path.ends_with(".txt")
        && (purpose.is_empty() || TEST_EXTRAS.contains(&purpose))
}

fn uses_crates(files: &Files) -> bool {
    fn has_dependencies(table: &toml::Table) -> bool {
        let mut tables = table
            .iter()
            .filter_map(|(key, value)| Some((key, value.as_table()?)));
        tables.any(|(key, inner)| {
            key.ends_with("dependencies") && !inner.is_empty() || has_dependencies(inner)
        })
    }
    let mut manifests = files.keys().filter(|path| path.ends_with("Cargo.toml"));
    manifests.any(|path| {
        toml::from_str(get_file_text(files, path)).is_ok_and(|table| has_dependencies(&table))
    })
}

fn build_node_setup(files: &Files, package: &Value) -> Option<String> {
    let has_packages = |key| {
        package
            .get(key)
            .and_then(Value::as_object)
            .is_some_and(|packages| !packages.is_empty())
    };
    let line = if files.contains_key("package-lock.json") {
        "npm ci"
    } else {
        "npm install"
    };
    (has_packages("dependencies")
        || has_packages("devDependencies")
        || !package["workspaces"].is_null())
    .then(|| line.to_owned())
}

fn get_file_text<'a>(files: &'a Files, path: &str) -> &'a str {
    files
        .get(path)
        .and_then(File::as_text)
        .unwrap_or_default()
        .trim_start_matches('\u{feff}')
}

/// Quotes `word` so that a shell reads it as one word.
pub fn quote_shell_word(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "._-/".contains(character));
    if is_plain {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect_test_run(
        command: &str,
        files: &[(&str, &str)],
    ) -> (CheckKind, String, Option<String>) {
        let files = files
            .iter()
            .map(|(path, text)| ((*path).to_owned(), File::new(text)))
            .collect();
        let run = TestRun::from_command(command, &files);
        (run.kind, run.line, run.setup)
    }

    #[test]
    fn pytest_gets_project_and_its_test_packages() {
        let project =
            "[project]\noptional-dependencies.test = []\n[dependency-groups]\ndev = ['a>=1']";
        let files = [
            ("pyproject.toml", project),
            ("requirements-dev.txt", ""),
            ("docs/requirements.txt", ""),
        ];
        let setup = "python3 -m venv .venv && .venv/bin/pip install -r requirements-dev.txt -e '.[test]' 'a>=1' pytest";
        let expected = (
            CheckKind::Tests,
            "twintrack-pytest pytest -x".into(),
            Some(setup.into()),
        );
        assert_eq!(detect_test_run("uv run pytest -x", &files), expected);
    }

    #[test]
    fn crates_are_fetched_only_if_there_are_any() {
        let line = "twintrack-cargo-test --workspace".to_owned();
        let detect =
            |manifest| detect_test_run("cargo test -q --workspace", &[("Cargo.toml", manifest)]);
        assert_eq!(
            detect("[dependencies]"),
            (CheckKind::Tests, line.clone(), None)
        );
        assert_eq!(
            detect("[workspace.dependencies]\na = '1'"),
            (CheckKind::Tests, line, Some("cargo fetch".into()))
        );
    }

    #[test]
    fn npm_test_becomes_its_script() {
        let package =
            r#"{"scripts": {"test": "corepack pnpm jest ./*"}, "devDependencies": {"jest": "29"}}"#;
        let (kind, line, setup) = detect_test_run(
            "npm test",
            &[("package.json", package), ("package-lock.json", "")],
        );
        assert!(line.starts_with("jest ./* --reporters"), "{line}");
        assert_eq!((kind, setup), (CheckKind::Tests, Some("npm ci".into())));
    }

    #[test]
    fn runner_is_found_behind_make_and_at_end_of_chain() {
        let detect_line = |makefile| detect_test_run("make test", &[("Makefile", makefile)]).1;
        assert_eq!(
            detect_line("test:\n\t@go test ./...\n\nclean:\n\trm a"),
            "twintrack-go-test ./..."
        );
        assert_eq!(detect_line("test: generate\n\tgo test ./..."), "make test");
        assert_eq!(
            detect_line("test:\n\tgo test ./...\n\n\tgo vet"),
            "make test"
        );
        assert_eq!(
            detect_test_run("go vet && go test", &[]).1,
            "go vet && twintrack-go-test"
        );
    }

    #[test]
    fn runner_is_found_behind_variables_options_and_filters() {
        let files = [
            (
                "Makefile",
                "PYTHON ?= python3\ntest:\n\t$(PYTHON) -m unittest\n",
            ),
            (
                "test_a.py",
                "if __name__ == '__main__':\n    unittest.main()",
            ),
        ];
        for (command, expected_prefix) in [
            ("make test", "twintrack-unittest --"),
            (
                "A='b c' D=e python -m unittest",
                "A='b c' D=e twintrack-unittest --",
            ),
            (
                "python3.11 -B -W error -m unittest",
                "TWINTRACK_PYTHON='python3.11 -B -W error' twintrack-unittest --",
            ),
            (
                "python3 -m unittest 2>&1 | tail -5",
                "twintrack-unittest --",
            ),
            ("python3 test_a.py", "twintrack-unittest test_a.py"),
            (
                "coverage run --branch -m pytest",
                "twintrack-pytest python3 -m pytest",
            ),
            (
                "CI=1 node --import tsx --no-warnings --test a",
                "CI=1 node --import tsx --no-warnings --test --test-reporter",
            ),
        ] {
            let (kind, line, _) = detect_test_run(command, &files);
            assert_eq!(kind, CheckKind::Tests, "{command}");
            assert!(line.starts_with(expected_prefix), "{line}");
        }
    }

    #[test]
    fn unknown_runner_is_scored_by_exit_status() {
        assert_eq!(
            detect_test_run("make check", &[]),
            (CheckKind::Command, "make check".into(), None)
        );
        assert_eq!(
            detect_test_run("cargo test; true", &[]).0,
            CheckKind::Command
        );
    }
}
