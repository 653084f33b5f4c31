"""From signals to hypotheses: batching, the encoder, and the search."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from stpt.audio.reading import RATE
from stpt.components.layer import ForwardPass
from stpt.components.model import Model, SpeechModel, SpeechTextModel
from stpt.core.errors import UserError
from stpt.core.settings import merge
from stpt.decode.beam import Hypothesis, beam_search
from stpt.decode.config import DecodeConfig
from stpt.decode.ctc_prefix import CtcPrefixScorer
from stpt.decode.packed_model import find_lm
from stpt.methods.folder import load_model
from stpt.methods.method import Method
from stpt.nn.attention import vet_fused_attention
from stpt.nn.ctc import best_paths
from stpt.nn.device import autocast, choose_device, has_bf16, onednn_matmuls
from stpt.nn.packed import Layout, Sequences, Speech
from stpt.nn.transfer import TensorBuffer
from stpt.objectives.batch import collate_tokens
from stpt.objectives.target_ctc import CTC_HEAD
from stpt.objectives.transcript_ctc import TRANSCRIPT_HEAD, TranscriptHead
from stpt.storage.model_folder import find_model
from stpt.storage.sampling import batch_by_size

_BATCH_SECONDS = {"cpu": 600, "cuda": 2400}
_ENCODER_SECONDS = {"cpu": 40, "cuda": 600}
"""Audio in one pass of the encoder, whose first layers take far more memory than its output."""
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which would plan anew for each step's key length."""
_BATCH_TOKENS = {"cpu": 6000, "cuda": 24_000}
_SHORTEST_SECONDS, _SHORTEST_TOKENS = 2, 20
"""A shorter input's beams take as much room as those of one this long."""


class Search:
    def __init__(
        self,
        model: SpeechModel,
        config: DecodeConfig,
        device: torch.device,
        lm: Model | None = None,
        source_eos: bool = False,
    ) -> None:
        """`source_eos`: whether a text input ends in `</s>`."""
        self.source_eos = source_eos
        self.lm = lm.to(device).eval() if lm and config.lm_weight else None
        self.model, self.config, self.device = model.to(device).eval(), config, device
        self.features, self.bf16 = model.features, has_bf16(device)
        if device.type == "cuda":
            vet_fused_attention(device, self.bf16)

    @classmethod
    def load(
        cls,
        path: Path,
        settings: dict[str, Any],
        device: str | None = None,
        lm: Path | None = None,
        parts: Collection[str] = ("speech_encoder", "decoder"),
    ) -> Self:
        """`settings` and `lm` override what the model was packed with; `parts` must be trained."""
        folder = find_model(path)
        model, description = load_model(folder, parts)
        if not isinstance(model, SpeechModel):
            raise UserError(f"{path} is a language model; name a speech model")
        config = DecodeConfig.check(merge(description.decode, settings), "decoding")
        lm_folder = find_lm(folder, lm)
        language_model = load_model(lm_folder)[0] if lm_folder else None
        source_eos = description.source_eos
        if source_eos is None:
            source_eos = cast(Method, model.config).source_eos
        return cls(model, config, choose_device(device), language_model, source_eos)

    def __call__(
        self, lengths: np.ndarray, load: Callable[[int], np.ndarray], language: str
    ) -> Iterator[tuple[int, list[Hypothesis]]]:
        """Yields each item's number and hypotheses, longest item first.

        `lengths` are in samples, and `load(item)` gives an item's signal (see `Features`).
        """
        budget = RATE * (self.config.batch_seconds or _BATCH_SECONDS[self.device.type])
        batches = batch_by_size(np.maximum(lengths, _SHORTEST_SECONDS * RATE), budget)

        def search(batch: np.ndarray) -> list[list[Hypothesis]]:
            seconds = lengths[batch] / RATE
            signals = list(map(load, batch.tolist()))
            if self.model.vocabulary.is_transcribed(language):
                return self._transcribe(signals, seconds)
            memory = self._encode(signals, seconds, self.model.encode)
            return self._search(memory, seconds, language, self.config.ctc_weight)

        return self._each(batches, search)

    def from_text(
        self, sources: Sequence[np.ndarray], language: str
    ) -> Iterator[tuple[int, list[Hypothesis]]]:
        """The same, from token ids."""
        if not isinstance(model := self.model, SpeechTextModel):
            raise UserError("this model reads only speech; decode with --audio")
        tokenizer = model.vocabulary.source
        closed = [
            np.append(s, tokenizer.eos) if self.source_eos or not len(s) else s for s in sources
        ]

        def search(batch: np.ndarray) -> list[list[Hypothesis]]:
            tokens = collate_tokens([closed[item] for item in batch.tolist()], tokenizer)
            memory = model.encode_text(TensorBuffer(tokens).to(self.device))
            return self._search(memory, np.zeros(len(batch)), language, ctc_weight=0)

        sizes = np.maximum([*map(len, closed)], _SHORTEST_TOKENS)
        return self._each(batch_by_size(sizes, _BATCH_TOKENS[self.device.type]), search)

    def _each(
        self, batches: list[np.ndarray], search: Callable[[np.ndarray], list[list[Hypothesis]]]
    ) -> Iterator[tuple[int, list[Hypothesis]]]:
        pending = batches[::-1]
        while pending:
            batch = pending.pop()
            try:
                with (
                    torch.inference_mode(),
                    autocast(self.device, self.bf16),
                    sdpa_kernel(_BACKENDS),
                ):
                    found = search(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise UserError(
                        "the GPU is out of memory; lower beam, or use the CPU"
                    ) from None
                pending += np.array_split(batch, 2)[::-1]
                continue
            yield from zip(batch.tolist(), found, strict=True)

    def _search(
        self, memory: Sequences, seconds: np.ndarray, language: str, ctc_weight: float
    ) -> list[list[Hypothesis]]:
        config, model, count = self.config, self.model, len(seconds)
        tokenizer, prompt = model.vocabulary.target, model.vocabulary.prompt(language)
        limits = [config.max_tokens + int(config.max_tokens_per_second * s) for s in seconds]
        max_tokens = [max(1, len(prompt), min(n, model.config.max_tokens - 1)) for n in limits]
        min_tokens = [max(1, int(config.min_tokens_per_second * s)) for s in seconds]
        ctc = None
        if ctc_weight and (head := getattr(model, CTC_HEAD, None)):
            ctc = CtcPrefixScorer(head, tokenizer, memory, config.beam), ctc_weight
        scorers = [
            (model.decoder.scorer(memory, count, config.beam), 1 - ctc_weight if ctc else 1.0)
        ]
        if self.lm:
            scorers.append((self.lm.decoder.scorer(None, count, config.beam), config.lm_weight))
        limited = config.beam, self.device, min_tokens, max_tokens
        return beam_search(scorers, tokenizer, *limited, prompt, config.length_penalty, ctc)

    def _transcribe(
        self, signals: Sequence[np.ndarray], seconds: np.ndarray
    ) -> list[list[Hypothesis]]:
        """By the transcript head's likeliest path, so with one hypothesis each."""
        head = cast(TranscriptHead, self.model.get_submodule(TRANSCRIPT_HEAD))

        def log_probabilities(speech: Speech) -> Sequences:
            self.model.encode(speech, forward_pass := ForwardPass())
            return head(forward_pass.layers)

        paths = best_paths(*self._encode(signals, seconds, log_probabilities), head.tokenizer.blank)
        return [
            [Hypothesis([*labels, head.tokenizer.eos], score / (len(labels) + 1))]
            for labels, score in paths
        ]

    def _encode(
        self,
        signals: Sequence[np.ndarray],
        seconds: np.ndarray,
        encode: Callable[[Speech], Sequences],
    ) -> Sequences:
        passes = np.cumsum(seconds) // _ENCODER_SECONDS[self.device.type]
        states, layouts = [], []
        for number in np.unique(passes):
            own = [signals[item] for item in np.flatnonzero(passes == number).tolist()]
            with onednn_matmuls(self.device, self.model.config.width):
                encoded, layout = encode(TensorBuffer(self.features.collate(own)).to(self.device))
            states.append(encoded)
            layouts.append(layout)
        sizes = [size for layout in layouts for size in layout.lengths]
        return torch.cat(states), TensorBuffer(Layout.of(sizes)).to(self.device)
