//! The source of a race's events: the running engine, or a log that is played back.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};

use crate::events::{Event, EventRecord};

/// The redraw interval for clocks and spinners while no event arrives.
const TICK_MS: u64 = 100;
const SPEEDS: [f64; 9] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0];

pub enum EventSource {
    Live {
        events: UnboundedReceiver<EventRecord>,
        /// The latest event's time, and when it came.
        last_event: (u64, Instant),
    },
    Replay(ReplayPlayer),
}

impl EventSource {
    pub fn new_live(events: UnboundedReceiver<EventRecord>) -> Self {
        Self::Live {
            events,
            last_event: (0, Instant::now()),
        }
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Live { .. })
    }

    pub(super) async fn receive_live_record(&mut self) -> Option<EventRecord> {
        let Self::Live { events, .. } = self else {
            return None;
        };
        events.recv().await
    }

    /// Waits for events or the next tick, and returns them with the time. A finished run does not
    /// tick.
    pub(super) async fn wait_for_records(&mut self, is_finished: bool) -> (u64, Vec<EventRecord>) {
        let (events, last_event) = match self {
            Self::Live { events, last_event } => (events, last_event),
            Self::Replay(player) => return player.wait_for_records().await,
        };
        let mut records = Vec::new();
        tokio::select! {
            1.. = events.recv_many(&mut records, usize::MAX) => {}
            () = sleep(Duration::from_millis(TICK_MS)), if !is_finished => {}
            else => std::future::pending().await,
        }
        if let Some(last) = records.last() {
            *last_event = (last.elapsed_ms, Instant::now());
        }
        (
            last_event.0 + last_event.1.elapsed().as_millis() as u64,
            records,
        )
    }
}

pub struct ReplayPlayer {
    records: Vec<EventRecord>,
    /// The index of the first record that has not been played.
    next_index: usize,
    position_ms: f64,
    last_tick: Instant,
    pub speed: f64,
    pub is_paused: bool,
}

impl ReplayPlayer {
    pub fn new(records: Vec<EventRecord>, speed: f64) -> Self {
        Self {
            records,
            next_index: 0,
            position_ms: 0.0,
            last_tick: Instant::now(),
            speed,
            is_paused: false,
        }
    }

    pub fn get_position_ms(&self) -> u64 {
        self.position_ms as u64
    }

    pub fn get_duration_ms(&self) -> u64 {
        self.records.last().map_or(0, |record| record.elapsed_ms)
    }

    pub fn is_finished(&self) -> bool {
        self.next_index == self.records.len()
    }

    /// Waits until there is more to show, and returns it with the time.
    pub async fn wait_for_records(&mut self) -> (u64, Vec<EventRecord>) {
        if self.is_paused || self.is_finished() {
            return std::future::pending().await;
        }
        let next = &self.records[self.next_index];
        let wait_ms =
            ((next.elapsed_ms as f64 - self.position_ms) / self.speed).clamp(0.0, TICK_MS as f64);
        tokio::time::sleep_until(self.last_tick + Duration::from_secs_f64(wait_ms / 1e3)).await;
        let position = self.position_ms + self.last_tick.elapsed().as_secs_f64() * 1e3 * self.speed;
        let records = self.play_until(position);
        (self.get_position_ms(), records)
    }

    fn play_until(&mut self, position_ms: f64) -> Vec<EventRecord> {
        self.position_ms = position_ms.min(self.get_duration_ms() as f64);
        self.last_tick = Instant::now();
        let is_plan_record = |record: &EventRecord| {
            matches!(record.event, Event::RunStarted(_))
                || self.next_index == 0 && matches!(record.event, Event::TrackPlanned(_))
        };
        let due_records = self.records[self.next_index..]
            .iter()
            .take_while(|record| record.elapsed_ms as f64 <= position_ms || is_plan_record(record));
        let due_records: Vec<_> = due_records.cloned().collect();
        self.next_index += due_records.len();
        due_records
    }

    /// Returns whether playback restarted from the beginning, and the records up to `to_ms`.
    pub(super) fn seek_to(&mut self, to_ms: u64) -> (bool, Vec<EventRecord>) {
        let is_rewound = to_ms < self.get_position_ms();
        if is_rewound {
            self.next_index = 0;
        }
        (is_rewound, self.play_until(to_ms as f64))
    }

    pub(super) fn toggle_pause(&mut self) {
        self.is_paused = !self.is_paused;
        self.last_tick = Instant::now();
    }

    pub(super) fn change_speed(&mut self, is_faster: bool) {
        let next = if is_faster {
            SPEEDS.iter().find(|speed| **speed > self.speed)
        } else {
            SPEEDS.iter().rfind(|speed| **speed < self.speed)
        };
        self.speed = next.copied().unwrap_or(self.speed);
    }

    /// When the next or the previous iteration of any track begins.
    pub(super) fn find_iteration_boundary(&self, is_forward: bool) -> u64 {
        let mut starts = self
            .records
            .iter()
            .filter(|record| matches!(record.event, Event::IterationStarted(2..)))
            .map(|record| record.elapsed_ms);
        // During playback, a second backward jump must skip the boundary that the first one
        // reached.
        let grace_ms = if self.is_paused {
            0.0
        } else {
            700.0 * self.speed
        };
        if is_forward {
            starts
                .find(|start_ms| *start_ms > self.get_position_ms())
                .unwrap_or(self.get_duration_ms())
        } else {
            starts
                .rfind(|start_ms| (*start_ms as f64) < self.position_ms.floor() - grace_ms)
                .unwrap_or(0)
        }
    }
}
