//! States a run's cost limit, with the conditions under which it holds.

use std::fmt;

use crate::events::Rates;
use crate::text;

#[derive(Clone, Copy, Debug)]
pub struct SpendingLimit {
    pub limit_usd: f64,
    /// Some hosted model has no known price, so the limit applies at [`Rates::ASSUMED`].
    pub has_unpriced_model: bool,
    /// An outside agent spends on its own login, and need not report it.
    pub has_agent: bool,
}

impl fmt::Display for SpendingLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = text::format_dollars(self.limit_usd);
        let Rates { input, output, .. } = Rates::ASSUMED;
        if self.has_agent {
            write!(
                formatter,
                "an agent's unreported spending has no limit; the rest stops at {limit}"
            )?;
        } else {
            write!(formatter, "spending stops at {limit}")?;
        }
        if self.has_unpriced_model {
            write!(
                formatter,
                " at an assumed price (${input} in, ${output} out per million tokens)"
            )?;
        }
        Ok(())
    }
}
