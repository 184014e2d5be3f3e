//! A whole run: its plan, its start or resumption, the scheduling of its tracks, and the user's
//! commands.

mod ablation;
mod engine;
mod fork;
mod open;
mod plan;
mod request;
mod track_task;

pub use engine::Engine;
pub use open::{EngineChannels, RUNS_DIRECTORY};
pub use plan::Plan;
pub use request::{RunRequest, Shard, split_track};
pub use track_task::is_complete;
