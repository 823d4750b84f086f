//! `verify` of a build against its source.

use hfile_format::{Cell, Writer};
use serde_json::Value;

use crate::support::*;

/// Two regions and an index; the source has an identical duplicate and one that loses.
fn built() -> Shell {
    let shell = Shell::new();
    let ids: Vec<i64> = (1000..4000).chain([1500, 3500]).collect();
    let values: Vec<String> =
        ids.iter().enumerate().map(|(row, id)| if row == 3001 { "late".into() } else { format!("v{id}") }).collect();
    shell.parquet("in/0", &[("id", ints(ids)), ("v", texts(values))]);
    shell.write("splits", "2000");
    let index = "[[index]]\nname = 'i'\nrowkey = '${v}'";
    shell.write("job.toml", format!("source.path = 'in'\n[table]\nrowkey = '${{id}}'\ntimestamp = 5\nsplits = 'file:splits'\non_duplicate = 'last'\n{index}"));
    shell.build("--job job.toml");
    shell
}

fn first_file(manifest: &Value) -> String {
    format!("out/table/d/{}", manifest["tables"][0]["families"][0]["files"][0]["name"].as_str().unwrap())
}

#[test]
fn a_sound_build_matches_row_for_row_with_equal_totals() {
    let shell = built();
    assert_eq!(
        shell
            .run("hfilegen verify out")
            .ok()
            .stdout
            .matches(": 3,000 matched, 0 missing, 0 different, 0 extra")
            .count(),
        2
    );
    for flags in ["", "--binary amount", "--json-cell row", "--on-null delete", "--where 'direction = 0'"] {
        shell.build(&format!(r#""$FIXTURES/ledger" --rowkey "$KEY" --splits hex:3 {flags}"#));
        let totals = &shell.run("hfilegen verify out --json").ok().json()["places"][0]["tables"][0]["totals"]["amount"];
        assert_eq!([&totals["source"], &totals["stored"]], [&shell.manifest("out")["totals"]["amount"]; 2], "{flags}");
    }
}

#[test]
fn a_flipped_byte_a_removed_or_added_file_and_a_changed_source_are_found() {
    let cases = [
        ("printf X | dd of=$FILE bs=1 seek=99 conv=notrunc", "checksum"),
        ("printf X | dd of=$FILE bs=1 seek=$(($(wc -c <$FILE) - 99)) conv=notrunc", "not those that were built"),
        ("rm $FILE", "is missing"),
        ("cp $FILE out/table/d/abc", "not in the manifest"),
        ("cp in/0 in/1", "have changed"),
    ];
    for (damage, words) in cases {
        let shell = built();
        shell.run(&format!("FILE={}; {damage}", first_file(&shell.manifest("out")))).ok();
        shell.run("hfilegen verify out").fails(1, &[words]);
    }
}

#[test]
fn wrong_counts_in_the_manifest_are_found() {
    let shell = built();
    let mut manifest = shell.manifest("out");
    manifest["tables"][0]["rows"]["written"] = 3001.into();
    shell.forge("out/manifest.json", manifest);
    shell.run("hfilegen verify out").fails(1, &["counts or totals"]);
}

#[test]
fn a_source_that_changed_and_kept_its_size_and_time_is_found_by_its_rows() {
    let shell = built();
    shell.run("cp -p in/0 kept; LC_ALL=C sed -i s/v2345/w2345/ in/0; touch -r kept in/0").ok();
    assert!(shell.run("hfilegen verify out").fails(1, &["differences"]).stdout.contains("2345: different in d:v"));
}

/// As a fault in the sort or the writer would leave it: a sound file that the manifest agrees with.
#[test]
fn wrong_rows_in_a_sound_file_are_found() {
    let shell = built();
    let mut manifest = shell.manifest("out");
    let (mut writer, old) = (Writer::new(Vec::new(), b"d", Default::default()).unwrap(), first_file(&manifest));
    let rows = (1000..2000)
        .filter(|id| *id != 1100)
        .map(|id| id.to_string())
        .flat_map(|id| [Some(id.clone()), (id == "1400").then(|| "1400x".into())]);
    for id in rows.flatten() {
        let (value, stamp) =
            (if id == "1200" { "wrong".into() } else { format!("v{id}") }, if id == "1300" { 6 } else { 5 });
        writer.append(&Cell::put(id.as_bytes(), b"d", b"id", stamp, id.as_bytes())).unwrap();
        writer.append(&Cell::put(id.as_bytes(), b"d", b"v", stamp, value.as_bytes())).unwrap();
    }
    let bytes = writer.finish().unwrap().0;
    let listed = &mut manifest["tables"][0]["families"][0]["files"][0];
    (listed["name"], listed["bytes"]) =
        (format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&bytes)).into(), bytes.len().into());
    shell.run(&format!("rm {old}")).ok();
    shell.write(&first_file(&manifest), bytes);
    shell.forge("out/manifest.json", manifest);

    let found = shell.run("hfilegen verify out --differences found --json").fails(1, &["4 differences"]);
    let expected = [
        "1100: missing",
        "1200: different in d:v",
        "1300: different in the timestamp or a partition column",
        "1400x: extra",
    ];
    assert_eq!(found.json()["places"][0]["tables"][0]["first_differences"], serde_json::json!(expected));
    assert!(shell.read("found").contains(r#"{"source":"v1200","stored":"wrong"}"#) && !found.stdout.contains("v1200"));
}

#[test]
fn rejected_rows_are_in_the_report() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("k", texts(["a", ""]))]);
    shell.build("in --rowkey '${k}' --max-rejects 1");
    assert!(shell.run("hfilegen verify out").ok().stdout.contains("Not stored and not checked: 1 bad row"));
}

/// The index of a build without the winning duplicate has the loser's entry, which is in the source too.
#[test]
fn an_index_entry_of_a_duplicate_that_lost_is_found() {
    let shell = built();
    let mut writer = Writer::new(Vec::new(), b"d", Default::default()).unwrap();
    let mut entries: Vec<(String, String)> = (1000..4000).map(|id| (format!("v{id}"), id.to_string())).collect();
    entries.insert(0, ("late".into(), "3500".into()));
    entries
        .iter()
        .for_each(|(key, id)| writer.append(&Cell::put(key.as_bytes(), b"d", b"rowkey", 5, id.as_bytes())).unwrap());
    // Without the identical duplicate, the index's digests are those of the source.
    shell.parquet(
        "in/0",
        &[
            ("id", ints((1000..4000).chain([3500]))),
            ("v", texts(entries[1..].iter().chain(&entries[..1]).map(|entry| &entry.0))),
        ],
    );
    shell.build("--job job.toml");
    let mut manifest = shell.manifest("out");
    let (bytes, index) = (writer.finish().unwrap().0, &mut manifest["tables"][1]);
    let name = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&bytes));
    let listed = &mut index["families"][0]["files"][0];
    (listed["name"], listed["bytes"], listed["cells"]) = (name.clone().into(), bytes.len().into(), 3001.into());
    index["rows"]["written"] = 3001.into();
    shell.run("rm out/i/d/*").ok();
    shell.write(&format!("out/i/d/{name}"), bytes);
    shell.forge("out/manifest.json", manifest);
    assert!(shell.run("hfilegen verify out").fails(1, &["1 difference"]).stdout.contains("v3500: extra"));
}
