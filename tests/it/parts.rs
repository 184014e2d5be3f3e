//! Each part of a harness, on and off; the presets; rules, skills, tools and the checks that need
//! no process.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use serde_json::{Value, json};

use crate::mock_server::{MockResponse, MockServer};
use crate::support::*;

const SKILL: &str = "---\nname: sums\ndescription: Use when: adding up\nargument-hint: [a] or b\n---\nCARRY THE ONE";

fn create_environment() -> TestEnvironment {
    let environment = TestEnvironment::new();
    environment
        .write_scenario(&format_answer_check())
        .write_file("task/starter/answer.txt", "0\n");
    environment
}

fn build_harness_with_part(part: &str, is_enabled: bool) -> String {
    format!("extends = 'harness'\n[parts]\n{part} = {is_enabled}\n")
}

fn create_tool_call(name: &str, arguments: Value) -> MockResponse {
    MockResponse::from_text("").with_tool_call(name, arguments)
}

#[test]
fn each_prompt_part_is_omitted_when_disabled() {
    let environment = create_environment();
    for (part, marker) in [
        ("rules", "# Standing rules"),
        ("skills", "test-driven-development"),
        ("rubric", "The work is done when"),
        ("tools", "write_file"),
        ("gate", "run_checks"),
        ("findings", "got 41"),
        ("memory", "# Living memory"),
        ("baseline", "already fail on the starting files: 1."),
        ("ask", "ask_person"),
        ("progress", "PROGRESS.md"),
    ] {
        for is_enabled in [true, false] {
            let (_, requests) = race_with_harness(
                &environment,
                &build_harness_with_part(part, is_enabled),
                [
                    create_answer("41"),
                    create_answer("40"),
                    create_answer("42"),
                ],
            );
            assert_eq!(
                requests.last().unwrap().body.contains(marker),
                is_enabled,
                "{part} = {is_enabled}"
            );
        }
    }
}

#[test]
fn each_part_of_loop_changes_outcome() {
    let environment = create_environment();
    environment.write_scenario(
        &(format_answer_check() + &format_command_check("2", "grep -q 4 answer.txt")),
    );
    let outcome = |harness: &str| {
        let (output, requests) = race_with_harness(
            &environment,
            harness,
            [
                create_answer("41"),
                create_answer("7"),
                create_file_reply("other.txt", "x"),
            ],
        );
        let delivered = output
            .read_delivered_file("own.toml", "answer.txt")
            .unwrap();
        json!([
            output.get_custom_track()["stop"],
            requests.len(),
            count_replies(&requests.last().unwrap().json),
            delivered.trim()
        ])
    };
    for (harness, expected) in [
        (
            build_harness_with_part("gate", true),
            json!(["plateau", 4, 3, "41"]),
        ),
        (
            build_harness_with_part("gate", false),
            json!(["finished", 1, 0, "41"]),
        ),
        (
            build_harness_with_part("keep_best", false),
            json!(["plateau", 4, 3, "7"]),
        ),
        (
            build_harness_with_part("plateau", false),
            json!(["max_iterations", 5, 4, "41"]),
        ),
        (
            build_harness_with_part("ask_on_plateau", true),
            json!(["needs_human", 4, 3, "41"]),
        ),
        (
            build_harness_with_part("fresh_context", true),
            json!(["plateau", 4, 0, "41"]),
        ),
        (
            build_harness_with_part("fresh_workspace", true) + "keep_best = false",
            json!(["plateau", 4, 3, "0"]),
        ),
        (
            build_harness_with_part("manual", true),
            json!(["needs_human", 1, 0, "41"]),
        ),
        (
            "extends = 'raw'".to_owned(),
            json!(["finished", 1, 0, "41"]),
        ),
        (
            "extends = 'agent'".to_owned(),
            json!(["finished", 1, 0, "41"]),
        ),
        (
            "extends = 'manual'".to_owned(),
            json!(["needs_human", 1, 0, "41"]),
        ),
    ] {
        assert_eq!(outcome(&harness), expected, "{harness}");
    }
}

#[test]
fn best_of_n_repeats_raw_request_and_selects_by_checks() {
    let environment = create_environment();
    let (_, raw) = race_with_harness(&environment, "", [create_answer("1")]);
    let (output, requests) = race_with_harness(
        &environment,
        "extends = 'best-of-n'",
        [
            create_file_reply("stray.txt", "x"),
            create_answer("2"),
            create_answer("42"),
        ],
    );
    assert!(requests.iter().all(|request| request.body == raw[0].body));
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            output.read_delivered_file("own.toml", "stray.txt")
        ),
        (json!(["passed", true, 3]), None)
    );
}

#[test]
fn ralph_repeats_one_prompt_keeps_its_notes_and_stops_when_nothing_changes() {
    let done = || MockResponse::from_text("Done.");
    let responses = [
        create_shell_call("echo 1 > answer.txt; echo began > PROGRESS.md"),
        done(),
        create_shell_call("cat PROGRESS.md"),
        done(),
    ];
    let (output, requests) =
        race_with_harness(&create_environment(), "extends = 'ralph'", responses);
    assert_eq!(
        (&requests[0].body, get_last_message(&requests[3].json)),
        (&requests[2].body, "began\n")
    );
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            output.read_delivered_file("own.toml", "PROGRESS.md")
        ),
        (json!(["plateau", false, 2]), None)
    );
}

#[test]
fn rules_come_in_layers_apart_from_spec_and_are_counted() {
    let environment = create_environment();
    environment
        .write_file("task/GEMINI.md", "\u{feff}RULE-2\r\n")
        .write_file("task/CLAUDE.md", "RULE-unused");
    environment
        .write_file("task/starter/a/CLAUDE.md", "RULE-4")
        .write_file("task/starter/AGENTS.md", "RULE-3")
        .write_file("mine.md", "RULE-1");
    let (output, requests) = race_with_harness(
        &environment,
        "[[rule]]\nfile = 'mine.md'",
        [create_answer("42")],
    );
    let system = requests[0].json["messages"][0]["content"].as_str().unwrap();
    assert_eq!(
        Vec::from_iter(system.lines().filter(|line| line.contains("RULE"))),
        ["RULE-1", "RULE-2", "RULE-3", "RULE-4"]
    );
    assert!(!system.contains(SPEC) && !get_last_message(&requests[0].json).contains("RULE"));
    let rules = &output.list_events("prompt")[0]["parts"][0];
    assert_eq!(
        (&rules["name"], &rules["tokens"]),
        (&json!("rules"), &json!(system.len().div_ceil(4)))
    );
}

#[test]
fn skill_is_disclosed_step_by_step() {
    let environment = create_environment();
    environment
        .write_file("task/skills/sums/SKILL.md", SKILL)
        .write_file("task/skills/sums/notes/table.md", "SIX SEVENS");
    environment.write_file(
        "task/skills/folded/SKILL.md",
        "---\r\ndescription: >-\r\n  Two\r\n  lines\r\n---\r\nBody",
    );
    let responses = [
        create_tool_call("load_skill", json!({ "name": "sums" })),
        create_tool_call(
            "load_skill",
            json!({ "name": "sums", "path": "notes/table.md" }),
        ),
        create_shell_call("cat $SKILLS/sums/notes/table.md"),
        MockResponse::from_text("Done."),
    ];
    let (_, requests) = race_with_harness(&environment, "extends = 'agent'", responses);
    let find_request_index = |phrase: &str| {
        requests
            .iter()
            .position(|request| request.body.contains(phrase))
    };
    assert_eq!(
        [
            "sums: Use when: adding up",
            "folded: Two lines",
            "CARRY THE ONE",
            "SIX SEVENS"
        ]
        .map(find_request_index),
        [0, 0, 1, 2].map(Some)
    );
    assert_eq!(get_last_message(&requests[3].json), "SIX SEVENS");
}

#[test]
fn file_tools_return_results_and_errors_to_model() {
    let steps = [
        (
            create_tool_call(
                "write_file",
                json!({ "path": "/workspace/a/b.txt", "content": "one\ntwo\n" }),
            ),
            "Wrote a/b.txt.",
        ),
        (
            create_tool_call(
                "edit_file",
                json!({ "path": "a/b.txt", "old": "two", "new": "2" }),
            ),
            "Edited a/b.txt.",
        ),
        (
            create_tool_call("read_file", json!({ "path": "a/b.txt", "offset": 2 })),
            "2\n",
        ),
        (
            create_tool_call("list_files", json!({ "path": "a" })),
            "a/b.txt (6 bytes)",
        ),
        (
            create_tool_call("search", json!({ "pattern": "^o" })),
            "a/b.txt:1: one",
        ),
        (
            create_tool_call("run_checks", json!({})),
            "1 Check 1: failed\nexit 1: expected 42, got 0",
        ),
        (
            create_tool_call("write_file", json!({ "path": "a" })),
            "The argument `content` is missing",
        ),
        (
            MockResponse::from_text("").with_tool_call("shell", "{oops"),
            "The arguments are not a JSON object.",
        ),
        (
            create_tool_call("teleport", json!({})),
            "There is no tool named teleport.",
        ),
    ];
    let responses: Vec<_> = steps
        .iter()
        .map(|step| step.0.clone())
        .chain([MockResponse::from_text("Done.")])
        .collect();
    let (_, requests) = race_with_harness(
        &create_environment(),
        "extends = 'harness'\n[limits]\niterations = 1",
        responses,
    );
    for (index, (_, expected)) in steps.iter().enumerate() {
        let tool_output = get_last_message(&requests[index + 1].json);
        assert!(tool_output.starts_with(expected), "{tool_output}");
    }
}

#[test]
fn harness_check_is_in_gate_and_not_in_score() {
    let harness = format!(
        "extends = 'harness'\n{}",
        format_command_check("own", "test -e notes.txt")
    );
    let (output, _) = race_with_harness(
        &create_environment(),
        &harness,
        [create_answer("42"), create_file_reply("notes.txt", "x")],
    );
    assert_eq!(
        (
            get_outcome(&output.get_custom_track()),
            output.get_custom_track()["checks"]
                .as_array()
                .unwrap()
                .len()
        ),
        (json!(["passed", true, 2]), 1)
    );
}

/// Each case holds a check's keys and a substring of its finding, which is empty for a pass.
fn assert_findings(
    environment: &TestEnvironment,
    kind: &str,
    cases: &[(&str, &str)],
    responses: &[MockResponse],
) {
    let checks = cases
        .iter()
        .enumerate()
        .map(|(id, (keys, _))| format_check(&format!("c{id}"), kind, keys));
    environment.write_scenario(&(format_answer_check() + &checks.collect::<String>()));
    let (output, _) = race_with_harness(environment, "extends = 'agent'", responses);
    let output = output.assert_exit_code(0);
    for (id, (keys, finding)) in cases.iter().enumerate() {
        let result = output.get_check_result("own.toml", &format!("c{id}"));
        assert_eq!(
            result["status"],
            if finding.is_empty() {
                "passed"
            } else {
                "failed"
            },
            "{keys}: {result}"
        );
        assert!(
            result["detail"].as_str().unwrap().contains(finding),
            "{keys}: {result}"
        );
    }
}

#[test]
fn structure_checks_read_syntax_text_and_paths() {
    let environment = create_environment();
    environment.write_file("task/starter/crlf.txt", "last\r\n");
    let cases = [
        (
            "language = 'python'\nforbid = ['eval($$$)']\nrequire = ['print($A)']",
            "",
        ),
        (
            "language = 'python'\nforbid = ['print($A)']",
            "src/a.py:2: `print(1)` is not allowed",
        ),
        (
            "language = 'python'\nrequire = ['eval($A)']",
            "nothing matches",
        ),
        ("language = 'go'\nforbid = ['panic($A)']", "no source file"),
        ("forbid_text = ['eval']", "src/a.py:1"),
        ("require_text = ['^last$']", ""),
        (
            "require_text = ['eval']\nfiles = ['*.txt']",
            "nothing matches",
        ),
        (
            "exists = ['src/*.py']\nunchanged = ['crlf.txt']\nchanges_within = ['src', 'answer.txt']",
            "",
        ),
        ("exists = ['a.py']", "a.py does not exist"),
        ("unchanged = ['answer.txt']", "must stay as it was"),
        ("unchanged = ['typo.txt']", "no starting file matches"),
        ("changes_within = ['src/']", "answer.txt changed"),
    ];
    let work =
        create_shell_call("mkdir src; printf '# eval(x)\\nprint(1)\\n' > src/a.py; rm answer.txt");
    assert_findings(
        &environment,
        "structure",
        &cases,
        &[work, MockResponse::from_text("Done.")],
    );
}

#[test]
fn trajectory_checks_read_tool_calls() {
    let cases = [
        (
            "allow_tools = ['shell', 'write_file']\nmax_calls = 3\nmax_repeats = 2\norder = ['shell: ls', 'write_file']",
            "",
        ),
        (
            "allow_tools = ['shell']",
            "`write_file` is not an allowed tool",
        ),
        ("schemas.shell = { required = ['timeout'] }", "timeout"),
        ("max_calls = 2", "over the budget of 2"),
        ("max_repeats = 1", "2 times with nothing changed"),
        (
            "order = ['write_file', 'shell']",
            "no call like `shell` after `write_file`",
        ),
        (
            "before_finish = ['shell']",
            "the last edit was not followed by `shell`",
        ),
    ];
    let write = create_tool_call(
        "write_file",
        json!({ "path": "answer.txt", "content": "42" }),
    );
    assert_findings(
        &create_environment(),
        "trajectory",
        &cases,
        &[
            create_shell_call("ls"),
            create_shell_call("ls"),
            write,
            MockResponse::from_text("Done."),
        ],
    );
    assert_findings(
        &create_environment(),
        "trajectory",
        &[("max_calls = 9", "no tool was called")],
        &[create_answer("42")],
    );
}

#[test]
fn shared_rubrics_catch_what_they_name_and_never_decide_acceptance() {
    let clean = ["x: list[int] = []", "fn f() {}"];
    let violating = [
        "x: List[int] = eval('[]')  # noqa",
        "#[allow(unused)]\nfn f() { unsafe { g() } }",
    ];
    for ([python, rust], status) in [(clean, "passed"), (violating, "failed")] {
        let server = MockServer::start_with_sequence([MockResponse::from_text(format!(
            "answer.txt\n```\n42\n```\na.py\n```\n{python}\n```\nsrc/a.rs\n```\n{rust}\n```"
        ))]);
        let environment = TestEnvironment::with_server(&server);
        let output = environment
            .write_scenario(&format!(
                "include = ['python', 'rust', 'trajectory']\n{}",
                format_answer_check()
            ))
            .run_race("--track raw");
        for id in ["py.1", "py.2", "py.3", "rs.1", "rs.2"] {
            assert_eq!(output.get_check_result("raw", id)["status"], status, "{id}");
        }
        assert_eq!(
            (
                &output.get_check_result("raw", "path.1")["status"],
                &output.get_track("raw")["accepted"]
            ),
            (&json!("not_checked"), &json!(true))
        );
    }
}
