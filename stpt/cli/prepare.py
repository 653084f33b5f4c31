"""Stages 2 to 4."""

from pathlib import Path

from stpt.cli.arguments import Args, Commands, add_dump, add_jobs, command, group, jobs, positive


def register(commands: Commands) -> None:
    steps = group(
        commands, "prepare", "Stages 2 to 4: index audio, tokenise text, train an aligner."
    )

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
    parser.add_argument(
        "--token_type", default="unigram", help="unigram, bpe, char, or another tokenizer"
    )
    parser.add_argument("--nbpe", type=positive, default=10_000, help="the number of subwords")
    parser.add_argument("--lexicon", type=Path, help="pronunciations to prefer to CMUdict's")
    parser.add_argument("--from_model", type=Path, help="take this model's vocabulary instead")
    add_dump(parser, audio=False)

    parser = command(steps, "tokens", tokens)
    parser.add_argument("sets", type=Path, nargs="+", metavar="DATA_DIR")
    add_dump(parser, audio=False)
    add_jobs(parser)

    parser = command(steps, "mfa", mfa)
    parser.add_argument("sets", type=Path, nargs="+", metavar="DATA_DIR")
    parser.add_argument("--mfa_config", type=Path, help="MFA's training configuration")
    parser.add_argument("--nj", type=positive, default=1, help="processes")
    add_dump(parser)

    parser = command(commands, "align", align)
    parser.add_argument("sets", type=Path, nargs="+", metavar="DATA_DIR")
    parser.add_argument(
        "--aligner", choices=["sphinx", "mfa", "kaldi", "textgrid"], default="sphinx"
    )
    parser.add_argument("--mfa_model", type=Path, help="by default, that of `stpt prepare mfa`")
    parser.add_argument("--alignments", type=Path, help="the folder that kaldi or textgrid reads")
    parser.add_argument("--frame_shift", type=float, default=0.01, help="of Kaldi's archives")
    parser.add_argument(
        "--min_coverage", type=float, default=0.8, help="fail if a smaller share is aligned"
    )
    add_dump(parser)
    add_jobs(parser)


def audio(args: Args) -> None:
    """Check and index each set's audio, converting what is not 16 kHz mono."""
    from stpt.corpora.indexing import build_index
    from stpt.storage.datadir import DataDir

    for folder in dict.fromkeys(args.sets):
        features = args.feats_type == "fbank"
        build_index(DataDir(folder), args.audio / folder.name, jobs(args), features)


def vocabulary(args: Args) -> None:
    """Learn subwords from the training sets."""
    from stpt.storage.model_folder import find_model
    from stpt.text.prepare import adopt_vocabulary, build_vocabulary
    from stpt.text.vocabulary import TRANSCRIPT

    if args.from_model:
        is_transcripts = args.from_model.name == TRANSCRIPT
        model = args.from_model if is_transcripts else find_model(args.from_model)
        adopt_vocabulary(args.text, model, args.src_lang, args.tgt_lang, args.lexicon)
        return
    sets, languages = list(dict.fromkeys(args.sets)), list(dict.fromkeys(args.tgt_lang))
    settings = (args.source, args.token_type, args.nbpe, args.lexicon)
    build_vocabulary(args.text, sets, args.src_lang, languages, *settings)


def tokens(args: Args) -> None:
    """Turn each set's text into phonemes and subwords."""
    from stpt.text.prepare import build_tokens

    for folder in dict.fromkeys(args.sets):
        build_tokens(folder, args.text, jobs(args))


def mfa(args: Args) -> None:
    """Train the Montreal Forced Aligner's acoustic model on the sets."""
    from stpt.align.stage import train_mfa
    from stpt.storage.dump import Dump

    sets = list(dict.fromkeys(args.sets))
    train_mfa(sets, Dump(args.audio, args.text), args.mfa_config, args.nj)


def align(args: Args) -> None:
    """Stage 4: align each set's words and phonemes with its audio."""
    from stpt.align.choose import choose_aligner
    from stpt.align.stage import AlignedSet
    from stpt.storage.dump import Dump

    chosen = choose_aligner(
        args.aligner, args.text, args.mfa_model, args.alignments, args.frame_shift
    )
    for folder in dict.fromkeys(args.sets):
        AlignedSet(folder, Dump(args.audio, args.text)).align(
            *chosen, args.min_coverage, jobs(args)
        )
