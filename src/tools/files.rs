//! The tools that read and write files. They run outside the sandbox, confined by `Directory`.

use std::path::Path;

use super::arguments::ToolArguments;
use super::outcome::{MAX_OUTPUT_BYTES, ToolOutcome, create_success};
use crate::events::ToolResult;
use crate::files::{Directory, File, parse_workspace_path};
use crate::text;
use crate::workspace::Workspace;

pub async fn run_file_tool(
    workspace: &Workspace,
    arguments: ToolArguments,
    tool: fn(&mut Directory, &ToolArguments) -> ToolOutcome,
) -> ToolOutcome {
    workspace
        .access_directory(move |directory| Ok(tool(directory, &arguments)))
        .await
        .map_err(|error| error.to_string())?
}

/// Returns the `path` argument relative to `directory`. It may be a host path, which the shell
/// prints when there is no mount namespace.
pub fn resolve_path(directory: &Directory, arguments: &ToolArguments) -> Result<String, String> {
    let path = arguments.get_text("path")?;
    let relative_path = path
        .strip_prefix(&*directory.get_path().to_string_lossy())
        .and_then(|rest| rest.strip_prefix('/'));
    parse_workspace_path(relative_path.unwrap_or(path)).ok_or_else(|| {
        format!("{path} is not inside the project directory. Give the path relative to it.")
    })
}

pub fn write_file(directory: &mut Directory, arguments: &ToolArguments) -> ToolOutcome {
    let path = resolve_path(directory, arguments)?;
    let content = arguments.get_text("content")?;
    directory
        .write_text(&path, content)
        .map_err(|error| format!("Cannot write {path}: {error}"))?;
    Ok(create_success(
        text::format_count(content.lines().count(), "line"),
        format!("Wrote {path}."),
    ))
}

pub fn read_file(directory: &mut Directory, arguments: &ToolArguments) -> ToolOutcome {
    const PAGE_BYTES: usize = 4 * MAX_OUTPUT_BYTES;
    let path = resolve_path(directory, arguments)?;
    let file = directory
        .read_file(&path)
        .map_err(|error| format!("Cannot read {path}: {error}"))?;
    let content = file
        .as_text()
        .ok_or_else(|| format!("{path} is not UTF-8 text."))?;
    let first_line = arguments.get_number("offset").unwrap_or(1).max(1) as usize;
    let mut page = String::new();
    let mut line_count = 0;
    for line in content.split_inclusive('\n').skip(first_line - 1) {
        if line_count > 0 && page.len() + line.len() > PAGE_BYTES {
            page += &format!(
                "[The file goes on; read from offset {}.]",
                first_line + line_count
            );
            break;
        }
        page += &text::keep_head_and_tail(line, PAGE_BYTES);
        line_count += 1;
    }
    Ok(create_success(
        text::format_count(line_count, "line"),
        if page.is_empty() {
            "(nothing)".to_owned()
        } else {
            page
        },
    ))
}

pub fn list_files(directory: &mut Directory, arguments: &ToolArguments) -> ToolOutcome {
    let lines: Vec<_> = select_files(directory, arguments)?
        .map(|(path, file)| format!("{path} ({} bytes)", file.bytes.len()))
        .collect();
    Ok(format_listing(&lines, "file"))
}

pub fn search_files(directory: &mut Directory, arguments: &ToolArguments) -> ToolOutcome {
    let pattern =
        regex::Regex::new(arguments.get_text("pattern")?).map_err(|error| error.to_string())?;
    let mut lines = Vec::new();
    for (path, file) in select_files(directory, arguments)? {
        let matching = file
            .as_text()
            .unwrap_or_default()
            .lines()
            .zip(1..)
            .filter(|(line, _)| pattern.is_match(line));
        lines.extend(
            matching.take(200).map(|(line, number)| {
                format!("{path}:{number}: {}", text::to_single_line(line, 200))
            }),
        );
    }
    Ok(format_listing(&lines, "line"))
}

fn select_files(
    directory: &mut Directory,
    arguments: &ToolArguments,
) -> Result<impl Iterator<Item = (String, File)> + use<>, String> {
    let is_root = matches!(
        arguments
            .get_text("path")
            .unwrap_or_default()
            .trim_end_matches('/'),
        "" | "." | "/workspace"
    );
    let prefix = if is_root {
        None
    } else {
        Some(resolve_path(directory, arguments)?)
    };
    let (files, _) = directory
        .read_within_limits()
        .map_err(|error| error.to_string())?;
    Ok(files.into_iter().filter(move |(path, _)| {
        prefix
            .as_ref()
            .is_none_or(|prefix| Path::new(path).starts_with(prefix))
    }))
}

fn format_listing(lines: &[String], noun: &str) -> ToolResult {
    let output = if lines.is_empty() {
        "(none)".to_owned()
    } else {
        text::keep_head_and_tail(&lines.join("\n"), MAX_OUTPUT_BYTES)
    };
    create_success(text::format_count(lines.len(), noun), output)
}
