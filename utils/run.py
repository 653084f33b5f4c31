#!/usr/bin/env python3
"""Runs a command, or a JOB=1:N array of it, on this machine. Output is appended to LOG."""

import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from jobs import Job, parse, report_failure

_OPTIONS = ("gpu", "num_threads", "max_jobs_run")


def main() -> int:
    request = parse(__doc__)
    jobs = list(request.jobs.values())
    if request.dry_run:
        print(*(shlex.join(job.command) for job in jobs), sep="\n")
        return 0
    # Other options, such as --mem and --time, only mean something to a scheduler.
    gpus, threads, limit = (int(request.options.get(name, 0)) for name in _OPTIONS)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    at_once = min(len(jobs), limit or (1 if gpus else max(1, cores // (threads or 1))))
    environment = dict(os.environ)
    if threads or at_once > 1:
        environment["OMP_NUM_THREADS"] = str(min(cores, threads) or max(1, cores // at_once))
    if len(jobs) == 1 and sys.stderr.isatty():
        environment["STPT_TERMINAL"] = os.ttyname(sys.stderr.fileno())

    started: list[subprocess.Popen[bytes]] = []
    received: list[int] = []

    def forward(number: int, _: object) -> None:
        received.append(number)
        for process in started:
            process.send_signal(number)

    def run(job: Job) -> int:
        job.log.parent.mkdir(parents=True, exist_ok=True)
        with job.log.open("a", buffering=1) as log:
            log.write(job.header)
            if received:
                return 128 + received[0]
            try:
                process = subprocess.Popen(
                    job.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
                )
            except OSError as error:
                log.write(f"stpt: error: cannot run {job.command[0]}: {error.strerror}\n")
                return 127
        started.append(process)
        status = process.wait()
        return status if status >= 0 else 128 - status

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, forward)
    with ThreadPoolExecutor(at_once) as pool:
        statuses = list(pool.map(run, jobs))
    failed = [job for job, status in zip(jobs, statuses, strict=True) if status]
    status = next(filter(None, statuses), 0)
    if failed and not received:
        report_failure(failed, len(jobs), f"status {status}")
    return status


if __name__ == "__main__":
    sys.exit(main())
