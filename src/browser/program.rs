//! Finds an installed browser.

use crate::sandbox::{Sandbox, SandboxPolicy};

/// The name in messages about a missing browser.
pub const BROWSER_NAME: &str = "Chrome or Chromium";
const PROGRAMS: [&str; 8] = [
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    // Last, since on Ubuntu it is a wrapper for a snap, which cannot start in the sandbox.
    "chromium-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];

/// Returns the first browser that is visible in `sandbox`.
pub fn find_browser(sandbox: &Sandbox) -> Option<&'static str> {
    PROGRAMS
        .into_iter()
        .find(|program| sandbox.has_program(program, &SandboxPolicy::default()))
}
