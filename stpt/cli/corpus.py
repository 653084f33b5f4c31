"""Stage 1."""

from pathlib import Path

from stpt.cli.arguments import (
    Args,
    Commands,
    Parser,
    add_table_options,
    command,
    group,
    natural,
    positive,
    reading,
)


def register(commands: Commands) -> None:
    corpora = group(commands, "corpus", "Stage 1: turn a corpus into data directories.")

    parser = command(corpora, "mini", mini)
    _add_output(parser)
    parser.add_argument("--downloads", type=Path, default="downloads", help="where speech is kept")
    for name, default in (("train", 750), ("dev", 50), ("test", 200)):
        parser.add_argument(f"--{name}", type=positive, default=default, help="spoken sentences")
    parser.add_argument("--unlabelled", type=natural, default=200, help="spoken sentences")
    parser.add_argument("--text_only", type=natural, default=20_000, help="sentence pairs")

    parser = command(corpora, "an4", an4)
    parser.add_argument("root", type=Path)
    _add_output(parser)

    parser = command(corpora, "mboshi", mboshi)
    parser.add_argument("root", type=Path)
    parser.add_argument("--dev", type=positive, default=200, help="training utterances to hold out")
    _add_output(parser)

    parser = command(corpora, "must_c", must_c)
    parser.add_argument("root", type=Path)
    parser.add_argument("--tgt_lang", nargs="+", required=True)
    _add_output(parser)

    parser = command(corpora, "covost2", covost2)
    parser.add_argument("root", type=Path)
    parser.add_argument("--src_lang", required=True)
    parser.add_argument("--tgt_lang", nargs="+", required=True)
    _add_output(parser)

    parser = command(corpora, "librispeech", librispeech)
    parser.add_argument("root", type=Path)
    parser.add_argument("subsets", nargs="+", help="such as dev-clean, or Libri-light's train-10h")
    _add_output(parser)

    parser = command(corpora, "multi30k", multi30k)
    parser.add_argument("root", type=Path)
    parser.add_argument("--lang", nargs="+", default=["en", "de"])
    _add_output(parser)

    parser = command(corpora, "own", own)
    parser.add_argument("train", type=Path, help="a table or a folder, as for `stpt data import`")
    parser.add_argument("--dev", type=Path)
    parser.add_argument("--test", type=Path)
    parser.add_argument("--src_lang", default="en")
    parser.add_argument("--tgt_lang")
    add_table_options(parser)
    _add_output(parser)

    parser = command(corpora, "unlabelled", unlabelled)
    parser.add_argument("root", type=Path)
    parser.add_argument("out", type=Path, metavar="DATA_DIR")
    parser.add_argument("--max_seconds", type=positive, default=45, help="longer files are cut")
    parser.add_argument("--nj", type=positive, default=1, help="processes")

    parser = command(corpora, "text", text)
    parser.add_argument("sources", type=Path, nargs="+", help="files, prefixes or folders")
    parser.add_argument("--lang", nargs="+", required=True, help="one language, or the two sides")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--held_out", type=Path, nargs="*", default=[], metavar="DATA_DIR")
    parser.add_argument("--max_words", type=positive, default=250)
    parser.add_argument("--max_ratio", type=float, default=1.5, help="between the sides' lengths")
    parser.add_argument("--lowercase", action="store_true")


def _add_output(parser: Parser) -> None:
    parser.add_argument("--out", type=Path, default="data", help="the data directories' parent")


def mini(args: Args) -> None:
    """Synthesise the demo's English-German corpus."""
    from stpt.corpora.mini import prepare_mini

    sizes = {name: getattr(args, name) for name in ("test", "dev", "train", "unlabelled")}
    prepare_mini(args.out, args.downloads, sizes, args.text_only)


def an4(args: Args) -> None:
    """CMU AN4."""
    from stpt.corpora.an4 import prepare_an4

    prepare_an4(args.root, args.out)


def mboshi(args: Args) -> None:
    """Mboshi speech, with transcripts and French translations."""
    from stpt.corpora.mboshi import prepare_mboshi

    prepare_mboshi(args.root, args.out, args.dev)


def must_c(args: Args) -> None:
    """MuST-C v1, v2 or v3."""
    from stpt.corpora.must_c import prepare_must_c

    for language in args.tgt_lang:
        prepare_must_c(args.root, language, args.out)


def covost2(args: Args) -> None:
    """CoVoST 2."""
    from stpt.corpora.covost2 import prepare_covost2

    for language in args.tgt_lang:
        prepare_covost2(args.root, args.src_lang, language, args.out)


def librispeech(args: Args) -> None:
    """LibriSpeech."""
    from stpt.corpora.librispeech import prepare_librispeech

    for subset in dict.fromkeys(args.subsets):
        prepare_librispeech(args.root, subset, args.out)


def multi30k(args: Args) -> None:
    """Multi30k, which is text only."""
    from stpt.corpora.multi30k import prepare_multi30k

    prepare_multi30k(args.root, list(dict.fromkeys(args.lang)), args.out)


def own(args: Args) -> None:
    """Your own corpus. A missing dev or test set is held out by speaker or by recording."""
    from stpt.corpora.splitting import prepare_own_corpus

    sources = {name: path for name in ("train", "dev", "test") if (path := getattr(args, name))}
    prepare_own_corpus(sources, reading(args), args.out)


def unlabelled(args: Args) -> None:
    """Any folder of audio, such as Libri-light. Long files are cut at pauses."""
    from stpt.corpora.unlabelled import prepare_unlabelled

    prepare_unlabelled(args.root, args.out, args.max_seconds, args.nj)


def text(args: Args) -> None:
    """Language-model text or bitext, cleaned and without dev and test sentences."""
    from stpt.corpora.text_only import Cleaning, prepare_text_only

    cleaning = Cleaning(args.max_words, args.max_ratio, args.lowercase)
    prepare_text_only(args.sources, args.lang, args.out, args.held_out, cleaning)
