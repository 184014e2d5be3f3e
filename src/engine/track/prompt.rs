//! Builds what the model is told, as pure functions. Each part of a harness adds its own named
//! piece, which is counted and recorded. The wording is in `assets/prompts/`.

use serde_json::{Value, json};

use super::feedback;
use super::policy::Policy;
use crate::events::PromptSection::{self, System, Tools, User};
use crate::events::{CheckResult, CheckStatus, Checkpoint, PromptPart, Track};
use crate::files::{self, File, Files};
use crate::model::ToolSpec;
use crate::scenario::{Check, ExpandedRule, RULE_FILES, Scenario, Skill, is_rule_file};
use crate::{checks, prompt, text};

/// The model's notes to itself. They belong to the harness, so they are not scored.
pub const PROGRESS_FILE: &str = "PROGRESS.md";
/// A model with tools is shown the files only if reading them one by one would cost more.
const MAX_SHOWN_BYTES_WITH_TOOLS: usize = 24_000;
const MAX_LISTED_PATHS: usize = 200;

/// How a worker changes files, which decides how it is addressed.
#[derive(Clone, Copy)]
pub enum Interface<'a> {
    Tools(&'a [ToolSpec]),
    CodeBlocks,
    Agent { skills_directory: &'a str },
}

pub struct PromptInputs<'a> {
    pub policy: &'a Policy,
    pub scenario: &'a Scenario,
    pub visible_checks: &'a [&'a Check],
    /// The files that the track started with.
    pub initial_files: &'a Files,
    /// The results of the checks on the starter; empty unless the policy shows them.
    pub baseline: &'a [CheckResult],
    pub interface: Interface<'a>,
    pub hints: Vec<String>,
}

pub fn render_part(name: &str, section: PromptSection, values: Value) -> PromptPart {
    PromptPart::new(name, section, prompt::render_template(name, &values))
}

impl PromptInputs<'_> {
    /// Builds the prompt that starts a conversation, with the workspace holding `files`.
    pub fn build_opening(&self, track: &Track, files: &Files) -> Vec<PromptPart> {
        let policy = &self.policy.prompt;
        let mut parts = self.build_system_prompt(files);
        match self.interface {
            // A prompt with a progress file never changes, so it leaves out files that do. An agent
            // finds its own.
            Interface::Tools(_) if policy.has_progress_file => {}
            Interface::Agent { .. } => {}
            Interface::Tools(_) => parts.extend(build_files_part(self.scenario, files, true)),
            Interface::CodeBlocks => parts.extend(build_files_part(self.scenario, files, false)),
        }
        if policy.shows_rubric {
            let to_value = |check: &&Check| {
                let question = check.get_judge().map(|judge| &judge.question);
                json!({ "id": check.id, "title": check.title, "question": question })
            };
            parts.push(render_part(
                "rubric",
                User,
                json!({ "checks": Value::from_iter(self.visible_checks.iter().map(to_value)) }),
            ));
        }
        parts.extend(self.build_baseline_part());
        // After the material that it refers to: a small model that reads the files last just
        // repeats them.
        parts.push(render_part(
            "spec",
            User,
            json!({ "spec": self.scenario.spec }),
        ));
        parts.extend(self.build_feedback(track, 1));
        if policy.has_progress_file {
            parts.push(render_part(
                "progress",
                User,
                json!({ "file": PROGRESS_FILE }),
            ));
        }
        parts.extend(self.build_closing());
        parts
    }

    /// Builds the message that continues a conversation in the next iteration.
    pub fn build_follow_up(&self, track: &Track) -> Vec<PromptPart> {
        // After one iteration the memory would only repeat the findings.
        let mut parts = self.build_feedback(track, 2);
        // The request comes last: a small model that reads a report last writes another report.
        if !self.policy.prompt.is_manual {
            let is_past_target = track.checkpoints.last().is_some_and(Checkpoint::is_passing);
            let name = if is_past_target {
                "past-target"
            } else {
                "goal"
            };
            parts.push(render_part(
                name,
                User,
                json!({ "spec": self.scenario.spec }),
            ));
        }
        parts.extend(self.build_closing());
        parts
    }

    /// Returns the skills that the worker is told of: none if it could not load them.
    pub fn list_skills(&self) -> &[Skill] {
        let can_load = match self.interface {
            Interface::Tools(specs) => specs.iter().any(|spec| spec.name == "load_skill"),
            Interface::CodeBlocks => false,
            Interface::Agent { .. } => true,
        };
        match &self.policy.tools {
            Some(tools) if can_load => &tools.skills,
            _ => &[],
        }
    }

    /// The system prompt says how to work, apart from what to build.
    fn build_system_prompt(&self, files: &Files) -> Vec<PromptPart> {
        let (mut parts, mut skills_directory) = (Vec::new(), None);
        match self.interface {
            Interface::Tools(specs) => {
                let definitions = specs.iter().map(|spec| {
                    format!("{}: {}\n{}", spec.name, spec.description, spec.parameters)
                });
                parts.push(PromptPart::new(
                    "tool definitions",
                    Tools,
                    definitions.collect::<Vec<_>>().join("\n"),
                ));
                parts.push(render_part("tools", System, json!({})));
            }
            Interface::CodeBlocks if self.policy.tools.is_some() => {
                parts.push(PromptPart::new(
                    "role",
                    System,
                    prompt::render_template("no-tools", &json!({})),
                ));
            }
            Interface::CodeBlocks => {}
            Interface::Agent {
                skills_directory: directory,
            } => skills_directory = Some(directory),
        }
        if let Some(stated_rules) = &self.policy.prompt.rules {
            let mut rules: Vec<_> = stated_rules
                .iter()
                .map(|rule| json!({ "origin": rule.origin, "text": rule.text }))
                .collect();
            for path in list_rule_files(self.initial_files) {
                let scope = path
                    .rsplit_once('/')
                    .map_or("the whole project", |(directory, _)| directory);
                if let Some(content) = files::resolve_file(files, path).and_then(File::as_text) {
                    let expanded = ExpandedRule::from_files(path, content, files);
                    let text = files::normalize_line_endings(&expanded.text);
                    rules.push(json!({ "origin": format!("{path}, for {scope}"), "text": text }));
                }
            }
            if !rules.is_empty() {
                parts.push(render_part("rules", System, json!({ "rules": rules })));
            }
        }
        if !self.list_skills().is_empty() {
            let skills = self
                .list_skills()
                .iter()
                .map(|skill| json!({ "name": skill.name, "description": skill.description }));
            parts.push(render_part(
                "skills",
                System,
                json!({ "skills": Value::from_iter(skills), "directory": skills_directory }),
            ));
        }
        parts
    }

    fn build_baseline_part(&self) -> Option<PromptPart> {
        let (mut failing, mut passing, mut without_code) = (Vec::new(), Vec::new(), Vec::new());
        for result in self.baseline {
            let check = self
                .visible_checks
                .iter()
                .find(|check| check.id == result.id)?;
            match result.status {
                CheckStatus::Failed if checks::has_no_sources(check, self.initial_files) => {
                    without_code.push(&result.id)
                }
                CheckStatus::Failed => failing.push(&result.id),
                CheckStatus::Passed => passing.push(&result.id),
                CheckStatus::NotChecked => {}
            }
        }
        if failing.is_empty() && passing.is_empty() {
            return None;
        }
        Some(render_part(
            "baseline",
            User,
            json!({ "failing": failing, "passing": passing, "without_code": without_code }),
        ))
    }

    /// The memory is included once the track has `min_checkpoint_count` checkpoints.
    fn build_feedback(&self, track: &Track, min_checkpoint_count: usize) -> Vec<PromptPart> {
        let (policy, mut parts) = (self.policy.feedback, Vec::new());
        if policy.has_memory && track.checkpoints.len() >= min_checkpoint_count {
            parts.push(PromptPart::new(
                "memory",
                User,
                feedback::render_memory(policy, track),
            ));
        }
        if policy.has_findings
            && let Some(findings) = feedback::render_findings(policy, track, self.baseline)
        {
            parts.push(PromptPart::new("findings", User, findings));
        }
        parts
    }

    fn build_closing(&self) -> Vec<PromptPart> {
        let mut parts = build_hint_parts(self.policy, &self.hints);
        if let Interface::CodeBlocks = self.interface {
            parts.push(render_part("naming", User, json!({})));
        }
        parts
    }
}

pub fn build_hint_parts(policy: &Policy, hints: &[String]) -> Vec<PromptPart> {
    let build_part = |hint: &String| {
        if policy.prompt.is_manual {
            PromptPart::new("hint", User, hint.clone())
        } else {
            render_part("hint", User, json!({ "hint": hint }))
        }
    };
    hints.iter().map(build_part).collect()
}

/// Returns one rule file for each directory, outermost first, so that the nearest takes precedence.
fn list_rule_files(files: &Files) -> Vec<&str> {
    let is_preferred = |path: &&str| {
        let directory = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        let mut candidates = RULE_FILES.iter().map(|name| format!("{directory}{name}"));
        candidates
            .find(|candidate| files.contains_key(candidate))
            .as_deref()
            == Some(*path)
    };
    let mut paths: Vec<_> = files
        .keys()
        .map(String::as_str)
        .filter(|path| is_rule_file(path))
        .filter(is_preferred)
        .collect();
    paths.sort_by_key(|path| path.matches('/').count());
    paths
}

pub fn build_files_part(scenario: &Scenario, files: &Files, has_tools: bool) -> Option<PromptPart> {
    let candidates = files.iter().filter(|(path, _)| !is_rule_file(path));
    let (mut shown, mut listed): (Vec<_>, Vec<_>) = candidates.partition(|(path, file)| {
        (scenario.manifest.show.selects_path(path) || scenario.starter.get(*path) != Some(file))
            && file.as_text().is_some()
    });
    if has_tools
        && shown
            .iter()
            .map(|(_, file)| file.bytes.len())
            .sum::<usize>()
            > MAX_SHOWN_BYTES_WITH_TOOLS
    {
        listed.splice(..0, shown.drain(..));
    }
    if shown.is_empty() && listed.is_empty() {
        return None;
    }
    let to_code_block = |(path, file): &(&String, &File)| {
        let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
        let language = if extension == "py" {
            "python"
        } else {
            extension
        };
        json!({ "path": path, "block": text::format_code_block(file.as_text().unwrap_or_default(), language) })
    };
    let values = json!({
        "starting": *files == scenario.starter,
        "shown": Value::from_iter(shown.iter().map(to_code_block)),
        "listed": Vec::from_iter(listed.iter().take(MAX_LISTED_PATHS).map(|(path, _)| path)),
        "more": listed.len().saturating_sub(MAX_LISTED_PATHS),
    });
    Some(render_part("files", User, values))
}
