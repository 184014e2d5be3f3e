//! Shares the machine between commands, so that a metric, or a check that timed out under load, can
//! run alone.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::clock;
use crate::sync::lock_mutex;

static MACHINE: LazyLock<RwLock<()>> = LazyLock::new(RwLock::default);
static ACQUIRED_COUNT: AtomicU64 = AtomicU64::new(0);
static RELEASED_COUNT: AtomicU64 = AtomicU64::new(0);
static EXCLUSIVE_TIME: Mutex<Duration> = Mutex::new(Duration::ZERO);

/// Held while a command runs beside others. The holder must not call [`acquire_shared`] again: the
/// lock is not reentrant.
pub struct SharedGuard {
    _guard: RwLockReadGuard<'static, ()>,
    released_before: u64,
}

pub async fn acquire_shared() -> SharedGuard {
    let guard = MACHINE.read().await;
    ACQUIRED_COUNT.fetch_add(1, Ordering::SeqCst);
    SharedGuard {
        _guard: guard,
        released_before: RELEASED_COUNT.load(Ordering::SeqCst),
    }
}

impl SharedGuard {
    /// Whether another guard has been held at any time since this one was acquired.
    pub fn has_overlapped(&self) -> bool {
        ACQUIRED_COUNT.load(Ordering::SeqCst) > self.released_before + 1
    }
}

impl Drop for SharedGuard {
    fn drop(&mut self) {
        RELEASED_COUNT.fetch_add(1, Ordering::SeqCst);
    }
}

pub(super) struct ExclusiveGuard {
    _guard: RwLockWriteGuard<'static, ()>,
    requested_at: Duration,
}

/// Waits for every [`SharedGuard`] to be released, and blocks new ones.
pub(super) async fn acquire_exclusive() -> ExclusiveGuard {
    let requested_at = clock::get_active_time();
    ExclusiveGuard {
        _guard: MACHINE.write().await,
        requested_at,
    }
}

impl Drop for ExclusiveGuard {
    fn drop(&mut self) {
        *lock_mutex(&EXCLUSIVE_TIME) += clock::get_active_time() - self.requested_at;
    }
}

/// The total time for which finished exclusive runs have waited for the machine or held it.
pub fn get_exclusive_time() -> Duration {
    *lock_mutex(&EXCLUSIVE_TIME)
}
