"""The published S2T recipes on small corpora of real speech, with only size and length changed."""

import layouts
import numpy as np
from recipe_runner import Recipe, short

from stpt.core.files import read_table

TINY = (
    "model.width=32 model.heads=2 model.ffn=48 model.encoder_layers=1 model.decoder_layers=1 "
    "model.frontend.channels=32 subtasks.s2t.seconds=20"
)
SMALL = ["--nj", 2, "--ngpu", 0, "--inference_args", "max_tokens=12"]


def scored(recipe):
    return {
        (r["experiment"], r["test_set"], r["metric"]): r["utterances"] for r in recipe.results()
    }


def test_must_c_bilingual_and_multilingual(tmp_path):
    items = layouts.prompts(40)
    extremes = [(items[0][0][:640], items[0][1]), (np.resize(items[1][0], 60 * 16000), items[1][1])]
    splits = {
        "train": items,
        "dev": items[:4],
        "tst-COMMON": items[4:10] + extremes,
        "tst-HE": items[:2],
    }
    for language in ("es", "fr"):
        layouts.write_must_c(tmp_path / "corpus", language, splits)
    options = [*SMALL, *short("pretrain", "finetune", settings=TINY)]
    recipe = Recipe("must_c/s2t1", tmp_path / "recipe", *options, MUST_C=tmp_path / "corpus")
    recipe.run("--tgt_lang", "fr")
    assert scored(recipe)["pretrain_fr", "tst-COMMON.en-fr", "wer"] == 8
    assert scored(recipe)["finetune_fr", "tst-COMMON.en-fr", "bleu"] == 8

    longer = f"{TINY} max_updates=150 valid_every=150 optim.lr=5e-3 optim.warmup=30 model.dropout=0"
    recipe.run("--tgt_lang", "es fr", *short("finetune", settings=longer))
    vocabularies = {
        language: {word for _, texts in items for word in texts[language].split()}
        for language in ("es", "fr")
    }
    for language, other in (("es", "fr"), ("fr", "es")):
        assert scored(recipe)["finetune_es-fr", f"tst-COMMON.en-{language}", "bleu"] == 8
        path = recipe.folder / f"exp/finetune_es-fr/decode/tst-COMMON.en-{language}/text"
        words = " ".join(read_table(path).values()).split()
        own, foreign = (
            sum(word in vocabularies[each] for word in words) for each in (language, other)
        )
        assert own > 2 * foreign and not any("<lang" in word for word in words)


def test_covost2(tmp_path):
    items = layouts.prompts(12)
    layouts.write_covost2(
        tmp_path / "corpus", "fr", {"train": items, "dev": items[:2], "test": items[:3]}
    )
    options = [*SMALL, "--tgt_lang", "fr", *short("pretrain", "finetune", settings=TINY)]
    recipe = Recipe("covost2/s2t1", tmp_path / "recipe", *options, COVOST2=tmp_path / "corpus")
    recipe.run()
    assert scored(recipe)["finetune_fr", "test.en-fr", "bleu"] == 3


def test_librispeech(tmp_path):
    items = layouts.prompts(12)
    names = ["train-clean-100", "train-clean-360", "train-other-500"]
    subsets = dict.fromkeys(names, items)
    subsets |= {f"{a}-{b}": items[:2] for a in ("dev", "test") for b in ("clean", "other")}
    layouts.write_librispeech(tmp_path / "LibriSpeech", subsets)
    options = [*SMALL, *short("finetune", settings=TINY)]
    recipe = Recipe("librispeech/s2t1", tmp_path / "recipe", *options, LIBRISPEECH=tmp_path)
    recipe.run()
    assert scored(recipe)["finetune_en", "test-other", "wer"] == 2
