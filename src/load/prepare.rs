//! What can fail early does: the build, the staging folder, the tables, their families, and our access.

use hfile_format::ZstdFraming;

use super::{Destination, Load, Method, Site};
use crate::build::FileManifest;
use crate::inspect::open_hfile;
use crate::job::{Framing, LiveTable};
use crate::storage::Place;
use crate::{Error, Result, Unit, in_parallel};

impl Load<'_> {
    /// The folder that holds the staged copy, or will; `None` if the servers read the build itself.
    pub(super) fn staging_for(&self, destination: &Destination) -> Result<Option<Place>> {
        if self.options.method != Method::BulkLoad || self.options.checks_only {
            return Ok(None);
        }
        let Some(staging) = destination.usable_staging(self.build)? else { return Ok(None) };
        let holds_the_build = staging.entry()?.is_some() && self.manifest.is_in(staging);
        Ok(Some(if holds_the_build { staging.clone() } else { staging.join(&self.manifest.id()) }))
    }

    pub(super) fn take_turns(&self, site: &mut Site) -> Result<()> {
        let mut names: Vec<_> = self.manifest.tables.iter().map(|table| &table.name).collect();
        names.sort_by_key(|name| name.parts());
        if self.options.takes_turns && !self.options.checks_only {
            site.turns = names.into_iter().map(|name| site.cluster.take_turn(name)).collect::<Result<_>>()?;
        }
        Ok(())
    }

    pub(super) fn check_tables(&self, site: &mut Site) -> Result<()> {
        for (number, table) in self.manifest.job.tables.iter().enumerate() {
            let live = site.cluster.fit_table(table, self.options.method, self.options.creates_tables)?;
            site.exists.push(live.is_some());
            let Some(live) = live else { continue };
            self.check_families(number, &live, site)?;
            if self.options.method != Method::Puts {
                let client = site.cluster.table(&table.name);
                site.staging.as_ref().map_or(Ok(()), |staging| super::bulk::end_earlier_loads(&client, staging))?;
                client.check_may_bulk_load()?;
            }
        }
        Ok(())
    }

    /// Files that the servers take from the build itself. Staging checks those that it copies.
    pub(super) fn check_files(&self, site: &Site) -> Result<()> {
        if site.staging.is_some() || self.options.method == Method::Puts {
            return Ok(());
        }
        let is_needed =
            |(_, file): &(_, &FileManifest)| site.checked.iter().any(|table| table.needed.contains(&file.name));
        let files: Vec<_> = self.manifest.files().filter(is_needed).collect();
        self.progress.begin("checking the files", files.iter().map(|(_, file)| file.bytes).sum(), Unit::Bytes);
        let check = |(folder, file): &(String, &FileManifest)| {
            self.progress.check_interrupt()?;
            file.check_digest(&self.build.join(folder).join(&file.name))?;
            self.progress.advance(file.bytes);
            Ok(())
        };
        in_parallel(&files, self.options.upload.parallel, check).map(drop)
    }

    fn check_families(&self, number: usize, live: &LiveTable, site: &Site) -> Result<()> {
        let (table, now) = (&self.manifest.tables[number], jiff::Timestamp::now().as_millisecond());
        for family in &table.families {
            let ttl = live.family(&table.name, &family.name, self.options.method == Method::Puts)?.settings.ttl;
            let wanted_framing = site.cluster.zstd_framing().filter(|_| self.options.method != Method::Puts);
            let wanted_framing = wanted_framing
                .map(|framing| if framing == Framing::HBase { ZstdFraming::HBase } else { ZstdFraming::Hadoop });
            in_parallel(&family.files, 8, |file| {
                let place = self.build.join(&table.name.folder()).join(&family.name).join(&file.name);
                let reader = open_hfile(&place)?;
                let oldest = reader.file_info().time_range().map_or(now, |(oldest, _)| oldest);
                if ttl.is_some_and(|seconds| oldest <= now - seconds as i64 * 1000) {
                    let problem = format!(
                        "it has cells older than the TTL of `{}` on {}, which would be gone at once",
                        family.name, site.cluster.name
                    );
                    return Err(Error::export(&place, problem));
                }
                if reader.zstd_framing().zip(wanted_framing).is_some_and(|(found, wanted)| found != wanted) {
                    return Err(Error::setting(
                        "--zstd-framing",
                        format!("{} reads the other one. Build again", site.cluster.name),
                    ));
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
