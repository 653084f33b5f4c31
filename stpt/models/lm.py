"""A Transformer language model over the target subwords, for shallow fusion."""

from stpt.config.model import LmConfig
from stpt.config.subtasks import Lm
from stpt.models.base import Loss, Model
from stpt.nn.decoder import Decoder
from stpt.objectives.batch import Pack
from stpt.text.vocabulary import Vocabulary


class LanguageModel(Model):
    def __init__(self, config: LmConfig, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.decoder = Decoder(config, len(vocabulary.pieces), cross=False)

    def lm(self, pack: Pack, settings: Lm) -> Loss:
        return self.decoder_loss(pack, None, settings)
