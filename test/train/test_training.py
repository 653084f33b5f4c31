import json
import logging
import math
import os
import shutil
import signal
from types import SimpleNamespace

import filelock
import numpy as np
import pytest
import torch
import toy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stpt.core.errors import Interrupted, UserError
from stpt.core.outputs import read_notes
from stpt.corpora.grammar import distinct_pairs
from stpt.storage.history import read_history
from stpt.storage.tensors import read_tensors, write_tensors
from stpt.train import checkpoint, launch, trainer
from stpt.train.config import OptimConfig
from stpt.train.experiment import Experiment
from stpt.train.optimiser import FlatAdamW, learning_rate
from stpt.train.progress import CHECKPOINT, read_progress

TEXT = {"t2t": {"tokens": 100}}


def weights(folder):
    return checkpoint.read_checkpoint(folder / CHECKPOINT)[0]


def assert_identical(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def before_update(monkeypatch, number, action):
    take_update = trainer.take_update

    def patched(model, optimiser, batches, state, meter):
        if state.experiment.progress.update + 1 == number:
            action(SimpleNamespace(model=model, optimiser=optimiser))
        return take_update(model, optimiser, batches, state, meter)

    monkeypatch.setattr(trainer, "take_update", patched)


def test_every_subtask_learns_and_is_logged(prepared, tmp_path, caplog):
    caplog.set_level(logging.INFO, "stpt")
    launch.train(toy.spec(prepared, tmp_path, overrides="max_updates=40 valid_every=10"))
    first, *_, last = (record for record in read_history(tmp_path) if record["phase"] == "valid")
    for subtask in ("t2t", "s2p", "s2t"):
        assert last[f"{subtask}/loss"] < first[f"{subtask}/loss"]
        assert last[f"{subtask}/acc"] > first[f"{subtask}/acc"]
    for words in ("ssl loss", "perplexity", "audio s/s", "left"):
        assert words in caplog.text
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert board.Scalars("valid/s2t/loss")[-1].value == pytest.approx(last["s2t/loss"])


def test_a_stopped_run_resumes_exactly(prepared, tmp_path, monkeypatch):
    settings = "max_updates=7 valid_every=5 model.shared_layerdrop=0.3"
    launch.train(toy.spec(prepared, tmp_path / "whole", overrides=settings))
    before_update(monkeypatch, 3, lambda run: os.kill(os.getpid(), signal.SIGUSR1))
    with pytest.raises(Interrupted, match="update 3"):
        launch.train(toy.spec(prepared, tmp_path / "cut", overrides=settings))
    launch.train(toy.spec(prepared, tmp_path / "cut", overrides=f"{settings} runtime.workers=1"))
    assert_identical(tmp_path / "whole", tmp_path / "cut")


def test_a_finished_run_continues_when_its_length_is_raised(prepared, tmp_path):
    for folder, lengths in (("once", [5]), ("twice", [3, 3, 5])):
        for length in lengths:
            launch.train(toy.spec(prepared, tmp_path / folder, overrides=f"max_updates={length}"))
    assert_identical(tmp_path / "once", tmp_path / "twice")


def test_a_full_disk_leaves_the_last_checkpoint(prepared, tmp_path, monkeypatch):
    def fill_disk(path, tensors, metadata=None):
        write_tensors(path, tensors, metadata)
        if metadata and json.loads(metadata["progress"])["update"] == 4:
            path.write_bytes(b"half")
            raise OSError(28, "No space left on device")

    spec = toy.spec(prepared, tmp_path, subtasks=TEXT)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "write_tensors", fill_disk)
        with pytest.raises(OSError, match="No space"):
            launch.train(spec)
    assert read_progress(tmp_path).update == 2
    launch.train(spec)
    assert [r["update"] for r in read_history(tmp_path) if r["phase"] == "valid"] == [2, 4]


@pytest.mark.parametrize("of", ["last", "best"])
def test_the_model_is_the_mean_of_the_kept_snapshots(prepared, tmp_path, of):
    settings = f"max_updates=5 valid_every=1 average.count=2 average.of={of} optim.lr=0.3"
    launch.train(toy.spec(prepared, tmp_path, subtasks=TEXT, overrides=settings))
    losses = read_progress(tmp_path).losses
    expected = {4, 5} if of == "last" else set(sorted(losses, key=losses.get)[:2])
    paths = list((tmp_path / "snapshots").iterdir())
    assert {int(path.stem) for path in paths} == expected
    first, second = (read_tensors(path) for path in paths)
    mean = {key: (first[key] + second[key]) / 2 for key in first}
    torch.testing.assert_close(read_tensors(tmp_path / "model/model.safetensors"), mean)


def test_patience_stops_a_run_that_no_longer_improves(prepared, tmp_path):
    settings = "max_updates=100 valid_every=1 patience=2 optim.lr=1e-30 optim.weight_decay=0"
    launch.train(toy.spec(prepared, tmp_path, subtasks=TEXT, overrides=settings))
    assert read_progress(tmp_path).update == 3


def test_changes_under_an_experiment_are_refused(prepared, tmp_path, monkeypatch):
    launch.train(toy.spec(prepared, tmp_path, subtasks=TEXT))
    with pytest.raises(UserError, match=r"optim.lr \(0.003 → 0.1\) changed"):
        Experiment(toy.spec(prepared, tmp_path, subtasks=TEXT, overrides="optim.lr=0.1"))
    with pytest.raises(UserError, match="the data of t2t changed"):
        Experiment(toy.spec(prepared, tmp_path, subtasks=TEXT, train=["train", "dev"]))
    monkeypatch.setattr(launch, "_LOCK_SECONDS", 0)
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(UserError, match="another run"):
        launch.train(toy.spec(prepared, tmp_path, subtasks=TEXT))


def test_a_stage_starts_from_what_the_one_before_trained(prepared, tmp_path):
    text, joint = tmp_path / "text", tmp_path / "joint"
    with pytest.raises(UserError, match="holds no model"):
        Experiment(toy.spec(prepared, joint, init=[text]))
    launch.train(toy.spec(prepared, text, subtasks=TEXT, overrides="average.count=1"))
    started = Experiment(toy.spec(prepared, joint, init=[text])).build_model().state_dict()
    same = {
        k.partition(".")[0]
        for k, w in weights(text).items()
        if w.dim() > 1 and torch.equal(w, started[k])
    }
    assert same == {"phoneme_input", "shared_encoder", "decoder"}

    for overrides, message in [
        ("model.ffn=64", r"expand.weight is \[48, 32\] there and \[64, 32\] here"),
        ("model.shared_layers=3", "absent there"),
        ("model.heads=4", "model.heads is 2 in .* and 4 here"),
        ("init_parts=[speech_encoder,decoder]", "no trained speech_encoder"),
        ("init_parts=[decodr]", "did you mean 'decoder'"),
    ]:
        with pytest.raises(UserError, match=message):
            Experiment(toy.spec(prepared, joint, overrides=overrides, init=[text]))
    stored = json.loads((text / "model/vocabulary.json").read_text())
    stored["pieces"].reverse()
    (text / "model/vocabulary.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match="another vocabulary"):
        Experiment(toy.spec(prepared, joint, init=[text]))


def test_awkward_utterances_are_listed_and_the_dev_set_is_whole(tmp_path):
    pairs = distinct_pairs(12, seed=0)
    pairs[4], pairs[5] = ("...", "Ja."), (pairs[5][0], "")
    clips = [np.zeros(0), np.full(640, 0.1), np.zeros(16000), np.zeros(16000 * 40), np.ones(9000)]
    for name in ("train", "dev"):
        toy.write_set(tmp_path / "data" / name, pairs, clips)
    spec = toy.spec(toy.prepare(tmp_path), tmp_path / "exp", overrides="max_updates=8")
    launch.train(spec)
    history = read_history(spec.folder)
    assert all(math.isfinite(r["s2t/loss"]) and not r.get("skipped") for r in history)
    assert {(n.id[-1], n.reason) for n in read_notes(spec.folder) if "s2t" in n.reason} == {
        ("0", "left out of s2t: no audio"),
        ("1", "left out of s2t: under 0.065 s"),
        ("3", "left out of s2t: over 37.5 s"),
        ("5", "left out of s2t: no target"),
    }
    assert ("train-004", "left out of s2p: no alignment") in read_notes(spec.folder)
    assert sum(len(rows) for _, rows in Experiment(spec).valid_feeds["s2t"].single_pass(1e6)) == 12


def test_missing_audio_is_one_clear_error_even_from_a_worker(tmp_path):
    toy.write_corpus(tmp_path)
    shutil.rmtree(toy.prepare(tmp_path) / "data/train")
    with pytest.raises(UserError, match=r"^the audio file \S+ does not exist"):
        launch.train(toy.spec(tmp_path, tmp_path / "exp", overrides="runtime.workers=1"))


def test_a_bad_gradient_is_skipped_and_a_run_of_them_stops_training(
    prepared, tmp_path, monkeypatch
):
    before_update(monkeypatch, 2, lambda run: run.optimiser.gradient[:1].fill_(math.nan))
    launch.train(toy.spec(prepared, tmp_path / "one", subtasks=TEXT))
    assert sum(record.get("skipped", 0) for record in read_history(tmp_path / "one")) == 1
    assert all(weight.isfinite().all() for weight in weights(tmp_path / "one").values())

    before_update(monkeypatch, 1, lambda run: run.optimiser.weights.data.fill_(math.inf))
    settings = "max_updates=500 valid_every=500 runtime.log_every=10"
    with pytest.raises(UserError, match="last 20 gradients"):
        launch.train(toy.spec(prepared, tmp_path / "all", subtasks=TEXT, overrides=settings))


def test_collapse_and_a_deaf_decoder_are_reported(prepared, tmp_path, monkeypatch, caplog):
    def deafen(run):
        run.model.speech_encoder.stack.norm.weight.data.zero_()

    before_update(monkeypatch, 4, deafen)
    launch.train(toy.spec(prepared, tmp_path, overrides="optim.lr=1e-9"))
    deafness, collapse = read_history(tmp_path)[-1]["warnings"]
    assert "collapsed" in collapse and "ignores the audio" in deafness and deafness in caplog.text


def test_the_flat_optimiser_equals_adamw_with_clipping():
    models = [torch.nn.Linear(5, 3) for _ in range(2)]
    models[1].load_state_dict(models[0].state_dict())
    flat = FlatAdamW(models[0], OptimConfig(betas=(0.9, 0.98), weight_decay=0.1, clip=2))
    plain = torch.optim.AdamW(models[1].parameters(), 0.01, (0.9, 0.98), weight_decay=0.1)
    for scale in (10, 0.01, 3):
        x = torch.randn(4, 5)
        for model in models:
            (scale * model(x).square().sum()).backward()
        norm = torch.nn.utils.clip_grad_norm_(models[1].parameters(), 2)
        torch.testing.assert_close(flat.apply(0.01), norm)
        plain.step()
        plain.zero_grad()
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict())


def test_schedules():
    root, linear = (
        OptimConfig(lr=2, warmup=100, schedule=s, final_lr=1) for s in ("inverse_sqrt", "linear")
    )
    assert [learning_rate(root, update, 500) for update in (50, 100, 400)] == [1, 2, 1]
    assert [learning_rate(linear, update, 500) for update in (50, 300, 500)] == [1, 1.5, 1]
