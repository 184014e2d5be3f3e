//! Creates tasks from small projects with `new --from`.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::process::Command;

use crate::support::{CommandOutput, TestEnvironment};

/// Paths with their contents.
pub type FileContents<'a> = &'a [(&'a str, &'a str)];

/// `None` if `program` is not on `PATH`, unless `TWINTRACK_REQUIRE_RUNNERS` is set, as in
/// `.ci/run`.
pub fn create_environment_with(program: &str) -> Option<TestEnvironment> {
    let path = std::env::var("PATH").unwrap();
    let Some(directory) =
        std::env::split_paths(&path).find(|directory| directory.join(program).exists())
    else {
        assert!(
            std::env::var_os("TWINTRACK_REQUIRE_RUNNERS").is_none(),
            "`{program}` is not on PATH"
        );
        eprintln!("skipped: `{program}` is not on PATH");
        return None;
    };
    let mut environment = TestEnvironment::new();
    // So that `python3` is the interpreter that has pytest.
    let path = format!("{}:{path}", directory.display());
    environment.env.push(("PATH".to_owned(), path));
    Some(environment)
}

pub fn write_files(environment: &TestEnvironment, directory: &str, files: FileContents) {
    for (path, content) in files {
        environment.write_file(&format!("{directory}/{path}"), content);
    }
}

/// Writes `files` to the directory `project`, and commits them.
pub fn commit_files(environment: &TestEnvironment, files: FileContents) {
    write_files(environment, "project", files);
    let line = "git init -q && git add -A && git -c user.name=A -c user.email=a@example.com commit -qm Fix";
    let status = Command::new("sh")
        .args(["-c", line])
        .env_clear()
        .envs(environment.env.clone())
        .current_dir(environment.resolve_path("project"))
        .status();
    assert!(status.unwrap().success());
}

/// Creates the scenario `task` from the directory `project`, with no set-up.
pub fn create_task(
    environment: &TestEnvironment,
    test_command: &str,
    options: &str,
) -> CommandOutput {
    let mut command = environment.build_command(&format!("new task --from project {options}"));
    command.args(["--setup", "", "--test", test_command]);
    environment
        .wait_for_output(command.spawn().unwrap())
        .assert_exit_code(0)
}
