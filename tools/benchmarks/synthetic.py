"""Prepared corpora with random content and the length distributions of real ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile

from stpt.align.labels import STORES, alignment_dir
from stpt.data.audio import RATE
from stpt.data.corpus import Dump
from stpt.data.datadir import DataDir, Utterance, write_data_dir
from stpt.data.index import SpeechIndex, build_index
from stpt.data.store import StoreWriter
from stpt.stage import Jobs, Output
from stpt.text import lexicon
from stpt.text.prepare import VOCABULARY, token_dir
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
    word_rate: float = 3.0


READ_SPEECH = SpeechKind(
    lambda rng: rng.uniform(12, 16.5) if rng.random() < 0.7 else rng.uniform(2, 12), 3.5, 10
)
TALKS = SpeechKind(lambda rng: float(np.clip(rng.lognormal(np.log(5), 0.7), 0.5, 30)), 4.5, 4)


class SyntheticDump:
    """Audio is FLAC on disk, indexed by stage 2; tokens and alignments are written directly."""

    def __init__(self, root: Path, pieces: int, source_units: SourceUnits, seed: int = 0) -> None:
        self.root, self.rng = root, np.random.default_rng(seed)
        self.dump = Dump(root / "audio", root / "text")
        names = [*SPECIALS, *(f"▁{number}" for number in range(pieces - len(SPECIALS)))]
        phonemes = lexicon.inventory(lexicon.arpabet())
        self.vocabulary = Vocabulary(names, [LANGUAGE], "en", source_units, phonemes)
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
                "words": (
                    np.arange(n) * min(n, words) // n
                    for n, words in zip(sources, per_second(kind.word_rate), strict=True)
                ),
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
            for store, lengths, symbols in (
                ("source", sources, vocabulary.source_symbols),
                (f"target.{LANGUAGE}", targets, vocabulary.pieces),
            ):
                _write(folder / store, "uint16", (self._ids(n, len(symbols)) for n in lengths))


def _write(stem: Path, dtype: str, rows: Iterable[np.ndarray]) -> None:
    with StoreWriter(stem, dtype) as writer:
        for row in rows:
            writer.append(row)
