//! The end of an ORC file: stripe statistics, footer, postscript, and one byte of postscript length.

use bytes::Bytes;
use prost::Message;

use super::proto::TypeKind as Kind;
use super::proto::{self, CompressionKind};
use super::stream::{Codec, Stream};
use crate::size::{MIB, Size};
use crate::source::footer::MAX_NESTING;
use crate::source::guard::{Decoded, Undecodable};
use crate::source::writers::{self, Habits};
use crate::storage::ReadAt;

const CUT_SHORT: &str = "it is cut short: its footer is missing";
/// A compressed block's length has 23 bits.
const MAX_BLOCK_LEN: u64 = 1 << 23;

const MAX_FOOTER_LEN: usize = 256 * MIB;

pub(super) struct Tail {
    pub footer: proto::Footer,
    pub codec: Codec,
    pub habits: Habits,
    pub digest: u64,
    stripe_statistics: Vec<proto::StripeStatistics>,
}

impl Codec {
    pub fn decode<M: Message + Default>(self, bytes: Bytes) -> Decoded<M> {
        let too_long = || Undecodable::Unsupported(format!("it has a footer of over {}", Size(MAX_FOOTER_LEN as u64)));
        Ok(M::decode(Stream::new(bytes, self).into_bytes(MAX_FOOTER_LEN)?.ok_or_else(too_long)?.as_slice())?)
    }
}

/// Checks that the types from `id` on form a tree, numbered depth first, and gives the id after it.
fn check_types(types: &[proto::Type], id: u32, depth: usize) -> Decoded<u32> {
    const INVALID: &str = "its list of types is invalid";
    if depth > MAX_NESTING + 1 {
        return Err(Undecodable::too_deep());
    }
    let declared = types.get(id as usize).ok_or(INVALID)?;
    let children = match Kind::try_from(declared.kind.unwrap_or(0)) {
        Ok(Kind::List) => 1,
        Ok(Kind::Map) => 2,
        Ok(Kind::Struct) => declared.field_names.len(),
        Ok(Kind::Union) => declared.subtypes.len().clamp(1, 127),
        Ok(_) => 0,
        // A type of a later release.
        Err(_) => declared.subtypes.len(),
    };
    if declared.subtypes.len() != children {
        return Err(INVALID.into());
    }
    let check_child =
        |next, &child| if child == next { check_types(types, child, depth + 1) } else { Err(INVALID.into()) };
    declared.subtypes.iter().try_fold(id + 1, check_child)
}

impl Tail {
    pub fn read(file: &dyn ReadAt) -> Decoded<Self> {
        let last_bytes = file.read_at(file.size().saturating_sub(256)..file.size())?;
        let (&len, before) = last_bytes.split_last().ok_or(CUT_SHORT)?;
        let encoded = &before[before.len().checked_sub(len.into()).ok_or(CUT_SHORT)?..];
        let postscript = proto::PostScript::decode(encoded).ok().filter(|found| found.footer_length.is_some());
        // Hive 0.11 wrote no magic here.
        let postscript = postscript.filter(|found| matches!(found.magic(), "ORC" | "")).ok_or(CUT_SHORT)?;
        let block_len = postscript.compression_block_size.unwrap_or(256 << 10);
        let unsupported = |problem: &str| Err(Undecodable::Unsupported(problem.into()));
        let Ok(kind) = CompressionKind::try_from(postscript.compression.unwrap_or(0)) else {
            return unsupported("it has a codec other than zlib, Snappy, LZO, LZ4 and ZSTD");
        };
        if postscript.version.first().is_some_and(|&major| major > 0) {
            return unsupported("it is in a later format than ORC's 0.12");
        }
        // Some writers cut their footers into longer blocks than they say.
        let codec = Codec { kind, block_len: block_len.clamp(256 << 10, MAX_BLOCK_LEN) as usize };

        let end = file.size() - 1 - u64::from(len);
        let footer_start = end.checked_sub(postscript.footer_length()).ok_or(CUT_SHORT)?;
        let start = footer_start.checked_sub(postscript.metadata_length()).ok_or(CUT_SHORT)?;
        let mut statistics = file.read_at(start..end)?;
        let digest = xxhash_rust::xxh3::xxh3_64(&statistics);
        let mut footer: proto::Footer = codec.decode(statistics.split_off((footer_start - start) as usize))?;

        if footer.encryption.is_some() {
            return unsupported("it has encrypted columns");
        }
        let statistics: proto::Metadata = codec.decode(statistics)?;
        if footer.types.is_empty() {
            footer.types = vec![proto::Type { kind: Some(Kind::Struct.into()), ..Default::default() }];
        }
        check_types(&footer.types, 0, 0)?;
        if footer.types[0].kind() != Kind::Struct {
            return unsupported("its rows are single values with no column name");
        }
        let stripe_rows: u128 = footer.stripes.iter().map(|stripe| u128::from(stripe.number_of_rows())).sum();
        if stripe_rows != footer.number_of_rows().into() {
            return Err("its stripes do not add up to its row count".into());
        }
        let is_spark = footer.metadata.iter().any(|note| note.name() == "org.apache.spark.version");
        let habits = writers::of_orc(footer.writer(), postscript.writer_version(), is_spark);
        Ok(Self { stripe_statistics: statistics.stripe_stats, footer, codec, habits, digest })
    }

    pub fn statistics(&self, stripe: usize, id: u32) -> Option<&proto::ColumnStatistics> {
        let of_stripe = match self.footer.stripes.len() {
            1 => &self.footer.statistics,
            count if count == self.stripe_statistics.len() => &self.stripe_statistics[stripe].col_stats,
            _ => return None,
        };
        // Writers gather statistics for the row index. Without one they record none, or zeros.
        let rows = self.footer.stripes[stripe].number_of_rows();
        let are_kept = self.footer.row_index_stride() > 0 && of_stripe.first()?.number_of_values() == rows;
        of_stripe.get(id as usize).filter(|_| are_kept)
    }
}
