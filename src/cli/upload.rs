//! `hfilegen upload`

use anyhow::Result;
use clap::Args;
use hfilegen::artifact::Manifest;
use hfilegen::size::Size;
use hfilegen::upload::{Upload, UploadOptions, completebulkload_commands, shell_word};
use serde_json::json;

use super::Context;
use super::report::{Report, count};

#[derive(Args)]
pub struct BandwidthFlag {
    /// Bytes a second to upload at most, such as 100MiB
    #[arg(long, value_name = "SIZE", value_parser = bandwidth)]
    max_bandwidth: Option<u64>,
}

pub fn bandwidth(text: &str) -> Result<u64, String> {
    let Size(bytes) = text.trim_end_matches("/s").parse()?;
    if bytes < 16 << 10 { Err("give at least 16KiB, in bytes a second and with its unit".into()) } else { Ok(bytes) }
}

impl BandwidthFlag {
    pub fn options(&self) -> UploadOptions {
        UploadOptions { max_bandwidth: self.max_bandwidth, ..UploadOptions::default() }
    }
}

#[derive(Args)]
pub struct UploadFlags {
    /// The directory that `build` made
    #[arg(value_name = "DIR")]
    build: String,
    /// A new directory on HBase's own HDFS, such as hdfs://namenode:8020/user/etl/bulk/2024-01-15
    #[arg(value_name = "URL")]
    to: String,
    /// Files to send at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u8).range(1..=64))]
    parallel: u8,
    #[command(flatten)]
    bandwidth: BandwidthFlag,
}

impl UploadFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let (build, to) = (context.storage.path(&self.build)?, context.storage.path(&self.to)?);
        let manifest = Manifest::read(&build)?;
        let options = UploadOptions { parallel: self.parallel.into(), ..self.bandwidth.options() };
        let upload = Upload { build: &build, manifest: &manifest, to: &to, cluster: None, options };
        let uploaded = upload.run(|_| true, &context.terminal)?;

        let commands = completebulkload_commands(&manifest, &to);
        let check =
            format!("hfilegen load {} --cluster \"$HBASE_CONF_DIR\" --check-only", shell_word(&build.to_string()));
        let kept = if uploaded.files_kept > 0 {
            format!("; {} there already", count(uploaded.files_kept, "file"))
        } else {
            String::new()
        };
        let next = if commands.is_empty() {
            "There is nothing to load.".into()
        } else {
            format!("Check that no row would be overwritten, then load:\n{check}\n{}", commands.join("\n"))
        };
        let text = format!(
            "Sent {} ({}) to {to}{kept}. {next}\n",
            count(uploaded.files_sent, "file"),
            Size(uploaded.bytes_sent)
        );
        let mut json = json!(uploaded);
        json["check_command"] = json!(check);
        (json["staging"], json["commands"]) = (json!(to.to_string()), json!(commands));
        Ok(Report::new(text, json))
    }
}

#[cfg(test)]
mod tests {
    use clap::FromArgMatches;

    use super::*;

    #[test]
    fn the_bandwidth_flag_reaches_the_options() {
        let matches =
            BandwidthFlag::augment_args(clap::Command::new("")).get_matches_from(["", "--max-bandwidth=2MiB/s"]);
        assert_eq!(BandwidthFlag::from_arg_matches(&matches).unwrap().options().max_bandwidth, Some(2 << 20));
    }
}
