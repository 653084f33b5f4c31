"""Reads settings from YAML, with `base:` files and command-line overrides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from stpt.core.errors import UserError, suggest
from stpt.core.files import read_lines

Fraction = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {suggest(str(key), cls.model_fields)}")
        return values

    @classmethod
    def load(
        cls,
        path: Path | None,
        overrides: Sequence[str] = (),
        defaults: dict[str, Any] | None = None,
    ) -> Self:
        """`overrides` are words such as `--optim.lr 1e-3` or `optim.lr=1e-3`."""
        values = merge(defaults or {}, _read_with_bases(path, ()) if path else {})
        origin = " ".join([str(path or "settings"), *overrides])
        return cls.check(merge(values, parse_overrides(overrides)), origin)

    @classmethod
    def check(cls, values: Any, origin: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] not in ("value_error", "missing"):
                message += f", not {problem['input']!r}"
            key = ".".join(part for part in map(str, problem["loc"]) if "[" not in part)
            raise UserError(": ".join(filter(None, [origin, key, message]))) from None


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if nested else value
    return merged


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML would silently keep the last of two equal keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = []
        for key, _ in node.value:
            if key.value in seen:
                problem = f"'{key.value}' is set twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.append(key.value)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{origin}{line}: {error.problem}; correct the YAML") from None
    except yaml.YAMLError as error:
        raise UserError(f"{origin}: {str(error).splitlines()[0]}; correct the YAML") from None


def _read_with_bases(path: Path, including: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in including:
        raise UserError(f"{path} is its own base; remove the `base:` line that closes the loop")
    values = parse_yaml("\n".join(read_lines(path)), str(path)) or {}
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold `key: value` lines")
    bases = values.pop("base", [])
    inherited: dict[str, Any] = {}
    for base in bases if isinstance(bases, list) else [bases]:
        included = _read_with_bases(path.parent / str(base), (*including, path.resolve()))
        inherited = merge(inherited, included)
    return merge(inherited, values)


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    overrides: dict[str, Any] = {}
    remaining = iter(words)
    for word in remaining:
        key, equals, attached = word.removeprefix("--").partition("=")
        text = attached if equals else next(remaining, None)
        if text is None:
            raise UserError(f"the setting '{word}' has no value; write --{key} VALUE")
        value = parse_yaml(text, word)
        for name in reversed(key.replace("-", "_").split(".")):
            value = {name: value}
        overrides = merge(overrides, value)
    return overrides
