"""What the benchmarks share: the release binary, cached input, and one way to time a command."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from make_ledger import write_ledger

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("HFILEGEN_CACHE") or Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "hfilegen"))
CACHE = CACHE.expanduser()
MINIHBASE = ROOT / "tests/minihbase/minihbase.sh"
TIMESTAMP = "1705276800000"

# A child starts out with its parent's peak memory, so a small process stands between the two.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, used = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
figures = time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024
open(sys.argv[1], "w").write(" ".join(map(str, figures)))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_bytes: float
    output_bytes: int
    stdout: str


def release_binary(*flags: str) -> str:
    """`HFILEGEN_BINARY` names another one to measure, such as an earlier release."""
    if named := os.environ.get("HFILEGEN_BINARY"):
        return named
    command = ["cargo", "build", "--release", "--locked", "--bin", "hfilegen", "--message-format=json", *flags]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return str(next(message["executable"] for message in map(json.loads, lines) if message.get("executable")))


def cached(name: str, write: Callable[[Path], None]) -> Path:
    """A folder of input, made once."""
    folder = CACHE / "data" / name
    if not folder.exists():
        draft = folder.with_name(f".{name}")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        write(draft)
        draft.rename(folder)
    return folder


def ledger(rows: int, file_format: str = "parquet", seed: int = 1) -> Path:
    files = max(8, rows // 1_250_000)
    return cached(f"ledger-{rows}-{seed}-{file_format}", lambda out: write_ledger(out, rows, files, file_format, seed))


def scratch(within: Path | None = None) -> tempfile.TemporaryDirectory[str]:
    """By default on the cache's disk, since the system's temporary folder may be in memory."""
    CACHE.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=within or CACHE)


class Cluster:
    """A running MiniHBase. It takes the commands of tests/minihbase/java."""

    def __init__(self, folder: Path, process: subprocess.Popen[str]) -> None:
        self.conf, self.process = folder / "conf", process
        # The user's folder on its HDFS.
        self.home = self.answer()[0] + "/user/alice"

    def answer(self) -> list[str]:
        lines: list[str] = []
        for line in self.process.stdout or []:
            if line == "ok\n":
                return lines
            lines.append(line.rstrip("\n"))
            if line.startswith("failed: "):
                break
        sys.exit(f"MiniHBase: {lines}\n{(self.conf.parent / 'log').read_text()[-4000:]}")

    def ask(self, *words: str) -> list[str]:
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        return self.answer()

    def cpu_seconds(self) -> float:
        """So far, of the one process that is HBase, HDFS and ZooKeeper."""
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def start_cluster(folder: Path, *options: str) -> Iterator[Cluster]:
    # With Java's optimising compiler, and a heap that the Puts do not fill.
    java = os.environ | {"MINIHBASE_JVM_FLAGS": "-XX:+UseParallelGC -Xmx6g"}
    command, pipe = [str(MINIHBASE), "run", str(folder), *options], subprocess.PIPE
    folder.mkdir(parents=True)
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True, env=java) as process,
    ):
        os.environ.update(HADOOP_USER_NAME="alice", HADOOP_CONF_DIR=str(folder / "conf"))
        try:
            yield Cluster(folder, process)
        finally:
            del os.environ["HADOOP_CONF_DIR"]
            process.kill()


@contextmanager
def minihbase(folder: Path, *options: str) -> Iterator[str]:
    """Gives the URL of the user's folder on its HDFS. The client config is in `folder`/conf."""
    with start_cluster(folder, *options) as cluster:
        yield cluster.home


def measure(command: Sequence[object], out: Path | None = None, rounds: int = 1, code: int = 0) -> Run:
    """The round with the median time. `out` is what the command makes; the last round's is kept."""
    runs = []
    for _ in range(rounds):
        if out:
            shutil.rmtree(out, ignore_errors=True)
        # So that no command pays for writing out the files of the one before it.
        os.sync()
        with tempfile.NamedTemporaryFile("r") as figures:
            launch = [sys.executable, "-S", "-c", LAUNCHER, figures.name, *map(str, command)]
            done = subprocess.run(launch, capture_output=True, text=True, check=False)
            if done.returncode != code:
                sys.exit(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
            seconds, cpu_seconds, peak_bytes = map(float, figures.read().split())
        size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file()) if out else 0
        runs.append(Run(seconds, cpu_seconds, peak_bytes, size, done.stdout))
    return median(runs)


def median(runs: Sequence[Run]) -> Run:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))
