//! `hfilegen completions` and `hfilegen man`, both made from the flags' own help.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::{Args, CommandFactory};
use serde_json::json;

use super::Cli;
use super::report::Report;

#[derive(Args)]
pub struct CompletionsFlags {
    shell: clap_complete::Shell,
}

impl CompletionsFlags {
    pub fn run(self) -> Result<Report> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "hfilegen", &mut script);
        let script = String::from_utf8(script)?;
        Ok(Report::new(script.clone(), json!({ "script": script })))
    }
}

#[derive(Args)]
pub struct ManFlags {
    /// Such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    dir: PathBuf,
}

impl ManFlags {
    pub fn run(self) -> Result<Report> {
        std::fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.dir))
            .with_context(|| format!("cannot write to {}", self.dir.display()))?;
        Ok(Report::new(String::new(), json!({})))
    }
}
