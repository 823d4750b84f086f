//! How long-running calls report to their caller, and how the caller stops them.

use std::time::{Duration, Instant};

use crate::{Error, Result};

/// What a stage counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Rows,
    Bytes,
}

pub trait Progress: Sync {
    /// A stage starts, and the one before it has ended. A total that is not known is 0.
    fn begin(&self, _stage: &str, _total: u64, _unit: Unit) {}

    fn advance(&self, _done: u64) {}

    /// The stage has failed. A call that goes on, as with the next cluster, says this first.
    fn fail_stage(&self) {}

    /// Something that the operator should know, which does not stop the work.
    fn warn(&self, _message: &str) {}

    /// Once this is true, the call cleans up and returns [`Error::Interrupted`].
    fn is_interrupted(&self) -> bool {
        false
    }

    fn check_interrupt(&self) -> Result<()> {
        if self.is_interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Waits until then, unless it is interrupted.
    fn sleep_until(&self, then: Instant) -> Result<()> {
        while let Some(left) = then.checked_duration_since(Instant::now()) {
            self.check_interrupt()?;
            std::thread::sleep(left.min(Duration::from_millis(200)));
        }
        Ok(())
    }
}

/// Reports nothing and never interrupts.
pub struct Silent;

impl Progress for Silent {}

/// Counts several calls, each of which would begin stages of its own, towards the one that has begun.
pub struct WithinStage<'p>(pub &'p dyn Progress);

impl Progress for WithinStage<'_> {
    fn advance(&self, done: u64) {
        self.0.advance(done);
    }

    fn fail_stage(&self) {
        self.0.fail_stage();
    }

    fn warn(&self, message: &str) {
        self.0.warn(message);
    }

    fn is_interrupted(&self) -> bool {
        self.0.is_interrupted()
    }
}
