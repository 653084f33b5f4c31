import json
import os

import numpy as np
import pytest
import scipy.stats
import toy
from recipe_runner import Recipe, graph_of

from stpt.ablation.plan import Plan
from stpt.ablation.sharing import share_stages
from stpt.core.errors import UserError
from stpt.core.recipes import ROOT
from stpt.score.bootstrap import compare_over_seeds
from stpt.train.progress import read_progress


def test_a_variant_shares_the_most_stages_that_it_can(monkeypatch):
    variants = {
        "base": None,
        "no_text": {"text_config": None},
        "joint": {"pretrain_args": "seed=2"},
        "both": {"pretrain_args": "seed=2", "finetune_args": "seed=3"},
        "beam": {"inference_args": "beam=1"},
        "as_shipped": {"finetune_config": "conf/train_finetune.yaml"},
    }
    plan = Plan.check({"options": {"pretrain_args": "patience=1"}, "variants": variants}, "plan")
    monkeypatch.chdir(ROOT / "egs2/mini/stpt1")
    graphs = {name: graph_of("mini/stpt1", **plan.options_of(name)) for name in variants}
    assert list(share_stages(graphs).values()) == [
        (None, 5),
        (None, 5),
        ("base", 6),
        ("joint", 7),
        ("base", 9),
        ("base", 9),
    ]
    assert plan.options_of("joint") == {"pretrain_args": "patience=1 seed=2"}
    assert plan.options_of("no_text")["text_config"] == ""


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"variants": {"a": {"nbpe": 5}}}, "'nbpe' cannot vary"),
        ({"variants": {"../a": None}}, "names a folder"),
        ({"variants": {"dump": None}}, "names a folder"),
        ({"variants": {False: None}}, "in quotes"),
        ({"options": {"expdir": "x"}, "variants": {"a": None}}, "sets 'expdir' itself"),
    ],
)
def test_a_faulty_plan_is_refused(plan, message):
    with pytest.raises(UserError, match=message):
        Plan.check(plan, "plan")


@pytest.mark.parametrize("path", sorted(ROOT.glob("egs2/*/*/conf/ablation/p*.yaml")))
def test_shipped_plans_name_files_that_exist(path):
    plan = Plan.load(path)
    options = (item for name in plan.variants for item in plan.options_of(name).items())
    files = {value for key, value in options if key.endswith("_config") and value}
    assert files and all((path.parents[2] / name).is_file() for name in files)


def test_significance_counts_both_the_seeds_and_the_test_set():
    by_seed, noise = np.array([1.0, 2.5, 1.8]), np.random.default_rng(0).normal(size=1000)
    alone = compare_over_seeds(by_seed, 0 * noise)
    assert alone == pytest.approx(scipy.stats.ttest_1samp(by_seed, 0).pvalue)
    assert compare_over_seeds(by_seed, 2 * noise) > 5 * alone
    steady = compare_over_seeds(np.full(3, 2.0), noise / noise.std())
    assert steady == pytest.approx(2 * scipy.stats.norm.sf(2))
    assert compare_over_seeds(by_seed[:2], noise) is None


def test_an_ablation_runs_through_a_real_recipe(tmp_path):
    recipe = Recipe("mini/s2t1", tmp_path / "recipe")
    toy.write_corpus(recipe.folder)
    (recipe.folder / "local/data.sh").write_text("")
    training = {"model": toy.S2T, "subtasks": {"s2t": {"seconds": 4}}, "max_updates": 3}
    (recipe.folder / "toy.yaml").write_text(json.dumps(training))
    options = {"test_sets": ["dev"], "nproc": 1, "nj": 1, "pretrain_config": None}
    options |= {"finetune_config": "toy.yaml", "inference_args": "max_tokens=4"}
    variants = {"wide": None, "greedy": {"inference_args": "beam=1"}}

    def ablate(variants, *arguments):
        (recipe.folder / "plan.yaml").write_text(
            json.dumps({"options": options, "variants": variants})
        )
        return toy.stpt("ablate", "plan.yaml", *arguments, cwd=recipe.folder)

    faulty = ablate(variants | {"typo": {"finetune_args": "optim.rl=1"}})
    assert faulty.returncode and "variant typo" in faulty.stderr and "'rl'" in faulty.stderr
    assert not (recipe.folder / "exp").exists()

    done = ablate(variants, "--seeds", 2, "--only", "greedy", "--nj", min(2, os.cpu_count()))
    assert done.returncode == 0, done.stderr
    root = recipe.folder / "exp/ablation"
    for seed in (1, 2):
        shared = root / f"greedy/seed{seed}/finetune_de"
        assert shared.resolve() == root / f"wide/seed{seed}/finetune_de"
        assert read_progress(shared).config["seed"] == seed
    rows = json.loads((root / "results.json").read_text())
    assert [(row["variant"], list(row["scores"])) for row in rows] == [
        (name, ["1", "2"]) for name in variants
    ]
    assert rows[1]["difference"] == pytest.approx(rows[1]["mean"] - rows[0]["mean"])
    assert done.stdout.endswith(ablate(variants, "--tabulate").stdout)

    edited = ablate(variants | {"greedy": {"inference_args": "beam=2"}}, "--tabulate")
    assert "wide" in edited.stdout and "greedy" not in edited.stdout
    toy.assert_refused(ablate(dict(reversed(variants.items()))), "wide/seed1/finetune_de", "move")
