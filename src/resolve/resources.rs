//! The resources that a job states, with the machine's own for the rest.

use std::path::{Path, PathBuf};

use crate::job::JobSpec;
use crate::resources::Resources;
use crate::size::{GIB, MIB, Size};
use crate::{Error, Result};

const MIN_MEMORY: usize = 32 * MIB;
/// A thread's batch, encoders and stack, and its share of the sorter's working memory.
const MEMORY_PER_THREAD: usize = 16 * MIB;

/// The memory of the machine or, within a container, of its cgroup.
fn available_memory(root: &Path) -> Option<usize> {
    let read = |path: &str| std::fs::read_to_string(root.join(path)).unwrap_or_default();
    let groups = read("proc/self/cgroup");
    let own_groups =
        groups.lines().filter_map(|line| line.splitn(3, ':').nth(2)).flat_map(|path| Path::new(path).ancestors());
    let limits = own_groups.flat_map(|group| {
        let group = group.display();
        [format!("sys/fs/cgroup{group}/memory.max"), format!("sys/fs/cgroup/memory{group}/memory.limit_in_bytes")]
    });
    let meminfo = read("proc/meminfo");
    let machine = meminfo.split_whitespace().nth(1).and_then(|kib| kib.parse::<usize>().ok()).map(|kib| kib << 10);
    limits.filter_map(|path| read(&path).trim().parse().ok()).chain(machine).min()
}

impl Resources {
    /// By default: every core that the cgroup allows, and 2 GiB or 64 MiB a thread, but at most half of what there is.
    pub fn of(spec: &JobSpec) -> Result<Self> {
        let stated = &spec.resources;
        let threads = stated.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        if !(1..=1024).contains(&threads) {
            return Err(Error::setting("--threads", "it must be from 1 to 1024"));
        }
        let default = || {
            (2 * GIB)
                .max(threads * 64 * MIB)
                .min(available_memory("/".as_ref()).map_or(usize::MAX, |memory| memory / 2))
        };
        let memory = stated.memory.map_or_else(default, |size| size.0 as usize);
        if memory < MIN_MEMORY {
            let problem = format!("{} is too little; give at least {}", Size(memory as u64), Size(MIN_MEMORY as u64));
            return Err(Error::setting("--memory", problem));
        }
        let tmp_dir = |text: &String| match PathBuf::from(spec.expand("--tmp-dir", text)?) {
            dir if dir.is_dir() => Ok(dir),
            other => Err(Error::setting("--tmp-dir", format!("{} is not a directory", other.display()))),
        };
        let tmp_dirs = stated.tmp_dir.iter().map(tmp_dir).collect::<Result<_>>()?;
        Ok(Self { memory, threads: threads.min(memory / MEMORY_PER_THREAD), tmp_dirs, sort_sizes: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_the_machine_and_the_enclosing_cgroups_counts() {
        let root = tempfile::tempdir().unwrap();
        let after = |path: &str, text: &str| {
            std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(path), text).unwrap();
            available_memory(root.path())
        };
        after("proc/self/cgroup", "4:memory:/yarn/c1\n0::/pods/a\n");
        assert_eq!(after("proc/meminfo", "MemTotal:  8192 kB\n"), Some(8 * MIB));
        assert_eq!(after("sys/fs/cgroup/pods/a/memory.max", "max\n"), Some(8 * MIB));
        assert_eq!(after("sys/fs/cgroup/pods/memory.max", "5000\n"), Some(5000));
        assert_eq!(after("sys/fs/cgroup/memory/yarn/c1/memory.limit_in_bytes", "4000\n"), Some(4000));
    }
}
