//! The intervals that do not count as a track's working time.

/// Marks an interval that has not ended.
pub(super) const OPEN_END: u64 = u64::MAX;

/// Time spent on a retry delay, a call that the provider failed, a question or a pause.
/// The intervals are sorted and never overlap.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct WaitIntervals(Vec<(u64, u64)>);

impl WaitIntervals {
    /// `start` may lie in the past, since a call is known to have failed only at its end.
    pub fn add_interval(&mut self, mut start: u64, mut end: u64) {
        while let Some((earlier_start, earlier_end)) =
            self.0.pop_if(|(_, earlier_end)| *earlier_end > start)
        {
            (start, end) = (start.min(earlier_start), end.max(earlier_end));
        }
        self.0.push((start, end));
    }

    pub fn end_last_interval(&mut self, at: u64) {
        if let Some((_, end)) = self.0.last_mut() {
            *end = at.min(*end);
        }
    }

    pub fn has_open_interval(&self) -> bool {
        self.0.last().is_some_and(|(_, end)| *end == OPEN_END)
    }

    pub fn sum_until(&self, at: u64) -> u64 {
        self.0
            .iter()
            .map(|(start, end)| at.min(*end).saturating_sub(*start))
            .fold(0, u64::saturating_add)
    }
}
