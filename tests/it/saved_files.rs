//! Scenarios and harnesses with the encodings, links and typos of hand-written files.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::os::unix::fs::symlink;

use twintrack::scenario::Scenario;

use crate::mock_server::MockServer;
use crate::support::*;

#[test]
fn scenario_saved_on_windows_races_like_clean_one() {
    let server = MockServer::start_with_sequence([create_answer("42")]);
    let environment = TestEnvironment::with_server(&server);
    let rubric = format_command_check("1", "\"$CHECKS/проверка 1.sh\"")
        + &format_command_check("2", "sh $HOLDOUT/a.sh")
        + "holdout = true\n";
    for (path, content) in [
        ("моя задача/scenario.toml", "title = '課題'\n"),
        ("моя задача/spec.md", "SPEC\nمرحبا\n"),
        ("моя задача/rubric.toml", &rubric),
        (
            "моя задача/checks/проверка 1.sh",
            "#!/bin/sh\ngrep -qx 42 answer.txt\n",
        ),
        (
            "моя задача/holdout/a.sh",
            "if true\nthen test -f answer.txt\nfi\n",
        ),
        ("моя задача/AGENTS.md", "RULE\nTWO\n"),
        (
            "моя задача/skills/my skill/SKILL.md",
            "---\ndescription: >\n  SKILL\n  技能\n---\nBody\n",
        ),
        ("our kit/plugin.json", "{\n\"name\": \"kit\"\n}\n"),
        ("our kit/rules/a b.md", "KIT\nRULE\n"),
        (
            "my harness.toml",
            "extends = 'agent'\nplugins = ['our kit']\n",
        ),
    ] {
        environment.write_file(path, format!("\u{feff}{}", content.replace('\n', "\r\n")));
    }
    let mut command = environment.build_command("run --model lab/coder --out out");
    let output = environment
        .wait_for_output(
            command
                .args(["моя задача", "--track", "my harness.toml"])
                .spawn()
                .unwrap(),
        )
        .assert_exit_code(0);
    assert_eq!(
        output.list_tracks()[0]["accepted"],
        true,
        "{}",
        output.stdout
    );
    let prompt = &server.list_requests()[0].body;
    assert!(
        [r"SPEC\nمرحبا", r"RULE\nTWO", "SKILL 技能", r"KIT\nRULE"]
            .iter()
            .all(|text| prompt.contains(text))
    );
    assert!(!prompt.contains(r"\r") && !prompt.contains('\u{feff}'));
}

#[test]
fn linked_file_is_read_and_link_that_is_not_followed_is_refused() {
    let environment = TestEnvironment::new();
    environment
        .write_scenario(&format_answer_check())
        .write_file("task/notes/rules.md", "OUR-RULE")
        .write_file("task/starter/CLAUDE.md", "INNER-RULE");
    symlink(
        "./notes/rules.md",
        environment.resolve_path("task/AGENTS.md"),
    )
    .unwrap();
    environment
        .write_file("task/starter/src/a.py", "")
        .write_file("task/starter/docs/src.md", "NESTED-RULE");
    symlink(
        "CLAUDE.md",
        environment.resolve_path("task/starter/AGENTS.md"),
    )
    .unwrap();
    symlink(
        "../docs/src.md",
        environment.resolve_path("task/starter/src/AGENTS.md"),
    )
    .unwrap();
    let (_, requests) =
        race_with_harness(&environment, "parts.rules = true", [create_answer("42")]);
    let system = requests[0].json["messages"][0].to_string();
    assert!(
        ["OUR-RULE", "INNER-RULE", "NESTED-RULE"]
            .iter()
            .all(|rule| system.contains(rule)),
        "{system}"
    );

    symlink(
        "../common",
        environment
            .write_file("common/a.sh", "")
            .resolve_path("task/checks"),
    )
    .unwrap();
    environment
        .run_race("")
        .assert_exit_code(2)
        .assert_output_contains("task/checks is a link");
}

#[test]
fn misnamed_file_is_reported() {
    for path in [
        "agents.md",
        "AGENTS.md.txt",
        "skills/a/skill.md.txt",
        "mcp.json.txt",
    ] {
        let environment = TestEnvironment::new();
        let name = path.rsplit('/').next().unwrap();
        environment
            .write_scenario(&format_answer_check())
            .write_file(&format!("task/{path}"), "")
            .run_command("check task")
            .assert_output_contains(&format!("rename {name}"));
    }
}

#[test]
fn misspelt_variable_is_rejected_before_any_request() {
    let environment = TestEnvironment::new();
    for (line, expected_name) in [
        ("sh $CHECK/a.sh", "CHECKS"),
        ("sh \"it's ${checks}/a.sh\"", "CHECKS"),
        ("sh '\\' $CHECKS_DIR", "CHECKS"),
        ("sh $HOLDOUTS/a.sh", "HOLDOUT"),
        ("sh $HELD_OUT/a.sh", "HOLDOUT"),
        ("pytest --junit=$JUNIT_XML", "JUNIT"),
        ("pytest --junitxml=$JUINT", "JUNIT"),
    ] {
        let (output, requests) = race_with_harness(
            environment.write_scenario(&format_command_check("1", line)),
            "",
            [create_answer("42")],
        );
        output
            .assert_exit_code(2)
            .assert_output_contains("task/rubric.toml")
            .assert_output_contains(&format!("Did you mean `${expected_name}`?"));
        assert!(requests.is_empty());
    }
    let (output, _) = race_with_harness(
        environment.write_scenario(&format_answer_check()),
        &format_command_check("own", "sh $CHECK/a.sh"),
        [create_answer("42")],
    );
    output
        .assert_exit_code(2)
        .assert_output_contains("own.toml")
        .assert_output_contains("Did you mean `$CHECKS`?");
}

#[test]
fn shell_line_may_have_variables_of_its_own() {
    let lines = [
        "for check in $CHECKS/*; do sh $check; done",
        "CHECK=1; export HOLDOUTS=2; echo $CHECK $HOLDOUTS",
        "ls | while read -r name unit; do echo $unit; done",
        "grep '$check' a.php && echo \\$CHECK ${CHECK:-none} $CHECKSUM $HOME $PATH $1 $$",
        ". ./settings && echo $CHECK_DIR",
        "echo $JUNIT_PATH",
    ];
    let environment = TestEnvironment::new();
    environment.write_scenario(&String::from_iter(
        (0..)
            .zip(lines)
            .map(|(id, line)| format_command_check(&id.to_string(), line)),
    ));
    environment.write_file(
        "task/scenario.toml",
        "title = 'A'\nsetup.env.JUNIT_PATH = '$DEPS/junit.jar'",
    );
    Scenario::load_scenario(&environment.resolve_path("task").to_string_lossy()).unwrap();
}
