"""Build, check, verify or export on a Spark cluster:
Spark schedules and retries the tasks of `hfilegen shard`, and ships the binary.

    spark-submit spark_build.py --tasks 64 --out hdfs://ns/builds/day -- --job orders.toml --var dt=2024-01-15
    spark-submit spark_build.py --do verify --tasks 64 --out hdfs://ns/proof -- --job orders.toml --var dt=2024-01-15

What follows -- is as for `hfilegen build`, or for the `hfilegen shard` command that --do names.
The result and the exit code are hfilegen's own.
Run it again after a failure, and only the tasks that are left are done.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pyspark import SparkContext, SparkFiles

ENVIRONMENT_FAULT = 3

Result = dict[str, Any]


def hfilegen(*command: str) -> Result:
    done = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, text=True, check=False)
    if not done.stdout:
        return {"status": "failed", "exit_code": ENVIRONMENT_FAULT, "error": f"hfilegen ended with {done.returncode}"}
    return dict(json.loads(done.stdout))


def work(binary: str, has_config: bool, flags: Sequence[str], task: str) -> Result:
    """On an executor. Only an exception makes Spark try again."""
    config = ["--hadoop-conf", SparkFiles.getRootDirectory()] if has_config else []
    result = hfilegen(SparkFiles.get(binary), "shard", "work", *flags, task, *config)
    if result["exit_code"] == ENVIRONMENT_FAULT:
        raise RuntimeError(f"{task}: {result['error']}")
    return result


def do_waves(args: argparse.Namespace, waves: list[list[str]], shared: Sequence[str]) -> Result | None:
    """The first failure, if there is one."""
    site_files = sorted(Path(args.hadoop_conf).glob("*-site.xml")) if args.hadoop_conf else []
    with SparkContext(appName=f"hfilegen {args.out}") as spark:
        for file in [args.binary, *site_files]:
            spark.addFile(str(Path(file).absolute()))
        flags = [*shared, "--threads", spark.getConf().get("spark.task.cpus", "1"), "--memory", args.memory, args.out]
        do_task = partial(work, Path(args.binary).name, bool(site_files), flags)
        for tasks in waves:
            results: list[Result] = spark.parallelize(tasks, len(tasks)).map(do_task).collect()
            if failed := next((result for result in results if result["exit_code"]), None):
                return failed
    return None


def in_tasks(args: argparse.Namespace) -> Result:
    shared = [flag for flag in args.job if flag == "--group-access"]
    shard = [args.binary, *(["--hadoop-conf", args.hadoop_conf] if args.hadoop_conf else []), "shard"]
    command = "prepare" if args.do == "build" else args.do
    prepared = hfilegen(*shard, command, "--out", args.out, "--tasks", str(args.tasks), *args.job)
    if prepared["exit_code"]:
        return prepared
    # With its NameNode, and absolute.
    args.out = prepared["out"]
    try:
        failed = do_waves(args, prepared["waves"], shared) if prepared["waves"] else None
    except Exception as error:
        failed = {"status": "failed", "exit_code": ENVIRONMENT_FAULT, "error": str(error)}
    return failed or hfilegen(*shard, "join", args.out, *shared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--do", choices=["build", "check", "verify", "export"], default="build")
    parser.add_argument("--out", required=True, help="a new directory on HDFS")
    parser.add_argument("--tasks", type=int, required=True, help="in each wave")
    parser.add_argument("--memory", default="1GiB", help="for each task, out of spark.executor.memoryOverhead")
    parser.add_argument("--binary", default=shutil.which("hfilegen"), help="the hfilegen to ship")
    parser.add_argument("--hadoop-conf", default=os.environ.get("HADOOP_CONF_DIR"), help="the site files to ship")
    parser.add_argument("job", nargs="+")
    args = parser.parse_args()
    if not args.binary or not os.access(args.binary, os.X_OK):
        parser.error("put hfilegen on the PATH, or name it with --binary")
    args.binary = os.path.abspath(args.binary)
    result = in_tasks(args)
    print(json.dumps(result))
    sys.exit(result["exit_code"])


if __name__ == "__main__":
    main()
