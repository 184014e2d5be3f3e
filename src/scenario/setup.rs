//! `[setup]` in `scenario.toml`: the packages that a scenario needs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

/// Installed once into a cache, before the clock starts, and read-only at `$DEPS` afterwards.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    /// Python packages, each as `name==version`.
    #[serde(default)]
    pub pip: Vec<PinnedPackage>,
    /// A shell line, run with the network in a copy of the starter.
    #[serde(default)]
    pub run: String,
    /// Variables for every command. A value may start with `$DEPS`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

impl Setup {
    pub fn installs_packages(&self) -> bool {
        !self.pip.is_empty() || self.has_run()
    }

    pub fn has_run(&self) -> bool {
        !self.run.trim().is_empty()
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(rename = "Pinned")]
pub struct PinnedPackage(pub String);

impl TryFrom<String> for PinnedPackage {
    type Error = String;

    fn try_from(package: String) -> Result<Self, String> {
        static PINNED_PACKAGE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^\w[\w.-]*(\[[\w.,-]+\])?==\d[\w.!+-]*$").expect("a valid pattern")
        });
        if PINNED_PACKAGE_PATTERN.is_match(&package) {
            Ok(Self(package))
        } else {
            Err(format!(
                "`{package}` is not pinned; write name==version, as in \"pytest==8.3.4\""
            ))
        }
    }
}
