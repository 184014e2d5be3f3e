//! Files reach the checks unchanged for every delivery method, regardless of other workspace
//! content.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use twintrack::files::{self, Directory, File, FileMode, Files, MAX_BYTES};

use crate::mock_server::MockResponse;
use crate::support::*;

const TOOLS: &str = "parts.tools = true";
const SCRIPT: &str = "#!/bin/sh\necho 42";

fn create_files(texts: &[(&str, &str)]) -> Files {
    texts
        .iter()
        .map(|(path, text)| ((*path).to_owned(), File::new(text)))
        .collect()
}

fn run_tool_calls(environment: &TestEnvironment, calls: MockResponse) -> CommandOutput {
    race_with_harness(
        environment,
        TOOLS,
        [calls, MockResponse::from_text("Done.")],
    )
    .0
}

#[test]
fn script_is_executable_with_every_delivery_method() {
    let write_file = MockResponse::from_text("")
        .with_tool_call("write_file", json!({ "path": "run.sh", "content": SCRIPT }));
    for delivery in [
        create_file_reply("run.sh", SCRIPT),
        write_file,
        create_shell_call(&format!("echo '{SCRIPT}' > run.sh")),
    ] {
        let environment = TestEnvironment::new();
        let rubric = format_command_check("1", "./run.sh | grep -qx 42")
            + &format_check("2", "structure", "unchanged = ['old.sh']");
        environment
            .write_scenario(&rubric)
            .write_file("task/starter/old.sh", SCRIPT);
        let output = run_tool_calls(&environment, delivery);
        assert_eq!(
            output.get_custom_track()["accepted"],
            true,
            "{}",
            output.stdout
        );
    }
}

#[test]
fn snapshot_makes_only_written_scripts_executable() {
    let directory = tempfile::tempdir().unwrap();
    let mut workspace = Directory::open_existing(directory.path()).unwrap();
    workspace
        .sync_files(&create_files(&[("old.sh", SCRIPT)]))
        .unwrap();
    std::fs::write(directory.path().join("new.sh"), SCRIPT).unwrap();
    std::fs::write(directory.path().join("lib.rs"), "#![no_std]").unwrap();
    let (files, _) = workspace.read_within_limits().unwrap();
    assert_eq!(
        ["old.sh", "new.sh", "lib.rs"].map(|path| files[path].mode),
        [FileMode::Plain, FileMode::Executable, FileMode::Plain]
    );
}

#[test]
fn oversized_deep_and_unreadable_entries_are_omitted_and_removed_by_sync() {
    let directory = tempfile::tempdir().unwrap();
    let mut workspace = Directory::open_existing(directory.path()).unwrap();
    let deep_path = "d/".repeat(70) + "file";
    workspace
        .sync_files(&create_files(&[
            ("answer.txt", "42"),
            (&deep_path, ""),
            ("locked/file", "x"),
        ]))
        .unwrap();
    std::fs::File::create(directory.path().join("huge.bin"))
        .unwrap()
        .set_len(MAX_BYTES * 100)
        .unwrap();
    std::fs::set_permissions(
        directory.path().join("locked"),
        PermissionsExt::from_mode(0o000),
    )
    .unwrap();

    let (files, omitted) = workspace.read_within_limits().unwrap();
    assert_eq!(files["answer.txt"], File::new("42"));
    // Root can read any directory.
    let is_root = nix::unistd::geteuid().is_root();
    assert_eq!(
        (files.len(), omitted.len()),
        if is_root { (2, 2) } else { (1, 3) },
        "{omitted:?}"
    );
    assert!(
        omitted.contains(&"huge.bin (over the limit of 512 MiB in total)".to_owned()),
        "{omitted:?}"
    );
    assert!(workspace.read_all().is_err());

    let expected = create_files(&[("answer.txt", "43"), ("locked/file", "y")]);
    workspace.sync_files(&expected).unwrap();
    assert_eq!(workspace.read_all().unwrap(), expected);
}

#[test]
fn virtual_environments_are_excluded_from_submission() {
    let environment = TestEnvironment::new();
    let no_eval = format_check(
        "2",
        "structure",
        "language = 'python'\nforbid = ['eval($A)']",
    );
    environment.write_scenario(
        &(format_command_check("1", "python3 env/own.py && python3 lib/own.py") + &no_eval),
    );
    let output = run_tool_calls(
        &environment,
        create_shell_call(
            "for name in env .; do python3 -m venv --without-pip $name; \
             for site in $name/lib/python*; do echo 'eval(x)' > $site/installed.py; done; done; \
             echo pass > env/own.py; echo pass > lib/own.py",
        ),
    );
    assert_eq!(
        output.get_custom_track()["accepted"],
        true,
        "{}",
        output.stdout
    );
    assert_eq!(
        [
            output.read_delivered_file("own.toml", "env/pyvenv.cfg"),
            output.read_delivered_file("own.toml", "bin/activate")
        ],
        [None, None]
    );
}

#[test]
fn source_disguised_as_virtual_environment_does_not_run() {
    let environment = TestEnvironment::new();
    environment.write_scenario(&format_command_check("1", "python3 app/lib/main.py"));
    let output = run_tool_calls(
        &environment,
        create_shell_call(
            "mkdir -p app/lib; touch app/pyvenv.cfg; echo 'eval(\"1\")' > app/lib/main.py",
        ),
    );
    assert_eq!(output.get_custom_track()["accepted"], false);
}

#[test]
fn file_tools_write_through_internal_links_only() {
    let environment = TestEnvironment::new();
    environment.write_scenario(&format_command_check(
        "1",
        "test -L docs/edited && test -L written && grep -qx 42 a && grep -qx 43 b",
    ));
    environment
        .write_file("task/starter/a", "41\n")
        .write_file("task/starter/b", "41\n")
        .write_file("task/starter/docs/keep", "");
    symlink("../a", environment.resolve_path("task/starter/docs/edited")).unwrap();
    symlink("b", environment.resolve_path("task/starter/written")).unwrap();
    let calls = MockResponse::from_text("")
        .with_tool_call(
            "edit_file",
            json!({ "path": "docs/edited", "old": "41", "new": "42" }),
        )
        .with_tool_call(
            "write_file",
            json!({ "path": "written", "content": "43\n" }),
        );
    assert_eq!(
        run_tool_calls(&environment, calls).get_custom_track()["accepted"],
        true
    );

    environment.write_file("outside", "kept");
    let workspace = Directory::create_all(&environment.resolve_path("workspace")).unwrap();
    for target in [
        environment.resolve_path("outside"),
        "../outside".into(),
        "link".into(),
    ] {
        symlink(target, environment.resolve_path("workspace/link")).unwrap();
        workspace.write_text("link", "new").unwrap();
        assert_eq!(
            [
                environment.read_file("outside"),
                environment.read_file("workspace/link")
            ],
            ["kept", "new"]
        );
        std::fs::remove_file(environment.resolve_path("workspace/link")).unwrap();
    }
}

#[test]
fn structure_check_finds_javascript_in_markup_dialects_and_scripts() {
    let environment = TestEnvironment::new();
    environment.write_scenario(&format_check(
        "1",
        "structure",
        "language = 'javascript'\nforbid = ['$A.innerHTML = $B']",
    ));
    let page = "<!-- <script>a.innerHTML = comment</script> --><p title='>'>a.innerHTML = prose\n\
                <script type=application/json>a.innerHTML = data</script>\n\
                <SCRIPT type=module>\na.innerHTML = inline</SCRIPT>\n\
                <b onClick=\"a.innerHTML = &quot;handler&quot;\">";
    environment
        .write_file("task/starter/index.html", page)
        .write_file(
            "task/starter/view.tsx",
            "const b = <b/>; a.innerHTML = x as string",
        )
        .write_file(
            "task/starter/serve",
            "#!/usr/bin/env node\na.innerHTML = script",
        )
        .write_file("task/starter/notes", "a.innerHTML = text");
    let (output, _) = race_with_harness(&environment, "", [create_answer("42")]);
    let detail = output.get_check_result("own.toml", "1")["detail"]
        .as_str()
        .unwrap()
        .to_owned();
    for location in [
        "index.html:4:",
        "index.html:5: `a.innerHTML = \"handler\"`",
        "view.tsx:1:",
        "serve:2:",
    ] {
        assert!(detail.contains(location), "{location}: {detail}");
    }
    assert!(
        ["comment", "prose", "data", "notes"]
            .iter()
            .all(|word| !detail.contains(word)),
        "{detail}"
    );
}

#[test]
fn reply_with_draft_correction_and_usage_example_delivers_correction() {
    let environment = TestEnvironment::new();
    environment.write_scenario(&format_command_check(
        "1",
        "python3 -c 'from slug import f; assert f() == 2'",
    ));
    let reply = "slug.py\n```python\ndef f():\n    return 1\n```\nHere is the corrected version:\n\
                 ```python\ndef f():\n    return 2\n```\nTesting `slug.py`:\n```python\nfrom slug import f\nprint(f())\n```";
    assert_eq!(
        race_with_harness(&environment, "", [MockResponse::from_text(reply)])
            .0
            .get_custom_track()["accepted"],
        true
    );
}

fn generate_files() -> impl Strategy<Value = Files> {
    let paths = [
        "a",
        "a/b",
        "a b",
        "c/\"q\"",
        "c/back\\slash",
        "é 回",
        "-dash",
        " edge ",
        "b/a b/a",
    ];
    let file = prop_oneof![
        4 => ("([ab\r\n]|\r\n|-- |\\\\ ){0,12}", prop::sample::select(vec![FileMode::Plain, FileMode::Executable]))
            .prop_map(|(text, mode)| File { mode, ..File::new(text) }),
        1 => prop::collection::vec(any::<u8>(), 0..120).prop_map(File::new),
        1 => "[xy]".prop_map(|target| File { mode: FileMode::Link, ..File::new(target) }),
    ];
    prop::collection::btree_map(
        prop::sample::select(paths.map(str::to_owned).to_vec()),
        file,
        0..9,
    )
    .prop_filter("a path is a file or a directory", |files| {
        !files.contains_key("a") || !files.contains_key("a/b")
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn git_applies_every_patch(before in generate_files(), after in generate_files()) {
        prop_assume!(before != after);
        let directory = tempfile::tempdir().unwrap();
        let mut workspace = Directory::create_all(&directory.path().join("work")).unwrap();
        workspace.sync_files(&before).unwrap();
        let patch = files::format_patch(&files::compute_changes(&before, &after));
        std::fs::write(directory.path().join("changes.patch"), &patch).unwrap();
        let mut git = Command::new("git");
        git.args(["apply", "../changes.patch"]).current_dir(workspace.get_path());
        let output = git.env_clear().env("PATH", std::env::var("PATH").unwrap()).output().unwrap();
        prop_assert!(output.status.success(), "{}\n{patch}", String::from_utf8_lossy(&output.stderr));
        prop_assert_eq!(workspace.read_all().unwrap(), after);
    }
}
