//! The streams of one column of a stripe into arrays. Streams hold no entry for a NULL, nor for a row whose parent is one.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Int64Type};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BinaryViewArray, BooleanArray, ListArray, PrimitiveArray, StructArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::Field;
use bytes::Bytes;

use super::proto::EncodingKind::{Dictionary, DictionaryV2, Direct};
use super::proto::TypeKind as Kind;
use super::proto::{ColumnEncoding, StreamKind};
use super::runs::{Bits, Encoding, Runs};
use super::stream::Stream;
use super::tail::Tail;
use super::tally::RecordedStats;
use crate::source::footer::VALUE_WEIGHT;
use crate::source::guard::{Decoded, Undecodable};
use crate::value::{MILLI, SECOND};

/// Timestamps count seconds from here, by the writer's clock.
pub(super) const YEAR_2015: i128 = 1_420_070_400 * SECOND;
/// How Hive reads the decimals of Hive 0.11 and 0.12, which have neither precision nor scale.
pub(super) const OPEN_DECIMAL: (u32, u32) = (38, 18);
/// Values at a time, where there can be any number.
pub(super) const PIECE_LEN: usize = 4096;

/// Bytes that may be allocated, so that neither a huge value nor a damaged length ends the process.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    limit: u64,
    spent: u64,
    refusal: fn(u64) -> Undecodable,
}

impl Budget {
    pub fn new(limit: u64, refusal: fn(u64) -> Undecodable) -> Self {
        Self { limit, spent: 0, refusal }
    }

    fn spend(&mut self, bytes: u64) -> Decoded<()> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.limit { Err((self.refusal)(self.spent)) } else { Ok(()) }
    }
}

/// What the columns of one stripe are decoded from.
pub(super) struct Stripe<'a> {
    pub tail: &'a Tail,
    pub number: usize,
    pub encodings: Vec<ColumnEncoding>,
    pub streams: HashMap<(u32, StreamKind), Bytes>,
    /// The instant at which the writer's clock showed [`YEAR_2015`].
    pub epoch: i128,
    pub dictionaries: Budget,
}

pub(super) struct ColumnDecoder {
    present: Option<Bits>,
    values: Values,
    children: Vec<ColumnDecoder>,
    tally: RecordedStats,
    /// Whether its parent has been NULL in all rows so far.
    is_hidden: bool,
}

enum Values {
    Booleans(Bits),
    /// With the high bits that the type does not have.
    Integers(Runs, u32),
    Floats(Stream),
    Doubles(Stream),
    Strings {
        lengths: Runs,
        bytes: Stream,
    },
    Dictionary {
        indexes: Runs,
        views: Vec<u128>,
        buffers: Arc<[Buffer]>,
    },
    Decimals {
        digits: Stream,
        scales: Runs,
        scale: u32,
        may_round: bool,
    },
    Times {
        seconds: Runs,
        nanos: Runs,
        epoch: i128,
    },
    /// A map too.
    List(Runs),
    Struct(Vec<String>),
    Union(Runs),
}

fn total(lengths: &[i64]) -> u64 {
    lengths.iter().fold(0, |sum, &len| sum.saturating_add(len as u64))
}

fn read_strings(lengths: &[i64], bytes: &mut Stream, budget: &mut Budget) -> Decoded<Buffer> {
    let len = total(lengths);
    if let Err(refusal) = budget.spend(len) {
        // A length that is only damaged runs past the stream's end.
        bytes.visit(len.min(1 << 30) as usize, |_| ())?;
        return Err(refusal);
    }
    Ok(Buffer::from_vec(bytes.read(len as usize)?))
}

/// Gives each NULL a place among the values.
fn spread<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut all = vec![T::default(); nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| all[row] = value);
    all
}

fn spread_bits(bits: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    if nulls.is_none() { bits } else { spread(bits.iter().collect(), nulls).into() }
}

fn primitive<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(spread(values, nulls.as_ref()).into(), nulls))
}

fn offsets(lengths: Vec<i64>, nulls: Option<&NullBuffer>) -> OffsetBuffer<i32> {
    OffsetBuffer::from_lengths(spread(lengths, nulls).into_iter().map(|len| len as usize))
}

fn structs(
    names: &[impl AsRef<str>],
    fields: Vec<ArrayRef>,
    len: usize,
    nulls: Option<NullBuffer>,
) -> Decoded<ArrayRef> {
    let types =
        names.iter().zip(&fields).map(|(name, field)| Field::new(name.as_ref(), field.data_type().clone(), true));
    Ok(Arc::new(StructArray::try_new_with_length(types.collect(), fields, nulls, len)?))
}

/// `digits` with `more` places, or with fewer and rounded half up, as in Java. `None` if that overflows.
fn shift_point(digits: i128, more: i64) -> Option<i128> {
    let factor = 10_i128.checked_pow(more.unsigned_abs().try_into().ok()?);
    match factor {
        _ if more > 0 => digits.checked_mul(factor?),
        Some(factor) => Some(digits / factor + digits.signum() * i128::from((digits % factor).abs() >= factor / 2)),
        None => Some(0),
    }
}

/// The low three bits of `nanos` count the zeros that were cut from its end, less 1.
#[inline]
fn time(epoch: i128, seconds: i64, nanos: i64) -> Option<i128> {
    const FACTORS: [i64; 8] = [1, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    // Before 1970, writers round seconds towards zero. Arrow's makes the nanoseconds negative to match.
    let nanos = i128::from((nanos >> 3).checked_mul(FACTORS[nanos as usize & 7])?);
    let whole = epoch + i128::from(seconds) * SECOND;
    (nanos.abs() < SECOND).then_some(whole + nanos - if whole < 0 && nanos >= MILLI { SECOND } else { 0 })
}

impl Stripe<'_> {
    fn encoding(&self, id: u32) -> Decoded<&ColumnEncoding> {
        Ok(self.encodings.get(id as usize).ok_or("a stripe's footer lacks a column")?)
    }

    fn stream(&self, id: u32, kind: StreamKind) -> Stream {
        Stream::new(self.streams.get(&(id, kind)).cloned().unwrap_or_default(), self.tail.codec)
    }

    pub fn runs(&self, id: u32, kind: StreamKind, is_signed: bool) -> Decoded<Runs> {
        let is_old = matches!(self.encoding(id)?.kind(), Direct | Dictionary);
        Ok(Runs::new(self.stream(id, kind), if is_old { Encoding::Version1 } else { Encoding::Version2 }, is_signed))
    }

    pub fn decoder(&mut self, id: u32) -> Decoded<ColumnDecoder> {
        use StreamKind::{Data, DictionaryData, Length, Present, Secondary};
        let (tail, declared) = (self.tail, &self.tail.footer.types[id as usize]);
        let (layout, entries) = self.encoding(id).map(|found| (found.kind(), found.dictionary_size() as usize))?;
        let open = |kind| self.stream(id, kind);
        let (signed, unsigned) = (|kind| self.runs(id, kind, true), |kind| self.runs(id, kind, false));
        let times =
            |epoch| -> Decoded<_> { Ok(Values::Times { seconds: signed(Data)?, nanos: unsigned(Secondary)?, epoch }) };

        let values = match declared.kind() {
            Kind::Boolean => Values::Booleans(Bits::new(open(Data))),
            Kind::Byte => Values::Integers(Runs::new(open(Data), Encoding::Bytes, true), 0),
            Kind::Short => Values::Integers(signed(Data)?, 48),
            Kind::Int | Kind::Date => Values::Integers(signed(Data)?, 32),
            Kind::Long => Values::Integers(signed(Data)?, 0),
            Kind::Float => Values::Floats(open(Data)),
            Kind::Double => Values::Doubles(open(Data)),
            Kind::String | Kind::Varchar | Kind::Char | Kind::Binary if matches!(layout, Dictionary | DictionaryV2) => {
                let (indexes, mut lengths, mut bytes) = (unsigned(Data)?, unsigned(Length)?, open(DictionaryData));
                let (mut views, mut buffers) = (Vec::new(), Vec::new());
                while views.len() < entries {
                    let lengths = lengths.read(PIECE_LEN.min(entries - views.len()))?;
                    self.dictionaries.spend(16 * lengths.len() as u64)?;
                    let (buffer, mut at) = (read_strings(&lengths, &mut bytes, &mut self.dictionaries)?, 0);
                    for len in lengths.into_iter().map(|len| len as usize) {
                        views.push(make_view(&buffer[at..at + len], buffers.len() as u32, at.try_into()?));
                        at += len;
                    }
                    buffers.push(buffer);
                }
                Values::Dictionary { indexes, views, buffers: buffers.into() }
            }
            Kind::String | Kind::Varchar | Kind::Char | Kind::Binary => {
                Values::Strings { lengths: unsigned(Length)?, bytes: open(Data) }
            }
            Kind::Decimal => {
                let may_round = declared.precision() > 0;
                let scale = if may_round { declared.scale() } else { OPEN_DECIMAL.1 };
                Values::Decimals { digits: open(Data), scales: signed(Secondary)?, scale, may_round }
            }
            Kind::Timestamp => times(self.epoch)?,
            Kind::TimestampInstant => times(YEAR_2015)?,
            Kind::List | Kind::Map => Values::List(unsigned(Length)?),
            Kind::Struct => Values::Struct(declared.field_names.clone()),
            Kind::Union => Values::Union(Runs::new(open(Data), Encoding::Bytes, false)),
        };
        let has_nulls = self.streams.get(&(id, Present)).is_some_and(|bytes| !bytes.is_empty());
        Ok(ColumnDecoder {
            present: has_nulls.then(|| Bits::new(self.stream(id, Present))),
            values,
            children: declared.subtypes.iter().map(|&child| self.decoder(child)).collect::<Decoded<_>>()?,
            tally: RecordedStats::expecting(tail, self.number, id),
            is_hidden: true,
        })
    }
}

impl ColumnDecoder {
    /// The next `len` rows, of which those that are NULL in `parent` are NULL here too.
    pub fn read(&mut self, len: usize, parent: Option<&NullBuffer>, budget: &mut Budget) -> Decoded<ArrayRef> {
        budget.spend(VALUE_WEIGHT * len as u64)?;
        let valid = |nulls: Option<&NullBuffer>| len - nulls.map_or(0, NullBuffer::null_count);
        self.is_hidden &= parent.is_some() && valid(parent) == 0;
        let nulls = match &mut self.present {
            Some(present) => Some(NullBuffer::new(spread_bits(present.read(valid(parent))?, parent))),
            None => parent.cloned(),
        };
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let (count, tally) = (valid(nulls.as_ref()), &mut self.tally);
        tally.count(count);

        Ok(match &mut self.values {
            Values::Booleans(bits) => {
                Arc::new(BooleanArray::new(spread_bits(bits.read(count)?, nulls.as_ref()), nulls))
            }
            Values::Integers(runs, excess) => {
                let mut values = runs.read(count)?;
                tally.add(values.iter().copied());
                values.iter_mut().for_each(|value| *value = *value << *excess >> *excess);
                primitive::<Int64Type>(values, nulls)
            }
            Values::Floats(stream) => {
                let values = stream.read(4 * count)?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
                primitive::<Float32Type>(values, nulls)
            }
            Values::Doubles(stream) => {
                let values = stream.read(8 * count)?.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
                primitive::<Float64Type>(values, nulls)
            }
            Values::Strings { lengths, bytes } => {
                let lengths = lengths.read(count)?;
                let bytes = read_strings(&lengths, bytes, budget)?;
                tally.add([bytes.len() as u64].into_iter());
                Arc::new(BinaryArray::try_new(offsets(lengths, nulls.as_ref()), bytes, nulls)?)
            }
            Values::Dictionary { indexes, views, buffers } => {
                let indexes = indexes.read(count)?;
                if indexes.iter().any(|&index| index as usize >= views.len()) {
                    return Err("a string is not in its dictionary".into());
                }
                let chosen: Vec<u128> = indexes.iter().map(|&index| views[index as usize]).collect();
                tally.add(chosen.iter().map(|&view| view as u32));
                Arc::new(BinaryViewArray::try_new(spread(chosen, nulls.as_ref()).into(), buffers.clone(), nulls)?)
            }
            Values::Decimals { digits, scales, scale, may_round } => {
                let mut values = Vec::with_capacity(count);
                for written in scales.read(count)? {
                    let zigzag = digits.varint()?;
                    let value = (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128);
                    let more = i64::from(*scale).saturating_sub(written);
                    let shifted = if more == 0 { Some(value) } else { shift_point(value, more) };
                    let is_rounded = more < 0 && shifted.and_then(|shifted| shift_point(shifted, -more)) != Some(value);
                    if is_rounded {
                        tally.forget_sum();
                    }
                    values.push(shifted.filter(|_| *may_round || !is_rounded).ok_or_else(|| {
                        Undecodable::Unsupported(format!("it has a decimal that does not fit decimal(38,{scale})"))
                    })?);
                }
                tally.add(values.iter().copied());
                primitive::<Decimal128Type>(values, nulls)
            }
            Values::Times { seconds, nanos, epoch } => {
                let mut values = Vec::with_capacity(count);
                for (seconds, nanos) in seconds.read(count)?.into_iter().zip(nanos.read(count)?) {
                    values.push(time(*epoch, seconds, nanos).ok_or("a time has over a second of nanoseconds")?);
                }
                primitive::<Decimal128Type>(values, nulls)
            }
            Values::List(lengths) => {
                let lengths = lengths.read(count)?;
                let elements = self.read_elements(total(&lengths), budget)?;
                let field = Field::new_list_field(elements.data_type().clone(), true);
                Arc::new(ListArray::try_new(field.into(), offsets(lengths, nulls.as_ref()), elements, nulls)?)
            }
            Values::Struct(names) => {
                let fields = self.children.iter_mut().map(|field| field.read(len, nulls.as_ref(), budget));
                structs(names, fields.collect::<Decoded<_>>()?, len, nulls)?
            }
            // As a struct whose fields are named by their tags, and of which one has a value.
            Values::Union(tags) => {
                let tags = tags.read(count)?;
                if tags.iter().any(|&tag| tag as usize >= self.children.len()) {
                    return Err("a union has an invalid tag".into());
                }
                let names: Vec<String> = (0..self.children.len()).map(|tag| tag.to_string()).collect();
                let variants = self.children.iter_mut().zip(0..).map(|(variant, own)| {
                    let is_own = spread_bits(tags.iter().map(|&tag| tag == own).collect(), nulls.as_ref());
                    variant.read(len, Some(&is_own.into()), budget)
                });
                let variants: Vec<ArrayRef> = variants.collect::<Decoded<_>>()?;
                let has_value = (0..len).map(|row| variants.iter().any(|variant| variant.is_valid(row))).collect();
                structs(&names, variants, len, Some(has_value))?
            }
        })
    }

    /// Of a list, or a map's entries.
    fn read_elements(&mut self, len: u64, budget: &mut Budget) -> Decoded<ArrayRef> {
        if let Err(refusal) = { *budget }.spend(len.saturating_mul(VALUE_WEIGHT)) {
            // A length that is only damaged runs past the end of the elements.
            for _ in 0..len.min(1 << 24) as usize / PIECE_LEN {
                self.children[0].read(PIECE_LEN, None, &mut Budget { spent: 0, ..*budget })?;
            }
            return Err(refusal);
        }
        let read = |child: &mut Self| child.read(len as usize, None, budget);
        let mut halves: Vec<ArrayRef> = self.children.iter_mut().map(read).collect::<Decoded<_>>()?;
        if halves.len() == 1 { Ok(halves.remove(0)) } else { structs(&["key", "value"], halves, len as usize, None) }
    }

    /// Whether all that was read agrees with the writer's counts and sums.
    pub fn is_as_recorded(&self) -> bool {
        // Writers count a union's values in different ways, and pyarrow's stores fields for an inner struct that is NULL.
        // That is harmless if no row shows them. Otherwise it moves values to other rows, and must not pass.
        let is_exempt = self.is_hidden || matches!(self.values, Values::Union(_));
        is_exempt || self.tally.holds() && self.children.iter().all(Self::is_as_recorded)
    }
}
