//! The statistics, verdict and diagnosis of runs, and the report files that present them.
//!
//! A run's text is untrusted: every output escapes it, and no file name is derived from it.

mod cards;
mod charts;
mod compare;
mod comparison;
mod conclusion;
mod data_caveats;
mod diagnosis;
mod differences;
mod evidence;
pub mod export;
mod finding;
mod headline;
mod html;
mod json;
mod markdown;
mod marks;
mod metric_chart;
mod metrics;
pub mod order_stats;
mod output;
mod progress;
mod ranking;
mod requirement;
mod row;
mod spending_limit;
pub mod stats;
mod summary;
mod tables;
mod trial;
mod value_axis;

pub use comparison::{Comparison, Verdict};
pub use conclusion::Conclusion;
pub use diagnosis::diagnose_track;
pub use finding::{FailureCategory, Finding, FindingKind};
pub use marks::{describe_passing_starter, describe_reference_failure, list_scenario_defects};
pub use metrics::{MetricComparison, MetricRow, MetricSummary};
pub use output::write_reports;
pub use progress::Progress;
pub use requirement::Requirement;
pub use row::SummaryRow;
pub use spending_limit::SpendingLimit;
pub use summary::Summary;
pub use trial::Trial;
