//! Detects servers that silently drop the start of a long prompt.

use super::message::ModelRequest;
use crate::events::Usage;

/// No server has a smaller context, so a shorter prompt cannot have been truncated.
const MIN_CONTEXT_TOKENS: u64 = 2048;

/// Whether `usage` shows that `request` was truncated, and the previous request was not.
pub fn is_newly_truncated(request: &ModelRequest<'_>, usage: Usage) -> bool {
    let was_truncated = request.find_last_usage().is_some_and(|(index, usage)| {
        let messages = &request.messages[..index];
        is_truncated(
            &ModelRequest {
                messages,
                ..*request
            },
            usage,
        )
    });
    is_truncated(request, usage) && !was_truncated
}

fn is_truncated(request: &ModelRequest<'_>, usage: Usage) -> bool {
    let sent_tokens = request.estimate_tokens();
    sent_tokens > MIN_CONTEXT_TOKENS && usage.input < sent_tokens / 2
}
