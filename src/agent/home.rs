//! An agent's private home directory.
//!
//! Settings can define hooks that would later run outside the sandbox, so the agent gets only a
//! copy. Refreshed tokens are written back, because a refresh revokes the old token.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};
use serde_json::Value;

use super::program::Agent;
use super::secrets::Secrets;
use crate::files::{self, Directory, File, Files};

/// Substrings of the field names that a token refresh changes.
const REFRESHED_FIELD_PATTERNS: [&str; 4] = ["token", "refresh", "access", "expir"];

pub struct AgentHome {
    directory: Directory,
    logins: Vec<Login>,
}

struct Login {
    relative_path: String,
    original_path: PathBuf,
    /// The content of `original_path` at the last read or write.
    last_synced: Value,
}

impl AgentHome {
    pub fn create_home(agent: &Agent, path: &Path, secrets: &mut Secrets) -> Result<Self> {
        let mut home = Self {
            directory: Directory::open_existing(path)?,
            logins: Vec::new(),
        };
        let Some(user_home) = &agent.user_home else {
            return Ok(home);
        };
        for relative_path in agent.state_paths.iter().chain(&agent.login_paths) {
            let original = user_home.join(relative_path);
            let files = read_state_files(&original, relative_path)
                .wrap_err_with(|| format!("cannot read {}", original.display()))?;
            for (path, file) in &files {
                secrets.add_secrets_from(&file.bytes);
                home.directory.write_file(path, file)?;
            }
            if agent.login_paths.contains(relative_path)
                && let Some(file) = files.get(relative_path)
                && let Ok(credentials) = serde_json::from_slice(&file.bytes)
            {
                home.logins.push(Login {
                    relative_path: relative_path.clone(),
                    original_path: original,
                    last_synced: credentials,
                });
            }
        }
        Ok(home)
    }

    /// Adds refreshed tokens to `secrets`, and writes them back to the user's login files.
    pub fn sync_logins(&mut self, secrets: &mut Secrets) -> Result<()> {
        for login in &mut self.logins {
            let Ok(file) = self.directory.read_file(&login.relative_path) else {
                continue;
            };
            let Ok(current) = serde_json::from_slice(&file.bytes) else {
                continue;
            };
            let refreshed = merge_refreshed_tokens(&login.last_synced, &current, "");
            if refreshed != login.last_synced {
                secrets.add_secrets_from(refreshed.to_string().as_bytes());
                let save_result = login.save_credentials(&refreshed);
                login.last_synced = refreshed;
                save_result.wrap_err_with(|| {
                    format!(
                        "cannot save the refreshed login to {}",
                        login.original_path.display()
                    )
                })?;
            }
        }
        Ok(())
    }
}

impl Login {
    /// Does not overwrite a file that has changed since `last_synced`.
    fn save_credentials(&self, refreshed: &Value) -> io::Result<()> {
        let path = self.original_path.canonicalize()?;
        if serde_json::from_slice::<Value>(&std::fs::read(&path)?)? == self.last_synced {
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            write!(file, "{refreshed:#}")?;
            file.persist(&path)?;
        }
        Ok(())
    }
}

fn read_state_files(original: &Path, relative_path: &str) -> io::Result<Files> {
    if original.is_dir() {
        return Ok(files::prefix_paths(
            relative_path,
            &Directory::open_existing(original)?.read_all()?,
        ));
    }
    let mut files = Files::new();
    if original.exists() {
        files.insert(
            relative_path.to_owned(),
            File::new(std::fs::read(original)?),
        );
    }
    Ok(files)
}

/// Returns `original` with the tokens and expiry times of `current`. It adds no field, and accepts
/// no value that could be a URL or a command line.
fn merge_refreshed_tokens(original: &Value, current: &Value, field: &str) -> Value {
    let is_token = |text: &str| {
        text.starts_with(|character: char| character.is_ascii_alphanumeric())
            && !text.contains(":/")
            && text.chars().all(|character| {
                character.is_ascii_alphanumeric() || "-_.~+/=:".contains(character)
            })
    };
    let may_change = REFRESHED_FIELD_PATTERNS
        .iter()
        .any(|pattern| field.to_lowercase().contains(pattern));
    match (original, current) {
        (Value::Object(fields), _) => fields
            .iter()
            .map(|(name, value)| {
                (
                    name.clone(),
                    merge_refreshed_tokens(value, &current[name], name),
                )
            })
            .collect(),
        (Value::String(old), Value::String(new))
            if may_change && is_token(old) && is_token(new) =>
        {
            current.clone()
        }
        (Value::Number(_), Value::Number(_)) if may_change => current.clone(),
        _ => original.clone(),
    }
}
