//! Drives Chromium inside a sandbox environment, over the DevTools protocol.

mod devtools;
mod keyboard;
mod page;
mod program;

pub use devtools::{BrowserTab, VisitError, get_string};
pub use page::BrowserPage;
pub use program::{BROWSER_NAME, find_browser};
