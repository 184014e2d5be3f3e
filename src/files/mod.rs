//! Directory trees in memory: starters, checkpoints and graders' files are all values of one type.

mod binary_patch;
mod byproducts;
mod change;
mod disk;
mod listing;
mod paths;
mod tree;

pub use byproducts::is_byproduct;
pub use change::{
    Change, apply_changes, compute_changes, compute_changes_between, format_patch,
    format_text_patch,
};
pub use disk::Directory;
pub use listing::{MAX_BYTES, MAX_FILES};
pub use paths::{parse_relative_path, parse_workspace_path};
pub use tree::{
    File, FileMode, Files, compute_fingerprint, compute_text_fingerprint, extract_directory,
    normalize_line_endings, prefix_paths, resolve_file,
};
