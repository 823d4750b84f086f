"""Airflow 3 DAGs for hfilegen: one day at a time, a backfill, and one large batch built by many workers.

Put `hfilegen` on the workers' PATH, and set these Airflow variables:

    hfilegen_job         the job file, whose path or `where` has one variable for the date
    hfilegen_work        a work directory that every try finds again: on a shared disk, or on a queue's one worker
    hfilegen_job_flags   optional: flags as `hfilegen build` takes them, such as --var, quoted as in a shell
    hfilegen_run_flags   optional: flags that only `hfilegen run` takes, such as --staging
"""

import json
import shlex
import subprocess
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import CronDataIntervalTimetable, Param, Variable, dag, get_current_context, task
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


@dag(
    schedule=None,
    params={**DATES, "out": Param(type="string"), "tasks": Param(16, type="integer")},
    default_args={**RETRIES, "trigger_rule": "none_failed"},
)
def hfilegen_sharded() -> None:
    """One batch of dates, built on HDFS at `out` by mapped tasks, and then loaded."""

    @task
    def prepare() -> Result:
        job = job_over(*dates())
        return hfilegen("shard", "prepare", *job, f"--out={param('out')}", "--tasks", param("tasks"))

    @task
    def wave(prepared: Result, number: int) -> list[str]:
        return [name for names in prepared["waves"][number : number + 1] for name in names]

    @task
    def work(name: str) -> None:
        hfilegen("shard", "work", param("out"), name)

    @task
    def join() -> Result:
        return hfilegen("shard", "join", param("out"))

    @task
    def run() -> Result:
        return run_over(*dates(), f"--build={param('out')}", "--remove-build")

    prepared = prepare()
    # Most jobs have two waves, and the third is then skipped.
    first, second, third = (work.expand(name=wave(prepared, number)) for number in range(3))
    joined = join()
    first >> second >> third >> joined >> run()


hfilegen_daily()
hfilegen_backfill()
hfilegen_sharded()
