#!/usr/bin/env python3
"""Runs a command, or a JOB=1:N array of it, as a Slurm job. Output is appended to LOG.

It waits for the job, unless STPT_CHAIN names a file: the job then starts after the last one
listed there has succeeded, and is added to the list.
"""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

from jobs import Job, Request, parse, report_failure
from slurm_conf import SlurmConf, fail

_WARNING_SECONDS = 180
"""How long before its time limit a training job is told to save and requeue."""
_LONGEST_POLL_SECONDS = 30
_FILE_SYSTEM_LAG_SECONDS = 10


def main() -> int:
    request = parse(__doc__)
    chain = Path(os.environ["STPT_CHAIN"]) if os.environ.get("STPT_CHAIN") else None
    command, script = sbatch_command(request, chain), batch_script(request)
    if request.dry_run:
        print(f"{shlex.join(command)} <<'END'\n{script}END")
        return 0
    for job in request.jobs.values():
        job.log.parent.mkdir(parents=True, exist_ok=True)
        status_file(job).unlink(missing_ok=True)
        with job.log.open("a") as log:
            log.write(job.header)

    stop_signals = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)  # Until there is a job to cancel.
    submitted = slurm(command, script)
    if submitted.returncode:
        fail(f"{' '.join(submitted.stderr.split())}; check conf/slurm.conf and cmd.sh")
    job_id = submitted.stdout.split()[-1].partition(";")[0]
    if chain:
        with chain.open("a") as file:
            print(job_id, file=file)
        print(f"         queued job {job_id}: {request.log_pattern}")
        return 0

    def cancel(number: int, _: object) -> None:
        slurm(["scancel", job_id])
        sys.exit(128 + number)

    for number in stop_signals:
        signal.signal(number, cancel)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stop_signals)
    wait_for(job_id)
    return conclude(job_id, list(request.jobs.values()))


def sbatch_command(request: Request, chain: Path | None) -> list[str]:
    options = dict(request.options)
    default = Path(__file__).parents[1] / "egs2/TEMPLATE/conf/slurm.conf"
    own = Path("conf/slurm.conf")
    conf = SlurmConf(Path(options.pop("config", own if own.exists() else default)))
    at_once, resumable = options.pop("max_jobs_run", None), options.pop("resumable", None)
    if "name" in conf.rules:
        options.setdefault("name", request.log_pattern.replace("/", "_").removesuffix(".log"))
    output = request.log_for("\0").replace("%", "%%").replace("\0", "%a")
    command = [*conf.sbatch(options), "--parsable", f"--output={output}", "--open-mode=append"]
    if request.variable:
        limit = f"%{at_once}" if at_once else ""
        command.append(f"--array={min(request.jobs)}-{max(request.jobs)}{limit}")
    if resumable == "true":
        command += ["--ntasks-per-node=1", "--requeue", f"--signal=USR1@{_WARNING_SECONDS}"]
    if chain and chain.exists() and (earlier := chain.read_text().split()):
        command += [f"--dependency=afterok:{earlier[-1]}", "--kill-on-invalid-dep=yes"]
    return command


def batch_script(request: Request) -> str:
    """Each job leaves its exit status in a file, which needs no accounting database."""
    lines, launcher = ["#!/bin/bash"], ""
    if request.options.get("resumable") == "true":
        lines += [
            "trap : TERM  # Outlive the signal, so that the trainer can save.",
            "export MASTER_ADDR=${MASTER_ADDR:-$(hostname)}",
            "export MASTER_PORT=$((20000 + (SLURM_JOB_ID * 7 + SLURM_RESTART_COUNT) % 10000))",
            "export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}",
        ]
        launcher = "srun --kill-on-bad-exit=1 "
    lines.append(f"case {'$SLURM_ARRAY_TASK_ID' if request.variable else 1} in")
    for number, job in request.jobs.items():
        status = shlex.quote(str(status_file(job)))
        lines.append(f"{number}) status={status}; {launcher}{shlex.join(job.command)} ;;")
    lines += ["esac", "code=$?", 'echo $code >"$status"', "exit $code"]
    return "\n".join(lines) + "\n"


def status_file(job: Job) -> Path:
    return job.log.with_name(f".{job.log.name}.status")


def slurm(command: list[str], script: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=script, capture_output=True, text=True)
    except FileNotFoundError:
        fail(f"{command[0]} is not on the PATH; load Slurm, or set cmd_backend=local in cmd.sh")


def wait_for(job_id: str) -> None:
    """A requeued job stays in the queue. So does one that a busy controller fails to report."""
    started = time.monotonic()
    while True:
        time.sleep(min(_LONGEST_POLL_SECONDS, 0.3 + (time.monotonic() - started) / 20))
        queue = slurm(["squeue", "--noheader", "--jobs", job_id, "--format=%T"])
        if "Invalid job id" in queue.stderr or not (queue.returncode or queue.stdout.strip()):
            return


def conclude(job_id: str, jobs: list[Job]) -> int:
    deadline = time.monotonic() + _FILE_SYSTEM_LAG_SECONDS
    while not all(status_file(job).exists() for job in jobs) and time.monotonic() < deadline:
        time.sleep(0.5)
    statuses = [int(f.read_text() or 1) if f.exists() else 1 for f in map(status_file, jobs)]
    failed = [job for job, status in zip(jobs, statuses, strict=True) if status]
    status = next(filter(None, statuses), 0)
    if failed:
        fields = slurm(["scontrol", "show", "job", job_id]).stdout.split()
        states = {f.partition("=")[2] for f in fields if f.startswith("JobState=")} - {"COMPLETED"}
        report_failure(
            failed, len(jobs), f"status {status} (Slurm job {job_id}: {', '.join(sorted(states))})"
        )
    return status


if __name__ == "__main__":
    sys.exit(main())
