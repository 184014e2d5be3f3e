//! `twintrack ratchet`.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use crate::app::arguments::parse_run_directory;
use crate::app::output::{CommandExit, ask_confirmation, print_error, print_line, print_lines};
use crate::app::{GlobalOptions, find_base_harness};
use crate::authoring::ratchet::{self, Safeguard, TrackFailure};
use crate::authoring::stack::quote_shell_word;
use crate::checks::GradingContext;
use crate::engine::RunRequest;
use crate::events::{CallRole, Event, Message, ModelSettings, Part, Run, Track, log};
use crate::model::{self, Model};
use crate::scenario::{Harness, Scenario};
use crate::text;

#[derive(Args)]
pub struct RatchetOptions {
    /// The run's directory
    #[arg(id = "directory", value_name = "RUN", value_parser = parse_run_directory)]
    run_directory: PathBuf,
    /// The track to learn from [default: the last one with a failure]
    #[arg(long, value_name = "NAME")]
    track: Option<String>,
    /// The failed check to learn from, or a finding's title [default: the first]
    #[arg(long, value_name = "ID")]
    check: Option<String>,
    /// The harness to add to; a new file extends the track's
    #[arg(long, value_name = "FILE", default_value = "ratcheted.toml")]
    harness: PathBuf,
    /// Let this model propose the rule or check [default: a rule from the failure alone, at no
    /// cost]
    #[arg(long, value_name = "PROVIDER/MODEL", group = "proposer")]
    model: Option<String>,
    /// Propose your own rule
    #[arg(long, value_name = "TEXT", group = "proposer", value_parser = NonEmptyStringValueParser::new())]
    rule: Option<String>,
    /// Propose your own check: a shell line that exits with 0 on good work
    #[arg(long, value_name = "CMD", group = "proposer", value_parser = NonEmptyStringValueParser::new())]
    run: Option<String>,
    /// Write it without asking
    #[arg(long)]
    yes: bool,
}

pub(super) async fn execute_command(
    options: &RatchetOptions,
    global_options: &GlobalOptions,
) -> Result<CommandExit> {
    let run = log::load_run(&options.run_directory)?;
    let request: RunRequest = serde_json::from_value(run.info.request.clone()).unwrap_or_default();
    let (track, mut failure) = select_failure(&run, options)?;
    let path = &options.harness;
    let base = find_base_harness(track, &request);
    let harness = Harness::load_harness(&if path.exists() {
        path.to_string_lossy()
    } else {
        base.as_str().into()
    })
    .wrap_err("there is no harness to add to; name one with --harness")?;
    let model = options
        .model
        .as_ref()
        .map(|name| global_options.load_catalog()?.resolve_model(name))
        .transpose()?;
    let mut grading_context = None;
    if model.is_some() || options.run.is_some() {
        let scenario = load_scenario(track, &run, &request)?;
        let host = global_options.create_host([log::get_run_directory(&options.run_directory)]);
        let sandbox = host.start_sandbox(std::slice::from_ref(&scenario)).await?;
        grading_context = Some(GradingContext::prepare_scenario(&host, scenario, &sandbox).await?);
    }

    let info = &track.info;
    let headline = failure.detail.lines().next().unwrap_or_default();
    let heading = format!("{} on {}, trial {}", info.name, info.scenario, info.trial);
    if options.check.is_none() && (options.run.is_some() || options.rule.is_some()) {
        print_line(heading);
        failure.remove_attribution();
    } else {
        print_line(format!("{heading} · {} · {headline}", failure.name));
    }
    let create_proposal = async {
        let safeguard = match (model.as_ref().zip(grading_context.as_ref()), &options.run) {
            (Some((model, grading_context)), _) => {
                request_proposal(model, failure.build_prompt(&grading_context.scenario.spec))
                    .await?
            }
            (_, Some(line)) => Safeguard::Check {
                title: format!("`{}` passes", text::to_single_line(line, 60)),
                run: line.clone(),
            },
            _ => Safeguard::Rule(options.rule.clone().unwrap_or_else(|| failure.rule.clone())),
        };
        let proposal = failure.to_proposal(safeguard);
        if let Some(grading_context) = &grading_context {
            print_lines(proposal.validate_check(grading_context, &failure).await?);
        }
        proposal
            .format_diff(path, &base)
            .map(|diff| (proposal, diff))
    };
    let (proposal, diff) = match create_proposal.await {
        Ok(proposed) => proposed,
        Err(error) => {
            print_error(&error);
            return Ok(CommandExit::Failed);
        }
    };
    print_line(format!("{}\n\n{diff}", proposal.format_summary()));
    if matches!(proposal.safeguard, Safeguard::Check { .. }) && !harness.has_part(Part::Gate) {
        print_line(
            "This harness has no gate, so the check runs only once you set `gate = true` in its [parts].",
        );
    }
    if !(options.yes
        || std::io::stdin().is_terminal()
            && ask_confirmation(&format!("Write it to {}?", path.display())))
    {
        print_line("Nothing was written. To accept it without a question, pass --yes.");
        return Ok(CommandExit::Done);
    }
    proposal.write_harness(path, &base)?;
    print_line(format!(
        "Written. Race it with --track {}",
        quote_shell_word(&path.to_string_lossy())
    ));
    Ok(CommandExit::Done)
}

fn select_failure<'a>(
    run: &'a Run,
    options: &RatchetOptions,
) -> Result<(&'a Track, TrackFailure<'a>)> {
    let is_chosen = |track: &&Track| {
        options
            .track
            .as_ref()
            .is_none_or(|name| *name == track.info.name)
    };
    let tracks: Vec<_> = run.tracks.iter().rev().filter(is_chosen).collect();
    if tracks.is_empty()
        && let Some(name) = &options.track
    {
        let names: BTreeSet<_> = run
            .tracks
            .iter()
            .map(|track| track.info.name.as_str())
            .collect();
        bail!(
            "this run has no track `{name}`; choose from: {}",
            Vec::from_iter(names).join(", ")
        );
    }
    let mut failure_names = Vec::new();
    for track in tracks {
        for failure in ratchet::list_failures(track) {
            if options
                .check
                .as_ref()
                .is_none_or(|name| name.eq_ignore_ascii_case(&failure.name))
            {
                return Ok((track, failure));
            }
            if !failure_names.contains(&failure.name) {
                failure_names.push(failure.name);
            }
        }
    }
    if !failure_names.is_empty()
        && let Some(name) = &options.check
    {
        bail!(
            "`{name}` did not fail; choose from: {}",
            failure_names.join(", ")
        );
    }
    bail!("nothing failed here, so there is nothing to learn from")
}

fn load_scenario(track: &Track, run: &Run, request: &RunRequest) -> Result<Scenario> {
    let name = &track.info.scenario;
    let mut scenarios = run.info.scenarios.iter().zip(&request.scenarios);
    let (info, argument) = scenarios
        .find(|(info, _)| info.name == *name)
        .ok_or_else(|| eyre!("the log lacks {name}"))?;
    let scenario = Scenario::load_scenario(&request.resolve_path(argument))
        .wrap_err("a check is tried on the run's scenario")?;
    if scenario.to_info().version != info.version {
        let paths = scenario.find_changed_files(info).join(", ");
        let location = if paths.is_empty() {
            paths
        } else {
            format!(", in {}", text::to_single_line(&paths, 200))
        };
        bail!("{name} has changed since this run{location}; race it again first");
    }
    Ok(scenario)
}

async fn request_proposal(model: &Model, question: String) -> Result<Safeguard> {
    let messages = &[Message::from_user_text(question)];
    let settings = &ModelSettings::default();
    let request = model::ModelRequest {
        system: "",
        messages,
        tools: &[],
        settings,
        role: CallRole::Worker,
    };
    let print_cost = |event| {
        if let Event::CallFinished { cost_usd, .. } = event {
            print_line(format!(
                "Asked {} · cost {}",
                model.get_name(),
                cost_usd.map_or("unknown".to_owned(), text::format_dollars)
            ));
        }
    };
    let reply = model
        .complete_request(&request, &print_cost)
        .await
        .map_err(|failure| eyre!("{failure}"))?;
    Safeguard::from_reply(&reply.text)
}
