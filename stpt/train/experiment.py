"""A run's data, initial weights and length, checked against what its folder already holds."""

import logging
from functools import cached_property
from typing import Any

import torch

from stpt.config.model import FbankConfig, LmConfig
from stpt.config.subtasks import S2t, SpeechSubtask, Ssl, Subtask, TextSubtask
from stpt.core.digests import digest
from stpt.core.errors import UserError, some
from stpt.data.examples import ExampleMaker
from stpt.data.features import Features
from stpt.data.selection import LACKS
from stpt.models.base import Model
from stpt.models.folder import build_model, part_of
from stpt.storage.dump import Corpus, Dump
from stpt.storage.model_folder import WEIGHTS, find_model
from stpt.text.prepare import load_vocabulary
from stpt.text.vocabulary import SOURCE_UNITS
from stpt.train.checkpoint import Progress, read_progress
from stpt.train.config import TrainConfig
from stpt.train.feed import Feed
from stpt.train.initial import flatten, inherited_weights
from stpt.train.job import TrainingJob

log = logging.getLogger(__name__)

_FREE_TO_CHANGE = {"max_updates", "max_epochs", "patience", "average", "runtime"}
_CMVN_UTTERANCES = 5000


class Experiment:
    """Constructing one checks everything that can be checked before training."""

    def __init__(self, spec: TrainingJob) -> None:
        self.spec, self.config, self.folder = spec, spec.config, spec.folder
        self.dump = Dump(spec.audio, spec.text)
        self.vocabulary = load_vocabulary(spec.text)
        self.subtasks = self.config.subtasks.active
        self._check_vocabulary()
        with torch.device("meta"):
            outline = build_model(self.config.model, self.vocabulary)
        self._inherited = inherited_weights(outline, self.config, spec.init)
        self.idle_parts = outline.idle_parts(self.subtasks)
        self.untrained = tuple(sorted(self.idle_parts - set(map(part_of, self._inherited))))

        self.feeds = {
            name: self._feed(name, settings, self._training_corpora(settings), training=True)
            for name, settings in self.subtasks.items()
        }
        self.valid_feeds = {
            name: self._feed(name, settings, self._corpora(spec.valid, settings), training=False)
            for name, settings in self._validated_subtasks().items()
        }
        self.updates_per_epoch = next(iter(self.feeds.values())).updates_per_epoch
        by_epochs = self.config.max_epochs and self.config.max_epochs * self.updates_per_epoch
        self.total_updates = min(filter(None, [self.config.max_updates, by_epochs]))
        self.progress = self._resume()

    @property
    def is_finished(self) -> bool:
        return self.progress.is_finished(self.total_updates, self.config.patience)

    def build_model(self) -> Model:
        model = build_model(self.config.model, self.vocabulary)
        weights, self._inherited = self._inherited, {}
        if self._features and self._features.cmvn is not None:
            weights["cmvn"] = torch.from_numpy(self._features.cmvn)
        model.load_state_dict(model.state_dict() | weights)
        for part in self.idle_parts:
            model.get_submodule(part).requires_grad_(False)
        return model

    def _check_vocabulary(self) -> None:
        if self.config.model.ctc_head and len(self.vocabulary.languages) > 1:
            raise UserError(
                "CTC reads the encoder, which is not told the target language; "
                "train one language at a time, or set the subtask's ctc to 0"
            )
        s2t, vocabulary = self.config.subtasks.s2t, self.vocabulary
        if s2t and s2t.shuffle_words and vocabulary.source_language not in vocabulary.languages:
            raise UserError("subtasks.s2t.shuffle_words is only for recognition; set it to 0")
        method, units = self.config.model.method, self.vocabulary.source_units
        reads_source = any("source" in each.needs | each.uses for each in self.subtasks.values())
        if reads_source and units != SOURCE_UNITS[method]:
            raise UserError(
                f"{method} reads {SOURCE_UNITS[method]} but {self.spec.text} holds {units}; "
                f"run stage 3 with --method {method}"
            )

    def _feed(self, name: str, settings: Subtask, corpora: list[Corpus], training: bool) -> Feed:
        model = self.config.model
        features = self._features if isinstance(settings, SpeechSubtask) else None
        sizes = model.max_tokens, model.speech_width
        maker = ExampleMaker(settings, self.vocabulary, features, *sizes, training)
        return Feed(name, maker, corpora, self.config.seed, self.config.language_alpha)

    def _validated_subtasks(self) -> dict[str, Subtask]:
        """A subtask that decodes speech is validated as it is used: on the speech alone."""
        validated: dict[str, Subtask] = {}
        for name, settings in self.subtasks.items():
            if isinstance(settings, S2t):
                plain = S2t(seconds=settings.seconds, label_smoothing=settings.label_smoothing)
                validated.setdefault("s2t", plain)
            else:
                validated[name] = settings
        return validated if self.spec.valid else {}

    def _training_corpora(self, settings: Subtask) -> list[Corpus]:
        names = self.spec.train
        if isinstance(settings, Ssl):
            names = self.spec.unlabelled or names
        elif isinstance(settings, TextSubtask):
            names = () if settings.corpora == "text_only" else names
            names += () if settings.corpora == "labelled" else self.spec.text_only
        return self._corpora(names, settings)

    def _corpora(self, names: tuple[str, ...], settings: Subtask) -> list[Corpus]:
        if isinstance(settings, Ssl):
            return list(map(self.dump.unlabelled, names))
        aligned = "alignment" in settings.needs | settings.uses
        corpora = []
        for name in names:
            by_language = self.dump.labelled(name, self.vocabulary, aligned)
            if missing := [part for part in sorted(settings.needs) if not by_language[0].has(part)]:
                log.info("%s has %s, so a subtask passes over it", name, LACKS[missing[0]])
                continue
            corpora += by_language if "target" in settings.needs else by_language[:1]
        return corpora

    @cached_property
    def _features(self) -> Features | None:
        if isinstance(self.config.model, LmConfig):
            return None
        frontend = self.config.model.frontend
        if not any(isinstance(settings, SpeechSubtask) for settings in self.subtasks.values()):
            return None
        if not (isinstance(frontend, FbankConfig) and frontend.cmvn == "global"):
            return Features(frontend)
        if "cmvn" in self._inherited:
            return Features(frontend, self._inherited["cmvn"].numpy())
        indexes = [self.dump.unlabelled(name).speech for name in self.spec.train]
        return Features.with_global_cmvn(frontend, list(filter(None, indexes)), _CMVN_UTTERANCES)

    def _resume(self) -> Progress:
        feeds = {"data": self.feeds, "dev data": self.valid_feeds}
        inputs: dict[str, Any] = {
            f"the {kind} of {name}": digest([corpus.content for corpus in feed.all_corpora])
            for kind, group in feeds.items()
            for name, feed in group.items()
        }
        inputs["the vocabulary"] = self.vocabulary.digest
        inputs["the initial model"] = digest(*(find_model(p) / WEIGHTS for p in self.spec.init))
        fresh = Progress(config=self.config, inputs=inputs, untrained=self.untrained)
        stored = read_progress(self.folder)
        if stored is None:
            return fresh
        before, now = _fixed_settings(stored.config), _fixed_settings(self.config)
        changes = [
            f"{key} ({before.get(key)} → {now.get(key)})"
            for key in {**before, **now}
            if before.get(key) != now.get(key)
        ] or [name for name in inputs if inputs[name] != stored.inputs.get(name)]
        if changes:
            raise UserError(
                f"{some(changes)} changed since {self.folder} was started; "
                "start a new experiment with --tag NAME, or delete that folder"
            )
        return stored.model_copy(update={"config": self.config})


def _fixed_settings(config: TrainConfig) -> dict[str, Any]:
    return dict(flatten(config.model_dump(mode="json", exclude=_FREE_TO_CHANGE)))
