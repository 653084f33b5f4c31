"""`stpt import`: another toolkit's model and vocabulary as a model folder."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stpt.core.errors import UserError
from stpt.core.files import read_lines
from stpt.core.outputs import ModelOutput
from stpt.core.settings import merge, parse_yaml
from stpt.interop import fairseq, huggingface
from stpt.methods.folder import Weights, assemble, part_of, save_model
from stpt.methods.method import Method
from stpt.methods.s2t import S2tConfig
from stpt.methods.stpt import StptConfig
from stpt.storage.model_folder import Description
from stpt.text import lexicon
from stpt.text.subwords import SentencePieceTokenizer
from stpt.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Companions:
    """What goes with a fairseq checkpoint. Its data configuration can name the other files."""

    config_yaml: Path | None = None
    dictionary: Path | None = None
    source_dictionary: Path | None = None
    spm: Path | None = None
    wav2vec_heads: int | None = None


def import_model(
    source: Path, destination: Path, files: Companions, source_language: str, language: str | None
) -> None:
    config: Method
    phonemes: list[str] = []
    if source.is_dir():
        config, weights = huggingface.convert_speech2text(source)
        pieces = huggingface.read_pieces(source)
        spm = files.spm or next(source.glob("sentencepiece*.model"), None)
    else:
        config, weights = fairseq.convert_checkpoint(source, files.wav2vec_heads)
        data = _DataConfig(files.config_yaml or source.with_name("config.yaml"), files)
        config = data.apply(config, weights)
        pieces = fairseq.read_dictionary(files.dictionary or data.dictionary("vocab_filename"))
        if isinstance(config, StptConfig):
            path = files.source_dictionary or data.dictionary("src_vocab_filename")
            phonemes = fairseq.read_dictionary(path)
        spm = files.spm or data.file(data.values.get("bpe_tokenizer"), "sentencepiece_model")

    tagged = [match[1] for piece in pieces if (match := re.fullmatch("<lang:(.+)>", piece))]
    if not tagged and language is None:
        raise UserError(f"{source} does not say which language it writes; give --tgt_lang")
    _fit_symbols(pieces, weights, "decoder.embedding.table.weight", "--dict")
    _fit_symbols(phonemes, weights, "phoneme_input.table.weight", "--src_dict")
    if config.method == "stemm":  # It reads none, but aligning its training data needs them.
        phonemes = lexicon.inventory(lexicon.arpabet())
    vocabulary = Vocabulary(
        SentencePieceTokenizer(pieces, spm.read_bytes() if spm else b""),
        tagged or [str(language)],
        source_language,
        config.source_units,
        phonemes,
    )
    untrained: tuple[str, ...] = ()
    if not {"encoder", "speech_encoder"}.intersection(map(part_of, weights)):
        fresh = config.build(vocabulary).state_dict()
        untrained = tuple(sorted(set(map(part_of, fresh)) - set(map(part_of, weights))))
        weights |= {key: weight for key, weight in fresh.items() if part_of(key) in untrained}
    assemble(config, vocabulary, weights, source)
    with ModelOutput(destination, str(source.absolute())).writing() as folder:
        save_model(
            folder, Description(model=config.to_dict(), untrained=untrained), vocabulary, weights
        )
    log.info("%s: %s, writing %s", destination, config.method, ", ".join(vocabulary.languages))


def _fit_symbols(symbols: list[str], weights: Weights, table: str, option: str) -> None:
    rows = len(weights.get(table, ()))
    if rows == len(symbols) + 1 and "<mask>" not in symbols:
        symbols.append("<mask>")  # fairseq's denoising task adds it when it loads a dictionary.
    if rows != len(symbols):
        raise UserError(
            f"the model has {rows} symbols and the dictionary {len(symbols)}; "
            f"give {option} the one that it was trained with"
        )


class _DataConfig:
    """fairseq's `config.yaml`. Its paths are often another machine's, so their names are tried
    beside it too."""

    def __init__(self, path: Path, files: Companions) -> None:
        self.path = path
        self.values: dict[str, Any] = {}
        if files.config_yaml or path.exists():
            self.values = parse_yaml("\n".join(read_lines(path)), str(path)) or {}

    def file(self, section: Any, key: str) -> Path | None:
        if not isinstance(section, dict) or not section.get(key):
            return None
        named = self.path.parent / section[key]
        return next(filter(Path.exists, (named, self.path.with_name(named.name))), None)

    def dictionary(self, key: str) -> Path:
        if path := self.file(self.values, key):
            return path
        option = "--src_dict" if key.startswith("src") else "--dict"
        raise UserError(f"{self.path} names no {key} that exists; give {option} or --config_yaml")

    def apply(self, config: Method, weights: Weights) -> Method:
        """Takes over the way in which the model's input was normalised."""
        changes: dict[str, Any] = {}
        if isinstance(config, S2tConfig) and self.values:
            stages = self.values.get("transforms") or self.values.get("feature_transforms")
            transforms = (stages or {}).get("_eval") or (stages or {}).get("*") or []
            if "global_cmvn" in transforms:
                path = self.file(self.values.get("global_cmvn"), "stats_npz_path")
                if path is None:
                    raise UserError(f"{self.path}: the global CMVN file is missing; copy it there")
                with np.load(path) as stats:
                    weights["cmvn"] = torch.tensor(np.stack([stats["mean"], stats["std"]])).float()
                changes = {"encoder": {"frontend": {"cmvn": "global"}}}
            elif stages and "utterance_cmvn" not in transforms:
                raise UserError(f"{self.path} applies no CMVN; stpt cannot import this variant")
        elif self.values.get("standardize_audio"):
            changes = {"speech_encoder": {"frontend": {"standardise": True}}}
        return type(config).check(merge(config.to_dict(), changes), str(self.path))
