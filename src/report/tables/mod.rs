//! The tables that the Markdown and HTML reports share, as plain text.

mod comparisons;
mod details;
mod metrics;
mod outcomes;
mod spending;
mod standings;
mod table;

pub use comparisons::{build_ablations, build_comparisons};
pub use details::{build_differences, build_not_checked, build_recurring_findings, build_runs};
pub use metrics::{build_metric_comparisons, build_metric_values};
pub use outcomes::build_reliability;
pub use spending::build_spending;
pub use standings::{
    build_ranking, count_failing_tests, format_acceptance, format_interval, format_price,
    sum_check_counts, to_status,
};
pub use table::{Table, format_percent};
