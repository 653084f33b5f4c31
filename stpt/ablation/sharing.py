"""Which stages a variant need not train, because an earlier variant has."""

from typing import NamedTuple

from stpt.pipeline.graph import Graph
from stpt.pipeline.options import DECODING, TRAINING_STAGES

FIRST_STAGE = min(TRAINING_STAGES.values())


class Sharing(NamedTuple):
    donor: str | None
    first_stage: int
    """The stages before it are the donor's."""


def share_stages(graphs: dict[str, Graph]) -> dict[str, Sharing]:
    """Each variant's donor is the earlier one whose graph agrees with its own for the longest."""
    sharings: dict[str, Sharing] = {}
    for variant, graph in graphs.items():
        offers = [Sharing(other, _first_difference(graph, graphs[other])) for other in sharings]
        sharings[variant] = max([Sharing(None, FIRST_STAGE), *offers], key=lambda s: s.first_stage)
    return sharings


def _first_difference(first: Graph, second: Graph) -> int:
    differing = [training.number for training in set(first.trainings) ^ set(second.trainings)]
    return (
        min(differing, default=DECODING)
        if first.trainings or first.final == second.final
        else FIRST_STAGE
    )
