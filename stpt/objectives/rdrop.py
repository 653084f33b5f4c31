"""R-Drop (Liang et al., 2021, arXiv 2106.14448)."""

from collections.abc import Callable

from torch import Tensor

from stpt.components.config import ModelConfig
from stpt.components.model import Model
from stpt.nn.losses import Projection, log_probabilities, masked_sum, symmetric_kl
from stpt.nn.packed import IGNORED
from stpt.objectives.batch import Batch
from stpt.objectives.objective import Auxiliary, Loss, Objective


class RDrop(Auxiliary):
    """Each batch is run twice. `weight` multiplies the symmetric KL divergence between the two
    predictions, which differ by their dropout."""

    order = 2

    def check_use(self, objective: Objective, model: ModelConfig) -> None:
        if "target" not in objective.needs:
            raise ValueError("is for subtasks that train the decoder")
        if not model.has_dropout:
            raise ValueError("does nothing unless model.dropout is set")

    def loss(self, model: Model, batch: Batch, inner: Callable[[], Loss]) -> Loss:
        if not model.training:
            return inner()
        first, second = inner(), inner()
        assert first.hidden is not None and second.hidden is not None
        apart = model.compiled(_divergence)(
            first.hidden, second.hidden, model.decoder.logits, batch.target.gold
        )
        total = (first.total + second.total) / 2 + self.weight * apart
        return first._replace(
            total=total, stats=first.stats | {"rdrop": apart / batch.target.count}
        )


def _divergence(first: Tensor, second: Tensor, project: Projection, gold: Tensor) -> Tensor:
    log_p, log_q = log_probabilities(first, project), log_probabilities(second, project)
    return masked_sum(symmetric_kl(log_p, log_q), gold != IGNORED)
