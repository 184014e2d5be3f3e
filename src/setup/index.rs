//! The user's package index settings, which are all of the user's environment that an installer
//! receives.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use crate::files::{File, Files};
use crate::sandbox::Mount;

/// Variables that select package sources. Those that select a destination, such as `PIP_TARGET`,
/// are omitted.
static INDEX_VARIABLE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let topics =
        "index|registr|proxy|cert|cafile|cainfo|ssl|tls|trusted_host|find_links|timeout|retries";
    Regex::new(&format!(
        "(?i)^(pip|uv|npm_config|yarn|corepack|cargo)_.*({topics})"
    ))
    .expect("a valid pattern")
});
static PATH_VARIABLE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?im)^\s*\w*(?:find.links|index.url|cert|cafile|cainfo)\s*=(.*(?:\n[ \t]+\S+$)*)")
        .expect("a valid pattern")
});
const CARGO_TABLES: [&str; 5] = ["source", "registries", "registry", "http", "net"];

pub struct IndexSettings {
    pub variables: BTreeMap<String, String>,
    /// Files for the installer's temporary home directory.
    pub home_files: Files,
}

impl IndexSettings {
    pub fn from_environment(env: &BTreeMap<String, String>) -> Self {
        let get_path_variable = |name: &str| env.get(name).map(PathBuf::from);
        let in_home = |path: &str| Some(get_path_variable("HOME")?.join(path));
        let in_config_home = |path: &str| {
            Some(
                get_path_variable("XDG_CONFIG_HOME")
                    .or_else(|| in_home(".config"))?
                    .join(path),
            )
        };
        let in_cargo_home = |path: &str| {
            Some(
                get_path_variable("CARGO_HOME")
                    .or_else(|| in_home(".cargo"))?
                    .join(path),
            )
        };
        let read_first = |candidates: &[Option<PathBuf>]| {
            candidates
                .iter()
                .flatten()
                .find_map(|path| std::fs::read_to_string(path).ok())
        };
        let pip_candidates = [
            get_path_variable("PIP_CONFIG_FILE"),
            in_config_home("pip/pip.conf"),
            in_home("Library/Application Support/pip/pip.conf"),
            in_home(".pip/pip.conf"),
        ];
        let files = [
            // pip reads both, and the second wins, as the user's file does over the system's.
            (".pip/pip.conf", read_first(&[Some("/etc/pip.conf".into())])),
            (".config/pip/pip.conf", read_first(&pip_candidates)),
            (
                ".config/uv/uv.toml",
                read_first(&[in_config_home("uv/uv.toml")]),
            ),
            (
                ".npmrc",
                read_first(&[
                    get_path_variable("NPM_CONFIG_USERCONFIG"),
                    get_path_variable("npm_config_userconfig"),
                    in_home(".npmrc"),
                ]),
            ),
            (
                ".cargo/config.toml",
                read_first(&[in_cargo_home("config.toml"), in_cargo_home("config")])
                    .and_then(|text| extract_cargo_sources(&text)),
            ),
        ];
        let mut variables = env.clone();
        variables.retain(|name, _| INDEX_VARIABLE_PATTERN.is_match(name));
        variables.insert("PIP_DISABLE_PIP_VERSION_CHECK".to_owned(), "1".to_owned());
        let home_files = files
            .into_iter()
            .filter_map(|(path, text)| Some((path.to_owned(), File::new(text?))))
            .collect();
        Self {
            variables,
            home_files,
        }
    }

    /// The certificates and local directories of packages that the settings name.
    pub fn iter_mounts(&self) -> impl Iterator<Item = Mount> + use<> {
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let texts: Vec<_> = variables
            .chain(
                self.home_files
                    .values()
                    .filter_map(File::as_text)
                    .map(str::to_owned),
            )
            .collect();
        let values = texts
            .iter()
            .flat_map(|text| PATH_VARIABLE_PATTERN.captures_iter(text))
            .filter_map(|captures| captures.get(1));
        let words = values.flat_map(|value| value.as_str().split_whitespace());
        let paths = words.map(|word| {
            PathBuf::from(word.trim_matches(['"', '\'']).trim_start_matches("file://"))
        });
        // Cargo will not fetch from Git where this file exists and cannot be read, as under
        // Landlock.
        let paths = paths.chain(["/etc/gitconfig".into()]);
        let paths: BTreeSet<_> = paths
            .filter(|path| path.is_absolute() && path.exists())
            .collect();
        (paths.into_iter().enumerate()).map(|(index, path)| Mount {
            same_path: true,
            ..Mount::new_read_only(&format!("SETTING_{index}"), path)
        })
    }
}

/// The rest of the file can name linkers and wrappers that an environment lacks, and its `[env]`
/// can hold keys.
fn extract_cargo_sources(config: &str) -> Option<String> {
    let mut tables: toml::Table = config.parse().ok()?;
    tables.retain(|name, _| CARGO_TABLES.contains(&name));
    Some(tables.to_string())
}
