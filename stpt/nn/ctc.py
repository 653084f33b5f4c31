"""Connectionist temporal classification over packed frames."""

import torch
from torch import Tensor
from torch.nn import functional as F

from stpt.nn.packed import Layout


def ctc(
    log_p: Tensor,
    frames: Layout,
    frame_counts: list[int],
    targets: Tensor,
    label_counts: list[int],
    blank: int,
) -> Tensor:
    """The loss of each utterance, for the first `label_counts` of its row of `targets`. It is zero
    where they do not fit its frames. The counts come from the host, where PyTorch wants them."""
    utterances, longest = len(frame_counts), max(1, *label_counts)
    targets = targets[:utterances, :longest].clamp(min=0)
    # Padding a whole vocabulary would take gigabytes, so each utterance keeps only the blank and
    # its own labels. PyTorch needs them normalised, which scales all of its paths alike.
    columns = F.pad(targets, (1, 0), value=blank)
    kept = log_p.gather(1, columns[frames.sequence.clamp(max=utterances - 1)])
    padded, is_frame = frames.padded(kept, utterances, max(frame_counts))
    scale = padded.logsumexp(2)
    first_column = 1 + (targets[:, :, None] == targets[:, None]).byte().argmax(2)
    lengths = torch.tensor(frame_counts), torch.tensor(label_counts)
    normalised = (padded - scale[..., None]).transpose(0, 1)
    losses = F.ctc_loss(normalised, first_column, *lengths, reduction="none", zero_infinity=True)

    counts = lengths[1].to(log_p.device, non_blocking=True)
    is_label = torch.arange(1, longest, device=log_p.device) < counts[:, None]
    repeats = ((targets.diff() == 0) & is_label).sum(1)
    return (losses - (scale * is_frame).sum(1)) * (counts + repeats <= is_frame.sum(1))


def best_paths(log_p: Tensor, frames: Layout, blank: int) -> list[tuple[list[int], float]]:
    """Each utterance's likeliest path, as the labels that it spells and its log-probability."""
    scores, labels = (each.cpu().split(frames.lengths) for each in log_p.max(1))
    return [
        ([label for label in path.unique_consecutive().tolist() if label != blank], float(s.sum()))
        for path, s in zip(labels, scores, strict=True)
    ]
