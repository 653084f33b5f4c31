import pytest
import toy
from recipe_runner import Recipe, short

from stpt import Speech2Text
from stpt.core.files import read_lines, read_table

SIZES = "--train 10 --dev 2 --test 3 --unlabelled 2 --text_only 200"


@pytest.fixture
def recipe(tmp_path):
    options = ["--local_data_opts", SIZES, "--inference_args", "--max_tokens 8", "--nproc", 1]
    return Recipe(
        "mini/stpt1", tmp_path / "a recipe", *options, *short("text", "pretrain", "finetune")
    )


def test_all_stages(recipe):
    assert "BLEU" in recipe.run().stdout
    assert [(r["experiment"], r["metric"], r["utterances"]) for r in recipe.results()] == [
        ("finetune_de", "bleu", 3),
        ("finetune_de", "chrf", 3),
    ]
    data = recipe.folder / "data"
    test = set(read_table(data / "test/text").values())
    others = [
        *read_table(data / "train/text").values(),
        *read_lines(data / "text_only/sentences.en"),
    ]
    assert test.isdisjoint(others)
    audio = read_table(data / "test/wav.scp")
    assert set(audio.values()).isdisjoint(read_table(data / "unlabelled/wav.scp").values())
    model = Speech2Text.from_pretrained(recipe.folder / "exp/packed")
    decoded = read_table(recipe.folder / "exp/finetune_de/decode/test/text")
    assert {key: model(path).text for key, path in audio.items()} == decoded

    def products():
        patterns = ("dump/**/stamp.json", "exp/**/stamp.json", "exp/**/*.safetensors")
        return {p: p.stat().st_mtime_ns for each in patterns for p in recipe.folder.glob(each)}

    before = products()
    recipe.run()
    changed = recipe.attempt("--stage", "7", *short("finetune", settings="optim.lr=0.5"))
    toy.assert_refused(changed, "optim.lr", "--tag")
    assert products() == before

    recipe.run("--stage", "7", "--tag", "hot", *short("finetune", settings="optim.lr=0.5"))
    assert {r["experiment"] for r in recipe.results()} == {"finetune_de", "finetune_de_hot"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--stop-stag", "3"], "did you mean --stop_stage"),
        (["--nj", "many"], "whole number"),
        (["--skip_train", "yes"], "true or false"),
        (["--ngpu"], "needs a value"),
        (["--finetune_args", "--optim.lrr 1"], "did you mean 'lr'"),
        (["--finetune_config", "conf/none.yaml"], "conf/none.yaml"),
        (["--stage", "2"], "run stage 1 first"),
    ],
)
def test_mistakes_stop_the_recipe_before_it_starts(recipe, options, words):
    toy.assert_refused(recipe.attempt(*options), words)
    assert not (recipe.folder / "data").exists()


def test_help_shows_the_recipes_own_choices(recipe):
    lines = recipe.run("--help").stdout.splitlines()
    assert any("--tgt_lang" in line and line.endswith("[de]") for line in lines)
