//! The input of grading.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use crate::events::ToolUse;
use crate::files::Files;
use crate::scenario::Check;

/// It has no field that identifies the track that produced it.
pub struct Submission {
    pub files: Files,
    /// Tool calls with their line numbers in the log; `None` for a track without tools.
    pub trajectory: Option<Vec<(usize, ToolUse)>>,
}

impl Submission {
    pub(super) fn hash_files(&self) -> u64 {
        compute_hash(&self.files)
    }

    /// Hashes all that `check` can observe. `files_hash` is the result of [`Self::hash_files`].
    pub(super) fn hash_inputs(&self, check: &Check, files_hash: u64) -> u64 {
        // Destructured, so that a new field does not compile until it is part of the hash.
        let Self {
            files: _,
            trajectory,
        } = self;
        if check.reads_trajectory() {
            compute_hash(&(files_hash, trajectory.as_ref().map(Vec::len)))
        } else {
            files_hash
        }
    }
}

fn compute_hash(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
