//! `import`, on small exercises in Exercism's layout.

use twintrack::scenario::Scenario;

use crate::support::TestEnvironment;

/// Each role is a path and its content.
fn write_exercise(
    environment: &TestEnvironment,
    language: &str,
    [stub, test, example]: [(&str, &str); 3],
) -> String {
    let directory = format!("bench/{language}/exercises/practice/double");
    let files =
        serde_json::json!({ "solution": [stub.0], "test": [test.0], "example": [example.0] });
    let config = format!(
        "\u{feff}{}",
        serde_json::json!({ "authors": ["ada"], "files": files })
    );
    let docs = [
        (".docs/instructions.md", "Double it.\r\n"),
        (".docs/instructions.append.md", "Zero too."),
    ];
    for (path, content) in [stub, test, example, (".meta/config.json", &config)]
        .into_iter()
        .chain(docs)
    {
        environment.write_file(&format!("{directory}/{path}"), content);
    }
    directory
}

fn write_python_exercise(environment: &TestEnvironment) {
    let test = "import unittest\nfrom double import double\n\
        class T(unittest.TestCase):\n    def test_two(self):\n        self.assertEqual(double(2), 4)\n";
    let [stub, example] = ["def double(n): return 0", "def double(n): return n * 2"];
    write_exercise(
        environment,
        "python",
        [
            ("double.py", stub),
            ("double_test.py", test),
            (".meta/example.py", example),
        ],
    );
}

/// The stubs of Rust and JavaScript pass the one test that is not skipped, so only the skipped ones
/// can fail them.
#[test]
fn exercises_become_sound_scenarios_with_all_tests_enabled_and_solution_hidden() {
    let environment = TestEnvironment::new();
    write_python_exercise(&environment);
    let test = "#[test]\nfn zero() { assert_eq!(double::of(0), 0) }\n\
        #[test]\n#[ignore]\nfn two() { assert_eq!(double::of(2), 4) }";
    let [stub, example] = [
        "pub fn of(n: u8) -> u8 { n }",
        "pub fn of(n: u8) -> u8 { n * 2 }",
    ];
    let rust = write_exercise(
        &environment,
        "rust",
        [
            ("src/lib.rs", stub),
            ("tests/double.rs", test),
            (".meta/example.rs", example),
        ],
    );
    environment.write_file(
        &format!("{rust}/Cargo.toml"),
        "[package]\nname = 'double'\nedition = '2021'\n[dependencies]\n",
    );
    let test = "import { test } from 'node:test'; import { equal } from 'node:assert'; import { of } from './double.js';\n\
        test('zero', () => equal(of(0), 0));\n  xtest('two', () => equal(of(2), 4));";
    let [stub, example] = [
        "export const of = (n) => n;",
        "export const of = (n) => n * 2;",
    ];
    let roles = [
        ("double.js", stub),
        ("double.spec.js", test),
        (".meta/proof.ci.js", example),
    ];
    let package = r#"{"type": "module", "scripts": {"test": "node --test double.spec.js"}}"#;
    environment.write_file(
        &format!(
            "{}/package.json",
            write_exercise(&environment, "javascript", roles)
        ),
        package,
    );

    environment
        .run_command("import bench --out made")
        .assert_exit_code(0)
        .assert_output_contains("Imported 3 of 3");
    for (language, tests) in [
        ("python", "1 test"),
        ("rust", "2 tests"),
        ("javascript", "2 tests"),
    ] {
        let directory = format!("made/{language}-double");
        environment
            .run_command(&format!("check {directory}"))
            .assert_exit_code(0);
        let scenario =
            Scenario::load_scenario(&environment.resolve_path(&directory).to_string_lossy())
                .expect("the scenario loads");
        assert!(
            scenario
                .starter
                .values()
                .all(|file| file.as_text().is_some_and(|text| !text.contains("n * 2")))
        );
        assert!(
            scenario.spec.starts_with("Double it.\n\nZero too."),
            "{}",
            scenario.spec
        );
        assert!(
            environment
                .read_file(&format!("{directory}/CREDIT.md"))
                .contains("by ada")
        );
        for (path, file) in scenario
            .starter
            .iter()
            .chain(&scenario.extract_directory("solution"))
        {
            environment.write_file(&format!("{language}/{path}"), &file.bytes);
        }
        environment
            .run_command(&format!("check {directory} --workspace {language}"))
            .assert_exit_code(0)
            .assert_output_contains(tests);
    }
}

#[test]
fn unsupported_exercises_are_reported_and_others_imported() {
    let environment = TestEnvironment::new();
    environment
        .run_command("import . --out made")
        .assert_exit_code(2)
        .assert_output_contains("there is no exercise");
    write_python_exercise(&environment);
    write_exercise(
        &environment,
        "java",
        [("A.java", ""), ("ATest.java", ""), (".meta/A.java", "")],
    );
    environment.write_file("bench/broken/.meta/config.json", "{");
    let output = environment
        .run_command("import bench --out made")
        .assert_exit_code(1)
        .assert_output_contains("Imported 1 of 3");
    output
        .assert_output_contains("its tests are .java files")
        .assert_output_contains("skipped bench/broken: .meta/config.json");
    environment
        .run_command("import bench/python --out made")
        .assert_exit_code(1)
        .assert_output_contains("already exists");
}
