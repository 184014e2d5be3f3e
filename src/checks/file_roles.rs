//! Classifies a project's files by path: tests, test runner configuration and source code.

use std::sync::LazyLock;

use regex::Regex;

/// `spec/` is absent because it often holds source code. `new --from` freezes one that has tests.
static TEST_DIRECTORY: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(r"(^|/)(tests?|__tests__|testdata|__snapshots__|__fixtures__)/")
});
static TEST_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"(^|/)(test_[^/]*|tests?)\.(py|sh|[cm]?js|c|cc|cpp|rb)$ | [._-](test|spec)\.\w+$",
    )
});
/// `unittest` and `node --test` discover these too, but `testimonials.py` is source code.
static DISCOVERED_NAME: LazyLock<Regex> =
    LazyLock::new(|| compile_verbose_pattern(r"(^|/)(test[^/]*\.py|test-[^/]*\.[cm]?[jt]s)$"));
/// Hooks and settings that only a test runner loads.
static RUNNER_FILE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"(^|/)( conftest\.py | \.?pytest\.(ini|toml) | tox\.ini | noxfile\.py
            | (jest|vitest)\.(config|setup|workspace|projects)\.[\w.]+ | setupTests\.\w+
            | __mocks__/.* | \.mocharc(\.\w+)? )$",
    )
});
static SOURCE_FILE: LazyLock<Regex> = LazyLock::new(|| {
    compile_verbose_pattern(
        r"\.( pyi? | pyx | [cm]?[jt]sx? | vue | svelte | html? | s?css | rs | go | [ch](pp|xx)? | cc
            | java | kt | scala | cs | swift | rb | php | pl | lua | exs? | hs | ml | zig | dart
            | (ba)?sh | awk )$",
    )
});

/// Compiles a constant `pattern` in which whitespace is insignificant.
pub fn compile_verbose_pattern(pattern: &str) -> Regex {
    Regex::new(&format!("(?x){pattern}")).expect("a valid pattern")
}

pub fn is_test_file(path: &str) -> bool {
    is_in_test_directory(path) || TEST_NAME.is_match(path) || is_runner_file(path)
}

pub fn is_in_test_directory(path: &str) -> bool {
    TEST_DIRECTORY.is_match(path)
}

/// Whether a runner would load `path` as a test, although its name does not show that it is one.
pub fn has_discovered_name(path: &str) -> bool {
    DISCOVERED_NAME.is_match(path)
}

pub fn is_runner_file(path: &str) -> bool {
    RUNNER_FILE.is_match(path)
}

pub fn is_source_file(path: &str) -> bool {
    SOURCE_FILE.is_match(path)
}

pub fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Matches source code that imports the module at `path`, or that quotes its path.
pub fn build_import_pattern(path: &str) -> Regex {
    let name = get_file_name(path);
    let module = regex::escape(name.rsplit_once('.').map_or(name, |(stem, _)| stem));
    let statement = format!(r"^\s*(import|from)\s([\w .,]*|[\w .]*\([\w\s,]*)\b{module}\b");
    let dynamic_import = format!(r#"import(_module|__)\(['"]{module}['"]"#);
    let quoted_path = format!(r#"['"]([\w./@-]*[./]{module}(\.\w+)?|{module}\.\w+)['"]"#);
    Regex::new(&format!("(?m){statement}|{dynamic_import}|{quoted_path}"))
        .expect("the module name is escaped")
}
