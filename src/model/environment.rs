//! Reads and normalizes environment variables and `./.env`.

use std::collections::BTreeMap;
use std::path::Path;

use color_eyre::eyre::Result;

use crate::toml_file;

/// Trims each value, and treats an empty one as unset.
pub fn drop_empty_variables(
    variables: impl IntoIterator<Item = (String, String)>,
) -> BTreeMap<String, String> {
    let trimmed = variables
        .into_iter()
        .map(|(name, value)| (name, value.trim().to_owned()));
    trimmed.filter(|(_, value)| !value.is_empty()).collect()
}

/// Some keys use the same characters as variable names, but are long and contain lowercase letters.
pub fn is_variable_name(name: &str) -> bool {
    name.chars()
        .all(|character| character.is_alphanumeric() || character == '_')
        && (name.len() < 32 || !name.contains(char::is_lowercase))
}

pub fn read_dotenv() -> Result<BTreeMap<String, String>> {
    let path = Path::new(".env");
    if !path.is_file() {
        return Ok(BTreeMap::new());
    }
    // Invalid lines are skipped. Each line is parsed separately, so that an unmatched quote does
    // not consume later lines.
    let content = toml_file::read_text(path)?;
    Ok(drop_empty_variables(
        content
            .lines()
            .flat_map(|line| dotenvy::from_read_iter(line.trim().as_bytes()))
            .flatten(),
    ))
}

/// `OLLAMA_HOST` may omit the scheme, the host or the port.
pub fn normalize_ollama_address(value: &str) -> String {
    match value.rsplit_once(':') {
        _ if value.contains("://") => value.to_owned(),
        Some(("", port)) => format!("http://127.0.0.1:{port}"),
        Some(_) if !value.ends_with(']') => format!("http://{value}"),
        _ => format!("http://{value}:11434"),
    }
}
