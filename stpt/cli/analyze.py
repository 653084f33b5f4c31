"""`stpt analyze`."""

import logging
from pathlib import Path

from stpt.cli.arguments import Args, Commands, command, positive

log = logging.getLogger(__name__)

_ANALYSES = ("gradients", "gap", "utterance")


def register(commands: Commands) -> None:
    parser = command(commands, "analyze", analyze)
    parser.add_argument("folder", type=Path, metavar="EXPERIMENT")
    parser.add_argument("--only", nargs="+", choices=_ANALYSES, help="by default, all that suit it")
    parser.add_argument("--on", metavar="SET", help="an aligned set; by default, the dev set")
    parser.add_argument("--batches", type=positive, default=20, help="for each subtask's gradient")
    parser.add_argument("--utterances", type=positive, default=1000, help="the most for the gap")
    parser.add_argument("--id", help="the utterance to show")
    parser.add_argument("--device", help="cpu or cuda; by default, a GPU if there is one")


def analyze(args: Args) -> None:
    """In a recipe's folder: gradient similarity, the modality gap, and one utterance."""
    from stpt.analysis import gap, gradients, utterance
    from stpt.analysis.subject import NotApplicable, Subject
    from stpt.nn.device import choose_device
    from stpt.score.figures import as_svg, save_analysis

    subject = Subject(args.folder, args.on, choose_device(args.device))
    analyses = {
        "gradients": (lambda: gradients.gradient_similarity(subject, args.batches), gradients.plot),
        "gap": (lambda: gap.modality_gap(subject, args.utterances), gap.plot),
        "utterance": (lambda: utterance.look_at_utterance(subject, args.id), utterance.plot),
    }
    for name in args.only or _ANALYSES:
        measure, plot = analyses[name]
        try:
            result = measure()
        except NotApplicable as reason:
            if args.only:
                raise
            log.info("no %s analysis: %s", name, reason)
            continue
        print(save_analysis(args.folder, name, result, as_svg(plot, result)))
