//! Runs tracks. Start reading at `track/agent_loop.rs`.
//!
//! `track/` is one track's loop and its steps. `run/` plans and schedules the tracks of a run.

mod budget;
mod event_log;
mod prepared;
mod run;
mod termination;
mod track;

pub use prepared::PreparedScenario;
pub use run::{
    Engine, EngineChannels, Plan, RUNS_DIRECTORY, RunRequest, Shard, is_complete, split_track,
};
pub use track::{TrackConfig, WorkerConfig};
