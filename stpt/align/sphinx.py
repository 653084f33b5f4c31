"""Forced alignment with pocketsphinx and its US English model."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pocketsphinx

from stpt.align.alignment import Alignment, Phone, Request, Word
from stpt.audio.reading import RATE, to_int16
from stpt.text.g2p import Pronunciation
from stpt.text.lexicon import without_stress, write_lexicon

_FRAMES_PER_SECOND = 100
_BEAMS = (1e-48, 1e-200)
"""The default, then one that prunes next to nothing for the utterances that fail."""
_FILLER = re.compile(r"<.*>|\[.*\]|\+\+.*")


def align_with_sphinx(
    requests: Sequence[Request], lexicon: dict[str, Pronunciation]
) -> Iterator[Alignment | None]:
    with tempfile.TemporaryDirectory() as folder:
        dictionary = Path(folder, "words.dict")
        write_lexicon(dictionary, {w: tuple(map(without_stress, s)) for w, s in lexicon.items()})
        decoders = [_decoder(dictionary, beam) for beam in _BEAMS]
    for request in requests:
        audio = to_int16(request.samples()).tobytes()
        attempts = (_align(decoder, audio, request.words) for decoder in decoders)
        yield next(filter(None, attempts), None)


def _decoder(dictionary: Path, beam: float) -> pocketsphinx.Decoder:
    beams = dict.fromkeys(("beam", "pbeam", "wbeam"), beam)
    return pocketsphinx.Decoder(
        samprate=RATE, lm=None, dict=str(dictionary), bestpath=False, loglevel="FATAL", **beams
    )


def _align(decoder: pocketsphinx.Decoder, audio: bytes, words: list[str]) -> Alignment | None:
    def decode() -> None:
        decoder.reinit_feat()  # Or its noise estimate would carry over from the last utterance.
        decoder.start_utt()
        decoder.process_raw(audio, full_utt=True)
        decoder.end_utt()

    try:
        decoder.set_align_text(" ".join(words))
        decode()  # The first pass places the words; the second, their phones.
        decoder.set_alignment()
        decode()
    except RuntimeError:
        return None
    aligned = [
        Word(word.name, [_phone(phone) for phone in word])
        for word in decoder.get_alignment() or ()
        if not _FILLER.fullmatch(word.name)
    ]
    return aligned if [word.text for word in aligned] == words else None


def _phone(entry: pocketsphinx.AlignmentEntry) -> Phone:
    end = entry.start + entry.duration
    return Phone(entry.name, entry.start / _FRAMES_PER_SECOND, end / _FRAMES_PER_SECOND)
