from collections import Counter
from itertools import groupby, product

import numpy as np
import pytest
import torch
import toy
from torch.nn import functional as F

from stpt import Speech2Text
from stpt.corpora.grammar import distinct_pairs
from stpt.decode.ctc_prefix import CtcPrefixScorer
from stpt.nn.packed import Layout
from stpt.objectives.batch import Example
from stpt.objectives.context import Context
from stpt.objectives.s2t import S2t
from stpt.text.tokenizer import Tokenizer
from stpt.train import launch


def outputs_by_enumeration(log_p):
    chances, rows = Counter(), log_p.exp().tolist()
    for path in product(range(log_p.shape[1]), repeat=len(rows)):
        spelt = tuple(token for token, _ in groupby(path) if token)
        chances[spelt] += np.prod([row[token] for row, token in zip(rows, path, strict=True)])
    return chances


@torch.no_grad()
def test_prefix_scores_equal_a_sum_over_all_paths():
    head, states, lengths = torch.nn.Linear(6, 5), 2 * torch.randn(9, 6), [4, 5]
    tables = [outputs_by_enumeration(head(own).log_softmax(1)) for own in states.split(lengths)]
    scorer = CtcPrefixScorer(head, Tokenizer, (states, Layout.of(lengths)), beam=2)
    prefixes, candidates = [(), ()], [Tokenizer.eos, 3, 4]
    for parents, tokens in ([0, 0], [3, 4]), ([1, 1], [4, 3]), ([1, 0], [3, 3]):
        found = scorer(torch.tensor(candidates).expand(len(tables), 2, -1)).exp()
        for (number, table), (beam, prefix) in product(enumerate(tables), enumerate(prefixes)):

            def begins(start, table=table):
                return sum(p for spelt, p in table.items() if spelt[: len(start)] == start)

            expected = np.array([table[prefix], begins((*prefix, 3)), begins((*prefix, 4))])
            assert found[number, beam].tolist() == pytest.approx(expected / begins(prefix), 1e-4)
        scorer.follow(*(torch.tensor(each).expand(len(tables), -1) for each in (parents, tokens)))
        prefixes = [(*prefixes[p], token) for p, token in zip(parents, tokens, strict=True)]
        if len(prefixes[0]) == 2:
            scorer.keep(torch.tensor([1]))
            tables = tables[1:]


@pytest.fixture(scope="module")
def with_ctc(prepared, tmp_path_factory):
    folder, subtasks = tmp_path_factory.mktemp("ctc"), {"s2t": {"seconds": 10, "ctc": 0.5}}
    settings = "max_updates=120 valid_every=120 optim.warmup=30"
    launch.train(toy.spec(prepared, folder, toy.S2T | toy.NO_DROPOUT, subtasks, settings))
    return folder


@torch.no_grad()
def test_a_hypothesis_scores_the_weighted_sum_of_attention_and_ctc(with_ctc):
    run = Speech2Text.from_pretrained(with_ctc, "cpu", length_penalty=0, ctc_weight=0.4).search
    clips = [toy.speak(english).astype(np.float32) for english, _ in distinct_pairs(5, seed=0)]
    signals = list(map(run.features.from_samples, clips))
    for item, found in run(np.array(list(map(len, clips))), signals.__getitem__, "de"):
        tokens, score = found[0]
        example = Example(signal=signals[item], target=np.array(tokens))
        batch = S2t(seconds=1).full_batch([example], Context.of(run.model))
        log_p = run.model.ctc_head(run.model.encode(batch.speech)[0]).log_softmax(1)
        labels = torch.tensor(tokens[:-1])
        ctc = F.ctc_loss(log_p, labels, [len(log_p)], [len(labels)], reduction="sum")
        assert -score == pytest.approx(float(0.6 * run.model(s2t=batch)[0] + 0.4 * ctc), rel=1e-4)


def test_a_clip_with_fewer_frames_than_tokens_still_gets_an_output(with_ctc):
    model = Speech2Text.from_pretrained(with_ctc, "cpu", min_tokens_per_second=100, max_tokens=20)
    assert model(toy.speak("the king").astype(np.float32)[:2000]).text
