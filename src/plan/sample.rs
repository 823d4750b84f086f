//! Samples of an export: keys from everywhere, and whole rows from a few places.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use hfile_format::{Cell, CellKind, Key, Writer};

use crate::build::open_reader;
use crate::job::Job;
use crate::mapping::{Binder, Expr, Mapped, Mapping, Scope, Template, Term};
use crate::resources::Resources;
use crate::row::{FamilyLayout, Row};
use crate::size::MIB;
use crate::sort::Record;
use crate::source::{Batch, SAMPLE_STARTS, Sampling};
use crate::storage::Storage;
use crate::{Error, EscapedBytes, Origin, Progress, Result, Unit, lock};

/// Enough that chance leaves the fullest region within about a tenth of the mean.
const KEYS_PER_REGION: usize = 2000;

fn first_bad_row(batch: &Batch, mapped: &Mapped) -> Option<String> {
    let (row, problem) = mapped.faults.iter().find(|(row, _)| batch.is_match(*row))?;
    Some(format!("{}: {problem}", Origin { file: batch.file.url.clone(), row: batch.row_in_file(row) + 1 }))
}

/// The keys taken so far. Whenever they outgrow their memory, half of them go. Which half follows from the rows'
/// positions, so that the order of the batches does not matter.
struct Keys {
    /// For each table, with their rows' positions.
    tables: Vec<Vec<(u64, EscapedBytes)>>,
    halvings: u32,
    bytes: usize,
    max_bytes: usize,
}

impl Keys {
    /// What a key takes beside its bytes, in a list that grows and in the allocator.
    const OVERHEAD: usize = 80;

    fn survives(ordinal: u64, halvings: u32) -> bool {
        xxhash_rust::xxh3::xxh3_64_with_seed(&ordinal.to_le_bytes(), 1).trailing_zeros() >= halvings
    }

    fn add(&mut self, table: usize, ordinal: u64, key: &[u8]) {
        if !Self::survives(ordinal, self.halvings) {
            return;
        }
        self.tables[table].push((ordinal, EscapedBytes(key.into())));
        self.bytes += key.len() + Self::OVERHEAD;
        while self.bytes > self.max_bytes {
            self.halvings += 1;
            self.tables.iter_mut().for_each(|keys| keys.retain(|(at, _)| Self::survives(*at, self.halvings)));
            self.bytes = self.tables.iter().flatten().map(|(_, key)| key.len() + Self::OVERHEAD).sum();
        }
    }
}

pub(super) struct KeySample {
    /// One row in so many was taken.
    pub step: u64,
    pub rows: u64,
    /// For each table, in the export's order.
    pub tables: Vec<Vec<EscapedBytes>>,
    /// A table's number, a separator of its key, and the part of the key in whose values it occurs.
    pub separators: BTreeSet<(usize, EscapedBytes, String)>,
    pub bad_row: Option<String>,
    /// The positions of rows that pass the predicate, evenly spread among all that do.
    pub starts: [u64; SAMPLE_STARTS],
}

/// The text between the values of a key, and those values.
fn key_parts(job: &Job, rowkey: &str) -> (Vec<Vec<u8>>, Vec<Expr>) {
    let parts = Template::parse(rowkey).map_or(Vec::new(), |template| template.parts);
    let inner = parts.get(1..parts.len().saturating_sub(1)).unwrap_or_default();
    let separators =
        inner.iter().filter_map(|part| if let Term::Text(text) = &part.term { Some(text.clone()) } else { None });
    // Values of a fixed length cannot be confused, whatever they hold.
    let is_free_text = |term: &Term| match term {
        Term::Text(_) => false,
        Term::Column(name) => job.source.column(name).is_ok_and(|at| !job.source.columns[at].kind.is_time()),
        Term::Call(function, _) => {
            ["upper", "lower", "trim", "ltrim", "rtrim", "reverse", "coalesce"].contains(&function.name)
        }
    };
    let bind = |source: &str| Binder::new(&job.source, true).bind(source, Binder::text).ok();
    (
        separators.collect(),
        parts
            .iter()
            .filter(|part| is_free_text(&part.term))
            .filter_map(|part| bind(&rowkey[part.span.clone()]))
            .collect(),
    )
}

impl KeySample {
    pub fn take(
        job: &Job,
        regions: usize,
        storage: &Storage,
        resources: &Resources,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mapping = Mapping::of_keys(job)?;
        let step = (job.source.rows() / (regions * KEYS_PER_REGION).clamp(100_000, 2_000_000) as u64).max(1);
        let (reader, _) = open_reader(job, mapping.columns.clone(), Sampling::OneIn(step), storage, resources)?;
        // The decoders may take the rest.
        let max_bytes = resources.memory / 4;
        let parts: Vec<_> = job.tables.iter().map(|table| key_parts(job, &table.rowkey)).collect();

        progress.begin("sampling", job.source.rows(), Unit::Rows);
        let sample = Mutex::new(Self {
            step,
            rows: 0,
            tables: Vec::new(),
            separators: BTreeSet::new(),
            bad_row: None,
            starts: [0; SAMPLE_STARTS],
        });
        let found = Mutex::new(Keys { tables: vec![Vec::new(); job.tables.len()], halvings: 0, bytes: 0, max_bytes });
        reader.for_each(progress, |batch| {
            let mapped = mapping.map(batch);
            let (mut sample, mut found) = (lock(&sample), lock(&found));
            for (number, (table, (separators, values))) in mapped.tables.iter().zip(&parts).enumerate() {
                for &row in &table.rows {
                    found.add(number, batch.ordinal(row), table.keys.bytes(row).unwrap_or_default());
                }
                for value in values {
                    let texts = value.evaluate(&mut Scope { batch, faults: Default::default() });
                    let texts = || table.rows.iter().filter_map(|&row| texts.bytes(row));
                    let occurs = |separator: &&Vec<u8>| {
                        texts().any(|text| text.windows(separator.len()).any(|part| part == **separator))
                    };
                    let occurring = separators.iter().filter(occurs);
                    sample.separators.extend(
                        occurring.map(|separator| (number, EscapedBytes(separator.clone()), value.label.to_string())),
                    );
                }
            }
            let unseen = job.source.rows().saturating_sub(sample.rows * step);
            sample.rows += batch.len as u64;
            sample.bad_row = sample.bad_row.take().or_else(|| first_bad_row(batch, &mapped));
            progress.advance(unseen.min(batch.len as u64 * step));
            Ok(true)
        })?;
        let Keys { tables: mut found, halvings, .. } = found.into_inner().unwrap_or_else(PoisonError::into_inner);
        let sample = sample.into_inner().unwrap_or_else(PoisonError::into_inner);
        progress.advance(job.source.rows().saturating_sub(sample.rows * step));
        found.iter_mut().for_each(|keys| keys.sort_unstable());
        let starts =
            std::array::from_fn(|i| found[0].get(i * found[0].len() / SAMPLE_STARTS).map_or(0, |(row, _)| *row));
        let tables = found.into_iter().map(|keys| keys.into_iter().map(|(_, key)| key).collect()).collect();
        Ok(Self { tables, starts, step: step << halvings, rows: sample.rows >> halvings, ..sample })
    }
}

/// Points that divide a table's sampled keys evenly, each as short as it can be.
pub(crate) fn sampled_splits(
    job: &Job,
    table: usize,
    regions: usize,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<Vec<EscapedBytes>> {
    let mut keys =
        resources.run(|| KeySample::take(job, regions, storage, resources, progress))?.tables.swap_remove(table);
    keys.sort_unstable();
    keys.dedup();
    if keys.len() < regions {
        return Err(Error::setting(
            "--splits",
            format!("the sample has only {} keys, too few for {regions} regions", keys.len()),
        ));
    }
    let point = |at: usize| EscapedBytes(keys[at][..=hfile_format::common_prefix_len(&keys[at - 1], &keys[at])].into());
    Ok((1..regions).map(|region| point(region * keys.len() / regions)).collect())
}

/// A few keys from across the export, and the lowest, which shows the leading zeros that some applications drop.
pub(super) fn telling_keys(keys: &[EscapedBytes]) -> Vec<EscapedBytes> {
    let spread = keys.iter().step_by(keys.len().div_ceil(4).max(1));
    spread.chain(keys.iter().min()).cloned().collect::<BTreeSet<_>>().into_iter().collect()
}

#[derive(Debug)]
pub struct SampleRow {
    pub key: EscapedBytes,
    pub timestamp: i64,
    /// `family:qualifier`, and the value; `None` for a delete marker.
    pub cells: Vec<(String, Option<EscapedBytes>)>,
}

pub(super) struct TableSize {
    pub record_len: f64,
    /// For each family.
    pub bytes_per_row: Vec<f64>,
    pub rows: Vec<SampleRow>,
}

pub(super) struct SizeSample {
    pub tables: Vec<TableSize>,
    /// What the sorter can hold without spilling.
    pub resident: usize,
    pub bad_row: Option<String>,
}

impl SizeSample {
    /// Takes runs of neighbouring rows: they often share part of a key, and then compress together.
    pub fn take(
        job: &Job,
        starts: [u64; SAMPLE_STARTS],
        storage: &Storage,
        resources: &Resources,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mapping = Mapping::new(job)?;
        let sampling = Sampling::Heads { starts, rows: 8192 };
        let (reader, sizes) = open_reader(job, mapping.columns.clone(), sampling, storage, resources)?;
        let taken = Mutex::new((Vec::new(), None));
        reader.for_each(progress, |batch| {
            let mapped = mapping.map(batch);
            let (packed, bad_row) = &mut *lock(&taken);
            *bad_row = bad_row.take().or_else(|| first_bad_row(batch, &mapped));
            mapping.pack(batch, &mapped, packed)?;
            Ok(packed.len() < sizes.resident.min(32 * MIB))
        })?;

        let (packed, bad_row) = std::mem::take(&mut *lock(&taken));
        let mut records: Vec<Record> = Record::all(&packed).collect();
        records.sort_unstable_by(|a, b| a.compare(*b));
        records.dedup_by_key(|record| record.key());
        let of_table = |table: usize| {
            records.iter().copied().filter(|record| usize::from(record.key()[0]) == table).collect::<Vec<_>>()
        };
        let tables = (0..job.tables.len()).map(|table| measure(job, table, &of_table(table))).collect::<Result<_>>()?;
        Ok(Self { tables, resident: sizes.resident, bad_row })
    }
}

fn measure(job: &Job, table: usize, records: &[Record]) -> Result<TableSize> {
    let (layouts, table) = (FamilyLayout::of_table(job, table), &job.tables[table]);
    let rows: Vec<Row> = records.iter().map(|&record| Row::of(record)).collect();
    let per_row = |bytes: u64| bytes as f64 / rows.len().max(1) as f64;
    let write = |(layout, family): (&FamilyLayout, &crate::job::Family)| {
        let (name, options) = (family.name.as_bytes(), family.settings.writer_options(0));
        let mut writer = Writer::new(std::io::sink(), name, options)?;
        for (row, cell) in rows.iter().flat_map(|&row| layout.cells(row).map(move |cell| (row.key, cell))) {
            writer.append(&Cell::new(
                Key { row, family: name, qualifier: cell.qualifier, timestamp: cell.timestamp, kind: cell.kind },
                cell.value,
            ))?;
        }
        Ok(per_row(writer.finish()?.1.bytes.saturating_sub(super::BYTES_PER_FILE as u64)))
    };
    let bytes_per_row = layouts.iter().zip(&table.families).map(write).collect::<hfile_format::Result<_>>();

    let show = |&row: &Row| {
        let cells = layouts.iter().flat_map(|layout| {
            layout.cells(row).map(|cell| {
                let name = format!("{}:{}", layout.family, EscapedBytes(cell.qualifier.into()));
                (name, (cell.kind == CellKind::Put).then(|| EscapedBytes(cell.value.into())))
            })
        });
        SampleRow { key: EscapedBytes(row.key.into()), timestamp: row.timestamp(), cells: cells.collect() }
    };
    Ok(TableSize {
        record_len: per_row(records.iter().map(|record| record.bytes().len() as u64).sum()),
        bytes_per_row: bytes_per_row.map_err(|cause| Error::hfile(&table.name, cause))?,
        rows: rows.first().into_iter().map(show).collect(),
    })
}
