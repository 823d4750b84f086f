//! The flags that name clusters.

use std::path::Path;

use clap::Args;
use hfilegen::hbase::Cluster;
use hfilegen::job::{ClusterSpec, JobSpec};
use hfilegen::{Error, Result};

use super::Context;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Clusters")]
pub struct ClusterFlags {
    /// A directory with hbase-site.xml, an address such as zk://host:2181/hbase, or a cluster of the job file; repeat for several
    #[arg(long, value_name = "CONF_DIR")]
    cluster: Vec<String>,
    /// Rows a second to read from or write to each region server, at most [default: 200000]
    #[arg(long, value_name = "ROWS", value_parser = clap::value_parser!(u64).range(1..))]
    max_rate: Option<u64>,
}

impl ClusterFlags {
    pub fn apply(&self, spec: &mut JobSpec) -> Result<()> {
        let choose = |word: &String| {
            let is_meant =
                |(name, stated): &&(String, ClusterSpec)| name == word || Path::new(&stated.conf) == Path::new(word);
            match spec.clusters.iter().find(is_meant) {
                Some(named) => Ok(named.clone()),
                None if !spec.clusters.is_empty() && !word.contains(['/', ':', '$']) && !Path::new(word).exists() => {
                    let names = spec.clusters.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
                    Err(Error::setting("--cluster", format!("`{word}` is no directory, and the job file has: {names}")))
                }
                None => Ok((word.clone(), ClusterSpec { conf: word.clone(), ..ClusterSpec::default() })),
            }
        };
        if !self.cluster.is_empty() {
            spec.clusters = self.cluster.iter().map(choose).collect::<Result<_>>()?;
        }
        spec.clusters.iter_mut().for_each(|(_, cluster)| cluster.max_rate = self.max_rate.or(cluster.max_rate));
        Ok(())
    }
}

impl Context {
    /// In the order given.
    pub fn clusters(&self, spec: &JobSpec) -> Result<Vec<Cluster<'_>>> {
        let connect = |(name, stated): &(String, ClusterSpec)| {
            let mut cluster =
                Cluster::new(name, &spec.expand("clusters.conf", &stated.conf)?, &self.storage, &self.terminal)?;
            cluster.max_rate = stated.max_rate.unwrap_or(cluster.max_rate);
            Ok(cluster)
        };
        let mut clusters: Vec<Cluster> = spec.clusters.iter().map(connect).collect::<Result<_>>()?;
        Cluster::name_together(&mut clusters)?;
        clusters.iter().for_each(|cluster| self.storage.fall_back_on(&cluster.config));
        Ok(clusters)
    }

    pub fn required_clusters(&self, spec: &JobSpec) -> Result<Vec<Cluster<'_>>> {
        if spec.clusters.is_empty() {
            return Err(Error::setting(
                "--cluster",
                "it is missing; give the directory with hbase-site.xml, or [clusters] in a job file",
            ));
        }
        self.clusters(spec)
    }
}

/// The exit code and the message for what went wrong on several clusters. A retry can fix only the environment.
pub fn worst<'a>(errors: impl Iterator<Item = &'a Error> + Clone) -> Option<(u8, String)> {
    let code = errors.clone().map(|error| error.fault() as u8).min()?;
    Some((code, errors.map(Error::to_string).collect::<Vec<_>>().join("\n")))
}

/// A name in the current directory that no earlier run has taken.
pub fn new_file_name(what: &str) -> String {
    format!("hfilegen-{what}-{}-{}.jsonl", jiff::Timestamp::now().as_second(), std::process::id())
}
