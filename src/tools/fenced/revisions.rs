//! Relates a code block to an earlier version of a file: it uses that file, corrects it, or
//! replaces it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::code_block::CodeBlock;
use super::{edits, paths};

const CORRECTION_WORDS: &str = "corrected correction correct fixed fix updated revised final improved complete \
                                rewritten rewrite again actually should";
const COUNTEREXAMPLE_WORDS: &str =
    "original old buggy before previous was alternative alternatively optional optionally";

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    let modifiers = r"(?:(?:export|default|pub(?:\(\w+\))?|async|unsafe|const) )*";
    let declaration = r"(?:def|class|fn|function\*?|func|struct|enum|trait|interface|type) (\w+)";
    let function_value = r"(?:const|let) (\w+) = (?:async )?(?:function\b|\([^()]*\) =>|\w+ =>)";
    Regex::new(&format!("^{modifiers}(?:{declaration}|{function_value})")).expect("a valid pattern")
});

fn get_defined_name(line: &str) -> Option<&str> {
    DEFINITION
        .captures(line)
        .map(|captures| captures.extract::<1>().1[0])
}

/// The names that are defined at the top level.
fn collect_definitions(text: &str) -> BTreeSet<&str> {
    text.lines().filter_map(get_defined_name).collect()
}

/// The names that are defined at any indentation.
fn collect_nested_definitions(text: &str) -> BTreeSet<&str> {
    let lines = text.lines().map(str::trim_start);
    lines.filter_map(get_defined_name).collect()
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty())
}

fn is_import(line: &str) -> bool {
    ["import ", "from ", "use "]
        .iter()
        .any(|keyword| line.starts_with(keyword))
        || line.contains("= require(")
}

/// Whether `content` is an example or a test of the file at `path`: it calls or imports what
/// `previous` defines, and defines none of that.
pub fn is_usage(content: &str, path: &str, previous: &str) -> bool {
    let mut provided = collect_definitions(previous);
    provided.remove("main");
    if !provided.is_disjoint(&collect_definitions(content)) {
        return false;
    }
    let module = path.rsplit_once('.').map_or(path, |(module, _)| module);
    let dotted = module.trim_start_matches("src/").replace('/', ".");
    let stem = module.rsplit('/').next().unwrap_or(module);
    let imports_file = |line: &str| {
        let is_relative_import = [stem, module, path].iter().any(|name| {
            ['\'', '"']
                .iter()
                .any(|quote| line.contains(&format!("{quote}./{name}{quote}")))
        });
        is_relative_import
            || path.ends_with(".py") && line.split_whitespace().nth(1) == Some(&dotted)
    };
    let imports: Vec<_> = content.lines().filter(|line| is_import(line)).collect();
    if imports.iter().any(|line| imports_file(line)) {
        return true;
    }
    // A name that comes from another module was moved there.
    let is_moved = |name: &str| {
        imports.iter().any(|line| {
            split_words(line).any(|word| word == name)
                && !split_words(line).any(|word| word == stem)
        })
    };
    let is_called = |name: &str| {
        content
            .split(|character: char| !character.is_alphanumeric() && !"_.(".contains(character))
            .any(|token| {
                token
                    .split_inclusive('(')
                    .any(|call| call.strip_suffix('(') == Some(name))
            })
    };
    let is_defined_elsewhere = |name: &str| {
        content.lines().any(|line| {
            get_defined_name(line.trim_start()) == Some(name) || line.contains(&format!("{name} ="))
        })
    };
    provided
        .iter()
        .any(|name| is_called(name) && !is_moved(name) && !is_defined_elsewhere(name))
}

/// Whether the sentence before the block announces a corrected version.
pub fn is_correction(block: &CodeBlock) -> bool {
    let line = paths::iter_nearest_prose(block)
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let sentence = line.rsplit(". ").next().unwrap_or_default();
    let has_any =
        |list: &str| split_words(sentence).any(|word| list.split(' ').any(|listed| listed == word));
    has_any(CORRECTION_WORDS) && !has_any(COUNTEREXAMPLE_WORDS)
}

/// Returns the counts of definitions and of lines that `content` shares with `previous`, or `None`
/// if it cannot be a version of `previous`.
pub fn measure_overlap(content: &str, previous: &str) -> Option<(usize, usize)> {
    let (old_names, new_names) = (collect_definitions(previous), collect_definitions(content));
    let old_lines: BTreeSet<_> = previous
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let shared_lines = content
        .lines()
        .filter(|line| old_lines.contains(line.trim()))
        .count();
    let shared_names = old_names.intersection(&new_names).count();
    let is_similar = if old_names.is_empty() {
        // A very short file can be corrected in every line.
        content.lines().count() >= old_lines.len() * 3 / 4
            && (shared_lines * 2 >= old_lines.len() || old_lines.len() <= 2)
    } else {
        shared_names > 0
    };
    is_similar.then_some((shared_names, shared_lines))
}

/// The one file of `files` that a correction with no path is a version of.
pub fn find_corrected_path(
    block: &CodeBlock,
    content: &str,
    files: &BTreeMap<String, String>,
) -> Option<String> {
    let mut candidates: Vec<_> = files
        .iter()
        .filter(|(path, previous)| {
            paths::matches_extension(paths::get_tag(block), path) != Some(false)
                && !is_usage(content, path, previous)
        })
        .filter_map(|(path, previous)| Some((measure_overlap(content, previous)?, path)))
        .collect();
    candidates.sort();
    let (overlap, path) = candidates.pop()?;
    let is_ambiguous = candidates
        .last()
        .is_some_and(|(second, _)| *second == overlap);
    // With nothing in common, "It should print:" must not replace a one-line program.
    let is_unrelated =
        overlap == (0, 0) && (paths::is_illustration(block) || !paths::announces_file(block));
    (!is_ambiguous && !is_unrelated).then(|| path.clone())
}

/// Whether `content` lacks at least half of the public definitions of `previous`, and has the
/// others.
pub fn is_excerpt(content: &str, previous: &str) -> bool {
    let new_names = collect_definitions(content);
    let (shared, omitted): (Vec<_>, Vec<_>) = collect_definitions(previous)
        .into_iter()
        .filter(|name| !name.starts_with('_'))
        .partition(|name| new_names.contains(name));
    !shared.is_empty() && omitted.len() >= shared.len()
}

/// Whether `content` can replace all of `previous`: it has no elision, keeps every definition, has
/// imports if `previous` does, and has at least three quarters of its line count.
pub fn is_whole_file(content: &str, previous: &str) -> bool {
    let is_new_elision = |line: &str| {
        (edits::is_elision(line) || matches!(line.trim(), "..." | "…")) && !previous.contains(line)
    };
    let [old_names, new_names] = [previous, content].map(collect_nested_definitions);
    !content.starts_with([' ', '\t'])
        && !content.lines().any(is_new_elision)
        && old_names.is_subset(&new_names)
        && (content.lines().any(is_import) || !previous.lines().any(is_import))
        && content.lines().count() * 4 >= previous.lines().count() * 3
}

/// The file after a correction. A block of nothing but definitions replaces those definitions, and
/// keeps the rest.
pub fn apply_correction(content: &str, previous: &str) -> String {
    let new_names = collect_definitions(content);
    let is_obsolete = |name: &str| name.starts_with('_') && !content.contains(name);
    let is_whole_file = content.lines().any(is_import)
        && collect_definitions(previous)
            .iter()
            .all(|name| new_names.contains(name) || is_obsolete(name));
    let merged = if is_whole_file {
        None
    } else {
        merge_definitions(content, previous)
    };
    merged.unwrap_or_else(|| content.to_owned())
}

/// `None` if `content` holds more than imports and definitions, or redefines nothing.
pub fn merge_definitions(content: &str, previous: &str) -> Option<String> {
    let (old_names, new_items) = (collect_definitions(previous), split_items(content));
    let has_only_definitions = new_items
        .iter()
        .all(|item| get_item_name(item).is_some() || is_import(item) || item.trim().is_empty());
    if !has_only_definitions || old_names.is_disjoint(&collect_definitions(content)) {
        return None;
    }
    let is_known_import =
        |item: &str| is_import(item) && previous.lines().any(|line| line == item.trim_end());
    let mut additions = String::new();
    let mut replacements = BTreeMap::new();
    for item in new_items.into_iter().filter(|item| !is_known_import(item)) {
        match get_item_name(item).filter(|name| old_names.contains(name)) {
            Some(name) => _ = replacements.insert(name, item),
            None => additions += item,
        }
    }
    let mut merged = String::new();
    for item in split_items(previous) {
        match get_item_name(item).and_then(|name| replacements.get(name)) {
            Some(replacement) => merged.extend([
                &std::mem::take(&mut additions),
                replacement.trim_end(),
                &item[item.trim_end().len()..],
            ]),
            None => merged += item,
        }
    }
    Some(merged)
}

/// An abridged file merged into `previous`; `None` unless it consists of complete definitions.
pub fn merge_abridged(content: &str, previous: &str) -> Option<String> {
    let omits_part_of_definition = content
        .lines()
        .any(|line| edits::is_elision(line) && line.starts_with([' ', '\t']));
    let remainder: String = content
        .split_inclusive('\n')
        .filter(|line| !edits::is_elision(line.trim_end()))
        .collect();
    if omits_part_of_definition {
        None
    } else {
        merge_definitions(&remainder, previous)
    }
}

/// Whether a new comment in `content` stands for code of `previous` that it lacks.
pub fn is_abridged(content: &str, previous: &str) -> bool {
    let elisions: Vec<_> = content
        .lines()
        .filter(|line| edits::is_elision(line) && !previous.contains(line))
        .collect();
    if elisions
        .iter()
        .any(|line| line.contains("...") || line.contains('…'))
    {
        let kept_lines: BTreeSet<_> = content.lines().map(str::trim).collect();
        return previous
            .lines()
            .any(|line| !line.trim().is_empty() && !kept_lines.contains(line.trim()));
    }
    // "# unchanged" can also annotate a definition that is given in full.
    let [old_names, new_names] = [previous, content].map(collect_nested_definitions);
    !elisions.is_empty()
        && (!old_names.is_subset(&new_names) || content.lines().count() < previous.lines().count())
}

fn get_item_name(item: &str) -> Option<&str> {
    item.lines().find_map(get_defined_name)
}

/// Top-level statements, each with the comments and decorators before it and the blank lines after
/// it.
fn split_items(text: &str) -> Vec<&str> {
    let mut starts = vec![0];
    let mut offset = 0;
    let mut follows_prefix = true;
    let mut is_in_string = false;
    for line in text.split_inclusive('\n') {
        if !is_in_string
            && !line.starts_with(|character: char| {
                character.is_whitespace() || "{})]".contains(character)
            })
            && !line.starts_with("where")
        {
            if !follows_prefix {
                starts.push(offset);
            }
            follows_prefix = !line.starts_with("#!") && line.starts_with(['@', '#', '/']);
        }
        is_in_string ^= line.matches("\"\"\"").count() % 2 == 1;
        offset += line.len();
    }
    starts.push(text.len());
    starts
        .array_windows()
        .map(|&[start, end]| &text[start..end])
        .collect()
}
