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
fn a_key_with_other_values_in_an_earlier_partition_stops_the_build() {
    let shell = Shell::new();
    shell.build(&day(&shell, 1, &["a", "b"], &["1", "2"]));
    // The same row again is no conflict, nor is a rebuilt partition, whose old keys are then forgotten.
    shell.build(&day(&shell, 2, &["b", "c", "gone"], &["2", "3", "4"]));
    shell.build(&day(&shell, 2, &["b", "c"], &["2", "changed"]));
    shell.build(&day(&shell, 3, &["gone"], &["back"]));
    shell.refuses(&day(&shell, 4, &["0", "b"], &["5", "other"]), 1, &["the key b", "dt=2"]);
    assert_eq!(partitions(&shell), ["dt=1", "dt=2", "dt=3"]);

    // Nothing of the refused partition has entered, and b is still held by the first.
    shell.build(&day(&shell, 5, &["0"], &["6"]));
    shell.run("hfilegen registry keys --drop 3").ok();
    shell.refuses(&day(&shell, 4, &["b"], &["other"]), 1, &["the key b", "dt=1"]);
    shell.run("hfilegen registry keys --drop 1").ok();
    shell.build(&day(&shell, 4, &["b"], &["other"]));
    shell.build(&format!("{} --table another", day(&shell, 6, &["b"], &["in another table"])));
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
