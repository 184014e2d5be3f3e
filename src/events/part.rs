//! The switches that a harness is made of.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumMessage, EnumString};

// The variants' names and order are hashed into harness versions: append new ones, and never rename
// one.
/// One part of a harness. Each variant's comment is also its description on screen and in reports.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumIter,
    EnumMessage,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    /// Standing rules from the harness, the scenario and the workspace
    Rules,
    /// Skills, loaded when the model asks for one
    Skills,
    /// The visible checks are listed in the prompt
    Rubric,
    /// Tools to read, write, search and run
    Tools,
    /// Tools from MCP servers
    Mcp,
    /// The checks decide when the work is done
    Gate,
    /// What failed goes back to the model
    Findings,
    /// A living memory of attempts and scores
    Memory,
    /// The starter is checked before the first change
    Baseline,
    /// Judged findings go back one at a time
    OneChange,
    /// The best checkpoint is delivered, not the last
    KeepBest,
    /// Stops when scores no longer improve
    Plateau,
    /// The model can ask the user
    Ask,
    /// A plateau asks the user before stopping
    AskOnPlateau,
    /// Each iteration starts a new conversation
    FreshContext,
    /// Each iteration starts from the starter again
    FreshWorkspace,
    /// The model keeps a progress file, and stops when nothing changes
    Progress,
    /// The user types each follow-up
    Manual,
    /// Continues past a metric's target until a plateau
    PastTarget,
}

impl Part {
    /// Returns the part without which this one cannot work.
    pub fn get_prerequisite(self) -> Option<Self> {
        match self {
            Self::Skills | Self::Mcp => Some(Self::Tools),
            Self::Findings | Self::OneChange | Self::KeepBest | Self::Plateau => Some(Self::Gate),
            Self::AskOnPlateau | Self::PastTarget => Some(Self::Plateau),
            Self::Rules
            | Self::Rubric
            | Self::Tools
            | Self::Gate
            | Self::Memory
            | Self::Baseline
            | Self::Ask
            | Self::FreshContext
            | Self::FreshWorkspace
            | Self::Progress
            | Self::Manual => None,
        }
    }

    /// Whether this part and all of its prerequisites are in `parts`.
    pub fn is_active_in(self, parts: &BTreeSet<Self>) -> bool {
        parts.contains(&self)
            && self
                .get_prerequisite()
                .is_none_or(|prerequisite| prerequisite.is_active_in(parts))
    }

    pub fn get_description(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }
}
