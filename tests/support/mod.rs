//! What all the integration tests share. Each of them uses only a part.
#![allow(dead_code)]

#[path = "../../hfile-format/tests/support/cells.rs"]
pub mod cells;
pub mod crashes;
pub mod days;
pub mod histories;
pub mod java;
pub mod random_tables;
pub mod scenarios;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray};
use parquet::file::properties::WriterProperties;
use serde_json::Value;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const BINARY: &str = env!("CARGO_BIN_EXE_hfilegen");
pub const LEDGER_KEY: &str = "substr(md5(${biz_no}), 0, 16)_${biz_no}_${system_code}_${event_code}";
pub const TIME: &str = "1705276800000";

pub fn fixture(name: &str) -> String {
    format!("{ROOT}/fixtures/{name}")
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self
    }

    /// One error, with this exit code and all of these words.
    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) -> Self {
        let is_clear = self.stderr.matches("error: ").count() >= 1 && !self.stderr.contains("panicked");
        let has_words = words.iter().all(|word| self.stderr.contains(word));
        assert!(
            self.code == code && is_clear && has_words,
            "wanted {code} and {words:?}, got {}:\n{}",
            self.code,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.stdout.lines().count(), 1, "{}{}", self.stdout, self.stderr);
        self.stdout.parse().unwrap()
    }

    pub fn lines(&self) -> Vec<String> {
        self.stdout.lines().map(Into::into).collect()
    }
}

/// A scratch directory in which shell commands run, with `hfilegen` on the path.
pub struct Shell {
    dir: tempfile::TempDir,
    variables: Vec<(String, String)>,
}

impl Shell {
    /// `$KEY` is the ledger's rowkey, `$TIME` a fixed timestamp and `$FIXTURES` the directory of that name.
    /// `HFILEGEN_BINARY` names another `hfilegen` to test, such as an earlier release.
    /// `HFILEGEN_READ` is the `--read` of each command that states none.
    pub fn new() -> Self {
        let binary = std::env::var("HFILEGEN_BINARY").unwrap_or(BINARY.into());
        let path = format!("{}:{}", Path::new(&binary).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let shell = Self { dir: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), variables: Vec::new() };
        let path =
            std::env::var("HFILEGEN_READ").map_or(path.clone(), |read| format!("{}:{path}", reading(&binary, &read)));
        shell
            .with("PATH", &path)
            .with("KEY", LEDGER_KEY)
            .with("TIME", TIME)
            .with("ROOT", ROOT)
            .with("FIXTURES", &fixture(""))
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.dir.path().display())
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-e", "-o", "pipefail", "-c", line]).current_dir(self.dir.path());
        // Only what a test names may be reached.
        for name in
            ["HADOOP_CONF_DIR", "HADOOP_HOME", "HBASE_CONF_DIR", "HADOOP_USER_NAME", "HADOOP_TOKEN_FILE_LOCATION"]
        {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.command(line).output().unwrap().into()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(Path::new(&self.path(name)).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// What is in a directory, hidden entries too.
    pub fn list(&self, name: &str) -> Vec<String> {
        let names =
            fs::read_dir(self.path(name)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn parquet(&self, name: &str, columns: &[(&str, ArrayRef)]) {
        self.parquet_with(name, columns, WriterProperties::default());
    }

    pub fn parquet_with(&self, name: &str, columns: &[(&str, ArrayRef)], properties: WriterProperties) {
        let batch = batch(columns);
        let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        self.write(name, writer.into_inner().unwrap());
    }

    pub fn orc(&self, name: &str, columns: &[(&str, ArrayRef)]) {
        let (batch, mut bytes) = (batch(columns), Vec::new());
        // orc-rust has another release of Arrow.
        let mut stream = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
        stream.write(&batch).unwrap();
        let stream = stream.into_inner().unwrap();
        let batch = orc_arrow_ipc::reader::StreamReader::try_new(&stream[..], None).unwrap().next().unwrap().unwrap();
        let mut writer = orc_rust::ArrowWriterBuilder::new(&mut bytes, batch.schema()).try_build().unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
        self.write(name, bytes);
    }

    /// The lines of `inspect --cells`.
    #[track_caller]
    pub fn cells(&self, dir: &str) -> Vec<String> {
        self.run(&format!("hfilegen inspect --cells {dir}")).ok().lines()
    }

    /// Builds into a fresh `out`, and gives each cell as `row family:qualifier=value`.
    #[track_caller]
    pub fn build(&self, arguments: &str) -> Vec<String> {
        self.run(&format!("rm -rf out; hfilegen build --out out {arguments}")).ok();
        let brief = |line: &String| {
            let fields: Vec<&str> = line.split('\t').collect();
            format!("{} {}:{}={}", fields[0], fields[1], fields[2], fields[4..].join(" "))
        };
        self.cells("out").iter().map(brief).collect()
    }

    /// Demands a build that fails, and leaves nothing behind.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, code: i32, words: &[&str]) -> Outcome {
        self.run("mkdir -p refused").ok();
        let outcome = self.run(&format!("hfilegen build --out refused/out {arguments}")).fails(code, words);
        assert_eq!(self.list("refused"), [""; 0]);
        outcome
    }

    pub fn manifest(&self, dir: &str) -> Value {
        self.read(&format!("{dir}/manifest.json")).parse().unwrap()
    }

    /// Writes a manifest or a receipt as a faulty program would have: with a checksum that fits, if its version has one.
    pub fn forge(&self, name: &str, mut json: Value) {
        if json.as_object_mut().unwrap().shift_remove("checksum").is_some() {
            json["checksum"] = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(json.to_string().as_bytes())).into();
        }
        self.write(name, json.to_string());
    }

    /// Runs one of the project's Python scripts.
    #[track_caller]
    pub fn python(&self, arguments: &str) -> Outcome {
        self.run(&format!(r#"PYTHONPATH="$ROOT/scripts" "$ROOT/scripts/python.sh" {arguments}"#)).ok()
    }
}

/// A directory whose `hfilegen` adds the flag.
fn reading(binary: &str, read: &str) -> &'static str {
    static DIR: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    DIR.get_or_init(|| {
        let dir = format!("{}/read-{read}", env!("CARGO_TARGET_TMPDIR"));
        let script = format!(
            r#"#!/bin/bash
            [[ $1 =~ ^(load|verify|run)$ && "$*" != *--read* ]] && set -- "$@" --read {read}
            exec -a hfilegen '{binary}' "$@""#
        );
        // Written by another process, since a file that this one has open cannot be run.
        let install = format!(r#"mkdir -p '{dir}' && cd '{dir}' && echo "$0" >hfilegen && chmod +x hfilegen"#);
        assert!(Command::new("sh").args(["-c", &install, &script]).status().unwrap().success());
        dir
    })
}

fn batch(columns: &[(&str, ArrayRef)]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.iter().map(|(name, array)| (name, array.clone(), true))).unwrap()
}

pub fn array(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

pub fn ints(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    array(Int64Array::from_iter_values(values))
}

/// `NULL` stands for NULL.
pub fn texts<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> ArrayRef {
    array(values.into_iter().map(|text| (text.as_ref() != "NULL").then_some(text)).collect::<StringArray>())
}

pub fn blobs<B: AsRef<[u8]>>(values: impl IntoIterator<Item = B>) -> ArrayRef {
    array(BinaryArray::from_iter_values(values))
}

/// Names the first difference, where `assert_eq!` would print both lists whole.
#[track_caller]
pub fn assert_same_lines(found: &[String], expected: &[String], what: &str) {
    let differing = found.iter().zip(expected).find(|(found, expected)| found != expected);
    assert_eq!(differing, None, "{what}: found, expected");
    assert_eq!(found.len(), expected.len(), "{what}");
    assert!(!expected.is_empty(), "{what}: there is nothing to compare");
}

/// `dir` is what `scripts/make_type_fixtures.py` makes.
pub fn assert_equals_sparks(shell: &Shell, dir: &str) {
    let expected = |name: &str| {
        fs::read_to_string(format!("{dir}/{name}")).unwrap().lines().map(Into::into).collect::<Vec<String>>()
    };
    for name in ["parquet", "orc", "legacy_int96", "legacy_int64"] {
        let source = format!("'{dir}/{name}' --time-zone Asia/Shanghai --type 'c_char=char(6)'");
        assert_same_lines(&shell.build(&format!("{source} --rowkey '${{id}}'")), &expected("cells.txt"), name);
        assert_same_lines(
            &shell.build(&format!("{source} --job '{dir}/functions.toml'")),
            &expected("functions.txt"),
            name,
        );
    }
}
