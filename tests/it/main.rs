mod fake;
mod model;
mod report;
mod report_diagnosis;
mod report_export;
mod report_stats;
mod sample;
mod sandbox;
