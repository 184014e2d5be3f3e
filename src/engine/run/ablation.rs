//! `--ablate`: the same track again for each of its parts, with that part off.

use std::sync::Arc;

use super::request::RunRequest;
use crate::engine::track::{Policy, TrackConfig, WorkerConfig};
use crate::events::{Ablation, Part};
use crate::scenario::{Harness, Scenario};

/// Skips a variant that would run exactly as `base` or an earlier variant does, on every scenario.
/// It would cost money and widen every interval.
pub fn list_ablations(
    base: &TrackConfig,
    request: &RunRequest,
    scenarios: &[Scenario],
) -> Vec<TrackConfig> {
    let compile_policies = |config: &TrackConfig| -> Vec<Policy> {
        let compile_policy = |scenario| {
            Policy::new(
                config,
                scenario,
                config.harness.resolve_limits(scenario, request.limits),
            )
        };
        scenarios.iter().map(compile_policy).collect()
    };
    let mut seen_policies = vec![compile_policies(base)];
    let mut variants = Vec::new();
    for &part in &base.harness.parts {
        let mut harness = Harness::clone(&base.harness);
        harness.set_part(part, false);
        let variant = TrackConfig {
            name: format!("{}-without-{part}", base.name),
            harness: Arc::new(harness),
            worker: base.worker.clone(),
            ablation: Some(Ablation {
                base_track: base.name.clone(),
                part,
            }),
        };
        let policies = compile_policies(&variant);
        let is_included = if request.keeps_all_ablations {
            is_in_format_1(base, part, scenarios)
        } else {
            !seen_policies.contains(&policies)
        };
        if is_included {
            seen_policies.push(policies);
            variants.push(variant);
        }
    }
    variants
}

/// Whether a run in format 1 has a variant without `part`. `resume` must plan the tracks that its
/// log holds.
fn is_in_format_1(base: &TrackConfig, part: Part, scenarios: &[Scenario]) -> bool {
    match (part, &base.worker) {
        (Part::Mcp | Part::Tools, WorkerConfig::Agent(_)) => false,
        (Part::Mcp, _) => {
            !base.harness.servers.is_empty()
                || scenarios
                    .iter()
                    .any(|scenario| !scenario.servers.is_empty())
        }
        _ => true,
    }
}
