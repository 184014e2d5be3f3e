//! A harness is data: which parts of the one loop are on, and what they are name_or_path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::check::Check;
use super::limits::LimitOverrides;
use super::loader::Scenario;
use super::patterns::CallPattern;
use super::plugin::{McpServer, Plugin, ServerEntry};
use super::rules::{ExpandedRule, Rule};
use super::skill::Skill;
use super::source::SourceDirectory;
use super::variables;
use crate::events::{HarnessInfo, Limits, ModelSettings, Part, Scope};
use crate::files::{self, Directory, File, Files};
use crate::{assets, text, toml_file};

const MAX_EXTENDS: usize = 16;
const PRESETS: [&str; 6] = ["raw", "agent", "harness", "ralph", "best-of-n", "manual"];

/// A harness's TOML file. Paths are relative to it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct HarnessFile {
    /// One line for lists.
    description: String,
    /// A bundled harness or another file to start from. Without it, every part starts off.
    extends: Option<String>,
    parts: BTreeMap<Part, bool>,
    rule: Vec<RuleEntry>,
    /// Bundled skills by name, or directories.
    skills: Vec<String>,
    /// Directories with a plugin.json.
    plugins: Vec<String>,
    mcp: BTreeMap<String, ServerEntry>,
    tools: ToolPolicy,
    /// Checks for this harness's own gate. They never count in the final score.
    check: Vec<Check>,
    model: ModelSettings,
    limits: LimitOverrides,
}

/// A standing rule: either `text` or `file`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    text: Option<String>,
    file: Option<String>,
    /// The scenario whose held-out failure led to this rule.
    tuned_on: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ToolPolicy {
    /// The only tools that are offered. Default: all.
    pub allow: Vec<String>,
    /// Calls that wait for the user's approval.
    pub approve: Vec<CallPattern>,
    /// Calls that end the track as a violation.
    pub forbid: Vec<CallPattern>,
}

#[derive(Clone, Debug, Default)]
pub struct Harness {
    /// A bundled name or a file's stem.
    pub name: String,
    pub description: String,
    pub parts: BTreeSet<Part>,
    pub rules: Vec<Rule>,
    pub skills: Vec<Skill>,
    pub servers: Vec<McpServer>,
    pub tools: ToolPolicy,
    pub checks: Vec<Check>,
    pub settings: ModelSettings,
    /// From the harness that it extends first, its own last.
    pub limits: Vec<LimitOverrides>,
    pub tuned_on: BTreeSet<String>,
    /// Everything that it was read from, for its fingerprint.
    sources: Files,
}

impl Harness {
    /// The presets, from the fewest parts to the most, then any others.
    pub fn list_bundled_names() -> Vec<&'static str> {
        let mut names = assets::list_names("assets/harnesses");
        names.sort_by_key(|name| {
            PRESETS
                .iter()
                .position(|preset| preset == name)
                .unwrap_or(PRESETS.len())
        });
        names
    }

    pub fn load_harness(name_or_path: &str) -> Result<Self> {
        Self::load_from(Path::new(""), name_or_path, 0)
    }

    /// A harness that exists only as text, such as a lesson's.
    pub fn from_toml(name: &str, toml: &str) -> Result<Self> {
        Self::build_harness(
            name,
            name,
            toml_file::decode_text(name, toml.as_bytes())?,
            Path::new(""),
            0,
        )
    }

    fn load_from(base_directory: &Path, name_or_path: &str, depth: usize) -> Result<Self> {
        ensure!(
            depth < MAX_EXTENDS,
            "{name_or_path}: `extends` forms a cycle, or is more than {MAX_EXTENDS} levels deep"
        );
        if Self::list_bundled_names().contains(&name_or_path) {
            return Self::from_toml(
                name_or_path,
                assets::get_text(&format!("harnesses/{name_or_path}.toml")),
            );
        }
        let path = base_directory.join(name_or_path);
        if !path.is_file() {
            ensure!(
                !name_or_path.contains(','),
                "`{name_or_path}` is not one harness; give each its own --track"
            );
            let names = Self::list_bundled_names();
            bail!(
                "`{name_or_path}` is neither a file nor a bundled harness.{} Bundled: {}.",
                text::format_suggestion(name_or_path, names.clone()),
                names.join(", ")
            );
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::build_harness(
            &name,
            &path.to_string_lossy(),
            toml_file::read_text(&path)?,
            path.parent().unwrap_or(base_directory),
            depth,
        )
    }

    fn build_harness(
        name: &str,
        origin: &str,
        toml: String,
        base_directory: &Path,
        depth: usize,
    ) -> Result<Self> {
        let file: HarnessFile = toml_file::parse_toml(origin, toml.as_bytes())?;
        let mut harness = match &file.extends {
            Some(parent) => Self::load_from(base_directory, parent, depth + 1)
                .wrap_err_with(|| format!("{origin}: `extends`"))?,
            None => Self::default(),
        };
        (harness.name, harness.description) = (name.to_owned(), file.description);
        harness.record_source(&toml);
        let inherited_counts = harness.count_extensions();
        for rule in file.rule {
            let text = match (rule.text, rule.file) {
                (Some(text), None) => text,
                (None, Some(path)) => {
                    let path = base_directory.join(path);
                    let text = toml_file::read_text(&path)
                        .wrap_err_with(|| format!("{origin}: [[rule]]"))?;
                    ExpandedRule::from_disk(&path, &text).text
                }
                _ => bail!("{origin}: give each [[rule]] either `text` or `file`"),
            };
            harness.add_rule(&text);
            harness.tuned_on.extend(rule.tuned_on);
        }
        for skill in &file.skills {
            let bundled_names = assets::list_names("assets/skills");
            let files = if bundled_names.contains(&skill.as_str()) {
                assets::read_directory(&format!("assets/skills/{skill}"))
            } else {
                let suggestion = text::format_suggestion(skill, bundled_names);
                ensure!(
                    base_directory.join(skill).is_dir(),
                    "{origin}: `{skill}` is neither a directory nor a bundled skill.{suggestion}"
                );
                read_directory(origin, base_directory.join(skill))?
            };
            harness.record_source(&files::compute_fingerprint(&files));
            harness.skills.push(Skill::load_skill(&SourceDirectory {
                origin: skill,
                files: &files,
            })?);
        }
        for directory in &file.plugins {
            let files = read_directory(origin, base_directory.join(directory))?;
            harness.record_source(&files::compute_fingerprint(&files));
            let plugin = Plugin::load_plugin(&SourceDirectory {
                origin: directory,
                files: &files,
            })?;
            harness.rules.extend(plugin.rules);
            harness.skills.extend(plugin.skills);
            harness.servers.extend(plugin.servers);
        }
        for (name, entry) in file.mcp {
            harness
                .servers
                .push(entry.into_server(origin, name, Files::new())?);
        }
        // Listing a rule, a skill or a server enables its part, unless [parts] overrides that.
        let mut switches = BTreeMap::new();
        for ((part, count), (_, inherited_count)) in
            harness.count_extensions().into_iter().zip(inherited_counts)
        {
            if count > inherited_count {
                switches.insert(part, true);
            }
        }
        switches.extend(file.parts);
        harness.apply_switches(origin, &switches)?;
        if !file.tools.allow.is_empty() {
            harness.tools.allow = file.tools.allow;
        }
        harness.tools.approve.extend(file.tools.approve);
        harness.tools.forbid.extend(file.tools.forbid);
        for check in file.check {
            ensure!(
                !check.holdout,
                "{origin}: check {} is in a harness, so it cannot be held out",
                check.id
            );
            variables::validate_variables(&check, &BTreeMap::new())
                .wrap_err_with(|| origin.to_owned())?;
            harness.tuned_on.extend(check.tuned_on.clone());
            harness.checks.retain(|inherited| inherited.id != check.id);
            harness.checks.push(Check {
                scope: Scope::House,
                ..check
            });
        }
        harness.settings = file.model.with_fallback(&harness.settings);
        harness.limits.push(file.limits);
        Ok(harness)
    }

    fn count_extensions(&self) -> [(Part, usize); 3] {
        [
            (Part::Rules, self.rules.len()),
            (Part::Skills, self.skills.len()),
            (Part::Mcp, self.servers.len()),
        ]
    }

    fn apply_switches(&mut self, origin: &str, switches: &BTreeMap<Part, bool>) -> Result<()> {
        for (part, is_on) in switches {
            self.set_part(*part, *is_on);
        }
        // Only these are validated: an inherited part becomes inactive when its prerequisite is
        // switched off.
        for (part, _) in switches.iter().filter(|(_, is_on)| **is_on) {
            let mut prerequisites =
                std::iter::successors(part.get_prerequisite(), |part| part.get_prerequisite());
            if let Some(missing) =
                prerequisites.find(|prerequisite| !self.parts.contains(prerequisite))
            {
                bail!(
                    "{origin}: the part `{part}` needs `{missing}`; \
                     under [parts], set `{missing} = true` or `{part} = false`"
                );
            }
        }
        Ok(())
    }

    /// Applies in order: the defaults, the scenario's limits, this harness's, and `user_limits`.
    pub fn resolve_limits(&self, scenario: &Scenario, user_limits: LimitOverrides) -> Limits {
        let file_limits = std::iter::once(&scenario.manifest.limits).chain(&self.limits);
        let limits = file_limits.fold(Limits::default(), |limits, file| {
            file.apply_without_raising(limits)
        });
        user_limits.apply_over(limits)
    }

    /// Whether `part` is on, and its prerequisites too.
    pub fn has_part(&self, part: Part) -> bool {
        part.is_active_in(&self.parts)
    }

    pub fn set_part(&mut self, part: Part, is_on: bool) {
        if is_on {
            self.parts.insert(part);
        } else {
            self.parts.remove(&part);
        }
    }

    pub fn add_rule(&mut self, text: &str) {
        self.record_source(text);
        self.rules.push(Rule {
            origin: "the harness".to_owned(),
            text: text.to_owned(),
        });
    }

    fn record_source(&mut self, content: &str) {
        self.sources
            .insert(self.sources.len().to_string(), File::new(content));
    }

    pub fn to_info(&self) -> HarnessInfo {
        let mut sources = self.sources.clone();
        sources.insert("parts".to_owned(), File::new(format!("{:?}", self.parts)));
        HarnessInfo {
            name: self.name.clone(),
            version: files::compute_fingerprint(&sources),
            parts: self.parts.clone(),
            checks: self.checks.iter().map(Check::to_info).collect(),
            tuned_on: self.tuned_on.iter().cloned().collect(),
            agent: None,
        }
    }
}

fn read_directory(origin: &str, path: PathBuf) -> Result<Files> {
    Directory::open_existing(&path)
        .and_then(|mut directory| directory.read_all())
        .wrap_err_with(|| format!("{origin}: cannot read the directory {}", path.display()))
}
