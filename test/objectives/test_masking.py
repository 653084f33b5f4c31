import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from stpt.align.alignment import Phone, Word
from stpt.objectives.masking import POLICIES, loud_span, span_mask, specaugment
from stpt.train.experiment import Experiment

seeds = st.integers(0, 2**32).map(np.random.default_rng)


@given(st.integers(1, 300), st.floats(0.01, 1), st.integers(1, 20), seeds)
def test_every_masked_run_is_at_least_a_span_long(size, share, span, rng):
    mask = span_mask(size, share, span, rng, min_spans=2)
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    assert len(edges) and (edges[1::2] - edges[::2] >= min(span, size)).all()
    assert mask.sum() <= span * max(2, share * size / span + 1)


def test_the_ssl_mask_covers_about_half_the_frames():
    rng = np.random.default_rng(0)
    assert np.mean([span_mask(750, 0.7, 10, rng) for _ in range(100)]) == pytest.approx(
        1 - 0.93**10, 0.02
    )


@given(st.sampled_from(list(POLICIES)), st.integers(1, 400), seeds)
def test_specaugment_fills_bounded_bands_with_the_mean(name, frames, rng):
    features, policy = rng.normal(size=(frames, 80)), POLICIES[name]
    masked = specaugment(features, name, rng)
    changed = masked != features
    assert (masked[changed] == features.mean()).all()
    bands, stretches = changed.all(axis=0), changed.all(axis=1)
    assert (changed == bands | stretches[:, None]).all()
    widest = min(policy.time_width, int(policy.time_share * frames))
    assert stretches.sum() <= policy.time_masks * max(0, widest - 1)
    assert stretches.all() or bands.sum() <= policy.frequency_masks * (policy.frequency_width - 1)


@given(st.integers(0, 150), st.integers(40, 200), st.integers(0, 150), seeds)
def test_trimming_keeps_all_speech_and_little_silence(before, spoken, after, rng):
    features = rng.normal(size=(before + spoken + after, 80))
    features[before : before + spoken] += 6
    features[:2] += 4  # A click.
    kept = loud_span(features)
    if before + after > 0.3 * spoken:
        assert before - 30 < kept.start and kept.stop < before + spoken + 30
    assert kept.start <= before and kept.stop >= before + spoken


def test_labels_follow_the_trimmed_audio(tmp_path):
    text, silence = "The old king sees a house.", np.random.default_rng(0).normal(0, 1e-4, 16000)
    toy.write_set(
        tmp_path / "data/train",
        [(text, "x")],
        [np.concatenate([silence, toy.speak(text), silence])],
    )

    def align(requests, lexicon):
        for words in toy.align_tones(requests, lexicon):
            yield [Word(w, [Phone(p, a + 1, b + 1) for p, a, b in phones]) for w, phones in words]

    root, model = (
        toy.prepare(tmp_path, aligner=align),
        toy.STPT | {"speech_encoder": toy.SPEECH_ENCODER | {"frontend": toy.FBANK | {"layers": 1}}},
    )
    whole, trimmed = (
        Experiment(
            toy.spec(
                root,
                tmp_path / "exp",
                model,
                {"s2p": {"seconds": 1, "time_mask": 0, "trim_silence": chance}},
                valid=[],
            )
        )
        .feeds["s2p"]
        .example(0, 0, 0)
        for chance in (0, 1)
    )
    first = round(trimmed.kept[0] * whole.frames)
    assert trimmed.frames < 0.5 * whole.frames and set(trimmed.labels) == set(whole.labels)
    assert np.mean(trimmed.labels == whole.labels[first : first + trimmed.frames]) > 0.7
