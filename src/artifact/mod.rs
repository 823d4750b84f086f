//! A build on disk: its paths, its manifest, the digests of its files, its rows, and publishing it.

mod digest;
mod draft;
mod file_rows;
mod manifest;
mod paths;

pub(crate) use digest::HashingWriter;
use digest::digest_of;
pub(crate) use draft::Draft;
pub(crate) use file_rows::FileRows;
#[doc(hidden)]
pub use file_rows::open_hfile;
pub use manifest::{FamilyManifest, FileManifest, Manifest, RowCounts, TableManifest};
pub use paths::{BuiltFile, family_dir, is_build, manifest_path, rejects_path, table_dir};

pub(crate) use crate::job::{MANIFEST, REJECTS};
