"""The entry point."""

from collections.abc import Sequence

from stpt.cli import ablate, analyze, corpus, importing, inference, prepare, recipe, score, train
from stpt.cli.arguments import Parser
from stpt.core.errors import reporting_errors
from stpt.core.process import tune_process
from stpt.core.progress import configure_logging


def build_parser() -> Parser:
    parser = Parser(prog="stpt", description="End-to-end speech translation and recognition.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in (inference, score, recipe, importing, corpus, prepare, train, analyze, ablate):
        module.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    tune_process()
    args = build_parser().parse_args(argv)
    configure_logging()
    with reporting_errors():
        args.run(args)
