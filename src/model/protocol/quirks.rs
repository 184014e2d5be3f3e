//! Request parameters that are adjusted to a server's error responses.

use crate::events::Usage;

const RESERVED_REPLY_TOKENS: u64 = 8192;
/// Used when the server does not report the model's context length.
const DEFAULT_MAX_CONTEXT_TOKENS: u64 = 131_072;

/// The adjustments that a server has required so far. Each field changes in only one direction, so
/// the number of adjusted retries is finite.
#[derive(Clone, Copy, Default)]
pub struct ServerQuirks {
    pub requires_max_completion_tokens: bool,
    pub refuses_stream_options: bool,
    pub refuses_system_role: bool,
    pub requires_alternating_roles: bool,
    pub refuses_summaries: bool,
    pub refuses_encrypted_reasoning: bool,
    pub max_output_tokens: Option<u64>,
    pub context: ContextSize,
}

/// The context size in tokens that all tracks request. It grows in powers of two, because each
/// change reloads the model. It stays zero for a protocol that cannot set it.
#[derive(Clone, Copy, Default)]
pub struct ContextSize {
    pub size: u64,
    max_size: u64,
}

impl ContextSize {
    pub fn fit_prompt(&mut self, prompt_tokens: u64, max_size: Option<u64>) {
        self.max_size = max_size.unwrap_or(DEFAULT_MAX_CONTEXT_TOKENS);
        self.grow_to(
            prompt_tokens
                .saturating_add(RESERVED_REPLY_TOKENS)
                .checked_next_power_of_two()
                .unwrap_or(u64::MAX),
        );
    }

    pub fn grow_to(&mut self, size: u64) {
        self.size = self.size.max(size).min(self.max_size);
    }

    pub fn get_next_size(self) -> Option<u64> {
        (self.size < self.max_size).then(|| self.size.saturating_mul(2).min(self.max_size))
    }

    /// Whether a truncated reply with `usage` filled this context, and a larger one is available.
    pub fn is_exhausted_by(self, usage: Usage) -> bool {
        // Ollama stops a few tokens before the context is full.
        self.get_next_size().is_some() && usage.get_total_tokens().saturating_add(16) >= self.size
    }
}
