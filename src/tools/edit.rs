//! The edit tool: replaces one unique occurrence and preserves all other bytes.

use super::arguments::ToolArguments;
use super::files::resolve_path;
use super::outcome::{ToolOutcome, create_success};
use super::replace::{MatchError, replace_lines};
use crate::files::{Change, Directory, File};
use crate::text;

pub fn edit_file(directory: &mut Directory, arguments: &ToolArguments) -> ToolOutcome {
    let path = resolve_path(directory, arguments)?;
    let before = directory
        .read_file(&path)
        .map_err(|error| format!("Cannot read {path}: {error}"))?;
    let content = before
        .as_text()
        .ok_or_else(|| format!("{path} is not UTF-8 text."))?;
    let edited = replace_unique(
        content,
        arguments.get_text("old")?,
        arguments.get_text("new")?,
    )?;
    directory
        .write_text(&path, &edited)
        .map_err(|error| format!("Cannot write {path}: {error}"))?;
    let report = format!("Edited {path}.");
    let (added, removed) = Change {
        path,
        before: Some(before),
        after: Some(File::new(edited)),
    }
    .count_changed_lines();
    Ok(create_success(format!("+{added} −{removed}"), report))
}

fn replace_unique(content: &str, old: &str, new: &str) -> Result<String, String> {
    if old.is_empty() || old == new {
        return Err(
            "`old` must hold some text and differ from `new`. To make a new file, use write_file."
                .to_owned(),
        );
    }
    // Models write \n regardless of the file's line endings.
    let to_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let is_crlf = content.contains("\r\n") && content.contains(&to_crlf(old));
    let [old, new] = [old, new].map(|text| {
        if is_crlf {
            to_crlf(text)
        } else {
            text.to_owned()
        }
    });
    let replaced = match (content.find(&old), content.rfind(&old)) {
        (Some(first), Some(last)) if first == last => Ok(content.replacen(&old, &new, 1)),
        (Some(_), _) => Err(MatchError::Ambiguous),
        (None, _) => replace_lines(
            content,
            &Vec::from_iter(old.lines()),
            &Vec::from_iter(new.lines()),
            None,
        ),
    };
    replaced.map_err(|error| match error {
        MatchError::Ambiguous => {
            "`old` occurs more than once. Include more of the lines around it.".to_owned()
        }
        MatchError::NotFound => {
            format!(
                "`old` is not in the file. The nearest lines are:\n{}",
                find_nearest_lines(content, &old)
            )
        }
    })
}

fn find_nearest_lines(content: &str, old: &str) -> String {
    let first = text::to_single_line(old.trim().lines().next().unwrap_or_default(), 200);
    let measure_similarity =
        |line: &str| (strsim::sorensen_dice(&text::to_single_line(line, 200), &first) * 1e3) as u32;
    let nearest_index = content
        .lines()
        .enumerate()
        .max_by_key(|(_, line)| measure_similarity(line))
        .map_or(0, |(index, _)| index);
    content
        .lines()
        .skip(nearest_index.saturating_sub(1))
        .take(old.lines().count() + 2)
        .collect::<Vec<_>>()
        .join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::replace_unique;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn edit_is_independent_of_line_endings([content, old, new] in ["[ab回\n]{0,12}\n", "[ab回\n]{0,3}", "[a回\n]{0,3}"]) {
            let edited = replace_unique(&content, &old, &new).ok();
            let matches = content.char_indices().filter(|(offset, _)| content[*offset..].starts_with(&old)).count();
            prop_assert_eq!(edited.is_some(), matches == 1 && !old.is_empty() && old != new);
            let edited_crlf = replace_unique(&content.replace('\n', "\r\n"), &old, &new).ok();
            prop_assert_eq!(edited_crlf, edited.map(|text| text.replace('\n', "\r\n")));
        }
    }

    #[test]
    fn line_endings_and_byte_order_mark_are_preserved() {
        assert_eq!(
            replace_unique("\u{feff}a\r\nb\r\nc\r\n", "a\nb", "x\ny").unwrap(),
            "\u{feff}x\r\ny\r\nc\r\n"
        );
    }

    #[test]
    fn unique_match_with_other_indentation_is_applied_in_file_style() {
        let (old, new) = (
            "    if a:\n        b()",
            "    if a:\n        if c:\n            b()",
        );
        assert_eq!(
            replace_unique("def f():\n\tif a:\n\t\tb()\n", old, new).unwrap(),
            "def f():\n\tif a:\n\t\tif c:\n\t\t\tb()\n"
        );
        assert_eq!(
            replace_unique("if a:\n    b()\n    c()", "b()\nc()", "c()\nd()").unwrap(),
            "if a:\n    c()\n    d()"
        );
        assert!(
            replace_unique("\tb()\n\t\tb()\n", "  b()", "  c()")
                .unwrap_err()
                .contains("more than once")
        );
        assert!(
            replace_unique("\ta()\n\t\tb()\n", "  a()\n  b()", "  c()")
                .unwrap_err()
                .contains("not in the file")
        );
    }

    #[test]
    fn overlapping_matches_are_ambiguous() {
        assert!(
            replace_unique("aaa", "aa", "b")
                .unwrap_err()
                .contains("more than once")
        );
    }

    #[test]
    fn missing_text_error_shows_nearest_lines() {
        let message = replace_unique(
            "import os\n\n\n\ndef total(items):\n    pass\n",
            "def total(item):",
            "x",
        )
        .unwrap_err();
        assert!(message.contains("def total(items):") && !message.contains("import"));
    }
}
