//! What we store carries a checksum, and every released version of it opens.

use hfilegen::artifact::Manifest;
use hfilegen::run::Receipt;
use hfilegen::storage::Storage;

use crate::support::*;

#[test]
fn no_flipped_bit_in_a_manifest_a_receipt_or_a_tasks_result_goes_unnoticed() {
    let (shell, mut random) = (Shell::new(), fastrand::Rng::with_seed(1));
    shell.run(r#"cp -r "$FIXTURES/work-v2" work; cp -r "$FIXTURES/build-v2" build; cp -r "$FIXTURES/shards-v2" .out.shards"#).ok();
    let path = |name: &str| Storage::default().path(&shell.path(name)).unwrap();
    let receipt = "work/ledger.orders/2024-01-17.json";
    let readers: [(&str, usize, &dyn Fn() -> bool); 3] = [
        ("build/manifest.json", 300, &|| Manifest::read(&path("build")).is_ok()),
        (receipt, 300, &|| Receipt::read(&path(receipt)).is_ok()),
        (".out.shards/sort-0.json", 30, &|| {
            shell.run("rm -f .out.shards/merge-0.json; hfilegen shard work out merge-0").code == 0
        }),
    ];
    for (name, flips, is_read) in readers {
        let sound = shell.read(name);
        for _ in 0..flips {
            let (mut bytes, at) = (sound.clone().into_bytes(), random.usize(..sound.len()));
            bytes[at] ^= 1 << random.u8(..8);
            shell.write(name, bytes);
            assert!(!is_read(), "{name}, byte {at}");
        }
        shell.write(name, sound.replace('\n', "\r\n"));
        assert!(is_read(), "{name}");
    }
}

#[test]
fn what_is_written_today_has_a_checksum() {
    let shell = Shell::new();
    shell.build(r#""$FIXTURES/ledger" --rowkey "$KEY""#);
    shell
        .run(r#"sed -i 's/"last_row": "f/"last_row": "b/' out/manifest.json; hfilegen upload out copy"#)
        .fails(1, &["checksum"]);
}

#[test]
fn rows_whose_unstored_key_columns_differ_are_different_rows() {
    let shell = Shell::new();
    // Their hashes share 24 bits.
    shell.parquet("in/0", &[("id", texts(["20240115001300", "20240115001798"])), ("v", ints([1, 1]))]);
    shell.write("job.toml", "table.rowkey = '${v}unhex(substr(hex(${id}), 1, 16))'\ntable.families.d.columns = ['v']");
    shell.refuses("in --job job.toml --allow-lossy-key", 1, &["two different rows", "a key column that is not stored"]);
}

#[test]
fn a_receipt_of_version_1_that_replaced_another_is_no_longer_verified() {
    let shell = Shell::new();
    shell
        .run(r#"cp -r "$FIXTURES/work-v1" work; cd work/*; sed -i 's/"overrides": \[/&"--again",/; s/"--again",\]/"--again"]/' *16.json; cp 2024-01-17.json 2024-01-15..2024-01-16.replaced-1.json"#)
        .ok();
    assert_eq!(shell.run("hfilegen status --work work --json").json()["tables"][0]["dates"][0]["stages"][0], "loaded");
}
