"""A result as text."""

from typing import Any


def as_text(result: dict[str, Any], indent: str = "") -> str:
    lines = []
    for key, value in result.items():
        label = indent + key.replace("_", " ")
        if isinstance(value, dict):
            lines += [label, as_text(value, indent + "  ")]
        else:
            lines.append(f"{label:<40}{f'{value:.4g}' if isinstance(value, float) else value}")
    return "\n".join(lines)
