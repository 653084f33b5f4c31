"""The demo's synthetic corpus: sentences from a grammar, spoken by Piper voices."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.util import find_spec
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import soundfile
from tqdm import tqdm

from stpt.audio.reading import RATE, conform, to_int16
from stpt.core.digests import digest
from stpt.core.errors import UserError
from stpt.core.files import read_json, replacing, write_lines
from stpt.core.outputs import DataOutput
from stpt.corpora.grammar import distinct_pairs
from stpt.storage.datadir import Utterance, audio_entry, save_data_dir

VOICES = ("ljspeech", "john")
MAX_SENTENCES = 200_000
"""Beyond this, drawing distinct sentences from the grammar slows down."""
_SEED = 1
_SMALL_TRAINING_SET = 150
"""Sentences in `train_small`, the start of `train`, on which the ablations train."""


def prepare_mini(data: Path, downloads: Path, sizes: dict[str, int], text_pairs: int) -> None:
    """`sizes` counts the sentences of each spoken set. No sentence is in two sets."""
    total = sum(sizes.values()) + text_pairs
    if total > MAX_SENTENCES:
        raise UserError(f"the demo has at most {MAX_SENTENCES} sentences; ask for fewer")
    pairs = iter(distinct_pairs(total, _SEED))
    sets = {
        name: [
            _utterance(name, number, *pair, downloads)
            for number, pair in enumerate(islice(pairs, size))
        ]
        for name, size in sizes.items()
        if size
    }
    _speak_all([utterance for spoken in sets.values() for utterance in spoken])
    sets["train_small"] = sets["train"][:_SMALL_TRAINING_SET]
    for name, utterances in sets.items():
        if name == "unlabelled":
            utterances = [Utterance(each.id, each.audio, each.speaker) for each in utterances]
        save_data_dir(data / name, utterances)
    if text_only := list(pairs):
        with DataOutput(data / "text_only").writing() as folder:
            for language, sentences in zip(("en", "de"), zip(*text_only, strict=True), strict=True):
                write_lines(folder / f"sentences.{language}", sentences)


def _utterance(name: str, number: int, english: str, german: str, downloads: Path) -> Utterance:
    voice = VOICES[number % len(VOICES)]
    audio = audio_entry(downloads / voice / f"{digest(english)}.flac")
    return Utterance(f"{voice}-{name}-{number:05d}", audio, voice, english, {"de": german})


def _speak_all(utterances: list[Utterance]) -> None:
    missing = [utterance for utterance in utterances if not Path(utterance.audio).exists()]
    if not missing:
        return
    if not find_spec("piper"):
        raise UserError("the demo's speech needs Piper; run `pip install '.[demo]'` in stpt")
    voices = {voice: _download_voice(voice) for voice in VOICES}
    files = [voices[str(utterance.speaker)] for utterance in missing]
    with ProcessPoolExecutor(min(8, os.cpu_count() or 1), get_context("spawn")) as pool:
        spoken = pool.map(_speak, missing, files, chunksize=4)
        for _ in tqdm(spoken, "synthesising", len(missing), disable=None):
            pass


def _download_voice(voice: str) -> tuple[str, str]:
    from huggingface_hub import hf_hub_download

    name = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    try:
        model, config = (hf_hub_download("rhasspy/piper-voices", f) for f in (name, f"{name}.json"))
    except OSError as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"cannot fetch the voice {voice} from huggingface.co: {reason}") from None
    return model, config


@cache
def _load_voice(model: str, config: str) -> Any:
    import onnxruntime
    from piper import PiperConfig, PiperVoice

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # One process a core is faster than one thread a core.
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return PiperVoice(session, PiperConfig.from_dict(read_json(Path(config))))


def _speak(utterance: Utterance, voice: tuple[str, str]) -> None:
    (chunk,) = _load_voice(*voice).synthesize(utterance.transcript)
    samples = to_int16(conform(chunk.audio_float_array, chunk.sample_rate))
    with replacing(Path(utterance.audio)) as temporary:
        soundfile.write(temporary, samples, RATE, format="FLAC")
