//! Runs a rubric's checks on a submission. Start reading at `grader.rs`.

pub mod app;
mod browser;
mod build_output;
mod command;
mod executor;
mod expected;
pub mod file_roles;
mod finding;
mod go_events;
mod grader;
mod grading_context;
mod judge;
mod junit;
pub mod machine;
pub mod makefile;
mod manifest_keys;
mod metric;
mod protection;
mod reference;
mod sandbox_pool;
mod sources;
mod structure;
mod submission;
mod test_case;
pub mod trajectory;

pub use grader::{Grader, has_failure};
pub use grading_context::{GradingContext, create_read_only_mount};
pub use judge::Judge;
pub use structure::has_no_sources;
pub use submission::Submission;
