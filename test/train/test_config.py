import json

import pytest

from stpt.core.errors import UserError
from stpt.core.recipes import ROOT
from stpt.decode.config import DecodeConfig
from stpt.train.config import TrainConfig

MINIMAL = "model: {method: stpt}\nsubtasks: {t2t: {tokens: 10}}\nmax_updates: 1\n"


def load(folder, text, *overrides):
    (folder / "train.yaml").write_text(text)
    return TrainConfig.load(folder / "train.yaml", overrides)


def test_exponents_are_numbers(tmp_path):
    assert load(tmp_path, MINIMAL + "optim: {lr: 1e-3}").optim.lr == 0.001


def test_a_file_and_overrides_change_only_what_they_name(tmp_path):
    (tmp_path / "first.yaml").write_text(MINIMAL + "optim: {lr: 0.5, warmup: 7}")
    text = "base: first.yaml\noptim: {lr: 0.25}"
    config = load(tmp_path, text, "--optim.weight-decay", "1e-2", "model.heads=12")
    assert (config.optim.lr, config.optim.warmup, config.optim.weight_decay) == (0.25, 7, 0.01)
    assert config.model.heads == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "optim: {warm_up: 5}", "optim: unknown key 'warm_up'; did you mean 'warmup'"),
        (MINIMAL + "optim: {lr: fast}", "optim.lr: .*number, .*not 'fast'"),
        (MINIMAL + "max_updates: 2", r"train.yaml:4: 'max_updates' is set twice"),
        (MINIMAL + "optim: {lr: [", r"train.yaml:4"),
        (MINIMAL + "base: train.yaml", "its own base"),
        (MINIMAL.replace("stpt", "stpt, heads: 7"), "multiple of heads"),
        (MINIMAL.replace("stpt", "s2t"), "s2t trains some of s2t"),
        (MINIMAL.replace("max_updates: 1", ""), "set max_updates or max_epochs"),
        ("- a list", "key: value"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "path",
    [*ROOT.glob("egs2/*/*/conf/**/train*.yaml"), *ROOT.glob("egs2/*/*/conf/**/decode*.yaml")],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_shipped_configurations_load_and_round_trip(path):
    section = TrainConfig if path.name.startswith("train") else DecodeConfig
    config = section.load(path, ["model.method=s2t"] * (path.name == "train_further.yaml"))
    assert section.check(json.loads(json.dumps(config.to_dict())), "dump") == config
