"""CMU AN4, as laid out at github.com/cmusphinx/an4."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from stpt.core.errors import UserError
from stpt.core.files import read_parallel, write_lines
from stpt.core.outputs import DataOutput
from stpt.storage.datadir import Utterance, audio_entry, save_data_dir

_DEV_SPEAKER_EVERY = 12
_INVENTED_SENTENCES = 50_000
_SURPRISE = 0.1
"""The share of invented words that are drawn from the whole vocabulary."""


def prepare_an4(root: Path, data: Path) -> None:
    """Every twelfth training speaker is held out as the dev set."""
    if not (root / "etc" / "an4_train.fileids").exists():
        raise UserError(f"{root} has no etc/an4_train.fileids; set AN4 in db.sh to the corpus")
    training = _read_split(root, "train")
    speakers = sorted({str(utterance.speaker) for utterance in training})
    held_out = set(speakers[::_DEV_SPEAKER_EVERY])
    sets = {
        "train": [utterance for utterance in training if utterance.speaker not in held_out],
        "dev": [utterance for utterance in training if utterance.speaker in held_out],
        "test": _read_split(root, "test"),
    }
    for name, utterances in sets.items():
        save_data_dir(data / name, utterances)
    with DataOutput(data / "text_only").writing() as folder:
        transcripts = [str(utterance.transcript).split() for utterance in sets["train"]]
        write_lines(folder / "sentences.en", _invent_sentences(transcripts))


def _invent_sentences(transcripts: list[list[str]]) -> Iterator[str]:
    """Synthetic text for T2T, which would learn AN4's few transcripts by heart.

    Each word of a training transcript is redrawn, from the words that follow the word before.
    """
    rng, followers = random.Random(1), defaultdict(list)
    for words in transcripts:
        for word, following in pairwise(["", *words]):
            followers[word].append(following)
    vocabulary = sorted({word for words in transcripts for word in words})
    for _ in range(_INVENTED_SENTENCES):
        sentence = [""]
        for _ in rng.choice(transcripts):
            likely = followers[sentence[-1]] if rng.random() > _SURPRISE else []
            sentence.append(rng.choice(likely or vocabulary))
        yield " ".join(sentence[1:])


def _read_split(root: Path, split: str) -> list[Utterance]:
    listing, text = (root / "etc" / f"an4_{split}.{kind}" for kind in ("fileids", "transcription"))
    utterances = []
    for number, (name, line) in enumerate(read_parallel(listing, text), 1):
        if not name.strip():
            continue
        stem = root / "wav" / name.strip()
        words, _, key = line.strip().removesuffix(")").rpartition("(")
        if key.lower() != stem.name.lower():
            raise UserError(f"{text}:{number} should end in ({stem.name}); fetch the corpus again")
        flac = stem.with_suffix(".flac")
        audio = audio_entry(flac if flac.exists() else stem.with_suffix(".wav"))
        speaker = stem.parent.name
        transcript = re.sub("</?s>", "", words)
        utterances.append(Utterance(f"{speaker}-{stem.name}", audio, speaker, transcript))
    return utterances
