"""Inference from Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from stpt.config.base import merge
from stpt.config.decode import DecodeConfig
from stpt.config.description import find_model
from stpt.data.audio import RATE, conform, read_audio
from stpt.decode.pack import find_lm
from stpt.decode.search import Search
from stpt.device import choose_device
from stpt.errors import UserError
from stpt.models.base import SpeechModel
from stpt.models.folder import load_model

type Audio = str | os.PathLike[str] | np.ndarray


@dataclass(frozen=True)
class Result:
    text: str
    score: float
    """The mean log-probability of its tokens."""


class Speech2Text:
    """`Speech2Text.from_pretrained("exp/packed")("talk.mp3").text`"""

    def __init__(self, search: Search) -> None:
        self.search, self.vocabulary = search, search.model.vocabulary

    @classmethod
    def from_pretrained(
        cls,
        path: str | os.PathLike[str],
        device: str | None = None,
        lm: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> Self:
        """`lm` and `settings` override what the model was packed with."""
        folder = find_model(Path(path))
        model, description = load_model(folder)
        if not isinstance(model, SpeechModel):
            raise UserError(f"{path} is a language model; name a speech model")
        config = DecodeConfig.check(merge(description.decode.model_dump(), settings), "decoding")
        lm_folder = find_lm(folder, Path(lm) if lm else None)
        fused = load_model(lm_folder)[0] if lm_folder else None
        return cls(Search(model, config, choose_device(device), fused))

    def __call__(self, audio: Audio, rate: int = RATE, language: str | None = None) -> Result:
        """`audio` is a file, or samples at `rate`: [samples] or [samples, channels]."""
        return self.batch([audio], rate, language)[0]

    def batch(
        self, audios: Sequence[Audio], rate: int = RATE, language: str | None = None
    ) -> list[Result]:
        language = self.choose_language(language)
        clips = [
            conform(audio, rate) if isinstance(audio, np.ndarray) else read_audio(Path(audio))
            for audio in audios
        ]
        lengths = np.array([len(clip) for clip in clips], int)
        found = dict(
            self.search(lengths, lambda i: self.search.features.from_samples(clips[i]), language)
        )
        best = (found[item][0] for item in range(len(clips)))
        return [Result(self.vocabulary.decode(each.tokens), each.score) for each in best]

    def choose_language(self, language: str | None) -> str:
        languages = self.vocabulary.languages
        if language is None and len(languages) > 1:
            raise UserError(f"this model writes {', '.join(languages)}; choose one (--lang)")
        return language or languages[0]
