//! Kind `metric`: a shell line whose last line of output is a number.

use std::io;

use super::command::Execution;
use super::executor::Executor;
use super::finding::create_failure;
use super::machine;
use crate::events::{CheckResult, CheckStatus, Measurement, Metric};
use crate::scenario::MetricCheck;
use crate::text;

/// The number of runs for a metric whose value varies, unless `repeats` sets it.
const NOISY_RUN_COUNT: usize = 5;

/// Why a run produced no value.
enum SampleError {
    Sandbox(io::Error),
    Result(Box<CheckResult>),
}

struct Sample {
    value: f64,
    output: String,
}

pub(super) async fn measure_metric(
    check: &MetricCheck,
    executor: &mut Executor<'_>,
) -> io::Result<CheckResult> {
    match collect_samples(check, executor).await {
        Ok(samples) => Ok(summarize_samples(&check.metric, samples)),
        Err(SampleError::Result(result)) => Ok(*result),
        Err(SampleError::Sandbox(error)) => Err(error),
    }
}

/// Returns at least one sample. Every run starts from a clean copy of the files.
async fn collect_samples(
    check: &MetricCheck,
    executor: &mut Executor<'_>,
) -> Result<Vec<Sample>, SampleError> {
    let metric = &check.metric;
    let mut trial_value = None;
    if check.run_count.is_none() {
        // Runs beside other commands, so that one that fails or hangs does not block them.
        let execution = executor.run_unaffected_by_load().await;
        trial_value = Some(read_sample(metric, execution)?.value);
    }
    // Load from other commands would change a value such as a duration.
    let _guard = machine::acquire_exclusive().await;
    let mut samples = vec![read_sample(metric, executor.run_once().await)?];
    if trial_value != Some(samples[0].value) {
        while samples.len() < check.run_count.unwrap_or(NOISY_RUN_COUNT) {
            samples.push(read_sample(metric, executor.run_once().await)?);
        }
    }
    Ok(samples)
}

fn read_sample(metric: &Metric, execution: io::Result<Execution>) -> Result<Sample, SampleError> {
    let result = execution.map_err(SampleError::Sandbox)?.result;
    if result.status != CheckStatus::Passed {
        return Err(SampleError::Result(Box::new(result)));
    }
    let output = result.output;
    match parse_value(&output, metric.unit.as_deref()) {
        Some(value) => Ok(Sample { value, output }),
        None => {
            let failure = create_failure("the last line of output is not a number", &output);
            Err(SampleError::Result(Box::new(failure.with_output(output))))
        }
    }
}

/// Parses the last non-empty line of `output`: a finite number, which `unit` may follow.
fn parse_value(output: &str, unit: Option<&str>) -> Option<f64> {
    let line = output.trim().lines().next_back()?;
    let value: f64 = line
        .trim_suffix(unit.unwrap_or_default())
        .trim()
        .parse()
        .ok()?;
    value.is_finite().then_some(value)
}

/// The value is the median, and the noise is the range. Of an even number, the worse middle sample
/// counts.
fn summarize_samples(metric: &Metric, mut samples: Vec<Sample>) -> CheckResult {
    let get_score = |sample: &Sample| metric.direction.orient_value(sample.value);
    samples.sort_by(|first, second| get_score(first).total_cmp(&get_score(second)));
    let values: Vec<_> = samples.iter().map(|sample| sample.value).collect();
    let range = (values[0] - values[values.len() - 1]).abs().min(f64::MAX);
    // Rounded to three significant digits, since a subtraction leaves a long binary remainder.
    let noise = format!("{range:.2e}")
        .parse()
        .map_or(range, |noise: f64| noise.min(f64::MAX));
    let Sample { value, mut output } = samples.swap_remove((values.len() - 1) / 2);
    let mut detail = metric.format_value(value);
    if values.len() > 1 {
        detail += &format!(
            " (median of {}, range {noise})",
            text::format_count(values.len(), "run")
        );
        output += &format!("\n--- values, worst first ---\n{values:?}");
    }
    detail += &format!(", target {}", metric.format_value(metric.target));
    let result = if metric.is_reached_by(value) {
        CheckResult::new_passed(detail)
    } else {
        CheckResult::new_failed(detail)
    };
    CheckResult {
        measurement: Some(Measurement { value, noise }),
        ..result.with_output(output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn value_is_last_line_with_optional_unit() {
        for (output, expected) in [
            ("7\n  9410 \r\n\n", Some(9410.0)),
            ("-1.5e2", Some(-150.0)),
            ("12 ms\n", Some(12.0)),
            ("12 s", None),
            ("12\ndone", None),
            ("1,200", None),
            ("NaN", None),
            ("-inf", None),
            ("", None),
        ] {
            assert_eq!(parse_value(output, Some("ms")), expected, "{output:?}");
        }
    }
}
