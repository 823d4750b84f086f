//! Reading a table from its files: the rows must be HBase's, and what files cannot tell goes to the region servers.

use crate::support::java::CLUSTER;
use crate::support::random_tables::{ALL_CODECS, RandomTables, Reader};
use crate::support::scenarios::assert_only_servers_answer;

#[test]
fn rows_from_files_are_what_java_scans_after_random_pasts() {
    let tables =
        RandomTables { cluster: &CLUSTER, reader: Reader::Library, name: "random:t", codecs: ALL_CODECS, steps: 14 };
    tables.play(0..2);
}

#[test]
fn what_files_cannot_settle_is_asked_of_the_region_servers() {
    let shell = CLUSTER.shell();
    for (table, family, settings, reason) in [
        ("files_encrypted", "d,ENCRYPTION=AES", ",DURABILITY=SYNC_WAL", "is encrypted"),
        ("files_new_versions", "d,NEW_VERSION_BEHAVIOR=true", ",DURABILITY=SYNC_WAL", "NEW_VERSION_BEHAVIOR"),
        (
            "files_observed",
            "d",
            ",coprocessor$1=|org.apache.phoenix.coprocessor.ScanRegionObserver|1|",
            "ScanRegionObserver",
        ),
    ] {
        CLUSTER.ask(&["create", table, "", family, settings]);
        CLUSTER.ask(&["put-now", table, "k", "v"]);
        assert_only_servers_answer(&shell, &CLUSTER, table, reason);
    }

    let harmless = format!("{},ScanRegionObserver", CLUSTER.setting("hfilegen.harmless.coprocessors"));
    CLUSTER.write_conf(&shell, "trusting", &[("hfilegen.harmless.coprocessors", &harmless)]);
    shell.run("hfilegen export --cluster trusting --table files_observed --read files --out trusted").ok();
    // Only the servers know of the coprocessors that every table has.
    CLUSTER.ask(&["create", "files_plain", "", "d"]);
    CLUSTER.ask(&["put-now", "files_plain", "k", "v"]);
    CLUSTER.write_conf(&shell, "wary", &[("hfilegen.harmless.coprocessors", "LoadTrap")]);
    assert_only_servers_answer(&shell.with("CONF", "wary"), &CLUSTER, "files_plain", "CallWatcher");
}
