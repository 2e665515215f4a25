//! Bounds the work of all custom rules on one Service.

use std::sync::atomic::{AtomicU64, Ordering};

/// A step is one item of a list, in one loop.
pub const MAX_STEPS: u64 = 400_000;

#[derive(Default)]
pub struct Budget(AtomicU64);

impl Budget {
    /// Returns whether the steps were still to be had.
    pub fn spend(&self, steps: u64) -> bool {
        self.0.fetch_add(steps, Ordering::Relaxed) + steps <= MAX_STEPS
    }
}

/// CEL asks at each step.
impl cel::Interrupt for Budget {
    fn is_interrupted(&self) -> bool {
        !self.spend(1)
    }
}
