"""Log-mel filterbanks, and the front end of fairseq's S2T Transformer."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from stpt.audio import fbank
from stpt.components.frontend import Features, Frontend, FrontendConfig, Geometry
from stpt.components.subsampler import Subsampler
from stpt.nn.packed import LayoutShape, Speech
from stpt.storage.index import SpeechIndex


class FilterbankInput(FrontendConfig):
    """Any front end that starts from 80 log-mel bins."""

    must_match: ClassVar[tuple[str, ...]] = ("cmvn",)

    cmvn: Literal["utterance", "global"] = "utterance"

    @property
    @abstractmethod
    def geometry(self) -> Geometry: ...

    @property
    def bins(self) -> int:
        return fbank.BINS

    @property
    def has_global_cmvn(self) -> bool:
        return self.cmvn == "global"

    def features(self, cmvn: np.ndarray | None = None) -> "FbankFeatures":
        return FbankFeatures(self.geometry, cmvn)


class FbankConfig(FilterbankInput):
    """Stride-2 convolutions with gated linear units."""

    layers: PositiveInt = 2
    channels: PositiveInt = Field(1024, multiple_of=2)

    @property
    def geometry(self) -> Geometry:
        return Geometry(hop=2**self.layers, field=1, gap=1)

    def build(self, width: int) -> "FbankFrontend":
        return FbankFrontend(self, width)


@dataclass
class Filterbanks(Speech):
    valid: Tensor
    """False between utterances."""


class FbankFeatures(Features):
    def __init__(self, geometry: Geometry, cmvn: np.ndarray | None = None) -> None:
        super().__init__(geometry)
        self.cmvn = cmvn

    def count_frames(self, samples: np.ndarray) -> np.ndarray:
        return self.geometry.frames(fbank.count_frames(samples))

    def extract(self, samples: np.ndarray) -> np.ndarray:
        return fbank.fbank(samples)

    def read(self, index: SpeechIndex, row: int, first: int, count: int | None) -> np.ndarray:
        return index.fbank(row, first, count)

    def normalise(self, extracted: np.ndarray) -> np.ndarray:
        if self.cmvn is None:
            return fbank.standardise(extracted)
        return (extracted - self.cmvn[0]) / self.cmvn[1]

    def collate(
        self, signals: Sequence[np.ndarray], shape: LayoutShape | None = None
    ) -> Filterbanks:
        frames, edges = self.lay_out(signals, shape)
        steps = self.geometry.hop * frames.spread_rows(self.geometry.gap)
        laid, valid = np.zeros((steps, fbank.BINS), np.float32), np.zeros(steps, bool)
        for signal, (start, stop) in zip(signals, pairwise(edges), strict=True):
            seen = signal[: stop - start]
            laid[start : start + len(seen)], valid[start : start + len(seen)] = seen, True
        return Filterbanks(torch.from_numpy(laid), frames, torch.from_numpy(valid))


class FbankFrontend(Frontend):
    def __init__(self, config: FbankConfig, width: int) -> None:
        super().__init__()
        self.width = width
        self.subsampler = Subsampler(fbank.BINS, config.channels, width, config.layers)

    def forward(self, speech: Filterbanks) -> Tensor:
        return self.subsampler(speech.signal, speech.valid, speech.frames)
