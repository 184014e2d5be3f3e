//! The tools of a model: built-in tools, skills and MCP servers.

mod arguments;
mod edit;
pub mod fenced;
mod files;
mod mcp;
mod outcome;
mod replace;
mod shell;

use color_eyre::eyre::{Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use outcome::{create_failure, create_success};

use crate::events::ToolResult;
use crate::files::parse_relative_path;
use crate::model::ToolSpec;

use crate::scenario::{McpServer, Skill};
use crate::workspace::Workspace;
use crate::{assets, text};
use arguments::ToolArguments;
use outcome::ToolOutcome;

#[derive(Default)]
pub struct ToolRegistry {
    pub specs: Vec<ToolSpec>,
    skills: Vec<Skill>,
    servers: Vec<mcp::McpConnection>,
}

/// The tools that a track is given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolSelection {
    /// The only tools to offer; empty for all.
    pub allowed_names: Vec<String>,
    pub skills: Vec<Skill>,
    pub servers: Vec<McpServer>,
    pub can_run_checks: bool,
    pub can_ask_user: bool,
}

impl ToolSelection {
    pub fn is_allowed(&self, name: &str) -> bool {
        self.allowed_names.is_empty() || self.allowed_names.iter().any(|allowed| allowed == name)
    }
}

impl ToolRegistry {
    pub async fn from_selection(selection: &ToolSelection, workspace: &Workspace) -> Result<Self> {
        let ToolSelection {
            skills, servers, ..
        } = selection;
        let mut specs = load_built_in_specs()?;
        specs.retain(|spec| match spec.name.as_str() {
            "run_checks" => selection.can_run_checks,
            "load_skill" => !skills.is_empty(),
            "ask_person" => selection.can_ask_user,
            _ => true,
        });
        let mut connections = Vec::new();
        for (index, server) in servers.iter().enumerate() {
            let connection = mcp::McpConnection::open_connection(
                server,
                &format_mcp_variable(index),
                &workspace.environment,
            )
            .await?;
            for spec in connection.iter_specs() {
                let is_new = specs.iter().all(|known| known.name != spec.name);
                ensure!(
                    is_new,
                    "two MCP tools are both named `{}`; rename one of their servers",
                    spec.name
                );
                specs.push(spec);
            }
            connections.push(connection);
        }
        specs.retain(|spec| selection.is_allowed(&spec.name));
        Ok(Self {
            specs,
            skills: skills.clone(),
            servers: connections,
        })
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.specs.iter().any(|spec| spec.name == name)
    }

    /// The engine handles `run_checks` and `ask_person` itself.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: &Value,
        workspace: &Workspace,
    ) -> ToolResult {
        let arguments = ToolArguments(arguments.clone());
        let outcome = match name {
            _ if !self.has_tool(name) => {
                let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
                Err(format!(
                    "There is no tool named {name}. The tools are: {}.",
                    names.join(", ")
                ))
            }
            "shell" => shell::run_shell(&arguments, workspace).await,
            "load_skill" => self.load_skill(&arguments),
            "write_file" => files::run_file_tool(workspace, arguments, files::write_file).await,
            "edit_file" => files::run_file_tool(workspace, arguments, edit::edit_file).await,
            "read_file" => files::run_file_tool(workspace, arguments, files::read_file).await,
            "list_files" => files::run_file_tool(workspace, arguments, files::list_files).await,
            "search" => files::run_file_tool(workspace, arguments, files::search_files).await,
            _ => mcp::call_tool(&self.servers, name, arguments.0).await,
        };
        outcome.unwrap_or_else(|message| create_failure(&message))
    }

    fn load_skill(&self, arguments: &ToolArguments) -> ToolOutcome {
        let name = arguments.get_text("name")?;
        let Some(skill) = self.skills.iter().find(|skill| skill.name == name) else {
            let names: Vec<_> = self
                .skills
                .iter()
                .map(|skill| skill.name.as_str())
                .collect();
            return Err(format!(
                "There is no skill named {name}. The skills are: {}.",
                names.join(", ")
            ));
        };
        let resources: Vec<_> = skill
            .files
            .keys()
            .map(String::as_str)
            .filter(|path| *path != "SKILL.md")
            .collect();
        let content = match arguments
            .get_text("path")
            .ok()
            .and_then(parse_relative_path)
        {
            Some(path) => {
                let file = skill.files.get(&path).and_then(|file| file.as_text());
                text::keep_head_and_tail(
                    file.ok_or(format!(
                        "Its text files are among: {}.",
                        resources.join(", ")
                    ))?,
                    64 << 10,
                )
            }
            None if resources.is_empty() => skill.body.clone(),
            None => format!(
                "{}\n\nThis skill's files, which load_skill reads and the shell finds in $SKILLS/{name}: {}",
                skill.body,
                text::keep_head_and_tail(&resources.join(", "), 4000)
            ),
        };
        Ok(create_success(
            format!(
                "{} tokens",
                text::format_tokens(text::estimate_tokens(content.len()))
            ),
            content,
        ))
    }
}

/// Whether the built-in tool `name` never changes the workspace.
pub fn is_read_only(name: &str) -> bool {
    matches!(
        name,
        "read_file" | "list_files" | "search" | "load_skill" | "run_checks" | "ask_person"
    )
}

/// Returns the name of the variable that holds the directory of the MCP server at `index`.
pub fn format_mcp_variable(index: usize) -> String {
    format!("PLUGIN_{index}")
}

pub fn load_built_in_specs() -> Result<Vec<ToolSpec>> {
    #[derive(Deserialize)]
    struct ToolDefinition {
        description: String,
        #[serde(default)]
        required: Map<String, Value>,
        #[serde(default)]
        optional: Map<String, Value>,
    }

    let table: toml::Table = toml::from_str(assets::get_text("tools.toml"))?;
    let parse_spec = |(name, entry): (String, toml::Value)| {
        let ToolDefinition {
            description,
            required,
            optional,
        } = entry.try_into()?;
        let required_properties = required.iter().map(|(name, description)| {
            (
                name.clone(),
                json!({ "type": "string", "description": description }),
            )
        });
        let optional_properties = optional.iter().map(|(name, pair)| {
            (
                name.clone(),
                json!({ "type": pair[0], "description": pair[1] }),
            )
        });
        let properties: Map<_, _> = required_properties.chain(optional_properties).collect();
        let required: Vec<_> = required.keys().collect();
        let parameters =
            json!({ "type": "object", "properties": properties, "required": required });
        Ok(ToolSpec {
            name,
            description,
            parameters,
        })
    };
    table.into_iter().map(parse_spec).collect()
}
