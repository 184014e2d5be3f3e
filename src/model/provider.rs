//! One server: its address, its key, and the rate limit that all tracks share.

use std::sync::Mutex;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Response, Url};
use serde_json::Value;
use tokio::time::{self, Instant};

use super::error::ProviderError;
use super::error_kind::ProviderErrorKind;
use super::http::read_body_text;
use super::price::PriceList;
use super::protocol::Protocol;
use super::vertex::{self, Vertex};
use crate::sync::lock_mutex;
use crate::text;

const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_JSON_BYTES: usize = 32 << 20;
const MAX_MESSAGE_COLUMNS: usize = 400;
/// Shorter keys are placeholders for local servers; masking them would corrupt the message.
const MIN_SECRET_BYTES: usize = 4;

pub struct Provider {
    pub name: String,
    pub protocol: Protocol,
    pub base_url: Url,
    pub auth: Auth,
    pub is_local: bool,
    pub prices: Option<PriceList>,
    pub stall_timeout: Duration,
    pub retries: u32,
    /// The instruction for starting a local server.
    pub start_command: Option<String>,
    pub client: Client,
    pub backoff: RateLimitBackoff,
}

pub enum Auth {
    None,
    Key { variable: String, key: String },
    Vertex(Box<Vertex>),
}

/// A deadline that all tracks share after a rate limit, so that none gains time from it.
#[derive(Default)]
pub struct RateLimitBackoff(Mutex<Option<Instant>>);

impl RateLimitBackoff {
    pub fn extend_deadline(&self, delay: Duration) {
        let mut deadline = lock_mutex(&self.0);
        *deadline = (*deadline).max(Some(Instant::now() + delay));
    }

    pub fn get_remaining_delay(&self) -> Option<Duration> {
        lock_mutex(&self.0).and_then(|deadline| deadline.checked_duration_since(Instant::now()))
    }
}

impl Provider {
    /// Sends a POST with `body`, or a GET without one. `path` may end in a query. Any status other
    /// than 2xx is an error.
    pub async fn send_request(
        &self,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Response, ProviderError> {
        let mut request = match body {
            Some(body) => self.client.post(self.build_url(path)).json(body),
            None => self.client.get(self.build_url(path)),
        };
        for (name, value) in self.protocol.get_adapter().list_headers() {
            request = request.header(*name, *value);
        }
        if body.is_none()
            && let Auth::Vertex(vertex) = &self.auth
            && let Some(project) = vertex.get_quota_project()
        {
            request = request.header("x-goog-user-project", project);
        }
        if let Some((name, value)) = self.get_credentials().await? {
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                ProviderError::new_refusal(
                    ProviderErrorKind::InvalidKey,
                    "the key contains characters that are invalid in an HTTP header",
                )
            })?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        let response = request
            .send()
            .await
            .map_err(ProviderError::from_transport)?;
        let (status, headers) = (response.status(), response.headers().clone());
        if status.is_success() {
            return Ok(response);
        }
        let body = if status.is_redirection() {
            "a redirect to another address, which is not followed".to_owned()
        } else {
            read_body_text(response, MAX_ERROR_BYTES).await
        };
        Err(ProviderError::from_response(
            status.as_u16(),
            &headers,
            &body,
        ))
    }

    pub async fn fetch_json(
        &self,
        path: &str,
        body: Option<&Value>,
        timeout: Duration,
    ) -> Result<Value, ProviderError> {
        let request = async {
            let text = read_body_text(self.send_request(path, body).await?, MAX_JSON_BYTES).await;
            serde_json::from_str(&text).map_err(|_| {
                ProviderError::from_html_page(200, &text).unwrap_or_else(|| {
                    ProviderError::new(ProviderErrorKind::Rejected, "the response is not JSON")
                })
            })
        };
        time::timeout(timeout, request).await.unwrap_or_else(|_| {
            let message = format!("no response in {}", humantime::format_duration(timeout));
            Err(ProviderError::new(ProviderErrorKind::Unreachable, message))
        })
    }

    pub async fn list_models(&self, timeout: Duration) -> Result<Vec<String>, ProviderError> {
        let endpoint = match &self.auth {
            Auth::Vertex(_) => vertex::MODEL_LIST_ENDPOINT,
            Auth::None | Auth::Key { .. } => self.protocol.get_adapter().get_model_list_endpoint(),
        };
        let response = self.fetch_json(endpoint.path, None, timeout).await?;
        let models = response.get(endpoint.list_key).ok_or_else(|| {
            ProviderError::new(ProviderErrorKind::Rejected, "the response lists no models")
        })?;
        let names = models
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|model| model[endpoint.name_key].as_str());
        let names = names.map(|name| {
            name.trim_prefix("publishers/google/")
                .trim_prefix("models/")
        });
        let mut names: Vec<_> = names.map(|name| self.sanitize_message(name)).collect();
        names.sort();
        Ok(names)
    }

    /// Returns the path of a completion request for `model`.
    pub fn build_completion_path(&self, model: &str) -> String {
        let path = self.protocol.get_adapter().build_path(model);
        match &self.auth {
            Auth::Vertex(vertex) => vertex.rewrite_path(&path),
            Auth::None | Auth::Key { .. } => path,
        }
    }

    fn build_url(&self, path: &str) -> Url {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let mut url = self.base_url.clone();
        url.set_path(&format!(
            "{}/{path}",
            self.base_url.path().trim_end_matches('/')
        ));
        if let Some((name, value)) = query.split_once('=') {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    async fn get_credentials(&self) -> Result<Option<(&'static str, String)>, ProviderError> {
        let to_bearer_header = |token: &str| (AUTHORIZATION.as_str(), format!("Bearer {token}"));
        Ok(match &self.auth {
            Auth::None => None,
            Auth::Vertex(vertex) => Some(to_bearer_header(&vertex.fetch_token().await?)),
            Auth::Key { key, variable } => {
                Some(match self.protocol.get_adapter().get_key_header(variable) {
                    Some(header) => (header, key.clone()),
                    None => to_bearer_header(key),
                })
            }
        })
    }

    /// Shortens `message` to one printable line and masks the key, which servers can echo.
    pub fn sanitize_message(&self, message: &str) -> String {
        let secret = match &self.auth {
            Auth::None => None,
            Auth::Key { key, .. } => Some(key.clone()),
            Auth::Vertex(vertex) => vertex.get_last_token(),
        };
        let secrets = secret
            .as_deref()
            .into_iter()
            .chain(self.base_url.password());
        let secrets = secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES);
        let printable = text::to_printable(message).into_owned();
        text::to_single_line(
            &secrets.fold(printable, |message, secret| {
                message.replace(secret, "[key]")
            }),
            MAX_MESSAGE_COLUMNS,
        )
    }

    /// Formats `error` with its remedy. `model` is the requested model, if any.
    pub fn explain_error(&self, error: &ProviderError, model: Option<&str>) -> String {
        let message = self.sanitize_message(&error.message);
        let remedy = self.suggest_remedy(error, model);
        if error.kind == ProviderErrorKind::Unreachable {
            let address = self.base_url.origin().ascii_serialization();
            return format!(
                "cannot reach {} at {address}: {message}. {remedy}.",
                self.name
            );
        }
        format!(
            "{}: {}. {remedy}.",
            self.name,
            message.trim_end_matches('.')
        )
    }

    fn suggest_remedy(&self, error: &ProviderError, model: Option<&str>) -> String {
        let table = format!("[providers.{}]", self.name);
        match (error.kind, model) {
            _ if error.is_html_page => {
                "Check `base_url`, and any proxy, gateway or network sign-in page".into()
            }
            (ProviderErrorKind::InvalidKey, _) => match &self.auth {
                Auth::None => format!(
                    "It requires a key: set `api_key_env` under {table} in the configuration"
                ),
                Auth::Key { variable, .. } => {
                    format!("Check the key in {variable}, and that it may use this model")
                }
                Auth::Vertex(_) => "Run `gcloud auth application-default login`, or check \
                    GOOGLE_APPLICATION_CREDENTIALS and the project's access to Vertex AI"
                    .into(),
            },
            (ProviderErrorKind::NoCredit, _) => {
                "Add credit or raise the account's quota, or choose another model".into()
            }
            (ProviderErrorKind::ModelNotFound, Some(model)) => {
                match self.protocol.get_adapter().format_install_command(model) {
                    Some(command) => {
                        format!("Install it with `{command}`, or see `twintrack list models`")
                    }
                    None => format!("Check that `twintrack list models` shows `{model}`"),
                }
            }
            (ProviderErrorKind::Unreachable, _) if error.is_certificate_error() => {
                "Set SSL_CERT_FILE to its certificate authority".into()
            }
            (ProviderErrorKind::Unreachable, _) => match &self.start_command {
                Some(start_command) => start_command.clone(),
                None => "Check that it is up, and the address, the network and any proxy".into(),
            },
            (ProviderErrorKind::RateLimit, _) => {
                "Wait, lower --jobs or raise the account's rate limit".into()
            }
            (ProviderErrorKind::Transient, _) => {
                format!("Try again later, or raise `retries` under {table}")
            }
            (_, Some(_)) => {
                "Check the model's settings, and the provider's `base_url` and `protocol`".into()
            }
            (_, None) => "Check the provider's `base_url` and `protocol`".into(),
        }
    }
}
