//! Parsers for command-line values.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use crate::engine::{RUNS_DIRECTORY, Shard};

/// Accepts a run's directory, that directory's name under `RUNS_DIRECTORY`, or any file in it.
pub fn parse_run_directory(argument: &str) -> Result<PathBuf, !> {
    let path = PathBuf::from(argument);
    let saved_path = Path::new(RUNS_DIRECTORY).join(argument);
    let is_log = path
        .extension()
        .is_some_and(|extension| extension == "jsonl");
    Ok(if path.is_file() && !is_log {
        path.with_file_name(".")
    } else if !path.exists() && saved_path.is_dir() {
        saved_path
    } else {
        path
    })
}

fn parse_number(
    argument: &str,
    is_valid: impl Fn(f64) -> bool,
    expected: &str,
) -> Result<f64, String> {
    argument
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && is_valid(*number))
        .ok_or_else(|| format!("expected {expected}"))
}

pub fn parse_dollars(argument: &str) -> Result<f64, String> {
    parse_number(
        argument.trim_start_matches('$'),
        |amount| amount > 0.0,
        "dollars above 0, such as 0.50",
    )
}

pub fn parse_count<T: FromStr + Default + PartialOrd>(argument: &str) -> Result<T, &'static str> {
    argument
        .parse()
        .ok()
        .filter(|count| *count > T::default())
        .ok_or("expected a whole number, 1 or more")
}

pub fn parse_duration(argument: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(argument)
        .ok()
        .filter(|time| !time.is_zero())
        .ok_or("expected a time with its unit, such as 90s or 10m")
}

pub fn parse_temperature(argument: &str) -> Result<f64, String> {
    parse_number(
        argument,
        |value| value >= 0.0,
        "a number from 0, such as 0.7",
    )
}

pub fn parse_proportion(argument: &str) -> Result<f64, String> {
    parse_number(
        argument,
        |proportion| proportion > 0.0 && proportion < 1.0,
        "a proportion between 0 and 1, such as 0.1",
    )
}

pub fn parse_shard(argument: &str) -> Result<Shard, &'static str> {
    let parsed = argument.split_once('/').and_then(|(number, count)| {
        Some(Shard {
            number: number.parse().ok()?,
            count: count.parse().ok()?,
        })
    });
    parsed
        .filter(|shard| (1..=shard.count).contains(&shard.number))
        .ok_or("expected I/N with I from 1 to N, such as 2/4")
}

pub fn parse_speed(argument: &str) -> Result<f64, &'static str> {
    argument
        .trim_end_matches('x')
        .parse()
        .ok()
        .filter(|speed| (0.01..=1e9).contains(speed))
        .ok_or("expected a number such as 0.5 or 4")
}
