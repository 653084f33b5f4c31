import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stpt.objectives.masking import POLICIES, span_mask, specaugment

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
