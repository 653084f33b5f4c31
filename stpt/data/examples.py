"""Loads and augments the items of one subtask."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stpt.audio.reading import RATE, change_speed
from stpt.config.subtasks import (
    Mixup,
    Paired,
    S2t,
    SpeechSubtask,
    Ssl,
    T2t,
)
from stpt.core.errors import UserError, suggest
from stpt.data.selection import Selection
from stpt.objectives.batch import Example
from stpt.objectives.masking import draw_distractors, span_mask, specaugment
from stpt.storage.alignments import NO_WORD
from stpt.storage.dump import Corpus
from stpt.text.language import spoken_language
from stpt.text.lexicon import starts_spoken_word
from stpt.text.noise import infill_noise, replace_noise
from stpt.text.symbols import EOS, MASK, SPECIALS, UNK, WORD_START

_MIN_TIME_SPANS = 2


@dataclass(frozen=True)
class ExampleMaker(Selection):
    def __post_init__(self) -> None:
        symbols = self.vocabulary.source_symbols
        if isinstance(self.settings, T2t) and self.settings.noise != "none":
            symbol = MASK if self.settings.noise == "bart" else self.settings.noise_symbol
            if symbol not in symbols:
                advice = suggest(symbol, symbols[:10])
                raise UserError(f"the noise needs '{symbol}', which the source lacks; {advice}")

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
        starts = np.flatnonzero(self._starts_spoken_word[example.source])
        ends, words = corpus.alignment.word_spans(row) if corpus.alignment else (np.zeros(0),) * 2
        is_word = words != NO_WORD
        example.has_source = 0 < len(starts) == is_word.sum()
        if not example.has_source:
            example.spans = np.array([[0, 1, 0, 0, -1]], np.float32)
            return
        starts[0] = 0  # An event goes with the word before it, or else with the first.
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
        tokens, language = corpus.target[row], spoken_language(corpus.language, {}, False)
        spelt = np.split(tokens, np.flatnonzero(self._piece_starts_word[tokens])[1:])
        written = list(map(self.vocabulary.decode, spelt))
        # One written word, such as `well-known` or `21`, can be several spoken ones.
        counts = np.array([len(language.words(word)) for word in written])
        ends, words = corpus.alignment.word_spans(row)
        spoken = np.flatnonzero(words != NO_WORD)
        if counts.sum() != len(spoken) or 0 in counts or language.needs_context(" ".join(written)):
            return
        firsts, lasts = spoken[counts.cumsum() - counts], spoken[counts.cumsum() - 1]
        edges = np.rint(np.append(0, ends) * len(example.signal)).astype(int)
        sounds = np.split(example.signal, np.stack([edges[firsts], edges[lasts + 1]], 1).ravel())
        order = rng.permutation(len(spelt))
        sounds[1::2] = [sounds[2 * word + 1] for word in order]  # Silences stay where they are.
        example.signal = np.concatenate(sounds)
        prefix = np.array(self._prefix(corpus), int)
        example.target = np.concatenate([prefix, *(spelt[word] for word in order), [EOS]])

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

    @cached_property
    def _starts_word(self) -> np.ndarray:
        return np.array([s.startswith(WORD_START) for s in self.vocabulary.source_symbols])

    @cached_property
    def _starts_spoken_word(self) -> np.ndarray:
        if self.vocabulary.source_units != "phonemes":
            return self._starts_word
        return np.array(list(map(starts_spoken_word, self.vocabulary.phonemes)))

    @cached_property
    def _piece_starts_word(self) -> np.ndarray:
        return np.array([piece.startswith(WORD_START) for piece in self.vocabulary.pieces])
