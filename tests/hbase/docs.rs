//! The commands and job files in the docs, as they are written.

use hfilegen::job::JobSpec;

use crate::support::java::STANDBY;
use crate::support::*;

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    let fence = format!("```{language}\n");
    let blocks: Vec<String> = text.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect();
    assert!(!blocks.is_empty(), "{page}");
    blocks
}

#[test]
fn every_shell_block_runs_and_every_job_file_parses() {
    // On the main cluster, another test has tables of these names.
    let cluster = &*STANDBY;
    let shell = cluster.shell().with("STAGING", "hdfs:///user/alice/guide");
    shell.run(r#"ln -s "$FIXTURES" fixtures"#).ok();
    for block in ["docs/guide.md", "docs/keys.md", "docs/hfile-format.md", "docs/running.md", "docs/export.md"]
        .into_iter()
        .flat_map(|page| blocks(page, "sh"))
    {
        shell.run(&block).ok();
    }
    assert_eq!(cluster.ask(&["scan", "ledger:orders_by_business_order"]).len(), 2000);
    blocks("docs/job-file.md", "toml").iter().for_each(|job| drop(JobSpec::parse(job, Default::default()).unwrap()));

    let readme = blocks("README.md", "sh").remove(0).replace("cargo run --release --locked --", "hfilegen");
    let printed = shell.run(&readme).ok().stdout;
    // The size that follows depends a little on the cells' timestamp.
    assert_eq!(printed.split(" (").next(), blocks("README.md", "text")[0].split(" (").next());
}
