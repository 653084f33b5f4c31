"""bf16 on a CPU."""

import logging
import math
from pathlib import Path

import pytest
import torch
import toy

from stpt.components.layer import LayerConfig
from stpt.nn.device import cpu_has_bf16
from stpt.storage.tensors import read_tensors
from stpt.train import launch, precision
from stpt.train.experiment import Experiment
from stpt.train.progress import CHECKPOINT
from stpt.train.ranks import Ranks

WIDE = toy.S2T | {"width": 128}
SUBTASKS = {"s2t": {"seconds": 2}}


@pytest.fixture
def gain_is(monkeypatch, tmp_path):
    """As on a machine that has not been tried yet."""

    def pretend(gain):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache_{gain}"))
        monkeypatch.setattr(precision, "bf16_gain", lambda _: gain)

    return pretend


def prefers(prepared, folder, model=WIDE, overrides=""):
    return precision.prefers_bf16(
        Experiment(toy.spec(prepared, folder, model, SUBTASKS, overrides)), Ranks()
    )


def test_it_is_chosen_only_where_it_is_there_and_faster(prepared, tmp_path, monkeypatch, gain_is):
    for has_it, gain, model, expected in [
        (True, 1.5, WIDE, True),
        (True, 1.1, WIDE, False),
        (True, 1.5, toy.S2T, False),
        (False, 1.5, WIDE, False),
    ]:
        monkeypatch.setattr(precision, "cpu_has_bf16", lambda has_it=has_it: has_it)
        gain_is(gain)
        assert prefers(prepared, tmp_path, model) == expected


def test_runs_on_one_machine_agree(prepared, tmp_path, monkeypatch, gain_is):
    monkeypatch.setattr(precision, "cpu_has_bf16", lambda: True)
    gain_is(1.21)
    assert prefers(prepared, tmp_path / "one")
    monkeypatch.setattr(precision, "bf16_gain", lambda _: 1.19)
    assert prefers(prepared, tmp_path / "another")


def test_a_resumed_run_keeps_its_precision(prepared, tmp_path, monkeypatch, caplog, gain_is):
    caplog.set_level(logging.INFO, "stpt")
    monkeypatch.setattr(precision, "cpu_has_bf16", lambda: True)
    for name, gains in (("whole", {4: 2}), ("resumed", {2: 2, 4: 0.5})):
        for updates, gain in gains.items():
            gain_is(gain)
            launch.train(
                toy.spec(prepared, tmp_path / name, WIDE, SUBTASKS, f"max_updates={updates}")
            )
    assert caplog.text.count("(cpu, bf16, eager)") == 3
    weights = (read_tensors(tmp_path / name / CHECKPOINT) for name in ("whole", "resumed"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert not prefers(prepared, tmp_path / "whole", overrides="runtime.precision=float32")


def test_the_trial_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    assert 0 < precision.bf16_gain(LayerConfig(width=32, heads=2, ffn=32)) < math.inf
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux")
def test_the_processors_flags_are_read():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    assert cpu_has_bf16() == bool(flags & {"avx512_bf16", "amx_bf16"})
