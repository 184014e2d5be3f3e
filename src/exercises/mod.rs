//! Teaching material.

mod lesson;
mod metrics_table;

pub use lesson::{LEARNER_TRACK, Lesson, LessonAttempt, LessonChange, LessonOutline};
pub use metrics_table::format_metrics_table;
