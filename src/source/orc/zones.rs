//! The zone of a writer that does not name it: Hive before 1.2.
//!
//! Its timestamps count seconds from 2015 by its own clock, while its statistics hold true instants. The two
//! together give the zone's offset on that day, and so the few zones that it can be.

use super::columns::{PIECE_LEN, Stripe, YEAR_2015};
use super::proto::StreamKind::Data;

use crate::value::{SECOND, Zone};

impl Stripe<'_> {
    /// The instant from which the timestamp column `id` counts, if its statistics tell.
    pub fn infer_epoch(&self, id: u32) -> Option<i128> {
        let statistics = self.tail.statistics(self.number, id)?;
        let millis = statistics.timestamp_statistics.as_ref()?.minimum?;
        let (mut seconds, mut left) = (self.runs(id, Data, true).ok()?, statistics.number_of_values() as usize);
        let mut least = None;
        while left > 0 {
            least = seconds.read(left.min(PIECE_LEN)).ok()?.into_iter().chain(least).min();
            left = left.saturating_sub(PIECE_LEN);
        }
        Some((i128::from(millis / 1000) - i128::from(least?)) * SECOND)
    }
}

/// The zones in which 2015 began at this instant.
pub(super) fn zones_with(epoch: i128) -> impl Iterator<Item = Zone> {
    Zone::all().filter(move |zone| zone.to_instant(YEAR_2015) == epoch)
}
