//! The flags that say how tables are read, and the words for how they were.

use clap::Args;
use hfilegen::build::Resources;
use hfilegen::verify::Searched;
use hfilegen::{Read, ReadFrom, ReadOptions};

use super::upload::bandwidth;
use super::words::one_of;

#[derive(Args)]
#[command(next_help_heading = "Clusters")]
pub struct ReadFlags {
    /// Read a table from a snapshot's files, or from its region servers; auto takes the files where it can
    #[arg(long, value_name = "HOW", default_value = "auto", value_parser = one_of::<Read>())]
    read: Read,
    /// Bytes a second to read from a table's files, or to upload, at most, such as 100MiB
    #[arg(long, value_name = "SIZE", value_parser = bandwidth)]
    pub max_bandwidth: Option<u64>,
}

impl ReadFlags {
    /// With half of the memory; the rest is for the rows that are made of what it reads.
    pub fn options(&self, resources: &Resources) -> ReadOptions {
        let (memory, threads) = (resources.memory / 2, resources.threads);
        ReadOptions { read: self.read, memory, threads, max_bandwidth: self.max_bandwidth }
    }

    pub fn by_rpc() -> Self {
        Self { read: Read::Rpc, max_bandwidth: None }
    }
}

/// What follows "read from".
pub fn source_words(read: ReadFrom) -> &'static str {
    match read {
        ReadFrom::Files => "the table's files",
        ReadFrom::Rpc => "the region servers",
    }
}

/// A sentence on how a table was verified.
pub fn describe_reading(read: ReadFrom, searched: Searched) -> String {
    let search = match searched {
        Searched::Nowhere => "not all of it was searched for extra rows",
        Searched::DateFiles => "the date's own files were searched for extra rows",
        Searched::Timestamp => "the cells with the date's timestamp were searched for extra rows",
        Searched::WholeTable => "the whole table was searched for extra rows",
    };
    format!("read from {}; {search}", source_words(read))
}
