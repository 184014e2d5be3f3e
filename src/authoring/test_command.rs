//! Rewrites a project's test command to use the runners, which count tests by name.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::checks::file_roles::{compile_verbose_pattern, is_test_file};
use crate::checks::makefile::get_makefile_text;
use crate::files::{File, Files};

/// These select the project's own environment, which a set-up puts on `PATH` instead.
const LAUNCHERS: [&str; 7] = [
    "uv run ",
    "poetry run ",
    "pipenv run ",
    "npx ",
    ".venv/bin/",
    "venv/bin/",
    "node_modules/.bin/",
];
const NODE_REPORTERS: &str = "--test-reporter=spec --test-reporter-destination=stdout \
    --test-reporter=junit --test-reporter-destination=$JUNIT";

static ASSIGNMENTS: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(r#"^(env\x20+)?(\w+=("[^"]*"|'[^']*'|[^\s"';&|()])*\x20+)*"#)
});
/// Trailing filters of the output, whose exit status would replace that of the tests.
static OUTPUT_FILTERS: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(r"(\s+2>&1)?(\s*\|\s*(tail|head|tee|cat)\b[\w\x20./+=-]*)*$")
});
static COVERAGE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"^(python3?\x20-m\x20)?coverage\x20run(\x20--(branch|\w+=\S+))*\x20-m\x20",
    )
});
static PYTHON: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(r"^python3(\.\d+)?(\x20+(-[bBdEOqsuv]+|-[WX]\x20?[\w:.=]+)\b)*\x20+")
});
/// `node`, its options and `--test`.
static NODE_TEST: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"^node(\x20+((-r|--require|--import|--loader)\x20+\S+|-\S+))*?\x20+--test(\x20|$)",
    )
});
static UNITTEST_MAIN: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(r#"__main__['"]\s*:\s*unittest\.main\((verbosity=\d)?\)"#)
});
static MAKE_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| compile_verbose_pattern(r"\$[({](\w+)[)}]"));

/// Replaces `make TARGET` and `npm test` by what they run, so that editing them gains nothing.
pub fn expand_command(command: &str, files: &Files, package: &Value) -> String {
    let command = remove_launcher(command);
    let command = find_make_recipe(&command, files).unwrap_or(command);
    let scripts = &package["scripts"];
    let is_script = matches!(
        command.as_str(),
        "npm test" | "npm t" | "npm run test" | "yarn test" | "pnpm test"
    );
    match scripts["test"].as_str() {
        Some(script) if is_script && scripts["pretest"].is_null() => remove_launcher(script),
        _ => remove_launcher(&command),
    }
}

/// The recipe of `make TARGET`, if it is one plain line that runs a known test runner.
fn find_make_recipe(command: &str, files: &Files) -> Option<String> {
    let rule = format!("{}:", command.strip_prefix("make ")?);
    let makefile = get_makefile_text(files);
    let mut recipe_lines = makefile
        .lines()
        .skip_while(|line| line.trim_end() != rule)
        .skip(1)
        .filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let recipe = recipe_lines.next()?.strip_prefix('\t')?.trim_prefix('@');
    let recipe = MAKE_VARIABLE.replace_all(recipe, |variable: &Captures| {
        find_make_variable(makefile, &variable[1]).unwrap_or(variable[0].to_owned())
    });
    let has_more_lines = recipe_lines
        .next()
        .is_some_and(|line| line.starts_with('\t'));
    if has_more_lines || recipe.contains(['$', '\\']) || makefile.contains("export ") {
        return None;
    }
    add_junit_reporter(&recipe, files)?;
    Some(recipe.into_owned())
}

/// The value of the variable `name`, if `makefile` assigns it exactly once.
fn find_make_variable(makefile: &str, name: &str) -> Option<String> {
    let mut values = makefile.lines().filter_map(|line| {
        let (left, value) = line.split_once('=')?;
        (left.trim_end_matches([' ', '\t', ':', '?', '+']).trim() == name).then_some(value)
    });
    match (values.next(), values.next()) {
        (Some(value), None) => Some(value.trim().to_owned()),
        _ => None,
    }
}

/// Splits `command` into its leading `NAME=value` words and the remainder.
fn split_assignments(command: &str) -> (&str, &str) {
    command.split_at(ASSIGNMENTS.find(command).map_or(0, |prefix| prefix.end()))
}

fn remove_launcher(command: &str) -> String {
    let command = OUTPUT_FILTERS.replace(command.trim(), "");
    let (assignments, command) = split_assignments(&command);
    // The longer form is Exercism's.
    let command = command.replace("corepack pnpm jest", "jest");
    let command = LAUNCHERS
        .iter()
        .find_map(|launcher| command.trim_start_matches("./").strip_prefix(launcher))
        .unwrap_or(&command);
    match command.strip_prefix("python ") {
        Some(arguments) => format!("{assignments}python3 {arguments}"),
        None => format!("{assignments}{command}"),
    }
}

/// Applies `rewrite` to the last command of an `&&` chain, after its variable assignments. The
/// exit status covers the earlier commands.
fn rewrite_last_command(line: &str, rewrite: impl Fn(&str) -> Option<String>) -> Option<String> {
    let (chain, last) = match line.rsplit_once("&&") {
        Some((chain, last)) => (format!("{chain}&& "), remove_launcher(last)),
        None => (String::new(), remove_launcher(line)),
    };
    if line.contains([';', '|', '\n', '#']) || last.contains('&') {
        return None;
    }
    let (assignments, command) = split_assignments(&last);
    Some(format!("{chain}{assignments}{}", rewrite(command)?))
}

/// `None` if `line` does not end in a known test runner.
pub fn add_junit_reporter(line: &str, files: &Files) -> Option<String> {
    rewrite_last_command(line, |command| {
        // Nothing reads the coverage data after the last command.
        let command = COVERAGE.replace(command, "python3 -m ");
        rewrite_python_runner(&command, files).or_else(|| rewrite_other_runner(&command))
    })
}

/// Makes a plain Python or Node.js test script fail if the solution exits before it finishes.
pub fn add_exit_guard(line: &str) -> Option<String> {
    rewrite_last_command(line, |command| {
        let is_test_script = |arguments: &str| {
            let script = arguments.split(' ').next().unwrap_or_default();
            !script.starts_with('-') && is_test_file(script)
        };
        if let Some(arguments) = command.strip_prefix("node ") {
            return is_test_script(arguments).then(|| format!("TWINTRACK_TEST_SCRIPT=1 {command}"));
        }
        let (interpreter, arguments) = command.split_at(PYTHON.find(command)?.end());
        is_test_script(arguments)
            .then(|| format!("{interpreter}$RUNNERS/python_script.py {arguments}"))
    })
}

/// What follows the words `program` in `command`, with its leading space.
fn strip_program<'a>(command: &'a str, program: &str) -> Option<&'a str> {
    command
        .strip_prefix(program)
        .filter(|arguments| arguments.is_empty() || arguments.starts_with(' '))
}

fn rewrite_python_runner(command: &str, files: &Files) -> Option<String> {
    if strip_program(command, "pytest").is_some() {
        return Some(format!("twintrack-pytest {command}"));
    }
    let (interpreter, arguments) = command.split_at(PYTHON.find(command)?.end());
    if strip_program(arguments, "-m pytest").is_some() {
        return Some(format!("twintrack-pytest {command}"));
    }
    let runner = match interpreter.trim() {
        "python3" => "twintrack-unittest".to_owned(),
        interpreter => format!("TWINTRACK_PYTHON='{interpreter}' twintrack-unittest"),
    };
    if let Some(arguments) = strip_program(arguments, "-m unittest") {
        return Some(format!("{runner} --{arguments}"));
    }
    let script = arguments.trim_suffix(" -v").trim_prefix("./");
    let text = files.get(script).and_then(File::as_text)?;
    // Discovery loads only files whose names are identifiers.
    (is_test_file(script) && !script.contains('-') && UNITTEST_MAIN.is_match(text))
        .then(|| format!("{runner} {script}"))
}

fn rewrite_other_runner(command: &str) -> Option<String> {
    if let Some(arguments) = strip_program(command, "cargo test")
        && (arguments.is_empty() || arguments.starts_with(" -"))
    {
        // The runner passes two of these itself, and parses the lines that the others hide.
        let words: Vec<_> = arguments
            .split(' ')
            .filter(|word| !["--offline", "--no-fail-fast", "-q", "--quiet"].contains(word))
            .collect();
        return Some(format!("twintrack-cargo-test{}", words.join(" ")));
    }
    if let Some(arguments) = strip_program(command, "go test") {
        return Some(format!("twintrack-go-test{arguments}"));
    }
    if let Some(prefix) = NODE_TEST.find(command)
        && let Some(arguments) = strip_program(command, prefix.as_str().trim_end())
        && !command.contains("--test-reporter")
    {
        return Some(format!(
            "{} {NODE_REPORTERS}{arguments}",
            prefix.as_str().trim_end()
        ));
    }
    if let Some(arguments) =
        strip_program(command, "vitest run").or(strip_program(command, "vitest"))
    {
        return Some(format!(
            "vitest run{arguments} --reporter=default --reporter=junit --outputFile=$JUNIT"
        ));
    }
    strip_program(command, "jest")?;
    Some(format!(
        "{command} --reporters=default --reporters=$RUNNERS/jest_junit.cjs"
    ))
}
