import os
import shutil
import subprocess
import sys

import toy

from stpt.core.recipes import ROOT, recipe_names


def test_a_wheel_carries_runnable_recipes(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    products = shutil.ignore_patterns(".*", "venv", "mfa", "python", "downloads", "dump", "exp")
    shutil.copytree(ROOT, source, symlinks=True, ignore=products)
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--quiet", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    shutil.rmtree(source)
    assert (site / "stpt/py.typed").exists() and (site / "stpt/score/page.html").exists()

    where = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert toy.stpt("recipe", "list", **where).stdout.split() == recipe_names()
    assert toy.stpt("recipe", "new", "mini/stemm1", "work", **where).returncode == 0
    assert str(site) in (tmp_path / "work/path.sh").read_text()
    toy.write_set(tmp_path / "work/data/train", [("A cat.", "Eine Katze.")])
    sets = ["--valid_set=train", "--test_sets=train", "--unlabelled_sets=", "--text_only_sets="]
    subprocess.run(["work/run.sh", "--stage=2", "--stop_stage=3", *sets], check=True, **where)
    assert (tmp_path / "work/dump/text_de/tokens/train/stamp.json").exists()
    assert "Slurm" in toy.stpt("doctor", **where).stdout
