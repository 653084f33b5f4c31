"""A Transformer language model over the target subwords, for shallow fusion."""

from collections.abc import Sequence

from pydantic import PositiveInt

from stpt.components.model import LanguageModel
from stpt.methods.method import Method, Stage


class LmConfig(Method):
    network = LanguageModel

    width: PositiveInt = 512
    ffn: PositiveInt = 2048
    tie_embeddings: bool = True

    @classmethod
    def stages(cls) -> Sequence[Stage]:
        return []
