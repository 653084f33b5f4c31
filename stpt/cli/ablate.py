"""`stpt ablate`."""

import shlex
from pathlib import Path

from stpt.cli.arguments import Args, Commands, command, positive
from stpt.core.errors import UserError, suggest


def register(commands: Commands) -> None:
    parser = command(commands, "ablate", ablate)
    parser.add_argument("plan", type=Path, help="a YAML file, such as conf/ablation/plan.yaml")
    parser.add_argument("--out", type=Path, default="exp/ablation")
    parser.add_argument("--seeds", type=positive, default=3, help="how many")
    parser.add_argument("--nj", type=positive, default=1, help="runs at once")
    parser.add_argument("--only", nargs="+", metavar="VARIANT", help="run only these")
    parser.add_argument("--tabulate", action="store_true", help="run nothing; show what is done")
    parser.add_argument(
        "--options", type=shlex.split, default=[], help="for run.sh, such as --options='--ngpu 1'"
    )


def ablate(args: Args) -> None:
    """In a recipe's folder: train its variants from several seeds, and compare them."""
    from stpt.ablation.plan import Plan
    from stpt.ablation.runner import Runner
    from stpt.ablation.summary import summarise

    plan, seeds = Plan.load(args.plan), range(1, args.seeds + 1)
    for name in set(args.only or ()) - plan.variants.keys():
        raise UserError(f"{args.plan} has no variant '{name}'; {suggest(name, plan.variants)}")
    if not args.tabulate:
        Runner(plan, args.out, args.options).run(args.only or list(plan.variants), seeds, args.nj)
    print(*summarise(plan, args.out, Path("data")), sep="\n")
