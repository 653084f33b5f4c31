"""`stpt recipe` and `stpt doctor`."""

from pathlib import Path

from stpt.cli.arguments import Args, Commands, command, group


def register(commands: Commands) -> None:
    actions = group(commands, "recipe", "List recipes, or copy one to work in.")
    command(actions, "list", list_recipes)
    parser = command(actions, "new", new)
    parser.add_argument("name", help="such as mini/stpt1")
    parser.add_argument("folder", type=Path)
    command(commands, "doctor", doctor)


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
