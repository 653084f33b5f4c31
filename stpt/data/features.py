"""What a model's front end takes from the host: each utterance's signal, and packs of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch

from stpt.audio import fbank
from stpt.config.model import FbankConfig, WaveformConfig
from stpt.nn.frontends import Geometry
from stpt.nn.packed import Filterbanks, Layout, LayoutShape, Speech, Waveforms
from stpt.storage.index import SpeechIndex

_WAVEFORM_VARIANCE_FLOOR = 1e-7


@dataclass(frozen=True)
class Features:
    config: WaveformConfig | FbankConfig
    cmvn: np.ndarray | None = None
    """[2, 80]: the mean and deviation of each bin, where normalisation is global."""

    @classmethod
    def with_global_cmvn(
        cls, config: FbankConfig, indexes: Sequence[SpeechIndex], utterances: int
    ) -> Self:
        """Takes the statistics from about this many `utterances`, evenly spaced."""
        step = max(1, sum(map(len, indexes)) // utterances)
        frames, sums = 0, np.zeros((2, fbank.BINS))
        for index in indexes:
            for row in range(0, len(index), step):
                matrix = index.fbank(row).astype(np.float64)
                frames += len(matrix)
                sums += matrix.sum(axis=0), np.square(matrix).sum(axis=0)
        mean, power = sums / max(1, frames)
        deviation = np.sqrt(np.maximum(power - mean**2, 1e-8))
        return cls(config, np.stack([mean, deviation]).astype(np.float32))

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.config)

    def count_frames(self, samples: np.ndarray) -> np.ndarray:
        is_fbank = isinstance(self.config, FbankConfig)
        return self.geometry.frames(fbank.count_frames(samples) if is_fbank else samples)

    def from_samples(self, samples: np.ndarray) -> np.ndarray:
        if isinstance(self.config, FbankConfig):
            return self.from_fbank(fbank.fbank(samples))
        if (missing := self.geometry.field - len(samples)) > 0:
            samples = np.pad(samples, (0, missing))
        if self.config.standardise:
            return fbank.standardise(samples, _WAVEFORM_VARIANCE_FLOOR)
        return samples

    def from_fbank(self, matrix: np.ndarray) -> np.ndarray:
        if self.cmvn is None:
            return fbank.standardise(matrix)
        return (matrix - self.cmvn[0]) / self.cmvn[1]

    def from_index(
        self, index: SpeechIndex, row: int, first: int = 0, count: int | None = None
    ) -> np.ndarray:
        if isinstance(self.config, FbankConfig):
            return self.from_fbank(index.fbank(row, first, count))
        return self.from_samples(index.samples(row, first, count))

    def pack(self, signals: Sequence[np.ndarray], room: LayoutShape | None = None) -> Speech:
        hop, gap = self.geometry.hop, self.geometry.gap
        counts = self.geometry.frames(np.array([len(signal) for signal in signals]))
        frames = Layout.of(counts.tolist(), room)
        slots = counts + gap
        starts, steps = hop * (np.cumsum(slots) - slots), hop * frames.spread_rows(gap)
        if isinstance(self.config, FbankConfig):
            laid, valid = np.zeros((steps, fbank.BINS), np.float32), np.zeros(steps, bool)
            for signal, start in zip(signals, starts, strict=True):
                laid[start : start + len(signal)] = signal
                valid[start : start + len(signal)] = True
            count = int(counts.sum())
            return Filterbanks(torch.from_numpy(laid), frames, count, torch.from_numpy(valid))

        _, kernel, stride = self.config.convolutions[0]
        samples = np.zeros(steps + kernel - stride, np.float32)
        means = np.zeros((frames.slots, kernel), np.float32)
        covariances = np.zeros((frames.slots, kernel, kernel))
        for number, (signal, start) in enumerate(zip(signals, starts, strict=True)):
            seen = signal[: slots[number] * hop]  # No frame sees the rest, but the norm does.
            samples[start : start + len(seen)] = seen
            if self.config.norm == "group":
                means[number], covariances[number] = _patch_moments(signal, kernel, stride)
        owner = np.zeros(steps // hop, np.int64)
        owner[: slots.sum()] = np.repeat(np.arange(len(signals)), slots)
        moments = map(torch.from_numpy, (owner, means, covariances))
        return Waveforms(torch.from_numpy(samples), frames, int(counts.sum()), *moments)


def _patch_moments(samples: np.ndarray, kernel: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    windows = np.lib.stride_tricks.sliding_window_view(samples, kernel)[::stride]
    patches = np.ascontiguousarray(windows.T, np.float64)
    mean = patches.mean(axis=1)
    return mean, patches @ patches.T / len(windows) - np.outer(mean, mean)
