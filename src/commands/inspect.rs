//! Finds and opens the HFiles under a path.

use hfile_format::CheckReport;
use rayon::prelude::*;

use crate::artifact::{MANIFEST, REJECTS, is_build, open_hfile};
use crate::storage::FsPath;
use crate::{Error, Progress, Result, Unit};

/// Deeper than a build, or a table in HBase's own directory.
const MAX_DEPTH: usize = 8;

/// The file at `path`, or those below it: directory by directory, and within a directory in the order of their keys.
pub fn find_hfiles(path: &FsPath) -> Result<Vec<FsPath>> {
    let entry = path.entry()?.ok_or_else(|| Error::setting(path, "there is no such file or directory"))?;
    if !entry.is_dir {
        return Ok(vec![path.clone()]);
    }
    let mut found = list_hfiles(path)?;
    if found.is_empty() && !is_build(path)? {
        return Err(Error::setting(path, "it holds no HFiles"));
    }
    for files in found.chunk_by_mut(|a, b| a.path().strip_suffix(a.name()) == b.path().strip_suffix(b.name())) {
        // A file that does not open goes first, and is reported by whoever opens it next.
        files.sort_by_cached_key(|path| Some(open_hfile(path).ok()?.first_key()?.row.to_vec()));
    }
    Ok(found)
}

/// The files below `dir` that HBase would take for HFiles.
pub(crate) fn list_hfiles(dir: &FsPath) -> Result<Vec<FsPath>> {
    let mut found = Vec::new();
    collect(dir, 0, &mut found).map(|()| found)
}

fn collect(dir: &FsPath, depth: usize, found: &mut Vec<FsPath>) -> Result<()> {
    let mut files = Vec::new();
    for entry in dir.list()?.into_iter().filter(|entry| !entry.name.starts_with('.')) {
        let path = dir.join(&entry.name);
        if entry.is_dir && depth < MAX_DEPTH && entry.name != "recovered.edits" {
            collect(&path, depth + 1, found)?;
        } else if !entry.is_dir && !entry.name.starts_with('_') && ![MANIFEST, REJECTS].contains(&entry.name.as_str()) {
            files.push(path);
        }
    }
    found.append(&mut files);
    Ok(())
}

/// Checks every file on all cores. A fault in one does not keep the others from being checked.
pub fn check_files(files: &[FsPath], progress: &dyn Progress) -> Result<Vec<Result<CheckReport>>> {
    let lens: Vec<u64> =
        files.iter().map(|path| Ok(path.entry()?.map_or(0, |entry| entry.len))).collect::<Result<_>>()?;
    progress.begin("checking", lens.iter().sum(), Unit::Bytes);
    let check = |(path, &len): (&FsPath, &u64)| {
        progress.check_interrupt()?;
        let outcome = open_hfile(path).and_then(|mut reader| reader.check().map_err(|cause| Error::hfile(path, cause)));
        progress.advance(len);
        Ok(outcome)
    };
    files.par_iter().zip(&lens).with_max_len(1).map(check).collect()
}
