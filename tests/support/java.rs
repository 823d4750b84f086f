//! JVMs that serve a test through their standard input, and end when it closes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use super::{ROOT, Shell};

pub struct Java {
    process: Mutex<(Child, BufReader<ChildStdout>)>,
    log: String,
}

/// Emptied first, and left afterwards for whoever needs the logs.
fn fresh_dir(name: &str) -> String {
    let dir = format!("{}/java-{name}", env!("CARGO_TARGET_TMPDIR"));
    let _ = fs::remove_dir_all(&dir);
    fs::create_dir_all(&dir).unwrap();
    dir
}

impl Java {
    /// Gives the lines that it printed before it was ready.
    fn start(dir: &str, arguments: &[&str], variables: &[(&str, &str)]) -> (Self, Vec<String>) {
        let log = format!("{dir}/log");
        let mut command = Command::new(format!("{ROOT}/tests/minihbase/minihbase.sh"));
        command.args(arguments).envs(variables.iter().copied()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let java = Self { process: Mutex::new((child, answers)), log };
        let greeting = java.answer(&mut java.process.lock().unwrap().1).unwrap_or_else(|failure| panic!("{failure}"));
        (java, greeting)
    }

    /// HBase's own reader and writer.
    pub fn judge(name: &str, options: &[&str]) -> Self {
        Self::start(&fresh_dir(name), &[&["java", "-XX:TieredStopAtLevel=1", "HFileJudge"], options].concat(), &[]).0
    }

    fn answer(&self, answers: &mut impl BufRead) -> Result<Vec<String>, String> {
        let mut lines = Vec::new();
        for line in answers.lines().map(Result::unwrap) {
            match line.as_str() {
                "ok" => return Ok(lines),
                _ if line.starts_with("failed: ") => return Err(format!("{line} (see {})", self.log)),
                _ => lines.push(line),
            }
        }
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        Err(format!(
            "Java has ended (scripts/test.sh installs what it needs):\n{}",
            &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
        ))
    }

    pub fn try_ask(&self, words: &[&str]) -> Result<Vec<String>, String> {
        let (child, answers) = &mut *self.process.lock().unwrap();
        writeln!(child.stdin.as_ref().unwrap(), "{}", words.join("\t")).unwrap();
        self.answer(answers)
    }

    #[track_caller]
    pub fn ask(&self, words: &[&str]) -> Vec<String> {
        match self.try_ask(words) {
            Ok(lines) => lines,
            Err(failure) => panic!("{:?}: {failure}", &words[..words.len().min(12)]),
        }
    }
}

impl Drop for Java {
    fn drop(&mut self) {
        if let Ok((child, _)) = self.process.get_mut() {
            drop(child.stdin.take());
            let _ = child.wait();
        }
    }
}

/// Waits for what a cluster does in its own time.
#[track_caller]
pub fn await_that(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(300));
    }
}

pub struct Cluster {
    java: Java,
    pub dir: String,
    pub conf: String,
    /// Such as `hdfs://localhost:40123`.
    pub hdfs: String,
    version: String,
}

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::start("main", &[]));

pub static STANDBY: LazyLock<Cluster> = LazyLock::new(|| Cluster::start("standby", &[]));

impl std::ops::Deref for Cluster {
    type Target = Java;

    fn deref(&self) -> &Java {
        &self.java
    }
}

impl Cluster {
    pub fn start(name: &str, options: &[&str]) -> Self {
        Self::of_version("", name, options)
    }

    /// An empty version is the default one.
    pub fn of_version(version: &str, name: &str, options: &[&str]) -> Self {
        let dir = fresh_dir(name);
        let (java, greeting) = Java::start(&dir, &[&["run", &dir], options].concat(), &[("HBASE_VERSION", version)]);
        Self { java, conf: format!("{dir}/conf"), hdfs: greeting[0].clone(), dir, version: version.into() }
    }

    fn site(&self) -> String {
        fs::read_to_string(format!("{}/hbase-site.xml", self.conf)).unwrap()
    }

    /// A value in the clients' config.
    pub fn setting(&self, name: &str) -> String {
        self.site().split_once(&format!("<name>{name}</name><value>")).unwrap().1.split_once('<').unwrap().0.into()
    }

    /// Writes the clients' config to the shell's `dir`, with some settings changed. An empty value takes one out.
    pub fn write_conf(&self, shell: &Shell, dir: &str, changes: &[(&str, &str)]) {
        let mut site = self.site();
        for (name, value) in changes {
            let property = format!("<property><name>{name}</name><value>{value}</value></property></configuration>");
            site = site.replace(&format!("<name>{name}<"), "<name>unused<").replace("</configuration>", &property);
        }
        shell.write(&format!("{dir}/hbase-site.xml"), site);
    }

    /// A shell of the user alice, who is no superuser. `$HOME_URL` is her directory, and `hbase` is HBase's own command.
    pub fn shell(&self) -> Shell {
        let shell =
            Shell::new().with("HADOOP_USER_NAME", "alice").with("HADOOP_CONF_DIR", &self.conf).with("CONF", &self.conf);
        let hbase = r#"() { "$ROOT/tests/minihbase/minihbase.sh" hbase "$CONF" "$@"; }"#;
        shell
            .with("HOME_URL", &format!("{}/user/alice", self.hdfs))
            .with("BASH_FUNC_hbase%%", hbase)
            .with("HBASE_VERSION", &self.version)
    }
}

/// Writes `in/0`: `rows` rows with the keys `k0000`, `k0001` and so on. `$SOURCE` is the flags that read it.
pub fn with_rows(shell: Shell, rows: usize) -> Shell {
    let column = |name: char| super::texts((0..rows).map(|row| format!("{name}{row:04}")));
    shell.parquet("in/0", &[("k", column('k')), ("v", column('v'))]);
    shell.with("SOURCE", "in --rowkey ${k} --columns v")
}
