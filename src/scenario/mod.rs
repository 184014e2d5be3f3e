//! Loads and validates the files that users write: scenarios, rubrics, harnesses and skills.
//!
//! Loading only reads. No code of a scenario runs until a race or `check` starts it in the sandbox.

mod browser;
mod check;
mod check_kinds;
mod harness;
mod limits;
mod loader;
mod manifest;
mod mcp_file;
mod patterns;
mod plugin;
mod rubric;
mod rules;
mod setup;
mod skill;
mod source;
mod variables;

pub use browser::{BrowserCheck, BrowserKey, BrowserStep, PageAudit, PagePath};
pub use check::{Check, CheckDefinition};
pub use check_kinds::{
    JudgeCheck, JudgeSubject, MetricCheck, ShellCommand, StructureCheck, TrajectoryCheck,
};
pub use harness::{Harness, HarnessFile, ToolPolicy};
pub use limits::{LimitOverrides, compute_spending_cap};
pub use loader::{Scenario, is_apple_double};
pub use manifest::{AppConfig, Manifest};
pub use mcp_file::SANDBOX_VARIABLES;
pub use patterns::{ArgumentSchema, CallPattern, Globs, TextPattern};
pub use plugin::{McpServer, McpTransport};
pub use rubric::RubricFile;
pub use rules::{ExpandedRule, RULE_FILES, Rule, is_rule_file};
pub use setup::Setup;
pub use skill::Skill;
