"""The authors' tiny models and what their code computed from them."""

import numpy as np
import pytest
import torch

from stpt.decode.config import DecodeConfig
from stpt.decode.search import Search
from stpt.interop.fairseq import convert_checkpoint, read_dictionary
from stpt.methods.folder import assemble
from stpt.objectives.batch import Example
from stpt.text.subwords import SentencePieceTokenizer
from stpt.text.vocabulary import Vocabulary

GROUPS = [[0], [1], [2], [0, 1, 2]]


class Reference:
    def __init__(self, shared, name):
        folder = shared / "reference"
        self.arrays = np.load(folder / f"{name}.npz")
        config, weights = convert_checkpoint(folder / f"{name}.pt", wav2vec_heads=2)
        vocabulary = Vocabulary(
            SentencePieceTokenizer(read_dictionary(folder / "tgt_dict.txt")),
            ["de"],
            source_units=config.source_units,
            phonemes=read_dictionary(folder / "src_dict.txt"),
        )
        self.model = assemble(config, vocabulary, weights, folder)

    def get(self, number, key):
        return self.arrays[f"{number}.{key}"]

    def total(self, group, key):
        return sum(float(self.get(number, key)) for number in group)

    def example(self, number, **fields):
        features = self.model.features
        waveform = self.get(number, "waveform")
        frames = int(features.count_frames(np.asarray(len(waveform))))
        signal = features.from_samples(waveform)
        return Example(signal=signal, frames=frames, target=self.get(number, "target"), **fields)

    def check_logits(self, logits, group, key):
        expected = np.concatenate([self.get(number, key) for number in group])
        error = np.abs(logits.detach().numpy()[: len(expected)] - expected).max()
        assert error < 1e-4 * np.abs(expected).max()

    def gradient_norm(self, loss):
        self.model.zero_grad()
        loss.backward()
        gradients = [p.grad.flatten() for p in self.model.parameters() if p.grad is not None]
        return float(torch.cat(gradients).double().norm())

    def check_beams(self, group):
        search = Search(self.model, DecodeConfig(beam=5, max_tokens=20), torch.device("cpu"))
        signals = [self.example(number).signal for number in group]
        lengths = np.array([len(self.get(number, "waveform")) for number in group])
        found = dict(search(lengths, signals.__getitem__, "de"))
        for item, number in enumerate(group):
            assert len(found[item]) == 5
            for rank, hypothesis in enumerate(found[item]):
                assert hypothesis.tokens == self.get(number, f"beam{rank}.tokens").tolist()
                assert hypothesis.score == close(self.get(number, f"beam{rank}.score"))


def close(expected):
    return pytest.approx(float(expected), rel=1e-4)
