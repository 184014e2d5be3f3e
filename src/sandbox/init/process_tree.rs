//! Lists, measures and kills a tree of processes. The paths here are relative to `/proc`, the
//! working directory.

use std::time::Duration;
use std::{fs, thread};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid};

/// Includes orphans, which are reparented to the nearest subreaper.
pub fn list_descendants() -> Vec<Pid> {
    let Some(own_pid) = fs::read_link("self")
        .ok()
        .and_then(|name| parse_pid(name.to_str()?))
    else {
        return Vec::new();
    };
    // Without `CONFIG_PROC_CHILDREN`, the parent of every process has to be read.
    let parent_pairs = if fs::exists("thread-self/children").unwrap_or(false) {
        None
    } else {
        Some(list_parents())
    };
    let mut processes = vec![own_pid];
    let mut index = 0;
    while let Some(&parent) = processes.get(index) {
        match &parent_pairs {
            Some(entries) => processes.extend(
                entries
                    .iter()
                    .filter(|(_, other)| *other == parent)
                    .map(|(child, _)| *child),
            ),
            None => processes.extend(list_children(parent)),
        }
        index += 1;
    }
    processes.split_off(1)
}

fn list_children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("{parent}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let child_lists: String = threads
        .flat_map(|thread| fs::read_to_string(thread.path().join("children")))
        .collect();
    child_lists.split(' ').filter_map(parse_pid).collect()
}

fn list_parents() -> Vec<(Pid, Pid)> {
    let entries = fs::read_dir(".")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| parse_pid(entry.file_name().to_str()?));
    entries
        .filter_map(|child| {
            Some((
                child,
                Pid::from_raw(sum_status_fields(child, &["PPid:"])? as i32),
            ))
        })
        .collect()
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().map(Pid::from_raw)
}

/// Resident bytes, excluding mapped files, which the kernel can reclaim.
pub fn read_memory_usage(process: Pid) -> Option<u64> {
    Some(sum_status_fields(process, &["RssAnon:", "RssShmem:"])? << 10)
}

/// The sum of some fields of a process's status.
fn sum_status_fields(process: Pid, fields: &[&str]) -> Option<u64> {
    let bytes = fs::read(format!("{process}/status")).ok()?;
    let parse_field = |line: &str| {
        fields
            .iter()
            .find_map(|field| line.strip_prefix(field))?
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
    };
    Some(
        String::from_utf8_lossy(&bytes)
            .lines()
            .filter_map(parse_field)
            .sum(),
    )
}

/// Returns once every descendant has been reaped.
pub fn kill_descendants() {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Err(Errno::ECHILD) => return,
            Ok(WaitStatus::StillAlive) => {
                // To the first process of a PID namespace, -1 means all the others in it.
                let targets = if getpid().as_raw() == 1 {
                    vec![Pid::from_raw(-1)]
                } else {
                    list_descendants()
                };
                for target in targets {
                    let _ = kill(target, Signal::SIGKILL);
                }
                thread::sleep(Duration::from_micros(500));
            }
            Ok(_) | Err(_) => {}
        }
    }
}
