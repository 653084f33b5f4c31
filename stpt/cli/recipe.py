"""`stpt recipe`, `stpt plan` and `stpt doctor`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from stpt.cli.arguments import Args, Commands, command, group


def register(commands: Commands) -> None:
    actions = group(commands, "recipe", "List recipes, or copy one to work in.")
    command(actions, "list", list_recipes)
    parser = command(actions, "new", new)
    parser.add_argument("name", help="such as mini/stpt1")
    parser.add_argument("folder", type=Path)
    command(commands, "doctor", doctor)
    parser = command(commands, "plan", plan)
    parser.add_argument("options", nargs="+", metavar="NAME=VALUE", help="all of run.sh's")
    parser.add_argument("--json", action="store_true")


def plan(args: Args) -> None:
    """For run.sh: check its options, and print what each stage works on."""
    from stpt.pipeline.checks import check
    from stpt.pipeline.options import Options
    from stpt.pipeline.planner import Planner
    from stpt.pipeline.shell import assignments

    values = dict(each.partition("=")[::2] for each in args.options)
    with redirect_stdout(sys.stderr):  # The shell runs our output, and a plugin may print.
        planner = Planner(Options.check(values, "run.sh"))
        check(planner, graph := planner.graph())
    print(graph.model_dump_json(indent=1) if args.json else "\n".join(assignments(graph)))


def doctor(args: Args) -> None:
    """Say what is installed, and what is missing."""
    from stpt.cli.doctor import examine

    for name, found, advice in examine():
        print(f"{name:<11} {found or f'not found; {advice}'}")


def list_recipes(args: Args) -> None:
    """List the recipes."""
    from stpt.core.recipes import recipe_names

    print(*recipe_names(), sep="\n")


def new(args: Args) -> None:
    """Make a runnable copy of a recipe."""
    from stpt.core.recipes import copy_recipe

    copy_recipe(args.name, args.folder)
    print(f"Made {args.folder}; its run.sh --help lists the options.")
