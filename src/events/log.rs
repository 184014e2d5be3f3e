//! `events.jsonl`: written as things happen, and readable however the run ended.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr, bail, ensure, eyre};

use super::blob::BlobStore;
use super::event::{Event, EventRecord};
use super::migration::Format1Migration;
use super::plan::{FORMAT, RunInfo};
use super::run::Run;

pub const FILE_NAME: &str = "events.jsonl";
/// A checkpoint holds files. The first line holds only the plan, and is read just to list a run.
const MAX_LINE_MIB: u64 = 1024;
const MAX_FIRST_LINE_MIB: u64 = 64;

pub struct LogWriter {
    file: File,
    line: Vec<u8>,
    blobs: BlobStore,
}

impl LogWriter {
    pub fn create_log(run_directory: &Path) -> Result<Self> {
        let path = run_directory.join(FILE_NAME);
        let file = OpenOptions::new().append(true).create_new(true).open(&path);
        Self::from_locked_file(
            file.wrap_err_with(|| format!("cannot create {}", path.display()))?,
            run_directory,
        )
    }

    /// Continues a log, and truncates a partial last line left by a crash.
    pub fn reopen_log(run_directory: &Path) -> Result<(Self, Vec<EventRecord>)> {
        let path = run_directory.join(FILE_NAME);
        let file = OpenOptions::new()
            .append(true)
            .open(&path)
            .wrap_err_with(|| describe_missing_log(&path))?;
        let writer = Self::from_locked_file(file, run_directory)?;
        let mut records = Vec::new();
        writer
            .file
            .set_len(visit_records(run_directory, |record| records.push(record))?)?;
        Ok((writer, records))
    }

    fn from_locked_file(file: File, run_directory: &Path) -> Result<Self> {
        // After a `kill -9`, a child that was just being started holds the lock for a moment
        // longer.
        for _ in 0..40 {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
                // Some network file systems have no locks, which is no reason not to run.
                Ok(()) | Err(TryLockError::Error(_)) => {
                    return Ok(Self {
                        file,
                        line: Vec::new(),
                        blobs: BlobStore::new(run_directory),
                    });
                }
            }
        }
        bail!("another twintrack is still writing this run; let it end first")
    }

    /// One write per line and no buffer, so that even `kill -9` loses nothing that was shown.
    pub fn append_record(&mut self, record: &mut EventRecord) -> io::Result<()> {
        // Blobs come first, so that no line names one that a crash kept from being written.
        for blob in record.event.collect_blobs() {
            self.blobs.save_blob(blob)?;
        }
        self.line.clear();
        serde_json::to_writer(&mut self.line, record)?;
        self.line.push(b'\n');
        self.file.write_all(&self.line)
    }
}

/// A run may be named by its directory or by its log.
pub fn get_run_directory(run: &Path) -> PathBuf {
    if run.is_file() {
        run.with_file_name(".")
    } else {
        run.to_owned()
    }
}

/// `run` is a run's directory or its log.
pub fn read_records(run: &Path) -> Result<Vec<EventRecord>> {
    let mut records = Vec::new();
    visit_records(run, |record| records.push(record))?;
    Ok(records)
}

pub fn load_run(run: &Path) -> Result<Run> {
    let mut state = Run::default();
    visit_records(run, |record| state.apply_record(record))?;
    Ok(state)
}

/// A log that is already in memory, such as a bundled one.
pub fn parse_records(bytes: &[u8]) -> Result<Vec<EventRecord>> {
    let mut records = Vec::new();
    parse_lines(bytes, |record| records.push(record))?;
    Ok(records)
}

fn visit_records(run: &Path, mut visit_record: impl FnMut(EventRecord)) -> Result<u64> {
    let path: PathBuf = if run.is_file() {
        run.to_owned()
    } else {
        run.join(FILE_NAME)
    };
    if !path.is_file() {
        bail!(describe_missing_log(&path));
    }
    let file = File::open(&path).wrap_err_with(|| describe_missing_log(&path))?;
    let mut blobs = BlobStore::new(&get_run_directory(run));
    let load_record = |mut record: EventRecord| {
        for blob in record.event.collect_blobs() {
            blobs.load_blob(blob);
        }
        visit_record(record);
    };
    parse_lines(BufReader::with_capacity(1 << 16, file), load_record)
        .wrap_err_with(|| path.display().to_string())
}

fn describe_missing_log(path: &Path) -> String {
    format!(
        "cannot open {}; give a run's directory (`twintrack list runs` shows them)",
        path.display()
    )
}

/// Returns the size in bytes of the complete lines.
fn parse_lines(mut reader: impl BufRead, mut visit_record: impl FnMut(EventRecord)) -> Result<u64> {
    let (mut line, mut number, mut byte_count) = (Vec::new(), 0, 0);
    let mut migration = None;
    while read_line(&mut reader, number + 1, &mut line)? {
        number += 1;
        let json = line
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&line)
            .trim_ascii();
        if number == 1 && read_format(json)? == 1 {
            migration = Some(Format1Migration::default());
        }
        if !json.is_empty() {
            let record = parse_record(json, &mut migration)
                .map_err(|error| explain_line_error(number, json, &error))?;
            if let Event::RunResumed { format, .. } = record.event {
                validate_format(format.into())?;
            }
            visit_record(record);
        }
        byte_count += line.len() as u64;
        line.clear();
    }
    if number == 0 {
        bail!("the log holds no events");
    }
    Ok(byte_count)
}

/// Returns false at the end of the input, where a crash may have left a partial line.
fn read_line(reader: impl BufRead, number: usize, line: &mut Vec<u8>) -> Result<bool> {
    let limit_mib = if number == 1 {
        MAX_FIRST_LINE_MIB
    } else {
        MAX_LINE_MIB
    };
    let length = reader.take(limit_mib << 20).read_until(b'\n', line)? as u64;
    ensure!(
        length < limit_mib << 20,
        "line {number} is longer than the limit of {limit_mib} MiB"
    );
    Ok(line.ends_with(b"\n"))
}

/// `migration` is set for as long as the lines are in format 1.
fn parse_record(
    json: &[u8],
    migration: &mut Option<Format1Migration>,
) -> serde_json::Result<EventRecord> {
    let Some(format_1) = migration else {
        return serde_json::from_slice(json);
    };
    let mut line = serde_json::from_slice(json)?;
    if Format1Migration::is_finished_at(&line) {
        *migration = None;
    } else {
        format_1.upgrade_line(&mut line);
    }
    serde_json::from_value(line)
}

/// A later release may add kinds of events, or values of an enum, without changing the format
/// version.
fn explain_line_error(
    line_number: usize,
    json: &[u8],
    error: &serde_json::Error,
) -> color_eyre::Report {
    let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(json).is_ok();
    if is_json && error.to_string().starts_with("unknown variant") {
        eyre!(
            "line {line_number} was written by a newer release of twintrack; install that release to open this run"
        )
    } else {
        eyre!("line {line_number} is damaged: {error}")
    }
}

fn read_format(first_line: &[u8]) -> Result<u64> {
    let first: serde_json::Value = serde_json::from_slice(first_line).unwrap_or_default();
    let Some(format @ 1..) = first["event"]["run_started"]["format"].as_u64() else {
        bail!("line 1 is not the start of a twintrack run");
    };
    validate_format(format)?;
    Ok(format)
}

fn validate_format(format: u64) -> Result<()> {
    ensure!(
        format <= u64::from(FORMAT),
        "this run was written by a newer release of twintrack, in format {format}, and this release reads up to \
         format {FORMAT}; install a newer one"
    );
    Ok(())
}

/// The first event alone: enough to list a run without reading it all.
pub fn read_run_info(run_directory: &Path) -> Option<RunInfo> {
    let path = Some(run_directory.join(FILE_NAME)).filter(|path| path.is_file())?;
    let mut line = Vec::new();
    read_line(BufReader::new(File::open(path).ok()?), 1, &mut line).ok()?;
    match parse_records(&line).ok()?.pop()?.event {
        Event::RunStarted(info) => Some(*info),
        _ => None,
    }
}

/// The runs directly inside `runs_directory`, newest first.
pub fn list_saved_runs(runs_directory: &Path) -> Vec<(PathBuf, RunInfo)> {
    let paths = std::fs::read_dir(runs_directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut runs: Vec<_> = paths
        .filter_map(|path| read_run_info(&path).map(|info| (path, info)))
        .collect();
    runs.sort_by_key(|(path, info)| std::cmp::Reverse((info.started_at, path.clone())));
    runs
}
