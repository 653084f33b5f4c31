"""Stage 11: a model and its decoding settings, in one folder that can be moved anywhere."""

import logging
import shutil
from pathlib import Path

from stpt.config.decode import DecodeConfig
from stpt.config.description import WEIGHTS, Description
from stpt.stage import Output
from stpt.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


def pack(model: Path, config: DecodeConfig, destination: Path) -> None:
    description = Description.read(model).model_copy(update={"decode": config})
    output = Output(destination, model / WEIGHTS, description.model_dump(mode="json"))
    if not output.is_current:
        with output.writing() as folder:
            description.save(folder)
            Vocabulary.load(model).save(folder)
            shutil.copyfile(model / WEIGHTS, folder / WEIGHTS)
    log.info("%s holds %s", destination, model)
