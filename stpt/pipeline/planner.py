"""Derives a recipe's graph from its options, its method, and what its objectives need."""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from stpt.core.errors import UserError
from stpt.core.settings import flatten, read_settings, split_words
from stpt.methods.method import Stage, find_method
from stpt.objectives.context import Sets
from stpt.pipeline.graph import Decoding, Graph, Preparation, Tokenising, Training
from stpt.pipeline.options import DECODING, TRAINING_STAGES, Options
from stpt.storage.datadir import DataDir
from stpt.storage.dump import transcript_dir
from stpt.storage.model_folder import MODEL, find_model
from stpt.text.tokenizer import find_tokenizer
from stpt.text.vocabulary import TRANSCRIPT, Vocabulary
from stpt.train.config import TrainConfig

_DATA = Path("data")
_CLASS = re.compile(r"([\w.]+):\w+")
_LANGUAGE_MODEL = Stage("lm", is_separate=True)
_WITH_NEEDS = {3, 4}
"""The stages whose work follows from the training configurations."""


class Planner:
    def __init__(self, options: Options) -> None:
        if not options.languages:
            raise UserError("--tgt_lang needs a language")
        self.options, self.method = options, find_method(options.method)
        self.sets = Sets(
            train=options.sets(options.train_set),
            valid=options.sets(options.valid_set),
            unlabelled=options.sets(options.unlabelled_sets),
            text_only=options.sets(options.text_only_sets),
        )
        self.finetune_sets = options.sets(options.finetune_set) or self.sets.train
        self.test, self.text_test = map(options.sets, (options.test_sets, options.text_test_sets))
        spoken = "" if options.src_lang == "en" else f"{options.src_lang}_"
        self.corpus_name = spoken + "-".join(options.languages)
        self.audio = options.dumpdir / options.feats_type
        self.text = options.dumpdir / f"text_{self.corpus_name}"
        self.asr_text = options.dumpdir / f"asr_text_{self.corpus_name}"
        self.given = Path(options.init_model) if options.init_model else None
        self.stages: dict[str, Stage] = {stage.name: stage for stage in self._configured_stages()}
        self.trainings = list(self._trainings())

    def graph(self) -> Graph:
        options, own = self.options, [each for each in self.trainings if each.name != "lm"]
        chain = [each.folder for each in own if not self.stages[each.name].is_separate]
        final = chain[-1] if chain else self.given
        lm = next((each.folder for each in self.trainings if each.name == "lm"), None)
        has_recogniser = any(stage.is_recogniser for stage in self.method.stages())
        return Graph(
            stages=options.stages,
            is_provisional=has_recogniser and not options.require_transcripts,
            plugins=sorted(self._named_modules()),
            preparation=self._preparation(),
            trainings=self.trainings,
            decodings=list(self._decodings(final, lm)),
            analysed=[
                e.folder for e in own if options.analyze and e.number > 5 and e.folder in chain
            ],
            final=final,
            lm=lm,
            packed=options.expdir / self._tagged("packed"),
        )

    @cached_property
    def configs(self) -> dict[Training, TrainConfig]:
        """Of the trainings that are run, or prepared for. A mistake in one should not wait for
        the stages before it."""
        stages = set(self.options.stages)
        return {
            each: TrainConfig.load(each.config, split_words(each.overrides))
            for each in self.trainings
            if each.number in stages or (stages & _WITH_NEEDS and not self._waits_for_a_model(each))
        }

    def _waits_for_a_model(self, training: Training) -> bool:
        """`model:` may name the folder of a stage that has yet to run."""
        model = read_settings(training.config, split_words(training.overrides)).get("model")
        untrained = (each.folder for each in self.trainings if not (each.folder / MODEL).exists())
        return isinstance(model, str) and any(map(Path(model).is_relative_to, untrained))

    def aligned_sets(self, training: Training) -> Iterator[str]:
        sets = self.sets.model_copy(update={"train": training.train})
        for objective in self.configs[training].subtasks.active.values():
            if "alignment" in objective.uses:
                yield from (*objective.training_sets(sets), *sets.valid)

    # Stages 5 to 8.

    def _configured_stages(self) -> Iterator[Stage]:
        own = {stage.name: stage for stage in (*self.method.stages(), _LANGUAGE_MODEL)}
        for name in TRAINING_STAGES:
            if not self.options.training(name)[0] or (name == "bitext" and not self.sets.text_only):
                continue
            if name not in own:
                raise UserError(
                    f"--method {self.options.method} has no {name} stage; leave out --{name}_config"
                )
            if not own[name].is_recogniser or self._has_transcripts():
                yield own[name]

    def _has_transcripts(self) -> bool:
        """Until stage 1 has run, it is taken to."""
        folders, spoken = [_DATA / name for name in self.sets.train], self.options.src_lang
        if self.options.require_transcripts or not all(map(Path.exists, folders)):
            return True
        return any(DataDir(folder).text_file(spoken, spoken) for folder in folders)

    def _trainings(self) -> Iterator[Training]:
        starts = [self.given] if self.given else []
        for name, stage in self.stages.items():
            config, overrides = self.options.training(name)
            folder = self._experiment(name)
            yield Training(
                number=TRAINING_STAGES[name],
                name=name,
                folder=folder,
                config=config,
                overrides=overrides,
                text=self.asr_text if stage.is_recogniser else self.text,
                train=self.finetune_sets if name == "finetune" else self.sets.train,
                init=() if stage.is_separate else starts,
            )
            starts = [*starts, folder] if stage.is_separate else [folder]

    def _experiment(self, name: str) -> Path:
        """One before --stage is shared with untagged runs, unless it has this tag itself. To decode
        under a tag, the last model or the language model must have it."""
        options, plain = self.options, f"{name}_{self.corpus_name}"
        tagged = options.expdir / self._tagged(plain)
        last = max((TRAINING_STAGES[each] for each in self.stages if each != "lm"), default=0)
        has_tagged_lm = (options.expdir / self._tagged(f"lm_{self.corpus_name}")).is_dir()
        is_decoded = (
            TRAINING_STAGES[name] == last and options.stage >= DECODING and not has_tagged_lm
        )
        is_own = TRAINING_STAGES[name] >= options.stage or is_decoded or tagged.is_dir()
        return tagged if is_own else options.expdir / plain

    def _tagged(self, name: str) -> str:
        return f"{name}_{self.options.tag}" if self.options.tag else name

    # Stages 1 to 4.

    def _preparation(self) -> Preparation:
        sets, options = self.sets, self.options
        labelled = _distinct(*sets.train, *self.finetune_sets, *sets.valid)
        aligned = [name for each in self.configs for name in self.aligned_sets(each)]
        if options.analyze and self.method.source_units != "none":
            aligned += sets.valid
        spoken = _distinct(*labelled, *self.test, *sets.unlabelled)
        return Preparation(
            labelled=_distinct(*labelled, *self.test, *self.text_test),
            held_out=_distinct(*sets.valid, *self.test, *self.text_test),
            unlabelled=sets.unlabelled,
            text_only=sets.text_only,
            valid=sets.valid,
            audio=self.audio,
            spoken=() if options.feats_type == "none" else spoken,
            tokenisings=_distinct(*self._tokenisings(labelled)),
            text=self.text,
            aligned=() if options.aligner == "none" else _distinct(*aligned),
            aligner_sets=sets.train,
        )

    def _tokenisings(self, labelled: tuple[str, ...]) -> Iterator[Tokenising]:
        options, trained = self.options, _distinct(*self.sets.train, *self.finetune_sets)
        text_only = self.sets.text_only if self.method.learns_vocabulary_from_text_only else ()
        main = Tokenising(
            folder=self.text,
            languages=options.languages,
            source=self.method.source_units,
            token_type=options.token_type,
            size=options.nbpe,
            learnt_from=_distinct(*trained, *text_only),
            sets=_distinct(*labelled, *self.sets.text_only, *self.text_test),
            from_model=self.given if options.init_vocabulary else None,
        )
        yield main
        for training, config in self.configs.items():
            spoken: dict[str, Any] = {"languages": (options.src_lang,), "source": "none"}
            if training.text == self.asr_text:
                own = {"folder": training.text, "size": options.asr_nbpe, "source": main.source}
                yield main.model_copy(update=spoken | own)
            if units := config.transcript_units:
                own = {
                    "folder": transcript_dir(training.text, units),
                    "token_type": units,
                    "learnt_from": trained,
                    "sets": labelled,
                    "from_model": _transcript_vocabulary(main.from_model, units),
                }
                yield main.model_copy(update=spoken | own)

    # Stage 9.

    def _decodings(self, final: Path | None, lm: Path | None) -> Iterator[Decoding]:
        tag = self.options.inference_tag
        if self.text_test:
            models = [each.folder for each in self.trainings if each.number == 5]
            if not models:
                raise UserError("--text_test_sets needs a text model; give --text_config")
            yield Decoding(
                model=models[-1],
                is_experiment=True,
                out=models[-1] / f"{tag}_text",
                sets=self.text_test,
                input="text",
                dump=self.text,
            )
        if not (self.test and final):
            return
        speech = partial(Decoding, sets=self.test, input="audio", dump=self.audio)
        for each in self.trainings:
            if self.stages[each.name].is_recogniser and each.folder != final:
                yield speech(model=each.folder, is_experiment=True, out=each.folder / tag)
        # A model that was only given, not trained, is decoded into a folder of its own.
        is_trained = final != self.given
        folder = final if is_trained else self.options.expdir / f"given_{final.name}"
        yield speech(model=final, is_experiment=is_trained, out=folder / tag)
        if lm:
            yield speech(model=final, is_experiment=is_trained, out=folder / f"{tag}_lm", lm=lm)

    def _named_modules(self) -> set[str]:
        names: list[Any] = [self.options.method, self.options.token_type]
        for each in self.trainings:
            if each.config.exists():
                values = flatten(read_settings(each.config, split_words(each.overrides)))
                names += [value for _, value in values]
        return {match[1] for name in names if (match := _CLASS.fullmatch(str(name)))}


def _transcript_vocabulary(model: Path | None, units: str) -> Path | None:
    """The folder of the model's own, if it is in these units."""
    folder = model and find_model(model)
    transcript = folder and Vocabulary.load(folder).transcript
    is_same = transcript and type(transcript.target) is find_tokenizer(units)
    return folder / TRANSCRIPT if folder and is_same else None


def _distinct[T](*items: T) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
