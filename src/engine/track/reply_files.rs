//! Writes the files in a reply's code blocks to the workspace.

use serde_json::json;

use super::environment::TrackEnvironment;
use super::escalation;
use crate::engine::termination::Termination;
use crate::text;
use crate::tools::fenced;

pub struct WrittenFiles {
    pub paths: Vec<String>,
    pub line_count: usize,
    /// A description of each block that was not written.
    pub skipped_blocks: Vec<String>,
}

/// Which code blocks of a reply are files.
#[derive(Clone, Copy)]
pub enum BlockSelection {
    /// Every block whose path can be inferred. `is_complete` is false for a truncated reply.
    All { is_complete: bool },
    /// Only labelled blocks that hold a whole file.
    WholeFiles,
}

/// Each file is subject to the harness's rules for `write_file`.
pub async fn write_extracted_files(
    track: &TrackEnvironment,
    reply: &str,
    selection: BlockSelection,
) -> Result<WrittenFiles, Termination> {
    let existing = track.workspace.read_files().await?;
    let spec = &track.context.prepared.get_scenario().spec;
    let extracted = match selection {
        BlockSelection::All { is_complete } => {
            fenced::extract_files(reply, is_complete, spec, &existing)
        }
        BlockSelection::WholeFiles => fenced::extract_whole_files(reply, &existing),
    };
    let mut written = WrittenFiles {
        paths: Vec::new(),
        line_count: 0,
        skipped_blocks: extracted.skipped_blocks,
    };
    for (path, content) in extracted.files {
        let arguments = json!({ "path": path, "content": content });
        if escalation::authorize_call(&track.tool_rules, &track.handle, "write_file", &arguments)
            .await?
            .is_some()
        {
            written
                .skipped_blocks
                .push(format!("{path} was not approved"));
            continue;
        }
        let (target, line_count) = (path.clone(), content.lines().count());
        match track
            .workspace
            .sandbox
            .access_directory(move |directory| directory.write_text(&target, &content))
            .await
        {
            Ok(()) => {
                written.line_count += line_count;
                written.paths.push(path);
            }
            Err(error) => {
                track.workspace.check_free_space()?;
                written.skipped_blocks.push(format!(
                    "{} cannot be written: {error}",
                    text::to_single_line(&path, 80)
                ));
            }
        }
    }
    Ok(written)
}
