//! The arguments of a tool call.

use serde_json::Value;

pub struct ToolArguments(pub Value);

impl ToolArguments {
    pub fn get_text(&self, name: &str) -> Result<&str, String> {
        self.0[name]
            .as_str()
            .ok_or_else(|| format!("The argument `{name}` is missing or is not a string."))
    }

    pub fn get_number(&self, name: &str) -> Option<u64> {
        self.0[name]
            .as_u64()
            .or_else(|| self.0[name].as_str()?.parse().ok())
    }
}
