//! One column of a row group, encoded as version 1 pages, which every release of Hive and Spark reads.
//!
//! The library's writer would hash each value for its dictionary. Here the caller says where a rowkey repeats,
//! and a qualifier is most often the one that followed the previous one before.
//!
//! Levels and indexes are in Parquet's RLE/bit-packing hybrid: a varint of twice a run's length and then its
//! value, or a varint of twice the number of groups plus one and then those groups of eight packed values.

use std::collections::HashMap;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use prost::encoding::encode_varint;

/// The most that parquet-mr puts into one run, so no reader can mind.
const GROUPS_IN_A_RUN: usize = 63;
/// Bounds longer than this would only swell the footer.
const MAX_BOUND_LEN: usize = 256;

/// Appends a BYTE_ARRAY value in PLAIN encoding.
#[inline(always)]
pub fn put_bytes(out: &mut Vec<u8>, value: &[u8]) {
    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
}

/// `packed` is whole groups of eight values, each value of so many bits.
fn put_groups(out: &mut Vec<u8>, packed: &[u8], bits: usize) {
    for run in packed.chunks(GROUPS_IN_A_RUN * bits) {
        encode_varint((run.len() / bits * 2 + 1) as u64, out);
        out.extend_from_slice(run);
    }
}

#[derive(Default)]
struct Dictionary {
    /// The entries in PLAIN encoding.
    plain: Vec<u8>,
    /// For each entry: where its value starts and ends, and the entry that came after it last time.
    entries: Vec<(u32, u32, u32)>,
    by_hash: HashMap<u64, u32>,
    last: u32,
}

impl Dictionary {
    #[inline(always)]
    fn get(&self, index: u32) -> Option<&[u8]> {
        self.entries.get(index as usize).map(|&(start, end, _)| &self.plain[start as usize..end as usize])
    }

    fn add(&mut self, value: &[u8], has_length: bool) -> u32 {
        if has_length {
            put_bytes(&mut self.plain, value);
        } else {
            self.plain.extend_from_slice(value);
        }
        let (index, end) = (self.entries.len() as u32, self.plain.len() as u32);
        self.entries.push((end - value.len() as u32, end, index));
        index
    }

    #[inline(always)]
    fn index_of(&mut self, value: &[u8], has_length: bool) -> u32 {
        let expected = self.entries.get(self.last as usize).map_or(0, |entry| entry.2);
        self.last = if self.get(expected) == Some(value) { expected } else { self.look_up(value, has_length) };
        self.last
    }

    fn look_up(&mut self, value: &[u8], has_length: bool) -> u32 {
        let hash = xxhash_rust::xxh3::xxh3_64(value);
        let index = self.by_hash.get(&hash).copied().filter(|&index| self.get(index) == Some(value));
        let index = index.unwrap_or_else(|| {
            let index = self.add(value, has_length);
            self.by_hash.insert(hash, index);
            index
        });
        self.entries[self.last as usize].2 = index;
        index
    }
}

/// A column takes either plain values and NULLs, or dictionary values.
pub struct ColumnWriter {
    descriptor: ColumnDescPtr,
    has_lengths: bool,
    /// The page's values in PLAIN encoding, but for a boolean, which has a whole byte here.
    plain: Vec<u8>,
    last_value_start: usize,
    /// The page's lines that are NULL.
    nulls: Vec<u32>,
    dictionary: Dictionary,
    /// The page's dictionary indexes, each with how often it repeats.
    runs: Vec<(u32, u32)>,
    is_sorted: bool,
    pages: Vec<CompressedPage>,
    pages_len: usize,
}

impl ColumnWriter {
    pub(super) fn new(descriptor: ColumnDescPtr) -> Self {
        let (plain, last_value_start, nulls, dictionary, runs, is_sorted, pages, pages_len) = Default::default();
        let has_lengths = descriptor.physical_type() == Physical::BYTE_ARRAY;
        Self { descriptor, has_lengths, plain, last_value_start, nulls, dictionary, runs, is_sorted, pages, pages_len }
    }

    /// The buffer to append one value to.
    #[inline(always)]
    pub fn next_value(&mut self) -> &mut Vec<u8> {
        self.last_value_start = self.plain.len();
        &mut self.plain
    }

    /// `line` counts from the start of the page.
    pub fn push_null(&mut self, line: u32) {
        self.nulls.push(line);
    }

    /// Takes back the value or the NULL of this line, which is the last.
    pub fn undo(&mut self, line: u32) {
        if self.nulls.pop_if(|null| *null == line).is_none() {
            self.plain.truncate(self.last_value_start);
        }
    }

    /// A value that is likely to have occurred before.
    #[inline(always)]
    pub fn push_known(&mut self, value: &[u8]) {
        let index = self.dictionary.index_of(value, self.has_lengths);
        match self.runs.last_mut() {
            Some((last, count)) if *last == index => *count += 1,
            _ => self.runs.push((index, 1)),
        }
    }

    /// `count` times a value that sorts after all before it.
    pub fn push_next_key(&mut self, key: &[u8], count: u32) {
        self.is_sorted = true;
        self.runs.push((self.dictionary.add(key, true), count));
    }

    /// The memory that the row group's finished pages and its dictionary take.
    pub(super) fn held_bytes(&self) -> usize {
        let Dictionary { plain, entries, by_hash, .. } = &self.dictionary;
        self.pages_len + plain.len() + 12 * entries.len() + 24 * by_hash.len()
    }

    fn put_levels(&mut self, out: &mut Vec<u8>, lines: u32) {
        let mut levels = Vec::new();
        if self.nulls.is_empty() {
            encode_varint(u64::from(lines) * 2, &mut levels);
            levels.push(1);
        } else {
            let mut is_present = vec![0xff_u8; lines.div_ceil(8) as usize];
            self.nulls.drain(..).for_each(|line| is_present[line as usize / 8] ^= 1 << (line % 8));
            put_groups(&mut levels, &is_present, 1);
        }
        put_bytes(out, &levels);
    }

    /// Each index takes whole bytes, which Snappy then finds repeated.
    fn put_indexes(&mut self, out: &mut Vec<u8>, lines: u32) {
        let width = self.dictionary.entries.len().ilog2() as usize / 8 + 1;
        let put_index = |out: &mut Vec<u8>, index: u32| {
            out.extend_from_slice(&index.to_le_bytes());
            out.truncate(out.len() - 4 + width);
        };
        out.push(width as u8 * 8);
        if self.runs.len() * 2 <= lines as usize {
            for (index, count) in self.runs.drain(..) {
                encode_varint(u64::from(count) * 2, out);
                put_index(out, index);
            }
        } else {
            let mut packed = Vec::with_capacity((lines as usize + 8) * width + 4);
            self.runs.drain(..).for_each(|(index, count)| (0..count).for_each(|_| put_index(&mut packed, index)));
            packed.resize(packed.len().next_multiple_of(8 * width), 0);
            put_groups(out, &packed, 8 * width);
        }
    }

    pub(super) fn end_page(&mut self, lines: u32, snappy: &mut Snappy) -> Result<()> {
        let (mut page, encoding) = (std::mem::take(&mut snappy.input), self.encoding());
        page.clear();
        if self.descriptor.max_def_level() > 0 {
            self.put_levels(&mut page, lines);
        }
        if encoding == Encoding::PLAIN_DICTIONARY {
            self.put_indexes(&mut page, lines);
        } else if self.descriptor.physical_type() == Physical::BOOLEAN {
            page.extend(self.plain.chunks(8).map(|flags| flags.iter().rev().fold(0, |bits, flag| bits << 1 | flag)));
        } else {
            page.extend_from_slice(&self.plain);
        }
        self.plain.clear();
        let compressed = Page::DataPage {
            buf: snappy.compress(&page)?,
            num_values: lines,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages_len += compressed.buffer().len() + size_of::<CompressedPage>();
        self.pages.push(CompressedPage::new(compressed, page.len()));
        snappy.input = page;
        Ok(())
    }

    fn encoding(&self) -> Encoding {
        if self.dictionary.entries.is_empty() { Encoding::PLAIN } else { Encoding::PLAIN_DICTIONARY }
    }

    /// The chunk's bytes, and what the footer is to say of it. The last page must have ended.
    pub(super) fn end_chunk(&mut self, lines: u64, snappy: &mut Snappy) -> Result<(Bytes, ColumnCloseResult)> {
        let mut metadata = ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![self.encoding(), Encoding::RLE])
            .set_num_values(lines as i64);
        let dictionary = std::mem::take(&mut self.dictionary);
        let entries = dictionary.entries.len() as u32;
        let bound = |index| dictionary.get(index).filter(|key| self.is_sorted && key.len() <= MAX_BOUND_LEN);
        if let Some((first, last)) = bound(0).zip(bound(entries.saturating_sub(1))) {
            let [min, max] = [first, last].map(|key| Some(key.to_vec().into()));
            metadata = metadata.set_statistics(Statistics::byte_array(min, max, None, Some(0), false));
        }

        let mut chunk = TrackedWrite::new(Vec::with_capacity(std::mem::take(&mut self.pages_len)));
        let (mut writer, mut uncompressed) = (SerializedPageWriter::new(&mut chunk), 0);
        if entries > 0 {
            let (buf, encoding) = (snappy.compress(&dictionary.plain)?, Encoding::PLAIN_DICTIONARY);
            let page = Page::DictionaryPage { buf, num_values: entries, encoding, is_sorted: false };
            let written = writer.write_page(CompressedPage::new(page, dictionary.plain.len()))?;
            uncompressed += written.uncompressed_size;
            metadata = metadata.set_dictionary_page_offset(Some(0)).set_data_page_offset(written.bytes_written as i64);
        }
        for page in self.pages.drain(..) {
            uncompressed += writer.write_page(page)?.uncompressed_size;
        }
        let chunk = Bytes::from(chunk.into_inner()?);
        let metadata =
            metadata.set_total_compressed_size(chunk.len() as i64).set_total_uncompressed_size(uncompressed as i64);
        let closed = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: lines,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((chunk, closed))
    }
}

/// With buffers that all pages share.
pub(super) struct Snappy {
    encoder: snap::raw::Encoder,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Snappy {
    pub fn new() -> Self {
        Self { encoder: snap::raw::Encoder::new(), input: Vec::new(), output: Vec::new() }
    }

    fn compress(&mut self, page: &[u8]) -> Result<Bytes> {
        self.output.resize(self.output.len().max(snap::raw::max_compress_len(page.len())), 0);
        let len = self.encoder.compress(page, &mut self.output)?;
        Ok(Bytes::copy_from_slice(&self.output[..len]))
    }
}
