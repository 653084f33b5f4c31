"""The fast path on AN4's recordings, whose silences and levels the toy corpus lacks."""

from functools import cache
from pathlib import Path

import pytest
import torch
import toy
from stepper import Stepper, assert_same_update, each_run

from stpt.align.sphinx import align_with_sphinx
from stpt.audio.reading import read_audio
from stpt.core.files import read_table
from stpt.corpora.an4 import prepare_an4


@pytest.fixture(scope="module")
def prepare(shared, tmp_path_factory):
    an4 = tmp_path_factory.mktemp("an4")
    prepare_an4(shared / "data/an4", an4)
    texts, paths = (list(read_table(an4 / "dev" / name).values()) for name in ("text", "wav.scp"))

    @cache
    def in_units(source):
        root = tmp_path_factory.mktemp(source)
        for name, rows in (("train", slice(24)), ("dev", slice(24, 26))):
            pairs = [(text, text.lower()) for text in texts[rows]]
            toy.write_set(root / "data" / name, pairs, [read_audio(Path(p)) for p in paths[rows]])
        return toy.prepare(root, source, align_with_sphinx)

    return in_units


@each_run
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_bf16_on_fixed_shapes_gives_the_plain_update(prepare, tmp_path, run, device):
    prepared = prepare("subwords" if run == "mixup" else "phonemes")
    fast = Stepper(prepared, tmp_path, run, "runtime.compile=true runtime.precision=bf16", device)
    if device == "cuda":
        torch._dynamo.reset()
        fast.runtime.accelerate(fast.model)
    assert_same_update(fast, Stepper(prepared, tmp_path, run), 0.08)
