from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stpt.storage import sampling
from stpt.storage.sampling import Stream, batch_by_size, budget_shares, fill_batches, share_out

sizes = st.lists(st.integers(0, 50), min_size=1, max_size=60).filter(any).map(np.array)


@given(sizes, st.floats(0.5, 400), st.sampled_from([1, 3, 7, 100]))
def test_an_item_belongs_to_the_update_in_which_it_starts(sizes, budget, hand):
    with patch.object(sampling, "_BUCKET", hand):
        stream, position, seen = Stream(sizes, budget, [1]), 0, []
    for update in range(int(2 * sizes.sum() / budget) + 1):
        for epoch, row in stream.take(update):
            assert update * budget <= position < (update + 1) * budget
            position += sizes[row]
            seen.append((epoch, row))
    for epoch in (0, 1):
        assert sorted(row for e, row in seen if e == epoch) == np.flatnonzero(sizes).tolist()


def test_any_update_can_be_asked_for_first():
    sizes = np.random.default_rng(0).integers(0, 30, 5000)
    in_order = Stream(sizes, 777, [3])
    updates = [list(in_order.take(update)) for update in range(250)]
    assert sorted(r for items in updates for e, r in items if e == 1) == list(np.flatnonzero(sizes))
    for update in (249, 0, 93, 94, 17):
        assert list(Stream(sizes, 777, [3]).take(update)) == updates[update]
    assert list(Stream(sizes, 777, [4]).take(0)) != updates[0]


def test_a_large_corpus_is_mixed_anew_in_each_epoch():
    count = 400_003
    stream = Stream(np.ones(count, np.int32), count / 8, [1])
    updates = [[row for _, row in stream.take(update)] for update in range(9)]
    assert sorted(row for rows in updates[:8] for row in rows) == list(range(count))
    first, again = updates[0], updates[8]
    assert np.histogram(first[:5000], 10, (0, count))[0].min() > 400
    shared = [len(set(again).intersection(rows)) / len(again) for rows in updates[:8]]
    assert shared == pytest.approx([1 / 8] * 8, abs=0.01)
    assert [row for _, row in Stream(stream.sizes, count / 8, [1]).take(8)] == again


@given(sizes, st.integers(1, 9))
def test_dealing_is_complete_and_even(sizes, hands):
    dealt = share_out(sizes, hands)
    assert sorted(np.concatenate(dealt)) == list(range(len(sizes)))
    totals = [sizes[hand].sum() for hand in dealt]
    assert max(totals) - min(totals) <= sizes.max()


@given(st.lists(st.tuples(st.just(1), st.integers(1, 40), st.integers(0, 9)), min_size=1))
def test_packs_hold_every_item_once_within_capacity(items):
    sizes, capacity = np.array(items), np.array([6, 70, 20])
    packs = fill_batches(sizes, capacity)
    assert sorted(item for pack in packs for item in pack) == list(range(len(sizes)))
    assert all((sizes[pack].sum(axis=0) <= capacity).all() for pack in packs)


@given(sizes, st.integers(1, 200))
def test_batches_by_size(sizes, budget):
    batches = batch_by_size(sizes, budget)
    assert sorted(np.concatenate(batches)) == list(range(len(sizes)))
    assert all(len(b) == 1 or len(b) * sizes[b].max() <= budget for b in batches)


def test_temperature_evens_out_languages_but_not_corpora():
    totals, languages = [600, 300, 100], ["de", "de", "ro"]
    assert budget_shares(totals, languages, 1) == pytest.approx([0.6, 0.3, 0.1])
    assert budget_shares(totals, languages, 0.5) == pytest.approx([0.5, 0.25, 0.25])
