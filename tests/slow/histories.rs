//! The model test: no write of the application is lost, and no "verified" is false.

use crate::support::histories::play_histories;
use crate::support::java::Cluster;

/// `HISTORIES=7..8` plays only that seed.
#[test]
fn three_hundred_random_histories_hold() {
    let chosen = std::env::var("HISTORIES").ok();
    let (first, end) = chosen.as_deref().and_then(|seeds| seeds.split_once("..")).unwrap_or(("0", "300"));
    let seen =
        play_histories(&Cluster::start("histories", &[]), "history", first.parse().unwrap()..end.parse().unwrap());
    println!("{seen:?}");
    for what in
        ["verified", "verified batch", "differs", "leftovers", "killed", "met a load", "check failed", "check passed"]
    {
        assert!(chosen.is_some() || seen.get(what) >= Some(&20), "{what}: {seen:?}");
    }
}
