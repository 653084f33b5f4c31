"""Runs a real recipe's run.sh from a copy."""

import json
import os
import re
import subprocess
from functools import cache

from stpt.core.recipes import ROOT, copy_recipe
from stpt.pipeline.checks import check
from stpt.pipeline.options import Options
from stpt.pipeline.planner import Planner

SHORT = "max_updates=4 max_epochs=null valid_every=2 optim.warmup=1 runtime.threads=1"


class Recipe:
    def __init__(self, name, folder, *options, **environment):
        copy_recipe(name, folder)
        self.folder, self.options = folder, options
        self.environment = os.environ | {key: str(value) for key, value in environment.items()}

    def command(self, *options):
        return [self.folder / "run.sh", *map(str, self.options + options)]

    def attempt(self, *options):
        command = self.command(*options)
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def run(self, *options):
        done = self.attempt(*options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def results(self):
        return json.loads((self.folder / "exp/results.json").read_text())


def short(*stages, settings=""):
    """Options that cut each of `stages` to a few updates."""
    return [word for stage in stages for word in (f"--{stage}_args", f"{SHORT} {settings}")]


@cache
def _options_of(name):
    """What the recipe's run.sh gives `stpt plan`, read from its --help."""
    script = ROOT / "egs2" / name / "run.sh"
    text = subprocess.run([script, "--help"], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^  --(\w+) .*?(?: \[(.*)\])?$", text, re.MULTILINE)
    return dict(found) | {"cmd_backend": "local"}


def graph_of(name, **changes):
    """The checked graph of a shipped recipe, planned from the current folder."""
    planner = Planner(Options.check(_options_of(name) | changes, name))
    check(planner, graph := planner.graph())
    return graph
