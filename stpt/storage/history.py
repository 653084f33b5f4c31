"""`history.jsonl`: one line for each logged interval and each validation."""

import json
from pathlib import Path
from typing import Any

HISTORY = "history.jsonl"


def read_history(folder: Path) -> list[dict[str, Any]]:
    path = folder / HISTORY
    lines = path.read_text().split("\n") if path.exists() else []
    return [json.loads(line) for line in lines[:-1]]  # The last is empty, or was cut short.
