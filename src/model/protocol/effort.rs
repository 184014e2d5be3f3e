//! Converts a reasoning effort for models that accept only a token budget.

pub fn get_thinking_budget(effort: &str) -> Option<u64> {
    match effort {
        "none" => Some(0),
        "minimal" => Some(1024),
        "low" => Some(2048),
        "medium" => Some(8192),
        "high" | "xhigh" | "max" => Some(24_576),
        _ => None,
    }
}
