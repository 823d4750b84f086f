//! How a family's files are written.

use hfile_format::{Bloom, Compression, Encoding, WriterOptions, ZstdFraming};
use hfilegen_base::word_enum;
use serde::{Deserialize, Serialize};

use super::FamilySpec;
use crate::size::{KIB, MIB, Size};

word_enum! {
    Codec, "codec" { None = "none", Gz = "gz" | "gzip", Snappy = "snappy", Lz4 = "lz4", Zstd = "zstd" }
}

word_enum! {
    EncodingName, "encoding" {
        None = "none", Prefix = "prefix", Diff = "diff", FastDiff = "fast_diff", RowIndexV1 = "row_index_v1",
    }
}

word_enum! {
    BloomName, "Bloom filter" {
        None = "none", Row = "row", RowCol = "rowcol", RowPrefix = "rowprefix_fixed_length" | "rowprefix",
    }
}

word_enum! {
    /// Which ZSTD codec class the region servers use.
    Framing, "framing" { Hadoop = "hadoop", HBase = "hbase" }
}

impl From<Framing> for ZstdFraming {
    fn from(framing: Framing) -> Self {
        match framing {
            Framing::Hadoop => Self::Hadoop,
            Framing::HBase => Self::HBase,
        }
    }
}

impl Framing {
    /// From the servers' `hbase.io.compress.zstd.codec`.
    pub fn of_codec_class(class: &str) -> Option<Self> {
        match class {
            "org.apache.hadoop.io.compress.ZStandardCodec" => Some(Self::Hadoop),
            "org.apache.hadoop.hbase.io.compress.zstd.ZstdCodec"
            | "org.apache.hadoop.hbase.io.compress.aircompressor.ZstdCodec" => Some(Self::HBase),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileSettings {
    pub compression: Codec,
    /// For GZ and ZSTD.
    pub level: Option<i32>,
    pub zstd_framing: Option<Framing>,
    pub encoding: EncodingName,
    pub bloom: BloomName,
    pub bloom_prefix: Option<u16>,
    pub block_size: u64,
}

impl FileSettings {
    /// What `spec` leaves out comes from `fallback`, and then from the defaults.
    pub(crate) fn resolve(spec: &FamilySpec, fallback: &FamilySpec) -> Result<Self, String> {
        let compression = spec.compression.or(fallback.compression).unwrap_or(Codec::Gz);
        let bloom =
            spec.bloom.or(spec.bloom_prefix.map(|_| BloomName::RowPrefix)).or(fallback.bloom).unwrap_or(BloomName::Row);
        let settings = Self {
            compression,
            level: matches!(compression, Codec::Gz | Codec::Zstd).then_some(spec.level.unwrap_or(1)),
            zstd_framing: spec.zstd_framing.or(fallback.zstd_framing).filter(|_| compression == Codec::Zstd),
            encoding: spec.encoding.or(fallback.encoding).unwrap_or(EncodingName::FastDiff),
            bloom,
            bloom_prefix: spec.bloom_prefix.or(fallback.bloom_prefix).filter(|_| bloom == BloomName::RowPrefix),
            block_size: spec.block_size.or(fallback.block_size).map_or(64 * KIB as u64, |size| size.0),
        };
        if compression == Codec::Zstd && settings.zstd_framing.is_none() {
            return Err("ZSTD has two layouts, and a server reads only one. If the servers' \
                hbase.io.compress.zstd.codec names one of HBase's ZstdCodec classes, use --zstd-framing hbase; \
                if it is not set, --zstd-framing hadoop"
                .into());
        }
        if bloom == BloomName::RowPrefix && settings.bloom_prefix.is_none() {
            return Err("a prefix Bloom filter needs its length in bytes: set --bloom-prefix".into());
        }
        if !(KIB as u64..=16 * MIB as u64).contains(&settings.block_size) {
            return Err(format!("HBase takes a block size of 1 KiB to 16 MiB, not {}", Size(settings.block_size)));
        }
        settings.writer_options(0).validate().map_err(|cause| cause.to_string())?;
        Ok(settings)
    }

    pub fn writer_options(&self, created_at: i64) -> WriterOptions {
        let level = self.level.unwrap_or(1);
        let framing = self.zstd_framing.unwrap_or(Framing::Hadoop).into();
        WriterOptions {
            compression: match self.compression {
                Codec::None => Compression::None,
                Codec::Gz => Compression::Gz { level },
                Codec::Snappy => Compression::Snappy,
                Codec::Lz4 => Compression::Lz4,
                Codec::Zstd => Compression::Zstd { level, framing },
            },
            encoding: match self.encoding {
                EncodingName::None => Encoding::None,
                EncodingName::Prefix => Encoding::Prefix,
                EncodingName::Diff => Encoding::Diff,
                EncodingName::FastDiff => Encoding::FastDiff,
                EncodingName::RowIndexV1 => Encoding::RowIndexV1,
            },
            bloom: match self.bloom {
                BloomName::None => Bloom::None,
                BloomName::Row => Bloom::Row,
                BloomName::RowCol => Bloom::RowCol,
                BloomName::RowPrefix => Bloom::RowPrefix(self.bloom_prefix.unwrap_or(0)),
            },
            block_size: self.block_size as usize,
            created_at: Some(created_at),
            ..WriterOptions::default()
        }
    }
}
