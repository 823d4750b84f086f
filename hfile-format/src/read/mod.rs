//! Reading a file: its properties, its cells in order, seeks and Bloom lookups.

mod block_source;
mod check;
mod cursor;
mod filter;

use std::io::{Read, Seek};

pub use check::{CheckReport, Checker};

use self::block_source::{Block, BlockSource};
use self::filter::Filter;
use crate::block::{BlockType, Extent};
use crate::bloom::BloomMeta;
use crate::encoding::{BlockDecoder, CellExtras};
use crate::error::{Error, Result};
use crate::file_info::name;
use crate::index::{self, IndexEntry};
use crate::trailer::Tail;
use crate::wire::Input;
use crate::{Bloom, Cell, Codec, Encoding, FileInfo, Key, MAX_ROW_LEN, Trailer, ZstdFraming};

/// HBase's own writer stops here.
const MAX_INDEX_LEVELS: u32 = 16;

/// Reads an HFile v2 or v3. It holds one block at a time, and checks each block's checksums.
///
/// It is also a cursor: it starts before the first cell, and [`seek`](Self::seek) moves it.
pub struct Reader<R> {
    blocks: BlockSource<R>,
    tail: Tail,
    info: FileInfo,
    encoding: Encoding,
    extras: CellExtras,
    root: Vec<IndexEntry>,
    /// With two or more index levels: the leaf that holds the middle block, and its position there.
    middle: Option<(Extent, usize)>,
    bloom: Bloom,
    filter: Option<Filter>,
    /// The open data block and its offset.
    open: Option<(u64, BlockDecoder)>,
    next_offset: u64,
    /// No block from here on is opened.
    stop_offset: u64,
    /// For each index level below the root, lowest first: the block last read, and its offset.
    index_path: Vec<(u64, Vec<IndexEntry>)>,
    /// A seek has stopped on a cell that `next_cell` has yet to give.
    cell_is_waiting: bool,
}

impl<R: Read + Seek> Reader<R> {
    /// Reads the trailer, the root index and the file info.
    pub fn open(mut source: R) -> Result<Self> {
        let tail = Tail::read(&mut source)?;
        let trailer = &tail.trailer;
        if trailer.encryption_key.is_some() {
            return Err(Error::Encrypted);
        }
        if !(1..=MAX_INDEX_LEVELS).contains(&trailer.index_levels) {
            return Err(Error::damaged(tail.offset, "the trailer's index depth is invalid"));
        }
        let mut blocks = BlockSource::new(source, Codec::from_number(trailer.codec)?, tail.offset);

        let root_block = blocks.read_as(BlockType::RootIndex, trailer.load_on_open_offset)?;
        let mut input = Input(&root_block.payload);
        let root = index::parse_root(&mut input, trailer.root_index_entries as usize)
            .map_err(|fault| fault.at(root_block.extent.offset))?;
        let middle = index::parse_extent(&mut input).and_then(|leaf| Ok((leaf, input.len32()?))).ok();

        let meta_index = blocks.read_as(BlockType::RootIndex, root_block.extent.end())?;
        let info_block = blocks.read_as(BlockType::FileInfo, meta_index.extent.end())?;
        let info = FileInfo::parse(&info_block.payload).map_err(|fault| fault.at(info_block.extent.offset))?;
        let bloom = Bloom::from_file_info(&info)?;
        let (mut filter, mut offset) = (None, info_block.extent.end());
        while offset < tail.offset {
            let block = blocks.read(offset)?;
            if block.kind == BlockType::BloomMeta && bloom != Bloom::None {
                let meta = BloomMeta::parse(&block.payload).map_err(|fault| fault.at(offset))?;
                filter = meta.map(|meta| Filter::new(bloom, offset, meta, info.get(name::LAST_BLOOM_KEY)));
            }
            offset = block.extent.end();
        }

        Ok(Self {
            encoding: info.get(name::ENCODING).map_or(Ok(Encoding::None), Encoding::from_name)?,
            extras: CellExtras {
                tags: info.get(name::MAX_TAGS_LEN).is_some(),
                compressed_tags: info.flag(name::TAGS_COMPRESSED),
                sequence_ids: info.number(name::KEY_VALUE_VERSION) == Some(1),
            },
            next_offset: trailer.first_data_block,
            stop_offset: u64::MAX,
            index_path: vec![(u64::MAX, Vec::new()); trailer.index_levels as usize - 1],
            open: None,
            cell_is_waiting: false,
            blocks,
            tail,
            info,
            root,
            middle,
            bloom,
            filter,
        })
    }

    /// The format's major and minor version.
    pub fn version(&self) -> (u8, u8) {
        self.tail.version
    }

    /// Counts, sizes and offsets.
    pub fn trailer(&self) -> &Trailer {
        &self.tail.trailer
    }

    /// The named properties.
    pub fn file_info(&self) -> &FileInfo {
        &self.info
    }

    /// The codec of all blocks.
    pub fn codec(&self) -> Codec {
        self.blocks.codec
    }

    /// For a ZSTD file, which servers can read it.
    pub fn zstd_framing(&self) -> Option<ZstdFraming> {
        self.blocks.zstd_framing
    }

    /// The encoding of the data blocks.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// What the Bloom filter covers.
    pub fn bloom(&self) -> Bloom {
        self.bloom
    }

    /// The first cell's key, as the index gives it.
    pub fn first_key(&self) -> Option<Key<'_>> {
        Key::parse(&self.root.first()?.key).ok()
    }

    /// The last cell's key, as the file info gives it.
    pub fn last_key(&self) -> Option<Key<'_>> {
        Key::parse(self.info.get(name::LAST_KEY)?).ok()
    }

    /// The next cell, or `None` at the end of the file.
    pub fn next_cell(&mut self) -> Result<Option<Cell<'_>>> {
        if std::mem::take(&mut self.cell_is_waiting) || self.advance()? { self.current() } else { Ok(None) }
    }

    /// Moves to just before the first cell whose key is `key` or a later one.
    pub fn seek(&mut self, key: &Key) -> Result<()> {
        let first = self.find_block(|entry| entry <= key)?.map_or(u64::MAX, |(block, _)| block.offset);
        self.rewind();
        self.enter(&(first..u64::MAX));
        while !self.cell_is_waiting && self.advance()? {
            self.cell_is_waiting = self.current()?.is_some_and(|cell| cell.key >= *key);
        }
        Ok(())
    }

    /// False only if the Bloom filter shows that the file has no cell of that row, or of that column.
    ///
    /// A ROWCOL filter cannot answer without a `qualifier`; the other kinds ignore it.
    pub fn may_contain(&mut self, row: &[u8], qualifier: Option<&[u8]>) -> Result<bool> {
        match (&mut self.filter, qualifier) {
            _ if row.len() > MAX_ROW_LEN => Ok(false),
            (None, _) | (Some(Filter { bloom: Bloom::RowCol, .. }), None) => Ok(true),
            (Some(filter), _) => filter.may_contain(&self.bloom.key(row, qualifier.unwrap_or(b"")), &mut self.blocks),
        }
    }

    /// The entries of an index block below the root. Leaves are level 1.
    fn index_block(&mut self, extent: Extent, level: u32) -> Result<Vec<IndexEntry>> {
        let kind = if level == 1 { BlockType::LeafIndex } else { BlockType::IntermediateIndex };
        index::parse_inner(&self.blocks.follow(kind, extent)?).map_err(|fault| fault.at(extent.offset))
    }

    fn decoder(&self, block: Block) -> Result<BlockDecoder> {
        let offset = block.extent.offset;
        if (block.kind == BlockType::Data) != (self.encoding == Encoding::None) {
            return Err(Error::damaged(offset, "its type does not fit the file's encoding"));
        }
        BlockDecoder::new(block.payload, self.encoding, self.extras).map_err(|fault| fault.at(offset))
    }

    fn advance(&mut self) -> Result<bool> {
        loop {
            if let Some((offset, decoder)) = &mut self.open {
                match decoder.advance().map_err(|fault| fault.at(*offset)) {
                    Ok(false) => self.open = None,
                    result => return result,
                }
            }
            if self.root.is_empty()
                || self.next_offset > self.tail.trailer.last_data_block
                || self.next_offset >= self.stop_offset
            {
                return Ok(false);
            }
            let block = self.blocks.read(self.next_offset)?;
            let extent = block.extent;
            if block.kind.holds_cells() {
                self.open = Some((extent.offset, self.decoder(block)?));
            }
            self.next_offset = extent.end();
        }
    }

    #[inline]
    fn current(&self) -> Result<Option<Cell<'_>>> {
        self.open.as_ref().map(|(offset, decoder)| decoder.cell().map_err(|fault| fault.at(*offset))).transpose()
    }
}
