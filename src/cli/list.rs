//! `twintrack list`.

use std::path::Path;

use clap::{Args, ValueEnum};
use color_eyre::eyre::Result;

use crate::agent::Agent;
use crate::app::GlobalOptions;
use crate::app::output::{CommandExit, print_line};
use crate::engine::RUNS_DIRECTORY;
use crate::events::log;
use crate::scenario::{Harness, Scenario};
use crate::{assets, text};

#[derive(Args)]
pub struct ListOptions {
    /// [default: scenarios, harnesses, agents and runs]
    #[arg(id = "what", value_name = "WHAT")]
    topic: Option<ListTopic>,
}

#[derive(Clone, Copy, ValueEnum, strum::Display)]
enum ListTopic {
    Scenarios,
    Harnesses,
    /// Outside agents, and whether each is installed
    Agents,
    /// Those under twintrack-runs/, newest first
    Runs,
    /// Asks every provider that is local or has a key
    Models,
}

/// A name that other commands accept, and its description.
type ListRow = (String, String);

pub(super) async fn execute_command(
    options: &ListOptions,
    global_options: &GlobalOptions,
) -> Result<CommandExit> {
    let topics = options.topic.map_or(
        vec![
            ListTopic::Scenarios,
            ListTopic::Harnesses,
            ListTopic::Agents,
            ListTopic::Runs,
        ],
        |topic| vec![topic],
    );
    for topic in topics {
        let rows = match topic {
            ListTopic::Scenarios => list_scenarios()?,
            ListTopic::Harnesses => list_harnesses()?,
            ListTopic::Agents => list_agents(global_options)?,
            ListTopic::Runs => list_runs(),
            ListTopic::Models => list_models(global_options).await?,
        };
        let indent = if options.topic.is_some() { "" } else { "  " };
        if options.topic.is_none() {
            print_line(topic.to_string());
        }
        if rows.is_empty() {
            print_line(format!("{indent}none in {RUNS_DIRECTORY}/ yet"));
        }
        let width = rows
            .iter()
            .filter(|(_, description)| !description.is_empty())
            .map(|(name, _)| name.len())
            .max()
            .unwrap_or(0);
        for (name, description) in rows {
            print_line(
                format!(
                    "{indent}{name:width$}  {}",
                    text::to_single_line(&description, 300)
                )
                .trim_end(),
            );
        }
    }
    Ok(CommandExit::Done)
}

fn list_scenarios() -> Result<Vec<ListRow>> {
    let create_row = |name: &str| {
        Ok((
            name.to_owned(),
            Scenario::load_scenario(name)?.manifest.description,
        ))
    };
    Scenario::list_bundled_names()
        .into_iter()
        .map(create_row)
        .collect()
}

fn list_harnesses() -> Result<Vec<ListRow>> {
    Harness::list_bundled_names()
        .into_iter()
        .map(|name| Ok((name.to_owned(), Harness::load_harness(name)?.description)))
        .collect()
}

fn list_agents(global_options: &GlobalOptions) -> Result<Vec<ListRow>> {
    let catalog = global_options.load_catalog()?;
    let create_row = |name: &str| match Agent::from_name(name, &catalog) {
        Ok(agent) => (name.to_owned(), agent.get_program().display().to_string()),
        Err(error) => (format!("({name})"), error.to_string()),
    };
    Ok(catalog.iter_agent_names().map(create_row).collect())
}

fn list_runs() -> Vec<ListRow> {
    let rows = log::list_saved_runs(Path::new(RUNS_DIRECTORY))
        .into_iter()
        .map(|(directory, info)| {
            let titles: Vec<_> = info
                .scenarios
                .iter()
                .map(|scenario| scenario.title.as_str())
                .collect();
            (
                directory.display().to_string(),
                format!(
                    "{}  {}",
                    info.started_at.strftime("%Y-%m-%d %H:%M UTC"),
                    titles.join(", ")
                ),
            )
        });
    rows.collect()
}

async fn list_models(global_options: &GlobalOptions) -> Result<Vec<ListRow>> {
    let catalog = global_options.load_catalog()?;
    let mut rows = Vec::new();
    let mut unavailable_rows = Vec::new();
    for discovery in catalog.discover_models().await {
        match discovery.models {
            Ok(ids) => rows.extend(
                ids.iter()
                    .map(|id| (format!("{}/{id}", discovery.provider), String::new())),
            ),
            Err(error) => unavailable_rows.push((format!("({})", discovery.provider), error)),
        }
    }
    rows.extend(
        Agent::list_installed(&catalog)
            .into_iter()
            .map(|name| (name, String::new())),
    );
    for (provider, directory) in [
        ("recorded", "assets/recordings"),
        ("scripted", "assets/scripts"),
    ] {
        rows.extend(
            assets::list_names(directory)
                .iter()
                .map(|name| (format!("{provider}/{name}"), String::new())),
        );
    }
    let missing_keys = catalog.list_missing_keys().into_iter();
    unavailable_rows.extend(
        missing_keys
            .map(|(name, variable)| (format!("({name})"), format!("no key; set {variable}"))),
    );
    Ok([rows, unavailable_rows].concat())
}
