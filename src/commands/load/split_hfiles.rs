//! Writes a build's files again, where they no longer fit one region or have rows to leave out.

use std::collections::BTreeMap;

use super::bulk::{Pending, Rounds, WORK_DIR};
use super::check::Checked;
use super::left_out::Cursor;
use crate::artifact::{FamilyManifest, FileRows};
use crate::build::write_table;
use crate::job::Job;
use crate::regions::KeyRange;
use crate::row::{Row, RowStream};
use crate::{EscapedBytes, Result};

/// Rows less those that are left out.
struct Without<'a>(FileRows<'a>, Option<Cursor<'a>>);

impl RowStream for Without<'_> {
    fn next_batch(&mut self) -> Result<Option<Vec<Row<'_>>>> {
        let is_wanted = |row: &Row| self.1.as_mut().is_none_or(|cursor| !cursor.is_left_out(row.key));
        Ok(self.0.next_batch()?.map(|rows| rows.into_iter().filter(is_wanted).collect()))
    }
}

impl Rounds<'_> {
    /// Writes the rows of `files` again, by the same writer, into a file for each region.
    pub fn split_hfiles(
        &self,
        files: Vec<Pending>,
        splits: &[EscapedBytes],
        checked: &Checked,
    ) -> Result<Vec<Pending>> {
        let mut sources: BTreeMap<(usize, String), Vec<Pending>> = BTreeMap::new();
        files.into_iter().for_each(|item| sources.entry((item.family, item.dir.to_string())).or_default().push(item));
        let mut pieces = Vec::new();
        for ((family, _), mut items) in sources {
            items.sort_by(|a, b| a.file.first_row.cmp(&b.file.first_row));
            items.dedup_by(|a, b| a.file == b.file);
            let mut job: Job = self.load.manifest.job.clone();
            let table = &mut job.tables[self.number];
            (table.families, table.splits) = (vec![table.families[family].clone()], splits.to_vec());
            let rules = &job.tables[self.number].families[0];
            let source = FamilyManifest {
                name: rules.name.clone(),
                files: items.iter().map(|item| item.file.clone()).collect(),
            };
            // Pieces of an earlier cut have lost those rows already.
            let is_whole = items.iter().any(|item| item.has_rows_to_leave_out);
            let (all, left_out) =
                (KeyRange::ALL, is_whole.then(|| checked.left_out[family].cursor(&items[0].file.first_row)));
            let mut rows = Without(FileRows::new(&job, &items[0].dir, [(rules, &source)].into_iter(), &all), left_out);

            let dir = self.work.join(WORK_DIR).join(&format!("{:016x}", fastrand::u64(..)));
            let written = write_table(&job, self.number, &mut rows, &dir, 1, self.load.progress)?.families;
            let refused_since = items.iter().filter_map(|item| item.refused_since).min();
            let piece = |file| Pending {
                family,
                file,
                dir: dir.clone(),
                is_original: false,
                has_rows_to_leave_out: false,
                refused_since,
            };
            pieces.extend(written.into_iter().flat_map(|family| family.files).map(piece));
            items.iter().filter(|item| !item.is_original).try_for_each(|item| self.path(item).remove())?;
        }
        Ok(pieces)
    }
}
