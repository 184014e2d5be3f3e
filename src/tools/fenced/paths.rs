//! Finds the destination path of a code block.

use super::code_block::CodeBlock;
use crate::files::parse_workspace_path;

/// Tags, and the extensions that go with each.
const LANGUAGES: &[(&[&str], &[&str])] = &[
    (&["python", "python3", "py"], &["py", "pyi"]),
    (&["rust", "rs"], &["rs"]),
    (
        &["javascript", "js", "jsx", "node"],
        &["js", "mjs", "cjs", "jsx"],
    ),
    (&["typescript", "ts", "tsx"], &["ts", "tsx"]),
    (
        &[
            "bash",
            "sh",
            "shell",
            "zsh",
            "console",
            "shell-session",
            "powershell",
            "cmd",
        ],
        &["sh", "bash", "env", "ps1"],
    ),
    (&["markdown", "md"], &["md"]),
    (&["yaml", "yml"], &["yaml", "yml"]),
    (&["html"], &["html", "htm"]),
    (&["css"], &["css"]),
    (&["json"], &["json"]),
    (&["toml"], &["toml"]),
    (&["go"], &["go"]),
    (&["sql"], &["sql"]),
    (
        &["text", "txt", "plaintext", "output"],
        &["txt", "in", "cfg", "csv"],
    ),
];
const BARE_NAMES: [&str; 5] = ["Makefile", "Dockerfile", "LICENSE", "Procfile", "Gemfile"];
const NOT_FILES: [&str; 5] = ["node.js", "next.js", "vue.js", "e.g", "i.e"];
/// Words that introduce a demonstration rather than a file.
const DEMONSTRATION_WORDS: [&str; 8] = [
    "usage",
    "example",
    "output",
    "run",
    "running",
    "prints",
    "structure",
    "layout",
];

pub struct BlockPath {
    pub path: String,
    /// Labelled with the path, rather than only introduced by a sentence that mentions it.
    pub is_labelled: bool,
    /// The path is a comment on its first line that would not be valid in the file.
    pub drop_first_line: bool,
}

pub fn get_tag<'a>(block: &CodeBlock<'a>) -> &'a str {
    block
        .info
        .split([' ', ':', ',', '{'])
        .next()
        .unwrap_or_default()
}

/// Whether the extension of `path` belongs to the language `tag`; `None` for an unknown tag.
pub fn matches_extension(tag: &str, path: &str) -> Option<bool> {
    let (_, extensions) = LANGUAGES
        .iter()
        .find(|(tags, _)| tags.iter().any(|known| known.eq_ignore_ascii_case(tag)))?;
    Some(
        path.rsplit_once('.')
            .is_some_and(|(_, extension)| extensions.contains(&extension)),
    )
}

pub fn is_known_file_type(path: &str) -> bool {
    LANGUAGES
        .iter()
        .any(|(tags, _)| matches_extension(tags[0], path) == Some(true))
}

/// Whether `block` is a shell command, its output or a directory tree, and therefore not a file.
pub fn is_illustration(block: &CodeBlock) -> bool {
    let is_tree = block
        .lines
        .iter()
        .any(|line| line.contains("├─") || line.contains("└─"))
        && matches_extension(get_tag(block), "a.txt") != Some(false);
    let is_shell = matches_extension(get_tag(block), "a.sh") == Some(true)
        && !block
            .lines
            .first()
            .is_some_and(|line| line.starts_with("#!"));
    let is_session = block
        .lines
        .first()
        .is_some_and(|line| line.starts_with("$ ") || line.starts_with(">>> "));
    is_tree
        || is_shell
        || is_session
        || iter_nearest_prose(block)
            .next()
            .is_some_and(is_demonstration)
}

pub fn find_block_path(block: &CodeBlock) -> Option<BlockPath> {
    let tag = get_tag(block);
    let from_label = |path| BlockPath {
        path,
        is_labelled: true,
        drop_first_line: false,
    };
    if let Some(path) = iter_mentioned_paths(block.info).next() {
        return Some(from_label(path));
    }
    // A label is trusted over a loose tag (`text` for a .env), but a shell block under a file's
    // heading is a command.
    let is_shell = matches_extension(tag, "a.sh") == Some(true);
    let is_plausible = |path: &String| {
        !is_shell
            || matches_extension(tag, path) == Some(true)
            || !is_illustration(block)
            || path.starts_with('.')
    };
    if let Some(path) = iter_nearest_prose(block)
        .next()
        .and_then(parse_label)
        .filter(is_plausible)
    {
        return Some(from_label(path));
    }
    if let Some((path, is_comment)) = block
        .lines
        .first()
        .and_then(|line| parse_first_line_path(line))
        .filter(|(path, _)| is_plausible(path))
    {
        let shebang_follows = block
            .lines
            .get(1)
            .is_some_and(|line| line.starts_with("#!"));
        return Some(BlockPath {
            drop_first_line: !is_comment || shebang_follows || path.ends_with(".json"),
            ..from_label(path)
        });
    }
    if is_illustration(block) {
        return None;
    }
    let matches_tag = |path: &String| matches_extension(tag, path) != Some(false);
    let heading = block
        .prose
        .iter()
        .rev()
        .find_map(|line| parse_label(line))
        .filter(matches_tag);
    let refers_to_previous_block =
        |line: &&str| line.to_lowercase().starts_with("save ") && !line.trim_end().ends_with(':');
    let sentences = block
        .next_line
        .filter(refers_to_previous_block)
        .into_iter()
        .chain(iter_nearest_prose(block).take(2));
    let sentence = || sentences.flat_map(iter_mentioned_paths).find(matches_tag);
    heading.map(from_label).or_else(|| {
        sentence().map(|path| BlockPath {
            is_labelled: false,
            ..from_label(path)
        })
    })
}

pub fn iter_nearest_prose<'a>(block: &CodeBlock<'a>) -> impl Iterator<Item = &'a str> {
    block
        .prose
        .iter()
        .rev()
        .copied()
        .filter(|line| line.contains(char::is_alphanumeric))
}

/// True for "Tests for a.py:", false for "test_a.py".
pub fn mentions_tests(line: &str) -> bool {
    line.split_whitespace().any(|word| {
        word.to_lowercase().contains("test") && iter_mentioned_paths(word).next().is_none()
    })
}

/// True after "Here is the corrected version:", false after "It should print:".
pub fn announces_file(block: &CodeBlock) -> bool {
    let line = iter_nearest_prose(block)
        .next()
        .unwrap_or_default()
        .to_lowercase();
    ["version", "file", "code", "script", "corrected"]
        .iter()
        .any(|word| line.contains(word))
}

/// True for "Run a.py:", "Testing a.py:" and "a.py output:", false for "Here is a.py, ready to
/// run:".
fn is_demonstration(line: &str) -> bool {
    let mut opening = line
        .split_whitespace()
        .map(|word| word.trim_matches(['*', '#']).to_lowercase())
        .filter(|word| !word.is_empty());
    if opening
        .next()
        .is_some_and(|word| ["testing", "using", "calling", "verifying"].contains(&word.as_str()))
        && opening
            .next()
            .is_some_and(|word| iter_mentioned_paths(&word).any(|path| !path.contains("test")))
    {
        return true;
    }
    let leading_words = line
        .split_whitespace()
        .take_while(|word| iter_mentioned_paths(word).next().is_none());
    let mut words = leading_words.chain(
        line.split_whitespace()
            .next_back()
            .filter(|last| !last.starts_with("run")),
    );
    words.any(|word| {
        DEMONSTRATION_WORDS.contains(
            &&*word
                .trim_matches(|character: char| !character.is_alphanumeric())
                .to_lowercase(),
        )
    })
}

/// Parses a line that consists mostly of one path: a heading, `**a.py**`, `File 1: a.py`.
pub fn parse_label(line: &str) -> Option<String> {
    let is_heading = line.trim_start().starts_with('#');
    let words = line
        .split_whitespace()
        .filter(|word| word.contains(char::is_alphabetic))
        .count();
    let mut paths = iter_mentioned_paths(line);
    let path = paths.next()?;
    let is_label = paths.next().is_none() && (words <= 3 || is_heading) && !is_demonstration(line);
    is_label.then_some(path)
}

/// Parses `# a.py`, `<!-- File: a.html -->` or a bare path. Also returns whether `line` is a
/// comment.
pub fn parse_first_line_path(line: &str) -> Option<(String, bool)> {
    let line = line.trim();
    let comment = ["#", "//", "<!--", "/*", "--", ";"]
        .iter()
        .find_map(|marker| line.strip_prefix(marker));
    let inner = comment
        .unwrap_or(line)
        .trim_end_matches("-->")
        .trim_end_matches("*/")
        .trim_matches([' ', '=', '-']);
    let name = match inner.split_once(':') {
        Some((word, name))
            if ["file", "filename", "filepath", "path"].contains(&word.to_lowercase().as_str()) =>
        {
            name.trim()
        }
        _ => inner,
    };
    if comment.is_none() && !is_known_file_type(name) {
        return None;
    }
    Some((parse_path(name)?, comment.is_some()))
}

/// Every path in a text, in order.
pub fn iter_mentioned_paths(text: &str) -> impl Iterator<Item = String> {
    let words = text
        .split(|character: char| character.is_whitespace() || "`*\"'()[]<>=,;".contains(character))
        .filter(|word| !word.contains("://"));
    words
        .flat_map(|word| word.split([':', '：']))
        .filter_map(|word| parse_path(word.trim_end_matches(['.', '!', '?'])))
}

fn parse_path(word: &str) -> Option<String> {
    let word = word.strip_circumfix("__", "__").unwrap_or(word);
    let path = parse_workspace_path(&word.replace("\\_", "_"))?;
    let name = path.rsplit('/').next()?;
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| {
        extension.starts_with(|character: char| character.is_ascii_lowercase())
            && extension.len() <= 12
            && extension.chars().all(char::is_alphanumeric)
    });
    let is_plain = path
        .chars()
        .all(|character| character.is_alphanumeric() || "/._-+@".contains(character));
    (is_plain
        && (has_extension || BARE_NAMES.contains(&name))
        && !NOT_FILES.contains(&path.to_lowercase().as_str()))
    .then_some(path)
}
