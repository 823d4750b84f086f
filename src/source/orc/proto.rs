//! The fields that we use of ORC's footers, under the names that its specification gives them.

use hfilegen_base::messages;

messages! {
    PostScript {
        footer_length: Option<u64> = [uint64, optional, tag = 1],
        compression: Option<i32> = [enumeration = "CompressionKind", optional, tag = 2],
        compression_block_size: Option<u64> = [uint64, optional, tag = 3],
        version: Vec<u32> = [uint32, repeated, tag = 4],
        metadata_length: Option<u64> = [uint64, optional, tag = 5],
        writer_version: Option<u32> = [uint32, optional, tag = 6],
        magic: Option<String> = [string, optional, tag = 8000],
    }
    Footer {
        stripes: Vec<StripeInformation> = [message, repeated, tag = 3],
        types: Vec<Type> = [message, repeated, tag = 4],
        metadata: Vec<UserMetadataItem> = [message, repeated, tag = 5],
        number_of_rows: Option<u64> = [uint64, optional, tag = 6],
        statistics: Vec<ColumnStatistics> = [message, repeated, tag = 7],
        row_index_stride: Option<u32> = [uint32, optional, tag = 8],
        writer: Option<u32> = [uint32, optional, tag = 9],
        encryption: Option<Encryption> = [message, optional, tag = 10],
        calendar: Option<i32> = [enumeration = "CalendarKind", optional, tag = 11],
    }
    Encryption {}
    UserMetadataItem { name: Option<String> = [string, optional, tag = 1] }
    Type {
        kind: Option<i32> = [enumeration = "TypeKind", optional, tag = 1],
        subtypes: Vec<u32> = [uint32, repeated, tag = 2],
        field_names: Vec<String> = [string, repeated, tag = 3],
        precision: Option<u32> = [uint32, optional, tag = 5],
        scale: Option<u32> = [uint32, optional, tag = 6],
        attributes: Vec<StringPair> = [message, repeated, tag = 7],
    }
    StringPair {
        key: Option<String> = [string, optional, tag = 1],
        value: Option<String> = [string, optional, tag = 2],
    }
    StripeInformation {
        offset: Option<u64> = [uint64, optional, tag = 1],
        index_length: Option<u64> = [uint64, optional, tag = 2],
        data_length: Option<u64> = [uint64, optional, tag = 3],
        footer_length: Option<u64> = [uint64, optional, tag = 4],
        number_of_rows: Option<u64> = [uint64, optional, tag = 5],
    }
    StripeFooter {
        streams: Vec<Stream> = [message, repeated, tag = 1],
        columns: Vec<ColumnEncoding> = [message, repeated, tag = 2],
        writer_timezone: Option<String> = [string, optional, tag = 3],
    }
    Stream {
        kind: Option<i32> = [enumeration = "StreamKind", optional, tag = 1],
        column: Option<u32> = [uint32, optional, tag = 2],
        length: Option<u64> = [uint64, optional, tag = 3],
    }
    ColumnEncoding {
        kind: Option<i32> = [enumeration = "EncodingKind", optional, tag = 1],
        dictionary_size: Option<u32> = [uint32, optional, tag = 2],
    }
    Metadata { stripe_stats: Vec<StripeStatistics> = [message, repeated, tag = 1] }
    StripeStatistics { col_stats: Vec<ColumnStatistics> = [message, repeated, tag = 1] }
    ColumnStatistics {
        number_of_values: Option<u64> = [uint64, optional, tag = 1],
        int_statistics: Option<IntegerStatistics> = [message, optional, tag = 2],
        string_statistics: Option<StringStatistics> = [message, optional, tag = 4],
        decimal_statistics: Option<DecimalStatistics> = [message, optional, tag = 6],
        binary_statistics: Option<BinaryStatistics> = [message, optional, tag = 8],
        timestamp_statistics: Option<TimestampStatistics> = [message, optional, tag = 9],
    }
    IntegerStatistics {
        minimum: Option<i64> = [sint64, optional, tag = 1],
        maximum: Option<i64> = [sint64, optional, tag = 2],
        sum: Option<i64> = [sint64, optional, tag = 3],
    }
    StringStatistics { sum: Option<i64> = [sint64, optional, tag = 3] }
    BinaryStatistics { sum: Option<i64> = [sint64, optional, tag = 1] }
    DecimalStatistics {
        minimum: Option<String> = [string, optional, tag = 1],
        maximum: Option<String> = [string, optional, tag = 2],
        sum: Option<String> = [string, optional, tag = 3],
    }
    TimestampStatistics {
        minimum: Option<i64> = [sint64, optional, tag = 1],
        maximum: Option<i64> = [sint64, optional, tag = 2],
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
pub enum CompressionKind {
    None = 0,
    Zlib = 1,
    Snappy = 2,
    Lzo = 3,
    Lz4 = 4,
    Zstd = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
pub enum CalendarKind {
    UnknownCalendar = 0,
    JulianGregorian = 1,
    ProlepticGregorian = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
pub enum TypeKind {
    Boolean = 0,
    Byte = 1,
    Short = 2,
    Int = 3,
    Long = 4,
    Float = 5,
    Double = 6,
    String = 7,
    Binary = 8,
    Timestamp = 9,
    List = 10,
    Map = 11,
    Struct = 12,
    Union = 13,
    Decimal = 14,
    Date = 15,
    Varchar = 16,
    Char = 17,
    TimestampInstant = 18,
}

/// Those that hold data. The later kinds are indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
pub enum StreamKind {
    Present = 0,
    Data = 1,
    Length = 2,
    DictionaryData = 3,
    DictionaryCount = 4,
    Secondary = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
pub enum EncodingKind {
    Direct = 0,
    Dictionary = 1,
    DirectV2 = 2,
    DictionaryV2 = 3,
}
