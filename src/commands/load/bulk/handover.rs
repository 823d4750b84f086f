//! How a region server gets our files into HBase's own staging directory, and what can be in its way.

use crate::hbase::{Cluster, Refusal};
use crate::storage::FsPath;
use crate::{Error, Result};

pub(super) enum Handover {
    /// To this directory, from which we fetch back what a failed call leaves there.
    Move(FsPath),
    /// HBase's files are on S3, viewfs or another file system that we cannot reach.
    Copy,
    /// HDFS moves nothing there, as into an encryption zone, for this reason.
    CopySince(Error),
}

impl Handover {
    /// The server moves files as our user, so we try that with an empty directory in `ours`. `token` is the load's.
    pub fn find(cluster: &Cluster, token: &str, ours: &FsPath) -> Result<Self> {
        let Some(dir) = cluster.storage.path(token).ok().filter(|dir| !dir.is_local() && !ours.is_local()) else {
            return Ok(Self::Copy);
        };
        // No family has a name that starts with a dot.
        let name = format!(".probe-{:016x}", fastrand::u64(..));
        let probe = ours.join(&name);
        probe.create_dir()?;
        Ok(match probe.rename_to(&dir.join(&name)) {
            Ok(()) => Self::Move(dir),
            Err(error) => Self::CopySince(error),
        })
    }

    /// What to tell of a file that the server refuses with no reason.
    pub fn likeliest_causes(&self) -> String {
        match self {
            Self::CopySince(error) => format!(
                "The server was to copy it, since HDFS moves nothing there ({error}). Into an encryption zone, that \
                takes the loading user's right to the zone's key. `hfilegen put` does without"
            ),
            _ => "Most often the file is not the loading user's own, or the server lacks its codec, or the URL is not \
                spelled as in hbase.rootdir"
                .into(),
        }
    }
}

/// Under quotas a server sizes each file as its own user, and calls it a quota's refusal if it cannot get at one.
pub(super) fn with_closed_dirs(mut error: Error, file: &FsPath) -> Error {
    if let Error::Refused { cause: Refusal::SpaceQuota, problem, .. } = &mut error {
        let closed: Vec<String> =
            file.ancestors().skip(1).filter(FsPath::is_closed).map(|dir| dir.to_string()).collect();
        if !closed.is_empty() {
            *problem += &format!(
                "\nUnder quotas, HBase's own user must be able to pass through the directories above the files: \
                hdfs dfs -chmod go+x {}",
                closed.join(" ")
            );
        }
    }
    error
}
