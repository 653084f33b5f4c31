"""Everything that was asked of one training run."""

from pathlib import Path
from typing import Self

from stpt.core.errors import UserError
from stpt.core.files import read_lines
from stpt.core.settings import Section, parse_yaml
from stpt.train.config import TrainConfig


class TrainingJob(Section):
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
