"""The experiment under study: its averaged model, and the data that it was trained on."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from stpt.components.model import SpeechTextModel
from stpt.core.errors import UserError
from stpt.methods.folder import load_model
from stpt.nn.transfer import TensorBuffer
from stpt.objectives.batch import Batch, Example
from stpt.objectives.context import Context, Item
from stpt.objectives.mixup import Mixup
from stpt.storage.dump import Corpus, alignment_dir, token_dir
from stpt.storage.model_folder import find_model
from stpt.storage.store import Store
from stpt.text.lexicon import EVENTS
from stpt.train.experiment import Experiment
from stpt.train.job import TrainingJob

_AS_SPOKEN = Mixup(seconds=1)


class NotApplicable(UserError):
    """The experiment lacks what one analysis needs. The others may still suit it."""


class Aligned(NamedTuple):
    row: int
    words: list[str]
    example: Example


class Subject:
    def __init__(self, folder: Path, set_name: str | None, device: torch.device) -> None:
        self.folder, self.device = folder, device
        self.model = load_model(find_model(folder), parts=())[0].to(device)
        self.experiment = Experiment(TrainingJob.of_experiment(folder))
        job = self.experiment.job
        self.set_name = set_name or (*job.valid, *job.train, *job.text_only)[0]

    def speech_and_text_model(self) -> SpeechTextModel:
        if not isinstance(self.model, SpeechTextModel):
            raise NotApplicable(f"{self.folder} does not read text; name an STPT or STEMM model")
        if "speech_encoder" in self.experiment.untrained:
            raise NotApplicable(f"{self.folder} has heard no speech; name a later stage")
        return self.model

    def corpus(self) -> Corpus:
        dump = self.experiment.dump
        if not alignment_dir(dump.text, self.set_name).exists():
            raise NotApplicable(
                f"{self.set_name} has no alignments; name a set that stage 4 aligned"
            )
        return dump.labelled(self.set_name, self.model.vocabulary, aligned=True)[0]

    def aligned(self, rows: list[int] | None = None) -> Iterator[Aligned]:
        """The utterances whose words are aligned, without augmentation."""
        model, corpus = self.speech_and_text_model(), self.corpus()
        context = Context.of(model)
        store = token_dir(self.experiment.dump.text, self.set_name) / "words"
        transcripts = Store(store) if Store.exists(store) else None
        for row in rows or range(len(corpus.lengths("speech"))):
            example = _AS_SPOKEN.example(Item(corpus, row, np.random.default_rng(0), context))
            if example.has_source and transcripts:
                words = [word for word in transcripts.text(row).split() if word not in EVENTS]
                yield Aligned(row, words, example)

    def batch(self, examples: list[Example]) -> Batch:
        context = Context.of(self.speech_and_text_model())
        return TensorBuffer(_AS_SPOKEN.collate(examples, context)).to(self.device)
