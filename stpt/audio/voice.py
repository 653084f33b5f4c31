"""Cuts long recordings at pauses."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pocketsphinx

from stpt.audio.reading import RATE

FRAME_SECONDS = 0.03
_FRAME = round(FRAME_SECONDS * RATE)
_MAX_GAIN = 4
_SETTLING_FRAMES = 30
_QUIET_PEAK = 0.02
_DEAD_AIR = 0.0003
_PAUSE_LEVEL = 0.01
"""Like `_DEAD_AIR`, a share of the peak nearby."""


def is_silent(samples: np.ndarray) -> bool:
    """Of a short clip. It must be quiet too, so that the detector's misses lose no speech."""
    return np.abs(samples).max(initial=0) < _QUIET_PEAK and not len(find_speech([samples]))


def trim_dead_air(samples: np.ndarray) -> np.ndarray:
    """Drops digital silence, or nearly, from both ends. Models rarely hear it in training, and
    it would dominate an utterance's mean and variance."""
    level = np.abs(samples)
    audible = np.flatnonzero(level > _DEAD_AIR * level.max(initial=0))
    return samples[audible[0] : audible[-1] + 1] if len(audible) else samples


def find_speech(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """[runs, 2]: the start and end of each run of speech, in seconds. `blocks` are 16 kHz."""
    detector = pocketsphinx.Vad(pocketsphinx.Vad.MEDIUM_STRICT, RATE, FRAME_SECONDS)
    flags, left = bytearray(), np.zeros(0, np.float32)
    for block in blocks:
        samples = np.concatenate([left, block])
        whole = len(samples) // _FRAME * _FRAME
        # The detector has fixed thresholds, and would miss a quiet recording's speech.
        gain = 32767 / max(np.abs(samples).max(initial=0), 1 / _MAX_GAIN)
        frames = (samples[:whole] * gain).astype(np.int16).reshape(-1, _FRAME)
        for frame in () if flags else frames[:_SETTLING_FRAMES]:
            detector.is_speech(frame.tobytes())  # It takes any sound's first moments for speech.
        voiced = np.array([detector.is_speech(frame.tobytes()) for frame in frames], bool)
        # It also holds on well into a pause, and would bridge short ones.
        peaks = frames.max(axis=1, initial=0)
        flags.extend((voiced & (peaks > _PAUSE_LEVEL * peaks.max(initial=0))).tobytes())
        left = samples[whole:]
    edges = np.flatnonzero(np.diff(np.frombuffer(flags, bool), prepend=False, append=False))
    return edges.reshape(-1, 2) * FRAME_SECONDS


def cut_at_pauses(
    runs: np.ndarray, max_seconds: float, max_pause: float
) -> Iterator[tuple[float, float]]:
    """Groups runs of speech, in order. A group that is too long is split at its longest pause."""
    pauses = runs[1:, 0] - runs[:-1, 1]
    groups = np.split(runs, np.flatnonzero(pauses > max_pause) + 1) if len(runs) else []
    pending = groups[::-1]
    while pending:
        group = pending.pop()
        start, end = float(group[0, 0]), float(group[-1, 1])
        if end - start <= max_seconds:
            yield start, end
        elif len(group) == 1:
            edges = np.linspace(start, end, int(np.ceil((end - start) / max_seconds)) + 1).tolist()
            yield from pairwise(edges)
        else:
            # Among equal pauses, the one nearest the middle.
            off_centre = np.abs(group[1:, 0] - (start + end) / 2) / (end - start)
            split = 1 + int(np.argmax(group[1:, 0] - group[:-1, 1] - FRAME_SECONDS * off_centre))
            pending += [group[split:], group[:split]]
