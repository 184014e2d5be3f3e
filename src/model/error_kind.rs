//! Classifies a provider's error response.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderErrorKind {
    /// An overloaded server, or a stream that was interrupted or stalled.
    Transient,
    RateLimit,
    Unreachable,
    ToolsUnsupported,
    ContextFull,
    /// The chat template rejects a message role or the order of roles.
    InvalidRoles,
    /// The server could not parse the tool call that the model wrote.
    MalformedToolCall,
    InvalidKey,
    NoCredit,
    ModelNotFound,
    /// Any other error that the same request would cause again.
    Rejected,
}

const NO_CREDIT_PATTERNS: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_error",
    "_spend_limit_",
    "credit balance is too low",
    "specified api usage limits",
];
const CONTEXT_FULL_PATTERNS: &[&str] = &[
    "context_length_exceeded",              // OpenAI, Groq
    "context length",                       // OpenAI, OpenRouter, vLLM, Ollama, Mistral
    "context window",                       // OpenAI
    "exceed_context_size",                  // llama.cpp
    "context size",                         // llama.cpp
    "context limit",                        // Anthropic
    "prompt is too long",                   // Anthropic
    "request_too_large",                    // Anthropic
    "prompt too long",                      // Ollama
    "exceeds the maximum number of tokens", // Gemini, Vertex
    "but model only supports up to",        // Vertex
    "input is too long",                    // Bedrock
    "maximum prompt length",                // xAI
    "maximum model length",                 // vLLM
    "reduce the length of the",             // Groq
    "maximum allowed input length",         // OpenRouter
    "exceeded model token limit",           // Kimi
    "range of input length",                // Qwen
    "input too long",
    "too many input tokens",
];
const MALFORMED_TOOL_CALL_PATTERNS: &[&str] = &[
    "tool_use_failed",                           // Groq
    "output_parse_failed",                       // Groq
    "failed to call a function",                 // Groq
    "tool call validation failed",               // Groq
    "failed to parse tool call",                 // Groq, llama.cpp
    "failed to parse input at pos",              // llama.cpp
    "model produced output that does not match", // llama.cpp, LM Studio
    "tokens remaining in message header",        // vLLM
    "error parsing tool call",                   // Ollama
    "invalid sequence as part of tooluse",       // Bedrock
    "malformed_function_call",                   // Gemini, Vertex
    "returned invalid tool call arguments",      // Ollama
];
/// Ollama forwards the errors of its tool call parsers unchanged, with status 500 or in the stream.
/// With another status, the same words describe the request.
const TOOL_PARSER_ERROR_PREFIXES: &[&str] = &[
    "xml syntax error",
    "failed to parse xml",
    "failed to parse json",
    "failed to parse arguments",
    "failed to parse value for",
    "failed to parse function call",
    "failed to parse laguna",
    "mismatched arg_key",
    "parse glimmer call",
];
/// Members of an error object that hold model output or echo the request.
const QUOTED_MEMBERS: &[&str] = &["failed_generation", "input", "flagged_input"];
/// In a message, the text after one of these is model output or an echo of the request.
const QUOTATION_MARKERS: &[&str] = &[
    "raw=",
    "last read:",
    "'input':",
    "\"input\":",
    "input_value=",
    "failed_generation\":",
    "failed_generation':",
];
const INVALID_ROLES_PATTERNS: &[&str] = &[
    "roles must alternate",                 // Mistral and Gemma templates
    "roles are supported",                  // Mistral templates
    "after role 'tool'",                    // Mistral
    "system role not supported",            // Gemma 2 template
    "does not support 'system'",            // OpenAI
    "developer instruction is not enabled", // Gemma on the Gemini API
];
const UNSUPPORTED_PATTERNS: &[&str] = &[
    "not support",
    "n't support",
    "unsupported",
    "not enabled",
    "unrecognized",
    "no endpoints",
    "--jinja",
    "--enable-auto-tool-choice",
];
/// An error about one tool, a setting or a model name does not mean that tools are unsupported.
const PARAMETER_ERROR_PATTERNS: &[&str] =
    &["schema", "tools[", "tools.0", "effort", "is not found"];

/// `status` decides whether to retry. The text only identifies errors that a retry cannot fix.
pub fn classify_error(status: u64, error: &Value, message: &str) -> ProviderErrorKind {
    let mut server_text = String::new();
    append_server_text(&message.into(), &mut server_text);
    append_server_text(error, &mut server_text);
    let contains_any =
        |patterns: &[&str]| patterns.iter().any(|pattern| server_text.contains(pattern));
    // llama.cpp reports permanent errors as 500, and Bedrock reports model errors as 424.
    let is_request_error = matches!(status, 400 | 404 | 413 | 422 | 424 | 500 | 501);
    let is_parser_error = status == 500
        && TOOL_PARSER_ERROR_PREFIXES
            .iter()
            .any(|prefix| server_text.starts_with(prefix));
    // This test comes first, because these errors can quote model output without a marker.
    if is_parser_error || is_request_error && contains_any(MALFORMED_TOOL_CALL_PATTERNS) {
        ProviderErrorKind::MalformedToolCall
    } else if status == 402
        || contains_any(NO_CREDIT_PATTERNS)
        || status == 429 && contains_any(&["perday"])
    {
        ProviderErrorKind::NoCredit
    } else if status == 429 {
        ProviderErrorKind::RateLimit
    } else if matches!(status, 401 | 403)
        || contains_any(&["api_key_invalid", "authentication_error"])
    {
        ProviderErrorKind::InvalidKey
    } else if is_request_error && contains_any(INVALID_ROLES_PATTERNS) {
        ProviderErrorKind::InvalidRoles
    } else if status == 413 || is_request_error && contains_any(CONTEXT_FULL_PATTERNS) {
        ProviderErrorKind::ContextFull
    } else if is_request_error
        && contains_any(&["tool", "function call"])
        && contains_any(UNSUPPORTED_PATTERNS)
        && !contains_any(PARAMETER_ERROR_PATTERNS)
    {
        ProviderErrorKind::ToolsUnsupported
    } else if status == 404
        || contains_any(&["model_not_found", "not a valid model", "model not exist"])
    {
        ProviderErrorKind::ModelNotFound
    } else if contains_any(&["rate_limit_e"]) {
        ProviderErrorKind::RateLimit
    } else if matches!(status, 408 | 409 | 500..) {
        ProviderErrorKind::Transient
    } else {
        ProviderErrorKind::Rejected
    }
}

/// Returns `message` in lowercase, up to the first quotation of model output or of the request.
pub fn strip_quotation(message: &str) -> String {
    let mut message = message.to_lowercase();
    for marker in QUOTATION_MARKERS {
        if let Some(offset) = message.find(marker) {
            message.truncate(offset);
        }
    }
    message
}

/// Appends the strings in `error` that the server wrote itself.
fn append_server_text(error: &Value, server_text: &mut String) {
    match error {
        // Gateways embed the upstream JSON error as a string.
        Value::String(text)
            if let Ok(upstream @ (Value::Object(_) | Value::Array(_))) =
                serde_json::from_str(text) =>
        {
            append_server_text(&upstream, server_text)
        }
        Value::String(text) => {
            server_text.push_str(&strip_quotation(text));
            server_text.push('\n');
        }
        Value::Array(elements) => {
            for element in elements {
                append_server_text(element, server_text);
            }
        }
        Value::Object(members) => {
            for (key, value) in members {
                if !QUOTED_MEMBERS.contains(&key.as_str()) {
                    append_server_text(value, server_text);
                }
            }
        }
        _ => {}
    }
}
