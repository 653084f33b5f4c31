"""Stages 2 to 4."""

from pathlib import Path

from stpt.cli.arguments import Args, Commands, add_dump, add_jobs, command, group, jobs, positive


def register(commands: Commands) -> None:
    steps = group(commands, "prepare", "Stages 2 and 3: index audio and tokenise text.")

    parser = command(steps, "audio", audio)
    parser.add_argument("sets", type=Path, nargs="+", metavar="DATA_DIR")
    parser.add_argument("--feats_type", choices=["raw", "fbank"], default="raw")
    add_dump(parser, text=False)
    add_jobs(parser)

    parser = command(steps, "vocabulary", vocabulary)
    parser.add_argument("sets", type=Path, nargs="+", metavar="DATA_DIR")
    parser.add_argument("--src_lang", default="en")
    parser.add_argument("--tgt_lang", nargs="+", required=True)
    parser.add_argument("--source", choices=["phonemes", "subwords", "none"], default="phonemes")
    parser.add_argument("--token_type", choices=["unigram", "bpe", "char"], default="unigram")
    parser.add_argument("--nbpe", type=positive, default=10_000, help="the number of subwords")
    parser.add_argument("--lexicon", type=Path, help="pronunciations to prefer to CMUdict's")
    add_dump(parser, audio=False)

    parser = command(steps, "tokens", tokens)
    parser.add_argument("sets", type=Path, nargs="+", metavar="DATA_DIR")
    add_dump(parser, audio=False)
    add_jobs(parser)

    parser = command(commands, "align", align)
    parser.add_argument("sets", nargs="+", metavar="SET")
    parser.add_argument("--aligner", choices=["sphinx"], default="sphinx")
    parser.add_argument(
        "--min_coverage", type=float, default=0.8, help="fail if a smaller share is aligned"
    )
    add_dump(parser)
    add_jobs(parser)


def audio(args: Args) -> None:
    """Check and index each set's audio, converting what is not 16 kHz mono."""
    from stpt.data.datadir import DataDir
    from stpt.data.index import build_index

    for folder in dict.fromkeys(args.sets):
        features = args.feats_type == "fbank"
        build_index(DataDir(folder), args.audio / folder.name, jobs(args), features)


def vocabulary(args: Args) -> None:
    """Learn subwords from the training sets."""
    from stpt.text.prepare import build_vocabulary

    sets, languages = list(dict.fromkeys(args.sets)), list(dict.fromkeys(args.tgt_lang))
    settings = (args.source, args.token_type, args.nbpe, args.lexicon)
    build_vocabulary(args.text, sets, args.src_lang, languages, *settings)


def tokens(args: Args) -> None:
    """Turn each set's text into phonemes and subwords."""
    from stpt.text.prepare import build_tokens

    for folder in dict.fromkeys(args.sets):
        build_tokens(folder, args.text, jobs(args))


def align(args: Args) -> None:
    """Stage 4: align each set's words and phonemes with its audio."""
    from stpt.align.sphinx import align_with_sphinx
    from stpt.align.stage import align_set
    from stpt.data.corpus import Dump

    dump = Dump(args.audio, args.text)
    for name in dict.fromkeys(args.sets):
        align_set(name, dump, align_with_sphinx, ["sphinx"], args.min_coverage, jobs(args))
