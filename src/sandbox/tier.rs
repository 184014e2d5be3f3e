//! The confinement mechanisms, strongest first.

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[strum(serialize_all = "lowercase")]
pub enum Tier {
    Namespaces,
    Landlock,
    Seatbelt,
    Off,
}

impl Tier {
    /// Describes what this tier leaves unconfined.
    pub fn describe_limitations(self) -> Option<&'static str> {
        match self {
            Self::Namespaces => None,
            Self::Landlock => {
                Some("file names and command lines outside the workspace are visible")
            }
            Self::Seatbelt => Some(
                "untested on a real Mac; memory is not capped and a daemon can outlive its command",
            ),
            Self::Off => Some("the model's code runs with your files and your network"),
        }
    }
}
