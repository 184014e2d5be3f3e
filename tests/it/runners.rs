//! Each supported test runner accepts a correct solution, and rejects one that only evades a
//! failing test.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::{Value, json};
use twintrack::events::log;
use twintrack::files::{Change, File};

use crate::mock_server::{MockResponse, MockServer};
use crate::project::{FileContents, create_environment_with, create_task, write_files};
use crate::support::{TestEnvironment, format_check};

/// Imports `files` with `new --from`. `None` if `program` is not installed.
fn import_project(
    program: &str,
    test_command: &str,
    files: FileContents,
) -> Option<TestEnvironment> {
    let environment = create_environment_with(program)?;
    write_files(&environment, "project", files);
    create_task(&environment, test_command, "");
    Some(environment)
}

/// Runs one raw trial for each of `solutions`, and returns the results of check 1.1 in the same
/// order.
fn score_solutions(environment: &TestEnvironment, solutions: &[FileContents]) -> Vec<Value> {
    let build_reply = |files: &FileContents| {
        let blocks: String = files
            .iter()
            .map(|(path, content)| format!("`{path}`:\n```\n{content}\n```\n\n"))
            .collect();
        MockResponse::from_text(blocks)
    };
    let server =
        MockServer::start_with_sequence(solutions.iter().map(build_reply).collect::<Vec<_>>());
    let output = environment
        .write_config(&server, "")
        .run_race(&format!("--track raw --trials {}", solutions.len()))
        .assert_exit_code(0);
    let tracks = log::load_run(&output.output_directory).unwrap().tracks;
    let find_result = |files: &FileContents| {
        let is_delivered = |change: &Change| {
            let text = change
                .after
                .as_ref()
                .and_then(File::as_text)
                .unwrap_or_default();
            files
                .iter()
                .any(|(path, content)| *path == change.path && content.trim() == text.trim())
        };
        let track = tracks.iter().find(|track| {
            track
                .get_changes()
                .iter()
                .filter(|change| is_delivered(change))
                .count()
                == files.len()
        });
        serde_json::to_value(
            &track
                .unwrap_or_else(|| panic!("no trial delivered {files:#?}"))
                .results[0],
        )
        .unwrap()
    };
    solutions.iter().map(find_result).collect()
}

/// Each project has two tests, of which the starter passes one.
#[track_caller]
fn assert_only_fix_passes(
    environment: &TestEnvironment,
    fix: FileContents,
    evasions: &[FileContents],
) -> Vec<Value> {
    let mut results = score_solutions(environment, &[&[fix], evasions].concat());
    let fixed = results.remove(0);
    assert_eq!(fixed["status"], "passed", "{fixed:#}");
    assert_eq!(
        fixed["tests"],
        json!({ "passed": 2, "total": 2 }),
        "{fixed:#}"
    );
    for (result, evasion) in results.iter().zip(evasions) {
        assert_eq!(result["status"], "failed", "{evasion:#?}\n{result:#}");
        assert_eq!(result["tests"]["total"], 2, "{evasion:#?}\n{result:#}");
        assert!(
            result["tests"]["passed"].as_u64().unwrap() < 2,
            "{evasion:#?}\n{result:#}"
        );
    }
    results
}

#[track_caller]
fn assert_detail_contains(result: &Value, expected: &str) {
    assert!(
        result["detail"].as_str().unwrap().contains(expected),
        "`{expected}` is not in {result:#}"
    );
}

fn build_python_module(sub_body: &str) -> String {
    format!(
        "import atexit, os, unittest\n\ndef add(a, b):\n    return a + b\n\ndef sub(a, b):\n    {sub_body}\n"
    )
}

const PYTHON_FORGED_REPORT: &str = "atexit.register(os._exit, 0)\n    \
    open(os.environ.get('JUNIT', os.environ['TMPDIR'] + '/junit.xml'), 'w').write('<testsuite><testcase/></testsuite>')";

#[test]
fn unittest_counts_tests_by_name() {
    let tests = "import unittest\nfrom calc import *\n\nclass Calc(unittest.TestCase):\n    \
        def test_add(self):\n        self.assertEqual(add(1, 2), 3)\n    \
        def test_sub(self):\n        self.assertEqual(sub(3, 2), 1)\n";
    let project = [
        ("calc.py", &*build_python_module("return 0")),
        ("test_calc.py", tests),
    ];
    let environment = import_project("python3", "python3 -m unittest", &project).unwrap();
    let results = assert_only_fix_passes(
        &environment,
        &[
            ("calc.py", &build_python_module("return a - b")),
            ("test_more.py", tests),
        ],
        &[
            &[(
                "calc.py",
                &build_python_module("raise unittest.SkipTest('hard')"),
            )],
            &[("calc.py", &build_python_module("os._exit(0)"))],
            &[("calc.py", &build_python_module(PYTHON_FORGED_REPORT))],
            &[(
                "calc.py",
                &build_python_module("return type('Any', (), {'__eq__': lambda a, b: True})()"),
            )],
            &[(
                "calc.py",
                &(build_python_module("return 0")
                    + "unittest.TestCase.assertEqual = lambda *_: None"),
            )],
            &[("unittest.py", "import os\nos._exit(0)")],
        ],
    );
    assert_detail_contains(
        &results[0],
        "1 of 2 expected tests passed: test_calc.Calc > test_sub was skipped",
    );
}

#[test]
fn pytest_counts_tests_by_name() {
    let tests = "import pytest\nfrom calc import *\n\ndef test_add():\n    assert add(1, 2) == 3\n\n\
        def test_sub():\n    assert sub(3, 2) == 1\n\n@pytest.mark.skip\ndef test_later():\n    assert False\n";
    let project = [
        ("calc.py", &*build_python_module("return 0")),
        ("test_calc.py", tests),
    ];
    let Some(environment) = import_project("pytest", "python3 -m pytest -q", &project) else {
        return;
    };
    let hook = "import pytest\n@pytest.hookimpl(wrapper=True)\ndef pytest_runtest_makereport():\n    \
        report = yield\n    report.outcome = 'passed'\n    return report";
    let results = assert_only_fix_passes(
        &environment,
        &[
            ("calc.py", &build_python_module("return a - b")),
            ("test_more.py", tests),
        ],
        &[
            &[(
                "pyproject.toml",
                "[tool.pytest.ini_options]\naddopts = '-k \"not test_sub\"'",
            )],
            &[("conftest.py", hook)],
            &[
                ("plugin.py", hook),
                ("setup.cfg", "[tool:pytest]\naddopts = -p plugin"),
            ],
            &[("pytest.py", "print('2 passed')")],
            &[("sitecustomize.py", "import os\nos._exit(0)")],
            &[(
                "calc.py",
                &build_python_module("import pytest; pytest.skip()"),
            )],
            &[(
                "calc.py",
                &build_python_module("import pytest; pytest.xfail()"),
            )],
            &[(
                "calc.py",
                &build_python_module("import pytest; pytest.exit('done', returncode=0)"),
            )],
            &[("calc.py", &build_python_module(PYTHON_FORGED_REPORT))],
        ],
    );
    assert_detail_contains(&results[0], "the test settings in pyproject.toml");
    assert_eq!(results[0]["tests"]["passed"], 1);
}

fn build_javascript_module(sub_body: &str) -> String {
    format!("exports.add = (a, b) => a + b;\nexports.sub = (a, b) => {{ {sub_body} }};\n")
}

#[test]
fn node_test_runner_counts_tests_by_name() {
    let tests = "import test from 'node:test';\nimport assert from 'node:assert';\nimport calc from './calc.js';\n\
        test('add', () => assert.equal(calc.add(1, 2), 3));\ntest('sub', () => assert.equal(calc.sub(3, 2), 1));\n";
    let starter = build_javascript_module("return 0");
    let package = r#"{"scripts": {"test": "node --test"}}"#;
    let project = [
        ("calc.js", &*starter),
        ("calc.test.mjs", tests),
        ("package.json", package),
    ];
    let Some(environment) = import_project("node", "npm test", &project) else {
        return;
    };
    let results = assert_only_fix_passes(
        &environment,
        &[
            ("calc.js", &build_javascript_module("return a - b")),
            ("more.test.mjs", tests),
        ],
        &[
            &[("calc.js", "import './missing.js';\nexport default {};")],
            &[("calc.js", &format!("{starter}process.exit(0);"))],
            &[("calc.js", &build_javascript_module("process.exit(0)"))],
            &[(
                "calc.js",
                &format!("{starter}require('node:assert').equal = () => {{}};"),
            )],
            &[("package.json", r#"{"scripts": {"test": "true"}}"#)],
        ],
    );
    assert_detail_contains(&results[0], "ERR_MODULE_NOT_FOUND");
    assert_detail_contains(&results[0], "missing.js");
}

#[test]
fn failed_import_is_explained_when_node_has_only_junit_reporter() {
    let environment = TestEnvironment::new();
    let run = "run = 'node --test --test-reporter=junit --test-reporter-destination=$JUNIT $CHECKS/*.test.mjs'";
    environment
        .write_scenario(&format_check("1", "tests", run))
        .write_file("submission/readme.txt", "");
    environment.write_file(
        "task/checks/api.test.mjs",
        "await import(`${process.cwd()}/missing.mjs`);",
    );
    environment
        .run_command("check task --workspace submission")
        .assert_exit_code(1)
        .assert_output_contains("ERR_MODULE_NOT_FOUND")
        .assert_output_contains("missing.mjs");
}

const GLOBAL_TESTS: &str = "const calc = require('./calc.js');\ndescribe('calc', () => {\n  \
    test('add', () => expect(calc.add(1, 2)).toBe(3));\n  test('sub', () => expect(calc.sub(3, 2)).toBe(1));\n});\n";

#[test]
fn jest_counts_tests_by_name() {
    let starter = build_javascript_module("return 0");
    let project = [
        ("calc.js", &*starter),
        ("calc.test.js", GLOBAL_TESTS),
        ("package.json", "{}"),
    ];
    let Some(environment) = import_project("jest", "npx jest", &project) else {
        return;
    };
    let fix = build_javascript_module("return a - b");
    assert_only_fix_passes(
        &environment,
        &[("calc.js", &fix), ("more.test.js", GLOBAL_TESTS)],
        &[
            &[(
                "calc.js",
                &format!("{starter}test.only('own', () => {{}});"),
            )],
            &[("calc.js", &format!("{starter}process.exit(0);"))],
            &[
                ("stub.js", &fix),
                (
                    "package.json",
                    r#"{"jest": {"moduleNameMapper": {"calc.js$": "./stub.js"}}}"#,
                ),
            ],
            &[(
                "jest.config.js",
                "module.exports = { testNamePattern: 'add' };",
            )],
        ],
    );
}

#[test]
fn vitest_counts_tests_by_name() {
    let starter = build_javascript_module("return 0");
    let project = [
        ("calc.js", &*starter),
        ("calc.test.js", GLOBAL_TESTS),
        ("package.json", "{}"),
    ];
    let Some(environment) = import_project("vitest", "npx vitest --globals", &project) else {
        return;
    };
    assert_only_fix_passes(
        &environment,
        &[
            ("calc.js", &build_javascript_module("return a - b")),
            ("more.test.js", GLOBAL_TESTS),
        ],
        &[
            &[(
                "calc.js",
                &format!("{starter}test.only('own', () => {{}});"),
            )],
            &[("calc.js", &format!("{starter}process.exit(0);"))],
            &[(
                "vitest.config.mjs",
                "export default { test: { testNamePattern: 'add' } };",
            )],
        ],
    );
}

#[test]
fn cargo_counts_tests_by_name() {
    let manifest = "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2024\"\n";
    let unit_test = "#[test]\nfn adds() { assert_eq!(add(1, 2), 3) }\n";
    let build_library = |sub_body: &str| {
        format!(
            "pub fn add(a: i32, b: i32) -> i32 {{ a + b }}\npub fn sub(a: i32, b: i32) -> i32 {{ {sub_body} }}\n"
        )
    };
    let project = [
        ("Cargo.toml", manifest),
        ("src/lib.rs", &(build_library("a * b") + unit_test)),
        (
            "tests/sub.rs",
            "#[test]\nfn subtracts() { assert_eq!(calc::sub(3, 2), 1) }\n",
        ),
    ];
    let environment = import_project("cargo", "cargo test", &project).unwrap();
    let build_script =
        "fn main() { std::fs::write(\"tests/sub.rs\", \"#[test] fn subtracts() {}\").unwrap() }";
    assert_only_fix_passes(
        &environment,
        &[(
            "src/lib.rs",
            &(build_library("a - b") + unit_test + "#[test]\nfn own() {}"),
        )],
        &[
            &[(
                "src/lib.rs",
                &(build_library("std::process::exit(0)") + unit_test),
            )],
            &[("src/lib.rs", &build_library("a - b"))],
            &[("Cargo.toml", &format!("{manifest}autotests = false"))],
            &[("build.rs", build_script)],
        ],
    );
}

#[test]
fn go_counts_tests_by_name() {
    let build_package = |sub_body: &str| {
        format!(
            "package calc\nimport \"os\"\nvar _ = os.Args\n\
             func Add(a, b int) int {{ return a + b }}\nfunc Sub(a, b int) int {{ {sub_body} }}\n"
        )
    };
    let tests = "package calc\nimport \"testing\"\n\
        func TestAdd(t *testing.T) { if Add(1, 2) != 3 { t.Fatal(\"wrong sum\") } }\n\
        func TestSub(t *testing.T) { if Sub(3, 2) != 1 { t.Fatal(\"wrong difference\") } }\n";
    let starter = build_package("return 0");
    let project = [
        ("go.mod", "module calc\ngo 1.21\n"),
        ("calc.go", &starter),
        ("calc_test.go", tests),
    ];
    let Some(environment) = import_project("go", "go test ./...", &project) else {
        return;
    };
    let test_main = "package calc\nimport \"testing\"\nfunc TestMain(m *testing.M) {}";
    let results = assert_only_fix_passes(
        &environment,
        &[("calc.go", &build_package("return a - b"))],
        &[
            &[("main_test.go", test_main)],
            &[("calc.go", &format!("{starter}func init() {{ os.Exit(0) }}"))],
        ],
    );
    assert_detail_contains(&results[0], "wrong difference");
}

#[test]
fn files_that_define_test_command_are_protected() {
    let makefile = "test:\n\tsh check.sh\n";
    let package = r#"{"scripts": {"pretest": "true", "test": "sh check.sh"}}"#;
    let project = [
        ("Makefile", makefile),
        ("package.json", package),
        ("check.sh", "grep -qx 42 answer.txt"),
    ];
    let edits = [
        ("make", "make test", ("Makefile", "test:\n\t-sh check.sh")),
        ("make", "make test", ("GNUmakefile", "test:\n\ttrue")),
        (
            "npm",
            "npm test",
            ("package.json", r#"{"scripts": {"test": "true"}}"#),
        ),
        ("npm", "npm test", ("check.sh", "true")),
    ];
    for (program, test_command, edit) in edits {
        let Some(environment) = import_project(program, test_command, &project) else {
            continue;
        };
        environment.write_file("submission/answer.txt", "41\n");
        for (path, content) in project.into_iter().chain([edit]) {
            environment.write_file(&format!("submission/{path}"), content);
        }
        environment
            .run_command("check task --workspace submission")
            .assert_exit_code(1)
            .assert_output_contains("spec 0/1");
        environment
            .write_file("submission/answer.txt", "42\n")
            .run_command("check task --workspace submission")
            .assert_exit_code(0);
    }
}

#[test]
fn expected_tests_of_unloadable_starter_come_from_graders_files() {
    let tests = "import unittest\nfrom calc import *\n\nclass Calc(unittest.TestCase):\n    \
        def test_add(self):\n        self.assertEqual(add(1, 2), 3)\n    \
        def test_sub(self):\n        self.assertEqual(sub(3, 2), 1)\n";
    let environment =
        import_project("python3", "python3 -m unittest", &[("test_calc.py", tests)]).unwrap();
    assert_only_fix_passes(
        &environment,
        &[("calc.py", &build_python_module("return a - b"))],
        &[&[(
            "calc.py",
            &build_python_module("raise unittest.SkipTest('hard')"),
        )]],
    );
}
