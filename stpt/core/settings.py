"""Reads settings from YAML, with `base:` files and command-line overrides."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from stpt.core.errors import UserError, suggest
from stpt.core.files import read_lines

Fraction = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
_TYPE_NAME = re.compile(r"[\w.:]+")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    must_match: ClassVar[tuple[str, ...]] = ()
    """The settings that change what weights mean without changing their shapes. A run cannot
    start from a model that differs in one."""

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        read = {}
        for key, value in cls.expand(values).items():
            if field := cls._fields().get(key):
                is_section = isinstance(field.default, Section)
                read[key] = field.default.complete(value) if is_section else value
            else:
                read |= cls._read_other_key(str(key), value)
        return read

    @classmethod
    def expand(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Override this to turn presets and shorthands into fields, before any key is checked."""
        return values

    def complete(self, values: Any) -> Any:
        """What `values` mean in a field whose default is this section."""
        return values

    def settings_to_match(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.must_match}

    @classmethod
    def _fields(cls) -> dict[str, FieldInfo]:
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def _read_other_key(cls, key: str, value: Any) -> dict[str, Any]:
        raise cls._unknown(key)

    @classmethod
    def _unknown(cls, key: str, others: Sequence[str] = ()) -> ValueError:
        return ValueError(f"unknown key '{key}'; {suggest(key, [*cls._fields(), *others])}")

    @classmethod
    def load(
        cls,
        path: Path | None,
        overrides: Sequence[str] = (),
        defaults: dict[str, Any] | None = None,
    ) -> Self:
        """`overrides` are words such as `--optim.lr 1e-3` or `optim.lr=1e-3`."""
        values = cls.resolve(merge(defaults or {}, read_settings(path, overrides)))
        return cls.check(values, " ".join([str(path or "settings"), *overrides]))

    @classmethod
    def resolve(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Override this to read other files that a user's settings name. Checking reads none."""
        return values

    @classmethod
    def check(cls, values: Any, origin: str, stored: bool = False) -> Self:
        """`stored` settings are a model's or an experiment's, and cannot have code imported."""
        try:
            return cls.model_validate(values, context="stored" if stored else None)
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] not in ("value_error", "missing"):
                message += f", not {problem['input']!r}"
            key = ".".join(part for part in map(str, problem["loc"]) if "[" not in part)
            raise UserError(": ".join(filter(None, [origin, key, message]))) from None

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it. `model_dump` alone would drop the keys that a subclass adds."""
        return self.model_dump(mode="json", by_alias=True, serialize_as_any=True)


def read_settings(path: Path | None, overrides: Sequence[str] = ()) -> dict[str, Any]:
    return merge(_read_with_bases(path, ()) if path else {}, parse_overrides(overrides))


def flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under its dotted name."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        before = base.get(key)
        if isinstance(value, dict):
            before = _in_full(before)
        elif isinstance(before, dict) and not isinstance(value, str):
            value = _in_full(value)
        if isinstance(before, dict) and value is None and "type" in before:
            del merged[key]  # The key may be the user's own, and would mean nothing by itself.
        elif isinstance(before, dict) and isinstance(value, dict):
            merged[key] = merge(before, value)
        else:
            merged[key] = value
    return merged


def _in_full(value: Any) -> Any:
    """The mapping that `ctc: 0.3` or `layer_type: conformer` is short for."""
    if type(value) in (int, float) and value:
        return {"weight": value}
    return {"type": value} if isinstance(value, str) and _TYPE_NAME.fullmatch(value) else value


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


def split_words(overrides: str) -> list[str]:
    """As the shell would."""
    try:
        return shlex.split(overrides)
    except ValueError as error:
        raise UserError(f"{overrides}: {str(error).lower()}; correct the quotes") from None
