//! Extracts the file content from the JSON arguments of a `write_file` call while they stream.

/// Its output is a line with the path (empty if the path comes later), then the content, ending in
/// a line break.
#[derive(Default)]
pub struct FileContentParser {
    depth: usize,
    /// Between a top-level key's colon and the end of its value.
    in_value: bool,
    in_string: bool,
    /// An incomplete escape sequence.
    escape: String,
    key: String,
    path: String,
    is_path_emitted: bool,
    is_line_open: bool,
}

impl FileContentParser {
    /// Returns the output that `chunk` of the arguments adds.
    pub fn parse_chunk(&mut self, chunk: &str) -> String {
        let mut code = String::new();
        for character in chunk.chars() {
            if self.in_string {
                self.scan_string(character, &mut code)
            } else {
                self.scan_structure(character)
            }
        }
        if code.is_empty() || std::mem::replace(&mut self.is_path_emitted, true) {
            return code;
        }
        format!("{}\n{code}", self.path.replace('\n', " "))
    }

    pub fn is_closed(&self) -> bool {
        self.depth == 0
    }

    fn scan_structure(&mut self, character: char) {
        match character {
            '{' | '[' => self.depth += 1,
            '}' | ']' => self.depth = self.depth.saturating_sub(1),
            ':' if self.depth == 1 => self.in_value = true,
            ',' if self.depth == 1 => {
                self.in_value = false;
                self.key.clear();
            }
            '"' => self.in_string = true,
            _ => {}
        }
    }

    fn scan_string(&mut self, character: char, code: &mut String) {
        if character == '\\' || !self.escape.is_empty() {
            self.escape.push(character);
            if let Some(decoded) = decode_escape(&self.escape) {
                self.escape.clear();
                self.push_char(decoded, code);
            }
        } else if character == '"' {
            self.in_string = false;
            if self.is_line_open {
                self.push_char('\n', code);
            }
        } else {
            self.push_char(character, code);
        }
    }

    fn push_char(&mut self, character: char, code: &mut String) {
        match (self.depth, self.in_value, self.key.as_str()) {
            (1, false, _) => self.key.push(character),
            (1, true, "path") => self.path.push(character),
            (1, true, "content") => {
                code.push(character);
                self.is_line_open = character != '\n';
            }
            _ => {}
        }
    }
}

/// Returns `None` while `sequence` is incomplete.
fn decode_escape(sequence: &str) -> Option<char> {
    let length = match sequence.as_bytes() {
        [
            _,
            b'u',
            b'd' | b'D',
            b'8' | b'9' | b'a' | b'b' | b'A' | b'B',
            ..,
        ] => r"\ud83d\ude00".len(),
        [_, b'u', ..] => r"\u00e9".len(),
        _ => r"\n".len(),
    };
    (sequence.len() >= length).then(|| {
        serde_json::from_str(&format!("\"{sequence}\"")).unwrap_or(char::REPLACEMENT_CHARACTER)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn parse_by_character(arguments: &str) -> String {
        let mut content = FileContentParser::default();
        arguments
            .chars()
            .map(|character| content.parse_chunk(&character.to_string()))
            .collect()
    }

    #[test]
    fn surrogate_pairs_join_and_nested_keys_are_ignored() {
        let arguments =
            r#"{"x": {"content": "no"}, "content": "\ud83d\ude00 \u00e9", "path": "late"}"#;
        assert_eq!(parse_by_character(arguments), "\n😀 é\n");
        assert_eq!(
            FileContentParser::default().parse_chunk(arguments),
            "late\n😀 é\n"
        );
    }

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn any_content_is_decoded_unchanged(content in "(?s).{0,60}") {
            let arguments = json!({"path": "a.py", "content": format!("{content}\n")}).to_string();
            prop_assert_eq!(parse_by_character(&arguments), format!("a.py\n{content}\n"));
        }

        #[test]
        fn invalid_arguments_give_same_output_for_any_chunking(
            content in r#"(\\(u(d83d|de00|[0-9a-f回]{0,4}))?|[{}\[\]",:n回]|"content":"){0,24}"#,
        ) {
            let arguments = format!(r#"{{"path":"a","content":"{content}"#);
            prop_assert_eq!(parse_by_character(&arguments), FileContentParser::default().parse_chunk(&arguments));
        }
    }
}
