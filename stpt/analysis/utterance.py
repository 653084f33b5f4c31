"""One utterance: its waveform, its alignment, and the phonemes that the model hears."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from stpt.analysis.subject import NotApplicable, Subject
from stpt.components.model import PhonemeModel
from stpt.core.errors import UserError
from stpt.storage.alignments import NO_WORD
from stpt.text.symbols import SILENCE, WORD_START

_ENVELOPE_POINTS = 1500
_TIERS = ("words", "aligned", "predicted")


@torch.no_grad()
def look_at_utterance(subject: Subject, key: str | None) -> dict[str, Any]:
    """By default, the set's first aligned one. Only STPT predicts phonemes."""
    model, corpus = subject.speech_and_text_model(), subject.corpus()
    assert corpus.speech is not None and corpus.alignment is not None
    rows = [row for row, own in enumerate(corpus.speech.ids.texts()) if own == key] if key else None
    if rows == []:
        raise UserError(f"{subject.set_name} has no utterance '{key}'; name its set with --on")
    if not (found := next(subject.aligned(rows), None)):
        raise NotApplicable(f"{key or subject.set_name} is not aligned; name another utterance")
    row, words, example = found
    alignment, symbols, seconds = corpus.alignment, model.vocabulary.phonemes, example.seconds
    ends, numbers = alignment.word_spans(row)
    result: dict[str, Any] = {
        "id": example.id,
        "seconds": seconds,
        "words": _intervals(
            [SILENCE if n == NO_WORD else words[n] for n in numbers], ends * seconds
        ),
        "aligned": _intervals(
            [symbols[p] for p in alignment.phonemes[row]], alignment.ends[row] * seconds
        ),
    }
    if isinstance(model, PhonemeModel):
        speech = subject.batch([example]).speech
        states = model.phoneme_states(model.speech_encoder.embed(speech), speech.frames)
        heard = model.phoneme_logits(states).argmax(1).cpu().numpy()
        last = np.flatnonzero(np.diff(heard, append=-1))
        labels = [symbols[p] for p in heard[last]]
        result["predicted"] = _intervals(labels, (last + 1) / len(heard) * seconds)
        result["frame_accuracy"] = np.mean(heard == alignment.frame_labels(row, len(heard)))
    if corpus.speech.stamp["audio"]:
        samples = corpus.speech.samples(row)
        parts = np.array_split(samples, min(len(samples), _ENVELOPE_POINTS))
        extremes = np.array([(part.min(), part.max()) for part in parts], float)
        result["envelope"] = extremes.round(4).tolist()
    return result


def _intervals(labels: Sequence[str], ends: np.ndarray) -> list[dict[str, Any]]:
    edges = np.append(0, ends).astype(float).round(3).tolist()
    return [
        {"label": label, "start": start, "end": end}
        for label, start, end in zip(labels, edges, edges[1:], strict=False)
    ]


def plot(result: dict[str, Any]) -> Figure:
    tiers, seconds = [tier for tier in _TIERS if tier in result], result["seconds"]
    figure = Figure((float(np.clip(4 * seconds, 9, 60)), 3.4), layout="constrained")
    sound, marks = figure.subplots(2, sharex=True)
    if envelope := result.get("envelope"):
        sound.fill_between(np.linspace(0, seconds, len(envelope)), *np.transpose(envelope), lw=0.4)
    sound.set(title=result["id"], yticks=[])
    for place, tier in enumerate(tiers):
        for label, start, end in (each.values() for each in result[tier]):
            if label == SILENCE:
                continue
            marks.barh(place, end - start, left=start, color=f"C{place}", alpha=0.25, ec="0.3")
            style = {"fontsize": 7, "rotation": 90} if place else {}
            text = label.removeprefix(WORD_START)
            marks.text((start + end) / 2, place, text, style, ha="center", va="center")
    marks.set_yticks(range(len(tiers)), tiers)
    marks.set(xlabel="seconds", xlim=(0, seconds), ylim=(len(tiers) - 0.5, -0.5))
    return figure
