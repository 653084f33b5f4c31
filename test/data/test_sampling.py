import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stpt.data.sampling import Stream, batch_by_size, budget_shares, deal, fill_packs

sizes = st.lists(st.integers(0, 50), min_size=1, max_size=60).filter(any).map(np.array)


@given(sizes, st.floats(0.5, 400))
def test_an_item_belongs_to_the_update_in_which_it_starts(sizes, budget):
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


@given(sizes, st.integers(1, 9))
def test_dealing_is_complete_and_even(sizes, hands):
    dealt = deal(sizes, hands)
    assert sorted(np.concatenate(dealt)) == list(range(len(sizes)))
    totals = [sizes[hand].sum() for hand in dealt]
    assert max(totals) - min(totals) <= sizes.max()


@given(st.lists(st.tuples(st.just(1), st.integers(1, 40), st.integers(0, 9)), min_size=1))
def test_packs_hold_every_item_once_within_capacity(items):
    sizes, capacity = np.array(items), np.array([6, 70, 20])
    packs = fill_packs(sizes, capacity)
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
