//! What a table holds, whatever it is read by. The diff knows tables only through this.

use crate::Result;
use crate::hbase::{FileUse, Mutations, Query, StoredRow, TableClient};
use crate::regions::KeyRange;

pub(crate) trait StoredRows: Sync {
    /// Such as `ledger:orders on primary`.
    fn label(&self) -> String;

    /// What is under each of `keys`, which are in order.
    fn get(&self, keys: &[&[u8]], query: &Query) -> Result<Vec<Option<StoredRow>>>;

    /// Up to `limit` rows from the start of `range`, which then becomes what is left of it, if anything.
    fn scan(&self, range: &mut Option<KeyRange>, query: &Query, limit: usize) -> Result<Vec<StoredRow>>;

    /// True only if `range` has nothing that `query` asks for.
    fn is_empty(&self, range: &KeyRange, query: &Query) -> Result<bool> {
        Ok(self.scan(&mut Some(range.clone()), query, 1)?.is_empty())
    }

    /// Whether [`get`](Self::get) reads runs of keys as cheaply as a scan would.
    fn gets_are_cheapest(&self) -> bool {
        false
    }

    /// The store files that the reads so far came from; `None` if any was answered by a region server.
    fn take_file_uses(&self) -> Option<Vec<FileUse>> {
        None
    }
}

pub(crate) trait WritableRows: StoredRows {
    fn mutate(&self, mutations: &Mutations) -> Result<()>;
}

impl StoredRows for TableClient<'_> {
    fn label(&self) -> String {
        format!("{} on {}", self.name, self.cluster.name)
    }

    fn get(&self, keys: &[&[u8]], query: &Query) -> Result<Vec<Option<StoredRow>>> {
        TableClient::get(self, keys, query)
    }

    fn scan(&self, range: &mut Option<KeyRange>, query: &Query, limit: usize) -> Result<Vec<StoredRow>> {
        TableClient::scan(self, range, query, limit)
    }
}

impl WritableRows for TableClient<'_> {
    fn mutate(&self, mutations: &Mutations) -> Result<()> {
        TableClient::mutate(self, mutations)
    }
}
