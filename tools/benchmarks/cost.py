"""A command's time and peak memory."""

import json
import platform
import resource
import subprocess
import sys
import time
from pathlib import Path

_BYTES_IN_RSS_UNIT = 1 if platform.system() == "Darwin" else 1024


def peak_gb(who: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(who).ru_maxrss * _BYTES_IN_RSS_UNIT / 1e9


def cost_of(command: list[str], folder: Path) -> dict[str, float]:
    """Through a small process, since a child's peak starts at its parent's."""
    done = subprocess.run(
        [sys.executable, __file__, *command], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return dict(json.loads(done.stdout))


if __name__ == "__main__":
    started = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - started
    print(json.dumps({"seconds": seconds, "peak_memory_gb": peak_gb(resource.RUSAGE_CHILDREN)}))
