"""`stpt score`."""

import json
from functools import partial
from pathlib import Path

from stpt.cli.arguments import Args, Commands, Parser, command, group
from stpt.core.errors import UserError

_METRICS = {
    "wer": "Word error rate.",
    "cer": "Character error rate.",
    "bleu": "Cased, detokenised sacreBLEU.",
    "chrf": "sacreBLEU's chrF.",
}


def register(commands: Commands) -> None:
    metrics = group(commands, "score", "Score hypotheses against references.")
    for metric, summary in _METRICS.items():
        parser = metrics.add_parser(metric, help=summary, description=summary)
        parser.set_defaults(run=partial(score, metric))
        _add_files(parser, hypotheses=1, needs_language=metric == "bleu")

    parser = command(metrics, "compare", compare)
    parser.add_argument("--metric", choices=["bleu", "wer"], default="bleu")
    _add_files(parser, hypotheses=2, needs_language=False)


def _add_files(parser: Parser, hypotheses: int, needs_language: bool) -> None:
    parser.add_argument("--ref", type=Path, required=True, help="`id text` lines")
    parser.add_argument("--hyp", type=Path, required=True, nargs=hypotheses, help="`id text` lines")
    parser.add_argument("--plain", action="store_true", help="one sentence a line, no ids")
    parser.add_argument("--lang", required=needs_language, help="picks BLEU's tokeniser")
    parser.add_argument("--as_written", action="store_true", help="WER with case and punctuation")
    parser.add_argument(
        "--resegment", action="store_true", help="cut whole-talk output into the references"
    )
    parser.add_argument("--segments", type=Path, help="with --resegment: each id's recording")
    parser.add_argument("--json", action="store_true")


def _read(args: Args, hypothesis: Path) -> tuple[list[str], list[str]]:
    if not (args.resegment or args.segments):
        from stpt.score.pairs import read_pairs

        pairs = read_pairs(args.ref, hypothesis, args.plain)
    else:
        from stpt.score.resegment import read_resegmented

        pairs = read_resegmented(args.ref, hypothesis, args.plain, args.segments, args.lang)
    if not pairs[0]:
        raise UserError(f"{args.ref} is empty; there is nothing to score")
    return pairs


def compare(args: Args) -> None:
    """Test whether two systems differ, by a paired bootstrap."""
    from stpt.score.bootstrap import Resampler
    from stpt.score.metrics import NAMES

    if args.metric == "bleu" and not args.lang:
        raise UserError("BLEU's tokeniser depends on the language; give --lang")
    (references, first), (_, second) = (_read(args, path) for path in args.hyp)
    result = Resampler(args.metric, references, args.lang, not args.as_written).compare(
        first, second
    )
    if args.json:
        print(json.dumps(result))
        return
    for path, value in zip(args.hyp, result["scores"], strict=True):
        print(f"{NAMES[args.metric]} {value:.2f} {path}")
    low, high = result["interval"]
    spread = f"95% interval {low:+.2f} to {high:+.2f}, p = {result['p_value']:.3f}"
    print(f"difference {result['difference']:+.2f} ({spread})")


def score(metric: str, args: Args) -> None:
    from stpt.score import metrics

    pairs = _read(args, *args.hyp)
    if metric == "bleu":
        result = metrics.bleu(*pairs, args.lang)
    elif metric == "chrf":
        result = metrics.chrf(*pairs)
    else:
        result = getattr(metrics, metric)(*pairs, not args.as_written)
    result["utterances"] = len(pairs[0])
    if args.json:
        print(json.dumps(result))
        return
    counts = (f"{value} {key}" for key, value in result.items() if isinstance(value, int))
    details = result.get("signature") or ", ".join(counts)
    print(f"{metrics.NAMES[metric]} {result[metric]:.2f} ({details})")
