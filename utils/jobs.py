"""What the job runners share: their command line, and how they report a failure."""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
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


@dataclass(frozen=True)
class Request:
    options: dict[str, str]
    variable: re.Pattern[str] | None
    """Matches the array's variable, such as JOB, but not inside a longer word."""
    numbers: range
    log_pattern: str
    words: list[str]
    dry_run: bool

    def log_for(self, number: str) -> str:
        return self._substitute(self.log_pattern, number)

    def _substitute(self, word: str, number: str) -> str:
        return self.variable.sub(lambda _: number, word) if self.variable else word

    @cached_property
    def jobs(self) -> dict[int, Job]:
        return {
            n: Job(Path(self.log_for(str(n))), [self._substitute(w, str(n)) for w in self.words])
            for n in self.numbers
        }


def parse(description: str) -> Request:
    """Reads `[--option value]... [JOB=1:N] LOG COMMAND...`."""
    usage = f"{Path(sys.argv[0]).name} [--option value]... [JOB=1:N] LOG COMMAND..."
    words, options = sys.argv[1:], {}
    if words[:1] in (["--help"], ["-h"]):
        print(f"Usage: {usage}\n\n{description}")
        sys.exit()
    while len(words) > 1 and words[0].startswith("--"):
        options[words[0][2:].replace("-", "_")] = words[1]
        del words[:2]
    variable, numbers = None, range(1, 2)
    if words and (array := re.fullmatch(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?", words[0])):
        variable = re.compile(rf"(?<![A-Za-z\d]){array[1]}(?![A-Za-z\d])")
        numbers = range(int(array[2]), int(array[3] or array[2]) + 1)
        del words[0]
    if len(words) < 2 or not numbers or numbers[0] < 1:
        sys.exit(f"{_ERROR}jobs count upwards from 1, and the usage is: {usage}")
    if variable and len(numbers) > 1 and not variable.search(words[0]):
        sys.exit(f"{_ERROR}the jobs would share the log {words[0]}; put JOB in its name")
    dry_run = os.environ.get("STPT_DRY_RUN") == "true"
    return Request(options, variable, numbers, words[0], words[1:], dry_run)


def report_failure(failed: list[Job], total: int, outcome: str) -> None:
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
        print(f"{_ERROR}{which} with {outcome}; see {log}", file=sys.stderr)
