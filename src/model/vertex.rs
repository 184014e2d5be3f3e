//! Google's Vertex AI, which takes application default credentials instead of a key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use color_eyre::eyre::{OptionExt, Result, WrapErr, ensure};
use gcp_auth::{ConfigDefaultCredentials, CustomServiceAccount, TokenProvider};
use reqwest::Url;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::error::{ProviderError, format_root_cause};
use super::error_kind::ProviderErrorKind;
use super::protocol::ModelListEndpoint;
use crate::sync::lock_mutex;
use crate::toml_file;

pub const CREDENTIALS_VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
pub const MODEL_LIST_ENDPOINT: ModelListEndpoint = ModelListEndpoint {
    path: "v1beta1/publishers/google/models?pageSize=300",
    list_key: "publisherModels",
    name_key: "name",
};
const GCLOUD_LOGIN: &str = ".config/gcloud/application_default_credentials.json";
const SCOPES: &[&str] = &["https://www.googleapis.com/auth/cloud-platform"];

pub struct Vertex {
    project: String,
    location: String,
    /// The JSON of the key file. Without one, the user's `gcloud` login is used.
    service_account: Option<String>,
    tokens: OnceCell<Box<dyn TokenProvider>>,
    last_token: Mutex<Option<String>>,
}

impl Vertex {
    pub fn find_credentials_file(env: &BTreeMap<String, String>) -> Option<PathBuf> {
        let find_login_file =
            || Some(Path::new(env.get("HOME")?).join(GCLOUD_LOGIN)).filter(|path| path.is_file());
        env.get(CREDENTIALS_VARIABLE)
            .map(PathBuf::from)
            .or_else(find_login_file)
    }

    pub fn new(env: &BTreeMap<String, String>) -> Result<Self> {
        let path = Self::find_credentials_file(env).ok_or_eyre(
            "vertex needs credentials. Run `gcloud auth application-default login`, \
             or set GOOGLE_APPLICATION_CREDENTIALS to a service account's key file.",
        )?;
        let origin = path.display().to_string();
        let content = toml_file::read_text(&path)?;
        let file: Value = serde_json::from_str(&content)
            .wrap_err(format!("{origin} is not a credentials file"))?;
        let is_service_account = file["private_key"].is_string();
        ensure!(
            is_service_account || path.ends_with(GCLOUD_LOGIN),
            "{origin} is not a service account's key file. Unset {CREDENTIALS_VARIABLE} to use your gcloud login."
        );
        let project = env.get("GOOGLE_CLOUD_PROJECT").map(String::as_str);
        let project = project
            .or(file["project_id"].as_str())
            .or(file["quota_project_id"].as_str());
        let project = project
            .ok_or_eyre("vertex needs a project. Set GOOGLE_CLOUD_PROJECT.")?
            .to_owned();
        let location = env
            .get("GOOGLE_CLOUD_LOCATION")
            .map_or("global", String::as_str)
            .to_owned();
        ensure!(
            location
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || character == '-'),
            "GOOGLE_CLOUD_LOCATION must be a location such as `global` or `us-central1`"
        );
        let service_account = is_service_account.then_some(content);
        Ok(Self {
            project,
            location,
            service_account,
            tokens: OnceCell::new(),
            last_token: Mutex::default(),
        })
    }

    pub fn build_base_url(&self) -> Result<Url> {
        let host = match self.location.as_str() {
            "global" => "aiplatform".to_owned(),
            regions @ ("us" | "eu") => format!("aiplatform.{regions}.rep"),
            region => format!("{region}-aiplatform"),
        };
        Ok(format!("https://{host}.googleapis.com").parse()?)
    }

    /// User credentials belong to no project, so a request without a project in its path must name
    /// the project to bill.
    pub fn get_quota_project(&self) -> Option<&str> {
        self.service_account.is_none().then_some(&self.project)
    }

    /// Converts a Gemini API path to the Vertex AI path for this project and location.
    pub fn rewrite_path(&self, gemini_path: &str) -> String {
        let prefix = format!(
            "v1beta1/projects/{}/locations/{}/publishers/google",
            self.project, self.location
        );
        gemini_path.replacen("v1beta", &prefix, 1)
    }

    pub async fn fetch_token(&self) -> Result<String, ProviderError> {
        let to_key_error = |error| {
            ProviderError::new_refusal(
                ProviderErrorKind::InvalidKey,
                format!("no access token: {}", format_root_cause(&error)),
            )
        };
        let tokens = self
            .tokens
            .get_or_try_init(|| self.create_token_provider())
            .await
            .map_err(to_key_error)?;
        let token = tokens
            .token(SCOPES)
            .await
            .map_err(to_key_error)?
            .as_str()
            .to_owned();
        *lock_mutex(&self.last_token) = Some(token.clone());
        Ok(token)
    }

    pub fn get_last_token(&self) -> Option<String> {
        lock_mutex(&self.last_token).clone()
    }

    async fn create_token_provider(&self) -> Result<Box<dyn TokenProvider>, gcp_auth::Error> {
        Ok(match &self.service_account {
            Some(key) => Box::new(CustomServiceAccount::from_json(key)?),
            None => Box::new(ConfigDefaultCredentials::new().await?),
        })
    }
}
