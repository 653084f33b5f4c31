"""Selects, loads and augments the items of one subtask."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stpt.align.labels import NO_WORD
from stpt.config.subtasks import (
    Mixup,
    Paired,
    S2p,
    S2t,
    SpeechSubtask,
    Ssl,
    Subtask,
    T2t,
    TextSubtask,
)
from stpt.data.audio import RATE, change_speed
from stpt.data.corpus import Corpus
from stpt.data.features import Features
from stpt.data.masking import draw_distractors, span_mask, specaugment
from stpt.data.packing import Example
from stpt.errors import UserError, suggest
from stpt.text.noise import infill_noise, replace_noise
from stpt.text.symbols import EOS, MASK, SPECIALS, UNK, WORD_START
from stpt.text.vocabulary import Vocabulary

_MIN_TIME_SPANS = 2
LACKS = {
    "speech": "no audio",
    "source": "no transcript",
    "target": "no target",
    "alignment": "no alignment",
}


@dataclass(frozen=True)
class ExampleMaker:
    settings: Subtask
    vocabulary: Vocabulary
    features: Features | None
    max_tokens: int
    speech_width: int
    training: bool = True

    def __post_init__(self) -> None:
        symbols = self.vocabulary.source_symbols
        if isinstance(self.settings, T2t) and self.settings.noise != "none":
            symbol = MASK if self.settings.noise == "bart" else self.settings.noise_symbol
            if symbol not in symbols:
                advice = suggest(symbol, symbols[:10])
                raise UserError(f"the noise needs '{symbol}', which the source lacks; {advice}")

    @property
    def budget(self) -> float:
        """For one update, in the unit of `sizes`."""
        if isinstance(self.settings, SpeechSubtask):
            return self.settings.seconds * RATE
        assert isinstance(self.settings, TextSubtask)
        return self.settings.tokens

    def parts(self, corpus: Corpus) -> list[str]:
        return [p for p in LACKS if p in self.settings.needs | self.settings.uses and corpus.has(p)]

    def unusable(self, corpus: Corpus) -> Iterator[tuple[str, np.ndarray]]:
        """Each reason to leave rows out, and a mask of those rows."""
        for part in filter(self.settings.needs.__contains__, LACKS):
            # A dev set is never filtered; it only lacks the losses that cannot be computed.
            if self.training or part in ("source", "alignment"):
                yield LACKS[part], corpus.lengths(part) == 0
        if not self.training:
            if corpus.speech and self.features and not isinstance(self.settings, Ssl):
                corpus.speech.refuse_overlong()
            return
        for part in filter(("source", "target").__contains__, self.parts(corpus)):
            limit = self.max_tokens - 1 - len(self._prefix(corpus) if part == "target" else [])
            yield f"{part} over {self.max_tokens} tokens", corpus.lengths(part) > limit
        if isinstance(self.settings, SpeechSubtask):
            shortest, longest = self.settings.min_seconds, self.settings.max_seconds
            yield f"under {shortest:g} s", corpus.lengths("speech") < round(shortest * RATE)
            if not isinstance(self.settings, Ssl):
                yield f"over {longest:g} s", corpus.lengths("speech") > round(longest * RATE)
        if isinstance(self.settings, S2p) and self.settings.loss == "ctc" and self.features:
            fastest = (corpus.lengths("speech") / max(self.settings.speeds)).astype(int)
            frames = self.features.count_frames(fastest)
            yield "more phonemes than frames", corpus.lengths("source") > frames

    def sizes(self, corpus: Corpus) -> np.ndarray:
        """Each row's share of the budget, in samples or tokens; zero for rows left out."""
        if isinstance(self.settings, SpeechSubtask):
            sizes = np.maximum(1, self._cropped(corpus.lengths("speech")))
        else:
            sizes = corpus.lengths(self.parts(corpus)[0]) + 1
        for _, rows in self.unusable(corpus):
            sizes[rows] = 0
        return sizes.astype(np.int32, copy=False)

    def footprints(self, corpus: Corpus, rows: np.ndarray, worst: bool = False) -> np.ndarray:
        """[rows, `Sizes`] before augmentation, or with the `worst` that it can do."""
        footprints = np.zeros((len(rows), 4), np.int64)
        footprints[:, 0] = 1
        if isinstance(self.settings, SpeechSubtask) and self.features:
            speed = min(self.settings.speeds) if worst else np.mean(self.settings.speeds)
            samples = np.ceil(self._cropped(corpus.lengths("speech", rows)) / speed).astype(int)
            footprints[:, 1] = self.features.count_frames(samples)
        if {"source"} & (self.settings.needs | self.settings.uses):
            footprints[:, 2] = 1 + (corpus.lengths("source", rows) if corpus.source else 0)
            if worst and isinstance(self.settings, T2t) and self.settings.noise == "bart":
                footprints[:, 2] = self._longest_noised(footprints[:, 2] - 1) + 1
        if "target" in self.settings.needs:
            footprints[:, 3] = corpus.lengths("target", rows) + 1 + len(self._prefix(corpus))
        return footprints

    def make(self, corpus: Corpus, row: int, rng: np.random.Generator) -> Example:
        example, wanted = Example(corpus.id(row)), self.settings.needs | self.settings.uses
        if isinstance(self.settings, SpeechSubtask):
            self._add_speech(example, corpus, row, self.settings, rng)
        if "alignment" in self.settings.needs and corpus.alignment:
            example.labels = corpus.alignment.frame_labels(row, example.frames)
        if "source" in wanted:
            tokens = corpus.source[row] if corpus.source else np.zeros(0, int)
            example.has_source = len(tokens) > 0
            example.source = self._noised(tokens, rng)
            if self._closes_source or not example.has_source:
                example.source = np.append(example.source, EOS)
        if isinstance(self.settings, Mixup):
            self._add_spans(example, corpus, row, rng)
        if "target" in wanted and corpus.target:
            prefix = np.array(self._prefix(corpus), int)
            example.target = np.concatenate([prefix, corpus.target[row], [EOS]])
            example.unscored = len(prefix)
        if isinstance(self.settings, S2t) and self.settings.shuffle_words and self.training:
            self._shuffle_words(example, corpus, row, self.settings.shuffle_words, rng)
        return example

    @property
    def _closes_source(self) -> bool:
        if isinstance(self.settings, T2t):
            return self.settings.source_eos
        return isinstance(self.settings, Paired)

    def _add_spans(
        self, example: Example, corpus: Corpus, row: int, rng: np.random.Generator
    ) -> None:
        """An utterance without an alignment is one span, which always keeps its speech."""
        assert example.source is not None
        starts = np.flatnonzero(self._starts_word[example.source])
        ends, words = corpus.alignment.word_spans(row) if corpus.alignment else (np.zeros(0),) * 2
        is_word = words != NO_WORD
        example.has_source = 0 < len(starts) == is_word.sum()
        if not example.has_source:
            example.spans = np.array([[0, 1, 0, 0, -1]], np.float32)
            return
        token_ends = np.append(starts, len(example.source))[np.cumsum(is_word)]
        columns = [np.append(0, ends[:-1]), ends, np.append(0, token_ends[:-1]), token_ends]
        example.spans = np.stack([*columns, rng.random(len(ends))], axis=1, dtype=np.float32)

    def _shuffle_words(
        self, example: Example, corpus: Corpus, row: int, chance: float, rng: np.random.Generator
    ) -> None:
        assert example.signal is not None and corpus.target is not None
        is_transcript = corpus.language == self.vocabulary.source_language
        if not (is_transcript and corpus.alignment and rng.random() < chance):
            return
        tokens = corpus.target[row]
        starts = np.flatnonzero(self._piece_starts_word[tokens])
        ends, words = corpus.alignment.word_spans(row)
        places = np.flatnonzero(words != NO_WORD)
        if len(starts) != len(places) or not len(places):
            return
        order, spans = rng.permutation(len(places)), np.arange(len(ends))
        spans[places] = places[order]  # Silences stay where they are.
        sounds = np.split(example.signal, np.rint(ends[:-1] * len(example.signal)).astype(int))
        example.signal = np.concatenate([sounds[span] for span in spans])
        spelt = np.split(tokens, starts[1:])
        prefix = np.array(self._prefix(corpus), int)
        example.target = np.concatenate([prefix, *(spelt[word] for word in order), [EOS]])

    def _prefix(self, corpus: Corpus) -> list[int]:
        return self.vocabulary.prefix(corpus.language)

    def _cropped(self, samples: np.ndarray) -> np.ndarray:
        if isinstance(self.settings, Ssl):
            return np.minimum(samples, round(self.settings.max_seconds * RATE))
        return samples

    def _add_speech(
        self,
        example: Example,
        corpus: Corpus,
        row: int,
        settings: SpeechSubtask,
        rng: np.random.Generator,
    ) -> None:
        assert corpus.speech is not None and self.features is not None
        length = corpus.speech.lengths[row]
        count = int(self._cropped(length))
        first = int(rng.integers(length - count + 1))
        speed = settings.speeds[rng.integers(len(settings.speeds))] if self.training else 1
        if speed == 1:
            signal = self.features.from_index(corpus.speech, row, first, count)
        else:
            samples = corpus.speech.samples(row, first, count)
            signal = self.features.from_samples(change_speed(samples, speed))
        if self.training and settings.specaugment:
            signal = specaugment(signal, settings.specaugment, rng)
        example.signal, example.seconds = signal, count / RATE
        example.frames = frames = int(self.features.geometry.frames(np.asarray(len(signal))))
        if settings.time_mask and (self.training or isinstance(settings, Ssl)):
            share, span = settings.time_mask, settings.time_mask_span
            example.time_mask = span_mask(frames, share, span, rng, _MIN_TIME_SPANS)
            if isinstance(settings, Ssl) and settings.loss == "contrastive":
                example.distractors = draw_distractors(example.time_mask, settings.distractors, rng)
        if settings.channel_mask and self.training:
            share, span = settings.channel_mask, settings.channel_mask_span
            example.channel_mask = span_mask(self.speech_width, share, span, rng)

    def _noised(self, tokens: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        settings, symbols = self.settings, self.vocabulary.source_symbols
        if not isinstance(settings, T2t) or settings.noise == "none":
            return tokens
        if settings.noise == "replace":
            symbol = symbols.index(settings.noise_symbol) if self.training else UNK
            return replace_noise(tokens, settings.noise_ratio * self.training, symbol, rng)
        mask = symbols.index(MASK)
        ordinary = np.setdiff1d(np.arange(len(SPECIALS), len(symbols)), mask, assume_unique=True)
        noised = infill_noise(tokens, self._starts_word, settings.noise_ratio, mask, ordinary, rng)
        return noised[: self._longest_noised(np.asarray(len(tokens)))]

    @staticmethod
    def _longest_noised(lengths: np.ndarray) -> np.ndarray:
        """Insertions have no limit of their own, and packs need one."""
        return lengths + 8

    @cached_property
    def _starts_word(self) -> np.ndarray:
        return np.array([s.startswith(WORD_START) for s in self.vocabulary.source_symbols])

    @cached_property
    def _piece_starts_word(self) -> np.ndarray:
        return np.array([piece.startswith(WORD_START) for piece in self.vocabulary.pieces])
