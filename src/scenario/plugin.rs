//! MCP servers as `mcp.json` declares them, and plugin directories, which bundle them with rules
//! and skills.

use std::collections::BTreeMap;

use color_eyre::eyre::{Result, bail, eyre};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::mcp_file;
use super::rules::{ExpandedRule, RULE_FILES, Rule};
use super::skill::Skill;
use super::source::SourceDirectory;
use crate::files::Files;

#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub name: String,
    pub transport: McpTransport,
    /// The only tools of it that the model gets; empty for all.
    pub tools: Vec<String>,
    /// What `${PLUGIN_ROOT}` holds.
    pub files: Files,
}

#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Stdio {
        argv: Vec<String>,
        env: BTreeMap<String, String>,
        cwd: Option<String>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
    },
}

/// An MCP server: either `command` or `url`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerEntry {
    /// `stdio` or `streamable-http`; follows from the other keys.
    r#type: Option<String>,
    /// One executable, not a shell line. It runs in the track's sandbox.
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    /// The only tools of this server that the model gets. Default: all.
    tools: Vec<String>,
}

impl ServerEntry {
    pub(super) fn into_server(self, origin: &str, name: String, files: Files) -> Result<McpServer> {
        let transport = match (self.command, self.url) {
            _ if self.r#type.as_deref() == Some("sse") => {
                bail!(
                    "{origin}: `{name}` uses the retired `sse` transport; use its streamable HTTP address"
                )
            }
            (Some(command), None) => McpTransport::Stdio {
                argv: [vec![command], self.args].concat(),
                env: self.env,
                cwd: self.cwd,
            },
            (None, Some(url)) => McpTransport::Http {
                url,
                headers: self.headers,
            },
            _ => bail!("{origin}: give the server `{name}` either `command` or `url`"),
        };
        Ok(McpServer {
            name,
            transport,
            tools: if self.tools.iter().any(|name| name == "*") {
                Vec::new()
            } else {
                self.tools
            },
            files,
        })
    }
}

pub(super) fn load_servers(source: &SourceDirectory, root: Files) -> Result<Vec<McpServer>> {
    if source.find_similar_path("mcp.json").is_none() {
        return Ok(Vec::new());
    }
    let origin = source.format_path("mcp.json");
    let entries = mcp_file::parse_server_entries(&source.read_text("mcp.json")?)
        .map_err(|error| eyre!("{origin}: {error}"))?;
    let mut servers = Vec::new();
    for (name, mut entry) in entries {
        let entry: ServerEntry = mcp_file::normalize_entry(&mut entry)
            .and_then(|()| Ok(serde_json::from_value(entry)?))
            .map_err(|error| eyre!("{origin}: server `{name}`: {error}"))?;
        servers.push(entry.into_server(&origin, name, root.clone())?);
    }
    Ok(servers)
}

pub(super) struct Plugin {
    pub rules: Vec<Rule>,
    pub skills: Vec<Skill>,
    pub servers: Vec<McpServer>,
}

impl Plugin {
    pub fn load_plugin(source: &SourceDirectory) -> Result<Self> {
        #[derive(Deserialize)]
        struct PluginFile {
            name: String,
        }

        let PluginFile { name } = read_json(source, "plugin.json")?;
        let main = RULE_FILES
            .iter()
            .find_map(|name| source.find_similar_path(name));
        let more = source
            .files
            .keys()
            .filter(|path| path.starts_with("rules/") && path.ends_with(".md"));
        let rule = |path: &String| {
            Ok(Rule {
                origin: format!("the {name} plugin"),
                text: ExpandedRule::from_files(path, &source.read_text(path)?, source.files).text,
            })
        };
        let mut servers = load_servers(source, source.files.clone())?;
        for server in &mut servers {
            // A plugin's server starts in the plugin's directory, where others start in the
            // workspace.
            if let McpTransport::Stdio { cwd, .. } = &mut server.transport
                && cwd
                    .as_ref()
                    .is_none_or(|directory| directory.starts_with("./"))
            {
                *cwd = Some(format!(
                    "${{PLUGIN_ROOT}}/{}",
                    cwd.as_deref().unwrap_or_default()
                ));
            }
        }
        Ok(Self {
            rules: main
                .into_iter()
                .chain(more)
                .map(rule)
                .collect::<Result<_>>()?,
            skills: Skill::load_all(source)?,
            servers,
        })
    }
}

fn read_json<T: DeserializeOwned>(source: &SourceDirectory, path: &str) -> Result<T> {
    serde_json::from_str(&source.read_text(path)?)
        .map_err(|error| eyre!("{}: {error}", source.format_path(path)))
}
