//! Limits on a whole tree of processes, which the kernel offers only through cgroups.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::statvfs::statvfs;

use super::system;
use crate::sandbox::ipc::{InitConfig, ResourceLimits};
use crate::sandbox::tier::Tier;

pub const POLL_INTERVAL_MS: u8 = 50;
pub const MAX_PROCESSES: usize = 512;
/// The minimum size that a file counts as.
const MIN_FILE_BYTES: u64 = 4096;
/// A full disk is not attributed to an environment that uses less than this.
const MIN_ATTRIBUTED_BYTES: u64 = 256 << 20;

pub struct ResourceMonitor {
    limits: ResourceLimits,
    /// The workspace, the temporary directory and any shared memory on disk.
    directories: Vec<PathBuf>,
    last_polled_at: Instant,
    free_space: FreeSpace,
    /// Disk space consumed by any process since `directories` were last measured.
    consumed_bytes: u64,
}

#[derive(Clone, Copy, Default)]
struct FreeSpace {
    bytes: u64,
    inodes: u64,
}

impl ResourceMonitor {
    pub fn new(config: &InitConfig) -> Self {
        let own_permissions = config
            .permissions
            .iter()
            .filter(|permission| permission.host.starts_with(&config.directory));
        let mut directories: Vec<_> = own_permissions
            .map(|permission| {
                if config.tier == Tier::Namespaces {
                    &permission.sandbox_path
                } else {
                    &permission.host
                }
            })
            .cloned()
            .collect();
        if config.tier == Tier::Landlock {
            directories.push(config.get_shared_memory_directory());
        }
        Self {
            limits: config.limits,
            last_polled_at: Instant::now(),
            free_space: measure_free_space(&directories),
            consumed_bytes: 0,
            directories,
        }
    }

    pub fn find_exceeded_limit(&mut self) -> Option<String> {
        if self.last_polled_at.elapsed() < Duration::from_millis(POLL_INTERVAL_MS.into()) {
            return None;
        }
        self.last_polled_at = Instant::now();
        let processes = system::list_descendants();
        if processes.len() > MAX_PROCESSES {
            return Some(format!("ran more than {MAX_PROCESSES} processes at once"));
        }
        let memory_bytes: u64 = processes
            .into_iter()
            .filter_map(system::read_memory_usage)
            .sum();
        if memory_bytes > self.limits.memory {
            return Some(format!(
                "used more than {} MiB of memory",
                self.limits.memory >> 20
            ));
        }
        self.find_exceeded_disk_limit()
    }

    /// Measuring `directories` is slow, so it waits until the file system has filled by an eighth
    /// of the limit.
    fn find_exceeded_disk_limit(&mut self) -> Option<String> {
        let previous =
            std::mem::replace(&mut self.free_space, measure_free_space(&self.directories));
        let new_file_count = previous.inodes.saturating_sub(self.free_space.inodes);
        self.consumed_bytes += previous
            .bytes
            .saturating_sub(self.free_space.bytes)
            .max(new_file_count.saturating_mul(MIN_FILE_BYTES));
        let allowed_bytes = self
            .limits
            .disk
            .min(self.free_space.bytes.max(MIN_ATTRIBUTED_BYTES));
        if self.consumed_bytes < allowed_bytes / 8 {
            return None;
        }
        self.consumed_bytes = 0;
        if measure_size(&self.directories) <= allowed_bytes {
            return None;
        }
        Some(format!(
            "used more than {} MiB of disk",
            allowed_bytes >> 20
        ))
    }
}

#[allow(
    clippy::useless_conversion,
    reason = "the counts are narrower on macOS"
)]
fn measure_free_space(directories: &[PathBuf]) -> FreeSpace {
    directories
        .first()
        .and_then(|directory| statvfs(directory).ok())
        .map_or_else(FreeSpace::default, |disk| FreeSpace {
            bytes: u64::from(disk.blocks_available()).saturating_mul(disk.fragment_size()),
            inodes: disk.files_available().into(),
        })
}

fn measure_size(directories: &[PathBuf]) -> u64 {
    let mut pending = directories.to_vec();
    let mut bytes = 0;
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            bytes += (metadata.blocks() * 512).max(MIN_FILE_BYTES);
            if metadata.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    bytes
}
