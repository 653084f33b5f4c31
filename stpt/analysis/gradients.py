"""Do two subtasks pull an encoder layer the same way? (Tang et al., 2022, arXiv 2204.05409)"""

import re
from itertools import combinations
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from stpt.analysis.subject import NotApplicable, Subject
from stpt.nn.transfer import TensorBuffer
from stpt.train.feed import Feed, Share
from stpt.train.runtime import Runtime

_GPU_BATCH_SHARE = 1 / 8
"""Of an update, in one pass: these gradients are in float32, and need more memory."""


def gradient_similarity(subject: Subject, batches: int) -> dict[str, Any]:
    """Each subtask's gradient is summed over its first `batches` updates, without dropout."""
    feeds = subject.experiment.feeds
    layers = {
        name.replace(".stack", "").replace(".layers.", " "): module
        for name, module in subject.model.named_modules()
        if re.search(r"\.(layers|encoders)\.\d+$", name) and not name.startswith("decoder")
    }
    if len(feeds) < 2:
        raise NotApplicable(f"{subject.folder} trained one subtask; name a joint experiment")
    gradients = {name: _gradients(subject, feed, layers, batches) for name, feed in feeds.items()}
    cosines = {
        f"{first}–{second}": {
            layer: float(torch.cosine_similarity(gradient, gradients[second][layer], 0, 1e-30))
            for layer, gradient in gradients[first].items()
            if layer in gradients[second]
        }
        for first, second in combinations(feeds, 2)
    }
    shared = {pair: by_layer for pair, by_layer in cosines.items() if by_layer}
    if not shared:
        raise NotApplicable(f"no two subtasks of {subject.folder} share an encoder layer")
    return {"batches": batches, "layers": list(layers), "cosines": shared}


def _gradients(
    subject: Subject, feed: Feed, layers: dict[str, nn.Module], batches: int
) -> dict[str, Tensor]:
    """Of the layers that the subtask passes through."""
    settings = subject.experiment.config.runtime.model_copy(update={"compile": False})
    runtime = Runtime.resolve(settings, subject.device)
    limit = runtime.batch_limit(feed) or _GPU_BATCH_SHARE * feed.objective.budget
    feed.plan_batches(limit, world=1, fixed=False)
    subject.model.zero_grad()
    for update in range(batches):
        for batch in TensorBuffer(feed.batches(update, Share())).to(subject.device):
            subject.model(**{feed.name: batch})[0].backward()
    found = {
        name: [each.grad.flatten() for each in layer.parameters() if each.grad is not None]
        for name, layer in layers.items()
    }
    return {name: torch.cat(parts).cpu() for name, parts in found.items() if parts}


def plot(result: dict[str, Any]) -> Figure:
    layers, cosines = result["layers"], result["cosines"]
    table = [[own.get(layer, float("nan")) for layer in layers] for own in cosines.values()]
    figure = Figure((2 + 0.7 * len(layers), 1.7 + 0.32 * len(cosines)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(table, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    for row, own in enumerate(cosines.values()):
        for layer, value in own.items():
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(layers.index(layer), row, f"{value:.2f}", ha="center", va="center", c=colour)
    axes.set_xticks(range(len(layers)), layers, rotation=30, ha="right")
    axes.set_yticks(range(len(cosines)), list(cosines))
    axes.set_title(f"Cosine of subtasks' gradients, over {result['batches']} batches")
    return figure
