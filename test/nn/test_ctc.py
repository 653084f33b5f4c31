import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from stpt.nn.ctc import ctc
from stpt.nn.packed import IGNORED, Layout, LayoutShape
from stpt.text.tokenizer import Tokenizer

utterances = st.tuples(st.integers(1, 9), st.lists(st.integers(4, 6), max_size=5))


@given(st.lists(utterances, min_size=1, max_size=4), st.booleans())
def test_packed_ctc_equals_torchs_on_each_utterance_alone(utterances, has_padding):
    counts, texts = map(list, zip(*utterances, strict=True))
    frames = Layout.of(counts, LayoutShape(50, 9, 9) if has_padding else None)
    closed = [torch.tensor([*text, 2]) for text in texts]
    logits = torch.randn(frames.rows, 12, dtype=torch.float64, requires_grad=True)
    labels = torch.nn.utils.rnn.pad_sequence(closed, True, IGNORED), [*map(len, texts)]
    found = ctc(logits.log_softmax(1), frames, counts, *labels, Tokenizer.blank)

    alone = zip(logits[: sum(counts)].log_softmax(1).split(counts), closed, strict=True)
    options = {"reduction": "sum", "zero_infinity": True}
    expected = torch.stack(
        [
            F.ctc_loss(p, own[:-1], [len(p)], [len(own) - 1], Tokenizer.blank, **options)
            for p, own in alone
        ]
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(e.sum(), logits) for e in (found, expected)))
