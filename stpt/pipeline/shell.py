"""A graph as bash assignments, for `stages.sh`."""

import shlex
from collections.abc import Iterator
from typing import Any

from stpt.pipeline.graph import Graph, Step


def assignments(graph: Graph) -> Iterator[str]:
    """Each field becomes a variable, and each sequence an array. Bash 3 has no mappings, so a step
    within an array is the assignments of its own fields, prefixed with `step_`, to be evaluated."""
    fields = dict(graph)
    fields["scored"] = tuple(decoding.out for decoding in graph.decodings)
    for name, value in (dict(fields.pop("preparation")) | fields).items():
        yield _assign(name, value)


def _assign(name: str, value: Any) -> str:
    if isinstance(value, tuple):
        return f"{name}=({' '.join(map(_word, value))})"
    return f"{name}={_word(value)}"


def _word(value: Any) -> str:
    if isinstance(value, Step):
        value = " ".join(_assign(f"step_{name}", own) for name, own in value)
    elif isinstance(value, bool):
        value = str(value).lower()
    return shlex.quote("" if value is None else str(value))
