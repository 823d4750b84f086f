//! The one way to start reading a job's export.

use super::Resources;
use crate::Result;
use crate::job::Job;
use crate::sort::SortSizes;
use crate::source::{Reader, Sampling};
use crate::storage::Storage;

/// A reader of `columns` and of those in the predicate, within its share of the memory. Also gives the sorter's share.
pub(crate) fn open_reader<'j>(
    job: &'j Job,
    columns: impl IntoIterator<Item = usize>,
    sampling: Sampling,
    storage: &'j Storage,
    resources: &Resources,
) -> Result<(Reader<'j>, SortSizes)> {
    let mut reader = Reader::new(&job.source, storage, &Vec::from_iter(columns), sampling)?;
    let sizes = reader.fit(resources)?;
    Ok((reader, sizes))
}
