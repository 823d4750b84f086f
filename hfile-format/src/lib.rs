//! Reads and writes HFiles, the store files of Apache HBase, with no JVM.
//!
//! [`Writer`] turns sorted cells into an HFile v3 that HBase can bulk load.
//! [`Reader`] scans, seeks and checks HFile v2 and v3. Both work over [`std::io`].
//! [`Region`] merges a region's files into the rows that a Get or a Scan would return.
//!
//! ```
//! use std::io::Cursor;
//! use hfile_format::{Cell, Compression, Key, Reader, Writer, WriterOptions};
//!
//! let options = WriterOptions { compression: Compression::Snappy, ..Default::default() };
//! let mut writer = Writer::new(Vec::new(), b"d", options)?;
//! writer.append(&Cell::put(b"order1", b"d", b"amount", 1_705_276_800_000, b"12.50"))?;
//! writer.append(&Cell::put(b"order2", b"d", b"amount", 1_705_276_800_000, b"7.00"))?;
//! let (file, summary) = writer.finish()?;
//! assert_eq!(summary.cells, 2);
//!
//! let mut reader = Reader::open(Cursor::new(file))?;
//! reader.check()?;
//! assert!(reader.may_contain(b"order2", None)?);
//! reader.seek(&Key::first_on_row(b"order2"))?;
//! assert_eq!(reader.next_cell()?.map(|cell| cell.value), Some(&b"7.00"[..]));
//! # Ok::<(), hfile_format::Error>(())
//! ```
//!
//! To use several cores for one file, give each thread a [`BlockEncoder`] and pass the
//! blocks, in order, to one [`FileAssembler`]. [`Writer`] is just those two.
#![warn(missing_docs)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used))]

mod block;
mod bloom;
mod cell;
mod codec;
mod encoding;
mod error;
mod escape;
mod file_info;
mod guided;
mod index;
mod read;
mod region;
mod stored_row;
mod trailer;
mod wire;
mod write;

pub use bloom::Bloom;
pub use cell::{Cell, CellKind, Column, Key, MAX_FAMILY_LEN, MAX_ROW_LEN, unencoded_cell_len};
pub use codec::{Codec, Compression, ZstdFraming};
pub use encoding::Encoding;
pub use error::{Error, Result};
pub use escape::{Escaped, unescape};
pub use file_info::FileInfo;
pub use guided::Matching;
pub use read::{CheckReport, Checker, Reader};
pub use region::{FamilyRules, FileError, Half, OpenMob, Region, Selection, Source, Store, StoreFile};
pub use stored_row::{RowBuilder, StoredRow};
pub use trailer::Trailer;
pub use wire::{Padded, common_prefix_len, copy_short, equals_short};
pub use write::{BlockEncoder, DataBlock, FileAssembler, FileSummary, Qualifiers, Writer, WriterOptions};
