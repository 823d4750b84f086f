//! Stands between the library's page reader and its decoders. It stops a batch that would not fit in memory
//! before anything is allocated, and rewrites as PLAIN the pages that the decoders would get wrong.

use std::io::{self, Chain, Cursor, Read};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};
use parquet::schema::types::ColumnDescPtr;

use super::encodings::{Deltas, visit_levels};
use super::metadata::{Chunk, PageStart};
use super::thrift::take;
use crate::lock;
use crate::source::footer::VALUE_WEIGHT;
use crate::source::guard::{Decoded, Undecodable};
use crate::source::writers::Habits;
use crate::storage::{RangeReader, ReadAt};

/// What the chunks of one open row group share.
pub(super) struct Shared {
    pub file: Arc<dyn ReadAt>,
    pub habits: Habits,
    pub batch_rows: u64,
    pub batch_bytes: u64,
    pub page_bytes: u64,
    /// The sum, over the chunks, of the heaviest batch in the page that each is at.
    pub weight: AtomicU64,
    /// Kept here, since the library makes text of any error.
    pub refusal: Mutex<Option<Undecodable>>,
}

impl Shared {
    fn refuse(&self, refusal: Undecodable) -> ParquetError {
        *lock(&self.refusal) = Some(refusal);
        ParquetError::General("a page was refused".into())
    }

    fn allow_page(&self, bytes: u64) -> Decoded<()> {
        if bytes > self.page_bytes { Err(Undecodable::LargeBlock(bytes)) } else { Ok(()) }
    }
}

#[derive(Clone)]
struct ChunkBytes {
    shared: Arc<Shared>,
    unpacked_len: u64,
}

impl Length for ChunkBytes {
    fn len(&self) -> u64 {
        self.shared.file.size()
    }
}

/// A page's header, checked at the first read: the library also opens one at a page's data, and drops it unread.
struct Header {
    chunk: ChunkBytes,
    start: u64,
    checked: Option<Chain<Cursor<Vec<u8>>, RangeReader>>,
}

impl Header {
    fn check(&self) -> io::Result<Chain<Cursor<Vec<u8>>, RangeReader>> {
        let shared = &self.chunk.shared;
        let end = shared.file.size().min(self.start.saturating_add(1024)).max(self.start);
        let mut head = Vec::from(shared.file.read_at(self.start..end)?);
        let PageStart { unpacked_len, unknown_null_count, .. } = PageStart::parse(&head);
        // The library takes the NULLs from the levels, and this count only to bound the values.
        unknown_null_count.into_iter().for_each(|at| head[at] = 0);
        shared.allow_page(unpacked_len).map_err(|too_large| {
            let is_damaged = unpacked_len > self.chunk.unpacked_len;
            io::Error::other(shared.refuse(if is_damaged {
                "a page is longer than its column".into()
            } else {
                too_large
            }))
        })?;
        Ok(Cursor::new(head).chain(RangeReader::new(shared.file.clone(), end, 1024)))
    }
}

impl Read for Header {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match &mut self.checked {
            Some(bytes) => bytes.read(out),
            None => {
                let bytes = self.check()?;
                self.checked.insert(bytes).read(out)
            }
        }
    }
}

impl ChunkReader for ChunkBytes {
    type T = Header;

    fn get_read(&self, start: u64) -> ParquetResult<Header> {
        Ok(Header { chunk: self.clone(), start, checked: None })
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        Ok(self.shared.file.read_at(start..start.saturating_add(len as u64))?)
    }
}

pub(super) struct Pages {
    inner: SerializedPageReader<ChunkBytes>,
    shared: Arc<Shared>,
    leaf: ColumnDescPtr,
    values_left: u64,
    /// The rows and the values of the batch in which the last page ended.
    open_batch: (u64, u64),
    /// Its share of [`Shared::weight`].
    weight: u64,
    /// The last value of the last page, for writers that share its prefix.
    previous: Vec<u8>,
}

fn level_width(max_level: i16) -> usize {
    (i16::BITS - max_level.leading_zeros()) as usize
}

/// Takes the levels at the start of a version 1 page, and gives them if they are in runs.
fn take_levels<'a>(bytes: &mut &'a [u8], encoding: Encoding, max_level: i16, count: u32) -> Decoded<Option<&'a [u8]>> {
    if max_level > 0 && encoding == Encoding::RLE {
        let len = u32::from_le_bytes(take(bytes, 4)?.try_into()?);
        return take(bytes, len as usize).map(Some);
    }
    take(bytes, (count as usize * level_width(max_level)).div_ceil(8)).map(|_| None)
}

impl Pages {
    pub fn new(shared: Arc<Shared>, leaf: ColumnDescPtr, chunk: &Chunk) -> ParquetResult<Self> {
        const MAX_DICTIONARY_HEADER: u64 = 100;
        let len = chunk.packed_len + if shared.habits.understates_chunks { MAX_DICTIONARY_HEADER } else { 0 };
        let described = ColumnChunkMetaData::builder(leaf.clone())
            .set_compression_codec(chunk.codec)
            .set_data_page_offset(chunk.start as i64)
            .set_total_compressed_size(len as i64)
            .build()?;
        let bytes = Arc::new(ChunkBytes { shared: shared.clone(), unpacked_len: chunk.unpacked_len });
        Ok(Self {
            inner: SerializedPageReader::new(bytes, &described, 0, None)?,
            values_left: chunk.values,
            open_batch: (0, 0),
            weight: 0,
            previous: Vec::new(),
            shared,
            leaf,
        })
    }

    fn has_ended(&self) -> bool {
        self.values_left == 0 && self.shared.habits.understates_chunks
    }

    /// The most values that any batch has which reaches into a page with these repetition levels.
    fn fullest_batch(&mut self, levels: &[u8], count: u64) -> Decoded<u64> {
        let (batch_rows, (mut rows, mut values), mut most) = (self.shared.batch_rows, self.open_batch, 0);
        visit_levels(levels, level_width(self.leaf.max_rep_level()), count, |level, len| {
            (rows, values) = (rows + if level == 0 { len } else { 0 }, values + len);
            if rows > batch_rows {
                most = most.max(values - (rows - batch_rows));
                rows = (rows - 1) % batch_rows + 1;
                values = rows;
            }
        })?;
        self.open_batch = (rows, values);
        Ok(most.max(values))
    }

    fn weigh(&mut self, weight: u64) -> Decoded<()> {
        let change = weight.wrapping_sub(std::mem::replace(&mut self.weight, weight));
        let all = self.shared.weight.fetch_add(change, Relaxed).wrapping_add(change);
        if all > self.shared.batch_bytes { Err(Undecodable::LargeRows(all)) } else { Ok(()) }
    }

    /// Deltas of at most `count` values, few enough to be held all at once.
    fn deltas<'a>(&self, bytes: &'a [u8], count: u64) -> Decoded<Deltas<'a>> {
        let deltas = Deltas::new(bytes)?;
        if deltas.count > count {
            return Err("a page has more values than it says".into());
        }
        self.shared.allow_page(4 * deltas.count)?;
        Ok(deltas)
    }

    /// DELTA_BYTE_ARRAY as PLAIN, with the first prefix from the page before.
    fn join_prefixes(&mut self, prefixes: &[i32], suffixes: &[u8]) -> Decoded<Vec<u8>> {
        let (lens, mut suffixes) = self.deltas(suffixes, prefixes.len() as u64)?.decode()?;
        let mut plain = Vec::new();
        for (&prefix, len) in prefixes.iter().zip(lens) {
            if prefix as usize > self.previous.len() {
                return Err("a string shares more than the one before it has".into());
            }
            self.previous.truncate(prefix as usize);
            self.previous.extend_from_slice(take(&mut suffixes, len as usize)?);
            if self.leaf.physical_type() == Physical::BYTE_ARRAY {
                plain.extend_from_slice(&(self.previous.len() as u32).to_le_bytes());
            }
            plain.extend_from_slice(&self.previous);
            self.shared.allow_page(plain.len() as u64)?;
        }
        Ok(plain)
    }

    /// Weighs a data page, and gives its values as PLAIN if they must be rewritten.
    fn examine(
        &mut self,
        levels: Option<&[u8]>,
        values: &[u8],
        encoding: Encoding,
        count: u64,
    ) -> Decoded<Option<Vec<u8>>> {
        self.values_left = self.values_left.saturating_sub(count);
        let in_batch = match levels {
            _ if self.leaf.max_rep_level() == 0 => count.min(self.shared.batch_rows),
            Some(levels) => self.fullest_batch(levels, count)?,
            None => count,
        };
        let mut weight = in_batch.saturating_mul(VALUE_WEIGHT.max(self.leaf.type_length().max(0) as u64));
        let mut plain = None;
        match encoding {
            _ if values.is_empty() => {}
            Encoding::DELTA_BINARY_PACKED
                if self.leaf.physical_type() == Physical::INT32 && !Deltas::new(values)?.fit_32_bits()? =>
            {
                let (integers, _) = self.deltas(values, count)?.decode()?;
                plain = Some(integers.into_iter().flat_map(i32::to_le_bytes).collect());
            }
            Encoding::DELTA_LENGTH_BYTE_ARRAY => _ = self.deltas(values, count)?,
            Encoding::DELTA_BYTE_ARRAY => {
                let (prefixes, suffixes) = self.deltas(values, count)?.decode()?;
                if self.shared.habits.shares_prefixes_across_pages {
                    plain = Some(self.join_prefixes(&prefixes, suffixes)?);
                } else if prefixes.first().is_some_and(|&first| first != 0) {
                    return Err("the first string of a page has a prefix".into());
                } else {
                    // The library copies each prefix.
                    self.deltas(suffixes, count)?;
                    let lens = prefixes.iter().map(|&len| u64::from(len as u32));
                    let longest = lens.clone().max().unwrap_or(0);
                    weight = weight.saturating_add(longest.saturating_mul(in_batch).min(lens.sum()));
                }
            }
            _ => {}
        }
        self.weigh(weight.min(1 << 44))?;
        Ok(plain)
    }

    fn pass(&mut self, mut page: Page) -> Decoded<Page> {
        let (mut rest, count) = (&page.buffer()[..], page.num_values());
        let levels = match page {
            // The library allocates for as many entries as the page claims.
            Page::DictionaryPage { .. } if count as usize > 8 * rest.len() => {
                return Err("a dictionary is shorter than it says".into());
            }
            Page::DictionaryPage { .. } => return Ok(page),
            Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
                let repetitions = take_levels(&mut rest, rep_level_encoding, self.leaf.max_rep_level(), count)?;
                take_levels(&mut rest, def_level_encoding, self.leaf.max_def_level(), count)?;
                repetitions
            }
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                let repetitions = take(&mut rest, rep_levels_byte_len as usize)?;
                take(&mut rest, def_levels_byte_len as usize)?;
                Some(repetitions)
            }
        };
        let levels_len = page.buffer().len() - rest.len();
        if let Some(plain) = self.examine(levels, rest, page.encoding(), count.into())?
            && let Page::DataPage { buf, encoding, .. } | Page::DataPageV2 { buf, encoding, .. } = &mut page
        {
            (*buf, *encoding) = ([&buf[..levels_len], &plain].concat().into(), Encoding::PLAIN);
        }
        Ok(self.without_null_count(page))
    }

    /// With statistics off, parquet-mr says that a version 2 page has no NULLs, and the library holds plain values of
    /// a fixed length to that. As version 1, the page leaves the count to its levels.
    fn without_null_count(&self, page: Page) -> Page {
        let Page::DataPageV2 { ref buf, num_values, encoding, rep_levels_byte_len, def_levels_byte_len, .. } = page
        else {
            return page;
        };
        if encoding != Encoding::PLAIN || self.leaf.physical_type() != parquet::basic::Type::FIXED_LEN_BYTE_ARRAY {
            return page;
        }
        let (mut rest, mut bytes) = (&buf[..], Vec::with_capacity(buf.len() + 8));
        let leaf = &self.leaf;
        for (len, max) in [(rep_levels_byte_len, leaf.max_rep_level()), (def_levels_byte_len, leaf.max_def_level())] {
            let levels = rest.split_off(..len as usize).unwrap_or_default();
            if max > 0 {
                bytes.extend_from_slice(&len.to_le_bytes());
                bytes.extend_from_slice(levels);
            }
        }
        bytes.extend_from_slice(rest);
        let (def_level_encoding, rep_level_encoding) = (Encoding::RLE, Encoding::RLE);
        Page::DataPage {
            buf: bytes.into(),
            num_values,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        }
    }
}

impl Iterator for Pages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let page = if self.has_ended() { None } else { self.inner.get_next_page()? };
        page.map(|page| self.pass(page).map_err(|refusal| self.shared.refuse(refusal))).transpose()
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        if self.has_ended() { Ok(None) } else { self.inner.peek_next_page() }
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}
