"""Times stage 9's own search, and peers' on the same segments. Weights are random, so every
output is forced to 4.5 tokens a second."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.machine import at_best_settings, isolated, now, peak_memory, summarise
from benchmarks.synthetic import LANGUAGE, TALKS, SyntheticDump
from stpt.audio.reading import RATE
from stpt.components.filterbanks import FbankConfig
from stpt.decode.config import DecodeConfig
from stpt.decode.search import Search
from stpt.methods.method import Method
from stpt.methods.s2t import S2tConfig
from stpt.methods.stemm import StemmConfig
from stpt.methods.stpt import StptConfig
from stpt.nn.device import has_bf16
from stpt.objectives.batch import Example
from stpt.storage.index import SpeechIndex
from stpt.storage.sampling import batch_by_size
from stpt.text.tokenizer import Tokenizer
from stpt.text.vocabulary import Vocabulary

_BEAM, _TOKENS_PER_SECOND, _GFLOP_PER_AUDIO_SECOND = 5, 4.5, 1.5
_PEER_BATCH_SECONDS = {"cpu": (50, 150, 450), "cuda": (250, 1000, 4000)}


def measure(device: torch.device, peers: bool) -> dict[str, Any]:
    count, few = (2641, 2641) if device.type == "cuda" else (64, 8)
    with tempfile.TemporaryDirectory(prefix="stpt-benchmark-") as root:
        data = SyntheticDump(Path(root), 8000, "phonemes")
        data.add_speech("test", TALKS, 0, count, features=True)
        inputs = SpeechIndex(data.dump.audio / "test"), data.vocabulary, device
        ours = isolated(_time_ours, S2tConfig(), count, *inputs)
        ours["other_models"] = {
            config.method: isolated(_time_ours, config, few, *inputs)
            for config in (StptConfig(heads=12), StemmConfig())
        }
        theirs = {name: isolated(_time_peer, name, inputs[0], device) for name in _PEERS if peers}
    return {"workload": "decode"} | summarise(device, _GFLOP_PER_AUDIO_SECOND, ours, theirs)


def _time_ours(
    config: Method,
    count: int,
    index: SpeechIndex,
    vocabulary: Vocabulary,
    device: torch.device,
) -> dict[str, float]:
    rates = dict.fromkeys(["min_tokens_per_second", "max_tokens_per_second"], _TOKENS_PER_SECOND)
    settings = DecodeConfig(beam=_BEAM, max_tokens=0, **rates)
    search = Search(config.build(vocabulary), settings, device)

    def decode(rows: np.ndarray) -> float:
        started = now(device)
        found = search(
            index.lengths[rows],
            lambda item: search.features.from_index(index, rows[item]),
            LANGUAGE,
        )
        tokens = sum(len(best.tokens) - 1 for _, (best, *_) in found)
        assert tokens == _lengths(index.lengths[rows] / RATE).sum()
        return now(device) - started

    five_seconds = np.abs(index.lengths - 5 * RATE).argmin(keepdims=True)
    warm_up = decode(five_seconds)
    return {
        "bf16": search.bf16,
        "audio_seconds_per_second": index.lengths[:count].sum() / RATE / decode(np.arange(count)),
        "latency_of_5_s_utterance": decode(five_seconds),
        "warm_up_seconds": warm_up,
        "peak_memory_gb": peak_memory(device),
    }


def _lengths(seconds: np.ndarray) -> np.ndarray:
    return np.maximum(1, (_TOKENS_PER_SECOND * seconds).astype(int))


type Decode = Callable[[dict[str, torch.Tensor], np.ndarray], object]


def _transformers(device: torch.device, dtype: torch.dtype) -> Decode:
    from benchmarks.peers import TransformersS2t

    model = TransformersS2t().model.to(device, dtype).eval()

    def decode(batch: dict[str, torch.Tensor], lengths: np.ndarray) -> object:
        last = torch.from_numpy(lengths).to(device).repeat_interleave(_BEAM)

        def force_length(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            scores[:, Tokenizer.eos] = torch.where(ids.shape[1] > last, 0, -torch.inf)
            return scores

        return model.generate(
            batch["signal"].to(dtype),
            attention_mask=batch["signal_mask"],
            num_beams=_BEAM,
            early_stopping=True,
            max_new_tokens=int(lengths.max()) + 1,
            logits_processor=[force_length],
        ).tolist()

    return decode


def _espnet(device: torch.device, dtype: torch.dtype) -> Decode:
    from espnet2.legacy.nets.batch_beam_search import BatchBeamSearch

    from benchmarks.peers import EspnetS2t

    model = EspnetS2t().to(device, dtype).eval()
    model.decoder.output_layer.bias.data[Tokenizer.eos] = -1e4
    search = BatchBeamSearch(
        {"decoder": model.decoder}, {"decoder": 1.0}, _BEAM, 8000, Tokenizer.eos, Tokenizer.eos
    )

    def decode(batch: dict[str, torch.Tensor], lengths: np.ndarray) -> object:
        encoded, frames = model.encode(batch | {"signal": batch["signal"].to(dtype)})
        return search(encoded, maxlenratio=_TOKENS_PER_SECOND / 25, x_lengths=frames)

    return decode


_PEERS = {"transformers": _transformers, "espnet": _espnet}


@torch.inference_mode()
def _time_peer(name: str, index: SpeechIndex, device: torch.device) -> dict[str, float]:
    """The best of the batch sizes. Batches are sorted by length, and held on the device."""
    from benchmarks.peers import pad

    decode = _PEERS[name](device, torch.bfloat16 if has_bf16(device) else torch.float32)
    features, seconds = FbankConfig().features(), index.lengths / RATE
    examples = [Example(signal=features.from_index(index, row)) for row in range(len(index))]

    def speed(size: int) -> float:
        batches = [
            (pad([examples[row] for row in rows], device), _lengths(seconds[rows]))
            for rows in batch_by_size(seconds, size)
        ]
        decode(*batches[-1])
        started = now(device)
        for batch in batches:
            decode(*batch)
        return seconds.sum() / (now(device) - started)

    return at_best_settings(speed, _PEER_BATCH_SECONDS[device.type], device, narrow=True)
