//! Writes the report files.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, ensure};

use super::summary::Summary;
use super::{html, json, markdown};
use crate::events::{Run, log};

/// Writes `report.json`, `report.md` and `report.html` into `output_directory`. Several runs merge
/// into one report.
pub fn write_reports(runs: &[Run], output_directory: &Path) -> Result<()> {
    let summary = Summary::from_runs(runs);
    ensure!(
        !summary.rows.is_empty(),
        "there is nothing to report: the run holds no trials"
    );
    ensure!(
        can_replace_reports(output_directory),
        "{} holds a report of another kind, which is never overwritten; pass another directory to --out",
        output_directory.display()
    );
    write_atomically(
        output_directory,
        "report.md",
        &markdown::render_report(&summary),
    )?;
    write_atomically(
        output_directory,
        "report.json",
        &format!("{:#}\n", json::encode_report(&summary)),
    )?;
    write_atomically(
        output_directory,
        "report.html",
        &html::render_report(&summary)?,
    )?;
    Ok(())
}

/// Reports may be replaced in a run's directory, and in the output directory of an earlier merge.
fn can_replace_reports(output_directory: &Path) -> bool {
    if output_directory.join(log::FILE_NAME).exists() {
        return true;
    }
    let markdown_path = output_directory.join("report.md");
    let is_own_report = markdown_path.is_file()
        && fs::read(&markdown_path)
            .is_ok_and(|content| content.starts_with(markdown::HEADING_PREFIX.as_bytes()));
    is_own_report
        || ["json", "md", "html"]
            .iter()
            .all(|extension| !markdown_path.with_extension(extension).exists())
}

/// Replaces the file by a rename, so that no reader sees partial content and a symlink at its path
/// is not followed.
pub(super) fn write_atomically(directory: &Path, name: &str, content: &str) -> Result<PathBuf> {
    let path = directory.join(name);
    let replace_file = || -> io::Result<()> {
        fs::create_dir_all(directory)?;
        let mut temporary_file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(directory)?;
        temporary_file.write_all(content.as_bytes())?;
        temporary_file.persist(&path)?;
        Ok(())
    };
    replace_file().wrap_err_with(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
