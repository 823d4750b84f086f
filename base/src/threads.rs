//! Small helpers for work that waits on disks and networks, and so has threads of its own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use crate::Result;

/// A panic elsewhere is already on its way to the top; this one would only add noise.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Applies `work` to the items, `width` at a time. After an error no more are started, and the first is returned.
pub fn in_parallel<'a, T: Sync, R: Send>(
    items: &'a [T],
    width: usize,
    work: impl Fn(&'a T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let take_items = || {
        let mut outcomes = Vec::new();
        while let at = next.fetch_add(1, Relaxed)
            && let Some(item) = items.get(at)
        {
            outcomes.push((at, work(item).inspect_err(|_| next.store(items.len(), Relaxed))));
        }
        outcomes
    };
    let mut outcomes: Vec<(usize, Result<R>)> = thread::scope(|scope| {
        let threads: Vec<_> = (0..width.max(1).min(items.len())).map(|_| scope.spawn(take_items)).collect();
        threads.into_iter().flat_map(join).collect()
    });
    outcomes.sort_by_key(|(at, _)| *at);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Keeps the work of many threads to a rate.
#[derive(Default)]
pub struct Pace(Mutex<Option<Instant>>);

impl Pace {
    /// Books so much more work, and says when it may start.
    pub fn book(&self, amount: usize, per_second: u64) -> Instant {
        let (mut due, now) = (lock(&self.0), Instant::now());
        let start = due.map_or(now, |due| due.max(now));
        *due = Some(start + Duration::from_secs_f64(amount as f64 / per_second.max(1) as f64));
        start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_booking_starts_when_those_before_it_have_had_their_time() {
        let (pace, day) = (Pace::default(), Duration::from_secs(86_400));
        let [first, second, third] = [864_000, 1_728_000, 1].map(|amount| pace.book(amount, 10));
        assert!(first <= Instant::now());
        assert_eq!([second - first, third - second], [day, 2 * day]);
    }
}
