"""One run, put together: its vocabulary, feeds, initial weights, length and progress."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from stpt.components.config import SpeechModelConfig
from stpt.components.model import Model
from stpt.core.errors import UserError
from stpt.methods.folder import part_of
from stpt.objectives.context import Context
from stpt.objectives.objective import Objective
from stpt.storage.dump import Dump
from stpt.storage.model_folder import Description
from stpt.text.prepare import load_vocabulary
from stpt.train.corpora import global_cmvn, open_corpora
from stpt.train.feed import Feed
from stpt.train.groups import frozen_parameters
from stpt.train.initial import inherited_weights
from stpt.train.job import TrainingJob
from stpt.train.progress import Progress
from stpt.train.resuming import input_digests, resume


class Experiment:
    """Constructing one checks everything that can be checked before training."""

    def __init__(self, job: TrainingJob) -> None:
        self.job, self.config, self.folder = job, job.config, job.folder
        self.dump = Dump(job.audio, job.text)
        self.vocabulary = load_vocabulary(job.text, self.config.transcript_units)
        self.subtasks = self.config.subtasks.active
        self._check_vocabulary()
        with torch.device("meta"):
            outline = self.config.model.build(self.vocabulary)
        self._inherited = inherited_weights(outline, self.config, job.init)
        roles = {role for objective in self.subtasks.values() for role in objective.trains}
        idle = outline.idle_parts(roles)
        self.untrained = tuple(sorted(idle - set(map(part_of, self._inherited))))
        self._frozen = frozen_parameters(outline, self.config, idle)

        self.feeds = {
            name: self._feed(name, objective, objective.training_sets(job), training=True)
            for name, objective in self.subtasks.items()
        }
        self.valid_feeds: dict[str, Feed] = {}
        for name, objective in (each.for_validation(key) for key, each in self.subtasks.items()):
            if job.valid and name not in self.valid_feeds:
                self.valid_feeds[name] = self._feed(name, objective, job.valid, training=False)
        self.updates_per_epoch = next(iter(self.feeds.values())).updates_per_epoch
        by_epochs = self.config.max_epochs and self.config.max_epochs * self.updates_per_epoch
        self.total_updates = min(filter(None, [self.config.max_updates, by_epochs]))
        self.progress = resume(job, self._fresh_progress())

    @property
    def is_finished(self) -> bool:
        return self.progress.is_finished(self.total_updates, self.config.patience)

    def build_model(self) -> Model:
        model = self.config.model.build(self.vocabulary)
        weights = self._inherited | ({} if self._cmvn is None else {"cmvn": self._cmvn})
        model.load_state_dict(model.state_dict() | weights)
        self._inherited = {}
        for name in self._frozen:
            model.get_parameter(name).requires_grad_(False)
        return model

    def _check_vocabulary(self) -> None:
        model, units = self.config.model, self.vocabulary.source_units
        for name, objective in self.subtasks.items():
            try:
                objective.check_vocabulary(self.vocabulary)
            except ValueError as error:
                raise UserError(f"subtasks.{name}: {error}") from None
            if "source" in objective.uses and units != model.source_units:
                raise UserError(
                    f"{model.method} reads {model.source_units} but {self.job.text} holds {units}; "
                    f"run stage 3 with --method {model.method}"
                )

    def _feed(self, name: str, objective: Objective, sets: Sequence[str], training: bool) -> Feed:
        model, features = self.config.model, None
        if "speech" in objective.needs and isinstance(model, SpeechModelConfig):
            cmvn = None if self._cmvn is None else self._cmvn.numpy()
            features = model.encoder_config.frontend.features(cmvn)
        context = Context(model, self.vocabulary, features, training)
        corpora = open_corpora(self.dump, sets, objective, self.vocabulary)
        if (
            training
            and objective.transcript_units
            and not any(c.has("transcript") for c in corpora)
        ):
            raise UserError(
                f"subtasks.{name}: no training set has transcripts for its CTC; add some"
            )
        return Feed(name, objective, context, corpora, self.config.seed, self.config.language_alpha)

    @cached_property
    def _cmvn(self) -> Tensor | None:
        """An inherited encoder keeps the statistics that it was trained with."""
        model, hears = self.config.model, any("speech" in e.needs for e in self.subtasks.values())
        if not (hears and isinstance(model, SpeechModelConfig)):
            return None
        if not model.encoder_config.frontend.has_global_cmvn:
            return None
        if "cmvn" in self._inherited:
            return self._inherited["cmvn"]
        return torch.from_numpy(global_cmvn(self.dump, self.job.train))

    def _fresh_progress(self) -> Progress:
        facts = {
            key: fact for each in self.subtasks.values() for key, fact in each.describe().items()
        }
        config = self.config.to_dict()
        return Progress(
            config=config,
            description=Description(model=config["model"], untrained=self.untrained, **facts),
            inputs=input_digests(self.job, self.vocabulary, self.feeds, self.valid_feeds),
        )
