"""Parameter groups."""

import json
import math

import pytest
import torch
import toy

from stpt.core.errors import UserError
from stpt.methods.folder import part_of
from stpt.train import checkpoint, launch
from stpt.train.config import OptimConfig, ParameterGroup
from stpt.train.experiment import Experiment
from stpt.train.optimiser import FlatAdamW
from stpt.train.progress import CHECKPOINT


def test_groups_equal_torchs_own():
    models = [torch.nn.Sequential(*(torch.nn.Linear(3, 3) for _ in range(3))) for _ in range(2)]
    models[1].load_state_dict(models[0].state_dict())
    groups = [
        {"match": "*.bias", "weight_decay": 0},
        {"match": ["0", "2.w*"], "lr": 0.2},
        {"match": "1", "frozen_until": 2},
    ]
    config = OptimConfig(lr=0.1, weight_decay=0.3, groups=groups)
    flat = FlatAdamW(models[0], config, config.groups)
    rates, decays = [0.1, 0.1, 0.05, 0.05, 0.1, 0.05], [0.3, 0] * 3
    own = zip(models[1].parameters(), rates, decays, strict=True)
    plain = torch.optim.AdamW(
        [{"params": p, "lr": lr, "weight_decay": decay} for p, lr, decay in own]
    )
    for update in range(1, 6):
        flat.begin_update(update)
        models[1][1].requires_grad_(update > 2)
        x = torch.randn(4, 3)
        for model in models:
            model(x).square().sum().backward()
        flat.apply(0.05)
        plain.step()
        plain.zero_grad()
        torch.testing.assert_close(models[0].state_dict(), models[1].state_dict())


@pytest.mark.parametrize("muon_lr", [None, 0.01])
def test_frozen_means_unchanged_and_a_run_with_groups_resumes_exactly(prepared, tmp_path, muon_lr):
    def train(name, updates):
        job = toy.spec(
            prepared,
            tmp_path / name,
            toy.STPT | {"sharing": "pse"},
            overrides=f"max_updates={updates} frozen_until.speech_encoder=3",
        )
        groups = (
            ParameterGroup(match="decoder.stack", frozen=True),
            ParameterGroup(match="*.bias", lr=0.1),
        )
        optim = job.config.optim.model_copy(update={"groups": groups, "muon_lr": muon_lr})
        launch.train(
            job.model_copy(update={"config": job.config.model_copy(update={"optim": optim})})
        )
        return checkpoint.read_checkpoint(job.folder / CHECKPOINT)

    def changed(first, second):
        keys = (key for key in first if not torch.equal(first[key], second[key]))
        return {
            "decoder.stack" if key.startswith("decoder.stack") else part_of(key) for key in keys
        }

    steps = [train("steps", updates)[0] for updates in (1, 3, 5)]
    assert changed(*steps[:2]) == {"phoneme_input", "shared_encoder", "decoder"}
    assert changed(*steps[1:]) == {"speech_encoder", "phoneme_input", "shared_encoder", "decoder"}
    weights, state = train("whole", 5)
    assert not changed(weights, steps[-1])
    assert len(state["exp_avg"]) < sum(weight.numel() for weight in weights.values())


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"match": "decodr", "lr": 1}, "matches 'decodr'; did you mean 'decoder'"),
        ({"match": "*", "frozen": True}, "freezes every"),
    ],
)
def test_a_group_that_cannot_act_is_refused(prepared, tmp_path, group, message):
    with pytest.raises(UserError, match=message):
        Experiment(
            toy.spec(
                prepared,
                tmp_path,
                overrides=f"optim.groups={json.dumps([group], separators=(',', ':'))}",
            )
        )


def test_muon_equals_torchs_and_skips_a_bad_gradient():
    def build():
        return torch.nn.Sequential(
            torch.nn.Linear(12, 30), torch.nn.Tanh(), torch.nn.Linear(30, 12)
        )

    ours, theirs = build(), build()
    theirs.load_state_dict(ours.state_dict())
    start = [parameter.detach().clone() for parameter in ours.parameters()]
    flat = FlatAdamW(ours, OptimConfig(lr=0.01, muon_lr=0.02, weight_decay=0.5, clip=1))
    weights, biases = ([p for p in theirs.parameters() if p.dim() == n] for n in (2, 1))
    optimisers = [
        torch.optim.Muon(weights, 0.02, 0.5, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(biases, 0.01, weight_decay=0.5),
    ]
    for _ in range(3):
        flat.gradient.fill_(math.nan)
        flat.apply(0.01)
        x = torch.randn(40, 12)
        for model in (ours, theirs):
            model(x).square().sum().backward()
        flat.apply(0.01)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        for optimiser in optimisers:
            optimiser.step()
        theirs.zero_grad()
    for found, expected, first in zip(ours.parameters(), theirs.parameters(), start, strict=True):
        assert (found - expected).norm() < 0.05 * (expected - first).norm()  # Theirs is in bf16.
