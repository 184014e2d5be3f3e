//! Compiles a harness's switches, once, into the policy that the loop and its steps read.
//!
//! A part that can have no effect on the scenario leaves no trace, so two equal policies run the
//! same way.

use std::collections::BTreeMap;

use super::config::{TrackConfig, WorkerConfig};
use crate::events::{CheckKind, Limits, Part};
use crate::model::AgentProtocol;
use crate::scenario::{Check, Harness, Rule, Scenario, is_rule_file};
use crate::tools::ToolSelection;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub context: Retention,
    pub workspace: Retention,
    pub prompt: PromptPolicy,
    /// An outside agent has tools of its own, and takes only the skills from this.
    pub tools: Option<ToolSelection>,
    pub has_gate: bool,
    pub feedback: FeedbackPolicy,
    pub stop: StopPolicy,
    pub escalation: EscalationPolicy,
    pub delivery: Delivery,
}

/// What happens to the conversation, or to the workspace, between iterations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retention {
    Keep,
    Reset,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PromptPolicy {
    /// The rules of the harness and the scenario. With `Some`, the workspace's rule files are
    /// added.
    pub rules: Option<Vec<Rule>>,
    pub shows_rubric: bool,
    pub shows_baseline: bool,
    /// The model keeps notes in a file that is not scored.
    pub has_progress_file: bool,
    /// The user's follow-ups replace the restated goal.
    pub is_manual: bool,
}

/// What one iteration passes on to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FeedbackPolicy {
    pub has_findings: bool,
    pub has_memory: bool,
    /// Judged findings go back one at a time, so that each change is scored by itself.
    pub is_one_change: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StopPolicy {
    pub limits: Limits,
    /// False if the first iteration is the only one.
    pub is_looping: bool,
    /// The number of iterations without a new best that make a plateau.
    pub plateau_length: Option<u32>,
    pub stops_when_unchanged: bool,
    pub continues_past_target: bool,
    /// An iteration that fixes one judged finding, while others wait, is not counted.
    pub is_one_change: bool,
}

/// When the user is asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EscalationPolicy {
    pub on_question: bool,
    pub on_plateau: bool,
    pub on_every_iteration: bool,
}

/// Which checkpoint gets the final scoring.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    Last,
    Best,
}

impl Policy {
    pub fn new(config: &TrackConfig, scenario: &Scenario, limits: Limits) -> Self {
        let harness = &config.harness;
        let is_on = |part| harness.has_part(part);
        let checks = list_visible_checks(harness, scenario);
        let is_looping = is_on(Part::Gate) || is_on(Part::Manual) || is_on(Part::Progress);
        let is_one_change = is_on(Part::OneChange)
            && checks
                .iter()
                .filter(|check| check.get_kind() == CheckKind::Judge)
                .count()
                > 1;
        let can_repeat = is_looping && (limits.iterations > 1 || is_one_change);
        let is_stateless = match &config.worker {
            WorkerConfig::Agent(agent) => agent.protocol == AgentProtocol::Command,
            WorkerConfig::Model(_) => false,
        };
        let select_retention = |is_reset| {
            if is_reset && can_repeat {
                Retention::Reset
            } else {
                Retention::Keep
            }
        };
        // A plateau comes after the first iteration, and the limit on iterations is tested before
        // it.
        let can_plateau = is_on(Part::Plateau)
            && (limits.plateau_length < limits.iterations - 1 || is_one_change);
        let continues_past_target =
            is_on(Part::PastTarget) && checks.iter().any(|check| check.to_info().metric.is_some());
        Self {
            context: select_retention(is_on(Part::FreshContext) || is_stateless),
            workspace: select_retention(is_on(Part::FreshWorkspace)),
            prompt: PromptPolicy {
                rules: select_rules(harness, scenario),
                shows_rubric: is_on(Part::Rubric) && !checks.is_empty(),
                shows_baseline: is_on(Part::Baseline) && !scenario.starter.is_empty(),
                has_progress_file: is_on(Part::Progress),
                is_manual: is_on(Part::Manual),
            },
            tools: select_tools(config, scenario),
            has_gate: is_on(Part::Gate),
            feedback: FeedbackPolicy {
                has_findings: is_on(Part::Findings),
                has_memory: is_on(Part::Memory) && can_repeat,
                is_one_change,
            },
            stop: StopPolicy {
                limits,
                is_looping,
                plateau_length: can_plateau.then_some(limits.plateau_length),
                stops_when_unchanged: is_on(Part::Progress),
                continues_past_target,
                is_one_change,
            },
            escalation: EscalationPolicy {
                on_question: is_on(Part::Ask) && can_repeat,
                on_plateau: is_on(Part::AskOnPlateau) && (can_plateau || is_on(Part::Progress)),
                on_every_iteration: is_on(Part::Manual),
            },
            delivery: if can_repeat && (is_on(Part::KeepBest) || continues_past_target) {
                Delivery::Best
            } else {
                Delivery::Last
            },
        }
    }
}

/// Returns the scenario's checks that are not held out, then the harness's own.
pub fn list_visible_checks<'a>(harness: &'a Harness, scenario: &'a Scenario) -> Vec<&'a Check> {
    scenario
        .rubric
        .iter()
        .filter(|check| !check.holdout)
        .chain(&harness.checks)
        .collect()
}

fn select_rules(harness: &Harness, scenario: &Scenario) -> Option<Vec<Rule>> {
    let rules: Vec<_> = harness
        .rules
        .iter()
        .chain(&scenario.rules)
        .cloned()
        .collect();
    let has_rules = !rules.is_empty() || scenario.starter.keys().any(|path| is_rule_file(path));
    (harness.has_part(Part::Rules) && has_rules).then_some(rules)
}

fn select_tools(config: &TrackConfig, scenario: &Scenario) -> Option<ToolSelection> {
    let harness = &config.harness;
    if !harness.has_part(Part::Tools) {
        return None;
    }
    let mut tools = ToolSelection {
        allowed_names: harness.tools.allow.clone(),
        ..ToolSelection::default()
    };
    if harness.has_part(Part::Skills) {
        // A scenario's skill replaces a harness's skill of the same name.
        let by_name: BTreeMap<_, _> = harness
            .skills
            .iter()
            .chain(&scenario.skills)
            .map(|skill| (&skill.name, skill))
            .collect();
        tools.skills = by_name.into_values().cloned().collect();
    }
    if let WorkerConfig::Agent(_) = config.worker {
        return (!tools.skills.is_empty()).then_some(tools);
    }
    if harness.has_part(Part::Mcp) {
        tools.servers = harness
            .servers
            .iter()
            .chain(&scenario.servers)
            .cloned()
            .collect();
    }
    tools.can_run_checks = harness.has_part(Part::Findings) && tools.is_allowed("run_checks");
    tools.can_ask_user = harness.has_part(Part::Ask) && tools.is_allowed("ask_person");
    Some(tools)
}
