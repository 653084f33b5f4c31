"""Settings that choose their own class by name, and sections that hold any number of them."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, ValidationInfo, model_validator

from stpt.core.errors import UserError
from stpt.core.registry import Registry
from stpt.core.settings import Section


class Choice(Section):
    """Each kind has one base class, which sets `registry`. Checking a mapping against that base
    gives an instance of the subclass that its `selector` key names."""

    registry: ClassVar[Registry]
    selector: ClassVar[str]

    @model_validator(mode="wrap")
    @classmethod
    def _choose_class(cls, values: Any, check: Callable[[Any], Self], info: ValidationInfo) -> Self:
        if not isinstance(values, dict):
            return check(values)
        if "registry" not in vars(cls):
            return check({cls.selector: cls.registry.name_of(cls)} | values)
        if cls.selector not in values:
            raise ValueError(f"set '{cls.selector}' to one of {', '.join(cls.registry.names())}")
        try:
            chosen = cls.registry.find(str(values[cls.selector]), cls, info.context == "stored")
        except UserError as error:
            raise ValueError(str(error)) from None
        if chosen is cls:
            raise ValueError(f"{cls.__name__} is only the interface; name a subclass of it")
        return chosen.model_validate(values, context=info.context)

    def complete(self, values: Any) -> Any:
        """A bare name chooses a class, and a mapping without one keeps this default's."""
        if isinstance(values, str):
            return {self.selector: values}
        if isinstance(values, dict):
            return {self.selector: getattr(self, self.selector)} | values
        return values


class Extension(Choice):
    """A component, an objective or a head: whatever a `type` names."""

    selector = "type"

    type: str = ""
    """A built-in name, an entry point's, or `module:Class`."""


class OpenSection(Section):
    """Besides its own keys, it takes any key that names an extension of the kind `open_to`, and any
    whose value has a `type`. A number is its `weight`; true, its defaults; and 0, false
    or null leaves it out."""

    model_config = ConfigDict(extra="allow")
    open_to: ClassVar[Registry]

    @classmethod
    def _read_other_key(cls, key: str, value: Any) -> dict[str, Any]:
        if isinstance(value, Extension):
            return {key: value}
        if not ((isinstance(value, dict) and "type" in value) or key in cls.open_to):
            raise cls._unknown(key, cls.open_to.names())
        if value in (None, 0):
            return {}
        own = value if isinstance(value, dict) else {} if value is True else {"weight": value}
        return {key: {"type": key} | own}
