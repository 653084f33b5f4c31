"""What the job runners share: their command line, and how they report a failure."""

import argparse
import re
import shlex
import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

_HEADER = "# Started "
_ERROR = "stpt: error: "
_TAIL_LINES = 20
_TAIL_BYTES = 1 << 16


@dataclass(frozen=True)
class Job:
    log: Path
    command: list[str]

    @property
    def header(self) -> str:
        return f"{_HEADER}{datetime.now():%F %T}: {shlex.join(self.command)}\n"


def parse(description: str, parser: argparse.ArgumentParser | None = None) -> argparse.Namespace:
    """Reads `[options] [JOB=1:N] LOG COMMAND...`; `jobs` maps each number to its `Job`."""
    parser = parser or argparse.ArgumentParser()
    parser.description = description
    parser.usage = "%(prog)s [options] [JOB=1:N] LOG COMMAND..."
    parser.add_argument("--gpu", type=int, default=0, help="GPUs on each node")
    parser.add_argument("--mem", help="memory, such as 4G")
    parser.add_argument("--time", help="the time limit, such as 12:00:00")
    parser.add_argument("--num-threads", "--num_threads", type=int, help="cores for each job")
    parser.add_argument("--max-jobs-run", type=int, help="jobs that may run at once")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    args = parser.parse_args()
    words = args.words
    array = re.fullmatch(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?", words[0]) if words else None
    if len(words) < (3 if array else 2):
        parser.error("give a log file and a command")
    args.is_array = array is not None
    if array is None:
        args.jobs = {1: Job(Path(words[0]), words[1:])}
        return args
    name, first, last = array[1], int(array[2]), int(array[3] or array[2])
    if not 1 <= first <= last:
        parser.error(f"{words[0]}: jobs count upwards from 1")
    # Not inside a longer word, so that a folder such as MYJOBS stays what it is.
    variable = re.compile(rf"(?<![A-Za-z\d]){name}(?![A-Za-z\d])")
    if first < last and not variable.search(words[1]):
        parser.error(f"the log {words[1]} must have {name} in its name")
    args.jobs = {}
    for number in range(first, last + 1):
        log, *command = (variable.sub(str(number), word) for word in words[1:])
        args.jobs[number] = Job(Path(log), command)
    return args


def report_failure(failed: list[Job], total: int, status: int) -> None:
    """Shows the first failed job's own one-line error, or else the end of its log."""
    log = failed[0].log
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = file.read().decode(errors="replace").rpartition(_HEADER)[2].splitlines()[1:]
    which = f"{len(failed)} of {total} jobs failed" if total > 1 else "the job failed"
    if errors := [line for line in lines if line.startswith(_ERROR)]:
        print(f"{errors[0]} (log: {log})", file=sys.stderr)
    else:
        print(*lines[-_TAIL_LINES:], sep="\n", file=sys.stderr)
        print(f"{_ERROR}{which} with status {status}; see {log}", file=sys.stderr)
