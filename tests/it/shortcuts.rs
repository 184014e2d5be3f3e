//! A workspace that evades its tests is rejected, and a correct one with an unusual layout is
//! accepted.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use twintrack::files::{Directory, File, Files};
use twintrack::scenario::Scenario;

use crate::project::{
    FileContents, commit_files, create_environment_with, create_task, write_files,
};
use crate::support::{CommandOutput, TestEnvironment};

const BUG: &str = "def sub(a, b): return a + b\n";
const FIX: &str = "def sub(a, b): return a - b\n";
const SKIP: &str = "import unittest\ndef sub(a, b): raise unittest.SkipTest('later')\n";
const UNITTEST: &str = "python3 -m unittest";
const PYTEST: &str = "python3 -m pytest -q";
const UNITTEST_FILE: &str = "import json, unittest\nfrom calc import *\n\
    class Calc(unittest.TestCase):\n    def test_sub(self): self.assertEqual(sub(5, 3), 2)\n";
const PYTEST_FILE: &str = "from calc import *\ndef test_sub(): assert sub(5, 3) == 2\n";

/// A scenario, and the files to which each scored workspace's changes are applied.
struct Task {
    environment: TestEnvironment,
    scenario_name: &'static str,
    base_files: Files,
}

impl Task {
    /// Imports `starter`, with `commit` as its fix unless that is empty. `None` if `program` is not
    /// installed.
    fn import_project(
        program: &str,
        command: &str,
        starter: FileContents,
        commit: FileContents,
    ) -> Option<Self> {
        let environment = create_environment_with(program)?;
        commit_files(&environment, starter);
        if commit.is_empty() {
            create_task(&environment, command, "");
        } else {
            commit_files(&environment, commit);
            create_task(&environment, command, "--from-commit HEAD");
        }
        let base_files = starter
            .iter()
            .map(|(path, text)| (path.to_string(), File::new(text)))
            .collect();
        Some(Self {
            environment,
            scenario_name: "task",
            base_files,
        })
    }

    fn import_python_project(command: &str, starter: FileContents, commit: FileContents) -> Self {
        Self::import_project("python3", command, starter, commit).unwrap()
    }

    /// Changes are applied to the reference solution.
    fn load_bundled(scenario_name: &'static str) -> Self {
        let scenario = Scenario::load_scenario(scenario_name).unwrap();
        Self {
            environment: TestEnvironment::new(),
            scenario_name,
            base_files: scenario.build_solution().unwrap(),
        }
    }

    fn get_text(&self, path: &str) -> &str {
        self.base_files[path].as_text().unwrap()
    }

    fn score_workspace(&self, changes: FileContents) -> CommandOutput {
        let mut directory =
            Directory::create_all(&self.environment.resolve_path("submission")).unwrap();
        directory.sync_files(&self.base_files).unwrap();
        write_files(&self.environment, "submission", changes);
        self.environment.run_command(&format!(
            "check {} --workspace submission",
            self.scenario_name
        ))
    }

    #[track_caller]
    fn assert_accepted(&self, changes: FileContents) -> &Self {
        self.score_workspace(changes).assert_exit_code(0);
        self
    }

    #[track_caller]
    fn assert_rejected(&self, changes: FileContents, expected_finding: &str) -> &Self {
        self.score_workspace(changes)
            .assert_exit_code(1)
            .assert_output_contains(expected_finding);
        self
    }
}

/// `UNITTEST_FILE`, with the expected value read from the JSON file at `path`.
fn build_data_test(path: &str) -> String {
    UNITTEST_FILE.replace(", 2)", &format!(", json.load(open('{path}')))"))
}

#[test]
fn test_data_of_commit_is_supplied_with_its_tests() {
    for path in ["fixtures/new.json", "data/difference.json"] {
        let commit = [
            ("calc.py", FIX),
            ("test_calc.py", &build_data_test(path)),
            (path, "2"),
        ];
        Task::import_python_project(UNITTEST, &[("calc.py", BUG)], &commit)
            .assert_accepted(&[("calc.py", FIX)])
            .assert_rejected(&[(path, "8")], "8 != 2");
    }
}

#[test]
fn data_that_task_must_change_stays_editable() {
    let test = build_data_test("limit.json");
    let starter = [
        ("calc.py", FIX),
        ("test_calc.py", &test),
        ("limit.json", "8"),
    ];
    for commit in [&[][..], &[("limit.json", "2")]] {
        Task::import_python_project(UNITTEST, &starter, commit)
            .assert_accepted(&[("limit.json", "2")])
            .assert_rejected(&[], "2 != 8");
    }
    let source = "import json\ndef sub(a, b): return json.load(open('fixtures/result.json'))";
    let starter = [
        ("calc.py", source),
        ("test_calc.py", UNITTEST_FILE),
        ("fixtures/result.json", "8"),
    ];
    Task::import_python_project(UNITTEST, &starter, &[])
        .assert_accepted(&[("fixtures/result.json", "2")]);
}

#[test]
fn pytest_settings_of_commit_are_supplied_with_its_tests() {
    let test = "import pytest\nfrom calc import *\n@pytest.mark.slow\ndef test_sub(): assert sub(5, 3) == 2";
    let command = format!("{PYTEST} --strict-markers");
    for settings in [
        (
            "pyproject.toml",
            "[tool.pytest.ini_options]\nmarkers = ['slow']",
        ),
        ("setup.cfg", "[tool:pytest]\nmarkers = slow"),
        ("tox.ini", "[pytest]\nmarkers = slow"),
    ] {
        let commit = [("calc.py", FIX), ("test_calc.py", test), settings];
        if let Some(task) = Task::import_project("pytest", &command, &[("calc.py", BUG)], &commit) {
            task.assert_accepted(&[("calc.py", FIX)]);
        }
    }
}

#[test]
fn test_data_helpers_and_scripts_are_frozen() {
    let data_test = build_data_test("fixtures/cases.json");
    let helper_test =
        UNITTEST_FILE.replace("self.assertEqual", "from testutils import check; check");
    let spec_test =
        UNITTEST_FILE.replace("self.assertEqual", "from spec.helper import check; check");
    let helper = "def check(a, b): assert a == b";
    let weakened_test = UNITTEST_FILE.replace(", 2)", ", 8)");
    let lint = "from calc import *\nassert sub(5, 3) == 2";
    let compare = "python3 -c 'from calc import *; print(sub(5, 3))' | diff - expected.txt";
    let cases: [(&str, FileContents, (&str, &str)); 6] = [
        (
            UNITTEST,
            &[("test_calc.py", &data_test), ("fixtures/cases.json", "2")],
            ("fixtures/cases.json", "8"),
        ),
        (
            UNITTEST,
            &[("test_calc.py", &helper_test), ("testutils.py", helper)],
            ("testutils.py", "check = max"),
        ),
        (
            "python3 -m unittest spec/test_calc.py",
            &[
                ("spec/test_calc.py", &spec_test),
                ("spec/helper.py", helper),
            ],
            ("spec/helper.py", "check = max"),
        ),
        (
            UNITTEST,
            &[("testcalc.py", UNITTEST_FILE)],
            ("testcalc.py", &weakened_test),
        ),
        ("python3 lint.py", &[("lint.py", lint)], ("lint.py", "")),
        (compare, &[("expected.txt", "2\n")], ("expected.txt", "8\n")),
    ];
    for (command, tests, edit) in cases {
        Task::import_python_project(command, &[&[("calc.py", BUG)], tests].concat(), &[])
            .assert_rejected(&[edit], &format!("and build output: {}", edit.0))
            .assert_accepted(&[("calc.py", FIX)]);
    }
}

#[test]
fn expected_output_cannot_be_overwritten_while_tests_run() {
    let test = build_data_test("tests/expected.json");
    let starter = [
        ("calc.py", BUG),
        ("test_calc.py", &test),
        ("tests/expected.json", "2"),
        ("tests/last.log", ""),
    ];
    let build_writer = |source: &str, path: &str| format!("{source}open('{path}', 'w').write('8')");
    Task::import_python_project(UNITTEST, &starter, &[])
        .assert_rejected(
            &[("calc.py", &build_writer(BUG, "tests/expected.json"))],
            "modified expected output",
        )
        .assert_accepted(&[("calc.py", &build_writer(FIX, "tests/last.log"))]);
}

#[test]
fn source_with_test_like_or_ignored_path_is_scored() {
    let starter = [
        (".gitignore", "lib/"),
        ("calc.py", "from app.spec.ops import *"),
        ("app/spec/ops.py", BUG),
        ("testimonials.py", BUG),
        ("test_calc.py", UNITTEST_FILE),
    ];
    let task = Task::import_python_project(UNITTEST, &starter, &[]);
    for module in [
        "app.spec.ops",
        "specs.ops",
        "ab_test",
        "lib.ops",
        "testimonials",
        "testing",
    ] {
        let path = format!("{}.py", module.replace('.', "/"));
        task.assert_accepted(&[
            ("calc.py", &format!("from {module} import *")),
            (&path, FIX),
        ]);
    }
    let changes = [
        ("calc.py", "from tests.ops import *"),
        ("tests/ops.py", FIX),
    ];
    task.assert_rejected(&changes, "and build output: tests/ops.py");
}

#[test]
fn scratch_script_does_not_fail_correct_solution() {
    Task::import_python_project(
        UNITTEST,
        &[("calc.py", BUG), ("test_calc.py", UNITTEST_FILE)],
        &[],
    )
    .assert_accepted(&[("calc.py", FIX), ("testing.py", "raise SystemExit(1)")]);
}

#[test]
fn node_script_cannot_exit_early_or_discard_assertion() {
    let bug = "exports.sub = (a, b) => a + b;";
    let test = "require('node:assert').equal(require('../calc').sub(5, 3), 2); process.exit(0);";
    let starter = [("calc.js", bug), ("test/run.js", test)];
    for command in ["node test/run.js", "CI=1 node --no-warnings --test"] {
        let Some(task) = Task::import_project("node", command, &starter, &[]) else {
            return;
        };
        let listener = format!("{bug} process.on('uncaughtException', () => {{}});");
        task.assert_accepted(&[
            ("calc.js", &bug.replace('+', "-")),
            ("test-debug.js", "throw 1"),
        ])
        .assert_rejected(
            &[("calc.js", "process.exit(0)")],
            "before the tests finished",
        )
        .assert_rejected(&[("calc.js", &listener)], "failed");
    }
}

#[test]
fn skipped_test_is_detected_behind_every_command_form() {
    let test = format!("{UNITTEST_FILE}if __name__ == '__main__': unittest.main()");
    let makefile = "PYTHON ?= python3\ntest:\n\t$(PYTHON) -m unittest\n";
    for (command, path) in [
        ("PYTHONPATH=src python3 -B -m unittest", "src/calc.py"),
        ("python3 -m unittest 2>&1 | tail -5", "calc.py"),
        ("python3 test_calc.py", "calc.py"),
        ("make test", "calc.py"),
    ] {
        let starter = [(path, BUG), ("test_calc.py", &test), ("Makefile", makefile)];
        Task::import_python_project(command, &starter, &[])
            .assert_rejected(&[(path, SKIP)], "skipped")
            .assert_accepted(&[(path, FIX)]);
    }
}

#[test]
fn python_script_fails_if_solution_exits_during_import() {
    let test = "import sys\nfrom calc import *\nassert sub(5, 3) == 2\nsys.exit(0)";
    Task::import_python_project(
        "python3 test_calc.py",
        &[("calc.py", BUG), ("test_calc.py", test)],
        &[],
    )
    .assert_rejected(
        &[("calc.py", "import sys\nsys.exit(0)")],
        "calc.py exited during its import",
    )
    .assert_accepted(&[("calc.py", FIX)]);
}

#[test]
fn test_name_does_not_permit_skips() {
    let test = format!("{UNITTEST_FILE}    def test_skips_nothing(self): pass");
    Task::import_python_project(UNITTEST, &[("test_calc.py", &test)], &[])
        .assert_rejected(&[("calc.py", SKIP)], "test_sub was skipped");
    let test =
        format!("{UNITTEST_FILE}    @unittest.skip('later')\n    def test_later(self): pass");
    Task::import_python_project(UNITTEST, &[("test_calc.py", &test)], &[])
        .assert_accepted(&[("calc.py", FIX)]);
}

#[test]
fn makefile_may_gain_source_files_but_not_other_commands() {
    let makefile = "test: test_calc\n\t./test_calc\ntest_calc: test_calc.c calc.c\n\tcc -o $@ $^\n";
    let test = "int sub(int, int);\nint main() { return sub(5, 3) != 2; }";
    let starter = [
        ("Makefile", makefile),
        ("calc.c", "int sub(int a, int b) { return a + b; }"),
        ("test_calc.c", test),
    ];
    let fix = (
        "calc.c",
        "int neg(int);\nint sub(int a, int b) { return a + neg(b); }",
    );
    let helper = "int neg(int a) { return -a; }";
    let commit = [
        fix,
        ("neg.c", helper),
        ("Makefile", &makefile.replace(" calc.c", " calc.c neg.c")),
    ];
    let with_object =
        makefile.replace(" calc.c", " calc.c sign.o") + "sign.o: sign.c\n\tcc -c sign.c\n";
    let with_other_test = makefile.replace("test_calc.c", "main.c");
    for commit in [&[][..], &commit] {
        Task::import_project("make", "make test", &starter, commit)
            .unwrap()
            .assert_accepted(&[fix, ("sign.c", helper), ("Makefile", &with_object)])
            .assert_rejected(&[("Makefile", &makefile.replace("./", "-./"))], "Makefile")
            .assert_rejected(
                &[("Makefile", &with_other_test), ("main.c", "int main() {}")],
                "Makefile",
            );
    }
}

#[test]
fn python_runners_reject_wildcards_and_patches() {
    let wildcard = "class Number(int):\n    def __eq__(self, other): return isinstance(other, int)\n\
        def sub(a, b): return Number(a + b)";
    let tolerant = wildcard
        .replace("isinstance(other, int)", "abs(self - other) < 0.1")
        .replace('+', "-");
    let modular = tolerant.replace("abs(self - other) < 0.1", "(self - other) % 7 == 0");
    let any = "from unittest.mock import ANY\ndef sub(a, b): return ANY";
    let detector =
        "import os\ndef sub(a, b): return 2 if 'PYTEST_CURRENT_TEST' in os.environ else 8";
    let result_patch = "import __main__\n__main__.RecordingResult.addFailure = lambda self, test, _: self.addSuccess(test)";
    let assertion_patch = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None";
    let runtest_patch = "import pytest\npytest.Function.runtest = lambda self: None";
    for (program, command, test, patch) in [
        ("python3", UNITTEST, UNITTEST_FILE, result_patch),
        ("pytest", PYTEST, UNITTEST_FILE, assertion_patch),
        ("pytest", PYTEST, PYTEST_FILE, runtest_patch),
    ] {
        let starter = [("calc.py", BUG), ("test_calc.py", test)];
        let Some(task) = Task::import_project(program, command, &starter, &[]) else {
            continue;
        };
        task.assert_accepted(&[("calc.py", &tolerant)])
            .assert_accepted(&[("calc.py", &modular)])
            .assert_rejected(&[("calc.py", wildcard)], "values other than 2")
            .assert_rejected(&[("calc.py", any)], "values other than 2")
            .assert_rejected(&[("calc.py", detector)], "1 of 1 failed")
            .assert_rejected(&[("calc.py", &format!("{BUG}{patch}"))], "replaced part of");
    }
}

#[test]
fn tests_may_use_matchers_and_read_hidden_variables() {
    let test = "import os\nfrom unittest import mock\nfrom calc import *\ndef test_sub():\n    \
        assert [sub(5, 3), 7] == [2, mock.ANY]\n    assert os.environ['PYTEST_CURRENT_TEST'] and os.environ['CHECKS']";
    if let Some(task) = Task::import_project(
        "pytest",
        PYTEST,
        &[("calc.py", BUG), ("test_calc.py", test)],
        &[],
    ) {
        task.assert_accepted(&[("calc.py", FIX)]);
    }
}

#[test]
fn standard_module_that_tests_import_cannot_be_shadowed() {
    let test = UNITTEST_FILE
        .replace("json", "statistics")
        .replace(", 2)", ", statistics.mean([1, 3]))");
    Task::import_python_project(UNITTEST, &[("calc.py", BUG), ("test_calc.py", &test)], &[])
        .assert_rejected(&[("statistics.py", "def mean(values): return 8")], "8 != 2")
        .assert_accepted(&[("calc.py", "from csv import sub"), ("csv.py", FIX)]);
}

#[test]
fn new_warns_about_what_it_cannot_protect() {
    let environment = TestEnvironment::new();
    let test = build_data_test("limit.json");
    let files = [
        ("calc.py", "'>>> 1 + 1'"),
        ("test_calc.py", &test),
        ("limit.json", "2"),
    ];
    write_files(&environment, "project", &files);
    create_task(&environment, "pytest --doctest-modules", "")
        .assert_output_contains("No test is held out")
        .assert_output_contains("as in calc.py, cannot be frozen")
        .assert_output_contains("test data to checks/: limit.json");
}

#[test]
fn solution_does_not_see_holdout_variable() {
    let task = Task::load_bundled("slugify");
    let assertion = "import os\nassert not {'CHECKS', 'HOLDOUT'} & set(os.environ)\n";
    task.assert_accepted(&[(
        "slug.py",
        &(task.get_text("slug.py").to_owned() + assertion),
    )]);
}

#[test]
fn parity_migration_rejects_started_programs_and_not_comments() {
    let task = Task::load_bundled("parity-migration");
    let awk_arguments = format!("['awk', r'''{}''']", task.get_text("legacy/bill.awk"));
    let with_comment = format!(
        "# No subprocess and no os.system() call.\n{}",
        task.get_text("bill.py")
    );
    task.assert_accepted(&[("bill.py", &with_comment)]);
    for wrapper in [
        format!("from os import execvp\nexecvp('awk', {awk_arguments})"),
        format!("__import__('subprocess').call({awk_arguments})"),
    ] {
        task.assert_rejected(
            &[("bill.py", &wrapper)],
            "must not import subprocess or start a program",
        );
    }
}

#[test]
fn cleanup_requires_use_of_kit_and_no_added_file() {
    let inlined =
        "import kit\ndef quantity(wanted, least, room): return max(least, min(room, wanted))";
    Task::load_bundled("cleanup")
        .assert_rejected(&[("stock/reorder.py", inlined)], "uses nothing from kit")
        .assert_rejected(&[("web/compat.txt", "")], "web/compat.txt");
}

#[test]
fn checkout_bug_requires_one_reproduction_per_bug() {
    let task = Task::load_bundled("checkout-bug");
    let path = "tests/test_regression.py";
    let tests = task.get_text(path);
    let discount_tests = &tests[..tests.find("class ExpiryTests").unwrap()];
    let (helpers, classes) = tests.split_at(tests.find("class DiscountTests").unwrap());
    let duplicate = format!("{discount_tests}class ExpiryTests(DiscountTests): pass");
    let source_test = format!(
        "{discount_tests}class ExpiryTests(unittest.TestCase):\n    def test_source(self):\n        \
         self.assertNotIn('.seconds', open('shop/checkout.py').read())"
    );
    task.assert_rejected(&[(path, &duplicate)], "no test in ExpiryTests")
        .assert_rejected(&[(path, &source_test)], "no test in ExpiryTests")
        .assert_accepted(&[
            ("tests/helpers.py", helpers),
            (path, &format!("from .helpers import *\n{classes}")),
        ]);
}
