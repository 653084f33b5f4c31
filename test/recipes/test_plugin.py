"""The plugin of docs/extending.md, installed by pip and run through an unchanged recipe."""

import re
import shutil
import subprocess
import sys

import toy
from recipe_runner import Recipe

from stpt.core.files import read_table
from stpt.core.recipes import ROOT
from stpt.storage.history import read_history

PLUGIN = ROOT / "test/plugin"


def test_a_plugin_trains_packs_and_decodes_through_run_sh(tmp_path):
    source, site = shutil.copytree(PLUGIN, tmp_path / "source"), tmp_path / "site"
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--quiet", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    choices = [
        "--method",
        "direct",
        "--pretrain_config",
        "",
        "--nproc",
        1,
        "--nj",
        1,
        "--nbpe",
        120,
    ]
    choices += ["--finetune_config", PLUGIN / "train.yaml", "--test_sets", "train"]
    recipe = Recipe("mini/s2t1", tmp_path / "recipe", *choices, PYTHONPATH=site)
    toy.write_corpus(recipe.folder)
    recipe.run("--stage", 2)

    # The quality floor: it has learnt its training set. The best constant output scores under 5.
    assert {row["metric"]: row["score"] for row in recipe.results()}["bleu"] > 60
    first, *_, last = (
        r for r in read_history(recipe.folder / "exp/finetune_de") if r["phase"] == "train"
    )
    assert last["counted_s2t/count_error"] < first["counted_s2t/count_error"] / 2
    translate = [
        "translate",
        recipe.folder / "exp/packed",
        recipe.folder / "data/train/train-000.wav",
    ]
    decoded = read_table(recipe.folder / "exp/finetune_de/decode/train/text")
    assert toy.stpt(*translate, env=recipe.environment).stdout.strip() == decoded["train-000"]
    toy.assert_refused(toy.stpt(*translate), "'direct' is not among the installed methods")


def test_the_page_walks_through_that_same_plugin():
    files = [
        (PLUGIN / name).read_text() for name in ("stpt_bigru.py", "pyproject.toml", "train.yaml")
    ]
    assert len(files[0].splitlines()) < 150
    page = (ROOT / "docs/extending.md").read_text()
    quoted = re.findall(r"```(?:python|toml|yaml)\n(.*?)```", page, re.DOTALL)
    assert all(any(block in file for file in files) for block in quoted)
    assert all(name in "".join(quoted) for name in re.findall(r"class \w+\(", files[0]))
