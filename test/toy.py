"""A synthetic corpus that needs no download: each phoneme is a tone, so alignments are known."""

import subprocess
import sys
import zlib
from functools import cache

import numpy as np
import soundfile

from stpt.align.alignment import Phone, Word
from stpt.align.stage import AlignedSet
from stpt.audio.reading import RATE
from stpt.core.errors import reporting_errors
from stpt.core.outputs import Jobs
from stpt.corpora.grammar import distinct_pairs
from stpt.corpora.indexing import build_index
from stpt.storage.datadir import DataDir, Utterance, write_data_dir
from stpt.storage.dump import Dump, transcript_dir
from stpt.text.lexicon import EnglishLexicon
from stpt.text.normalise import english_words
from stpt.text.prepare import build_tokens, build_vocabulary
from stpt.train import launch
from stpt.train.config import TrainConfig
from stpt.train.job import TrainingJob

PHONE_SECONDS = 0.04

LAYERS = {"width": 32, "heads": 2, "ffn": 48, "decoder_layers": 1, "max_tokens": 64}
NO_DROPOUT = {"dropout": 0, "attention_dropout": 0, "activation_dropout": 0}
WAVEFORM = {"type": "waveform", "convolutions": [[8, 10, 5], [8, 8, 8], [16, 12, 8]]}
FBANK = {"type": "fbank", "channels": 32}
SPEECH_ENCODER = {"frontend": WAVEFORM, "layers": 1, "position_kernel": 8, "position_groups": 4}
STPT = {"method": "stpt", **LAYERS, "shared_layers": 2, "speech_encoder": SPEECH_ENCODER}
S2T = {"method": "s2t", **LAYERS, "encoder_layers": 2, "frontend": FBANK}
STEMM = {
    "method": "stemm",
    **LAYERS,
    "encoder_layers": 1,
    "subsampler_channels": 32,
    "speech_encoder": SPEECH_ENCODER,
}
QUICK_MFA = "training: [monophone: {num_iterations: 10, max_gaussians: 300, subset: 0}]"
JOINT = {
    "t2t": {"tokens": 100, "noise": "bart"},
    "ssl": {"seconds": 4, "min_seconds": 0.5},
    "s2p": {"seconds": 3},
    "s2t": {"seconds": 4, "speeds": [0.9, 1.1]},
}
FINE_TUNING = {
    "paired": {"seconds": 4, "channel_mask_span": 4},
    "t2t": {"tokens": 60, "noise": "replace"},
}


@cache
def pronounce():
    return EnglishLexicon({})


def speak(text):
    words = english_words(text.lower())
    phonemes = [phoneme for word in words for phoneme in pronounce()(word)]
    time = np.arange(round(PHONE_SECONDS * RATE)) / RATE
    tones = [np.sin(2 * np.pi * (200 + zlib.crc32(p.encode()) % 5000) * time) for p in phonemes]
    samples = np.concatenate(tones)
    return 0.3 * samples + np.random.default_rng(len(text)).normal(0, 0.003, len(samples))


def align_tones(requests, lexicon):
    for request in requests:
        edges = iter(np.arange(1000) * PHONE_SECONDS)
        yield [
            Word(word, [Phone(p, t := next(edges), t + PHONE_SECONDS) for p in lexicon[word]])
            for word in request.words
        ]


def write_set(folder, pairs, clips=()):
    """`clips` replace the speech of the first utterances."""
    folder.mkdir(parents=True)
    utterances = []
    for number, (english, german) in enumerate(pairs):
        path = folder / f"{folder.name}-{number:03d}.wav"
        soundfile.write(path, clips[number] if number < len(clips) else speak(english), RATE)
        utterances.append(Utterance(path.stem, str(path), "tones", english, {"de": german}))
    write_data_dir(folder, utterances)


def write_corpus(root):
    pairs = distinct_pairs(56, seed=0)
    write_set(root / "data" / "train", pairs[:48])
    write_set(root / "data" / "dev", pairs[48:])


def prepare(root, source="phonemes", aligner=align_tones, source_language="en"):
    """Stages 2 to 4."""
    dump, sets = Dump(root / "audio", root / "text"), sorted((root / "data").iterdir())
    build_vocabulary(dump.text, [root / "data/train"], source_language, ["de"], source, "bpe", 120)
    for folder in sets:
        build_index(DataDir(folder), dump.audio / folder.name, Jobs())
        build_tokens(folder, dump.text, Jobs())
        if aligner:
            AlignedSet(folder, dump).align(aligner, [], 0, Jobs())
    prepare_transcripts(root, "characters", source_language)
    return root


def prepare_transcripts(root, units, language="en", learnt_from="train"):
    folder = transcript_dir(root / "text", units)
    build_vocabulary(folder, [root / "data" / learnt_from], language, [language], "none", units, 0)
    for data in (root / "data").iterdir():
        build_tokens(data, folder, Jobs())


def save_wav2vec(folder, kind="Wav2Vec2Model", large=False):
    """A tiny model with random weights, as `transformers` saves it."""
    import transformers

    model = getattr(transformers, kind)
    config = model.config_class(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=48,
        conv_dim=[8] * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=4,
        feat_extract_norm="layer" if large else "group",
        do_stable_layer_norm=large,
        conv_bias=large,
        initializer_range=0.2,
    )
    model(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=large).save_pretrained(folder)
    return folder


def spec(root, folder, model=STPT, subtasks=JOINT, overrides="", **fields):
    settings = {
        "model": model,
        "subtasks": subtasks,
        "optim": {"lr": 3e-3, "warmup": 2, "weight_decay": 0.01, "clip": 5},
        "max_updates": 4,
        "valid_every": 2,
        "runtime": {"threads": 1},
    }
    config = TrainConfig.load(None, overrides.split(), settings)
    fields = {"train": ["train"], "valid": ["dev"], **fields}
    return TrainingJob(
        config=config, folder=folder, audio=root / "audio", text=root / "text", **fields
    )


def stpt(*arguments, **options):
    """Runs the real command."""
    command = [sys.executable, "-m", "stpt", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def assert_refused(done, *words):
    """One line that holds `words`, a non-zero exit, and no traceback."""
    lines = [line for line in done.stderr.splitlines() if line.startswith("stpt: error: ")]
    assert done.returncode != 0 and len(lines) == 1 and "Traceback" not in done.stderr, done.stderr
    for word in words:
        assert word in lines[0]


def train_in_two_processes(spec):
    with reporting_errors():
        launch.train(spec, processes=2)
