//! Staged files into a table's regions, which may split, move and fail over meanwhile.

mod handover;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hfilegen_base::Backoff;

use self::handover::{Handover, with_closed_dirs};
use super::check::Checked;
use super::{ClusterState, Load};
use crate::artifact::{BuiltFile, FileManifest, Manifest, table_dir};
use crate::hbase::{BulkLoad, Cluster, Loaded, TableClient};

use crate::regions::{KeyRange, region_of};
use crate::storage::FsPath;
use crate::upload::{Upload, UploadOptions, hidden_dir};
use crate::{EscapedBytes, Result, Unit, in_parallel};

/// In a staged copy: re-cut files, and the tokens of loads in progress. HBase's own loader skips it.
pub(super) const WORK_DIR: &str = ".loading";
/// How long rounds may go on without a single file being loaded.
const PATIENCE: Duration = Duration::from_secs(300);
/// A region that is closing, for a move or a split, also refuses without a reason.
const REFUSALS_BORNE_FOR: Duration = Duration::from_secs(30);

/// A file that is yet to be loaded.
#[derive(Clone)]
pub(super) struct Pending {
    pub family: usize,
    pub file: FileManifest,
    /// The table's directory in which it lies.
    pub dir: FsPath,
    /// Whether that is the build's own, whose files must stay.
    pub is_original: bool,
    pub has_rows_to_leave_out: bool,
    pub refused_since: Option<Instant>,
}

/// `cluster` is its id, or in a directory that hfilegen 0.2 made, its address.
fn token_dir(staging: &FsPath, table: &TableClient, cluster: &str) -> FsPath {
    let name = format!("{}.{:016x}", table.name.dir(), xxhash_rust::xxh3::xxh3_64(cluster.as_bytes()));
    staging.join(WORK_DIR).join(&name)
}

/// A load that was killed has left a directory in HBase's staging area, where its files are open to all.
/// They can be deleted, since the build still has them.
pub(super) fn end_earlier_loads(table: &TableClient, staging: &FsPath) -> Result<()> {
    for cluster in [table.cluster.id()?, &table.cluster.address()] {
        let dir = token_dir(staging, table, cluster);
        if dir.entry()?.is_none() {
            continue;
        }
        for entry in dir.list()? {
            let token = percent_encoding::percent_decode_str(&entry.name).decode_utf8_lossy();
            table.resume_bulk_load(token.into()).clean_up()?;
        }
        dir.remove()?;
    }
    Ok(())
}

pub(super) fn remove_work_dir(staging: &FsPath) -> Result<()> {
    staging.join(WORK_DIR).remove()
}

/// Removes the copy of a build that a load made at `url`, as far as it got. Only the manifest's tables matter.
pub(crate) fn remove_staged(cluster: &Cluster, manifest: &Manifest, url: &str) -> Result<()> {
    let staged = cluster.storage.path(url)?;
    manifest.tables.iter().try_for_each(|table| end_earlier_loads(&cluster.table(&table.name), &staged))?;
    hidden_dir(&staged, staged.name()).remove()?;
    staged.remove()
}

impl Load<'_> {
    /// Brings the files that are needed as they are to the staging directory, and checks those that are there.
    pub(super) fn stage(&self, state: &ClusterState) -> Result<()> {
        let Some(staging) =
            state.staging.as_ref().filter(|_| state.checked.iter().any(|checked| !checked.needed.is_empty()))
        else {
            return Ok(());
        };
        let splits: Vec<Vec<EscapedBytes>> = self
            .manifest
            .tables
            .iter()
            .map(|table| state.cluster.table(&table.name).splits())
            .collect::<Result<_>>()?;
        let is_wanted = |&BuiltFile { table, file, .. }: &BuiltFile| {
            let checked = &state.checked[table];
            checked.needed.contains(&file.name)
                && !straddles(file, &splits[table])
                && !checked.has_rows_to_leave_out(file)
        };
        let options = UploadOptions { reads_back: !self.options.is_verified_next, ..self.options.upload };
        let cluster = Some(state.cluster.name.as_str());
        let upload = Upload { build: self.build, manifest: self.manifest, to: staging, cluster, options };
        upload.run(is_wanted, self.progress).map(drop)
    }

    pub(super) fn bulk_load(
        &self,
        table: &TableClient,
        number: usize,
        staging: Option<&FsPath>,
        checked: &mut Checked,
        check_lock: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<()> {
        let built = &self.manifest.tables[number];
        let mut pending = Vec::new();
        for (family, files) in built.families.iter().enumerate() {
            for file in files.files.iter().filter(|file| checked.needed.contains(&file.name)) {
                let has_rows_to_leave_out = checked.has_rows_to_leave_out(file);
                let staged = staging.map(|staging| table_dir(staging, &built.name));
                let is_staged = staged
                    .as_ref()
                    .map(|dir| dir.join(&files.name).join(&file.name).entry())
                    .transpose()?
                    .flatten()
                    .is_some();
                let dir = staged.filter(|_| is_staged).unwrap_or_else(|| table_dir(self.build, &built.name));
                pending.push(Pending {
                    family,
                    file: file.clone(),
                    dir,
                    is_original: !is_staged,
                    has_rows_to_leave_out,
                    refused_since: None,
                });
            }
        }
        if pending.is_empty() {
            return Ok(());
        }

        // With no staged copy, what has to be cut again goes beside the build.
        let beside_build =
            || self.build.parent().unwrap_or(self.build.clone()).join(&format!(".{}.loading", self.manifest.id()));
        let work = staging.cloned().unwrap_or_else(beside_build);
        end_earlier_loads(table, &work)?;
        let mut bulk = table.prepare_bulk_load()?;
        let token = percent_encoding::utf8_percent_encode(&bulk.token, percent_encoding::NON_ALPHANUMERIC).to_string();
        let tokens = token_dir(&work, table, table.cluster.id()?);
        tokens.join(&token).create_dir()?;
        let handover = Handover::find(table.cluster, &bulk.token, &tokens.join(&token))?;
        let delegation = work.delegation_token()?;
        delegation.iter().for_each(|token| bulk.delegate(token));

        self.progress.begin(
            &format!("loading {}", table.name),
            pending.iter().map(|item| item.file.bytes).sum(),
            Unit::Bytes,
        );
        let rounds = Rounds {
            load: self,
            table,
            number,
            bulk: &bulk,
            handover,
            work: &work,
            copies_originals: staging.is_none(),
            check_lock,
        };
        let loaded = rounds.run(pending, checked);
        delegation.iter().for_each(|token| work.cancel_delegation_token(token));
        let cleaned = if self.progress.is_interrupted() { Ok(()) } else { end_earlier_loads(table, &work) };
        loaded.and(cleaned)?;
        if staging.is_none() { work.remove() } else { Ok(()) }
    }
}

fn straddles(file: &FileManifest, splits: &[EscapedBytes]) -> bool {
    region_of(splits, &file.first_row) != region_of(splits, &file.last_row)
}

pub(super) struct Rounds<'a> {
    pub load: &'a Load<'a>,
    table: &'a TableClient<'a>,
    pub number: usize,
    bulk: &'a BulkLoad<'a>,
    handover: Handover,
    pub work: &'a FsPath,
    /// Whether the servers can read the build itself.
    copies_originals: bool,
    check_lock: &'a (dyn Fn() -> Result<()> + Sync),
}

impl Rounds<'_> {
    fn run(&self, mut pending: Vec<Pending>, checked: &mut Checked) -> Result<()> {
        let (mut last_headway, mut backoff) =
            (Instant::now(), Backoff::new(Duration::from_millis(100), Duration::from_secs(2)));
        loop {
            let splits = self.table.known_splits()?;
            let needs_cutting = |item: &Pending| {
                item.has_rows_to_leave_out
                    || straddles(&item.file, &splits)
                    || (item.is_original && !self.copies_originals)
            };
            let (unfit, fit): (Vec<Pending>, Vec<Pending>) = pending.into_iter().partition(needs_cutting);
            checked.report.files_recut += unfit.len() as u64;
            // All families of a region go in one call, so that a row appears whole.
            let mut by_region: BTreeMap<usize, Vec<Pending>> = BTreeMap::new();
            for item in fit.into_iter().chain(self.split_hfiles(unfit, &splits, checked)?) {
                let group = by_region.entry(region_of(&splits, &item.file.first_row)).or_default();
                // Cutting a file again can give a piece that is still waiting, and a call takes each name once.
                if group.iter().all(|other| other.file.name != item.file.name) {
                    group.push(item);
                }
            }

            let groups: Vec<Vec<Pending>> = by_region.into_values().collect();
            let outcomes = in_parallel(&groups, 8, |group| self.load_region(group))?;
            let loaded: usize = groups
                .iter()
                .zip(&outcomes)
                .filter(|(_, (left, _))| left.is_empty())
                .map(|(group, _)| group.len())
                .sum();
            checked.report.files_loaded += loaded as u64;
            let Some(why) = outcomes.iter().find_map(|(left, why)| left.first().map(|_| why.clone())) else {
                return Ok(());
            };
            pending = outcomes.into_iter().flat_map(|(left, _)| left).collect();

            last_headway = if loaded > 0 { Instant::now() } else { last_headway };
            if last_headway.elapsed() > PATIENCE {
                return Err(self
                    .table
                    .cluster
                    .error(format_args!("load into {}", self.table.name), format!("{why}. Run again to go on")));
            }
            backoff.wait(self.load.progress)?;
        }
    }

    fn family_name(&self, item: &Pending) -> &str {
        &self.load.manifest.tables[self.number].families[item.family].name
    }

    pub fn path(&self, item: &Pending) -> FsPath {
        item.dir.join(self.family_name(item)).join(&item.file.name)
    }

    /// Gives what is left to do, and why.
    fn load_region(&self, group: &[Pending]) -> Result<(Vec<Pending>, String)> {
        (self.check_lock)()?;
        let paths: Vec<FsPath> = group.iter().map(|item| self.path(item)).collect();
        let files: Vec<(&str, &FsPath)> = group.iter().map(|item| self.family_name(item)).zip(&paths).collect();
        let first = group.iter().map(|item| &*item.file.first_row).min().unwrap_or_default();
        let last = group.iter().map(|item| &*item.file.last_row).max().unwrap_or_default();
        let copies = !matches!(self.handover, Handover::Move(_)) || group.iter().any(|item| item.is_original);
        let outcome =
            self.bulk.load((first, last), &files, copies).map_err(|error| with_closed_dirs(error, &paths[0]))?;
        let is_refused = matches!(outcome, Loaded::Refused);
        let why = match outcome {
            Loaded::Yes => {
                let mut copied = group.iter().zip(&paths).filter(|(item, _)| copies && !item.is_original);
                copied.try_for_each(|(_, path)| path.remove())?;
                self.load.progress.advance(group.iter().map(|item| item.file.bytes).sum());
                return Ok((Vec::new(), String::new()));
            }
            Loaded::Straddling => "the regions keep changing".into(),
            Loaded::Unknown(why) => why,
            Loaded::Refused => "a region refuses its files".into(),
        };

        let mut left = Vec::new();
        for (item, path) in group.iter().zip(&paths) {
            let item = Pending {
                refused_since: is_refused.then(|| item.refused_since.unwrap_or_else(Instant::now)),
                ..item.clone()
            };
            // A failed call can leave files in HBase's staging directory, and any of them may have been loaded.
            if let Handover::Move(dir) = &self.handover
                && !copies
            {
                if path.entry()?.is_none() {
                    let _ = dir.join(self.family_name(&item)).join(path.name()).rename_to(path);
                }
                // The server may have opened it to all. If it is not ours to close, the refusal says more.
                let _ = path.restrict();
            }
            if item.refused_since.is_some_and(|since| since.elapsed() > REFUSALS_BORNE_FOR) {
                let likeliest = self.handover.likeliest_causes();
                let problem =
                    format!("HBase refuses {path} and gives no reason; the region server's log has it. {likeliest}");
                return Err(self.table.cluster.error(format_args!("load into {}", self.table.name), problem));
            }
            // Loading a file twice does no harm, so one that is gone is made again from the build.
            left.extend(if path.entry()?.is_some() { vec![item] } else { self.originals_of(&item) });
        }
        Ok((left, why))
    }

    fn originals_of(&self, lost: &Pending) -> Vec<Pending> {
        let built = &self.load.manifest.tables[self.number];
        let span = KeyRange { start: lost.file.first_row.clone(), end: KeyRange::after(&lost.file.last_row) };
        let dir = table_dir(self.load.build, &built.name);
        let original = |file: &FileManifest| Pending {
            file: file.clone(),
            dir: dir.clone(),
            is_original: true,
            has_rows_to_leave_out: true,
            ..lost.clone()
        };
        built.families[lost.family].files_in(&span).iter().map(original).collect()
    }
}
