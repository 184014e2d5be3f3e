//! Commands, the only way into a running engine.

use super::event::Answer;

#[derive(Clone, Debug, PartialEq)]
pub enum EngineCommand {
    Pause(bool),
    /// While paused, lets every track take one more phase.
    Step,
    StopTrack(usize),
    Hint(usize, String),
    Answer(usize, Answer),
    Fork(Fork),
    Cancel,
}

/// A new track that continues from another's checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Fork {
    pub track: usize,
    /// 0 is the starter.
    pub iteration: u32,
    pub model: Option<String>,
    pub rule: Option<String>,
}
