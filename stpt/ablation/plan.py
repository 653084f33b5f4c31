"""Which variants an ablation runs."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from stpt.core.errors import suggest
from stpt.core.settings import Section
from stpt.pipeline.options import TRAINING_STAGES

type Options = dict[str, str | int | float | bool | list[str] | None]
"""For run.sh, without the dashes. An empty configuration leaves its stage out."""

DUMP = "dump"
_VARIABLE = [
    f"{name}_{kind}" for name in (*TRAINING_STAGES, "inference") for kind in ("config", "args")
] + ["init_model"]
_RESERVED = ("stage", "stop_stage", "expdir", "dumpdir", "tag", "inference_tag", "seed", "chain")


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


def _as_word(value: object) -> str:
    if isinstance(value, list):
        return " ".join(value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
