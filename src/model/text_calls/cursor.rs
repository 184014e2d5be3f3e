//! A forward-only reader of tokens, and of literals in JSON or Python syntax.
//!
//! A failed parse does not rewind, so no input is read twice and parsing time is linear.

use serde_json::{Map, Value};

const MAX_NESTING_DEPTH: usize = 64;
/// Gemma's string delimiter, inside which nothing is escaped.
const RAW_QUOTE: &str = "<|\"|>";

pub struct Cursor<'a> {
    pub rest: &'a str,
}

impl<'a> Cursor<'a> {
    /// Consumes `token` and the whitespace before it. Consumes nothing if `token` is not next.
    pub fn consume_token(&mut self, token: &str) -> bool {
        self.consume_any(&[token])
    }

    pub fn consume_any(&mut self, tokens: &[&str]) -> bool {
        let text = self.rest.trim_start();
        let rest = tokens.iter().find_map(|token| text.strip_prefix(token));
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    pub fn expect_token(&mut self, token: &str) -> Option<()> {
        self.consume_token(token).then_some(())
    }

    /// Returns the text before `delimiter`. If `delimiter` is missing, consumes all input.
    pub fn read_until(&mut self, delimiter: &str) -> Option<&'a str> {
        let (text, rest) = std::mem::take(&mut self.rest).split_once(delimiter)?;
        self.rest = rest;
        Some(text)
    }

    /// Reads an identifier or a number.
    pub fn read_word(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let rest = text.trim_start_matches(|character: char| {
            character.is_ascii_alphanumeric() || "_-+.".contains(character)
        });
        let word = &text[..text.len() - rest.len()];
        if word.is_empty() {
            return None;
        }
        self.rest = rest;
        Some(word)
    }

    pub fn parse_value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_NESTING_DEPTH {
            return None;
        }
        if self.consume_token("{") {
            return self.parse_members(":", "}", depth).map(Value::Object);
        }
        if self.consume_token("[") {
            let elements = self.parse_list("]", |cursor| cursor.parse_value(depth + 1));
            return elements.map(Value::Array);
        }
        match self.read_word() {
            Some("True") => Some(true.into()),
            Some("False") => Some(false.into()),
            Some("None") => Some(Value::Null),
            Some(word) => serde_json::from_str(word).ok(),
            None => self.parse_string().map(Value::String),
        }
    }

    /// Parses the members of an object or the keyword arguments of a call, through `closer`.
    pub fn parse_members(
        &mut self,
        separator: &str,
        closer: &str,
        depth: usize,
    ) -> Option<Map<String, Value>> {
        let members = self.parse_list(closer, |cursor| {
            let key = match cursor.read_word() {
                Some(word) => word.to_owned(),
                None => cursor.parse_string()?,
            };
            cursor.expect_token(separator)?;
            Some((key, cursor.parse_value(depth + 1)?))
        });
        members.map(Map::from_iter)
    }

    /// Parses comma-separated elements through `closer`. A trailing comma is allowed.
    pub fn parse_list<T>(
        &mut self,
        closer: &str,
        parse_element: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut elements = Vec::new();
        while !self.consume_token(closer) {
            elements.push(parse_element(self)?);
            if !self.consume_token(",") {
                self.expect_token(closer)?;
                break;
            }
        }
        Some(elements)
    }

    /// Accepts unescaped line breaks, which small models often write.
    fn parse_string(&mut self) -> Option<String> {
        if self.consume_token(RAW_QUOTE) {
            return self.read_until(RAW_QUOTE).map(str::to_owned);
        }
        let quote = ["\"\"\"", "'''", "\"", "'"]
            .into_iter()
            .find(|quote| self.consume_token(quote))?;
        let mut text = String::new();
        while !self.rest.starts_with(quote) {
            match self.read_char()? {
                '\\' => text.push(self.parse_escape()),
                character => text.push(character),
            }
        }
        self.rest = &self.rest[quote.len()..];
        Some(text)
    }

    /// Parses the sequence after a backslash. An unknown one, such as `\d`, keeps its backslash.
    fn parse_escape(&mut self) -> char {
        if self.rest.starts_with('\'') {
            self.read_char();
            return '\'';
        }
        for sequence in ["n", "u00e9", r"ud83d\ude00"] {
            if let Some((escape, rest)) = self.rest.split_at_checked(sequence.len())
                && let Ok(character) = serde_json::from_str(&format!("\"\\{escape}\""))
            {
                self.rest = rest;
                return character;
            }
        }
        '\\'
    }

    pub fn read_char(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let character = characters.next()?;
        self.rest = characters.as_str();
        Some(character)
    }
}
