//! `rubric.toml`: a list of checks, and the shared rubrics that it includes.

use std::collections::BTreeSet;

use color_eyre::eyre::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::check::Check;
use super::source::SourceDirectory;
use crate::events::Scope;
use crate::{assets, files, text};

const MAX_CHECKS: usize = 500;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RubricFile {
    /// Shared rubrics by name, or other files in this scenario's directory.
    #[serde(default)]
    include: Vec<String>,
    #[serde(default)]
    check: Vec<Check>,
}

/// Returns the checks, and the paths of the scenario's files that define them.
pub(super) fn load_rubric(source: &SourceDirectory) -> Result<(Vec<Check>, Vec<String>)> {
    let mut checks = Vec::new();
    let mut visited_paths = BTreeSet::new();
    collect_checks(source, "rubric.toml", &mut visited_paths, &mut checks)?;
    let origin = source.format_path("rubric.toml");
    ensure!(
        checks.len() <= MAX_CHECKS,
        "{origin} has more than {MAX_CHECKS} checks"
    );
    ensure!(
        checks.iter().any(|check| check.scope == Scope::Spec),
        "{origin} has no `spec` check, so nothing could be accepted; add a [[check]]"
    );
    let mut ids = BTreeSet::new();
    if let Some(check) = checks.iter().find(|check| !ids.insert(&check.id)) {
        bail!(
            "{origin}: two checks have the id \"{}\"; give each its own",
            check.id
        );
    }
    let paths = source
        .files
        .keys()
        .filter(|path| visited_paths.contains(&source.format_path(path)));
    Ok((checks, paths.cloned().collect()))
}

fn collect_checks(
    source: &SourceDirectory,
    path: &str,
    visited_paths: &mut BTreeSet<String>,
    checks: &mut Vec<Check>,
) -> Result<()> {
    if !visited_paths.insert(source.format_path(path)) {
        return Ok(());
    }
    ensure!(
        visited_paths.len() <= MAX_CHECKS,
        "{}: more than {MAX_CHECKS} rubrics are included",
        source.format_path(path)
    );
    let rubric: RubricFile = source.read_toml(path)?;
    checks.extend(rubric.check);
    for name in &rubric.include {
        let shared_names = assets::list_names("rubrics");
        let stem = name.trim_prefix("rubrics/").trim_suffix(".toml");
        match files::parse_relative_path(name).filter(|path| source.files.contains_key(path)) {
            Some(path) => collect_checks(source, &path, visited_paths, checks)?,
            None if shared_names.contains(&stem) => {
                let rubrics = SourceDirectory {
                    origin: "rubrics",
                    files: &assets::read_directory("rubrics"),
                };
                collect_checks(&rubrics, &format!("{stem}.toml"), visited_paths, checks)?;
            }
            None => bail!(
                "{}: cannot include `{name}`.{} Name a file in the scenario's directory, or one of: {}",
                source.format_path(path),
                text::format_suggestion(stem, shared_names.clone()),
                shared_names.join(", ")
            ),
        }
    }
    Ok(())
}
