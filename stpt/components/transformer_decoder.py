"""The Transformer decoder, and its cache for the search."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.components.decoder import Decoder, DecoderConfig
from stpt.components.embedding import TokenInput
from stpt.components.layer import Stack
from stpt.components.transformer import TransformerLayer
from stpt.nn.packed import Sequences, Tokens
from stpt.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from stpt.components.config import ModelConfig

_FIRST_CAPACITY = 16


class TransformerDecoderConfig(DecoderConfig):
    """Its shape is the model's own."""

    def build(
        self, model: "ModelConfig", tokenizer: Tokenizer, attends: bool
    ) -> "TransformerDecoder":
        return TransformerDecoder(model, tokenizer, attends)


class TransformerDecoder(Decoder):
    def __init__(self, config: "ModelConfig", tokenizer: Tokenizer, attends: bool) -> None:
        super().__init__()
        self.embedding = TokenInput(config, len(tokenizer), tokenizer.pad)
        depth = range(config.decoder_layers)
        self.layers = [TransformerLayer(config, causal=True, cross=attends) for _ in depth]
        self.stack = Stack(config, self.layers)
        self.projection = None
        if not config.tie_embeddings:
            weight = torch.randn(len(tokenizer), config.width) * config.width**-0.5
            self.projection = nn.Parameter(weight)

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.table.weight if self.projection is None else self.projection

    def forward(self, targets: Tokens, memory: Sequences | None = None) -> Tensor:
        x = self.embedding(targets.ids, targets.layout.position)
        return self.stack(x, targets.layout, memory=memory)

    def logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.output_weight)

    def look_up(self, ids: Tensor) -> Tensor:
        return self.embedding.table(ids)

    def scorer(self, memory: Sequences | None, utterances: int, beam: int) -> "CachingScorer":
        return CachingScorer(self, utterances, beam, memory)


@dataclass
class _LayerCache:
    """Tensors are [keys and values, utterances, heads, places, head width]."""

    past: Tensor | None = None
    memory: Tensor | None = None


class CachingScorer:
    """An utterance's beams are the queries of one attention call.

    They share its encoder keys. Its self-attention cache holds every beam's key of every step,
    and a mask shows each beam its own ancestors, so reordering the beams moves no keys.
    """

    def __init__(
        self, decoder: TransformerDecoder, utterances: int, beam: int, memory: Sequences | None
    ) -> None:
        self.decoder, self.beam, self.step = decoder, beam, 0
        device = decoder.output_weight.device
        self.caches = [_LayerCache() for _ in decoder.layers]
        self.own_place = torch.eye(beam, dtype=torch.bool, device=device)
        self.ancestors = self.own_place.new_zeros(utterances, beam, 0)
        self.real_memory = None
        if memory:
            states, layout = memory
            for layer, cache in zip(decoder.layers, self.caches, strict=True):
                attention = layer.cross_attention
                projected, real = layout.padded(attention.kv(states))
                cache.memory = torch.stack([h.transpose(1, 2) for h in attention.split(projected)])
            self.real_memory = real[:, None, None]

    def __call__(self, tokens: Tensor) -> Tensor:
        own = self.own_place.expand(len(tokens), -1, -1)
        self.ancestors = torch.cat([self.ancestors, own], dim=2)
        x = self.decoder.embedding(tokens, tokens.new_full((1,), self.step))
        stack = self.decoder.stack
        x = stack.first_norm(x)
        for layer, cache in zip(self.decoder.layers, self.caches, strict=True):
            cross = None if cache.memory is None else partial(self._attend_memory, layer, cache)
            x = layer.run_sublayers(x, partial(self._attend_past, layer, cache), cross)
        self.step += 1
        with torch.autocast(x.device.type, enabled=False):  # bf16 logits would make false ties.
            return self.decoder.logits(stack.final_norm(x).float()).log_softmax(-1)

    def follow(self, parents: Tensor, tokens: Tensor) -> None:
        self.ancestors = self.ancestors.take_along_dim(parents[..., None], dim=1)

    def keep(self, utterances: Tensor) -> None:
        self.ancestors = self.ancestors[utterances]
        if self.real_memory is not None:
            self.real_memory = self.real_memory[utterances]
        for cache in self.caches:
            if cache.past is not None:
                cache.past = cache.past.index_select(1, utterances)
            if cache.memory is not None:
                cache.memory = cache.memory.index_select(1, utterances)

    def _attend_past(self, layer: TransformerLayer, cache: _LayerCache, x: Tensor) -> Tensor:
        attention = layer.attention
        q, k, v = (part.transpose(1, 2) for part in attention.split(attention.qkv(x)))
        start, stop = self.step * self.beam, (self.step + 1) * self.beam
        if cache.past is None:
            cache.past = k.new_empty(2, *k.shape[:2], _FIRST_CAPACITY * self.beam, k.shape[3])
        elif cache.past.shape[3] < stop:
            cache.past = F.pad(cache.past, (0, 0, 0, start // 2))
        cache.past[0, :, :, start:stop], cache.past[1, :, :, start:stop] = k, v
        keys, values = cache.past[:, :, :, :stop]
        attended = F.scaled_dot_product_attention(q, keys, values, self.ancestors[:, None])
        return attention.merge(attended.transpose(1, 2))

    def _attend_memory(self, layer: TransformerLayer, cache: _LayerCache, x: Tensor) -> Tensor:
        assert cache.memory is not None
        attention = layer.cross_attention
        (q,), (keys, values) = attention.split(attention.q(x)), cache.memory
        attended = F.scaled_dot_product_attention(q.transpose(1, 2), keys, values, self.real_memory)
        return attention.merge(attended.transpose(1, 2))
