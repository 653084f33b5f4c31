"""The same training computations on padded batches, built from other toolkits' modules."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
import transformers
from espnet2.asr.decoder.transformer_decoder import TransformerDecoder
from espnet2.asr.encoder.transformer_encoder import TransformerEncoder
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers.models.mbart.modeling_mbart import MBartDecoder, MBartEncoder
from transformers.models.speech_to_text.modeling_speech_to_text import Conv1dSubsampler

from stpt.objectives.batch import Example
from stpt.text.tokenizer import Tokenizer

type Batch = dict[str, Tensor]

_FILLERS = {
    "signal": 0,
    "time_mask": False,
    "labels": Tokenizer.pad,
    "source": Tokenizer.pad,
    "target": Tokenizer.pad,
    "spans": 0,
}


def pad(examples: Sequence[Example], device: torch.device) -> Batch:
    batch = {}
    for field, filler in _FILLERS.items():
        if getattr(examples[0], field) is not None:
            rows = [torch.from_numpy(np.array(getattr(each, field))) for each in examples]
            rows = [row.long() if filler == Tokenizer.pad else row for row in rows]
            batch[field] = pad_sequence(rows, batch_first=True, padding_value=filler)
            lengths = torch.tensor(list(map(len, rows)))
            batch[f"{field}_mask"] = (torch.arange(lengths.max()) < lengths[:, None]).long()
    if "target" in batch:
        batch["inputs"] = F.pad(batch["target"][:, :-1], (1, 0), value=Tokenizer.eos)
    return {name: tensor.to(device) for name, tensor in batch.items()}


def _cross_entropy(logits: Tensor, gold: Tensor, smoothing: float = 0.0) -> Tensor:
    options = {"ignore_index": Tokenizer.pad, "reduction": "sum", "label_smoothing": smoothing}
    return F.cross_entropy(logits.flatten(0, 1), gold.flatten(), **options)


def _text_stacks(
    width: int, heads: int, ffn: int, **options: object
) -> tuple[nn.Module, nn.Module]:
    sizes = {"layers": 6, "attention_heads": heads, "ffn_dim": ffn}
    config = transformers.MBartConfig(
        vocab_size=10_000,
        d_model=width,
        attention_dropout=0.1,
        scale_embedding=True,
        use_cache=False,
        attn_implementation="sdpa",
        **{f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()},
        **options,
    )
    return MBartEncoder(config), MBartDecoder(config)


def _wav2vec(**options: object) -> transformers.Wav2Vec2Model:
    config = transformers.Wav2Vec2Config(
        layerdrop=0.0, activation_dropout=0.0, attn_implementation="sdpa", **options
    )
    model = transformers.Wav2Vec2Model(config)
    model.feature_extractor._requires_grad = False  # Or it differentiates the waveform itself.
    return model


def _acoustic_features(model: transformers.Wav2Vec2Model, batch: Batch) -> tuple[Tensor, Tensor]:
    features = model.feature_projection(model.feature_extractor(batch["signal"]).mT)[0]
    return features, model._get_feature_vector_attention_mask(
        features.shape[1], batch["signal_mask"]
    )


class _WithDecoder(nn.Module):
    def decode(self, batch: Batch, memory: Tensor, mask: Tensor) -> Tensor:
        hidden = self.decoder(
            batch["inputs"], encoder_hidden_states=memory, encoder_attention_mask=mask
        )
        return self.output(hidden.last_hidden_state)


class PaddedStpt(_WithDecoder):
    def __init__(self) -> None:
        super().__init__()
        self.speech = _wav2vec(num_hidden_layers=6, do_stable_layer_norm=True)
        self.shared, self.decoder = _text_stacks(768, 12, 3072)
        self.shared.embed_tokens = nn.Embedding(146, 768)
        self.output = nn.Linear(768, 10_000, bias=False)

    def encode(self, features: Tensor, mask: Tensor, hidden: Tensor | None) -> Tensor:
        if hidden is not None:
            features = torch.where(hidden[..., None], self.speech.masked_spec_embed, features)
        x = self.speech.encoder(features.clone(), attention_mask=mask).last_hidden_state
        return self.shared(inputs_embeds=x, attention_mask=mask).last_hidden_state

    def t2t(self, batch: Batch) -> Tensor:
        memory = self.shared(batch["source"], batch["source_mask"]).last_hidden_state
        return _cross_entropy(self.decode(batch, memory, batch["source_mask"]), batch["target"])

    def ssl(self, batch: Batch) -> Tensor:
        features, mask = _acoustic_features(self.speech, batch)
        table, hidden = self.shared.embed_tokens.weight.detach(), batch["time_mask"]
        dropouts = [self.speech.encoder.dropout]
        for layer in self.speech.encoder.layers:
            dropouts += [layer.dropout, layer.feed_forward.output_dropout]
        for dropout in dropouts:  # SSL runs without the speech encoder's residual dropout.
            dropout.eval()
        with torch.no_grad():
            clean = F.linear(self.encode(features, mask, None), table).log_softmax(2)
        masked = F.linear(self.encode(features, mask, hidden), table).log_softmax(2)
        self.train()
        return (F.kl_div(masked, clean, reduction="none", log_target=True).sum(2) * hidden).sum()

    def s2p(self, batch: Batch) -> Tensor:
        states = self.encode(*_acoustic_features(self.speech, batch), batch["time_mask"])
        return _cross_entropy(F.linear(states, self.shared.embed_tokens.weight), batch["labels"])

    def s2t(self, batch: Batch) -> Tensor:
        features, mask = _acoustic_features(self.speech, batch)
        return _cross_entropy(
            self.decode(batch, self.encode(features, mask, None), mask), batch["target"]
        )


def _subsampler(inputs: int, width: int) -> Conv1dSubsampler:
    return Conv1dSubsampler(
        transformers.Speech2TextConfig(input_feat_per_channel=inputs, d_model=width)
    )


class PaddedStemm(_WithDecoder):
    def __init__(self) -> None:
        super().__init__()
        self.speech, self.subsampler = _wav2vec(feat_proj_dropout=0.1), _subsampler(768, 512)
        options = {"activation_function": "relu", "activation_dropout": 0.1}
        self.encoder, self.decoder = _text_stacks(512, 8, 2048, **options)
        self.encoder.embed_tokens = self.decoder.embed_tokens
        self.output = nn.Linear(512, 10_000, bias=False)

    def branch(self, batch: Batch, vectors: Tensor, lengths: Tensor) -> Tensor:
        mask = (torch.arange(vectors.shape[1], device=vectors.device) < lengths[:, None]).long()
        memory = self.encoder(inputs_embeds=vectors, attention_mask=mask).last_hidden_state
        return self.decode(batch, memory, mask).float().log_softmax(2)

    def mixup(self, batch: Batch) -> Tensor:
        features, mask = _acoustic_features(self.speech, batch)
        acoustic = self.speech.encoder(features, attention_mask=mask).last_hidden_state
        speech = F.dropout(self.subsampler(acoustic) * math.sqrt(512), 0.1)
        frames, scored = (mask.sum(1) + 3) // 4, batch["target_mask"]
        log_p = self.branch(batch, speech, frames)
        entropy = -((log_p.exp() * log_p).sum(2).detach() * scored).sum(1) / scored.sum(1)
        ratio = torch.sigmoid(entropy / math.log(10_000) - 0.5)

        # One gather, as in stpt; the authors' code loops over words.
        spans = batch["spans"]
        frame_edges = (spans[..., :2] * frames[:, None, None] + 0.5).long()
        keep = (spans[..., 4] < ratio[:, None])[..., None]
        starts, stops = torch.where(
            keep, frame_edges, spans[..., 2:4].long() + speech.shape[1]
        ).unbind(2)
        ends = (stops - starts).cumsum(1)
        lengths = ends[:, -1].clamp(min=1)
        place = torch.arange(int(lengths.max()), device=ends.device).repeat(len(ends), 1)
        span = torch.searchsorted(ends, place, right=True).clamp(max=ends.shape[1] - 1)
        pool = torch.cat([speech, self.decoder.embed_tokens(batch["source"])], dim=1)
        index = (place + (stops - ends).gather(1, span)).clamp(0, pool.shape[1] - 1)
        log_q = self.branch(batch, pool.take_along_dim(index[..., None], dim=1), lengths)

        divergence = (((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(2) * scored).sum() / 2
        return divergence + sum(
            _cross_entropy(each, batch["target"], 0.1) for each in (log_p, log_q)
        )


class TransformersS2t(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = transformers.Speech2TextConfig(
            vocab_size=8000,
            attention_dropout=0.1,
            activation_dropout=0.1,
            tie_word_embeddings=False,
        )
        self.model = transformers.Speech2TextForConditionalGeneration(config)

    def s2t(self, batch: Batch) -> Tensor:
        inputs = (batch["signal"], batch["signal_mask"], batch["inputs"])
        return _cross_entropy(self.model(*inputs, use_cache=False).logits, batch["target"], 0.1)


class EspnetS2t(nn.Module):
    """With size s's own subsampler, which costs less than ESPnet's two-dimensional one."""

    def __init__(self) -> None:
        super().__init__()
        self.subsampler, options = _subsampler(80, 256), {"use_flash_attn": False, "use_sdpa": True}
        self.encoder = TransformerEncoder(
            256, num_blocks=12, attention_dropout_rate=0.1, input_layer=None, **options
        )
        self.decoder = TransformerDecoder(
            8000, 256, self_attention_dropout_rate=0.1, src_attention_dropout_rate=0.1, **options
        )

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.encoder(
            self.subsampler(batch["signal"]), (batch["signal_mask"].sum(1) + 3) // 4
        )[:2]

    def s2t(self, batch: Batch) -> Tensor:
        logits, _ = self.decoder(*self.encode(batch), batch["inputs"], batch["target_mask"].sum(1))
        return _cross_entropy(logits, batch["target"], 0.1)


MODELS: dict[str, Callable[[], nn.Module]] = {
    "padded stpt": PaddedStpt,
    "padded stemm": PaddedStemm,
    "transformers s2t": TransformersS2t,
    "espnet s2t": EspnetS2t,
}
