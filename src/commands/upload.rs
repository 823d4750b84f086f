//! Copies a build to a staging directory, which appears by one rename once every file has been read back.

use std::io::{self, BufRead, Write};
use std::time::Duration;

use hfilegen_base::{Backoff, Pace};
use serde::Serialize;

use crate::artifact::{BuiltFile, Draft, FileManifest, HashingWriter, Manifest, table_dir};
use crate::storage::FsPath;
use crate::{Error, Fault, Progress, Result, Unit, in_parallel};

/// Where files are written until they are whole. HBase's loader skips directories that start with a dot.
const INCOMING: &str = ".incoming";
const ATTEMPTS: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct UploadOptions {
    /// Files at once. Closing one can take half a second of waiting.
    pub parallel: usize,
    /// Bytes a second, for all files together.
    pub max_bandwidth: Option<u64>,
    /// Whether each file is read back and compared. HDFS checks what it receives in any case.
    pub reads_back: bool,
}

impl Default for UploadOptions {
    fn default() -> Self {
        Self { parallel: 16, max_bandwidth: None, reads_back: true }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Uploaded {
    pub files_sent: u64,
    pub bytes_sent: u64,
    /// Already there, and read back as right.
    pub files_kept: u64,
}

/// One build and where it goes.
pub struct Upload<'a> {
    pub build: &'a FsPath,
    pub manifest: &'a Manifest,
    pub to: &'a FsPath,
    /// The name of the cluster that `to` is on, for the progress.
    pub cluster: Option<&'a str>,
    pub options: UploadOptions,
}

impl Upload<'_> {
    /// Sends the files that are wanted. Run again after any interruption, it sends only what is missing or wrong.
    pub fn run(&self, is_wanted: impl Fn(&BuiltFile) -> bool, progress: &dyn Progress) -> Result<Uploaded> {
        let Self { build, manifest, to, .. } = *self;
        manifest.check_sizes(build)?;
        let is_published = !to.is_vacant()?;
        if to.parent().is_none() || (is_published && !manifest.is_in(to)) {
            return Err(Error::setting(
                to,
                "it holds something other than this build. Give a new directory, such as one below it",
            ));
        }
        let files: Vec<BuiltFile> = manifest.files().filter(is_wanted).collect();
        if is_published {
            return self.send(&files, to, progress);
        }
        let draft = Draft::resumable(hidden_dir(to, &manifest.id()), to)?;
        let uploaded = self.send(&files, &draft.dir, progress)?;
        draft.publish(manifest, |_| Ok(())).map(|()| uploaded)
    }

    fn send(&self, files: &[BuiltFile], dir: &FsPath, progress: &dyn Progress) -> Result<Uploaded> {
        let (incoming, pace) = (dir.join(INCOMING), Pace::default());
        incoming.create_dir()?;
        let stage = self.cluster.map_or("uploading".into(), |cluster| format!("uploading to {cluster}"));
        progress.begin(&stage, files.iter().map(|built| built.file.bytes).sum(), Unit::Bytes);
        let were_sent = in_parallel(files, self.options.parallel, |built| {
            let copy = Copy {
                from: built.path_in(self.build),
                dir: built.dir_in(dir),
                incoming: &incoming,
                file: built.file,
                pace: self.options.max_bandwidth.map(|rate| (&pace, rate)),
                reads_back: self.options.reads_back,
                progress,
            };
            copy.with_retries()
        })?;
        incoming.remove()?;
        let sent =
            || files.iter().zip(&were_sent).filter(|(_, was_sent)| **was_sent).map(|(built, _)| built.file.bytes);
        Ok(Uploaded {
            files_sent: sent().count() as u64,
            bytes_sent: sent().sum(),
            files_kept: (files.len() - sent().count()) as u64,
        })
    }
}

/// Named after the build's files, so that a second run finds what the first has sent, and no other build does.
pub(crate) fn hidden_dir(to: &FsPath, build_id: &str) -> FsPath {
    to.beside(&format!(".{:.100}.uploading-{build_id}", to.name()))
}

struct Copy<'a> {
    from: FsPath,
    dir: FsPath,
    incoming: &'a FsPath,
    file: &'a FileManifest,
    /// With the bytes a second to keep to.
    pace: Option<(&'a Pace, u64)>,
    reads_back: bool,
    progress: &'a dyn Progress,
}

impl Copy<'_> {
    /// Whether the file had to be sent.
    fn with_retries(&self) -> Result<bool> {
        let (mut attempt, mut reported) = (1, 0);
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
        loop {
            match self.once(&mut reported) {
                Err(error) if attempt < ATTEMPTS && is_worth_retrying(&error) => {
                    self.progress.warn(&format!("{error}; trying again"))
                }
                outcome => return outcome,
            }
            backoff.wait(self.progress)?;
            attempt += 1;
        }
    }

    /// `reported` is how far any attempt has come, so that progress counts no byte twice.
    fn once(&self, reported: &mut u64) -> Result<bool> {
        let mut reach = |position: u64| {
            self.progress.advance(position.saturating_sub(*reported));
            *reported = position.max(*reported);
            self.progress.check_interrupt()
        };
        reach(0)?;
        let target = self.dir.join(&self.file.name);
        let is_there = target.entry()?.is_some_and(|entry| entry.len == self.file.bytes);
        if is_there && self.file.check_digest(&target).is_ok() {
            return reach(self.file.bytes).map(|()| false);
        }
        // A new name each time: HDFS may still hold the lease of a failed attempt.
        let draft = self.incoming.join(&format!("{:016x}", fastrand::u64(..)));
        let (mut source, mut out, mut position) = (self.from.stream()?, HashingWriter::create(&draft)?, 0);
        while let bytes @ [_, ..] = source.fill_buf().map_err(self.from.failed("read"))? {
            // In small pieces, so that the files take turns evenly.
            let len = self.pace.map_or(usize::MAX, |(_, rate)| rate.div_ceil(20) as usize).min(bytes.len());
            self.pace.map_or(Ok(()), |(pace, rate)| self.progress.sleep_until(pace.book(len, rate)))?;
            out.write_all(&bytes[..len]).map_err(draft.failed("write"))?;
            source.consume(len);
            position += len as u64;
            reach(position)?;
        }
        let digest = if self.reads_back { out.close(&draft) } else { out.close_unread(&draft) }?;
        self.file.check_against(&digest, &self.from).or_else(|error| draft.remove().and(Err(error)))?;
        self.dir.create_dir()?;
        draft.rename_to(&target).map(|()| true)
    }
}

fn is_worth_retrying(error: &Error) -> bool {
    use io::ErrorKind::{PermissionDenied, QuotaExceeded, StorageFull};
    match error {
        Error::Io { cause, .. } if matches!(cause.kind(), PermissionDenied | QuotaExceeded | StorageFull) => false,
        other => other.fault() == Fault::Environment && !matches!(other, Error::Interrupted),
    }
}

/// `word` as one word of a shell command.
#[doc(hidden)]
pub fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:=,@%+".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The commands with which HBase's own tool loads a staged build, indexes last.
pub fn completebulkload_commands(manifest: &Manifest, staged: &FsPath) -> Vec<String> {
    let with_files = manifest.tables.iter().filter(|table| table.files().next().is_some());
    let command = |table: &crate::artifact::TableManifest| {
        let dir = shell_word(&table_dir(staged, &table.name).to_string());
        // Without that setting, a mistyped name would create a table.
        format!("hbase completebulkload -Dcreate.table=no {dir} {}", shell_word(&table.name.to_string()))
    };
    with_files.map(command).collect()
}
