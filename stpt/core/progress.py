"""Where log lines and progress bars go."""

import logging
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

TERMINAL_VARIABLE = "STPT_TERMINAL"
"""The local job runner sends a job's output to a log, and names the user's terminal here."""


@cache
def terminal() -> dict[str, Any]:
    """Arguments for tqdm: a bar on the terminal if there is one, and never in a log."""
    name = os.environ.get(TERMINAL_VARIABLE, "")
    file = Path(name).open("w") if os.access(name, os.W_OK) else sys.stderr  # noqa: SIM115
    return {"file": file, "disable": None, "leave": False, "dynamic_ncols": True}


def configure_logging(quiet: bool = False) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("stpt").setLevel(logging.WARNING if quiet else logging.INFO)
