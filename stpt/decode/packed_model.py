"""Stage 11: a model and its decoding settings, in one folder that can be moved anywhere."""

import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

from stpt.core.errors import UserError
from stpt.core.files import write_lines
from stpt.core.outputs import ModelOutput
from stpt.decode.config import DecodeConfig
from stpt.score.decoded import result_rows, standing_scores
from stpt.score.tables import score_table, signatures
from stpt.storage.model_folder import DESCRIPTION, LM, MODEL, WEIGHTS, Description, find_model
from stpt.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


def find_lm(model: Path, lm: Path | None) -> Path | None:
    """The language model to fuse with `model`: the one given, or the one packed with it."""
    if lm is None and not (model / LM).is_dir():
        return None
    folder = find_model(lm or model / LM)
    if Description.read(folder).model["method"] != "lm":
        raise UserError(f"{folder} is not a language model; train one in stage 8")
    if Vocabulary.load(folder).target.symbols != Vocabulary.load(model).target.symbols:
        raise UserError(f"{folder} and {model} have different vocabularies; run stage 8 again")
    return folder


def model_files(model: Path, lm: Path | None) -> list[Path]:
    return [
        folder / name for folder in filter(None, (model, lm)) for name in (DESCRIPTION, WEIGHTS)
    ]


def pack_model(
    model: Path, config: DecodeConfig, destination: Path, lm: Path | None = None
) -> None:
    lm = find_lm(model, lm)
    card = list(_model_card(model))
    output = ModelOutput(destination, *model_files(model, lm), config.to_dict(), card)
    if not output.is_current:
        with output.writing() as folder:
            _copy(model, folder, config)
            write_lines(folder / "README.md", card)
            if lm:
                _copy(lm, folder / LM, config)
    log.info("%s holds %s", destination, model)


def _model_card(model: Path) -> Iterator[str]:
    vocabulary, method = Vocabulary.load(model), Description.read(model).model["method"]
    spoken, written = vocabulary.source_language, vocabulary.languages
    verb = "transcribe" if written == [spoken] else "translate"
    languages = list(dict.fromkeys([spoken, *written]))
    metadata = {"language": languages, "library_name": "stpt", "tags": ["speech-to-text", method]}
    yield from ["---", *(f"{key}: {json.dumps(value)}" for key, value in metadata.items()), "---"]
    yield f"\n# {method.upper()} model: {spoken} speech to {', '.join(written)} text\n"
    option = f" --lang {written[0]}" if len(written) > 1 else ""
    yield f"```\nstpt {verb} THIS_FOLDER talk.mp3{option}"
    yield from ["stpt transcribe THIS_FOLDER talk.mp3"] * vocabulary.is_transcribed(spoken)
    yield "```"
    if (
        scores := result_rows(standing_scores(model.parent, "*/[!.]*"))
        if model.name == MODEL
        else []
    ):
        yield from ["\n## Scores\n", *score_table(scores), "", *signatures(scores)]


def _copy(model: Path, folder: Path, config: DecodeConfig) -> None:
    Description.read(model).model_copy(update={"decode": config.to_dict()}).save(folder)
    Vocabulary.load(model).save(folder)
    shutil.copyfile(model / WEIGHTS, folder / WEIGHTS)
