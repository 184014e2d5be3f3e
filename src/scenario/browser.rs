//! The settings of a `browser` check.

use color_eyre::eyre::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::patterns::TextPattern;
use crate::toml_file;

const PHONE_WIDTH: u32 = 375;
const DESKTOP_WIDTH: u32 = 1280;

#[derive(Clone, Debug)]
pub struct BrowserCheck {
    pub page: Option<PagePath>,
    pub width: Option<u32>,
    pub steps: Vec<BrowserStep>,
    pub audits: Vec<PageAudit>,
}

impl BrowserCheck {
    pub fn get_viewport_width(&self) -> u32 {
        let is_phone =
            self.audits.contains(&PageAudit::Overflow) || self.audits.contains(&PageAudit::Touch);
        self.width
            .unwrap_or(if is_phone { PHONE_WIDTH } else { DESKTOP_WIDTH })
    }

    pub(super) fn into_validated(self) -> Result<Self> {
        ensure!(
            !self.steps.is_empty() || !self.audits.is_empty(),
            "kind \"browser\" needs `steps` or `gates`"
        );
        ensure!(
            (200..=4000).contains(&self.get_viewport_width()),
            "`width` is from 200 to 4000 pixels"
        );
        Ok(self)
    }
}

/// A property that is measured on the page as it loads, and again after the steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "Gate")]
pub enum PageAudit {
    /// No uncaught exception and no `console.error`.
    Console,
    /// No request fails or is answered with 400 or above.
    Requests,
    /// Nothing makes the page scroll sideways on a phone, and no content is cut off at its edge.
    Overflow,
    /// Controls, images and dialogs have accessible names.
    Names,
    /// No visible content is hidden from assistive technology.
    Hidden,
    /// Controls are at least 24 by 24 pixels on a phone.
    Touch,
    /// Layout shifts during loading add up to 0.1 or less.
    Shift,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, strum::Display)]
#[schemars(rename = "Key")]
pub enum BrowserKey {
    Enter,
    Escape,
    Tab,
    Space,
    ArrowLeft,
    ArrowUp,
    ArrowRight,
    ArrowDown,
}

#[derive(Clone, Debug, JsonSchema)]
#[schemars(rename = "Step", with = "BrowserStepEntry")]
pub enum BrowserStep {
    Open(PagePath),
    Reload,
    Click(String),
    Fill {
        selector: String,
        value: String,
    },
    Press(BrowserKey),
    Expect {
        selector: String,
        text: Option<TextPattern>,
        count: Option<usize>,
    },
}

/// One of `open`, `reload`, `click`, `fill`, `press` and `expect`. Elements are named by CSS
/// selectors.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "WrittenStep")]
struct BrowserStepEntry {
    /// Loads this path.
    open: Option<PagePath>,
    /// Loads the address that the page has now.
    #[serde(default)]
    reload: bool,
    /// Clicks the first visible match with the mouse.
    click: Option<String>,
    /// Types over the text of this field, or sets a select, date, time, colour or range field.
    fill: Option<String>,
    /// fill: the new text.
    with: Option<String>,
    press: Option<BrowserKey>,
    /// Waits until a match is visible.
    expect: Option<String>,
    /// expect: a regular expression for its text or value.
    text: Option<TextPattern>,
    /// expect: exactly this many; 0 for none.
    count: Option<usize>,
}

impl<'de> Deserialize<'de> for BrowserStep {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        toml_file::convert_table(deserializer, |entry: BrowserStepEntry| entry.try_into())
    }
}

impl TryFrom<BrowserStepEntry> for BrowserStep {
    type Error = &'static str;

    fn try_from(step: BrowserStepEntry) -> Result<Self, Self::Error> {
        let BrowserStepEntry {
            open,
            reload,
            click,
            fill,
            with,
            press,
            expect,
            text,
            count,
        } = step;
        if fill.is_some() != with.is_some() {
            return Err("`fill` and `with` go together");
        }
        if expect.is_none() && (text.is_some() || count.is_some()) {
            return Err("`text` and `count` belong to `expect`");
        }
        let actions = [
            open.map(Self::Open),
            reload.then_some(Self::Reload),
            click.map(Self::Click),
            fill.zip(with)
                .map(|(selector, value)| Self::Fill { selector, value }),
            press.map(Self::Press),
            expect.map(|selector| Self::Expect {
                selector,
                text,
                count,
            }),
        ];
        let mut actions = actions.into_iter().flatten();
        match (actions.next(), actions.next()) {
            (Some(action), None) => Ok(action),
            _ => Err(
                "a step has exactly one of `open`, `reload`, `click`, `fill`, `press` and `expect`",
            ),
        }
    }
}

impl std::fmt::Display for BrowserStep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Open(path) => write!(f, "open {}", path.0),
            Self::Reload => f.write_str("reload"),
            Self::Click(selector) => write!(f, "click `{selector}`"),
            Self::Fill { selector, value } => write!(f, "fill `{selector}` with {value:?}"),
            Self::Press(key) => write!(f, "press {key}"),
            Self::Expect {
                selector,
                text,
                count,
            } => {
                let count = count.map_or_default(|count| format!("{count} of "));
                let text = text
                    .as_ref()
                    .map_or_default(|text| format!(" with text /{text}/"));
                write!(f, "expect {count}`{selector}`{text}")
            }
        }
    }
}

/// A path on the application's own server.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct PagePath(pub String);

impl TryFrom<String> for PagePath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        if path.starts_with('/') {
            Ok(Self(path))
        } else {
            Err(format!(
                "`{path}` is not a path on the application; start it with /"
            ))
        }
    }
}
