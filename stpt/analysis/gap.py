"""How far is a word's speech from its text? (Fang et al., 2022, arXiv 2203.10426)"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import batched, islice
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from stpt.analysis.subject import Aligned, NotApplicable, Subject
from stpt.nn.mixup import span_rows

_LEVELS = {"input": "Into the shared encoder", "output": "Out of the shared encoder"}
_UTTERANCES_AT_ONCE, _WORDS_PLOTTED = 8, 20


def modality_gap(subject: Subject, utterances: int) -> dict[str, Any]:
    """A word's vector is the mean of its frames, or of its tokens, over all its occurrences."""
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(()))
    counts: Counter[str] = Counter()
    for group in batched(islice(subject.aligned(), utterances), _UTTERANCES_AT_ONCE):
        for word, vectors in _occurrences(subject, group):
            sums[word], counts[word] = sums[word] + vectors, counts[word] + 1
    if len(counts) < 2:
        raise NotApplicable(f"{subject.set_name} has too few aligned words; name another set")
    words = [word for word, _ in counts.most_common()]
    means = np.stack([sums[word] for word in words], axis=2)
    directions = means / np.linalg.norm(means, axis=-1, keepdims=True)
    levels = {}
    for level, (speech, text) in zip(_LEVELS, directions, strict=True):
        similarity = speech @ text.T
        points = _project(np.concatenate([speech, text])).round(4).reshape(2, len(words), 2)
        levels[level] = {
            "mean_cosine": similarity.diagonal().mean(),
            "mean_cosine_with_other_words": similarity[~np.eye(len(words), dtype=bool)].mean(),
            "words": {
                word: {"count": counts[word], "cosine": cosine, "speech": spoken, "text": written}
                for word, cosine, spoken, written in zip(
                    words, similarity.diagonal().tolist(), *points.tolist(), strict=True
                )
            },
        }
    return {"set": subject.set_name, **levels}


@torch.no_grad()
def _occurrences(subject: Subject, group: tuple[Aligned, ...]) -> Iterator[tuple[str, np.ndarray]]:
    """Each word that has a frame, and its vectors [level, speech or text, width]."""
    model, batch = subject.speech_and_text_model(), subject.batch([each.example for each in group])
    embedded = model.embed_speech(batch.speech), model.embed_text(batch.source)
    levels = [
        [rows.double().cpu().numpy() for rows, _ in level]
        for level in (embedded, map(model.encode_embedded, embedded))
    ]
    frames, tokens = (
        rows.tolist() for rows in span_rows(batch.spans, embedded[0][1], embedded[1][1])
    )
    spoken = [
        (own, theirs) for own, theirs in zip(frames, tokens, strict=True) if theirs[1] > theirs[0]
    ]
    words = [word for each in group for word in each.words]
    for word, spans in zip(words, spoken, strict=True):
        if spans[0][1] > spans[0][0]:
            pooled = [
                [rows[slice(*span)].mean(0) for rows, span in zip(level, spans, strict=True)]
                for level in levels
            ]
            yield word, np.array(pooled)


def _project(vectors: np.ndarray) -> np.ndarray:
    """Onto their first two principal components."""
    centred = vectors - vectors.mean(axis=0)
    return centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T


def plot(result: dict[str, Any]) -> Figure:
    figure = Figure((9.5, 4.2), layout="constrained")
    for axes, (level, title) in zip(figure.subplots(1, 2), _LEVELS.items(), strict=True):
        words = dict(islice(result[level]["words"].items(), _WORDS_PLOTTED))
        for word, own in words.items():
            axes.plot(*zip(own["speech"], own["text"], strict=True), c="0.85", lw=0.8, zorder=0)
            axes.annotate(word, own["text"], (3, 3), textcoords="offset points", fontsize=8)
        for side, marker in (("speech", "o"), ("text", "s")):
            points = np.array([own[side] for own in words.values()])
            axes.scatter(*points.T, s=16, marker=marker, label=side)
        cosine = result[level]["mean_cosine"]
        axes.set(title=f"{title}: mean cosine {cosine:.2f}", xticks=[], yticks=[])
        axes.set_xlabel("The commonest words, on the first two principal components")
        axes.legend()
    return figure
