"""The interface of an objective, and of the auxiliary losses that can be added to one."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat
from torch import Tensor

from stpt.components.config import HeadConfig, ModelConfig
from stpt.components.model import Model
from stpt.core.choices import Extension, OpenSection
from stpt.core.registry import Registry
from stpt.nn.losses import summed_cross_entropy
from stpt.nn.packed import Sequences
from stpt.objectives.batch import Batch, BatchShape, Example, collate_targets, collate_tokens, join
from stpt.objectives.context import Context, Item, Sets
from stpt.storage.dump import Corpus
from stpt.text.vocabulary import Vocabulary

LACKS = {
    "speech": "no audio",
    "source": "no transcript",
    "target": "no target",
    "alignment": "no alignment",
}
"""The parts of a `Corpus` that an objective can need, and how to say that one is missing."""


class Loss(NamedTuple):
    total: Tensor
    """Summed over whatever `Objective.count` counts."""
    stats: dict[str, Tensor]
    """Means to log, such as the accuracy."""
    hidden: Tensor | None = None
    """The decoder's output."""
    memory: Sequences | None = None
    """What the decoder attended to."""
    layers: Sequence[Sequences] = ()
    """Each encoder layer's output, for the speech."""


class Auxiliary(Extension):
    """A loss that shares the batches and the forward pass of the subtask that it is a key of."""

    registry = Registry(
        "auxiliaries",
        ctc="stpt.objectives.target_ctc:TargetCtc",
        transcript_ctc="stpt.objectives.transcript_ctc:TranscriptCtc",
        rdrop="stpt.objectives.rdrop:RDrop",
    )
    order: ClassVar[int] = 1
    """A higher one wraps the loss of the lower ones."""
    is_validated: ClassVar[bool] = False
    """Whether it also runs on the dev set."""

    weight: PositiveFloat = 1.0

    @property
    def transcript_units(self) -> str | None:
        """The tokenizer in which stage 3 must prepare each item's `transcript`, if any."""
        return None

    def heads(self) -> dict[str, HeadConfig]:
        """The output layers that the model needs for it, by name."""
        return {}

    def check_use(self, objective: "Objective", model: ModelConfig) -> None:
        """Raises ValueError if it cannot be added there."""

    def check_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Likewise, once stage 3 has run."""

    def add_to_example(self, example: Example, item: Item) -> None: ...

    def add_to_batch(self, batch: Batch, examples: Sequence[Example]) -> None: ...

    @abstractmethod
    def loss(self, model: Any, batch: Batch, inner: Callable[[], Loss]) -> Loss:
        """Each call of `inner` runs the model, and gives the subtask's loss so far."""


class Objective(Extension, OpenSection):
    """The settings of one subtask, and all that follows from them."""

    registry = Registry(
        "objectives",
        s2t="stpt.objectives.s2t:S2t",
        t2t="stpt.objectives.t2t:T2t",
        ssl="stpt.objectives.ssl:Ssl",
        s2p="stpt.objectives.s2p:S2p",
        paired="stpt.objectives.paired:Paired",
        mixup="stpt.objectives.mixup:Mixup",
        lm="stpt.objectives.lm:Lm",
    )
    open_to = Auxiliary.registry
    __pydantic_extra__: dict[str, Auxiliary] = Field(init=False)

    order: ClassVar[int]
    """Among a run's subtasks, the lowest defines an epoch and ranks checkpoints."""
    network: ClassVar[type[Model]]
    """The kind of model that it can train."""
    appends_source_eos: ClassVar[bool] = False
    """Whether the transcript that it reads ends in `</s>`."""

    weight: PositiveFloat = 1.0
    """Multiplies the subtask's summed loss."""

    # What it asks of the recipe and of the model.

    @property
    @abstractmethod
    def needs(self) -> set[str]:
        """An item trains it only if it has all of these parts; see `LACKS`."""

    @property
    def uses(self) -> set[str]:
        """The parts that are loaded for the items that have them."""
        return self.needs

    @property
    def trains(self) -> set[str]:
        """The roles of the model's parts that it gives a gradient."""
        roles = {"speech": "speech", "source": "text", "target": "decoder"}
        return {role for part, role in roles.items() if part in self.uses}

    @property
    def auxiliaries(self) -> dict[str, Auxiliary]:
        return dict(sorted(self.__pydantic_extra__.items(), key=lambda pair: pair[1].order))

    @property
    def transcript_units(self) -> set[str]:
        return {units for each in self.auxiliaries.values() if (units := each.transcript_units)}

    def heads(self) -> dict[str, HeadConfig]:
        """The output layers that the model needs for it, by name."""
        return {k: head for each in self.auxiliaries.values() for k, head in each.heads().items()}

    def check_model(self, model: ModelConfig) -> None:
        """Raises ValueError if its settings do not suit that model."""
        for name, auxiliary in self.auxiliaries.items():
            try:
                auxiliary.check_use(self, model)
            except ValueError as error:
                raise ValueError(f"{name} {error}") from None

    def check_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Likewise, once stage 3 has run."""
        for auxiliary in self.auxiliaries.values():
            auxiliary.check_vocabulary(vocabulary)

    def describe(self) -> dict[str, Any]:
        """What the trained model's `Description` must record of it."""
        return {}

    # Which rows it trains on.

    @property
    @abstractmethod
    def budget(self) -> float:
        """For one update, in the unit of `sizes`."""

    @abstractmethod
    def sizes(self, corpus: Corpus) -> np.ndarray:
        """Each row's share of the budget."""

    def training_sets(self, sets: Sets) -> tuple[str, ...]:
        return sets.train

    def unusable(self, corpus: Corpus, context: Context) -> Iterator[tuple[str, np.ndarray]]:
        """Each reason to leave rows out, and a mask of those rows."""
        for part in filter(self.needs.__contains__, LACKS):
            # A dev set is never filtered; it only lacks the losses that cannot be computed.
            if context.training or part in ("source", "alignment"):
                yield LACKS[part], corpus.lengths(part) == 0
        longest = context.model.max_tokens
        for part in ("source", "target"):
            if context.training and part in self.uses and corpus.has(part):
                prompt = context.vocabulary.prompt(corpus.language) if part == "target" else []
                yield f"{part} over {longest} tokens", corpus.lengths(part) >= longest - len(prompt)

    def footprints(
        self, corpus: Corpus, rows: np.ndarray, context: Context, worst: bool = False
    ) -> dict[str, np.ndarray]:
        """By the fields of `Footprint`: before augmentation, or with the `worst` that it can do."""
        footprints = {"items": np.ones(len(rows), np.int64)}
        if "source" in self.uses:
            lengths = corpus.lengths("source", rows) if corpus.has("source") else 0
            footprints["source"] = footprints["items"] + lengths
        if "target" in self.needs:
            prompt = context.vocabulary.prompt(corpus.language)
            footprints["target"] = corpus.lengths("target", rows) + 1 + len(prompt)
        return footprints

    # From a row to a loss. A subclass extends these four.

    def example(self, item: Item) -> Example:
        example, vocabulary = Example(id=item.corpus.id(item.row)), item.context.vocabulary
        if "source" in self.uses:
            example.source = item.tokens("source")
            example.has_source = len(example.source) > 0
            if self.appends_source_eos or not example.has_source:
                example.source = np.append(example.source, vocabulary.source.eos)
        if "target" in self.needs:
            prompt = np.array(vocabulary.prompt(item.corpus.language), int)
            example.target = np.concatenate(
                [prompt, item.tokens("target"), [vocabulary.target.eos]]
            )
            example.unscored = len(prompt)
        return example

    def collate(
        self, examples: Sequence[Example], context: Context, shape: BatchShape | None = None
    ) -> Batch:
        """Without a `shape`, the batch is exactly as large as its examples."""
        seconds, vocabulary = sum(example.seconds for example in examples), context.vocabulary
        batch = Batch(objective=self, ids=[example.id for example in examples], seconds=seconds)
        if sources := [each.source for each in examples if each.source is not None]:
            batch.source_counts = list(map(len, sources))
            batch.source = collate_tokens(
                sources, vocabulary.source, shape.of("source") if shape else None
            )
            has_source = np.array([example.has_source for example in examples])
            batch.has_source = join([has_source], batch.source.layout.slots)
        if targets := [each.target for each in examples if each.target is not None]:
            batch.target_counts, unscored = list(map(len, targets)), [e.unscored for e in examples]
            batch.target = collate_targets(
                targets, unscored, vocabulary.target, shape.of("target") if shape else None
            )
        return batch

    def count(self, batch: Batch) -> int:
        """What the loss is a sum over. It is known before the forward pass."""
        return batch.target.count

    @abstractmethod
    def loss(self, model: Any, batch: Batch) -> Loss:
        """`model` is a `network`."""

    # The same, with the auxiliary losses.

    def full_example(self, item: Item) -> Example:
        example = self.example(item)
        for auxiliary in self.auxiliaries.values():
            auxiliary.add_to_example(example, item)
        return example

    def full_batch(
        self, examples: Sequence[Example], context: Context, shape: BatchShape | None = None
    ) -> Batch:
        batch = self.collate(examples, context, shape)
        for auxiliary in self.auxiliaries.values():
            auxiliary.add_to_batch(batch, examples)
        return batch

    def full_loss(self, model: Model, batch: Batch) -> Loss:
        compute = partial(self.loss, model, batch)
        for auxiliary in self.auxiliaries.values():
            compute = partial(auxiliary.loss, model, batch, compute)
        return compute()

    # Validation.

    def for_validation(self, name: str) -> tuple[str, "Objective"]:
        """The subtask that stands for it on the dev set."""
        return name, self

    def controls(self, examples: Sequence[Example]) -> dict[str, list[Example]]:
        """Spoilt versions of a dev batch. The rise in loss on each is logged under its key."""
        return {}

    def diagnose(self, stats: Mapping[str, float]) -> list[str]:
        """Warnings of silent failures, from its dev statistics."""
        return []


def decoder_loss(model: Model, batch: Batch, memory: Sequences | None, smoothing: float) -> Loss:
    """The cross-entropy of the batch's target."""
    hidden, target = model.decoder(batch.target, memory), batch.target
    loss, correct = model.compiled(summed_cross_entropy)(
        hidden, model.decoder.logits, target.gold, smoothing
    )
    return Loss(loss, {"acc": correct / target.count}, hidden, memory)
