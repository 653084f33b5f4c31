"""Language modelling: the next target subword, from those before it."""

from stpt.components.model import LanguageModel
from stpt.objectives.batch import Batch
from stpt.objectives.objective import Loss, decoder_loss
from stpt.objectives.text import TextObjective


class Lm(TextObjective):
    order = 6
    network = LanguageModel

    @property
    def needs(self) -> set[str]:
        return {"target"}

    def loss(self, model: LanguageModel, batch: Batch) -> Loss:
        return decoder_loss(model, batch, None, self.label_smoothing)
