"""Everything that was asked of one training run."""

from pathlib import Path
from typing import Self

from stpt.config.base import Section, parse_yaml
from stpt.config.train import TrainConfig
from stpt.errors import UserError
from stpt.files import read_lines


class RunSpec(Section):
    config: TrainConfig
    folder: Path
    audio: Path
    text: Path
    train: tuple[str, ...] = ()
    valid: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()
    text_only: tuple[str, ...] = ()
    init: tuple[Path, ...] = ()

    @classmethod
    def of_experiment(cls, folder: Path) -> Self:
        """As ESPnet recorded it when training began."""
        path = folder / "config.yaml"
        if not path.exists():
            raise UserError(
                f"{folder} has no config.yaml; name an experiment, such as exp/pretrain_de"
            )
        stored = parse_yaml("\n".join(read_lines(path)), str(path))
        return cls.check(stored["run"] | {"folder": folder}, str(path))
