//! One track: the loop in `agent_loop.rs`, the policy that drives it, and one file for each of its
//! steps.

mod agent_loop;
mod agent_worker;
mod config;
mod context;
mod environment;
mod escalation;
mod feedback;
mod gate;
mod handle;
mod limits;
mod model_worker;
mod policy;
mod prompt;
mod reply_files;
mod runner;
pub mod scoring;
mod stop;
mod validation;
mod worker;
mod workspace;

pub use config::{TrackConfig, WorkerConfig};
pub use handle::{RunShared, TrackHandle};
pub use policy::Policy;
pub use runner::run_track;
pub use validation::validate_track;
