"""Which variants an ablation runs, and which stages they have in common."""

from typing import Any, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from stpt.core.errors import suggest
from stpt.core.settings import Section

type Options = dict[str, str | int | float | bool | list[str] | None]
"""For run.sh, without the dashes. An empty configuration leaves its stage out."""

STAGES = {"bitext": 5, "text": 5, "pretrain": 6, "finetune": 7, "lm": 8, "inference": 9}
"""By the prefix of their options and of their folders."""
FIRST_STAGE, LAST_STAGE = 5, 9
DUMP = "dump"
_VARIABLE = [f"{name}_{kind}" for name in STAGES for kind in ("config", "args")] + ["init_model"]
_RESERVED = ("stage", "stop_stage", "expdir", "dumpdir", "tag", "inference_tag", "seed", "chain")


class Sharing(NamedTuple):
    donor: str | None
    first_stage: int
    """The stages before it are the donor's."""


class Plan(Section):
    options: Options | None = None
    """What all variants have in common."""
    variants: dict[str, Options | None] = Field(min_length=1)
    """What each changes; its `*_args` add to the common ones. The first is the baseline."""

    @field_validator("variants", mode="before")
    @classmethod
    def _check_names(cls, variants: Any) -> Any:
        for name in variants if isinstance(variants, dict) else ():
            if not isinstance(name, str):
                raise ValueError(f"YAML reads a name as {name}; put the names in quotes")
            if not name.replace("_", "").replace("-", "").isalnum() or name == DUMP:
                raise ValueError(
                    f"'{name}' names a folder; use letters, digits and _, and not {DUMP}"
                )
        return variants

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, changes in self.variants.items():
            for key in (changes or {}).keys() - _VARIABLE:
                raise ValueError(
                    f"variants.{name}: '{key}' cannot vary, since all share stages 1 to 4; "
                    f"{suggest(key, _VARIABLE)}"
                )
        for key in (self.options or {}).keys() & _RESERVED:
            raise ValueError(f"options: the ablation sets '{key}' itself; remove it")
        return self

    def options_of(self, variant: str | None = None) -> dict[str, str]:
        merged = {key: _as_word(value) for key, value in (self.options or {}).items()}
        for key, value in ((variant and self.variants[variant]) or {}).items():
            before = merged.get(key, "") if key.endswith("_args") else ""
            merged[key] = f"{before} {_as_word(value)}".strip()
        return merged

    def sharing(self, variant: str) -> Sharing:
        """The earlier variant that agrees with this one for the most stages."""
        best, own = Sharing(None, FIRST_STAGE), self.options_of(variant)
        for other in list(self.variants)[: list(self.variants).index(variant)]:
            differing = {key for key, _ in own.items() ^ self.options_of(other).items()}
            stages = (STAGES.get(key.partition("_")[0], FIRST_STAGE) for key in differing)
            if (stage := min(stages, default=LAST_STAGE)) > best.first_stage:
                best = Sharing(other, stage)
        return best


def _as_word(value: object) -> str:
    if isinstance(value, list):
        return " ".join(value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
