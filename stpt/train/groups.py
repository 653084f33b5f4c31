"""Gives each parameter the settings of the groups that match its name."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from torch import nn

from stpt.core.errors import UserError, suggest
from stpt.methods.folder import part_of
from stpt.train.config import OptimConfig, ParameterGroup, TrainConfig
from stpt.train.muon import hidden_matrices


class Treatment(NamedTuple):
    lr: float
    weight_decay: float
    frozen: bool = False
    frozen_until: int = 0
    by_muon: bool = False


def treatments(
    model: nn.Module, config: OptimConfig, groups: Sequence[ParameterGroup]
) -> dict[str, Treatment]:
    names = [name for name, _ in model.named_parameters()]
    found = dict.fromkeys(names, Treatment(config.lr, config.weight_decay))
    if config.muon_lr:
        by_muon = Treatment(config.muon_lr, config.weight_decay, by_muon=True)
        found |= dict.fromkeys(found.keys() & hidden_matrices(model), by_muon)
    for group in groups:
        changes = group.model_dump(exclude={"match"}, exclude_none=True)
        for glob in [group.match] if isinstance(group.match, str) else group.match:
            matched = [n for n in names if fnmatchcase(n, glob) or fnmatchcase(n, f"{glob}.*")]
            if not matched:
                parts = dict.fromkeys(map(part_of, names))
                raise UserError(f"no parameter matches '{glob}'; {suggest(glob, parts)}")
            found |= {name: found[name]._replace(**changes) for name in matched}
    return found


def frozen_parameters(model: nn.Module, config: TrainConfig, idle_parts: set[str]) -> list[str]:
    """Those that the whole run leaves unchanged. They need no gradient and no optimiser state."""
    treated = treatments(model, config.optim, config.parameter_groups)
    frozen = [name for name, own in treated.items() if own.frozen or part_of(name) in idle_parts]
    trainable = {name for name, parameter in model.named_parameters() if parameter.requires_grad}
    if trainable <= set(frozen):
        raise UserError("optim.groups freezes every parameter that the subtasks train; free some")
    return frozen
