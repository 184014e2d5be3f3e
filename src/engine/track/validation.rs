//! Finds what would make a track fail on a scenario, before any money is spent.

use std::sync::Arc;

use color_eyre::eyre::{Result, bail, ensure};

use super::config::{TrackConfig, WorkerConfig};
use super::policy::Policy;
use super::prompt::build_files_part;
use super::workspace::TrackWorkspace;
use crate::agent::{self, Agent};
use crate::checks::GradingContext;
use crate::events::Limits;
use crate::model::{AgentProtocol, Model};
use crate::scenario::{McpTransport, Scenario};
use crate::setup::allow_check_programs;
use crate::text;
use crate::tools::{self, ToolRegistry, ToolSelection};

/// For a model whose context window is unknown: above any real one.
const MAX_PROMPT_TOKENS: u64 = 1_000_000;
/// No model's context window is smaller, so a shorter prompt is not worth a request to its server.
const MIN_CONTEXT_TOKENS: u64 = 2_000;

pub async fn validate_track(
    config: &TrackConfig,
    grading_context: &Arc<GradingContext>,
) -> Result<()> {
    let (scenario, harness) = (&grading_context.scenario, &config.harness);
    let policy = Policy::new(config, scenario, Limits::default());
    if let Some(check) = harness
        .checks
        .iter()
        .find(|own| scenario.rubric.iter().any(|check| check.id == own.id))
    {
        bail!(
            "{} and {} both have a check \"{}\"; give the harness's another id",
            harness.name,
            scenario.name,
            check.id
        );
    }
    allow_check_programs(&grading_context.sandbox, &harness.checks);
    for server in policy.tools.iter().flat_map(|tools| &tools.servers) {
        if let McpTransport::Stdio { argv, .. } = &server.transport {
            grading_context.sandbox.allow_programs([&argv[0]]);
            let is_found = argv[0].contains('/')
                || grading_context
                    .sandbox
                    .has_program(&argv[0], &grading_context.tools_policy);
            ensure!(
                is_found,
                "the MCP server `{}` needs {}; install it, or put it on PATH",
                server.name,
                argv[0]
            );
        }
    }
    validate_tool_names(config, &policy, grading_context).await?;
    match &config.worker {
        WorkerConfig::Model(model) => {
            validate_prompt_size(&config.name, model, &policy, scenario).await
        }
        WorkerConfig::Agent(agent) => validate_agent(config, agent, &policy, grading_context).await,
    }
}

/// A misspelt tool would leave a `forbid` rule guarding nothing. Only a running MCP server can name
/// its tools.
async fn validate_tool_names(
    config: &TrackConfig,
    policy: &Policy,
    grading_context: &Arc<GradingContext>,
) -> Result<()> {
    let mut known_tools = tools::load_built_in_specs()?;
    let selection_with_servers = policy
        .tools
        .as_ref()
        .filter(|selection| !selection.servers.is_empty());
    if let Some(selection) = selection_with_servers {
        let workspace = TrackWorkspace::create_workspace(
            grading_context,
            &config.worker,
            policy,
            &Arc::new(grading_context.scenario.starter.clone()),
        )
        .await?;
        let unrestricted = ToolSelection {
            allowed_names: Vec::new(),
            ..selection.clone()
        };
        known_tools.extend(
            ToolRegistry::from_selection(&unrestricted, &workspace.sandbox)
                .await?
                .specs,
        );
    }
    let known_names = || known_tools.iter().map(|tool| tool.name.as_str());
    let rules = &config.harness.tools;
    for name in rules
        .approve
        .iter()
        .chain(&rules.forbid)
        .flat_map(|rule| rule.get_tools())
        .chain(&rules.allow)
    {
        let is_checkable =
            name != "*" && (selection_with_servers.is_some() || !name.contains("__"));
        if is_checkable && !known_names().any(|known| known == name) {
            let suggestion = text::format_suggestion(name, known_names());
            bail!(
                "{}: [tools] names `{name}`, which is not a tool.{suggestion} An MCP tool is SERVER__TOOL.",
                config.name
            );
        }
    }
    Ok(())
}

async fn validate_prompt_size(
    track_name: &str,
    model: &Model,
    policy: &Policy,
    scenario: &Scenario,
) -> Result<()> {
    let file_tokens = build_files_part(scenario, &scenario.starter, policy.tools.is_some())
        .map_or(0, |part| part.tokens);
    let tokens = file_tokens + text::estimate_tokens(scenario.spec.len());
    if tokens > MIN_CONTEXT_TOKENS {
        let window = model
            .get_context_window()
            .await
            .unwrap_or(MAX_PROMPT_TOKENS);
        ensure!(
            tokens < window,
            "the prompt for {track_name} would be about {} tokens, and {} takes {}. Choose fewer files with `show` in \
             {}/scenario.toml.",
            text::format_tokens(tokens),
            model.get_name(),
            text::format_tokens(window),
            scenario.name
        );
    }
    Ok(())
}

/// Refuses rules that could not be enforced, and an agent that does not start or is not logged in.
async fn validate_agent(
    config: &TrackConfig,
    agent: &Arc<Agent>,
    policy: &Policy,
    grading_context: &Arc<GradingContext>,
) -> Result<()> {
    let (track, name, rules) = (&config.name, &agent.name, &config.harness.tools);
    ensure!(
        rules.allow.is_empty(),
        "{track}: {name} brings its own tools, so `allow` cannot hold; use `forbid`"
    );
    ensure!(
        agent.protocol == AgentProtocol::Acp || rules.approve.is_empty() && rules.forbid.is_empty(),
        "{track}: {name} does not report its tool calls, so `approve` and `forbid` cannot hold; remove them"
    );
    let workspace =
        TrackWorkspace::create_workspace(grading_context, &config.worker, policy, &Arc::default())
            .await?;
    let mut session = agent::AgentSession::new(
        agent,
        &grading_context.sandbox,
        &workspace.sandbox.environment,
        drop,
    )?;
    let connected = session.connect_agent(&workspace.sandbox.environment).await;
    session.kill_agent().await;
    connected
}
