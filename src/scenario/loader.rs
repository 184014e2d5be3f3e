//! Loads a scenario from its directory, and computes its version.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, bail, ensure};

use super::check::Check;
use super::manifest::Manifest;
use super::plugin::{self, McpServer, McpTransport};
use super::rules::{ExpandedRule, RULE_FILES, Rule};
use super::skill::Skill;
use super::source::SourceDirectory;
use super::{rubric, variables};
use crate::events::ScenarioInfo;
use crate::files::{self, Directory, File, Files};
use crate::{assets, text, toml_file};

const VERSIONED_NAMES: [&str; 10] = [
    "scenario.toml",
    "spec.md",
    "starter",
    "checks",
    "holdout",
    "solution",
    "faults",
    "skills",
    "mcp",
    "mcp.json",
];

/// A rule cannot import from these, since the model must not see them.
const HIDDEN_DIRECTORIES: [&str; 3] = ["holdout/", "solution/", "faults/"];

#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    /// `None` for a bundled one.
    pub directory: Option<PathBuf>,
    pub manifest: Manifest,
    pub spec: String,
    pub rubric: Vec<Check>,
    pub starter: Files,
    pub rules: Option<Rule>,
    pub skills: Vec<Skill>,
    pub servers: Vec<McpServer>,
    /// The whole directory.
    pub files: Files,
    /// The files that the rubric and the rules refer to.
    referenced_paths: Vec<String>,
}

impl Scenario {
    pub fn list_bundled_names() -> Vec<&'static str> {
        assets::list_names("scenarios")
    }

    pub fn load_scenario(name_or_path: &str) -> Result<Self> {
        let mut path = PathBuf::from(name_or_path);
        if path.ends_with("scenario.toml") {
            path.set_file_name(".");
        }
        if path.join("scenario.toml").exists() {
            return Self::load_directory(&path);
        }
        if Self::list_bundled_names().contains(&name_or_path) {
            return Self::load_bundled(name_or_path);
        }
        ensure!(
            !path.is_dir(),
            "{name_or_path} has no scenario.toml. `twintrack new` makes a scenario."
        );
        let suggestion = suggest_scenario(name_or_path);
        bail!(
            "`{name_or_path}` is neither a directory nor a bundled scenario.{suggestion} `twintrack list` shows them."
        )
    }

    fn load_directory(path: &Path) -> Result<Self> {
        let directory = path.canonicalize()?;
        // Before the whole directory is read into memory.
        for file in ["scenario.toml", "rubric.toml", "spec.md"].map(|name| path.join(name)) {
            let size = file.symlink_metadata().map_or(0, |metadata| metadata.len());
            toml_file::validate_size(&file.to_string_lossy(), size)?;
        }
        let files = Directory::open_existing(&directory)
            .and_then(|mut directory| directory.read_all())
            .wrap_err_with(|| format!("cannot read the scenario in {}", path.display()))?;
        // The target of such a symlink is not read, and a check without its files would fail every
        // track.
        for name in VERSIONED_NAMES.iter().chain(&RULE_FILES) {
            ensure!(
                !directory.join(name).is_symlink() || files::resolve_file(&files, name).is_some(),
                "{} is a link; put a copy there instead",
                path.join(name).display()
            );
        }
        let name = directory.file_name().unwrap_or_default().to_string_lossy();
        let scenario = Self::from_files(&name, &path.to_string_lossy(), files)?;
        Ok(Self {
            directory: Some(directory),
            ..scenario
        })
    }

    pub fn load_bundled(name: &str) -> Result<Self> {
        Self::from_files(
            name,
            name,
            assets::read_directory(&format!("scenarios/{name}")),
        )
    }

    /// `origin` is how errors name the directory.
    pub fn from_files(name: &str, origin: &str, files: Files) -> Result<Self> {
        let files = files.into_iter().filter(|(path, _)| !is_apple_double(path));
        // Cargo excludes any directory with a Cargo.toml from a package, so ours carry this suffix.
        let files: Files = files
            .map(|(path, file)| (path.replace("Cargo.toml.in", "Cargo.toml"), file))
            .collect();
        let source = SourceDirectory {
            origin: origin.trim_end_matches('/'),
            files: &files,
        };
        let manifest: Manifest = source.read_toml("scenario.toml")?;
        let spec = source.read_text("spec.md")?;
        ensure!(
            !spec.trim().is_empty(),
            "{} is empty; describe the task there",
            source.format_path("spec.md")
        );
        let (rubric, mut referenced_paths) = rubric::load_rubric(&source)?;
        if let Some(check) = rubric
            .iter()
            .find(|check| check.needs_server() && manifest.app.is_none())
        {
            bail!(
                "check {} needs the application; add [app] with `run` to {}",
                check.id,
                source.format_path("scenario.toml")
            );
        }
        for check in &rubric {
            variables::validate_variables(check, &manifest.setup.env)
                .wrap_err_with(|| source.format_path("rubric.toml"))?;
        }
        let rules = RULE_FILES
            .iter()
            .find(|name| source.find_similar_path(name).is_some())
            .map(|name| load_rules(&source, name, &referenced_paths))
            .transpose()?;
        referenced_paths.extend(rules.iter().flat_map(|rules| rules.paths.clone()));
        let servers = plugin::load_servers(&source, files::extract_directory(&files, "mcp"))?;
        if let Some(server) = servers
            .iter()
            .find(|server| matches!(server.transport, McpTransport::Http { .. }))
        {
            let origin = source.format_path("mcp.json");
            bail!(
                "{origin}: `{}` is a network address; a scenario's servers must be commands, which run sandboxed",
                server.name
            );
        }
        Ok(Self {
            name: name.to_owned(),
            directory: None,
            rules: rules.map(|rules| Rule {
                origin: "this task".into(),
                text: rules.text,
            }),
            skills: Skill::load_all(&source)?,
            starter: files::extract_directory(&files, "starter"),
            manifest,
            spec,
            rubric,
            servers,
            files,
            referenced_paths,
        })
    }

    /// The files of one of its directorys, such as `checks` or `holdout`.
    pub fn extract_directory(&self, directory: &str) -> Files {
        files::extract_directory(&self.files, directory)
    }

    /// The reference solution, applied over the starter.
    pub fn build_solution(&self) -> Option<Files> {
        let solution = self.extract_directory("solution");
        if solution.is_empty() {
            return None;
        }
        Some(self.starter.clone().into_iter().chain(solution).collect())
    }

    /// Compares content, since a directory or a saved run can take any name.
    pub fn is_bundled(&self) -> bool {
        Self::load_bundled(&self.name).is_ok_and(|bundled| {
            files::compute_fingerprint(&bundled.files) == files::compute_fingerprint(&self.files)
        })
    }

    pub fn has_judge(&self) -> bool {
        self.rubric.iter().any(|check| check.get_judge().is_some())
    }

    /// Notes, harnesses and runs that are kept in its directory do not make it another scenario.
    fn get_versioned_files(&self) -> Files {
        let versioned = self.files.iter().filter(|(path, _)| {
            let top_level_name = path.split('/').next().unwrap_or(path);
            VERSIONED_NAMES.contains(&top_level_name)
                || RULE_FILES.contains(&top_level_name)
                || self.referenced_paths.contains(path)
        });
        versioned
            .map(|(path, file)| (path.clone(), normalize_text(file)))
            .collect()
    }

    /// The paths that differ from those of `saved`. Empty if `saved` has no `file_versions`.
    pub fn find_changed_files(&self, saved: &ScenarioInfo) -> Vec<String> {
        let (current, saved) = (self.to_info().file_versions, &saved.file_versions);
        let paths: BTreeSet<_> = current.keys().chain(saved.keys()).collect();
        paths
            .into_iter()
            .filter(|path| !saved.is_empty() && current.get(*path) != saved.get(*path))
            .cloned()
            .collect()
    }

    pub fn to_info(&self) -> ScenarioInfo {
        let versioned_files = self.get_versioned_files();
        let get_version =
            |file: &File| files::compute_fingerprint(&Files::from([(String::new(), file.clone())]));
        ScenarioInfo {
            name: self.name.clone(),
            title: self.manifest.title.clone(),
            version: files::compute_fingerprint(&versioned_files),
            spec: self.spec.clone(),
            checks: self.rubric.iter().map(Check::to_info).collect(),
            has_app: self.manifest.app.is_some(),
            is_access_lesson: self.manifest.access_lesson,
            file_versions: versioned_files
                .iter()
                .map(|(path, file)| (path.clone(), get_version(file)))
                .collect(),
        }
    }
}

fn suggest_scenario(unknown_name: &str) -> String {
    let local_names: Vec<_> = std::fs::read_dir(".")
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.path().join("scenario.toml").exists())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    let names = local_names
        .iter()
        .map(String::as_str)
        .chain(Scenario::list_bundled_names());
    let suggestion = text::format_suggestion(unknown_name, names);
    let resembles_model =
        unknown_name.split('/').count() == 2 && !unknown_name.starts_with(['.', '/']);
    if suggestion.is_empty() && resembles_model {
        return " If it is a model, put --model before it.".to_owned();
    }
    suggestion
}

/// Whether `path` is the metadata file that macOS writes beside a file in an archive or on a
/// foreign file system.
pub fn is_apple_double(path: &str) -> bool {
    path.rsplit('/')
        .next()
        .is_some_and(|name| name.starts_with("._"))
}

/// Without the byte order mark and the CRLF line ends that a Windows checkout or editor adds.
fn normalize_text(file: &File) -> File {
    match file.as_text() {
        Some(text) if text.starts_with('\u{feff}') || text.contains("\r\n") => {
            File::new(text.trim_prefix('\u{feff}').replace("\r\n", "\n"))
        }
        _ => file.clone(),
    }
}

fn load_rules(
    source: &SourceDirectory,
    name: &str,
    rubric_paths: &[String],
) -> Result<ExpandedRule> {
    let mut importable = source.files.clone();
    importable.retain(|path, _| {
        let is_hidden = HIDDEN_DIRECTORIES.iter().any(|name| path.starts_with(name));
        !is_hidden && !rubric_paths.contains(path)
    });
    let text = source.read_text(name)?;
    Ok(ExpandedRule::from_files(name, &text, &importable))
}
