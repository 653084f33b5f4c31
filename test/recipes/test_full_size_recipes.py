"""STPT's and STEMM's published recipes on small corpora of real speech in the real layouts."""

import gzip

import layouts
import pytest
import toy
from recipe_runner import Recipe, short

from stpt import Speech2Text
from stpt.align.mfa import find_mfa

LAYERS = "model.width=32 model.heads=2 model.ffn=48 model.decoder_layers=1"
STPT = (
    f"{LAYERS} model.shared_layers=1 model.speech_encoder.layers=1 "
    "model.speech_encoder.position_kernel=8 model.speech_encoder.frontend.type=waveform "
    "model.speech_encoder.frontend.convolutions=[[8,10,5],[8,8,8],[8,8,8]] subtasks.t2t.tokens=200"
)
STEMM = f"{LAYERS} model.encoder_layers=1 model.subsampler_channels=32"
SMALL = ["--nj", 1, "--ngpu", 0, "--inference_args", "max_tokens=6"]
STPT_STAGES = [
    *short("text", settings=STPT),
    *short(
        "pretrain",
        settings=STPT + "".join(f" subtasks.{s}.seconds=8" for s in ("ssl", "s2p", "s2t")),
    ),
    *short("finetune", settings=f"{STPT} subtasks.paired.seconds=8"),
]


def must_c(folder):
    items = layouts.prompts(40)
    return layouts.write_must_c(
        folder, "fr", {"train": items, "dev": items[:3], "tst-COMMON": items[:5]}
    )


def test_librispeech_stpt(tmp_path):
    items = layouts.prompts(12)
    subsets = {"train-clean-100": items, "dev-clean": items[:2], "test-other": items[:3]}
    layouts.write_librispeech(tmp_path / "LibriSpeech", subsets)
    layouts.write_librispeech(
        tmp_path / "librispeech_finetuning", {"1h/0/clean": items[:5], "9h/other": items[5:]}
    )
    layouts.write_librilight(tmp_path, [clip for clip, _ in items])
    text = "\n".join(texts["en"].upper() for _, texts in layouts.prompts(100))
    (tmp_path / "librispeech-lm-norm.txt.gz").write_bytes(gzip.compress(text.encode()))
    sets = "--train_set train-10h --finetune_set train-clean-100 --valid_set dev-clean"
    sets += " --test_sets test-other --unlabelled_sets librilight-small --aligner sphinx"
    options = [
        *SMALL,
        *sets.split(),
        *STPT_STAGES,
        *short("lm", settings=f"{LAYERS} subtasks.lm.tokens=99"),
    ]
    roots = dict.fromkeys(["LIBRISPEECH", "LIBRILIGHT", "LIBRISPEECH_LM"], tmp_path)
    recipe = Recipe("librispeech/stpt1", tmp_path / "recipe", *options, **roots)
    recipe.run()
    results = [(r["decoding"], r["utterances"]) for r in recipe.results() if r["metric"] == "wer"]
    assert results == [("decode", 3), ("decode_lm", 3)]
    assert Speech2Text.from_pretrained(recipe.folder / "exp/packed").search.lm


def test_must_c_stpt(shared, tmp_path):
    roots = {
        "MUST_C": must_c(tmp_path / "must_c"),
        "BITEXT": layouts.write_bitext(tmp_path / "bitext", shared, "fr"),
        "LIBRILIGHT": layouts.write_librilight(
            tmp_path / "ll", [c for c, _ in layouts.prompts(12)]
        ),
    }
    choices = "--tgt_lang fr --unlabelled_sets librilight-small --aligner sphinx"
    recipe = Recipe(
        "must_c/stpt1", tmp_path / "recipe", *SMALL, *choices.split(), *STPT_STAGES, **roots
    )
    recipe.run()
    assert [(r["metric"], r["utterances"]) for r in recipe.results()] == [("bleu", 5), ("chrf", 5)]


@pytest.mark.skipif(not find_mfa(), reason="needs MFA: run tools/install_mfa.sh")
def test_must_c_stemm_with_mfa_and_external_text(shared, tmp_path):
    (tmp_path / "mono.yaml").write_text(toy.QUICK_MFA)
    wav2vec = toy.save_wav2vec(tmp_path / "wav2vec")
    options = [
        *SMALL,
        *("--tgt_lang", "fr", "--text_only_sets", "external.en-{lang}"),
        *("--mfa_config", tmp_path / "mono.yaml"),
        *short(
            "bitext",
            "text",
            settings=f"{STEMM} subtasks.t2t.tokens=200 model.speech_encoder.layers=0",
        ),
        *short("finetune", settings=f"{STEMM} subtasks.mixup.seconds=8 wav2vec={wav2vec}"),
    ]
    roots = {
        "MUST_C": must_c(tmp_path / "must_c"),
        "BITEXT": layouts.write_bitext(tmp_path / "wmt", shared, "fr"),
    }
    recipe = Recipe("must_c/stemm1", tmp_path / "recipe", *options, **roots)
    recipe.run()
    assert [(r["metric"], r["utterances"]) for r in recipe.results()] == [("bleu", 5), ("chrf", 5)]
    assert str(tmp_path) not in (recipe.folder / "exp/packed/model.json").read_text()
