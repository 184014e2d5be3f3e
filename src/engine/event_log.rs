//! The engine's end of the event stream.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use crate::clock;
use crate::events::{Event, EventRecord, Run, log};
use crate::sync::lock_mutex;

/// Writes each event to the log, reduces it, and sends it on. The engine decides from this same
/// reduced state.
pub struct EventLog {
    state: Mutex<EventLogState>,
    started_at: Duration,
    /// The time at which a resumed run's clock continues.
    offset_ms: u64,
    /// Cancels the whole run. A run that cannot be saved must not go on spending, so a write error
    /// cancels it too.
    pub cancellation: CancellationToken,
}

struct EventLogState {
    run: Run,
    writer: io::Result<log::LogWriter>,
    event_sender: UnboundedSender<EventRecord>,
}

impl EventLog {
    pub fn new(
        writer: log::LogWriter,
        earlier_records: Vec<EventRecord>,
        event_sender: UnboundedSender<EventRecord>,
    ) -> Self {
        let mut run = Run::default();
        for record in earlier_records {
            let _ = event_sender.send(record.clone());
            run.apply_record(record);
        }
        Self {
            started_at: clock::get_active_time(),
            offset_ms: run.elapsed_ms,
            cancellation: CancellationToken::new(),
            state: Mutex::new(EventLogState {
                run,
                writer: Ok(writer),
                event_sender,
            }),
        }
    }

    pub fn get_elapsed_ms(&self) -> u64 {
        self.offset_ms + (clock::get_active_time() - self.started_at).as_millis() as u64
    }

    pub fn emit_event(&self, track_index: Option<usize>, event: Event) {
        let state = &mut *lock_mutex(&self.state);
        let mut record = EventRecord {
            elapsed_ms: self.get_elapsed_ms(),
            track_index,
            event,
        };
        if let Ok(writer) = &mut state.writer
            && let Err(error) = writer.append_record(&mut record)
        {
            state.writer = Err(error);
            self.cancellation.cancel();
        }
        let _ = state.event_sender.send(record.clone());
        state.run.apply_record(record);
    }

    pub fn read_state<T>(&self, query: impl FnOnce(&Run) -> T) -> T {
        query(&lock_mutex(&self.state).run)
    }

    /// Ends the run and its log, as an error in writing the log does.
    pub fn set_write_error(&self, error: io::Error) {
        let writer = &mut lock_mutex(&self.state).writer;
        if writer.is_ok() {
            *writer = Err(error);
        }
        self.cancellation.cancel();
    }

    pub fn get_write_error(&self) -> Option<String> {
        lock_mutex(&self.state)
            .writer
            .as_ref()
            .err()
            .map(ToString::to_string)
    }
}
