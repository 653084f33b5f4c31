"""From signals to hypotheses: batching, the encoder, and the search."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from stpt.config.decode import DecodeConfig
from stpt.data.audio import RATE
from stpt.data.parcel import Parcel
from stpt.data.sampling import batch_by_size
from stpt.decode.beam import Hypothesis, beam_search
from stpt.decode.cache import IncrementalDecoder
from stpt.decode.ctc_prefix import CtcPrefixScorer
from stpt.device import autocast, has_bf16
from stpt.errors import UserError
from stpt.models.base import Model, SpeechModel
from stpt.nn.attention import vet_fused_attention
from stpt.nn.packed import Layout, Sequences

_BATCH_SECONDS = {"cpu": 600, "cuda": 2400}
_ENCODER_SECONDS = {"cpu": 40, "cuda": 600}
"""Audio in one pass of the encoder, whose first layers take far more memory than its output."""
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which would plan anew for each step's key length."""
_SHORTEST_SECONDS = 2
"""A shorter clip's beams take as much room as those of one this long."""


class Search:
    def __init__(
        self,
        model: SpeechModel,
        config: DecodeConfig,
        device: torch.device,
        lm: Model | None = None,
    ) -> None:
        self.lm = lm.to(device).eval() if lm and config.lm_weight else None
        self.model, self.config, self.device = model.to(device).eval(), config, device
        self.features, self.bf16 = model.features, has_bf16(device)
        if device.type == "cuda":
            vet_fused_attention(device, self.bf16)

    def __call__(
        self, lengths: np.ndarray, load: Callable[[int], np.ndarray], language: str
    ) -> Iterator[tuple[int, list[Hypothesis]]]:
        """Yields each item's number and hypotheses, longest item first.

        `lengths` are in samples, and `load(item)` gives an item's signal (see `Features`).
        """
        prefix = self.model.vocabulary.prefix(language)
        budget = RATE * (self.config.batch_seconds or _BATCH_SECONDS[self.device.type])
        pending = batch_by_size(np.maximum(lengths, _SHORTEST_SECONDS * RATE), budget)[::-1]
        while pending:
            batch = pending.pop()
            try:
                found = self._search(list(map(load, batch.tolist())), lengths[batch] / RATE, prefix)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise UserError(
                        "the GPU is out of memory; lower beam, or use the CPU"
                    ) from None
                pending += np.array_split(batch, 2)[::-1]
                continue
            yield from zip(batch.tolist(), found, strict=True)

    @torch.inference_mode()
    def _search(
        self, signals: Sequence[np.ndarray], seconds: np.ndarray, prefix: list[int]
    ) -> list[list[Hypothesis]]:
        config, decoder = self.config, self.model.decoder
        limits = [config.max_tokens + int(config.max_tokens_per_second * s) for s in seconds]
        max_tokens = [max(1, len(prefix), min(limit, decoder.max_tokens - 1)) for limit in limits]
        min_tokens = [max(1, int(config.min_tokens_per_second * s)) for s in seconds]
        with autocast(self.device, self.bf16), sdpa_kernel(_BACKENDS):
            memory = self._encode(signals, seconds)
            ctc, weight = None, 1.0
            if self.model.ctc_head and config.ctc_weight:
                ctc = CtcPrefixScorer(self.model.ctc_head, memory, config.beam), config.ctc_weight
                weight -= config.ctc_weight
            scorers = [(IncrementalDecoder(decoder, len(signals), config.beam, memory), weight)]
            if self.lm:
                lm = IncrementalDecoder(self.lm.decoder, len(signals), config.beam, None)
                scorers.append((lm, config.lm_weight))
            return beam_search(scorers, min_tokens, max_tokens, prefix, config.length_penalty, ctc)

    def _encode(self, signals: Sequence[np.ndarray], seconds: np.ndarray) -> Sequences:
        passes = np.cumsum(seconds) // _ENCODER_SECONDS[self.device.type]
        states, layouts = [], []
        for number in np.unique(passes):
            speech = self.features.pack(
                [signals[i] for i in np.flatnonzero(passes == number).tolist()]
            )
            encoded, layout = self.model.encode(Parcel(speech).open(self.device))
            states.append(encoded)
            layouts.append(layout)
        sizes = [size for layout in layouts for size in layout.lengths]
        return torch.cat(states), Parcel(Layout.of(sizes)).open(self.device)
