//! The suites that take too long for every change: `scripts/test.sh --slow`.

#[path = "../support/mod.rs"]
mod support;

mod histories;
mod production;
mod release;
mod schedulers;
mod snapshots;
mod writers;

use support::java::{CLUSTER, Cluster, STANDBY};
use support::scenarios::*;
use support::*;

#[test]
fn kerberos_at_every_protection_level_from_a_ticket_cache_and_a_keytab() {
    for protection in ["authentication", "integrity", "privacy"] {
        let cluster = Cluster::start("kerberos", &[&format!("kerberos={protection}")]);
        cluster.ask(&["grant", "alice"]);
        let kdc = format!("{}/kdc", cluster.dir);
        let shell = cluster.shell().with("KRB5_CONFIG", &format!("{kdc}/krb5.conf")).with("KRB5CCNAME", "FILE:tickets");
        shell.run("hfilegen get --cluster $CONF --key x").fails(3, &["Kerberos login failed", "kinit"]);
        load_a_new_table(&shell, &cluster, "by_keytab", &format!("--keytab {kdc}/alice.keytab --principal alice"));
        shell.run("hfilegen upload out $HOME_URL/x").fails(3, &["Kerberos login failed", "kinit"]);

        shell.run(&format!("kinit -kt {kdc}/alice.keytab alice")).ok();
        load_a_new_table(&shell, &cluster, "by_ticket", "");
        // The master's principal has its name, and not the address by which we know it.
        let master = cluster.setting("hbase.masters").replace("localhost", "127.0.0.1");
        cluster.write_conf(&shell, "by_address", &[("hbase.zookeeper.quorum", ""), ("hbase.masters", &master)]);
        shell.run("hfilegen get --cluster by_address --table by_ticket --key '~new'").ok();
        shell
            .run(&format!(
                "kinit -kt {kdc}/bob.keytab bob; hfilegen load out --cluster $CONF --staging hdfs:///user/bob/x"
            ))
            .fails(2, &["AccessDenied"]);
    }
}

#[test]
fn hbase_2_4_and_2_5() {
    for version in ["2.4.18", "2.5.13-hadoop3"] {
        let cluster = Cluster::of_version(version, version, &[]);
        load_a_new_table(&cluster.shell(), &cluster, "ledger:orders", "");
    }
}

#[test]
fn spark_still_computes_what_the_fixtures_say() {
    let shell = Shell::new();
    shell.python(r#"--with pyspark==4.3.0 "$ROOT/scripts/make_type_fixtures.py" types"#);
    assert_equals_sparks(&shell, &shell.path("types"));
    shell.run(r#"diff types/cells.txt "$FIXTURES/types"; diff types/functions.txt "$FIXTURES/types""#).ok();
}

#[test]
fn verify_finds_each_fault_in_a_million_rows() {
    verify_finds_and_repairs_each_fault(&CLUSTER, &STANDBY, "million", 1_000_000);
}

#[test]
fn a_run_killed_at_any_of_sixty_points_ends_as_an_undisturbed_one() {
    let stages = crashes::kill_runs_and_finish_them(&CLUSTER, "killed", 60, 5000);
    let expected = ["checking", "loading", "planning", "reading", "the start", "uploading", "writing"];
    assert_eq!(Vec::from_iter(stages), expected);
}
