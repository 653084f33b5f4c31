"""fairseq's S2T Transformer (Wang et al., 2020, arXiv 2010.05171)."""

from torch import Tensor, nn

from stpt.config.model import S2tConfig
from stpt.config.subtasks import S2t
from stpt.models.base import Loss, SpeechModel
from stpt.nn.decoder import Decoder
from stpt.nn.embedding import InputLayer
from stpt.nn.frontends import FbankFrontend
from stpt.nn.packed import Sequences, Speech
from stpt.nn.transformer import Stack
from stpt.objectives.batch import Pack
from stpt.text.vocabulary import Vocabulary


class FbankEncoder(nn.Module):
    def __init__(self, config: S2tConfig) -> None:
        super().__init__()
        self.frontend = FbankFrontend(config.frontend, config.width)
        self.input = InputLayer(config, learned=False)
        self.stack = Stack(config, config.encoder_layers)

    def forward(self, speech: Speech) -> Tensor:
        return self.stack(self.input(self.frontend(speech), speech.frames.position), speech.frames)


class S2tTransformer(SpeechModel):
    def __init__(self, config: S2tConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.encoder = FbankEncoder(config)
        self.decoder = Decoder(config, len(vocabulary.pieces))

    def s2t(self, pack: Pack, settings: S2t) -> Loss:
        return self.decoder_loss(pack, self.encode(pack.speech), settings)

    def encode(self, speech: Speech) -> Sequences:
        return self.encoder(speech), speech.frames
