"""Logits, losses, gradients and beams against the authors' code: alone, packed, and padded."""

import numpy as np
import pytest
import torch
from references import GROUPS, Reference, close

from stpt.audio.fbank import fbank
from stpt.objectives.batch import BatchShape, Footprint
from stpt.objectives.context import Context
from stpt.objectives.mixup import Mixup
from stpt.objectives.paired import Paired
from stpt.objectives.s2p import S2p
from stpt.objectives.s2t import S2t
from stpt.objectives.ssl import Ssl
from stpt.objectives.t2t import T2t
from stpt.storage.alignments import frame_labels

SETTINGS = {
    "t2t": T2t(tokens=1),
    "ssl": Ssl(seconds=1),
    "s2p": S2p(seconds=1),
    "s2t": S2t(seconds=1),
}
ROOMY = BatchShape(capacity=Footprint(5, 700, 60, 40), longest=Footprint(1, 300, 20, 12))

each_group = pytest.mark.parametrize("group", GROUPS, ids=str)
each_shape = pytest.mark.parametrize("shape", [None, ROOMY], ids=["tight", "fixed"])


def joint_example(reference, number, subtask):
    example = reference.example(number, source=reference.get(number, "phonemes"))
    if subtask == "ssl":
        example.time_mask = reference.get(number, "ssl.mask")
    if subtask == "s2p":
        ends = reference.get(number, "s2p.end_fractions")
        example.labels = frame_labels(example.source[:-1], ends, example.frames)
        assert example.labels.tolist() == reference.get(number, "s2p.labels").tolist()
    return example


def joint_logits(model, subtask, batch):
    if subtask in ("ssl", "s2p"):
        features = model.speech_encoder.embed(batch.speech)
        states = model.phoneme_states(features, batch.speech.frames, batch.forward_pass())
        return states @ model.phoneme_input.table.weight.T
    memory = model.encode_text(batch.source) if subtask == "t2t" else model.encode(batch.speech)
    return model.decoder.logits(model.decoder(batch.target, memory))


@each_group
@each_shape
@pytest.mark.parametrize("subtask", SETTINGS)
@pytest.mark.parametrize("name", ["stpt_joint_fse", "stpt_joint_pse"])
def test_joint_pretraining(shared, name, subtask, group, shape):
    reference = Reference(shared, name)
    model = reference.model
    # The authors' code ran in evaluation mode, in which its extractor gets no gradient.
    model.speech_encoder.frontend.requires_grad_(False)
    examples = [joint_example(reference, number, subtask) for number in group]
    batch = SETTINGS[subtask].full_batch(examples, Context.of(model), shape)
    reference.check_logits(joint_logits(model, subtask, batch), group, f"{subtask}.logits")
    loss, _, count = model(**{subtask: batch})
    assert loss.item() == close(reference.total(group, f"{subtask}.loss"))
    assert count == reference.total(group, f"{subtask}.count")
    if group == [0]:
        assert reference.gradient_norm(loss) == close(reference.get(0, f"{subtask}.grad_norm"))


@each_group
@each_shape
def test_fine_tuning(shared, group, shape):
    reference = Reference(shared, "stpt_finetuned")
    model = reference.model
    model.speech_encoder.frontend.requires_grad_(False)
    examples = [joint_example(reference, number, "paired") for number in group]
    batch = Paired(seconds=1).full_batch(examples, Context.of(model), shape)
    reference.check_logits(joint_logits(model, "s2t", batch), group, "speech.logits")
    reference.check_logits(joint_logits(model, "t2t", batch), group, "text.logits")
    loss, stats, count = model(paired=batch)
    assert loss.item() == close(reference.total(group, "loss"))
    assert count == reference.total(group, "count")
    for ours, theirs in (("speech_loss", "speech_loss"), ("car", "car_loss")):
        assert stats[f"paired/{ours}"].item() * count / 2 == close(reference.total(group, theirs))
    if len(group) == 1:
        assert reference.gradient_norm(loss) == close(reference.get(group[0], "grad_norm"))


@each_group
@each_shape
def test_s2t(shared, group, shape):
    reference = Reference(shared, "s2t")
    model = reference.model
    settings = S2t(seconds=1, label_smoothing=0.1)
    batch = settings.full_batch(list(map(reference.example, group)), Context.of(model), shape)
    reference.check_logits(joint_logits(model, "s2t", batch), group, "logits")
    with torch.no_grad():
        loss, _, count = model(s2t=batch)
    assert loss.item() == close(reference.total(group, "loss"))
    assert count == reference.total(group, "count")


@pytest.mark.parametrize("number", range(3))
def test_fbank(shared, number):
    arrays = np.load(shared / "reference" / "s2t.npz")
    assert np.abs(fbank(arrays[f"{number}.waveform"]) - arrays[f"{number}.fbank"]).max() < 1e-3


@each_group
@pytest.mark.parametrize("name", ["stpt_finetuned", "s2t"])
def test_beams(shared, name, group):
    Reference(shared, name).check_beams(group)


def stemm_example(reference, number):
    example = reference.example(number, source=reference.get(number, "source"))
    spans = reference.get(number, "spans").astype(float)
    frames = -(-example.frames // 4)
    assert spans[-1, 1] == frames - 1
    token_counts = np.maximum(0, spans[:, 3] - spans[:, 2] + 1)
    token_starts = spans[:, 2] * (token_counts > 0)
    times = [spans[:, 0] / frames, (spans[:, 1] + 1) / frames]
    draws = np.where(reference.get(number, "keep_speech"), 0, 0.99)
    columns = [*times, token_starts, token_starts + token_counts, draws]
    example.spans = np.stack(columns, axis=1).astype(np.float32)
    return example


@each_group
@each_shape
def test_stemm(shared, group, shape):
    reference = Reference(shared, "stemm")
    model, decoded = reference.model, []
    model.decoder.register_forward_hook(lambda _, __, hidden: decoded.append(hidden))
    examples = [stemm_example(reference, number) for number in group]
    loss, stats, count = model(
        mixup=Mixup(seconds=1).full_batch(examples, Context.of(model), shape)
    )
    for branch, hidden in zip(("speech", "mixed"), decoded, strict=True):
        reference.check_logits(model.decoder.logits(hidden), group, f"{branch}.logits")
        assert stats[f"mixup/{branch}_loss"] * count == close(
            reference.total(group, f"{branch}_loss")
        )
    assert stats["mixup/divergence"] * count == close(reference.total(group, "divergence_loss"))
    assert stats["mixup/ratio"] * len(group) == close(reference.total(group, "ratio"))
    assert (loss.item(), count) == (
        close(reference.total(group, "loss")),
        reference.total(group, "count"),
    )
    if len(group) == 1:
        assert reference.gradient_norm(loss) == close(reference.get(group[0], "grad_norm"))
