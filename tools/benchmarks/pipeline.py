"""Times each command that a user waits for, on inputs of three sizes."""

import random
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.cost import cost_of
from stpt.audio.reading import RATE
from stpt.core.files import write_lines
from stpt.methods.folder import save_model
from stpt.methods.s2t import S2tConfig
from stpt.storage.model_folder import Description
from stpt.text.lexicon import cmu_dictionary
from stpt.text.prepare import load_vocabulary

_TALK_SECONDS, _SEGMENT_SECONDS = 500, 5
_TINY_TRAINING = """
model: {method: s2t, width: 32, ffn: 32, encoder_layers: 1, decoder_layers: 1}
subtasks: {s2t: {seconds: 20}}
max_updates: 1
"""
_SPEECH2TEXT = (
    "from stpt import Speech2Text; "
    "Speech2Text.from_pretrained('packed', max_tokens=22).batch(['clip.flac'] * {clips})"
)


def measure() -> dict[str, Any]:
    """Start-up included."""
    result: dict[str, Any] = {"workload": "pipeline"}
    for scale in (1, 10, 100):
        with tempfile.TemporaryDirectory(prefix="stpt-benchmark-") as root:
            result[f"{scale} ×"] = _time_commands(Path(root), scale)
    return result


def _time_commands(root: Path, scale: int) -> dict[str, dict[str, float]]:
    segments, spoken, pairs = 2300 * scale, 50 * scale, 5000 * scale
    _write_inputs(root, {"train": segments, "dev": spoken}, pairs)
    costs = {}

    def run(label: str, command: str, program: tuple[str, ...] = ("-m", "stpt")) -> None:
        costs[label] = cost_of([sys.executable, *program, *shlex.split(command)], root)

    hours = f"{spoken * _SEGMENT_SECONDS / 3600:.2g} h"
    run("--help", "--help")
    run(f"MuST-C listing, {segments} segments", "corpus must_c . --tgt_lang de")
    run(f"index, {segments} segments", "prepare audio data/train.en-de --audio raw")
    run(f"fbank, {hours}", "prepare audio data/dev.en-de --audio fbank --feats_type fbank")
    run(f"clean bitext, {pairs} pairs", "corpus text news --lang en de --out data/text")
    run(f"vocabulary, {pairs} pairs", "prepare vocabulary data/text --tgt_lang de --text text")
    run(f"tokens, {pairs} pairs", "prepare tokens data/text --text text")
    for metric in ("wer", "bleu"):
        lines = "--ref ref --hyp hyp --plain --lang de"
        run(f"score {metric}, {pairs // 20} lines", f"score {metric} {lines}")

    sets = "data/train.en-de data/dev.en-de"
    run(f"tokens, {segments + spoken} segments", f"prepare tokens {sets} --text text")
    (root / "tiny.yaml").write_text(_TINY_TRAINING)
    training = "--config tiny.yaml --train train.en-de --audio raw --text text"
    run(f"one update of a tiny model, {segments} segments", f"train exp/tiny {training}")
    decoding = "data/dev.en-de --audio fbank --out exp/tiny/decode --set max_tokens=22"
    run(f"decode with it, {hours}", f"decode exp/tiny {decoding} --device cpu")
    run(f"report, {spoken} segments", "report exp exp/tiny/decode")

    vocabulary, config = load_vocabulary(root / "text"), S2tConfig()
    (root / "model").mkdir()
    weights = config.build(vocabulary).state_dict()
    save_model(root / "model", Description(model=config.to_dict()), vocabulary, weights)
    run("pack size s", "pack model packed --set max_tokens=22")
    run(f"translate, {scale} × 5 s", "translate packed --device cpu" + " clip.flac" * scale)
    run(f"Speech2Text, {scale} × 5 s", "", ("-c", _SPEECH2TEXT.format(clips=scale)))
    return costs


def _write_inputs(root: Path, splits: dict[str, int], pairs: int) -> None:
    """A MuST-C layout, bitext, and hypotheses. Words follow Zipf's law; a few are unknown."""
    rng, known = random.Random(0), [word for word in cmu_dictionary() if word.isalpha()]
    words = [word if rng.random() < 0.95 else word[::-1] for word in rng.sample(known, 50_000)]
    weights = np.cumsum(1 / np.arange(1, len(words) + 1)).tolist()

    def sentences(count: int) -> list[str]:
        drawn = (rng.choices(words, cum_weights=weights, k=20) for _ in range(count))
        return [f"{' '.join(sentence).capitalize()}." for sentence in drawn]

    text = sentences(pairs)
    write_lines(root / "news.en", text)
    write_lines(root / "news.de", reversed(text))
    write_lines(root / "ref", text[: pairs // 20])
    write_lines(root / "hyp", (line.replace(" s", " z") for line in text[: pairs // 20]))
    noise = np.random.default_rng(0).normal(0, 0.05, _TALK_SECONDS * RATE)
    soundfile.write(root / "talk.wav", noise, RATE)
    soundfile.write(root / "clip.flac", noise[: _SEGMENT_SECONDS * RATE], RATE)
    for split, count in splits.items():
        folder, per_talk = root / "en-de" / "data" / split, _TALK_SECONDS // _SEGMENT_SECONDS
        (folder / "wav").mkdir(parents=True)
        for talk in range(count // per_talk + 1):
            (folder / "wav" / f"ted_{talk}.wav").symlink_to(root / "talk.wav")
        entries = (
            f"- {{duration: {_SEGMENT_SECONDS}.0, offset: {n % per_talk * _SEGMENT_SECONDS}.0, "
            f"rW: 20, uW: 0, speaker_id: spk.{n // per_talk}, wav: ted_{n // per_talk}.wav}}"
            for n in range(count)
        )
        write_lines(folder / "txt" / f"{split}.yaml", entries)
        for language in ("en", "de"):
            write_lines(folder / "txt" / f"{split}.{language}", text[:count])
