//! The names of our snapshots, `hfilegen-HOST-PID-RANDOM`, which tell a later run whether their process is gone.

use std::path::Path;

use md5::{Digest, Md5};

/// It stands for all that must be the same for a process id to mean the same process, and to be visible.
fn prefix() -> String {
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let (host, user) = (whoami::hostname().unwrap_or_default(), whoami::username().unwrap_or_default());
    let digest = Md5::digest(format!("{host} {user} {}", namespace.display()));
    format!("hfilegen-{:016x}-", u128::from_be_bytes(digest.into()) as u64)
}

pub(super) fn new_name(ends_with_process: bool) -> String {
    let owner = if ends_with_process { std::process::id().to_string() } else { "tasks".into() };
    format!("{}{owner}-{:016x}", prefix(), fastrand::u64(..))
}

pub(super) fn is_abandoned(name: &str) -> bool {
    let process = name.strip_prefix(&prefix()).and_then(|rest| rest.split_once('-')?.0.parse::<u32>().ok());
    process.is_some_and(|id| Path::new("/proc/self").exists() && !Path::new(&format!("/proc/{id}")).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_snapshot_of_an_ended_process_of_this_host_is_abandoned() {
        // No process id is that high.
        let ended = format!("{}{}-00", prefix(), u32::MAX);
        let elsewhere = format!("hfilegen-0000000000000000-{}-00", u32::MAX);
        let names = [ended, elsewhere, new_name(true), new_name(false), "nightly".into()];
        assert_eq!(names.map(|name| is_abandoned(&name)), [true, false, false, false, false]);
    }
}
