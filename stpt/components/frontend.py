"""The interface of a front end. It has two halves: `Features` turns audio into a batch's signal,
on the host, and a module turns that signal into frames, on the device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from torch import nn

from stpt.core.choices import Extension
from stpt.core.registry import Registry
from stpt.nn.packed import Layout, LayoutShape, Speech
from stpt.storage.index import SpeechIndex


@dataclass(frozen=True)
class Geometry:
    """How a front end maps input steps (samples or filterbank frames) to output frames."""

    hop: int
    field: int
    """The fewest steps that give a frame."""
    gap: int
    """The empty frames after each utterance that keep it apart from the next."""

    @classmethod
    def of_convolutions(cls, layers: Iterable[tuple[int, int]]) -> Self:
        """`layers` are kernels and strides, without padding."""
        hop = field = 1
        for kernel, stride in layers:
            field, hop = field + (kernel - 1) * hop, hop * stride
        return cls(hop, field, gap=(field - 1) // hop)

    def frames(self, steps: np.ndarray) -> np.ndarray:
        return (np.maximum(steps, self.field) - self.field) // self.hop + 1


class Features(ABC):
    cpu_batch_seconds: ClassVar[float] = 120
    """Audio in one forward pass on a CPU, where more would only cost memory."""
    max_batch_seconds: ClassVar[float] = math.inf

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry

    @abstractmethod
    def count_frames(self, samples: np.ndarray) -> np.ndarray:
        """The front end's output for utterances of these lengths."""

    @abstractmethod
    def extract(self, samples: np.ndarray) -> np.ndarray:
        """[steps, ...], before normalisation."""

    def read(self, index: SpeechIndex, row: int, first: int, count: int | None) -> np.ndarray:
        """Override this if stage 2 can store what `extract` gives."""
        return self.extract(index.samples(row, first, count))

    @abstractmethod
    def normalise(self, extracted: np.ndarray) -> np.ndarray:
        """One utterance's signal."""

    def from_samples(self, samples: np.ndarray) -> np.ndarray:
        return self.normalise(self.extract(samples))

    def from_index(self, index: SpeechIndex, row: int) -> np.ndarray:
        return self.normalise(self.read(index, row, 0, None))

    @abstractmethod
    def collate(
        self, signals: Sequence[np.ndarray], shape: LayoutShape | None = None
    ) -> Speech: ...

    def lay_out(
        self, signals: Sequence[np.ndarray], shape: LayoutShape | None
    ) -> tuple[Layout, np.ndarray]:
        """The output's layout, and the step at which each signal starts and the last one ends."""
        counts = self.geometry.frames(np.array([len(signal) for signal in signals]))
        edges = self.geometry.hop * np.append(0, np.cumsum(counts + self.geometry.gap))
        return Layout.of(counts.tolist(), shape), edges


class Frontend(nn.Module):
    """From the `Speech` that its `Features` collate, to [frames, `width`]."""

    width: int


class FrontendConfig(Extension):
    registry = Registry(
        "frontends",
        waveform="stpt.components.waveform:WaveformConfig",
        fbank="stpt.components.filterbanks:FbankConfig",
        espnet_conv2d="stpt.components.espnet:Conv2dConfig",
    )

    @property
    def bins(self) -> int:
        """The frequencies of its signal; 0 if that is no spectrogram."""
        return 0

    @property
    def has_global_cmvn(self) -> bool:
        return False

    @abstractmethod
    def features(self, cmvn: np.ndarray | None = None) -> Features:
        """`cmvn` is [2, bins]: the mean and deviation of each, where normalisation is global."""

    @abstractmethod
    def build(self, width: int) -> Frontend:
        """`width` is the encoder's. A front end of another width is projected to it."""
