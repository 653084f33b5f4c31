"""Everything that was asked of one training run."""

from pathlib import Path
from typing import Self

from stpt.core.errors import UserError
from stpt.core.settings import read_settings
from stpt.objectives.context import Sets
from stpt.train.config import TrainConfig

CONFIG = "config.yaml"


class TrainingJob(Sets):
    config: TrainConfig
    folder: Path
    audio: Path
    text: Path
    init: tuple[Path, ...] = ()

    @classmethod
    def of_experiment(cls, folder: Path) -> Self:
        """As ESPnet recorded it when training began."""
        if not (path := folder / CONFIG).exists():
            raise UserError(
                f"{folder} has no {CONFIG}; name an experiment, such as exp/pretrain_de"
            )
        return cls.check(read_settings(path)["run"] | {"folder": folder}, str(path), stored=True)
