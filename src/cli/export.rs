//! `twintrack export`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use color_eyre::eyre::{Result, WrapErr, ensure};

use crate::app::arguments::parse_run_directory;
use crate::app::output::{CommandExit, print_line, print_lines};
use crate::events::log;
use crate::model::create_http_client;
use crate::report::export::{self, ExportFormat};

#[derive(Args)]
pub struct ExportOptions {
    /// The run's directory
    #[arg(id = "run", value_name = "RUN", value_parser = parse_run_directory)]
    run_directory: PathBuf,
    #[arg(long)]
    format: ExportFormat,
    /// The output directory
    #[arg(
        id = "out",
        long = "out",
        value_name = "DIR",
        required_unless_present = "collector"
    )]
    output_directory: Option<PathBuf>,
    /// For otlp: send the spans to this OTLP/HTTP collector, such as http://localhost:4318
    #[arg(long, value_name = "URL")]
    collector: Option<String>,
}

pub(super) async fn execute_command(options: &ExportOptions) -> Result<CommandExit> {
    ensure!(
        options.collector.is_none() || matches!(options.format, ExportFormat::Otlp),
        "--collector takes only --format otlp"
    );
    let run = log::load_run(&options.run_directory)?;
    if let Some(output_directory) = &options.output_directory {
        let paths = export::write_export(&run, options.format, output_directory)?;
        print_lines(paths.iter().map(|path| path.to_string_lossy()));
    }
    if let Some(collector) = &options.collector {
        let url = format!(
            "{}/v1/traces",
            collector
                .trim_end_matches('/')
                .trim_end_matches("/v1/traces")
        );
        let request = create_http_client(&url)?
            .post(&url)
            .header("content-type", "application/json")
            .timeout(Duration::from_secs(60));
        let response = request
            .body(export::encode_otlp_json(&run))
            .send()
            .await
            .and_then(|response| response.error_for_status());
        response.wrap_err_with(|| format!("the collector at {url} did not accept the spans"))?;
        print_line(format!("Sent to {url}"));
    }
    Ok(CommandExit::Done)
}
