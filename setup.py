"""Copies the recipes into the built package; everything else is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithRecipes(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        products = shutil.ignore_patterns(
            "data", "downloads", "dump", "exp", "corpus.options", "__pycache__"
        )
        for folder in ("egs2", "utils"):
            destination = Path(self.build_lib, "stpt", "share", folder)
            shutil.copytree(folder, destination, ignore=products, dirs_exist_ok=True)
        tools = Path(self.build_lib, "stpt", "share", "tools")
        tools.mkdir(exist_ok=True)
        shutil.copy("tools/install_mfa.sh", tools)


setup(cmdclass={"build_py": BuildWithRecipes})
