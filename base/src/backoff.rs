//! The pauses between the attempts of anything that is retried or polled.

use std::time::{Duration, Instant};

use crate::{Progress, Result};

/// Each pause is twice the last, up to a limit, and varies by a quarter so that many clients do not retry in step.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next.mul_f64(0.75 + fastrand::f64() / 2.0);
        self.next = (self.next * 2).min(self.longest);
        pause
    }

    /// Sleeps for the next pause, unless `progress` is interrupted.
    pub fn wait(&mut self, progress: &dyn Progress) -> Result<()> {
        progress.sleep_until(Instant::now() + self.next_pause())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(6));
        for usual in [1.0, 2.0, 4.0, 6.0, 6.0] {
            assert!((0.75..=1.25).contains(&(backoff.next_pause().as_secs_f64() / usual)), "{usual}");
        }
    }
}
