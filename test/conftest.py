import os
from pathlib import Path

from stpt.core.process import tune_process

tune_process()
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
import torch
import toy
from hypothesis import settings

from stpt.train import launch

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and of the authors' reference outputs."""
    folder = os.environ.get("STPT_TEST_DATA")
    if not folder:
        pytest.skip("set STPT_TEST_DATA to a folder with data/ and reference/")
    return Path(folder).absolute()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """The toy corpus, through stage 4."""
    root = tmp_path_factory.mktemp("toy")
    toy.write_corpus(root)
    return toy.prepare(root)


@pytest.fixture(scope="session")
def trained(prepared, tmp_path_factory):
    """An experiment whose model has learnt a little of the toy corpus."""
    folder = tmp_path_factory.mktemp("exp") / "trained"
    settings, model = "max_updates=250 valid_every=250 optim.warmup=60", toy.S2T | toy.NO_DROPOUT
    launch.train(toy.spec(prepared, folder, model, {"s2t": {"seconds": 10}}, settings))
    return folder


@pytest.fixture(scope="session")
def in_subwords(tmp_path_factory):
    """The same for STEMM, whose source is subwords."""
    root = tmp_path_factory.mktemp("toy")
    toy.write_corpus(root)
    return toy.prepare(root, source="subwords")
