//! Tools from MCP servers, over stdio inside the sandbox or over streamable HTTP.

use std::time::Duration;

use color_eyre::eyre::{OptionExt, Result, bail, eyre};
use rmcp::model::{CallToolRequestParams, Tool};
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
};
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Map, Value, json};

use super::outcome::{MAX_OUTPUT_BYTES, ToolOutcome, create_success};
use super::shell;
use crate::clock::run_with_timeout;
use crate::model::{ToolSpec, create_http_client};
use crate::sandbox::{CommandSpec, Process, SandboxEnvironment};
use crate::scenario::{McpServer, McpTransport, SANDBOX_VARIABLES};
use crate::text;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

type McpClient = RunningService<RoleClient, ()>;

pub struct McpConnection {
    client: McpClient,
    /// Each tool under the name that the model sees.
    tools: Vec<(String, Tool)>,
    _process: Option<Process>,
}

impl McpConnection {
    /// `root_variable` names the variable that holds the server's directory.
    pub async fn open_connection(
        server: &McpServer,
        root_variable: &str,
        environment: &SandboxEnvironment,
    ) -> Result<Self> {
        let mut process = None;
        let opening = async {
            let client =
                connect_client(&server.transport, root_variable, environment, &mut process).await?;
            let tools = client.list_all_tools().await?;
            Result::<_>::Ok((client, tools))
        };
        let opened = run_with_timeout(START_TIMEOUT, opening)
            .await
            .unwrap_or_else(|| Err(eyre!("no response in {START_TIMEOUT:?}")));
        let (client, mut tools) = opened.map_err(|error| {
            let stderr = process.as_ref().map_or_default(Process::get_stderr);
            // rmcp prefixes its message with the name of a Rust type.
            let error = error.to_string();
            let error = error.rsplit("] error: ").next().unwrap_or_default();
            eyre!(
                "the MCP server `{}` did not start: {error} {}",
                server.name,
                text::keep_head_and_tail(stderr.trim(), 600)
            )
        })?;
        if let Some(unknown) = server
            .tools
            .iter()
            .find(|name| !tools.iter().any(|tool| tool.name == **name))
        {
            let suggestion = text::format_suggestion(unknown, tools.iter().map(|tool| &*tool.name));
            bail!(
                "the MCP server `{}` has no tool `{unknown}`.{suggestion}",
                server.name
            );
        }
        tools.retain(|tool| {
            server.tools.is_empty() || server.tools.iter().any(|name| *name == tool.name)
        });
        let tools = tools
            .into_iter()
            .map(|tool| (build_tool_name(&server.name, &tool.name), tool))
            .collect();
        Ok(Self {
            client,
            tools,
            _process: process,
        })
    }

    pub fn iter_specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|(name, tool)| ToolSpec {
            name: name.clone(),
            description: tool.description.as_deref().unwrap_or_default().to_owned(),
            parameters: sanitize_schema(&tool.input_schema),
        })
    }
}

/// Providers accept at most 64 letters, digits, underscores and hyphens. Gemini also rejects a
/// leading digit.
fn build_tool_name(server: &str, tool: &str) -> String {
    let prefix =
        if server.starts_with(|character: char| character.is_ascii_digit() || character == '-') {
            "_"
        } else {
            ""
        };
    let replace_invalid = |character: char| {
        if character.is_ascii_alphanumeric() || character == '-' {
            character
        } else {
            '_'
        }
    };
    format!("{prefix}{server}__{tool}")
        .chars()
        .map(replace_invalid)
        .take(64)
        .collect()
}

/// Removes keywords that some providers reject, which would fail the whole request. The MCP server
/// still validates them.
fn sanitize_schema(input_schema: &Map<String, Value>) -> Value {
    let mut schema = input_schema.clone();
    let mut properties = schema
        .get("properties")
        .and_then(Value::as_object)
        .cloned()
        .unwrap_or_default();
    for keyword in ["allOf", "anyOf", "oneOf", "not", "enum", "$schema"] {
        let branches = schema.shift_remove(keyword).unwrap_or_default();
        let branches = branches.as_array().into_iter().flatten();
        for (name, property) in branches
            .filter_map(|branch| branch["properties"].as_object())
            .flatten()
        {
            properties.entry(name).or_insert(property.clone());
        }
    }
    schema.extend([
        ("type".to_owned(), "object".into()),
        ("properties".to_owned(), properties.into()),
    ]);
    let mut schema = schema.into();
    add_missing_array_items(&mut schema);
    schema
}

fn add_missing_array_items(schema: &mut Value) {
    if schema["type"] == "array" && schema["items"].is_null() {
        schema["items"] = json!({});
    }
    let children: Vec<_> = match schema {
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(elements) => elements.iter_mut().collect(),
        _ => return,
    };
    for child in children {
        add_missing_array_items(child);
    }
}

async fn connect_client(
    transport: &McpTransport,
    root_variable: &str,
    environment: &SandboxEnvironment,
    process: &mut Option<Process>,
) -> Result<McpClient> {
    match transport {
        McpTransport::Http { url, headers } => {
            let headers = headers
                .iter()
                .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
                .collect::<Result<_>>()?;
            let config =
                StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
            Ok(()
                .serve(StreamableHttpClientTransport::with_client(
                    create_http_client(url)?,
                    config,
                ))
                .await?)
        }
        McpTransport::Stdio { argv, env, cwd } => {
            // The server's directory is known only inside the sandbox, so a shell expands it there.
            let quote_word = |text: &str| {
                let mut quoted = shell::quote_word(text);
                for name in SANDBOX_VARIABLES {
                    quoted = quoted.replace(&format!("${{{name}}}"), &format!(r#"'"${name}"'"#));
                }
                quoted
            };
            let program = argv[0].strip_prefix("./").map_or_else(
                || argv[0].clone(),
                |relative_path| format!("${{PLUGIN_ROOT}}/{relative_path}"),
            );
            let words = env
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .chain([program])
                .chain(argv[1..].iter().cloned());
            let words: Vec<_> = words.map(|text| quote_word(&text)).collect();
            let (directory, words) = (quote_word(cwd.as_deref().unwrap_or(".")), words.join(" "));
            let line = format!(
                r#"export PLUGIN_ROOT="${root_variable}" PLUGIN_DATA="$TMPDIR"; cd {directory} && exec env {words}"#
            );
            let process = process.insert(
                environment
                    .spawn_process(CommandSpec::new(["/bin/sh", "-c", &line]))
                    .await?,
            );
            let pipes = process
                .stdout
                .take()
                .zip(process.stdin.take())
                .ok_or_eyre("its standard input and output are not piped")?;
            Ok(().serve(pipes).await?)
        }
    }
}

pub async fn call_tool(servers: &[McpConnection], name: &str, arguments: Value) -> ToolOutcome {
    let server_and_tool = servers.iter().find_map(|server| {
        Some((
            server,
            server.tools.iter().find(|(offered, _)| offered == name)?,
        ))
    });
    let (server, (_, tool)) =
        server_and_tool.ok_or_else(|| format!("No server has the tool {name}."))?;
    let mut request = CallToolRequestParams::new(tool.name.clone());
    request.arguments = arguments.as_object().cloned();
    let result = run_with_timeout(CALL_TIMEOUT, server.client.call_tool(request)).await;
    let result = result
        .ok_or_else(|| format!("timed out after {CALL_TIMEOUT:?}"))?
        .map_err(|error| error.to_string())?;
    let texts = result.content.iter().map(|block| {
        block
            .as_text()
            .map_or("[content that is not text]", |content| &content.text)
    });
    let mut output = texts.collect::<Vec<_>>().join("\n");
    if output.is_empty() {
        output = result
            .structured_content
            .map_or_else(|| "(no output)".to_owned(), |content| content.to_string());
    }
    if result.is_error == Some(true) {
        return Err(output);
    }
    Ok(create_success(
        text::to_single_line(&output, 60),
        text::keep_head_and_tail(&output, MAX_OUTPUT_BYTES),
    ))
}
