//! The error of one attempt to call a provider.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::error_kind::{ProviderErrorKind, classify_error};

#[derive(Debug)]
pub struct ProviderError {
    pub kind: ProviderErrorKind,
    pub message: String,
    /// The retry delay that the provider requests.
    pub retry_after: Option<Duration>,
    /// The request was rejected before generation, so nothing was billed.
    pub is_refused: bool,
    /// The response was an HTML page, so it did not come from the provider's API.
    pub is_html_page: bool,
}

impl ProviderError {
    pub fn new(kind: ProviderErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
            is_refused: false,
            is_html_page: false,
        }
    }

    pub fn new_refusal(kind: ProviderErrorKind, message: impl Into<String>) -> Self {
        Self {
            is_refused: true,
            ..Self::new(kind, message)
        }
    }

    pub fn new_transient(message: impl Into<String>) -> Self {
        Self::new(ProviderErrorKind::Transient, message)
    }

    /// Converts an error event in a stream with status 200. The request was accepted, so the
    /// default kind is `Transient`.
    pub fn from_stream_error(error: &Value) -> Self {
        let status = error["code"]
            .as_u64()
            .filter(|code| matches!(code, 401 | 402 | 429))
            .unwrap_or(500);
        let message = extract_message(error).map_or_else(|| error.to_string(), str::to_owned);
        Self {
            retry_after: parse_body_retry_delay(error),
            ..Self::new(classify_error(status, error, &message), message)
        }
    }

    /// Returns `None` unless `body` is an HTML page. Only `status` classifies it, never its text.
    pub fn from_html_page(status: u16, body: &str) -> Option<Self> {
        let page = body.trim_start_matches('\u{feff}').trim_start();
        let lowercase_page = page.to_ascii_lowercase();
        let has_html_tag = ["<!doctype html", "<html", "<title", "<body"]
            .iter()
            .any(|tag| lowercase_page.contains(tag));
        if !page.starts_with('<') || !has_html_tag {
            return None;
        }
        let kind = match status {
            413 => ProviderErrorKind::ContextFull,
            429 => ProviderErrorKind::RateLimit,
            // Network Authentication Required: only the user can resolve it.
            511 => ProviderErrorKind::Rejected,
            200..300 | 408 | 500.. => ProviderErrorKind::Transient,
            _ => ProviderErrorKind::Rejected,
        };
        let title = lowercase_page
            .find("<title>")
            .and_then(|offset| page[offset + "<title>".len()..].split('<').next());
        let title = title.map_or_default(|title| format!(" titled \"{}\"", title.trim()));
        let message = format!(
            "HTTP {status}: something other than the provider's API responded, with an HTML page{title}"
        );
        Some(Self {
            is_html_page: true,
            ..Self::new_refusal(kind, message)
        })
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let error = json
            .get("error")
            .filter(|error| !error.is_null())
            .unwrap_or(json);
        let message = extract_message(error).unwrap_or(body);
        let get_header = |name: &str| headers.get(name)?.to_str().ok();
        let retry_after = get_header("retry-after-ms")
            .and_then(|milliseconds| Some(parse_seconds(milliseconds)? / 1000));
        let retry_after = retry_after
            .or_else(|| parse_retry_after(get_header("retry-after")?))
            .or_else(|| parse_body_retry_delay(error));
        if let Some(error) = Self::from_html_page(status, body) {
            return Self {
                retry_after,
                ..error
            };
        }
        let kind = match (
            classify_error(status.into(), error, message),
            get_header("x-should-retry"),
        ) {
            (ProviderErrorKind::Transient | ProviderErrorKind::RateLimit, Some("false")) => {
                ProviderErrorKind::Rejected
            }
            (ProviderErrorKind::Rejected, Some("true")) => ProviderErrorKind::Transient,
            // OpenRouter sends this while requests in flight reserve the remaining credit.
            (ProviderErrorKind::NoCredit, _) if status == 402 && retry_after.is_some() => {
                ProviderErrorKind::RateLimit
            }
            (kind, _) => kind,
        };
        // A malformed call was generated, and may be billed, before the server refused it.
        Self {
            retry_after,
            is_refused: kind != ProviderErrorKind::MalformedToolCall,
            ..Self::new(kind, format!("HTTP {status}: {message}"))
        }
    }

    pub fn is_certificate_error(&self) -> bool {
        self.message.contains("certificate")
    }

    pub fn from_transport(error: reqwest::Error) -> Self {
        let is_unreachable = error.is_connect();
        let message = format_root_cause(&error.without_url());
        if is_unreachable {
            Self::new_refusal(ProviderErrorKind::Unreachable, message)
        } else {
            Self::new_transient(message)
        }
    }
}

impl From<serde_json::Error> for ProviderError {
    fn from(error: serde_json::Error) -> Self {
        Self::new_transient(format!("a stream event cannot be decoded: {error}"))
    }
}

pub fn format_root_cause(error: &dyn std::error::Error) -> String {
    error
        .source()
        .map_or_else(|| error.to_string(), format_root_cause)
}

fn extract_message(error: &Value) -> Option<&str> {
    // OpenRouter's own message is only "Provider returned error".
    [
        &error["metadata"]["raw"],
        &error["message"],
        &error["detail"],
        error,
    ]
    .into_iter()
    .find_map(Value::as_str)
}

fn parse_seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse().ok()?).ok()
}

fn parse_retry_after(value: &str) -> Option<Duration> {
    parse_seconds(value).or_else(|| {
        let retry_at = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(value)
            .ok()?;
        Some(
            retry_at
                .duration_since(jiff::Timestamp::now())
                .try_into()
                .unwrap_or_default(),
        )
    })
}

/// Google sends the retry delay in the body, such as `47s`.
fn parse_body_retry_delay(error: &Value) -> Option<Duration> {
    error["details"]
        .as_array()?
        .iter()
        .find_map(|detail| parse_seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}
