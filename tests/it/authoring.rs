//! `check`, `new`, `list` and `generate`.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::process::Command;

use serde_json::Value;
use twintrack::assets;
use twintrack::scenario::Scenario;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::{
    CommandOutput, PRICE, TestEnvironment, create_file_reply, format_check, format_command_check,
};

const ANSWER_CHECK: &str = "grep -qx 42 answer.txt";
const BUGGY: &str = "def add(a, b):\n    return a - b\n";
const FIXED: &str = "def add(a, b):\n    return a + b";
const TEST: &str = "import unittest\nfrom calc import add\n\n\
    class Add(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(add(1, 2), 3)\n";

fn create_solved_scenario(rubric: &str) -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment
        .write_scenario(rubric)
        .write_file("task/solution/answer.txt", "42\n");
    environment
}

#[test]
fn every_bundled_scenario_without_set_up_is_sound() {
    let has_no_setup = |name: &&str| {
        !Scenario::load_scenario(name)
            .unwrap()
            .manifest
            .setup
            .installs_packages()
    };
    for name in Scenario::list_bundled_names()
        .into_iter()
        .filter(has_no_setup)
    {
        TestEnvironment::new()
            .run_command(&format!("check {name}"))
            .assert_exit_code(0)
            .assert_output_contains("is caught by");
    }
}

#[test]
fn checkout_bug_reference_copy_matches_its_starter() {
    let scenario = Scenario::load_scenario("checkout-bug").unwrap();
    assert_eq!(
        scenario.extract_directory("checks/original/shop"),
        scenario.extract_directory("starter/shop")
    );
}

#[test]
fn wrong_or_missing_solution_and_passing_starter_are_unsound() {
    let environment = TestEnvironment::new();
    environment
        .write_scenario(&format_command_check("1", ANSWER_CHECK))
        .run_command("check task")
        .assert_exit_code(1)
        .assert_output_contains("there is no solution/");
    environment
        .write_file("task/solution/answer.txt", "41\n")
        .run_command("check task")
        .assert_exit_code(1)
        .assert_output_contains("1 failed: exit 1");
    environment
        .write_file("task/solution/answer.txt", "42\n")
        .run_command("check task")
        .assert_exit_code(0)
        .assert_output_contains("task is sound");
    environment
        .write_file("task/starter/answer.txt", "42\n")
        .run_command("check task")
        .assert_exit_code(1)
        .assert_output_contains("it fails no spec check");
    environment
        .run_command("check nothing slugify")
        .assert_exit_code(1)
        .assert_output_contains("slugify is sound")
        .assert_output_contains("`nothing` is neither");
}

#[test]
fn fault_must_be_caught_by_its_own_check() {
    let environment = create_solved_scenario(
        &(format_command_check("exact", ANSWER_CHECK)
            + &format_command_check("loose", "test -f answer.txt")),
    );
    environment
        .write_file("task/faults/off/answer.txt", "43\n")
        .run_command("check task")
        .assert_exit_code(1)
        .assert_output_contains("no check is named for it");
    let write_faults = |faults: &str| {
        environment.write_file(
            "task/scenario.toml",
            format!("title = 'T'\n[faults]\n{faults}"),
        )
    };
    write_faults("off = 'loose'")
        .run_command("check task")
        .assert_exit_code(1)
        .assert_output_contains("loose passed");
    write_faults("off = 'exatc'")
        .run_command("check task")
        .assert_exit_code(1)
        .assert_output_contains("Did you mean `exact`?");
    write_faults("off = 'exact'\ngone = 'exact'")
        .run_command("check task")
        .assert_exit_code(1)
        .assert_output_contains("the directory is missing");
    write_faults("off = 'exact'")
        .run_command("check task")
        .assert_exit_code(0)
        .assert_output_contains("faults/off is caught by exact");
}

#[test]
fn visible_check_that_no_gate_could_pass_is_found() {
    let environment = create_solved_scenario(&format_command_check(
        "1",
        "cmp answer.txt $(printenv HOLDOUT)/answer.txt",
    ));
    environment
        .write_file("task/holdout/answer.txt", "42\n")
        .run_command("check task")
        .assert_exit_code(1)
        .assert_output_contains("1 passed and then failed");
}

#[test]
fn excessive_limits_are_reported() {
    let environment = create_solved_scenario(
        &(format_command_check("1", ANSWER_CHECK) + "holdout = true\ntimeout = '3days'"),
    );
    let output = environment
        .write_file(
            "task/scenario.toml",
            "title = 'T'\n[limits]\niterations = 99999",
        )
        .run_command("check task")
        .assert_exit_code(1);
    output
        .assert_output_contains("`iterations` in [limits] is no real bound")
        .assert_output_contains("no visible check")
        .assert_output_contains("the `timeout` of 1");
}

#[test]
fn judge_checks_run_only_with_judge() {
    let server = MockServer::start_with_handler(|_| {
        MockResponse::from_text(
            r#"{"verdict": "no", "evidence": "answer.txt:1", "reason": "Too terse."}"#,
        )
    });
    let others = format_check("2", "judge", "question = 'Good?'")
        + &format_check("3", "trajectory", "max_calls = 3");
    let environment = create_solved_scenario(&(format_command_check("1", ANSWER_CHECK) + &others));
    environment
        .write_config(&server, "")
        .run_command("check task")
        .assert_exit_code(0)
        .assert_output_contains("2 Check 2: skipped")
        .assert_output_contains("3 Check 3: skipped");
    assert!(server.list_requests().is_empty());
    environment
        .run_command("check task --judge lab/coder")
        .assert_exit_code(1)
        .assert_output_contains("Too terse.");
}

#[test]
fn workspace_is_scored_on_spec_checks_held_out_ones_included() {
    let rubric = format_command_check("1", "test -f answer.txt")
        + &format_command_check("2", ANSWER_CHECK)
        + "holdout = true\n";
    let environment =
        create_solved_scenario(&(rubric + &format_command_check("3", "false") + "scope = 'house'"));
    environment
        .write_file("mine/answer.txt", "41\n")
        .run_command("check task --workspace mine")
        .assert_exit_code(1)
        .assert_output_contains("spec 1/2, house 0/1");
    environment
        .write_file("mine/answer.txt", "42\n")
        .run_command("check task --workspace mine")
        .assert_exit_code(0)
        .assert_output_contains("spec 2/2, house 0/1");
    environment
        .run_command("check task --workspace absent")
        .assert_exit_code(1)
        .assert_output_contains("cannot read the workspace absent");
}

#[test]
fn new_scenario_is_sound_and_never_overwrites() {
    let environment = TestEnvironment::new();
    environment.run_command("new task").assert_exit_code(0);
    environment.run_command("check task").assert_exit_code(0);
    environment
        .write_file("task/spec.md", "Mine")
        .run_command("new task")
        .assert_exit_code(2)
        .assert_output_contains("already exists");
    assert_eq!(environment.read_file("task/spec.md"), "Mine");
}

fn run_git(environment: &TestEnvironment, arguments: &str) -> String {
    let mut git = Command::new("git");
    git.env_clear()
        .envs(environment.env.clone())
        .current_dir(environment.resolve_path("my repo"));
    let output = git
        .args("-c user.name=A -c user.email=a@example.com".split(' '))
        .args(arguments.split(' '));
    let output = output.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn commit_files(environment: &TestEnvironment, files: &[(&str, &str)]) {
    for (path, content) in files {
        environment.write_file(&format!("my repo/{path}"), content);
    }
    for arguments in ["init", "add -A", "commit -m Add-properly"] {
        run_git(environment, arguments);
    }
}

fn run_new_from(environment: &TestEnvironment, test: &str, extra_arguments: &str) -> CommandOutput {
    let mut command = environment.build_command(&format!("new task {extra_arguments}"));
    environment.wait_for_output(
        command
            .args(["--from", "my repo", "--test", test])
            .spawn()
            .unwrap(),
    )
}

#[test]
fn track_on_repository_gives_patch_that_git_applies() {
    let server = MockServer::start_with_handler(|_| create_file_reply("calc.py", FIXED));
    let environment = TestEnvironment::with_server(&server);
    let key = format!("KEY = 'sk-ant-{}'", "hush".repeat(8));
    let secrets = [
        (".env", "A=hush"),
        ("deploy/id_rsa", "hush"),
        ("credentials.json", "hush"),
        ("settings.py", &key),
    ];
    commit_files(&environment, &secrets);
    let crlf_source = BUGGY.replace('\n', "\r\n");
    commit_files(
        &environment,
        &[
            ("calc.py", &crlf_source),
            ("test_calc.py", TEST),
            (".gitignore", "data/"),
            ("data/a.txt", "hush"),
        ],
    );

    let new_output = run_new_from(&environment, "python -m unittest", "")
        .assert_exit_code(0)
        .assert_output_contains("(ignored): data");
    new_output
        .assert_output_contains("(named like a secret): .env, credentials.json, deploy/id_rsa")
        .assert_output_contains("(holds a key): settings.py");
    let output = environment.run_race("--track raw").assert_exit_code(0);
    assert_eq!(output.get_check_result("raw", "1.1")["detail"], "1 test");
    assert!(!environment.read_file("out/events.jsonl").contains("hush"));
    assert_eq!(run_git(&environment, "status --porcelain"), "");

    let patch = format!(
        "../out/{}",
        output.get_track("raw")["workspace"]
            .as_str()
            .unwrap()
            .replace("workspace", "changes.patch")
    );
    run_git(&environment, &format!("apply {patch}"));
    assert_eq!(
        environment
            .read_file("my repo/calc.py")
            .trim_end()
            .replace('\r', ""),
        FIXED
    );
}

#[test]
fn changes_to_frozen_tests_are_ignored() {
    let server = MockServer::start_with_handler(|_| {
        create_file_reply("test_calc.py", &TEST.replace(", 3)", ", -1)"))
    });
    let environment = TestEnvironment::with_server(&server);
    commit_files(&environment, &[("calc.py", BUGGY), ("test_calc.py", TEST)]);
    run_new_from(&environment, "python3 -m unittest discover", "").assert_exit_code(0);
    let output = environment
        .run_race("--track raw")
        .assert_exit_code(0)
        .assert_output_contains("-1 != 3");
    assert!(
        output
            .read_delivered_file("raw", "test_calc.py")
            .unwrap()
            .contains("-1")
    );
    assert_eq!(output.get_track("raw")["accepted"], false);
}

#[test]
fn past_fix_becomes_sound_task() {
    let environment = TestEnvironment::new();
    commit_files(
        &environment,
        &[
            ("calc.py", BUGGY),
            ("test_old.py", &TEST.replace(", 3)", ", -1)")),
        ],
    );
    run_new_from(&environment, "true", "--from-commit HEAD")
        .assert_exit_code(2)
        .assert_output_contains("has no parent");
    run_git(&environment, "rm test_old.py");
    commit_files(&environment, &[("calc.py", FIXED), ("test_calc.py", TEST)]);
    commit_files(&environment, &[("later.txt", "")]);
    let index = std::fs::read(environment.resolve_path("my repo/.git/index")).unwrap();

    run_new_from(&environment, "true", "--from-commit nope")
        .assert_exit_code(2)
        .assert_output_contains("`nope` is not a commit");
    run_new_from(
        &environment,
        "python3 -m unittest",
        "--from-commit HEAD~1 --show calc.py",
    )
    .assert_exit_code(0);
    environment.run_command("check task").assert_exit_code(0);
    assert_eq!(environment.read_file("task/starter/calc.py"), BUGGY);
    assert!(
        !environment
            .resolve_path("task/starter/test_calc.py")
            .exists()
            && !environment.resolve_path("task/solution/later.txt").exists()
    );
    assert!(
        environment
            .read_file("task/spec.md")
            .contains("Add-properly")
    );
    assert_eq!(
        std::fs::read(environment.resolve_path("my repo/.git/index")).unwrap(),
        index
    );
}

#[test]
fn tests_of_past_fix_are_held_out_unless_made_visible() {
    let server = MockServer::start_with_handler(|_| {
        create_file_reply("calc.py", &format!("{FIXED}\nMESSAGE = 'own text'"))
    });
    let environment = TestEnvironment::with_server(&server);
    commit_files(
        &environment,
        &[
            ("calc.py", BUGGY),
            ("test_calc.py", &TEST.replace("1, 2), 3", "1, 0), 1")),
        ],
    );
    let new_test = format!(
        "{TEST}    def test_message(self):\n        self.assertEqual(MESSAGE, 'secret text')\n"
    );
    let fix = format!("{FIXED}\nMESSAGE = 'secret text'");
    commit_files(
        &environment,
        &[
            ("calc.py", &fix),
            ("test_calc.py", &new_test.replace("import add", "import *")),
        ],
    );
    for (option, is_shown) in [("", false), ("--visible-tests", true)] {
        let _ = std::fs::remove_dir_all(environment.resolve_path("task"));
        run_new_from(
            &environment,
            "python3 -m unittest",
            &format!("--from-commit HEAD {option}"),
        )
        .assert_exit_code(0);
        environment.run_command("check task").assert_exit_code(0);
        assert_eq!(
            environment
                .run_race("--track harness --max-iterations 2")
                .assert_exit_code(0)
                .get_track("harness")["accepted"],
            false
        );
        assert_eq!(
            server
                .list_requests()
                .iter()
                .any(|request| request.body.contains("secret text")),
            is_shown
        );
    }
}

#[test]
fn new_refuses_bad_input_and_writes_nothing() {
    let environment = TestEnvironment::new();
    commit_files(&environment, &[("calc.py", BUGGY)]);
    run_new_from(&environment, "true", "--show *.rs")
        .assert_exit_code(2)
        .assert_output_contains("matches no starting file");
    environment
        .run_command("new task --from . --test true")
        .assert_exit_code(2)
        .assert_output_contains("inside the project");
    environment
        .run_command("new task --from absent --test true")
        .assert_exit_code(2)
        .assert_output_contains("cannot read absent");
    assert!(!environment.resolve_path("task").exists());
}

#[test]
fn list_shows_scenarios_harnesses_and_newest_run_first() {
    let server = MockServer::start_with_handler(|_| create_file_reply("answer.txt", "42"));
    let environment = TestEnvironment::with_server(&server);
    environment
        .write_scenario(&format_command_check("1", ANSWER_CHECK))
        .run_command("list")
        .assert_exit_code(0)
        .assert_output_contains("slugify")
        .assert_output_contains("ralph")
        .assert_output_contains("none in twintrack-runs/");
    for name in ["b-older", "a-newer"] {
        environment
            .run_command(&format!(
                "run task --model lab/coder --track raw --out twintrack-runs/{name}"
            ))
            .assert_exit_code(0);
    }
    let listing = environment
        .write_file("twintrack-runs/stray/events.jsonl", "?\n")
        .run_command("list runs")
        .assert_exit_code(0)
        .stdout;
    let directories: Vec<_> = listing
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert_eq!(
        directories,
        ["twintrack-runs/a-newer", "twintrack-runs/b-older"]
    );
}

#[test]
fn schemas_accept_bundled_files_and_reject_unknown_key() {
    let environment = TestEnvironment::new();
    let samples = [
        ("scenario", "scenarios", "scenario.toml"),
        ("rubric", "scenarios", "rubric.toml"),
        ("rubric", "rubrics", ".toml"),
        ("harness", "assets/harnesses", ".toml"),
    ];
    let create_validator = |kind: &str| {
        let schema: Value = serde_json::from_str(
            &environment
                .run_command(&format!("generate schema {kind}"))
                .assert_exit_code(0)
                .stdout,
        )
        .unwrap();
        twintrack::scenario::ArgumentSchema::try_from(schema).unwrap()
    };
    for (kind, directory, suffix) in samples {
        let validator = create_validator(kind);
        for (path, file) in assets::read_directory(directory)
            .iter()
            .filter(|(path, _)| path.ends_with(suffix))
        {
            let content: Value = toml::from_str(file.as_text().unwrap()).unwrap();
            assert_eq!(validator.find_violation(&content), None, "{path}");
        }
        assert!(
            validator
                .find_violation(&serde_json::json!({ "title": "T", "limts": {} }))
                .is_some()
        );
    }
    let config: Value =
        toml::from_str(&(MockServer::start_with_sequence([]).build_config() + PRICE)).unwrap();
    assert_eq!(create_validator("config").find_violation(&config), None);
}

#[test]
fn completions_and_manual_cover_commands_options() {
    TestEnvironment::new()
        .run_command("generate completions bash")
        .assert_exit_code(0)
        .assert_output_contains("--from-commit");
    TestEnvironment::new()
        .run_command("generate man")
        .assert_exit_code(0)
        .assert_output_contains("TWINTRACK NEW")
        .assert_output_contains(r"\-\-from\-commit");
}
