"""The recipes, in a checkout or in an installed package."""

import shlex
import shutil
import sysconfig
from pathlib import Path

from stpt.core.errors import UserError, suggest
from stpt.core.files import write_lines

_PACKAGE = Path(__file__).parents[1]
ROOT = _PACKAGE / "share" if (_PACKAGE / "share").is_dir() else _PACKAGE.parent
"""Holds `egs2` and `utils`."""


def recipe_names() -> list[str]:
    return sorted("/".join(run.parts[-3:-1]) for run in ROOT.glob("egs2/*/*/run.sh"))


def copy_recipe(name: str, destination: Path) -> None:
    name = name.removeprefix("egs2/").rstrip("/")
    if name not in recipe_names():
        raise UserError(f"there is no recipe '{name}'; {suggest(name, recipe_names())}")
    if destination.exists() and any(destination.iterdir()):
        raise UserError(f"{destination} is not empty; name a new folder")
    products = shutil.ignore_patterns("data", "downloads", "dump", "exp", "corpus.options")
    shutil.copytree(ROOT / "egs2" / name, destination, ignore=products, dirs_exist_ok=True)
    for script in (destination / "run.sh", *destination.glob("local/*.sh")):
        script.chmod(script.stat().st_mode | 0o111)  # Installers may drop the executable bit.
    write_lines(
        destination / "path.sh",
        [
            "# shellcheck shell=bash",
            f"export STPT_ROOT={shlex.quote(str(ROOT))}",
            f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"',
        ],
    )
