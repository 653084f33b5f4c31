"""Prepared corpora with random content and the length distributions of real ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile

from stpt.audio.reading import RATE
from stpt.core.outputs import Jobs, Output
from stpt.corpora.indexing import build_index
from stpt.storage.alignments import STORES
from stpt.storage.datadir import DataDir, Utterance, write_data_dir
from stpt.storage.dump import Dump, alignment_dir, token_dir
from stpt.storage.index import SpeechIndex
from stpt.storage.store import StoreWriter
from stpt.text import lexicon
from stpt.text.prepare import VOCABULARY
from stpt.text.subwords import SentencePieceTokenizer
from stpt.text.symbols import SPECIALS
from stpt.text.vocabulary import SourceUnits, Vocabulary

LANGUAGE = "de"
type Rng = np.random.Generator


@dataclass(frozen=True)
class SpeechKind:
    draw_seconds: Callable[[Rng], float]
    target_rate: float
    """Tokens a second, like the next."""
    source_rate: float


READ_SPEECH = SpeechKind(
    lambda rng: rng.uniform(12, 16.5) if rng.random() < 0.7 else rng.uniform(2, 12), 3.5, 10
)
TALKS = SpeechKind(lambda rng: float(np.clip(rng.lognormal(np.log(5), 0.7), 0.5, 30)), 4.5, 4)


class SyntheticDump:
    """Audio is FLAC on disk, indexed by stage 2; tokens and alignments are written directly."""

    def __init__(self, root: Path, pieces: int, source_units: SourceUnits, seed: int = 0) -> None:
        self.root, self.rng = root, np.random.default_rng(seed)
        self.dump = Dump(root / "audio", root / "text")
        names = [*SPECIALS, *("▁" * (n % 2) + str(n) for n in range(pieces - len(SPECIALS)))]
        phonemes = lexicon.inventory(lexicon.arpabet())
        self.vocabulary = Vocabulary(
            SentencePieceTokenizer(names), [LANGUAGE], "en", source_units, phonemes
        )
        starts = self.vocabulary.source.starts_word
        self._source_ids = np.flatnonzero(starts), np.flatnonzero(~starts)[len(SPECIALS) + 2 :]
        self._tokens_per_word = 10 / 3 if source_units == "phonemes" else 4 / 3
        with Output(self.dump.text / VOCABULARY).writing() as folder:
            self.vocabulary.save(folder)

    def add_speech(
        self, name: str, kind: SpeechKind, seconds: float, count: int = 0, features: bool = False
    ) -> None:
        """At least `seconds` of audio, in at least `count` utterances."""
        lengths: list[float] = []
        while sum(lengths) < seconds or len(lengths) < count:
            lengths.append(kind.draw_seconds(self.rng))
        folder = self.root / "data" / name
        folder.mkdir(parents=True)
        write_data_dir(folder, (self._utterance(folder, *each) for each in enumerate(lengths)))
        build_index(DataDir(folder), self.dump.audio / name, Jobs(), features)
        stamp = SpeechIndex(self.dump.audio / name).stamp

        def per_second(rate: float) -> list[int]:
            return [max(1, round(length * rate)) for length in lengths]

        sources = per_second(kind.source_rate)
        self._add_tokens(name, sources, per_second(kind.target_rate), stamp["ids"])
        facts = {"made_from": [stamp["content"], name], "content": name}
        with Output(alignment_dir(self.dump.text, name)).writing(**facts) as aligned:
            rows = {
                "phonemes": (self._ids(n, len(self.vocabulary.phonemes)) for n in sources),
                "ends": (np.arange(1, n + 1) / n for n in sources),
                "words": (_word_numbers(n, self._tokens_per_word) for n in sources),
            }
            for store, dtype in STORES.items():
                _write(aligned / store, dtype, rows[store])

    def add_sentences(self, name: str, count: int) -> None:
        subwords = np.clip(self.rng.lognormal(np.log(20), 0.6, count), 3, 120).astype(int)
        self._add_tokens(name, 3 * subwords, subwords, ids=None)

    def _utterance(self, folder: Path, number: int, seconds: float) -> Utterance:
        # Low-passed noise, which FLAC compresses about as well as speech.
        noise = self.rng.normal(0, 0.004, int(seconds * RATE))
        path = folder / f"{number:07d}.flac"
        soundfile.write(path, scipy.signal.lfilter([1], [1, -0.95], noise), RATE)
        return Utterance(path.stem, str(path))

    def _ids(self, count: int, symbols: int) -> np.ndarray:
        return self.rng.integers(len(SPECIALS) + 2, symbols, count)

    def _add_tokens(
        self, name: str, sources: Iterable[int], targets: Iterable[int], ids: str | None
    ) -> None:
        vocabulary = self.vocabulary
        facts = {"ids": ids, "content": name, "vocabulary": vocabulary.digest}
        with Output(token_dir(self.dump.text, name)).writing(**facts) as folder:
            _write(folder / "source", "uint16", map(self._source, sources))
            rows = (self._ids(count, len(vocabulary.target.symbols)) for count in targets)
            _write(folder / f"target.{LANGUAGE}", "uint16", rows)

    def _source(self, count: int) -> np.ndarray:
        """Tokens that start a word where the alignment does."""
        is_initial = np.diff(_word_numbers(count, self._tokens_per_word), prepend=-1) > 0
        initial, other = (self.rng.choice(ids, count) for ids in self._source_ids)
        return np.where(is_initial, initial, other)


def _word_numbers(tokens: int, tokens_per_word: float) -> np.ndarray:
    return (np.arange(tokens) / tokens_per_word).astype(int)


def _write(stem: Path, dtype: str, rows: Iterable[np.ndarray]) -> None:
    with StoreWriter(stem, dtype) as writer:
        for row in rows:
            writer.append(row)
