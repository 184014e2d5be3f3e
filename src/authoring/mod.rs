//! Tools for users who write scenarios and harnesses.

pub mod doctor;
pub mod draft;
pub mod exercism;
mod project_files;
pub mod ratchet;
pub mod repository;
pub mod soundness;
pub mod stack;
mod test_command;
mod test_selection;
