"""Everything that was asked of one training run."""

from pathlib import Path

from stpt.config.base import Section
from stpt.config.train import TrainConfig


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
