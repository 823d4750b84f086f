//! Keys that can lose part of a column.

use crate::Result;
use crate::job::Job;

pub(crate) fn refuse_lossy_key(_job: &Job) -> Result<()> {
    Ok(())
}
