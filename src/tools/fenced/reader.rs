//! Decides, block by block, which file each code block of a reply creates, replaces or edits.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::code_block::CodeBlock;
use super::{bundles, edits, paths, revisions};
use crate::files::{self, Files};
use crate::model::text_calls::is_tool_call;
use crate::text;

const SOURCE_TAGS: [&str; 5] = ["python", "rust", "javascript", "typescript", "go"];

#[derive(Debug, Default, PartialEq)]
pub struct ExtractedFiles {
    pub files: BTreeMap<String, String>,
    /// A description of each block that looks like a file but was not written.
    pub skipped_blocks: Vec<String>,
}

pub struct BlockReader<'a> {
    existing: &'a Files,
    /// The paths that exist or that the spec mentions.
    known_paths: BTreeSet<String>,
    /// The paths that a block of this reply was labelled with.
    labelled_paths: BTreeSet<String>,
    unnamed_blocks: Vec<CodeBlock<'a>>,
    pub extracted: ExtractedFiles,
}

impl<'a> BlockReader<'a> {
    pub fn new(spec: &str, existing: &'a Files) -> Self {
        let known_paths = existing
            .keys()
            .cloned()
            .chain(paths::iter_mentioned_paths(spec))
            .collect();
        Self {
            existing,
            known_paths,
            labelled_paths: BTreeSet::new(),
            unnamed_blocks: Vec::new(),
            extracted: ExtractedFiles::default(),
        }
    }

    pub fn read_block(&mut self, block: CodeBlock<'a>) {
        if is_call_block(&block, self.existing) {
            return self.reject_block(&block, "is a tool call, not a file");
        }
        let block_path = paths::find_block_path(&block);
        let bundle = bundles::unpack_bundle(&block);
        // A labelled script or page can contain the names of other files.
        let is_own_file = block_path.as_ref().is_some_and(|block_path| {
            block_path.is_labelled && bundle.iter().all(|(path, _)| *path != block_path.path)
        });
        match block_path {
            _ if !bundle.is_empty() && !is_own_file => {
                for (path, lines) in bundle {
                    self.assign_block(&block, path, join_lines(lines), true);
                }
            }
            _ if edits::is_patch(&block)
                && !block_path.as_ref().is_some_and(|block_path| {
                    block_path.path.ends_with(".patch") || block_path.path.ends_with(".diff")
                }) =>
            {
                match self.apply_patch(&block, block_path.map(|block_path| block_path.path)) {
                    Some(patched) => self.extracted.files.extend(patched),
                    None => self.reject_block(
                        &block,
                        "is a patch that cannot be applied; give the whole file",
                    ),
                }
            }
            Some(block_path)
                if self
                    .extracted
                    .files
                    .get(&block_path.path)
                    .is_some_and(|file| is_excerpt_of(&block, file)) => {}
            // A sentence can contain an identifier such as `os.path`, which looks like a file name.
            Some(block_path)
                if block_path.is_labelled
                    || self.known_paths.contains(&block_path.path)
                    || paths::matches_extension(paths::get_tag(&block), &block_path.path)
                        == Some(true) =>
            {
                let content = join_lines(&block.lines[usize::from(block_path.drop_first_line)..]);
                self.assign_block(&block, block_path.path, content, block_path.is_labelled);
            }
            _ if block.lines.is_empty() || self.apply_correction(&block) => {}
            _ => self.unnamed_blocks.push(block),
        }
    }

    /// Returns the content of `path` after the blocks that were read so far.
    fn get_current_text(&self, path: &str) -> Option<&str> {
        self.extracted
            .files
            .get(path)
            .map(String::as_str)
            .or_else(|| files::resolve_file(self.existing, path)?.as_text())
    }

    /// The new text of each file that the patch changes; `None` unless all of it applies.
    fn apply_patch(
        &self,
        block: &CodeBlock,
        named_path: Option<String>,
    ) -> Option<BTreeMap<String, String>> {
        let mut patched = BTreeMap::<String, String>::new();
        for edit in edits::parse_edits(&block.lines)? {
            let apply_to = |path: &String| {
                edit.apply_edit(
                    patched
                        .get(path)
                        .map(String::as_str)
                        .or_else(|| self.get_current_text(path)),
                )
            };
            let find_only_match = || {
                let paths: BTreeSet<_> = self
                    .existing
                    .keys()
                    .chain(self.extracted.files.keys())
                    .collect();
                let mut matching = paths.into_iter().filter(|path| apply_to(path).is_some());
                let path = matching.next()?;
                matching.next().is_none().then(|| path.clone())
            };
            let path = edit
                .path
                .clone()
                .or_else(|| named_path.clone())
                .or_else(find_only_match)?;
            // After the whole file, a patch is an explanation or an alternative, unless it is
            // called a correction.
            if self.labelled_paths.contains(&path) && !revisions::is_correction(block) {
                continue;
            }
            let text = apply_to(&path)?;
            patched.insert(path, text);
        }
        Some(patched)
    }

    fn assign_block(
        &mut self,
        block: &CodeBlock,
        path: String,
        mut content: String,
        is_labelled: bool,
    ) {
        // "In a.py:" before one corrected function also names the draft that it corrects.
        let is_draft = |draft: &CodeBlock| revisions::is_excerpt(&content, &get_block_text(draft));
        if self.get_current_text(&path).is_none()
            && let Some(index) = self.unnamed_blocks.iter().position(is_draft)
        {
            self.extracted.files.insert(
                path.clone(),
                get_block_text(&self.unnamed_blocks.remove(index)),
            );
        }
        if let Some(previous) = self.get_current_text(&path) {
            let is_second_version = self.extracted.files.contains_key(&path);
            // The first block labelled with a path is that file, unless it is introduced as a test.
            let may_be_usage = is_second_version
                || !is_labelled
                || paths::iter_nearest_prose(block)
                    .next()
                    .is_some_and(paths::mentions_tests);
            if may_be_usage && revisions::is_usage(&content, &path, previous) {
                return;
            }
            let is_correction = revisions::is_correction(block)
                && revisions::measure_overlap(&content, previous).is_some();
            let is_minor =
                self.labelled_paths.contains(&path) || previous.len() > 2 * content.len();
            if is_second_version && !is_labelled && !is_correction && is_minor {
                return self.reject_block(block, &format!("only remarks on {path}"));
            }
            let may_be_partial = match (is_second_version, is_labelled) {
                (true, false) => true,
                (false, true) => false,
                _ => revisions::is_excerpt(&content, previous),
            };
            if revisions::is_abridged(&content, previous) {
                let Some(merged) = revisions::merge_abridged(&content, previous) else {
                    return self.reject_block(
                        block,
                        &format!("leaves out part of {path}; give the whole file"),
                    );
                };
                content = merged;
            } else if is_second_version && !is_labelled && revisions::is_excerpt(&content, previous)
            {
                let Some(merged) = revisions::merge_definitions(&content, previous) else {
                    return self.reject_block(
                        block,
                        &format!("is only part of {path}; give the whole file"),
                    );
                };
                content = merged;
            } else if may_be_partial {
                content = revisions::apply_correction(&content, previous);
            }
        }
        if is_labelled {
            self.labelled_paths.insert(path.clone());
        }
        self.extracted.files.insert(path, content);
    }

    /// Returns whether `block`, which has no path, corrects a file of this reply.
    fn apply_correction(&mut self, block: &CodeBlock) -> bool {
        if !revisions::is_correction(block) {
            return false;
        }
        let content = get_block_text(block);
        let Some(path) = revisions::find_corrected_path(block, &content, &self.extracted.files)
        else {
            return false;
        };
        self.assign_block(block, path, content, false);
        true
    }

    pub fn assign_unnamed_blocks(&mut self, spec: &str) {
        // An example of JSON or TOML must not replace a file that the task never mentions.
        let is_code = |path: &&String| {
            SOURCE_TAGS
                .iter()
                .chain(&["html", "css"])
                .any(|tag| paths::matches_extension(tag, path) == Some(true))
        };
        let candidate_paths = self
            .known_paths
            .iter()
            .filter(is_code)
            .cloned()
            .chain(paths::iter_mentioned_paths(spec))
            .collect();
        let mut drafts = Vec::<CodeBlock>::new();
        let mut corrections = Vec::new();
        for block in std::mem::take(&mut self.unnamed_blocks) {
            let revises = |draft: &CodeBlock| {
                revisions::measure_overlap(&get_block_text(&block), &get_block_text(draft))
                    > Some((0, 0))
            };
            if revisions::is_correction(&block) && drafts.iter().any(revises) {
                corrections.push(block)
            } else {
                drafts.push(block)
            }
        }
        // With one candidate path, the block with the most definitions is the file; the others are
        // usage examples.
        drafts.sort_by_key(|block| Reverse((count_definitions(block), block.lines.len())));
        let blocks = drafts
            .into_iter()
            .map(|block| (block, false))
            .chain(corrections.into_iter().map(|block| (block, true)));
        for (block, is_correction) in blocks {
            if is_correction && self.apply_correction(&block)
                || count_definitions(&block) == 0 && paths::is_illustration(&block)
            {
                continue;
            }
            match find_sole_candidate_path(&block, &candidate_paths)
                .filter(|path| !self.extracted.files.contains_key(path))
            {
                Some(path) => self.assign_block(&block, path, get_block_text(&block), false),
                None => self.reject_block(&block, "names no file"),
            }
        }
    }

    pub fn reject_block(&mut self, block: &CodeBlock, message: &str) {
        self.extracted
            .skipped_blocks
            .push(describe_block(block, message));
    }
}

/// Whether `block` is a tool call. A block with the same syntax is data if its label names a new
/// file, or one that already holds a call, and that path is not an argument.
pub fn is_call_block(block: &CodeBlock, existing: &Files) -> bool {
    let text = get_block_text(block);
    if !is_tool_call(&text) {
        return false;
    }
    paths::find_block_path(block).is_none_or(|label| {
        let previous = files::resolve_file(existing, &label.path).and_then(|file| file.as_text());
        !label.is_labelled || text.contains(&label.path) || !previous.is_none_or(is_tool_call)
    })
}

/// An explanation often repeats a few lines of a file that has already been given.
fn is_excerpt_of(block: &CodeBlock, file: &str) -> bool {
    let lines: BTreeSet<_> = file.lines().map(str::trim).collect();
    block.lines.len() * 2 < file.lines().count()
        && block.lines.iter().all(|line| lines.contains(line.trim()))
}

fn get_block_text(block: &CodeBlock) -> String {
    join_lines(&block.lines)
}

pub fn join_lines(lines: &[&str]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

pub fn count_definitions(block: &CodeBlock) -> usize {
    let is_definition = |line: &&&str| {
        ["def ", "class ", "pub ", "export ", "function ", "func "]
            .iter()
            .any(|word| line.starts_with(word))
    };
    block
        .lines
        .iter()
        .filter(is_definition)
        .filter(|line| !line.to_lowercase().contains("test"))
        .count()
}

/// The one known source file in the block's language, if there is exactly one.
fn find_sole_candidate_path(block: &CodeBlock, known_paths: &BTreeSet<String>) -> Option<String> {
    let tags = match paths::get_tag(block) {
        "" if count_definitions(block) > 0 => SOURCE_TAGS.to_vec(),
        tag => vec![tag],
    };
    let is_test = |path: &str| {
        path.split(['/', '_', '.'])
            .any(|word| word == "test" || word == "tests")
    };
    let mut candidate_paths = known_paths.iter().filter(|path| {
        !is_test(path)
            && tags
                .iter()
                .any(|tag| paths::matches_extension(tag, path) == Some(true))
    });
    let path = candidate_paths.next()?;
    candidate_paths.next().is_none().then(|| path.clone())
}

pub fn describe_block(block: &CodeBlock, message: &str) -> String {
    let start = text::to_single_line(
        block
            .lines
            .iter()
            .find(|line| !line.trim().is_empty())
            .unwrap_or(&""),
        40,
    );
    format!(
        "a block of {} that begins `{start}` {message}",
        text::format_count(block.lines.len(), "line")
    )
}
