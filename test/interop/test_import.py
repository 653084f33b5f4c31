import argparse
import json
import os
import shutil
import sys
import types

import numpy as np
import omegaconf
import pytest
import torch
import toy
import transformers
from references import Reference

from stpt import Speech2Text
from stpt.core.errors import UserError
from stpt.interop.importing import Companions, import_model
from stpt.methods.folder import load_model
from stpt.objectives.batch import Example
from stpt.objectives.context import Context
from stpt.objectives.s2t import S2t


def load(path):
    with torch.serialization.safe_globals([argparse.Namespace]):
        return torch.load(path, weights_only=True)


def companions(shared):
    return Companions(shared / "reference/config.yaml", wav2vec_heads=2)


@pytest.mark.parametrize("name", ["s2t", "stpt_finetuned"])
def test_an_imported_checkpoint_gives_the_authors_best_hypothesis(shared, tmp_path, name):
    done = toy.stpt(
        "import", shared / f"reference/{name}.pt", tmp_path / "model", "--tgt_lang", "de"
    )
    assert done.returncode == 0, done.stderr
    reference, model = Reference(shared, name), Speech2Text.from_pretrained(tmp_path / "model")
    expected = "".join(f"t{token - 4}" for token in reference.get(0, "beam0.tokens")[:-1])
    assert model(reference.get(0, "waveform")).text == expected


def test_stemm_and_text_only_checkpoints(shared, tmp_path):
    import_model(shared / "reference/stemm.pt", tmp_path / "st", companions(shared), "en", "de")
    assert load_model(tmp_path / "st")[0].config.speech_encoder.layer.heads == 2

    stored = load(shared / "reference/stpt_joint_fse.pt")
    prefixes = {"encoder.text_encoder.": "encoder.", "decoder.text_decoder.": "decoder."}
    stored["model"] = {
        key.replace(old, new): weight
        for key, weight in stored["model"].items()
        for old, new in prefixes.items()
        if key.startswith(old)
    }
    torch.save(stored, tmp_path / "text.pt")
    import_model(tmp_path / "text.pt", tmp_path / "text", companions(shared), "en", "de")
    assert json.loads((tmp_path / "text/model.json").read_text())["untrained"] == ["speech_encoder"]


class Hostile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_objects_are_read_but_never_run(shared, tmp_path, zipped, monkeypatch):
    stored = load(shared / "reference/s2t.pt")
    fairseq = types.ModuleType("fairseq")
    fairseq.Meter = type("Meter", (), {"__module__": "fairseq"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "fairseq", fairseq)
        stored["cfg"] = omegaconf.OmegaConf.create({"model": vars(stored["cfg"]["model"])})
        stored["extra_state"] = [fairseq.Meter(), Hostile(tmp_path / "ran"), np.float32(1)]
        torch.save(stored, tmp_path / "odd.pt", _use_new_zipfile_serialization=zipped)
    import_model(tmp_path / "odd.pt", tmp_path / "model", companions(shared), "en", "de")
    assert not (tmp_path / "ran").exists()
    assert load_model(tmp_path / "model")[0].config.heads == 2


def test_tags_and_global_cmvn_come_from_the_files(shared, tmp_path):
    shutil.copy(shared / "reference/s2t.pt", tmp_path)
    symbols = (shared / "reference/tgt_dict.txt").read_text()
    (tmp_path / "dict.txt").write_text(
        symbols.replace("t0 ", "<lang:de> ").replace("t1 ", "<lang:fr> ")
    )
    np.savez(tmp_path / "gcmvn.npz", mean=np.full(80, 3.0), std=np.full(80, 2.0))
    (tmp_path / "config.yaml").write_text(
        "vocab_filename: dict.txt\nglobal_cmvn: {stats_npz_path: /elsewhere/gcmvn.npz}\n"
        "transforms: {'*': [global_cmvn], _train: [global_cmvn, specaugment]}\n"
    )
    import_model(tmp_path / "s2t.pt", tmp_path / "model", Companions(), "en", None)
    model = load_model(tmp_path / "model")[0]
    assert (model.vocabulary.prompt("de"), model.vocabulary.prompt("fr")) == ([4], [5])
    assert (model.features.normalise(np.full((1, 80), 7.0)) == 2).all()


def test_what_does_not_fit_is_refused(shared, tmp_path):
    def refused(path, message, files=None, language="de"):
        with pytest.raises(UserError, match=message):
            import_model(path, tmp_path / "out", files or companions(shared), "en", language)

    source = shared / "reference/s2t.pt"
    refused(source, "--tgt_lang", language=None)
    refused(
        source,
        "40 symbols and the dictionary 24",
        Companions(dictionary=source.with_name("src_dict.txt")),
    )
    refused(source.with_name("config.yaml"), "not a fairseq checkpoint")
    stored = load(source)
    stored["model"]["encoder.ctc_proj.weight"] = torch.ones(3)
    torch.save(stored, tmp_path / "ctc.pt")
    refused(tmp_path / "ctc.pt", "encoder.ctc_proj.weight")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("tied", [True, False])
def test_a_transformers_speech2text_folder(tmp_path, tied):
    sizes = {"d_model": 16, "conv_channels": 24, "vocab_size": 20, "init_std": 0.3}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 24}
    config = transformers.Speech2TextConfig(**sizes, tie_word_embeddings=tied)
    theirs = transformers.Speech2TextForConditionalGeneration(config).eval()
    theirs.save_pretrained(tmp_path / "hf")
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *"abcdefghijklmnop"]
    (tmp_path / "hf/vocab.json").write_text(json.dumps({p: n for n, p in enumerate(pieces)}))
    import_model(tmp_path / "hf", tmp_path / "model", Companions(), "en", "de")

    ours, samples = load_model(tmp_path / "model")[0], toy.speak("The old house.").astype("float32")
    example = Example(signal=ours.features.from_samples(samples), target=np.array([5, 9, 7, 2]))
    batch = S2t(seconds=1).full_batch([example], Context.of(ours))
    logits = ours.decoder.logits(ours.decoder(batch.target, ours.encode(batch.speech)))
    inputs = transformers.Speech2TextFeatureExtractor()(
        samples, sampling_rate=16000, return_tensors="pt"
    )
    expected = theirs(**inputs, decoder_input_ids=batch.target.ids[None]).logits[0]
    torch.testing.assert_close(logits, expected, atol=2e-3, rtol=0)
