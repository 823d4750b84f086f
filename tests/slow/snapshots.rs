//! Reading a table from its files: on each release, under Kerberos with the least grants, and past guarded cells.

use crate::support::java::{Cluster, await_that, with_rows};
use crate::support::random_tables::{ALL_CODECS, RandomTables, Reader};
use crate::support::scenarios::assert_only_servers_answer;

fn play_on(version: &str, codecs: &[&str], seeds: std::ops::Range<u64>) {
    let cluster = &Cluster::of_version(version, &format!("files{version}"), &[]);
    RandomTables { cluster, reader: Reader::Library, name: "t", codecs, steps: 28 }.play(seeds);
}

#[test]
fn files_tell_what_java_scans_on_hbase_2_6() {
    play_on("", ALL_CODECS, 100..130);
}

#[test]
fn files_tell_what_java_scans_on_hbase_2_5() {
    play_on("2.5.13-hadoop3", ALL_CODECS, 200..210);
}

#[test]
fn files_tell_what_java_scans_on_hbase_2_4() {
    play_on("2.4.18", &["NONE", "GZ"], 300..310);
}

#[test]
fn under_kerberos_the_documented_grants_open_the_files_and_no_fewer_do() {
    let cluster = &Cluster::start("files-kerberos", &["kerberos=privacy", "acl-sync", "fs.permissions.umask-mode=027"]);
    for above_root in ["/user", "/user/hbase"] {
        cluster.ask(&["set-mode", above_root, "751"]);
    }
    let kdc = format!("{}/kdc", cluster.dir);
    let shell = cluster.shell().with("KRB5_CONFIG", &format!("{kdc}/krb5.conf")).with("KRB5CCNAME", "FILE:tickets");
    let shell = with_rows(shell, 100);
    shell.run(&format!("kinit -kt {kdc}/alice.keytab alice")).ok();
    let grant = |table: &str, actions: &str| {
        await_that("rights can be granted", || cluster.try_ask(&["grant-on", "alice", actions, table]).is_ok());
    };
    let sync_acls = |table: &str| drop(cluster.ask(&["set-on-table", table, "hbase.acl.sync.to.hdfs.enable", "true"]));

    let table = "ledger:orders";
    cluster.ask(&["create", table, "", "d"]);
    cluster.ask(&["put-now", table, "a", "v"]);
    grant(table, "R");
    assert_only_servers_answer(&shell, cluster, table, "ADMIN");
    grant(table, "A");
    assert_only_servers_answer(&shell, cluster, table, "SnapshotScannerHDFSAclController");
    sync_acls(table);
    // The check and `verify` look keys up, and the loaded files come from the user's own directory.
    let run = format!("hfilegen run $SOURCE --table {table} --cluster $CONF --staging $HOME_URL/bulk --work work");
    shell.run(&format!("{run} --read files")).ok();
    let exported = shell.run(&format!("hfilegen export --cluster $CONF --table {table} --out all --json")).ok().json();
    assert_eq!((&exported["read"], &exported["rows"]), (&"files".into(), &101.into()));
    assert_eq!(cluster.ask(&["snapshots"]), [""; 0]);

    let new_mob_files = "/user/hbase/root/mobdir/.tmp";
    cluster.ask(&["make-dir", new_mob_files]);
    cluster.ask(&["add-acl", new_mob_files, "default:user:alice:r-x"]);
    let give_rights = |table: &str| {
        sync_acls(table);
        grant(table, "RA");
    };
    let reader = Reader::Command(&shell, &give_rights);
    RandomTables { cluster, reader, name: "ledger:t", codecs: ALL_CODECS, steps: 14 }.play(401..404);
}

#[test]
fn cells_with_a_label_or_an_acl_are_asked_of_the_region_servers() {
    let cluster = Cluster::start("files-guarded", &["acls", "labels"]);
    cluster.ask(&["grant", "alice"]);
    await_that("labels can be given", || cluster.try_ask(&["give-label", "alice", "system"]).is_ok());
    cluster.ask(&["give-label", "eve", "secret"]);
    for (table, put, guard, reason) in
        [("labelled", "put-now", "secret", "visibility label"), ("with_acl", "put-with-acl", "bob", "its own ACL")]
    {
        // The files serve until that cell is met, in the middle of a region.
        cluster.ask(&["create", table, "HexStringSplit:2", "d"]);
        ["1", "a", "c"].into_iter().for_each(|row| drop(cluster.ask(&["put-now", table, row, "open"])));
        cluster.shell().run(&format!("hfilegen export --cluster $CONF --table {table} --read files --out open")).ok();
        await_that("the guard is known", || cluster.try_ask(&[put, table, "b", "guarded", guard]).is_ok());
        assert_only_servers_answer(&cluster.shell(), &cluster, table, reason);
    }
    // An export that lacks hidden rows would pass for the table.
    cluster.ask(&["grant-on", "dave", "RA", "labelled"]);
    let as_dave = "HADOOP_USER_NAME=dave hfilegen export --cluster $CONF --table labelled --out some";
    cluster.shell().run(as_dave).fails(2, &["visibility labels"]);
}
