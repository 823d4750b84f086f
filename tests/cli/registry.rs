//! The key registry.

use crate::support::*;

const FLAGS: &str = "--rowkey '${k}' --columns k,v --key-registry keys";

fn day(shell: &Shell, day: u8, keys: &[&str], values: &[&str]) -> String {
    shell.parquet(&format!("in/dt={day}/0"), &[("k", texts(keys)), ("v", texts(values))]);
    format!("in/dt={day} {FLAGS}")
}

fn partitions(shell: &Shell) -> Vec<String> {
    shell
        .run("hfilegen registry keys")
        .ok()
        .lines()
        .iter()
        .map(|line| line.rsplit('/').next().unwrap().into())
        .collect()
}

#[test]
fn a_key_with_other_values_in_an_earlier_partition_stops_the_build_and_nothing_enters() {
    let shell = Shell::new();
    shell.build(&day(&shell, 1, &["a", "b"], &["1", "2"]));
    shell.refuses(&day(&shell, 2, &["0", "b"], &["5", "other"]), 1, &["the key b", "dt=1"]);
    assert_eq!(partitions(&shell), ["dt=1"]);
    shell.build(&day(&shell, 3, &["0"], &["6"]));
}

#[test]
fn a_rebuilt_partition_forgets_its_old_keys() {
    let shell = Shell::new();
    shell.build(&day(&shell, 1, &["c", "gone"], &["3", "4"]));
    shell.build(&day(&shell, 1, &["c"], &["changed"]));
    shell.build(&day(&shell, 2, &["gone"], &["back"]));
    assert_eq!(partitions(&shell), ["dt=1", "dt=2"]);
}

#[test]
fn a_row_that_two_partitions_have_holds_its_key_until_both_are_dropped() {
    let shell = Shell::new();
    shell.build(&day(&shell, 1, &["b"], &["2"]));
    shell.build(&day(&shell, 2, &["b"], &["2"]));
    let other = day(&shell, 3, &["b"], &["other"]);
    for id in [2, 1] {
        shell.refuses(&other, 1, &["the key b", &format!("dt={id}")]);
        shell.run(&format!("hfilegen registry keys --drop {id}")).ok();
    }
    shell.build(&other);
}

#[test]
fn each_table_has_keys_of_its_own() {
    let shell = Shell::new();
    shell.build(&day(&shell, 1, &["b"], &["1"]));
    shell.build(&format!("{} --table another", day(&shell, 2, &["b"], &["in another table"])));
}

#[test]
fn the_keys_of_every_region_are_registered() {
    let shell = Shell::new();
    let keys = ["0a", "5a", "9a", "fa"];
    shell.build(&format!("{} --splits hex:4 --threads 3", day(&shell, 1, &keys, &["1"; 4])));
    assert!(shell.run("hfilegen registry keys").ok().stdout.contains("4 keys"));
    for key in keys {
        shell.refuses(&day(&shell, 2, &[key], &["2"]), 1, &[&format!("the key {key}")]);
    }
}

#[test]
fn a_conflict_stops_a_join_which_can_be_run_again() {
    let shell = Shell::new();
    shell.build(&day(&shell, 1, &["a", "b"], &["1", "2"]));
    let job = day(&shell, 2, &["b"], &["other"]).replace("--key-registry keys", "--tasks 2 --out joined");
    shell.run(&format!("for task in $(hfilegen shard prepare {job}); do hfilegen shard work joined $task; done")).ok();
    let join = "hfilegen shard join joined --key-registry keys";
    shell.run(join).fails(1, &["the key b", "dt=1"]);
    shell.run(&format!("test ! -e joined; hfilegen registry keys --drop 1; {join}; hfilegen verify joined")).ok();
    assert_eq!(partitions(&shell), ["dt=2"]);
}

#[test]
fn a_partition_enters_whole_or_not_at_all_when_the_build_is_killed() {
    let (shell, mut random) = (Shell::new(), fastrand::Rng::with_seed(1));
    shell.parquet("big/0", &[("k", ints(100_000..300_000)), ("v", ints(0..200_000))]);
    let started = std::time::Instant::now();
    shell.run("hfilegen build big --rowkey '${k}' --key-registry timed --out out").ok();
    let whole = started.elapsed();
    let mut killed_midway = 0;
    for round in 0..12 {
        shell.run("rm -rf keys").ok();
        let mut build = shell
            .command(&format!("exec hfilegen build -q big {FLAGS} --out killed{round} >/dev/null"))
            .spawn()
            .unwrap();
        std::thread::sleep(whole.mul_f64(random.f64() * 1.1));
        build.kill().and_then(|()| build.wait()).unwrap();
        killed_midway +=
            shell.list("").iter().filter(|name| name.starts_with(&format!(".killed{round}.building"))).count();
        let conflicts = ["100000", "299999"].map(|key| {
            let probe = day(&shell, 9, &[key], &["other"]);
            let code = shell.run(&format!("rm -rf out; hfilegen build {probe} --out out")).code;
            shell.build(&day(&shell, 9, &["harmless"], &["x"]));
            code
        });
        assert_eq!(conflicts, [i32::from(partitions(&shell).contains(&"big".into())); 2], "round {round}");
    }
    assert!(killed_midway > 0);
}

#[test]
fn a_registry_of_every_released_version_opens_and_no_other_dir_does() {
    let shell = Shell::new();
    shell.run(r#"cp -r "$FIXTURES/registry-v1" keys"#).ok();
    shell.refuses(
        r#""$FIXTURES/ledger" --rowkey '${id}' --columns amount --key-registry keys"#,
        1,
        &["the key 7000000000", "/data/example"],
    );
    shell.build(r#""$FIXTURES/ledger" --rowkey '${id}' --key-registry keys"#);
    shell.refuses(r#""$FIXTURES/ledger" --rowkey '${id}' --key-registry out"#, 2, &["not a key registry"]);
}

#[test]
fn another_day_at_one_path_and_another_partition_value_are_conflicts() {
    let shell = Shell::new();
    shell.build(&format!("{} --var day=mon", day(&shell, 1, &["a"], &["1"])));
    shell.refuses(&format!("{} --var day=tue", day(&shell, 1, &["a"], &["2"])), 1, &["the key a", "day=mon"]);

    let with_dt = |dt: u8| day(&shell, dt, &["b"], &["1"]).replace("k,v", "k,v,dt");
    shell.build(&with_dt(2));
    shell.refuses(&with_dt(3), 1, &["the key b", "dt=2"]);
}
