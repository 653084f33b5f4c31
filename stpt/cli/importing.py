"""`stpt import` and `stpt data`."""

import json
from pathlib import Path

from stpt.cli.arguments import (
    Args,
    Commands,
    Parser,
    add_table_options,
    command,
    group,
    positive,
    reading,
)
from stpt.core.errors import UserError


def register(commands: Commands) -> None:
    parser = command(commands, "import", import_model)
    parser.add_argument("source", type=Path, help="a fairseq checkpoint or a transformers folder")
    parser.add_argument("out", type=Path)
    parser.add_argument("--config_yaml", type=Path, help="fairseq's data configuration")
    parser.add_argument("--dict", type=Path, help="the target dictionary")
    parser.add_argument("--src_dict", type=Path, help="STPT's phoneme dictionary")
    parser.add_argument("--spm", type=Path, help="the SentencePiece model; only training needs it")
    parser.add_argument("--wav2vec_heads", type=positive, help="for STEMM, if not 64 wide each")
    _add_languages(parser)

    actions = group(commands, "data", "Make and check data directories.")
    parser = command(actions, "import", import_data)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path, metavar="DATA_DIR")
    add_table_options(parser)
    _add_languages(parser)

    parser = command(actions, "check", check_data)
    parser.add_argument("sets", type=Path, nargs="+", metavar="DATA_DIR")
    parser.add_argument("--src_lang", default="en", help="the spoken language")
    parser.add_argument("--quick", action="store_true", help="read the listings, not the audio")
    parser.add_argument("--json", action="store_true")


def _add_languages(parser: Parser) -> None:
    parser.add_argument("--src_lang", default="en", help="the spoken language")
    parser.add_argument("--tgt_lang", help="the written language, where the files do not say")


def import_model(args: Args) -> None:
    """Turn a fairseq or Hugging Face model into one of ours."""
    from stpt.interop import importing

    files = importing.Companions(
        args.config_yaml, args.dict, args.src_dict, args.spm, args.wav2vec_heads
    )
    importing.import_model(args.source, args.out, files, args.src_lang, args.tgt_lang)


def import_data(args: Args) -> None:
    """Turn a table, a folder of audio or a fairseq manifest into a data directory."""
    from stpt.corpora.own import read_own_corpus
    from stpt.interop import manifests
    from stpt.storage.datadir import DataDir, save_data_dir

    is_text = args.source.suffix.lower() in (".tsv", ".txt")
    if is_text and manifests.is_s2t_manifest(args.source):
        root = args.audio_root or args.source.parent
        manifests.import_s2t_manifest(args.source, args.out, root, args.src_lang, args.tgt_lang)
    elif is_text and manifests.is_wav2vec_manifest(args.source):
        save_data_dir(args.out, manifests.read_wav2vec_manifest(args.source))
    else:
        save_data_dir(args.out, read_own_corpus(args.source, reading(args)))
    print(f"{args.out}: {DataDir(args.out).rough_count()} utterances")


def check_data(args: Args) -> None:
    """List every problem of data directories, and what they share. Exits 0 if they are usable."""
    from stpt.corpora import check

    report = check.check(list(dict.fromkeys(args.sets)), args.src_lang, args.quick)
    print(
        json.dumps(report, ensure_ascii=False) if args.json else "\n".join(check.describe(report))
    )
    if errors := [error for facts in report["sets"].values() for error in facts["errors"]]:
        raise UserError(errors[0] + (f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""))
