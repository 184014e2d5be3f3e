//! A monotonic clock that excludes the time for which the process was suspended (SIGSTOP, a
//! debugger, a paused VM).
//!
//! Every timeout and time limit that can affect a score uses this clock.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::sync::lock_mutex;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
/// A process cannot observe its own suspension, so a longer gap between two readings is taken to be
/// one.
const MAX_READING_GAP: Duration = Duration::from_millis(300);

/// The time of the last reading, and the active time at that reading.
static LAST_READING: LazyLock<Mutex<(Instant, Duration)>> = LazyLock::new(|| {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(HEARTBEAT_INTERVAL);
            get_active_time();
        }
    });
    Mutex::new((Instant::now(), Duration::ZERO))
});

/// The time for which the process has run since the first call of this function.
pub fn get_active_time() -> Duration {
    let (read_at, active_time) = &mut *lock_mutex(&LAST_READING);
    let now = Instant::now();
    *active_time += now.duration_since(*read_at).min(MAX_READING_GAP);
    *read_at = now;
    *active_time
}

/// Like `tokio::time::sleep`, in active time.
pub async fn sleep(duration: Duration) {
    let deadline = get_active_time().saturating_add(duration);
    while let Some(remaining) = deadline.checked_sub(get_active_time())
        && !remaining.is_zero()
    {
        tokio::time::sleep(remaining).await;
    }
}

/// Like `tokio::time::timeout`, in active time. Returns `None` if `duration` elapses first.
pub async fn run_with_timeout<T>(duration: Duration, future: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = future => Some(output),
        () = sleep(duration) => None,
    }
}
