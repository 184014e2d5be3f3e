//! Diagnoses the dependencies of a race. Every failure names its fix.

use std::collections::{BTreeMap, BTreeSet};

use super::stack::quote_shell_word;
use crate::agent::Agent;
use crate::browser;
use crate::checks::GradingContext;
use crate::engine::WorkerConfig;
use crate::events::CheckKind;
use crate::model::{Catalog, DiscoveredProvider};
use crate::sandbox::{Sandbox, SandboxPolicy, Tier};
use crate::scenario::Scenario;
use crate::setup::Host;
use crate::{setup, text};

const RECOMMENDED_TERMINAL_SIZE: (u16, u16) = (80, 24);

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Healthy,
    /// Missing, but not required by any requested scenario or model.
    Optional,
    Failed,
}

pub struct Diagnostic {
    pub health: Health,
    pub topic: String,
    pub text: String,
}

impl Health {
    pub fn to_diagnostic(self, topic: &str, text: impl Into<String>) -> Diagnostic {
        Diagnostic {
            health: self,
            topic: topic.to_owned(),
            text: text.into(),
        }
    }

    fn from_missing_dependency(is_needed: bool) -> Self {
        if is_needed {
            Self::Failed
        } else {
            Self::Optional
        }
    }
}

/// `planned_models` are the names of the models that the user intends to race.
pub async fn diagnose_models(catalog: &Catalog, planned_models: &[String]) -> Vec<Diagnostic> {
    let providers = catalog.discover_models().await;
    let mut diagnostics: Vec<_> = providers.iter().map(diagnose_provider).collect();
    for (name, variable) in catalog.list_missing_keys() {
        diagnostics.push(Health::Optional.to_diagnostic(name, format!("no key; set {variable}")));
    }
    for name in &Agent::list_installed(catalog) {
        diagnostics.push(Health::Healthy.to_diagnostic(name, "installed"));
    }
    if let Some(name) = catalog.get_default_model() {
        diagnostics.push(diagnose_model("default", name, catalog, &providers));
    }
    for name in planned_models {
        diagnostics.push(diagnose_model("model", name, catalog, &providers));
    }
    diagnostics
}

fn diagnose_model(
    topic: &str,
    name: &str,
    catalog: &Catalog,
    providers: &[DiscoveredProvider],
) -> Diagnostic {
    if let Err(error) = WorkerConfig::from_name(name, catalog) {
        return Health::Failed.to_diagnostic(topic, format!("{name}: {error:#}"));
    }
    let (provider, id) = name.split_once('/').unwrap_or_default();
    let Some(discovered) = providers.iter().find(|other| other.provider == provider) else {
        return Health::Healthy.to_diagnostic(topic, name);
    };
    let Ok(listed_ids) = &discovered.models else {
        return Health::Failed.to_diagnostic(topic, format!("{name}: see {provider} above"));
    };
    if listed_ids
        .iter()
        .any(|listed| listed == id || listed.trim_suffix(":latest") == id)
    {
        return Health::Healthy.to_diagnostic(topic, name);
    }
    let hint = text::format_suggestion(id, listed_ids.iter().map(String::as_str));
    // Providers omit aliases and some local servers accept any name, so only a likely typo fails.
    let alias_prefix = format!("{}-", id.trim_suffix("-latest"));
    let is_typo = !hint.is_empty()
        && !listed_ids
            .iter()
            .any(|listed| listed.starts_with(&alias_prefix));
    let message = format!("{provider} does not list {id}; see `twintrack list models`.{hint}");
    Health::from_missing_dependency(is_typo).to_diagnostic(topic, message)
}

fn diagnose_provider(discovered: &DiscoveredProvider) -> Diagnostic {
    match &discovered.models {
        Ok(models) if models.is_empty() => Health::Optional
            .to_diagnostic(&discovered.provider, "answers, but has no model; add one"),
        Ok(models) => Health::Healthy.to_diagnostic(
            &discovered.provider,
            text::format_count(models.len(), "model"),
        ),
        Err(error_message) => Health::from_missing_dependency(discovered.is_configured)
            .to_diagnostic(&discovered.provider, error_message),
    }
}

pub fn diagnose_sandbox(sandbox: &Sandbox) -> Diagnostic {
    let tier = sandbox.get_tier();
    let fix = match tier {
        Tier::Off => "; leave out --no-sandbox",
        Tier::Landlock => "; allow user namespaces for the stronger tier",
        Tier::Namespaces | Tier::Seatbelt => "",
    };
    match tier.describe_limitations() {
        None => Health::Healthy.to_diagnostic("sandbox", tier.to_string()),
        Some(limitations) => {
            Health::Optional.to_diagnostic("sandbox", format!("{tier}: {limitations}{fix}"))
        }
    }
}

/// Checks that the sandbox finds the programs that `scenarios` need. Skips scenarios with a set-up,
/// which may install them.
pub fn diagnose_toolchains(
    scenarios: &[Scenario],
    sandbox: &Sandbox,
    are_needed: bool,
) -> Vec<Diagnostic> {
    let mut dependents: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for scenario in scenarios
        .iter()
        .filter(|scenario| !scenario.manifest.setup.installs_packages())
    {
        for program in scenario.manifest.needs.iter().chain(
            scenario
                .rubric
                .iter()
                .flat_map(|check| check.get_required_programs()),
        ) {
            dependents
                .entry(program)
                .or_default()
                .insert(&scenario.name);
        }
    }
    let diagnostics = dependents.into_iter().map(|(program, dependents)| {
        if sandbox.has_program(program, &SandboxPolicy::default()) {
            return Health::Healthy.to_diagnostic(program, "installed");
        }
        let dependents = dependents.into_iter().collect::<Vec<_>>().join(", ");
        Health::from_missing_dependency(are_needed).to_diagnostic(
            program,
            format!("not found; install it or put it on PATH, for {dependents}"),
        )
    });
    diagnostics.collect()
}

pub fn diagnose_browser(scenarios: &[Scenario], sandbox: &Sandbox, are_needed: bool) -> Diagnostic {
    let is_used = scenarios
        .iter()
        .flat_map(|scenario| &scenario.rubric)
        .any(|check| check.get_kind() == CheckKind::Browser);
    match browser::find_browser(sandbox) {
        Some(program) => Health::Healthy.to_diagnostic("browser", program),
        None => Health::from_missing_dependency(is_used && are_needed).to_diagnostic(
            "browser",
            format!(
                "not found; browser checks need {}, and not as a snap",
                browser::BROWSER_NAME
            ),
        ),
    }
}

/// Checks a scenario's packages. With `prepare`, installs those that are missing.
pub async fn diagnose_packages(
    scenario: &Scenario,
    sandbox: &Sandbox,
    host: &Host,
    prepare: bool,
) -> Diagnostic {
    let name = &scenario.name;
    if !prepare && !setup::is_ready(scenario, &host.env) {
        let scenario_argument = scenario
            .directory
            .as_ref()
            .map_or(name.into(), |directory| directory.to_string_lossy());
        let fix = format!(
            "twintrack doctor {} --prepare",
            quote_shell_word(&scenario_argument)
        );
        let missing = scenario
            .manifest
            .needs
            .iter()
            .filter(|program| !sandbox.has_program(program, &SandboxPolicy::default()));
        let missing: String = missing
            .map(|program| format!("; install {program} first, unless the set-up installs it"))
            .collect();
        return Health::Optional.to_diagnostic(
            name,
            format!("its packages are not installed yet; run `{fix}`{missing}"),
        );
    }
    match GradingContext::prepare_scenario(host, scenario.clone(), sandbox).await {
        Ok(_) => {
            Health::Healthy.to_diagnostic(name, "its packages are installed, so it works offline")
        }
        Err(error) => Health::Failed.to_diagnostic(name, format!("{error:#}")),
    }
}

/// `size` is `None` without a terminal.
pub fn diagnose_terminal(size: Option<(u16, u16)>, env: &BTreeMap<String, String>) -> Diagnostic {
    let Some((columns, rows)) = size else {
        return Health::Optional.to_diagnostic(
            "terminal",
            "none, so a race prints lines; use a terminal to see the panes",
        );
    };
    let get_variable = |name: &str| env.get(name).filter(|value| !value.is_empty());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .find_map(get_variable);
    let (min_columns, min_rows) = RECOMMENDED_TERMINAL_SIZE;
    let mut warnings = String::new();
    if columns < min_columns || rows < min_rows {
        warnings += &format!("; the panes need {min_columns}×{min_rows}, so enlarge the window");
    }
    if !locale.is_some_and(|locale| locale.to_lowercase().contains("utf")) {
        warnings += "; not UTF-8, so set LANG=C.UTF-8";
    }
    if get_variable("NO_COLOR").is_some() {
        warnings += "; no colour, so unset NO_COLOR";
    }
    let health = if warnings.is_empty() {
        Health::Healthy
    } else {
        Health::Optional
    };
    health.to_diagnostic("terminal", format!("{columns}×{rows}{warnings}"))
}
