//! Reads user-source_line TOML files, with errors that give the line and column.

use std::fmt;
use std::io::Read;
use std::path::Path;

use color_eyre::eyre::{self, WrapErr, bail, ensure, eyre};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeOwned, Deserializer, MapAccess, Visitor};

use crate::{files, text};

const MAX_BYTES: usize = 4 << 20;
const MAX_EXCERPT_COLUMNS: usize = 120;

pub fn validate_size(origin: &str, bytes: u64) -> eyre::Result<()> {
    ensure!(
        bytes <= MAX_BYTES as u64,
        "{origin} is larger than the limit of 4 MiB"
    );
    Ok(())
}

/// Decodes `bytes` as UTF-8 and normalizes line endings. Errors name `origin` as the file.
pub fn decode_text(origin: &str, bytes: &[u8]) -> eyre::Result<String> {
    validate_size(origin, bytes.len() as u64)?;
    // UTF-16 without a byte order mark is often valid UTF-8, but full of NULs.
    match str::from_utf8(bytes) {
        Ok(content) if !content.contains('\0') => Ok(files::normalize_line_endings(content)),
        Err(error) if !bytes.contains(&0) => {
            let line = bytes[..error.valid_up_to()]
                .split(|&byte| byte == b'\n')
                .count();
            bail!("{origin}:{line}: this line is not UTF-8 text. Save the file as UTF-8.")
        }
        _ => bail!("{origin} is not UTF-8 text; it may be UTF-16. Save it as UTF-8."),
    }
}

pub fn parse_toml<T: DeserializeOwned>(origin: &str, bytes: &[u8]) -> eyre::Result<T> {
    let content = decode_text(origin, bytes)?;
    toml::from_str(&content).map_err(|error| {
        let before =
            &content[..content.floor_char_boundary(error.span().map_or(0, |span| span.start))];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = before.matches('\n').count() + 1;
        let column = before[line_start..].chars().count() + 1;
        let source_line = content[line_start..].lines().next().unwrap_or_default();
        let description = explain_parse_error(error.message(), source_line);
        let excerpt = text::to_single_line(source_line, MAX_EXCERPT_COLUMNS);
        eyre!("{origin}:{line}:{column}: {description}\n  {line} | {excerpt}")
    })
}

/// Like `#[serde(try_from)]`, but an error has the line of this table, not that of the array that
/// holds it.
pub fn convert_table<'de, D: Deserializer<'de>, Entry: DeserializeOwned, T, E: fmt::Display>(
    deserializer: D,
    convert_entry: fn(Entry) -> Result<T, E>,
) -> Result<T, D::Error> {
    struct TableVisitor<Entry, T, E>(fn(Entry) -> Result<T, E>);

    impl<'de, Entry: DeserializeOwned, T, E: fmt::Display> Visitor<'de> for TableVisitor<Entry, T, E> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a table")
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            let entry = Entry::deserialize(MapAccessDeserializer::new(map))?;
            self.0(entry).map_err(de::Error::custom)
        }
    }

    deserializer.deserialize_map(TableVisitor(convert_entry))
}

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> eyre::Result<T> {
    parse_toml(&path.display().to_string(), &read_bytes(path)?)
}

pub fn read_text(path: &Path) -> eyre::Result<String> {
    decode_text(&path.display().to_string(), &read_bytes(path)?)
}

/// Reads at most `MAX_BYTES + 1` bytes, so that `decode_text` rejects a truncated file. Only
/// regular files are opened, since a FIFO could block.
pub fn read_bytes(path: &Path) -> eyre::Result<Vec<u8>> {
    let describe_failure = || format!("cannot read {}", path.display());
    ensure!(
        path.metadata().wrap_err_with(describe_failure)?.is_file(),
        "{} is not a regular file",
        path.display()
    );
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).wrap_err_with(describe_failure)?;
    file.take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .wrap_err_with(describe_failure)?;
    Ok(bytes)
}

/// Returns the parser's `message`, with a remedy if the message lacks one.
fn explain_parse_error(message: &str, line: &str) -> String {
    let description = text::to_single_line(message, 600);
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let is_syntax_error = mentions(&["quote", "invalid basic string", "key with no value"]);
    let remedy = if mentions(&["unknown field", "unknown variant"]) {
        // Serde lists the wrong name and then the valid ones, all in backticks.
        let mut names = description.split('`').skip(1).step_by(2);
        &text::format_suggestion(names.next().unwrap_or_default(), names)
    } else if is_syntax_error && line.contains(['\u{a0}', '\u{3000}', '“', '”', '‘', '’']) {
        " Retype the line with plain spaces and straight quotation marks."
    } else if mentions(&["invalid float", "invalid boolean"]) {
        " Text needs a quotation mark at each end."
    } else if mentions(&["escape", "unicode value"]) {
        " Text with backslashes goes in 'single quotation marks'."
    } else {
        return description;
    };
    format!("{description}.{remedy}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct SampleFile {
        title: String,
        timeout: Option<u32>,
    }

    #[test]
    fn line_endings_and_byte_order_mark_are_normalized() {
        let sample: SampleFile =
            parse_toml("a.toml", b"\xef\xbb\xbftitle = '''a\r\nb'''\r\n").unwrap();
        assert_eq!(sample.title, "a\nb");
        assert_eq!(
            parse_toml::<SampleFile>("a.toml", b"# A note\rtitle = '''a\rb'''\r").unwrap(),
            sample
        );
    }

    #[test]
    fn typo_error_names_its_location_and_nearest_key() {
        let error = parse_toml::<SampleFile>("a.toml", b"title = 'x'\n  timout = 3\n")
            .unwrap_err()
            .to_string();
        let expected = "a.toml:2:3: unknown field `timout`, expected `title` or `timeout`. Did you mean `timeout`?";
        assert_eq!(error, format!("{expected}\n  2 | timout = 3"));
    }

    #[test]
    fn typographic_characters_and_backslashes_get_remedy() {
        for (line, remedy) in [
            ("title =\u{a0}'a'", "plain spaces"),
            ("title = “a b”", "straight quotation marks"),
            ("title = \"a”", "straight quotation marks"),
            (r#"title = "C:\Users""#, "single quotation marks"),
            (r#"title = "\d+""#, "single quotation marks"),
        ] {
            let error = parse_toml::<SampleFile>("a.toml", line.as_bytes())
                .unwrap_err()
                .to_string();
            assert!(error.contains(remedy), "{error}");
        }
    }

    #[test]
    fn other_encodings_are_refused_with_remedy() {
        for bytes in [&b"\xff\xfea\0"[..], b"a\0=\0", b"\n# caf\xe9"] {
            let error = decode_text("a.toml", bytes).unwrap_err().to_string();
            assert!(
                error.starts_with("a.toml") && error.ends_with("as UTF-8."),
                "{error}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn parse_error_names_existing_line(content in r#"(title|timeout|[=\[\]{}"'.,#\\ 1é回😀\r\n\x1b]|"""){0,24}"#) {
            if let Err(error) = parse_toml::<SampleFile>("a.toml", content.as_bytes()) {
                let error = error.to_string();
                let line: usize = error.split(':').nth(1).unwrap().parse().unwrap();
                prop_assert!((1..=files::normalize_line_endings(&content).split('\n').count()).contains(&line), "{error}");
                prop_assert!(error.lines().count() == 2 && !error.contains(['\x1b', '\r']), "{error}");
            }
        }
    }
}
