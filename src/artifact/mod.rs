//! A build on disk: its manifest, the digests of its files, and its rows.

mod digest;
mod file_rows;
mod manifest;

pub(crate) use digest::HashingWriter;
use digest::digest_of;
pub(crate) use file_rows::FileRows;
pub use file_rows::open_hfile;
pub use manifest::{FamilyManifest, FileManifest, Manifest, RowCounts, TableManifest};

pub use crate::job::{MANIFEST, REJECTS};
