//! Turns exercises in Exercism's layout, such as Aider's polyglot benchmark, into scenarios.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use color_eyre::eyre::{OptionExt, Result, WrapErr, bail, ensure, eyre};
use regex::Regex;
use serde::Deserialize;

use super::draft::ScenarioDraft;
use super::stack::quote_shell_word;
use crate::files::{Directory, File, Files, is_byproduct};
use crate::toml_file;

const CONFIG_PATH: &str = ".meta/config.json";
const INSTRUCTIONS_PATH: &str = ".docs/instructions.md";
const DOCUMENT_PATHS: [&str; 4] = [
    ".docs/introduction.md",
    ".docs/introduction.append.md",
    INSTRUCTIONS_PATH,
    ".docs/instructions.append.md",
];
/// Each of these can reveal the solution.
const PRIVATE_PATHS: [&str; 5] = [
    ".meta/",
    ".docs/",
    ".approaches/",
    ".articles/",
    ".exercism/",
];
const MAX_DEPTH: usize = 6;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExerciseConfig {
    blurb: String,
    authors: Vec<String>,
    files: FileRoles,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FileRoles {
    solution: Vec<String>,
    test: Vec<String>,
    #[serde(alias = "exemplar")]
    example: Vec<String>,
}

/// The exercises at or below `path`.
pub fn find_exercises(path: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false)
        .hidden(true)
        .max_depth(Some(MAX_DEPTH))
        .sort_by_file_path(Path::cmp);
    let entries = walk
        .filter_entry(|entry| !is_byproduct(entry.path()))
        .build()
        .flatten();
    entries
        .map(ignore::DirEntry::into_path)
        .filter(|directory| directory.join(CONFIG_PATH).is_file())
        .collect()
}

/// The scenario's name, such as `python-bowling`, and its files.
pub fn convert_exercise(directory: &Path) -> Result<(String, Files)> {
    let files = Directory::open_existing(directory)?.read_all()?;
    let get_file = |path: &str| files.get(path).ok_or_else(|| eyre!("{path} is missing"));
    let read_text = |path: &str| toml_file::decode_text(path, &get_file(path)?.bytes);
    let config: ExerciseConfig =
        serde_json::from_str(&read_text(CONFIG_PATH)?).wrap_err(CONFIG_PATH)?;
    let FileRoles {
        solution: stubs,
        test,
        example,
    } = &config.files;
    ensure!(!test.is_empty(), "{CONFIG_PATH} names no test file");
    let (language, command) = build_test_command(test)?;
    let slug = directory
        .canonicalize()?
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();

    let mut starter = files.clone();
    starter.retain(|path, _| {
        !PRIVATE_PATHS
            .iter()
            .any(|directory| path.starts_with(directory))
            && !test.contains(path)
            && !example.contains(path)
    });
    // Nothing can be fetched during a race, so every track gets the crates that the example uses.
    if let Some(manifest) = files.get(".meta/Cargo-example.toml") {
        starter.insert("Cargo.toml".to_owned(), manifest.clone());
    }
    let mut unmatched_stubs: Vec<_> = stubs.iter().collect();
    let mut solution = Files::new();
    for example_path in example {
        let stub_index = unmatched_stubs
            .iter()
            .position(|stub| Path::new(stub).extension() == Path::new(example_path).extension());
        let stub = unmatched_stubs.remove(stub_index.ok_or_eyre(format!(
            "{CONFIG_PATH} lists no solution file with the extension of {example_path}"
        ))?);
        solution.insert(stub.clone(), get_file(example_path)?.clone());
    }
    let tests = test.iter().map(|path| {
        Ok((
            path.clone(),
            File::new(enable_skipped_tests(language, &read_text(path)?)),
        ))
    });
    get_file(INSTRUCTIONS_PATH)?;
    let pages = DOCUMENT_PATHS
        .iter()
        .filter(|page| files.contains_key(**page))
        .map(|page| read_text(page));
    let instructions = pages.collect::<Result<Vec<_>>>()?.join("\n");
    let draft = ScenarioDraft {
        title: format!("{slug} ({language})"),
        description: config.blurb.clone(),
        spec: format!(
            "{instructions}\nWrite the answer in {}, keeping the names that are there.",
            stubs.join(", ")
        ),
        tests: tests.collect::<Result<_>>()?,
        starter,
        solution,
        command,
        ..ScenarioDraft::default()
    };
    let mut scenario = draft.to_files();
    let attribution = if config.authors.is_empty() {
        String::new()
    } else {
        format!(", by {}", config.authors.join(", "))
    };
    let credit = format!(
        "From the exercise `{slug}`{attribution}. Its text and code stay under their own licence.\n"
    );
    scenario.insert("CREDIT.md".to_owned(), File::new(credit));
    Ok((format!("{language}-{slug}"), scenario))
}

fn build_test_command(tests: &[String]) -> Result<(&'static str, String)> {
    let join_arguments = |format_argument: &dyn Fn(&str) -> String| {
        tests
            .iter()
            .map(|path| format_argument(path))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let get_target_name = |path: &str| {
        Path::new(path)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    Ok(match tests[0].rsplit('.').next().unwrap_or_default() {
        "py" => (
            "python",
            format!("python3 -m unittest {}", join_arguments(&quote_shell_word)),
        ),
        "rs" => {
            let targets = join_arguments(&|path| {
                format!("--test {}", quote_shell_word(&get_target_name(path)))
            });
            ("rust", format!("cargo test {targets} -- --include-ignored"))
        }
        "js" | "mjs" => ("javascript", "npm test".to_owned()),
        other => {
            bail!("its tests are .{other} files; only Python, Rust and JavaScript can be imported")
        }
    })
}

/// Exercism skips all but the first JavaScript test.
fn enable_skipped_tests(language: &str, tests: &str) -> String {
    static SKIPPED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(\s*)x(test|it|describe)\b").expect("a valid pattern"));
    if language == "javascript" {
        SKIPPED.replace_all(tests, "$1$2").into_owned()
    } else {
        tests.to_owned()
    }
}
