"""`stpt score`."""

import json
from functools import partial
from pathlib import Path

from stpt.cli.arguments import Args, Commands, group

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
        parser.add_argument("--ref", type=Path, required=True, help="`id text` lines")
        parser.add_argument("--hyp", type=Path, required=True, help="`id text` lines")
        parser.add_argument("--plain", action="store_true", help="one sentence a line, no ids")
        parser.add_argument("--json", action="store_true")
        parser.add_argument(
            "--lang", required=metric == "bleu", help="the language, which picks BLEU's tokeniser"
        )
        if metric in ("wer", "cer"):
            parser.add_argument(
                "--as_written", action="store_true", help="keep letter case and punctuation"
            )


def score(metric: str, args: Args) -> None:
    from stpt.score import metrics
    from stpt.score.pairs import read_pairs

    pairs = read_pairs(args.ref, args.hyp, args.plain)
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
