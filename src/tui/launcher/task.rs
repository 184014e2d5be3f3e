//! A task that the user types. It becomes an ordinary scenario, which can be edited and raced
//! again.

use std::process::Command;

use crate::files::{File, Files};
use crate::scenario::Scenario;
use crate::text;
use crate::tui::Form;

/// The check is in the spec too, so that the raw track is told all that it is scored on.
const COMPLETION_CLAUSE: &str = "\n\nIt is done when this command exits with 0:\n\n";
const SHELL_BUILTINS: [&str; 12] = [
    "cd", "set", "export", "if", "for", "while", "until", "case", "exec", "eval", "command", "exit",
];
const EXIT_ON_ERROR: &str = "set -e\n";
/// `set -e` ignores a failure in an `&&` list or after `!`, so this follows such a line.
const STATUS_GUARD: &str = "\n[ $? -eq 0 ] || exit 1";

#[derive(Default)]
pub struct CustomTask {
    pub spec: String,
    pub check: String,
}

impl CustomTask {
    /// `None` for a scenario that was not typed, or has been added to since.
    pub(super) fn from_scenario(scenario: &Scenario) -> Option<Self> {
        let [check] = &scenario.rubric[..] else {
            return None;
        };
        if !scenario.starter.is_empty() {
            return None;
        }
        let line = check.get_shell_line();
        let command = line
            .strip_prefix(EXIT_ON_ERROR)
            .unwrap_or(line)
            .replace(STATUS_GUARD, "");
        Some(Self {
            spec: scenario.spec.rsplit_once(COMPLETION_CLAUSE)?.0.to_owned(),
            check: command,
        })
    }

    pub(super) fn to_form(&self) -> Form {
        let fields = [
            ("The task", &*self.spec),
            ("A shell command that exits 0 when it is done", &self.check),
        ];
        Form::new("Your own task", &fields)
    }

    /// The program that its check starts with, so that a typo in it is caught before anything is
    /// spent.
    pub fn find_program(&self) -> Option<&str> {
        let is_name = |word: &&str| {
            word.chars()
                .all(|character| character.is_alphanumeric() || "-_".contains(character))
        };
        self.check
            .split_whitespace()
            .next()
            .filter(|word| is_name(word) && !SHELL_BUILTINS.contains(word))
    }

    /// The check as a script that fails if any of its lines fails. A shell reports only the status
    /// of the last.
    fn build_script(&self) -> String {
        if !self.check.contains('\n') {
            return self.check.clone();
        }
        let mut script = EXIT_ON_ERROR.to_owned();
        for line in self
            .check
            .strip_prefix(EXIT_ON_ERROR)
            .unwrap_or(&self.check)
            .lines()
        {
            script += line;
            if needs_status_guard(line, &script) {
                script += STATUS_GUARD;
            }
            script.push('\n');
        }
        script.trim_end().to_owned()
    }

    pub fn to_files(&self) -> Files {
        let script = self.build_script();
        let quote_toml = |text: &str| toml::Value::from(text).to_string();
        let title = quote_toml(&text::to_single_line(&self.spec, 40));
        let needs = self.find_program().map_or_default(quote_toml);
        let check = "[[check]]\nid = \"1\"\ntitle = \"Your check passes\"\nkind = \"command\"";
        let texts = [
            (
                "scenario.toml",
                format!("title = {title}\nneeds = [{needs}]\n"),
            ),
            (
                "spec.md",
                format!(
                    "{}{COMPLETION_CLAUSE}{}\n",
                    self.spec,
                    text::format_code_block(&script, "sh")
                ),
            ),
            (
                "rubric.toml",
                format!("{check}\nrun = {}\n", quote_toml(&script)),
            ),
        ];
        texts
            .into_iter()
            .map(|(path, text)| (path.to_owned(), File::new(text)))
            .collect()
    }
}

/// `script` ends with `line`. The shell's parser says whether a command ends there, outside any
/// quote or block.
fn needs_status_guard(line: &str, script: &str) -> bool {
    let is_valid = |script: &str| {
        let mut parser = Command::new("/bin/sh");
        parser
            .args(["-n", "-c", script])
            .env_clear()
            .output()
            .is_ok_and(|output| output.status.success())
    };
    let escapes_exit_on_error = line.contains("&&") || line.trim_start().starts_with("! ");
    // Only an open here-document accepts a stray parenthesis.
    escapes_exit_on_error
        && !line.ends_with('\\')
        && is_valid(script)
        && !is_valid(&format!("{script}\n)"))
}
