"""Arguments that several commands share."""

import argparse
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from stpt.core.errors import UserError

if TYPE_CHECKING:
    from stpt.core.outputs import Jobs
    from stpt.corpora.own import Reading

type Commands = argparse._SubParsersAction[Any]
type Args = argparse.Namespace


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print(f"stpt: error: {message}; see `{self.prog} --help`", file=sys.stderr)
        sys.exit(2)


def command(commands: Commands, name: str, run: Callable[[Args], None]) -> Parser:
    """The command's help is the docstring of `run`."""
    parser = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def group(commands: Commands, name: str, summary: str) -> Commands:
    parser = commands.add_parser(name, help=summary, description=summary)
    return parser.add_subparsers(metavar="COMMAND", required=True)


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def positive(text: str) -> int:
    if not natural(text):
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def add_jobs(parser: Parser) -> None:
    parser.add_argument("--nj", type=positive, default=1, help="the number of shards")
    parser.add_argument(
        "--job", type=positive, help="do only this shard; without it, do the rest and merge"
    )


def jobs(args: Args) -> "Jobs":
    from stpt.core.outputs import Jobs

    if args.job and args.job > args.nj:
        raise UserError(f"--job {args.job} is past --nj {args.nj}; give both")
    return Jobs(args.nj, args.job)


def add_dump(parser: Parser, audio: bool = True, text: bool = True) -> None:
    if audio:
        parser.add_argument("--audio", type=Path, required=True, help="stage 2's folder")
    if text:
        parser.add_argument("--text", type=Path, required=True, help="stage 3's folder")


def add_config(parser: Parser, required: bool = False) -> None:
    parser.add_argument("--config", type=Path, required=required, help="a YAML file")
    add_overrides(parser, "optim.lr=1e-3 seed=2" if required else "beam=10")


def add_overrides(parser: Parser, example: str) -> None:
    parser.add_argument(
        "--set",
        type=shlex.split,
        action="extend",
        default=[],
        metavar="SETTINGS",
        help=f"overrides, such as --set '{example}'",
    )


def add_table_options(parser: Parser) -> None:
    parser.add_argument("--audio_root", type=Path, help="by default, the table's own folder")
    parser.add_argument(
        "--column",
        nargs="+",
        action="extend",
        default=[],
        metavar="ROLE=NAME",
        help="a column with an unusual name, such as translation=German",
    )


def reading(args: Args) -> "Reading":
    from stpt.corpora.own import Reading

    columns = dict(pair.partition("=")[::2] for pair in args.column)
    language = None if args.tgt_lang == args.src_lang else args.tgt_lang
    return Reading(language, args.audio_root, columns, args.src_lang)
