//! Masks an agent's keys in everything that is recorded, since a command such as `env` prints them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Regex, bytes};
use serde_json::Value;

use crate::files::{File, Files};

const MASK: &str = "[key hidden]";
/// A shorter value is a placeholder for a server without authentication, and could be an ordinary
/// word.
const MIN_SECRET_BYTES: usize = 12;

/// Matches a JSON, TOML or `.env` field whose name indicates a secret.
static SECRET_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)(?:key|token|secret|password|authorization|"refresh|"access)["']?\s*[:=]\s*["']?(?:Bearer )?([\w.~+/=-]+)"#)
        .expect("a valid pattern")
});

#[derive(Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    pub fn add_secret(&mut self, secret: &str) {
        if secret.len() >= MIN_SECRET_BYTES {
            self.0.insert(secret.to_owned());
        }
    }

    /// Adds the secret fields of `settings`. A value without a digit is taken to be a variable
    /// name.
    pub fn add_secrets_from(&mut self, settings: &[u8]) {
        let settings = String::from_utf8_lossy(settings);
        let values = SECRET_FIELD
            .captures_iter(&settings)
            .filter_map(|captures| Some(captures.get(1)?.as_str()));
        for value in values {
            if value.contains(|character: char| character.is_ascii_digit()) {
                self.add_secret(value);
            }
        }
    }

    pub fn mask_text(&self, text: &str) -> String {
        self.0
            .iter()
            .rev()
            .fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    pub fn mask_json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.mask_text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.mask_json(item)).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(name, value)| (self.mask_text(name), self.mask_json(value)))
                .collect(),
            other => other.clone(),
        }
    }

    pub fn mask_files(&self, files: Files) -> Files {
        let patterns: Vec<_> = self
            .0
            .iter()
            .rev()
            .flat_map(|secret| bytes::Regex::new(&regex::escape(secret)))
            .collect();
        let mask_file = |file: File, pattern: &bytes::Regex| {
            if pattern.is_match(&file.bytes) {
                File {
                    mode: file.mode,
                    ..File::new(pattern.replace_all(&file.bytes, MASK.as_bytes()))
                }
            } else {
                file
            }
        };
        files
            .into_iter()
            .map(|(path, file)| (self.mask_text(&path), patterns.iter().fold(file, mask_file)))
            .collect()
    }

    /// Removes and returns the masked content of `stream`, except a suffix that could begin a
    /// secret.
    pub fn take_safe_prefix(&self, stream: &mut String) -> String {
        let mut text = self.mask_text(stream);
        let is_secret_prefix = |offset: &usize| {
            self.0
                .iter()
                .any(|secret| secret.starts_with(&text[*offset..]))
        };
        let held_offset = text
            .char_indices()
            .map(|(offset, _)| offset)
            .find(is_secret_prefix);
        *stream = text.split_off(held_offset.unwrap_or(text.len()));
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_is_masked_at_every_chunk_boundary() {
        let mut secrets = Secrets::default();
        secrets.add_secrets_from(
            br#"{"refresh_token": "rt-0123456789ab", "env_key": "SOME_LONG_API_KEY"}"#,
        );
        let text = "SOME_LONG_API_KEY is rt-rt-0123456789ab.";
        for split_offset in 0..text.len() {
            let mut stream = text[..split_offset].to_owned();
            let first = secrets.take_safe_prefix(&mut stream);
            stream += &text[split_offset..];
            assert_eq!(
                first + &secrets.take_safe_prefix(&mut stream),
                "SOME_LONG_API_KEY is rt-[key hidden]."
            );
        }
    }
}
