//! Key presses as a US keyboard sends them: `keydown`, the text, then `keyup`.

use serde_json::json;

use super::devtools::{BrowserTab, VisitError};
use crate::scenario::BrowserKey;

/// Of a longer text, only the end is typed and the rest is pasted, because each key costs two round
/// trips.
const MAX_TYPED_BYTES: usize = 200;
const SHIFT_MODIFIER: u8 = 8;
const SHIFTED_DIGITS: &str = ")!@#$%^&*(";
/// The unshifted and shifted characters, the `code` and the virtual key code.
const PUNCTUATION_KEYS: [(&str, &str, u32); 12] = [
    (" ", "Space", 32),
    (";:", "Semicolon", 186),
    ("=+", "Equal", 187),
    (",<", "Comma", 188),
    ("-_", "Minus", 189),
    (".>", "Period", 190),
    ("/?", "Slash", 191),
    ("`~", "Backquote", 192),
    ("[{", "BracketLeft", 219),
    ("\\|", "Backslash", 220),
    ("]}", "BracketRight", 221),
    ("'\"", "Quote", 222),
];

#[derive(Default)]
struct Keystroke {
    key: String,
    code: String,
    virtual_key_code: u32,
    text: String,
    is_shifted: bool,
}

impl Keystroke {
    fn from_name(name: &str, virtual_key_code: u32) -> Self {
        Self {
            key: name.to_owned(),
            code: name.to_owned(),
            virtual_key_code,
            ..Self::default()
        }
    }

    fn from_character(character: char) -> Self {
        let punctuation = PUNCTUATION_KEYS
            .iter()
            .find(|(characters, ..)| characters.contains(character));
        let (code, virtual_key_code, is_shifted) = if character.is_ascii_alphabetic() {
            let letter = character.to_ascii_uppercase();
            (format!("Key{letter}"), letter.into(), letter == character)
        } else if character.is_ascii_digit() {
            (format!("Digit{character}"), character.into(), false)
        } else if let Some(digit) = SHIFTED_DIGITS.find(character) {
            (format!("Digit{digit}"), u32::from('0') + digit as u32, true)
        } else if let Some((characters, code, virtual_key_code)) = punctuation {
            (
                (*code).to_owned(),
                *virtual_key_code,
                !characters.starts_with(character),
            )
        } else {
            Default::default()
        };
        Self {
            key: character.into(),
            text: character.into(),
            code,
            virtual_key_code,
            is_shifted,
        }
    }

    async fn send_events(&self, tab: &mut BrowserTab) -> Result<(), VisitError> {
        for kind in ["keyDown", "keyUp"] {
            let event = json!({
                "type": kind, "key": self.key, "code": self.code, "text": self.text,
                "windowsVirtualKeyCode": self.virtual_key_code,
                "modifiers": if self.is_shifted { SHIFT_MODIFIER } else { 0 },
            });
            tab.call_method("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }
}

pub async fn press_key(tab: &mut BrowserTab, key: BrowserKey) -> Result<(), VisitError> {
    let name = key.to_string();
    let keystroke = match key {
        BrowserKey::Tab => Keystroke::from_name(&name, 9),
        BrowserKey::Enter => Keystroke {
            text: "\r".to_owned(),
            ..Keystroke::from_name(&name, 13)
        },
        BrowserKey::Escape => Keystroke::from_name(&name, 27),
        BrowserKey::Space => Keystroke::from_character(' '),
        BrowserKey::ArrowLeft => Keystroke::from_name(&name, 37),
        BrowserKey::ArrowUp => Keystroke::from_name(&name, 38),
        BrowserKey::ArrowRight => Keystroke::from_name(&name, 39),
        BrowserKey::ArrowDown => Keystroke::from_name(&name, 40),
    };
    keystroke.send_events(tab).await
}

/// Replaces the selection in the focused field with `text`.
pub async fn type_text(tab: &mut BrowserTab, text: &str) -> Result<(), VisitError> {
    if text.is_empty() {
        return Keystroke::from_name("Backspace", 8).send_events(tab).await;
    }
    let (pasted, typed) =
        text.split_at(text.floor_char_boundary(text.len().saturating_sub(MAX_TYPED_BYTES)));
    if !pasted.is_empty() {
        tab.call_method("Input.insertText", json!({ "text": pasted }))
            .await?;
    }
    for character in typed.chars() {
        // The Enter key would submit the form, and the Tab key would leave the field.
        if character.is_control() {
            tab.call_method("Input.insertText", json!({ "text": character }))
                .await?;
        } else {
            Keystroke::from_character(character)
                .send_events(tab)
                .await?;
        }
    }
    Ok(())
}
