//! Replication peers that a load does not name.

use super::{Load, Site};

impl Load<'_> {
    pub(super) fn check_peers(&self, _sites: &mut [Site]) {}
}
