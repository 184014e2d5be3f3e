//! The vertical axis of a metric's chart, for values of any magnitude.

use super::charts::to_position;

/// An axis is logarithmic if its values are positive and span more than this ratio.
const MAX_LINEAR_RATIO: f64 = 100.0;
const MAX_STEP_COUNT: f64 = 5.0;
/// The share of the height that stays free above and below the extreme values.
const PADDING: f64 = 0.06;

pub struct ValueAxis {
    pub is_logarithmic: bool,
    /// The extremes, after `transform_value`.
    low: f64,
    high: f64,
}

impl ValueAxis {
    /// `values` are finite, and there is at least one.
    pub fn from_values(values: &[f64]) -> Self {
        let min = values.iter().copied().fold(f64::INFINITY, f64::min);
        let max = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let is_logarithmic = min > 0.0 && max / min > MAX_LINEAR_RATIO;
        Self {
            is_logarithmic,
            low: transform_value(min, is_logarithmic),
            high: transform_value(max, is_logarithmic),
        }
    }

    /// Returns the distance of `value` from the top, in percent.
    pub fn locate_value(&self, value: f64) -> f64 {
        if self.high == self.low {
            return to_position(0.5);
        }
        let distance = self.high - transform_value(value, self.is_logarithmic);
        to_position(PADDING + distance / (self.high - self.low) * (1.0 - 2.0 * PADDING))
    }

    /// Returns the round numbers between the extremes.
    pub fn list_ticks(&self) -> Vec<f64> {
        let min_step = (self.high - self.low) / MAX_STEP_COUNT;
        let step = if self.is_logarithmic {
            min_step.ceil()
        } else {
            // A linear axis holds halved values, so these are steps of 1, 2, 5 and 10.
            let power = 10f64.powf((2.0 * min_step).log10().floor());
            let steps = [0.5, 1.0, 2.5, 5.0].map(|factor| factor * power);
            steps
                .into_iter()
                .find(|step| *step >= min_step)
                .unwrap_or(min_step)
        };
        let first_index = (self.low / step).ceil();
        (0..=MAX_STEP_COUNT as u8)
            .map(|offset| (first_index + f64::from(offset)) * step)
            .take_while(|tick| step > 0.0 && *tick <= self.high)
            .map(|tick| {
                if self.is_logarithmic {
                    10f64.powf(tick)
                } else {
                    tick * 2.0
                }
            })
            .collect()
    }
}

/// Linear values are halved, so that the difference of any two is finite.
fn transform_value(value: f64, is_logarithmic: bool) -> f64 {
    if is_logarithmic {
        value.log10()
    } else {
        value / 2.0
    }
}
