//! twintrack races a model with no harness against the same model in a harness.
//!
//! Start reading at `engine/track/agent_loop.rs`; `docs/architecture.md` has the map.

pub mod agent;
pub mod app;
pub mod assets;
pub mod authoring;
pub mod browser;
pub mod checks;
pub mod cli;
pub mod clock;
pub mod engine;
pub mod events;
pub mod exercises;
pub mod files;
pub mod model;
pub mod prompt;
pub mod report;
pub mod sandbox;
pub mod scenario;
pub mod setup;
pub mod sync;
pub mod text;
pub mod toml_file;
pub mod tools;
pub mod tui;
pub mod workspace;

/// A fixed seed makes property tests reproducible. `PROPTEST_CASES` sets the case count.
#[cfg(test)]
fn create_proptest_config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
