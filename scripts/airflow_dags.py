"""Airflow 3 DAGs for hfilegen: one day at a time, a backfill, and large batches and exports in tasks on many workers.

Put `hfilegen` on the workers' PATH, and set these Airflow variables:

    hfilegen_job         the job file, whose path or `where` has one variable for the date
    hfilegen_work        a work directory that every try finds again: on a shared disk, or on a queue's one worker
    hfilegen_job_flags   optional: flags as `hfilegen build` takes them, such as --var, quoted as in a shell
    hfilegen_run_flags   optional: flags that only `hfilegen run` takes, such as --staging
"""

import argparse
import json
import shlex
import subprocess
import time
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import CronDataIntervalTimetable, Param, Variable, chain, dag, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

# As the export's directories spell a date.
DATE_FORMAT = "%Y-%m-%d"
RETRIES = {
    "retries": 10,
    "retry_delay": timedelta(seconds=10),
    "retry_exponential_backoff": 2.0,
    "max_retry_delay": timedelta(minutes=30),
}
DATES = {"first": Param(type="string"), "last": Param(type="string")}
IN_TASKS = {"out": Param(type="string"), "tasks": Param(16, type="integer")}
# A wave with no tasks is skipped.
IN_WAVES = {**RETRIES, "trigger_rule": "none_failed"}

Result = dict[str, Any]


def hfilegen(*arguments: object) -> Result:
    """The command's JSON line. A fault of the data or the job fails the task for good; any other is retried."""
    command = ["hfilegen", *map(str, arguments), "--json"]
    line = ""
    # The JSON line comes last.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            for line in process.stdout or []:
                print(line, end="")
            process.wait()
        finally:
            process.terminate()
    if process.returncode == 0:
        return dict(json.loads(line))
    failure = AirflowFailException if process.returncode in (1, 2) else RuntimeError
    raise failure(f"hfilegen ended with {process.returncode}: {line}")


def param(name: str) -> str:
    return str(get_current_context()["params"][name])


def dates() -> tuple[str, str]:
    return param("first"), param("last")


def flags_in(variable: str) -> list[str]:
    return shlex.split(Variable.get(variable, default=""))


def job_over(first: str, last: str) -> list[str]:
    return ["--job", Variable.get("hfilegen_job"), f"--from={first}", f"--to={last}", *flags_in("hfilegen_job_flags")]


def run_over(first: str, last: str, *flags: object) -> Result:
    more = flags_in("hfilegen_run_flags")
    return hfilegen("run", *job_over(first, last), "--work", Variable.get("hfilegen_work"), *more, *flags)


@dag(
    schedule=CronDataIntervalTimetable("0 3 * * *", timezone="UTC"),
    start_date=datetime(2024, 1, 1),
    catchup=False,
    max_active_runs=1,
    default_args=RETRIES,
)
def hfilegen_daily() -> None:
    """At three each night, the day before."""

    @task
    def run(data_interval_start: datetime | None = None) -> Result:
        if data_interval_start is None:
            raise AirflowFailException("give the run a logical date")
        day = data_interval_start.strftime(DATE_FORMAT)
        return run_over(day, day)

    run()


@dag(schedule=None, params={**DATES, "batch_days": Param(7, type="integer")}, default_args=RETRIES)
def hfilegen_backfill() -> None:
    """A range of dates, so many in each load."""

    @task
    def run() -> Result:
        return run_over(*dates(), "--batch-days", param("batch_days"))

    run()


def shard(command: str, out: str, *flags: object) -> Result:
    return hfilegen("shard", command, *flags, f"--out={out}", "--tasks", param("tasks"))


def beside_build(what: str) -> str:
    """A result says how things stood at one time, so each gets a new directory."""
    return f"{param('out').rstrip('/')}.{what}-{int(time.time())}"


def job_and_clusters() -> list[str]:
    """Of the job's flags, those that a command takes which reads no export."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    names = ("cluster", "var", "hadoop-conf", "keytab", "principal")
    for name in names:
        parser.add_argument(f"--{name}", dest=name, action="append", default=[])
    parser.add_argument("--group-access", action="store_true")
    found = vars(parser.parse_known_args(flags_in("hfilegen_job_flags"))[0])
    flags = [f"--{name}={value}" for name in names for value in found[name]]
    return ["--job", Variable.get("hfilegen_job"), *flags, *(["--group-access"] if found["group_access"] else [])]


@task
def prepare() -> Result:
    return shard("prepare", param("out"), *job_over(*dates()))


@task
def wave(prepared: Result, number: int) -> list[str]:
    return [name for names in prepared["waves"][number : number + 1] for name in names]


@task
def work(prepared: Result, name: str) -> None:
    hfilegen("shard", "work", prepared["out"], name)


@task
def join(prepared: Result) -> Result:
    return hfilegen("shard", "join", prepared["out"])


def do_waves(prepared: Any, waves: int) -> Any:
    """Mapped tasks for up to so many waves, and then the join, which it gives."""
    mapped = [work.partial(prepared=prepared).expand(name=wave(prepared, number)) for number in range(waves)]
    joined = join(prepared)
    chain(*mapped, joined)
    return joined


@dag(schedule=None, params={**DATES, **IN_TASKS}, default_args=IN_WAVES)
def hfilegen_sharded() -> None:
    """One batch of dates, built on HDFS at `out` by mapped tasks, and then loaded."""

    @task
    def run() -> Result:
        return run_over(*dates(), f"--build={param('out')}", "--remove-build")

    do_waves(prepare(), 3) >> run()


@dag(schedule=None, params={**DATES, **IN_TASKS}, default_args=IN_WAVES)
def hfilegen_all_in_tasks() -> None:
    """As `hfilegen_sharded`, with the check and the proof in tasks too. It needs the rights to read the files."""

    @task
    def check() -> Result:
        # Conflicts are left to the load, which has the rule for them.
        return shard("check", beside_build("checked"), param("out"), *job_and_clusters(), "--on-existing=keep")

    @task
    def load(checked: Result) -> Result:
        return run_over(*dates(), f"--build={param('out')}", f"--checked={checked['out']}", "--load-only")

    @task
    def verify() -> Result:
        return shard("verify", beside_build("verified"), *job_over(*dates()), "--work", Variable.get("hfilegen_work"))

    @task
    def finish() -> Result:
        return run_over(*dates(), f"--build={param('out')}", "--remove-build")

    to_check, to_verify = check(), verify()
    do_waves(prepare(), 3) >> to_check
    load(do_waves(to_check, 1)) >> to_verify
    do_waves(to_verify, 3) >> finish()


@dag(schedule=None, params={**IN_TASKS, "flags": Param("", type="string")}, default_args=IN_WAVES)
def hfilegen_export() -> None:
    """The job's table as Parquet on HDFS at `out`. `flags` are further ones of `hfilegen export`."""

    @task
    def export() -> Result:
        flags = [*job_and_clusters(), "--work", Variable.get("hfilegen_work"), *shlex.split(param("flags"))]
        return shard("export", param("out"), *flags)

    do_waves(export(), 1)


hfilegen_daily()
hfilegen_backfill()
hfilegen_sharded()
hfilegen_all_in_tasks()
hfilegen_export()
