"""Connectionist temporal classification over packed frames."""

import torch
from torch import Tensor
from torch.nn import functional as F

from stpt.nn.packed import Layout
from stpt.text.symbols import BOS

BLANK = BOS


def ctc(
    log_p: Tensor,
    frames: Layout,
    frame_counts: list[int],
    labels: Tensor,
    tokens: Layout,
    label_counts: list[int],
) -> Tensor:
    """The loss of each utterance, for the first `label_counts` of its labels. It is zero where
    they do not fit its frames. The counts come from the host, where PyTorch wants them."""
    utterances = len(frame_counts)
    padded = frames.padded(log_p, utterances, max(frame_counts))[0].transpose(0, 1)
    targets = tokens.padded(labels, utterances, max(1, *label_counts))[0]
    lengths = torch.tensor(frame_counts), torch.tensor(label_counts)
    return F.ctc_loss(padded, targets, *lengths, BLANK, reduction="none", zero_infinity=True)
