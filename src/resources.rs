//! The threads, memory and disks that a job may use, and how the one memory budget is shared out.

use std::path::PathBuf;

use crate::size::{MIB, Size};
use crate::sort::SortSizes;
use crate::storage::FsPath;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Resources {
    pub memory: usize,
    pub threads: usize,
    /// Where sorting spills to. With none, a build spills beside its output, or into the system's temporary directory.
    pub tmp_dirs: Vec<PathBuf>,
    /// In place of those that follow from `memory`.
    #[doc(hidden)]
    pub sort_sizes: Option<SortSizes>,
}

impl Resources {
    /// The system's temporary directory is often in memory, so the output's disk is the safer default.
    pub(crate) fn spilling_beside(&self, out: &FsPath) -> Self {
        let mut resources = self.clone();
        if resources.tmp_dirs.is_empty() && out.is_local() {
            resources.tmp_dirs.push(out.path().into());
        }
        resources
    }

    #[doc(hidden)]
    pub fn spill_dirs(&self) -> Vec<PathBuf> {
        if self.tmp_dirs.is_empty() { vec![std::env::temp_dir()] } else { self.tmp_dirs.clone() }
    }

    /// Runs `work` with this many threads at its disposal.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads).stack_size(8 * MIB).build();
        pool.map_err(|cause| Error::io("start threads", std::io::Error::other(cause)))?.install(work)
    }

    /// Work outside [`run`](Self::run), such as reading footers or cutting files again, keeps to these threads too.
    /// Only a process's first call counts, and only before any such work.
    pub fn limit_shared_threads(&self) {
        let _ = rayon::ThreadPoolBuilder::new().num_threads(self.threads).stack_size(8 * MIB).build_global();
    }

    /// With `bytes` of the memory set aside for `purpose`.
    pub(crate) fn less(&self, bytes: usize, purpose: &str) -> Result<Self> {
        if bytes > self.memory / 2 {
            let needed = Size((2 * bytes).next_multiple_of(64 * MIB) as u64);
            return Err(Error::setting("--memory", format!("it is too little for {purpose}; give {needed} or more")));
        }
        Ok(Self { memory: self.memory - bytes, ..self.clone() })
    }

    /// How many row groups or stripes to decode at once, and what is then left for sorting.
    pub(crate) fn split_memory(&self, memory_per_part: usize) -> Result<(usize, SortSizes)> {
        if memory_per_part > self.memory / 4 * 3 {
            let needed = Size((memory_per_part + memory_per_part / 2).next_multiple_of(16 * MIB) as u64);
            let problem =
                format!("one row group or stripe of this export needs more than that to decode; give {needed} or more");
            return Err(Error::setting("--memory", problem));
        }
        let parts = (self.memory / 4 / memory_per_part.max(1)).clamp(1, self.threads);
        // The program itself, and each thread's batch on its way from the decoder to the sorter.
        let overhead = 16 * MIB + self.threads * 3 * MIB;
        let for_sorting = self.memory.saturating_sub(overhead + parts * memory_per_part).max(self.memory / 4);
        Ok((parts, self.sort_sizes.unwrap_or_else(|| SortSizes::new(for_sorting, self.threads))))
    }
}
