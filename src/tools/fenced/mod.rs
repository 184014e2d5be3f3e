//! Extracts files from a free-form reply in any common format, so that formatting does not affect a
//! score.

mod blocks;
mod bundles;
mod code_block;
mod edits;
mod paths;
mod reader;
mod revisions;
mod whole_files;

use code_block::CodeBlock;
pub use reader::ExtractedFiles;
use reader::{BlockReader, count_definitions};

use crate::files::Files;
use crate::model::answer::strip_reasoning;

/// The end of a block can depend on every later fence, so parsing time is quadratic in their count.
const MAX_FENCES: usize = 2000;

/// `is_complete` is false for a truncated reply. `spec` and `existing` supply the candidate paths
/// for an unnamed block.
pub fn extract_files(
    reply: &str,
    is_complete: bool,
    spec: &str,
    existing: &Files,
) -> ExtractedFiles {
    let mut reader = BlockReader::new(spec, existing);
    let (answer, excess) = split_at_limit(strip_reasoning(reply));
    let is_complete = is_complete && excess.is_empty();
    if !excess.is_empty() {
        reader
            .extracted
            .skipped_blocks
            .push(format!("all that follows the first {MAX_FENCES} fences"));
    }
    for block in parse_blocks(answer, is_complete) {
        if block.is_closed || is_complete {
            reader.read_block(block);
        } else {
            reader.reject_block(&block, "was cut short");
        }
    }
    reader.assign_unnamed_blocks(spec);
    reader.extracted
}

/// Like [`extract_files`], but accepts only labelled blocks that hold a whole file.
pub fn extract_whole_files(reply: &str, existing: &Files) -> ExtractedFiles {
    let (answer, _) = split_at_limit(strip_reasoning(reply));
    whole_files::extract_labelled_files(answer, existing)
}

pub fn has_code_block(text: &str) -> bool {
    ["```", "~~~", "<file "]
        .iter()
        .any(|marker| text.contains(marker))
}

fn split_at_limit(reply: &str) -> (&str, &str) {
    let mut fence_count = 0;
    let accepted_lines = reply.split_inclusive('\n').take_while(|line| {
        fence_count += usize::from(has_code_block(line));
        fence_count <= MAX_FENCES
    });
    reply.split_at(accepted_lines.map(str::len).sum())
}

/// An unfenced reply that consists only of code is one block.
fn parse_blocks(reply: &str, is_complete: bool) -> Vec<CodeBlock<'_>> {
    let blocks = blocks::split_blocks(reply, is_complete);
    let bare = CodeBlock {
        lines: reply.trim().lines().collect(),
        ..CodeBlock::default()
    };
    let opens_as_code = bare.lines.first().is_some_and(|line| {
        ["import ", "from ", "use ", "def ", "class ", "pub "]
            .iter()
            .any(|word| line.starts_with(word))
            || paths::parse_first_line_path(line).is_some()
    });
    let is_code = opens_as_code && count_definitions(&bare) > 0;
    if blocks.is_empty() && bare.lines.contains(&edits::SEARCH_MARKER) {
        return vec![CodeBlock {
            info: "patch",
            ..bare
        }];
    }
    if blocks.is_empty() && (is_code || edits::is_patch(&bare)) {
        vec![bare]
    } else {
        blocks
    }
}

#[cfg(test)]
mod tests;
